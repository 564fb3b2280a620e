//! Discord's REST API. serenity builds each request and we send it, because its own client ignores a base URL while
//! its rate limiter is on, and drops a 429's headers while it is off.

use std::time::Duration;

use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serenity::http::{LightMethod, Request, Route as Path};

use crate::{
    channels::{
        Call, Json, Transport,
        transport::{Answer, Judgement, Route},
    },
    model::{MessageId, Reason, ReasonCode, text::quoted},
};

#[derive(Clone, Copy)]
pub enum Endpoint {
    Me,
    Application,
    Gateway,
    User(MessageId),
    Roles(MessageId),
    ActiveThreads(MessageId),
    Channel(MessageId),
    ArchivedThreads(MessageId),
    Messages(MessageId),
    Message { channel: MessageId, id: MessageId },
}

impl Endpoint {
    /// Its name in metrics, the id that Discord counts it by, and serenity's route.
    fn describe(self) -> (&'static str, Option<MessageId>, Path<'static>) {
        match self {
            Self::Me => ("users/@me", None, Path::UserMe),
            Self::Application => ("applications/@me", None, Path::Oauth2ApplicationCurrent),
            Self::Gateway => ("gateway/bot", None, Path::GatewayBot),
            Self::User(id) => (
                "users",
                None,
                Path::User {
                    user_id: id.snowflake().into(),
                },
            ),
            Self::Roles(id) => (
                "roles",
                Some(id),
                Path::GuildRoles {
                    guild_id: id.snowflake().into(),
                },
            ),
            Self::ActiveThreads(id) => (
                "threads/active",
                Some(id),
                Path::GuildThreadsActive {
                    guild_id: id.snowflake().into(),
                },
            ),
            Self::Channel(id) => (
                "channels",
                Some(id),
                Path::Channel {
                    channel_id: id.snowflake().into(),
                },
            ),
            Self::ArchivedThreads(id) => (
                "threads/archived",
                Some(id),
                Path::ChannelArchivedPublicThreads {
                    channel_id: id.snowflake().into(),
                },
            ),
            Self::Messages(id) => (
                "messages",
                Some(id),
                Path::ChannelMessages {
                    channel_id: id.snowflake().into(),
                },
            ),
            Self::Message { channel, id } => {
                let path = Path::ChannelMessage {
                    channel_id: channel.snowflake().into(),
                    message_id: id.snowflake().into(),
                };
                ("message", Some(channel), path)
            }
        }
    }
}

pub async fn get<T: DeserializeOwned>(
    transport: &Transport,
    endpoint: Endpoint,
    query: &[(&'static str, String)],
    call: &Call,
) -> Result<T, Reason> {
    let token = transport.token()?;
    let token = format!("Bot {}", token.strip_prefix("Bot ").unwrap_or(token));
    let (method, subject, path) = endpoint.describe();
    let subject = subject.map(|id| id.to_string()).unwrap_or_default();
    let route = Route {
        method,
        lane: "discord",
        bucket: format!("{method} {subject}"),
        subject,
    };
    let build = |client: &reqwest::Client| {
        let request = Request::new(path, LightMethod::Get).build(
            client,
            &token,
            Some(&transport.account().base_url),
        );
        // serenity would not percent-encode the query.
        request
            .map(|request| request.query(query))
            .map_err(|error| {
                Reason::new(ReasonCode::Unavailable, format!("{error}; check base_url"))
            })
    };
    transport
        .send(&route, call, build, |answer| {
            judge(transport, &answer, &route)
        })
        .await
}

fn judge<T: DeserializeOwned>(
    transport: &Transport,
    answer: &Answer,
    route: &Route,
) -> Judgement<T> {
    if answer.status.is_success() {
        let rest = answer
            .seconds("x-ratelimit-reset-after")
            .filter(|_| answer.header("x-ratelimit-remaining") == Some("0"));
        return serde_json::from_slice(&answer.body).map_or_else(
            |_| transport.strange(answer.status),
            |value| Judgement::Good { value, rest },
        );
    }
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let subject = &route.subject;
    let (code, cure) = match answer.status {
        StatusCode::TOO_MANY_REQUESTS => {
            let pause = body["retry_after"]
                .as_f64()
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let everywhere = body.flag("global") || answer.header("x-ratelimit-global").is_some();
            return Judgement::Throttled {
                pause: pause.or_else(|| answer.seconds("retry-after")),
                everywhere,
            };
        }
        StatusCode::UNAUTHORIZED => (
            ReasonCode::Auth,
            format!(
                "put a valid bot token in ${}",
                transport.account().token_env
            ),
        ),
        StatusCode::FORBIDDEN => (
            ReasonCode::Forbidden,
            format!("give the bot View Channel and Read Message History in {subject}"),
        ),
        // A proxy's 404 must not pass for a deleted message.
        StatusCode::NOT_FOUND if body.get("code").is_some() => {
            (ReasonCode::NotFound, format!("check the id {subject}"))
        }
        StatusCode::BAD_REQUEST if matches!(body["code"].as_u64(), Some(50008 | 50024)) => (
            ReasonCode::NotFound,
            format!("{subject} is a kind of channel that has no such thing"),
        ),
        status => return transport.strange(status),
    };
    let said = body
        .first(&["message"])
        .map_or_else(|| answer.status.to_string(), quoted);
    Judgement::Final(Reason::new(
        code,
        format!("Discord answered {said}; {cure}"),
    ))
}

//! Discord's REST API. serenity builds each request and we send it, because its own client ignores
//! a base URL while its rate limiter is on, and drops a 429's headers while it is off.

use std::time::Duration;

use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serenity::http::{LightMethod, Request, Route as Path};

use super::ids::Snowflake;
use crate::{
    core::{
        Reason, ReasonCode, Sign,
        json::{self, Json},
        text::quoted,
    },
    http::{AccountConfig, Answer, Context, Judgement, Route, Transport},
};

/// All of an account's requests share one quota.
pub const LANE: &str = "discord";
/// The pause after a ban that does not say how long it lasts.
const BAN_PAUSE: Duration = Duration::from_mins(10);
/// The error codes for asking a channel for something that its kind does not have.
const WRONG_KIND_OF_CHANNEL: [u64; 2] = [50008, 50024];

const BLOCKED_BY_CLOUDFLARE: u64 = 40333;
const UNKNOWN_MESSAGE: u64 = 10008;

#[derive(Clone, Copy)]
pub enum Endpoint {
    Me,
    Application,
    Gateway,
    User(Snowflake),
    Guilds,
    GuildChannels(Snowflake),
    Roles(Snowflake),
    ActiveThreads(Snowflake),
    Channel(Snowflake),
    ArchivedThreads(Snowflake),
    Messages(Snowflake),
    Message { channel: Snowflake, id: Snowflake },
}

impl Endpoint {
    fn path(self) -> Path<'static> {
        match self {
            Self::Me => Path::UserMe,
            Self::Application => Path::Oauth2ApplicationCurrent,
            Self::Gateway => Path::GatewayBot,
            Self::Guilds => Path::UserMeGuilds,
            Self::GuildChannels(id) => Path::GuildChannels {
                guild_id: id.0.into(),
            },
            Self::User(id) => Path::User {
                user_id: id.0.into(),
            },
            Self::Roles(id) => Path::GuildRoles {
                guild_id: id.0.into(),
            },
            Self::ActiveThreads(id) => Path::GuildThreadsActive {
                guild_id: id.0.into(),
            },
            Self::Channel(id) => Path::Channel {
                channel_id: id.0.into(),
            },
            Self::ArchivedThreads(id) => Path::ChannelArchivedPublicThreads {
                channel_id: id.0.into(),
            },
            Self::Messages(id) => Path::ChannelMessages {
                channel_id: id.0.into(),
            },
            Self::Message { channel, id } => Path::ChannelMessage {
                channel_id: channel.0.into(),
                message_id: id.0.into(),
            },
        }
    }

    /// Discord counts requests by their kind, and by the channel or server that they are about.
    fn route(self) -> Route {
        let (method, subject) = match self {
            Self::Me => ("users/@me", None),
            Self::Application => ("applications/@me", None),
            Self::Gateway => ("gateway/bot", None),
            Self::User(_) => ("users", None),
            Self::Guilds => ("users/@me/guilds", None),
            Self::GuildChannels(guild) => ("guilds/channels", Some(guild)),
            Self::Roles(guild) => ("roles", Some(guild)),
            Self::ActiveThreads(guild) => ("threads/active", Some(guild)),
            Self::Channel(channel) => ("channels", Some(channel)),
            Self::ArchivedThreads(channel) => ("threads/archived", Some(channel)),
            Self::Messages(channel) => ("messages", Some(channel)),
            Self::Message { channel, .. } => ("message", Some(channel)),
        };
        let subject = subject.map(|id| id.to_string()).unwrap_or_default();
        Route {
            method,
            lane: LANE,
            bucket: format!("{method} {subject}"),
            subject,
        }
    }
}

pub async fn get<T: DeserializeOwned + Send + 'static>(
    transport: &Transport,
    endpoint: Endpoint,
    query: &[(&'static str, String)],
    cx: &Context,
) -> Result<T, Reason> {
    let token = transport.token()?;
    let token = format!("Bot {}", token.strip_prefix("Bot ").unwrap_or(token));
    let build = |client: &reqwest::Client| {
        let base_url = Some(transport.account().base_url.as_str());
        match Request::new(endpoint.path(), LightMethod::Get).build(client, &token, base_url) {
            // serenity would not percent-encode the query.
            Ok(request) => Ok(request.query(query)),
            Err(error) => Err(Reason::new(
                ReasonCode::Unavailable,
                format!("{error}; check base_url"),
            )),
        }
    };
    let answer = transport.send(&endpoint.route(), cx, build, judge).await?;
    transport.parse(answer.body, json::parse).await
}

fn judge(answer: &Answer, route: &Route, account: &AccountConfig) -> Judgement {
    if answer.status.is_success() {
        if !answer.body.trim_start().starts_with(['{', '[']) {
            return Judgement::strange(answer.status, account);
        }
        let is_spent = answer.header("x-ratelimit-remaining") == Some("0");
        return Judgement::Good {
            rest: answer
                .seconds("x-ratelimit-reset-after")
                .filter(|_| is_spent),
        };
    }
    let body: Value = serde_json::from_str(&answer.body).unwrap_or_default();
    let subject = &route.subject;
    let (code, cure) = match (answer.status, body["code"].as_u64()) {
        (StatusCode::TOO_MANY_REQUESTS, _) => return throttled(answer, &body),
        (StatusCode::UNAUTHORIZED, _) => (
            ReasonCode::Auth,
            format!("replace {} with a valid bot token", account.token_source),
        ),
        (StatusCode::FORBIDDEN, code) if code == Some(BLOCKED_BY_CLOUDFLARE) || !body.is_object() => (
            ReasonCode::Unavailable,
            "Cloudflare or a proxy refused this machine, and no permission will help; check the proxy, or try from another address".into(),
        ),
        (StatusCode::FORBIDDEN, _) => (
            ReasonCode::Forbidden,
            format!("give the bot View Channel and Read Message History in {subject}, and Connect if it is a voice channel"),
        ),
        // A proxy's 404 has no code.
        (StatusCode::NOT_FOUND, Some(_)) => {
            (ReasonCode::NotFound, format!("check the id {subject}"))
        }
        (StatusCode::BAD_REQUEST, Some(code)) if WRONG_KIND_OF_CHANNEL.contains(&code) => (
            ReasonCode::NotFound,
            format!("{subject} is a kind of channel that has no such thing"),
        ),
        (status, _) => return Judgement::strange(status, account),
    };
    let said = body
        .first(&["message"])
        .map_or_else(|| answer.status.to_string(), quoted);
    let reason = Reason::new(code, format!("Discord answered {said}; {cure}"));
    let lacks_it = |code| code == UNKNOWN_MESSAGE || WRONG_KIND_OF_CHANNEL.contains(&code);
    Judgement::Final(match body["code"].as_u64().is_some_and(lacks_it) {
        true => reason.with_sign(Sign::Gone),
        false => reason,
    })
}

fn throttled(answer: &Answer, body: &Value) -> Judgement {
    let in_body = body["retry_after"]
        .as_f64()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let pause = in_body.or_else(|| answer.seconds("retry-after"));
    // A 429 that is not JSON is Cloudflare's ban of our address, which covers every route.
    if !body.is_object() {
        return Judgement::Throttled {
            pause: pause.or(Some(BAN_PAUSE)),
            everywhere: true,
        };
    }
    Judgement::Throttled {
        pause,
        everywhere: body.flag("global") || answer.header("x-ratelimit-global").is_some(),
    }
}

//! Slack's Web API. slack-morphism's own connector refuses `http://` and takes an HTML page for
//! `{}`, so this is ours.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IntoDeserializer, value},
};
use serde_json::{Value, value::RawValue};
use slack_morphism::{
    ClientResult, SlackApiToken, SlackClient, SlackClientApiCallContext, SlackClientHttpConnector,
    SlackClientId, SlackClientSecret,
    errors::{SlackClientError, SlackClientHttpProtocolError},
    multipart_form::FileMultipartData,
};
use url::Url;

use super::{ids::Ts, methods::WebMethod};
use crate::{
    core::{
        Reason, ReasonCode, Sign, ThreadStats,
        json::{self, Json},
        text::quoted,
    },
    http::{AccountConfig, Answer, Context, Judgement, Route, Transport},
};

pub const REPLIES: &str = "conversations.replies";
pub const HISTORY: &str = "conversations.history";

pub struct Api {
    pub transport: Transport,
    /// The token's scopes, as the latest answer listed them.
    pub scopes: Mutex<Option<String>>,
}

/// An answer of `conversations.replies` or `conversations.history`.
#[derive(Deserialize)]
pub struct Messages {
    pub messages: Vec<Box<RawValue>>,
    #[serde(default)]
    pub has_more: Value,
    /// The workspace's plan hides older messages.
    #[serde(default)]
    pub is_limited: Value,
    #[serde(default)]
    pub response_metadata: Value,
}

impl Messages {
    pub fn next_cursor(&self) -> Option<String> {
        self.response_metadata
            .first(&["next_cursor"])
            .map(str::to_owned)
    }
}

/// What a root says about its thread. Without replies it has neither field.
pub fn stats_of(root: &Value) -> ThreadStats {
    let no_replies = root.get("thread_ts").is_none().then_some(0);
    ThreadStats {
        latest: Ts::in_field(root, "latest_reply").map(Ts::order),
        replies: root["reply_count"].as_u64().or(no_replies),
    }
}

impl Api {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            scopes: Mutex::default(),
        }
    }

    pub async fn call<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        request: &impl WebMethod,
        cx: &Context,
    ) -> Result<T, Reason> {
        let body = self.post(request, cx).await?;
        self.transport.parse(body, json::parse).await
    }

    /// Gives the body of an answer that says `ok`.
    pub async fn post(
        self: &Arc<Self>,
        request: &impl WebMethod,
        cx: &Context,
    ) -> Result<String, Reason> {
        let token = SlackApiToken::new(self.transport.token()?.into());
        let method = request.name();
        let subject = request
            .channel()
            .map(ToString::to_string)
            .unwrap_or_default();
        let route = Route {
            method,
            lane: method,
            bucket: method.to_owned(),
            subject,
        };
        let client = SlackClient::new(Connector {
            api: self.clone(),
            route,
            cx: cx.clone(),
        });
        let answer = client
            .open_session(&token)
            .http_session_api
            .http_post(method, request, None)
            .await;
        answer.map_err(unwrap_reason)
    }
}

fn judge(answer: &Answer, route: &Route, account: &AccountConfig) -> Judgement {
    #[derive(Default, Deserialize)]
    struct Envelope {
        ok: bool,
        error: Option<String>,
        needed: Option<String>,
    }
    let envelope: Envelope = serde_json::from_str(&answer.body).unwrap_or_default();
    if answer.status == StatusCode::TOO_MANY_REQUESTS
        || envelope.error.as_deref() == Some("ratelimited")
    {
        return Judgement::Throttled {
            pause: answer.seconds("retry-after"),
            everywhere: false,
        };
    }
    match envelope {
        Envelope { ok: true, .. } if answer.status.is_success() => Judgement::Good { rest: None },
        Envelope {
            error: Some(error),
            needed,
            ..
        } if !answer.status.is_server_error() => refusal(&error, needed.as_deref(), route, account),
        _ => Judgement::strange(answer.status, account),
    }
}

fn refusal(error: &str, needed: Option<&str>, route: &Route, account: &AccountConfig) -> Judgement {
    let (channel, token_source) = (&route.subject, &account.token_source);
    let (code, cure) = match error {
        "invalid_cursor" => (ReasonCode::Unavailable, "call again".into()),
        "thread_not_found" | "message_not_found" => (
            ReasonCode::NotFound,
            "check the thread's ts; its root may be deleted".into(),
        ),
        "channel_not_found" => (
            ReasonCode::NotFound,
            format!("check the id {channel}, and invite the bot if the channel is private"),
        ),
        "user_not_found" | "bot_not_found" | "user_not_visible" | "unknown_method" => {
            (ReasonCode::NotFound, "check the id".into())
        }
        // An org-wide token has not been told a workspace. Asking again would not help.
        "missing_argument" => (
            ReasonCode::NotFound,
            "install the app in the workspace".into(),
        ),
        "not_in_channel" => (
            ReasonCode::Forbidden,
            format!("invite the bot to {channel}"),
        ),
        "missing_scope" => {
            let scope = needed.map_or_else(|| likely_scope(route), quoted);
            (
                ReasonCode::Forbidden,
                format!("add the scope {scope} and reinstall the app"),
            )
        }
        "not_allowed_token_type" => (
            ReasonCode::Forbidden,
            format!("put a user token in {token_source}, and set self_ids"),
        ),
        "access_denied"
        | "no_permission"
        | "ekm_access_denied"
        | "team_access_not_granted"
        | "accesslimited" => (
            ReasonCode::Forbidden,
            "ask the workspace's admin to give the app access".into(),
        ),
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive" => (
            ReasonCode::Auth,
            format!("replace {token_source} with a valid token"),
        ),
        _ => (ReasonCode::Unavailable, "try later".into()),
    };
    let reason = Reason::new(code, format!("Slack answered {}; {cure}", quoted(error)));
    match error {
        "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" => {
            Judgement::Passing(reason)
        }
        "invalid_cursor" => Judgement::Final(reason.with_sign(Sign::BadParameters)),
        // Slack says this only of a channel that it would let us read.
        "thread_not_found" | "message_not_found" => Judgement::Final(reason.with_sign(Sign::Gone)),
        _ => Judgement::Final(reason),
    }
}

/// For a refusal that does not name the scope. A channel's id tells only some of its kind.
fn likely_scope(route: &Route) -> String {
    match (route.method, route.subject.chars().next()) {
        (REPLIES | HISTORY, Some('D')) => "im:history".into(),
        (REPLIES | HISTORY, Some('G')) => "groups:history (mpim:history for a group DM)".into(),
        (REPLIES | HISTORY, _) => {
            "channels:history (groups:history for a private channel, mpim:history for a group DM)"
                .into()
        }
        (method, _) => format!("that {method} needs"),
    }
}

/// Serves one request, so it can carry that request's deadline and priority. It hands the body
/// over as a string, so that a large one can be parsed off the async runtime.
#[derive(Clone)]
struct Connector {
    api: Arc<Api>,
    route: Route,
    cx: Context,
}

fn wrap(reason: Reason) -> SlackClientError {
    SlackClientError::HttpProtocolError(SlackClientHttpProtocolError {
        cause: Some(Box::new(reason)),
    })
}

fn unwrap_reason(error: SlackClientError) -> Reason {
    if let SlackClientError::HttpProtocolError(SlackClientHttpProtocolError { cause: Some(cause) }) =
        &error
        && let Some(reason) = cause.downcast_ref::<Reason>()
    {
        return reason.clone();
    }
    Reason::new(ReasonCode::Unavailable, format!("{error}; check base_url"))
}

fn unsupported<'a, T: Send + 'a>() -> BoxFuture<'a, ClientResult<T>> {
    std::future::ready(Err(wrap(Reason::new(
        ReasonCode::Forbidden,
        "threadmend only reads, with form POSTs",
    ))))
    .boxed()
}

impl SlackClientHttpConnector for Connector {
    fn create_method_uri_path(&self, method: &str) -> ClientResult<Url> {
        Ok(format!("{}/api/{method}", self.api.transport.account().base_url).parse()?)
    }

    fn http_post_uri<'a, RQ, RS>(
        &'a self,
        url: Url,
        form: &'a RQ,
        context: SlackClientApiCallContext<'a>,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RQ: Serialize + Send + Sync,
        RS: for<'de> Deserialize<'de> + Send + 'a,
    {
        async move {
            let token = context
                .token
                .map(|token| token.token_value.0.as_str())
                .unwrap_or_default();
            let build = |client: &reqwest::Client| {
                Ok(client.post(url.clone()).bearer_auth(token).form(form))
            };
            let answer = self
                .api
                .transport
                .send(&self.route, &self.cx, build, judge)
                .await
                .map_err(wrap)?;
            if let Some(scopes) = answer.header("x-oauth-scopes") {
                *self.api.scopes.lock() = Some(scopes.to_owned());
            }
            let unreadable =
                |error: value::Error| wrap(Reason::new(ReasonCode::Unreadable, error.to_string()));
            RS::deserialize(answer.body.into_deserializer()).map_err(unreadable)
        }
        .boxed()
    }

    fn http_get_uri<'a, RS>(
        &'a self,
        _: Url,
        _: SlackClientApiCallContext<'a>,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RS: for<'de> Deserialize<'de> + Send + 'a,
    {
        unsupported()
    }

    fn http_get_with_client_secret<'a, RS>(
        &'a self,
        _: Url,
        _: &'a SlackClientId,
        _: &'a SlackClientSecret,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RS: for<'de> Deserialize<'de> + Send + 'a,
    {
        unsupported()
    }

    fn http_post_uri_multipart_form<'a, 'p, RS, PT, TS>(
        &'a self,
        _: Url,
        _: Option<FileMultipartData<'p>>,
        _: &'p PT,
        _: SlackClientApiCallContext<'a>,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RS: for<'de> Deserialize<'de> + Send + 'a,
        PT: IntoIterator<Item = (&'p str, Option<TS>)> + Clone,
        TS: AsRef<str> + 'p + Send,
    {
        unsupported()
    }

    fn http_post_uri_binary<'a, 'p, RS>(
        &'a self,
        _: Url,
        _: String,
        _: &'a [u8],
        _: SlackClientApiCallContext<'a>,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RS: for<'de> Deserialize<'de> + Send + 'a,
    {
        unsupported()
    }
}

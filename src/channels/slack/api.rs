//! Slack's Web API. slack-morphism's own connector refuses `http://` and takes an HTML page for `{}`, so this is ours.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use slack_morphism::{
    ClientResult, SlackApiToken, SlackClient, SlackClientApiCallContext, SlackClientHttpConnector,
    SlackClientId, SlackClientSecret,
    errors::{SlackClientError, SlackClientHttpProtocolError},
    multipart_form::FileMultipartData,
};
use url::Url;

use crate::{
    channels::{
        Call, Transport,
        transport::{Answer, Judgement, Route},
    },
    model::{Reason, ReasonCode, text::quoted},
};

pub struct Api {
    pub transport: Transport,
    /// The token's scopes, as the latest answer listed them.
    pub scopes: Mutex<Option<String>>,
}

pub fn expired_cursor() -> Reason {
    Reason::new(
        ReasonCode::Unavailable,
        "Slack no longer accepts the page cursor; call again",
    )
}

impl Api {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            scopes: Mutex::default(),
        }
    }

    pub async fn call<T: DeserializeOwned + Send>(
        self: &Arc<Self>,
        method: &'static str,
        form: &[(&'static str, String)],
        call: &Call,
    ) -> Result<T, Reason> {
        let token = SlackApiToken::new(self.transport.token()?.into());
        let is_channel = |(name, _): &&(&str, String)| *name == "channel";
        let subject = form
            .iter()
            .find(is_channel)
            .map(|(_, channel)| channel.clone())
            .unwrap_or_default();
        let route = Arc::new(Route {
            method,
            lane: method,
            bucket: method.to_owned(),
            subject,
        });
        let client = SlackClient::new(Connector {
            api: self.clone(),
            route,
            call: call.clone(),
        });
        let answer = client
            .open_session(&token)
            .http_session_api
            .http_post(method, &form, None)
            .await;
        answer.map_err(|error| {
            let ours = match &error {
                SlackClientError::HttpProtocolError(error) => error
                    .cause
                    .as_ref()
                    .and_then(|cause| cause.downcast_ref::<Reason>()),
                _ => None,
            };
            ours.cloned().unwrap_or_else(|| {
                Reason::new(ReasonCode::Unavailable, format!("{error}; check base_url"))
            })
        })
    }

    fn judge<T: DeserializeOwned>(&self, answer: &Answer, route: &Route) -> Judgement<T> {
        #[derive(Default, Deserialize)]
        struct Envelope {
            ok: bool,
            error: Option<String>,
            needed: Option<String>,
        }
        // Slack puts `ok` first, which spares a large page one pass.
        let begins_ok = [&br#"{"ok":true,"#[..], br#"{"ok": true,"#]
            .iter()
            .any(|start| answer.body.starts_with(start));
        let envelope = if begins_ok {
            Envelope {
                ok: true,
                ..Envelope::default()
            }
        } else {
            serde_json::from_slice(&answer.body).unwrap_or_default()
        };
        if answer.status == StatusCode::TOO_MANY_REQUESTS
            || envelope.error.as_deref() == Some("ratelimited")
        {
            return Judgement::Throttled {
                pause: answer.seconds("retry-after"),
                everywhere: false,
            };
        }
        if let Some(scopes) = answer.header("x-oauth-scopes") {
            *self.scopes.lock() = Some(scopes.to_owned());
        }
        match envelope {
            Envelope { ok: true, .. } if answer.status.is_success() => {
                match serde_json::from_slice(&answer.body) {
                    Ok(value) => Judgement::Good { value, rest: None },
                    Err(_) => self.transport.strange(answer.status),
                }
            }
            Envelope {
                error: Some(error),
                needed,
                ..
            } if !answer.status.is_server_error() => self.refusal(&error, needed.as_deref(), route),
            _ => self.transport.strange(answer.status),
        }
    }

    fn refusal<T>(&self, error: &str, needed: Option<&str>, route: &Route) -> Judgement<T> {
        let (channel, variable) = (&route.subject, &self.transport.account().token_env);
        let (code, cure) = match error {
            "invalid_cursor" => return Judgement::Final(expired_cursor()),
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
            "not_in_channel" => (
                ReasonCode::Forbidden,
                format!("invite the bot to {channel}"),
            ),
            "missing_scope" => {
                let scope = needed.map_or_else(|| format!("that {} needs", route.method), quoted);
                (
                    ReasonCode::Forbidden,
                    format!("add the scope {scope} and reinstall the app"),
                )
            }
            "not_allowed_token_type" => (
                ReasonCode::Forbidden,
                format!("put a user token in ${variable}, and set self_ids"),
            ),
            "access_denied"
            | "no_permission"
            | "ekm_access_denied"
            | "team_access_not_granted"
            | "accesslimited" => (
                ReasonCode::Forbidden,
                "ask the workspace's admin to give the app access".into(),
            ),
            "invalid_auth" | "not_authed" | "token_revoked" | "token_expired"
            | "account_inactive" => (
                ReasonCode::Auth,
                format!("put a valid token in ${variable}"),
            ),
            _ => (ReasonCode::Unavailable, "try later".into()),
        };
        let reason = Reason::new(code, format!("Slack answered {}; {cure}", quoted(error)));
        let passing = matches!(
            error,
            "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout"
        );
        if passing {
            Judgement::Passing(reason)
        } else {
            Judgement::Final(reason)
        }
    }
}

/// Serves one call, so it can carry that call's deadline and priority.
#[derive(Clone)]
struct Connector {
    api: Arc<Api>,
    route: Arc<Route>,
    call: Call,
}

fn wrap(reason: Reason) -> SlackClientError {
    SlackClientError::HttpProtocolError(SlackClientHttpProtocolError {
        cause: Some(Box::new(reason)),
    })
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
            let judge = |answer: Answer| self.api.judge(&answer, &self.route);
            self.api
                .transport
                .send(&self.route, &self.call, build, judge)
                .await
                .map_err(wrap)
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

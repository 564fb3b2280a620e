//! Where a command's calls go: to the store itself, or to a daemon.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::{
    api::{Method, Params, Refused, Threadmend},
    config::{Env, is_loopback, plain_url},
    daemon::Notice,
    error::{Error, ErrorCode, Result},
    server::Tokens,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Client {
    Local(Threadmend),
    Remote(Remote),
}

pub struct Remote {
    /// Without a closing slash.
    pub url: String,
    token: SecretString,
    http: reqwest::Client,
}

impl Client {
    pub fn local(&self) -> Option<&Threadmend> {
        match self {
            Self::Local(threadmend) => Some(threadmend),
            Self::Remote(_) => None,
        }
    }

    pub async fn call_with(&self, method: &str, params: Params) -> Result<Value> {
        let method = Method::named(method)?;
        match self {
            Self::Local(threadmend) => threadmend.call_method(method, params).await,
            Self::Remote(remote) => remote.call(method.name, &params).await,
        }
    }

    pub async fn call<R: DeserializeOwned>(&self, method: &str, params: Value) -> Result<R> {
        let result = self.call_with(method, Params::of(&params)).await?;
        serde_json::from_value(result).map_err(|error| {
            Error::internal(format!(
                "cannot read the result of {method}: {error}; use the daemon's own release"
            ))
        })
    }
}

impl Remote {
    /// None if the variable is not set. Of a list of addresses, it takes the first that is ready.
    pub async fn from_env(env: &Env) -> Result<Option<Self>> {
        let Some(text) = env.plain("THREADMEND_URL") else {
            return Ok(None);
        };
        let urls: Option<Vec<Url>> = text.split(',').map(plain_url).collect();
        let mut urls = urls.ok_or_else(|| {
            Error::invalid("$THREADMEND_URL is not a URL such as http://127.0.0.1:7411")
        })?;
        let no_token = || {
            Error::new(
                ErrorCode::Unauthorized,
                "$THREADMEND_URL is set, and $THREADMEND_TOKEN is not; set it to one of that daemon's tokens, or pass --config to use a store here",
            )
        };
        let token = env
            .secret("THREADMEND_TOKEN")
            .or_else(|| env.secret("THREADMEND_READ_TOKEN"))
            .ok_or_else(no_token)?;
        let last = urls.pop();
        for url in urls {
            let remote = Self::new(&url, token.clone())?;
            let ready = remote
                .http
                .get(format!("{}/readyz", remote.url))
                .timeout(CONNECT_TIMEOUT)
                .send()
                .await;
            if ready.is_ok_and(|answer| answer.status().is_success()) {
                return Ok(Some(remote));
            }
        }
        last.map(|url| Self::new(&url, token)).transpose()
    }

    /// The daemon that holds the data folder. It blocks.
    pub fn of_folder(threadmend: &Threadmend, notice: &Notice) -> Result<Self> {
        let url = Url::parse(&notice.url).map_err(Error::unexpected)?;
        Self::new(
            &url,
            Tokens::of_daemon(
                &threadmend.config(),
                &*threadmend.parts.storage.shelf(),
                notice.has_generated_token,
            )?,
        )
    }

    fn new(url: &Url, token: SecretString) -> Result<Self> {
        // It follows no redirect, so the token goes only where it was meant to.
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if is_loopback(url) {
            http = http.no_proxy();
        }
        Ok(Self {
            url: url.as_str().trim_end_matches('/').to_owned(),
            token,
            http: http.build().map_err(Error::unexpected)?,
        })
    }

    pub async fn sign_in_link(&self) -> Result<String> {
        let path = self.post("sign-in/links", String::new()).await?;
        Ok(format!("{}{}", self.url, String::from_utf8_lossy(&path)))
    }

    async fn call(&self, method: &str, params: &Params) -> Result<Value> {
        let body = self
            .post(&format!("v1/{method}"), params.json().to_owned())
            .await?;
        serde_json::from_slice(&body).map_err(|_| self.strange(reqwest::StatusCode::OK))
    }

    fn strange(&self, status: reqwest::StatusCode) -> Error {
        Error::internal(format!(
            "the answer ({status}) from {} is not threadmend's; check $THREADMEND_URL",
            self.url
        ))
    }

    async fn post(&self, path: &str, body: String) -> Result<bytes::Bytes> {
        let url = &self.url;
        let unreachable = |error: reqwest::Error| {
            let cause = crate::http::deepest_cause(error);
            Error::internal(format!(
                "cannot reach the daemon at {url} ({cause}); start it, or check $THREADMEND_URL"
            ))
        };
        let request = self
            .http
            .post(format!("{url}/{path}"))
            .bearer_auth(self.token.expose_secret())
            .header(reqwest::header::CONTENT_TYPE, "application/json")
            .body(body);
        let response = request.send().await.map_err(unreachable)?;
        let (status, body) = (
            response.status(),
            response.bytes().await.map_err(unreachable)?,
        );
        if status.is_success() {
            return Ok(body);
        }
        Err(serde_json::from_slice::<Refused>(&body)
            .map_or_else(|_| self.strange(status), |refused| refused.error))
    }
}

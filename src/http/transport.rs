//! Sends one account's requests: paced, bounded in size and time, and retried while that may help.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use reqwest::{Client, RequestBuilder, StatusCode, header::HeaderMap, redirect};
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use super::{
    AccountConfig, Backlog, Context, Priority, Share, Transfer,
    pacing::{EVERY_BUCKET, Pacer},
    refusals::Refusals,
};
use crate::{
    blocking::{blocking, blocking_if_large},
    cache::Cache,
    clock,
    core::{Reason, ReasonCode, text::decode, time},
    metrics::Metrics,
};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const RETRIES: u32 = 3;
const THROTTLED_RETRIES: u32 = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// How a request is counted.
#[derive(Clone)]
pub struct Route {
    /// The name in metrics.
    pub method: &'static str,
    /// The requests that share our own quota with it.
    pub lane: &'static str,
    /// The requests that a pause asked for by the platform covers.
    pub bucket: String,
    /// The channel to which a refusal applies.
    pub subject: String,
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Empty if it is not text.
    pub body: String,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn seconds(&self, header: &str) -> Option<Duration> {
        Duration::try_from_secs_f64(self.header(header)?.trim().parse().ok()?).ok()
    }
}

/// What an adapter makes of an answer.
pub enum Judgement {
    /// `rest` is a pause that the platform wants before the bucket's next request.
    Good {
        rest: Option<Duration>,
    },
    Throttled {
        pause: Option<Duration>,
        everywhere: bool,
    },
    /// It may go well if it is tried again.
    Passing(Reason),
    Final(Reason),
}

/// An adapter's reading of answers. It may run off the async runtime.
pub type Judge = fn(&Answer, &Route, &AccountConfig) -> Judgement;

impl Judgement {
    /// For an answer that is neither a result nor one of the platform's own errors.
    pub fn strange(status: StatusCode, account: &AccountConfig) -> Self {
        let platform = account.dialect.title;
        if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
            let advice = format!("{platform} answered {status}; try later");
            return Self::Passing(Reason::new(ReasonCode::Unavailable, advice));
        }
        let reason = not_an_answer(status, account);
        if status.is_success() {
            Self::Passing(reason)
        } else {
            Self::Final(reason)
        }
    }
}

fn not_an_answer(status: StatusCode, account: &AccountConfig) -> Reason {
    let platform = account.dialect.title;
    let advice = format!(
        "the answer ({status}) is not one that {platform} gives; check base_url and any proxy"
    );
    Reason::new(ReasonCode::Unreadable, advice)
}

pub struct Transport {
    account: Arc<AccountConfig>,
    label: String,
    pub(super) transfer: Transfer,
    client: OnceLock<Result<Client, Reason>>,
    pacer: Pacer,
    pauses_loaded: OnceCell<()>,
    refusals: Refusals,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
}

impl Transport {
    pub fn new(
        account: AccountConfig,
        transfer: Transfer,
        cache: Arc<Cache>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            label: account.label(),
            pacer: Pacer::new(&account),
            account: Arc::new(account),
            transfer,
            client: OnceLock::new(),
            pauses_loaded: OnceCell::new(),
            refusals: Refusals::new(),
            cache,
            metrics,
        }
    }

    pub fn account(&self) -> &AccountConfig {
        &self.account
    }

    pub fn transfer(&self) -> Transfer {
        self.transfer
    }

    pub fn set_share(&self, share: Share) {
        self.pacer.set_share(share);
    }

    pub fn backlog(&self, lane: &'static str) -> Backlog {
        let backlog = self.pacer.backlog(lane);
        let is_resting = self.refusals.rest_until().is_some();
        Backlog {
            is_exhausted: backlog.is_exhausted || is_resting,
            ..backlog
        }
    }

    pub fn update_metrics(&self) {
        let limit = self.account.requests_per_minute.get();
        for (lane, usage) in self.pacer.usage() {
            self.metrics
                .set_quota_use(&self.label, lane, usage.waiting, usage.background, limit);
        }
    }

    pub fn token(&self) -> Result<&str, Reason> {
        let variable = &self.account.token_env;
        let advice = match self.account.token.as_ref().map(ExposeSecret::expose_secret) {
            Some(token) if token.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                return Ok(token);
            }
            Some(_) => format!("${variable} has characters that no token has; copy it again"),
            None => format!(
                "${variable} is not set; set it to the {} token",
                self.account.dialect.title
            ),
        };
        Err(Reason::new(ReasonCode::Auth, advice))
    }

    /// It follows no redirect, so a token goes only where we send it.
    pub(super) fn client(&self) -> Result<&Client, Reason> {
        let build = || {
            let mut builder = Client::builder()
                .redirect(redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .user_agent(concat!("threadmend/", env!("CARGO_PKG_VERSION")));
            if self.account.is_loopback {
                builder = builder.no_proxy();
            }
            builder.build().map_err(|error| self.unreachable(error))
        };
        self.client
            .get_or_init(build)
            .as_ref()
            .map_err(Reason::clone)
    }

    /// Waits until a request on this route may go.
    pub async fn admit(&self, route: &Route, cx: &Context) -> Result<(), Reason> {
        self.pauses_loaded.get_or_init(|| self.load_pauses()).await;
        self.refusals.check(&subject_of(route), cx.priority())?;
        loop {
            let priority_changed = cx.priority_changed();
            let Some(until) = self
                .refusals
                .rest_until()
                .filter(|_| cx.priority() != Priority::Waiting)
            else {
                break;
            };
            let _ = tokio::time::timeout_at(until.min(cx.deadline()), priority_changed).await;
            if cx.remaining().is_zero() {
                return Err(cx.why_late());
            }
        }
        self.pacer.admit(route.lane, &route.bucket, cx).await?;
        self.metrics.count_request(&self.label, route.method);
        Ok(())
    }

    /// Gives the first answer that `judge` finds good.
    pub async fn send(
        &self,
        route: &Route,
        cx: &Context,
        build: impl Fn(&Client) -> Result<RequestBuilder, Reason>,
        judge: Judge,
    ) -> Result<Answer, Reason> {
        let backoff = self.transfer.retry_backoff;
        let (mut faults, mut throttles) = (0, 0);
        loop {
            let request = build(self.client()?)?.timeout(REQUEST_TIMEOUT);
            self.admit(route, cx).await?;
            if faults == 0 {
                cx.set_delay(None);
            }
            let judgement = match cx.request(self.exchange(request)).await? {
                Ok(raw) => match self.judge(raw, route, judge).await? {
                    (answer, Judgement::Good { rest }) => {
                        cx.set_delay(None);
                        self.note_success(route, rest);
                        return Ok(answer);
                    }
                    (_, judgement) => judgement,
                },
                Err(reason) if reason.code.is_passing() => Judgement::Passing(reason),
                Err(reason) => Judgement::Final(reason),
            };
            match judgement {
                Judgement::Good { .. } => {}
                Judgement::Throttled { pause, everywhere } => {
                    throttles += 1;
                    self.note_throttled(
                        route,
                        pause.unwrap_or(backoff * (1 << throttles)),
                        everywhere,
                    )
                    .await;
                    if throttles > THROTTLED_RETRIES {
                        let platform = self.account.dialect.title;
                        let advice = format!(
                            "{platform} keeps answering 429; try later, or lower requests_per_minute"
                        );
                        return Err(Reason::new(ReasonCode::RateLimited, advice));
                    }
                }
                Judgement::Passing(reason) => {
                    let wait = (backoff * (1 << faults)).mul_f64(0.75 + fastrand::f64() / 2.0);
                    faults += 1;
                    if faults > RETRIES || wait >= cx.remaining() {
                        return Err(reason);
                    }
                    tracing::debug!(
                        account = self.label,
                        method = route.method,
                        "retrying: {reason}"
                    );
                    cx.set_delay(Some(reason));
                    tokio::time::sleep(wait).await;
                }
                Judgement::Final(reason) => {
                    self.refusals.note_failure(&subject_of(route), &reason);
                    return Err(reason);
                }
            }
        }
    }

    /// Reads a good answer's body with `parse`, off the async runtime if it is large.
    pub async fn parse<T: Send + 'static>(
        &self,
        body: String,
        parse: impl FnOnce(&str) -> serde_json::Result<T> + Send + 'static,
    ) -> Result<T, Reason> {
        let parsed = blocking_if_large(body.len(), move || Ok(parse(&body).ok())).await;
        parsed
            .ok()
            .flatten()
            .ok_or_else(|| not_an_answer(StatusCode::OK, &self.account))
    }

    async fn judge(
        &self,
        raw: RawAnswer,
        route: &Route,
        judge: Judge,
    ) -> Result<(Answer, Judgement), Reason> {
        let (route, account) = (route.clone(), self.account.clone());
        let RawAnswer {
            status,
            headers,
            body,
        } = raw;
        let judged = blocking_if_large(body.len(), move || {
            let answer = Answer {
                status,
                headers,
                body: decode(&body).unwrap_or_default().into_owned(),
            };
            let judgement = judge(&answer, &route, &account);
            Ok((answer, judgement))
        });
        judged
            .await
            .map_err(|_| not_an_answer(status, &self.account))
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<RawAnswer, Reason> {
        let mut response = request
            .send()
            .await
            .map_err(|error| self.unreachable(error))?;
        let declared = response.content_length().unwrap_or(0);
        let mut body = Vec::with_capacity(declared.min(4 << 20) as usize);
        while declared.max(body.len() as u64) <= MAX_ANSWER_BYTES as u64 {
            match response
                .chunk()
                .await
                .map_err(|error| self.unreachable(error))?
            {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => {
                    let headers = std::mem::take(response.headers_mut());
                    return Ok(RawAnswer {
                        status: response.status(),
                        headers,
                        body,
                    });
                }
            }
        }
        let platform = self.account.dialect.title;
        let advice =
            format!("{platform} sent an answer of more than 64 MiB; check base_url and any proxy");
        Err(Reason::new(ReasonCode::TooLarge, advice))
    }

    pub(super) fn unreachable(&self, error: reqwest::Error) -> Reason {
        unreachable(self.account.dialect.title, error)
    }

    async fn load_pauses(&self) {
        let (cache, label) = (self.cache.clone(), self.label.clone());
        for pause in blocking(move || Ok(cache.pauses(&label)))
            .await
            .unwrap_or_default()
        {
            let left = Duration::from_millis(
                pause
                    .until
                    .saturating_sub(clock::now())
                    .max(0)
                    .unsigned_abs(),
            );
            // We never store a longer one, so this is damage or a clock that jumped.
            if left <= LONGEST_PAUSE {
                self.pacer.pause(&pause.route, left);
            }
        }
    }

    fn note_success(&self, route: &Route, rest: Option<Duration>) {
        self.pacer.note_success(route.lane);
        self.refusals.note_success(&subject_of(route));
        if let Some(rest) = rest {
            self.pacer.pause(&route.bucket, rest.min(LONGEST_PAUSE));
        }
    }

    async fn note_throttled(&self, route: &Route, pause: Duration, everywhere: bool) {
        let bucket = if everywhere {
            EVERY_BUCKET
        } else {
            &route.bucket
        }
        .to_owned();
        let pause = pause.min(LONGEST_PAUSE);
        let (account, method) = (&self.label, route.method);
        tracing::info!(
            account,
            method,
            seconds = pause.as_secs_f64(),
            everywhere,
            "rate limited"
        );
        self.metrics.count_rate_limited(account, method);
        self.pacer.pause(&bucket, pause);
        if self.account.dialect.restricts_some_apps && self.pacer.note_throttled(route.lane, pause)
        {
            tracing::warn!(
                account,
                method,
                "the platform seems to allow one request a minute, so background work leaves them to the bot"
            );
        }
        let (cache, label) = (self.cache.clone(), self.label.clone());
        let save = move || {
            cache.save_pause(&label, &bucket, clock::now() + time::millis(pause));
            Ok(())
        };
        blocking(save).await.ok();
    }
}

struct RawAnswer {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

fn subject_of(route: &Route) -> String {
    format!("{} {}", route.method, route.subject)
}

/// It never has the URL, which may be signed.
pub fn deepest_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    causes.last().map(ToString::to_string).unwrap_or_default()
}

pub(super) fn unreachable(platform: &str, error: reqwest::Error) -> Reason {
    let cause = deepest_cause(error);
    let advice =
        format!("cannot reach {platform} ({cause}); check the network and base_url, or try later");
    Reason::new(ReasonCode::Unavailable, advice)
}

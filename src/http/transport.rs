//! Sends one account's requests: paced, bounded in size and time, and retried while that may help.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, StatusCode, header::HeaderMap};
use secrecy::ExposeSecret;
use tokio::sync::{OnceCell, Semaphore};

use super::{
    AccountConfig, Backlog, Context, Priority, SharedByAccounts, TokenSource, Transfer, WiderShare,
    health::Health,
    pacing::{EVERY_BUCKET, Pacer},
    refusals::Refusals,
};
use crate::{
    blocking::{blocking, blocking_if_large},
    clock,
    core::{Reason, ReasonCode, json, time},
};

const MAX_ANSWER_BYTES: usize = 64 << 20;
/// Half of what [`SharedByAccounts`] allows, so that an account whose requests hang leaves the
/// others the rest.
const MOST_REQUESTS: usize = 96;
const RETRIES: u32 = 3;
const THROTTLED_RETRIES: u32 = 8;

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
    pub(super) label: String,
    pub(super) transfer: Transfer,
    pub(super) shared: Arc<SharedByAccounts>,
    pub(super) health: Mutex<Health>,
    pacer: Arc<Pacer>,
    cache_loaded: OnceCell<()>,
    refusals: Refusals,
    requests: Semaphore,
    pub(super) downloads: Arc<Semaphore>,
}

impl Transport {
    /// `previous` is the same account before its token or its settings changed. The platform goes
    /// on counting its requests, so we do too.
    pub fn new(
        account: AccountConfig,
        transfer: Transfer,
        shared: Arc<SharedByAccounts>,
        previous: Option<&Self>,
    ) -> Self {
        let has_same_quota = |old: &&Self| {
            old.account.base_url == account.base_url
                && old.account.requests_per_minute == account.requests_per_minute
        };
        Self {
            label: account.label(),
            pacer: previous
                .filter(has_same_quota)
                .map_or_else(|| Arc::new(Pacer::new(&account)), |old| old.pacer.clone()),
            account: Arc::new(account),
            transfer,
            shared,
            health: Mutex::default(),
            cache_loaded: OnceCell::new(),
            refusals: Refusals::new(),
            requests: Semaphore::new(MOST_REQUESTS),
            downloads: Arc::new(Semaphore::new(super::clients::MOST_DOWNLOADS / 2)),
        }
    }

    pub fn account(&self) -> &AccountConfig {
        &self.account
    }

    pub fn transfer(&self) -> Transfer {
        self.transfer
    }

    pub fn widen_share(&self) -> WiderShare {
        self.pacer.widen_share()
    }

    pub fn backlog(&self, lane: &'static str) -> Backlog {
        let backlog = self.pacer.backlog(lane);
        let is_resting = self.refusals.rest_until().is_some();
        Backlog {
            is_exhausted: backlog.is_exhausted || is_resting,
            ..backlog
        }
    }

    /// The last minute's requests, for each quota that has had one.
    pub fn usage(&self) -> Vec<(&'static str, super::quota::Usage)> {
        self.pacer.usage()
    }

    /// The routes that the platform has paused, each with the time that is left. `*` stands for all.
    pub fn pauses(&self) -> Vec<(String, Duration)> {
        self.pacer.pauses()
    }

    pub fn update_metrics(&self) {
        for (lane, usage) in self.usage() {
            let limit = self.account.limit_of(lane).get();
            self.shared.metrics.set_quota_use(
                &self.label,
                lane,
                usage.waiting,
                usage.background,
                limit,
            );
        }
    }

    pub fn token(&self) -> Result<&str, Reason> {
        let (source, title) = (&self.account.token_source, self.account.dialect.title);
        let advice = match (
            self.account.token.as_ref().map(ExposeSecret::expose_secret),
            source,
        ) {
            (Some(token), _) if token.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                return Ok(token);
            }
            (Some(_), _) => format!("{source} has characters that no token has; copy it again"),
            (None, TokenSource::File(_)) => {
                format!("{source} is missing, empty or not readable; put the {title} token in it")
            }
            (None, _) => format!("{source} is not set; set it to the {title} token"),
        };
        Err(Reason::new(ReasonCode::Auth, advice))
    }

    pub fn client(&self, url: &str) -> Result<&Client, Reason> {
        let client = self.shared.client(self.account.is_loopback, url).as_ref();
        client.map_err(|cause| {
            Reason::new(
                ReasonCode::Unavailable,
                format!("cannot set up TLS: {cause}"),
            )
        })
    }

    /// Loads, once, the pauses and the token trouble that earlier processes saved in the cache.
    pub async fn load_saved_state(&self) {
        self.cache_loaded.get_or_init(|| self.load_cache()).await;
    }

    /// Waits until a request on this route may go.
    pub async fn admit(&self, route: &Route, cx: &Context) -> Result<(), Reason> {
        self.load_saved_state().await;
        let check = || {
            self.refusals.check(&refusal_key(route), cx.priority())?;
            self.halt()
                .filter(|_| cx.priority() != Priority::Waiting || self.is_removed())
                .map_or(Ok(()), Err)
        };
        check()?;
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
        check()?;
        self.shared.metrics.count_request(&self.label, route.method);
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
        cx.unless_interrupted(self.send_with_retries(route, cx, build, judge))
            .await
    }

    async fn send_with_retries(
        &self,
        route: &Route,
        cx: &Context,
        build: impl Fn(&Client) -> Result<RequestBuilder, Reason>,
        judge: Judge,
    ) -> Result<Answer, Reason> {
        let backoff = self.transfer.retry_backoff;
        let (mut faults, mut throttles) = (0, 0);
        loop {
            let request = build(self.client(&self.account.base_url)?)?.timeout(REQUEST_TIMEOUT);
            self.admit(route, cx).await?;
            if faults == 0 {
                cx.set_delay(None);
            }
            let health_before = self.health.lock().clone();
            let judgement = match cx.request(self.exchange(request)).await? {
                Ok(raw) => match self.judge(raw, route, judge).await? {
                    (answer, Judgement::Good { rest }) => {
                        cx.set_delay(None);
                        self.note_success(route, rest);
                        // An answer says nothing of a revocation that came after its request.
                        if *self.health.lock() == health_before {
                            self.set_trouble(None).await;
                        }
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
                    if faults > RETRIES
                        || wait >= cx.remaining()
                        || !self.pacer.allows_retry(route.lane)
                    {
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
                    self.refusals.note_failure(&refusal_key(route), &reason);
                    if reason.code == ReasonCode::Auth {
                        self.note_refused_token(&reason).await;
                    }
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
                body: json::decode(&body).unwrap_or_default().into_owned(),
            };
            let judgement = judge(&answer, &route, &account);
            Ok((answer, judgement))
        });
        judged
            .await
            .map_err(|_| not_an_answer(status, &self.account))
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<RawAnswer, Reason> {
        let _permits = (
            self.requests.acquire().await,
            self.shared.requests.acquire().await,
        );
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

    async fn load_cache(&self) {
        let (cache, label) = (self.shared.cache.clone(), self.label.clone());
        let load = move || Ok((cache.pauses(&label), cache.account_trouble(&label)));
        let (pauses, trouble) = blocking(load).await.unwrap_or_default();
        self.restore_health(trouble);
        for pause in pauses {
            let left = Duration::from_millis(
                pause
                    .until
                    .saturating_sub(clock::now())
                    .max(0)
                    .unsigned_abs(),
            );
            // We never save a longer pause, so one that is longer is damage or a clock that jumped.
            if left <= LONGEST_PAUSE {
                self.pacer.pause(&pause.route, left);
            }
        }
    }

    fn note_success(&self, route: &Route, rest: Option<Duration>) {
        self.pacer.note_success(route.lane);
        self.refusals.note_success(&refusal_key(route));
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
        self.shared.metrics.count_rate_limited(account, method);
        self.pacer.pause(&bucket, pause);
        if self.account.dialect.restricts_some_apps && self.pacer.note_throttled(route.lane, pause)
        {
            tracing::warn!(
                account,
                method,
                "the platform seems to allow one request a minute, so background work leaves them to the bot"
            );
        }
        let (cache, label) = (self.shared.cache.clone(), self.label.clone());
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

/// The key under which the refusals of a request are counted.
fn refusal_key(route: &Route) -> String {
    format!("{} {}", route.method, route.subject)
}

/// The innermost cause of an error as text, without the URL, which may be signed.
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

//! Sends one account's requests: paced, bounded in size and time, and retried while that may help.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, StatusCode, header::HeaderMap, redirect};
use secrecy::{ExposeSecret, SecretString};
use tokio::{sync::OnceCell, time::Instant};

use super::{
    Call, Priority,
    pacing::{EVERY_ROUTE, Pacer},
};
use crate::{
    cache::Cache,
    config::{Account, Config, Files},
    metrics::Metrics,
    model::{Platform, Reason, ReasonCode, time},
};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const RETRIES: u32 = 3;
const THROTTLED_RETRIES: u32 = 8;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// After this many refusals in a row, we stop asking for a while.
const REFUSALS_BEFORE_REST: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_mins(10);

/// How a request is counted.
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
    pub body: Vec<u8>,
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
pub enum Judgement<T> {
    /// `rest` is a pause that the platform wants before the bucket's next request.
    Good {
        value: T,
        rest: Option<Duration>,
    },
    Throttled {
        pause: Option<Duration>,
        everywhere: bool,
    },
    Passing(Reason),
    Final(Reason),
}

struct Refusal {
    count: u32,
    at: Instant,
    reason: Reason,
}

pub struct Transport {
    account: Account,
    label: String,
    token: Option<SecretString>,
    backoff: Duration,
    pub(super) files: Files,
    client: OnceLock<Result<Client, Reason>>,
    pacer: Pacer,
    pauses_loaded: OnceCell<()>,
    /// By method and subject; the empty key is for a rejected token.
    refusals: Mutex<HashMap<String, Refusal>>,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
}

impl Transport {
    pub fn new(
        account: Account,
        config: &Config,
        cache: Arc<Cache>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let rate = account.requests_per_minute;
        // Slack counts by the minute, and Discord by the second.
        let burst = rate.get()
            / if account.platform == Platform::Slack {
                4
            } else {
                60
            };
        Self {
            label: account.label(),
            token: config.env.secret(&account.token_env),
            backoff: config.sync.retry_backoff,
            files: config.files.clone(),
            client: OnceLock::new(),
            pacer: Pacer::new(rate, burst),
            pauses_loaded: OnceCell::new(),
            refusals: Mutex::default(),
            account,
            cache,
            metrics,
        }
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    /// An account that nobody configured and that has no token is not in use.
    pub fn is_in_use(&self) -> bool {
        !self.account.implicit || self.token.is_some()
    }

    pub fn is_scarce(&self) -> bool {
        self.pacer.is_scarce()
    }

    pub fn token(&self) -> Result<&str, Reason> {
        let (variable, platform) = (&self.account.token_env, self.account.platform);
        match self.token.as_ref().map(ExposeSecret::expose_secret) {
            Some(token) if token.bytes().all(|byte| matches!(byte, b' '..=b'~')) => Ok(token),
            Some(_) => Err(Reason::new(
                ReasonCode::Auth,
                format!("${variable} has characters that no token has; copy it again"),
            )),
            None => Err(Reason::new(
                ReasonCode::Auth,
                format!("${variable} is not set; set it to the {platform} token"),
            )),
        }
    }

    /// It follows no redirect, so a token goes only where we send it.
    pub(super) fn client(&self) -> Result<&Client, Reason> {
        let build = || {
            let builder = Client::builder()
                .redirect(redirect::Policy::none())
                .connect_timeout(Duration::from_secs(10))
                .user_agent(concat!("threadmend/", env!("CARGO_PKG_VERSION")));
            let builder = if self.account.is_loopback {
                builder.no_proxy()
            } else {
                builder
            };
            builder.build().map_err(|error| self.unreachable(error))
        };
        self.client
            .get_or_init(build)
            .as_ref()
            .map_err(Reason::clone)
    }

    pub(super) async fn send<T>(
        &self,
        route: &Route,
        call: &Call,
        build: impl Fn(&Client) -> Result<RequestBuilder, Reason>,
        judge: impl Fn(Answer) -> Judgement<T>,
    ) -> Result<T, Reason> {
        let client = self.client()?;
        let subject = format!("{} {}", route.method, route.subject);
        self.pauses_loaded.get_or_init(|| self.load_pauses()).await;
        let (mut faults, mut throttles) = (0, 0);
        loop {
            let request = build(client)?.timeout(REQUEST_TIMEOUT);
            self.check_refusals(&subject, call)?;
            self.pacer.admit(route.lane, &route.bucket, call).await?;
            if faults == 0 {
                call.set_setback(None);
            }
            call.count_request();
            self.metrics.count_request(&self.label, route.method);
            let judgement = call
                .bound(async {
                    Ok(self
                        .exchange(request)
                        .await
                        .map_or_else(|judged| judged, &judge))
                })
                .await?;
            match judgement {
                Judgement::Good { value, rest } => {
                    call.set_setback(None);
                    self.note_success(route, &subject, rest);
                    return Ok(value);
                }
                Judgement::Throttled { pause, everywhere } => {
                    throttles += 1;
                    self.note_throttled(
                        route,
                        pause.unwrap_or(self.backoff * (1 << throttles)),
                        everywhere,
                    )
                    .await;
                    if throttles > THROTTLED_RETRIES {
                        let advice = format!(
                            "{} keeps answering 429; try later, or lower requests_per_minute",
                            self.account.platform
                        );
                        return Err(Reason::new(ReasonCode::RateLimited, advice));
                    }
                }
                Judgement::Passing(reason) => {
                    let wait = (self.backoff * (1 << faults)).mul_f64(0.75 + fastrand::f64() / 2.0);
                    faults += 1;
                    if faults > RETRIES || wait >= call.remaining() {
                        return Err(reason);
                    }
                    tracing::debug!(
                        account = self.label,
                        method = route.method,
                        "retrying: {reason}"
                    );
                    call.set_setback(Some(reason));
                    tokio::time::sleep(wait).await;
                }
                Judgement::Final(reason) => {
                    self.note_refusal(subject, &reason);
                    return Err(reason);
                }
            }
        }
    }

    async fn exchange<T>(&self, request: RequestBuilder) -> Result<Answer, Judgement<T>> {
        let cut = |error| Judgement::Passing(self.unreachable(error));
        let mut response = request.send().await.map_err(cut)?;
        let declared = response.content_length().unwrap_or(0);
        let mut body = Vec::with_capacity(declared.min(4 << 20) as usize);
        while declared.max(body.len() as u64) <= MAX_ANSWER_BYTES as u64 {
            match response.chunk().await.map_err(cut)? {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => {
                    return Ok(Answer {
                        status: response.status(),
                        headers: std::mem::take(response.headers_mut()),
                        body,
                    });
                }
            }
        }
        let advice = format!(
            "{} sent an answer of more than 64 MiB; check base_url and any proxy",
            self.account.platform
        );
        Err(Judgement::Final(Reason::new(ReasonCode::TooLarge, advice)))
    }

    pub(super) fn unreachable(&self, error: reqwest::Error) -> Reason {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        });
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let advice = format!(
            "cannot reach {} ({cause}); check the network and base_url, or try later",
            self.account.platform
        );
        Reason::new(ReasonCode::Unavailable, advice)
    }

    /// The judgement on an answer that is neither a result nor one of the platform's own errors.
    pub(super) fn strange<T>(&self, status: StatusCode) -> Judgement<T> {
        let platform = self.account.platform;
        if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
            return Judgement::Passing(Reason::new(
                ReasonCode::Unavailable,
                format!("{platform} answered {status}; try later"),
            ));
        }
        let advice = format!(
            "the answer ({status}) is not one that {platform} gives; check base_url and any proxy"
        );
        let reason = Reason::new(ReasonCode::Unreadable, advice);
        if status.is_success() {
            Judgement::Passing(reason)
        } else {
            Judgement::Final(reason)
        }
    }

    async fn load_pauses(&self) {
        for (bucket, until) in self.cache.pauses(&self.label).await {
            let left =
                Duration::from_millis(until.saturating_sub(time::now()).max(0).unsigned_abs());
            // We never store a longer one, so this is damage or a clock that jumped.
            if left <= LONGEST_PAUSE {
                self.pacer.pause(&bucket, left);
            }
        }
    }

    fn note_success(&self, route: &Route, subject: &str, rest: Option<Duration>) {
        self.pacer.note_success(route.lane);
        if let Some(rest) = rest {
            self.pacer.pause(&route.bucket, rest.min(LONGEST_PAUSE));
        }
        let mut refusals = self.refusals.lock();
        refusals.remove("");
        refusals.remove(subject);
    }

    async fn note_throttled(&self, route: &Route, pause: Duration, everywhere: bool) {
        let (bucket, pause) = (
            if everywhere {
                EVERY_ROUTE
            } else {
                &route.bucket
            },
            pause.min(LONGEST_PAUSE),
        );
        tracing::info!(
            account = self.label,
            method = route.method,
            seconds = pause.as_secs_f64(),
            "rate limited"
        );
        self.metrics.count_rate_limited(&self.label, route.method);
        self.pacer.pause(bucket, pause);
        if self.account.platform == Platform::Slack {
            self.pacer.note_throttled(route.lane, pause);
        }
        self.cache
            .save_pause(&self.label, bucket, time::now() + time::millis(pause))
            .await;
    }

    fn note_refusal(&self, subject: String, reason: &Reason) {
        let key = match reason.code {
            ReasonCode::Auth => String::new(),
            ReasonCode::Forbidden => subject,
            _ => return,
        };
        let mut refusals = self.refusals.lock();
        let count = refusals.get(&key).map_or(0, |refusal| refusal.count) + 1;
        refusals.insert(
            key,
            Refusal {
                count,
                at: Instant::now(),
                reason: reason.clone(),
            },
        );
    }

    /// Repeats a recent refusal without asking. Discord bans an address that collects too many, the bot included.
    fn check_refusals(&self, subject: &str, call: &Call) -> Result<(), Reason> {
        let refusals = self.refusals.lock();
        for refusal in ["", subject]
            .into_iter()
            .filter_map(|key| refusals.get(key))
        {
            let Some(doublings) = refusal.count.checked_sub(REFUSALS_BEFORE_REST) else {
                continue;
            };
            let doublings = if call.priority() == Priority::Waiting {
                0
            } else {
                doublings.min(10)
            };
            if refusal.at.elapsed() < (FIRST_REST * (1 << doublings)).min(LONGEST_REST) {
                return Err(refusal.reason.clone());
            }
        }
        Ok(())
    }
}

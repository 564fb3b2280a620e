//! What `/metrics` shows.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use crate::core::{Status, Verdict};

type MetricLabels<const N: usize> = [(&'static str, String); N];
type Counters<const N: usize> = Family<MetricLabels<N>, Counter>;
type Gauges<const N: usize> = Family<MetricLabels<N>, Gauge>;

pub struct Metrics {
    registry: Registry,
    requests: Counters<2>,
    rate_limited: Counters<2>,
    verdicts: Counters<1>,
    syncs: Counters<1>,
    sync_failures: Counters<2>,
    listing_failures: Counters<2>,
    sync_seconds: Histogram,
    call_errors: Counters<2>,
    turns: Counters<2>,
    commits: Counters<1>,
    claims: Counters<2>,
    quota_used: Gauges<3>,
    quota_limit: Gauges<2>,
    queue_depth: Gauges<1>,
    oldest_change: Gauges<1>,
    stalest_thread: Gauges<1>,
    failing_threads: Gauges<1>,
    lagging_audits: Gauges<1>,
    missed_mentions: Gauges<1>,
    held: Gauges<1>,
    tasks: Gauge,
    /// For each account, what removes each of its series.
    removers: Mutex<HashMap<String, Vec<Remover>>>,
}

type Remover = Box<dyn FnOnce() + Send>;

/// How one account's background work stands.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScheduleGauges {
    pub queue_depth: usize,
    pub oldest_change: Duration,
    pub stalest_thread: Duration,
    pub failing_threads: usize,
    pub lagging_audits: usize,
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn labels<const N: usize>(pairs: [(&'static str, &dyn ToString); N]) -> MetricLabels<N> {
    pairs.map(|(name, value)| (name, value.to_string()))
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("threadmend");
        let sync_seconds = Histogram::new(exponential_buckets(0.005, 3.0, 11));
        registry.register(
            "sync_seconds",
            "Time that a sync took",
            sync_seconds.clone(),
        );
        let all = &mut registry;
        Self {
            requests: register(all, "requests", "Requests sent to a platform"),
            rate_limited: register(all, "rate_limited", "Requests answered with 429"),
            verdicts: register(all, "verdicts", "Fetched messages, by what became of them"),
            syncs: register(all, "syncs", "Finished syncs"),
            sync_failures: register(all, "sync_failures", "Syncs that were not complete"),
            listing_failures: register(all, "listing_failures", "Failed listings of a channel"),
            call_errors: register(all, "call_errors", "Calls that ended in an error"),
            turns: register(all, "turns", "Turns begun"),
            commits: register(all, "commits", "Commits"),
            claims: register(all, "claims", "Claims asked for, by their outcome"),
            quota_used: register(all, "quota_used", "Requests in the last minute"),
            quota_limit: register(all, "quota_limit", "Requests that a minute may have"),
            queue_depth: register(all, "queue_depth", "Sessions waiting for a background sync"),
            oldest_change: register(
                all,
                "oldest_unsynced_change_seconds",
                "Time since the oldest change that is noticed but not yet synced",
            ),
            stalest_thread: register(
                all,
                "stalest_thread_seconds",
                "The longest time since a followed thread was known to be up to date",
            ),
            failing_threads: register(
                all,
                "failing_threads",
                "Followed threads that cannot be read",
            ),
            lagging_audits: register(
                all,
                "lagging_audits",
                "Threads not audited for twice audit_interval",
            ),
            held: register(
                all,
                "account_held",
                "1 if this daemon reads the platform for the account, and 0 if another does",
            ),
            missed_mentions: register(
                all,
                "missed_mentions",
                "Unanswered mentions of the last day",
            ),
            tasks: register(all, "tasks", "Tasks on the async runtime"),
            sync_seconds,
            registry,
            removers: Mutex::default(),
        }
    }

    /// A series whose first label is an account.
    fn of_account<const N: usize, M: Clone + Default + Send + Sync + 'static>(
        &self,
        family: &Family<MetricLabels<N>, M>,
        labels: &MetricLabels<N>,
    ) -> M {
        if let Some(known) = family.get(labels) {
            return known.clone();
        }
        let (owner, own_labels) = (family.clone(), labels.clone());
        self.removers
            .lock()
            .entry(labels[0].1.clone())
            .or_default()
            .push(Box::new(move || _ = owner.remove(&own_labels)));
        family.get_or_create(labels).clone()
    }

    pub fn forget_account(&self, account: &str) {
        let removers = self.removers.lock().remove(account);
        removers.into_iter().flatten().for_each(|remove| remove());
    }

    pub fn count_request(&self, account: &str, method: &str) {
        self.of_account(
            &self.requests,
            &labels([("account", &account), ("method", &method)]),
        )
        .inc();
    }

    pub fn count_rate_limited(&self, account: &str, method: &str) {
        self.of_account(
            &self.rate_limited,
            &labels([("account", &account), ("method", &method)]),
        )
        .inc();
    }

    pub fn count_verdict(&self, verdict: Verdict, count: usize) {
        self.verdicts
            .get_or_create(&labels([("verdict", &verdict)]))
            .inc_by(count as u64);
    }

    pub fn count_sync(&self, status: Status, took: Duration) {
        self.syncs
            .get_or_create(&labels([("status", &status)]))
            .inc();
        self.sync_seconds.observe(took.as_secs_f64());
    }

    pub fn count_sync_failure(&self, account: &str, reason: impl ToString) {
        self.of_account(
            &self.sync_failures,
            &labels([("account", &account), ("reason", &reason)]),
        )
        .inc();
    }

    pub fn count_listing_failure(&self, account: &str, reason: impl ToString) {
        self.of_account(
            &self.listing_failures,
            &labels([("account", &account), ("reason", &reason)]),
        )
        .inc();
    }

    pub fn count_call_error(&self, method: &str, code: impl ToString) {
        self.call_errors
            .get_or_create(&labels([("method", &method), ("code", &code)]))
            .inc();
    }

    pub fn count_turn(&self, account: &str, status: Status) {
        self.of_account(
            &self.turns,
            &labels([("account", &account), ("status", &status)]),
        )
        .inc();
    }

    pub fn count_commit(&self, account: &str) {
        self.of_account(&self.commits, &labels([("account", &account)]))
            .inc();
    }

    pub fn count_claim(&self, account: &str, claim: impl ToString) {
        self.of_account(
            &self.claims,
            &labels([("account", &account), ("claim", &claim)]),
        )
        .inc();
    }

    pub fn set_quota_use(
        &self,
        account: &str,
        quota: &str,
        waiting: usize,
        background: usize,
        limit: u32,
    ) {
        for (by, used) in [("waiting", waiting), ("background", background)] {
            let labels = labels([("account", &account), ("quota", &quota), ("by", &by)]);
            self.of_account(&self.quota_used, &labels).set(used as i64);
        }
        self.of_account(
            &self.quota_limit,
            &labels([("account", &account), ("quota", &quota)]),
        )
        .set(limit.into());
    }

    pub fn set_schedule(&self, account: &str, gauges: ScheduleGauges) {
        let labels = labels([("account", &account)]);
        for (gauge, value) in [
            (&self.queue_depth, gauges.queue_depth as i64),
            (&self.oldest_change, gauges.oldest_change.as_secs() as i64),
            (&self.stalest_thread, gauges.stalest_thread.as_secs() as i64),
            (&self.failing_threads, gauges.failing_threads as i64),
            (&self.lagging_audits, gauges.lagging_audits as i64),
        ] {
            self.of_account(gauge, &labels).set(value);
        }
    }

    pub fn set_held(&self, account: &str, is_held: bool) {
        self.of_account(&self.held, &labels([("account", &account)]))
            .set(is_held.into());
    }

    pub fn set_missed_mentions(&self, account: &str, count: usize) {
        self.of_account(&self.missed_mentions, &labels([("account", &account)]))
            .set(count as i64);
    }

    pub fn render(&self) -> Result<String, std::fmt::Error> {
        self.tasks.set(
            tokio::runtime::Handle::current()
                .metrics()
                .num_alive_tasks() as i64,
        );
        let mut text = String::new();
        encode(&mut text, &self.registry)?;
        Ok(text)
    }
}

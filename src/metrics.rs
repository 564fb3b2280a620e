//! What `/metrics` shows.

use std::time::Duration;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::model::{Status, Verdict};

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels<2>, Counter>,
    rate_limited: Family<Labels<2>, Counter>,
    verdicts: Family<Labels<1>, Counter>,
    syncs: Family<Labels<1>, Counter>,
    sync_seconds: Histogram,
    queue_depth: Family<Labels<1>, Gauge>,
    oldest_change: Family<Labels<1>, Gauge>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("threadmend"),
            requests: Family::default(),
            rate_limited: Family::default(),
            verdicts: Family::default(),
            syncs: Family::default(),
            sync_seconds: Histogram::new(exponential_buckets(0.005, 3.0, 11)),
            queue_depth: Family::default(),
            oldest_change: Family::default(),
        };
        let registry = &mut metrics.registry;
        registry.register(
            "requests",
            "Requests sent to a platform",
            metrics.requests.clone(),
        );
        registry.register(
            "rate_limited",
            "Requests answered with 429",
            metrics.rate_limited.clone(),
        );
        registry.register(
            "verdicts",
            "Fetched messages, by what became of them",
            metrics.verdicts.clone(),
        );
        registry.register("syncs", "Finished syncs", metrics.syncs.clone());
        registry.register(
            "sync_seconds",
            "Time that a sync took",
            metrics.sync_seconds.clone(),
        );
        registry.register(
            "queue_depth",
            "Sessions waiting for a background sync",
            metrics.queue_depth.clone(),
        );
        registry.register(
            "oldest_unsynced_change_seconds",
            "Time since the oldest change that is noticed but not yet synced",
            metrics.oldest_change.clone(),
        );
        metrics
    }

    pub fn count_request(&self, account: &str, method: &str) {
        self.requests
            .get_or_create(&[("account", account.into()), ("method", method.into())])
            .inc();
    }

    pub fn count_rate_limited(&self, account: &str, method: &str) {
        self.rate_limited
            .get_or_create(&[("account", account.into()), ("method", method.into())])
            .inc();
    }

    pub fn count_verdict(&self, verdict: Verdict, count: usize) {
        self.verdicts
            .get_or_create(&[("verdict", verdict.to_string())])
            .inc_by(count as u64);
    }

    pub fn count_sync(&self, status: Status, took: Duration) {
        self.syncs
            .get_or_create(&[("status", status.to_string())])
            .inc();
        self.sync_seconds.observe(took.as_secs_f64());
    }

    pub fn set_queue(&self, account: &str, depth: usize, oldest_change: Duration) {
        let labels = [("account", account.to_owned())];
        self.queue_depth.get_or_create(&labels).set(depth as i64);
        self.oldest_change
            .get_or_create(&labels)
            .set(oldest_change.as_secs() as i64);
    }

    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.registry)?;
        Ok(text)
    }
}

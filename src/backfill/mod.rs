//! Fetches a thread and merges it into a session. `admit`, `merge` and `watermark` are the rules, and are pure.

mod admit;
mod attach;
mod explain;
mod flight;
mod merge;
mod pages;
mod standing;
mod sync;
#[cfg(test)]
mod tests;
mod watermark;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::{sync::watch, time::Instant};

pub use explain::Explained;
pub use pages::read_whole;
pub use standing::{LastSync, Standing};

use crate::{
    cache::Cache,
    channels::{Call, Channels, Priority},
    config::Config,
    error::{Error, Result},
    files::Files,
    metrics::Metrics,
    model::{Reason, SessionKey, Status, ThreadRef, Verdict},
    transcript::Store,
};

/// No wait is longer, whatever a caller asks for.
const LONGEST_WAIT: Duration = Duration::from_hours(24);

pub struct Backfill {
    pub config: Arc<Config>,
    pub store: Arc<Store>,
    pub cache: Arc<Cache>,
    pub files: Arc<Files>,
    pub metrics: Arc<Metrics>,
    pub channels: Channels,
    /// In a daemon a walk outlives the caller that began it.
    resident: AtomicBool,
    flights: flight::Flights,
    pages: pages::SharedPages,
    standings: standing::Standings,
}

/// Who wants the sync, which decides whether it may create a session. Later ones may do more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Followed,
    Discovered,
    Called,
}

#[derive(Clone)]
pub struct Request {
    pub thread: ThreadRef,
    pub key: Option<SessionKey>,
    pub full: bool,
    pub wait: Duration,
    pub cause: Cause,
    pub priority: Priority,
}

impl Request {
    pub fn called(thread: ThreadRef, key: Option<SessionKey>, wait: Duration) -> Self {
        Self {
            thread,
            key,
            full: false,
            wait,
            cause: Cause::Called,
            priority: Priority::Waiting,
        }
    }

    fn key(&self) -> SessionKey {
        self.key
            .clone()
            .unwrap_or_else(|| SessionKey::default_for(&self.thread))
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Synced {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    /// Null if the sync failed and there was no session before it.
    pub session_id: Option<String>,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub fetched: usize,
    pub adopted: usize,
    pub edited: usize,
    pub deleted: usize,
    pub skipped: BTreeMap<Verdict, usize>,
    pub requests: u32,
}

/// A sync as it stands so far.
#[derive(Clone, Debug)]
pub struct Progress {
    pub synced: Synced,
    /// How many messages the platform says there are, during a full walk.
    pub expected: Option<u64>,
    pages: usize,
    phase: Phase,
}

#[derive(Clone, Debug)]
enum Phase {
    Walking,
    /// The status is final, and only files are still to come.
    Downloading,
    Done,
    /// The thread's name was a reply's.
    Moved(ThreadRef),
    Broken(Error),
}

impl Progress {
    pub fn new(request: &Request) -> Self {
        let synced = Synced {
            thread: request.thread.clone(),
            session_key: request.key(),
            session_id: None,
            status: Status::Failed,
            reason: None,
            fetched: 0,
            adopted: 0,
            edited: 0,
            deleted: 0,
            skipped: BTreeMap::new(),
            requests: 0,
        };
        Self {
            synced,
            expected: None,
            pages: 0,
            phase: Phase::Walking,
        }
    }

    fn conclude(&mut self, reason: Option<Reason>) {
        self.synced.status = Status::of(reason.as_ref(), self.pages > 0);
        self.synced.reason = reason;
    }
}

impl Backfill {
    pub fn new(config: Arc<Config>, store: Arc<Store>) -> Self {
        let (cache, metrics) = (
            Arc::new(Cache::new(&config.data_dir)),
            Arc::new(Metrics::new()),
        );
        Self {
            channels: Channels::new(&config, &cache, &metrics),
            files: Arc::new(Files::new(&config.data_dir)),
            resident: AtomicBool::new(false),
            flights: flight::Flights::default(),
            pages: pages::SharedPages::default(),
            standings: standing::Standings::default(),
            config,
            store,
            cache,
            metrics,
        }
    }

    pub fn become_resident(&self) {
        self.resident.store(true, Ordering::Relaxed);
    }

    pub fn is_resident(&self) -> bool {
        self.resident.load(Ordering::Relaxed)
    }

    pub async fn sync(self: &Arc<Self>, request: Request) -> Result<Synced> {
        let progress = watch::Sender::new(Progress::new(&request));
        self.sync_watched(request, &progress).await
    }

    /// [`Self::sync`], for a progress bar. A daemon's shared syncs do not report to it.
    pub async fn sync_watched(
        self: &Arc<Self>,
        mut request: Request,
        progress: &watch::Sender<Progress>,
    ) -> Result<Synced> {
        let deadline = Instant::now() + request.wait.min(LONGEST_WAIT);
        let mut requests = 0;
        // A reply names its thread, and that thread's root names no other.
        for _ in 0..2 {
            self.channels.of(&request.thread)?;
            let outcome = if self.is_resident() {
                flight::join(self, &request, deadline).await
            } else {
                progress.send_replace(Progress::new(&request));
                let call = Call::new(
                    request.priority,
                    deadline.saturating_duration_since(Instant::now()),
                );
                sync::run(self, &request, &call, progress, ()).await;
                progress.borrow().clone()
            };
            requests += outcome.synced.requests;
            match outcome.phase {
                Phase::Moved(thread) => request.thread = thread,
                Phase::Broken(error) => return Err(error),
                _ => {
                    return Ok(Synced {
                        requests,
                        ..outcome.synced
                    });
                }
            }
        }
        Err(Error::invalid(format!(
            "{} leads from one thread to another; name the root",
            request.thread
        )))
    }
}

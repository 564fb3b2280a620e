//! Reads a thread and merges it into a session. The rules are in `core`: this does their I/O.

mod audience;
mod channel;
mod completion;
mod context_messages;
mod copies;
mod doubts;
mod explain;
mod heard;
mod lead_ins;
mod pages;
mod places;
mod progress;
mod run;
mod single_flight;
mod stand_in;
mod state;
mod summaries;
mod thread;
mod unconfirmed;
mod whole;
mod writer;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{sync::watch, time::Instant};

pub use explain::Explained;
pub use lead_ins::MAX_LEAD_IN;
pub use pages::MAX_MESSAGES;
pub use places::is_ordered_by_listing;
pub use progress::{SyncProgress, Synced};
pub use state::{LastSync, SyncState};

use crate::{
    accounts::Accounts,
    cache::Cache,
    config::Settings,
    core::{MessageId, Post, Reason, SessionKey, ThreadRef, plan::Need},
    erase::Eraser,
    error::{Error, Result},
    files::Files,
    http::{Context, Priority},
    metrics::Metrics,
    transcript::{Storage, Store},
};
use progress::SyncPhase;

/// No wait is longer, whatever a caller asks for.
pub const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// Outside a daemon, a sync has this long after its deadline to save its place.
const TIME_TO_SAVE: Duration = Duration::from_secs(1);

pub struct Syncer {
    settings: Arc<Settings>,
    eraser: Arc<Eraser>,
    store: Arc<Store>,
    cache: Arc<Cache>,
    files: Arc<Files>,
    metrics: Arc<Metrics>,
    accounts: Arc<Accounts>,
    /// In a daemon a walk outlives the caller that began it.
    is_daemon: AtomicBool,
    pub heard: heard::Heard,
    pub unconfirmed: unconfirmed::Unconfirmed,
    flights: single_flight::Flights,
    completions: completion::InProgress,
    states: state::SyncStates,
}

/// What a [`Syncer`], and the work that is built on one, is given.
#[derive(Clone)]
pub struct Parts {
    pub storage: Arc<dyn Storage>,
    pub settings: Arc<Settings>,
    pub eraser: Arc<Eraser>,
    pub store: Arc<Store>,
    pub cache: Arc<Cache>,
    pub files: Arc<Files>,
    pub metrics: Arc<Metrics>,
    pub accounts: Arc<Accounts>,
}

/// Who wants the sync, which decides whether it may create a session. Each variant may do more than
/// the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The daemon follows the session.
    Followed,
    /// The daemon has found the thread in a configured channel.
    Discovered,
    Called,
}

#[derive(Clone, Debug)]
pub struct SyncRequest {
    pub thread: ThreadRef,
    pub key: Option<SessionKey>,
    pub need: Need,
    pub deadline: Instant,
    pub cause: Cause,
    pub priority: Priority,
    /// Turn `ownPosts` on for the session.
    pub own_posts: bool,
    /// How many of the channel's messages before the root to adopt.
    pub lead_in: usize,
    /// In a channel, the chains of replies above these are adopted first.
    pub triggers: Vec<MessageId>,
    /// Read again as much of the conversation as fits in the request.
    pub rechecks: bool,
    /// Messages of a channel to adopt even if they are older than what the session reads.
    pub mentions: Vec<Post>,
}

pub fn deadline_in(wait: Duration) -> Instant {
    Instant::now() + wait.min(LONGEST_WAIT)
}

impl SyncRequest {
    pub fn called(thread: ThreadRef, key: Option<SessionKey>, deadline: Instant) -> Self {
        Self {
            thread,
            key,
            need: Need::New,
            deadline,
            cause: Cause::Called,
            priority: Priority::Waiting,
            own_posts: false,
            lead_in: 0,
            triggers: Vec::new(),
            rechecks: false,
            mentions: Vec::new(),
        }
    }

    /// Whether a bot's turn waits for this sync. One with neither a format nor a trigger cannot be
    /// told from `threads.sync`.
    fn is_for_a_turn(&self) -> bool {
        self.rechecks || !self.triggers.is_empty()
    }

    pub fn key(&self) -> SessionKey {
        self.key
            .clone()
            .unwrap_or_else(|| SessionKey::default_for(&self.thread))
    }
}

impl Syncer {
    pub fn new(parts: Parts) -> Self {
        let Parts {
            settings,
            eraser,
            store,
            cache,
            files,
            metrics,
            accounts,
            ..
        } = parts;
        Self {
            settings,
            eraser,
            store,
            cache,
            files,
            metrics,
            accounts,
            is_daemon: AtomicBool::new(false),
            heard: heard::Heard::default(),
            unconfirmed: unconfirmed::Unconfirmed::default(),
            flights: single_flight::Flights::default(),
            completions: completion::InProgress::default(),
            states: state::SyncStates::default(),
        }
    }

    pub fn become_daemon(&self) {
        self.is_daemon.store(true, Ordering::Relaxed);
    }

    pub fn is_daemon(&self) -> bool {
        self.is_daemon.load(Ordering::Relaxed)
    }

    pub async fn sync(self: &Arc<Self>, request: SyncRequest) -> Result<Synced> {
        let progress = watch::Sender::new(SyncProgress::new(&request));
        self.sync_watched(request, &progress).await
    }

    /// [`Self::sync`], for a progress bar. A daemon's shared syncs do not report to it.
    pub async fn sync_watched(
        self: &Arc<Self>,
        mut request: SyncRequest,
        progress: &watch::Sender<SyncProgress>,
    ) -> Result<Synced> {
        let mut requests = 0;
        for _ in 0..=crate::platforms::MOST_MOVES {
            self.accounts.of(&request.thread)?;
            let outcome = if self.is_daemon() {
                single_flight::join(self, &request).await
            } else {
                self.run_alone(&request, progress).await
            };
            requests += outcome.synced.requests;
            match outcome.phase {
                SyncPhase::Moved(thread) => request.thread = thread,
                SyncPhase::Broken(error) => return Err(error),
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

    async fn run_alone(
        self: &Arc<Self>,
        request: &SyncRequest,
        progress: &watch::Sender<SyncProgress>,
    ) -> SyncProgress {
        progress.send_replace(SyncProgress::new(request));
        let cx = Context::new(
            request.priority,
            request.deadline.saturating_duration_since(Instant::now()),
        );
        let run = run::run(self, request, &cx, progress, || {});
        let is_late = tokio::time::timeout_at(request.deadline + TIME_TO_SAVE, run)
            .await
            .is_err();
        let mut outcome = progress.borrow().clone();
        if is_late && matches!(outcome.phase, SyncPhase::Walking) {
            outcome.conclude(Some(Reason::deadline()));
        }
        outcome.synced.requests = cx.requests();
        outcome
    }
}

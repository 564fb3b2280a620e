//! The daemon's own work: finding the threads that changed, and syncing them in a good order.

mod hint;
mod poll;
mod queue;
pub mod report;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet};

use crate::{
    backfill::{Backfill, Cause, Request},
    channels::{Channel, Priority},
    error::ErrorCode,
    model::{ReasonCode, Status},
};
use queue::{Job, Outcome, Queue, Rank};

/// Background syncs that one account runs at once.
const WORKERS: usize = 4;
/// Longer than a shared walk's own limit, so that the walk's reason is the one reported.
const SYNC_WAIT: Duration = Duration::from_mins(15);

/// One schedule for each account.
pub struct Followers {
    backfill: Arc<Backfill>,
    accounts: Vec<Arc<Follower>>,
}

struct Follower {
    backfill: Arc<Backfill>,
    channel: Arc<dyn Channel>,
    queue: Mutex<Queue>,
    wake: Notify,
    has_polled: AtomicBool,
}

impl Followers {
    pub fn new(backfill: &Arc<Backfill>) -> Self {
        let follower = |channel: &Arc<dyn Channel>| {
            Arc::new(Follower {
                backfill: backfill.clone(),
                channel: channel.clone(),
                queue: Mutex::new(Queue::new(backfill.config.sync.poll_interval)),
                wake: Notify::new(),
                has_polled: AtomicBool::new(false),
            })
        };
        Self {
            backfill: backfill.clone(),
            accounts: backfill.channels.all().iter().map(follower).collect(),
        }
    }

    /// Starts polling and syncing. It all stops when `tasks` is dropped.
    pub fn start(&self, tasks: &mut JoinSet<()>) {
        self.backfill.become_resident();
        for follower in &self.accounts {
            tasks.spawn(follower.clone().poll_for_ever());
            tasks.spawn(follower.clone().audit_for_ever());
            for _ in 0..WORKERS {
                tasks.spawn(follower.clone().work_for_ever());
            }
        }
    }

    /// Whether the start-up pass has tried every followed thread.
    pub fn is_ready(&self) -> bool {
        self.accounts.iter().all(|follower| {
            follower.has_polled.load(Ordering::Acquire) && follower.queue.lock().start_up_is_done()
        })
    }

    pub fn update_metrics(&self) {
        for follower in self
            .accounts
            .iter()
            .filter(|follower| follower.channel.transport().is_in_use())
        {
            let queue = follower.queue.lock();
            self.backfill.metrics.set_queue(
                &follower.channel.account().label(),
                queue.depth(),
                queue.oldest_change(),
            );
        }
    }
}

impl Follower {
    fn enqueue(&self, jobs: impl IntoIterator<Item = Job>) {
        let mut queue = self.queue.lock();
        jobs.into_iter().for_each(|job| queue.push(job));
        self.wake.notify_waiters();
    }

    async fn work_for_ever(self: Arc<Self>) {
        loop {
            let woken = self.wake.notified();
            let next = self.queue.lock().pop();
            match next {
                Ok(job) => {
                    let outcome = self.sync(&job).await;
                    self.queue.lock().finish(job, outcome);
                    self.wake.notify_waiters();
                }
                Err(Some(later)) => _ = tokio::time::timeout_at(later, woken).await,
                Err(None) => woken.await,
            }
        }
    }

    async fn sync(&self, job: &Job) -> Outcome {
        let request = Request {
            thread: job.thread.clone(),
            key: Some(job.key.clone()),
            full: job.full,
            wait: SYNC_WAIT,
            cause: if job.discovered {
                Cause::Discovered
            } else {
                Cause::Followed
            },
            priority: if job.rank == Rank::Audit {
                Priority::Audit
            } else {
                Priority::Background
            },
        };
        let trouble = match self.backfill.sync(request).await {
            Ok(synced) => match synced.reason {
                None => return Outcome::Done,
                Some(reason)
                    if synced.status == Status::Partial
                        && matches!(
                            reason.code,
                            ReasonCode::Deadline | ReasonCode::RateLimited
                        ) =>
                {
                    return Outcome::Unfinished;
                }
                Some(reason) => reason.to_string(),
            },
            // The session was deleted meanwhile.
            Err(error) if error.code() == ErrorCode::Conflict && !job.discovered => {
                return Outcome::Done;
            }
            Err(error) => error.to_string(),
        };
        tracing::warn!(thread = %job.thread, "cannot sync, and will try again later: {trouble}");
        Outcome::Failed
    }
}

//! The daemon's own work: finding the threads that changed and syncing them, and reporting on that.

mod events;
mod follower;
mod missed;
mod schedule;
mod threads;

use std::sync::Arc;

use tokio::task::JoinSet;

pub use missed::MissedMentions;
pub use threads::{ThreadRow, Threads};

use crate::sync::{Parts, Syncer};
use follower::Follower;
use schedule::Intervals;

/// One follower for each account. They run only in a daemon, but the reports need none.
pub struct Followers {
    parts: Parts,
    syncer: Arc<Syncer>,
    intervals: Intervals,
    accounts: Vec<Arc<Follower>>,
    missed_counted_at: parking_lot::Mutex<Option<tokio::time::Instant>>,
}

impl Followers {
    pub fn new(parts: Parts, syncer: Arc<Syncer>) -> Self {
        let intervals = Intervals::new(&parts.config.sync);
        let follower = |source| Arc::new(Follower::new(&parts, &syncer, source, intervals));
        let accounts = parts.accounts.all().iter().map(follower).collect();
        Self {
            parts,
            syncer,
            intervals,
            accounts,
            missed_counted_at: parking_lot::Mutex::default(),
        }
    }

    /// Starts polling and syncing. It all stops when `tasks` is dropped.
    pub fn start(&self, tasks: &mut JoinSet<()>) {
        self.syncer.become_daemon();
        for follower in &self.accounts {
            tasks.spawn(follower.clone().run());
        }
    }

    /// Whether the start-up pass has tried every followed thread, or waits only for quota.
    pub fn is_ready(&self) -> bool {
        self.accounts.iter().all(|follower| follower.is_ready())
    }

    pub async fn update_metrics(self: &Arc<Self>) {
        for follower in self
            .accounts
            .iter()
            .filter(|follower| follower.source.account().is_in_use())
        {
            follower.update_metrics();
        }
        self.count_missed().await;
    }
}

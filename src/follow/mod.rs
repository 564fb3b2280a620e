//! The daemon's own work: finding the threads that changed and syncing them, and reporting on that.

mod events;
mod follower;
mod health;
mod mentions;
mod missed;
mod patrol;
mod schedule;
mod settled;
mod threads;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::time::Instant;

pub use health::{PlatformPause, ReadingHealth};
pub use mentions::Missed;
pub use missed::MissedMentions;
pub use threads::{FailingChannel, ThreadRow, Threads};

use crate::{
    accounts::Name,
    platforms::Source,
    sync::{Parts, Syncer},
};
use follower::Follower;
use schedule::Intervals;

/// One follower for each account. They run only in a daemon, but the reports need none.
pub struct Followers {
    parts: Parts,
    syncer: Arc<Syncer>,
    by_account: Mutex<HashMap<Name, Arc<Follower>>>,
    missed_counted_at: Mutex<Option<Instant>>,
    was_ready: AtomicBool,
}

impl Followers {
    pub fn new(parts: Parts, syncer: Arc<Syncer>) -> Self {
        Self {
            parts,
            syncer,
            by_account: Mutex::default(),
            missed_counted_at: Mutex::default(),
            was_ready: AtomicBool::new(false),
        }
    }

    fn intervals(&self) -> Intervals {
        Intervals::new(&self.parts.settings.get().sync)
    }

    /// An account that has been opened anew gets a new follower.
    fn of(&self, source: &Arc<dyn Source>) -> Arc<Follower> {
        let (mut all, name) = (self.by_account.lock(), Name::of(source.account()));
        if let Some(known) = all
            .get(&name)
            .filter(|known| Arc::ptr_eq(&known.source, source))
        {
            return known.clone();
        }
        let follower = Arc::new(Follower::new(
            &self.parts,
            &self.syncer,
            source,
            self.intervals(),
        ));
        if self
            .parts
            .accounts
            .named(name.platform, &name.account)
            .is_ok_and(|open| Arc::ptr_eq(&open, source))
        {
            all.insert(name, follower.clone());
        }
        follower
    }

    /// The followers of the accounts that this process holds.
    fn all(&self) -> Vec<Arc<Follower>> {
        let accounts = &self.parts.accounts;
        let is_ours = |source: &&Arc<dyn Source>| {
            accounts.holders.tenure(&source.account().label()).is_some()
        };
        accounts
            .all()
            .iter()
            .filter(is_ours)
            .map(|source| self.of(source))
            .collect()
    }

    /// Drops a follower that has been stopped. That of a removed account stays for
    /// [`Self::forget_removed`], which has more to clear.
    pub fn forget(&self, source: &Arc<dyn Source>) {
        let is_stopped = |follower: &Follower| {
            Arc::ptr_eq(&follower.source, source) && !source.transport().is_removed()
        };
        self.by_account
            .lock()
            .retain(|_, follower| !is_stopped(follower));
    }

    /// Polls and syncs one account's threads until it is dropped.
    pub fn follow(&self, source: &Arc<dyn Source>) -> impl Future<Output = ()> + use<> {
        self.syncer.become_daemon();
        self.of(source).run()
    }

    /// Drops all that is kept of the accounts that have been removed.
    pub fn forget_removed(&self) {
        let is_removed =
            |_: &Name, follower: &mut Arc<Follower>| follower.source.transport().is_removed();
        for (_, removed) in self.by_account.lock().extract_if(is_removed) {
            self.syncer
                .unconfirmed
                .forget(|thread| removed.source.account().owns(thread));
        }
    }

    /// Whether the start-up pass has tried every followed thread, or waits only for quota. Once it
    /// is true it stays true, whatever accounts come later.
    pub fn is_ready(&self) -> bool {
        let is_ready = self.was_ready.load(Ordering::Relaxed)
            || self.all().iter().all(|follower| follower.is_ready());
        self.was_ready.fetch_or(is_ready, Ordering::Relaxed) || is_ready
    }

    pub async fn update_metrics(self: &Arc<Self>) {
        for follower in self
            .all()
            .iter()
            .filter(|follower| follower.source.account().is_in_use())
        {
            follower.update_metrics();
        }
        let holders = &self.parts.accounts.holders;
        for account in self
            .parts
            .accounts
            .in_use()
            .iter()
            .map(|source| source.account().label())
        {
            self.parts
                .metrics
                .set_held(&account, holders.tenure(&account).is_some());
        }
        self.count_missed().await;
    }
}

//! Keeps one task running for each open account that this daemon holds: its follower, and its socket if it has one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
};

use super::events;
use crate::{
    accounts::Name, api::Threadmend, error::Result, platforms::Source, roster::Assignments,
};

/// Calls take in a changed token file or another process's accounts at once, and background work
/// within this time.
const REFRESH_EVERY: Duration = Duration::from_secs(1);

pub struct Supervisor {
    threadmend: Threadmend,
    changes: watch::Receiver<()>,
    handovers: watch::Receiver<Arc<Assignments>>,
    running: HashMap<Name, RunningAccount>,
    tasks: JoinSet<()>,
}

struct RunningAccount {
    source: Arc<dyn Source>,
    tenure: i64,
    task: AbortHandle,
}

impl Supervisor {
    /// A socket that cannot work is an error here. After a reload it is only logged.
    pub fn start(threadmend: &Threadmend) -> Result<Self> {
        let changes = threadmend.parts.accounts.changes();
        let mut supervisor = Self {
            threadmend: threadmend.clone(),
            changes,
            handovers: threadmend.parts.accounts.holders.changes(),
            running: HashMap::new(),
            tasks: JoinSet::new(),
        };
        supervisor.catch_up().map(|()| supervisor)
    }

    pub async fn run(mut self) {
        let mut refresh = tokio::time::interval(REFRESH_EVERY);
        let mut was_failing = false;
        loop {
            tokio::select! {
                _ = self.changes.changed() => self.catch_up_or_log(),
                Ok(()) = self.handovers.changed() => self.catch_up_or_log(),
                _ = refresh.tick() => {
                    let refreshed = self.threadmend.catch_up().await;
                    if let (Err(error), false) = (&refreshed, was_failing) {
                        tracing::error!("the accounts stay as they were: {error}");
                    }
                    was_failing = refreshed.is_err();
                }
                Some(Err(error)) = self.tasks.join_next() => {
                    // Without its task an account would look healthy and do nothing.
                    if let Ok(panic) = error.try_into_panic() {
                        std::panic::resume_unwind(panic);
                    }
                }
            }
        }
    }

    fn catch_up_or_log(&mut self) {
        if let Err(error) = self.catch_up() {
            tracing::error!("an account gets no live events: {error}");
        }
    }

    /// Stops the tasks of accounts that are gone, were opened anew or have changed hands, and starts
    /// the missing ones.
    fn catch_up(&mut self) -> Result<()> {
        let accounts = &self.threadmend.parts.accounts;
        let held = |source: Arc<dyn Source>| {
            let tenure = accounts.holders.tenure(&source.account().label())?;
            Some((Name::of(source.account()), (source, tenure)))
        };
        let open: HashMap<Name, (Arc<dyn Source>, i64)> =
            accounts.all().into_iter().filter_map(held).collect();
        let is_outdated = |name: &Name, running: &mut RunningAccount| {
            !open.get(name).is_some_and(|(source, tenure)| {
                Arc::ptr_eq(source, &running.source) && *tenure == running.tenure
            })
        };
        for (_, running) in self.running.extract_if(is_outdated) {
            running.task.abort();
            self.threadmend.followers.forget(&running.source);
        }
        let is_taken_over = |(name, (_, tenure)): (&Name, &(_, i64))| {
            *tenure > 0 && !self.running.contains_key(name)
        };
        if open.iter().any(is_taken_over) {
            let syncer = self.threadmend.syncer.clone();
            tokio::task::spawn_blocking(move || syncer.distrust_cache());
        }
        self.threadmend.followers.forget_removed();
        let mut outcome = Ok(());
        for (name, (source, tenure)) in open {
            if self.running.contains_key(&name) {
                continue;
            }
            let follow = self.threadmend.followers.follow(&source);
            let listen = events::listen(&self.threadmend, &source).unwrap_or_else(|error| {
                outcome = Err(error);
                None
            });
            let task = self.tasks.spawn(async move {
                _ = tokio::join!(follow, futures::future::OptionFuture::from(listen))
            });
            self.running.insert(
                name,
                RunningAccount {
                    source,
                    tenure,
                    task,
                },
            );
        }
        outcome
    }
}

//! Does what one account's schedule says, and tells it what came of that.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};

use super::missed::unreadable;
use super::patrol::Patrol;
use super::schedule::{Facts, Intervals, Job, JobResult, LaneName, Rank, Schedule, Subject, Work};
use crate::{
    blocking::blocking,
    clock,
    core::{SessionKey, ThreadRef, entry::Header, plan::Need, time::Millis},
    error::{ErrorCode, Result},
    http::{Context, Priority, WiderShare},
    metrics::Metrics,
    platforms::{ListRequest, ListedThread, Source},
    sync::{Cause, LastSync, Parts, SyncRequest, SyncState, Syncer, deadline_in},
    transcript::{Catalog, SessionFile, Store},
};

/// Longer than a shared sync's own limit, so that the sync's reason is the one reported.
const JOB_TIME: Duration = Duration::from_mins(16);

pub struct Follower {
    pub source: Arc<dyn Source>,
    pub schedule: Mutex<Schedule>,
    /// The schedule has been told something new.
    pub wake: Notify,
    /// The search for missed mentions whose end no call has reported yet.
    pub patrol: Mutex<Option<Arc<Patrol>>>,
    store: Arc<Store>,
    syncer: Arc<Syncer>,
    metrics: Arc<Metrics>,
    intervals: Intervals,
}

fn sleep_until(at: Millis) -> tokio::time::Sleep {
    let wait = at.saturating_sub(clock::steady()).max(1);
    tokio::time::sleep(Duration::from_millis(wait.unsigned_abs()))
}

impl Follower {
    pub fn new(
        parts: &Parts,
        syncer: &Arc<Syncer>,
        source: &Arc<dyn Source>,
        intervals: Intervals,
    ) -> Self {
        Self {
            schedule: Mutex::new(Schedule::new(
                intervals,
                source.account(),
                source.listing_lane(),
                clock::steady(),
            )),
            wake: Notify::new(),
            patrol: Mutex::default(),
            source: source.clone(),
            store: parts.store.clone(),
            syncer: syncer.clone(),
            metrics: parts.metrics.clone(),
            intervals,
        }
    }

    pub async fn run(self: Arc<Self>) {
        let start_up_share = self.source.transport().widen_share();
        if self.source.account().is_in_use() {
            self.source.transport().load_saved_state().await;
        }
        while !self.observe_all().await {
            sleep_until(clock::steady() + self.intervals.tick()).await;
        }
        let observe = async {
            loop {
                sleep_until(clock::steady() + self.intervals.tick()).await;
                self.observe_all().await;
            }
        };
        tokio::join!(observe, self.start_jobs(start_up_share));
    }

    async fn start_jobs(self: &Arc<Self>, start_up_share: WiderShare) {
        let (mut jobs, mut start_up_share) = (JoinSet::new(), Some(start_up_share));
        loop {
            let now = clock::steady();
            let wake_at = {
                let mut schedule = self.schedule.lock();
                while self.source.transport().halt().is_none()
                    && let Some(job) = schedule.start_next(now, |lane| self.is_throttled(lane))
                {
                    jobs.spawn(self.clone().work(job));
                }
                start_up_share.take_if(|_| !schedule.is_starting_up());
                schedule
                    .next_wake(now)
                    .unwrap_or(now + self.intervals.tick())
            };
            tokio::select! {
                () = self.wake.notified() => {}
                () = sleep_until(wake_at) => {}
                Some(ended) = jobs.join_next() => {
                    // A job that panicked would count as running for ever, so the daemon stops.
                    if let Err(error) = ended && let Ok(panic) = error.try_into_panic() {
                        std::panic::resume_unwind(panic);
                    }
                }
            }
        }
    }

    fn is_throttled(&self, lane: LaneName) -> bool {
        let backlog = self.source.transport().backlog(lane);
        backlog.is_exhausted || backlog.queued > 0
    }

    pub fn is_ready(&self) -> bool {
        let transport = self.source.transport();
        transport.halt().is_some()
            || self
                .schedule
                .lock()
                .is_ready(|lane| transport.backlog(lane).is_exhausted)
    }

    pub fn update_metrics(&self) {
        let gauges = self.schedule.lock().gauges(clock::steady());
        self.metrics
            .set_schedule(&self.source.account().label(), gauges);
        self.source.transport().update_metrics();
    }

    fn facts(&self, header: &Header, state: &SyncState) -> Facts {
        Facts {
            key: header.session_key.clone(),
            thread: header.thread.clone(),
            watch: self
                .source
                .watch(&header.thread, state.container.as_deref()),
            stats: state.stats,
            failures: state.last_sync.as_ref().map_or(0, |last| last.failures),
            is_misnamed: state.last_sync.as_ref().is_some_and(LastSync::is_misnamed),
            synced_at: state.synced_at,
            read_at: state.read_at,
            audited_at: state.audited_at,
            active_at: state.active_at,
            stirred_at: state.stirred_at,
        }
    }

    /// Gives whether the sessions could be listed.
    async fn observe_all(self: &Arc<Self>) -> bool {
        let this = self.clone();
        let observe = move || {
            let account = this.source.account();
            let active = |catalog: &Catalog| {
                let threads = catalog
                    .threads_of(account.dialect.key, &account.name)
                    .iter();
                threads
                    .flat_map(|thread| catalog.active_on(thread))
                    .cloned()
                    .collect()
            };
            let files: Vec<Arc<SessionFile>> = this.store.catalog(active)?;
            let states = this.syncer.states(&files);
            let facts = |(file, state): (&Arc<SessionFile>, Arc<SyncState>)| {
                this.facts(&file.header, &state)
            };
            let all = files.iter().zip(states).map(facts).collect();
            this.schedule.lock().observe_all(all, clock::steady());
            Ok(())
        };
        let observed = blocking(observe).await;
        self.wake.notify_one();
        observed
            .inspect_err(|error| {
                tracing::error!(
                    account = self.source.account().label(),
                    "cannot list the sessions: {error}"
                )
            })
            .is_ok()
    }

    /// Tells the schedule how the sessions on some threads stand at this moment.
    pub async fn observe_threads(self: &Arc<Self>, threads: Vec<ThreadRef>) -> Result<()> {
        let this = self.clone();
        blocking(move || {
            let on_threads = |catalog: &Catalog| {
                threads
                    .iter()
                    .flat_map(|thread| catalog.active_on(thread))
                    .cloned()
                    .collect()
            };
            let files: Vec<Arc<SessionFile>> = this.store.catalog(on_threads)?;
            for file in files {
                let facts = this.facts(&file.header, &this.syncer.state(&file.header));
                this.schedule.lock().observe(facts, clock::steady());
            }
            Ok(())
        })
        .await
    }

    /// Those of the threads that have never had a session.
    pub async fn undiscovered(&self, threads: Vec<ThreadRef>) -> Result<Vec<ThreadRef>> {
        let store = self.store.clone();
        blocking(move || store.undiscovered(threads)).await
    }

    async fn work(self: Arc<Self>, job: Job) {
        let priority = if job.rank.is_urgent() {
            Priority::Background
        } else {
            Priority::Routine
        };
        let outcome = match &job.work {
            Work::List(request) => self.list(request, priority).await,
            Work::Sync { key, thread }
                if job.rank == Rank::Hinted && self.has_read_since_hint(key, thread).await =>
            {
                Ok(Vec::new())
            }
            Work::Sync { key, thread } => {
                let cause = if matches!(job.subject, Subject::NewThread(_)) {
                    Cause::Discovered
                } else {
                    Cause::Followed
                };
                let need = if job.rank == Rank::Audit {
                    Need::Audit
                } else {
                    Need::New
                };
                let outcome = self
                    .sync(SyncRequest {
                        need,
                        cause,
                        priority,
                        ..background_request(thread, key)
                    })
                    .await;
                // If this fails, the next tick does it.
                self.observe_threads(vec![thread.clone()]).await.ok();
                outcome
            }
        };
        self.schedule.lock().finish(&job, outcome, clock::steady());
    }

    async fn has_read_since_hint(self: &Arc<Self>, key: &SessionKey, thread: &ThreadRef) -> bool {
        let is_observed = self.observe_threads(vec![thread.clone()]).await.is_ok();
        is_observed && self.schedule.lock().has_read_since_hint(key)
    }

    pub async fn sync(&self, request: SyncRequest) -> JobResult {
        let (thread, cause) = (request.thread.clone(), request.cause);
        let reason = match self.syncer.sync(request).await {
            Ok(synced) => synced.reason,
            // The session was deleted meanwhile.
            Err(error) if error.code() == ErrorCode::Conflict && cause == Cause::Followed => None,
            Err(error) => Some(unreadable(&error)),
        };
        let Some(reason) = reason else {
            return Ok(Vec::new());
        };
        tracing::warn!(%thread, "cannot sync: {reason}");
        Err(reason)
    }

    /// Acts on each page of the listing as it comes.
    async fn list(self: &Arc<Self>, request: &ListRequest, priority: Priority) -> JobResult {
        let (sender, mut pages) = mpsc::unbounded_channel();
        let list = async move {
            let cx = Context::new(priority, JOB_TIME);
            cx.bound(self.source.list(request, &sender, &cx)).await
        };
        let act = async {
            let mut acted = Ok(());
            while let Some(page) = pages.recv().await {
                acted = acted.and(self.take_listed(&request.channel, page).await);
            }
            acted.map_err(|error| unreadable(&error))
        };
        let (listed, acted) = tokio::join!(list, act);
        acted.and(listed).inspect_err(|reason| {
            let account = self.source.account().label();
            tracing::warn!(
                account,
                channel = &*request.channel,
                "cannot list a channel: {reason}"
            );
            self.metrics.count_listing_failure(&account, reason.code);
        })
    }

    /// Queues the page's threads that have changed, and those that should get a first session.
    async fn take_listed(
        self: &Arc<Self>,
        channel: &Arc<str>,
        page: Vec<ListedThread>,
    ) -> Result<()> {
        // A turn may have synced some of them since the last tick.
        self.observe_threads(page.iter().map(|listed| listed.thread.clone()).collect())
            .await?;
        let found = self
            .schedule
            .lock()
            .take_listed(channel, page, clock::steady());
        self.wake.notify_one();
        for thread in self.undiscovered(found).await? {
            let lane = self.source.watch(&thread, None).lane;
            self.schedule
                .lock()
                .discover(thread, lane, Some(channel), clock::steady());
        }
        self.wake.notify_one();
        Ok(())
    }
}

/// A sync of a followed session that nobody is waiting for.
pub fn background_request(thread: &ThreadRef, key: &SessionKey) -> SyncRequest {
    SyncRequest {
        cause: Cause::Followed,
        priority: Priority::Background,
        ..SyncRequest::called(thread.clone(), Some(key.clone()), deadline_in(JOB_TIME))
    }
}

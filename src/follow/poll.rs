//! Asks the platform's listings which threads changed, and notices which are due for an audit.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use super::{
    Follower,
    queue::{Job, Rank},
};
use crate::{
    backfill::Standing,
    channels::{Call, Listed, Priority, Watched},
    error::{Result, blocking},
    model::{
        Reason, SessionKey, ThreadRef,
        time::{self, Millis},
    },
    transcript::{Header, SessionFile},
};

const SURVEY_TIME: Duration = Duration::from_mins(30);
/// A quiet thread that no listing shows is read less often, but at least once in this many polls.
const MOST_POLLS_SKIPPED: Millis = 10;

/// What one poll leaves for the next.
#[derive(Default)]
struct Memory {
    read_directly_at: HashMap<ThreadRef, Millis>,
    /// Reported already, so a lasting failure is logged once.
    failures: Vec<Reason>,
}

impl Job {
    pub(super) fn for_session(header: &Header, rank: Rank) -> Self {
        Self {
            key: header.session_key.clone(),
            thread: header.thread.clone(),
            rank,
            full: rank == Rank::Audit,
            discovered: false,
        }
    }

    pub(super) fn discovery(thread: ThreadRef, rank: Rank) -> Self {
        Self {
            key: SessionKey::default_for(&thread),
            thread,
            rank,
            full: false,
            discovered: true,
        }
    }
}

impl Follower {
    pub(super) async fn poll_for_ever(self: Arc<Self>) {
        let mut memory = Memory::default();
        loop {
            if let Err(error) = self.poll(&mut memory).await {
                tracing::error!(
                    account = self.channel.account().label(),
                    "cannot poll: {error}"
                );
            }
            if !self.has_polled.load(Ordering::Acquire) {
                self.queue.lock().mark_start_up();
                self.has_polled.store(true, Ordering::Release);
            }
            tokio::time::sleep(self.backfill.config.sync.poll_interval).await;
        }
    }

    pub(super) async fn audit_for_ever(self: Arc<Self>) {
        let interval = self.backfill.config.sync.audit_interval;
        loop {
            tokio::time::sleep((interval / 2).min(Duration::from_mins(5))).await;
            if self.has_polled.load(Ordering::Acquire) && !self.channel.transport().is_scarce() {
                let (since, due) = (self.followed_since(), time::now() - time::millis(interval));
                let is_due = |standing: &Standing| {
                    standing.active_at >= since
                        && standing.tally.is_some()
                        && standing.audited_at <= due
                };
                let sessions = self.sessions().await.unwrap_or_default();
                self.enqueue(
                    sessions
                        .iter()
                        .filter(|(_, standing)| is_due(standing))
                        .map(|(file, _)| Job::for_session(&file.header, Rank::Audit)),
                );
            }
        }
    }

    pub(super) fn followed_since(&self) -> Millis {
        time::now() - time::millis(self.backfill.config.sync.follow_for)
    }

    /// This account's active sessions, newest thread first. One that cannot be read is reported and left out.
    async fn sessions(&self) -> Result<Vec<(Arc<SessionFile>, Standing)>> {
        let (platform, name) = (
            self.channel.account().platform,
            self.channel.account().name.clone(),
        );
        let is_ours = move |file: &&Arc<SessionFile>| {
            file.header.thread.platform() == platform && *file.header.thread.account == name
        };
        let mut files: Vec<_> = self
            .backfill
            .store
            .look(move |catalog| catalog.all_active().filter(is_ours).cloned().collect())
            .await?;
        files.sort_unstable_by_key(|file| std::cmp::Reverse(file.header.thread.root));
        let mut sessions = Vec::with_capacity(files.len());
        for file in files {
            match self.backfill.standing(&file.header).await {
                Ok(standing) => sessions.push((file, standing)),
                Err(error) => tracing::warn!(thread = %file.header.thread, "not followed: {error}"),
            }
        }
        Ok(sessions)
    }

    async fn poll(&self, memory: &mut Memory) -> Result<()> {
        let since = self.followed_since();
        let mut watched = HashMap::new();
        for (file, standing) in self
            .sessions()
            .await?
            .into_iter()
            .filter(|(_, standing)| standing.active_at >= since)
        {
            let place = watched.entry(file.header.thread.clone()).or_insert(None);
            *place = place.or(standing.place);
        }
        let watched: Vec<Watched> = watched
            .into_iter()
            .map(|(thread, place)| Watched { thread, place })
            .collect();
        let survey = self
            .channel
            .survey(
                &watched,
                since,
                &Call::new(Priority::Background, SURVEY_TIME),
            )
            .await;
        drop(watched);
        for failure in survey
            .failures
            .iter()
            .filter(|failure| !memory.failures.contains(failure))
        {
            tracing::warn!(account = self.channel.account().label(), "{failure}");
        }
        memory.failures = survey.failures;

        // The standings are read again, because syncs went on during the survey.
        let sessions = self.sessions().await?;
        let listed: HashMap<&ThreadRef, &Listed> = survey
            .listed
            .iter()
            .map(|listed| (&listed.thread, listed))
            .collect();
        let unlisted: HashSet<&ThreadRef> = survey.unlisted.iter().collect();
        let is_recent =
            |listed: &Listed| listed.tally.latest.unwrap_or(listed.thread.root).time() >= since;
        memory
            .read_directly_at
            .retain(|thread, _| unlisted.contains(thread));
        let (mut jobs, mut read_directly) = (Vec::new(), Vec::new());
        for (file, standing) in &sessions {
            let (header, listed) = (&file.header, listed.get(&file.header.thread));
            let rank = match listed {
                _ if standing.active_at < since
                    && !listed.is_some_and(|listed| is_recent(listed)) =>
                {
                    continue;
                }
                _ if standing.tally.is_none()
                    || self.queue.lock().owes_full(&header.session_key) =>
                {
                    Rank::Changed
                }
                Some(listed) if standing.differs_from(listed.tally) => Rank::Changed,
                Some(_) => {
                    self.queue.lock().settle(&header.session_key);
                    continue;
                }
                None if unlisted.contains(&header.thread)
                    && self.is_due(standing, memory.read_directly_at.get(&header.thread)) =>
                {
                    Rank::Unsure
                }
                None => continue,
            };
            read_directly.extend(
                unlisted
                    .contains(&header.thread)
                    .then(|| (header.thread.clone(), time::now())),
            );
            jobs.push(Job::for_session(header, rank));
        }
        memory.read_directly_at.extend(read_directly);

        let known: HashSet<&ThreadRef> = sessions
            .iter()
            .map(|(file, _)| &file.header.thread)
            .collect();
        let is_new = |listed: &&Listed| {
            listed.discoverable && is_recent(listed) && !known.contains(&listed.thread)
        };
        let found = self
            .undiscovered(
                survey
                    .listed
                    .iter()
                    .filter(is_new)
                    .map(|listed| listed.thread.clone())
                    .collect(),
            )
            .await?;
        jobs.extend(
            found
                .into_iter()
                .map(|thread| Job::discovery(thread, Rank::Changed)),
        );

        let keys: HashSet<&SessionKey> = sessions
            .iter()
            .map(|(file, _)| &file.header.session_key)
            .chain(jobs.iter().map(|job| &job.key))
            .collect();
        self.queue.lock().retain(|key| keys.contains(key));
        self.enqueue(jobs);
        Ok(())
    }

    fn is_due(&self, standing: &Standing, read_at: Option<&Millis>) -> bool {
        let (now, poll) = (
            time::now(),
            time::millis(self.backfill.config.sync.poll_interval),
        );
        let rest = ((now - standing.active_at) / 100).min(poll.saturating_mul(MOST_POLLS_SKIPPED));
        read_at.is_none_or(|read_at| now - read_at >= rest)
    }

    /// Those of the threads that never had a session.
    pub(super) async fn undiscovered(&self, threads: Vec<ThreadRef>) -> Result<Vec<ThreadRef>> {
        let store = self.backfill.store.clone();
        blocking(move || store.undiscovered(threads)).await
    }
}

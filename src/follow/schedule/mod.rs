//! What one account's background work does next. It is pure: each decision is a function of what it
//! has been told, and of the time that is passed in.
//!
//! A turn always fetches, so this work serves only missed mentions and audits. Threads are watched
//! through their channel's listing where there is one, and are otherwise read directly.

mod agenda;
mod channels;
mod intervals;
mod lane;
mod sessions;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod week;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

pub use channels::differs;
pub use intervals::Intervals;
pub use sessions::Facts;

use crate::{
    core::{Reason, SessionKey, ThreadRef, time::Millis},
    http::AccountConfig,
    metrics::ScheduleGauges,
    platforms::ListRequest,
};
use channels::ScheduledChannel;
use lane::{Conditions, Lane};
use sessions::ScheduledSession;

/// A burst of events becomes one fetch, and none if a turn has read the thread meanwhile.
const COALESCE: Millis = 1000;

/// The name of a quota.
pub type LaneName = &'static str;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Session(SessionKey),
    /// A thread in a configured channel that has no session yet.
    NewThread(ThreadRef),
    Channel(Arc<str>),
}

/// Why a job runs, the most urgent reason first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// An event says that it has changed.
    Hinted,
    /// A listing says so, or it has never been read whole.
    Changed,
    /// It may have changed while no daemon ran.
    StartUp,
    Poll,
    Audit,
}

impl Rank {
    pub fn is_urgent(self) -> bool {
        self < Self::Poll
    }
}

pub struct Job {
    pub subject: Subject,
    pub rank: Rank,
    pub lane: LaneName,
    pub work: Work,
}

pub enum Work {
    Sync { key: SessionKey, thread: ThreadRef },
    List(ListRequest),
}

/// For a listing, the watched threads about which only a direct read can tell.
pub type JobResult = Result<Vec<ThreadRef>, Reason>;

/// A failure that has not been followed by a success.
#[derive(Clone, Debug)]
pub struct Trouble {
    pub reason: Reason,
    pub since: Millis,
    pub next_try_at: Millis,
    failures: u32,
}

impl Trouble {
    fn after(earlier: Option<&Self>, reason: Reason, intervals: Intervals, now: Millis) -> Self {
        let failures = earlier
            .map_or(0, |earlier| earlier.failures)
            .saturating_add(1);
        Self {
            reason,
            since: earlier.map_or(now, |earlier| earlier.since),
            next_try_at: now + intervals.backoff(failures),
            failures,
        }
    }
}

pub struct Schedule {
    intervals: Intervals,
    listing_lane: LaneName,
    lanes: BTreeMap<LaneName, Lane>,
    sessions: HashMap<SessionKey, ScheduledSession>,
    keys_by_thread: HashMap<ThreadRef, Vec<SessionKey>>,
    channels: HashMap<Arc<str>, ScheduledChannel>,
    failed_discoveries: HashMap<ThreadRef, Trouble>,
    /// What the start-up pass has yet to try.
    untried: HashMap<Subject, LaneName>,
    /// Whether the sessions that were there at the start are all known.
    has_begun: bool,
    last_event_at: Option<Millis>,
    dormant_spacing: Millis,
    next_dormant_at: Millis,
}

impl Schedule {
    pub fn new(
        intervals: Intervals,
        account: &AccountConfig,
        listing_lane: LaneName,
        now: Millis,
    ) -> Self {
        let mut schedule = Self {
            intervals,
            listing_lane,
            lanes: BTreeMap::new(),
            sessions: HashMap::new(),
            keys_by_thread: HashMap::new(),
            channels: HashMap::new(),
            failed_discoveries: HashMap::new(),
            untried: HashMap::new(),
            has_begun: false,
            last_event_at: None,
            dormant_spacing: intervals::dormant_spacing(account.requests_per_minute),
            next_dormant_at: now,
        };
        for id in &account.channels {
            schedule.add_configured_channel(id.as_str().into(), now);
        }
        schedule
    }

    /// Takes in all of the account's active sessions, and forgets any others.
    pub fn observe_all(&mut self, mut all: Vec<Facts>, now: Millis) {
        self.forget_all_but(&all.iter().map(|facts| &facts.key).collect(), now);
        if !self.has_begun {
            // The start-up pass goes where a change is likeliest first.
            all.sort_by_key(|facts| std::cmp::Reverse(facts.stirred_at));
        }
        for facts in all {
            self.observe(facts, now);
        }
        self.has_begun = true;
        let forgotten_before = now - self.intervals.backoff(u32::MAX);
        self.failed_discoveries
            .retain(|_, trouble| trouble.next_try_at > forgotten_before);
    }

    pub fn note_event(&mut self, now: Millis) {
        self.last_event_at = Some(now);
    }

    /// Asks for a session on a thread that has none. `found_by` is the listing that showed it, or
    /// none if an event did.
    pub fn discover(
        &mut self,
        thread: ThreadRef,
        lane: LaneName,
        found_by: Option<&Arc<str>>,
        now: Millis,
    ) {
        if self
            .failed_discoveries
            .get(&thread)
            .is_some_and(|trouble| now < trouble.next_try_at)
        {
            return;
        }
        let subject = Subject::NewThread(thread);
        match found_by {
            Some(channel) => self.push_from_listing(channel, &subject, lane, Rank::Changed, now),
            None => self.lane(lane).push(&subject, Rank::Hinted, now + COALESCE),
        }
    }

    /// Starts a job, if one is due and has room. Call it until it gives none.
    pub fn start_next(
        &mut self,
        now: Millis,
        is_throttled: impl Fn(LaneName) -> bool,
    ) -> Option<Job> {
        let takes_dormant = now >= self.next_dormant_at;
        loop {
            // The lanes take turns at going first, so that none takes every dormant job's place.
            let mut names: Vec<LaneName> = self.lanes.keys().copied().collect();
            let turn = (self.next_dormant_at / self.dormant_spacing.max(1)).unsigned_abs() as usize;
            let count = names.len().max(1);
            names.rotate_left(turn % count);
            let (lane, started) = names.into_iter().find_map(|name| {
                let conditions = Conditions {
                    now,
                    is_throttled: is_throttled(name),
                    takes_dormant,
                };
                Some((name, self.lane(name).start_next(conditions)?))
            })?;
            let Some(work) = self.work_on(&started.subject, now) else {
                self.lane(lane).finish(&started.subject, started.rank);
                self.untried.remove(&started.subject);
                continue;
            };
            if started.is_dormant {
                self.next_dormant_at = now + self.dormant_spacing;
            }
            return Some(Job {
                subject: started.subject,
                rank: started.rank,
                lane,
                work,
            });
        }
    }

    fn work_on(&self, subject: &Subject, now: Millis) -> Option<Work> {
        Some(match subject {
            Subject::Session(key) => Work::Sync {
                key: key.clone(),
                thread: self.sessions.get(key)?.facts.thread.clone(),
            },
            Subject::NewThread(thread) => Work::Sync {
                key: SessionKey::default_for(thread),
                thread: thread.clone(),
            },
            Subject::Channel(id) => Work::List(self.list_request(id, now)?),
        })
    }

    /// Ends a job. After a sync, call [`Self::observe`] first, since only the session's facts tell
    /// how the sync went.
    pub fn finish(&mut self, job: &Job, outcome: JobResult, now: Millis) {
        self.lane(job.lane).finish(&job.subject, job.rank);
        match (&job.subject, outcome) {
            (Subject::Session(key), _) => self.finish_sync(key, job.rank, now),
            (Subject::Channel(id), Ok(unlisted)) => self.finish_listing(id, &unlisted, now),
            (Subject::Channel(id), Err(reason)) => self.fail_listing(id, reason, now),
            (Subject::NewThread(thread), Ok(_)) => _ = self.failed_discoveries.remove(thread),
            (Subject::NewThread(thread), Err(reason)) => {
                let trouble = Trouble::after(
                    self.failed_discoveries.get(thread),
                    reason,
                    self.intervals,
                    now,
                );
                self.failed_discoveries.insert(thread.clone(), trouble);
            }
        }
        self.untried.remove(&job.subject);
    }

    /// When [`Self::start_next`] may give a job, even if nothing happens until then.
    pub fn next_wake(&self, now: Millis) -> Option<Millis> {
        let dormant = Some(self.next_dormant_at).filter(|&at| at > now);
        self.lanes
            .values()
            .filter_map(|lane| lane.next_wake(now))
            .chain(dormant)
            .min()
    }

    pub fn is_starting_up(&self) -> bool {
        !self.has_begun || !self.untried.is_empty()
    }

    /// Whether the start-up pass has tried everything, or all that is left of it waits for quota.
    pub fn is_ready(&self, is_exhausted: impl Fn(LaneName) -> bool) -> bool {
        let is_waiting = |lane: &LaneName| {
            is_exhausted(lane) || !self.untried.values().any(|other| other == lane)
        };
        self.has_begun && self.lanes.keys().all(is_waiting)
    }

    /// The threads that the start-up pass has yet to read, and the channels that it has yet to
    /// list.
    pub fn untried(&self) -> impl Iterator<Item = &Subject> {
        self.untried.keys()
    }

    pub fn gauges(&self, now: Millis) -> ScheduleGauges {
        let age = |since: Option<Millis>| {
            Duration::from_millis(since.map_or(0, |since| (now - since).max(0).unsigned_abs()))
        };
        let followed = || self.sessions.values().filter(|session| session.is_followed);
        let is_failing = |session: &&ScheduledSession| {
            session.facts.failures > 0 || self.suspension(session).is_some()
        };
        ScheduleGauges {
            queue_depth: self.lanes.values().map(Lane::queue_depth).sum(),
            oldest_change: age(self
                .sessions
                .values()
                .filter_map(|session| session.changed_since)
                .min()),
            stalest_thread: age(followed().map(|session| session.current_at).min()),
            failing_threads: followed().filter(is_failing).count(),
            lagging_audits: followed()
                .filter(|session| {
                    session.facts.stats.is_some()
                        && self.intervals.is_audit_late(session.facts.audited_at, now)
                })
                .count(),
        }
    }

    fn lane(&mut self, name: LaneName) -> &mut Lane {
        self.lanes.entry(name).or_default()
    }

    fn push_for_start_up(&mut self, subject: &Subject, lane: LaneName, rank: Rank, now: Millis) {
        self.lane(lane).push(subject, rank, now);
        self.untried.insert(subject.clone(), lane);
    }

    /// What the start-up pass's listings find is part of that pass.
    fn push_from_listing(
        &mut self,
        channel: &Arc<str>,
        subject: &Subject,
        lane: LaneName,
        rank: Rank,
        now: Millis,
    ) {
        if self.is_first_listing(channel) {
            self.push_for_start_up(subject, lane, rank, now);
        } else {
            self.lane(lane).push(subject, rank, now);
        }
    }

    fn is_first_listing(&self, channel: &Arc<str>) -> bool {
        self.untried
            .contains_key(&Subject::Channel(channel.clone()))
    }

    /// When a session or a channel is next polled. The longer it has been quiet, the later that is.
    fn next_poll(&self, checked_at: Millis, stirred_at: Millis, now: Millis) -> agenda::Due {
        let quiet_for = checked_at - stirred_at;
        let interval = self
            .intervals
            .poll(quiet_for, self.last_event_at.map(|at| now - at));
        agenda::Due {
            at: checked_at.saturating_add(interval),
            interval,
            is_dormant: intervals::is_dormant(quiet_for),
        }
    }
}

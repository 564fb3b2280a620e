//! When each session is synced.

use std::collections::HashSet;

use super::{COALESCE, Rank, Schedule, Subject, agenda::Due, intervals::is_dormant};
use crate::{
    core::{SessionKey, ThreadRef, ThreadStats, time::Millis},
    platforms::Watch,
};

/// What the schedule is told of a session.
#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    pub key: SessionKey,
    pub thread: ThreadRef,
    pub watch: Watch,
    /// The thread's counts at the last complete sync. None if it needs a sync in any case.
    pub stats: Option<ThreadStats>,
    /// How many syncs have failed in a row.
    pub failures: u32,
    /// The platform says that the name is not a thread's, so no later try will succeed.
    pub is_misnamed: bool,
    pub synced_at: Millis,
    /// When the last complete read began.
    pub read_at: Millis,
    pub audited_at: Millis,
    /// The time of the newest message or call.
    pub active_at: Millis,
    /// When it last showed any sign of life.
    pub stirred_at: Millis,
}

pub(super) struct ScheduledSession {
    pub facts: Facts,
    pub is_followed: bool,
    /// When it was last looked at, directly or in a listing.
    pub checked_at: Millis,
    /// When it was last known to be up to date.
    pub current_at: Millis,
    /// When a change was noticed that is not synced yet.
    pub changed_since: Option<Millis>,
    /// Its channel's listing could not tell about it.
    pub awaits_read: bool,
    /// What the listing said when it last caused a sync. Should the listing and the thread itself
    /// disagree for good, this keeps each listing from causing another.
    pub last_listed: Option<ThreadStats>,
    audit_tried_at: Option<Millis>,
    /// When the newest event came.
    hinted_at: Option<Millis>,
}

impl Schedule {
    pub fn observe(&mut self, facts: Facts, now: Millis) {
        let key = facts.key.clone();
        let is_followed = !facts.is_misnamed && facts.active_at >= now - self.intervals.follow_for;
        let known = self.sessions.get(&key);
        let is_unchanged =
            known.is_some_and(|known| known.facts == facts && known.is_followed == is_followed);
        if !is_unchanged {
            self.update(facts, is_followed, now);
        }
        self.sync_if_owed(&key, now);
    }

    fn update(&mut self, facts: Facts, is_followed: bool, now: Millis) {
        let key = facts.key.clone();
        let has_moved = |known: &ScheduledSession| {
            known.facts.thread != facts.thread || known.facts.watch != facts.watch
        };
        if self.sessions.get(&key).is_some_and(has_moved) {
            self.forget(&key, now);
        }
        let session = self.sessions.entry(key.clone()).or_insert_with(|| {
            self.keys_by_thread
                .entry(facts.thread.clone())
                .or_default()
                .push(key.clone());
            let current_at = if facts.stats.is_some() {
                facts.synced_at
            } else {
                now
            };
            ScheduledSession {
                facts: facts.clone(),
                is_followed,
                checked_at: facts.synced_at,
                current_at,
                changed_since: None,
                awaits_read: false,
                last_listed: None,
                audit_tried_at: None,
                hinted_at: None,
            }
        });
        if facts.stats.is_some() {
            session.current_at = session.current_at.max(facts.synced_at);
            session
                .changed_since
                .take_if(|since| *since < facts.synced_at);
        }
        session.checked_at = session.checked_at.max(facts.synced_at);
        session.is_followed = is_followed;
        session.facts = facts;
        self.update_membership(&key, now);
        self.plan_session(&key, now);
    }

    /// Queues a session that needs a sync whatever any listing says.
    fn sync_if_owed(&mut self, key: &SessionKey, now: Millis) {
        let Some(session) = self.sessions.get(key).filter(|session| session.is_followed) else {
            return;
        };
        let (subject, facts) = (Subject::Session(key.clone()), &session.facts);
        let is_unfinished = facts.stats.is_none() && facts.failures == 0;
        let lane = facts.watch.lane;
        if self.has_begun {
            let has_rested = now - session.checked_at >= self.intervals.tick();
            if is_unfinished && has_rested && self.suspension(session).is_none() {
                self.lane(lane).push(&subject, Rank::Changed, now);
            }
        } else if is_unfinished {
            self.push_for_start_up(&subject, lane, Rank::Changed, now);
        } else if facts.stats.is_none() || facts.watch.listing.is_none() {
            self.push_for_start_up(&subject, lane, Rank::StartUp, now);
        }
    }

    /// Queues a sync because an event says that the session's thread has changed. That holds also
    /// for a session that is no longer followed.
    pub fn hint(&mut self, key: &SessionKey, now: Millis) {
        let Some(session) = self
            .sessions
            .get_mut(key)
            .filter(|session| !session.facts.is_misnamed)
        else {
            return;
        };
        session.changed_since.get_or_insert(now);
        session.hinted_at = Some(now);
        // An event may mean that the trouble is over, but a stream of them must not defeat the
        // back-off.
        let Facts {
            failures,
            ref watch,
            ..
        } = session.facts;
        if failures <= 1 || now >= session.checked_at + self.intervals.backoff(failures) {
            let lane = watch.lane;
            self.lane(lane)
                .push(&Subject::Session(key.clone()), Rank::Hinted, now + COALESCE);
        }
    }

    /// Whether a complete read has begun since the newest event. That is usual for a mention, which
    /// starts a turn, and it makes the queued sync needless.
    pub fn has_read_since_hint(&self, key: &SessionKey) -> bool {
        self.sessions.get(key).is_some_and(|session| {
            let Facts { stats, read_at, .. } = session.facts;
            stats.is_some()
                && session
                    .hinted_at
                    .is_some_and(|hinted_at| hinted_at < read_at)
        })
    }

    pub(super) fn finish_sync(&mut self, key: &SessionKey, rank: Rank, now: Millis) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        session.checked_at = now;
        session.awaits_read = false;
        if rank == Rank::Audit {
            session.audit_tried_at = Some(now);
        }
        if session.facts.stats.is_some() {
            session.changed_since = None;
        }
        self.plan_session(key, now);
    }

    /// Puts the session's next poll and its next audit on the agendas.
    pub(super) fn plan_session(&mut self, key: &SessionKey, now: Millis) {
        let Some(session) = self.sessions.get(key) else {
            return;
        };
        let (poll, audit) = match session.is_followed && self.suspension(session).is_none() {
            true => (self.poll_of(session, now), self.audit_of(session)),
            false => (None, None),
        };
        let (subject, lane) = (Subject::Session(key.clone()), session.facts.watch.lane);
        self.lane(lane).polls.set(&subject, poll);
        self.lane(lane).audits.set(&subject, audit);
    }

    fn poll_of(&self, session: &ScheduledSession, now: Millis) -> Option<Due> {
        if session.facts.failures > 0 {
            let interval = self.intervals.backoff(session.facts.failures);
            return Some(Due {
                at: session.checked_at + interval,
                interval,
                is_dormant: false,
            });
        }
        let is_read_directly = session.awaits_read || !self.has_working_listing(session);
        is_read_directly.then(|| self.next_poll(session.checked_at, session.facts.stirred_at, now))
    }

    fn audit_of(&self, session: &ScheduledSession) -> Option<Due> {
        let Facts {
            stats,
            audited_at,
            stirred_at,
            ..
        } = session.facts;
        let interval = self.intervals.audit;
        let retry_at = session
            .audit_tried_at
            .map_or(Millis::MIN, |at| at + self.intervals.audit_retry());
        let at = audited_at.saturating_add(interval).max(retry_at);
        stats.map(|_| Due {
            at,
            interval,
            is_dormant: is_dormant(at - stirred_at),
        })
    }

    /// When a failing session is tried next.
    pub fn next_try_of(&self, key: &SessionKey) -> Option<Millis> {
        let lane = self.lanes.get(self.sessions.get(key)?.facts.watch.lane)?;
        lane.polls.due_at(&Subject::Session(key.clone()))
    }

    pub fn keys_on(&self, thread: &ThreadRef) -> &[SessionKey] {
        self.keys_by_thread.get(thread).map_or(&[], Vec::as_slice)
    }

    pub fn thread_of(&self, key: &SessionKey) -> Option<&ThreadRef> {
        self.sessions.get(key).map(|session| &session.facts.thread)
    }

    pub(super) fn forget_all_but(&mut self, kept: &HashSet<&SessionKey>, now: Millis) {
        let ended: Vec<SessionKey> = self
            .sessions
            .keys()
            .filter(|key| !kept.contains(key))
            .cloned()
            .collect();
        for key in ended {
            self.forget(&key, now);
        }
    }

    fn forget(&mut self, key: &SessionKey, now: Millis) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        session.is_followed = false;
        self.update_membership(key, now);
        self.plan_session(key, now);
        let Some(ScheduledSession { facts, .. }) = self.sessions.remove(key) else {
            return;
        };
        let subject = Subject::Session(key.clone());
        self.lane(facts.watch.lane).cancel(&subject);
        self.untried.remove(&subject);
        if let Some(keys) = self.keys_by_thread.get_mut(&facts.thread) {
            keys.retain(|other| other != key);
            if keys.is_empty() {
                self.keys_by_thread.remove(&facts.thread);
            }
        }
    }
}

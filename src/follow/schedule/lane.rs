//! The order of the work that draws on one quota.

use std::collections::{BTreeMap, HashMap};

use super::{
    Rank, Subject,
    agenda::{Agenda, Due},
};
use crate::core::time::Millis;

const URGENT_AT_ONCE: usize = 4;
const ROUTINE_AT_ONCE: usize = 2;
/// A job that takes longer than this while the quota has room is stalled, as by a hanging request.
/// It stops counting towards the two limits above, so that it holds up nothing else.
const STALLED_AFTER: Millis = 2000;
/// Audits get at least one routine job in this many, however many polls are due.
const AUDIT_EVERY: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct QueuePlace {
    rank: Rank,
    not_before: Millis,
    arrival: u64,
}

struct RunningJob {
    subject: Subject,
    rank: Rank,
    since: Millis,
}

/// What the world outside the lane allows at the moment.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub now: Millis,
    /// Requests are waiting for the quota.
    pub is_throttled: bool,
    /// Enough time has passed since the last job on a dormant conversation for another.
    pub takes_dormant: bool,
}

pub struct Started {
    pub subject: Subject,
    pub rank: Rank,
    pub is_dormant: bool,
}

#[derive(Default)]
pub struct Lane {
    /// A subject waits here once, however often it is asked for.
    urgent: BTreeMap<QueuePlace, Subject>,
    places: HashMap<Subject, QueuePlace>,
    arrivals: u64,
    pub polls: Agenda,
    pub audits: Agenda,
    routine_started: u64,
    running: Vec<RunningJob>,
}

impl Lane {
    pub fn push(&mut self, subject: &Subject, rank: Rank, not_before: Millis) {
        // Only an event can know of something that a running job began too early to see.
        if rank != Rank::Hinted && is_running(&self.running, subject, Rank::is_urgent) {
            return;
        }
        self.arrivals += 1;
        let mut place = QueuePlace {
            rank,
            not_before,
            arrival: self.arrivals,
        };
        if let Some(old) = self.places.get(subject) {
            self.urgent.remove(old);
            place = place.min(*old);
        }
        self.places.insert(subject.clone(), place);
        self.urgent.insert(place, subject.clone());
    }

    pub fn queued_rank(&self, subject: &Subject) -> Option<Rank> {
        self.places.get(subject).map(|place| place.rank)
    }

    pub fn cancel(&mut self, subject: &Subject) {
        if let Some(place) = self.places.remove(subject) {
            self.urgent.remove(&place);
        }
    }

    pub fn queue_depth(&self) -> usize {
        self.urgent.len()
    }

    pub fn start_next(&mut self, conditions: Conditions) -> Option<Started> {
        let started = self
            .next_urgent(conditions)
            .or_else(|| self.next_routine(conditions))?;
        self.running.push(RunningJob {
            subject: started.subject.clone(),
            rank: started.rank,
            since: conditions.now,
        });
        Some(started)
    }

    pub fn finish(&mut self, subject: &Subject, rank: Rank) {
        self.running
            .retain(|job| job.subject != *subject || job.rank != rank);
    }

    /// How many jobs with such a rank are running and not stalled.
    fn count_busy(&self, has_rank: impl Fn(Rank) -> bool, conditions: Conditions) -> usize {
        let counts = |job: &&RunningJob| {
            conditions.is_throttled || conditions.now - job.since < STALLED_AFTER
        };
        self.running
            .iter()
            .filter(|job| has_rank(job.rank))
            .filter(counts)
            .count()
    }

    fn next_urgent(&mut self, conditions: Conditions) -> Option<Started> {
        if self.count_busy(Rank::is_urgent, conditions) >= URGENT_AT_ONCE {
            return None;
        }
        let may_start = |(place, subject): &(&QueuePlace, &Subject)| {
            place.not_before <= conditions.now
                && !is_running(&self.running, subject, Rank::is_urgent)
        };
        let (place, subject) = self.urgent.iter().find(may_start)?;
        let started = Started {
            subject: subject.clone(),
            rank: place.rank,
            is_dormant: false,
        };
        self.cancel(&started.subject);
        Some(started)
    }

    fn next_routine(&mut self, conditions: Conditions) -> Option<Started> {
        if self.count_busy(|rank| !rank.is_urgent(), conditions) >= ROUTINE_AT_ONCE {
            return None;
        }
        let ranks = match self.routine_started % AUDIT_EVERY {
            0 => [Rank::Audit, Rank::Poll],
            _ => [Rank::Poll, Rank::Audit],
        };
        for rank in ranks {
            let may_start = |subject: &Subject, due: Due| {
                let is_covered = is_running(&self.running, subject, |other| {
                    other == rank || other.is_urgent()
                }) || self.places.contains_key(subject);
                !is_covered && (conditions.takes_dormant || !due.is_dormant)
            };
            let agenda = if rank == Rank::Audit {
                &mut self.audits
            } else {
                &mut self.polls
            };
            if let Some((subject, due)) = agenda.take(conditions.now, may_start) {
                self.routine_started += 1;
                return Some(Started {
                    subject,
                    rank,
                    is_dormant: due.is_dormant,
                });
            }
        }
        None
    }

    /// When there may be something to start, even if no job has ended by then.
    pub fn next_wake(&self, now: Millis) -> Option<Millis> {
        let hinted = self
            .urgent
            .keys()
            .take_while(|place| place.rank == Rank::Hinted);
        let coalesced = hinted.map(|place| place.not_before).find(|&at| at > now);
        let stall_check = (!self.running.is_empty()).then_some(now + STALLED_AFTER / 2);
        [
            coalesced,
            stall_check,
            self.polls.next_due_after(now),
            self.audits.next_due_after(now),
        ]
        .into_iter()
        .flatten()
        .min()
    }
}

fn is_running(running: &[RunningJob], subject: &Subject, has_rank: impl Fn(Rank) -> bool) -> bool {
    running
        .iter()
        .any(|job| job.subject == *subject && has_rank(job.rank))
}

//! The order of one account's background syncs. A session waits in it once, however often it is asked for.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use crate::model::{SessionKey, ThreadRef};

/// A burst of events becomes one fetch.
const COALESCE: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// An event says that it changed.
    Hinted,
    /// A listing says so, or it has never been read whole.
    Changed,
    /// No listing can tell.
    Unsure,
    Audit,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub key: SessionKey,
    pub thread: ThreadRef,
    pub rank: Rank,
    pub full: bool,
    /// It has no session yet.
    pub discovered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// It ran out of time or quota while making progress.
    Unfinished,
    Failed,
}

type Place = (Rank, Instant, u64);

struct Failure {
    count: u32,
    retry_at: Instant,
    /// An edit was hinted, and is not fetched yet.
    owes_full: bool,
}

pub struct Queue {
    poll_interval: Duration,
    order: BTreeMap<Place, Job>,
    places: HashMap<SessionKey, Place>,
    arrivals: u64,
    /// By session, and whether the walk is an audit.
    running: HashSet<(SessionKey, bool)>,
    failures: HashMap<SessionKey, Failure>,
    /// When each change that is not synced yet was noticed.
    noticed: HashMap<SessionKey, Instant>,
    /// The sessions that the start-up pass has yet to try.
    start_up: HashSet<SessionKey>,
}

impl Queue {
    pub fn new(poll_interval: Duration) -> Self {
        let (order, places, running, failures, noticed, start_up) = Default::default();
        Self {
            poll_interval,
            order,
            places,
            arrivals: 0,
            running,
            failures,
            noticed,
            start_up,
        }
    }

    pub fn push(&mut self, mut job: Job) {
        let now = Instant::now();
        if job.rank <= Rank::Changed {
            self.noticed.entry(job.key.clone()).or_insert(now);
        }
        if let Some(failure) = self.failures.get_mut(&job.key) {
            failure.owes_full |= job.full && job.rank == Rank::Hinted;
            job.full |= failure.owes_full;
            // An event may mean that the trouble is over, but a stream of them must not defeat the back-off.
            if failure.retry_at > now && (job.rank != Rank::Hinted || failure.count > 1) {
                return;
            }
        }
        // Only an event can know of something that a running walk began too early to see.
        if job.rank != Rank::Hinted
            && self
                .running
                .contains(&(job.key.clone(), job.rank == Rank::Audit))
        {
            return;
        }
        let mut place = (
            job.rank,
            if job.rank == Rank::Hinted {
                now + COALESCE
            } else {
                now
            },
            self.arrivals,
        );
        self.arrivals += 1;
        if let Some(old_place) = self.places.remove(&job.key)
            && let Some(old) = self.order.remove(&old_place)
        {
            // An audit is dropped, not merged: it would make an urgent sync a long one, and it comes due again.
            let wants_full = |job: &Job| job.full && job.rank != Rank::Audit;
            place = place.min(old_place);
            job = Job {
                full: wants_full(&job) || wants_full(&old) || place.0 == Rank::Audit,
                rank: place.0,
                ..job
            };
        }
        self.places.insert(job.key.clone(), place);
        self.order.insert(place, job);
    }

    /// A listing shows the session to be up to date.
    pub fn settle(&mut self, key: &SessionKey) {
        if self
            .failures
            .get(key)
            .is_some_and(|failure| failure.owes_full)
        {
            return;
        }
        match self.places.get(key) {
            Some(place) if place.0 == Rank::Unsure => {
                self.order.remove(place);
                self.places.remove(key);
                self.start_up.remove(key);
            }
            Some(_) => {}
            None => _ = self.noticed.remove(key),
        }
    }

    pub fn owes_full(&self, key: &SessionKey) -> bool {
        self.failures
            .get(key)
            .is_some_and(|failure| failure.owes_full)
    }

    /// The next job, or else when one will be due.
    pub fn pop(&mut self) -> Result<Job, Option<Instant>> {
        let (&(rank, due, _), _) = self.order.first_key_value().ok_or(None)?;
        if due > Instant::now() {
            return Err(Some(due));
        } else if rank == Rank::Audit && !self.running.is_empty() {
            return Err(None);
        }
        let (_, job) = self.order.pop_first().ok_or(None)?;
        self.places.remove(&job.key);
        self.running.insert((job.key.clone(), rank == Rank::Audit));
        Ok(job)
    }

    pub fn finish(&mut self, job: Job, outcome: Outcome) {
        self.running
            .remove(&(job.key.clone(), job.rank == Rank::Audit));
        self.start_up.remove(&job.key);
        let before = self.failures.remove(&job.key);
        match outcome {
            Outcome::Done if !self.places.contains_key(&job.key) => {
                _ = self.noticed.remove(&job.key)
            }
            Outcome::Done => {}
            Outcome::Unfinished | Outcome::Failed => {
                let count = if outcome == Outcome::Failed {
                    before.as_ref().map_or(0, |failure| failure.count) + 1
                } else {
                    0
                };
                let wait = self
                    .poll_interval
                    .saturating_mul((1 << count.min(16)) - 1)
                    .min(LONGEST_BACKOFF);
                let owes_full = before.is_some_and(|failure| failure.owes_full)
                    || (job.full && job.rank != Rank::Audit);
                self.failures.insert(
                    job.key,
                    Failure {
                        count,
                        retry_at: Instant::now() + wait,
                        owes_full,
                    },
                );
            }
        }
    }

    /// Forgets sessions that are neither followed nor found any more.
    pub fn retain(&mut self, is_known: impl Fn(&SessionKey) -> bool) {
        self.failures.retain(|key, _| is_known(key));
        self.noticed
            .retain(|key, _| is_known(key) || self.places.contains_key(key));
    }

    /// All that waits or runs now, audits apart, must be tried before the daemon is ready.
    pub fn mark_start_up(&mut self) {
        let waiting = self
            .order
            .values()
            .filter(|job| job.rank != Rank::Audit)
            .map(|job| job.key.clone());
        self.start_up = waiting
            .chain(
                self.running
                    .iter()
                    .filter(|(_, audit)| !audit)
                    .map(|(key, _)| key.clone()),
            )
            .collect();
    }

    pub fn start_up_is_done(&self) -> bool {
        self.start_up.is_empty()
    }

    pub fn depth(&self) -> usize {
        self.order.len()
    }

    pub fn oldest_change(&self) -> Duration {
        self.noticed
            .values()
            .map(Instant::elapsed)
            .max()
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const POLL: Duration = Duration::from_secs(30);

    fn job(key: &str, rank: Rank) -> Job {
        Job {
            key: key.parse().unwrap(),
            thread: "discord:1".parse().unwrap(),
            rank,
            full: rank == Rank::Audit,
            discovered: false,
        }
    }

    fn drain(queue: &mut Queue, outcome: Outcome) -> Vec<String> {
        std::iter::from_fn(|| {
            let job = queue.pop().ok()?;
            queue.finish(job.clone(), outcome);
            Some(format!(
                "{}{}",
                job.key,
                if job.full { " in full" } else { "" }
            ))
        })
        .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn changes_go_before_audits_and_a_burst_is_one_job() {
        let mut queue = Queue::new(POLL);
        for (key, rank) in [
            ("audit", Rank::Audit),
            ("unsure", Rank::Unsure),
            ("busy", Rank::Audit),
            ("changed", Rank::Changed),
        ] {
            queue.push(job(key, rank));
        }
        (0..50).for_each(|_| queue.push(job("busy", Rank::Hinted)));
        advance(COALESCE).await;
        assert_eq!(
            drain(&mut queue, Outcome::Done),
            ["busy", "changed", "unsure", "audit in full"]
        );
        assert_eq!(queue.oldest_change(), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_thread_backs_off_by_itself() {
        let mut queue = Queue::new(POLL);
        let mut tried_at = Vec::new();
        for poll in 0..16 {
            queue.push(job("failing", Rank::Changed));
            tried_at.extend(drain(&mut queue, Outcome::Failed).iter().map(|_| poll));
            queue.push(job("healthy", Rank::Changed));
            assert_eq!(drain(&mut queue, Outcome::Done), ["healthy"]);
            advance(POLL).await;
        }
        assert_eq!(
            (tried_at, queue.oldest_change()),
            (vec![0, 1, 4, 11], POLL * 16)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_hinted_edit_is_owed_until_a_full_walk_succeeds() {
        let mut queue = Queue::new(POLL);
        queue.push(Job {
            full: true,
            ..job("edited", Rank::Hinted)
        });
        advance(COALESCE).await;
        drain(&mut queue, Outcome::Failed);
        advance(POLL).await;
        queue.push(job("edited", Rank::Changed));
        assert_eq!(drain(&mut queue, Outcome::Done), ["edited in full"]);
    }
}

//! Whether one more request fits a quota. Each decision is a function of the time that is passed
//! in.

use std::{collections::VecDeque, num::NonZeroU32, time::Duration};

use tokio::time::Instant;

use super::Priority;

const MINUTE: Duration = Duration::from_secs(60);
/// Where the platform allows one request a minute, background work sends none for this long after
/// a call has needed the quota.
const LEFT_TO_THE_BOT: Duration = Duration::from_mins(10);
/// The signs of that limit are forgotten after this long, in case the app's standing has changed.
const RESTRICTION_REMEMBERED: Duration = Duration::from_hours(6);

/// The times of the last minute's requests. A token bucket would allow its burst on top of its
/// rate, and the platform counts both.
#[derive(Default)]
struct LastMinute(VecDeque<Instant>);

impl LastMinute {
    fn len(&mut self, now: Instant) -> usize {
        while self.0.pop_front_if(|sent| *sent + MINUTE <= now).is_some() {}
        self.0.len()
    }

    /// The time from which the last minute has fewer than `limit` requests.
    fn free_at(&mut self, limit: usize, now: Instant) -> Instant {
        match self.len(now).checked_sub(limit) {
            Some(excess) => self.0[excess] + MINUTE,
            None => now,
        }
    }
}

/// One quota: on some platforms a method's, on others the account's.
pub struct Quota {
    per_minute: usize,
    all: LastMinute,
    background: LastMinute,
    retries: LastMinute,
    /// Routine work may go again from this time on.
    next_routine: Option<Instant>,
    /// When a waiting call last needed this quota.
    last_call: Option<Instant>,
    /// Newest first.
    latest_successes: [Option<Instant>; 2],
    /// Until then, the platform is taken to allow one request a minute.
    restricted_until: Option<Instant>,
}

/// How much of a quota background work may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    Quarter,
    /// For the start-up pass, and the search for missed mentions.
    Half,
}

/// What the last minute's requests were.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub waiting: usize,
    pub background: usize,
}

impl Quota {
    pub fn new(per_minute: NonZeroU32) -> Self {
        Self {
            per_minute: per_minute.get() as usize,
            all: LastMinute::default(),
            background: LastMinute::default(),
            retries: LastMinute::default(),
            next_routine: None,
            last_call: None,
            latest_successes: [None; 2],
            restricted_until: None,
        }
    }

    fn background_limit(&self, share: Share) -> usize {
        let divisor = match share {
            Share::Quarter => 4,
            Share::Half => 2,
        };
        (self.per_minute / divisor).max(1)
    }

    /// When a request may go. It is `now` if one may go at once.
    pub fn free_at(&mut self, priority: Priority, share: Share, now: Instant) -> Instant {
        let mut free_at = self.all.free_at(self.per_minute, now);
        if priority == Priority::Waiting {
            return free_at;
        }
        free_at = free_at.max(self.background.free_at(self.background_limit(share), now));
        if let Some(last_call) = self.last_call.filter(|_| self.is_restricted(now)) {
            free_at = free_at.max(last_call + LEFT_TO_THE_BOT);
        }
        match self.next_routine {
            Some(next) if priority == Priority::Routine => free_at.max(next),
            _ => free_at,
        }
    }

    pub fn take(&mut self, priority: Priority, now: Instant) {
        self.all.0.push_back(now);
        if priority != Priority::Waiting {
            self.background.0.push_back(now);
        }
        if priority == Priority::Routine {
            // Routine work leaves a fifth of the share, so a change that it finds is read at once.
            let per_minute = self.background_limit(Share::Quarter) as f64 * 0.8;
            self.next_routine = Some(now + MINUTE.div_f64(per_minute));
        }
    }

    /// Retries get a quarter, so that the quota is not gone when the platform comes back.
    pub fn take_retry(&mut self, now: Instant) -> bool {
        let has_room = self.retries.len(now) < self.background_limit(Share::Quarter);
        self.retries.0.extend(has_room.then_some(now));
        has_room
    }

    pub fn note_call(&mut self, now: Instant) {
        self.last_call = Some(now);
    }

    /// Two successes within half a minute disprove the limit of one request a minute.
    pub fn note_success(&mut self, now: Instant) {
        if self.latest_successes[0].is_some_and(|at| now < at + MINUTE / 2) {
            self.restricted_until = None;
        }
        self.latest_successes = [Some(now), self.latest_successes[0]];
    }

    /// A long pause after at most one success in a minute shows the limit of one request a minute.
    pub fn note_throttled(&mut self, pause: Duration, now: Instant) {
        let was_nearly_idle =
            self.latest_successes[1].is_none_or(|at| now > at + MINUTE.mul_f64(0.9));
        if pause >= MINUTE / 2 && was_nearly_idle {
            self.restricted_until = Some(now + RESTRICTION_REMEMBERED);
        }
    }

    pub fn is_restricted(&self, now: Instant) -> bool {
        self.restricted_until.is_some_and(|until| now < until)
    }

    pub fn usage(&mut self, now: Instant) -> Usage {
        let background = self.background.len(now);
        Usage {
            waiting: self.all.len(now).saturating_sub(background),
            background,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which requests go if each is sent as soon as it may be.
    fn sent(
        quota: &mut Quota,
        priority: Priority,
        share: Share,
        start: Instant,
        count: usize,
    ) -> Vec<u64> {
        let mut now = start;
        let mut send = |_| {
            now = quota.free_at(priority, share, now);
            quota.take(priority, now);
            (now - start).as_secs()
        };
        (0..count).map(&mut send).collect()
    }

    fn quota() -> Quota {
        Quota::new(NonZeroU32::new(40).unwrap())
    }

    #[test]
    fn a_minute_never_has_more_than_each_priority_may_use() {
        for (priority, share, at_once) in [
            (Priority::Waiting, Share::Quarter, 40),
            (Priority::Background, Share::Half, 20),
            (Priority::Background, Share::Quarter, 10),
        ] {
            let seconds = sent(&mut quota(), priority, share, Instant::now(), at_once + 1);
            assert_eq!(seconds[at_once - 1..], [0, 60], "{priority:?} {share:?}");
        }
    }

    #[test]
    fn routine_work_is_spread_and_leaves_room_for_what_it_finds() {
        let seconds = sent(
            &mut quota(),
            Priority::Routine,
            Share::Quarter,
            Instant::now(),
            9,
        );
        assert_eq!(seconds, [0, 7, 15, 22, 30, 37, 45, 52, 60]);
    }

    #[test]
    fn one_request_a_minute_is_left_to_the_bot_for_ten_minutes() {
        let (mut quota, now) = (quota(), Instant::now());
        quota.note_call(now);
        quota.note_success(now);
        quota.note_throttled(MINUTE, now);
        assert_eq!(
            sent(&mut quota, Priority::Waiting, Share::Quarter, now, 1),
            [0]
        );
        assert_eq!(
            sent(&mut quota, Priority::Background, Share::Quarter, now, 1),
            [600]
        );
        quota.note_success(now);
        assert!(!quota.is_restricted(now));
    }
}

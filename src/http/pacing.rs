//! Lets requests go: within the quota, after any pause that the platform asked for, the most urgent
//! first, and otherwise in the order in which they came.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use governor::{
    RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::{
    AccountConfig, Context, Priority,
    quota::{Quota, Share, Usage},
};
use crate::core::{Reason, ReasonCode};

/// The bucket of a pause that covers the whole account.
pub const EVERY_BUCKET: &str = "*";

/// Follows tokio's clock, so that tests can pause it.
#[derive(Clone)]
pub struct TokioClock;

impl Clock for TokioClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        Instant::now().into_std()
    }
}

pub type Limiter =
    RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<std::time::Instant>>;

/// How much work is waiting for one quota.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// No background request could go now.
    pub is_exhausted: bool,
    /// Requests that wait their turn.
    pub queued: usize,
}

pub struct Pacer {
    per_minute: NonZeroU32,
    /// Smooths a burst, on a platform that also counts by the second.
    each_second: Option<Limiter>,
    state: Mutex<PacerState>,
    changed: Notify,
}

struct PacerState {
    lanes: HashMap<&'static str, QuotaQueue>,
    pauses: HashMap<String, Instant>,
    /// How many pieces of work have asked for the wider share.
    widenings: usize,
    arrivals: u64,
}

/// The requests that share one quota.
struct QuotaQueue {
    quota: Quota,
    queue: BTreeSet<Ticket>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    urgency: Reverse<Priority>,
    arrival: u64,
}

/// Why a request may not go yet.
enum Wait {
    Pause(Instant),
    Quota(Instant),
    /// Others are ahead of it.
    Turn,
}

/// A request that has asked to go. Dropping it gives up its place.
struct Waiter<'a> {
    pacer: &'a Pacer,
    lane: &'static str,
    ticket: Ticket,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut state = self.pacer.state.lock();
        state
            .lane(self.lane, self.pacer.per_minute)
            .queue
            .remove(&self.ticket);
        self.pacer.changed.notify_waiters();
    }
}

impl Waiter<'_> {
    fn try_go(&mut self, bucket: &str, priority: Priority) -> Result<(), Wait> {
        let now = Instant::now();
        let mut state = self.pacer.state.lock();
        let (paused_until, share) = (state.paused_until(bucket, now), state.share());
        let lane = state.lane(self.lane, self.pacer.per_minute);
        let was_first = lane.queue.first() == Some(&self.ticket);
        lane.queue.remove(&self.ticket);
        self.ticket.urgency = Reverse(priority);
        if priority == Priority::Waiting {
            lane.quota.note_call(now);
        }

        // A pause is for one bucket, so a paused request leaves the queue to the others.
        if paused_until.is_none() {
            lane.queue.insert(self.ticket);
        }
        let is_first = lane.queue.first() == Some(&self.ticket);
        if was_first && !is_first {
            self.pacer.changed.notify_waiters();
        }
        if let Some(until) = paused_until {
            return Err(Wait::Pause(until));
        }

        let free_at = lane.quota.free_at(priority, share, now);
        if free_at > now {
            return Err(Wait::Quota(free_at));
        }
        if !is_first {
            return Err(Wait::Turn);
        }
        if let Some(Err(refusal)) = self.pacer.each_second.as_ref().map(Limiter::check) {
            return Err(Wait::Quota(now + refusal.wait_time_from(now.into_std())));
        }
        lane.quota.take(priority, now);
        Ok(())
    }
}

/// Background work may take half of the quota until this is dropped.
pub struct WiderShare(Arc<Pacer>);

impl Drop for WiderShare {
    fn drop(&mut self) {
        self.0.state.lock().widenings -= 1;
    }
}

impl QuotaQueue {
    fn new(per_minute: NonZeroU32) -> Self {
        Self {
            quota: Quota::new(per_minute),
            queue: BTreeSet::new(),
        }
    }
}

impl PacerState {
    fn share(&self) -> Share {
        if self.widenings > 0 {
            Share::Half
        } else {
            Share::Quarter
        }
    }

    fn lane(&mut self, name: &'static str, per_minute: NonZeroU32) -> &mut QuotaQueue {
        self.lanes
            .entry(name)
            .or_insert_with(|| QuotaQueue::new(per_minute))
    }

    fn paused_until(&self, bucket: &str, now: Instant) -> Option<Instant> {
        let ends = [bucket, EVERY_BUCKET]
            .into_iter()
            .filter_map(|bucket| self.pauses.get(bucket));
        ends.copied().max().filter(|&until| until > now)
    }
}

impl Pacer {
    pub fn new(account: &AccountConfig) -> Self {
        let per_minute = account.requests_per_minute;
        // With its burst, a second has at most a thirtieth of the minute's requests.
        let per_second = NonZeroU32::new(per_minute.get() / 60).unwrap_or(NonZeroU32::MIN);
        let each_second =
            || RateLimiter::direct_with_clock(governor::Quota::per_second(per_second), TokioClock);
        let slow_lane =
            |&(name, _): &(&'static str, _)| (name, QuotaQueue::new(account.limit_of(name)));
        Self {
            per_minute,
            each_second: account.dialect.limits_each_second.then(each_second),
            state: Mutex::new(PacerState {
                lanes: account.dialect.slow_lanes.iter().map(slow_lane).collect(),
                pauses: HashMap::new(),
                widenings: 0,
                arrivals: 0,
            }),
            changed: Notify::new(),
        }
    }

    /// Waits for leave to send. It fails at once if the wait would outlast the deadline.
    pub async fn admit(
        &self,
        lane: &'static str,
        bucket: &str,
        cx: &Context,
    ) -> Result<(), Reason> {
        let ticket = {
            let mut state = self.state.lock();
            state.arrivals += 1;
            Ticket {
                urgency: Reverse(cx.priority()),
                arrival: state.arrivals,
            }
        };
        let mut waiter = Waiter {
            pacer: self,
            lane,
            ticket,
        };
        loop {
            let (others_moved, priority_changed) = (self.changed.notified(), cx.priority_changed());
            let priority = cx.priority();
            let verdict = waiter.try_go(bucket, priority);
            // A waiting call cannot become more urgent, so no change of priority will shorten its
            // wait for a quota or a pause.
            let is_wait_certain =
                priority == Priority::Waiting && !matches!(verdict, Err(Wait::Turn));
            let until = match verdict {
                Ok(()) => return Ok(()),
                Err(Wait::Turn) => cx.deadline(),
                Err(Wait::Pause(until)) => {
                    delay(cx, until, "the platform asked for a pause", "lower")?
                }
                Err(Wait::Quota(until)) => {
                    delay(cx, until, "requests_per_minute allows no more", "raise")?
                }
            };
            let _held_back = is_wait_certain.then(|| cx.hold_back(until));
            tokio::select! {
                () = others_moved => {}
                () = priority_changed => {}
                () = sleep_until(until) => {}
            }
            if cx.remaining().is_zero() {
                return Err(cx.why_late());
            }
        }
    }

    pub fn pause(&self, bucket: &str, time: Duration) {
        let now = Instant::now();
        let mut state = self.state.lock();
        state.pauses.retain(|_, until| *until > now);
        let until = state.pauses.entry(bucket.to_owned()).or_insert(now);
        *until = (now + time).max(*until);
    }

    pub fn widen_share(self: &Arc<Self>) -> WiderShare {
        self.state.lock().widenings += 1;
        self.changed.notify_waiters();
        WiderShare(self.clone())
    }

    /// Counts a retry after a fault, if there is room for one.
    pub fn allows_retry(&self, lane: &'static str) -> bool {
        self.state
            .lock()
            .lane(lane, self.per_minute)
            .quota
            .take_retry(Instant::now())
    }

    pub fn note_success(&self, lane: &'static str) {
        self.state
            .lock()
            .lane(lane, self.per_minute)
            .quota
            .note_success(Instant::now());
    }

    /// Gives whether this pause is the first sign of a limit of one request a minute.
    pub fn note_throttled(&self, lane: &'static str, pause: Duration) -> bool {
        let now = Instant::now();
        let mut state = self.state.lock();
        let quota = &mut state.lane(lane, self.per_minute).quota;
        let was_restricted = quota.is_restricted(now);
        quota.note_throttled(pause, now);
        quota.is_restricted(now) && !was_restricted
    }

    pub fn backlog(&self, lane: &'static str) -> Backlog {
        let now = Instant::now();
        let mut state = self.state.lock();
        let share = state.share();
        let is_paused = state.paused_until(lane, now).is_some();
        let lane = state.lane(lane, self.per_minute);
        let is_spent = lane.quota.free_at(Priority::Background, share, now) > now;
        Backlog {
            is_exhausted: is_paused || is_spent,
            queued: lane.queue.len(),
        }
    }

    /// The buckets that the platform has paused, each with the time that is left.
    pub fn pauses(&self) -> Vec<(String, Duration)> {
        let left = |(bucket, until): (&String, &Instant)| {
            Some((
                bucket.clone(),
                until.checked_duration_since(Instant::now())?,
            ))
        };
        self.state.lock().pauses.iter().filter_map(left).collect()
    }

    /// The last minute's requests in each lane.
    pub fn usage(&self) -> Vec<(&'static str, Usage)> {
        let now = Instant::now();
        let mut state = self.state.lock();
        state
            .lanes
            .iter_mut()
            .map(|(&name, lane)| (name, lane.quota.usage(now)))
            .collect()
    }
}

/// Notes why the work waits, and fails if that would outlast its deadline. `verb` says what to do
/// with `requests_per_minute`.
fn delay(cx: &Context, until: Instant, cause: &str, verb: &str) -> Result<Instant, Reason> {
    let seconds = until
        .saturating_duration_since(Instant::now())
        .as_secs_f64()
        .ceil();
    let advice = format!("{cause}; try again in {seconds} s, or {verb} requests_per_minute");
    let reason = Reason::new(ReasonCode::RateLimited, advice);
    cx.set_delay(Some(reason.clone()));
    if until > cx.deadline() {
        Err(reason)
    } else {
        Ok(until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pacer(per_minute: u32) -> Pacer {
        Pacer::new(&AccountConfig::for_tests(per_minute))
    }

    fn work(priority: Priority) -> Context {
        Context::new(priority, Duration::from_hours(1))
    }

    /// The second at which a request is let through.
    async fn admitted(pacer: &Pacer, cx: &Context, start: Instant) -> u64 {
        pacer.admit("lane", "bucket", cx).await.unwrap();
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_calls_go_first_and_in_the_order_in_which_they_came() {
        use Priority::*;
        let (pacer, start) = (pacer(1), Instant::now());
        let at = async |priority| admitted(&pacer, &work(priority), start).await;
        at(Waiting).await;
        assert_eq!(
            tokio::join!(at(Routine), at(Background), at(Waiting), at(Waiting)),
            (240, 180, 60, 120)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn work_whose_caller_has_left_gets_only_the_background_share() {
        let (pacer, start) = (pacer(8), Instant::now());
        let cx = work(Priority::Background);
        let caller = cx.raise(Priority::Waiting);
        let mut seconds = Vec::new();
        for _ in 0..3 {
            seconds.push(admitted(&pacer, &cx, start).await);
        }
        drop(caller);
        for _ in 0..3 {
            seconds.push(admitted(&pacer, &cx, start).await);
        }
        assert_eq!(seconds, [0, 0, 0, 0, 0, 60]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_lane_keeps_its_own_limit() {
        let (pacer, start, cx) = (pacer(40), Instant::now(), work(Priority::Waiting));
        let mut seconds = Vec::new();
        for _ in 0..21 {
            pacer.admit("slow", "bucket", &cx).await.unwrap();
            seconds.push(start.elapsed().as_secs());
        }
        assert_eq!(seconds[19..], [0, 60]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_is_waited_out_unless_it_outlasts_the_deadline() {
        let (pacer, start) = (pacer(600), Instant::now());
        pacer.pause("bucket", Duration::from_secs(7));
        let hurried = Context::new(Priority::Waiting, Duration::from_secs(3));
        let refusal = pacer.admit("lane", "bucket", &hurried).await.unwrap_err();
        assert_eq!(
            (refusal.code, start.elapsed()),
            (ReasonCode::RateLimited, Duration::ZERO)
        );

        let (paused, other) = (work(Priority::Waiting), work(Priority::Background));
        let other_bucket = async {
            pacer
                .admit("lane", "other", &other)
                .await
                .map(|()| start.elapsed().as_secs())
        };
        assert_eq!(
            tokio::join!(admitted(&pacer, &paused, start), other_bucket),
            (7, Ok(0))
        );
    }
}

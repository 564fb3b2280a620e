//! Decides when a request may go: within our own rate, after any pause that the platform asked for, urgent work first.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Call, Priority};
use crate::model::{Reason, ReasonCode};

/// The route of a pause that covers the whole account.
pub const EVERY_ROUTE: &str = "*";
/// How often a waiter looks whether it has become more urgent, or the others have gone.
const RECHECK: Duration = Duration::from_millis(50);
/// On one request a minute, background work leaves two minutes of three to the bot.
const SCARCE_SPACING: Duration = Duration::from_secs(180);
const SCARCE_FOR: Duration = Duration::from_hours(1);

/// Follows tokio's clock, so that tests can pause it.
#[derive(Clone)]
struct TokioClock;

impl Clock for TokioClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        Instant::now().into_std()
    }
}

type Limiter = RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<std::time::Instant>>;

/// The requests that share one quota.
struct Lane {
    limiter: Limiter,
    /// Audits pass through this slower one as well, so they never drain the burst that a bot would want.
    spare: Limiter,
    state: Mutex<LaneState>,
}

#[derive(Default)]
struct LaneState {
    /// By priority.
    waiting: [usize; 3],
    /// The two latest successes, newest first.
    served: [Option<Instant>; 2],
    last_sent: Option<Instant>,
    long_pauses: u32,
    scarce_until: Option<Instant>,
}

impl LaneState {
    fn is_scarce(&self) -> bool {
        self.scarce_until
            .is_some_and(|until| until > Instant::now())
    }
}

struct Waiter<'a> {
    lane: &'a Lane,
    priority: Priority,
    /// It is an audit that has yet to pass the slower limiter.
    needs_spare: bool,
}

impl<'a> Waiter<'a> {
    fn new(lane: &'a Lane, priority: Priority) -> Self {
        lane.state.lock().waiting[priority as usize] += 1;
        Self {
            lane,
            priority,
            needs_spare: priority == Priority::Audit,
        }
    }

    /// Takes a request from the quota, or says how long to wait before asking again.
    fn try_take(&mut self) -> Result<(), Duration> {
        let Self { lane, priority, .. } = *self;
        let mut state = lane.state.lock();
        if state.waiting[priority as usize + 1..]
            .iter()
            .any(|&count| count > 0)
        {
            return Err(RECHECK);
        }
        if priority != Priority::Waiting
            && state.is_scarce()
            && state
                .last_sent
                .is_some_and(|at| at.elapsed() < SCARCE_SPACING)
        {
            return Err(RECHECK);
        }
        let take = |limiter: &Limiter| {
            limiter
                .check()
                .map_err(|until| until.wait_time_from(TokioClock.now()).min(RECHECK))
        };
        if self.needs_spare {
            take(&lane.spare)?;
            self.needs_spare = false;
        }
        take(&lane.limiter)?;
        state.last_sent = Some(Instant::now());
        Ok(())
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.lane.state.lock().waiting[self.priority as usize] -= 1;
    }
}

pub struct Pacer {
    per_minute: NonZeroU32,
    burst: NonZeroU32,
    lanes: Mutex<HashMap<&'static str, Arc<Lane>>>,
    pauses: Mutex<HashMap<String, Instant>>,
}

impl Pacer {
    pub fn new(per_minute: NonZeroU32, burst: u32) -> Self {
        let burst = NonZeroU32::new(burst).unwrap_or(NonZeroU32::MIN);
        Self {
            per_minute,
            burst,
            lanes: Mutex::default(),
            pauses: Mutex::default(),
        }
    }

    fn lane(&self, name: &'static str) -> Arc<Lane> {
        let limiter = |quota| RateLimiter::direct_with_clock(quota, TokioClock);
        let new_lane = || {
            let quarter = NonZeroU32::new(self.per_minute.get() / 4).unwrap_or(NonZeroU32::MIN);
            Arc::new(Lane {
                limiter: limiter(Quota::per_minute(self.per_minute).allow_burst(self.burst)),
                spare: limiter(Quota::per_minute(quarter).allow_burst(NonZeroU32::MIN)),
                state: Mutex::default(),
            })
        };
        self.lanes
            .lock()
            .entry(name)
            .or_insert_with(new_lane)
            .clone()
    }

    /// Waits for leave to send. It fails at once if a pause outlasts the deadline.
    pub async fn admit(&self, lane: &'static str, route: &str, call: &Call) -> Result<(), Reason> {
        let lane = self.lane(lane);
        let mut waiter = Waiter::new(&lane, call.priority());
        loop {
            if let Some(until) = self.paused_until(route) {
                let seconds = until
                    .saturating_duration_since(Instant::now())
                    .as_secs_f64()
                    .ceil();
                let advice = format!(
                    "the platform asked for a pause; try again in {seconds} s, or lower requests_per_minute"
                );
                call.set_setback(Some(Reason::new(ReasonCode::RateLimited, advice)));
                if until > call.deadline() {
                    return Err(call.why_late());
                }
                // A pause is for one route, so it must not hold up the rest of the lane.
                drop(waiter);
                sleep_until(until).await;
                waiter = Waiter::new(&lane, call.priority());
                continue;
            }
            if waiter.priority != call.priority() {
                waiter = Waiter::new(&lane, call.priority());
            }
            let Err(wait) = waiter.try_take() else {
                return Ok(());
            };
            let advice =
                "requests_per_minute allows no more for now; call again to go on, or raise it";
            call.set_setback(Some(Reason::new(ReasonCode::RateLimited, advice)));
            if wait >= call.remaining() {
                return Err(call.why_late());
            }
            sleep(wait).await;
        }
    }

    fn paused_until(&self, route: &str) -> Option<Instant> {
        let pauses = self.pauses.lock();
        pauses
            .get(route)
            .max(pauses.get(EVERY_ROUTE))
            .copied()
            .filter(|&until| until > Instant::now())
    }

    pub fn pause(&self, route: &str, time: Duration) {
        let now = Instant::now();
        let mut pauses = self.pauses.lock();
        pauses.retain(|_, until| *until > now);
        let until = pauses.entry(route.to_owned()).or_insert(now);
        *until = (now + time).max(*until);
    }

    pub fn note_success(&self, lane: &'static str) {
        let lane = self.lane(lane);
        let mut state = lane.state.lock();
        if state.served[0].is_some_and(|at| at.elapsed() < Duration::from_secs(20)) {
            (state.long_pauses, state.scarce_until) = (0, None);
        }
        state.served = [Some(Instant::now()), state.served[0]];
    }

    /// Long pauses after at most one request in a minute are Slack's limit for apps outside the Marketplace.
    pub fn note_throttled(&self, lane: &'static str, pause: Duration) {
        let lane = self.lane(lane);
        let mut state = lane.state.lock();
        if pause >= Duration::from_secs(30)
            && state.served[1].is_none_or(|at| at.elapsed() > Duration::from_secs(55))
        {
            state.long_pauses += 1;
        }
        if state.long_pauses >= 2 {
            if !state.is_scarce() {
                tracing::warn!(
                    "the platform allows about one request a minute: audits stop, and background work slows down"
                );
            }
            state.scarce_until = Some(Instant::now() + SCARCE_FOR);
        }
    }

    pub fn is_scarce(&self) -> bool {
        self.lanes
            .lock()
            .values()
            .any(|lane| lane.state.lock().is_scarce())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pacer(per_minute: u32) -> Pacer {
        Pacer::new(NonZeroU32::new(per_minute).unwrap(), 1)
    }

    /// The second at which a request is let through.
    async fn admitted(pacer: &Pacer, priority: Priority, start: Instant) -> u64 {
        pacer
            .admit(
                "lane",
                "route",
                &Call::new(priority, Duration::from_hours(1)),
            )
            .await
            .unwrap();
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiting_bot_goes_before_background_work_and_audits_go_last() {
        let (pacer, start) = (pacer(6), Instant::now());
        admitted(&pacer, Priority::Waiting, start).await;
        let at = |priority| admitted(&pacer, priority, start);
        assert_eq!(
            tokio::join!(
                at(Priority::Audit),
                at(Priority::Background),
                at(Priority::Waiting)
            ),
            (30, 20, 10)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn audits_take_a_quarter_of_the_quota() {
        let (pacer, start) = (pacer(60), Instant::now());
        admitted(&pacer, Priority::Audit, start).await;
        assert_eq!(admitted(&pacer, Priority::Audit, start).await, 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_is_waited_out_unless_it_outlasts_the_deadline() {
        let (pacer, start) = (pacer(600), Instant::now());
        pacer.pause("route", Duration::from_secs(7));
        let hurried = pacer
            .admit(
                "lane",
                "route",
                &Call::new(Priority::Waiting, Duration::from_secs(3)),
            )
            .await;
        assert_eq!(
            (hurried.unwrap_err().code, start.elapsed()),
            (ReasonCode::RateLimited, Duration::ZERO)
        );
        assert_eq!(admitted(&pacer, Priority::Waiting, start).await, 7);
    }

    #[tokio::test(start_paused = true)]
    async fn one_request_a_minute_is_mostly_left_to_the_bot() {
        let pacer = pacer(600);
        for _ in 0..2 {
            sleep(Duration::from_secs(60)).await;
            pacer.note_success("lane");
            pacer.note_throttled("lane", Duration::from_secs(60));
        }
        let start = Instant::now();
        assert_eq!(admitted(&pacer, Priority::Waiting, start).await, 0);
        assert_eq!(
            (
                pacer.is_scarce(),
                admitted(&pacer, Priority::Background, start).await
            ),
            (true, 180)
        );
        pacer.note_success("lane");
        pacer.note_success("lane");
        assert!(!pacer.is_scarce());
    }
}

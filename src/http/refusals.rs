//! Keeps an account from collecting refusals. A platform may ban an address that gets too many,
//! and the bot with it.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use governor::{Quota, RateLimiter};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Priority,
    pacing::{Limiter, TokioClock},
};
use crate::core::{Reason, ReasonCode};

/// After this many refusals of one request in a row, it is not sent for a while.
const REFUSALS_BEFORE_REST: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_mins(10);
/// An account may draw this many refusals a minute, after a burst of as many. Past that, its
/// background work rests.
const ALLOWED_PER_MINUTE: NonZeroU32 = NonZeroU32::new(30).unwrap();
const MOST_SUBJECTS: NonZeroUsize = NonZeroUsize::new(20_000).unwrap();
/// The subject of a rejected token, which is refused whatever is asked.
const EVERY_SUBJECT: &str = "";

struct RefusalCount {
    count: u32,
    at: Instant,
    reason: Reason,
}

pub struct Refusals {
    by_subject: Mutex<LruCache<String, RefusalCount>>,
    allowance: Limiter,
    /// The allowance is used up until then.
    rest_until: Mutex<Option<Instant>>,
}

impl Refusals {
    pub fn new() -> Self {
        Self {
            by_subject: Mutex::new(LruCache::sparse(MOST_SUBJECTS)),
            allowance: RateLimiter::direct_with_clock(
                Quota::per_minute(ALLOWED_PER_MINUTE),
                TokioClock,
            ),
            rest_until: Mutex::default(),
        }
    }

    /// Repeats a recent refusal, so that the request need not be sent.
    pub fn check(&self, subject: &str, priority: Priority) -> Result<(), Reason> {
        let by_subject = self.by_subject.lock();
        for refusal in [EVERY_SUBJECT, subject]
            .into_iter()
            .filter_map(|key| by_subject.peek(key))
        {
            let Some(excess) = refusal.count.checked_sub(REFUSALS_BEFORE_REST) else {
                continue;
            };
            let doublings = if priority == Priority::Waiting {
                0
            } else {
                excess.min(10)
            };
            if refusal.at.elapsed() < (FIRST_REST * (1 << doublings)).min(LONGEST_REST) {
                return Err(refusal.reason.clone());
            }
        }
        Ok(())
    }

    /// Until when background work must rest, because the account has drawn too many refusals.
    pub fn rest_until(&self) -> Option<Instant> {
        self.rest_until
            .lock()
            .filter(|&until| until > Instant::now())
    }

    pub fn note_success(&self, subject: &str) {
        let mut by_subject = self.by_subject.lock();
        by_subject.pop(EVERY_SUBJECT);
        by_subject.pop(subject);
    }

    pub fn note_failure(&self, subject: &str, reason: &Reason) {
        let key = match reason.code {
            ReasonCode::Auth => EVERY_SUBJECT,
            ReasonCode::Forbidden => subject,
            _ => return,
        };
        let now = Instant::now();
        let mut by_subject = self.by_subject.lock();
        let count = by_subject.peek(key).map_or(0, |refusal| refusal.count) + 1;
        by_subject.put(
            key.to_owned(),
            RefusalCount {
                count,
                at: now,
                reason: reason.clone(),
            },
        );

        if self.allowance.check().is_err() {
            // The rest is long enough for the allowance to fill by ten.
            let mut rest_until = self.rest_until.lock();
            let wait = Duration::from_secs(60) / ALLOWED_PER_MINUTE.get();
            *rest_until = Some(rest_until.unwrap_or(now).max(now) + wait * 10);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn thousands_of_forbidden_threads_draw_under_500_refusals_in_ten_minutes() {
        let (refusals, start) = (Refusals::new(), Instant::now());
        let forbidden = Reason::new(ReasonCode::Forbidden, "no");
        let mut drawn = 0;
        while start.elapsed() < Duration::from_mins(10) {
            tokio::time::sleep_until(refusals.rest_until().unwrap_or_else(Instant::now)).await;
            refusals.note_failure(&format!("thread {drawn}"), &forbidden);
            drawn += 1;
            assert!(drawn < 500);
        }
    }
}

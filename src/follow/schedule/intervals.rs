//! How long the schedule waits between two looks at one thing.

use std::num::NonZeroU32;

use crate::{
    config::SyncSettings,
    core::time::{self, Millis},
};

const MINUTE: Millis = 60_000;
const HOUR: Millis = 60 * MINUTE;
/// Each further stretch of this much silence adds one `poll_interval` to the wait. At the defaults,
/// a conversation is looked at after a twenty-fourth of the time for which it has been quiet.
const QUIET_STEP: Millis = 12 * MINUTE;
const MOST_STEPS: Millis = 480;
/// While live events flow, polling only has to find the few that were lost.
const STEPS_WITH_EVENTS: Millis = 10;
const EVENTS_FLOW_FOR: Millis = 10 * MINUTE;
const LONGEST_BACKOFF: Millis = HOUR;
const LONGEST_TICK: Millis = 30_000;
/// After this much silence a conversation is dormant.
const DORMANT_AFTER: Millis = 24 * HOUR;

#[derive(Clone, Copy, Debug)]
pub struct Intervals {
    poll: Millis,
    pub audit: Millis,
    pub follow_for: Millis,
}

impl Intervals {
    pub fn new(settings: &SyncSettings) -> Self {
        Self {
            poll: time::millis(settings.poll_interval),
            audit: time::millis(settings.audit_interval),
            follow_for: time::millis(settings.follow_for),
        }
    }

    /// How often the list of sessions is read again.
    pub fn tick(self) -> Millis {
        self.poll.min(self.audit / 2).clamp(1, LONGEST_TICK)
    }

    /// `since_event` is the time since the account's last live event.
    pub fn poll(self, quiet_for: Millis, since_event: Option<Millis>) -> Millis {
        let events_flow = since_event.is_some_and(|since| since < EVENTS_FLOW_FOR);
        let fewest_steps = if events_flow { STEPS_WITH_EVENTS } else { 1 };
        self.poll
            .saturating_mul((quiet_for / QUIET_STEP).clamp(fewest_steps, MOST_STEPS))
    }

    pub fn backoff(self, failures: u32) -> Millis {
        let steps = (1 << failures.min(20)) - 1;
        self.poll.saturating_mul(steps).min(LONGEST_BACKOFF)
    }

    /// The wait after an audit that failed.
    pub fn audit_retry(self) -> Millis {
        (self.audit / 4).min(LONGEST_BACKOFF)
    }

    pub fn is_audit_late(self, audited_at: Millis, now: Millis) -> bool {
        now - audited_at > self.audit.saturating_mul(2)
    }
}

pub fn is_dormant(quiet_for: Millis) -> bool {
    quiet_for >= DORMANT_AFTER
}

/// Dormant conversations together get a fifth of one quota, whichever quotas they draw on.
pub fn dormant_spacing(requests_per_minute: NonZeroU32) -> Millis {
    5 * MINUTE / Millis::from(requests_per_minute.get())
}

//! The wall clock, and the machine's time zone.

use std::{sync::LazyLock, time::Instant};

use jiff::{Timestamp, tz::TimeZone};

use crate::core::time::{self, Millis};

#[cfg(not(test))]
pub fn now() -> Millis {
    Timestamp::now().as_millisecond()
}

/// In tests it follows tokio's clock, so that pausing that one pauses both.
#[cfg(test)]
pub fn now() -> Millis {
    steady()
}

/// The time since the machine started. All its processes read the same, and nobody can set it.
#[cfg(not(test))]
pub fn uptime() -> Millis {
    let since_start = nix::time::ClockId::CLOCK_MONOTONIC.now();
    since_start.map_or_else(|_| now(), |since| time::millis(since.into()))
}

#[cfg(test)]
pub fn uptime() -> Millis {
    steady()
}

/// A clock that starts at the wall clock's time and is never set. Schedules use it.
pub fn steady() -> Millis {
    static START: LazyLock<(Instant, Millis)> =
        LazyLock::new(|| (Instant::now(), Timestamp::now().as_millisecond()));
    let (started, wall_time) = *START;
    let now = tokio::time::Instant::now().into_std();
    // A paused clock may be behind the start.
    wall_time + time::millis(now.saturating_duration_since(started))
        - time::millis(started.saturating_duration_since(now))
}

/// A past time of the wall clock, on the steady one. A time in the future counts as now.
pub fn to_steady(wall_time: Millis) -> Millis {
    steady().saturating_sub(now().saturating_sub(wall_time).max(0))
}

/// A time of the steady clock, on the wall clock.
pub fn to_wall(steady_time: Millis) -> Millis {
    now().saturating_add(steady_time.saturating_sub(steady()))
}

/// `2026-05-05 12:00`, in the machine's time zone.
pub fn local_minute(time: Millis) -> String {
    format_local(time, "%Y-%m-%d %H:%M")
}

/// [`local_minute`], and then the zone, such as `CEST`.
pub fn zoned_minute(time: Millis) -> String {
    format_local(time, "%Y-%m-%d %H:%M %Z")
}

/// `Tuesday, 5 May 2026`, in the machine's time zone.
pub fn local_day(time: Millis) -> String {
    format_local(time, "%A, %-d %B %Y")
}

fn format_local(time: Millis, format: &str) -> String {
    let zoned = time::timestamp(time).to_zoned(TimeZone::system());
    zoned.strftime(format).to_string()
}

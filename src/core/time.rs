//! Times are epoch milliseconds everywhere but in what people read.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

pub type Millis = i64;

pub fn millis(duration: Duration) -> Millis {
    Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX)
}

pub fn of_system(time: SystemTime) -> Millis {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .map_or(0, millis)
}

pub fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or(Timestamp::UNIX_EPOCH)
}

/// `2026-05-05T10:00:00.000Z`
pub fn iso(time: Millis) -> String {
    format!("{:.3}", timestamp(time))
}

/// `2026-05-05T10:00:00Z`
pub fn iso_seconds(time: Millis) -> String {
    format!("{:.0}", timestamp(time))
}

/// `2026-05-05T10:00Z`
pub fn iso_minute(time: Millis) -> String {
    timestamp(time).strftime("%Y-%m-%dT%H:%MZ").to_string()
}

/// `2026-05-05 10:00 UTC`, for a date inside a message.
pub fn utc_minute(time: Millis) -> String {
    timestamp(time).strftime("%Y-%m-%d %H:%M UTC").to_string()
}

pub fn parse_iso(text: &str) -> Option<Millis> {
    text.parse::<Timestamp>()
        .ok()
        .map(Timestamp::as_millisecond)
}

//! Durations as the config file writes them: `200ms`, `30s`, `5m`, `6h`, `30d`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error};

use crate::model::text::quoted;

const UNITS: [(&str, u64); 6] = [
    ("ms", 1),
    ("s", 1000),
    ("m", 60_000),
    ("h", 3_600_000),
    ("d", 86_400_000),
    ("w", 604_800_000),
];
const LONGEST: Duration = Duration::from_hours(100 * 366 * 24);

fn parse(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit.trim())?;
    let duration = Duration::from_millis(number.parse::<u64>().ok()?.checked_mul(*scale)?);
    (!duration.is_zero() && duration <= LONGEST).then_some(duration)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const FORMS: &str =
        r#"write a time from 1 ms to 100 years, such as "200ms", "30s", "5m", "6h" or "30d""#;
    let text = String::deserialize(deserializer).map_err(|_| D::Error::custom(FORMS))?;
    parse(text.trim())
        .ok_or_else(|| D::Error::custom(format!("{} is not a duration; {FORMS}", quoted(&text))))
}

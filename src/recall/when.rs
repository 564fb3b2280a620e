//! The time words of `--start` and `--end`.

use std::{ops::RangeInclusive, str::FromStr};

use jiff::{
    Span, Timestamp, Zoned,
    civil::{Date, DateTime},
};

use crate::core::{text::quoted, time::Millis};

pub type Period = RangeInclusive<Millis>;

/// A time word, resolved: a day or a minute has a first and a last millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct When {
    first: Millis,
    last: Millis,
}

impl When {
    pub fn instant(at: Millis) -> Self {
        Self {
            first: at,
            last: at,
        }
    }

    pub fn period(start: Option<Self>, end: Option<Self>) -> Period {
        start.map_or(Millis::MIN, |start| start.first)..=end.map_or(Millis::MAX, |end| end.last)
    }

    /// A minute as the web page prints it, with its zone's abbreviation. That also tells apart the two
    /// minutes of the night when the clocks go back.
    fn as_printed(word: &str, now: &Zoned) -> Option<Self> {
        let (minute, zone) = word.rsplit_once(' ')?;
        let minute: DateTime = minute.parse().ok()?;
        let local = || now.time_zone().to_ambiguous_zoned(minute);
        let readings = [
            local().earlier(),
            local().later(),
            minute.to_zoned(jiff::tz::TimeZone::UTC),
        ];
        let at = readings
            .into_iter()
            .flatten()
            .find(|at| at.strftime("%Z").to_string().eq_ignore_ascii_case(zone))?;
        let first = at.timestamp().as_millisecond();
        Some(Self {
            first,
            last: first + 59_999,
        })
    }

    fn read(word: &str, now: &Zoned) -> Option<Self> {
        if let Some(printed) = Self::as_printed(word, now) {
            return Some(printed);
        }
        let zoned = |at: DateTime| {
            Some(
                at.to_zoned(now.time_zone().clone())
                    .ok()?
                    .timestamp()
                    .as_millisecond(),
            )
        };
        let day = |date: Date| {
            Some(Self {
                first: zoned(date.into())?,
                last: zoned(date.tomorrow().ok()?.into())? - 1,
            })
        };
        let (count, unit) = word.split_at(word.find(|c: char| !c.is_ascii_digit())?);
        let ago = |span: fn(Span, i64) -> Result<Span, jiff::Error>| {
            Some(Self::instant(
                now.checked_sub(span(Span::new(), count.parse().ok()?).ok()?)
                    .ok()?
                    .timestamp()
                    .as_millisecond(),
            ))
        };
        match (unit.to_ascii_lowercase().as_str(), word.len()) {
            ("today", 5) => day(now.date()),
            ("yesterday", 9) => day(now.date().yesterday().ok()?),
            ("m", _) => ago(Span::try_minutes),
            ("h", _) => ago(Span::try_hours),
            ("d", _) => ago(Span::try_days),
            ("w", _) => ago(Span::try_weeks),
            ("mo", _) => ago(Span::try_months),
            (_, 5) => day(format!("{}-{word}", now.year()).parse().ok()?),
            (_, 10) => day(word.parse().ok()?),
            (_, 16) => zoned(word.parse().ok()?).map(|first| Self {
                first,
                last: first + 59_999,
            }),
            (_, 19) => zoned(word.parse().ok()?).map(|first| Self {
                first,
                last: first + 999,
            }),
            _ => word
                .parse::<Timestamp>()
                .ok()
                .map(|at| Self::instant(at.as_millisecond())),
        }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        Self::read(word.trim(), &Zoned::now()).ok_or_else(|| {
            let forms =
                "30m, 6h, 2d, 1w, 3mo, today, yesterday, 2026-03-01, 03-01, 2026-03-01T14:00 or \"2026-03-01 14:00\"";
            format!("{} is not a time; use {forms}", quoted(word))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::time::iso;

    #[test]
    fn time_words_are_local_and_a_day_is_included_to_its_end() {
        let now: Zoned = "2026-05-10T12:00+02:00[+02:00]".parse().unwrap();
        for (word, first, last) in [
            (
                "30m",
                "2026-05-10T09:30:00.000Z",
                "2026-05-10T09:30:00.000Z",
            ),
            (
                "3mo",
                "2026-02-10T10:00:00.000Z",
                "2026-02-10T10:00:00.000Z",
            ),
            (
                "Yesterday",
                "2026-05-08T22:00:00.000Z",
                "2026-05-09T21:59:59.999Z",
            ),
            (
                "03-01",
                "2026-02-28T22:00:00.000Z",
                "2026-03-01T21:59:59.999Z",
            ),
            (
                "2026-03-01 14:00",
                "2026-03-01T12:00:00.000Z",
                "2026-03-01T12:00:59.999Z",
            ),
        ] {
            let when = When::read(word, &now).unwrap();
            assert_eq!([iso(when.first), iso(when.last)], [first, last], "{word}");
        }
        for word in [
            "",
            "5",
            "soonish",
            "m",
            "13-01",
            "2026-02-30",
            "99999999999999999999d",
            "1today",
        ] {
            assert_eq!(When::read(word, &now), None, "{word}");
        }
    }
}

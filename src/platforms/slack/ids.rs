//! Slack's ids, thread names and links.

use std::fmt;

use serde_json::Value;
use url::Url;

use crate::{
    core::{MessageId, Position, SortKey, ThreadRef, json::Json, time::Millis},
    platforms::adapter::platform::{is_under, segments},
};

const MICROS: u64 = 1_000_000;
const DECIMALS: usize = 6;
/// A `ts` has this many digits before its point, from 2001 to 2286.
const SECONDS_DIGITS: usize = 10;

/// A message's id, which is also its time in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ts(u64);

impl Ts {
    /// A `ts` that passed through a float has lost its trailing zeros, and is still the same.
    pub fn parse(text: &str) -> Option<Self> {
        let (seconds, fraction) = match text.split_once('.') {
            Some((_, "")) => return None,
            Some(parts) => parts,
            None if text.len() == SECONDS_DIGITS => (text, ""),
            None => return None,
        };
        let fraction = fraction.trim_end_matches('0');
        let missing_digits = DECIMALS.checked_sub(fraction.len())?;
        let micros = if fraction.is_empty() {
            0
        } else {
            number(fraction)? * 10_u64.pow(missing_digits as u32)
        };
        Some(Self(
            number(seconds)?.checked_mul(MICROS)?.checked_add(micros)?,
        ))
    }

    pub fn in_field(object: &Value, key: &str) -> Option<Self> {
        Self::parse(object.text(key))
    }

    pub fn at(order: SortKey) -> Self {
        Self(order.0)
    }

    /// The last microsecond of a millisecond.
    pub fn end_of(time: Millis) -> Self {
        Self(
            time.max(0)
                .unsigned_abs()
                .saturating_mul(1000)
                .saturating_add(999),
        )
    }

    pub fn id(self) -> MessageId {
        MessageId::new(&self.to_string())
    }

    pub fn order(self) -> SortKey {
        SortKey(self.0)
    }

    pub fn time(self) -> Millis {
        (self.0 / 1000) as Millis
    }

    pub fn position(self) -> Position {
        Position {
            order: self.order(),
            time: self.time(),
        }
    }
}

fn number(digits: &str) -> Option<u64> {
    digits
        .bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| digits.parse().ok())?
}

impl fmt::Display for Ts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / MICROS, self.0 % MICROS)
    }
}

/// Whether this has the form of a channel's, a user's or an app's id.
pub fn is_id(id: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    (2..=32).contains(&id.len()) && id.bytes().all(is_allowed)
}

/// Whether this is the id of a DM between the bot and one person.
pub fn is_direct(channel: &str) -> bool {
    channel.starts_with('D')
}

/// The path in the name of the thread under `root`.
pub fn path_of_thread(channel: &str, root: Ts) -> String {
    let root = Some(root);
    Address { channel, root }.to_string()
}

/// A thread, or without a root the channel itself. It prints as a thread name's path.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    pub channel: &'a str,
    pub root: Option<Ts>,
}

impl<'a> Address<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let address = match path.split_once(':') {
            Some((channel, root)) => Self {
                channel,
                root: Some(Ts::parse(root)?),
            },
            None => Self {
                channel: path,
                root: None,
            },
        };
        is_id(address.channel).then_some(address)
    }

    /// A stored name that is not valid is passed to Slack as a channel, for Slack to refuse.
    pub fn of(thread: &'a ThreadRef) -> Self {
        Self::parse(thread.path()).unwrap_or(Self {
            channel: thread.path(),
            root: None,
        })
    }

    /// The link names no workspace. Slack redirects a member to their own.
    pub fn link(self) -> String {
        let message = self
            .root
            .map(|root| format!("/p{}", root.0))
            .unwrap_or_default();
        format!("https://slack.com/archives/{}{message}", self.channel)
    }

    /// Whether it is in a DM between the bot and one person.
    pub fn is_direct(self) -> bool {
        is_direct(self.channel)
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.root {
            Some(root) => write!(f, "{}:{root}", self.channel),
            None => f.write_str(self.channel),
        }
    }
}

pub fn path_of_link(link: &Url) -> Option<String> {
    if !is_under(link, "slack.com") && !is_under(link, "slack-gov.com") {
        return None;
    }
    let (channel, root) = match segments(link)[..] {
        ["archives", channel] | ["client", _, channel] => (channel, None),
        ["archives", channel, _] | ["client", _, channel, _] => {
            (channel, Some(root_in_link(link)?))
        }
        ["client", _, _, "thread", thread] => {
            let (channel, root) = thread.split_once('-')?;
            (channel, Some(Ts::parse(root)?))
        }
        _ => return None,
    };
    is_id(channel).then(|| Address { channel, root }.to_string())
}

fn root_in_link(link: &Url) -> Option<Ts> {
    match link.query_pairs().find(|(name, _)| name == "thread_ts") {
        Some((_, root)) => Ts::parse(&root),
        None => message_in_link(link),
    }
}

/// A link ends in a `ts`, or in a `p` and then a `ts` without its point.
pub fn message_in_link(link: &Url) -> Option<Ts> {
    let last = segments(link).pop()?;
    match last.strip_prefix('p') {
        Some(digits) if digits.len() > DECIMALS => number(digits).map(Ts),
        _ => Ts::parse(last),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ts_has_one_spelling_and_tells_its_time() {
        for text in [
            "1712345699.000200",
            "1712345699.0002",
            "1712345699.000200000",
        ] {
            let ts = Ts::parse(text).unwrap();
            assert_eq!(
                (ts.id().as_str(), ts.time()),
                ("1712345699.000200", 1_712_345_699_000)
            );
        }
        assert_eq!(
            Ts::parse("1712345699").unwrap().to_string(),
            "1712345699.000000"
        );
        assert!(Ts::parse("999999999.999999") < Ts::parse("1000000000.000000"));
    }

    #[test]
    fn other_text_is_no_ts() {
        for text in [
            "",
            "17",
            "1.",
            ".1",
            "+1.1",
            "1e9",
            "1.2.3",
            "1.0000001",
            "175928847299117063",
        ] {
            assert_eq!(Ts::parse(text), None, "{text}");
        }
    }
}

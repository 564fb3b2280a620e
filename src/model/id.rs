//! Message ids and session keys.

use std::{fmt, str::FromStr, sync::Arc};

use super::{Platform, ThreadRef, json_as_string, text::quoted, time::Millis};
use crate::error::Error;

const DISCORD_EPOCH: Millis = 1_420_070_400_000;
const NANOS: u64 = 1_000_000_000;
const MAX_KEY_BYTES: usize = 512;

/// A Slack `ts` or a Discord snowflake. Ids of one platform sort in the order of posting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    /// Nanoseconds for a `ts`; the number itself for a snowflake.
    value: u64,
    /// Digits after the point, so that a `ts` prints as it was written. A snowflake has none.
    decimals: u8,
}

impl MessageId {
    pub fn platform(self) -> Platform {
        if self.decimals == 0 {
            Platform::Discord
        } else {
            Platform::Slack
        }
    }

    pub fn time(self) -> Millis {
        match self.platform() {
            Platform::Slack => (self.value / 1_000_000) as Millis,
            Platform::Discord => (self.value >> 22) as Millis + DISCORD_EPOCH,
        }
    }

    /// A Discord id as a number, which is never zero.
    pub fn snowflake(self) -> u64 {
        self.value
    }

    /// Parses an id, and accepts it only if it has this platform's form.
    pub fn on(platform: Platform, text: &str) -> Option<Self> {
        Self::read(text).filter(|id| id.platform() == platform)
    }

    fn read(text: &str) -> Option<Self> {
        let number = |digits: &str| {
            digits
                .bytes()
                .all(|b| b.is_ascii_digit())
                .then(|| digits.parse::<u64>().ok())?
        };
        let Some((seconds, fraction)) = text.split_once('.') else {
            return Some(Self {
                value: number(text).filter(|&value| value > 0)?,
                decimals: 0,
            });
        };
        let decimals = u8::try_from(fraction.len())
            .ok()
            .filter(|&count| count <= 9)?;
        let nanos = number(fraction)? * 10_u64.pow(9 - u32::from(decimals));
        Some(Self {
            value: number(seconds)?.checked_mul(NANOS)?.checked_add(nanos)?,
            decimals,
        })
    }
}

impl FromStr for MessageId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::read(text.trim()).ok_or_else(|| {
            format!(
                "{} is not a message id; use a Slack ts such as 1712345678.000100, or a Discord id",
                quoted(text)
            )
        })
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.decimals == 0 {
            return write!(f, "{}", self.value);
        }
        let fraction = self.value % NANOS / 10_u64.pow(9 - u32::from(self.decimals));
        write!(
            f,
            "{}.{fraction:0width$}",
            self.value / NANOS,
            width = usize::from(self.decimals)
        )
    }
}

json_as_string!(MessageId, "A Slack ts or a Discord message id");

/// The bot's name for a session. It is never used in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(Arc<str>);

impl SessionKey {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The error for a key that has no session.
    pub fn unknown(&self) -> Error {
        Error::not_found(format!(
            "there is no session {}; sessions.list shows the keys",
            quoted(self.as_str())
        ))
    }

    pub fn default_for(thread: &ThreadRef) -> Self {
        Self(thread.to_string().into())
    }
}

impl FromStr for SessionKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.len() {
            1..=MAX_KEY_BYTES => Ok(Self(text.into())),
            bytes => Err(format!(
                "a session key has 1 to {MAX_KEY_BYTES} bytes, and this one has {bytes}"
            )),
        }
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

json_as_string!(
    SessionKey,
    "Any text of up to 512 bytes; by default the thread's name"
);

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> MessageId {
        text.parse().unwrap()
    }

    #[test]
    fn ids_print_as_written_and_sort_as_numbers() {
        for text in ["1712345678.000100", "12.5", "1234567890123456789"] {
            assert_eq!(id(text).to_string(), text);
        }
        assert!(id("999999999999999999") < id("1000000000000000000"));
        assert!(id("999999999.999999") < id("1000000000.000000"));
    }

    #[test]
    fn an_id_tells_its_time() {
        assert_eq!(id("1712345699.000200").time(), 1_712_345_699_000);
        assert_eq!(id("175928847299117063").time(), 1_462_015_105_796);
    }

    #[test]
    fn other_text_is_no_id() {
        for text in [
            "",
            "0",
            "1.",
            ".1",
            "+1",
            "1e9",
            "1.2.3",
            "99999999999999999999",
            "99999999999.000001",
        ] {
            assert!(text.parse::<MessageId>().is_err(), "{text}");
        }
    }
}

//! Discord's ids.

use std::{fmt, num::NonZeroU64};

use serde_json::Value;

use crate::core::{MessageId, Position, SortKey, json::Json, time::Millis};

const EPOCH: Millis = 1_420_070_400_000;
/// The bits below a snowflake's time.
pub const TIME_SHIFT: u32 = 22;

/// The id of a message, a channel or a user. Its high bits are the time at which it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Snowflake(pub NonZeroU64);

impl Snowflake {
    pub fn parse(text: &str) -> Option<Self> {
        text.bytes()
            .all(|byte| byte.is_ascii_digit())
            .then(|| text.parse().ok().map(Self))?
    }

    /// Libraries pass ids as numbers too.
    pub fn in_field(object: &Value, key: &str) -> Option<Self> {
        Self::parse(&object.scalar(key)?)
    }

    pub fn id(self) -> MessageId {
        MessageId::new(&self.to_string())
    }

    pub fn order(self) -> SortKey {
        SortKey(self.0.get())
    }

    pub fn time(self) -> Millis {
        time_of(self.order())
    }

    pub fn position(self) -> Position {
        Position {
            order: self.order(),
            time: self.time(),
        }
    }
}

impl fmt::Display for Snowflake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn time_of(order: SortKey) -> Millis {
    (order.0 >> TIME_SHIFT) as Millis + EPOCH
}

pub fn last_order_at(time: Millis) -> SortKey {
    let next_millisecond = time.saturating_sub(EPOCH).max(0).unsigned_abs() + 1;
    SortKey(next_millisecond.saturating_mul(1 << TIME_SHIFT) - 1)
}

/// Where a thread is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container {
    pub guild: Snowflake,
    pub parent: Snowflake,
    /// A stored container that does not say so counts as private, until its thread is read again.
    pub is_public: bool,
}

const PUBLIC: &str = "/public";

impl Container {
    pub fn parse(text: &str) -> Option<Self> {
        let (guild, parent) = text.strip_suffix(PUBLIC).unwrap_or(text).split_once('/')?;
        Some(Self {
            is_public: text.ends_with(PUBLIC),
            guild: Snowflake::parse(guild)?,
            parent: Snowflake::parse(parent)?,
        })
    }
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}/{}{}",
            self.guild,
            self.parent,
            if self.is_public { PUBLIC } else { "" }
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_tells_its_time_and_sorts_as_a_number() {
        let id = Snowflake::parse("175928847299117063").unwrap();
        assert_eq!(id.time(), 1_462_015_105_796);
        assert!(
            last_order_at(id.time() - 1) < id.order() && id.order() <= last_order_at(id.time())
        );
        assert!(Snowflake::parse("999999999999999999") < Snowflake::parse("1000000000000000000"));
    }

    #[test]
    fn other_text_is_no_id() {
        for text in ["", "0", "1.5", "+1", "1e9", "99999999999999999999"] {
            assert_eq!(Snowflake::parse(text), None, "{text}");
        }
    }
}

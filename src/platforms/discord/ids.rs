//! Discord's ids, and what its channel objects say.

use std::{fmt, num::NonZeroU64};

use serde_json::Value;

use crate::core::{MessageId, Position, SortKey, ThreadStats, json::Json, time::Millis};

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
}

impl Container {
    pub fn parse(text: &str) -> Option<Self> {
        let (guild, parent) = text.split_once('/')?;
        Some(Self {
            guild: Snowflake::parse(guild)?,
            parent: Snowflake::parse(parent)?,
        })
    }

    pub fn of(thread: &Value) -> Option<Self> {
        Some(Self {
            guild: Snowflake::in_field(thread, "guild_id")?,
            parent: Snowflake::in_field(thread, "parent_id")?,
        })
    }
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.guild, self.parent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelKind {
    /// A text or announcement channel.
    Text,
    Direct,
    GroupDirect,
    Thread,
    PrivateThread,
    /// A forum or a media channel, which holds only threads.
    Forum,
    Other,
}

impl ChannelKind {
    /// None if the object is not a channel.
    pub fn of(channel: &Value) -> Option<Self> {
        Some(match channel["type"].as_u64()? {
            0 | 5 => Self::Text,
            1 => Self::Direct,
            3 => Self::GroupDirect,
            10 | 11 => Self::Thread,
            12 => Self::PrivateThread,
            15 | 16 => Self::Forum,
            _ => Self::Other,
        })
    }

    pub fn is_thread(self) -> bool {
        matches!(self, Self::Thread | Self::PrivateThread)
    }

    pub fn is_direct(self) -> bool {
        matches!(self, Self::Direct | Self::GroupDirect)
    }
}

pub fn stats_of(channel: &Value) -> ThreadStats {
    let latest = Snowflake::in_field(channel, "last_message_id").map(Snowflake::order);
    ThreadStats {
        latest,
        replies: channel["message_count"].as_u64(),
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

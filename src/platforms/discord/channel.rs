//! What Discord says of a channel, a thread or a DM, as serenity's model reads it.

use serde_json::{Value, json};
use serenity::model::channel::{ChannelType, GuildChannel};

use super::ids::{Container, Snowflake};
use crate::{
    core::{Reason, ReasonCode, ThreadStats},
    platforms::adapter::models::{first_name, model},
};

/// serenity has no name for a media channel yet.
const MEDIA: ChannelType = ChannelType::Unknown(16);

#[derive(Clone)]
pub struct Channel {
    pub id: Option<Snowflake>,
    pub kind: ChannelKind,
    pub name: Option<String>,
    pub guild: Option<Snowflake>,
    /// A thread's channel, or a channel's category.
    pub parent: Option<Snowflake>,
    pub stats: ThreadStats,
}

impl Channel {
    pub fn of(given: &Value) -> Result<Self, Reason> {
        let least = json!({ "id": "1", "name": "", "type": given["type"] });
        let used = ["name", "parent_id", "last_message_id", "message_count"];
        let advice = "the answer is not a Discord channel; check base_url and any proxy";
        let channel: GuildChannel = model(given, least, &used)
            .ok_or_else(|| Reason::new(ReasonCode::Unreadable, advice))?;
        Ok(Self {
            // The model has no way to say that one of these two is missing.
            id: Snowflake::in_field(given, "id"),
            guild: Snowflake::in_field(given, "guild_id"),
            kind: channel.kind.into(),
            name: first_name([Some(channel.name)]),
            parent: channel.parent_id.map(|id| Snowflake(id.into())),
            stats: ThreadStats {
                latest: channel
                    .last_message_id
                    .map(|id| Snowflake(id.into()).order()),
                replies: channel.message_count.map(u64::from),
            },
        })
    }

    /// None if it is no thread.
    pub fn container(&self) -> Option<Container> {
        let (guild, parent) = self.guild.zip(self.parent)?;
        self.kind.is_thread().then_some(Container {
            guild,
            parent,
            is_public: self.kind == ChannelKind::Thread,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelKind {
    /// A text or announcement channel.
    Text,
    /// A voice or stage channel. It has messages, and no threads.
    Voice,
    Direct,
    GroupDirect,
    Thread,
    PrivateThread,
    /// A forum or a media channel, which holds only threads.
    Forum,
    Other,
}

impl From<ChannelType> for ChannelKind {
    fn from(kind: ChannelType) -> Self {
        match kind {
            ChannelType::Text | ChannelType::News => Self::Text,
            ChannelType::Voice | ChannelType::Stage => Self::Voice,
            ChannelType::Private => Self::Direct,
            ChannelType::GroupDm => Self::GroupDirect,
            ChannelType::NewsThread | ChannelType::PublicThread => Self::Thread,
            ChannelType::PrivateThread => Self::PrivateThread,
            ChannelType::Forum | MEDIA => Self::Forum,
            _ => Self::Other,
        }
    }
}

impl ChannelKind {
    pub fn is_thread(self) -> bool {
        matches!(self, Self::Thread | Self::PrivateThread)
    }

    pub fn is_direct(self) -> bool {
        matches!(self, Self::Direct | Self::GroupDirect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_channel_is_read_beside_fields_that_the_sdk_refuses() {
        let given = json!({ "type": 11, "guild_id": "1", "parent_id": 2, "member_count": 900, "message_count": -1, "last_message_id": "9" });
        let thread = Channel::of(&given).unwrap();
        assert_eq!(thread.container(), Container::parse("1/2/public"));
        assert_eq!(
            (thread.stats.latest.unwrap().0, thread.stats.replies),
            (9, None)
        );
        assert_eq!(
            Channel::of(&json!({ "type": 16 })).unwrap().kind,
            ChannelKind::Forum
        );
        assert!(Channel::of(&json!({ "id": "1" })).is_err());
    }
}

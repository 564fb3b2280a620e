//! A message as a transcript holds it and as results give it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::{Content, ContentBlock, MessageId, ThreadRef, is_default, text_of, time::Millis};

/// Which side of the model's conversation a message is on.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Anyone but our bot.
    User,
    /// Our bot.
    Assistant,
}

/// A message that a fetch adopted, or a turn that the bot recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Message", bound = "")]
#[non_exhaustive]
pub struct Message<C = Content> {
    /// Whose side it is on.
    pub role: Role,
    /// Epoch milliseconds.
    pub timestamp: Millis,
    /// Its blocks. A deleted message has none.
    #[schemars(with = "Vec<ContentBlock>")]
    pub content: C,
    /// Which platform message it is. A turn that was recorded without an id has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl<C> Message<C> {
    /// Who wrote it, once a fetch has met it.
    pub fn author(&self) -> Option<&Author> {
        self.origin.as_ref()?.author.as_ref()
    }
}

impl Message {
    /// Its text blocks, a line each.
    pub fn text(&self) -> String {
        text_of(&self.content)
    }
}

/// Ties a message to the platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Origin {
    /// The session's thread.
    pub thread: ThreadRef,
    /// The platform's id.
    pub message_id: MessageId,
    /// True if a fetch found it, false if the bot recorded it.
    pub adopted: bool,
    /// Who wrote it, once a fetch has met it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    /// The message that it answers, where the platform says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MessageId>,
    /// It is no message on the platform, but something that its author did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Interaction>,
    /// Its author has changed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edited: bool,
    /// It is gone from the platform.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: bool,
    /// Only an event has shown it as it stands here, and no read has yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unconfirmed: bool,
}

impl Origin {
    pub(crate) fn recorded(thread: ThreadRef, message_id: MessageId) -> Self {
        Self {
            thread,
            message_id,
            adopted: false,
            author: None,
            reply_to: None,
            action: None,
            unconfirmed: false,
            edited: false,
            deleted: false,
        }
    }
}

/// A click, a command or a reaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Interaction {
    /// Which of them it is.
    pub kind: InteractionKind,
    /// The message that has the button or the reaction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on: Option<MessageId>,
}

/// What someone did. More kinds may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum InteractionKind {
    /// They pressed a button, or chose from a menu.
    Click,
    /// They typed a slash command, which nobody else has seen.
    Command,
    /// They added an emoji to a message.
    Reaction,
}

/// Who wrote a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Author {
    /// The user's id, else the bot's.
    pub id: String,
    /// The name that readers see.
    pub name: String,
    /// A person, our bot or another.
    pub kind: AuthorKind,
    /// As `trusted_users` decides.
    pub trusted: bool,
}

/// A person, our bot or another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AuthorKind {
    /// A person.
    Human,
    /// Our bot.
    #[serde(rename = "self")]
    #[strum(serialize = "self")]
    Ours,
    /// Any other bot, or a webhook.
    Bot,
}

//! What one `turn.begin` offered. With the transcript, it is enough to work that offer out again,
//! so a begin stores nothing, and a commit stores no prompt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{
    AuthorKind, MessageId, Placement, Reason, Seq, SortKey, Status, Unread, is_default,
    state::MessageState, time::Millis,
};

/// A model API's form of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// `messages` of Anthropic's Messages API.
    Anthropic,
    /// `messages` of OpenAI's Chat Completions, which LangChain takes too.
    Openai,
    /// `input` of OpenAI's Responses API, which the Agents SDK takes too.
    OpenaiResponses,
    /// `ModelMessage[]` of the AI SDK.
    AiSdk,
}

/// What is new to the bot about a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    /// The bot has not seen it.
    New,
    /// The bot has seen an earlier version.
    Edited,
    /// The bot has seen it, and it is gone.
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Batch {
    /// The transcript's last entry when the batch was made.
    pub at: Seq,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<MessageId>,
    #[serde(skip_serializing_if = "is_default")]
    pub resend: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub include_family: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub own_posts: bool,
    /// None for a batch id of the first release, which does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<Reading>,
    pub max_chars: usize,
    /// The text block left out every message up to this one, but for the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_through: Option<SortKey>,
    /// The format of the conversation, if one was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// What the conversation left out to fit its budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
    /// How many messages the cut left out. Commits of earlier releases do not record this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<usize>,
    /// The conversation included the model's reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_reasoning: bool,
    /// The batch goes on past the trigger, to the newest message.
    #[serde(skip_serializing_if = "is_default")]
    pub up_to_now: bool,
    /// With `up_to_now`, the message that its turns stand after, unless that is the trigger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<MessageId>,
    /// An earlier turn for its trigger had recorded steps, and was never committed.
    #[serde(skip_serializing_if = "is_default")]
    pub resumed: bool,
}

/// The message that woke the bot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub id: MessageId,
    /// None if neither its id nor the transcript tells its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<SortKey>,
    /// The hash of what the bot's event said, if it passed one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<u64>,
    /// Who wrote it, if only the bot's event says so.
    #[serde(default, rename = "asker", skip_serializing_if = "Option::is_none")]
    pub author: Option<TriggerAuthor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggerAuthor {
    pub id: String,
    pub kind: AuthorKind,
    /// When they wrote it.
    pub time: Millis,
}

/// How the sync before the batch went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unread: Option<Unread>,
}

/// A place in a conversation: a message, or the turns of a commit that follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub order: SortKey,
    /// The entry of that commit, or zero for the message itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: Seq,
}

impl Place {
    pub const START: Self = Self::of(SortKey::START);

    pub const fn of(order: SortKey) -> Self {
        Self {
            order,
            turn: Seq::ZERO,
        }
    }
}

/// Where a conversation starts once it has outgrown its budget. Later turns keep the same cut for
/// as long as they fit, so that the model's prompt cache holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cut {
    /// People's messages and the bot's own turns are kept from here on.
    pub from: Place,
    /// Other bots' messages are kept from here on. It is never before `from`.
    pub bots_from: Place,
    /// Tool results and the text of files are kept from here on. Earlier ones are emptied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details_from: Place,
    /// It made room for a large trigger, so later turns do not keep it.
    #[serde(default, rename = "once", skip_serializing_if = "is_default")]
    pub is_for_one_turn: bool,
}

impl Cut {
    /// Whether the cut leaves out any message, and does not only empty tool results and files.
    pub fn drops_any(&self) -> bool {
        self.bots_from > Place::START
    }
    pub fn keeps(&self, place: Place, is_other_bot: bool) -> bool {
        place
            >= if is_other_bot {
                self.bots_from
            } else {
                self.from
            }
    }
}

impl Batch {
    /// The batch holds only messages that stand before this place.
    pub fn end(&self) -> SortKey {
        let trigger = self.trigger.as_ref().filter(|_| !self.up_to_now);
        trigger
            .and_then(|trigger| trigger.order)
            .unwrap_or(SortKey::END)
    }

    pub fn is_trigger(&self, message: &MessageState) -> bool {
        self.trigger
            .as_ref()
            .is_some_and(|trigger| message.id.as_ref() == Some(&trigger.id))
    }

    /// Whether the message is within the batch's reach, and neither its trigger nor excluded.
    pub fn reaches(&self, message: &MessageState) -> bool {
        let Some(id) = &message.id else { return false };
        message.order < self.end() && !self.is_trigger(message) && !self.exclude.contains(id)
    }

    /// Whether the transcript already held the message when the batch was made.
    pub fn knew_of(&self, message: &MessageState) -> bool {
        message.since.is_some_and(|since| since <= self.at)
    }

    /// Whether the budget left this message out of what the model was to be given.
    pub fn omits(&self, message: &MessageState) -> bool {
        if message.placement == Placement::Root {
            return false;
        }
        if self.format.is_none() {
            return self
                .omitted_through
                .is_some_and(|last| message.order <= last);
        }
        let is_other_bot = message.author_kind == Some(AuthorKind::Bot);
        self.cut
            .is_some_and(|cut| !cut.keeps(Place::of(message.order), is_other_bot))
    }
}

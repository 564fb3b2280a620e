//! What a transcript's lines say. `docs/storage.md` describes the format.
//!
//! Types with a parameter `C` hold content. The fold reads them with the content skipped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Author, Content, Mention, Message, MessageId, Placement, Position, Seq, SessionKey, SortKey,
    ThreadRef,
    batch::{Batch, Format},
    channel_walk::Stretch,
    forwards::Forward,
    is_default,
    time::{self, Millis},
    tools::ToolBlock,
};

pub const FORMAT: u64 = 1;
/// The version of OpenClaw's layout, which ours follows.
const LAYOUT: u32 = 3;

/// The first line of one of our transcripts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "session", rename_all = "camelCase")]
pub struct Header {
    version: u32,
    pub id: String,
    timestamp: String,
    threadmend: u64,
    pub session_key: SessionKey,
    pub thread: ThreadRef,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_session_id: Option<String>,
    /// A reset began this session, even if there was none before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reset: bool,
    /// The reset has noted which messages were answered before it. Resets by earlier releases did
    /// not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_earlier_answers: bool,
    /// Messages up to this one are not adopted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<MessageId>,
    /// The place of `after`, if it was known at the reset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_order: Option<SortKey>,
}

impl Header {
    pub fn new(id: String, session_key: SessionKey, thread: ThreadRef, created: Millis) -> Self {
        Self {
            version: LAYOUT,
            id,
            timestamp: time::iso(created),
            threadmend: FORMAT,
            session_key,
            thread,
            previous_session_id: None,
            reset: false,
            has_earlier_answers: false,
            after: None,
            after_order: None,
        }
    }

    pub fn created(&self) -> Millis {
        time::parse_iso(&self.timestamp).unwrap_or(0)
    }

    /// Why the transcript with this first line must be left alone, if a later release wrote it.
    pub fn newer_format(first_line: &Value) -> Option<String> {
        let format = first_line["threadmend"]
            .as_u64()
            .filter(|&format| format > FORMAT)?;
        Some(format!(
            "it has transcript format {format}, which is newer than this release's {FORMAT}; \
             upgrade threadmend"
        ))
    }
}

/// A line after the header.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry<C = Content> {
    Message {
        message: Message<C>,
        meta: Meta,
        native: Option<Native>,
    },
    Revision {
        revision: Revision<C>,
        meta: Meta,
    },
    Commit(Box<Commit>),
    Progress(Progress),
    Erased(Erased),
    LeftOut(LeftOut),
    Summary(SummaryEntry),
}

/// What the bot's model made of messages that a budget has dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SummaryEntry {
    /// The entry of the summary that this one continues. This one covers those messages too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Seq>,
    /// The further messages that it covers, each by the entry that first held it.
    pub covers: Vec<Seq>,
    /// The model was given them as they stood at this entry.
    pub as_of: Seq,
    pub text: String,
}

impl<C> Entry<C> {
    pub fn meta(&self) -> Option<&Meta> {
        match self {
            Self::Message { meta, .. } | Self::Revision { meta, .. } => Some(meta),
            _ => None,
        }
    }

    /// The messages that it says are gone from the platform.
    pub fn gone(&self) -> &[MessageId] {
        match self {
            Self::Revision { revision, .. } if revision.kind == RevisionKind::Deleted => {
                std::slice::from_ref(&revision.message_id)
            }
            Self::LeftOut(reply) if reply.author.is_none() => {
                std::slice::from_ref(&reply.message_id)
            }
            Self::Progress(progress) => &progress.gone,
            _ => &[],
        }
    }
}

/// Another bot's reply that the admission rule left out. It has nothing of the reply's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeftOut {
    pub message_id: MessageId,
    #[serde(flatten)]
    pub position: Position,
    /// None if the reply has been deleted since an earlier entry noted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
}

/// It stands in the place of a line that was erased, or of a message that must not be stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Erased {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<SortKey>,
}

/// What we keep beside a message or a revision, in the line's `threadmend` field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    /// A recorded turn has none if its id does not tell its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<SortKey>,
    #[serde(skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// A hash of what the author wrote. A recorded turn has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<u64>,
    /// A hash of what the platform has added by itself, such as a link preview.
    #[serde(skip_serializing_if = "is_default")]
    pub additions: u64,
    /// A hash of the message as it is shown: its text, and which files it has.
    #[serde(skip_serializing_if = "is_default")]
    pub text: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edited_at: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub fetched_at: Millis,
    #[serde(rename = "mentionsBot", skip_serializing_if = "is_default")]
    pub addresses_bot: bool,
    /// How much a later fetch could still fill in: files and names.
    #[serde(rename = "gaps", skip_serializing_if = "is_default")]
    pub missing_parts: u16,
    /// One of its files has yet to be downloaded.
    #[serde(skip_serializing_if = "is_default")]
    pub awaits_download: bool,
    /// One of its downloads has met a fault that may pass.
    #[serde(skip_serializing_if = "is_default")]
    pub retries_download: bool,
    /// Only an event has said this. The next read confirms or corrects it.
    #[serde(skip_serializing_if = "is_default")]
    pub unconfirmed: bool,
    /// Downloads, by the platform's file id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, StoredFile>,
    /// The start of the message that this one replies to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<Box<Quote>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mentions: Vec<Mention>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forwards: Vec<Forward>,
    /// The line counts only once the commit entry that closes its group is there.
    #[serde(skip_serializing_if = "is_default")]
    pub in_commit: bool,
    /// A recorded turn that holds the results of tool calls.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_results: bool,
    /// A recorded turn's calls and results. They are not stored, but read from its content.
    #[serde(skip)]
    pub tools: Vec<ToolBlock>,
}

impl Meta {
    /// What a file that awaits its download adds to `missing_parts`. A failed download adds only 1,
    /// so a failure also lowers the count and is written down.
    pub const PARTS_OF_A_WANTED_FILE: u16 = 2;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    pub path: String,
    pub size: u64,
}

/// The start of a message that another replies to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    pub author: Author,
    pub text: String,
    /// When that message was posted.
    #[serde(default)]
    pub time: Millis,
}

impl Quote {
    pub const MAX_CHARS: usize = 200;
}

/// A turn exactly as a model's API has it. It is stored only if the blocks cannot give it back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Native {
    pub format: Format,
    pub message: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RevisionKind {
    Edited,
    Deleted,
    Restored,
    /// A file, a name, an author, a quotation or a preview was filled in. The message itself did
    /// not change.
    Completed,
}

/// A message's whole new state on the platform, so that only the newest revision needs reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision<C = Content> {
    pub message_id: MessageId,
    pub kind: RevisionKind,
    /// The author has changed it since the transcript first held it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewritten: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MessageId>,
    pub content: C,
}

/// Closes a commit, and says what the bot knows from then on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Commit {
    /// Messages that a batch told or counted as omitted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub carried: Vec<MessageId>,
    /// Those of `carried` that were only counted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<MessageId>,
    /// The batch gave `carried` as they stood at this entry. Without it, as they stand now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Seq>,
    /// Messages that the bot has by itself: the trigger, and those named in `seen`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_through: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_through_order: Option<SortKey>,
    /// Messages that it answers besides its trigger and those that it names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answered: Vec<MessageId>,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: CommitKind,
    /// How far the turn had come. Only a turn that has used `turn.record` or been refreshed has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<TurnStage>,
    /// Messages of which the bot has an older version.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outdated: Vec<MessageId>,
    /// Hashes by which a repeat of this commit is known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<u64>,
    /// The batch that it acknowledges.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    /// Everyone may see the steps of its turns, and not only their asker.
    #[serde(skip_serializing_if = "is_default")]
    pub share: bool,
    /// The bot's own note on the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CommitKind {
    /// `turn.commit`
    #[default]
    Final,
    /// `turn.record` or `turn.refresh`. The turn goes on, and has answered nothing yet.
    Interim,
    /// It brings along the turn that answered a thread's root in the channel's session.
    Inherited,
}

/// How far a running turn has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnStage {
    /// The turn's nonce, which is the same in all of its batches.
    pub turn: u64,
    /// How many batches the turn had before this one.
    pub refreshes: u32,
    /// How many turns this batch has been given to record.
    pub recorded: usize,
}

impl Commit {
    /// Whether the bot runs in OpenClaw, whose own transcript has the messages in `seen`.
    pub fn has_host_store(&self) -> bool {
        self.meta
            .as_ref()
            .and_then(|meta| meta.get("host"))
            .is_some_and(|host| host == "openclaw")
    }
}

/// What a reading learned besides messages. Each field adds to what earlier entries said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// From here on, our own posts are adopted unless a commit names them.
    #[serde(skip_serializing_if = "is_default")]
    pub own_posts: bool,
    /// All that was read of a channel has been read again since `own_posts`.
    #[serde(skip_serializing_if = "is_default")]
    pub own_posts_read: bool,
    /// The lead-in has been read.
    #[serde(skip_serializing_if = "is_default")]
    pub lead_in: bool,
    /// Where the platform keeps the thread, in its adapter's terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// Who our bot is. The turns that it records do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bot: Option<Mention>,
    /// Posts that an earlier session's commits named without recording them, such as placeholders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dismissed: Vec<MessageId>,
    /// What the key's earlier sessions have answered.
    #[serde(skip_serializing_if = "is_default")]
    pub answered: AnsweredBefore,
    /// This entry's `answered` supplies what a reset by an earlier release did not note.
    #[serde(skip_serializing_if = "is_default")]
    pub has_earlier_answers: bool,
    /// Deleted messages that have no line here, and that a reply quotes or a commit names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<MessageId>,
    /// A stretch of a channel that has been read whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<Stretch>,
    /// Messages that the platform has shown, and that get no line of their own for it: the bot's
    /// recorded posts, and ids that mark a place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sighted: Vec<Sighting>,
}

/// The messages that were answered before a reset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AnsweredBefore {
    /// Every message up to this place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<SortKey>,
    /// And these later ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<MessageId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sighting {
    pub message_id: MessageId,
    #[serde(flatten)]
    pub position: Position,
    /// It was asked for by its id, so it need not be one that the conversation lists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_id: bool,
}

impl Progress {
    /// None if every field has its default, so that no empty line is written.
    pub fn into_entry(self) -> Option<Entry> {
        (self != Self::default()).then_some(Entry::Progress(self))
    }
}

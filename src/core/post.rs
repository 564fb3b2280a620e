//! What a fetch gives, in the same terms for every platform.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{MessageId, Position, Reason, SortKey, forwards::Forward, time::Millis};

/// Who posted a message, as the platform tells it.
#[derive(Clone, Debug, Default)]
pub struct Sender {
    pub user: Option<String>,
    /// The bot, webhook or application that it posted through.
    pub bot: Option<String>,
    /// The application of that bot, where the two have different ids.
    pub app: Option<String>,
    pub name: String,
    /// The platform marks the message as a bot's.
    pub marked_bot: bool,
    pub ours: bool,
}

impl Sender {
    pub fn id(&self) -> &str {
        self.user
            .as_deref()
            .or(self.bot.as_deref())
            .unwrap_or("unknown")
    }
}

/// A person whom a message mentions. Its text has only the name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mention {
    pub id: String,
    pub name: String,
}

/// How a message stands to its thread. It decides whose messages are admitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Placement {
    /// The message that the thread grew from.
    Root,
    /// A message of the thread's channel from before the root.
    LeadIn,
    /// A channel's message that replies to nothing.
    TopLevel,
    /// Any message below one of those.
    #[default]
    Reply,
}

/// How the platform's listing of the thread accounts for a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Accounting {
    /// It is listed, and is part of the count of replies.
    Counted,
    /// It is listed, but not counted.
    Uncounted,
    /// It came from outside the listing.
    Unlisted,
}

/// A fetched message.
#[derive(Clone, Debug)]
pub struct Post {
    pub id: MessageId,
    pub order: SortKey,
    pub time: Millis,
    pub placement: Placement,
    pub listing: Accounting,
    pub sender: Sender,
    /// What a reader sees, as Markdown.
    pub text: String,
    pub files: Vec<FileRef>,
    pub mentions: Vec<Mention>,
    /// The messages that it forwards, if the platform names their authors.
    pub forwards: Vec<Forward>,
    /// A hash of what the author wrote. Names, link previews and signed URLs do not move it.
    pub source: u64,
    /// A hash of what the platform adds by itself after the post: previews, a clip's transcript, a
    /// poll's result. It is 0 if there is none.
    pub additions: u64,
    /// When it was last edited. It only ever rises for one message, so it tells an older version
    /// from a newer one.
    pub edited_at: Option<Millis>,
    /// When the edit was made, where `edited_at` does not tell that.
    pub edit_date: Option<Millis>,
    pub reply_to: Option<MessageId>,
    /// The message that `reply_to` names, if the platform sent it along.
    pub answered: Option<Box<Post>>,
    /// It mentions our bot, or is in a direct conversation with it.
    pub addresses_bot: bool,
    /// A join, pin, rename or other notice.
    pub system: bool,
    /// A notice that stands where a deleted message stood.
    pub tombstone: bool,
    /// Some of it has the wrong shape.
    pub damaged: bool,
    /// Set if a name could not be looked up, so that an id stands in its place. It is the message's
    /// raw JSON, which is read again once the name is known.
    pub unnamed: Option<Box<RawValue>>,
}

impl Post {
    pub fn blank(id: MessageId, position: Position) -> Self {
        Self {
            id,
            order: position.order,
            time: position.time,
            placement: Placement::Reply,
            listing: Accounting::Counted,
            sender: Sender::default(),
            text: String::new(),
            files: Vec::new(),
            mentions: Vec::new(),
            forwards: Vec::new(),
            source: 0,
            additions: 0,
            edited_at: None,
            edit_date: None,
            reply_to: None,
            answered: None,
            addresses_bot: false,
            system: false,
            tombstone: false,
            damaged: false,
            unnamed: None,
        }
    }

    pub fn position(&self) -> Position {
        Position {
            order: self.order,
            time: self.time,
        }
    }

    /// Whether the platform dates an edit of it after this time.
    pub fn was_edited_after(&self, time: Millis) -> bool {
        self.edit_date
            .or(self.edited_at)
            .is_some_and(|date| date > time)
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.files.is_empty()
    }

    /// Whether our bot said something with it.
    pub fn is_our_post(&self) -> bool {
        self.sender.ours && !self.system
    }
}

/// A file that a message carries.
#[derive(Clone, Debug)]
pub struct FileRef {
    pub id: String,
    pub name: String,
    pub media_type: String,
    /// As declared, which may be untrue.
    pub size: Option<u64>,
    /// Where to fetch it, or why there is nothing to fetch.
    pub url: Result<String, &'static str>,
    pub needs_token: bool,
}

/// The platform's own account of a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStats {
    /// Its newest message.
    pub latest: Option<SortKey>,
    pub replies: Option<u64>,
}

/// One answer to a request for messages. A failure is never an empty page.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// In any order. A post may also be on another page.
    pub posts: Vec<Post>,
    /// The token for the next page. There is none when the requested range is exhausted.
    pub next: Option<String>,
    pub stats: Option<ThreadStats>,
    /// Something on this page could not be read, so the walk cannot be complete.
    pub defect: Option<Reason>,
    /// The platform lists the root, so a full walk that does not meet it is incomplete.
    pub promises_root: bool,
    /// The platform says that it hides some messages, so none may be taken for deleted.
    pub hides_messages: bool,
    /// The messages as the platform sent them, for `threadmend record`.
    pub raw_messages: Vec<Box<RawValue>>,
}

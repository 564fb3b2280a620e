//! The lines of a transcript. `docs/storage.md` describes the format.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    error::{Error, Result},
    model::{
        Author, Message, MessageId, SessionKey, ThreadRef, is_default,
        json::mend_escapes,
        time::{self, Millis},
    },
};

pub const FORMAT: u64 = 1;
const REVISION: &str = "threadmend.revision";
const COMMIT: &str = "threadmend.commit";

/// The first line of one of our transcripts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "session", rename_all = "camelCase")]
pub struct Header {
    /// The version of OpenClaw's layout.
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
    /// Messages up to this one are not adopted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<MessageId>,
}

impl Header {
    pub fn new(session_key: SessionKey, thread: ThreadRef, created: Millis) -> Self {
        Self {
            version: 3,
            id: uuid::Uuid::new_v4().to_string(),
            timestamp: time::iso(created),
            threadmend: FORMAT,
            session_key,
            thread,
            previous_session_id: None,
            reset: false,
            after: None,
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
            "it has transcript format {format}, which is newer than this release's {FORMAT}; upgrade threadmend"
        ))
    }
}

/// What we keep beside a message, in the line's `threadmend` field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Note {
    /// A hash of what the author wrote. A recorded turn has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<u64>,
    /// A hash of how it reads.
    #[serde(skip_serializing_if = "is_default")]
    pub text: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edited_at: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub fetched_at: Millis,
    #[serde(skip_serializing_if = "is_default")]
    pub mentions_bot: bool,
    /// How much a later fetch could still fill in: files and names.
    #[serde(skip_serializing_if = "is_default")]
    pub gaps: u16,
    /// Downloads, by the platform's file id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, StoredFile>,
    /// The line counts only once the commit entry that closes its group is there.
    #[serde(skip_serializing_if = "is_default")]
    pub in_commit: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    pub path: String,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RevisionKind {
    Edited,
    Deleted,
    Restored,
    /// Files or names were filled in. The message itself did not change.
    Completed,
}

/// A message's whole new state, so that only the newest revision needs reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub message_id: MessageId,
    pub kind: RevisionKind,
    /// The author has changed it since the transcript first held it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewritten: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    pub content: Vec<Value>,
}

impl Revision {
    pub fn apply(self, message: &mut Message) {
        let Some(origin) = &mut message.origin else {
            return;
        };
        origin.deleted = self.kind == RevisionKind::Deleted;
        origin.edited |= self.rewritten;
        if origin.adopted && self.author.is_some() {
            origin.author = self.author;
        }
        // What the bot recorded gives way only to what the author did.
        if origin.adopted || origin.deleted || self.rewritten {
            message.content = self.content;
        }
    }
}

/// Closes a commit, and says what the bot knows from then on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Commit {
    /// Messages that a batch carried or counted as omitted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub carried: Vec<MessageId>,
    /// Messages that the bot has by itself: the trigger, and those named in `seen`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_through: Option<MessageId>,
    /// Messages that changed after the bot got them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outdated: Vec<MessageId>,
    /// Hashes by which a repeat of this commit is known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Message(Message, Note),
    Revision(Revision, Note),
    Commit(Commit),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Written<'a, D> {
    Message {
        #[serde(flatten)]
        place: Place<'a>,
        message: &'a Message,
        threadmend: &'a Note,
    },
    #[serde(rename_all = "camelCase")]
    Custom {
        #[serde(flatten)]
        place: Place<'a>,
        custom_type: &'static str,
        data: D,
        #[serde(skip_serializing_if = "Option::is_none")]
        threadmend: Option<&'a Note>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Place<'a> {
    id: &'a str,
    parent_id: Option<&'a str>,
    timestamp: String,
}

/// The lines for `entries`, the first of which follows the entry `tip`.
pub fn encode(entries: &[Entry], tip: Option<&str>, now: Millis) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut parent = tip.map(str::to_owned);
    for entry in entries {
        let id = format!("{:016x}", fastrand::u64(..));
        let place = |at| Place {
            id: &id,
            parent_id: parent.as_deref(),
            timestamp: time::iso(at),
        };
        let start = bytes.len();
        match entry {
            Entry::Message(message, threadmend) => {
                let line: Written<()> = Written::Message {
                    place: place(message.timestamp),
                    message,
                    threadmend,
                };
                serde_json::to_writer(&mut bytes, &line)
            }
            Entry::Revision(data, note) => {
                let line = Written::Custom {
                    place: place(now),
                    custom_type: REVISION,
                    data,
                    threadmend: Some(note),
                };
                serde_json::to_writer(&mut bytes, &line)
            }
            Entry::Commit(data) => {
                let line = Written::Custom {
                    place: place(now),
                    custom_type: COMMIT,
                    data,
                    threadmend: None,
                };
                serde_json::to_writer(&mut bytes, &line)
            }
        }
        .map_err(Error::internal)?;
        if bytes.len() - start >= super::lines::MAX_LINE_BYTES {
            return Err(Error::new(
                crate::ErrorCode::TooLarge,
                "a message would take more than 64 MiB; send less",
            ));
        }
        bytes.push(b'\n');
        parent = Some(id);
    }
    Ok(bytes)
}

/// A line of any store, read without its content. Fields whose type varies stay raw.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head<'a> {
    #[serde(rename = "type", borrow, default)]
    pub kind: Cow<'a, str>,
    pub id: Option<&'a RawValue>,
    /// The outer `None` is a line from before entries had parents.
    #[serde(default, deserialize_with = "present")]
    pub parent_id: Option<Option<&'a RawValue>>,
    pub target_id: Option<&'a RawValue>,
    timestamp: Option<&'a RawValue>,
    custom_type: Option<&'a str>,
    pub message: Option<MessageHead<'a>>,
    data: Option<&'a RawValue>,
    threadmend: Option<&'a RawValue>,
}

fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
pub struct MessageHead<'a> {
    #[serde(borrow)]
    pub role: Cow<'a, str>,
    timestamp: Option<&'a RawValue>,
    origin: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OriginHead {
    pub message_id: MessageId,
    pub adopted: bool,
    #[serde(default)]
    pub edited: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionHead {
    pub message_id: MessageId,
    pub kind: RevisionKind,
    #[serde(default)]
    pub rewritten: bool,
}

fn typed<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

impl<'a> Head<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut head: Self = serde_json::from_str(
            str::from_utf8(line)
                .ok()
                .filter(|text| text.starts_with('{'))?,
        )
        .ok()?;
        // One of our messages under another type is damage, and must not count as held.
        if !matches!(&*head.kind, "message" | "")
            && head.message.take().is_some()
            && head.threadmend.is_some()
        {
            return None;
        }
        (!head.kind.is_empty() || head.message.is_some()).then_some(head)
    }

    pub fn time(&self) -> Option<Millis> {
        let read = |raw| typed::<&str>(raw).map_or_else(|| typed(raw), time::parse_iso);
        read(self.timestamp).or_else(|| read(self.message.as_ref()?.timestamp))
    }

    pub fn entry_id(&self) -> Option<String> {
        typed(self.id)
    }

    pub fn note(&self) -> Note {
        typed(self.threadmend).unwrap_or_default()
    }

    pub fn origin(&self) -> Option<OriginHead> {
        typed(self.message.as_ref()?.origin)
    }

    pub fn revision(&self) -> Option<RevisionHead> {
        typed(self.data.filter(|_| self.custom_type == Some(REVISION)))
    }

    pub fn commit(&self) -> Option<Commit> {
        typed(self.data.filter(|_| self.custom_type == Some(COMMIT)))
    }
}

/// The message of a message line.
pub fn message_of<T: serde::de::DeserializeOwned>(line: &[u8]) -> std::io::Result<T> {
    #[derive(Deserialize)]
    struct MessageLine<T> {
        message: T,
    }
    let mended = |_| serde_json::from_str(&mend_escapes(&String::from_utf8_lossy(line)));
    Ok(serde_json::from_slice::<MessageLine<T>>(line)
        .or_else(mended)?
        .message)
}

/// The revision of a revision line.
pub fn revision_of(line: &[u8]) -> std::io::Result<Revision> {
    #[derive(Deserialize)]
    struct RevisionLine {
        data: Revision,
    }
    Ok(serde_json::from_slice::<RevisionLine>(line)?.data)
}

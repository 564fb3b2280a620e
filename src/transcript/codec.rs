//! Entries as lines of JSON, and back.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{MAX_LINE_BYTES, Span};
use crate::{
    core::{
        Message, Origin, Role, Seq,
        entry::{Commit, Entry, Erased, LeftOut, Meta, Native, Progress, Revision, SummaryEntry},
        state::{Line, SessionState},
        time::{self, Millis},
        tool_blocks,
        tools::ToolBlock,
    },
    error::{Error, ErrorCode, Result},
};

const REVISION: &str = "threadmend.revision";
const COMMIT: &str = "threadmend.commit";
pub const ERASED: &str = "threadmend.erased";
const LEFT_OUT: &str = "threadmend.leftOut";
const SUMMARY: &str = "threadmend.summary";
const PROGRESS: &str = "threadmend.progress";

/// Entries as bytes to append.
pub struct Encoded {
    pub bytes: Vec<u8>,
    /// One for each entry. Their spans start at the first of the bytes.
    pub lines: Vec<(Line, Span)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LineOut<'a> {
    r#type: &'static str,
    id: &'a str,
    parent_id: Option<&'a str>,
    seq: Seq,
    timestamp: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    custom_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<DataOut<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threadmend: Option<&'a Meta>,
    #[serde(skip_serializing_if = "Option::is_none")]
    native: Option<&'a Native>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum DataOut<'a> {
    Revision(&'a Revision),
    Commit(&'a Commit),
    Progress(&'a Progress),
    Erased(&'a Erased),
    LeftOut(&'a LeftOut),
    Summary(&'a SummaryEntry),
}

/// The lines for `entries`, to follow the last entry of `state`.
pub fn encode(entries: &[Entry], state: &SessionState, now: Millis) -> Result<Encoded> {
    let mut encoded = Encoded {
        bytes: Vec::new(),
        lines: Vec::with_capacity(entries.len()),
    };
    let mut seq = state.seq();
    for entry in entries {
        seq = seq.next();
        let id = format!("{:016x}", fastrand::u64(..));
        let time = match entry {
            Entry::Message { message, .. } => message.timestamp,
            _ => now,
        };
        let mut line = LineOut {
            r#type: "custom",
            id: &id,
            parent_id: encoded
                .lines
                .last()
                .map_or(state.tip(), |(line, _)| line.id.as_deref()),
            seq,
            timestamp: time::iso(time),
            custom_type: None,
            message: None,
            data: None,
            threadmend: None,
            native: None,
        };
        match entry {
            Entry::Message {
                message,
                meta,
                native,
            } => {
                line.r#type = "message";
                line.message = Some(message);
                line.threadmend = Some(meta);
                line.native = native.as_ref();
            }
            Entry::Revision { revision, meta } => {
                line.custom_type = Some(REVISION);
                line.data = Some(DataOut::Revision(revision));
                line.threadmend = Some(meta);
            }
            Entry::Commit(commit) => {
                line.custom_type = Some(COMMIT);
                line.data = Some(DataOut::Commit(commit));
            }
            Entry::Erased(erased) => {
                line.custom_type = Some(ERASED);
                line.data = Some(DataOut::Erased(erased));
            }
            Entry::LeftOut(reply) => {
                line.custom_type = Some(LEFT_OUT);
                line.data = Some(DataOut::LeftOut(reply));
            }
            Entry::Summary(summary) => {
                line.custom_type = Some(SUMMARY);
                line.data = Some(DataOut::Summary(summary));
            }
            Entry::Progress(progress) => {
                line.custom_type = Some(PROGRESS);
                line.data = Some(DataOut::Progress(progress));
            }
        }

        let start = encoded.bytes.len();
        serde_json::to_writer(&mut encoded.bytes, &line).map_err(Error::unexpected)?;
        encoded.bytes.push(b'\n');
        let len = encoded.bytes.len() - start;
        if len > MAX_LINE_BYTES {
            let advice = "a message would take more than 64 MiB; send less";
            return Err(Error::new(ErrorCode::TooLarge, advice));
        }
        let span = Span {
            offset: start as u64,
            len: len as u32,
        };
        let line = Line {
            number: 0,
            id: Some(id),
            seq: Some(seq),
            time,
        };
        encoded.lines.push((line, span));
    }
    Ok(encoded)
}

/// A line that is whole and has the right shape, without its content.
#[derive(Default)]
pub struct Decoded {
    pub id: Option<String>,
    pub seq: Option<Seq>,
    pub time: Millis,

    /// None for a kind of entry that this release does not know.
    pub entry: Option<Entry<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LineIn<'a> {
    #[serde(borrow, default)]
    r#type: Cow<'a, str>,
    id: Option<String>,
    seq: Option<Seq>,

    #[serde(borrow, default)]
    timestamp: Cow<'a, str>,
    #[serde(borrow, default)]
    custom_type: Cow<'a, str>,
    message: Option<MessageIn<&'a RawValue>>,
    data: Option<&'a RawValue>,
    threadmend: Option<Meta>,
}

#[derive(Deserialize)]
pub(super) struct MessageIn<C> {
    role: Role,
    timestamp: Option<Millis>,
    pub content: C,
    origin: Option<Origin>,
}

impl<C> MessageIn<C> {
    pub fn into_message<T>(self, line_time: Millis, content: T) -> Message<T> {
        let timestamp = self.timestamp.unwrap_or(line_time);
        Message {
            role: self.role,
            timestamp,
            content,
            origin: self.origin,
        }
    }
}

/// The calls and results of a recorded turn. An adopted message has none.
fn tools_in(message: &MessageIn<&RawValue>) -> Vec<ToolBlock> {
    if message.origin.as_ref().is_some_and(|origin| origin.adopted) {
        return Vec::new();
    }
    let blocks: Vec<&RawValue> = serde_json::from_str(message.content.get()).unwrap_or_default();
    tool_blocks(message.role, blocks.into_iter().map(RawValue::get))
}

/// None for a damaged line. Every field that a later read needs is checked here, so a line that is
/// JSON but wrong is skipped like any other damage.
pub fn decode(text: &str) -> Option<Decoded> {
    let line: LineIn = serde_json::from_str(text)
        .ok()
        .filter(|_| text.starts_with('{'))?;
    let message_time = line.message.as_ref().and_then(|message| message.timestamp);
    let time = message_time
        .or_else(|| time::parse_iso(&line.timestamp))
        .unwrap_or(0);
    let data = line.data.map_or("", RawValue::get);

    let entry = match (&*line.r#type, &*line.custom_type) {
        ("message" | "", _) => {
            let message = line.message?;
            Some(Entry::Message {
                meta: Meta {
                    tools: tools_in(&message),
                    ..line.threadmend.unwrap_or_default()
                },
                message: message.into_message(time, IgnoredAny),
                native: None,
            })
        }
        ("custom", REVISION) => Some(Entry::Revision {
            revision: serde_json::from_str(data).ok()?,
            meta: line.threadmend.unwrap_or_default(),
        }),
        ("custom", COMMIT) => Some(Entry::Commit(serde_json::from_str(data).ok()?)),
        ("custom", ERASED) => Some(Entry::Erased(serde_json::from_str(data).ok()?)),
        ("custom", LEFT_OUT) => Some(Entry::LeftOut(serde_json::from_str(data).ok()?)),
        ("custom", SUMMARY) => Some(Entry::Summary(serde_json::from_str(data).ok()?)),
        ("custom", PROGRESS) => Some(Entry::Progress(serde_json::from_str(data).ok()?)),
        // One of our entries under another type is damage, and not a kind that we do not know.
        _ if line.threadmend.is_some() => return None,
        _ => None,
    };
    Some(Decoded {
        id: line.id,
        seq: line.seq,
        time,

        entry,
    })
}

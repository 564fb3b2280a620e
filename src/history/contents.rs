//! An open transcript of either store: where its messages stand, and in what order.

use std::{collections::HashMap, io};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    core::{
        Content, ContentBlock, MessageId, Origin, Role,
        entry::{Header, Span},
        json,
        state::{MessageIndex, MessageState},
        text_of,
        time::Millis,
    },
    openclaw,
    transcript::{Body, Folded, LineSource, Lines, content_blocks, read_message},
};

/// A message of either store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HistoryMessage {
    /// `user` or `assistant`. OpenClaw's store has others too, such as `toolResult`.
    pub role: String,
    /// Epoch milliseconds.
    pub timestamp: Millis,
    /// Its blocks. A deleted message has none.
    #[schemars(with = "Vec<ContentBlock>")]
    pub content: Content,
    /// Which platform message it is, if threadmend knows that.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "our_origin"
    )]
    pub origin: Option<Origin>,
    /// The other fields of a message of OpenClaw's.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// Another program's message may have a field of the same name.
fn our_origin<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Origin>, D::Error> {
    Ok(Origin::deserialize(Value::deserialize(deserializer)?).ok())
}

impl HistoryMessage {
    /// Its text blocks, a line each.
    pub fn text(&self) -> String {
        text_of(&self.content)
    }

    /// Its author's name, or else its role.
    pub(crate) fn speaker(&self) -> &str {
        let author = self
            .origin
            .as_ref()
            .and_then(|origin| origin.author.as_ref());
        author
            .map(|author| author.name.as_str())
            .filter(|name| !name.trim().is_empty())
            .unwrap_or(&self.role)
    }

    /// Its line in the transcript, which `recall.show` adds.
    pub(crate) fn line(&self) -> Option<u32> {
        self.other.get("line")?.as_u64()?.try_into().ok()
    }
}

/// Where one message stands, without its content.
#[derive(Clone, Debug)]
pub struct MessageRef {
    /// The number of the first line that held it.
    pub line: u32,
    /// The line that has its text.
    pub span: Span,
    pub time: Millis,
    /// None for OpenClaw's tool results and the like.
    pub role: Option<Role>,
    pub id: Option<MessageId>,
    pub is_adopted: bool,
    pub is_edited: bool,
    pub is_deleted: bool,
    /// OpenClaw's own transcript has the same message.
    pub is_in_host_store: bool,
    index: Option<MessageIndex>,
}

impl MessageRef {
    fn ours(message: &MessageState) -> Self {
        Self {
            line: message.line,
            span: message.content_line().unwrap_or_default(),
            time: message.time,
            role: Some(message.role),
            id: message.id.clone(),
            is_adopted: message.recorded.is_none(),
            is_edited: message.shows_edit(),
            is_deleted: message.is_deleted(),
            is_in_host_store: message.is_in_host_store && message.recorded.is_none(),
            index: Some(message.index),
        }
    }
}

pub struct Contents {
    body: Body,
    /// None for a transcript of OpenClaw's.
    folded: Option<Folded>,
    /// Every message once, side branches included, in the order of the file.
    pub messages: Vec<MessageRef>,
    /// The conversation as indices into `messages`, cut at each reset event. There is at least one.
    pub parts: Vec<Vec<u32>>,
    damaged_lines: usize,
}

impl Contents {
    /// The first line tells whose format it is.
    pub fn new(body: Body) -> io::Result<Self> {
        let first_line = Lines::new(body.reader()?)
            .next()?
            .and_then(|line| serde_json::from_str::<Value>(&line.text()?).ok());
        if first_line
            .is_some_and(|line| line["type"] == "session" && line.get("threadmend").is_some())
        {
            Self::ours(body)
        } else {
            Self::openclaws(body)
        }
    }

    pub fn ours(body: Body) -> io::Result<Self> {
        let folded = Folded::read(body.reader()?)?;
        let shown = folded.state.shown();
        let numbers: HashMap<MessageIndex, u32> =
            shown.iter().map(|message| message.index).zip(0..).collect();
        let order = folded
            .state
            .history()
            .into_iter()
            .filter_map(|message| numbers.get(&message.index).copied());
        Ok(Self {
            messages: shown.into_iter().map(MessageRef::ours).collect(),
            parts: vec![order.collect()],
            damaged_lines: folded.damaged_lines + usize::from(folded.is_torn),
            folded: Some(folded),
            body,
        })
    }

    fn openclaws(body: Body) -> io::Result<Self> {
        let openclaw::Transcript {
            messages,
            parts,
            damaged_lines,
        } = openclaw::Transcript::read(&body)?;
        let messages = messages.into_iter().map(|line| MessageRef {
            line: line.number,
            span: line.span,
            time: line.time,
            role: line.role,
            id: None,
            is_adopted: false,
            is_edited: false,
            is_deleted: false,
            is_in_host_store: false,
            index: None,
        });
        Ok(Self {
            body,
            folded: None,
            messages: messages.collect(),
            parts,
            damaged_lines,
        })
    }

    /// None for a transcript of OpenClaw's.
    pub fn header(&self) -> Option<&Header> {
        self.folded.as_ref().map(|folded| &folded.header)
    }

    pub fn body(&self) -> &Body {
        &self.body
    }

    pub fn part(&self, number: usize) -> impl Iterator<Item = &MessageRef> {
        self.parts[number]
            .iter()
            .map(|&index| &self.messages[index as usize])
    }

    /// All messages for a reader: ours in the thread's order, and OpenClaw's as they were written.
    pub fn everything(&self) -> Vec<&MessageRef> {
        match self.folded {
            Some(_) => self.part(0).collect(),
            None => self.messages.iter().collect(),
        }
    }

    pub fn damage(&self) -> Option<String> {
        let count = self.damaged_lines;
        (count > 0).then(|| format!("skipped {count} unreadable or half-written line(s)"))
    }

    pub fn read(&self, message: &MessageRef) -> io::Result<HistoryMessage> {
        let Some((folded, index)) = self.folded.as_ref().zip(message.index) else {
            return self.read_openclaws(message);
        };
        let stored = read_message(&self.body, folded.state.at(index))?;
        Ok(HistoryMessage {
            role: stored.role.to_string(),
            timestamp: stored.timestamp,
            content: stored.content,
            origin: stored.origin,
            other: Map::new(),
        })
    }

    fn read_openclaws(&self, message: &MessageRef) -> io::Result<HistoryMessage> {
        #[derive(Deserialize)]
        struct Line {
            message: Map<String, Value>,
        }
        let mut other = json::parse::<Line>(&self.body.line(message.span)?)?.message;
        let mut take = |field| other.shift_remove(field).unwrap_or_default();
        Ok(HistoryMessage {
            role: take("role").as_str().unwrap_or_default().to_owned(),
            timestamp: take("timestamp").as_i64().unwrap_or(message.time),
            content: content_blocks(take("content")),
            origin: None,
            other,
        })
    }
}

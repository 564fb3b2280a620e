//! An open transcript of either store: where its messages stand, and in what order.

use std::{io, sync::Arc};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::HistoryMessage;
use crate::{
    core::{
        Attachment, ContentBlock, MessageId, Role, content_in,
        entry::Header,
        json::{self, Json},
        state::{MessageIndex, MessageState, SessionState},
        time::Millis,
    },
    error::{Error, ErrorCode, Result},
    openclaw::{self, ResetPart},
    transcript::{Body, Entries, Folded, FollowedFold, LineSource, Lines, Span, Spans},
};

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
    /// It is a command, or a turn's step of which nothing was posted.
    pub is_step: bool,
    pub(super) index: Option<MessageIndex>,
}

impl MessageRef {
    fn ours(message: &MessageState, spans: &Spans, is_step: bool) -> Self {
        Self {
            is_step,
            line: message.line,
            span: message
                .content_entry()
                .map(|entry| spans.of(entry))
                .unwrap_or_default(),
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

/// Refuses a page before any of it is read, if it would take too much memory.
pub(super) fn check_page_size(bytes: u64) -> Result<()> {
    const MAX_PAGE_BYTES: u64 = 512 << 20;
    if bytes > MAX_PAGE_BYTES {
        return Err(Error::new(
            ErrorCode::TooLarge,
            "these messages have more than 512 MiB; lower limit, and read them in several pages",
        ));
    }
    Ok(())
}

pub(super) fn describe_damage(lines: usize) -> Option<String> {
    (lines > 0).then(|| format!("skipped {lines} unreadable or half-written line(s)"))
}

/// The fold of one of our transcripts.
enum Fold {
    Once(Folded),
    /// It can take in what the file gains later.
    Growing(FollowedFold),
}

impl Fold {
    fn folded(&self) -> &Folded {
        match self {
            Self::Once(folded) | Self::Growing(FollowedFold { folded, .. }) => folded,
        }
    }
}

/// All that a pass over a transcript finds. It holds no text.
pub struct Outline {
    /// None for a transcript of OpenClaw's.
    fold: Option<Fold>,
    /// Every message once, side branches included, in the order of the file.
    pub messages: Vec<MessageRef>,
    /// The conversation, cut at each reset event. There is at least one.
    pub parts: Vec<ResetPart>,
    /// OpenClaw's lines that the model got beside the messages.
    pub asides: Vec<Span>,
    pub(super) damaged_lines: usize,
}

pub struct Contents {
    pub body: Body,
    pub outline: Arc<Outline>,
}

impl Contents {
    /// The first line tells whose format it is.
    pub fn new(body: Body) -> io::Result<Self> {
        let outline = Arc::new(Outline::of_either(&body, None)?);
        Ok(Self { body, outline })
    }

    pub fn read(&self, message: &MessageRef) -> io::Result<HistoryMessage> {
        self.outline.read(&self.body, message)
    }
}

impl Outline {
    /// `earlier` is an outline of the same file, which may have grown since.
    pub(super) fn of_either(body: &Body, earlier: Option<Self>) -> io::Result<Self> {
        let first_line = Lines::new(body.reader()?)
            .next()?
            .and_then(|line| serde_json::from_str::<Value>(&line.text()?).ok());
        if first_line
            .is_some_and(|line| line["type"] == "session" && line.get("threadmend").is_some())
        {
            Self::ours(body, earlier)
        } else {
            Self::openclaws(body)
        }
    }

    pub(super) fn ours(body: &Body, earlier: Option<Self>) -> io::Result<Self> {
        let known = match earlier.and_then(|earlier| earlier.fold) {
            Some(Fold::Growing(known)) => Some(known),
            _ => None,
        };
        let fold = match body {
            Body::Stored(stored) => Fold::Growing(FollowedFold::of(stored, known)?),
            Body::Memory(_) => Fold::Once(Folded::read(body.reader()?)?),
        };
        let folded = fold.folded();
        let (shown, steps) = (folded.state.shown(), folded.state.unposted_steps());
        let numbers: foldhash::HashMap<MessageIndex, u32> =
            shown.iter().map(|message| message.index).zip(0..).collect();
        let history = folded.state.history();
        let order = history.filter_map(|message| numbers.get(&message.index).copied());
        Ok(Self {
            parts: vec![ResetPart {
                messages: order.collect(),
                ended: None,
            }],
            messages: shown
                .into_iter()
                .map(|message| {
                    MessageRef::ours(message, &folded.spans, steps.contains(&message.index))
                })
                .collect(),
            asides: Vec::new(),
            damaged_lines: folded.damaged_lines + usize::from(folded.is_torn),
            fold: Some(fold),
        })
    }

    fn openclaws(body: &Body) -> io::Result<Self> {
        let openclaw::OpenclawTranscript {
            messages,
            parts,
            asides,
            damaged_lines,
        } = openclaw::OpenclawTranscript::read(body)?;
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
            is_step: false,
            index: None,
        });
        Ok(Self {
            fold: None,
            messages: messages.collect(),
            parts,
            asides,
            damaged_lines,
        })
    }

    /// None for a transcript of OpenClaw's.
    pub fn header(&self) -> Option<&Header> {
        Some(&self.fold.as_ref()?.folded().header)
    }

    /// None for a transcript of OpenClaw's.
    pub fn state(&self) -> Option<&SessionState> {
        Some(&self.fold.as_ref()?.folded().state)
    }

    /// None for a transcript of OpenClaw's.
    pub fn entries<'a>(&'a self, body: &'a Body) -> Option<Entries<'a>> {
        Some(self.fold.as_ref()?.folded().entries(body))
    }

    /// A recorded turn gets its author from a later fetch, and so from another line.
    pub fn author_line(&self, message: &MessageRef) -> Option<Span> {
        let fetched = self.state_of(message)?.fetched_entry()?;
        let span = self.fold.as_ref()?.folded().spans.of(fetched);
        (span != message.span).then_some(span)
    }

    pub fn state_of(&self, message: &MessageRef) -> Option<&MessageState> {
        Some(self.state()?.at(message.index?))
    }

    pub fn part(
        &self,
        number: usize,
    ) -> impl DoubleEndedIterator<Item = &MessageRef> + ExactSizeIterator {
        self.parts[number]
            .messages
            .iter()
            .map(|&index| &self.messages[index as usize])
    }

    /// All messages for a reader: ours in the thread's order, and OpenClaw's as they were written.
    pub fn everything(&self) -> Vec<&MessageRef> {
        match self.fold {
            Some(_) => self.part(0).collect(),
            None => self.messages.iter().collect(),
        }
    }

    /// The first few between a message's line and the next message's.
    pub fn asides_after(&self, message: &MessageRef) -> &[Span] {
        const MOST: usize = 25;
        let next = self
            .messages
            .partition_point(|other| other.line <= message.line);
        let start = if next == 1 { 0 } else { message.span.offset };
        let end = self
            .messages
            .get(next)
            .map_or(u64::MAX, |next| next.span.offset);
        let later = &self.asides[self.asides.partition_point(|aside| aside.offset < start)..];
        &later[..later.partition_point(|aside| aside.offset < end).min(MOST)]
    }

    pub fn damage(&self) -> Option<String> {
        describe_damage(self.damaged_lines)
    }

    pub fn read(&self, body: &Body, message: &MessageRef) -> io::Result<HistoryMessage> {
        match self.entries(body).zip(self.state_of(message)) {
            Some((entries, state)) => entries.message(state).map(HistoryMessage::from),
            None => read_openclaws(body, message),
        }
    }
}

fn read_openclaws(body: &Body, message: &MessageRef) -> io::Result<HistoryMessage> {
    #[derive(Deserialize)]
    struct OpenclawLine {
        message: Map<String, Value>,
    }
    let fields = json::parse::<OpenclawLine>(&body.line(message.span)?)?.message;
    Ok(from_fields(fields, message.time))
}

/// One of [`Outline::asides`], as a message with the role `custom`.
pub fn read_aside(body: &Body, span: Span) -> io::Result<HistoryMessage> {
    let fields: Map<String, Value> = json::parse(&body.line(span)?)?;
    let time = fields
        .get("timestamp")
        .and_then(Value::as_str)
        .and_then(crate::core::time::parse_iso);
    Ok(HistoryMessage {
        role: "custom".into(),
        ..from_fields(fields, time.unwrap_or(0))
    })
}

fn from_fields(mut other: Map<String, Value>, time: Millis) -> HistoryMessage {
    let media = other.get("__openclaw").map(|own| own.list("media"));
    let files: Vec<ContentBlock> = media
        .unwrap_or_default()
        .iter()
        .filter_map(attachment)
        .collect();
    let mut take = |field| other.shift_remove(field).unwrap_or_default();
    HistoryMessage {
        role: take("role").as_str().unwrap_or_default().to_owned(),
        timestamp: take("timestamp").as_i64().unwrap_or(time),
        content: content_in(&take("content").to_string())
            .unwrap_or_default()
            .into_iter()
            .chain(files)
            .collect(),
        origin: None,
        other,
    }
}

/// In the SQLite era, a picture that was sent to OpenClaw is only referred to.
fn attachment(media: &Value) -> Option<ContentBlock> {
    let file = Attachment {
        name: media
            .first(&["url", "path"])?
            .rsplit('/')
            .next()?
            .to_owned(),
        media_type: media.text("contentType").to_owned(),
        size_bytes: media["sizeBytes"].as_u64(),
        path: None,
        unavailable: Some("it is in OpenClaw's media folder".into()),
    };
    Some(ContentBlock::of(&file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_of_more_than_512_mib_is_refused() {
        let page = |lines: u64| check_page_size(lines * (64 << 20));
        assert!(page(8).is_ok());
        assert_eq!(page(9).unwrap_err().code(), ErrorCode::TooLarge);
    }
}

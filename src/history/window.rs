//! The transcripts that one call reads, as one list of messages.

use std::{cell::OnceCell, collections::HashMap, io, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Contents, HistoryMessage, Library, Location, StoreKind,
    contents::{MessageRef, Outline},
    family::FamilyMember,
};
use crate::{
    core::{MessageId, time::Millis},
    error::Result,
    transcript::{Body, Entries},
};

/// One call reads at most this many transcripts.
pub const MAX_TRANSCRIPTS: usize = 32;
const LAST_PART: usize = u32::MAX as usize;

/// A stretch between resets, named so that neither a reset nor a new message changes the name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PartId {
    session_id: String,
    /// Which of that session's transcripts.
    nth: usize,
    /// Which stretch of that transcript. Any larger number means its last.
    part: usize,
}

impl PartId {
    /// The first stretch of the same transcript. One of ours has no other.
    pub fn first_part(&self) -> Self {
        Self {
            part: 0,
            ..self.clone()
        }
    }

    pub fn is_in_same_transcript(&self, other: &Self) -> bool {
        self.session_id == other.session_id && self.nth == other.nth
    }
}

pub struct WindowPart {
    pub id: PartId,
    transcript: usize,
    /// When a reset ended it.
    pub ended: Option<Millis>,
}

#[derive(Default)]
pub struct Window {
    /// Newest first.
    pub transcripts: Vec<Opened>,
    /// Oldest first.
    pub parts: Vec<WindowPart>,
    /// The part before the first.
    pub previous: Option<PartId>,
}

pub struct Opened {
    pub location: Location,
    pub outline: Arc<Outline>,
    body: OnceCell<Body>,
}

impl Opened {
    pub fn new(location: Location, Contents { body, outline }: Contents) -> Self {
        Self {
            location,
            outline,
            body: body.into(),
        }
    }

    /// Reads single entries. It is an error for a transcript of OpenClaw's, which has none.
    pub fn with_entries<T>(&self, read: impl FnOnce(Entries<'_>) -> io::Result<T>) -> Result<T> {
        self.with_body(|body| {
            let entries = self.outline.entries(body);
            read(entries.ok_or(io::ErrorKind::InvalidData)?)
        })
    }

    /// Reads from the file, which is opened again if it was let go.
    pub fn with_body<T>(&self, read: impl FnOnce(&Body) -> io::Result<T>) -> Result<T> {
        let body = match self.body.get() {
            Some(body) => Ok(body),
            None => self
                .location
                .open_lazily()
                .map(|body| self.body.get_or_init(|| body)),
        };
        body.and_then(read)
            .map_err(|error| self.location.unreadable(error))
    }
}

/// A message in one transcript.
#[derive(Clone, Copy)]
pub struct MessageCopy<'a> {
    pub transcript: &'a Opened,
    pub message: &'a MessageRef,
}

pub struct WindowItem<'a> {
    pub part: usize,
    pub first: MessageCopy<'a>,
    /// A later transcript's version, if that knows of a change.
    newest: Option<MessageCopy<'a>>,
}

/// Pairs each transcript with the id of its last part.
pub fn name_all<'a>(
    transcripts: impl Iterator<Item = &'a FamilyMember>,
) -> Vec<(PartId, &'a FamilyMember)> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let name = |transcript: &'a FamilyMember| {
        let count = counts.entry(&transcript.session_id).or_default();
        *count += 1;
        (
            PartId {
                session_id: transcript.session_id.clone(),
                nth: *count,
                part: LAST_PART,
            },
            transcript,
        )
    };
    transcripts.map(name).collect()
}

impl Library {
    /// Reads back from the newest transcript until the window has `size` parts.
    pub(super) fn window(
        &self,
        store: StoreKind,
        mut transcripts: Vec<(PartId, &FamilyMember)>,
        size: usize,
    ) -> Result<Window> {
        let mut window = Window::default();
        while window.parts.len() < size
            && let Some((id, transcript)) = transcripts.pop()
        {
            let location = transcript.location.clone();
            let opened = match self.open(&location, store) {
                // If OpenClaw's database cannot give the newest transcript, skipping it would show
                // an empty conversation.
                Err(error) if window.parts.is_empty() && location.file_name().is_none() => {
                    return Err(error);
                }
                opened => opened,
            };
            let Some(contents) = self.unless_ours(store, &location, opened)? else {
                continue;
            };
            let last = contents.outline.parts.len() - 1;
            for part in (0..=id.part.min(last)).rev() {
                let id = PartId { part, ..id.clone() };
                if window.parts.len() == size {
                    window.previous = Some(id);
                    break;
                }
                let ended = transcript
                    .archival
                    .map(|archival| archival.at)
                    .filter(|_| part == last)
                    .or(contents.outline.parts[part].ended);
                window.parts.push(WindowPart {
                    id,
                    transcript: window.transcripts.len(),
                    ended,
                });
            }
            let mut opened = Opened::new(location, contents);
            // A long family must not hold all of its files open.
            if window.transcripts.len() >= MAX_TRANSCRIPTS {
                opened.body.take();
            }
            window.transcripts.push(opened);
        }
        window.previous = window
            .previous
            .or_else(|| transcripts.pop().map(|(id, _)| id));
        window.parts.reverse();
        Ok(window)
    }
}

impl Window {
    /// The messages in order. A platform message stands once, at its first place.
    pub fn items(&self) -> Vec<WindowItem<'_>> {
        let mut items: Vec<WindowItem> = Vec::new();
        let mut places: HashMap<&MessageId, usize> = HashMap::new();
        for (number, part) in self.parts.iter().enumerate() {
            let transcript = &self.transcripts[part.transcript];
            for message in transcript.outline.part(part.id.part) {
                let version = MessageCopy {
                    transcript,
                    message,
                };
                let id = message.id.as_ref().filter(|_| self.parts.len() > 1);
                let place = id.map_or(items.len(), |id| *places.entry(id).or_insert(items.len()));
                match items.get_mut(place) {
                    Some(item) => item.meet(version),
                    None => items.push(WindowItem {
                        part: number,
                        first: version,
                        newest: None,
                    }),
                }
            }
        }
        items
    }

    /// Where a message stands, or would if it is no longer part of the conversation.
    pub fn find(&self, items: &[WindowItem], part: &PartId, line: u32) -> usize {
        let Some(part) = self.parts.iter().position(|known| known.id == *part) else {
            return 0;
        };
        let place = |item: &WindowItem| (item.part, item.line());
        let exact = items.iter().position(|item| place(item) == (part, line));
        exact
            .or_else(|| items.iter().position(|item| place(item) > (part, line)))
            .unwrap_or(items.len())
    }
}

impl MessageCopy<'_> {
    fn read(self) -> Result<HistoryMessage> {
        self.transcript
            .with_body(|body| self.transcript.outline.read(body, self.message))
    }
}

impl<'a> WindowItem<'a> {
    pub fn alone(first: MessageCopy<'a>) -> Self {
        Self {
            part: 0,
            first,
            newest: None,
        }
    }

    pub fn line(&self) -> u32 {
        self.first.message.line
    }

    fn meet(&mut self, later: MessageCopy<'a>) {
        let is_restored = self.newest.unwrap_or(self.first).message.is_deleted;
        if later.message.is_edited || later.message.is_deleted || is_restored {
            self.newest = Some(later);
        }
    }

    pub fn read(&self) -> Result<HistoryMessage> {
        let mut message = self.first.read()?;
        if let Some(newest) = self.newest {
            message.content = newest.read()?.content;
            if let Some(origin) = &mut message.origin {
                origin.edited = newest.message.is_edited;
                origin.deleted = newest.message.is_deleted;
            }
        }
        Ok(message)
    }
}

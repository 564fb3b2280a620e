//! What recall takes from a transcript: the text of its user and assistant messages, and a summary.

use std::{collections::HashMap, io};

use serde::{Deserialize, Serialize};

use super::prefilter::Prefilter;
use crate::{
    core::{Role, SessionKey, ThreadRef, text::short_hash, time::Millis},
    history::{Contents, Location, Person, Spoken},
    platforms,
    transcript::{LineSource, Span},
};

/// One message that has text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextRecord {
    pub line: u32,
    /// The line with its current text.
    pub span: Span,
    pub time: Millis,
    pub role: Role,
    /// A hash of its platform id, or 0.
    pub id: u64,
    pub text_hash: u64,
    /// Its author's number in [`Summary::people`], from 1. It is 0 if the line names none.
    pub author: u32,
    /// OpenClaw's own transcript has the same message.
    pub is_in_host_store: bool,
    /// It is a command, or a turn's step.
    pub is_step: bool,
}

/// The index holds one for each transcript, and every search reads them all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub turns: usize,
    pub first_at: Millis,
    pub last_at: Millis,
    pub preview: String,
    /// None for a transcript of OpenClaw's.
    pub family: Option<FamilyPlace>,
    pub thread: Option<ThreadRef>,
    /// A hash of the channel that the thread is in. A message's id is unique there.
    pub channel: u64,
    pub key: Option<SessionKey>,
    pub people: Vec<Person>,
    /// The messages that were edited or deleted.
    pub changes: Vec<Correction>,
    /// Some of its messages are in OpenClaw's own transcript too.
    pub has_host_copies: bool,
    pub warning: Option<String>,
    /// The system refused the read, so another try may go differently.
    #[serde(skip)]
    pub is_provisional: bool,
}

/// Where one of our transcripts stands in its family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FamilyPlace {
    pub key_hash: u64,
    pub created: Millis,
}

/// What a message says now, as [`TextRecord`] has it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Correction {
    pub id: u64,
    pub text_hash: u64,
}

pub fn family_hash(key: &str) -> u64 {
    short_hash(key.as_bytes())
}

/// Reads a transcript, and hands each message to `visit` in the order of its lines.
///
/// A message that `prefilter` rules out is only counted, and one for which `is_withdrawn` holds is
/// left out. A file that cannot be read gives an empty summary with a warning.
pub fn digest(
    location: &Location,
    prefilter: Option<&Prefilter>,
    is_withdrawn: impl Fn(&TextRecord) -> bool,
    visit: impl FnMut(TextRecord, &str),
) -> Summary {
    try_digest(location, prefilter, is_withdrawn, visit).unwrap_or_else(|error| Summary {
        warning: Some(format!("skipped a file: {error}")),
        is_provisional: error.raw_os_error().is_some()
            || crate::error::may_pass(&error)
            || matches!(location, Location::Window { .. }),
        ..Summary::default()
    })
}

fn try_digest(
    location: &Location,
    prefilter: Option<&Prefilter>,
    is_withdrawn: impl Fn(&TextRecord) -> bool,
    mut visit: impl FnMut(TextRecord, &str),
) -> io::Result<Summary> {
    let Contents { body, outline } = Contents::new(location.open()?)?;
    let header = outline.header();
    let family = header.map(|header| FamilyPlace {
        key_hash: family_hash(header.session_key.as_str()),
        created: header.created(),
    });
    let mut summary = Summary {
        family,
        thread: header.map(|header| header.thread.clone()),
        key: header.map(|header| header.session_key.clone()),
        channel: header.zip(outline.state()).map_or(0, |(header, state)| {
            short_hash(
                platforms::channel_of(&header.thread, state.container())
                    .as_str()
                    .as_bytes(),
            )
        }),
        warning: outline.damage(),
        ..Summary::default()
    };
    let (mut preview_at, mut numbers) = (Millis::MAX, HashMap::new());
    for message in &outline.messages {
        let Some(role) = message.role else { continue };
        let is_plain =
            !message.is_edited && !message.is_deleted && outline.author_line(message).is_none();
        if let Some(prefilter) = prefilter.filter(|_| is_plain)
            && !prefilter.matches(body.line(message.span)?.as_bytes())
        {
            summary.count(message.time, message.is_in_host_store);
            continue;
        }
        let take = |mut spoken: Spoken| {
            let id = message
                .id
                .as_ref()
                .map_or(0, |id| short_hash(id.as_str().as_bytes()));
            let text_hash = short_hash(spoken.text.as_bytes());
            if message.is_edited || message.is_deleted {
                summary.changes.push(Correction { id, text_hash });
            }
            let number = |author| {
                *numbers.entry(author).or_insert_with_key(|author: &Person| {
                    summary.people.push(author.clone());
                    summary.people.len() as u32
                })
            };
            let record = TextRecord {
                line: message.line,
                span: message.span,
                time: message.time,
                role,
                id,
                text_hash,
                author: spoken.author.take().map_or(0, number),
                is_in_host_store: message.is_in_host_store,
                is_step: message.is_step,
            };
            if message.is_deleted || is_withdrawn(&record) {
                return;
            }
            summary.count(record.time, record.is_in_host_store);
            if spoken.text.is_empty() {
                return;
            }
            // A fetch may adopt an older message after a newer one.
            let is_first =
                summary.preview.is_empty() || (message.is_adopted && record.time < preview_at);
            if role == Role::User && is_first {
                summary.preview = spoken.preview();
                preview_at = record.time;
            }
            visit(record, &spoken.text);
        };
        outline.spoken(&body, message, take)?;
    }
    Ok(summary)
}

impl Summary {
    pub fn author_of(&self, record: &TextRecord) -> Option<&Person> {
        self.people.get(record.author.checked_sub(1)? as usize)
    }

    fn count(&mut self, time: Millis, is_in_host_store: bool) {
        if self.turns == 0 || time < self.first_at {
            self.first_at = time;
        }
        self.last_at = self.last_at.max(time);
        self.turns += 1;
        self.has_host_copies |= is_in_host_store;
    }
}

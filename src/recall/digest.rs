//! What recall takes from a transcript: the text of its user and assistant messages, and a summary.

use std::{borrow::Cow, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    core::{
        Role, ThreadRef,
        entry::Span,
        text::{one_line, prefix, short_hash, shortened},
        text_of,
        time::Millis,
    },
    history::{Contents, Location},
    transcript::LineSource,
};

const PREVIEW_CHARS: usize = 120;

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
    /// OpenClaw's own transcript has the same message.
    pub is_in_host_store: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub turns: usize,
    pub first_at: Millis,
    pub last_at: Millis,
    pub preview: String,
    /// None for a transcript of OpenClaw's.
    pub family: Option<FamilyPlace>,
    pub thread: Option<ThreadRef>,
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
/// A message for which `is_withdrawn` holds is left out. A file that cannot be read gives an empty summary with a warning.
pub fn digest(
    location: &Location,
    is_withdrawn: impl Fn(&TextRecord) -> bool,
    visit: impl FnMut(TextRecord, &str),
) -> Summary {
    try_digest(location, is_withdrawn, visit).unwrap_or_else(|error| Summary {
        warning: Some(format!("skipped a file: {error}")),
        is_provisional: error.raw_os_error().is_some()
            || matches!(location, Location::Window { .. }),
        ..Summary::default()
    })
}

fn try_digest(
    location: &Location,
    is_withdrawn: impl Fn(&TextRecord) -> bool,
    mut visit: impl FnMut(TextRecord, &str),
) -> io::Result<Summary> {
    let contents = Contents::new(location.open()?)?;
    let family = contents.header().map(|header| FamilyPlace {
        key_hash: family_hash(header.session_key.as_str()),
        created: header.created(),
    });
    let mut summary = Summary {
        family,
        thread: contents.header().map(|header| header.thread.clone()),
        warning: contents.damage(),
        ..Summary::default()
    };
    let mut preview_at = Millis::MAX;
    for message in &contents.messages {
        let Some(role) = message.role else { continue };
        let line = if message.is_deleted {
            Cow::Borrowed("")
        } else {
            contents.body().line(message.span)?
        };
        let text = text_in(&line);
        let (id, text_hash) = match &message.id {
            Some(id) => (
                short_hash(id.as_str().as_bytes()),
                short_hash(text.as_bytes()),
            ),
            None => (0, 0),
        };
        if message.is_edited || message.is_deleted {
            summary.changes.push(Correction { id, text_hash });
        }
        let record = TextRecord {
            line: message.line,
            span: message.span,
            time: message.time,
            role,
            id,
            text_hash,
            is_in_host_store: message.is_in_host_store,
        };
        if message.is_deleted || is_withdrawn(&record) {
            continue;
        }
        summary.count(&record);
        if text.is_empty() {
            continue;
        }
        // A fetch may adopt an older message after a newer one.
        let is_first =
            summary.preview.is_empty() || (message.is_adopted && record.time < preview_at);
        if role == Role::User && is_first {
            summary.preview = preview(&text);
            preview_at = record.time;
        }
        visit(record, &text);
    }
    Ok(summary)
}

impl Summary {
    fn count(&mut self, record: &TextRecord) {
        if self.turns == 0 || record.time < self.first_at {
            self.first_at = record.time;
        }
        self.last_at = self.last_at.max(record.time);
        self.turns += 1;
        self.has_host_copies |= record.is_in_host_store;
    }
}

/// The text of a message line or a revision line.
pub fn text_in(line: &str) -> Cow<'_, str> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow)]
        message: Option<Holder<'a>>,
        data: Option<&'a RawValue>,
    }
    #[derive(Deserialize)]
    struct Holder<'a> {
        #[serde(borrow)]
        content: &'a RawValue,
    }
    #[derive(Deserialize)]
    struct Block<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(borrow, default)]
        text: Cow<'a, str>,
    }
    let holder = serde_json::from_str::<Line>(line).ok().and_then(|line| {
        line.message
            .or_else(|| serde_json::from_str(line.data?.get()).ok())
    });
    let Some(content) = holder.map(|holder| holder.content) else {
        return "".into();
    };
    // The usual shape is read in place, without copying images. Anything else takes the slow way.
    if let Ok(blocks) = serde_json::from_str::<Vec<Block>>(content.get()) {
        let texts = blocks
            .into_iter()
            .filter(|block| block.kind == "text")
            .map(|block| block.text);
        return texts
            .reduce(|all, text| (all.into_owned() + "\n" + &text).into())
            .unwrap_or_default();
    }
    match serde_json::from_str(&crate::core::json::mend_escapes(content.get())) {
        Ok(Value::String(text)) => text.into(),
        Ok(Value::Array(blocks)) => text_of(&blocks).into(),
        Ok(block) => text_of(&[block]).into(),
        Err(_) => "".into(),
    }
}

/// Older OpenClaw versions put labelled blocks of JSON before the user's words.
fn preview(mut text: &str) -> String {
    while let Some((label, rest)) = text.trim_start().split_once('\n')
        && (label.starts_with("Conversation info")
            || label.starts_with("Sender")
            || label.contains("(untrusted"))
        && let Some((_, words)) = rest
            .trim_start()
            .strip_prefix("```")
            .and_then(|fenced| fenced.split_once("\n```"))
    {
        text = words;
    }
    shortened(
        &one_line(prefix(text.trim_start(), PREVIEW_CHARS * 8)),
        PREVIEW_CHARS,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_skips_openclaws_envelope() {
        let text = "Conversation info (untrusted metadata):\n```json\n{}\n```\n\nSender:\n```json\n{}\n```\n\nship\nit?";
        assert_eq!(preview(text), "ship it?");
    }
}

//! What recall takes from a transcript: the text of its user and assistant messages, and a summary.

use std::{borrow::Cow, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    history::Location,
    model::{
        Role,
        text::{one_line, prefix, short_hash, shortened},
        text_of,
        time::{self, Millis},
    },
    transcript::{Outline, Span},
};

const PREVIEW_CHARS: usize = 120;

/// One message that has text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Said {
    pub line: u32,
    /// The line with its current text.
    pub span: Span,
    pub time: Millis,
    pub role: Role,
    /// A hash of its platform id, or 0.
    pub id: u64,
    pub text_hash: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub turns: usize,
    pub first_at: Millis,
    pub last_at: Millis,
    pub preview: String,
    /// For our own transcripts: a hash of the key, and when this one began.
    pub family: Option<(u64, Millis)>,
    /// The messages that were edited or deleted, as an id's hash and the hash of what they say now.
    pub changes: Vec<(u64, u64)>,
    pub warning: Option<String>,
}

pub fn family_hash(key: &str) -> u64 {
    short_hash(key.as_bytes())
}

/// Reads a transcript, and hands each message to `visit` in the order of its lines.
///
/// A message for which `is_withdrawn` holds is left out. A file that cannot be read gives an empty summary with a warning.
pub fn digest(
    location: &Location,
    is_withdrawn: impl Fn(&Said) -> bool,
    mut visit: impl FnMut(Said, &str),
) -> Summary {
    let mut read = || -> io::Result<Summary> {
        let body = location.open()?;
        let outline = Outline::read(&body)?;
        let created = outline.header["timestamp"]
            .as_str()
            .and_then(time::parse_iso)
            .unwrap_or(0);
        let key = outline.header["sessionKey"]
            .as_str()
            .filter(|_| outline.header.get("threadmend").is_some());
        let mut summary = Summary {
            family: key.map(|key| (family_hash(key), created)),
            warning: outline.damage(),
            ..Summary::default()
        };
        let mut preview_at = Millis::MAX;
        for (slot, role) in outline
            .slots
            .iter()
            .filter_map(|slot| Some((slot, slot.role?)))
        {
            let line = body.line(slot.content_span())?;
            let text = text_in(&line);
            let id = slot
                .id
                .map_or(0, |id| short_hash(id.to_string().as_bytes()));
            let text_hash = if id == 0 {
                0
            } else {
                short_hash(text.as_bytes())
            };
            summary
                .changes
                .extend((slot.edited || slot.deleted).then_some((id, text_hash)));
            let said = Said {
                line: slot.line,
                span: slot.content_span(),
                time: slot.time,
                role,
                id,
                text_hash,
            };
            if slot.deleted || is_withdrawn(&said) {
                continue;
            }
            summary.first_at = if summary.turns == 0 {
                said.time
            } else {
                summary.first_at.min(said.time)
            };
            (summary.turns, summary.last_at) = (summary.turns + 1, summary.last_at.max(said.time));
            if text.is_empty() {
                continue;
            }
            if role == Role::User
                && (summary.preview.is_empty() || (slot.adopted && said.time < preview_at))
            {
                (summary.preview, preview_at) = (preview(&text), said.time);
            }
            visit(said, &text);
        }
        Ok(summary)
    };
    read().unwrap_or_else(|error| Summary {
        warning: Some(format!("skipped a file: {error}")),
        ..Summary::default()
    })
}

/// The text of a message line or a revision line.
pub fn text_in(line: &[u8]) -> Cow<'_, str> {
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
    let holder = serde_json::from_slice::<Line>(line).ok().and_then(|line| {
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
    match serde_json::from_str(&crate::model::json::mend_escapes(content.get())) {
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

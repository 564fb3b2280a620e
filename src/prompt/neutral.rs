//! A model's message in a form that belongs to no API. Transcripts store it as typed blocks.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::markup::{chars, escape_body};
use crate::core::{ContentBlock, Role, json::Json, text::quoted, text_of_values};

#[derive(Clone, Debug, PartialEq)]
pub struct ModelTurn {
    pub role: Role,
    pub parts: Vec<Part>,
    /// The message exactly as the bot recorded it, if that was in the format that is asked for.
    pub native: Option<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    /// Something that may be a picture. It becomes one, or is left out, once the budget is settled.
    MaybePicture(PictureSource),
    Picture(Picture),
    Call(ToolCall),
    Result(ToolResult),
    /// Only the native message has it, such as a model's reasoning. It counts for the budget.
    Opaque {
        chars: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum PictureSource {
    /// A download, by its hash.
    File(String),
    Base64(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    pub media_type: &'static str,
    pub base64: String,
}

impl Picture {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The JSON of an object, since some APIs take nothing else. It stays text until the budget has
    /// kept it.
    pub arguments: String,
}

impl ToolCall {
    pub fn input(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub id: String,
    /// The tool's name, which one API repeats with the result.
    pub name: String,
    pub text: String,
    pub is_error: bool,
}

pub fn call_block(id: &str, name: &str, input: Value) -> Value {
    json!({ "type": "tool_use", "id": id, "name": name, "input": input })
}

/// For APIs that send a call's arguments as a string. A model may write one that is not JSON.
pub fn parse_arguments(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into())
}

pub fn result_block(id: &str, content: Value) -> Value {
    json!({ "type": "tool_result", "tool_use_id": id, "content": content })
}

/// A picture that an API gives by a URL, which may be a data URL.
pub fn image_block(url: &str) -> Value {
    let inline = url
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"));
    let source = match inline {
        Some((media_type, data)) => {
            json!({ "type": "base64", "media_type": media_type, "data": data })
        }
        None => json!({ "type": "url", "url": url }),
    };
    json!({ "type": "image", "source": source })
}

impl ModelTurn {
    pub fn text(role: Role, text: impl Into<String>) -> Self {
        Self {
            role,
            parts: vec![Part::Text(text.into())],
            native: None,
        }
    }

    /// Reads a recorded turn. Blocks that do not belong on its side are left out.
    pub fn from_blocks(role: Role, blocks: &[ContentBlock]) -> Self {
        Self {
            role,
            parts: blocks
                .iter()
                .filter_map(|block| Part::from_block(role, &block.outline()))
                .collect(),
            native: None,
        }
    }

    pub fn chars(&self) -> usize {
        self.parts.iter().map(Part::chars).sum()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| {
            if let Part::Call(call) = part {
                Some(call)
            } else {
                None
            }
        })
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| {
            if let Part::Result(result) = part {
                Some(result)
            } else {
                None
            }
        })
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| {
            if let Part::Text(text) = part {
                Some(text.as_str())
            } else {
                None
            }
        })
    }
}

impl Part {
    /// What a reader puts between two parts.
    pub const SEPARATOR_CHARS: usize = 2;

    fn from_block(role: Role, block: &Value) -> Option<Self> {
        Some(match (block.text("type"), role) {
            ("text", Role::Assistant) => Self::Text(block.first(&["text"])?.to_owned()),
            ("text", Role::User) => Self::Text(escape_body(block.first(&["text"])?)),
            ("image", Role::User) if block["source"]["data"].is_string() => Self::MaybePicture(
                PictureSource::Base64(block["source"].text("data").to_owned()),
            ),
            ("tool_use", Role::Assistant) => Self::Call(ToolCall {
                id: block.first(&["id"])?.to_owned(),
                name: block.first(&["name"])?.to_owned(),
                arguments: match &block["input"] {
                    input @ Value::Object(_) => input.to_string(),
                    Value::Null => "{}".into(),
                    input => json!({ "input": input }).to_string(),
                },
            }),
            ("tool_result", Role::User) => Self::Result(ToolResult {
                id: block.first(&["tool_use_id"])?.to_owned(),
                name: block.text("name").to_owned(),
                text: result_text(&block["content"]),
                is_error: block.flag("is_error"),
            }),
            _ => Self::Opaque {
                chars: words_in(block),
            },
        })
    }

    /// What it takes of the budget.
    pub fn chars(&self) -> usize {
        Self::SEPARATOR_CHARS
            + match self {
                Self::Text(text) => chars(text),
                Self::Call(call) => chars(&call.name) + chars(&call.arguments),
                Self::Result(result) => chars(&result.text),
                Self::Opaque { chars } => *chars,
                Self::MaybePicture(_) | Self::Picture(_) => 0,
            }
    }
}

/// No API takes an empty text.
fn result_text(content: &Value) -> String {
    let text = match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => text_of_values(blocks),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    if text.trim().is_empty() {
        "[no text]".into()
    } else {
        text
    }
}

/// The characters that a model would read in a block of a kind that we do not know.
fn words_in(value: &Value) -> usize {
    const NOT_WORDS: [&str; 7] = [
        "type",
        "id",
        "data",
        "url",
        "signature",
        "encrypted_content",
        "file_data",
    ];
    match value {
        Value::String(text) => chars(text),
        Value::Array(items) => items.iter().map(words_in).sum(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| !NOT_WORDS.contains(&key.as_str()))
            .map(|(_, field)| words_in(field))
            .sum(),
        _ => 0,
    }
}

/// A turn that a model's API would refuse.
#[derive(Debug)]
pub struct Unpaired {
    pub index: usize,
    pub cause: String,
}

/// Checks that each tool call is followed by its result, with nothing else between.
pub fn check_pairs(turns: &[ModelTurn]) -> Result<(), Unpaired> {
    // The calls that have no result yet, each with its turn.
    let mut open: HashMap<&str, usize> = HashMap::new();
    let mut called = HashSet::new();
    let mut results_have_begun = false;
    let unanswered = |open: &HashMap<&str, usize>| match open
        .iter()
        .min_by_key(|(id, index)| (**index, **id))
    {
        None => Ok(()),
        Some((id, &index)) => Err(Unpaired {
            index,
            cause: format!(
                "the tool call {} has no result right after it; add the result, or leave the call out",
                quoted(id)
            ),
        }),
    };

    for (index, turn) in turns.iter().enumerate() {
        if turn.role == Role::Assistant && std::mem::take(&mut results_have_begun) {
            unanswered(&open)?;
        }
        for call in turn.calls() {
            if !called.insert(&call.id) {
                return Err(Unpaired {
                    index,
                    cause: format!(
                        "the tool call {} stands twice; give each call its own id",
                        quoted(&call.id)
                    ),
                });
            }
            open.insert(&call.id, index);
        }
        for result in turn.results() {
            results_have_begun = true;
            if open.remove(result.id.as_str()).is_none() {
                return Err(Unpaired {
                    index,
                    cause: format!(
                        "the tool result {} has no call before it; commit both together",
                        quoted(&result.id)
                    ),
                });
            }
        }
        if turn.role == Role::User && turn.texts().next().is_some() {
            unanswered(&open)?;
        }
    }
    unanswered(&open)
}

/// Makes the turns of one commit fit for any API. A commit without a format was never checked, and
/// a deletion may have taken half of a pair.
pub fn mend_pairs(turns: &mut [ModelTurn]) {
    let names: HashMap<String, String> = turns
        .iter()
        .flat_map(ModelTurn::calls)
        .map(|call| (call.id.clone(), call.name.clone()))
        .collect();
    if check_pairs(turns).is_err() {
        let answered: HashSet<String> = turns
            .iter()
            .flat_map(ModelTurn::results)
            .map(|result| result.id.clone())
            .collect();
        keep_tools(turns, |id| names.contains_key(id) && answered.contains(id));
    }
    if check_pairs(turns).is_err() {
        keep_tools(turns, |_| false);
    }
    for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
        if let Part::Result(result) = part
            && result.name.is_empty()
        {
            result.name = names.get(&result.id).cloned().unwrap_or_default();
        }
    }
}

/// Drops the other calls and results, and with them the native forms, which would still have them.
pub fn keep_tools(turns: &mut [ModelTurn], is_kept: impl Fn(&str) -> bool) {
    for turn in turns {
        turn.native = None;
        turn.parts.retain(|part| match part {
            Part::Call(ToolCall { id, .. }) | Part::Result(ToolResult { id, .. }) => is_kept(id),
            Part::Opaque { .. } => false,
            _ => true,
        });
    }
}

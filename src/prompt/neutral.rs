//! A model's message in a form that belongs to no API. Transcripts store it as typed blocks.

use serde_json::{Value, json};

use super::markup::chars;
use crate::core::{Role, state::BlockRef, tree_or_text};

#[derive(Clone, Debug)]
pub struct ModelTurn {
    pub role: Role,
    pub parts: Vec<Part>,
    /// The message as the bot recorded it, if that was in the format that is asked for. It is
    /// rendered in place of `parts`, so code that changes a part must set this to None.
    pub native: Option<NativeMessage>,
    /// Whether an assistant's text is commentary or its final answer, in the Responses API's terms.
    pub phase: Option<String>,
}

#[derive(Clone, Debug)]
pub struct NativeMessage {
    pub message: Value,
    /// What it takes of the budget.
    pub chars: usize,
}

#[derive(Clone, Debug)]
pub enum Part {
    Text(String),
    /// An element or a fixed line. Neighbours of this kind become one block.
    Markup(String),
    Picture(Picture),
    Call(ToolCall),
    Result(ToolResult),
}

#[derive(Clone, Debug)]
pub enum Picture {
    /// A file that may be a picture. It becomes inline, or is only named, once the budget is
    /// settled.
    Wanted(PictureSource),
    Inline(InlinePicture),
}

#[derive(Clone, Debug)]
pub enum PictureSource {
    /// A downloaded file, by its hash.
    Download(String),
    /// A block of a stored turn, or an item of the tool result in that block.
    Block {
        block: BlockRef,
        item: Option<usize>,
    },
}

#[derive(Clone, Debug)]
pub struct InlinePicture {
    pub media_type: &'static str,
    pub base64: String,
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The JSON of an object, since some APIs take nothing else. It stays text until the budget has
    /// kept it.
    pub arguments: String,
}

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub id: String,
    /// The tool's name, which one API repeats with the result.
    pub name: String,
    pub text: String,
    pub pictures: Vec<Picture>,
    pub is_error: bool,
}

impl Picture {
    pub fn inline(&self) -> Option<&InlinePicture> {
        match self {
            Self::Inline(picture) => Some(picture),
            Self::Wanted(_) => None,
        }
    }
}

impl InlinePicture {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl ToolCall {
    pub fn input(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_else(|_| json!({}))
    }
}

impl ToolResult {
    pub fn inline_pictures(&self) -> impl Iterator<Item = &InlinePicture> {
        self.pictures.iter().filter_map(Picture::inline)
    }
}

pub fn call_block(id: &str, name: &str, input: Value) -> Value {
    json!({ "type": "tool_use", "id": id, "name": name, "input": input })
}

/// For APIs that send a call's arguments as a string. A model may write one that is not JSON.
pub fn call_block_of_text(id: &str, name: &str, arguments: &str) -> Value {
    call_block(id, name, tree_or_text(arguments))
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
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self {
            role,
            parts,
            native: None,
            phase: None,
        }
    }

    pub fn answer(text: String) -> Self {
        Self::new(Role::Assistant, vec![Part::Text(text)])
    }

    /// An element or a fixed line, on the user's side.
    pub fn markup(text: impl Into<String>) -> Self {
        Self::new(Role::User, vec![Part::Markup(text.into())])
    }

    pub fn chars(&self) -> usize {
        let of_parts = self.parts.iter().map(Part::chars).sum();
        let of_native = self.native.as_ref().map_or(0, |native| native.chars);
        of_native.max(of_parts)
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.native.is_none()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }

    /// The ids of its calls and results, in order.
    pub fn tool_ids_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.parts.iter_mut().filter_map(|part| match part {
            Part::Call(ToolCall { id, .. }) | Part::Result(ToolResult { id, .. }) => Some(id),
            _ => None,
        })
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) | Part::Markup(text) => Some(&**text),
            _ => None,
        })
    }

    /// Its own pictures and those of its results, in order.
    pub fn pictures_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Picture> {
        self.parts.iter_mut().flat_map(|part| match part {
            Part::Picture(picture) => std::slice::from_mut(picture),
            Part::Result(result) => &mut result.pictures[..],
            _ => &mut [],
        })
    }
}

impl NativeMessage {
    pub fn new(message: Value) -> Self {
        Self {
            chars: Part::SEPARATOR_CHARS + words_in(&message),
            message,
        }
    }
}

impl Part {
    /// What a reader puts between two parts.
    pub const SEPARATOR_CHARS: usize = 2;

    pub fn is_tool(&self) -> bool {
        matches!(self, Self::Call(_) | Self::Result(_))
    }

    /// What it takes of the budget.
    pub fn chars(&self) -> usize {
        Self::SEPARATOR_CHARS
            + match self {
                Self::Text(text) | Self::Markup(text) => chars(text),
                Self::Call(call) => chars(&call.name) + chars(&call.arguments),
                Self::Result(result) => chars(&result.text),
                Self::Picture(_) => 0,
            }
    }
}

/// The characters that a model reads in a message of any API.
fn words_in(value: &Value) -> usize {
    const NOT_WORDS: [&str; 8] = [
        "role",
        "type",
        "id",
        "call_id",
        "tool_call_id",
        "tool_use_id",
        "toolCallId",
        "signature",
    ];
    let of_field = |(key, field): (&String, &Value)| match key.as_str() {
        key if NOT_WORDS.contains(&key) => 0,
        // A tool's own JSON is read whole, with its keys and numbers.
        "input" | "value" if !field.is_string() => chars(&field.to_string()),
        _ => words_in(field),
    };
    match value {
        Value::String(text) => chars(text),
        Value::Array(items) => items
            .iter()
            .map(|item| words_in(item) + Part::SEPARATOR_CHARS)
            .sum(),
        Value::Object(fields) => fields.iter().map(of_field).sum(),
        _ => 0,
    }
}

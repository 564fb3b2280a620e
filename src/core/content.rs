//! A message's blocks.
//!
//! A block stays JSON text, because what a bot records is kept exactly, and because a tree of small
//! objects takes fifty times the memory of its text.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

use super::json;

/// A block with more JSON values than this is never made into a tree whole.
const MOST_VALUES_IN_OUTLINE: usize = 50_000;

pub type Content = Vec<ContentBlock>;

/// One block of a message, as JSON. A bot may record blocks of any type, and they are kept exactly.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ContentBlock(Box<RawValue>);

/// The fields that every reader of a block needs.
#[derive(Default, Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    text: Option<&'a RawValue>,
}

/// The fields that a model's conversation is made from.
#[derive(Default, Deserialize)]
struct ModelFields<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    tool_use_id: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    is_error: Option<&'a RawValue>,
}

fn string(raw: Option<&RawValue>) -> Option<String> {
    serde_json::from_str(raw?.get()).ok()
}

impl ContentBlock {
    /// `block` must be a type whose JSON can always be written.
    pub(crate) fn of(block: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(block).unwrap_or_default())
    }

    pub(crate) fn of_text(text: &str) -> Self {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "text")]
        struct Text<'a> {
            text: &'a str,
        }
        Self::of(&Text { text })
    }

    /// Its JSON text.
    pub fn json(&self) -> &str {
        self.0.get()
    }

    fn head(&self) -> Head<'_> {
        let is_object = self.json().starts_with('{');
        serde_json::from_str(self.json())
            .ok()
            .filter(|_| is_object)
            .unwrap_or_default()
    }

    /// Its `type`, such as `text`, `attachment` or `tool_use`.
    pub fn kind(&self) -> Option<String> {
        string(self.head().r#type)
    }

    pub(crate) fn is(&self, kind: &str) -> bool {
        self.kind().is_some_and(|own| own == kind)
    }

    /// The text of a text block.
    pub fn text(&self) -> Option<String> {
        let head = self.head();
        string(head.r#type).filter(|kind| kind == "text")?;
        string(head.text)
    }

    /// The block as a tree. Of a huge one it has only what a model is given, with any huge field
    /// as its JSON text.
    pub(crate) fn outline(&self) -> Value {
        let is_huge = |json| json::has_more_values(json, MOST_VALUES_IN_OUTLINE);
        if !is_huge(self.json()) {
            return serde_json::from_str(self.json()).unwrap_or_default();
        }
        let Head { r#type, text } = self.head();
        let ModelFields {
            id,
            name,
            input,
            tool_use_id,
            content,
            is_error,
        } = serde_json::from_str(self.json()).unwrap_or_default();
        let fields = [
            ("type", r#type),
            ("text", text),
            ("id", id),
            ("name", name),
            ("input", input),
            ("tool_use_id", tool_use_id),
            ("content", content),
            ("is_error", is_error),
        ];
        let mut outline = Map::new();
        for (key, raw) in fields {
            let value = match raw.map(RawValue::get) {
                None => continue,
                Some(json) if is_huge(json) => json.into(),
                Some(json) => serde_json::from_str(json).unwrap_or_default(),
            };
            outline.insert(key.into(), value);
        }
        outline.into()
    }
}

impl PartialEq for ContentBlock {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

/// Stored content of any shape, as the array that results give.
pub fn content_in(stored: &str) -> serde_json::Result<Content> {
    let json = json::compact(stored)?;
    Ok(match json.as_bytes().first() {
        Some(b'[') => serde_json::from_str(&json)?,
        Some(b'"') => vec![ContentBlock::of_text(&serde_json::from_str::<String>(
            &json,
        )?)],
        _ if json == "null" => Vec::new(),
        _ => vec![ContentBlock(RawValue::from_string(json)?)],
    })
}

/// The text blocks of some content, a line each.
pub fn text_of(content: &[ContentBlock]) -> String {
    let texts: Vec<String> = content.iter().filter_map(ContentBlock::text).collect();
    texts.join("\n")
}

/// [`text_of`], for blocks that are a tree already.
pub fn text_of_values(blocks: &[Value]) -> String {
    let blocks = blocks.iter().filter(|block| block["type"] == "text");
    let texts: Vec<&str> = blocks.filter_map(|block| block["text"].as_str()).collect();
    texts.join("\n")
}

/// The content block of a file. It has either `path` or `unavailable`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "type", rename = "attachment", rename_all = "camelCase", default)]
pub struct Attachment {
    pub name: String,
    pub media_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}

impl Attachment {
    pub fn from_block(block: &ContentBlock) -> Option<Self> {
        if !block.is("attachment") {
            return None;
        }
        serde_json::from_str(block.json()).ok()
    }
}

impl JsonSchema for ContentBlock {
    fn schema_name() -> Cow<'static, str> {
        "ContentBlock".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        AnyBlock::json_schema(generator)
    }
}

/// One block of a message. A bot may record blocks of other types too, and they are kept exactly.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes `Content` in the schemas")]
enum AnyBlock {
    Known(KnownBlock),
    Other {
        r#type: String,
        #[serde(flatten)]
        fields: Map<String, Value>,
    },
}

/// The blocks that threadmend reads.
#[derive(JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(dead_code, reason = "it only describes `Content` in the schemas")]
enum KnownBlock {
    #[schemars(title = "TextBlock")]
    Text { text: String },
    /// A file. It has either `path`, relative to the data folder, or the reason `unavailable`.
    #[schemars(title = "AttachmentBlock")]
    #[serde(rename_all = "camelCase")]
    Attachment {
        name: String,
        media_type: String,
        size_bytes: Option<u64>,
        path: Option<String>,
        unavailable: Option<String>,
    },
    #[schemars(title = "ImageBlock")]
    Image { source: Map<String, Value> },
    #[schemars(title = "ToolUseBlock")]
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    #[schemars(title = "ToolResultBlock")]
    ToolResult {
        tool_use_id: String,
        content: Option<Value>,
        is_error: Option<bool>,
    },
}

//! A message's blocks.
//!
//! A block stays JSON text, because what a bot records is kept exactly, and because a tree of small
//! objects takes fifty times the memory of its text.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

use super::{
    Role,
    json::{self, RawFields},
    tools::{ToolBlock, ToolSide},
};

/// A block with more JSON values than this is never made into a tree whole.
const MOST_VALUES_IN_OUTLINE: usize = 50_000;

/// How many levels stored content may nest. Anything deeper could not be read back from a result
/// that holds it.
const DEEPEST_STORED: usize = 112;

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

/// The fields that tie a tool's call and its result together.
#[derive(Deserialize)]
struct ToolHead<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    tool_use_id: Option<&'a RawValue>,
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

    /// The block as a tree. A field that is huge or nests too deep stays its JSON text.
    pub(crate) fn outline(&self) -> Value {
        if fits_a_tree(self.json()) {
            return serde_json::from_str(self.json()).unwrap_or_default();
        }
        const MODEL_FIELDS: [&str; 8] = [
            "type",
            "text",
            "id",
            "name",
            "input",
            "tool_use_id",
            "content",
            "is_error",
        ];
        let mut fields: RawFields = serde_json::from_str(self.json()).unwrap_or_default();
        fields.retain(|key, _| MODEL_FIELDS.contains(&key.as_str()));
        let field = |(key, raw): (String, &RawValue)| (key, tree_or_text(raw.get()));
        Value::Object(fields.into_iter().map(field).collect())
    }

    /// Whether [`Self::outline`] is all of it.
    pub(crate) fn fits_a_tree(&self) -> bool {
        fits_a_tree(self.json())
    }
}

impl PartialEq for ContentBlock {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

fn fits_a_tree(json: &str) -> bool {
    !json::has_more_values(json, MOST_VALUES_IN_OUTLINE)
        && !json::nests_deeper(json, json::MAX_DEPTH)
}

/// JSON as a tree, or as a string if it is broken, huge or nests too deep.
pub fn tree_or_text(json: &str) -> Value {
    let tree = fits_a_tree(json).then(|| json::parse(json).ok());
    tree.flatten().unwrap_or_else(|| json.into())
}

/// The calls among an assistant's blocks, or the results among a user's.
pub fn tool_blocks<'a>(role: Role, blocks: impl Iterator<Item = &'a str>) -> Vec<ToolBlock> {
    let tool_block = |(position, json)| {
        let head: ToolHead = serde_json::from_str(json).ok()?;
        let (side, id) = match (role, string(head.r#type)?.as_str()) {
            (Role::Assistant, "tool_use") => (ToolSide::Call, head.id),
            (Role::User, "tool_result") => (ToolSide::Result, head.tool_use_id),
            _ => return None,
        };
        let id = string(id).filter(|id| !id.trim().is_empty())?;
        Some(ToolBlock { position, side, id })
    };
    blocks.enumerate().filter_map(tool_block).collect()
}

/// Stored blocks, with each field that nests too deep as its JSON text.
fn flattened(stored: &str) -> serde_json::Result<String> {
    let stored = json::mend(stored);
    let mut blocks = Vec::new();
    for block in serde_json::from_str::<Vec<RawFields>>(&stored)? {
        let mut fields = std::collections::BTreeMap::new();
        for (key, raw) in block {
            let field = match json::nests_deeper(raw.get(), DEEPEST_STORED - 2) {
                true => serde_json::value::to_raw_value(raw.get())?,
                false => raw.to_owned(),
            };
            fields.insert(key, field);
        }
        blocks.push(fields);
    }
    serde_json::to_string(&blocks)
}

/// Stored content of any shape, as the array that results give.
pub fn content_in(stored: &str) -> serde_json::Result<Content> {
    let json = match json::nests_deeper(stored, DEEPEST_STORED) {
        true => json::compact(&flattened(stored)?)?,
        false => json::compact(stored)?,
    };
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

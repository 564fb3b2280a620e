//! A message as a transcript holds it and as results give it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{MessageId, ThreadRef, is_default, time::Millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub role: Role,
    pub timestamp: Millis,
    /// Blocks. They stay JSON, because those that a bot records are kept exactly.
    pub content: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub thread: ThreadRef,
    pub message_id: MessageId,
    /// True if a fetch found it, false if the bot recorded it.
    pub adopted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub edited: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: bool,
}

impl Origin {
    pub fn recorded(thread: ThreadRef, message_id: MessageId) -> Self {
        Self {
            thread,
            message_id,
            adopted: false,
            author: None,
            reply_to: None,
            edited: false,
            deleted: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Author {
    pub id: String,
    pub name: String,
    pub kind: AuthorKind,
    pub trusted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuthorKind {
    Human,
    #[serde(rename = "self")]
    Ours,
    Bot,
}

impl AuthorKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Human => "human",
            Self::Ours => "self",
            Self::Bot => "bot",
        }
    }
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
    pub fn from_block(block: &Value) -> Option<Self> {
        (block["type"] == "attachment").then(|| Self::deserialize(block).ok())?
    }
}

pub fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// The text blocks of some content, a line each.
pub fn text_of(content: &[Value]) -> String {
    let texts = content
        .iter()
        .filter(|block| block["type"] == "text")
        .filter_map(|block| block["text"].as_str());
    texts.collect::<Vec<_>>().join("\n")
}

//! What a test has a person do on a replay server.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::stage::SentFile;
use crate::core::{MessageId, ThreadRef};

#[derive(Deserialize)]
pub struct Gesture {
    /// The conversation's name.
    pub thread: String,
    /// The person's id on the platform.
    pub user: String,
    /// For a person whom the recording does not name.
    pub name: Option<String>,
    #[serde(flatten)]
    pub deed: Deed,
}

#[derive(Deserialize)]
#[serde(
    tag = "action",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub enum Deed {
    Post {
        text: String,
        #[serde(default)]
        files: Vec<SentFile>,
        /// Further fields of the platform's own message.
        #[serde(default)]
        fields: Map<String, Value>,
    },
    Edit {
        message_id: MessageId,
        text: String,
    },
    Delete {
        message_id: MessageId,
    },
    /// `button` is its label or its id.
    Click {
        message_id: MessageId,
        button: String,
    },
    Command {
        text: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Performed {
    pub thread: ThreadRef,
    /// A command has none.
    pub message_id: Option<MessageId>,
    /// What the platform would send the bot.
    pub event: Value,
}

/// Why the platform would not have let the person do it.
#[derive(Debug, thiserror::Error)]
pub enum Impossible {
    #[error("the conversation has no such message")]
    NoSuchMessage,
    #[error("only its author can edit a message")]
    NotTheAuthor,
    #[error("the message has no such button; give its label or its id")]
    NoSuchButton,
    #[error("the replay server has no buttons, commands or files on this platform")]
    NotOnThisPlatform,
    #[error("a command's text begins with a slash")]
    NoCommand,
}

/// The first object within `value` that is wanted.
pub fn find_within<'a>(value: &'a Value, is_wanted: &impl Fn(&Value) -> bool) -> Option<&'a Value> {
    match value {
        Value::Object(_) if is_wanted(value) => Some(value),
        Value::Object(fields) => fields
            .values()
            .find_map(|field| find_within(field, is_wanted)),
        Value::Array(items) => items.iter().find_map(|item| find_within(item, is_wanted)),
        _ => None,
    }
}

/// A command's name without its slash, and what follows it.
pub fn split_command(text: &str) -> Result<(&str, &str), Impossible> {
    let typed = text.strip_prefix('/').ok_or(Impossible::NoCommand)?;
    Ok(typed.split_once(' ').unwrap_or((typed, "")))
}

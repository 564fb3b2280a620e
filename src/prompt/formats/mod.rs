//! The models' APIs. Each file reads and writes one API's messages.

mod ai_sdk;
mod anthropic;
mod openai;
mod openai_responses;

use serde_json::{Map, Value, json};

use super::neutral::ModelTurn;
use crate::core::{Role, batch::Format, json::Json, text::quoted};

/// A message of an API as the typed blocks that a transcript stores.
pub struct Parsed {
    pub role: Role,
    pub blocks: Vec<Value>,
}

pub trait ModelApi: Sync {
    /// The error names the cause and the cure.
    fn parse(&self, message: &Value) -> Result<Parsed, String>;

    /// One turn may take several messages, since some APIs give each tool result its own.
    fn render(&self, turn: &ModelTurn) -> Vec<Value>;

    /// Adds a message to its neighbour of the same role.
    fn merge(&self, first: &mut Map<String, Value>, second: Map<String, Value>);
}

pub fn api(format: Format) -> &'static dyn ModelApi {
    match format {
        Format::Anthropic => &anthropic::Anthropic,
        Format::Openai => &openai::ChatCompletions,
        Format::OpenaiResponses => &openai_responses::Responses,
        Format::AiSdk => &ai_sdk::AiSdk,
    }
}

/// The turns as the API's messages, with neighbours of one role merged.
pub fn render(format: Format, turns: Vec<ModelTurn>) -> Vec<Value> {
    let api = api(format);
    let mut messages: Vec<Value> = Vec::new();
    for mut turn in turns {
        let rendered = match turn.native.take() {
            Some(native) => without_empty_text(native).into_iter().collect(),
            None => api.render(&turn),
        };
        for message in rendered {
            let role = message.text("role");
            let neighbour = messages
                .last_mut()
                .filter(|last| matches!(role, "user" | "assistant") && last["role"] == role);
            match (neighbour, message) {
                (Some(Value::Object(first)), Value::Object(second)) => api.merge(first, second),
                (_, message) => messages.push(message),
            }
        }
    }
    messages
}

/// Models write empty text beside their tool calls, and their own APIs then refuse it.
fn without_empty_text(mut message: Value) -> Option<Value> {
    let is_empty =
        |part: &Value| part.text("type").ends_with("text") && part.text("text").trim().is_empty();
    let has_content = match message.get_mut("content") {
        Some(Value::Array(parts)) => {
            parts.retain(|part| !is_empty(part));
            !parts.is_empty()
        }
        Some(Value::String(text)) => !text.trim().is_empty(),
        _ => false,
    };
    let is_speech = matches!(message.text("role"), "user" | "assistant");
    let has_more = !message.list("tool_calls").is_empty() || message["refusal"].is_string();
    (has_content || has_more || !is_speech).then_some(message)
}

/// `allowed` are the API's roles for a turn.
fn role_of<'a>(message: &'a Value, allowed: &[&str]) -> Result<&'a str, String> {
    match message.text("role") {
        role if allowed.contains(&role) => Ok(role),
        role @ ("system" | "developer") => Err(format!(
            "a {role} turn is no part of a conversation; give it to the model at each turn instead"
        )),
        role => Err(format!(
            "role: {} is not one of this format's; use {}, and check `format`",
            quoted(role),
            allowed.join(" or ")
        )),
    }
}

/// Reads content that is a string or an array of parts, each through `convert`.
fn parse_content(
    content: &Value,
    convert: impl Fn(&str, &Value) -> Result<Value, String>,
) -> Result<Vec<Value>, String> {
    match content {
        Value::String(text) => Ok(vec![text_part("text", text)]),
        Value::Array(parts) => {
            let convert = |(index, part): (usize, &Value)| {
                convert(required(part, "type")?, part)
                    .map_err(|cause| format!("content[{index}]: {cause}"))
            };
            parts.iter().enumerate().map(convert).collect()
        }
        _ => Err("content is a string or an array of parts".into()),
    }
}

/// A string that must be there and not be empty.
fn required<'a>(object: &'a Value, key: &str) -> Result<&'a str, String> {
    object.first(&[key]).ok_or_else(|| {
        format!("{key} is missing; pass the message as the model's library gives it")
    })
}

/// A text part of any API as a text block. It may be empty.
fn parse_text(part: &Value) -> Result<Value, String> {
    part["text"]
        .as_str()
        .map(|text| text_part("text", text))
        .ok_or_else(|| "a text part needs its text".into())
}

fn foreign(kind: &str) -> String {
    format!(
        "a part of type {} does not belong there in this format; check `format`",
        quoted(kind)
    )
}

fn text_part(kind: &str, text: &str) -> Value {
    json!({ "type": kind, "text": text })
}

/// Takes a message's content out as parts. A string becomes a part of the type `text_kind`.
fn take_parts(message: &mut Map<String, Value>, text_kind: &str) -> Vec<Value> {
    match message.get_mut("content").map(Value::take) {
        Some(Value::Array(parts)) => parts,
        Some(Value::String(text)) if !text.trim().is_empty() => vec![text_part(text_kind, &text)],
        _ => Vec::new(),
    }
}

/// Joins two messages' parts, and gives them for any further ordering.
fn join_parts<'a>(
    first: &'a mut Map<String, Value>,
    second: &mut Map<String, Value>,
    text_kind: &str,
) -> &'a mut Value {
    let mut parts = take_parts(first, text_kind);
    parts.extend(take_parts(second, text_kind));
    let content = first.entry("content").or_insert(Value::Null);
    *content = parts.into();
    content
}

/// A message of these parts, if there are any. An assistant's one text is a plain string.
fn message(role: Role, parts: Vec<Value>) -> Option<Value> {
    let content = match &parts[..] {
        [] => return None,
        [only] if role == Role::Assistant && only["type"] == "text" => only["text"].clone(),
        _ => parts.into(),
    };
    Some(json!({ "role": role, "content": content }))
}

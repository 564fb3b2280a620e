//! Anthropic's Messages API, whose blocks are also the ones that transcripts store.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{
    Fields, ModelApi, Parsed, clean_content, foreign, join_parts, keep_fields, message,
    parse_content, parse_text, parts_mut, remove_cache_marks, required, role_of, text_part,
};
use crate::{
    core::{Role, json::Json, tools},
    prompt::neutral::{InlinePicture, ModelTurn, Part, ToolResult},
};

pub struct Anthropic;

impl ModelApi for Anthropic {
    fn parse(&self, message: &Value) -> Result<Parsed, String> {
        let role = match role_of(message, &["user", "assistant"])? {
            "user" => Role::User,
            _ => Role::Assistant,
        };
        let mut keys = message.as_object().into_iter().flat_map(Map::keys);
        if let Some(key) = keys.find(|key| !matches!(key.as_str(), "role" | "content")) {
            return Err(format!(
                "the API takes no field {key:?} in a message; pass only its role and content, and check `format`"
            ));
        }
        let check = |kind: &str, block: &Value| {
            match (kind, role) {
                ("text", _) => _ = parse_text(block)?,
                ("tool_use", Role::Assistant) if block["input"].is_object() => {
                    _ = (required(block, "id")?, required(block, "name")?)
                }
                ("tool_use", Role::Assistant) => {
                    return Err("a tool_use block needs an object as its input".into());
                }
                ("tool_result", Role::User) => _ = required(block, "tool_use_id")?,
                ("image", Role::User) => {}
                (
                    "tool_use" | "tool_result" | "image" | "tool-call" | "tool-result"
                    | "image_url" | "input_text" | "output_text",
                    _,
                ) => return Err(foreign(kind)),
                _ => {}
            }
            Ok(block.clone())
        };
        Ok(Parsed::new(
            role,
            &parse_content(&message["content"], check)?,
        ))
    }

    fn clean(&self, mut message: Value, keep_reasoning: bool) -> Option<Value> {
        let server_ids = |key: &str| -> HashSet<String> {
            let blocks = message.list("content").iter();
            let blocks = blocks.filter(|block| is_server_tool(block) && !points_to_a_file(block));
            blocks.filter_map(|block| block.scalar(key)).collect()
        };
        let paired = &server_ids("id") & &server_ids("tool_use_id");
        let has_content = clean_content(&mut message, |block| {
            remove_cache_marks(block);
            match block.text("type") {
                "thinking" | "redacted_thinking" => return keep_reasoning,
                // Citations point to documents by their place in the request that they answered.
                "text" => keep_fields(block, &["type", "text"]),
                "tool_use" => keep_fields(block, &["type", "id", "name", "input"]),
                "tool_result" => {
                    keep_fields(block, &["type", "tool_use_id", "content", "is_error"]);
                    let texts = parts_mut(block).filter(|item| item["type"] == "text");
                    texts.for_each(|text| keep_fields(text, &["type", "text"]));
                }
                // A paused turn may end in a call of the provider's that never got its result.
                _ => {
                    return block
                        .first(&["tool_use_id", "id"])
                        .is_some_and(|id| paired.contains(id));
                }
            }
            true
        });
        has_content.then_some(message)
    }

    fn tool_ids<'m>(&self, message: &'m mut Value) -> Vec<&'m mut Value> {
        let id = |block: &'m mut Value| match block.text("type") {
            "tool_use" => block.get_mut("id"),
            "tool_result" => block.get_mut("tool_use_id"),
            _ => None,
        };
        parts_mut(message).filter_map(id).collect()
    }

    fn takes_id(&self, id: &str) -> bool {
        tools::plain(id) == id
    }

    fn render(&self, turn: &ModelTurn) -> Vec<Value> {
        let block = |part: &Part| match part {
            Part::Text(text) | Part::Markup(text) => Some(text_part("text", text)),
            Part::Picture(picture) => picture.inline().map(image),
            Part::Call(call) => Some(
                json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.input() }),
            ),
            Part::Result(result) => Some(render_result(result)),
        };
        let blocks = turn.parts.iter().filter_map(block).collect();
        message(turn.role, blocks).into_iter().collect()
    }

    fn merge(&self, first: &mut Fields, mut second: Fields) -> Option<Fields> {
        join_parts(first, &mut second, "text");
        None
    }
}

/// Whether it is the call or the result of a tool that the provider runs.
fn is_server_tool(block: &Value) -> bool {
    let kind = block.text("type");
    kind.ends_with("_tool_use") || kind.ends_with("_tool_result")
}

/// A fetched document would escape the limits on files, and a stored file expires.
fn points_to_a_file(block: &Value) -> bool {
    match block {
        Value::Array(items) => items.iter().any(points_to_a_file),
        Value::Object(fields) => {
            fields.contains_key("file_id")
                || fields.get("type").is_some_and(|kind| kind == "base64")
                || fields.values().any(points_to_a_file)
        }
        _ => false,
    }
}

fn image(picture: &InlinePicture) -> Value {
    let source =
        json!({ "type": "base64", "media_type": picture.media_type, "data": picture.base64 });
    json!({ "type": "image", "source": source })
}

fn render_result(result: &ToolResult) -> Value {
    let mut pictures = result.inline_pictures().map(image).peekable();
    let content: Value = match pictures.peek() {
        Some(_) => [text_part("text", &result.text)]
            .into_iter()
            .chain(pictures)
            .collect(),
        None => result.text.as_str().into(),
    };
    let mut block = json!({ "type": "tool_result", "tool_use_id": result.id, "content": content });
    if result.is_error {
        block["is_error"] = true.into();
    }
    block
}

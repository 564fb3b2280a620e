//! Anthropic's Messages API, whose blocks are also the ones that transcripts store.

use serde_json::{Map, Value, json};

use super::{
    ModelApi, Parsed, foreign, join_parts, message, parse_content, parse_text, required, role_of,
    text_part,
};
use crate::{
    core::Role,
    prompt::neutral::{ModelTurn, Part},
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
        Ok(Parsed {
            role,
            blocks: parse_content(&message["content"], check)?,
        })
    }

    fn render(&self, turn: &ModelTurn) -> Vec<Value> {
        let block = |part: &Part| match part {
            Part::Text(text) => Some(text_part("text", text)),
            Part::Picture(picture) => {
                let source = json!({ "type": "base64", "media_type": picture.media_type, "data": picture.base64 });
                Some(json!({ "type": "image", "source": source }))
            }
            Part::Call(call) => Some(
                json!({ "type": "tool_use", "id": safe_id(&call.id), "name": call.name, "input": call.input() }),
            ),
            Part::Result(result) => {
                let mut block = json!({ "type": "tool_result", "tool_use_id": safe_id(&result.id), "content": result.text });
                if result.is_error {
                    block["is_error"] = true.into();
                }
                Some(block)
            }
            Part::MaybePicture(_) | Part::Opaque { .. } => None,
        };
        let mut blocks: Vec<Value> = turn.parts.iter().filter_map(block).collect();
        results_first(&mut blocks);
        message(turn.role, blocks).into_iter().collect()
    }

    fn merge(&self, first: &mut Map<String, Value>, mut second: Map<String, Value>) {
        let has_results = second
            .get("content")
            .and_then(Value::as_array)
            .is_some_and(|blocks| blocks.iter().any(is_result));
        if let Value::Array(blocks) = join_parts(first, &mut second, "text")
            && has_results
        {
            results_first(blocks);
        }
    }
}

fn is_result(block: &Value) -> bool {
    block["type"] == "tool_result"
}

fn results_first(blocks: &mut [Value]) {
    blocks.sort_by_key(|block| !is_result(block));
}

/// The API refuses ids with other characters, which other providers' ids may have.
fn safe_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

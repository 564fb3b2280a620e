//! The AI SDK's `ModelMessage`.

use serde_json::{Map, Value, json};

use super::{
    ModelApi, Parsed, foreign, join_parts, message, parse_content, parse_text, required, role_of,
    text_part,
};
use crate::{
    core::{Role, json::Json},
    prompt::neutral::{ModelTurn, Part, ToolResult, call_block, result_block},
};

pub struct AiSdk;

impl ModelApi for AiSdk {
    fn parse(&self, message: &Value) -> Result<Parsed, String> {
        let speaker = role_of(message, &["user", "assistant", "tool"])?;
        if message
            .get("tool_calls")
            .or(message.get("tool_call_id"))
            .is_some()
        {
            return Err(
                "tool_calls and tool_call_id belong to the format openai; check `format`".into(),
            );
        }
        if speaker == "tool" && !message["content"].is_array() {
            return Err("a tool message's content is an array of tool-result parts".into());
        }
        let convert = |kind: &str, part: &Value| match (kind, speaker) {
            ("text", "user" | "assistant") => parse_text(part),
            // The provider ran that tool, and its result is in the same message.
            ("tool-call", "assistant") if part.flag("providerExecuted") => Ok(part.clone()),
            ("tool-call", "assistant") => Ok(call_block(
                required(part, "toolCallId")?,
                required(part, "toolName")?,
                part["input"].clone(),
            )),
            ("tool-result", "tool") => parse_result(part),
            ("tool-result", "assistant") => Ok(part.clone()),
            (
                "text" | "tool-call" | "tool-result" | "tool_use" | "tool_result" | "image_url"
                | "input_text" | "output_text",
                _,
            ) => Err(foreign(kind)),
            _ => Ok(part.clone()),
        };
        let role = if speaker == "assistant" {
            Role::Assistant
        } else {
            Role::User
        };
        Ok(Parsed {
            role,
            blocks: parse_content(&message["content"], convert)?,
        })
    }

    fn render(&self, turn: &ModelTurn) -> Vec<Value> {
        let part = |part: &Part| match part {
            Part::Text(text) => Some(text_part("text", text)),
            Part::Picture(picture) => Some(
                json!({ "type": "file", "mediaType": picture.media_type, "data": picture.base64 }),
            ),
            Part::Call(call) => Some(
                json!({ "type": "tool-call", "toolCallId": call.id, "toolName": call.name, "input": call.input() }),
            ),
            _ => None,
        };
        let results: Vec<Value> = turn.results().map(render_result).collect();
        let results = (!results.is_empty()).then(|| json!({ "role": "tool", "content": results }));
        results
            .into_iter()
            .chain(message(
                turn.role,
                turn.parts.iter().filter_map(part).collect(),
            ))
            .collect()
    }

    fn merge(&self, first: &mut Map<String, Value>, mut second: Map<String, Value>) {
        join_parts(first, &mut second, "text");
    }
}

fn parse_result(part: &Value) -> Result<Value, String> {
    let output = &part["output"];
    let kind = output
        .first(&["type"])
        .ok_or(r#"a result's output is an object such as {"type": "text", "value": "..."}"#)?;
    let content = match kind {
        "json" | "error-json" => output["value"].to_string().into(),
        "execution-denied" => output
            .first(&["reason"])
            .unwrap_or("The call was denied.")
            .into(),
        _ => output["value"].clone(),
    };
    let mut block = result_block(required(part, "toolCallId")?, content);
    block["name"] = required(part, "toolName")?.into();
    if kind.starts_with("error") {
        block["is_error"] = true.into();
    }
    Ok(block)
}

fn render_result(result: &ToolResult) -> Value {
    let output = json!({ "type": if result.is_error { "error-text" } else { "text" }, "value": result.text });
    json!({ "type": "tool-result", "toolCallId": result.id, "toolName": result.name, "output": output })
}

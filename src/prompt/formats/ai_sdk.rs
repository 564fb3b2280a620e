//! The AI SDK's `ModelMessage`.

use serde_json::{Value, json};

use super::{
    Fields, ModelApi, Parsed, clean_content, foreign, join_parts, keep_fields, message,
    parse_content, parse_text, parts_mut, required, results_first, role_of, text_part,
};
use crate::{
    core::{Role, json::Json, tools},
    prompt::neutral::{InlinePicture, ModelTurn, Part, ToolResult, call_block, result_block},
};

const OPTIONS: &str = "providerOptions";

const CACHE_MARKS: [&str; 3] = ["cacheControl", "cache_control", "cachePoint"];
const STORED_ITEM: &str = "itemId";
const TIED_TO_REASONING: [&str; 7] = [
    STORED_ITEM,
    "signature",
    "redactedData",
    "thoughtSignature",
    "reasoningEncryptedContent",
    "reasoning_details",
    "annotations",
];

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
        Ok(Parsed::new(
            role,
            &parse_content(&message["content"], convert)?,
        ))
    }

    /// The SDK passes a conversation on to any provider, so the calls of tools that one of them ran
    /// are left out.
    fn clean(&self, mut message: Value, keep_reasoning: bool) -> Option<Value> {
        let is_tools = message["role"] == "tool";
        let has_reasoning = message
            .list("content")
            .iter()
            .any(|part| part["type"] == "reasoning");
        // Without reasoning before it, a stored item's id is only a reference that will expire.
        let dropped = match (keep_reasoning, has_reasoning) {
            (true, true) => &[][..],
            (true, false) => &[STORED_ITEM],
            (false, _) => &TIED_TO_REASONING,
        };
        keep_fields(&mut message, &["role", "content", OPTIONS]);
        clean_options(&mut message, dropped);
        let has_content = clean_content(&mut message, |part| {
            let fields: &[&str] = match part.text("type") {
                "text" => &["type", "text", OPTIONS],
                "reasoning" if keep_reasoning => &["type", "text", OPTIONS],
                "tool-call" if !part.flag("providerExecuted") => {
                    &["type", "toolCallId", "toolName", "input", OPTIONS]
                }
                "tool-result" if is_tools => &["type", "toolCallId", "toolName", "output", OPTIONS],
                _ => return false,
            };
            keep_fields(part, fields);
            clean_options(part, dropped);
            if part["type"] == "tool-call" && !part["input"].is_object() {
                part["input"] = json!({ "input": part["input"] });
            }
            if let Some(output) = part.get_mut("output") {
                clean_output(output);
            }
            true
        });
        has_content.then_some(message)
    }

    fn tool_ids<'m>(&self, message: &'m mut Value) -> Vec<&'m mut Value> {
        parts_mut(message)
            .filter_map(|part| part.get_mut("toolCallId"))
            .collect()
    }

    fn takes_id(&self, id: &str) -> bool {
        tools::portable(id) == id
    }

    fn render(&self, turn: &ModelTurn) -> Vec<Value> {
        let part = |part: &Part| match part {
            Part::Text(text) | Part::Markup(text) => vec![text_part("text", text)],
            Part::Picture(picture) => picture.inline().map(image).into_iter().collect(),
            // Some providers take no pictures in a tool's result, so they follow it.
            Part::Result(result) => result.inline_pictures().map(image).collect(),
            Part::Call(call) => vec![
                json!({ "type": "tool-call", "toolCallId": call.id, "toolName": call.name, "input": call.input() }),
            ],
        };
        let results: Vec<Value> = turn.results().map(render_result).collect();
        let results = (!results.is_empty()).then(|| json!({ "role": "tool", "content": results }));
        results
            .into_iter()
            .chain(message(
                turn.role,
                turn.parts.iter().flat_map(part).collect(),
            ))
            .collect()
    }

    fn arrange(&self, messages: &mut Vec<Value>) {
        results_first(messages);
    }

    fn merge(&self, first: &mut Fields, mut second: Fields) -> Option<Fields> {
        join_parts(first, &mut second, "text");
        None
    }
}

/// Takes the cache marks and the `dropped` fields out of the providers' options.
fn clean_options(holder: &mut Value, dropped: &[&str]) {
    let is_kept = |key: &str| !CACHE_MARKS.contains(&key) && !dropped.contains(&key);
    let Value::Object(fields) = holder else {
        return;
    };
    if let Some(Value::Object(providers)) = fields.get_mut(OPTIONS) {
        providers.retain(|_, options| {
            options.as_object_mut().is_some_and(|options| {
                options.retain(|key, _| is_kept(key));
                !options.is_empty()
            })
        });
        if !providers.is_empty() {
            return;
        }
    }
    fields.shift_remove(OPTIONS);
}

fn clean_output(output: &mut Value) {
    keep_fields(output, &["type", "value", "reason"]);
    if output["type"] == "content" {
        let items = output["value"].as_array_mut().into_iter().flatten();
        items.for_each(|item| clean_options(item, &TIED_TO_REASONING));
    }
}

fn image(picture: &InlinePicture) -> Value {
    json!({ "type": "file", "mediaType": picture.media_type, "data": picture.base64 })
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

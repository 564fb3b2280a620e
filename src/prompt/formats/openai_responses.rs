//! OpenAI's Responses API, in which calls, results and reasoning are items beside the messages.

use serde_json::{Map, Value, json};

use super::{
    ModelApi, Parsed, foreign, join_parts, message, parse_content, parse_text, required, role_of,
    text_part,
};
use crate::{
    core::{Role, json::Json},
    prompt::neutral::{ModelTurn, Part, call_block, image_block, parse_arguments, result_block},
};

pub struct Responses;

impl ModelApi for Responses {
    fn parse(&self, item: &Value) -> Result<Parsed, String> {
        let (role, block) = match item.text("type") {
            "" | "message" => return parse_message(item),
            kind @ ("function_call" | "custom_tool_call") => {
                let field = if kind == "function_call" {
                    "arguments"
                } else {
                    "input"
                };
                let arguments = item[field]
                    .as_str()
                    .ok_or_else(|| format!("a call's {field} is a string"))?;
                (
                    Role::Assistant,
                    call_block(
                        required(item, "call_id")?,
                        required(item, "name")?,
                        parse_arguments(arguments),
                    ),
                )
            }
            "function_call_output" | "custom_tool_call_output" => {
                let output = &item["output"];
                let content = if output.is_string() {
                    output.clone()
                } else {
                    parse_content(output, parse_part)?.into()
                };
                (
                    Role::User,
                    result_block(required(item, "call_id")?, content),
                )
            }
            // Reasoning, and the tools that OpenAI defines.
            kind if kind.ends_with("_output") || kind.ends_with("_response") => {
                (Role::User, item.clone())
            }
            _ => (Role::Assistant, item.clone()),
        };
        Ok(Parsed {
            role,
            blocks: vec![block],
        })
    }

    fn render(&self, turn: &ModelTurn) -> Vec<Value> {
        let part = |part: &Part| match part {
            Part::Text(text) => Some(text_part("input_text", text)),
            Part::Picture(picture) => Some(
                json!({ "type": "input_image", "image_url": picture.data_url(), "detail": "auto" }),
            ),
            _ => None,
        };
        let spoken = match turn.role {
            Role::User => message(Role::User, turn.parts.iter().filter_map(part).collect()),
            // As parts, an assistant's text would need the id of a stored item.
            Role::Assistant => {
                let text = turn.texts().collect::<Vec<_>>().join("\n\n");
                (!text.is_empty()).then(|| json!({ "role": "assistant", "content": text }))
            }
        };
        let results = turn.results().map(|result| json!({ "type": "function_call_output", "call_id": result.id, "output": result.text }));
        let calls = turn.calls().map(|call| json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments }));
        results.chain(spoken).chain(calls).collect()
    }

    fn merge(&self, first: &mut Map<String, Value>, mut second: Map<String, Value>) {
        if first.get("role").is_some_and(|role| role == "user") {
            join_parts(first, &mut second, "input_text");
            return;
        }
        if let (Some(Value::String(text)), Some(Value::String(more))) =
            (first.get_mut("content"), second.get("content"))
        {
            *text = format!("{text}\n\n{more}");
            return;
        }
        // One of the two is an output item. The merged message takes its id and its kind of parts.
        if let Value::Array(parts) = join_parts(first, &mut second, "output_text") {
            for part in parts
                .iter_mut()
                .filter(|part| part["type"] == "output_text" && part.get("annotations").is_none())
            {
                part["annotations"] = json!([]);
            }
        }
        for (key, value) in second {
            first.entry(key).or_insert(value);
        }
    }
}

fn parse_message(item: &Value) -> Result<Parsed, String> {
    let role = match role_of(item, &["user", "assistant"])? {
        "user" => Role::User,
        _ => Role::Assistant,
    };
    if item.get("tool_calls").is_some() {
        return Err("tool_calls belongs to the format openai; check `format`".into());
    }
    Ok(Parsed {
        role,
        blocks: parse_content(&item["content"], parse_part)?,
    })
}

fn parse_part(kind: &str, part: &Value) -> Result<Value, String> {
    match kind {
        "input_text" | "output_text" => parse_text(part),
        "refusal" => Ok(text_part("text", part.text("refusal"))),
        "input_image" if part["image_url"].is_string() => Ok(image_block(part.text("image_url"))),
        "input_image" | "input_file" | "input_audio" => Ok(part.clone()),
        kind => Err(foreign(kind)),
    }
}

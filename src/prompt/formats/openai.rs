//! OpenAI's Chat Completions.

use serde_json::{Map, Value, json};

use super::{
    ModelApi, Parsed, foreign, join_parts, message, parse_content, parse_text, required, role_of,
    text_part,
};
use crate::{
    core::{
        Role,
        json::{Json, has_shape},
    },
    prompt::neutral::{ModelTurn, Part, call_block, image_block, parse_arguments, result_block},
};

pub struct ChatCompletions;

impl ModelApi for ChatCompletions {
    fn parse(&self, message: &Value) -> Result<Parsed, String> {
        let content = &message["content"];
        match role_of(message, &["user", "assistant", "tool"])? {
            "user" => Ok(Parsed {
                role: Role::User,
                blocks: parse_content(content, parse_part)?,
            }),
            "tool" => {
                let content = if content.is_string() {
                    content.clone()
                } else {
                    parse_content(content, parse_part)?.into()
                };
                Ok(Parsed {
                    role: Role::User,
                    blocks: vec![result_block(required(message, "tool_call_id")?, content)],
                })
            }
            _ => Ok(Parsed {
                role: Role::Assistant,
                blocks: parse_answer(message)?,
            }),
        }
    }

    fn render(&self, turn: &ModelTurn) -> Vec<Value> {
        let part = |part: &Part| match part {
            Part::Text(text) => Some(text_part("text", text)),
            Part::Picture(picture) => {
                Some(json!({ "type": "image_url", "image_url": { "url": picture.data_url() } }))
            }
            _ => None,
        };
        let mut spoken = message(turn.role, turn.parts.iter().filter_map(part).collect());
        let calls: Vec<Value> = turn
            .calls()
            .map(|call| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments } }))
            .collect();
        if !calls.is_empty() {
            spoken.get_or_insert_with(|| json!({ "role": "assistant", "content": null }))["tool_calls"] =
                calls.into();
        }
        let results = turn.results().map(
            |result| json!({ "role": "tool", "tool_call_id": result.id, "content": result.text }),
        );
        results.chain(spoken).collect()
    }

    fn merge(&self, first: &mut Map<String, Value>, mut second: Map<String, Value>) {
        let content = join_parts(first, &mut second, "text");
        if content.as_array().is_some_and(Vec::is_empty) {
            *content = Value::Null;
        }
        if let Some(Value::Array(later_calls)) = second.shift_remove("tool_calls") {
            match first.get_mut("tool_calls") {
                Some(Value::Array(calls)) => calls.extend(later_calls),
                _ => _ = first.insert("tool_calls".into(), later_calls.into()),
            }
        }
    }
}

fn parse_part(kind: &str, part: &Value) -> Result<Value, String> {
    match kind {
        "text" => parse_text(part),
        "refusal" => Ok(text_part("text", part.text("refusal"))),
        "image_url" => Ok(image_block(required(&part["image_url"], "url")?)),
        "input_audio" | "file" => Ok(part.clone()),
        kind => Err(foreign(kind)),
    }
}

fn parse_answer(message: &Value) -> Result<Vec<Value>, String> {
    let mut blocks = match &message["content"] {
        Value::Null => Vec::new(),
        content => parse_content(content, parse_part)?,
    };
    blocks.extend(
        message
            .first(&["refusal"])
            .map(|refusal| text_part("text", refusal)),
    );
    if !has_shape(message, "tool_calls", Value::is_array) {
        return Err("tool_calls is an array".into());
    }
    for call in message.list("tool_calls") {
        let (tool, arguments) = match call.get("custom") {
            Some(custom) => (custom, "input"),
            None => (&call["function"], "arguments"),
        };
        let arguments = tool[arguments]
            .as_str()
            .ok_or("a tool call's arguments are a string of JSON")?;
        blocks.push(call_block(
            required(call, "id")?,
            required(tool, "name")?,
            parse_arguments(arguments),
        ));
    }
    Ok(blocks)
}

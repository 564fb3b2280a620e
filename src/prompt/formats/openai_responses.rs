//! OpenAI's Responses API, in which calls, results and reasoning are items beside the messages.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    Fields, ModelApi, Parsed, clean_content, foreign, join_parts, keep_fields, message,
    parse_content, parse_text, parts_mut, required, role_of, text_part,
};
use crate::{
    core::{Role, json::Json},
    prompt::neutral::{
        InlinePicture, ModelTurn, Part, ToolResult, call_block_of_text, image_block, result_block,
    },
};

const LONGEST_ID: usize = 64;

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
                let (id, name) = (required(item, "call_id")?, required(item, "name")?);
                (Role::Assistant, call_block_of_text(id, name, arguments))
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
        Ok(Parsed::new(role, &[block]))
    }

    /// An item's id needs the reasoning before it, and reasoning needs the id of the item after it.
    /// So without reasoning no item keeps its id. Items of the tools that OpenAI runs have no form
    /// without one, and are left out.
    fn clean(&self, mut item: Value, keep_reasoning: bool) -> Option<Value> {
        let stored = if keep_reasoning {
            &["id", "status"][..]
        } else {
            &[]
        };
        let own: &[&str] = match item.text("type") {
            "reasoning" => return keep_reasoning.then_some(item),
            "function_call" => &["type", "call_id", "name", "namespace", "arguments"],
            "custom_tool_call" => &["type", "call_id", "name", "namespace", "input"],
            "function_call_output" | "custom_tool_call_output" => {
                keep_fields(&mut item, &["type", "call_id", "output"]);
                let parts = item["output"].as_array_mut().into_iter().flatten();
                parts.for_each(|part| *part = text_part("input_text", part.text("text")));
                return Some(item);
            }
            "" | "message" => return clean_message(item, stored),
            _ => return None,
        };
        keep_fields(&mut item, &[own, stored].concat());
        item.as_object_mut()?.retain(|_, field| !field.is_null());
        Some(item)
    }

    fn tool_ids<'m>(&self, item: &'m mut Value) -> Vec<&'m mut Value> {
        item.get_mut("call_id").into_iter().collect()
    }

    fn takes_id(&self, id: &str) -> bool {
        id.len() <= LONGEST_ID && !id.contains(char::is_control)
    }

    fn render(&self, turn: &ModelTurn) -> Vec<Value> {
        let part = |part: &Part| match part {
            Part::Text(text) | Part::Markup(text) => Some(text_part("input_text", text)),
            Part::Picture(picture) => picture.inline().map(image),
            Part::Call(_) | Part::Result(_) => None,
        };
        let spoken = match turn.role {
            Role::User => message(Role::User, turn.parts.iter().filter_map(part).collect()),
            Role::Assistant => answer(turn.texts(), turn.phase.as_deref()),
        };
        let results = turn.results().map(render_result);
        let calls = turn.calls().map(|call| json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments }));
        results.chain(spoken).chain(calls).collect()
    }

    fn arrange(&self, items: &mut Vec<Value>) {
        match_outputs_to_calls(items);
        drop_lone_reasoning(items);
        drop_lone_ids(items);
    }

    fn merge(&self, first: &mut Fields, mut second: Fields) -> Option<Fields> {
        if first.get("role").is_some_and(|role| role == "user") {
            join_parts(first, &mut second, "input_text");
            return None;
        }
        // Each of the assistant's messages keeps its own phase, and a stored one its own id.
        let has_same_phase = first.get("phase") == second.get("phase");
        match (first.get_mut("content"), second.get("content")) {
            (Some(Value::String(text)), Some(Value::String(more))) if has_same_phase => {
                text.extend(["\n\n", more]);
                None
            }
            _ => Some(second),
        }
    }
}

/// As parts, an assistant's text would need the id of a stored item.
fn answer<'a>(texts: impl Iterator<Item = &'a str>, phase: Option<&str>) -> Option<Value> {
    let text = texts.collect::<Vec<_>>().join("\n\n");
    let mut item = (!text.is_empty()).then(|| json!({ "role": "assistant", "content": text }))?;
    if let Some(phase) = phase {
        item["phase"] = phase.into();
    }
    Some(item)
}

/// An assistant's message as plain text, with no id.
fn plain_answer(item: &Value) -> Option<Value> {
    let parts = item.list("content").iter();
    let texts = parts.filter_map(|part| part.first(&["text", "refusal"]));
    answer(
        item.first(&["content"]).into_iter().chain(texts),
        item.first(&["phase"]),
    )
}

fn clean_message(mut item: Value, stored: &[&str]) -> Option<Value> {
    if item["role"] == "user" {
        keep_fields(&mut item, &["type", "role", "content"]);
        let has_content = clean_content(&mut item, |part| {
            *part = text_part(
                "input_text",
                part.first(&["text", "refusal"]).unwrap_or_default(),
            );
            true
        });
        return has_content.then_some(item);
    }
    if stored.is_empty() || item.first(&["id"]).is_none() {
        return plain_answer(&item);
    }
    keep_fields(
        &mut item,
        &[&["type", "role", "content", "phase"], stored].concat(),
    );
    for part in parts_mut(&mut item) {
        keep_fields(part, &["type", "text", "refusal", "annotations"]);
    }
    clean_content(&mut item, |_| true).then_some(item)
}

fn image(picture: &InlinePicture) -> Value {
    json!({ "type": "input_image", "image_url": picture.data_url(), "detail": "auto" })
}

fn render_result(result: &ToolResult) -> Value {
    let mut pictures = result.inline_pictures().map(image).peekable();
    let output: Value = match pictures.peek() {
        Some(_) => [text_part("input_text", &result.text)]
            .into_iter()
            .chain(pictures)
            .collect(),
        None => result.text.as_str().into(),
    };
    json!({ "type": "function_call_output", "call_id": result.id, "output": output })
}

/// A custom tool's call takes only a custom tool's output, and one of the two may have been rebuilt.
fn match_outputs_to_calls(items: &mut [Value]) {
    let mut custom_calls = HashSet::new();
    for item in items {
        let id = item.text("call_id").to_owned();
        match item.text("type") {
            "custom_tool_call" => _ = custom_calls.insert(id),
            "function_call_output" if custom_calls.contains(&id) => {
                item["type"] = "custom_tool_call_output".into()
            }
            "custom_tool_call_output" if !custom_calls.contains(&id) => {
                item["type"] = "function_call_output".into()
            }
            _ => {}
        }
    }
}

fn is_output_of_model(item: &Value) -> bool {
    item["role"] == "assistant"
        || item["type"] == "reasoning"
        || item.text("type").ends_with("_call")
}

/// Drops reasoning whose next item is missing or has lost its id, and reasoning that repeats an id.
fn drop_lone_reasoning(items: &mut Vec<Value>) {
    let mut seen = HashSet::new();
    for item in items.iter_mut() {
        if item.scalar("id").is_some_and(|id| !seen.insert(id)) {
            remove_id(item);
        }
    }
    let mut next_has_id = false;
    items.reverse();
    items.retain(|item| {
        let has_id = is_output_of_model(item) && item.get("id").is_some();
        if item["type"] == "reasoning" {
            return has_id && next_has_id;
        }
        next_has_id = has_id;
        true
    });
    items.reverse();
}

/// Takes the id from each item that no reasoning comes before.
fn drop_lone_ids(items: &mut [Value]) {
    let mut has_reasoning = false;
    for item in items {
        has_reasoning = item["type"] == "reasoning" || (has_reasoning && is_output_of_model(item));
        if !has_reasoning && item.get("id").is_some() {
            remove_id(item);
        }
    }
}

fn remove_id(item: &mut Value) {
    if let Some(plain) = plain_answer(item).filter(|_| item["role"] == "assistant") {
        *item = plain;
    } else if let Value::Object(fields) = item {
        fields.retain(|key, _| key != "id" && key != "status");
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
    Ok(Parsed::new(
        role,
        &parse_content(&item["content"], parse_part)?,
    ))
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

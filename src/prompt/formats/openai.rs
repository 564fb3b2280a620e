//! OpenAI's Chat Completions.

use serde_json::{Value, json};

use super::{
    Fields, ModelApi, Parsed, clean_content, foreign, join_parts, keep_fields, message,
    parse_content, parse_text, required, results_first, role_of, text_part,
};
use crate::{
    core::{
        Content, ContentBlock, Role,
        json::{Json, has_shape},
        tools,
    },
    prompt::neutral::{
        InlinePicture, ModelTurn, Part, call_block_of_text, image_block, result_block,
    },
};

/// The fields of a message and of a call that the API itself defines.
const MESSAGE_FIELDS: [&str; 6] = [
    "role",
    "content",
    "name",
    "refusal",
    "tool_calls",
    "tool_call_id",
];
const CALL_FIELDS: [&str; 4] = ["id", "type", "function", "custom"];
/// Where other providers that speak this API put reasoning, or its signature.
const REASONING_FIELDS: [&str; 6] = [
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
    "provider_specific_fields",
];

pub struct ChatCompletions;

impl ModelApi for ChatCompletions {
    fn parse(&self, message: &Value) -> Result<Parsed, String> {
        let content = &message["content"];
        match role_of(message, &["user", "assistant", "tool"])? {
            "user" => Ok(Parsed::new(
                Role::User,
                &parse_content(content, parse_part)?,
            )),
            "tool" => {
                let content = if content.is_string() {
                    content.clone()
                } else {
                    parse_content(content, parse_part)?.into()
                };
                let block = result_block(required(message, "tool_call_id")?, content);
                Ok(Parsed::new(Role::User, &[block]))
            }
            _ => Ok(Parsed {
                role: Role::Assistant,
                content: parse_answer(message)?,
            }),
        }
    }

    fn clean(&self, mut message: Value, keep_reasoning: bool) -> Option<Value> {
        let reasoning = if keep_reasoning {
            &REASONING_FIELDS[..]
        } else {
            &[]
        };
        keep_fields(&mut message, &[&MESSAGE_FIELDS, reasoning].concat());
        let has_content = clean_content(&mut message, |part| {
            keep_fields(part, &["type", "text", "refusal"]);
            matches!(part.text("type"), "text" | "refusal")
        });
        for call in calls_mut(&mut message) {
            keep_fields(call, &[&CALL_FIELDS, reasoning].concat());
            let kind = if call["custom"].is_object() {
                "custom"
            } else {
                "function"
            };
            keep_fields(&mut call[kind], &["name", "arguments", "input"]);
            call["type"] = kind.into();
            call.as_object_mut()?.retain(|_, field| !field.is_null());
        }

        let has_calls = !message.list("tool_calls").is_empty();
        let fields = message.as_object_mut()?;
        if !has_calls {
            fields.shift_remove("tool_calls");
        } else if !has_content && fields.get("content").is_some_and(|content| content != "") {
            fields["content"] = Value::Null;
        }
        (has_content || has_calls).then_some(message)
    }

    fn tool_ids<'m>(&self, message: &'m mut Value) -> Vec<&'m mut Value> {
        match message.text("role") {
            "tool" => message.get_mut("tool_call_id").into_iter().collect(),
            _ => calls_mut(message)
                .filter_map(|call| call.get_mut("id"))
                .collect(),
        }
    }

    fn takes_id(&self, id: &str) -> bool {
        id.len() <= tools::LONGEST_ID && !id.contains(char::is_control)
    }

    fn render(&self, turn: &ModelTurn) -> Vec<Value> {
        let part = |part: &Part| match part {
            Part::Text(text) | Part::Markup(text) => vec![text_part("text", text)],
            Part::Picture(picture) => picture.inline().map(image).into_iter().collect(),
            // A tool's message takes no pictures, so they follow in one of the user's.
            Part::Result(result) => result.inline_pictures().map(image).collect(),
            Part::Call(_) => Vec::new(),
        };
        let mut spoken = message(turn.role, turn.parts.iter().flat_map(part).collect());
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

    fn arrange(&self, messages: &mut Vec<Value>) {
        results_first(messages);
    }

    fn merge(&self, first: &mut Fields, mut second: Fields) -> Option<Fields> {
        let content = join_parts(first, &mut second, "text");
        if content.as_array().is_some_and(Vec::is_empty) {
            *content = Value::Null;
        }
        // The calls, and any reasoning.
        for (key, later) in second {
            match (first.entry(&key).or_insert(Value::Null), later) {
                (Value::Array(items), Value::Array(more)) => items.extend(more),
                (Value::String(text), Value::String(more)) if key.starts_with("reasoning") => {
                    text.extend(["\n\n", &more]);
                }
                (field @ Value::Null, later) => *field = later,
                _ => {}
            }
        }
        None
    }
}

fn calls_mut(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
    calls.into_iter().flatten().filter(|call| call.is_object())
}

fn image(picture: &InlinePicture) -> Value {
    json!({ "type": "image_url", "image_url": { "url": picture.data_url() } })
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

fn parse_answer(message: &Value) -> Result<Content, String> {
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
    let mut content: Content = blocks.iter().map(ContentBlock::of).collect();
    for call in message.list("tool_calls") {
        let (tool, arguments) = match call.get("custom").filter(|custom| custom.is_object()) {
            Some(custom) => (custom, "input"),
            None => (&call["function"], "arguments"),
        };
        let arguments = tool[arguments]
            .as_str()
            .ok_or("a tool call's arguments are a string of JSON")?;
        // Each call becomes text at once, because a tree takes many times the memory.
        let block = call_block_of_text(required(call, "id")?, required(tool, "name")?, arguments);
        content.push(ContentBlock::of(&block));
    }
    Ok(content)
}

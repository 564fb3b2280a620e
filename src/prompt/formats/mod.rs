//! The models' APIs. Each file reads and writes one API's messages.

mod ai_sdk;
mod anthropic;
mod openai;
mod openai_responses;

use serde_json::{Map, Value, json};

use super::neutral::{ModelTurn, Part};
use crate::core::{Content, ContentBlock, Role, batch::Format, json::Json, text::quoted, tools};

/// A message of an API as the typed blocks that a transcript stores.
pub struct Parsed {
    pub role: Role,
    pub content: Content,
}

impl Parsed {
    fn new(role: Role, blocks: &[Value]) -> Self {
        let content = blocks.iter().map(ContentBlock::of).collect();
        Self { role, content }
    }
}

pub trait ModelApi: Sync {
    /// Checks a message that the bot records, and converts it to blocks. The error says what is
    /// wrong and what to do.
    fn parse(&self, message: &Value) -> Result<Parsed, String>;

    /// A recorded message with only what the API takes back in any later request. None if nothing
    /// is left. Without `keep_reasoning`, that is no reasoning and nothing that is tied to it.
    fn clean(&self, message: Value, keep_reasoning: bool) -> Option<Value>;

    /// The id of each call and result of a clean message, in order.
    fn tool_ids<'m>(&self, message: &'m mut Value) -> Vec<&'m mut Value>;

    /// Whether the API takes this as a call's id.
    fn takes_id(&self, id: &str) -> bool;

    /// One turn may take several messages, since some APIs give each tool result its own.
    fn render(&self, turn: &ModelTurn) -> Vec<Value>;

    /// Adds a message to its neighbour of the same role, or gives it back if they must stay apart.
    fn merge(&self, first: &mut Fields, second: Fields) -> Option<Fields>;

    /// Mends what shows only in the messages as a whole, before neighbours are merged.
    fn arrange(&self, _messages: &mut Vec<Value>) {}
}

type Fields = Map<String, Value>;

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
    let turns = with_markup_joined(turns).into_iter();
    let mut rendered: Vec<Value> = turns.flat_map(|turn| render_turn(api, turn)).collect();
    api.arrange(&mut rendered);

    let mut messages: Vec<Value> = Vec::new();
    for message in rendered {
        let role = message.text("role");
        let neighbour = messages
            .last_mut()
            .filter(|last| matches!(role, "user" | "assistant") && last["role"] == role);
        let apart = match (neighbour, message) {
            (Some(Value::Object(first)), Value::Object(second)) => {
                api.merge(first, second).map(Value::Object)
            }
            (_, message) => Some(message),
        };
        messages.extend(apart);
    }
    messages
}

/// Makes one block of each run of elements and fixed lines. A prompt cache looks back only twenty
/// blocks for a hit, and a busy channel has more messages than that between two turns.
fn with_markup_joined(turns: Vec<ModelTurn>) -> Vec<ModelTurn> {
    let mut joined: Vec<ModelTurn> = Vec::new();
    for mut turn in turns {
        turn.parts
            .retain(|part| !matches!(part, Part::Picture(picture) if picture.inline().is_none()));
        if let Some(last) = joined.last_mut()
            && let (Some(Part::Markup(run)), Some(Part::Markup(next))) =
                (last.parts.last_mut(), turn.parts.first())
        {
            run.extend(["\n", next]);
            last.parts.extend(turn.parts.into_iter().skip(1));
        } else {
            joined.push(turn);
        }
    }
    joined
}

fn render_turn(api: &dyn ModelApi, mut turn: ModelTurn) -> Vec<Value> {
    for id in turn.tool_ids_mut().filter(|id| !api.takes_id(id)) {
        *id = tools::portable(id);
    }
    if let Some(mut native) = turn.native.take() {
        let slots = api.tool_ids(&mut native.message);
        if slots.len() == turn.tool_ids_mut().count() {
            for (slot, id) in slots.into_iter().zip(turn.tool_ids_mut()) {
                *slot = id.as_str().into();
            }
            return vec![native.message];
        }
    }
    api.render(&turn)
}

/// For APIs in which a result's pictures follow as a user's message. That must not come between
/// the calls and another result.
fn results_first(messages: &mut [Value]) {
    for side in messages.split_mut(|message| message["role"] == "assistant") {
        side.sort_by_key(|message| message["role"] != "tool");
    }
}

/// Removes every field of an object but these.
fn keep_fields(object: &mut Value, kept: &[&str]) {
    if let Value::Object(fields) = object {
        fields.retain(|key, _| kept.contains(&key.as_str()));
    }
}

/// Cleans each part of an object's content, and drops those for which `clean` gives false. Models
/// write empty text beside their tool calls, and their own APIs then refuse it, so that goes too.
/// It gives whether any content is left.
fn clean_content(holder: &mut Value, mut clean: impl FnMut(&mut Value) -> bool) -> bool {
    let is_empty =
        |part: &Value| part.text("type").ends_with("text") && part.text("text").trim().is_empty();
    match holder.get_mut("content") {
        Some(Value::Array(parts)) => {
            parts.retain_mut(|part| !is_empty(part) && clean(part));
            !parts.is_empty()
        }
        Some(Value::String(text)) => !text.trim().is_empty(),
        _ => false,
    }
}

/// The parts of a message's content, if that is an array.
fn parts_mut(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    let parts = message.get_mut("content").and_then(Value::as_array_mut);
    parts.into_iter().flatten()
}

/// Removes the cache marks of a block and of the blocks in it. A request may have only four.
pub fn remove_cache_marks(block: &mut Value) {
    if let Value::Object(fields) = block {
        fields.shift_remove("cache_control");
    }
    parts_mut(block).for_each(remove_cache_marks);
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
fn take_parts(message: &mut Fields, text_kind: &str) -> Vec<Value> {
    match message.get_mut("content").map(Value::take) {
        Some(Value::Array(parts)) => parts,
        Some(Value::String(text)) if !text.trim().is_empty() => vec![text_part(text_kind, &text)],
        _ => Vec::new(),
    }
}

/// Joins two messages' parts, and gives them for any further ordering.
fn join_parts<'a>(first: &'a mut Fields, second: &mut Fields, text_kind: &str) -> &'a mut Value {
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

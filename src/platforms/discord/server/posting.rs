//! Posting, editing and deleting, for the bot under test.

use serde_json::{Map, Value};

use super::{messages, no_content, our_bot, refusal, unknown_message};
use crate::{
    core::{MessageId, json::Json},
    platforms::{
        adapter::stage::{ActionKind, Reply, Stage},
        discord::KEY,
    },
};

/// Only the person whose interaction it answers sees the message.
pub const EPHEMERAL: u64 = 1 << 6;

/// What a request gives a message to show.
pub fn content(given: &Map<String, Value>) -> Map<String, Value> {
    let field = |key: &str| {
        Some((
            key.to_owned(),
            given.get(key).filter(|value| !value.is_null())?.clone(),
        ))
    };
    [
        "content",
        "embeds",
        "components",
        "flags",
        "message_reference",
    ]
    .into_iter()
    .filter_map(field)
    .collect()
}

pub fn is_ephemeral(content: &Map<String, Value>) -> bool {
    content
        .get("flags")
        .and_then(Value::as_u64)
        .is_some_and(|flags| flags & EPHEMERAL != 0)
}

/// Gives the message, or the refusal.
pub fn post(stage: &mut Stage, channel: &str, content: Map<String, Value>) -> Result<Value, Reply> {
    let shows = |key: &str| {
        content
            .get(key)
            .is_some_and(|part| *part != "" && part.as_array().is_none_or(|list| !list.is_empty()))
    };
    if !["content", "embeds", "components"].into_iter().any(shows) {
        return Err(refusal(400, 50006, "Cannot send an empty message"));
    }
    let is_listed = !is_ephemeral(&content);
    let message = messages::compose(stage, channel, our_bot(stage), content);
    if is_listed {
        messages::add(stage, channel, &message).ok_or_else(super::unknown_channel)?;
    }
    note(
        stage,
        channel,
        ActionKind::Post,
        message.text("id"),
        &message,
    );
    Ok(message)
}

pub fn edit(
    stage: &mut Stage,
    channel: &str,
    id: &str,
    content: &Map<String, Value>,
) -> Result<Value, Reply> {
    let before = messages::find(stage, channel, id).ok_or_else(unknown_message)?;
    if before["author"]["id"] != our_bot(stage)["id"] {
        return Err(refusal(
            403,
            50005,
            "Cannot edit a message authored by another user",
        ));
    }
    let message = messages::edit(stage, channel, id, content);
    note(stage, channel, ActionKind::Edit, id, &message);
    Ok(message)
}

/// A bot may have the right to delete anyone's message.
pub fn delete(stage: &mut Stage, channel: &str, id: &str) -> Reply {
    if messages::find(stage, channel, id).is_none() {
        return unknown_message();
    }
    messages::remove(stage, channel, id);
    note(stage, channel, ActionKind::Delete, id, &Value::Null);
    no_content()
}

pub fn reply(outcome: Result<Value, Reply>) -> Reply {
    outcome.map_or_else(|refusal| refusal, |message| Reply::ok(&message))
}

pub fn note(stage: &mut Stage, channel: &str, action: ActionKind, id: &str, message: &Value) {
    if let Some(thread) = stage
        .get(KEY, channel)
        .map(|recorded| recorded.thread.clone())
    {
        stage.note(
            action,
            thread,
            MessageId::new(id),
            message.text("content"),
            message,
        );
    }
}

//! Posting, editing and deleting, for the bot under test.

use serde_json::{Map, Value, json};

use super::{channel_object, messages, no_content, our_bot, refusal, unknown_message};
use crate::{
    core::{MessageId, json::Json},
    platforms::{
        adapter::{
            recording::RecordedThread,
            stage::{ActionKind, Reply, Stage, StageRequest},
        },
        discord::{Discord, KEY},
    },
};

/// What a request gives a message to show.
pub fn content(stage: &mut Stage, channel: &str, request: &StageRequest) -> Map<String, Value> {
    // The answer to an interaction has it one level down.
    let given = request.params.get("data").and_then(Value::as_object);
    let mut content = shown_fields(given.unwrap_or(request.params));
    messages::attach(stage, channel, &mut content, request.files, request.origin);
    content
}

fn shown_fields(given: &Map<String, Value>) -> Map<String, Value> {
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

/// Opens a thread on a message. It has the message's id.
pub fn open_thread(
    stage: &mut Stage,
    channel: &str,
    id: &str,
    request: &StageRequest,
) -> Option<Reply> {
    if stage.get(KEY, id).is_some() {
        return Some(refusal(
            400,
            160004,
            "A thread has already been created for this message",
        ));
    }
    let parent = stage.get(KEY, channel)?;
    let Some(mut starter) = parent.find(&MessageId::new(id)).cloned() else {
        return Some(unknown_message());
    };
    starter.change(|fields| _ = fields.insert("channel_id".into(), channel.into()));
    let metadata = json!({ "archived": false, "auto_archive_duration": 1440, "archive_timestamp": starter.value()["timestamp"], "locked": false });
    let thread = RecordedThread {
        channel: json!({
            "name": request.param("name"), "guild_id": channel_object(parent)["guild_id"], "owner_id": our_bot(stage)["id"],
            "member_count": 1, "thread_metadata": metadata,
        }),
        ..RecordedThread::new(&Discord, parent.thread.with_path(id), [starter.raw])
    };
    let reply = Reply::ok(&channel_object(&thread));
    stage.play(thread);
    Some(reply)
}

/// Gives the message, or the refusal.
pub fn post(stage: &mut Stage, channel: &str, content: Map<String, Value>) -> Result<Value, Reply> {
    let shows = |key: &str| {
        content
            .get(key)
            .is_some_and(|part| *part != "" && part.as_array().is_none_or(|list| !list.is_empty()))
    };
    if !["content", "embeds", "components", "attachments"]
        .into_iter()
        .any(shows)
    {
        return Err(refusal(400, 50006, "Cannot send an empty message"));
    }
    let is_listed = !messages::is_ephemeral(&content);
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

fn note(stage: &mut Stage, channel: &str, action: ActionKind, id: &str, message: &Value) {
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

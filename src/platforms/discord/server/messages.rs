//! Adds, changes and removes the stage's messages, whoever does it.

use serde_json::{Map, Value, json};

use super::forget_counts;
use crate::{
    core::{MessageId, SortKey, time},
    platforms::{
        adapter::{
            recording::RawMessage,
            stage::{SentFile, Stage, file_url},
        },
        discord::{
            Discord, KEY,
            ids::{self, Snowflake},
            message::REPLY,
        },
    },
};

/// Only the person whose interaction it answers sees the message.
pub const EPHEMERAL: u64 = 1 << 6;
const SECOND: u64 = 1000 << ids::TIME_SHIFT;

pub fn next_order(stage: &mut Stage) -> SortKey {
    stage.next_order(KEY, SECOND)
}

pub fn find(stage: &Stage, channel: &str, id: &str) -> Option<Value> {
    let id = MessageId::new(id);
    let listed = stage.get(KEY, channel)?.find(&id).map(RawMessage::value);
    let last_known = || Some(stage.last_action_on(&id)?.message.clone());
    listed.or_else(|| last_known().filter(|message| message.as_object().is_some_and(is_ephemeral)))
}

pub fn is_ephemeral(message: &Map<String, Value>) -> bool {
    message
        .get("flags")
        .and_then(Value::as_u64)
        .is_some_and(|flags| flags & EPHEMERAL != 0)
}

/// Serves the files from now on, and adds them to a message's content.
pub fn attach(
    stage: &mut Stage,
    channel: &str,
    content: &mut Map<String, Value>,
    files: &[SentFile],
    origin: &str,
) {
    let attachment = |file: &SentFile| {
        let id = next_order(stage).to_string();
        stage.keep_file(KEY, channel, &id, file.data.clone());
        let url = file_url(origin, &id);
        json!({ "id": id, "filename": file.name, "content_type": file.media_type(), "size": file.data.len(), "url": url, "proxy_url": url })
    };
    if !files.is_empty() {
        content.insert("attachments".into(), files.iter().map(attachment).collect());
    }
}

/// A new message that no listing shows.
pub fn compose(
    stage: &mut Stage,
    channel: &str,
    author: Value,
    content: Map<String, Value>,
) -> Value {
    let order = next_order(stage);
    let mut message = json!({
        "id": order, "channel_id": channel, "author": author, "type": 0, "flags": 0,
        "timestamp": time::iso(ids::time_of(order)), "edited_timestamp": null,
        "content": "", "embeds": [], "attachments": [], "mentions": [], "mention_roles": [],
        "mention_everyone": false, "pinned": false, "tts": false,
    });
    for (key, value) in content {
        message[key] = value;
    }
    if let Some(answered) = Snowflake::in_field(&message["message_reference"], "message_id") {
        message["type"] = REPLY.into();
        message["message_reference"] =
            json!({ "message_id": answered.id(), "channel_id": channel });
        message["referenced_message"] = find(stage, channel, answered.id().as_str()).into();
    }
    message
}

/// None if there is no such channel.
pub fn add(stage: &mut Stage, channel: &str, message: &Value) -> Option<()> {
    let recorded = stage.get_mut(KEY, channel)?;
    recorded
        .messages
        .extend(RawMessage::of_value(&Discord, message));
    forget_counts(recorded);
    Some(())
}

/// Gives the message as it is now.
pub fn edit(stage: &mut Stage, channel: &str, id: &str, content: &Map<String, Value>) -> Value {
    let edited_at = time::iso(ids::time_of(next_order(stage)));
    let holders = Vec::from_iter(
        stage
            .get(KEY, channel)
            .map(|recorded| recorded.thread.clone()),
    );
    let change = |fields: &mut Map<String, Value>| {
        fields.extend(content.clone());
        fields.insert("edited_timestamp".into(), edited_at.clone().into());
    };
    let mut message = find(stage, channel, id).unwrap_or_default();
    message.as_object_mut().map(change);
    stage.change(&holders, &MessageId::new(id), change);
    set_quotations(stage, channel, id, &message);
    message
}

/// Each reply carries the message that it answers as that is now.
fn set_quotations(stage: &mut Stage, channel: &str, id: &str, answered: &Value) {
    let messages = stage
        .get_mut(KEY, channel)
        .into_iter()
        .flat_map(|recorded| &mut recorded.messages);
    for reply in messages.filter(|reply| {
        reply.raw.get().contains(id) && reply.value()["referenced_message"]["id"] == id
    }) {
        reply.change(|fields| _ = fields.insert("referenced_message".into(), answered.clone()));
    }
}

pub fn remove(stage: &mut Stage, channel: &str, id: &str) {
    set_quotations(stage, channel, id, &Value::Null);
    if let Some(recorded) = stage.get_mut(KEY, channel) {
        recorded
            .messages
            .retain(|message| !message.has_id(&MessageId::new(id)));
        forget_counts(recorded);
    }
}

//! Adds, changes and removes the stage's messages, whoever does it.

use serde_json::{Map, Value, json};

use super::forget_counts;
use crate::{
    core::{MessageId, SortKey, time},
    platforms::{
        adapter::{recording::RawMessage, stage::Stage},
        discord::{
            Discord, KEY,
            ids::{self, Snowflake},
            message::REPLY,
        },
    },
};

const SECOND: u64 = 1000 << ids::TIME_SHIFT;

pub fn next_order(stage: &mut Stage) -> SortKey {
    stage.next_order(KEY, SECOND)
}

pub fn find(stage: &Stage, channel: &str, id: &str) -> Option<Value> {
    Some(stage.get(KEY, channel)?.find(&MessageId::new(id))?.value())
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
    stage.change(&holders, &MessageId::new(id), |fields| {
        fields.extend(content.clone());
        fields.insert("edited_timestamp".into(), edited_at.clone().into());
    })
}

pub fn remove(stage: &mut Stage, channel: &str, id: &str) {
    if let Some(recorded) = stage.get_mut(KEY, channel) {
        recorded
            .messages
            .retain(|message| !message.has_id(&MessageId::new(id)));
        forget_counts(recorded);
    }
}

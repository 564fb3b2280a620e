//! Posting, editing and deleting, for the bot under test.

use serde_json::{Map, Value, json};

use super::{forget_counts, no_content, our_bot, refusal, unknown_message};
use crate::{
    core::{MessageId, SortKey, json::Json, time},
    platforms::{
        adapter::{
            recording::RawMessage,
            stage::{Action, ActionKind, Reply, Stage, StageRequest},
        },
        discord::{
            Discord, KEY,
            ids::{self, Snowflake},
            message::REPLY,
        },
    },
};

const SECOND: u64 = 1000 << ids::TIME_SHIFT;

/// A second after the newest message, so that a test gets the same ids each time.
fn next_order(stage: &Stage) -> SortKey {
    let played = stage
        .of(KEY)
        .filter_map(|recorded| recorded.messages.last()?.order);
    let posted = stage
        .actions
        .iter()
        .filter_map(|action| Snowflake::parse(action.message_id.as_str()))
        .map(Snowflake::order);
    SortKey(
        played
            .chain(posted)
            .max()
            .unwrap_or_default()
            .0
            .saturating_add(SECOND),
    )
}

fn content(request: &StageRequest) -> Map<String, Value> {
    let given = |key: &str| {
        Some((
            key.to_owned(),
            request
                .params
                .get(key)
                .filter(|value| !value.is_null())?
                .clone(),
        ))
    };
    ["content", "embeds", "components"]
        .into_iter()
        .filter_map(given)
        .collect()
}

pub fn post(stage: &mut Stage, channel: &str, request: &StageRequest) -> Option<Reply> {
    let order = next_order(stage);
    let mut message = json!({
        "id": order, "channel_id": channel, "author": our_bot(stage), "type": 0,
        "timestamp": time::iso(ids::time_of(order)), "edited_timestamp": null,
        "content": "", "embeds": [], "attachments": [], "mentions": [], "mention_roles": [],
        "mention_everyone": false, "pinned": false, "tts": false,
    });
    let content = content(request);
    if content.is_empty() {
        return Some(refusal(400, 50006, "Cannot send an empty message"));
    }
    message.as_object_mut()?.extend(content);

    let thread = stage.get_mut(KEY, channel)?;
    let reference = request.params.get("message_reference");
    if let Some(answered) =
        reference.and_then(|reference| Snowflake::in_field(reference, "message_id"))
    {
        message["type"] = REPLY.into();
        message["message_reference"] =
            json!({ "message_id": answered.id(), "channel_id": channel });
        message["referenced_message"] = thread.find(&answered.id()).map(RawMessage::value).into();
    }
    thread
        .messages
        .extend(RawMessage::of_value(&Discord, &message));
    let reply = Reply::ok(&message);
    note(
        stage,
        channel,
        ActionKind::Post,
        &order.to_string(),
        message,
    )?;
    Some(reply)
}

pub fn edit(stage: &mut Stage, channel: &str, id: &str, request: &StageRequest) -> Option<Reply> {
    let (edited_at, author) = (time::iso(ids::time_of(next_order(stage))), our_bot(stage));
    let messages = &mut stage.get_mut(KEY, channel)?.messages;
    let Some(message) = messages
        .iter_mut()
        .find(|message| message.has_id(&MessageId::new(id)))
    else {
        return Some(unknown_message());
    };
    if message.value()["author"]["id"] != author["id"] {
        return Some(refusal(
            403,
            50005,
            "Cannot edit a message authored by another user",
        ));
    }
    message.change(|fields| {
        fields.extend(content(request));
        fields.insert("edited_timestamp".into(), edited_at.into());
    });
    let message = message.value();
    let reply = Reply::ok(&message);
    note(stage, channel, ActionKind::Edit, id, message)?;
    Some(reply)
}

/// A bot may have the right to delete anyone's message.
pub fn delete(stage: &mut Stage, channel: &str, id: &str) -> Option<Reply> {
    let messages = &mut stage.get_mut(KEY, channel)?.messages;
    let Some(index) = messages
        .iter()
        .position(|message| message.has_id(&MessageId::new(id)))
    else {
        return Some(unknown_message());
    };
    messages.remove(index);
    note(stage, channel, ActionKind::Delete, id, Value::Null)?;
    Some(no_content())
}

fn note(
    stage: &mut Stage,
    channel: &str,
    action: ActionKind,
    id: &str,
    message: Value,
) -> Option<()> {
    let recorded = stage.get_mut(KEY, channel)?;
    forget_counts(recorded);
    let (thread, text) = (recorded.thread.clone(), message.text("content").to_owned());
    stage.actions.push(Action {
        action,
        thread,
        message_id: MessageId::new(id),
        text,
        message,
    });
    Some(())
}

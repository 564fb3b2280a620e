//! Posting, editing and redacting, for the bot under test.

use serde_json::{Value, json};

use super::{our_bot, reading::in_room};
use crate::{
    core::{MessageId, ThreadRef, json::Json},
    platforms::{
        adapter::{
            recording::{RawMessage, RecordedThread},
            stage::{Action, ActionKind, Reply, Stage, StageRequest},
        },
        matrix::{
            KEY, Matrix,
            ids::{self, Address},
            message,
        },
    },
};

/// Ids and times follow from what has happened so far, so that a test gets the same ones each time.
fn next_id(stage: &Stage) -> MessageId {
    MessageId::new(&format!("$replay{}", stage.actions.len() + 1))
}

pub fn send(stage: &mut Stage, room: &str, kind: &str, request: &StageRequest) -> Option<Reply> {
    let id = next_id(stage);
    let newest = in_room(stage, room).filter_map(|recorded| recorded.messages.last());
    let time = newest
        .map(|event| ids::time_of(&event.value()))
        .max()
        .unwrap_or(0)
        + 1000;
    let mut content = request.params.clone();
    // Some libraries put the token in the query.
    content.shift_remove("access_token");
    let event = json!({
        "event_id": id, "room_id": room, "type": kind, "sender": our_bot(stage),
        "origin_server_ts": time, "content": content,
    });
    match ids::edited_by(&event) {
        Some(edited) => edit(stage, room, MessageId::new(edited), &event)?,
        None if message::is_spoken(&event) => post(stage, room, id.clone(), event)?,
        None => {}
    }
    Some(Reply::ok(&json!({ "event_id": id })))
}

fn post(stage: &mut Stage, room: &str, id: MessageId, event: Value) -> Option<()> {
    let root = ids::thread_of(&event);
    let path = Address { room, root }.to_string();
    if stage.get(KEY, &path).is_none() {
        let sibling = in_room(stage, room).next()?;
        let root = root.and_then(|root| sibling.find(&MessageId::new(root)));
        let messages = root.map(|root| root.raw.clone());
        stage.play(RecordedThread::new(
            &Matrix,
            sibling.thread.with_path(&path),
            messages,
        ));
    }
    let recorded = stage.get_mut(KEY, &path)?;
    recorded
        .messages
        .extend(RawMessage::of_value(&Matrix, &event));
    let (thread, text) = (
        recorded.thread.clone(),
        event["content"].text("body").to_owned(),
    );
    stage.actions.push(Action {
        action: ActionKind::Post,
        thread,
        message_id: id,
        text,
        message: event,
    });
    Some(())
}

/// A root stands both in its room and in its thread.
fn holders(stage: &Stage, room: &str, id: &MessageId) -> Vec<ThreadRef> {
    let holders = in_room(stage, room).filter(|recorded| recorded.find(id).is_some());
    holders.map(|recorded| recorded.thread.clone()).collect()
}

fn edit(stage: &mut Stage, room: &str, id: MessageId, edit: &Value) -> Option<()> {
    let holders = holders(stage, room, &id);
    let mut message = Value::Null;
    for thread in &holders {
        let events = &mut stage.get_mut(KEY, thread.path())?.messages;
        let event = events.iter_mut().find(|event| event.has_id(&id))?;
        event.change(|fields| {
            fields.insert(
                "unsigned".into(),
                json!({ "m.relations": { "m.replace": edit } }),
            );
        });
        message = event.value();
    }
    let (thread, text) = (
        holders.first()?.clone(),
        edit["content"]["m.new_content"].text("body").to_owned(),
    );
    stage.actions.push(Action {
        action: ActionKind::Edit,
        thread,
        message_id: id,
        text,
        message,
    });
    Some(())
}

pub fn redact(stage: &mut Stage, room: &str, id: &str) -> Option<Reply> {
    let id = MessageId::new(id);
    let holders = holders(stage, room, &id);
    for thread in &holders {
        stage
            .get_mut(KEY, thread.path())?
            .messages
            .retain(|event| !event.has_id(&id));
    }
    let reply = Reply::ok(&json!({ "event_id": next_id(stage) }));
    stage.actions.push(Action {
        action: ActionKind::Delete,
        thread: holders.first()?.clone(),
        message_id: id,
        text: String::new(),
        message: Value::Null,
    });
    Some(reply)
}

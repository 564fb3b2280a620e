//! Posting, editing and redacting, by the bot under test and by people.

use serde_json::{Map, Value, json};

use super::{our_bot, reading::in_room};
use crate::{
    core::{MessageId, ThreadRef, json::Json},
    platforms::{
        adapter::{
            gesture::{Deed, Gesture, Impossible, Performed},
            recording::{RawMessage, RecordedThread},
            stage::{ActionKind, Reply, Stage, StageRequest},
        },
        matrix::{
            KEY, Matrix,
            ids::{self, Address},
            message,
        },
    },
};

/// Ids and times follow from what has happened so far, so that a test gets the same ones each time.
fn compose(stage: &mut Stage, room: &str, kind: &str, sender: &str, content: Value) -> Value {
    let newest = in_room(stage, room).filter_map(|recorded| recorded.messages.last());
    let time = newest
        .map(|event| ids::time_of(&event.value()))
        .max()
        .unwrap_or(0)
        + 1000;
    let id = format!("$replay{}", stage.next_order(KEY, 1));
    json!({ "event_id": id, "room_id": room, "type": kind, "sender": sender, "origin_server_ts": time, "content": content })
}

pub fn send(stage: &mut Stage, room: &str, kind: &str, request: &StageRequest) -> Option<Reply> {
    let mut content = request.params.clone();
    // Some libraries put the token in the query.
    content.shift_remove("access_token");
    let event = compose(stage, room, kind, &our_bot(stage), content.into());
    if let Some(id) = ids::edited_by(&event).map(MessageId::new) {
        let (thread, message) = edit(stage, room, &id, &event)?;
        stage.note(
            ActionKind::Edit,
            thread,
            id,
            event["content"]["m.new_content"].text("body"),
            &message,
        );
    } else if message::is_spoken(&event) {
        let thread = post(stage, room, &event)?;
        stage.note(
            ActionKind::Post,
            thread,
            ids::id_of(&event)?,
            event["content"].text("body"),
            &event,
        );
    }
    Some(Reply::ok(&json!({ "event_id": event["event_id"] })))
}

pub fn redact(stage: &mut Stage, room: &str, id: &str) -> Option<Reply> {
    let id = MessageId::new(id);
    let thread = remove(stage, room, &id)?;
    stage.note(ActionKind::Delete, thread, id, "", &Value::Null);
    let event = compose(stage, room, ids::REDACTION, &our_bot(stage), json!({}));
    Some(Reply::ok(&json!({ "event_id": event["event_id"] })))
}

pub fn perform(
    stage: &mut Stage,
    thread: &ThreadRef,
    gesture: &Gesture,
) -> Result<Performed, Impossible> {
    let Address { room, root } = Address::parse(thread.path()).ok_or(Impossible::NoSuchMessage)?;
    let (user, plain) = (
        &gesture.user,
        |text: &str| json!({ "msgtype": "m.text", "body": text }),
    );
    let (message_id, thread, event) = match &gesture.deed {
        Deed::Post {
            text,
            fields,
            files,
        } if files.is_empty() => {
            let mut content = plain(text);
            if let Some(root) = root {
                content["m.relates_to"] = json!({ "rel_type": "m.thread", "event_id": root });
            }
            for (key, value) in fields {
                content[key] = value.clone();
            }
            let event = compose(stage, room, message::MESSAGE, user, content);
            (ids::id_of(&event), post(stage, room, &event), event)
        }
        Deed::Edit { message_id, text } => {
            let before = in_room(stage, room).find_map(|recorded| recorded.find(message_id));
            if before.ok_or(Impossible::NoSuchMessage)?.value()["sender"] != *user {
                return Err(Impossible::NotTheAuthor);
            }
            let mut content = plain(&format!("* {text}"));
            content["m.new_content"] = plain(text);
            content["m.relates_to"] = json!({ "rel_type": "m.replace", "event_id": message_id });
            let event = compose(stage, room, message::MESSAGE, user, content);
            let thread = edit(stage, room, message_id, &event).map(|(thread, _)| thread);
            (Some(message_id.clone()), thread, event)
        }
        Deed::Delete { message_id } => {
            let mut event = compose(
                stage,
                room,
                ids::REDACTION,
                user,
                json!({ "redacts": message_id }),
            );
            event["redacts"] = json!(message_id);
            (
                Some(message_id.clone()),
                remove(stage, room, message_id),
                event,
            )
        }
        Deed::Post { .. } | Deed::Click { .. } | Deed::Command { .. } => {
            return Err(Impossible::NotOnThisPlatform);
        }
    };
    let thread = thread.ok_or(Impossible::NoSuchMessage)?;
    if let Some(name) = &gesture.name {
        stage.learn_name(&thread, message::name_key(user, room), name);
    }
    Ok(Performed {
        thread,
        message_id,
        event,
    })
}

/// The first reply to a message starts its thread.
fn post(stage: &mut Stage, room: &str, event: &Value) -> Option<ThreadRef> {
    let root = ids::thread_of(event);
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
        .extend(RawMessage::of_value(&Matrix, event));
    Some(recorded.thread.clone())
}

/// A root stands both in its room and in its thread.
fn holders(stage: &Stage, room: &str, id: &MessageId) -> Vec<ThreadRef> {
    let holders = in_room(stage, room).filter(|recorded| recorded.find(id).is_some());
    holders.map(|recorded| recorded.thread.clone()).collect()
}

/// Gives the message's conversation, and the message as it is now.
fn edit(stage: &mut Stage, room: &str, id: &MessageId, edit: &Value) -> Option<(ThreadRef, Value)> {
    let holders = holders(stage, room, id);
    let bundle = |fields: &mut Map<String, Value>| {
        fields.insert(
            "unsigned".into(),
            json!({ "m.relations": { "m.replace": edit } }),
        );
    };
    let message = stage.change(&holders, id, bundle);
    Some((holders.into_iter().next()?, message))
}

fn remove(stage: &mut Stage, room: &str, id: &MessageId) -> Option<ThreadRef> {
    let holders = holders(stage, room, id);
    for thread in &holders {
        stage
            .get_mut(KEY, thread.path())?
            .messages
            .retain(|event| !event.has_id(id));
    }
    holders.into_iter().next()
}

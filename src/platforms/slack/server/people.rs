//! What people do, and the events that Slack sends of it.

use serde_json::{Value, json};

use super::{
    RESPOND, TEAM, envelope, fields,
    messages::{self, Posted},
};
use crate::{
    core::{MessageId, ThreadRef, json::Json},
    platforms::{
        adapter::{
            gesture::{Deed, Gesture, Impossible, Performed, find_within, split_command},
            stage::{Stage, file_url},
        },
        slack::{KEY, ids::Address},
    },
};

pub fn perform(
    stage: &mut Stage,
    thread: &ThreadRef,
    gesture: &Gesture,
    origin: &str,
) -> Result<Performed, Impossible> {
    let (address, user) = (Address::of(thread), &gesture.user);
    let find = |stage: &Stage, id: &MessageId| {
        messages::find(stage, address.channel, id.as_str()).ok_or(Impossible::NoSuchMessage)
    };
    let response_url = format!("{origin}/api/{RESPOND}?channel={}", address.channel);
    let (posted, event) = match &gesture.deed {
        Deed::Post {
            text,
            files,
            fields: more,
        } => {
            let mut message = fields(json!({ "user": user, "text": text, "team": TEAM }));
            let mut shared = Vec::new();
            for file in files {
                let id = format!("F{}", messages::next_ts(stage).order());
                let thread =
                    messages::open(stage, address).map_err(|_| Impossible::NoSuchMessage)?;
                stage.keep_file(KEY, thread.path(), &id, file.data.clone());
                shared.push(json!({
                    "id": id, "name": file.name, "mimetype": file.media_type(), "size": file.data.len(), "url_private": file_url(origin, &id),
                }));
            }
            if !shared.is_empty() {
                message.extend(fields(json!({ "subtype": "file_share", "files": shared })));
            }
            message.extend(more.clone());
            let posted =
                messages::add(stage, address, message).map_err(|_| Impossible::NoSuchMessage)?;
            let event = envelope(address, posted.message.clone(), posted.ts);
            (Some(posted), event)
        }
        Deed::Edit { message_id, text } => {
            let mut posted = find(stage, message_id)?;
            let before = Some(posted.message.clone()).filter(|message| message["user"] == *user);
            let before = before.ok_or(Impossible::NotTheAuthor)?;
            posted.edit(stage, &fields(json!({ "text": text })));
            let event = change_event(stage, &posted, before);
            (Some(posted), event)
        }
        Deed::Delete { message_id } => {
            let mut posted = find(stage, message_id)?;
            let before = posted.message.clone();
            posted.remove(stage);
            let event = change_event(stage, &posted, before);
            (Some(posted), event)
        }
        Deed::Click { message_id, button } => {
            let posted = find(stage, message_id)?;
            let mut event = click(stage, &posted, button)?;
            event["user"] = json!({ "id": user, "name": gesture.name.as_ref().or(stage.name_of(KEY, user)).unwrap_or(user), "team_id": TEAM });
            event["response_url"] = format!("{response_url}&ts={}", posted.ts).into();
            (Some(posted), event)
        }
        Deed::Command { text } => {
            let ((name, text), ts) = (split_command(text)?, messages::next_ts(stage).id());
            let event = json!({
                "command": format!("/{name}"), "text": text, "channel_id": address.channel, "user_id": user,
                "team_id": TEAM, "trigger_id": ts, "response_url": format!("{response_url}&command={ts}"),
            });
            (None, event)
        }
    };
    let thread = posted.as_ref().map_or_else(
        || thread.with_path(address.channel),
        |posted| posted.thread.clone(),
    );
    if let Some(name) = &gesture.name {
        stage.learn_name(&thread, user.clone(), name);
    }
    let message_id = posted.map(|posted| posted.ts.id());
    Ok(Performed {
        thread,
        message_id,
        event,
    })
}

fn change_event(stage: &mut Stage, now: &Posted, before: Value) -> Value {
    let ts = messages::next_ts(stage);
    let mut event = match &now.message {
        Value::Null => json!({ "subtype": "message_deleted", "deleted_ts": now.ts.id() }),
        message => json!({ "subtype": "message_changed", "message": message }),
    };
    (event["ts"], event["hidden"], event["previous_message"]) =
        (json!(ts.id()), true.into(), before);
    envelope(Address::of(&now.thread), event, ts)
}

fn click(stage: &mut Stage, on: &Posted, wanted: &str) -> Result<Value, Impossible> {
    let is_wanted = |element: &Value| {
        element["type"] == "button"
            && [element.text("action_id"), element["text"].text("text")].contains(&wanted)
    };
    let in_block = |block| Some((block, find_within(block, &is_wanted)?));
    let found = on.message.list("blocks").iter().find_map(in_block);
    let (block, button) = found.ok_or(Impossible::NoSuchButton)?;
    let (mut action, ts) = (button.clone(), messages::next_ts(stage).id());
    (action["block_id"], action["action_ts"]) = (block.text("block_id").into(), json!(ts));
    Ok(json!({
        "type": "block_actions", "api_app_id": super::APP, "team": { "id": TEAM }, "channel": { "id": on.channel() },
        "container": { "type": "message", "channel_id": on.channel(), "message_ts": on.ts.id(), "thread_ts": on.message["thread_ts"], "is_ephemeral": on.is_ephemeral() },
        "message": on.message, "actions": [action], "trigger_id": ts,
    }))
}

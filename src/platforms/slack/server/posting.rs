//! `chat.postMessage`, `chat.update` and `chat.delete`, for the bot under test.

use serde_json::{Map, Value, json};

use super::{ErrorName, OurBot, forget_counts, in_channel, our_bot};
use crate::{
    core::{SortKey, json::Json},
    platforms::{
        adapter::{
            recording::{RawMessage, RecordedThread},
            stage::{Action, ActionKind, Reply, Stage, StageRequest},
        },
        slack::{
            KEY, Slack,
            ids::{Address, Ts},
        },
    },
};

const SECOND: u64 = 1_000_000;

/// A second after the newest message, so that a test gets the same ids each time.
fn next_ts(stage: &Stage) -> Ts {
    let played = stage
        .of(KEY)
        .filter_map(|recorded| recorded.messages.last()?.order);
    let posted = stage
        .actions
        .iter()
        .filter_map(|action| Ts::parse(action.message_id.as_str()))
        .map(Ts::order);
    Ts::at(SortKey(
        played
            .chain(posted)
            .max()
            .unwrap_or_default()
            .0
            .saturating_add(SECOND),
    ))
}

/// What the request gives a message to show. A form sends blocks as JSON inside a string.
fn content(request: &StageRequest) -> Result<Map<String, Value>, ErrorName> {
    let text = [request.param("text"), request.param("markdown_text")].concat();
    let mut fields = Map::from_iter([("text".to_owned(), text.clone().into())]);
    for key in ["blocks", "attachments"] {
        let json = request.param(key);
        if !json.is_empty() {
            fields.insert(
                key.into(),
                serde_json::from_str(&json).map_err(|_| "invalid_blocks_format")?,
            );
        }
    }
    if text.is_empty() && fields.len() == 1 {
        Err("no_text")
    } else {
        Ok(fields)
    }
}

pub fn post(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let channel = request.param("channel");
    let sibling = in_channel(stage, &channel)
        .next()
        .ok_or("channel_not_found")?;
    let address = Address {
        channel: &channel,
        root: Ts::parse(&request.param("thread_ts")),
    };
    let path = address.to_string();
    if stage.get(KEY, &path).is_none() {
        // The first reply to a message of the channel starts its thread.
        let root = address.root.map(|root| {
            in_channel(stage, &channel)
                .find_map(|recorded| recorded.find(&root.id()))
                .ok_or("thread_not_found")
        });
        let messages = root.transpose()?.map(|root| root.raw.clone());
        let fresh = RecordedThread::new(&Slack, sibling.thread.with_path(&path), messages);
        stage.play(RecordedThread {
            self_ids: sibling.self_ids.clone(),
            names: sibling.names.clone(),
            ..fresh
        });
    }

    let (ts, OurBot { user, bot }) = (next_ts(stage), our_bot(stage));
    let mut message = json!({ "type": "message", "ts": ts.id(), "user": user, "bot_id": bot });
    for (key, value) in content(request)? {
        message[key] = value;
    }
    if let Some(root) = address.root {
        message["thread_ts"] = json!(root.id());
    }
    let thread = stage.get_mut(KEY, &path).ok_or("channel_not_found")?;
    thread
        .messages
        .extend(RawMessage::of_value(&Slack, &message));
    Ok(done(stage, &path, ActionKind::Post, ts, message))
}

pub fn update(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let OwnPost { path, index, ts } = find_own(stage, request, "cant_update_message")?;
    let (edited_at, content) = (next_ts(stage), content(request)?);
    let message = &mut stage
        .get_mut(KEY, &path)
        .ok_or("message_not_found")?
        .messages[index];
    message.change(|fields| {
        fields.shift_remove("blocks");
        fields.extend(content);
        fields.insert("edited".into(), json!({ "ts": edited_at.id() }));
    });
    let message = message.value();
    Ok(done(stage, &path, ActionKind::Edit, ts, message))
}

pub fn delete(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let OwnPost { path, index, ts } = find_own(stage, request, "cant_delete_message")?;
    let thread = stage.get_mut(KEY, &path).ok_or("message_not_found")?;
    thread.messages.remove(index);
    if Address::of(&thread.thread).root == Some(ts) && !thread.messages.is_empty() {
        let tombstone = json!({ "ts": ts.id(), "subtype": "tombstone", "user": "USLACKBOT" });
        thread
            .messages
            .splice(index..index, RawMessage::of_value(&Slack, &tombstone));
    }
    Ok(done(stage, &path, ActionKind::Delete, ts, Value::Null))
}

struct OwnPost {
    path: String,
    index: usize,
    ts: Ts,
}

fn find_own(
    stage: &Stage,
    request: &StageRequest,
    not_ours: ErrorName,
) -> Result<OwnPost, ErrorName> {
    let ts = Ts::parse(&request.param("ts")).ok_or("message_not_found")?;
    let channel = request.param("channel");
    let holds = |recorded: &RecordedThread| {
        recorded
            .messages
            .iter()
            .position(|message| message.order == Some(ts.order()))
    };
    // A thread's name sorts after its channel's, so a root is found in its thread.
    let (thread, index) = in_channel(stage, &channel)
        .filter_map(|recorded| Some((recorded, holds(recorded)?)))
        .last()
        .ok_or("message_not_found")?;
    let (message, OurBot { user, bot }) = (thread.messages[index].value(), our_bot(stage));
    if message["user"] != user && message["bot_id"] != bot {
        return Err(not_ours);
    }
    Ok(OwnPost {
        path: thread.thread.path().to_owned(),
        index,
        ts,
    })
}

fn done(stage: &mut Stage, path: &str, action: ActionKind, ts: Ts, message: Value) -> Reply {
    let channel = Address::parse(path).map_or(path, |address| address.channel);
    let reply =
        Reply::ok(&json!({ "ok": true, "channel": channel, "ts": ts.id(), "message": message }));
    if let Some(recorded) = stage.get_mut(KEY, path) {
        forget_counts(recorded);
        let (thread, text) = (recorded.thread.clone(), message.text("text").to_owned());
        stage.actions.push(Action {
            action,
            thread,
            message_id: ts.id(),
            text,
            message,
        });
    }
    reply
}

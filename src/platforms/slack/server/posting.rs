//! The `chat.` methods and the answer to an interaction, for the bot under test.

use serde_json::{Map, Value, json};

use super::{
    ErrorName, OurBot, directory, fields,
    messages::{self, Posted},
    our_bot,
};
use crate::{
    core::json::Json,
    platforms::{
        adapter::stage::{Action, ActionKind, OpenInteraction, Reply, Stage, StageRequest},
        slack::ids::{Address, Ts},
    },
};

const STREAMING_STATE: &str = "streaming_state";
const IN_PROGRESS: &str = "in_progress";

/// A list among the parameters. A form sends one as JSON inside a string.
pub fn list_in(request: &StageRequest, key: &str) -> Result<Option<Vec<Value>>, ErrorName> {
    let json = Some(request.param(key)).filter(|json| !json.is_empty());
    json.map(|json| serde_json::from_str(&json).map_err(|_| "invalid_arguments"))
        .transpose()
}

/// What the request gives a message to show.
fn content(request: &StageRequest) -> Result<Map<String, Value>, ErrorName> {
    let text = [request.param("text"), request.param("markdown_text")].concat();
    let mut content = fields(json!({ "text": text }));
    for key in ["blocks", "attachments"] {
        let list = list_in(request, key).map_err(|_| "invalid_blocks_format")?;
        content.extend(list.map(|list| (key.to_owned(), list.into())));
    }
    if text.is_empty() && content.len() == 1 {
        Err("no_text")
    } else {
        Ok(content)
    }
}

pub fn as_our_bot(stage: &Stage, content: Map<String, Value>) -> Map<String, Value> {
    let OurBot { user, bot } = our_bot(stage);
    let mut message = fields(json!({ "user": user, "bot_id": bot }));
    message.extend(content);
    message
}

pub fn address<'a>(channel: &'a str, request: &StageRequest) -> Address<'a> {
    Address {
        channel,
        root: Ts::parse(&request.param("thread_ts")),
    }
}

pub fn post(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let mut message = as_our_bot(stage, content(request)?);
    if let Ok(metadata) = serde_json::from_str(&request.param("metadata")) {
        message.insert("metadata".into(), metadata);
    }
    if matches!(request.param("reply_broadcast").as_str(), "true" | "1") {
        message.insert("subtype".into(), "thread_broadcast".into());
    }
    let mut channel = request.param("channel");
    if channel.starts_with(['U', 'W']) {
        channel = directory::direct_with(stage, &channel)?;
    }
    let posted = messages::add(stage, address(&channel, request), message)?;
    Ok(done(stage, ActionKind::Post, &posted))
}

/// No read shows it, but it is among the bot's actions.
pub fn post_ephemeral(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let mut message = as_our_bot(stage, content(request)?);
    message.insert("is_ephemeral".into(), true.into());
    let posted = messages::compose(stage, address(&request.param("channel"), request), message)?;
    done(stage, ActionKind::Post, &posted);
    Ok(Reply::ok(
        &json!({ "ok": true, "message_ts": posted.ts.id() }),
    ))
}

pub fn update(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let mut posted = find_own(stage, request, "cant_update_message")?;
    if posted.message[STREAMING_STATE] == IN_PROGRESS {
        return Err("streaming_state_conflict");
    }
    posted.edit(stage, &content(request)?);
    Ok(done(stage, ActionKind::Edit, &posted))
}

pub fn delete(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let mut posted = find_own(stage, request, "cant_delete_message")?;
    posted.remove(stage);
    posted.message = Value::Null;
    Ok(done(stage, ActionKind::Delete, &posted))
}

/// A request to a `response_url`, whose query names the channel and the message that was clicked.
pub fn respond(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let is_set = |name| request.param(name) == "true";
    // For a command, the original is the first answer to it.
    let command = request.param("command");
    let first_answer = stage
        .interactions
        .get(&command)
        .and_then(|command| command.original.as_ref());
    let mut params = request.params.clone();
    params.extend(first_answer.map(|id| ("ts".to_owned(), json!(id))));
    let on_original = StageRequest {
        params: &params,
        ..*request
    };
    let replaces = if command.is_empty() {
        request.param("replace_original") != "false"
    } else {
        is_set("replace_original")
    };
    if is_set("delete_original") {
        return delete(stage, &on_original);
    } else if replaces && params.contains_key("ts") {
        return update(stage, &on_original);
    }
    let is_private = request.param("response_type") != "in_channel";
    let reply = if is_private {
        post_ephemeral(stage, request)
    } else {
        post(stage, request)
    }?;
    if let Some(Action {
        thread, message_id, ..
    }) = stage
        .actions
        .last()
        .filter(|_| !command.is_empty())
        .cloned()
    {
        let answered = OpenInteraction {
            thread,
            original: Some(message_id),
            is_acknowledged: true,
            is_private,
        };
        stage.interactions.entry(command).or_insert(answered);
    }
    Ok(reply)
}

fn streamed_text(request: &StageRequest) -> Result<String, ErrorName> {
    let chunks = list_in(request, "chunks")?.unwrap_or_default();
    let texts = chunks
        .iter()
        .filter(|chunk| chunk["type"] == "markdown_text");
    Ok(request.param("markdown_text") + &texts.map(|chunk| chunk.text("text")).collect::<String>())
}

pub fn start_stream(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let channel = request.param("channel");
    let address = Some(address(&channel, request)).filter(|address| address.root.is_some());
    let content = fields(json!({ "text": streamed_text(request)?, STREAMING_STATE: IN_PROGRESS }));
    let posted = messages::add(
        stage,
        address.ok_or("invalid_arguments")?,
        as_our_bot(stage, content),
    )?;
    Ok(done(stage, ActionKind::Post, &posted))
}

pub fn append_stream(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    stream_on(stage, request, IN_PROGRESS)
}

pub fn stop_stream(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    stream_on(stage, request, "completed")
}

fn stream_on(stage: &mut Stage, request: &StageRequest, state: &str) -> Result<Reply, ErrorName> {
    let mut posted = find_own(stage, request, "message_not_owned_by_app")?;
    if posted.message[STREAMING_STATE] != IN_PROGRESS {
        return Err("message_not_in_streaming_state");
    }
    let text = posted.message.text("text").to_owned() + &streamed_text(request)?;
    let mut content = fields(json!({ "text": text, STREAMING_STATE: state }));
    if let Some(mut blocks) = list_in(request, "blocks")? {
        blocks.insert(0, json!({ "type": "markdown", "text": text }));
        content.insert("blocks".into(), blocks.into());
    }
    posted.change(stage, |fields| fields.extend(content.clone()));
    Ok(done(stage, ActionKind::Edit, &posted))
}

pub fn permalink(stage: &Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let channel = request.param("channel");
    let posted =
        messages::find(stage, &channel, &request.param("message_ts")).ok_or("message_not_found")?;
    let mut link = format!(
        "https://replay.slack.com/archives/{channel}/p{}",
        posted.ts.to_string().replace('.', "")
    );
    if let Some(root) = Address::of(&posted.thread)
        .root
        .filter(|&root| root != posted.ts)
    {
        link += &format!("?thread_ts={root}&cid={channel}");
    }
    Ok(Reply::ok(
        &json!({ "ok": true, "channel": channel, "permalink": link }),
    ))
}

fn find_own(
    stage: &Stage,
    request: &StageRequest,
    not_ours: ErrorName,
) -> Result<Posted, ErrorName> {
    let posted = messages::find(stage, &request.param("channel"), &request.param("ts"))
        .ok_or("message_not_found")?;
    let OurBot { user, bot } = our_bot(stage);
    let is_ours = posted.message["user"] == user || posted.message["bot_id"] == bot;
    if is_ours { Ok(posted) } else { Err(not_ours) }
}

pub fn done(stage: &mut Stage, action: ActionKind, posted: &Posted) -> Reply {
    let Posted {
        thread,
        ts,
        message,
    } = posted;
    stage.note(
        action,
        thread.clone(),
        ts.id(),
        message.text("text"),
        message,
    );
    Reply::ok(
        &json!({ "ok": true, "channel": posted.channel(), "ts": ts.id(), "message": message }),
    )
}

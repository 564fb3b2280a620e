//! The replay server as Slack.

mod directory;
mod messages;
mod people;
mod posting;
mod reading;
mod uploads;

pub use people::perform;
use serde_json::{Map, Value, json};

use super::{
    KEY,
    ids::{Address, Ts},
};
use crate::platforms::adapter::{
    recording::RecordedThread,
    stage::{Reply, Stage, StageRequest},
};

const TEAM: &str = "T0REPLAY";
const APP: &str = "A0REPLAY";
/// The method behind an interaction's `response_url`.
const RESPOND: &str = "replay.respond";
const SCOPES: &str = "channels:history,groups:history,im:history,mpim:history,channels:read,groups:read,im:read,mpim:read,users:read,files:read";

/// Slack's name for an error.
type ErrorName = &'static str;

pub fn answer(stage: &mut Stage, method: &str, request: &StageRequest) -> Reply {
    let answer = match method {
        "auth.test" => Ok(identity(stage)),
        "users.info" => directory::member(stage, request, "user").ok_or("user_not_found"),
        "bots.info" => directory::member(stage, request, "bot").ok_or("bot_not_found"),
        "conversations.info" => directory::channel(stage, request),
        "conversations.open" => directory::open(stage, request),
        "usergroups.list" => {
            let groups = stage
                .of(KEY)
                .flat_map(|recorded| recorded.names.iter())
                .filter(|(id, _)| id.starts_with('S'));
            let groups: Vec<_> = groups
                .map(|(id, handle)| json!({ "id": id, "handle": handle }))
                .collect();
            Ok(Reply::ok(&json!({ "ok": true, "usergroups": groups })))
        }
        "users.conversations" => Ok(conversations(stage, request)),
        "conversations.replies" => reading::replies(stage, request),
        "conversations.history" => reading::history(stage, request),
        "chat.postMessage" => posting::post(stage, request),
        "chat.update" => posting::update(stage, request),
        "chat.delete" => posting::delete(stage, request),
        "chat.postEphemeral" => posting::post_ephemeral(stage, request),
        "chat.startStream" => posting::start_stream(stage, request),
        "chat.appendStream" => posting::append_stream(stage, request),
        "chat.stopStream" => posting::stop_stream(stage, request),
        "chat.getPermalink" => posting::permalink(stage, request),
        "files.getUploadURLExternal" => uploads::announce(stage, request),
        "files.completeUploadExternal" => uploads::complete(stage, request),
        RESPOND => posting::respond(stage, request),
        // Bots do these around a reply, and no later read shows them.
        "reactions.add"
        | "reactions.remove"
        | "assistant.threads.setStatus"
        | "assistant.threads.setTitle"
        | "assistant.threads.setSuggestedPrompts"
        | "agents.sessions.setStatus"
        | "agents.sessions.rename"
        | "views.open"
        | "views.push"
        | "views.update"
        | "views.publish" => Ok(Reply::ok(&json!({ "ok": true }))),
        _ => match method.strip_prefix(uploads::RECEIVE) {
            Some(file) => uploads::receive(stage, file, request),
            None => Err("unknown_method"),
        },
    };
    answer.unwrap_or_else(|error| Reply::ok(&json!({ "ok": false, "error": error })))
}

/// The fields of a JSON object.
fn fields(object: Value) -> Map<String, Value> {
    match object {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// A message event as the Events API sends it.
pub fn envelope(address: Address, mut event: Value, at: Ts) -> Value {
    event["type"] = "message".into();
    event["channel"] = address.channel.into();
    event["channel_type"] = if address.is_direct() { "im" } else { "channel" }.into();
    event["event_ts"] = json!(at.id());
    json!({ "type": "event_callback", "team_id": TEAM, "api_app_id": APP, "event": event })
}

struct OurBot {
    user: String,
    bot: String,
}

fn our_bot(stage: &Stage) -> OurBot {
    let find = |kinds: &[char], otherwise: &str| {
        let mut ids = stage.of(KEY).flat_map(|recorded| &recorded.self_ids);
        ids.find(|id| id.starts_with(kinds))
            .map_or(otherwise, String::as_str)
            .to_owned()
    };
    OurBot {
        user: find(&['U', 'W'], "U0REPLAY"),
        bot: find(&['B'], "B0REPLAY"),
    }
}

fn identity(stage: &Stage) -> Reply {
    let OurBot { user, bot } = our_bot(stage);
    let name = stage.name_of(KEY, &user).map_or("replay", String::as_str);
    let body = json!({ "ok": true, "user": name, "user_id": user, "bot_id": bot, "team": "Replay", "team_id": TEAM });
    Reply {
        headers: vec![("x-oauth-scopes", SCOPES)],
        ..Reply::ok(&body)
    }
}

fn conversations(stage: &Stage, request: &StageRequest) -> Reply {
    let types = request.param("types");
    let is_wanted = |address: &Address| {
        let kind = if address.is_direct() {
            "im"
        } else {
            "public_channel"
        };
        types.split(',').any(|wanted| wanted == kind)
    };
    let addresses = stage.of(KEY).map(|recorded| Address::of(&recorded.thread));
    let ids: std::collections::BTreeSet<&str> = addresses
        .filter(is_wanted)
        .map(|address| address.channel)
        .collect();
    let channels: Vec<_> = ids.into_iter().map(|id| json!({ "id": id })).collect();
    Reply::ok(&json!({ "ok": true, "channels": channels }))
}

/// The recordings of a channel's threads, and that of the channel itself.
fn in_channel<'a>(stage: &'a Stage, channel: &'a str) -> impl Iterator<Item = &'a RecordedThread> {
    stage
        .of(KEY)
        .filter(move |recorded| Address::of(&recorded.thread).channel == channel)
}

pub fn forget_counts(thread: &mut RecordedThread) {
    let Some(root) = Address::of(&thread.thread).root.map(Ts::id) else {
        return;
    };
    if let Some(root) = thread
        .messages
        .iter_mut()
        .find(|message| message.has_id(&root))
    {
        root.change(|fields| {
            fields.retain(|key, _| !matches!(key.as_str(), "reply_count" | "latest_reply"))
        });
    }
}

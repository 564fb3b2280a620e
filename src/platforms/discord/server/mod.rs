//! The replay server as Discord.

mod interactions;
mod messages;
mod people;
mod posting;
mod reading;

use serde_json::{Value, json};

pub use people::perform;
pub use reading::channel_object;

use super::KEY;
use crate::platforms::adapter::{
    recording::RecordedThread,
    stage::{Reply, Stage, StageRequest},
};

/// For recordings that do not say who our bot is.
const NOBODY: &str = "3";
const MESSAGE_CONTENT_INTENT: u64 = 1 << 19;

pub fn answer(stage: &mut Stage, route: &str, request: &StageRequest) -> Reply {
    let segments: Vec<&str> = route.split('/').collect();

    let either = |outcome: Result<Reply, Reply>| Some(outcome.unwrap_or_else(|refusal| refusal));
    let answer = match (request.verb, &segments[..]) {
        ("GET", ["users", "@me"]) => Some(Reply::ok(&our_bot(stage))),
        ("GET", ["oauth2", "applications", "@me"] | ["applications", "@me"]) => {
            Some(Reply::ok(&application(stage)))
        }
        ("POST", ["interactions", id, token, "callback"]) => {
            either(interactions::acknowledge(stage, id, token, request))
        }
        (_, ["webhooks", _, token]) => either(interactions::follow_up(stage, token, None, request)),
        (_, ["webhooks", _, token, "messages", id]) => {
            either(interactions::follow_up(stage, token, Some(id), request))
        }
        // A bot registers its commands when it starts.
        ("PUT", ["applications", .., "commands"]) => Some(Reply::ok(&json!([]))),
        ("GET", _) => reading::answer(stage, &segments, request),
        ("POST", ["channels", channel, "messages"]) => {
            let content = posting::content(stage, channel, request);
            Some(posting::reply(posting::post(stage, channel, content)))
        }
        ("PATCH", ["channels", channel, "messages", id]) => {
            let content = posting::content(stage, channel, request);
            Some(posting::reply(posting::edit(stage, channel, id, &content)))
        }
        ("POST", ["channels", channel, "messages", id, "threads"]) => {
            posting::open_thread(stage, channel, id, request)
        }
        ("DELETE", ["channels", channel, "messages", id]) => {
            Some(posting::delete(stage, channel, id))
        }
        // Bots do these around a reply, and no later read shows them.
        (_, ["channels", _, "typing"] | ["channels", _, "messages", _, "reactions", ..]) => {
            Some(no_content())
        }
        _ => Some(refusal(
            404,
            0,
            "The replay server does not have this route",
        )),
    };
    answer.unwrap_or_else(unknown_channel)
}

fn unknown_channel() -> Reply {
    refusal(404, 10003, "Unknown Channel")
}

fn refusal(status: u16, code: u32, message: &str) -> Reply {
    Reply::new(status, &json!({ "code": code, "message": message }))
}

fn unknown_message() -> Reply {
    refusal(404, 10008, "Unknown Message")
}

fn no_content() -> Reply {
    Reply {
        status: 204,
        headers: Vec::new(),
        body: Vec::new(),
    }
}

fn our_bot(stage: &Stage) -> Value {
    let id = stage
        .of(KEY)
        .find_map(|recorded| recorded.self_ids.first())
        .map_or(NOBODY, String::as_str);
    json!({ "id": id, "username": "replay", "discriminator": "0", "avatar": null, "bot": true })
}

/// It has the fields that the bot libraries insist on when they sign in.
fn application(stage: &Stage) -> Value {
    let bot = our_bot(stage);
    json!({
        "id": bot["id"], "name": "replay", "flags": MESSAGE_CONTENT_INTENT, "owner": bot,
        "description": "", "icon": null, "verify_key": "",
        "bot_public": false, "bot_require_code_grant": false,
    })
}

pub fn forget_counts(thread: &mut RecordedThread) {
    if let Some(fields) = thread.channel.as_object_mut() {
        fields.retain(|key, _| !matches!(key.as_str(), "message_count" | "last_message_id"));
    }
}

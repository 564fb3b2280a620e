//! The replay server as a Matrix homeserver. It has no `/sync`.

mod posting;
mod reading;

use percent_encoding::percent_decode_str;
pub use posting::perform;
use serde_json::json;

use super::KEY;
use crate::platforms::adapter::stage::{Reply, Stage, StageRequest};

/// For recordings that do not say who our bot is.
const NOBODY: &str = "@replay:localhost";

pub fn answer(stage: &mut Stage, route: &str, request: &StageRequest) -> Reply {
    let decoded: Vec<_> = route
        .split('/')
        .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
        .collect();
    let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
    let answer = match (request.verb, &segments[..]) {
        ("GET", ["versions"]) => Some(Reply::ok(&json!({ "versions": ["v1.11"] }))),
        ("GET", [_, "account", "whoami"]) => Some(Reply::ok(&json!({ "user_id": our_bot(stage) }))),
        ("GET", [_, "joined_rooms"]) => {
            let addresses = stage
                .of(KEY)
                .filter_map(|recorded| super::ids::Address::parse(recorded.thread.path()));
            let rooms: std::collections::BTreeSet<&str> =
                addresses.map(|address| address.room).collect();
            Some(Reply::ok(&json!({ "joined_rooms": rooms })))
        }
        ("GET", [_, "media", "download", server, id]) => {
            file(stage, &format!("mxc://{server}/{id}"))
        }
        ("GET", [_, "rooms", room, rest @ ..]) => reading::answer(stage, room, rest, request),
        ("PUT", [_, "rooms", room, "send", kind, _]) => posting::send(stage, room, kind, request),
        ("PUT", [_, "rooms", room, "redact", id, _]) => posting::redact(stage, room, id),
        // Bots do these around a reply, and no later read shows them.
        (_, [_, "rooms", _, "typing" | "receipt" | "read_markers", ..]) => {
            Some(Reply::ok(&json!({})))
        }
        _ => Some(refusal(404, "M_UNRECOGNIZED", "Unrecognized request")),
    };
    answer.unwrap_or_else(|| refusal(404, "M_NOT_FOUND", "Not found"))
}

fn refusal(status: u16, code: &str, message: &str) -> Reply {
    Reply::new(status, &json!({ "errcode": code, "error": message }))
}

fn our_bot(stage: &Stage) -> String {
    let id = stage.of(KEY).find_map(|recorded| recorded.self_ids.first());
    id.map_or(NOBODY, String::as_str).to_owned()
}

fn file(stage: &Stage, address: &str) -> Option<Reply> {
    let bytes = stage
        .of(KEY)
        .find_map(|recorded| recorded.files.get(address))?;
    Some(Reply {
        status: 200,
        headers: Vec::new(),
        body: bytes.to_vec(),
    })
}

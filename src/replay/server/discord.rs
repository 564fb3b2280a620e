//! The replay server as Discord.

use axum::{http::StatusCode, response::Response};
use serde_json::{Value, json, value::RawValue};

use super::{Params, Stage, reply};
use crate::{
    model::{MessageId, Platform, json::Json},
    replay::recording::{RawMessage, RecordedThread},
};

/// For recordings that do not say where their thread is.
const GUILD: &str = "1";
const PARENT: &str = "2";
const NOBODY: &str = "3";
const MESSAGE_CONTENT_INTENT: u64 = 1 << 19;

pub(super) fn answer(stage: &Stage, route: &str, params: &Params) -> Response {
    let id = |text: &str| MessageId::on(Platform::Discord, text);
    let thread = |text: &str| stage.threads.get(&("".into(), id(text)?));
    let me = stage
        .in_channel("")
        .find_map(|recorded| recorded.self_ids.first())
        .map_or(NOBODY, String::as_str);
    let channels = || stage.in_channel("").map(channel);
    let listing = |archived: bool, key: &str, place: &str| {
        let threads: Vec<Value> = channels()
            .filter(|thread| {
                thread[key] == place && thread["thread_metadata"].flag("archived") == archived
            })
            .collect();
        Some(json!({ "threads": threads, "members": [], "has_more": false }))
    };
    let found = match route.split('/').collect::<Vec<_>>()[..] {
        ["users", "@me"] => Some(
            json!({ "id": me, "username": "replay", "discriminator": "0", "avatar": null, "bot": true }),
        ),
        ["oauth2", "applications", "@me"] | ["applications", "@me"] => {
            Some(json!({ "id": me, "name": "replay", "flags": MESSAGE_CONTENT_INTENT }))
        }
        ["users", user] => stage
            .name_of(&format!("@{user}"))
            .map(|name| json!({ "id": user, "username": name })),
        ["guilds", _, "roles"] => {
            let names = stage
                .in_channel("")
                .flat_map(|recorded| recorded.names.iter());
            Some(
                names
                    .filter_map(|(key, name)| {
                        Some(json!({ "id": key.strip_prefix('&')?, "name": name }))
                    })
                    .collect(),
            )
        }
        ["guilds", guild, "threads", "active"] => listing(false, "guild_id", guild),
        ["channels", parent, "threads", "archived", "public"] => listing(true, "parent_id", parent),
        ["channels", place] => thread(place).map(channel).or_else(|| {
            let guild = channels()
                .find(|thread| thread["parent_id"] == place)
                .map(|thread| thread["guild_id"].clone());
            let name = stage.name_of(&format!("#{place}"));
            (guild.is_some() || name.is_some())
                .then(|| json!({ "id": place, "type": 0, "guild_id": guild, "name": name }))
        }),
        ["channels", place, "messages"] => match thread(place) {
            Some(thread) => return reply(StatusCode::OK, &page(thread, params, stage.paging.size)),
            None => None,
        },
        ["channels", place, "messages", message] => {
            match thread(place)
                .or_else(|| thread(message))
                .and_then(|thread| thread.find(id(message)?))
            {
                Some(message) => return reply(StatusCode::OK, &message.raw),
                None => {
                    return reply(
                        StatusCode::NOT_FOUND,
                        &json!({ "code": 10008, "message": "Unknown Message" }),
                    );
                }
            }
        }
        _ => None,
    };
    match found {
        Some(body) => reply(StatusCode::OK, &body),
        None => reply(
            StatusCode::NOT_FOUND,
            &json!({ "code": 10003, "message": "Unknown Channel" }),
        ),
    }
}

/// The channel that the root was posted in, if that is not the thread itself.
fn starter_channel(thread: &RecordedThread) -> Option<String> {
    thread
        .find(thread.thread.root)?
        .value()
        .scalar("channel_id")
        .filter(|channel| *channel != thread.thread.root.to_string())
}

fn listed(thread: &RecordedThread) -> impl DoubleEndedIterator<Item = &RawMessage> {
    let starter = starter_channel(thread).map(|_| thread.thread.root);
    thread
        .messages
        .iter()
        .filter(move |message| starter.is_none() || message.id != starter)
}

/// The recorded channel object, with what it lacks worked out.
fn channel(thread: &RecordedThread) -> Value {
    let mut channel = json!({ "type": 11, "name": "", "last_message_id": listed(thread).next_back().and_then(|message| message.id) });
    if !matches!(thread.channel["type"].as_u64(), Some(1 | 3)) {
        let is_pointer = |message: &RawMessage| message.value()["type"] == 21;
        let replies = || {
            listed(thread).filter(|message| message.id.is_some_and(|id| id != thread.thread.root))
        };
        channel["message_count"] =
            (replies().count() - usize::from(replies().next().is_some_and(is_pointer))).into();
        (channel["guild_id"], channel["parent_id"]) = (
            GUILD.into(),
            starter_channel(thread).as_deref().unwrap_or(PARENT).into(),
        );
    }
    for (key, value) in thread.channel.as_object().into_iter().flatten() {
        channel[key] = value.clone();
    }
    channel["id"] = json!(thread.thread.root);
    channel
}

/// Newest first, even though `after` selects the oldest.
fn page<'a>(thread: &'a RecordedThread, params: &Params, most: usize) -> Vec<&'a RawValue> {
    let bound = |name: &str| MessageId::on(Platform::Discord, params.get(name)?);
    let size = params
        .get("limit")
        .and_then(|limit| limit.parse().ok())
        .unwrap_or(50)
        .min(most)
        .min(100);
    let (after, before) = (bound("after"), bound("before"));
    let within = listed(thread)
        .filter(|message| message.id > after && (before.is_none() || message.id < before));
    let mut page: Vec<&RawMessage> = if params.contains_key("after") {
        within.take(size).collect()
    } else {
        within.rev().take(size).collect()
    };
    page.sort_by_key(|message| std::cmp::Reverse(message.id));
    page.extend(listed(thread).filter(|message| message.id.is_none() && after.is_none()));
    page.into_iter().map(|message| &*message.raw).collect()
}

//! Channels, threads, messages and names.

use std::{cmp::Reverse, collections::BTreeSet};

use serde_json::{Value, json, value::RawValue};

use super::{our_bot, unknown_message};
use crate::{
    core::{MessageId, SortKey, json::Json},
    platforms::{
        adapter::{
            recording::{RawMessage, RecordedThread},
            stage::{Reply, Stage, StageRequest},
        },
        discord::{
            KEY,
            channel::{Channel, ChannelKind},
            message::{OUR_ROLE, STARTER_POINTER},
        },
    },
};

/// For recordings that do not say where their thread is.
const GUILD: &str = "1";
const PARENT: &str = "2";

pub fn answer(stage: &Stage, segments: &[&str], request: &StageRequest) -> Option<Reply> {
    let channels = || stage.of(KEY).map(channel_object);
    let threads = |are_archived: bool, key: &str, place: &str| {
        let is_wanted = |thread: &Value| {
            let is_thread = Channel::of(thread).is_ok_and(|channel| channel.kind.is_thread());
            is_thread
                && thread[key] == place
                && thread["thread_metadata"].flag("archived") == are_archived
        };
        json!({ "threads": channels().filter(is_wanted).collect::<Vec<_>>(), "members": [], "has_more": false })
    };
    let body = match *segments {
        ["users", "@me", "guilds"] => {
            let ids: BTreeSet<String> = channels()
                .filter_map(|channel| channel.scalar("guild_id"))
                .collect();
            ids.into_iter()
                .map(|id| json!({ "id": id, "name": "Replay" }))
                .collect()
        }
        ["guilds", guild, "channels"] => {
            let place_of = |channel: Value| match Channel::of(&channel).ok()?.container() {
                Some(container) => Some(container.parent.to_string()),
                None => channel.scalar("id"),
            };
            let ids: BTreeSet<String> = channels()
                .filter(|channel| channel["guild_id"] == guild)
                .filter_map(place_of)
                .collect();
            ids.iter()
                .filter_map(|id| channel_by_id(stage, id))
                .collect()
        }
        ["users", user] => {
            json!({ "id": user, "username": stage.name_of(KEY, &format!("@{user}"))? })
        }
        ["guilds", guild] => json!({ "id": guild, "name": "Replay", "roles": [], "emojis": [] }),
        ["guilds", _, "roles"] => {
            let names = stage.of(KEY).flat_map(|recorded| recorded.names.iter());
            names
                .filter_map(|(key, name)| {
                    let id = key.strip_prefix('&')?;
                    let bot = stage
                        .name_of(KEY, &format!("{OUR_ROLE}{id}"))
                        .map(|_| our_bot(stage)["id"].clone());
                    Some(json!({ "id": id, "name": name, "tags": { "bot_id": bot } }))
                })
                .collect()
        }
        ["guilds", guild, "threads", "active"] => threads(false, "guild_id", guild),
        ["channels", parent, "threads", "archived", "public"] => threads(true, "parent_id", parent),
        ["channels", id] => channel_by_id(stage, id)?,
        ["channels", id, "messages"] => {
            let Some(recorded) = stage.get(KEY, id) else {
                return unrecorded_channel(stage, id).map(|_| Reply::ok(&json!([])));
            };
            return Some(Reply::ok(&page(recorded, request, stage.paging.size)));
        }
        ["channels", channel, "messages", id] => {
            // A starter is asked for in the parent channel, and recorded with its thread.
            let mut places = [channel, id]
                .into_iter()
                .filter_map(|place| stage.get(KEY, place));
            let message = places.find_map(|recorded| recorded.find(&MessageId::new(id)));
            return Some(message.map_or_else(unknown_message, |message| Reply::ok(&message.raw)));
        }
        _ => return None,
    };
    Some(Reply::ok(&body))
}

fn channel_by_id(stage: &Stage, id: &str) -> Option<Value> {
    let recorded = stage.get(KEY, id).map(channel_object);
    recorded.or_else(|| unrecorded_channel(stage, id))
}

/// A channel that is known as a thread's parent, or by its name.
fn unrecorded_channel(stage: &Stage, id: &str) -> Option<Value> {
    let child = stage
        .of(KEY)
        .map(channel_object)
        .find(|thread| thread["parent_id"] == id);
    let guild = child.map(|thread| thread["guild_id"].clone());
    let name = stage.name_of(KEY, &format!("#{id}"));
    (guild.is_some() || name.is_some())
        .then(|| json!({ "id": id, "type": 0, "guild_id": guild, "name": name }))
}

fn root_of(thread: &RecordedThread) -> MessageId {
    MessageId::new(thread.thread.path())
}

/// The channel that the root was posted in, if that is not the thread itself.
fn starter_channel(thread: &RecordedThread) -> Option<String> {
    let channel = thread
        .find(&root_of(thread))?
        .value()
        .scalar("channel_id")?;
    (channel != thread.thread.path()).then_some(channel)
}

fn listed(thread: &RecordedThread) -> impl DoubleEndedIterator<Item = &RawMessage> {
    let starter = starter_channel(thread).map(|_| root_of(thread));
    thread.messages.iter().filter(move |message| {
        starter
            .as_ref()
            .is_none_or(|starter| !message.has_id(starter))
    })
}

/// The recorded channel object, with what it lacks worked out.
pub fn channel_object(thread: &RecordedThread) -> Value {
    let latest = listed(thread)
        .next_back()
        .and_then(|message| message.id.as_ref());
    let mut channel = json!({ "type": 11, "name": "", "last_message_id": latest });
    let kind = Channel::of(&thread.channel).map_or(ChannelKind::Thread, |channel| channel.kind);
    if !kind.is_direct() {
        channel["guild_id"] = GUILD.into();
    }
    if kind.is_thread() {
        let root = root_of(thread);
        let mut replies = listed(thread)
            .filter(|message| message.id.is_some() && !message.has_id(&root))
            .peekable();
        replies.next_if(|first| first.value()["type"] == STARTER_POINTER);
        channel["message_count"] = replies.count().into();
        channel["parent_id"] = starter_channel(thread).as_deref().unwrap_or(PARENT).into();
    }
    for (key, value) in thread.channel.as_object().into_iter().flatten() {
        channel[key] = value.clone();
    }
    channel["id"] = thread.thread.path().into();
    channel
}

/// Newest first, even though `after` selects the oldest.
fn page<'a>(thread: &'a RecordedThread, request: &StageRequest, most: usize) -> Vec<&'a RawValue> {
    let bound = |name: &str| request.param(name).parse::<SortKey>().ok();
    let (after, before) = (bound("after"), bound("before"));
    let limit = request.param("limit").parse().unwrap_or(50).min(100);
    let range = after.unwrap_or(SortKey::START).just_after()..before.unwrap_or(SortKey::END);
    let within =
        listed(thread).filter(|message| message.order.is_some_and(|order| range.contains(&order)));

    // Going back, a short page means that the oldest message is reached, so it is never cut.
    let mut page: Vec<&RawMessage> = match after {
        Some(_) => within.take(limit.min(most)).collect(),
        None => within.rev().take(limit).collect(),
    };
    page.sort_by_key(|message| Reverse(message.order));
    if after.is_none_or(|after| after == SortKey::START) && before.is_none() {
        page.extend(listed(thread).filter(|message| message.id.is_none()));
    }
    page.into_iter().map(|message| &*message.raw).collect()
}

//! A room's state, events and threads.

use std::cmp::Reverse;

use serde_json::{Value, json, value::RawValue};

use super::{our_bot, refusal};
use crate::{
    core::MessageId,
    platforms::{
        adapter::{
            recording::{RawMessage, RecordedThread},
            stage::{Reply, Stage, StageRequest},
        },
        matrix::{
            IS_DIRECT, KEY,
            ids::{self, Address},
            message::{ENCRYPTED, name_key},
        },
    },
};

pub fn answer(
    stage: &Stage,
    room: &str,
    segments: &[&str],
    request: &StageRequest,
) -> Option<Reply> {
    if in_room(stage, room).next().is_none() {
        return Some(refusal(403, "M_FORBIDDEN", "You are not in the room"));
    }
    let limit = request
        .param("limit")
        .parse()
        .unwrap_or(10)
        .clamp(1, stage.paging.size);
    let from = request.param("from");
    let body = match *segments {
        ["state", "m.room.member", user] => {
            json!({ "displayname": stage.name_of(KEY, &name_key(user, room))? })
        }
        ["state", "m.room.name", ..] => json!({ "name": stage.name_of(KEY, room)? }),
        ["state", "m.room.encryption", ..] => {
            let mut newest = in_room(stage, room).filter_map(|recorded| recorded.messages.last());
            newest.find(|event| event.value()["type"] == ENCRYPTED)?;
            json!({ "algorithm": "m.megolm.v1.aes-sha2" })
        }
        ["joined_members"]
            if in_room(stage, room).any(|recorded| recorded.channel[IS_DIRECT] == true) =>
        {
            json!({ "joined": { our_bot(stage): {}, "@other:localhost": {} } })
        }
        ["joined_members"] => json!({ "joined": {} }),
        ["event", id] => match thread(stage, room, id) {
            Some(thread) => root_with_summary(thread, id),
            None => holder(stage, room, id)?.find(&MessageId::new(id))?.value(),
        },
        ["context", id] => context(&surroundings(stage, room, id)?, id, limit)?,
        ["relations", root, "m.thread"] => {
            let replies = thread(stage, room, root).map_or(&[][..], |thread| replies(thread, root));
            return Some(page(replies, &from, limit, "next_batch"));
        }
        // A recording has each edit in its message.
        ["relations", _, "m.replace"] => json!({ "chunk": [] }),
        ["messages"] => {
            let events = stage.get(KEY, room).map_or(&[][..], |room| &room.messages);
            return Some(page(events, &from, limit, "end"));
        }
        ["threads"] => threads(stage, room, from.parse().unwrap_or(0), limit),
        _ => return None,
    };
    Some(Reply::ok(&body))
}

fn address_of(recorded: &RecordedThread) -> Option<Address<'_>> {
    Address::parse(recorded.thread.path())
}

/// The room's own conversation comes first.
pub fn in_room<'a>(stage: &'a Stage, room: &str) -> impl Iterator<Item = &'a RecordedThread> {
    stage
        .of(KEY)
        .filter(move |recorded| address_of(recorded).is_some_and(|address| address.room == room))
}

fn thread<'a>(stage: &'a Stage, room: &str, root: &str) -> Option<&'a RecordedThread> {
    stage.get(
        KEY,
        &Address {
            room,
            root: Some(root),
        }
        .to_string(),
    )
}

fn holder<'a>(stage: &'a Stage, room: &str, id: &str) -> Option<&'a RecordedThread> {
    in_room(stage, room).find(|recorded| recorded.find(&MessageId::new(id)).is_some())
}

fn replies<'a>(thread: &'a RecordedThread, root: &str) -> &'a [RawMessage] {
    match thread.messages.split_first() {
        Some((first, replies)) if first.has_id(&MessageId::new(root)) => replies,
        _ => &thread.messages,
    }
}

/// A root that the recording lacks was redacted.
fn root_with_summary(thread: &RecordedThread, id: &str) -> Value {
    let redacted = || json!({ "event_id": id, "type": "m.room.message", "content": {} });
    let mut root = thread
        .find(&MessageId::new(id))
        .map_or_else(redacted, RawMessage::value);
    let edit = root["unsigned"]["m.relations"]["m.replace"].clone();
    let replies = replies(thread, id);
    let summary = replies
        .last()
        .map(|last| json!({ "count": replies.len(), "latest_event": last.value() }));
    root["unsigned"] = json!({ "m.relations": { "m.replace": edit, "m.thread": summary } });
    root
}

/// A token is the id of the event that the page begins before.
fn page(events: &[RawMessage], from: &str, limit: usize, token_field: &str) -> Reply {
    let found = events
        .iter()
        .position(|event| event.has_id(&MessageId::new(from)));
    let Some(end) = found.or(from.is_empty().then_some(events.len())) else {
        return refusal(400, "M_INVALID_PARAM", "The token's event was redacted");
    };
    let start = end.saturating_sub(limit);
    let chunk: Vec<&RawValue> = events[start..end]
        .iter()
        .rev()
        .map(|event| &*event.raw)
        .collect();
    let mut answer = json!({ "chunk": chunk });
    if start > 0 {
        answer[token_field] = json!(events[start].id);
    }
    Reply::ok(&answer)
}

/// The events among which one stands. A root that was recorded apart from its room follows the
/// room's events of earlier dates.
fn surroundings<'a>(stage: &'a Stage, room: &str, id: &str) -> Option<Vec<&'a RawMessage>> {
    let holder = holder(stage, room, id)?;
    let mut events = Vec::new();
    if address_of(holder)?.root == Some(id)
        && let Some(room) = stage.get(KEY, room)
    {
        let time_of = |event: &RawMessage| ids::time_of(&event.value());
        let posted_at = time_of(holder.find(&MessageId::new(id))?);
        events.extend(
            room.messages
                .iter()
                .filter(|event| time_of(event) < posted_at),
        );
    }
    events.extend(&holder.messages);
    Some(events)
}

fn context(events: &[&RawMessage], id: &str, limit: usize) -> Option<Value> {
    let at = events
        .iter()
        .position(|event| event.has_id(&MessageId::new(id)))?;
    let start = at.saturating_sub(limit / 2);
    let before: Vec<Value> = events[start..at]
        .iter()
        .rev()
        .map(|event| event.value())
        .collect();
    let after: Vec<Value> = events[at + 1..]
        .iter()
        .take(limit / 2)
        .map(|event| event.value())
        .collect();
    Some(
        json!({ "events_before": before, "event": events[at].value(), "events_after": after, "start": events[start].id }),
    )
}

fn threads(stage: &Stage, room: &str, skipped: usize, limit: usize) -> Value {
    let root_of = |thread| Some(root_with_summary(thread, address_of(thread)?.root?));
    let mut roots: Vec<Value> = in_room(stage, room).filter_map(root_of).collect();
    roots.retain(|root| !ids::thread_summary(root).is_null());
    roots.sort_by_key(|root| Reverse(ids::time_of(&ids::thread_summary(root)["latest_event"])));
    let end = skipped.saturating_add(limit);
    let next = (end < roots.len()).then(|| end.to_string());
    json!({ "chunk": roots.iter().skip(skipped).take(limit).collect::<Vec<_>>(), "next_batch": next })
}

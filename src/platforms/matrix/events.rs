//! What an event from the bot's own `/sync` is about. The bot must add its `room_id`.

use std::sync::Arc;

use serde_json::{Value, value::RawValue};

use super::{
    api::{Endpoint, optional},
    homeserver::Homeserver,
    ids::{self, Address},
    message, ranking, upgrades,
};
use crate::{
    clock,
    core::{MessageId, Post, Reason, ThreadRef, json::Json},
    http::{AccountConfig, Context},
    platforms::adapter::{
        names::{Names, Patience},
        platform::EventTarget,
        source::{Announcement, Happening, Hint, News, Source},
    },
};

/// An edit is no message of its own.
pub fn target(event: &Value) -> Option<EventTarget> {
    if !message::is_spoken(event) || ids::edited_by(event).is_some() {
        return None;
    }
    Some(EventTarget {
        path: Address::new(event.text("room_id"), ids::thread_of(event))?.to_string(),
        message: ids::id_of(event)?,
    })
}

pub async fn hints(
    homeserver: &Homeserver,
    event: &Value,
    cx: &Context,
) -> Result<Vec<Hint>, Reason> {
    let (account, room) = (homeserver.account(), event.text("room_id"));
    if !ids::is_room(room) {
        return Ok(Vec::new());
    }
    let hint = |root: Option<&str>, news| Hint {
        thread: account.thread(&Address { room, root }.to_string()),
        discoverable: news == News::Posted && root.is_some() && homeserver.is_configured(room),
        news,
    };
    if event["type"] == upgrades::TOMBSTONE && event["state_key"] == "" {
        homeserver.upgrades.note(room, &event["content"]);
    }
    let is_ours = homeserver.known_identity().has(event.text("sender"));
    let Some(id) = ids::redacted_by(event).or(ids::edited_by(event)) else {
        let news = if is_ours { News::None } else { News::Posted };
        return Ok(Vec::from_iter(
            message::is_spoken(event).then(|| hint(ids::thread_of(event), news)),
        ));
    };

    let news = News::RevisedById(MessageId::new(id));
    let as_root = hint(Some(id), news.clone());
    let root = match (ids::edited_by(event), homeserver.root_above(id)) {
        // A bot that streams its answer edits it many times.
        (Some(_), _) if is_ours => return Ok(vec![as_root]),
        // An edit does not say which thread its message is in.
        (Some(_), None) => {
            let edited = optional(homeserver.get(Endpoint::Event { room, id }, cx).await)?;
            edited.as_ref().and_then(ids::thread_of).map(Arc::from)
        }
        // A redacted reply no longer names its thread, so asking is no use. If no read has met the
        // reply, the next listing may find the deletion by the thread's count.
        (_, known) => known,
    };
    Ok(vec![as_root, hint(root.as_deref(), news)])
}

/// An edit or a redaction does not tell its message's thread, so it is announced in the room.
pub fn announcements(event: &Value, account: &AccountConfig) -> Vec<Announcement> {
    let room = event.text("room_id");
    if !ids::is_room(room) {
        return Vec::new();
    }
    let announce = |root: Option<&str>, id: &str, happening| Announcement {
        thread: account.thread(&Address { room, root }.to_string()),
        id: MessageId::new(id),
        happening,
    };
    if let Some(id) = ids::redacted_by(event) {
        return vec![announce(None, id, Happening::Deleted)];
    }
    let Some(own_id) = ids::id_of(event).filter(|_| message::is_spoken(event)) else {
        return Vec::new();
    };
    if let Some(id) = ids::edited_by(event) {
        // This is how a listing would show the edited message.
        let mut edited = event.clone();
        edited["event_id"] = id.into();
        edited["content"] = event["content"]["m.new_content"].clone();
        edited["unsigned"] = serde_json::json!({ "m.relations": { "m.replace": event } });
        return vec![announce(None, id, Happening::Edited(edited))];
    }
    let id = own_id.as_str();
    let roots = ids::thread_of(event).map_or_else(|| vec![None, Some(id)], |root| vec![Some(root)]);
    roots
        .into_iter()
        .map(|root| announce(root, id, Happening::Posted(event.clone())))
        .collect()
}

/// Each message gets the place that its date gives it. One that is dated in the future has none.
pub async fn read_announced(
    homeserver: &Homeserver,
    thread: &ThreadRef,
    messages: Vec<Box<RawValue>>,
    cx: &Context,
) -> Result<Vec<Post>, Reason> {
    let surroundings = homeserver.surroundings(Address::of(thread)?, homeserver.known_identity());
    let read = move |event: &Value, names: &mut Names| {
        let id = ids::id_of(event)?;
        let order = match surroundings.root.as_deref() == Some(id.as_str()) {
            true => ranking::ROOT,
            false => ranking::natural(&id, ids::time_of(event), clock::now())?,
        };
        message::read(event, order, &surroundings, names)
    };
    let look_up = |key, cx| homeserver.display_name(key, cx);
    Ok(homeserver
        .names
        .render(messages, Patience::Brief, cx, read, look_up)
        .await?
        .posts)
}

//! What an event from the bot's own `/sync` is about. The bot must add its `room_id`.

use serde_json::Value;

use super::{
    api::{Endpoint, optional},
    homeserver::Homeserver,
    ids::{self, Address},
    message,
};
use crate::{
    core::{MessageId, Reason, json::Json},
    http::Context,
    platforms::adapter::{
        platform::EventTarget,
        source::{Hint, News, Source},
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
        discoverable: news == News::Posted
            && root.is_some()
            && account.channels.iter().any(|id| id == room),
        news,
    };
    let is_ours = homeserver.known_identity().has(event.text("sender"));
    let Some(id) = redacted_by(event).or(ids::edited_by(event)) else {
        let news = if is_ours { News::None } else { News::Posted };
        return Ok(Vec::from_iter(
            message::is_spoken(event).then(|| hint(ids::thread_of(event), news)),
        ));
    };

    let news = News::RevisedById(MessageId::new(id));
    let as_root = hint(Some(id), news.clone());
    let edited = match ids::edited_by(event) {
        // A bot that streams its answer edits it many times.
        Some(_) if is_ours => return Ok(vec![as_root]),
        // An edit does not say which thread its message is in.
        Some(_) => optional(homeserver.get(Endpoint::Event { room, id }, cx).await)?,
        // Nor does a redacted reply any more. Its thread's count tells the next read.
        None => None,
    };
    Ok(vec![
        as_root,
        hint(edited.as_ref().and_then(ids::thread_of), news),
    ])
}

/// Newer rooms name the redacted event in the content, and older ones beside it.
fn redacted_by(event: &Value) -> Option<&str> {
    let id = event["content"]
        .first(&["redacts"])
        .or(event.first(&["redacts"]));
    id.filter(|id| event["type"] == "m.room.redaction" && ids::is_event(id))
}

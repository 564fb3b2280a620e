//! What a gateway dispatch, or the message inside it, is about.

use serde_json::{Map, Value};

use super::{ids::Snowflake, message};
use crate::{
    core::json::Json,
    http::AccountConfig,
    platforms::adapter::{
        platform::EventTarget,
        source::{Announcement, Happening, Hint, Identity, News},
    },
};

/// Takes a bare message, or a dispatch that carries one.
pub fn message_in(event: &Map<String, Value>) -> Option<&Map<String, Value>> {
    let message = match event.get("t") {
        None => event,
        Some(kind) if kind == "MESSAGE_CREATE" || kind == "MESSAGE_UPDATE" => {
            event.get("d")?.as_object()?
        }
        Some(_) => return None,
    };
    // Other events have an id and a channel too.
    (message.contains_key("author") || message.contains_key("content")).then_some(message)
}

pub fn target(event: &Map<String, Value>) -> Option<EventTarget> {
    let message = message_in(event)?;
    let id = |key: &str| match message.get(key)? {
        Value::String(id) => Snowflake::parse(id),
        number => Snowflake::parse(&number.as_u64()?.to_string()),
    };
    Some(EventTarget {
        path: id("channel_id")?.to_string(),
        message: id("id")?.id(),
    })
}

pub fn hints(dispatch: &Value, account: &AccountConfig, identity: &Identity) -> Vec<Hint> {
    let data = &dispatch["d"];
    let hint = |thread: Snowflake, news| Hint {
        thread: account.thread(&thread.to_string()),
        discoverable: false,
        news,
    };
    let id = Snowflake::in_field(data, "id");
    // An update of a person's message without an edit time only adds a link preview.
    let is_preview =
        data.get("edited_timestamp").is_some_and(Value::is_null) && !data["author"].flag("bot");

    let revised: Vec<Snowflake> = match dispatch.text("t") {
        "MESSAGE_CREATE" => Vec::new(),
        "MESSAGE_UPDATE" if is_preview => Vec::new(),
        "MESSAGE_UPDATE" | "MESSAGE_DELETE" => id.into_iter().collect(),
        "MESSAGE_DELETE_BULK" => deleted_in_bulk(data),
        "THREAD_CREATE" | "THREAD_UPDATE" => {
            let discoverable = data
                .scalar("parent_id")
                .is_some_and(|parent| account.channels.contains(&parent));
            return id
                .map(|id| Hint {
                    discoverable,
                    ..hint(id, News::Posted)
                })
                .into_iter()
                .collect();
        }
        "THREAD_DELETE" => return id.map(|id| hint(id, News::Posted)).into_iter().collect(),
        _ => return Vec::new(),
    };

    let channel = Snowflake::in_field(data, "channel_id");
    let is_own_reply = message::sender(data, identity).ours && id != channel;
    let news = match &revised[..] {
        _ if is_own_reply => News::None,
        [] => News::Posted,
        ids => News::Revised(ids.iter().map(|id| id.order()).collect()),
    };
    // A starter lives in the parent channel, and its id is its thread's.
    let starters = revised
        .iter()
        .filter(|&&id| Some(id) != channel)
        .map(|&id| hint(id, News::Revised(vec![id.order()])));
    channel
        .map(|channel| hint(channel, news))
        .into_iter()
        .chain(starters)
        .collect()
}

/// A message is also announced in the thread that it may start, which has its id.
pub fn announcements(dispatch: &Value, account: &AccountConfig) -> Vec<Announcement> {
    let data = dispatch.get("d").unwrap_or(dispatch);
    // Without the Message Content intent, as on our own gateway, an event is blank. It must not
    // take the place of the full one that the bot passes on.
    let says_something = !message::is_blank(data)
        || !data.list("sticker_items").is_empty()
        || data["poll"].is_object();
    let is_whole = data["author"].is_object() && data["content"].is_string() && says_something;
    let own_id = || Vec::from_iter(Snowflake::in_field(data, "id"));
    let (ids, happening): (Vec<Snowflake>, fn(Value) -> Happening) = match dispatch.text("t") {
        "" | "MESSAGE_CREATE" if is_whole => (own_id(), Happening::Posted),
        "MESSAGE_UPDATE" if is_whole => (own_id(), Happening::Edited),
        "MESSAGE_DELETE" => (own_id(), |_| Happening::Deleted),
        "MESSAGE_DELETE_BULK" => (deleted_in_bulk(data), |_| Happening::Deleted),
        _ => return Vec::new(),
    };
    let Some(channel) = Snowflake::in_field(data, "channel_id") else {
        return Vec::new();
    };
    let mut announcements = Vec::new();
    for id in ids {
        for thread in std::collections::BTreeSet::from([channel, id]) {
            let (thread, happening) =
                (account.thread(&thread.to_string()), happening(data.clone()));
            announcements.push(Announcement {
                thread,
                id: id.id(),
                happening,
            });
        }
    }
    announcements
}

/// Discord deletes at most 100 at once.
fn deleted_in_bulk(data: &Value) -> Vec<Snowflake> {
    let ids = data.list("ids").iter().take(100);
    ids.filter_map(|id| Snowflake::parse(id.as_str()?))
        .collect()
}

//! What an Events API envelope, or the event inside it, is about.

use serde_json::{Map, Value};

use super::{
    ids::{Address, Ts, is_id, path_of_thread},
    message,
};
use crate::{
    core::{Reason, ReasonCode, json::Json},
    http::AccountConfig,
    platforms::adapter::{
        platform::EventTarget,
        source::{Announcement, Happening, Hint, Identity, News},
    },
};

/// A message as an event carries it.
pub struct Announced<'a> {
    event: &'a Map<String, Value>,
    pub message: &'a Map<String, Value>,
}

fn text<'a>(object: &'a Map<String, Value>, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// Takes a bare event, an Events API envelope, or a Socket Mode frame around that.
pub fn message_in(mut event: &Map<String, Value>) -> Option<Announced<'_>> {
    for wrapper in ["payload", "event"] {
        event = event
            .get(wrapper)
            .and_then(Value::as_object)
            .unwrap_or(event);
    }
    let message = match (text(event, "type"), text(event, "subtype")) {
        ("message", "message_changed") => event.get("message")?.as_object()?,
        ("message", "message_deleted" | "message_replied") => return None,
        ("message" | "app_mention", _) => event,
        _ => return None,
    };
    Some(Announced { event, message })
}

/// A message at the top level names the whole DM, or in a channel the thread that would grow
/// under it.
pub fn target(event: &Map<String, Value>) -> Option<EventTarget> {
    let Announced { event, message } = message_in(event)?;
    let ts = Ts::parse(text(message, "ts"))?;
    let channel = Some(text(event, "channel")).filter(|channel| is_id(channel))?;
    let mut address = Address {
        channel,
        root: Ts::parse(text(message, "thread_ts")),
    };
    let is_dm = address.is_direct() || matches!(text(event, "channel_type"), "im" | "mpim");
    if !is_dm {
        address.root.get_or_insert(ts);
    }
    Some(EventTarget {
        path: address.to_string(),
        message: ts.id(),
    })
}

pub fn hints(envelope: &Value, account: &AccountConfig, identity: &Identity) -> Vec<Hint> {
    let event = envelope.get("event").unwrap_or(envelope);
    let channel = event.text("channel");
    if !matches!(event.text("type"), "message" | "app_mention") || !is_id(channel) {
        return Vec::new();
    }
    let previous = &event["previous_message"];
    let subject = match event.text("subtype") {
        "message_deleted" => previous,
        "message_changed" | "message_replied" => &event["message"],
        _ => event,
    };
    let Some(ts) = Ts::in_field(subject, "ts").or_else(|| Ts::in_field(event, "deleted_ts")) else {
        return Vec::new();
    };
    let news = match event.text("subtype") {
        // Slack also sends this when it adds a preview, or counts a reply on the root.
        "message_changed" if is_unchanged(subject, previous) => News::Posted,
        "message_changed" | "message_deleted" => News::Revised(vec![ts.order()]),
        "message_replied" => News::None,
        _ => News::Posted,
    };
    // The bot knows what it posts and how it edits that, but an admin may delete its post.
    let is_deletion = event.text("subtype") == "message_deleted";
    let unless_ours = if message::sender(subject, identity).ours && !is_deletion {
        News::None
    } else {
        news.clone()
    };

    let parent = [subject, previous, event]
        .into_iter()
        .find_map(|object| Ts::in_field(object, "thread_ts"));
    let root = parent.unwrap_or(ts);
    let calls_for_us = event["type"] == "app_mention" || message::calls_for_us(subject, identity);
    let is_followed = account.channels.iter().any(|followed| followed == channel);
    let mut hints = vec![Hint {
        thread: account.thread(&path_of_thread(channel, root)),
        discoverable: is_followed && (parent.is_some() || calls_for_us),
        news: if ts == root {
            news
        } else {
            unless_ours.clone()
        },
    }];
    if ts == root || message::is_broadcast(subject) {
        hints.push(Hint {
            thread: account.thread(channel),
            discoverable: false,
            news: unless_ours,
        });
    }
    hints
}

/// The message is announced in each conversation that shows it.
pub fn announcements(envelope: &Value, account: &AccountConfig) -> Vec<Announcement> {
    let frame = envelope.get("payload").unwrap_or(envelope);
    let event = frame.get("event").unwrap_or(frame);
    let changed = &event["message"];
    let (subject, happening): (&Value, fn(Value) -> Happening) = match event.text("subtype") {
        "message_replied" => return Vec::new(),
        "message_deleted" => (&event["previous_message"], |_| Happening::Deleted),
        "message_changed" if changed["subtype"] == "tombstone" => (changed, |_| Happening::Deleted),
        "message_changed" => (changed, Happening::Edited),
        _ => (event, Happening::Posted),
    };
    let Some(ts) = Ts::in_field(event, "deleted_ts").or_else(|| Ts::in_field(subject, "ts")) else {
        return Vec::new();
    };
    let announce = |hint: Hint| Announcement {
        thread: hint.thread,
        id: ts.id(),
        happening: happening(subject.clone()),
    };
    hints(event, account, &Identity::default())
        .into_iter()
        .map(announce)
        .collect()
}

/// `tokens_revoked` also comes when one person takes back a token of their own. `identity` is None
/// until Slack has been asked for it.
pub fn revocation(envelope: &Value, identity: Option<&Identity>) -> Option<Reason> {
    let event = envelope.get("event").unwrap_or(envelope);
    let (bots, people) = (event["tokens"].list("bot"), event["tokens"].list("oauth"));
    let names_us = match identity {
        Some(identity) => bots
            .iter()
            .chain(people)
            .filter_map(Value::as_str)
            .any(|id| identity.token_owner.as_deref() == Some(id)),
        None => !bots.is_empty(),
    };
    let cause = match event.text("type") {
        "app_uninstalled" => "the app was uninstalled (app_uninstalled)",
        "tokens_revoked" if names_us => "the token was revoked (tokens_revoked)",
        _ => return None,
    };
    let advice = format!(
        "Slack says that {cause}; give the account a new token, or remove it and erase its data with accounts.remove"
    );
    Some(Reason::new(ReasonCode::Auth, advice))
}

fn is_unchanged(now: &Value, before: &Value) -> bool {
    before.is_object()
        && now["edited"] == before["edited"]
        && message::fingerprint(now) == message::fingerprint(before)
}

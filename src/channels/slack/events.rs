//! Which thread an Events API envelope is about.

use serde_json::Value;

use super::{message, ts};
use crate::{
    channels::{Hint, Identity, Json, News},
    config::Account,
    model::{ThreadRef, is_slack_channel},
};

pub fn hint(envelope: &Value, account: &Account, identity: &Identity) -> Option<Hint> {
    let event = envelope.get("event").unwrap_or(envelope);
    let channel = event.text("channel");
    if !matches!(event.text("type"), "message" | "app_mention") || !is_slack_channel(channel) {
        return None;
    }
    let previous = &event["previous_message"];
    let (subject, news) = match event.text("subtype") {
        "message_deleted" => (previous, News::Revised),
        // Slack also sends this when it adds a preview, or counts a reply on the root.
        "message_changed" if is_unchanged(&event["message"], previous) => {
            (&event["message"], News::Posted)
        }
        "message_changed" => (&event["message"], News::Revised),
        "message_replied" => (&event["message"], News::None),
        _ => (event, News::Posted),
    };
    let id = ts(subject, "ts").or_else(|| ts(event, "deleted_ts"))?;
    let parent = ts(subject, "thread_ts")
        .or_else(|| ts(previous, "thread_ts"))
        .or_else(|| ts(event, "thread_ts"));
    let root = parent.unwrap_or(id);
    let ours = message::sender(subject, identity).ours;
    let calls_for_us = event["type"] == "app_mention" || message::calls_for_us(subject, identity);
    Some(Hint {
        thread: ThreadRef::new(&account.name, channel, root),
        discoverable: (parent.is_some() || calls_for_us)
            && account.channels.iter().any(|followed| followed == channel),
        news: if ours && id != root { News::None } else { news },
    })
}

fn is_unchanged(now: &Value, before: &Value) -> bool {
    before.is_object()
        && now["edited"] == before["edited"]
        && message::fingerprint(now) == message::fingerprint(before)
}

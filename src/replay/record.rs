//! Saves a live thread as a recording. `docs/replay.md` describes the format.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::{Value, json};

use super::{
    anonymize::anonymize,
    recording::{FORMAT, RecordedThread},
};
use crate::{
    Threadmend,
    backfill::read_whole,
    channels::{Call, Priority},
    error::{Error, Result},
    model::{Reason, ThreadRef},
};

/// Fields that hold a secret or a link that works without signing in.
const SECRET_FIELDS: [&str; 5] = [
    "token",
    "permalink_public",
    "response_url",
    "bot_access_token",
    "interactivity_pointer",
];

pub async fn record(threadmend: &Threadmend, thread: ThreadRef, anonymous: bool) -> Result<Value> {
    let channel = threadmend.backfill.channels.of(&thread)?;
    let call = Call::new(Priority::Background, Duration::from_hours(2));
    let mut whole = read_whole(&**channel, thread, &call).await;
    let unread =
        |reason: Reason| Error::internal(format!("cannot record {}: {reason}", whole.thread));
    // A thread with an unreadable entry is just what a bug report needs.
    let reached_end = whole.pages.last().is_some_and(|page| page.next.is_none());
    match whole.reason.take() {
        Some(reason) if !reached_end => return Err(unread(reason)),
        Some(reason) => tracing::warn!("the recording has a gap: {reason}"),
        None => {}
    }
    let identity = channel.identity(&call).await.map_err(unread)?;
    let raw_channel = whole
        .pages
        .iter_mut()
        .find_map(|page| page.raw_channel.take());
    let recorded = RecordedThread::new(
        whole.thread,
        whole.pages.into_iter().flat_map(|page| page.raw_messages),
    );
    let mut recording = json!({ "threadmendRecording": FORMAT, "thread": recorded.thread, "self": identity.ids, "names": channel.known_names() });
    if let Some(raw_channel) = raw_channel {
        recording["channel"] = raw_channel;
    }
    recording["messages"] = recorded
        .messages
        .iter()
        .map(|message| message.value())
        .collect();
    for field in ["channel", "messages"] {
        if let Some(value) = recording.get_mut(field) {
            scrub(value, channel.transport().token().unwrap_or_default());
            value.sort_all_objects();
        }
    }
    if anonymous {
        anonymize(&mut recording, &recorded.thread);
    }
    Ok(recording)
}

fn scrub(value: &mut Value, own_token: &str) {
    static SIGNED_QUERY: LazyLock<Regex> = LazyLock::new(|| {
        let names = "hm|t=xox[a-z]|pub_secret|token|sig|signature|x-amz-signature|x-goog-signature";
        Regex::new(&format!(
            r"(?i)(https?://[^\s?<>|]+)\?(?:[^\s<>|)]*[&;])?(?:{names})[=-][^\s<>|)]*"
        ))
        .expect("the pattern is valid")
    });
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?-u)\b(?:xox[a-z](?:\.xox[a-z])?|xapp)-[\w-]{8,}|\b[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}";
        Regex::new(pattern).expect("the pattern is valid")
    });
    match value {
        Value::String(text) => {
            *text = TOKEN
                .replace_all(&SIGNED_QUERY.replace_all(text, "$1"), "[token]")
                .into_owned();
            // A short one is a stand-in for a test server, and may be part of any word.
            if own_token.len() >= 12 {
                *text = text.replace(own_token, "[token]");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, own_token)),
        Value::Object(fields) => {
            fields.retain(|key, _| !SECRET_FIELDS.contains(&key.as_str()));
            fields
                .values_mut()
                .for_each(|field| scrub(field, own_token));
        }
        _ => {}
    }
}

//! Saved Slack answers, and arrays of raw messages.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use super::{
    KEY, Slack,
    ids::{Ts, is_id, path_of_thread},
};
use crate::{
    core::{
        DEFAULT_ACCOUNT, ThreadRef,
        json::{Json, lenient},
    },
    platforms::adapter::recording::{ForeignFile, RecordedThread},
};

/// A saved answer does not say which channel it is from.
pub const UNKNOWN_CHANNEL: &str = "C0RECORDED";

pub fn recorded(channel: &str, root: Ts, messages: Vec<Box<RawValue>>) -> RecordedThread {
    let path = path_of_thread(channel, root);
    RecordedThread::new(
        &Slack,
        ThreadRef::new(KEY, DEFAULT_ACCOUNT, &path),
        messages,
    )
}

/// A channel's own messages.
pub fn recorded_channel(channel: &str, messages: ByRoot) -> RecordedThread {
    let name = ThreadRef::new(KEY, DEFAULT_ACCOUNT, channel);
    RecordedThread::new(
        &Slack,
        name,
        messages.loose.into_values().chain(messages.without_id),
    )
}

/// A channel's messages, sorted into their threads.
#[derive(Default)]
pub struct ByRoot {
    pub threads: BTreeMap<Ts, Vec<Box<RawValue>>>,
    /// How many messages are in no thread.
    pub outside: usize,
    without_id: Vec<Box<RawValue>>,
    /// Top-level messages that do not say that they have replies. One may still turn out to.
    loose: BTreeMap<Ts, Box<RawValue>>,
}

impl ByRoot {
    pub fn add(&mut self, raw: Box<RawValue>) {
        let message = lenient(&raw).0;
        // Exports also keep a record of each edit and deletion, which the API does not list.
        if matches!(
            message.text("subtype"),
            "message_changed" | "message_deleted"
        ) {
            return;
        }
        let ts = |key: &str| Ts::parse(&message.scalar(key)?);
        // slackdump keeps the replies inside their root.
        let nested = message.list("slackdump_thread_replies");
        let has_replies = !nested.is_empty()
            || message["reply_count"]
                .as_u64()
                .is_some_and(|count| count > 0);
        let own = ts("ts").filter(|own| has_replies || self.threads.contains_key(own));
        match (ts("thread_ts").or(own), ts("ts")) {
            (Some(root), _) => {
                let late_root = self.loose.remove(&root).inspect(|_| self.outside -= 1);
                let replies = nested
                    .iter()
                    .filter_map(|reply| serde_json::value::to_raw_value(reply).ok());
                self.threads
                    .entry(root)
                    .or_default()
                    .extend([raw].into_iter().chain(late_root).chain(replies));
            }
            (None, Some(ts)) => self.outside += usize::from(self.loose.insert(ts, raw).is_none()),
            (None, None) => self.without_id.push(raw),
        }
    }
}

/// Works out which threads the messages belong to.
pub fn threads_in(file: &ForeignFile) -> Vec<RecordedThread> {
    let values: Vec<Value> = file.messages.iter().map(|raw| lenient(raw).0).collect();
    let ts = |message: &Value, key: &str| Ts::parse(&message.scalar(key)?);
    let Some(first) = values.iter().filter_map(|message| ts(message, "ts")).min() else {
        return Vec::new();
    };

    let in_messages = values
        .iter()
        .filter_map(|message| message.first(&["channel"]));
    let mut channels = in_messages.chain(file.channel.and_then(Value::as_str));
    let channel = channels.find(|id| is_id(id)).unwrap_or(UNKNOWN_CHANNEL);

    let mut by_root = ByRoot::default();
    file.messages
        .iter()
        .for_each(|raw| by_root.add(raw.clone()));
    // Messages that were written by hand may not say that they are a thread.
    if by_root.threads.is_empty() {
        return vec![recorded(channel, first, file.messages.to_vec())];
    }
    if by_root.outside > 0 {
        tracing::warn!("passed over {} message(s) in no thread", by_root.outside);
    }
    // The replay then reports them, as a sync would.
    if let Some(mut first) = by_root.threads.first_entry() {
        first.get_mut().append(&mut by_root.without_id);
    }
    by_root
        .threads
        .into_iter()
        .map(|(root, messages)| recorded(channel, root, messages))
        .collect()
}

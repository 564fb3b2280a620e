//! Saved Slack answers, and arrays of raw messages.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use super::{
    KEY, Slack,
    ids::{Address, Ts, is_id},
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
    let path = Address {
        channel,
        root: Some(root),
    }
    .to_string();
    RecordedThread::new(
        &Slack,
        ThreadRef::new(KEY, DEFAULT_ACCOUNT, &path),
        messages,
    )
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

    let roots = values.iter().filter_map(|message| ts(message, "thread_ts"));
    let mut threads: BTreeMap<Ts, Vec<Box<RawValue>>> =
        roots.map(|root| (root, Vec::new())).collect();
    if threads.len() <= 1 {
        let root = threads.keys().next().copied().unwrap_or(first);
        return vec![recorded(channel, root, file.messages.to_vec())];
    }
    for (raw, message) in file.messages.iter().zip(&values) {
        let root = ts(message, "thread_ts").or_else(|| ts(message, "ts"));
        if let Some(messages) = root.and_then(|root| threads.get_mut(&root)) {
            messages.push(raw.clone());
        }
    }
    threads
        .into_iter()
        .map(|(root, messages)| recorded(channel, root, messages))
        .collect()
}

//! Adds, changes and removes the stage's messages, whoever does it.

use serde_json::{Map, Value, json};

use super::{ErrorName, forget_counts, in_channel};
use crate::{
    core::ThreadRef,
    platforms::{
        adapter::{
            recording::{RawMessage, RecordedThread},
            stage::{Action, Stage},
        },
        slack::{
            KEY, Slack,
            ids::{Address, Ts},
        },
    },
};

const SECOND: u64 = 1_000_000;

pub fn next_ts(stage: &mut Stage) -> Ts {
    Ts::at(stage.next_order(KEY, SECOND))
}

/// A message on the stage.
pub struct Posted {
    /// Its thread, or else its channel.
    pub thread: ThreadRef,
    pub ts: Ts,
    pub message: Value,
}

/// The first reply to a message of the channel starts its thread.
pub fn open(stage: &mut Stage, mut address: Address) -> Result<ThreadRef, ErrorName> {
    // A reply to a reply goes into the same thread.
    let parent = address
        .root
        .and_then(|root| find(stage, address.channel, &root.to_string()));
    address.root = parent
        .and_then(|parent| Address::of(&parent.thread).root)
        .or(address.root);
    let sibling = in_channel(stage, address.channel)
        .next()
        .ok_or("channel_not_found")?;
    let thread = sibling.thread.with_path(&address.to_string());
    if stage.get(KEY, thread.path()).is_none() {
        let find_root = |root: Ts| {
            in_channel(stage, address.channel).find_map(|recorded| recorded.find(&root.id()))
        };
        let root = address
            .root
            .map(|root| find_root(root).ok_or("thread_not_found"));
        let messages = root.transpose()?.map(|root| root.raw.clone());
        stage.play(RecordedThread {
            self_ids: sibling.self_ids.clone(),
            names: sibling.names.clone(),
            ..RecordedThread::new(&Slack, thread.clone(), messages)
        });
    }
    Ok(thread)
}

/// A new message that no listing shows.
pub fn compose(
    stage: &mut Stage,
    address: Address,
    fields: Map<String, Value>,
) -> Result<Posted, ErrorName> {
    let thread = open(stage, address)?;
    let mut message = json!({ "type": "message", "ts": next_ts(stage).id() });
    if let Some(root) = Address::of(&thread).root {
        message["thread_ts"] = json!(root.id());
    }
    for (key, value) in fields {
        message[key] = value;
    }
    let ts = Ts::in_field(&message, "ts").ok_or("invalid_arguments")?;
    Ok(Posted {
        thread,
        ts,
        message,
    })
}

pub fn add(
    stage: &mut Stage,
    address: Address,
    fields: Map<String, Value>,
) -> Result<Posted, ErrorName> {
    let posted = compose(stage, address, fields)?;
    if let Some(recorded) = stage.get_mut(KEY, posted.thread.path()) {
        let at = recorded
            .messages
            .partition_point(|message| message.order <= Some(posted.ts.order()));
        recorded
            .messages
            .splice(at..at, RawMessage::of_value(&Slack, &posted.message));
        forget_counts(recorded);
    }
    Ok(posted)
}

/// A root stands in its channel and in its thread, which comes last.
fn holders(stage: &Stage, channel: &str, ts: Ts) -> Vec<ThreadRef> {
    let holders = in_channel(stage, channel).filter(|recorded| recorded.find(&ts.id()).is_some());
    holders.map(|recorded| recorded.thread.clone()).collect()
}

pub fn find(stage: &Stage, channel: &str, ts: &str) -> Option<Posted> {
    let ts = Ts::parse(ts)?;
    let Some(thread) = holders(stage, channel, ts).pop() else {
        let Action {
            thread, message, ..
        } = stage.last_action_on(&ts.id())?.clone();
        return Some(Posted {
            thread,
            ts,
            message,
        })
        .filter(Posted::is_ephemeral);
    };
    let message = stage.get(KEY, thread.path())?.find(&ts.id())?.value();
    Some(Posted {
        thread,
        ts,
        message,
    })
}

impl Posted {
    pub fn channel(&self) -> &str {
        Address::of(&self.thread).channel
    }

    pub fn change(&mut self, stage: &mut Stage, change: impl Fn(&mut Map<String, Value>)) {
        self.message.as_object_mut().map(&change);
        stage.change(
            &holders(stage, self.channel(), self.ts),
            &self.ts.id(),
            change,
        );
    }

    pub fn is_ephemeral(&self) -> bool {
        self.message["is_ephemeral"] == true
    }

    pub fn edit(&mut self, stage: &mut Stage, content: &Map<String, Value>) {
        let edited = json!({ "ts": next_ts(stage).id() });
        self.change(stage, |fields| {
            fields.shift_remove("blocks");
            fields.extend(content.clone());
            fields.insert("edited".into(), edited.clone());
        });
    }

    /// A root with replies leaves a tombstone, which is then its message. Any other leaves null.
    pub fn remove(&mut self, stage: &mut Stage) {
        let is_root = Address::of(&self.thread).root == Some(self.ts);
        let thread = stage.get(KEY, self.thread.path());
        if is_root && thread.is_some_and(|recorded| recorded.messages.len() > 1) {
            let ts = self.ts.id();
            let tombstone = super::fields(
                json!({ "ts": ts, "thread_ts": ts, "subtype": "tombstone", "user": "USLACKBOT" }),
            );
            return self.change(stage, |fields| fields.clone_from(&tombstone));
        }
        for holder in holders(stage, self.channel(), self.ts) {
            if let Some(recorded) = stage.get_mut(KEY, holder.path()) {
                recorded
                    .messages
                    .retain(|message| !message.has_id(&self.ts.id()));
                forget_counts(recorded);
            }
        }
        self.message = Value::Null;
    }
}

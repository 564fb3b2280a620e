//! A recorded thread, and what a platform must know to read, serve and anonymize one.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
    sync::Arc,
};

use serde_json::{Map, Value, value::RawValue};

use super::{
    gesture::{Gesture, Impossible, Performed},
    platform::{Options, Platform},
    stage::{Reply, Stage, StageRequest},
    version::Versions,
};
use crate::{
    core::{MessageId, SortKey, ThreadRef, json::lenient, time::Millis},
    error::Result,
};

pub const MAX_FILE_BYTES: u64 = 1 << 30;

/// A thread or channel in its platform's own words.
#[derive(Clone, Debug)]
pub struct RecordedThread {
    pub thread: ThreadRef,
    pub self_ids: Vec<String>,
    pub names: Arc<BTreeMap<String, String>>,
    /// The platform's description of the thread, or null.
    pub channel: Value,
    /// In the platform's order, with any that have no id first.
    pub messages: Vec<RawMessage>,
    /// The content of files, by the platform's file id.
    pub files: BTreeMap<String, bytes::Bytes>,
}

#[derive(Clone, Debug)]
pub struct RawMessage {
    pub id: Option<MessageId>,
    pub order: Option<SortKey>,
    pub raw: Box<RawValue>,
}

impl RawMessage {
    pub fn new(platform: &dyn Platform, raw: Box<RawValue>) -> Self {
        let id = platform.replay().id_of(&lenient(&raw).0);
        let position = id.as_ref().and_then(|id| platform.position_of(id));
        Self {
            id,
            order: position.map(|position| position.order),
            raw,
        }
    }

    pub fn of_value(platform: &dyn Platform, message: &Value) -> Option<Self> {
        Some(Self::new(
            platform,
            serde_json::value::to_raw_value(message).ok()?,
        ))
    }

    /// Changes its fields, but not its id.
    pub fn change(&mut self, change: impl FnOnce(&mut Map<String, Value>)) {
        let Value::Object(mut fields) = self.value() else {
            return;
        };
        change(&mut fields);
        if let Ok(raw) = serde_json::value::to_raw_value(&fields) {
            self.raw = raw;
        }
    }

    pub fn value(&self) -> Value {
        lenient(&self.raw).0
    }

    pub fn has_id(&self, id: &MessageId) -> bool {
        self.id.as_ref() == Some(id)
    }
}

impl RecordedThread {
    pub fn new(
        platform: &dyn Platform,
        thread: ThreadRef,
        messages: impl IntoIterator<Item = Box<RawValue>>,
    ) -> Self {
        let mut messages: Vec<RawMessage> = messages
            .into_iter()
            .map(|raw| RawMessage::new(platform, raw))
            .collect();
        // The sort is stable, so where ids do not tell the order, the given one stays.
        messages.sort_by_key(|message| (message.id.is_some(), message.order));
        let mut ids = HashSet::new();
        messages.retain(|message| message.id.clone().is_none_or(|id| ids.insert(id)));
        Self {
            thread,
            self_ids: Vec::new(),
            names: Arc::default(),
            channel: Value::Null,
            messages,
            files: BTreeMap::new(),
        }
    }

    pub fn find(&self, id: &MessageId) -> Option<&RawMessage> {
        self.messages.iter().find(|message| message.has_id(id))
    }
}

/// A JSON file that is not in our own format: a saved answer, or another program's export.
pub struct ForeignFile<'a> {
    pub guild: Option<&'a Value>,
    pub channel: Option<&'a Value>,
    pub messages: &'a [Box<RawValue>],
}

/// A platform's half of `record` and `replay`.
pub trait Replay: Sync {
    fn id_of(&self, message: &Value) -> Option<MessageId>;

    /// An id for a message that is posted at this time.
    fn id_at(&self, time: Millis) -> MessageId;

    /// Whether a message has no time but the one in its id.
    fn id_is_time(&self) -> bool {
        false
    }

    fn is_edited(&self, message: &Value) -> bool;

    /// The author and the time of a part of a message, if that part is a copy of another message.
    fn author_of_copy(&self, part: &Value) -> Option<(String, Millis)>;

    /// The threads in a file. There are none if the file is not this platform's.
    fn import(&self, file: &ForeignFile) -> Vec<RecordedThread>;

    /// The threads in a folder or an archive, or in one of its channels. None if the path is not of
    /// that kind. It blocks.
    fn import_archive(
        &self,
        _path: &Path,
        _channel: Option<&str>,
    ) -> Option<Result<Vec<RecordedThread>>> {
        None
    }

    /// What [`Self::import`] and [`Self::import_archive`] take, for a message.
    fn importable(&self) -> &'static str;

    /// Whether a recording, which may not know its whole name, is of this thread.
    fn is_recording_of(&self, recorded: &ThreadRef, thread: &ThreadRef) -> bool {
        recorded.path() == thread.path()
    }

    /// The settings that the thread was read with, of those that only this platform has.
    fn options(&self, _thread: &RecordedThread) -> Options {
        Options::default()
    }

    /// Drops the recorded counts of messages, which no longer hold once messages come or go.
    fn forget_counts(&self, thread: &mut RecordedThread);

    /// Answers as the platform would. None for a path that is not this platform's.
    fn answer(&self, stage: &mut Stage, request: &StageRequest) -> Option<Reply>;

    /// The event with which the platform would announce a message.
    fn event_of(&self, thread: &RecordedThread, message: &RawMessage) -> Value;

    /// Does what a person does, in a conversation that is on the stage.
    fn perform(
        &self,
        stage: &mut Stage,
        thread: &ThreadRef,
        gesture: &Gesture,
        origin: &str,
    ) -> Result<Performed, Impossible>;

    /// Takes back the edits that came after these versions. A version's text must read as it is.
    fn restate(&self, thread: &mut RecordedThread, versions: &Versions);

    /// Calls `visit` with each file that a message carries.
    fn visit_files(&self, message: &mut Value, visit: &mut dyn FnMut(FileSlot));

    /// What must not reach a recording.
    fn secrets(&self) -> Secrets;

    /// A fresh mapping of this recording's ids to others.
    fn disguise(&self, recording: &Value) -> Box<dyn Disguise>;
}

/// A file inside a raw message.
pub struct FileSlot<'a> {
    pub id: String,
    pub object: &'a mut Value,
    /// The fields of the object that hold its address.
    pub url_fields: &'static [&'static str],
}

pub struct Secrets {
    /// A regular expression for the platform's tokens.
    pub token_pattern: &'static str,
    /// The query parameters that sign its URLs.
    pub signature_parameters: &'static [&'static str],
    /// Fields that hold a secret, or a link that works without signing in.
    pub fields: &'static [&'static str],
}

/// Replaces a platform's ids so that they keep their form and their order.
pub trait Disguise {
    /// A regular expression for the markup that must stay as it is.
    fn markup(&self) -> &'static str;

    /// A regular expression for ids that are more than one word.
    fn compound_id(&self) -> Option<&'static str> {
        None
    }

    /// The stand-in for a word, if it is an id. `is_in_prose` says that the text's ordinary words
    /// are kept, so only a word that is unmistakably an id counts as one.
    fn id(&mut self, word: &str, is_in_prose: bool) -> Option<String>;
}

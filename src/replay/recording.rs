//! A recording in memory, and the JSON files that it is read from.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{chat_exporter, slack_export};
use crate::{
    error::{Error, ErrorCode, IoContext, Result},
    model::{
        DEFAULT_ACCOUNT, MessageId, Platform, ThreadRef, is_slack_channel,
        json::{Json, lenient},
        text::without_bom,
    },
};

pub const FORMAT: u64 = 1;
pub const MAX_FILE_BYTES: u64 = 1 << 30;
/// A saved Slack answer does not say which channel it is from.
pub const UNKNOWN_CHANNEL: &str = "C0RECORDED";
const EXPECTED: &str = "a file from `threadmend record`, a conversations.replies body, a JSON array of a thread's messages, \
                        a Slack export or a DiscordChatExporter JSON file";

/// One or more threads, in their platform's own words.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(crate) threads: Vec<RecordedThread>,
}

#[derive(Clone, Debug)]
pub(crate) struct RecordedThread {
    pub thread: ThreadRef,
    pub self_ids: Vec<String>,
    pub names: Arc<BTreeMap<String, String>>,
    /// Discord's channel object, or null.
    pub channel: Value,
    /// In the order of their ids, with any that have none first.
    pub messages: Vec<RawMessage>,
}

#[derive(Clone, Debug)]
pub(crate) struct RawMessage {
    pub id: Option<MessageId>,
    pub raw: Box<RawValue>,
}

impl RawMessage {
    pub fn value(&self) -> Value {
        lenient(&self.raw).0
    }
}

impl RecordedThread {
    pub fn new(thread: ThreadRef, messages: impl IntoIterator<Item = Box<RawValue>>) -> Self {
        let key = if thread.platform() == Platform::Slack {
            "ts"
        } else {
            "id"
        };
        let id_of = |raw: &RawValue| MessageId::on(thread.platform(), &lenient(raw).0.scalar(key)?);
        let mut messages: Vec<RawMessage> = messages
            .into_iter()
            .map(|raw| RawMessage {
                id: id_of(&raw),
                raw,
            })
            .collect();
        messages.sort_by_key(|message| message.id);
        messages.dedup_by(|a, b| a.id.is_some() && a.id == b.id);
        Self {
            thread,
            self_ids: Vec::new(),
            names: Arc::default(),
            channel: Value::Null,
            messages,
        }
    }

    pub fn find(&self, id: MessageId) -> Option<&RawMessage> {
        self.messages.get(
            self.messages
                .binary_search_by_key(&Some(id), |message| message.id)
                .ok()?,
        )
    }
}

/// The fields by which the kinds of JSON object are told apart.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    threadmend_recording: Option<u64>,
    thread: Option<Value>,
    #[serde(rename = "self")]
    self_ids: Option<Vec<String>>,
    names: Option<BTreeMap<String, String>>,
    guild: Option<Value>,
    channel: Option<Value>,
    #[serde(default)]
    messages: Vec<Box<RawValue>>,
}

impl Recording {
    /// Reads any file or folder that `threadmend replay` takes. It blocks.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let metadata = fs::metadata(path).cannot("read", path)?;
        let loaded = if metadata.is_dir() || slack_export::is_zip(path) {
            slack_export::read(path).map(|threads| Self { threads })
        } else if metadata.len() > MAX_FILE_BYTES {
            Err(Error::new(
                ErrorCode::TooLarge,
                "a recording has at most 1 GiB; export fewer messages",
            ))
        } else {
            Self::parse(&fs::read(path).cannot("read", path)?)
        };
        loaded.map_err(|error| Error::new(error.code(), format!("{}: {error}", path.display())))
    }

    /// Reads the content of a JSON file that `threadmend replay` takes.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("this is no recording ({why}); expected {EXPECTED}"))
        };
        let json = str::from_utf8(without_bom(json))
            .map_err(|_| refuse(&"it is not UTF-8"))?
            .trim();
        let threads = if json.is_empty() {
            return Err(refuse(&"it is empty"));
        } else if json.starts_with('[') {
            threads_among(
                serde_json::from_str(json).map_err(|error| refuse(&error))?,
                None,
            )
        } else {
            let document: Document = serde_json::from_str(json).map_err(|error| refuse(&error))?;
            // Only our own format names its thread.
            let format = document.threadmend_recording.or(document
                .thread
                .as_ref()
                .filter(|name| name.is_string())
                .map(|_| FORMAT));
            match (format, &document.guild, &document.channel) {
                (Some(format), ..) if format > FORMAT => {
                    return Err(Error::invalid(format!(
                        "it has recording format {format}, which is newer than this release's {FORMAT}; upgrade threadmend"
                    )));
                }
                (Some(_), ..) => {
                    let thread = ThreadRef::deserialize(&document.thread.unwrap_or_default())
                        .map_err(|error| refuse(&format!("thread: {error}")))?;
                    let (self_ids, names) = (
                        document.self_ids.unwrap_or_default(),
                        Arc::new(document.names.unwrap_or_default()),
                    );
                    vec![RecordedThread {
                        self_ids,
                        names,
                        channel: document.channel.unwrap_or_default(),
                        ..RecordedThread::new(thread, document.messages)
                    }]
                }
                (None, Some(guild), Some(channel)) => {
                    chat_exporter::convert(guild, channel, &document.messages)
                        .into_iter()
                        .collect()
                }
                (None, _, channel) => {
                    threads_among(document.messages, channel.as_ref().and_then(Value::as_str))
                }
            }
        };
        if threads.is_empty() {
            Err(refuse(&"it holds no thread"))
        } else {
            Ok(Self { threads })
        }
    }

    /// Adds user, bot or application ids to those that are our bot's.
    pub fn with_self(mut self, ids: &[String]) -> Self {
        self.threads
            .iter_mut()
            .for_each(|thread| thread.self_ids.extend_from_slice(ids));
        self
    }

    /// The names of its threads.
    pub fn threads(&self) -> Vec<String> {
        self.threads
            .iter()
            .map(|recorded| recorded.thread.to_string())
            .collect()
    }
}

/// Works out the thread that some raw messages belong to. Slack messages may belong to several.
fn threads_among(messages: Vec<Box<RawValue>>, channel: Option<&str>) -> Vec<RecordedThread> {
    let values: Vec<Value> = messages.iter().map(|raw| lenient(raw).0).collect();
    let id = |platform, message: &Value, key: &str| MessageId::on(platform, &message.scalar(key)?);
    let Some(first) = values
        .iter()
        .filter_map(|message| id(Platform::Slack, message, "ts"))
        .min()
    else {
        let spoken = values
            .iter()
            .filter(|message| message.get("author").is_some());
        // The starter is the oldest, and may name the parent channel. The newest names the thread.
        let newest = spoken
            .clone()
            .max_by_key(|message| id(Platform::Discord, message, "id"));
        let root = newest.and_then(|newest| {
            id(Platform::Discord, &newest["thread"], "id")
                .or_else(|| id(Platform::Discord, newest, "channel_id"))
        });
        let root = root.or_else(|| {
            spoken
                .filter_map(|message| id(Platform::Discord, message, "id"))
                .min()
        });
        return root
            .map(|root| RecordedThread::new(ThreadRef::new(DEFAULT_ACCOUNT, "", root), messages))
            .into_iter()
            .collect();
    };
    let named = values
        .iter()
        .filter_map(|message| message.first(&["channel"]))
        .chain(channel)
        .find(|id| is_slack_channel(id));
    let mut threads: BTreeMap<MessageId, Vec<Box<RawValue>>> = values
        .iter()
        .filter_map(|message| id(Platform::Slack, message, "thread_ts"))
        .map(|root| (root, Vec::new()))
        .collect();
    let only = (threads.len() <= 1).then(|| threads.keys().next().copied().unwrap_or(first));
    for (raw, message) in messages.into_iter().zip(&values) {
        let own = id(Platform::Slack, message, "ts").filter(|own| threads.contains_key(own));
        if let Some(root) = only.or(id(Platform::Slack, message, "thread_ts")).or(own) {
            threads.entry(root).or_default().push(raw);
        }
    }
    let thread = |root| ThreadRef::new(DEFAULT_ACCOUNT, named.unwrap_or(UNKNOWN_CHANNEL), root);
    threads
        .into_iter()
        .map(|(root, messages)| RecordedThread::new(thread(root), messages))
        .collect()
}

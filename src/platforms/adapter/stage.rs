//! What a replay server plays, as each platform's half sees it.

use std::collections::{BTreeMap, HashMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;
use serde_json::{Map, Value};

use super::recording::RecordedThread;
use crate::core::{MessageId, SortKey, ThreadRef};

/// How a [`ReplayServer`](crate::ReplayServer) cuts a thread into pages.
#[derive(Clone, Copy, Debug)]
pub struct Paging {
    pub(crate) size: usize,
    pub(crate) newest_first: bool,
    pub(crate) root_once: bool,
}

impl Paging {
    /// At most `size` messages a page, oldest page first, with Slack's root on every page.
    pub fn of(size: usize) -> Self {
        Self {
            size: size.max(1),
            newest_first: false,
            root_once: false,
        }
    }

    /// Whether Slack's first page holds the newest replies, as some workspaces' does.
    pub fn newest_first(self, newest_first: bool) -> Self {
        Self {
            newest_first,
            ..self
        }
    }

    /// Whether only Slack's first page holds the root.
    pub fn root_once(self, root_once: bool) -> Self {
        Self { root_once, ..self }
    }
}

pub struct Stage {
    /// By platform, and then by path. The account does not matter.
    threads: HashMap<String, BTreeMap<String, RecordedThread>>,
    pub paging: Paging,
    /// What the bot under test has done, oldest first.
    pub actions: Vec<Action>,
    /// By the file's id.
    pub uploads: HashMap<String, Upload>,
    /// By the token with which the bot answers them.
    pub interactions: HashMap<String, OpenInteraction>,
    /// By platform, the last place that was given out.
    issued: HashMap<&'static str, SortKey>,
}

/// A file that comes with a post.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SentFile {
    pub name: String,
    pub media_type: Option<String>,
    #[serde(deserialize_with = "from_base64")]
    pub data: bytes::Bytes,
}

fn from_base64<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<bytes::Bytes, D::Error> {
    let text: String = serde::Deserialize::deserialize(deserializer)?;
    STANDARD
        .decode(text)
        .map(Into::into)
        .map_err(serde::de::Error::custom)
}

impl SentFile {
    pub fn media_type(&self) -> &str {
        self.media_type
            .as_deref()
            .unwrap_or("application/octet-stream")
    }
}

/// A file that the bot has announced.
pub struct Upload {
    pub name: String,
    pub length: usize,
    /// None until it has been sent.
    pub bytes: Option<bytes::Bytes>,
}

/// A click or a command that the bot may answer.
#[derive(Clone)]
pub struct OpenInteraction {
    pub thread: ThreadRef,
    /// The message that was clicked, until the answer has a message of its own.
    pub original: Option<MessageId>,
    pub is_acknowledged: bool,
    /// The answer was put off, and only the person will see it.
    pub is_private: bool,
}

/// A post, an edit or a deletion that a bot has sent to a [`ReplayServer`](crate::ReplayServer).
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Action {
    /// Which of the three it was.
    pub action: ActionKind,
    /// Where the message stands.
    pub thread: ThreadRef,
    /// The id that the server gave the message.
    pub message_id: MessageId,
    /// The message's text. A deletion has none.
    pub text: String,
    /// The message as the platform now lists it, or null.
    pub message: Value,
}

/// What a bot did to a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ActionKind {
    /// It posted it.
    Post,
    /// It changed it.
    Edit,
    /// It removed it.
    Delete,
}

pub struct StageRequest<'a> {
    pub verb: &'a str,
    pub path: &'a str,
    /// From the query and the body.
    pub params: &'a Map<String, Value>,
    /// Those of a multipart body.
    pub files: &'a [SentFile],
    pub body: &'a [u8],
    /// The server's own address.
    pub origin: &'a str,
}

impl StageRequest<'_> {
    /// A parameter as text, or `""`.
    pub fn param(&self, name: &str) -> String {
        match self.params.get(name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        }
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, &'static str)>,
    /// JSON.
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: &impl Serialize) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: serde_json::to_vec(body).unwrap_or_default(),
        }
    }

    pub fn ok(body: &impl Serialize) -> Self {
        Self::new(200, body)
    }
}

impl Stage {
    pub fn new() -> Self {
        Self {
            threads: HashMap::new(),
            paging: Paging::of(1000),
            actions: Vec::new(),
            uploads: HashMap::new(),
            interactions: HashMap::new(),
            issued: HashMap::new(),
        }
    }

    /// A place `step` after all others, so that a test gets the same ids each time.
    pub fn next_order(&mut self, platform: &'static str, step: u64) -> SortKey {
        let played = self
            .of(platform)
            .filter_map(|recorded| recorded.messages.last()?.order)
            .max();
        let issued = self.issued.entry(platform).or_default();
        *issued = SortKey(
            played
                .unwrap_or_default()
                .max(*issued)
                .0
                .saturating_add(step),
        );
        *issued
    }

    /// Notes what the bot has done.
    pub fn note(
        &mut self,
        action: ActionKind,
        thread: ThreadRef,
        message_id: MessageId,
        text: &str,
        message: &Value,
    ) {
        self.actions.push(Action {
            action,
            thread,
            message_id,
            text: text.to_owned(),
            message: message.clone(),
        });
    }

    /// The last thing that the bot did to a message. An ephemeral message is known only from this.
    pub fn last_action_on(&self, id: &MessageId) -> Option<&Action> {
        self.actions.iter().rfind(|action| action.message_id == *id)
    }

    /// Serves a file from now on.
    pub fn keep_file(&mut self, platform: &str, path: &str, id: &str, data: bytes::Bytes) {
        if let Some(recorded) = self.get_mut(platform, path) {
            recorded.files.insert(id.to_owned(), data);
        }
    }

    /// Gives a person's name to those who ask for it.
    pub fn learn_name(&mut self, thread: &ThreadRef, key: String, name: &str) {
        if let Some(recorded) = self.get_mut(thread.platform(), thread.path()) {
            std::sync::Arc::make_mut(&mut recorded.names).insert(key, name.to_owned());
        }
    }

    /// Changes a message in each of these conversations, and gives it as it is now.
    pub fn change(
        &mut self,
        holders: &[ThreadRef],
        id: &MessageId,
        change: impl Fn(&mut Map<String, Value>),
    ) -> Value {
        let mut changed = Value::Null;
        for thread in holders {
            let recorded = self.get_mut(thread.platform(), thread.path());
            let messages = recorded
                .into_iter()
                .flat_map(|recorded| &mut recorded.messages);
            for message in messages.filter(|message| message.has_id(id)) {
                message.change(&change);
                changed = message.value();
            }
        }
        changed
    }

    /// It takes the place of any thread of the same name.
    pub fn play(&mut self, recorded: RecordedThread) {
        let of_platform = self
            .threads
            .entry(recorded.thread.platform().to_owned())
            .or_default();
        of_platform.insert(recorded.thread.path().to_owned(), recorded);
    }

    pub fn get(&self, platform: &str, path: &str) -> Option<&RecordedThread> {
        self.threads.get(platform)?.get(path)
    }

    pub fn get_mut(&mut self, platform: &str, path: &str) -> Option<&mut RecordedThread> {
        self.threads.get_mut(platform)?.get_mut(path)
    }

    pub fn of(&self, platform: &str) -> impl DoubleEndedIterator<Item = &RecordedThread> + use<'_> {
        self.threads
            .get(platform)
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    pub fn all(&self) -> impl Iterator<Item = &RecordedThread> {
        self.threads.values().flat_map(BTreeMap::values)
    }

    pub fn name_of(&self, platform: &str, id: &str) -> Option<&String> {
        self.of(platform).find_map(|thread| thread.names.get(id))
    }
}

pub const FILES_PATH: &str = "/files/";

/// Where a replay server serves a file.
pub fn file_url(origin: &str, id: &str) -> String {
    format!("{origin}{FILES_PATH}{}", hex::encode(id))
}

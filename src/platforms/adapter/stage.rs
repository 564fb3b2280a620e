//! What a replay server plays, as each platform's half sees it.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde_json::Value;

use super::recording::RecordedThread;
use crate::core::{MessageId, ThreadRef};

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
    pub params: &'a serde_json::Map<String, Value>,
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
        }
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

//! The platforms, behind one trait.

mod call;
pub mod discord;
mod download;
mod markdown;
mod names;
mod pacing;
mod post;
pub mod slack;
mod transport;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::model::json::{self, Json, lenient};
pub use call::{Call, Priority};
pub use download::Download;
pub use names::Names;
pub use post::{FileRef, Identity, Post, Sender};
pub use transport::Transport;

use crate::{
    cache::Cache,
    config::{Account, Config},
    error::{Error, Result},
    metrics::Metrics,
    model::{MessageId, Platform, Reason, ThreadRef, time::Millis},
};

/// One account on one platform. It only reads.
#[async_trait]
pub trait Channel: Send + Sync {
    fn transport(&self) -> &Transport;

    fn account(&self) -> &Account {
        self.transport().account()
    }

    async fn identity(&self, call: &Call) -> Result<Arc<Identity>, Reason>;

    /// One page of a thread. A failure is never an empty page.
    async fn page(&self, request: &PageRequest, call: &Call) -> Result<Page, Reason>;

    /// Finds out in few requests how the watched threads stand, and which others the configured channels hold.
    /// Threads with no activity after `since` need not be listed unless they are watched.
    async fn survey(&self, watched: &[Watched], since: Millis, call: &Call) -> Survey;

    /// Which threads a live event is about. This costs no request.
    fn hints(&self, event: &Value) -> Vec<Hint>;

    /// Checks the account's set-up. `sample` is a thread that it is known to have read.
    async fn examine(&self, sample: Option<&ThreadRef>, call: &Call) -> Vec<Finding>;

    /// The names that were looked up so far, by id.
    fn known_names(&self) -> BTreeMap<String, String>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PageRequest {
    pub thread: ThreadRef,
    /// Only what is newer is wanted. Without it, the walk is a full one.
    pub after: Option<MessageId>,
    /// The previous page's `next`. It may come from another process.
    pub token: Option<String>,
}

#[derive(Debug, Default)]
pub struct Page {
    /// In any order, and perhaps seen on another page too.
    pub posts: Vec<Post>,
    /// The walk is over when there is none.
    pub next: Option<String>,
    /// The platform's own account of the thread, where this page has it.
    pub tally: Option<Tally>,
    pub place: Option<Place>,
    /// The id that was asked for is a reply in this thread. Nothing else is set.
    pub moved: Option<ThreadRef>,
    /// The token has expired, so the walk must start again. Nothing else is set.
    pub expired: bool,
    /// Something on this page could not be read, so the walk cannot be complete.
    pub gap: Option<Reason>,
    /// A full walk that never shows the root has missed it.
    pub root_is_listed: bool,
    /// The platform's own words, for `record`.
    pub raw_messages: Vec<Box<RawValue>>,
    pub raw_channel: Option<Value>,
}

/// A thread's newest message and its number of replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub latest: Option<MessageId>,
    pub replies: Option<u64>,
}

/// Where a Discord thread is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub guild: MessageId,
    pub parent: MessageId,
}

pub struct Watched {
    pub thread: ThreadRef,
    pub place: Option<Place>,
}

#[derive(Default)]
pub struct Survey {
    pub listed: Vec<Listed>,
    /// Watched threads about which only a direct read can tell.
    pub unlisted: Vec<ThreadRef>,
    pub failures: Vec<Reason>,
}

pub struct Listed {
    pub thread: ThreadRef,
    pub tally: Tally,
    /// It is in a configured channel, and should get a session if it has none.
    pub discoverable: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Hint {
    pub thread: ThreadRef,
    pub discoverable: bool,
    pub news: News,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// Nothing that a fetch would adopt, such as a reply of our own.
    None,
    Posted,
    /// An edit or a deletion, which only a full walk shows.
    Revised,
}

/// One line of `doctor`.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub ok: bool,
    pub message: String,
}

impl Finding {
    pub fn fine(message: impl Into<String>) -> Self {
        Self {
            ok: true,
            message: message.into(),
        }
    }

    /// The message must include the cure.
    pub fn wrong(message: impl Into<String>) -> Self {
        Self {
            ok: false,
            message: message.into(),
        }
    }
}

pub struct Channels(Vec<Arc<dyn Channel>>);

impl Channels {
    pub fn new(config: &Config, cache: &Arc<Cache>, metrics: &Arc<Metrics>) -> Self {
        let open = |account: &Account| -> Arc<dyn Channel> {
            let transport = Transport::new(account.clone(), config, cache.clone(), metrics.clone());
            match account.platform {
                Platform::Slack => Arc::new(slack::Slack::new(transport)),
                Platform::Discord => Arc::new(discord::Discord::new(transport)),
            }
        };
        Self(config.accounts.iter().map(open).collect())
    }

    pub fn all(&self) -> &[Arc<dyn Channel>] {
        &self.0
    }

    pub fn named(&self, platform: Platform, name: &str) -> Result<&Arc<dyn Channel>> {
        let is_it = |channel: &&Arc<dyn Channel>| {
            channel.account().platform == platform && channel.account().name == name
        };
        self.0.iter().find(is_it).ok_or_else(|| {
            let (table, name) = (platform.key(), crate::model::text::quoted(name));
            Error::invalid(format!(
                "no [[{table}]] table has the name {name}; add one, or name the account as {table}@NAME:..."
            ))
        })
    }

    pub fn of(&self, thread: &ThreadRef) -> Result<&Arc<dyn Channel>> {
        self.named(thread.platform(), &thread.account)
    }
}

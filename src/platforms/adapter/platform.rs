//! What is true of a platform whatever the account. None of it does I/O.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

use secrecy::SecretString;
use serde_json::{Map, Value};
use url::Url;

use super::{
    action::{EventAction, Lacking},
    recording::Replay,
    source::Source,
};
use crate::{
    core::{MessageId, Position, SortKey, ThreadRef, commit::GivenId, text::quoted, time::Millis},
    error::{Error, Result},
    http::{Dialect, Transport},
};

/// A platform's constants.
pub struct Profile {
    pub dialect: Dialect,
    pub example_name: &'static str,
    /// Its messages reply to one another. Being in a thread does not make a message a reply.
    pub has_replies: bool,
    /// A bot's message can be told from a person's before we know who our bot is.
    pub marks_bots: bool,
    pub ordering: Ordering,
    pub token_env: &'static str,
    /// None if there is no one server, so that each account must name its own.
    pub base_url: Option<&'static str>,
    /// What requests put after the base URL.
    pub api_path: &'static str,
    pub requests_per_minute: NonZeroU32,
    pub file_origins: &'static [&'static str],
    /// The keys of its config table that other platforms lack.
    pub options: &'static [Setting],
}

/// Where a message's [`SortKey`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// The message itself tells it, so it is the same for every session.
    Fixed,
    /// Only a listing tells the order. The adapter fits each message in among those that the
    /// session has placed, so two sessions may give one message different keys.
    ByListing,
}

/// A key of one platform's config table.
pub struct Setting {
    pub key: &'static str,
    pub kind: SettingKind,
    /// Accounts that `accounts.put` adds inherit the setting. None that opens a socket is
    /// inherited.
    pub is_inherited: bool,
}

pub enum SettingKind {
    Flag,
    /// The name of an environment variable that holds a secret.
    SecretVariable,
    /// A list of people's or bots' ids.
    AuthorIds,
}

/// The values that an account gives to [`Profile::options`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The flags that are on.
    pub flags: Vec<&'static str>,
    pub secrets: Vec<NamedSecret>,
    pub lists: BTreeMap<&'static str, Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct NamedSecret {
    pub key: &'static str,
    pub variable: String,
    pub value: Option<SecretString>,
}

impl Options {
    /// It is an error if the key names a variable that is not set.
    pub fn secret(&self, key: &str) -> Result<Option<SecretString>> {
        let Some(secret) = self.secrets.iter().find(|secret| secret.key == key) else {
            return Ok(None);
        };
        let unset = || {
            Error::invalid(format!(
                "${} is not set; set it, or remove {key}",
                secret.variable
            ))
        };
        secret.value.clone().map(Some).ok_or_else(unset)
    }
}

/// What an adapter gets to open an account with.
pub struct Setup {
    pub transport: Transport,
    pub options: Options,
    /// For what must outlast the cache.
    pub data_dir: PathBuf,
    pub poll_interval: Duration,
}

/// The conversation and the message that an event is about.
pub struct EventTarget {
    pub path: String,
    pub message: MessageId,
}

pub trait Platform: Sync {
    fn profile(&self) -> &'static Profile;

    fn key(&self) -> &'static str {
        self.profile().dialect.key
    }

    /// The canonical form of what follows the colon in a thread's name.
    fn parse_path(&self, path: &str) -> Option<String>;

    /// The path of the thread that a link leads to.
    fn parse_link(&self, link: &Url) -> Option<String>;

    /// The message that a link leads to, if it is more than a link to a conversation.
    fn message_in_link(&self, link: &Url) -> Option<MessageId>;

    /// The path for a channel's id and the id of a thread in it, as another program stores them.
    fn thread_path(&self, channel: &str, thread: &str) -> Option<String>;

    /// The one spelling of a message's id.
    fn parse_id(&self, text: &str) -> Option<MessageId>;

    /// None if only a request can tell.
    fn position_of(&self, id: &MessageId) -> Option<Position>;

    /// The last place that a message posted at this time could have, if order follows time.
    fn order_at(&self, time: Millis) -> Option<SortKey>;

    /// The id that the thread's root has, if it has one.
    fn root_of(&self, thread: &ThreadRef) -> Option<MessageId>;

    /// The arguments with which the platform's own library sends a post to this conversation.
    fn where_to_post(&self, _thread: &ThreadRef) -> Map<String, Value> {
        Map::new()
    }

    /// The other conversations in which a message also stands: a root's channel, or the thread
    /// under a channel's message. `container` is what the adapter told the session.
    fn also_in(
        &self,
        thread: &ThreadRef,
        container: Option<&str>,
        message: &MessageId,
    ) -> Vec<ThreadRef>;

    /// Whether a thread with this container is known to be readable by all who can read its channel.
    /// A platform may say so without a container only if a thread's name tells its channel.
    fn is_open_to_channel(&self, _container: Option<&str>) -> bool {
        true
    }

    /// Whether the bot answers a message at this channel's top level there, and not in a thread.
    fn is_answered_in_place(&self, _channel: &ThreadRef) -> bool {
        true
    }

    /// Whether this could be the id of a person, a bot or an application.
    fn is_author_id(&self, id: &str) -> bool;

    fn is_channel_id(&self, id: &str) -> bool;

    /// None for an event that is not a message.
    fn target_of(&self, event: &Map<String, Value>) -> Option<EventTarget>;

    /// None for an event that is no click, command or added reaction.
    fn action_in(&self, _event: &Value) -> Option<Result<EventAction, Lacking>> {
        None
    }

    fn open(&self, setup: Setup) -> Arc<dyn Source>;

    fn replay(&self) -> &'static dyn Replay;
}

impl dyn Platform {
    /// Reads an id from a caller. `field` names it in the error.
    pub fn given_id(&self, field: &str, text: &str) -> Result<GivenId> {
        let title = self.profile().dialect.title;
        let of_action = || Some(MessageId::new(text)).filter(MessageId::is_of_an_action);
        let id = self
            .parse_id(text.trim())
            .or_else(of_action)
            .ok_or_else(|| {
                Error::invalid(format!(
                    "{field}: {} is not a {title} message id; pass it exactly as {title} gave it",
                    quoted(text)
                ))
            })?;
        Ok(GivenId {
            position: self.position_of(&id),
            id,
        })
    }
}

/// Whether a link's host is the domain or is under it.
pub fn is_under(link: &Url, domain: &str) -> bool {
    let subdomain = link.host_str().and_then(|host| host.strip_suffix(domain));
    subdomain.is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}

/// The parts of a link's path that are not empty.
pub fn segments(link: &Url) -> Vec<&str> {
    link.path_segments()
        .into_iter()
        .flatten()
        .filter(|segment| !segment.is_empty())
        .collect()
}

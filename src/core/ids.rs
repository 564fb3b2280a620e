//! What names a message, its place in a thread, an entry of a transcript, and a session.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{ThreadRef, json_as_string, text::quoted, time::Millis};
use crate::error::Error;

const MAX_KEY_BYTES: usize = 512;

/// A platform's id for a message. It is opaque, so ids cannot be ordered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MessageId(Arc<str>);

impl MessageId {
    const OF_AN_ACTION: &str = "action-";

    /// The id of a click, a command or a reaction. `identity` has the event's fields that make it
    /// unique.
    pub(crate) fn of_action(identity: &[&str]) -> Self {
        let hash = super::text::sha256_hex(identity.join("\n").as_bytes());
        Self::new(&format!("{}{hash:.24}", Self::OF_AN_ACTION))
    }

    /// Whether [`Self::of_action`] made this id. The platform cannot be asked for such a one.
    pub(crate) fn is_of_an_action(&self) -> bool {
        let hash = self.as_str().strip_prefix(Self::OF_AN_ACTION);
        hash.is_some_and(|hash| {
            hash.len() == 24 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }

    /// `canonical` must be the one spelling that the platform's adapter gives this id.
    pub(crate) fn new(canonical: &str) -> Self {
        Self(canonical.into())
    }

    /// The id as the platform writes it.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for MessageId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("a message id cannot be empty".into());
        }
        Ok(Self::new(text))
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

json_as_string!(MessageId, "The platform's id of a message");

/// A message's place in the platform's order. No two messages of a thread share one.
///
/// In JSON it is a string, because many readers would round a number of 64 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SortKey(pub u64);

impl SortKey {
    /// Before every message.
    pub const START: Self = Self(0);
    /// After every message.
    pub const END: Self = Self(u64::MAX);

    pub fn just_before(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn just_after(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl FromStr for SortKey {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl fmt::Display for SortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

json_as_string!(SortKey, "A message's place in the platform's order");

/// Where and when a message was posted. Time does not decide the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub order: SortKey,
    pub time: Millis,
}

/// An entry's number in its transcript. It is stored with the entry, so it outlives a rewrite of
/// the file. The header is number 1.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Seq(pub u32);

impl Seq {
    /// Before the transcript began.
    pub const ZERO: Self = Self(0);
    /// After every entry.
    pub const LAST: Self = Self(u32::MAX);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// The bot's name for a session: any text of 1 to 512 bytes. It is never used in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(Arc<str>);

impl SessionKey {
    /// The key as the bot gave it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The error for a key that has no session.
    pub(crate) fn unknown(&self) -> Error {
        let key = quoted(self.as_str());
        Error::not_found(format!(
            "there is no session {key}; sessions.list shows the keys"
        ))
    }

    pub(crate) fn default_for(thread: &ThreadRef) -> Self {
        Self(thread.as_str().into())
    }
}

impl FromStr for SessionKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.len() {
            1..=MAX_KEY_BYTES => Ok(Self(text.into())),
            bytes => Err(format!(
                "a session key has 1 to {MAX_KEY_BYTES} bytes, and this one has {bytes}"
            )),
        }
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

json_as_string!(
    SessionKey,
    "Any text of up to 512 bytes; by default the thread's name"
);

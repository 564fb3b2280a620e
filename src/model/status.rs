//! How a reading of a thread went, and what became of each message.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Complete,
    Partial,
    Failed,
}

impl Status {
    pub fn of(reason: Option<&Reason>, read_some: bool) -> Self {
        match reason {
            None => Self::Complete,
            Some(_) if read_some => Self::Partial,
            Some(_) => Self::Failed,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReasonCode {
    NotFound,
    NotAThread,
    Auth,
    Forbidden,
    MissingIntent,
    RateLimited,
    Deadline,
    Unavailable,
    Unreadable,
    TooLarge,
}

impl ReasonCode {
    /// Whether trying again soon may help.
    pub fn is_passing(self) -> bool {
        matches!(
            self,
            Self::RateLimited | Self::Deadline | Self::Unavailable | Self::Unreadable
        )
    }
}

/// Why a thread was not read whole. The message says what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Reason {
    pub code: ReasonCode,
    pub message: String,
}

impl Reason {
    pub fn new(code: ReasonCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    pub fn deadline() -> Self {
        Self::new(
            ReasonCode::Deadline,
            "the deadline passed first; call again to go on, or raise deadlineMs",
        )
    }
}

/// What a sync does with a fetched message. The first that applies wins.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Present,
    System,
    BotReply,
    BeforeReset,
    Untrusted,
    Empty,
    Unreadable,
    Adopt,
}

macro_rules! display_as_json {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_json!(Status, ReasonCode, Verdict);

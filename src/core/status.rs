//! How a reading of a thread went, and what became of each message.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::time::Millis;

/// How much of a thread a call read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    /// All that was posted before the call began.
    Complete,
    /// Some of it, which is kept.
    Partial,
    /// None of it.
    Failed,
}

impl Status {
    pub(crate) fn of(reason: Option<&Reason>, read_some: bool) -> Self {
        match reason {
            None => Self::Complete,
            Some(_) if read_some => Self::Partial,
            Some(_) => Self::Failed,
        }
    }
}

/// Why a thread was not read whole. More codes may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ReasonCode {
    /// The platform knows no such thread.
    NotFound,
    /// The name is of something that holds no messages of its own.
    NotAThread,
    /// The token is missing or rejected.
    Auth,
    /// The bot lacks a scope, a permission or an invitation.
    Forbidden,
    /// The platform hides what people wrote.
    MissingIntent,
    /// The messages are end-to-end encrypted, and threadmend has no keys.
    Encrypted,
    /// The quota allows no more requests for now.
    RateLimited,
    /// The call's deadline passed first.
    Deadline,
    /// The platform cannot be reached or is failing. In a list, it may also be that no read has
    /// been made yet.
    Unavailable,
    /// An answer or a transcript cannot be understood.
    Unreadable,
    /// The thread or an answer is past a stated limit.
    TooLarge,
    /// The trigger is answered or is being answered, so no request was spent on it.
    NotRead,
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

/// Why a thread was not read whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct Reason {
    /// The kind of trouble.
    pub code: ReasonCode,
    /// The cause, and what to do.
    pub message: String,
    #[serde(skip)]
    pub(crate) sign: Option<Sign>,
}

/// What a platform has said, where an adapter acts on more than the [`ReasonCode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sign {
    /// It does not take the request's parameters. If one is a page token, that has expired.
    BadParameters,
    /// The conversation can be read, and does not have the thread or the message.
    Gone,
    /// It lists no messages where there are some.
    Silence,
    /// The server does not serve this kind of request at all.
    NoSuchRoute,
}

impl Reason {
    pub(crate) fn new(code: ReasonCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            sign: None,
        }
    }

    pub(crate) fn with_sign(mut self, sign: Sign) -> Self {
        self.sign = Some(sign);
        self
    }

    pub(crate) fn has(&self, sign: Sign) -> bool {
        self.sign == Some(sign)
    }

    pub(crate) fn deadline() -> Self {
        Self::new(
            ReasonCode::Deadline,
            "the deadline passed first; call again to go on, or raise deadlineMs",
        )
    }

    /// The same reason, saying first what could not be done.
    pub(crate) fn while_trying(self, action: impl std::fmt::Display) -> Self {
        Self {
            message: format!("cannot {action}: {}", self.message),
            ..self
        }
    }
}

/// The part of a thread that a partial reading did not reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Unread {
    After(Millis),
    Before(Millis),
}

/// What a sync does with a fetched message. The first that applies wins. More may be added.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
#[non_exhaustive]
pub enum Verdict {
    /// The session holds it already.
    Present,
    /// It is a notice, such as a join or a pin.
    System,
    /// A bot wrote it below the root.
    BotReply,
    /// It was erased, with its author or for its age.
    Erased,
    /// The session was reset after it.
    BeforeReset,
    /// Its author is not trusted, and `untrusted` is "drop".
    Untrusted,
    /// It has no text and no files.
    Empty,
    /// Its fields have the wrong shape.
    Unreadable,
    /// It is taken into the session.
    Adopt,
}

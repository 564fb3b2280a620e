//! A batch id says all that is needed to work out its batch again, so `turn.begin` stores nothing for it.

use std::{collections::BTreeSet, fmt};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    model::{MessageId, SessionKey, ThreadRef, text::short_hash},
    transcript::{Header, Position},
};

const PREFIX: &str = "b1";

#[derive(Debug, Serialize, Deserialize)]
pub struct BatchId {
    /// A hash of the key and the thread.
    #[serde(rename = "o")]
    owner: u64,
    /// None if the begin failed before there was a session.
    #[serde(rename = "s")]
    session_id: Option<String>,
    #[serde(rename = "p")]
    pub position: Position,
    #[serde(rename = "t")]
    pub trigger: Option<MessageId>,
    #[serde(rename = "x")]
    exclude: BTreeSet<MessageId>,
    #[serde(rename = "n")]
    nonce: u64,
}

fn owner(key: &SessionKey, thread: &ThreadRef) -> u64 {
    short_hash(format!("{thread} {key}").as_bytes())
}

impl BatchId {
    pub fn new(
        key: &SessionKey,
        thread: &ThreadRef,
        session: Option<(&Header, Position)>,
        trigger: Option<MessageId>,
        exclude: &[MessageId],
    ) -> Self {
        Self {
            owner: owner(key, thread),
            session_id: session.map(|(header, _)| header.id.clone()),
            position: session.map(|(_, position)| position).unwrap_or_default(),
            trigger,
            exclude: exclude.iter().copied().collect(),
            nonce: fastrand::u64(..1 << 48),
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let read = || {
            let (body, check) = text
                .strip_prefix(PREFIX)?
                .strip_prefix('.')?
                .split_once('.')?;
            let body = URL_SAFE_NO_PAD
                .decode(body)
                .ok()
                .filter(|body| format!("{:x}", short_hash(body)) == check)?;
            serde_json::from_slice(&body).ok()
        };
        read().ok_or_else(|| {
            Error::invalid("batchId is malformed; pass it exactly as turn.begin gave it")
        })
    }

    /// Whether the batch had room for this message.
    pub fn covers(&self, id: MessageId) -> bool {
        self.trigger.is_none_or(|trigger| id < trigger) && !self.exclude.contains(&id)
    }

    pub fn check(
        &self,
        key: &SessionKey,
        thread: &ThreadRef,
        active: Option<&Header>,
    ) -> Result<()> {
        if self.owner != owner(key, thread) {
            return Err(Error::conflict(
                "batchId belongs to another session; pass the thread and sessionKey that turn.begin returned",
            ));
        }
        let is_same = match (&self.session_id, active) {
            (Some(id), active) => active.is_some_and(|header| header.id == *id),
            (None, active) => active.is_none_or(|header| !header.reset),
        };
        if is_same {
            Ok(())
        } else {
            Err(Error::conflict(
                "the session was reset or deleted after this batch; drop the commit and begin again",
            ))
        }
    }
}

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = serde_json::to_vec(self).map_err(|_| fmt::Error)?;
        write!(
            f,
            "{PREFIX}.{}.{:x}",
            URL_SAFE_NO_PAD.encode(&body),
            short_hash(&body)
        )
    }
}

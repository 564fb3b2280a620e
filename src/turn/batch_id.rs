//! A batch id carries its whole [`Batch`], so `turn.begin` stores nothing for it.

use std::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::{
    core::{
        MessageId, Seq, SessionKey, ThreadRef,
        batch::{Batch, Trigger},
        entry::Header,
        state::{Checkpoint, SessionState},
        text::short_hash,
    },
    error::{Error, Result},
    platforms::Platform,
    transcript::Session,
};

const PREFIX: &str = "b2";
const FIRST_RELEASE_PREFIX: &str = "b1";

#[derive(Debug, Serialize, Deserialize)]
pub struct BatchId {
    /// A hash of the key and the thread.
    #[serde(rename = "o")]
    owner: u64,
    /// None if the begin failed before there was a session.
    #[serde(rename = "s")]
    session_id: Option<String>,
    /// With the batch's entry, the transcript's checkpoint.
    #[serde(rename = "c")]
    chain: u64,
    /// It makes the id unique, and is the ticket of its claim.
    #[serde(rename = "n")]
    pub nonce: u64,
    #[serde(rename = "b")]
    pub batch: Batch,
    #[serde(skip)]
    is_first_release: bool,
}

#[derive(Deserialize)]
struct FirstReleaseId {
    o: u64,
    s: Option<String>,
    p: FirstReleasePosition,
    t: Option<MessageId>,
    x: Vec<MessageId>,
    n: u64,
}

#[derive(Deserialize)]
struct FirstReleasePosition {
    lines: u64,
    chain: u64,
}

fn owner(key: &SessionKey, thread: &ThreadRef) -> u64 {
    short_hash(format!("{thread} {key}").as_bytes())
}

pub fn new_nonce() -> u64 {
    // Processes that start together must not draw the same, so it comes from the system.
    uuid::Uuid::new_v4().as_u64_pair().1 & ((1 << 48) - 1)
}

impl BatchId {
    pub fn new(
        key: &SessionKey,
        thread: &ThreadRef,
        session: Option<&Session>,
        nonce: u64,
        batch: Batch,
    ) -> Self {
        Self {
            owner: owner(key, thread),
            session_id: session.map(|session| session.header().id.clone()),
            chain: Session::state_or_empty(session).checkpoint().chain,
            nonce,
            batch,
            is_first_release: false,
        }
    }

    /// Reads an id, and checks that it was given for this key and thread.
    pub fn parse(
        text: &str,
        key: &SessionKey,
        thread: &ThreadRef,
        platform: &dyn Platform,
    ) -> Result<Self> {
        let read = || {
            let (prefix, rest) = text.split_once('.')?;
            let (body, check) = rest.split_once('.')?;
            let body = URL_SAFE_NO_PAD
                .decode(body)
                .ok()
                .filter(|body| format!("{:x}", short_hash(body)) == check)?;
            match prefix {
                PREFIX => serde_json::from_slice(&body).ok(),
                FIRST_RELEASE_PREFIX => {
                    Some(Self::upgrade(serde_json::from_slice(&body).ok()?, platform))
                }
                _ => None,
            }
        };
        let id: Self = read().ok_or_else(|| {
            Error::invalid("batchId is malformed; pass it exactly as turn.begin gave it")
        })?;
        if id.owner != owner(key, thread) {
            return Err(Error::conflict(
                "batchId belongs to another session; pass the thread and sessionKey that turn.begin returned",
            ));
        }
        Ok(id)
    }

    fn upgrade(old: FirstReleaseId, platform: &dyn Platform) -> Self {
        let respell = |id: &MessageId| platform.parse_id(id.as_str());
        let trigger = old.t.as_ref().and_then(respell).map(|id| Trigger {
            order: platform.position_of(&id).map(|position| position.order),
            id,
            source: None,
            author: None,
        });
        let batch = Batch {
            at: Seq(old.p.lines),
            trigger,
            exclude: old.x.iter().filter_map(respell).collect(),
            ..Batch::default()
        };
        Self {
            owner: old.o,
            session_id: old.s,
            chain: old.p.chain,
            nonce: old.n,
            batch,
            is_first_release: true,
        }
    }

    /// False if the session has been reset or deleted since.
    pub fn is_of(&self, active: Option<&Header>) -> bool {
        match &self.session_id {
            Some(id) => active.is_some_and(|header| header.id == *id),
            None => active.is_none_or(|header| !header.reset),
        }
    }

    /// Whether the transcript still has the entries that the batch was made from.
    pub fn is_intact(&self, state: &SessionState) -> bool {
        let checkpoint = Checkpoint {
            seq: self.batch.at,
            chain: self.chain,
        };
        if self.is_first_release {
            state.passes_through_bytes(checkpoint)
        } else {
            state.passes_through(checkpoint)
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

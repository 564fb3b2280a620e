//! A batch id carries its whole [`Batch`], so `turn.begin` stores nothing for it.

use std::{fmt, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::{
    clock,
    core::{
        Seq, SessionKey, ThreadRef,
        batch::Batch,
        entry::Header,
        state::{Checkpoint, SessionState},
        text::short_hash,
        time::Millis,
    },
    error::{Error, Result},
    transcript::Session,
};

const PREFIX: &str = "b2";

#[derive(Debug, Serialize, Deserialize)]
pub struct BatchId {
    /// A hash of the key and the thread.
    #[serde(rename = "o")]
    owner: u64,
    /// None if the begin failed before there was a session, or could not open it.
    #[serde(rename = "s")]
    session_id: Option<String>,
    /// Without a `session_id`, this tells an earlier reset from a later one.
    #[serde(rename = "w", skip_serializing_if = "Option::is_none")]
    made_at: Option<Millis>,
    /// The hash of the transcript's checkpoint at `batch.at`.
    #[serde(rename = "c")]
    chain: u64,
    /// A random number that is the same in all batches of one turn. It is also the ticket of the
    /// turn's claim.
    #[serde(rename = "n")]
    pub nonce: u64,
    #[serde(rename = "b")]
    pub batch: Batch,
    #[serde(rename = "t", default)]
    pub terms: Terms,
}

/// What a refresh needs to know of its turn, besides the batch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// How many batches the turn had before this one.
    #[serde(rename = "r")]
    pub refreshes: u32,
    /// The entry of the turn's first batch, if this is a later one.
    #[serde(rename = "a")]
    pub began_at: Option<Seq>,
    #[serde(rename = "i")]
    pub max_images: usize,
    #[serde(rename = "c")]
    pub claim: Option<Duration>,
    /// `deadlineMs`. The wait for a claim and the read each have this long.
    #[serde(rename = "p")]
    pub patience: Duration,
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
        terms: Terms,
    ) -> Self {
        Self {
            owner: owner(key, thread),
            session_id: session.map(|session| session.header().id.clone()),
            made_at: session.is_none().then(clock::now),
            chain: Session::state_or_empty(session).checkpoint().chain,
            nonce,
            batch,
            terms,
        }
    }

    /// Reads an id, and checks that it was given for this key and thread.
    pub fn parse(text: &str, key: &SessionKey, thread: &ThreadRef) -> Result<Self> {
        let whole = || {
            let (prefix, rest) = text.split_once('.')?;
            let (body, check) = rest.split_once('.')?;
            let body = URL_SAFE_NO_PAD.decode(body).ok()?;
            (format!("{:x}", short_hash(&body)) == check).then_some((prefix, body))
        };
        let (prefix, body) = whole().ok_or_else(|| {
            Error::invalid("batchId is malformed; pass it exactly as turn.begin gave it")
        })?;
        let id: Option<Self> = serde_json::from_slice(&body)
            .ok()
            .filter(|_| prefix == PREFIX);
        let id = id.ok_or_else(|| {
            Error::conflict(
                "batchId is from another release of threadmend; drop the commit and begin again",
            )
        })?;
        if id.owner != owner(key, thread) {
            return Err(Error::conflict(
                "batchId belongs to another session; pass the thread and sessionKey that turn.begin returned",
            ));
        }
        Ok(id)
    }

    /// False if the session has been reset or deleted since.
    pub fn is_of(&self, active: Option<&Header>) -> bool {
        match &self.session_id {
            Some(id) => active.is_some_and(|header| header.id == *id),
            None => active.is_none_or(|header| {
                !header.reset
                    || self
                        .made_at
                        .is_some_and(|made_at| header.created() < made_at)
            }),
        }
    }

    /// An error if the session has been reset or deleted since.
    pub fn check_session(&self, active: Option<&Session>) -> Result<()> {
        match self.is_of(active.map(Session::header)) {
            true => Ok(()),
            false => Err(Error::conflict(
                "the session was reset or deleted after this batch; drop the turn and begin again",
            )),
        }
    }

    /// Whether the transcript still has the entries that the batch was made from.
    pub fn is_intact(&self, state: &SessionState) -> bool {
        state.passes_through(Checkpoint {
            seq: self.batch.at,
            chain: self.chain,
        })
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

//! `turn.begin`: syncs, and offers what no commit has acknowledged.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    batch_id::BatchId,
    block::{self, Change, Offered},
    check_ids,
};
use crate::{
    backfill::{Backfill, Request, Synced},
    error::{Error, Result},
    history::{Library, OwnTurns},
    model::{MessageId, Reason, SessionKey, Status, ThreadRef, time::Millis},
    transcript::{Held, Knowledge, Ledger, Locked},
};

const MIN_CHARS: usize = 1000;
const MAX_EXCLUDED: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BeginParams {
    pub thread: ThreadRef,
    pub session_key: Option<SessionKey>,
    /// The message that woke the bot. The batch holds only what came before it.
    pub trigger: Option<MessageId>,
    /// Messages that other running turns are handling; at most 1000.
    pub exclude: Option<Vec<MessageId>>,
    /// The budget for `text`: 24000 by default, at least 1000.
    pub max_chars: Option<usize>,
    /// How long to wait for the platform: 3000 by default.
    pub deadline_ms: Option<u64>,
    /// Offer acknowledged messages again, for a host that forgets injected context.
    pub resend: Option<bool>,
    /// Until the first commit, add the bot's own turns from before a reset.
    pub include_family: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Begun {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub batch_id: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub messages: Vec<Offered>,
    /// The block to put in front of the next user turn.
    pub text: String,
    pub omitted: usize,
    pub trigger_seen: bool,
}

pub async fn begin(
    backfill: &Arc<Backfill>,
    library: &Arc<Library>,
    params: BeginParams,
) -> Result<Begun> {
    let exclude = params.exclude.as_deref().unwrap_or_default();
    check_ids("trigger", &params.thread, params.trigger)?;
    check_ids("exclude", &params.thread, exclude.iter().copied())?;
    if exclude.len() > MAX_EXCLUDED {
        return Err(Error::invalid(format!(
            "exclude takes at most {MAX_EXCLUDED} ids; acknowledge handled messages with turn.commit's seen"
        )));
    } else if params.max_chars.is_some_and(|chars| chars < MIN_CHARS) {
        return Err(Error::invalid(format!(
            "maxChars must be at least {MIN_CHARS}"
        )));
    }
    let wait = Duration::from_millis(params.deadline_ms.unwrap_or(3000));
    let synced = backfill
        .sync(Request::called(
            params.thread.clone(),
            params.session_key.clone(),
            wait,
        ))
        .await?;
    let (key, library) = (synced.session_key.clone(), library.clone());
    backfill
        .store
        .with(&key, move |locked| offer(locked, &library, &params, synced))
        .await
}

enum Candidate<'a> {
    Held(MessageId, &'a Held, Change),
    OwnTurn(usize),
}

fn offer(
    locked: &Locked,
    library: &Library,
    params: &BeginParams,
    synced: Synced,
) -> Result<Begun> {
    let Synced {
        thread,
        session_key,
        status,
        reason,
        ..
    } = synced;
    let (session, ledger) = (locked.session_on(&thread)?, locked.ledger());
    let place = session.map(|session| (session.header(), ledger.position()));
    let batch = BatchId::new(
        &session_key,
        &thread,
        place,
        params.trigger,
        params.exclude.as_deref().unwrap_or_default(),
    );

    let mut candidates = candidates(ledger, &batch, params.resend == Some(true));
    let own_turns = match session {
        Some(_) if params.include_family == Some(true) && !ledger.has_commit() => {
            library.own_turns(&session_key, ledger)?
        }
        _ => OwnTurns::default(),
    };
    if !own_turns.is_empty() {
        let time_of = |candidate: &Candidate| -> Millis {
            match *candidate {
                Candidate::Held(id, ..) if id == thread.root => Millis::MIN,
                Candidate::Held(id, ..) => id.time(),
                Candidate::OwnTurn(index) => own_turns.time(index),
            }
        };
        candidates.extend((0..own_turns.len()).map(Candidate::OwnTurn));
        candidates.sort_by_key(time_of);
    }
    let load = |index: usize| match (&candidates[index], session) {
        (&Candidate::Held(_, held, change), Some(session)) => Ok(Offered {
            message: session.message(held)?,
            change,
        }),
        (&Candidate::OwnTurn(index), _) => Ok(Offered {
            message: own_turns.read(index)?,
            change: Change::New,
        }),
        (Candidate::Held(..), None) => Err(Error::internal("a message is held without a session")),
    };
    let first_is_root =
        matches!(candidates.first(), Some(&Candidate::Held(id, ..)) if id == thread.root);
    let block = block::build(
        status,
        candidates.len(),
        first_is_root,
        params.max_chars.unwrap_or(24_000),
        load,
    )?;
    Ok(Begun {
        batch_id: batch.to_string(),
        trigger_seen: params
            .trigger
            .is_some_and(|trigger| ledger.is_acknowledged(trigger)),
        messages: block.messages,
        text: block.text,
        omitted: block.omitted,
        thread,
        session_key,
        status,
        reason,
    })
}

/// The held messages that belong in the batch, in thread order.
fn candidates<'a>(ledger: &'a Ledger, batch: &BatchId, resend: bool) -> Vec<Candidate<'a>> {
    let candidate = |(id, held): (MessageId, &'a Held)| {
        let change = match held.knowledge {
            _ if !batch.covers(id) => return None,
            Knowledge::Outdated if held.deleted => Change::Deleted,
            Knowledge::Outdated => Change::Edited,
            _ if held.deleted => return None,
            Knowledge::Current if ledger.is_direct(id) => return None,
            Knowledge::Unseen | Knowledge::Current => Change::New,
        };
        Some(Candidate::Held(id, held, change))
    };
    if resend {
        ledger.all().filter_map(candidate).collect()
    } else {
        ledger.unsettled().filter_map(candidate).collect()
    }
}

//! Asks for a claim, waits for it, and renews it.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Turns,
    batch_id::BatchId,
    params::{TurnRequest, claim_time},
};
use crate::{
    accounts::label_of,
    core::{
        MessageId, SessionKey, ThreadRef,
        claim::{Claim, Claimant, Claims, IsAnswered, Renewal, Term},
        state::SessionState,
        time::{self, Millis},
    },
    error::{Error, Result},
    sync::{LONGEST_WAIT, deadline_in},
    transcript::{Locked, Session},
};

/// How often one who waits asks again, in case the holder is in another process.
const ASK_EVERY: Duration = Duration::from_millis(100);
/// One who has not asked for this long has died, and loses its place.
const PLACE_KEPT_FOR: Duration = Duration::from_secs(2);
/// Someone who never stops writing is answered after this many times `settleMs`.
const MOST_SETTLES: u32 = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClaimParams {
    /// As `turn.begin` returned it.
    pub thread: String,
    pub session_key: Option<SessionKey>,
    pub batch_id: String,
    /// How long the claim lasts from now. 0 releases it.
    pub claim_ms: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Claimed {
    pub claim: Renewal,
}

/// A `turn.begin` that asks for a claim.
#[derive(Clone)]
pub struct Contender {
    pub key: SessionKey,
    pub thread: ThreadRef,
    pub claimant: Claimant,
    length: Duration,
    /// How long it may wait for the claim, and then for its read.
    patience: Duration,
    deadline: Instant,
    up_to_now: bool,
    settle: Duration,
}

/// What asking for a claim has come to.
pub enum Attempt {
    Decided(Claim),
    /// Another process kept the session locked, so the claims are as they were.
    LockTimedOut,
    /// The key's session is on another thread, of which the given name may be a reply.
    OtherThread,
}

impl Contender {
    pub fn new(wanted: &TurnRequest, ticket: u64) -> Option<Self> {
        let (length, trigger) = wanted.terms.claim.zip(wanted.trigger.as_ref())?;
        Some(Self {
            key: wanted.sync.key(),
            thread: wanted.sync.thread.clone(),
            claimant: Claimant {
                ticket,
                call: wanted.call,
                gathers_for: wanted.asker().filter(|_| wanted.up_to_now),
                trigger: trigger.id.clone(),
                order: trigger.position.map(|position| position.order),
            },
            length,
            patience: wanted.terms.patience.min(LONGEST_WAIT),
            deadline: wanted.sync.deadline,
            up_to_now: wanted.up_to_now,
            settle: wanted.settle,
        })
    }
}

fn is_answered(state: &SessionState, claimant: &Claimant, id: &MessageId) -> bool {
    if *id == claimant.trigger {
        return state.is_answered(id, claimant.order);
    }
    // A trigger that was handed over to this caller needs no answer once it is deleted or erased.
    let is_gone = state
        .named(id)
        .is_some_and(|message| message.is_deleted() || message.is_erased);
    is_gone || state.is_answered(id, state.order_of(id))
}

fn term(now: Millis, length: Duration) -> Term {
    Term::new(now, time::millis(length))
}

impl Turns {
    /// Asks until the session is no longer busy, or the deadline has passed. A claim that is granted
    /// lasts for the read too, until it is confirmed.
    pub(super) async fn wait_for_claim(
        self: &Arc<Self>,
        contender: &mut Contender,
    ) -> Result<Attempt> {
        if !contender.settle.is_zero() {
            match self.settle(contender).await? {
                Attempt::Decided(Claim::Busy) => {}
                attempt => return Ok(attempt),
            }
            (contender.settle, contender.deadline) =
                (Duration::ZERO, deadline_in(contender.patience));
        }
        loop {
            let released = self.store.claim_released.notified();
            let goes_on = Instant::now() < contender.deadline;
            let hold = contender.length + contender.patience;
            let ask =
                move |claims: &mut Claims, claimant: &Claimant, is_answered: IsAnswered, now| {
                    let wait = goes_on.then(|| term(now, PLACE_KEPT_FOR));
                    claims.request(claimant, is_answered, term(now, hold), wait)
                };
            match self.decide(contender, ask).await? {
                Attempt::Decided(Claim::Busy) if goes_on => {}
                attempt => return Ok(attempt),
            }
            let next_look = contender.deadline.min(Instant::now() + ASK_EVERY);
            tokio::time::timeout_at(next_look, released).await.ok();
        }
    }

    /// Keeps a place among those who wait until the asker has been quiet for `settleMs`. `Busy`
    /// then means that the caller may go on to ask for the claim.
    async fn settle(self: &Arc<Self>, contender: &Contender) -> Result<Attempt> {
        let began_at = Instant::now();
        let latest = began_at + contender.settle * MOST_SETTLES;
        loop {
            let stand_by =
                |claims: &mut Claims, claimant: &Claimant, is_answered: IsAnswered, now| {
                    claims.stand_by(claimant, is_answered, term(now, PLACE_KEPT_FOR))
                };
            let attempt = self.decide(contender, stand_by).await?;
            let asker = contender.claimant.gathers_for;
            let heard_at =
                asker.and_then(|asker| self.syncer.heard.last_from(&contender.thread, asker));
            let quiet_at =
                latest.min(heard_at.unwrap_or(began_at).max(began_at) + contender.settle);
            if !matches!(attempt, Attempt::Decided(Claim::Busy)) || Instant::now() >= quiet_at {
                return Ok(attempt);
            }
            tokio::time::sleep_until(quiet_at.min(Instant::now() + ASK_EVERY)).await;
        }
    }

    /// Starts the claim's time as the call returns, unless it has been lost meanwhile.
    pub(super) async fn confirm(
        self: &Arc<Self>,
        contender: &Contender,
        covers: Vec<MessageId>,
    ) -> Result<Attempt> {
        let hold = contender.length;
        let confirm =
            move |claims: &mut Claims, claimant: &Claimant, is_answered: IsAnswered, now| {
                claims.confirm(claimant, is_answered, term(now, hold), covers)
            };
        self.decide(contender, confirm).await
    }

    async fn decide(
        self: &Arc<Self>,
        contender: &Contender,
        rule: impl FnOnce(&mut Claims, &Claimant, IsAnswered, Millis) -> Claim + Send + 'static,
    ) -> Result<Attempt> {
        let Contender {
            thread,
            mut claimant,
            up_to_now,
            ..
        } = contender.clone();
        let request = move |locked: &mut Locked| {
            let Ok(session) = Session::on(locked.session(), &thread) else {
                return Ok(Attempt::OtherThread);
            };
            let state = Session::state_or_empty(session);
            claimant.order = claimant.order.or_else(|| state.order_of(&claimant.trigger));
            if up_to_now && claimant.gathers_for.is_none() {
                claimant.gathers_for = state
                    .named(&claimant.trigger)
                    .and_then(|trigger| trigger.author_hash);
            }
            let is_answered = |id: &MessageId| is_answered(state, &claimant, id);
            locked
                .change_claims(|claims, now| rule(claims, &claimant, &is_answered, now))
                .map(Attempt::Decided)
        };
        let attempt = self
            .store
            .write_by(&contender.key, contender.deadline, request)
            .await?;
        Ok(attempt.unwrap_or(Attempt::LockTimedOut))
    }

    pub(super) async fn withdraw(self: &Arc<Self>, contender: &Contender) -> Result<()> {
        let ticket = contender.claimant.ticket;
        self.store
            .write(&contender.key, move |locked| {
                locked.change_claims(|claims, _| claims.release(ticket))
            })
            .await
    }

    /// [`Self::withdraw`], for a call that has failed.
    pub(super) async fn abandon_try(self: &Arc<Self>, contender: &Contender) -> Result<()> {
        let ticket = contender.claimant.ticket;
        self.store
            .write(&contender.key, move |locked| {
                locked.change_claims(|claims, _| claims.abandon_try(ticket))
            })
            .await
    }

    /// `turn.claim`
    pub async fn claim(self: &Arc<Self>, params: ClaimParams) -> Result<Claimed> {
        let thread = self.accounts.resolve(&params.thread)?.thread;
        let key = params
            .session_key
            .unwrap_or_else(|| SessionKey::default_for(&thread));
        let id = BatchId::parse(&params.batch_id, &key, &thread)?;
        let length = claim_time(params.claim_ms)?;
        let no_trigger = || {
            Error::invalid(
                "batchId is of a turn without a trigger, which has no claim; begin with trigger and claimMs",
            )
        };
        let trigger = id.batch.trigger.clone().ok_or_else(no_trigger)?;
        let claimant = Claimant {
            ticket: id.nonce,
            call: None,
            gathers_for: None,
            trigger: trigger.id,
            order: trigger.order,
        };

        let own_thread = thread.clone();
        let renew = move |locked: &mut Locked| {
            Session::on(locked.session(), &own_thread)?;
            let has_ended = !id.is_of(locked.session().map(Session::header));
            let state = Session::state_or_empty(locked.session());
            let is_over = |id: &MessageId| has_ended || is_answered(state, &claimant, id);
            locked.change_claims(|claims, now| claims.renew(&claimant, &is_over, term(now, length)))
        };
        let claim = self.store.write(&key, renew).await?;
        if claim == Renewal::Lost {
            self.metrics.count_claim(&label_of(&thread), claim);
        }
        Ok(Claimed { claim })
    }
}

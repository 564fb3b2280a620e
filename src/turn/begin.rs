//! `turn.begin`: claims, syncs and offers, and after each wait checks again what held before it.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::{
    BeginParams, PendingCall, Turns,
    batch_id::new_nonce,
    claims::{Attempt, Contender},
    params::TurnRequest,
};
use crate::{
    accounts::label_of,
    blocking::blocking,
    cache::ShortTurn,
    clock,
    core::{
        ContentBlock, MessageId, Reason, ReasonCode, SessionKey, Status, ThreadRef, claim::Claim,
    },
    error::{Error, Result},
    prompt::block::Offered,
    sync::{Synced, deadline_in},
    transcript::Session,
};

/// Past the deadline, this long is still spent on reading what the transcript holds.
const TIME_TO_READ: Duration = Duration::from_secs(2);
/// A turn syncs again when its session is reset under it, but not for ever.
const ATTEMPTS: usize = 5;

/// The result of `turn.begin`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Begun {
    /// The thread's canonical name. Commit under this name.
    pub thread: ThreadRef,
    /// The session's key.
    pub session_key: SessionKey,
    /// The arguments with which the platform's own library sends a post to this conversation.
    pub r#where: Map<String, Value>,
    /// Pass it to `turn.commit`.
    pub batch_id: String,
    /// How much of the thread this call read.
    pub status: Status,
    /// Why not all of it, and what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The messages and changes before the trigger that no commit has acknowledged.
    pub messages: Vec<Offered>,
    /// The same as a block, to put in front of the next user turn.
    pub text: String,
    /// How many messages the budget left out: of `conversation` if there is one, else of `text`.
    pub dropped: usize,
    /// How many of those no commit has acknowledged.
    pub omitted: usize,
    /// The message that woke the bot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<MessageId>,
    /// The trigger's attachment blocks, for a bot that takes the trigger from its own event.
    pub trigger_files: Vec<ContentBlock>,
    /// A commit has already acknowledged the trigger.
    pub trigger_seen: bool,
    /// The bot has posted since the trigger.
    pub bot_posted_after: bool,
    /// A stretch of the channel was never read, and no committed batch has said so.
    pub gap: bool,
    /// With `format`: the session up to and including the trigger, for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<ModelMessage>>")]
    pub conversation: Option<Vec<Value>>,
    /// With `upToNow`: the asker's unanswered messages that the commit will answer, the trigger
    /// included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covers: Option<Vec<MessageId>>,
    /// An earlier turn for this trigger recorded steps, and was never committed.
    pub resumed: bool,
    /// The calls that earlier turns left without a result: the asker's own, and for a click those
    /// of the turn whose post it is on.
    pub pending: Vec<PendingCall>,
    /// With `claimMs`: whether this caller is the one to answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

/// A message or an item of the model API that `format` names.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes a conversation in the schemas")]
pub struct ModelMessage {
    /// An item of the Responses API that is no message has none.
    role: Option<String>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Turns {
    pub async fn begin(self: &Arc<Self>, params: BeginParams) -> Result<Begun> {
        let mut wanted = TurnRequest::new(params, &self.accounts).await?;
        self.eraser
            .catch_up_on(&self.store, &wanted.sync.thread)
            .await?;
        self.syncer
            .unconfirmed
            .note(std::mem::take(&mut wanted.announcements));
        if let Some(trigger) = &wanted.trigger {
            self.syncer
                .heard
                .note(&wanted.sync.thread, &trigger.id, wanted.asker());
        }
        let is_dropped = !self.store_action(&wanted).await? || self.drops_asker(&wanted);
        let nonce = new_nonce();
        if let Some(event) = wanted
            .event
            .as_ref()
            .filter(|event| event.sender.marked_bot)
        {
            self.bot_triggers
                .lock()
                .put(nonce, event.clone(), event.text.len());
        }
        let begun = match Contender::new(&wanted, nonce) {
            Some(contender) if is_dropped => {
                self.turn_away(&wanted, Claim::Answered, &contender).await?
            }
            Some(contender) => self.begin_with_claim(wanted, contender).await?,
            None => {
                let synced = self.read(&wanted).await?;
                self.offer_after(&wanted, synced, nonce).await?
            }
        };
        let account = label_of(&begun.thread);
        // A caller that did not get the claim takes no turn.
        if begun.claim.is_none_or(|claim| claim == Claim::Granted) {
            self.metrics.count_turn(&account, begun.status);
            self.note_if_short(&begun).await?;
        }
        if let Some(claim) = begun.claim {
            self.metrics.count_claim(&account, claim);
        }
        Ok(begun)
    }

    async fn note_if_short(&self, begun: &Begun) -> Result<()> {
        let Some(reason) = begun.reason.clone() else {
            return Ok(());
        };
        let (thread, session_key, trigger) = (
            begun.thread.clone(),
            begun.session_key.clone(),
            begun.trigger.clone(),
        );
        let (cache, turn) = (
            self.cache.clone(),
            ShortTurn {
                at: clock::now(),
                thread,
                session_key,
                trigger,
                reason,
            },
        );
        blocking(move || {
            cache.note_short_turn(&turn);
            Ok(())
        })
        .await
    }

    async fn begin_with_claim(
        self: &Arc<Self>,
        wanted: TurnRequest,
        mut contender: Contender,
    ) -> Result<Begun> {
        let begun = self.contend(wanted, &mut contender).await;
        if begun.is_err() {
            // If this fails too, the claim runs out by itself.
            self.abandon_try(&contender).await.ok();
        }
        begun
    }

    /// Only the claim's holder reads the platform, so that callers who wait cost no quota.
    async fn contend(
        self: &Arc<Self>,
        mut wanted: TurnRequest,
        contender: &mut Contender,
    ) -> Result<Begun> {
        let mut attempt = self.wait_for_claim(contender).await?;
        // If the name turns out to be a reply's, the claim is asked for again on the real thread.
        // That name leads no further, so two rounds are enough.
        for _ in 0..2 {
            match attempt {
                Attempt::Decided(Claim::Granted) | Attempt::OtherThread => {}
                Attempt::Decided(_) | Attempt::LockTimedOut => break,
            }
            wanted.sync.deadline = deadline_in(wanted.terms.patience);
            let synced = self.read(&wanted).await?;
            if synced.thread == contender.thread {
                return self.offer_to_holder(&wanted, synced, contender).await;
            }
            self.withdraw(contender).await?;
            wanted.sync.thread = synced.thread.clone();
            (contender.key, contender.thread) = (synced.session_key, synced.thread);
            attempt = self.wait_for_claim(contender).await?;
        }
        match attempt {
            Attempt::Decided(claim) => self.turn_away(&wanted, claim, contender).await,
            Attempt::LockTimedOut | Attempt::OtherThread => {
                self.turn_away(&wanted, Claim::Busy, contender).await
            }
        }
    }

    pub(super) async fn offer_to_holder(
        self: &Arc<Self>,
        wanted: &TurnRequest,
        synced: Synced,
        contender: &Contender,
    ) -> Result<Begun> {
        if synced
            .dropped_triggers
            .contains(&contender.claimant.trigger)
        {
            self.withdraw(contender).await?;
            return self.turn_away(wanted, Claim::Answered, contender).await;
        }
        let begun = self
            .offer_after(wanted, synced, contender.claimant.ticket)
            .await?;
        match self
            .confirm(contender, begun.covers.clone().unwrap_or_default())
            .await?
        {
            // If the lock timed out, the claim still stands with its first term, which includes the
            // time for the read.
            Attempt::Decided(Claim::Granted) | Attempt::LockTimedOut => Ok(Begun {
                claim: Some(Claim::Granted),
                ..begun
            }),
            Attempt::Decided(claim) => self.turn_away(wanted, claim, contender).await,
            Attempt::OtherThread => Err(Error::conflict(
                "the key was given to another thread during the call",
            )),
        }
    }

    /// The result for a caller that is not to answer. It has no conversation.
    async fn turn_away(
        self: &Arc<Self>,
        wanted: &TurnRequest,
        claim: Claim,
        contender: &Contender,
    ) -> Result<Begun> {
        let wanted = TurnRequest {
            format: None,
            up_to_now: false,
            ..wanted.clone()
        };
        let begun = self
            .offer_after(&wanted, not_read(&wanted, claim), contender.claimant.ticket)
            .await?;
        Ok(Begun {
            claim: Some(claim),
            ..begun
        })
    }

    /// Whether the event is of someone whom `untrusted = "drop"` drops.
    fn drops_asker(&self, wanted: &TurnRequest) -> bool {
        let admission = &self.settings.get().admission;
        wanted
            .event
            .as_ref()
            .is_some_and(|post| admission.drops(&post.sender))
    }

    pub(super) async fn read(self: &Arc<Self>, wanted: &TurnRequest) -> Result<Synced> {
        let began_at = Instant::now();
        let synced = self.syncer.sync(wanted.sync.clone()).await?;
        if synced.status == Status::Complete {
            self.syncer
                .heard
                .note_read(&synced.thread, &synced.session_key, began_at);
        }
        let synced = self.syncer.stand_in(&wanted.sync, synced).await?;
        self.inherit(wanted.platform, &synced).await?;
        // Without a conversation, only the trigger's files are waited for.
        let is_awaited = |id: &MessageId| {
            wanted.format.is_some()
                || wanted
                    .trigger
                    .as_ref()
                    .is_some_and(|trigger| trigger.id == *id)
        };
        if let Some(session_id) = &synced.session_id {
            self.syncer
                .wait_for_downloads(session_id, is_awaited, wanted.sync.deadline)
                .await;
        }
        Ok(synced)
    }

    /// Offers from the session that was synced. If that has been replaced since, its successor has
    /// not been read, and is synced first.
    pub(super) async fn offer_after(
        self: &Arc<Self>,
        wanted: &TurnRequest,
        mut synced: Synced,
        nonce: u64,
    ) -> Result<Begun> {
        for _ in 0..ATTEMPTS {
            if let Some(begun) = self.try_offer(wanted, synced.clone(), nonce).await? {
                return Ok(begun);
            }
            if Instant::now() >= wanted.sync.deadline {
                break;
            }
            synced = self.read(wanted).await?;
        }
        let advice = "the session was reset during the call, and there was no time to read the thread again; call again";
        let unread = Synced {
            session_id: None,
            ..failed(synced, Reason::new(ReasonCode::Deadline, advice))
        };
        match self.try_offer(wanted, unread.clone(), nonce).await? {
            Some(begun) => Ok(begun),
            None => self.offer_without_session(wanted, unread, nonce).await,
        }
    }

    async fn offer_without_session(
        self: &Arc<Self>,
        wanted: &TurnRequest,
        synced: Synced,
        nonce: u64,
    ) -> Result<Begun> {
        let (turns, wanted) = (self.clone(), wanted.clone());
        blocking(move || turns.offer(&wanted, None, synced, nonce)).await
    }

    /// None if the session is not the one that was synced.
    async fn try_offer(
        self: &Arc<Self>,
        wanted: &TurnRequest,
        synced: Synced,
        nonce: u64,
    ) -> Result<Option<Begun>> {
        let (turns, own_wanted, own_synced) = (self.clone(), wanted.clone(), synced.clone());
        let (opened, was_opened) = tokio::sync::oneshot::channel();
        let offer = move |session: Option<&Session>| {
            opened.send(()).ok();
            let is_synced = |session: &Session| {
                Some(&session.header().id) == own_synced.session_id.as_ref()
                    && session.state().passes_through(own_synced.checkpoint)
            };
            if own_synced.session_id.is_some() && !session.is_some_and(is_synced) {
                return Ok(None);
            }
            turns
                .offer(&own_wanted, session, own_synced, nonce)
                .map(Some)
        };

        // Only opening the session can wait for another process. The rest is our own work.
        let give_up_at = wanted.sync.deadline.max(Instant::now()) + TIME_TO_READ;
        let stays_closed = async {
            if tokio::time::timeout_at(give_up_at, was_opened)
                .await
                .is_ok()
            {
                std::future::pending::<()>().await;
            }
        };
        let key = synced.session_key.clone();
        tokio::select! {
            begun = self.store.read(&key, offer) => begun,
            () = stays_closed => {
                let advice = "the transcript could not be opened before the deadline; call again";
                let unread = failed(synced, Reason::new(ReasonCode::Deadline, advice));
                self.offer_without_session(wanted, unread, nonce).await.map(Some)
            }
        }
    }
}

fn failed(synced: Synced, reason: Reason) -> Synced {
    Synced {
        status: Status::Failed,
        reason: Some(reason),
        unread: None,
        ..synced
    }
}

fn not_read(wanted: &TurnRequest, claim: Claim) -> Synced {
    let advice = format!("the claim is {claim}, so the thread was not read; do not answer");
    Synced::failed(&wanted.sync, Some(Reason::new(ReasonCode::NotRead, advice)))
}

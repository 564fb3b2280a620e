//! `turn.refresh`: tells a running turn what has happened since its batch.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use super::{Begun, Turns, batch_id::BatchId, claims::Contender, params::TurnRequest};
use crate::{
    clock,
    core::{
        Reason, SessionKey,
        batch::Change,
        commit::{self, CommitRequest},
        entry::{CommitKind, TurnStage},
    },
    error::{Error, Result},
    sync::Synced,
    transcript::{Locked, Session},
};

/// The parameters of `turn.refresh`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RefreshParams {
    /// As `turn.begin` returned it.
    pub thread: String,
    /// By default the thread's name.
    pub session_key: Option<SessionKey>,
    /// The turn's newest batch.
    pub batch_id: String,
    /// Read the platform, even if no call or event has named anything new.
    pub read: Option<bool>,
}

impl RefreshParams {
    /// For the turn that has this batch.
    pub fn of(batch: &Begun) -> Self {
        Self {
            thread: batch.thread.to_string(),
            session_key: Some(batch.session_key.clone()),
            batch_id: batch.batch_id.clone(),
            read: None,
        }
    }
}

/// The result of `turn.refresh`.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Refreshed {
    /// Others have posted, edited or deleted, or a pending call has been given its result.
    pub changed: bool,
    /// What has happened to the trigger since the turn began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger_change: Option<Change>,
    /// If anything has changed, the turn's new batch. The old one can no longer be committed.
    #[serde(flatten)]
    pub batch: Option<Begun>,
    /// If nothing is known to have changed, why this call's read may have missed something.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)] // The batch's own `reason` describes it.
    pub reason: Option<Reason>,
}

// A derived `Deserialize` cannot read blocks, which stay JSON text, in a flattened field.
impl<'de> Deserialize<'de> for Refreshed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct OwnFields {
            changed: bool,
            trigger_change: Option<Change>,
            reason: Option<Reason>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let OwnFields {
            changed,
            trigger_change,
            reason,
        } = serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        let batch = changed
            .then(|| serde_json::from_str(json.get()))
            .transpose()
            .map_err(de::Error::custom)?;
        Ok(Self {
            changed,
            trigger_change,
            batch,
            reason: reason.filter(|_| !changed),
        })
    }
}

/// What a refresh has found, if the turn is to get a new batch.
struct Advance {
    refreshes: u32,
    trigger_change: Option<Change>,
}

impl Turns {
    pub async fn refresh(self: &Arc<Self>, params: RefreshParams) -> Result<Refreshed> {
        let named = self.accounts.resolve(&params.thread)?;
        self.check_account(&named.thread)?;
        let key = params
            .session_key
            .unwrap_or_else(|| SessionKey::default_for(&named.thread));
        let id = Arc::new(BatchId::parse(&params.batch_id, &key, &named.thread)?);
        let mut wanted = TurnRequest::again(&id, named, key.clone());
        wanted.event = self.bot_triggers.lock().get(&id.nonce).cloned();
        self.eraser
            .catch_up_on(&self.store, &wanted.sync.thread)
            .await?;

        let (syncer, own_id) = (self.syncer.clone(), id.clone());
        let look = move |session: Option<&Session>| {
            own_id.check_session(session)?;
            Ok(session.is_some_and(|session| syncer.has_unread(session)))
        };
        let has_unread = self.store.read(&key, look).await?;
        let reads = has_unread || params.read == Some(true);
        let synced = match reads {
            true => self.read(&wanted).await?,
            false => as_last_read(&wanted, &id),
        };

        let Some(Advance {
            refreshes,
            trigger_change,
        }) = self.advance(&wanted, id.clone()).await?
        else {
            return Ok(Refreshed {
                reason: synced.reason.filter(|_| reads),
                ..Refreshed::default()
            });
        };
        wanted.terms.refreshes = refreshes;
        let batch = match Contender::new(&wanted, id.nonce) {
            Some(contender) => self.offer_to_holder(&wanted, synced, &contender).await?,
            None => self.offer_after(&wanted, synced, id.nonce).await?,
        };
        Ok(Refreshed {
            changed: true,
            trigger_change,
            batch: Some(batch),
            reason: None,
        })
    }

    /// If there is news, this notes in the transcript that the batch has a successor. So the old
    /// one is refused also after a restart.
    async fn advance(
        self: &Arc<Self>,
        wanted: &TurnRequest,
        id: Arc<BatchId>,
    ) -> Result<Option<Advance>> {
        let (turns, thread) = (self.clone(), wanted.sync.thread.clone());
        let began_at = id.terms.began_at.unwrap_or(id.batch.at);
        let advance = move |locked: &mut Locked| {
            turns.check_account_anew(&thread)?;
            id.check_session(locked.session())?;
            let state = Session::state_or_empty(Session::on(locked.session(), &thread)?);
            let running = state.running(id.nonce);
            if running.is_some_and(|running| running.is_committed) {
                return Err(Error::conflict(
                    "this turn has been committed; begin a new one",
                ));
            }
            let trigger = id
                .batch
                .trigger
                .as_ref()
                .and_then(|trigger| state.stored(&trigger.id));
            let trigger_change = trigger.and_then(|trigger| state.change_since(trigger, began_at));
            // The answer to an earlier refresh was lost, so this one gives the same successor.
            let newest = running.map(|running| running.stage.refreshes);
            if let Some(refreshes) = newest.filter(|&newest| newest > id.terms.refreshes) {
                return Ok(Some(Advance {
                    refreshes,
                    trigger_change,
                }));
            }
            if id.is_intact(state) && !state.has_news_for(&id.batch) {
                return Ok(None);
            }
            let refreshes = id.terms.refreshes.saturating_add(1);
            let mut request = CommitRequest::new(CommitKind::Interim, thread.clone(), clock::now());
            request.stage = Some(TurnStage {
                turn: id.nonce,
                refreshes,
                recorded: 0,
            });
            let plan = commit::plan(state, request);
            locked.append(&thread, &plan.entries)?;
            Ok(Some(Advance {
                refreshes,
                trigger_change,
            }))
        };
        self.store.write(&wanted.sync.key(), advance).await
    }
}

/// Without a read, the turn knows as much of the thread as it did.
fn as_last_read(wanted: &TurnRequest, id: &BatchId) -> Synced {
    let mut synced = Synced::failed(&wanted.sync, None);
    if let Some(reading) = id.batch.reading.clone() {
        (synced.status, synced.reason, synced.unread) =
            (reading.status, reading.reason, reading.unread);
    }
    synced
}

//! Keeps each session's claims in a small file of the cache. The file is read and written under the
//! key's lock, as commits are, so a claim and an answer cannot cross, even between processes.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{sync::Notify, time::Instant};

use super::{
    Turns,
    batch_id::BatchId,
    params::{Wanted, claim_time},
};
use crate::{
    accounts::{Named, label_of},
    clock,
    core::{
        SessionKey,
        claim::{Claim, Claimant, Claims, Renewal, Term},
        text::sha256_hex,
        time,
    },
    disk,
    error::{Error, IoContext, Result},
    transcript::{Locked, Session},
};

/// How often one who waits asks again, in case the holder is in another process.
const ASK_EVERY: Duration = Duration::from_millis(100);
/// One who has not asked for this long has died, and loses its place.
const PLACE_KEPT_FOR: Duration = Duration::from_secs(2);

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

pub struct ClaimStore {
    folder: PathBuf,
    released: Notify,
}

impl ClaimStore {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("cache/claims"),
            released: Notify::new(),
        }
    }

    fn path(&self, key: &SessionKey) -> PathBuf {
        self.folder.join(sha256_hex(key.as_str().as_bytes()))
    }

    /// It blocks, and the key is locked. A file that a crash has cut short holds no claims.
    fn change<T>(&self, key: &SessionKey, change: impl FnOnce(&mut Claims) -> T) -> Result<T> {
        let path = self.path(key);
        let bytes = disk::if_present(fs::read(&path)).cannot("read", &path)?;
        let before: Claims = bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        let mut claims = before.clone();
        let outcome = change(&mut claims);
        if claims == before {
            return Ok(outcome);
        }
        if claims.is_empty() {
            disk::remove(&path)?;
        } else {
            disk::create_folder(&self.folder)?;
            let json = serde_json::to_vec(&claims).map_err(Error::internal)?;
            let file = disk::private_file().truncate(true).open(&path);
            file.and_then(|mut file| file.write_all(&json))
                .cannot("write", &path)?;
        }
        if before.is_held() && !claims.is_held() {
            self.released.notify_waiters();
        }
        Ok(outcome)
    }

    pub fn release(&self, key: &SessionKey, ticket: u64) -> Result<()> {
        self.change(key, |claims| claims.release(ticket))
    }

    pub fn clear(&self, key: &SessionKey) -> Result<()> {
        self.change(key, |claims| *claims = Claims::default())
    }
}

/// A `turn.begin` that asks for a claim.
#[derive(Clone)]
pub struct Contender {
    pub key: SessionKey,
    pub claimant: Claimant,
    length: Duration,
    deadline: Instant,
}

impl Contender {
    pub fn new(wanted: &Wanted, ticket: u64) -> Option<Self> {
        let (length, trigger) = wanted.claim.zip(wanted.trigger.as_ref())?;
        let order = trigger.position.map(|position| position.order);
        Some(Self {
            key: wanted.sync.key(),
            claimant: Claimant {
                ticket,
                trigger: trigger.id.clone(),
                order,
            },
            length,
            deadline: wanted.sync.deadline,
        })
    }
}

fn term(length: Duration) -> Term {
    Term::new(clock::now(), time::millis(length))
}

impl Turns {
    /// Asks once. A claim that is granted lasts beyond the call's deadline, until it is confirmed.
    pub(super) async fn ask(self: &Arc<Self>, contender: &Contender) -> Result<Claim> {
        let time_left = contender.deadline.saturating_duration_since(Instant::now());
        self.request(
            contender,
            contender.length + time_left,
            !time_left.is_zero(),
        )
        .await
    }

    /// Starts the claim's time as the call returns, unless it has been lost meanwhile.
    pub(super) async fn confirm(self: &Arc<Self>, contender: &Contender) -> Result<Claim> {
        self.request(contender, contender.length, false).await
    }

    async fn request(
        self: &Arc<Self>,
        contender: &Contender,
        hold: Duration,
        keeps_place: bool,
    ) -> Result<Claim> {
        let (turns, key, mut claimant) = (
            self.clone(),
            contender.key.clone(),
            contender.claimant.clone(),
        );
        let request = move |locked: &mut Locked| {
            let state = Session::state_or_empty(locked.session());
            claimant.order = claimant.order.or_else(|| state.order_of(&claimant.trigger));
            let is_answered = state.is_answered(&claimant.trigger, claimant.order);
            let wait = keeps_place.then(|| term(PLACE_KEPT_FOR));
            turns.claims.change(&key, |claims| {
                claims.request(&claimant, is_answered, term(hold), wait)
            })
        };
        Ok(self
            .store
            .write_by(&contender.key, contender.deadline, request)
            .await?
            .unwrap_or(Claim::Busy))
    }

    /// Asks until the session is no longer busy, or the deadline has passed.
    pub(super) async fn wait_for_claim(self: &Arc<Self>, contender: &Contender) -> Result<Claim> {
        loop {
            let released = self.claims.released.notified();
            let is_last = Instant::now() >= contender.deadline;
            let claim = self.ask(contender).await?;
            if claim != Claim::Busy || is_last {
                return Ok(claim);
            }
            tokio::time::timeout_at(contender.deadline.min(Instant::now() + ASK_EVERY), released)
                .await
                .ok();
        }
    }

    /// Runs `work`, and meanwhile keeps the contender's place if the session is busy.
    pub(super) async fn while_waiting<T>(
        self: &Arc<Self>,
        contender: &Contender,
        claim: Claim,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut work = std::pin::pin!(work);
        if claim != Claim::Busy {
            return work.await;
        }
        loop {
            match tokio::time::timeout(PLACE_KEPT_FOR / 4, &mut work).await {
                Ok(done) => return done,
                Err(_) => _ = self.ask(contender).await?,
            }
        }
    }

    pub(super) async fn withdraw(self: &Arc<Self>, contender: &Contender) -> Result<()> {
        let (turns, key, ticket) = (
            self.clone(),
            contender.key.clone(),
            contender.claimant.ticket,
        );
        self.store
            .write(&contender.key, move |_| turns.claims.release(&key, ticket))
            .await
    }

    /// `turn.claim`
    pub async fn claim(self: &Arc<Self>, params: ClaimParams) -> Result<Claimed> {
        let Named { thread, platform } = self.accounts.resolve(&params.thread)?;
        let key = params
            .session_key
            .unwrap_or_else(|| SessionKey::default_for(&thread));
        let id = BatchId::parse(&params.batch_id, &key, &thread, platform)?;
        let length = claim_time(params.claim_ms)?;
        let no_trigger = || {
            Error::invalid(
                "batchId is of a turn without a trigger, which has no claim; begin with trigger and claimMs",
            )
        };
        let trigger = id.batch.trigger.clone().ok_or_else(no_trigger)?;
        let claimant = Claimant {
            ticket: id.nonce,
            trigger: trigger.id,
            order: trigger.order,
        };

        let (turns, locked_key) = (self.clone(), key.clone());
        let renew = move |locked: &mut Locked| {
            let has_ended = !id.is_of(locked.session().map(Session::header));
            let is_answered = Session::state_or_empty(locked.session())
                .is_answered(&claimant.trigger, claimant.order);
            turns.claims.change(&locked_key, |claims| {
                claims.renew(&claimant, is_answered || has_ended, term(length))
            })
        };
        let claim = self.store.write(&key, renew).await?;
        if claim == Renewal::Lost {
            self.metrics.count_claim(&label_of(&thread), claim);
        }
        Ok(Claimed { claim })
    }
}

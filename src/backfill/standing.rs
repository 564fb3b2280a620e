//! Where each session stands, for those that decide what to sync next.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    Backfill,
    watermark::{Seal, Watermark},
};
use crate::{
    channels::{Place, Tally},
    error::Result,
    model::{MessageId, Reason, SessionKey, Status, time::Millis},
    transcript::{Header, Locked, Position},
};

/// How a session's latest sync went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastSync {
    pub status: Status,
    pub reason: Option<Reason>,
    pub synced_at: Millis,
    /// When a call last named the session; 0 if the daemon found the thread by itself.
    pub called_at: Millis,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// The thread at the last complete walk. There is none if the session needs a sync in any case.
    pub tally: Option<Tally>,
    pub place: Option<Place>,
    pub our_latest: Option<MessageId>,
    pub audited_at: Millis,
    /// The time of the newest message or call.
    pub active_at: Millis,
}

impl Standing {
    pub(super) fn new(mark: &Watermark, last: Option<&LastSync>, session: &Snapshot) -> Self {
        let is_complete =
            last.is_some_and(|last| last.status == Status::Complete) && mark.cursor.is_some();
        let called_at = last.map_or(session.created, |last| last.called_at);
        Self {
            tally: is_complete.then_some(mark.tally),
            place: mark.place,
            our_latest: mark.our_latest,
            audited_at: mark.audited_at,
            active_at: session
                .active_at
                .max(called_at)
                .max(mark.cursor.map_or(0, MessageId::time)),
        }
    }

    /// Whether a listing shows something that the last complete walk did not.
    pub fn differs_from(&self, listed: Tally) -> bool {
        let miscounted = |known: Tally| {
            known
                .replies
                .zip(listed.replies)
                .is_some_and(|(known, listed)| known != listed)
        };
        self.tally
            .is_none_or(|known| listed.latest > known.latest || miscounted(known))
    }
}

/// An active session at one moment.
#[derive(Clone, Debug)]
pub(super) struct Snapshot {
    pub id: String,
    pub position: Position,
    pub created: Millis,
    active_at: Millis,
}

impl Snapshot {
    pub fn of(locked: &Locked) -> Option<Self> {
        let (header, ledger) = (locked.session()?.header(), locked.ledger());
        Some(Self {
            id: header.id.clone(),
            position: ledger.position(),
            created: header.created(),
            active_at: ledger.active_at(),
        })
    }
}

/// By session id. Only a daemon keeps them.
#[derive(Default)]
pub(super) struct Standings(Mutex<HashMap<String, Standing>>);

impl Backfill {
    /// A watermark that passes every check, or else an empty one.
    pub(super) async fn checked_watermark(
        &self,
        key: &SessionKey,
        session_id: &str,
        seal: &Seal,
    ) -> Result<(Watermark, Option<Snapshot>)> {
        let mark = self
            .cache
            .watermark(session_id)
            .await
            .and_then(|row| seal.open(&row));
        let check = move |locked: &mut Locked| {
            let mark = mark.filter(|mark| locked.ledger().extends(mark.position));
            Ok((mark.unwrap_or_default(), Snapshot::of(locked)))
        };
        self.store.with(key, check).await
    }

    pub async fn last_sync(&self, session_id: &str) -> Option<LastSync> {
        serde_json::from_str(&self.cache.last_sync(session_id).await?).ok()
    }

    /// The first time that it is asked for a session, this reads its transcript.
    pub async fn standing(&self, header: &Header) -> Result<Standing> {
        if let Some(standing) = self.standings.0.lock().get(&header.id) {
            return Ok(*standing);
        }
        let seal = Seal::new(
            &header.id,
            &self.config.admission,
            self.channels.of(&header.thread)?.account(),
        );
        let (mark, session) = self
            .checked_watermark(&header.session_key, &header.id, &seal)
            .await?;
        let Some(session) = session.filter(|session| session.id == header.id) else {
            return Ok(Standing::default());
        };
        let standing = Standing::new(&mark, self.last_sync(&header.id).await.as_ref(), &session);
        if !self.is_resident() {
            return Ok(standing);
        }
        Ok(*self
            .standings
            .0
            .lock()
            .entry(session.id)
            .or_insert(standing))
    }

    pub(super) fn set_standing(&self, session_id: &str, standing: Standing) {
        if self.is_resident() {
            let mut standings = self.standings.0.lock();
            let known = standings.entry(session_id.to_owned()).or_default();
            // An audit may have ended while this sync ran.
            *known = Standing {
                audited_at: known.audited_at.max(standing.audited_at),
                ..standing
            };
        }
    }

    /// A call that needed no sync keeps a session followed too.
    pub fn note_activity(&self, session_id: &str, at: Millis) {
        if let Some(standing) = self.standings.0.lock().get_mut(session_id) {
            standing.active_at = standing.active_at.max(at);
        }
    }

    /// Drops all that is cached about a session that has ended.
    pub async fn forget(&self, session_id: &str) {
        self.standings.0.lock().remove(session_id);
        self.cache.forget(session_id).await;
    }
}

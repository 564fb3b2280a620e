//! Where each session stands, for those that decide what to sync next.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Cause, Synced, Syncer, writer::SessionView};
use crate::{
    blocking::blocking,
    cache::{CachedSync, ChangeHint, SessionSummary},
    clock,
    config::Config,
    core::{
        Reason, ReasonCode, SessionKey, SortKey, Status, ThreadStats,
        entry::Header,
        time::Millis,
        watermark::{Premises, Watermark},
    },
    error::Result,
    transcript::Session,
};

/// How a session's latest sync went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastSync {
    pub status: Status,
    pub reason: Option<Reason>,
    pub synced_at: Millis,
    /// When a call last named the session; 0 if the daemon found the thread by itself.
    pub called_at: Millis,
    /// When the first of the syncs that have failed in a row ended.
    pub failing_since: Option<Millis>,
    /// How many have failed in a row. One that made progress and ran out of time does not count.
    #[serde(default)]
    pub failures: u32,
    /// The time of the newest message or call.
    #[serde(default)]
    pub active_at: Millis,
    /// When the last complete full walk began.
    #[serde(default)]
    pub audited_at: Millis,
    /// The platform says that the thread has been deleted.
    #[serde(default)]
    pub is_gone: bool,
}

impl LastSync {
    pub(super) fn after(
        previous: Option<&Self>,
        synced: &Synced,
        cause: Cause,
        session: Option<&SessionView>,
        watermark: &Watermark,
    ) -> Self {
        let now = clock::now();
        let called_at = match (cause, previous) {
            (Cause::Called, _) => now,
            (_, Some(previous)) => previous.called_at,
            (Cause::Discovered, None) => 0,
            (Cause::Followed, None) => session.map_or(0, |session| session.created),
        };
        let since = previous
            .and_then(|previous| previous.failing_since)
            .unwrap_or(now);
        let failures = match synced.reason.as_ref().map(|reason| reason.code) {
            None => 0,
            Some(ReasonCode::Deadline | ReasonCode::RateLimited)
                if synced.status == Status::Partial =>
            {
                0
            }
            Some(_) => previous
                .map_or(0, |previous| previous.failures)
                .saturating_add(1),
        };
        let newest_at = watermark
            .cursor
            .as_ref()
            .map_or(0, |cursor| cursor.position.time);
        Self {
            status: synced.status,
            reason: synced.reason.clone(),
            synced_at: now,
            called_at,
            failing_since: synced.reason.is_some().then_some(since),
            failures,
            active_at: called_at
                .max(newest_at)
                .max(session.map_or(0, |session| session.active_at)),
            audited_at: watermark.audited_at,
            is_gone: false,
        }
    }

    /// The session's name is of no thread, which no later try will change.
    pub fn is_misnamed(&self) -> bool {
        self.reason
            .as_ref()
            .is_some_and(|reason| reason.code == ReasonCode::NotAThread)
    }

    fn unreadable(why: String) -> Self {
        let now = clock::now();
        Self {
            status: Status::Failed,
            reason: Some(Reason::new(ReasonCode::Unreadable, why)),
            synced_at: now,
            called_at: 0,
            failing_since: Some(now),
            failures: 1,
            active_at: now,
            audited_at: 0,
            is_gone: false,
        }
    }
}

/// What the scheduler knows of a session. The times are on the steady clock, except those in
/// `last_sync`.
#[derive(Clone, Debug, Default)]
pub struct SyncState {
    /// The thread's counts at the last complete sync. None if the session needs a sync whatever
    /// they are now.
    pub stats: Option<ThreadStats>,
    pub container: Option<String>,
    pub last_sync: Option<LastSync>,
    pub synced_at: Millis,
    /// When the last complete read began.
    pub read_at: Millis,
    pub audited_at: Millis,
    /// The time of the newest message or call.
    pub active_at: Millis,
    /// The latest of `active_at`, when the session began, and when it was last found to have
    /// changed.
    pub stirred_at: Millis,
    pub our_latest: Option<SortKey>,
}

impl SyncState {
    pub(super) fn new(
        watermark: &Watermark,
        last_sync: Option<LastSync>,
        session: &SessionSummary,
    ) -> Self {
        let is_complete = last_sync
            .as_ref()
            .is_some_and(|last| last.status == Status::Complete);
        let called_at = last_sync
            .as_ref()
            .map_or(session.created, |last| last.called_at);
        let newest_at = watermark
            .cursor
            .as_ref()
            .map_or(0, |cursor| cursor.position.time);
        let active_at = clock::to_steady(session.active_at.max(called_at).max(newest_at));
        Self {
            stats: (is_complete && watermark.cursor.is_some()).then_some(watermark.stats),
            container: session.container.clone(),
            synced_at: clock::to_steady(last_sync.as_ref().map_or(0, |last| last.synced_at)),
            last_sync,
            read_at: clock::to_steady(watermark.read_at),
            audited_at: clock::to_steady(watermark.audited_at),
            active_at,
            stirred_at: active_at.max(clock::to_steady(session.created)),
            our_latest: watermark.our_latest,
        }
    }

    /// For a session that this process has not synced.
    pub(super) fn at_start(saved: Saved, session: &SessionSummary) -> Self {
        let mut state = Self::new(&saved.watermark, saved.last_sync, session);
        // An earlier process has left work undone.
        if saved.hint.is_some() || session.awaits_download {
            state.stats = None;
        }
        state
    }
}

/// By session id. Only a daemon keeps them.
#[derive(Default)]
pub(super) struct SyncStates(Mutex<HashMap<String, Arc<SyncState>>>);

impl SyncStates {
    fn update(&self, session_id: &str, mut state: SyncState) {
        let mut states = self.0.lock();
        if let Some(known) = states.get(session_id) {
            // An audit may have ended while this sync ran.
            state.audited_at = state.audited_at.max(known.audited_at);
            let has_changed = known
                .stats
                .zip(state.stats)
                .is_some_and(|(known, now)| known != now);
            state.stirred_at = if has_changed {
                clock::steady()
            } else {
                state.stirred_at.max(known.stirred_at)
            };
        }
        states.insert(session_id.to_owned(), Arc::new(state));
    }
}

/// What the cache has on a session, as far as it can be believed.
pub(super) struct Saved {
    /// The saved watermark if it passes every check, and otherwise an empty one.
    pub watermark: Watermark,
    pub last_sync: Option<LastSync>,
    pub hint: Option<ChangeHint>,
}

impl Syncer {
    /// What the cache has on the session, checked against its transcript. `own_posts` says that the
    /// caller is about to turn `ownPosts` on. It blocks.
    pub(super) fn saved(&self, session: &Session, config: &Config, own_posts: bool) -> Saved {
        let row = self.cache.session(&session.header().id);
        self.checked(row, session, config, own_posts)
    }

    fn checked(
        &self,
        row: CachedSync,
        session: &Session,
        config: &Config,
        own_posts: bool,
    ) -> Saved {
        let (header, state) = (session.header(), session.state());
        let mut saved = self.restore(row, header, config, own_posts || state.own_posts());
        if !state.passes_through(saved.watermark.checkpoint) {
            saved.watermark = Watermark::default();
        }
        saved
    }

    /// Reads a row of the cache. The caller must still check its watermark against the transcript.
    pub(super) fn restore(
        &self,
        row: CachedSync,
        header: &Header,
        config: &Config,
        own_posts: bool,
    ) -> Saved {
        let restore = |saved| {
            let source = self.accounts.of(&header.thread).ok()?;
            let self_ids = &source.account().self_ids;
            Watermark::restore(
                &saved,
                &Premises {
                    session_id: &header.id,
                    admission: &config.admission,
                    self_ids,
                    own_posts,
                },
            )
        };
        Saved {
            watermark: row.watermark.and_then(restore).unwrap_or_default(),
            last_sync: row
                .last_sync
                .and_then(|json| serde_json::from_str(&json).ok()),
            hint: row.hint,
        }
    }

    /// It blocks. The first time that a daemon asks about a session, this reads its transcript.
    pub fn state(&self, header: &Header) -> Arc<SyncState> {
        self.known_state(&header.id).unwrap_or_else(|| {
            let (state, _) = self.state_by_transcript(header, self.cache.session(&header.id));
            self.remember_state(&header.id, state)
        })
    }

    /// Works the state out from the transcript. One that cannot be read gives a failed state and no
    /// summary. It blocks.
    pub(super) fn state_by_transcript(
        &self,
        header: &Header,
        row: CachedSync,
    ) -> (SyncState, Option<SessionSummary>) {
        let load = |session: Option<&Session>| {
            let Some(session) = session.filter(|session| session.header().id == header.id) else {
                return Ok((SyncState::default(), None));
            };
            let saved = self.checked(row, session, &self.settings.get(), false);
            let summary = SessionView::of(session).summary(saved.watermark.checkpoint);
            Ok((SyncState::at_start(saved, &summary), Some(summary)))
        };
        self.store
            .read_now(&header.session_key, load)
            .unwrap_or_else(|error| {
                let state = SyncState {
                    last_sync: Some(LastSync::unreadable(error.to_string())),
                    active_at: clock::steady(),
                    ..SyncState::default()
                };
                (state, None)
            })
    }

    /// Keeps the state in a daemon's memory, unless a sync has put a newer one there meanwhile.
    pub(super) fn remember_state(&self, session_id: &str, state: SyncState) -> Arc<SyncState> {
        if !self.is_daemon() {
            return Arc::new(state);
        }
        let mut states = self.states.0.lock();
        states
            .entry(session_id.to_owned())
            .or_insert_with(|| Arc::new(state))
            .clone()
    }

    /// The state that this daemon has in memory.
    pub fn known_state(&self, session_id: &str) -> Option<Arc<SyncState>> {
        self.states.0.lock().get(session_id).cloned()
    }

    /// The last sync of each of these sessions, without reading any transcript. It blocks.
    pub fn last_syncs<'a>(
        &self,
        session_ids: impl Iterator<Item = &'a str>,
    ) -> Vec<Option<LastSync>> {
        const FEW: usize = 100;
        // On a full disk, only memory has the newest.
        let states = self.states.0.lock();
        let in_memory =
            |id: &'a str| (id, states.get(id).and_then(|state| state.last_sync.clone()));
        let known: Vec<_> = session_ids.map(in_memory).collect();
        drop(states);
        let unknown: Vec<&str> = known
            .iter()
            .filter(|(_, last)| last.is_none())
            .map(|(id, _)| *id)
            .collect();
        let saved: HashMap<String, String> = if unknown.len() <= FEW {
            let saved = |id: &&str| Some(((*id).to_owned(), self.cache.session(id).last_sync?));
            unknown.iter().filter_map(saved).collect()
        } else {
            self.cache
                .last_syncs()
                .into_iter()
                .map(|row| (row.session_id, row.last_sync))
                .collect()
        };
        let or_saved = |(id, last): (&str, Option<LastSync>)| {
            last.or_else(|| serde_json::from_str(saved.get(id)?).ok())
        };
        known.into_iter().map(or_saved).collect()
    }

    /// Keeps the failure of a sync whose transcript could not even be opened.
    pub(super) async fn note_failure_to_open(&self, key: &SessionKey, last_sync: &LastSync) {
        let key = key.clone();
        let active = self
            .store
            .look(move |catalog| catalog.active(&key).map(|file| file.header.id.clone()))
            .await;
        let Ok(Some(session_id)) = active else { return };
        let known = self.known_state(&session_id).unwrap_or_default();
        let mut last_sync = LastSync {
            active_at: clock::now(),
            ..last_sync.clone()
        };
        if let Some(earlier) = &known.last_sync {
            last_sync.failing_since = earlier.failing_since.or(last_sync.failing_since);
            last_sync.failures = earlier.failures.saturating_add(1);
        }
        let (last_sync, now) = (Some(last_sync), clock::steady());
        self.update_state(
            &session_id,
            SyncState {
                stats: None,
                last_sync,
                synced_at: now,
                active_at: now,
                ..(*known).clone()
            },
        );
    }

    pub(super) fn update_state(&self, session_id: &str, state: SyncState) {
        if self.is_daemon() {
            self.states.update(session_id, state);
        }
    }

    /// A call that needed no sync keeps a session followed too.
    pub fn note_activity(&self, session_id: &str) {
        if let Some(state) = self.states.0.lock().get_mut(session_id) {
            let state = Arc::make_mut(state);
            state.active_at = clock::steady();
            state.stirred_at = state.active_at;
        }
    }

    /// Notes that the message at this place has changed, so that the next sync reads it, whoever
    /// asks for that sync.
    pub async fn note_change(&self, session_id: &str, order: SortKey) -> Result<()> {
        let (cache, session_id) = (self.cache.clone(), session_id.to_owned());
        blocking(move || {
            cache.add_hint(&session_id, order);
            Ok(())
        })
        .await
    }

    /// After a reload, what was known of each session may no longer hold.
    pub fn forget_states(&self) {
        self.states.0.lock().clear();
    }

    /// Another daemon may have worked on the store, and this one's cache lacks what that learned. It blocks.
    pub fn distrust_cache(&self) {
        self.forget_states();
        self.cache.doubt_lead_ins();
    }

    /// Drops all that is cached about a session that has ended. It blocks.
    pub fn forget(&self, session_id: &str) {
        self.states.0.lock().remove(session_id);
        self.cache.forget(session_id);
    }
}

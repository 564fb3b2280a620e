//! `threads.list`. It reads the store and the cache, so it needs no daemon.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Followers, missed::unreadable, schedule::Trouble};
use crate::{
    accounts::AccountFilter,
    clock,
    core::{Reason, ReasonCode, SessionKey, Status, ThreadRef, time::Millis},
    error::Result,
    sync::LastSync,
    transcript::{Session, SessionFile},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Threads {
    pub threads: Vec<ThreadRow>,
    pub total: usize,
    /// How many followed threads have had no audit for twice `audit_interval`.
    pub lagging_audits: usize,
    /// How many of all the threads are in trouble.
    #[serde(default)]
    pub troubled: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThreadRow {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Null if the cache knows of no sync.
    pub synced_at: Option<Millis>,
    /// Messages and changes that no commit has acknowledged.
    pub pending: usize,
    /// False once it has been quiet for longer than `follow_for`.
    pub followed: bool,
    /// When it began to fail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Millis>,
    /// When a running daemon tries it next, if it is failing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_try_at: Option<Millis>,
    /// The time of its newest message or call.
    #[serde(default)]
    pub active_at: Millis,
    /// Its reads fail, and that matters: it is followed, is not deleted, and its account is still there.
    #[serde(default)]
    pub troubled: bool,
}

impl Threads {
    /// Adds another daemon's rows, in their places.
    pub fn merge(&mut self, other: Self) {
        self.total += other.total;
        self.troubled += other.troubled;
        self.lagging_audits += other.lagging_audits;
        self.threads.extend(other.threads);

        self.threads.sort_by_cached_key(|row| {
            (
                !row.troubled,
                Reverse(row.active_at),
                row.session_key.clone(),
            )
        });
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailingChannel {
    pub channel: ThreadRef,
    pub reason: Reason,
    pub since: Millis,
    pub next_try_at: Millis,
}

/// An active session, with what is known of its syncs.
pub(super) struct SessionHealth {
    pub file: Arc<SessionFile>,
    pub last_sync: Option<LastSync>,
    /// Set while this daemon does not sync the session, because its channel's listing was refused.
    pub suspension: Option<Trouble>,
}

impl SessionHealth {
    /// Why its transcript may lack messages.
    pub fn reason(&self) -> Option<Reason> {
        match (&self.last_sync, &self.suspension) {
            (
                Some(LastSync {
                    reason: Some(reason),
                    ..
                }),
                _,
            ) => Some(reason.clone()),
            (_, Some(trouble)) => Some(trouble.reason.clone().while_trying("list its channel")),
            (Some(_), None) => None,
            (None, None) => Some(Reason::new(
                ReasonCode::Unavailable,
                "it has not been read since the session began; a running daemon or a sync does that",
            )),
        }
    }
}

impl Followers {
    /// The active transcripts of these accounts. It blocks, and reads none of them.
    pub(super) fn active_files(&self, accounts: &AccountFilter) -> Result<Vec<Arc<SessionFile>>> {
        let mut files: Vec<Arc<SessionFile>> = self
            .parts
            .store
            .catalog(|catalog| catalog.all_active().cloned().collect())?;
        if !accounts.covers_all() {
            files.retain(|file| {
                accounts.covers(file.header.thread.platform(), file.header.thread.account())
            });
        }
        Ok(files)
    }

    /// [`Self::active_files`], with what is known of their syncs.
    pub(super) fn active_sessions(&self, accounts: &AccountFilter) -> Result<Vec<SessionHealth>> {
        let files = self.active_files(accounts)?;
        let syncs = self
            .syncer
            .last_syncs(files.iter().map(|file| file.header.id.as_str()));
        let mut suspended = HashMap::new();
        for follower in self.all() {
            suspended.extend(
                follower
                    .schedule
                    .lock()
                    .suspended()
                    .map(|(key, trouble)| (key.clone(), trouble.clone())),
            );
        }
        let session = |(file, last_sync): (Arc<SessionFile>, _)| SessionHealth {
            last_sync,
            suspension: suspended.remove(&file.header.session_key),
            file,
        };
        Ok(files.into_iter().zip(syncs).map(session).collect())
    }

    /// The channels that this daemon cannot list.
    pub(super) fn failing_channels(&self) -> Vec<FailingChannel> {
        let mut failing = Vec::new();
        for follower in self.all() {
            let (account, schedule) = (follower.source.account(), follower.schedule.lock());
            failing.extend(
                schedule
                    .failing_channels()
                    .map(|(id, trouble)| FailingChannel {
                        channel: account.thread(id),
                        reason: trouble.reason.clone(),
                        since: clock::to_wall(trouble.since),
                        next_try_at: clock::to_wall(trouble.next_try_at),
                    }),
            );
        }

        failing
    }

    pub(super) fn is_followed(&self, last: &LastSync) -> bool {
        !last.is_misnamed() && last.active_at >= clock::now() - self.intervals().follow_for
    }

    fn is_troubled(&self, session: &SessionHealth) -> bool {
        let Some(last) = &session.last_sync else {
            return session.suspension.is_some();
        };
        let matters = || {
            !last.is_gone
                && self.is_followed(last)
                && self.parts.accounts.of(&session.file.header.thread).is_ok()
        };
        (last.reason.is_some() || session.suspension.is_some()) && (last.is_misnamed() || matters())
    }

    /// Threads in trouble come first, and then the most recently active. It blocks.
    pub fn list(&self, accounts: &AccountFilter, offset: usize, limit: usize) -> Result<Threads> {
        let mut all = self.active_sessions(accounts)?;
        all.par_sort_by_cached_key(|session| {
            let is_fine = !self.is_troubled(session);
            let active_at = session
                .last_sync
                .as_ref()
                .map_or(session.file.header.created(), |last| last.active_at);
            (
                is_fine,
                Reverse(active_at),
                session.file.header.session_key.clone(),
            )
        });
        let lags = |last: &&LastSync| {
            last.reason.is_none()
                && self.is_followed(last)
                && self
                    .intervals()
                    .is_audit_late(last.audited_at, clock::now())
        };
        Ok(Threads {
            threads: all
                .iter()
                .skip(offset)
                .take(limit)
                .map(|session| self.row(session))
                .collect(),
            total: all.len(),
            troubled: all.partition_point(|session| self.is_troubled(session)),
            lagging_audits: all
                .iter()
                .filter_map(|session| session.last_sync.as_ref())
                .filter(lags)
                .count(),
        })
    }

    fn row(&self, session: &SessionHealth) -> ThreadRow {
        let (header, last) = (&session.file.header, session.last_sync.as_ref());
        let is_active =
            self.syncer.state(header).active_at >= clock::steady() - self.intervals().follow_for;
        let mut row = ThreadRow {
            thread: header.thread.clone(),
            session_key: header.session_key.clone(),
            status: last.map_or(Status::Failed, |last| last.status),
            reason: session.reason(),
            synced_at: last.map(|last| last.synced_at),
            pending: 0,
            followed: is_active && !last.is_some_and(LastSync::is_misnamed),
            failing_since: last.and_then(|last| last.failing_since),
            next_try_at: None,
            troubled: self.is_troubled(session),
            active_at: last.map_or(header.created(), |last| last.active_at),
        };
        if let Some(trouble) = &session.suspension {
            row.status = Status::Failed;
            row.failing_since = row.failing_since.or(Some(clock::to_wall(trouble.since)));
            row.next_try_at = Some(clock::to_wall(trouble.next_try_at));
        } else if let Some(last) = last.filter(|last| last.reason.is_some() && row.followed) {
            let source = self.parts.accounts.of(&header.thread).ok();
            let scheduled = source.and_then(|source| {
                self.of(&source)
                    .schedule
                    .lock()
                    .next_try_of(&header.session_key)
            });
            row.next_try_at = Some(scheduled.map_or(
                last.synced_at + self.intervals().backoff(last.failures),
                clock::to_wall,
            ));
        }
        match self.parts.store.read_now(&header.session_key, |open| {
            Ok(Session::state_or_empty(open).pending_count())
        }) {
            Ok(pending) => row.pending = pending,
            Err(error) => {
                row.status = Status::Failed;
                row.reason = Some(unreadable(&error));
                row.troubled = true;
            }
        }
        row
    }
}

//! What a sync has done so far, and its result.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SyncRequest;
use crate::{
    core::{
        MessageId, Reason, SessionKey, SortKey, Status, ThreadRef, Unread, Verdict,
        state::Checkpoint,
    },
    error::Error,
};

/// The result of `threads.sync`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Synced {
    /// The thread's canonical name.
    pub thread: ThreadRef,
    /// The session that it was merged into.
    pub session_key: SessionKey,
    /// Null if the sync failed and there was no session before it.
    pub session_id: Option<String>,
    /// How much of the thread was read.
    pub status: Status,
    /// Why not all of it, and what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// How many messages the platform sent.
    pub fetched: usize,
    /// How many of them are new to the session.
    pub adopted: usize,
    /// How many had been edited, or had come back.
    pub edited: usize,
    /// How many were found to be gone.
    pub deleted: usize,
    /// How many were not adopted, by verdict.
    pub skipped: BTreeMap<Verdict, usize>,
    /// How many requests it took.
    pub requests: u32,
    /// The newest post of our bot that this sync or an earlier one has seen.
    #[serde(skip)]
    pub(crate) our_latest: Option<SortKey>,
    /// The triggers whose authors `untrusted = "drop"` drops.
    #[serde(skip)]
    pub(crate) dropped_triggers: Vec<MessageId>,
    /// What a partial reading did not reach.
    #[serde(skip)]
    pub(crate) unread: Option<Unread>,
    #[serde(skip)]
    pub(crate) container: Option<String>,
    #[serde(skip)]
    pub(crate) root_is_unanswered: bool,
    /// The transcript after the sync's last write.
    #[serde(skip)]
    pub(crate) checkpoint: Checkpoint,
}

impl Synced {
    /// A sync that has read nothing.
    pub(crate) fn failed(request: &SyncRequest, reason: Option<Reason>) -> Self {
        Self {
            thread: request.thread.clone(),
            session_key: request.key(),
            session_id: None,
            status: Status::Failed,
            reason,
            fetched: 0,
            adopted: 0,
            edited: 0,
            deleted: 0,
            skipped: BTreeMap::new(),
            requests: 0,
            our_latest: None,
            dropped_triggers: Vec::new(),
            unread: None,
            container: None,
            root_is_unanswered: false,
            checkpoint: Checkpoint::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct SyncProgress {
    pub synced: Synced,
    /// How many messages the platform says there are, during a full walk.
    pub expected: Option<u64>,
    /// How many pages are stored.
    pub(super) pages: usize,
    pub(super) phase: SyncPhase,
}

#[derive(Clone, Debug)]
pub(super) enum SyncPhase {
    Walking,
    /// The status is final, and only files are still to come.
    Downloading,
    Done,
    /// The thread's name was a reply's.
    Moved(ThreadRef),
    Broken(Error),
}

impl SyncProgress {
    pub fn new(request: &SyncRequest) -> Self {
        Self {
            synced: Synced::failed(request, None),
            expected: None,
            pages: 0,
            phase: SyncPhase::Walking,
        }
    }

    pub(super) fn conclude(&mut self, reason: Option<Reason>) {
        self.synced.status = Status::of(reason.as_ref(), self.pages > 0);
        self.synced.reason = reason;
        if self.synced.status != Status::Partial {
            self.synced.unread = None;
        }
    }
}

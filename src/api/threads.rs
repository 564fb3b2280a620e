//! The methods about threads and events.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Threadmend, limit};
use crate::{
    clock,
    core::{SessionKey, plan::Need},
    error::Result,
    follow::{MissedMentions, Threads},
    platforms,
    sync::{Explained, SyncRequest, Synced, deadline_in},
};

const SYNC_DEADLINE_MS: u64 = 120_000;
const MISSED_DEADLINE_MS: u64 = 10_000;

/// The parameters of `threads.sync`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct SyncParams {
    /// A thread's or channel's name, or a link to a message.
    pub thread: String,
    /// By default the thread's name.
    pub session_key: Option<SessionKey>,
    /// Read the whole thread, which also finds old edits and deletions.
    pub full: Option<bool>,
    /// 120000 by default.
    pub deadline_ms: Option<u64>,
}

impl SyncParams {
    /// For a thread's name or a link, with every default.
    pub fn new(thread: impl Into<String>) -> Self {
        Self {
            thread: thread.into(),
            ..Self::default()
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExplainParams {
    /// A thread's or channel's name, or a link to a message.
    pub thread: String,
    pub session_key: Option<SessionKey>,
    /// 120000 by default.
    pub deadline_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ThreadsParams {
    /// 100 by default.
    pub limit: Option<usize>,
    pub offset: Option<usize>,
    /// Only this account's threads.
    pub account: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MissedParams {
    /// A day by default.
    pub max_age_ms: Option<u64>,
    /// How long to wait for the search: 10000 by default. In a daemon it then goes on.
    pub deadline_ms: Option<u64>,
    /// False spends no request, and looks only at the sessions as they are stored.
    pub reread: Option<bool>,
    /// Only this account's mentions.
    pub account: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PushParams {
    /// As in thread names.
    platform: String,
    account: Option<String>,
    /// A Slack Events API envelope, a Discord gateway dispatch, or a Matrix event with its
    /// `room_id`.
    event: Map<String, Value>,
}

#[derive(Serialize, JsonSchema)]
pub struct Pushed {
    /// Whether the event's thread is followed.
    accepted: bool,
}

fn wait(deadline_ms: Option<u64>) -> Duration {
    Duration::from_millis(deadline_ms.unwrap_or(SYNC_DEADLINE_MS))
}

impl Threadmend {
    pub(crate) fn sync_request(&self, params: SyncParams) -> Result<SyncRequest> {
        let thread = self.parts.accounts.resolve(&params.thread)?.thread;
        let need = if params.full == Some(true) {
            Need::Everything
        } else {
            Need::New
        };
        Ok(SyncRequest {
            need,
            ..SyncRequest::called(
                thread,
                params.session_key,
                deadline_in(wait(params.deadline_ms)),
            )
        })
    }

    pub(super) async fn sync_thread(&self, params: SyncParams) -> Result<Synced> {
        self.syncer.sync(self.sync_request(params)?).await
    }

    pub(crate) async fn explain(&self, params: ExplainParams) -> Result<Explained> {
        let thread = self.parts.accounts.resolve(&params.thread)?.thread;
        self.syncer
            .explain(thread, params.session_key, wait(params.deadline_ms))
            .await
    }

    pub(crate) async fn threads(&self, params: ThreadsParams) -> Result<Threads> {
        let (offset, limit) = (
            params.offset.unwrap_or(0),
            limit(params.limit, 100, 100_000)?,
        );
        self.blocking(move |this| {
            this.followers
                .list(params.account.as_deref(), offset, limit)
        })
        .await
    }

    pub(crate) async fn missed(&self, params: MissedParams) -> Result<MissedMentions> {
        let max_age = params
            .max_age_ms
            .unwrap_or(MissedMentions::DEFAULT_AGE.unsigned_abs());
        let since = clock::now().saturating_sub_unsigned(max_age);
        match params.reread {
            Some(false) => self.followers.missed_as_stored(since, params.account).await,
            _ => {
                let wait = Duration::from_millis(params.deadline_ms.unwrap_or(MISSED_DEADLINE_MS));
                self.followers
                    .missed(since, params.account, deadline_in(wait))
                    .await
            }
        }
    }

    pub(super) async fn push(&self, params: PushParams) -> Result<Pushed> {
        let (accounts, platform) = (
            &self.parts.accounts,
            platforms::require(&params.platform)?.key(),
        );
        let source = &accounts.named(
            platform,
            &params
                .account
                .unwrap_or_else(|| accounts.default_on(platform)),
        )?;
        Ok(Pushed {
            accepted: self.followers.push(source, &params.event.into()).await?,
        })
    }
}

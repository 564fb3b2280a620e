//! The methods about threads and events.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Threadmend, limit};
use crate::{
    backfill::{Explained, Request, Synced},
    error::Result,
    follow::report::{self, Missed, Threads},
    model::{DEFAULT_ACCOUNT, Platform, SessionKey, ThreadRef, time},
};

pub const SYNC_DEADLINE_MS: u64 = 120_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SyncParams {
    thread: ThreadRef,
    session_key: Option<SessionKey>,
    /// Read the whole thread, which also finds edits and deletions.
    full: Option<bool>,
    /// 120000 by default.
    deadline_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExplainParams {
    pub thread: ThreadRef,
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
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MissedParams {
    /// A day by default.
    max_age_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct MissedMentions {
    pub missed: Vec<Missed>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PushParams {
    platform: Platform,
    account: Option<String>,
    /// A Slack Events API envelope, or a Discord gateway dispatch.
    event: Map<String, Value>,
}

#[derive(Serialize, JsonSchema)]
pub struct Pushed {
    /// Whether the event's thread is followed.
    accepted: bool,
}

impl Threadmend {
    pub(crate) async fn sync(&self, params: SyncParams) -> Result<Synced> {
        let wait = Duration::from_millis(params.deadline_ms.unwrap_or(SYNC_DEADLINE_MS));
        let request = Request::called(params.thread, params.session_key, wait);
        self.backfill
            .sync(Request {
                full: params.full == Some(true),
                ..request
            })
            .await
    }

    pub(crate) async fn explain(&self, params: ExplainParams) -> Result<Explained> {
        let wait = Duration::from_millis(params.deadline_ms.unwrap_or(SYNC_DEADLINE_MS));
        self.backfill
            .explain(params.thread, params.session_key, wait)
            .await
    }

    pub(crate) async fn threads(&self, params: ThreadsParams) -> Result<Threads> {
        report::list(
            &self.backfill,
            params.offset.unwrap_or(0),
            limit(params.limit, 100, 100_000)?,
        )
        .await
    }

    pub(crate) async fn missed(&self, params: MissedParams) -> Result<MissedMentions> {
        let since = time::now().saturating_sub_unsigned(params.max_age_ms.unwrap_or(86_400_000));
        Ok(MissedMentions {
            missed: report::missed(&self.backfill, since).await?,
        })
    }

    pub(crate) async fn push(&self, params: PushParams) -> Result<Pushed> {
        let account = params.account.as_deref().unwrap_or(DEFAULT_ACCOUNT);
        Ok(Pushed {
            accepted: self
                .followers
                .push(params.platform, account, &params.event.into())
                .await?,
        })
    }
}

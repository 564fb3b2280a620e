//! The methods about threads and events.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Threadmend, erasure::NoParams, limit};
use crate::{
    accounts::label_of,
    clock,
    core::{SessionKey, plan::Need},
    error::Result,
    follow::{MissedMentions, ReadingHealth, Threads},
    platforms::{self, Source},
    sync::{Explained, SyncRequest, Synced, deadline_in},
};

const SYNC_DEADLINE_MS: u64 = 120_000;
const MOST_ROWS: usize = 100_000;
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

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExplainParams {
    /// A thread's or channel's name, or a link to a message.
    pub thread: String,
    pub session_key: Option<SessionKey>,
    /// 120000 by default.
    pub deadline_ms: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ThreadsParams {
    /// 100 by default.
    pub limit: Option<usize>,
    pub offset: Option<usize>,
    /// Only this account's threads.
    pub account: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PushParams {
    /// As in thread names.
    platform: String,
    account: Option<String>,
    /// A Slack Events API envelope, a Discord gateway dispatch, or a Matrix event with its
    /// `room_id`.
    event: Map<String, Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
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

    /// The account of a thread's name or a link, as `platform@account`.
    pub(crate) fn account_of(&self, thread: &str) -> Result<String> {
        Ok(label_of(&self.parts.accounts.resolve(thread)?.thread))
    }

    pub(super) async fn sync_thread(&self, params: SyncParams) -> Result<Synced> {
        let sync = |params| async { self.syncer.sync(self.sync_request(params)?).await };
        self.at_holder(
            &self.account_of(&params.thread)?,
            "threads.sync",
            params,
            sync,
        )
        .await
    }

    pub(crate) async fn explain(&self, params: ExplainParams) -> Result<Explained> {
        let thread = self.parts.accounts.resolve(&params.thread)?.thread;
        let explain = |params: ExplainParams| {
            self.syncer
                .explain(thread.clone(), params.session_key, wait(params.deadline_ms))
        };
        self.at_holder(&label_of(&thread), "threads.explain", params, explain)
            .await
    }

    pub(crate) async fn threads(&self, params: ThreadsParams) -> Result<Threads> {
        let (offset, limit) = (
            params.offset.unwrap_or(0),
            limit(params.limit, 100, MOST_ROWS)?,
        );
        // Any daemon's rows may be the first, so each gives all up to the page's end.
        let end = offset.saturating_add(limit);
        let is_alone = self.parts.accounts.holders.assignments().members.is_empty();
        let skipped_here = if is_alone { offset } else { 0 };
        let list = |accounts| {
            self.blocking(move |this| {
                this.followers
                    .list(&accounts, skipped_here, end - skipped_here)
            })
        };
        let asked = ThreadsParams {
            limit: Some(end.min(MOST_ROWS)),
            offset: None,
            account: params.account.clone(),
        };
        let (mut listed, others) = self
            .at_all_holders(params.account, "threads.list", &asked, list)
            .await?;
        others.into_iter().for_each(|other| listed.merge(other));
        listed.threads = listed
            .threads
            .into_iter()
            .skip(offset - skipped_here)
            .take(limit)
            .collect();
        Ok(listed)
    }

    pub(crate) async fn reading_health(&self, params: NoParams) -> Result<ReadingHealth> {
        let report = |accounts| self.blocking(move |this| this.followers.reading_health(&accounts));
        let (mut health, others) = self
            .at_all_holders(None, "threads.health", &params, report)
            .await?;
        others.into_iter().for_each(|other| health.merge(other));
        Ok(health)
    }

    pub(crate) async fn missed(&self, params: MissedParams) -> Result<MissedMentions> {
        let max_age = params
            .max_age_ms
            .unwrap_or(MissedMentions::DEFAULT_AGE.unsigned_abs());
        let since = clock::now().saturating_sub_unsigned(max_age);
        let deadline = deadline_in(Duration::from_millis(
            params.deadline_ms.unwrap_or(MISSED_DEADLINE_MS),
        ));
        let rereads = params.reread != Some(false);
        if rereads {
            self.take_free_accounts().await?;
        }
        let search = |accounts| async move {
            match rereads {
                true => self.followers.missed(since, accounts, deadline).await,
                false => self.followers.missed_as_stored(since, accounts).await,
            }
        };
        let (mut found, others) = self
            .at_all_holders(params.account.clone(), "threads.missed", &params, search)
            .await?;
        others.into_iter().for_each(|other| found.merge(other));
        Ok(found)
    }

    pub(super) async fn push(&self, params: PushParams) -> Result<Pushed> {
        let (accounts, platform) = (
            &self.parts.accounts,
            platforms::require(&params.platform)?.key(),
        );
        let account = params
            .account
            .clone()
            .unwrap_or_else(|| accounts.default_on(platform));
        let source = &accounts.named(platform, &account)?;
        let push = |params: PushParams| async {
            Ok(Pushed {
                accepted: self.followers.push(source, &params.event.into()).await?,
            })
        };
        self.at_holder(&source.account().label(), "events.push", params, push)
            .await
    }

    /// For an event that has come over the account's socket or webhook.
    pub(crate) async fn push_event(
        &self,
        source: &Arc<dyn Source>,
        event: &Value,
    ) -> Result<Pushed> {
        let params = PushParams {
            platform: source.account().dialect.key.into(),
            account: Some(source.account().name.clone()),
            event: event.as_object().cloned().unwrap_or_default(),
        };
        self.push(params).await
    }
}

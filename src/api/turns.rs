//! The methods of a bot's turn, and the record of past turns.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Threadmend, limit};
use crate::{
    accounts::label_of,
    core::SessionKey,
    error::Result,
    turn::{
        BeginParams, Begun, ClaimParams, Claimed, CommitParams, Committed, RecallParams, Recalled,
        RecordParams, RefreshParams, Refreshed, SummaryBeginParams, SummaryBegun,
        SummaryCommitParams, SummaryCommitted, TurnList, TurnShown,
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TurnsParams {
    session_key: SessionKey,
    /// 100 by default, at most 1000.
    limit: Option<usize>,
    /// Skip this many of the newest.
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TurnParams {
    session_key: SessionKey,
    /// As `turns.list` gave it.
    turn_id: String,
}

impl Threadmend {
    pub(super) async fn begin_turn(&self, mut params: BeginParams) -> Result<Begun> {
        let account = label_of(&params.named_thread(&self.parts.accounts)?);
        // If its daemon fails and the call is repeated, the repeat must take over the claim.
        if params.claim_ms.is_some() {
            params
                .call_id
                .get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
        }
        self.at_holder(&account, "turn.begin", params, |params| {
            self.turns.begin(params)
        })
        .await
    }

    pub(super) async fn commit_turn(&self, params: CommitParams) -> Result<Committed> {
        self.turns.commit(params).await
    }

    pub(super) async fn record_turn(&self, params: RecordParams) -> Result<Committed> {
        self.turns.record(params).await
    }

    pub(super) async fn refresh_turn(&self, params: RefreshParams) -> Result<Refreshed> {
        let account = self.account_of(&params.thread)?;
        self.at_holder(&account, "turn.refresh", params, |params| {
            self.turns.refresh(params)
        })
        .await
    }

    pub(super) async fn claim_turn(&self, params: ClaimParams) -> Result<Claimed> {
        self.turns.claim(params).await
    }

    pub(super) async fn recall_for_turn(&self, params: RecallParams) -> Result<Recalled> {
        let (thread, limit) = (
            self.parts.accounts.resolve(&params.thread)?.thread,
            limit(params.limit, 10, 100)?,
        );
        self.blocking(move |this| {
            this.turns
                .recall(&this.recall, &thread, &params.query, limit)
        })
        .await
    }

    pub(super) async fn begin_summary(&self, params: SummaryBeginParams) -> Result<SummaryBegun> {
        self.turns.begin_summary(params).await
    }

    pub(super) async fn commit_summary(
        &self,
        params: SummaryCommitParams,
    ) -> Result<SummaryCommitted> {
        self.turns.commit_summary(params).await
    }

    pub(super) async fn list_turns(&self, params: TurnsParams) -> Result<TurnList> {
        let key = self.key_for(params.session_key).await?;
        self.turns
            .list(
                key,
                params.offset.unwrap_or(0),
                limit(params.limit, 100, 1000)?,
            )
            .await
    }

    pub(super) async fn show_turn(&self, params: TurnParams) -> Result<TurnShown> {
        let key = self.key_for(params.session_key).await?;
        self.turns
            .show(self.parts.store.clone(), key, params.turn_id)
            .await
    }

    /// A link to a thread stands for that thread's default key, unless it is a key itself.
    async fn key_for(&self, key: SessionKey) -> Result<SessionKey> {
        let Ok(named) = self.parts.accounts.resolve(key.as_str()) else {
            return Ok(key);
        };
        let choose = move |catalog: &crate::transcript::Catalog| match catalog.family(&key) {
            [] => SessionKey::default_for(&named.thread),
            _ => key,
        };
        self.parts.store.look(choose).await
    }
}

//! The turns that lacked context because their read was not complete.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Cache;
use crate::{
    clock,
    core::{MessageId, Reason, SessionKey, ThreadRef, time::Millis},
};

const KEPT_FOR: Millis = 86_400_000;
const MOST_KEPT: i64 = 10_000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShortTurn {
    pub at: Millis,
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub trigger: Option<MessageId>,
    pub reason: Reason,
}

impl Cache {
    pub fn note_short_turn(&self, turn: &ShortTurn) {
        let sql = "INSERT INTO short_turns VALUES (?, ?, ?, ?, ?);
                   DELETE FROM short_turns WHERE rowid <= last_insert_rowid() - ?";
        let query = sqlx::query(sql)
            .bind(turn.at)
            .bind(turn.thread.as_str())
            .bind(turn.session_key.as_str());
        let query = query
            .bind(turn.trigger.as_ref().map(MessageId::as_str))
            .bind(json!(turn.reason).to_string())
            .bind(MOST_KEPT);
        self.run(async |connection| query.execute(connection).await);
    }

    /// Those of the last day, the newest first. Older ones are dropped.
    pub fn short_turns(&self) -> Vec<ShortTurn> {
        let sql = "DELETE FROM short_turns WHERE at < ?;
                   SELECT json_group_array(json_object(
                       'at', at, 'thread', thread, 'sessionKey', session_key, 'trigger', trigger_id, 'reason', json(reason)
                   ) ORDER BY rowid DESC) FROM short_turns";
        let query = sqlx::query_scalar::<_, String>(sql).bind(clock::now() - KEPT_FOR);
        let list = self.run(async |connection| query.fetch_one(connection).await);
        list.and_then(|list| serde_json::from_str(&list).ok())
            .unwrap_or_default()
    }

    pub fn forget_short_turns<'a>(&self, keys: impl Iterator<Item = &'a SessionKey>) {
        let sql = "DELETE FROM short_turns WHERE session_key IN (SELECT value FROM json_each(?))";
        let query = sqlx::query(sql).bind(json!(keys.collect::<Vec<_>>()).to_string());
        self.run(async |connection| query.execute(connection).await);
    }
}

//! The table `sessions`.

use std::collections::HashMap;

use sqlx::QueryBuilder;

use super::Cache;
use crate::core::time::Millis;

/// SQLite limits the values that one statement may bind.
const ROWS_AT_ONCE: usize = 500;

/// What a transcript said when it had this version. The migration explains the columns.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct SessionSummary {
    pub session_id: String,
    pub version: i64,
    pub chain: i64,
    pub own_posts: bool,
    pub created: Millis,
    pub active_at: Millis,
    pub container: Option<String>,
    pub awaits_download: bool,
    pub unanswered_at: Option<Millis>,
}

impl Cache {
    /// By session id.
    pub fn summaries(&self, session_ids: &[&str]) -> HashMap<String, SessionSummary> {
        let sql = "SELECT sessions.* FROM json_each(?) CROSS JOIN sessions ON session_id = value";
        let query = sqlx::query_as(sql).bind(serde_json::json!(session_ids).to_string());
        let rows = self.run(async |connection| query.fetch_all(connection).await);
        let by_id = |row: SessionSummary| (row.session_id.clone(), row);
        rows.into_iter().flatten().map(by_id).collect()
    }

    /// The versions of the transcripts that had no unanswered mention from that time on.
    pub fn versions_without_mention(&self, since: Millis) -> Vec<i64> {
        let sql = "SELECT json_group_array(version) FROM sessions
                   WHERE unanswered_at IS NULL OR unanswered_at < ?";
        let query = sqlx::query_scalar::<_, String>(sql).bind(since);
        // One value crosses from SQLite's thread far quicker than ten thousand rows.
        let list = self.run(async |connection| query.fetch_one(connection).await);
        list.and_then(|list| serde_json::from_str(&list).ok())
            .unwrap_or_default()
    }

    pub fn save_summaries(&self, summaries: &[SessionSummary]) {
        for summaries in summaries.chunks(ROWS_AT_ONCE) {
            let mut query = QueryBuilder::new("REPLACE INTO sessions ");
            query.push_values(summaries, |mut row, summary| {
                row.push_bind(&summary.session_id)
                    .push_bind(summary.version)
                    .push_bind(summary.chain)
                    .push_bind(summary.own_posts)
                    .push_bind(summary.created)
                    .push_bind(summary.active_at)
                    .push_bind(&summary.container)
                    .push_bind(summary.awaits_download)
                    .push_bind(summary.unanswered_at);
            });
            self.run(async |connection| query.build().execute(connection).await);
        }
    }
}

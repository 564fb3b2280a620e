//! What the last search for missed mentions has learned of conversations that had none.

use std::collections::HashMap;

use super::Cache;
use crate::{clock, core::time::Millis};

/// A row that no search has renewed for this long is dropped.
const KEPT_FOR: Millis = 30 * 86_400_000;

/// The migration describes the fields.
#[derive(Clone, Copy, sqlx::FromRow)]
pub struct QuietRow {
    pub conversation: i64,
    pub latest: Option<i64>,
    pub since: Millis,
    pub active_at: Millis,
}

impl Cache {
    pub fn quiet_conversations(&self, account: i64) -> HashMap<i64, QuietRow> {
        let sql = "DELETE FROM quiet WHERE account = ? AND looked_at < ?; SELECT * FROM quiet WHERE account = ?";
        let query = sqlx::query_as::<_, QuietRow>(sql)
            .bind(account)
            .bind(clock::now() - KEPT_FOR)
            .bind(account);
        let rows = self.run(async |connection| query.fetch_all(connection).await);
        rows.into_iter()
            .flatten()
            .map(|row| (row.conversation, row))
            .collect()
    }

    pub fn save_quiet(&self, account: i64, row: QuietRow) {
        let query = sqlx::query("REPLACE INTO quiet VALUES (?, ?, ?, ?, ?, ?)")
            .bind(account)
            .bind(row.conversation)
            .bind(row.latest)
            .bind(row.since)
            .bind(row.active_at)
            .bind(clock::now());
        self.run(async |connection| query.execute(connection).await);
    }
}

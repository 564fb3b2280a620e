//! The threads in which a sweep has left nothing to erase.

use std::collections::HashMap;

use serde::Serialize;

use super::Cache;
use crate::core::time::Millis;

/// The migration describes the fields.
#[derive(Clone, Copy, PartialEq, Serialize, sqlx::FromRow)]
pub struct SweptRow {
    pub thread: i64,
    pub premises: i64,
    pub oldest: Option<Millis>,
}

impl Cache {
    pub fn swept(&self, threads: &[i64]) -> HashMap<i64, SweptRow> {
        let sql = "SELECT * FROM swept WHERE thread IN (SELECT value FROM json_each(?))";
        let query = sqlx::query_as::<_, SweptRow>(sql).bind(serde_json::json!(threads).to_string());
        let rows = self.run(async |connection| query.fetch_all(connection).await);
        rows.into_iter()
            .flatten()
            .map(|row| (row.thread, row))
            .collect()
    }

    pub fn save_swept(&self, rows: &[SweptRow]) {
        if rows.is_empty() {
            return;
        }
        let sql = "REPLACE INTO swept
            SELECT value ->> 'thread', value ->> 'premises', value ->> 'oldest' FROM json_each(?)";
        let query = sqlx::query(sql).bind(serde_json::json!(rows).to_string());
        self.run(async |connection| query.execute(connection).await);
    }
}

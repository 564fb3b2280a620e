//! Which threads hold a channel's messages as their lead-ins.

use serde_json::json;

use super::Cache;
use crate::core::{MessageId, SortKey, ThreadRef, text::short_hash};

/// A channel's message that a thread holds.
#[derive(sqlx::FromRow)]
pub struct LeadInRow {
    #[sqlx(try_from = "i64")]
    thread: u64,
    message_id: String,
}

impl LeadInRow {
    pub fn message_id(&self) -> MessageId {
        MessageId::new(&self.message_id)
    }

    /// It equals [`thread_hash`] of the thread.
    pub fn thread_hash(&self) -> u64 {
        self.thread
    }
}

pub fn thread_hash(thread: &ThreadRef) -> u64 {
    short_hash(thread.as_str().as_bytes())
}

/// A place as text of a fixed width, so that SQLite sorts it as a number.
fn place(order: SortKey) -> String {
    format!("{:020}", order.0)
}

impl Cache {
    /// It gives whether they were written.
    pub fn add_lead_ins(
        &self,
        channel: &ThreadRef,
        thread: &ThreadRef,
        messages: &[(MessageId, SortKey)],
    ) -> bool {
        let rows: Vec<_> = messages
            .iter()
            .map(|(id, order)| json!([id, place(*order)]))
            .collect();
        let sql = "REPLACE INTO lead_ins SELECT ?, ?, value ->> 0, value ->> 1 FROM json_each(?)";
        let query = sqlx::query(sql)
            .bind(thread_hash(channel) as i64)
            .bind(thread_hash(thread) as i64)
            .bind(json!(rows).to_string());
        self.run(async |connection| query.execute(connection).await)
            .is_some()
    }

    pub fn lead_ins_between(
        &self,
        channel: &ThreadRef,
        from: SortKey,
        through: SortKey,
    ) -> Vec<LeadInRow> {
        let sql =
            "SELECT thread, message_id FROM lead_ins WHERE channel = ? AND place BETWEEN ? AND ?";
        let query = sqlx::query_as(sql)
            .bind(thread_hash(channel) as i64)
            .bind(place(from))
            .bind(place(through));
        self.run(async |connection| query.fetch_all(connection).await)
            .unwrap_or_default()
    }

    pub fn lead_ins_among(&self, channel: &ThreadRef, ids: &[&MessageId]) -> Vec<LeadInRow> {
        let sql = "SELECT thread, message_id FROM lead_ins
            WHERE channel = ? AND message_id IN (SELECT value FROM json_each(?))";
        let query = sqlx::query_as(sql)
            .bind(thread_hash(channel) as i64)
            .bind(json!(ids).to_string());
        self.run(async |connection| query.fetch_all(connection).await)
            .unwrap_or_default()
    }

    /// Removes the rows of deleted messages. Call it once every copy knows of the deletion.
    pub fn remove_lead_ins(&self, channel: &ThreadRef, ids: &[MessageId]) {
        let sql = "DELETE FROM lead_ins WHERE channel = ? AND message_id IN (SELECT value FROM json_each(?))";
        let query = sqlx::query(sql)
            .bind(thread_hash(channel) as i64)
            .bind(json!(ids).to_string());
        self.run(async |connection| query.execute(connection).await);
    }

    /// Whether the table has the lead-ins that were adopted before this cache was made. None if
    /// there is no cache to ask.
    pub fn has_all_lead_ins(&self, agent: &str) -> Option<bool> {
        let query =
            sqlx::query_scalar("SELECT count(*) FROM lead_ins_found WHERE agent = ?").bind(agent);
        self.run(async |connection| query.fetch_one(connection).await)
    }

    /// The table is filled from the transcripts again before its next use.
    pub fn doubt_lead_ins(&self) {
        self.run(async |connection| {
            sqlx::query("DELETE FROM lead_ins_found")
                .execute(connection)
                .await
        });
    }

    pub fn note_all_lead_ins(&self, agent: &str) {
        let query = sqlx::query("REPLACE INTO lead_ins_found VALUES (?)").bind(agent);
        self.run(async |connection| query.execute(connection).await);
    }
}

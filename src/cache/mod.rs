//! The SQLite cache. It only saves requests, so its failures are warnings: a read gives nothing, a write is lost.

mod connection;

use std::path::{Path, PathBuf};

use sqlx::SqliteConnection;
use tokio::sync::Mutex;

use crate::{
    disk,
    error::{Error, Result, blocking},
    model::time::{self, Millis},
};

pub struct Cache {
    path: PathBuf,
    /// Opened on first use, so that reading history never touches it.
    connection: Mutex<Option<SqliteConnection>>,
}

#[derive(sqlx::FromRow)]
pub struct WatermarkRow {
    pub cursor: String,
    pub state: String,
    pub digest: String,
}

/// Runs a statement on the connection, and gives nothing if the cache fails.
macro_rules! run {
    ($cache:expr, |$connection:ident| $statement:expr) => {{
        let mut slot = $cache.connection.lock().await;
        let result = match connection::open(&mut slot, &$cache.path).await {
            Ok($connection) => Some($statement.await),
            Err(error) => {
                tracing::warn!("working without the cache: {error}");
                None
            }
        };
        match result {
            Some(Err(error)) => {
                connection::recover(&mut slot, &$cache.path, &error).await;
                None
            }
            result => result.and_then(Result::ok),
        }
    }};
}

impl Cache {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            path: data_dir.join("cache/threadmend.db"),
            connection: Mutex::default(),
        }
    }

    pub async fn watermark(&self, session_id: &str) -> Option<WatermarkRow> {
        let query =
            sqlx::query_as("SELECT cursor, state, digest FROM watermarks WHERE session_id = ?")
                .bind(session_id);
        run!(self, |connection| query.fetch_optional(connection))?
    }

    pub async fn save_watermark(&self, session_id: &str, row: WatermarkRow) {
        let query = sqlx::query(
            "REPLACE INTO watermarks (session_id, cursor, state, digest) VALUES (?, ?, ?, ?)",
        );
        let query = query
            .bind(session_id)
            .bind(row.cursor)
            .bind(row.state)
            .bind(row.digest);
        run!(self, |connection| query.execute(connection));
    }

    pub async fn last_sync(&self, session_id: &str) -> Option<String> {
        let query =
            sqlx::query_scalar("SELECT state FROM syncs WHERE session_id = ?").bind(session_id);
        run!(self, |connection| query.fetch_optional(connection))?
    }

    /// Every session's id and last sync.
    pub async fn last_syncs(&self) -> Vec<(String, String)> {
        let query = sqlx::query_as("SELECT session_id, state FROM syncs");
        run!(self, |connection| query.fetch_all(connection)).unwrap_or_default()
    }

    pub async fn save_last_sync(&self, session_id: &str, state: String) {
        let query = sqlx::query("REPLACE INTO syncs (session_id, state) VALUES (?, ?)")
            .bind(session_id)
            .bind(state);
        run!(self, |connection| query.execute(connection));
    }

    /// An account's pauses that have not ended, by route.
    pub async fn pauses(&self, account: &str) -> Vec<(String, Millis)> {
        let query =
            sqlx::query_as("SELECT route, until FROM pauses WHERE account = ? AND until > ?");
        let query = query.bind(account).bind(time::now());
        run!(self, |connection| query.fetch_all(connection)).unwrap_or_default()
    }

    pub async fn save_pause(&self, account: &str, route: &str, until: Millis) {
        let query = sqlx::query(
            "DELETE FROM pauses WHERE until <= ?; REPLACE INTO pauses VALUES (?, ?, ?)",
        );
        let query = query
            .bind(time::now())
            .bind(account)
            .bind(route)
            .bind(until);
        run!(self, |connection| query.execute(connection));
    }

    pub async fn forget(&self, session_id: &str) {
        let query = sqlx::query(
            "DELETE FROM watermarks WHERE session_id = ?; DELETE FROM syncs WHERE session_id = ?",
        );
        let query = query.bind(session_id).bind(session_id);
        run!(self, |connection| query.execute(connection));
    }

    /// Leaves no forgotten row in the write-ahead log or in a damaged copy.
    pub async fn scrub(&self) -> Result<()> {
        let query = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)");
        run!(self, |connection| query.execute(connection));
        let damaged = connection::damaged_copy(&self.path);
        blocking(move || disk::remove(&damaged)).await
    }

    /// Opens the cache, rebuilding it if need be, and has SQLite check it.
    pub async fn check(&self) -> Result<()> {
        let mut slot = self.connection.lock().await;
        let connection = connection::open(&mut slot, &self.path).await?;
        match sqlx::query_scalar::<_, String>("PRAGMA quick_check(1)")
            .fetch_one(connection)
            .await
        {
            Ok(finding) if finding == "ok" => Ok(()),
            Ok(finding) => Err(Error::internal(finding)),
            Err(error) => Err(Error::internal(error)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Folds the write-ahead log into the database.
    pub async fn close(&self) {
        connection::close(&mut *self.connection.lock().await).await;
    }
}

//! The SQLite cache. It only saves requests, so its failures are warnings: a read gives nothing,
//! and a write is lost. All of it blocks.

mod connection;
mod lead_ins;
mod quiet;
mod short_turns;
mod summaries;
mod swept;

use std::path::{Path, PathBuf};

use futures::executor::block_on;
use parking_lot::Mutex;
use sqlx::SqliteConnection;

pub use lead_ins::{LeadInRow, thread_hash};
pub use quiet::QuietRow;
pub use short_turns::ShortTurn;
pub use summaries::SessionSummary;
pub use swept::SweptRow;

use crate::{
    clock,
    core::{SortKey, time::Millis, watermark::SavedWatermark},
    disk,
    error::{Error, Result},
};

pub struct Cache {
    path: PathBuf,
    /// Opened on first use, so that reading history never touches it.
    connection: Mutex<Option<SqliteConnection>>,
}

/// What the cache knows of one session.
#[derive(Clone, Default)]
pub struct CachedSync {
    pub watermark: Option<SavedWatermark>,
    /// JSON.
    pub last_sync: Option<String>,
    pub hint: Option<ChangeHint>,
}

/// Events have named messages that changed, and no walk has been there since.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangeHint {
    /// Their places.
    pub orders: Vec<SortKey>,
    /// It changes with each event, so a walk settles only the events from before it began.
    pub token: i64,
}

#[derive(sqlx::FromRow)]
struct JoinedRow {
    cursor: Option<String>,
    state: Option<String>,
    checksum: Option<String>,
    last_sync: Option<String>,
    place: Option<String>,
    token: Option<i64>,
}

impl From<JoinedRow> for CachedSync {
    fn from(row: JoinedRow) -> Self {
        let watermark = match (row.cursor, row.state, row.checksum) {
            (Some(cursor), Some(state), Some(checksum)) => Some(SavedWatermark {
                cursor,
                state,
                checksum,
            }),
            _ => None,
        };
        let places = row.place.iter().flat_map(|places| places.split(' '));
        let orders = places.filter_map(|place| place.parse().ok()).collect();
        Self {
            watermark,
            last_sync: row.last_sync,
            hint: row.token.map(|token| ChangeHint { orders, token }),
        }
    }
}

#[derive(sqlx::FromRow)]
pub struct LastSyncRow {
    pub session_id: String,
    /// JSON.
    pub last_sync: String,
}

#[derive(sqlx::FromRow)]
pub struct PauseRow {
    pub route: String,
    pub until: Millis,
}

impl Cache {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            path: data_dir.join("cache/threadmend.db"),
            connection: Mutex::default(),
        }
    }

    /// Runs a statement, and gives nothing if the cache fails. SQLite has a thread of its own, so
    /// waiting for it needs no async runtime.
    fn run<T>(
        &self,
        statement: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Option<T> {
        let mut slot = self.connection.lock();
        let connection = connection::open(&mut slot, &self.path)
            .inspect_err(|error| tracing::warn!("working without the cache: {error}"))
            .ok()?;
        let result = block_on(statement(connection));
        result
            .inspect_err(|error| connection::recover(&mut slot, &self.path, error))
            .ok()
    }

    pub fn session(&self, session_id: &str) -> CachedSync {
        self.sessions(&[session_id]).pop().unwrap_or_default()
    }

    /// One row for each id, or none at all if the cache fails.
    pub fn sessions(&self, session_ids: &[&str]) -> Vec<CachedSync> {
        let sql = "SELECT cursor, state, checksum, last_sync, place, token
                   FROM (SELECT key AS number, value AS session_id FROM json_each(?))
                   LEFT JOIN watermarks USING (session_id) LEFT JOIN hints USING (session_id)
                   ORDER BY number";
        let query =
            sqlx::query_as::<_, JoinedRow>(sql).bind(serde_json::json!(session_ids).to_string());
        let rows = self.run(async |connection| query.fetch_all(connection).await);
        rows.into_iter().flatten().map(CachedSync::from).collect()
    }

    /// Saves the watermark. If `last_sync` is None, the stored value stays.
    pub fn save_session(
        &self,
        session_id: &str,
        watermark: SavedWatermark,
        last_sync: Option<String>,
    ) {
        let sql = "INSERT INTO watermarks (session_id, cursor, state, checksum, last_sync) VALUES (?, ?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET cursor = excluded.cursor, state = excluded.state,
                   checksum = excluded.checksum, last_sync = coalesce(excluded.last_sync, last_sync)";
        let query = sqlx::query(sql)
            .bind(session_id)
            .bind(watermark.cursor)
            .bind(watermark.state)
            .bind(watermark.checksum)
            .bind(last_sync);
        self.run(async |connection| query.execute(connection).await);
    }

    pub fn last_syncs(&self) -> Vec<LastSyncRow> {
        let query = sqlx::query_as(
            "SELECT session_id, last_sync FROM watermarks WHERE last_sync IS NOT NULL",
        );
        self.run(async |connection| query.fetch_all(connection).await)
            .unwrap_or_default()
    }

    pub fn add_hint(&self, session_id: &str, order: SortKey) {
        let sql = "INSERT INTO hints (session_id, place, token) VALUES (?, ?, random())
                   ON CONFLICT DO UPDATE SET token = random(),
                place = iif(instr(place, excluded.place), place, place || ' ' || excluded.place)";
        // All places have the same width, so `instr` cannot find one inside another.
        let query = sqlx::query(sql)
            .bind(session_id)
            .bind(format!("{:020}", order.0));
        self.run(async |connection| query.execute(connection).await);
    }

    /// Removes the hint, unless another event has come since.
    pub fn settle_hint(&self, session_id: &str, hint: ChangeHint) {
        let query = sqlx::query("DELETE FROM hints WHERE session_id = ? AND token = ?")
            .bind(session_id)
            .bind(hint.token);
        self.run(async |connection| query.execute(connection).await);
    }

    /// An account's pauses that have not ended.
    pub fn pauses(&self, account: &str) -> Vec<PauseRow> {
        let query =
            sqlx::query_as("SELECT route, until FROM pauses WHERE account = ? AND until > ?")
                .bind(account)
                .bind(clock::now());
        self.run(async |connection| query.fetch_all(connection).await)
            .unwrap_or_default()
    }

    pub fn save_pause(&self, account: &str, route: &str, until: Millis) {
        let query = sqlx::query(
            "DELETE FROM pauses WHERE until <= ?; REPLACE INTO pauses VALUES (?, ?, ?)",
        );
        let query = query
            .bind(clock::now())
            .bind(account)
            .bind(route)
            .bind(until);
        self.run(async |connection| query.execute(connection).await);
    }

    /// JSON.
    pub fn account_trouble(&self, account: &str) -> Option<String> {
        let query = sqlx::query_scalar("SELECT trouble FROM account_troubles WHERE account = ?")
            .bind(account);
        self.run(async |connection| query.fetch_optional(connection).await)?
    }

    pub fn save_account_trouble(&self, account: &str, trouble: Option<String>) {
        let query = match trouble {
            Some(trouble) => sqlx::query("REPLACE INTO account_troubles VALUES (?, ?)")
                .bind(account)
                .bind(trouble),
            None => sqlx::query("DELETE FROM account_troubles WHERE account = ?").bind(account),
        };
        self.run(async |connection| query.execute(connection).await);
    }

    pub fn forget(&self, session_id: &str) {
        let query = sqlx::query(
            "DELETE FROM watermarks WHERE session_id = ?; DELETE FROM hints WHERE session_id = ?;
             DELETE FROM sessions WHERE session_id = ?",
        );
        let query = query.bind(session_id).bind(session_id).bind(session_id);
        self.run(async |connection| query.execute(connection).await);
    }

    /// Leaves no forgotten row in the write-ahead log or in a damaged copy.
    pub fn scrub(&self) -> Result<()> {
        let query = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)");
        self.run(async |connection| query.execute(connection).await);
        disk::remove(&connection::damaged_copy(&self.path))
    }

    /// Opens the cache, rebuilding it if need be, and has SQLite check it.
    pub fn check(&self) -> Result<()> {
        let mut slot = self.connection.lock();
        let connection = connection::open(&mut slot, &self.path)?;
        match block_on(
            sqlx::query_scalar::<_, String>("PRAGMA quick_check(1)").fetch_one(connection),
        ) {
            Ok(finding) if finding == "ok" => Ok(()),
            Ok(finding) => Err(Error::internal(finding)),
            Err(error) => Err(Error::internal(error)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Folds the write-ahead log into the database.
    pub fn close(&self) {
        connection::close(&mut self.connection.lock());
    }
}

//! The SQLite era. The file also holds credentials, so only the tables of sessions are ever named.

use std::{
    collections::HashMap,
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use futures::{TryStreamExt, executor::block_on};
use sqlx::{ConnectOptions, Connection, SqliteConnection, sqlite::SqliteConnectOptions};

use super::{RegistryEntry, cold};
use crate::{
    core::text::short_hash,
    disk::Stamp,
    transcript::{Body, BodyBuilder, MAX_LINE_BYTES, MAX_UNPACKED_BYTES},
};

const NEEDED: [(&str, &[&str]); 3] = [
    ("transcript_events", &["session_id", "seq", "event_json"]),
    (
        "session_windows",
        &["session_id", "session_key", "previous_session_id"],
    ),
    (
        "session_nodes",
        &[
            "session_key",
            "current_session_id",
            "entry_json",
            "updated_at",
        ],
    ),
];

/// One session id's events.
pub struct EventWindow {
    pub session_id: String,
    pub key: String,
    pub previous: Option<String>,
}

/// SQLite runs on a thread of its own, so waiting for it needs no async runtime.
pub struct Database {
    connection: Option<SqliteConnection>,
    has_packed_events: bool,
    has_generations: bool,
    /// The name of the archive in cold storage, by session id.
    cold: HashMap<String, String>,
    cold_folder: PathBuf,
}

impl Database {
    pub fn path_in(agent_folder: &Path) -> PathBuf {
        agent_folder.join("agent/openclaw-agent.sqlite")
    }

    /// Gives nothing if there is no such file, or if it is from before transcripts moved into it.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        if !path.is_file() {
            return Ok(None);
        }
        // Even a read-only connection would create the log and its index beside a database that is
        // at rest.
        // With a rollback journal, as on a network drive, there is no log even while it is written.
        let at_rest = is_in_wal_mode(path)? && !path.with_extension("sqlite-wal").exists();
        let options = SqliteConnectOptions::new()
            .filename(path)
            .read_only(true)
            .immutable(at_rest);
        let connect = options
            .busy_timeout(Duration::from_secs(5))
            .disable_statement_logging();
        let connection = Some(block_on(connect.connect()).map_err(io::Error::other)?);
        let mut database = Self {
            connection,
            has_packed_events: false,
            has_generations: false,
            cold: HashMap::new(),
            cold_folder: path
                .ancestors()
                .nth(2)
                .unwrap_or(path)
                .join("sessions/cold"),
        };
        let events = database.columns("transcript_events")?;
        if events.is_empty() {
            return Ok(None);
        }
        for (table, needed) in NEEDED {
            let columns = database.columns(table)?;
            if let Some(column) = needed
                .iter()
                .find(|needed| !columns.iter().any(|column| column == *needed))
            {
                let version: i64 = block_on(
                    sqlx::query_scalar("PRAGMA user_version").fetch_one(database.connection()?),
                )
                .unwrap_or(0);
                return Err(io::Error::other(format!(
                    "its schema (user_version {version}) has no {table}.{column}; upgrade threadmend"
                )));
            }
        }
        database.has_packed_events = events.iter().any(|column| column == "event_zstd");
        database.has_generations = database
            .columns("transcript_rewrite_watermarks")?
            .iter()
            .any(|column| column == "generation");
        if !database
            .columns("session_transcript_cold_archives")?
            .is_empty()
        {
            let rows = database.rows("SELECT session_id, coalesce(archive_name, '') FROM session_transcript_cold_archives")?;
            database.cold = rows.into_iter().collect();
        }
        Ok(Some(database))
    }

    fn connection(&mut self) -> io::Result<&mut SqliteConnection> {
        self.connection
            .as_mut()
            .ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    fn columns(&mut self, table: &str) -> io::Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT name FROM pragma_table_info(?)").bind(table);
        block_on(query.fetch_all(self.connection()?)).map_err(io::Error::other)
    }

    fn rows<T: for<'r> sqlx::FromRow<'r, sqlx::sqlite::SqliteRow> + Send + Unpin>(
        &mut self,
        sql: &'static str,
    ) -> io::Result<Vec<T>> {
        block_on(sqlx::query_as(sql).fetch_all(self.connection()?)).map_err(io::Error::other)
    }

    pub fn entries(&mut self) -> io::Result<Vec<RegistryEntry>> {
        let sql = "SELECT session_key, current_session_id, entry_json, CAST(updated_at AS INTEGER) FROM session_nodes
                   WHERE current_session_id IS NOT NULL";
        let entry = |(key, id, json, updated_at): (String, String, Option<String>, Option<i64>)| {
            let entry = RegistryEntry::new(
                &key,
                &id,
                &serde_json::from_str(&json.unwrap_or_default()).unwrap_or_default(),
            );
            RegistryEntry {
                updated_at: updated_at.unwrap_or(entry.updated_at),
                ..entry
            }
        };
        Ok(self.rows(sql)?.into_iter().map(entry).collect())
    }

    pub fn windows(&mut self) -> io::Result<Vec<EventWindow>> {
        let rows = self.rows(
            "SELECT session_id, session_key, previous_session_id FROM session_windows WHERE session_key IS NOT NULL",
        )?;
        Ok(rows
            .into_iter()
            .map(|(session_id, key, previous)| EventWindow {
                session_id,
                key,
                previous,
            })
            .collect())
    }

    /// Each session id that has events, with a stamp that moves when they do.
    pub fn stamps(&mut self) -> io::Result<Vec<(String, Stamp)>> {
        let sql = if self.has_generations {
            "SELECT e.session_id, count(*), max(seq), coalesce(sum(octet_length(event_json)), 0),
                    (SELECT CAST(generation AS TEXT) FROM transcript_rewrite_watermarks w WHERE w.session_id = e.session_id)
             FROM transcript_events e GROUP BY e.session_id"
        } else {
            "SELECT session_id, count(*), max(seq), coalesce(sum(octet_length(event_json)), 0), NULL
             FROM transcript_events GROUP BY session_id"
        };
        let stamp =
            |(id, count, last, bytes, generation): (String, i64, i64, i64, Option<String>)| {
                let inode = short_hash(format!("{count} {last} {generation:?}").as_bytes());
                (
                    id,
                    Stamp {
                        len: bytes.unsigned_abs(),
                        inode,
                        changed: 0,
                    },
                )
            };
        let mut stamps: HashMap<String, Stamp> = self.rows(sql)?.into_iter().map(stamp).collect();
        for (session_id, name) in &self.cold {
            stamps.entry(session_id.clone()).or_default().inode ^= short_hash(name.as_bytes());
        }
        Ok(stamps.into_iter().collect())
    }

    /// A session's first event, if it has any. It is null if that is in cold storage.
    pub fn header(&mut self, session_id: &str) -> Option<serde_json::Value> {
        let mut header = self
            .cold
            .contains_key(session_id)
            .then(serde_json::Value::default);
        let read = |line: &[u8]| header = Some(serde_json::from_slice(line).unwrap_or_default());
        self.events(BodyBuilder::default(), session_id, 1)
            .ok()?
            .for_each_line(read)
            .ok()?;
        header
    }

    /// A session's events as JSONL, one line each.
    pub fn body(&mut self, session_id: &str) -> io::Result<Body> {
        let older = match self.cold.get(session_id).cloned() {
            Some(name) => {
                let embedded = self.embedded_archive(session_id)?;
                cold::read(&self.cold_folder, &name, embedded)?
            }
            None => BodyBuilder::default(),
        };
        self.events(older, session_id, u32::MAX)
    }

    fn embedded_archive(&mut self, session_id: &str) -> io::Result<Option<Vec<u8>>> {
        if !self
            .columns("session_transcript_cold_archives")?
            .iter()
            .any(|column| column == "archive_blob")
        {
            return Ok(None);
        }
        let query = sqlx::query_scalar(
            "SELECT archive_blob FROM session_transcript_cold_archives WHERE session_id = ?",
        )
        .bind(session_id);
        block_on(query.fetch_one(self.connection()?)).map_err(io::Error::other)
    }

    /// Adds them to `body`.
    fn events(
        &mut self,
        mut body: BodyBuilder,
        session_id: &str,
        most_events: u32,
    ) -> io::Result<Body> {
        let sql = if self.has_packed_events {
            "SELECT CAST(event_json AS BLOB), event_zstd FROM transcript_events WHERE session_id = ? ORDER BY seq LIMIT ?"
        } else {
            "SELECT CAST(event_json AS BLOB), NULL FROM transcript_events WHERE session_id = ? ORDER BY seq LIMIT ?"
        };
        let query = sqlx::query_as::<_, (Option<Vec<u8>>, Option<Vec<u8>>)>(sql)
            .bind(session_id)
            .bind(most_events);
        let mut events = query.fetch(self.connection()?);
        let mut total = 0;
        while let Some((plain, packed)) = block_on(events.try_next()).map_err(io::Error::other)? {
            let mut line = plain
                .or_else(|| unpack(&packed?))
                .unwrap_or_else(|| b"unreadable".into());
            total += line.len() as u64;
            if total > MAX_UNPACKED_BYTES {
                return Err(io::Error::other("it unpacks to more than 2 GiB"));
            }
            line.iter_mut()
                .filter(|byte| **byte == b'\n')
                .for_each(|byte| *byte = b' ');
            line.push(b'\n');
            body.push(&line)?;
        }
        body.finish()
    }
}

fn is_in_wal_mode(path: &Path) -> io::Result<bool> {
    const WRITE_VERSION_AT: usize = 18;
    let mut header = Vec::new();
    std::fs::File::open(path)?
        .take(100)
        .read_to_end(&mut header)?;
    Ok(header.get(WRITE_VERSION_AT) == Some(&2))
}

fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    zstd::Decoder::new(packed)
        .ok()?
        .take(MAX_LINE_BYTES as u64 + 1)
        .read_to_end(&mut line)
        .ok()?;
    Some(line)
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            block_on(connection.close()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use sqlx::Executor;

    use super::*;

    #[test]
    fn a_database_with_a_rollback_journal_is_not_taken_to_be_at_rest() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("live.sqlite");
        let mut writer = block_on(
            SqliteConnectOptions::new()
                .filename(&path)
                .create_if_missing(true)
                .connect(),
        )
        .unwrap();
        let schema =
            "CREATE TABLE session_nodes (session_key, current_session_id, entry_json, updated_at);
            CREATE TABLE session_windows (session_id, session_key, previous_session_id);
            CREATE TABLE transcript_events (session_id, seq, event_json);";
        block_on(writer.execute(schema)).unwrap();
        let mut reader = Database::open(&path).unwrap().unwrap();
        assert_eq!(reader.windows().unwrap().len(), 0);
        block_on(writer.execute("INSERT INTO session_windows VALUES ('s', 'key', NULL)")).unwrap();
        assert_eq!(reader.windows().unwrap().len(), 1);
    }
}

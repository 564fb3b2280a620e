//! A transaction that changes files. Nothing of it counts unless it is committed.

use std::io::Read;

use super::{
    connection::{Wire, literal, runtime},
    files::{ChangesQuery, FileTable},
    locks::{DatabaseLock, lock_id},
};
use crate::error::{Error, Result};

const CHUNK_BYTES: usize = 256 << 10;
const HEAD_BYTES: usize = 4096;
/// Shorter than a lock lasts, so that a paused process cannot commit after it has lost its lock.
const ABORTED_AFTER: &str = "4s";

pub struct Writing<'a> {
    files: &'a FileTable,
    changes: ChangesQuery,
    wire: Wire,
}

impl<'a> Writing<'a> {
    /// It is an error if the lock has been lost.
    pub fn begin(files: &'a FileTable, lock: Option<&DatabaseLock>) -> Result<Self> {
        let changes = files.changes_query()?;
        let mut wire = files.server.connect()?;
        let is_lost = lock.map_or("false".into(), |lock| {
            format!(
                "txid_status({}) IS DISTINCT FROM 'in progress'",
                lock.transaction
            )
        });
        let lost = wire.run(format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL idle_in_transaction_session_timeout = '{ABORTED_AFTER}';
             SELECT WHERE {is_lost}"
        ))?;
        if !lost.is_empty() {
            return Err(overtaken());
        }
        Ok(Self {
            files,
            changes,
            wire,
        })
    }

    /// Adds a file, in place of any of that name. It gives the edition.
    pub fn put(&mut self, name: &str, content: &mut dyn Read) -> Result<i64> {
        let edition = (uuid::Uuid::new_v4().as_u64_pair().1 >> 1).cast_signed();
        self.wire.run(format!(
            "{}; INSERT INTO threadmend_files (edition, name) VALUES ({edition}, {})",
            removal(name),
            literal(name)
        ))?;
        let (mut len, mut chunk) = (0, Vec::new());
        loop {
            chunk.clear();
            let read = content.take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
            if read.map_err(|error| Error::io("copy", name.as_ref(), error))? == 0 {
                return Ok(edition);
            }
            // Each process keeps the heads in memory, and a download's is of no use.
            let head = head_of(&chunk).filter(|_| len == 0 && !name.starts_with("files/"));
            self.add_chunk(edition, len, &chunk, head)?;
            len += chunk.len() as u64;
        }
    }

    /// It is an error unless the file has exactly `len` bytes.
    pub fn append(&mut self, edition: i64, mut len: u64, bytes: &[u8]) -> Result<()> {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.add_chunk(edition, len, chunk, None)?;
            len += chunk.len() as u64;
        }
        Ok(())
    }

    fn add_chunk(
        &mut self,
        edition: i64,
        start: u64,
        chunk: &[u8],
        head: Option<&[u8]>,
    ) -> Result<()> {
        let query = sqlx::query_scalar("SELECT threadmend_add_chunk($1, $2, $3, $4)")
            .persistent(false)
            .bind(edition)
            .bind(start.cast_signed())
            .bind(chunk)
            .bind(head);
        let add = async |connection: &mut _| query.fetch_one(connection).await;
        let is_added: bool = runtime()?.block_on(self.wire.exchange(add))?;
        is_added.then_some(()).ok_or_else(overtaken)
    }

    /// Locks the file's row until the commit. False if the file is no longer that edition with that
    /// length.
    pub fn hold_if_unchanged(&mut self, edition: i64, len: u64) -> Result<bool> {
        let sql = format!(
            "SELECT FROM threadmend_files WHERE edition = {edition} AND len = {len} AND name IS NOT NULL FOR UPDATE"
        );
        Ok(!self.wire.run(sql)?.is_empty())
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (literal(from), literal(to));
        let sql = format!(
            "UPDATE threadmend_files SET name = {to}, changed = DEFAULT WHERE name = {from} RETURNING 1"
        );
        if self.wire.run(sql)?.is_empty() {
            Err(overtaken())
        } else {
            Ok(())
        }
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.wire.run(removal(name)).map(drop)
    }

    /// Afterwards the listing has the changes.
    pub fn commit(self) -> Result<()> {
        let rows = self.wire.finish(format!("COMMIT; {}", self.changes.sql))?;
        self.files.take_in(&self.changes, &rows).map(drop)
    }
}

/// The statements that remove a file. The advisory lock makes two writers of one name take turns,
/// also while there is no row to lock.
fn removal(name: &str) -> String {
    format!(
        "SELECT pg_advisory_xact_lock({});
         WITH gone AS (
             UPDATE threadmend_files SET name = NULL, head = NULL, written_at = DEFAULT, changed = DEFAULT
             WHERE name = {} RETURNING edition)
         DELETE FROM threadmend_chunks WHERE edition = (SELECT edition FROM gone)",
        lock_id(&format!("writing {name}")),
        literal(name)
    )
}

/// The first line, if it is short.
fn head_of(chunk: &[u8]) -> Option<&[u8]> {
    chunk
        .split_inclusive(|&byte| byte == b'\n')
        .next()
        .filter(|line| line.len() <= HEAD_BYTES)
}

fn overtaken() -> Error {
    Error::internal(
        "this process has lost its lock in the database, so nothing was written; call again",
    )
}

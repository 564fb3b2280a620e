//! Keeps this process's listing in step with the database, and reads the files' bytes.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use sqlx::postgres::PgRow;
use tokio::sync::watch;

use super::{
    connection::{DatabaseServer, DatabaseUrl, column, runtime},
    listing::{DatabaseSnapshot, FileListing, FileRow},
    mirrors::Mirrors,
    roster, schema,
};
use crate::{
    core::time::Millis,
    error::{Error, Result},
    roster::Assignments,
};

/// Calls and locks always catch up. Any other reader does so once the listing is this old.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// The rows of removed files stay for a day. A process that has not caught up for half of that
/// could miss a removal, so it reads the whole listing again.
const RELOAD_AFTER: Millis = 12 * 3_600_000;

pub struct FileTable {
    pub server: DatabaseServer,
    pub mirrors: Mirrors,
    pub assignments: watch::Sender<Arc<Assignments>>,
    known: RwLock<KnownFiles>,
    /// One caller at a time reads the whole listing.
    reloading: Mutex<()>,
}

#[derive(Default)]
struct KnownFiles {
    listing: FileListing,
    as_of: Option<LastLook>,
}

#[derive(Clone)]
struct LastLook {
    snapshot: DatabaseSnapshot,
    database_time: Millis,
    at: Instant,
}

/// The answer to the query for changes.
struct Changes {
    look: LastLook,
    roster: i64,
    files: Vec<(i64, Option<FileRow>)>,
}

/// The query for what has changed. It can be sent behind other statements, to save a round trip.
pub struct ChangesQuery {
    pub sql: String,
    since: LastLook,
}

impl FileTable {
    pub fn new(url: &DatabaseUrl) -> Self {
        Self {
            server: DatabaseServer::new(url),
            mirrors: Mirrors::default(),
            assignments: watch::Sender::default(),
            known: RwLock::default(),
            reloading: Mutex::default(),
        }
    }

    pub fn listing(&self) -> Result<MappedRwLockReadGuard<'_, FileListing>> {
        let is_fresh = self
            .known
            .read()
            .as_of
            .as_ref()
            .is_some_and(|look| look.at.elapsed() < STALE_AFTER);
        if !is_fresh {
            self.catch_up()?;
        }
        Ok(RwLockReadGuard::map(self.known.read(), |known| {
            &known.listing
        }))
    }

    pub fn find(&self, name: &str) -> Result<Option<FileRow>> {
        Ok(self.listing()?.get(name).cloned())
    }

    pub fn catch_up(&self) -> Result<()> {
        let query = self.changes_query()?;
        let rows = self.server.run(query.sql.clone())?;
        self.take_in(&query, &rows).map(drop)
    }

    /// The first use also migrates the database.
    pub fn changes_query(&self) -> Result<ChangesQuery> {
        let known = self.known.read().as_of.clone();
        let since = known.map_or_else(|| self.reload(None), Ok)?;
        let DatabaseSnapshot {
            first_unseen,
            running,
            ..
        } = &since.snapshot;
        let sql =
            format!("SELECT * FROM threadmend_changes({first_unseen}, ARRAY{running:?}::bigint[])");
        Ok(ChangesQuery { sql, since })
    }

    /// Applies the answer to `query` to the listing, and gives the database's time.
    pub fn take_in(&self, query: &ChangesQuery, rows: &[PgRow]) -> Result<Millis> {
        let Changes {
            look,
            roster,
            files,
        } = self.parse(rows)?;
        let time = look.database_time;
        let is_continuous = look.snapshot.server_life == query.since.snapshot.server_life
            && time - query.since.database_time < RELOAD_AFTER;
        if !is_continuous {
            return self
                .reload(Some(&query.since))
                .and_then(|_| self.catch_up())
                .map(|()| time);
        }
        let mut known = self.known.write();
        // Another thread may have taken in a later answer, which has all of this one.
        let is_overtaken = |known: &LastLook| {
            known.snapshot.server_life != look.snapshot.server_life
                || look.snapshot.is_before(&known.snapshot)
        };
        if !known.as_of.as_ref().is_some_and(is_overtaken) {
            let removed = files.iter().filter(|(_, file)| file.is_none());
            removed.for_each(|&(edition, _)| self.mirrors.forget(edition));
            known.listing.apply(files);
            known.as_of = Some(look);
        }
        drop(known);
        if roster > self.assignments.borrow().number {
            roster::load(self, roster::RosterAccept::IfNewer)?;
        }
        Ok(time)
    }

    /// Reads the whole listing, unless another thread has done so since the `outdated` look.
    fn reload(&self, outdated: Option<&LastLook>) -> Result<LastLook> {
        let _only_one = self.reloading.lock();
        let is_newer = |known: &LastLook| {
            outdated.is_none_or(|outdated| {
                outdated.snapshot.server_life != known.snapshot.server_life
                    || known.database_time - outdated.database_time >= RELOAD_AFTER
            })
        };
        if let Some(look) = self.known.read().as_of.clone().filter(is_newer) {
            return Ok(look);
        }
        schema::migrate(&self.server)?;
        let whole_listing = "SELECT * FROM threadmend_changes(NULL, NULL)";
        let Changes { look, files, .. } = self.parse(&self.server.run(whole_listing.into())?)?;
        roster::load(self, roster::RosterAccept::Always)?;
        let mut known = self.known.write();
        self.mirrors.clear();
        known.listing.clear();
        known.listing.apply(files);
        Ok(known.as_of.insert(look).clone())
    }

    fn parse(&self, rows: &[PgRow]) -> Result<Changes> {
        let damaged = || {
            Error::internal(format!(
                "the table threadmend_store in {} is damaged; restore a backup",
                self.server.url
            ))
        };
        let first = rows.first().ok_or_else(damaged)?;
        schema::check(&self.server, column(first, "schema")?)?;
        let snapshot = DatabaseSnapshot::parse(column(first, "life")?, column(first, "snapshot")?)
            .ok_or_else(damaged)?;
        let mut files = Vec::with_capacity(rows.len());
        for row in rows {
            let Some(edition) = column(row, "edition")? else {
                continue;
            };
            let (len, written_micros) = (
                column::<i64>(row, "len")?.cast_unsigned(),
                column(row, "written")?,
            );
            let head = column::<Option<Vec<u8>>>(row, "head")?.map(Arc::from);
            let file = |name: &str| FileRow {
                name: name.into(),
                edition,
                head,
                len,
                written_micros,
            };
            files.push((edition, column::<Option<&str>>(row, "name")?.map(file)));
        }
        let look = LastLook {
            snapshot,
            database_time: column(first, "now")?,
            at: Instant::now(),
        };
        Ok(Changes {
            look,
            roster: column(first, "roster")?,
            files,
        })
    }

    /// The whole of each of these files, by its edition. One that has been removed is left out.
    pub fn read_all(&self, editions: &[i64]) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = "SELECT edition, string_agg(bytes, '' ORDER BY start) FROM threadmend_chunks
                   WHERE edition = ANY($1) GROUP BY edition";
        // With a bound value the rows come as bytes, and not in hexadecimal.
        let query = sqlx::query_as(sql).persistent(false).bind(editions);
        let read = async |connection: &mut _| query.fetch_all(connection).await;
        let mut wire = self.server.connect()?;
        // A pooler keeps the statement from its parsing to its run only within a transaction.
        wire.run("BEGIN".into())?;
        let files = runtime()?.block_on(wire.exchange(read))?;
        wire.finish("ROLLBACK".into()).map(|_| files)
    }

    /// The chunks that begin within `most` bytes of `from`, which is where one begins. It is
    /// `NotFound` if the file has been removed or replaced since it was listed.
    pub fn read(&self, file: &FileRow, from: u64, most: u64) -> io::Result<Vec<u8>> {
        if let Some(whole) = file
            .head
            .as_deref()
            .filter(|head| from == 0 && head.len() as u64 == file.len)
        {
            return Ok(whole.to_vec());
        }
        let (edition, until) = (file.edition, file.len.min(from.saturating_add(most)));
        let sql = format!(
            "SELECT string_agg(bytes, '' ORDER BY start) AS bytes FROM threadmend_chunks
             WHERE edition = {edition} AND start >= {from} AND start < {until}"
        );
        let read = || {
            self.server
                .run(sql)?
                .first()
                .map_or(Ok(None), |row| column(row, "bytes"))
        };
        if let Some(bytes) = read().map_err(io::Error::other)? {
            return Ok(bytes);
        }
        self.catch_up().map_err(io::Error::other)?;
        match self
            .listing()
            .map_err(io::Error::other)?
            .of_edition(edition)
        {
            Some(_) => Err(io::Error::other(
                "some of its chunks are missing; restore a backup",
            )),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

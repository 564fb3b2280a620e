//! The shelf, as files in the database.

use std::{
    io::{self, Cursor, Read},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use super::{
    connection::PoolUse, files::FileTable, listing::FileRow, locks::DatabaseLock, writing::Writing,
};
use crate::{
    disk::{self, Stamp},
    error::{Error, IoContext, Result},
    shelf::{ItemLock, Shelf},
};

const LONGEST_LOCK_WAIT: Duration = Duration::from_mins(10);
/// Even `try_lock` waits this long, because a holder's transaction ends a moment after its lock is
/// dropped.
const SHORTEST_LOCK_WAIT: Duration = Duration::from_millis(50);

pub struct PostgresShelf {
    files: Arc<FileTable>,
    /// With a lock, each write fails once that is lost.
    lock: Option<DatabaseLock>,
}

impl PostgresShelf {
    pub fn new(files: Arc<FileTable>) -> Self {
        Self { files, lock: None }
    }

    fn holding(&self, lock: DatabaseLock) -> ItemLock {
        Box::new(Self {
            files: self.files.clone(),
            lock: Some(lock),
        })
    }
}

pub fn path_of(name: &str) -> PathBuf {
    format!("postgres:{name}").into()
}

impl Shelf for PostgresShelf {
    fn path_of(&self, name: &str) -> PathBuf {
        path_of(name)
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let reader = |file| ChunkReader {
            files: self.files.clone(),
            file,
            fetched: 0,
            chunks: Cursor::default(),
        };
        Ok(self
            .files
            .find(name)?
            .map(|file| Box::new(reader(file)) as _))
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        // If another process replaces the item meanwhile, the read fails and brings the listing up
        // to date, so the next round opens the new one.
        while let Some(mut reader) = self.open(name)? {
            let mut bytes = Vec::new();
            if disk::if_present(reader.read_to_end(&mut bytes))
                .cannot("read", &path_of(name))?
                .is_some()
            {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    fn stamp(&self, name: &str) -> Result<Option<Stamp>> {
        Ok(self.files.listing()?.get(name).map(FileRow::stamp))
    }

    fn put_from(&self, name: &str, content: &mut dyn Read) -> Result<()> {
        let mut writing = Writing::begin(&self.files, self.lock.as_ref())?;
        writing.put(name, content)?;
        writing.commit()
    }

    fn remove(&self, name: &str) -> Result<()> {
        let mut writing = Writing::begin(&self.files, self.lock.as_ref())?;
        writing.remove(name)?;
        writing.commit()
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let (listing, start) = (self.files.listing()?, format!("{folder}/"));
        let names = listing.starting_with(&start).map(|(name, _)| name);
        Ok(names
            .filter(|name| !name.contains('/'))
            .map(str::to_owned)
            .collect())
    }

    fn lock(&self, name: &str) -> Result<ItemLock> {
        let lock = DatabaseLock::take(&self.files, name, PoolUse::OtherLocks, LONGEST_LOCK_WAIT)?;
        let stuck = || {
            Error::internal(format!(
                "another process keeps the lock {name}; end it if it is stuck"
            ))
        };
        let lock = lock.ok_or_else(stuck)?;
        if self.stamp(name)?.is_none() {
            self.put(name, b"")?;
        }
        Ok(self.holding(lock))
    }

    fn try_lock(&self, name: &str) -> Result<Option<ItemLock>> {
        let lock = DatabaseLock::take(&self.files, name, PoolUse::OtherLocks, SHORTEST_LOCK_WAIT)?;
        Ok(lock
            .zip(self.stamp(name)?)
            .map(|(lock, _)| self.holding(lock)))
    }
}

struct ChunkReader {
    files: Arc<FileTable>,
    file: FileRow,
    fetched: u64,
    chunks: Cursor<Vec<u8>>,
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const MOST_AT_ONCE: u64 = 4 << 20;
        let is_used_up = self.chunks.position() == self.chunks.get_ref().len() as u64;
        if is_used_up && self.fetched < self.file.len {
            // Many readers want only the start, so the steps grow.
            let bytes = self.files.read(
                &self.file,
                self.fetched,
                (self.fetched * 4).clamp(1, MOST_AT_ONCE),
            )?;
            self.fetched += bytes.len() as u64;
            self.chunks = Cursor::new(bytes);
        }
        self.chunks.read(buffer)
    }
}

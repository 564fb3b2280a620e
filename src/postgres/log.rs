//! One agent's transcripts, as files in the database.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    connection::PoolUse,
    files::FileTable,
    listing::{FileRow, Naming},
    locks::DatabaseLock,
    shelf::{self, PostgresShelf},
    writing::Writing,
};
use crate::{
    core::{SessionKey, ThreadRef, time::Millis},
    disk::{self, Stamp},
    error::{Error, IoContext, Result},
    shelf::Shelf,
    transcript::{
        Archival, Catalog, FileName, KeyLock, LOCK_COUNT, Leases, Log, LogListing, OpenTranscript,
        SessionFile, first_line_in, is_packed, lock_number, memo_name,
    },
};

pub struct PostgresLog {
    files: Arc<FileTable>,
    /// How the names of its files begin.
    prefix: String,
    work_folder: PathBuf,
    leases: Leases,
    catalog: Mutex<FollowedCatalog>,
}

#[derive(Default)]
struct FollowedCatalog {
    catalog: Catalog,
    /// How much of the listing's journal it has. None before it is first built.
    position: Option<u64>,
}

fn listing_of(name: &str, file: &FileRow) -> LogListing {
    LogListing {
        name: name.to_owned(),
        stamp: file.stamp(),
        written_at: file.written_at(),
    }
}

impl PostgresLog {
    pub fn new(files: Arc<FileTable>, agent: &str, data_dir: &Path) -> Self {
        let work_folder = data_dir.join("cache/work").join(agent);
        Self {
            files,
            prefix: format!("agents/{agent}/sessions/"),
            leases: Leases::among_processes(work_folder.join("readers")),
            work_folder,
            catalog: Mutex::default(),
        }
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The file's name in this log, if it is one of its transcripts.
    fn transcript_name<'a>(&self, file: &'a FileRow) -> Option<&'a str> {
        file.name
            .strip_prefix(&self.prefix)
            .filter(|name| FileName::parse(name).is_some())
    }

    fn first_line(&self, file: &FileRow) -> io::Result<String> {
        let path = Path::new(&*file.name);
        match &file.head {
            Some(head) if !is_packed(path) => first_line_in(io::Cursor::new(head.clone()), path),
            _ => first_line_in(
                self.files.mirrors.open(&self.files, file)?.bytes_from(0),
                path,
            ),
        }
    }

    fn update(&self, followed: &mut FollowedCatalog) -> Result<()> {
        let listing = self.files.listing()?;
        let (namings, end) = (
            followed
                .position
                .and_then(|position| listing.namings_since(position)),
            listing.journal_end,
        );
        drop(listing);
        let follow = |naming: Naming| {
            let (Naming::Given(file) | Naming::Taken(file)) = &naming;
            let Some(name) = self.transcript_name(file) else {
                return true;
            };
            let Ok(line) = self.first_line(file) else {
                return false;
            };
            match naming {
                Naming::Given(_) => followed.catalog.note_added(name, file.stamp().inode, &line),
                Naming::Taken(_) => followed.catalog.note_removed(name, &line),
            }
        };
        followed.position = Some(
            match namings.map(|namings| namings.into_iter().all(follow)) {
                Some(true) => end,
                _ => self.rebuild(&mut followed.catalog)?,
            },
        );
        Ok(())
    }

    /// Gives how much of the journal the catalog then has.
    fn rebuild(&self, catalog: &mut Catalog) -> Result<u64> {
        let listing = self.files.listing()?;
        let transcripts = listing
            .starting_with(&self.prefix)
            .filter(|(name, _)| FileName::parse(name).is_some());
        let files: HashMap<String, FileRow> = transcripts
            .map(|(name, file)| (name.to_owned(), file.clone()))
            .collect();
        let end = listing.journal_end;
        drop(listing);
        let names = files
            .iter()
            .map(|(name, file)| (name.clone(), file.stamp().inode))
            .collect();
        catalog.rebuild(self, names, |name| self.first_line(&files[name]))?;
        Ok(end)
    }

    /// The file of that name, or the archive that it has become.
    fn find_even_if_archived(&self, name: &str) -> Result<Option<FileRow>> {
        let (listing, name) = (self.files.listing()?, self.full_name(name));
        let mut named = listing.starting_with(&name).map(|(_, file)| file);
        Ok(named
            .find(|file| self.transcript_name(file).is_some())
            .cloned())
    }

    fn lock_number(&self, number: usize, wait: Duration) -> Result<Option<DatabaseLock>> {
        DatabaseLock::take(
            &self.files,
            &format!("{}lock {number}", self.prefix),
            PoolUse::KeyLocks,
            wait,
        )
    }
}

impl Log for PostgresLog {
    fn path_of(&self, name: &str) -> PathBuf {
        shelf::path_of(&self.full_name(name))
    }

    fn catalog(&self, look: &mut dyn FnMut(&Catalog)) -> Result<()> {
        let mut followed = self.catalog.lock();
        self.update(&mut followed)?;
        look(&followed.catalog);
        Ok(())
    }

    fn list(&self) -> Result<Vec<LogListing>> {
        let listing = self.files.listing()?;
        let transcripts = listing
            .starting_with(&self.prefix)
            .filter(|(name, _)| FileName::parse(name).is_some());
        Ok(transcripts
            .map(|(name, file)| listing_of(name, file))
            .collect())
    }

    fn find(&self, name: &str) -> Result<Option<LogListing>> {
        Ok(self
            .files
            .listing()?
            .get(&self.full_name(name))
            .map(|file| listing_of(name, file)))
    }

    fn open(&self, name: &str) -> io::Result<OpenTranscript> {
        // If an erasure replaces the file meanwhile, the read fails and brings the listing up to
        // date, so the next round opens the new one.
        while let Some(file) = self.find_even_if_archived(name).map_err(io::Error::other)? {
            if let Some(opened) = disk::if_present(self.files.mirrors.open(&self.files, &file))? {
                return Ok(opened);
            }
        }
        Err(io::ErrorKind::NotFound.into())
    }

    fn prefetch(&self, names: &[&str]) -> Result<()> {
        let listing = self.files.listing()?;
        let file = |name: &&str| listing.get(&self.full_name(name)).cloned();
        let wanted: Vec<FileRow> = names.iter().filter_map(file).collect();
        drop(listing);
        self.files.mirrors.prefetch(&self.files, &wanted)
    }

    fn lock(&self, key: &SessionKey, wait: Duration) -> Result<Option<Box<dyn KeyLock + '_>>> {
        let lock = self.lock_number(lock_number(key), wait)?;
        Ok(lock.map(|lock| {
            Box::new(PostgresKeyLock {
                log: self,
                lock,
                memo: memo_name(key),
            }) as _
        }))
    }

    fn wait_for_writers(&self, wait: Duration) -> Result<()> {
        let stuck =
            || Error::internal("another process keeps a session locked; end it if it is stuck");
        (0..LOCK_COUNT)
            .try_for_each(|number| self.lock_number(number, wait)?.map(drop).ok_or_else(stuck))
    }

    fn leases(&self) -> &Leases {
        &self.leases
    }

    fn work_folder(&self) -> PathBuf {
        self.work_folder.clone()
    }

    fn outside_changes(&self, _: Option<&ThreadRef>) -> Result<u64> {
        Ok(self.files.listing()?.reloads)
    }

    fn examine(&self) -> Result<Vec<String>> {
        let mut writing = Writing::begin(&self.files, None)?;
        writing.put("cache/probe", &mut io::empty())?;
        let unsafe_settings = "SELECT FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'";
        drop(writing);
        let is_unsafe = !self.files.server.run(unsafe_settings.into())?.is_empty();
        let advice = "a crash of the database can lose confirmed turns; turn fsync and synchronous_commit on";
        Ok(Vec::from_iter(is_unsafe.then(|| advice.to_owned())))
    }
}

struct PostgresKeyLock<'a> {
    log: &'a PostgresLog,
    lock: DatabaseLock,
    memo: String,
}

impl PostgresKeyLock<'_> {
    fn write<T>(&self, change: impl FnOnce(&mut Writing) -> Result<T>) -> Result<T> {
        let mut writing = Writing::begin(&self.log.files, Some(&self.lock))?;
        let outcome = change(&mut writing)?;
        writing.commit().map(|()| outcome)
    }

    fn rename(&self, writing: &mut Writing, file: &SessionFile, archival: Archival) -> Result<()> {
        writing.rename(
            &self.log.full_name(&file.name),
            &self.log.full_name(&archival.rename(&file.name)),
        )
    }

    fn open(&self, name: &str) -> Result<OpenTranscript> {
        self.log.open(name).cannot("read", &self.log.path_of(name))
    }
}

impl KeyLock for PostgresKeyLock<'_> {
    fn append(&self, name: &str, known: Stamp, end: u64, bytes: &[u8]) -> Result<OpenTranscript> {
        let edition = known.inode.cast_signed();
        if known.len > end {
            // Only an import brings a torn end. A file in the database cannot be shortened, so it
            // is written anew.
            let mut content = self.open(name)?.bytes_from(0).take(end).chain(bytes);
            self.write(|writing| writing.put(&self.log.full_name(name), &mut content))?;
        } else if !bytes.is_empty() {
            self.write(|writing| writing.append(edition, end, bytes))?;
            self.log.files.mirrors.note_write(edition, end, bytes);
        }
        self.open(name)
    }

    fn create(
        &self,
        file: Arc<SessionFile>,
        bytes: &[u8],
        succeeds: Option<(&SessionFile, Archival)>,
    ) -> Result<OpenTranscript> {
        let edition = self.write(|writing| {
            succeeds.map_or(Ok(()), |(old, archival)| {
                self.rename(writing, old, archival)
            })?;
            writing.put(&self.log.full_name(&file.name), &mut &*bytes)
        })?;
        self.log.files.mirrors.note_write(edition, 0, bytes);
        self.open(&file.name)
    }

    fn archive(&self, file: &SessionFile, archival: Archival) -> Result<()> {
        self.write(|writing| self.rename(writing, file, archival))
    }

    fn remove(&self, files: &[Arc<SessionFile>]) -> Result<()> {
        self.write(|writing| {
            files
                .iter()
                .try_for_each(|file| writing.remove(&self.log.full_name(&file.name)))
        })
    }

    fn replace(&self, name: &str, known: Stamp, draft: &Path) -> Result<bool> {
        let mut content = File::open(draft).cannot("open", draft)?;
        let is_replaced = self.write(|writing| {
            let is_unchanged = writing.hold_if_unchanged(known.inode.cast_signed(), known.len)?;
            if is_unchanged {
                writing.put(&self.log.full_name(name), &mut content)?;
            }
            Ok(is_unchanged)
        })?;
        disk::remove(draft).map(|()| is_replaced)
    }

    fn memo(&self) -> Result<Option<Vec<u8>>> {
        PostgresShelf::new(self.log.files.clone()).get(&self.memo)
    }

    fn set_memo(&self, memo: Option<&[u8]>) -> Result<()> {
        self.write(|writing| match memo {
            Some(mut memo) => writing.put(&self.memo, &mut memo).map(drop),
            None => writing.remove(&self.memo),
        })
    }

    fn now(&self) -> Millis {
        self.lock.now()
    }
}

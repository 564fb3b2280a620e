//! The store as files in a data folder.
//!
//! Writers take locks in one order: a key's, then the downloads', then the folder's.

mod catalog;
mod locks;
mod overwrites;
mod writer;

use std::{
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    Catalog, FileName, KeyLock, Leases, Log, LogListing, OpenTranscript, Storage,
    lines::open_even_if_archived,
};
use crate::{
    blocking::map_on_threads,
    board::{Board, MemoryBoard},
    core::{SessionKey, ThreadRef, is_plain_name, time},
    disk::{self, Stamp},
    error::{Error, IoContext, Result},
    roster::Roster,
    shelf::{FolderShelf, Shelf},
};
use catalog::CachedCatalog;
use overwrites::Overwrites;
use writer::FolderLock;

pub struct DataFolder {
    path: PathBuf,
}

impl DataFolder {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
        }
    }
}

impl Storage for DataFolder {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn catch_up(&self) -> Result<()> {
        Ok(())
    }
    fn agents(&self) -> Result<Vec<String>> {
        let mut entries = disk::entries(&self.path.join("agents"))?;
        entries.retain(|(name, entry)| is_plain_name(name) && entry.path().is_dir());
        Ok(entries.into_iter().map(|(name, _)| name).collect())
    }

    fn log(&self, agent: &str) -> Box<dyn Log> {
        let agent_folder = self.path.join("agents").join(agent);
        Box::new(FolderLog {
            data_dir: self.path.clone(),
            folder: agent_folder.join("sessions"),
            leases: Leases::among_processes(agent_folder.join("locks/readers")),
            locks: agent_folder.join("locks"),
            catalog: Mutex::default(),
            overwrites: Overwrites::default(),
        })
    }

    fn shelf(&self) -> Arc<dyn Shelf> {
        Arc::new(FolderShelf::new(&self.path))
    }

    fn board(&self) -> Box<dyn Board> {
        Box::<MemoryBoard>::default()
    }

    fn roster(&self) -> Option<Arc<dyn Roster>> {
        None
    }

    fn lasting_copies(&self) -> Option<&'static str> {
        None
    }
}

struct FolderLog {
    data_dir: PathBuf,
    folder: PathBuf,
    /// The folder of lock files and drafts.
    locks: PathBuf,
    leases: Leases,
    catalog: Mutex<CachedCatalog>,
    overwrites: Overwrites,
}

fn listing(name: String, metadata: &std::fs::Metadata) -> io::Result<LogListing> {
    Ok(LogListing {
        name,
        stamp: Stamp::from(metadata),
        written_at: time::of_system(metadata.modified()?),
    })
}

impl Log for FolderLog {
    fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn catalog(&self, look: &mut dyn FnMut(&Catalog)) -> Result<()> {
        self.with_catalog(|cached| look(&cached.catalog))
    }

    fn list(&self) -> Result<Vec<LogListing>> {
        let _no_renames = self.hold_still()?;
        let list = |(name, entry): &(String, std::fs::DirEntry)| {
            let listed = entry
                .metadata()
                .and_then(|metadata| listing(name.clone(), &metadata));
            listed.map_err(|error| Error::io("read", &entry.path(), error))
        };
        map_on_threads(&self.transcript_entries()?, 256, list)
            .into_iter()
            .collect()
    }

    fn find(&self, name: &str) -> Result<Option<LogListing>> {
        let path = self.path_of(name);
        let metadata = disk::if_present(path.symlink_metadata()).cannot("read", &path)?;
        let file = metadata.filter(std::fs::Metadata::is_file);
        file.map(|metadata| listing(name.to_owned(), &metadata))
            .transpose()
            .cannot("read", &path)
    }

    fn open(&self, name: &str) -> io::Result<OpenTranscript> {
        OpenTranscript::of_file(open_even_if_archived(&self.path_of(name))?)
    }

    fn lock(&self, key: &SessionKey, wait: Duration) -> Result<Option<Box<dyn KeyLock + '_>>> {
        let path = locks::of_key(&self.locks, key);
        let lock = locks::lock_within(&path, wait)?;
        Ok(lock.map(|lock| Box::new(FolderLock::new(self, key, lock, &path)) as Box<dyn KeyLock>))
    }

    fn wait_for_writers(&self, wait: Duration) -> Result<()> {
        for path in locks::all(&self.locks).filter(|path| path.exists()) {
            let stuck = || {
                Error::internal(format!(
                    "another process keeps the lock {}; end it if it is stuck",
                    path.display()
                ))
            };
            let _lock = locks::lock_within(&path, wait)?.ok_or_else(stuck)?;
            disk::remove(&writer::draft_beside(&path))?;
        }
        Ok(())
    }

    fn leases(&self) -> &Leases {
        &self.leases
    }

    fn work_folder(&self) -> PathBuf {
        self.locks.clone()
    }

    fn outside_changes(&self, thread: Option<&ThreadRef>) -> Result<u64> {
        let (rescans, files) = self.with_catalog(|cached| {
            let files = thread
                .into_iter()
                .flat_map(|thread| cached.catalog.files_on(thread));
            (cached.rescans, files.cloned().collect::<Vec<_>>())
        })?;
        for file in files {
            self.overwrites.check(self.find(&file.name)?.as_slice());
        }
        if thread.is_none() {
            self.overwrites.check_all(|| self.list())?;
        }
        Ok(rescans + self.overwrites.count())
    }

    fn examine(&self) -> Result<Vec<String>> {
        let folder = &self.folder;
        disk::probe(folder)?;
        let is_open = folder
            .metadata()
            .cannot("read", folder)?
            .permissions()
            .mode()
            & 0o077
            != 0;
        let advice = format!(
            "others may read the transcripts; run chmod 700 {}",
            folder.display()
        );
        Ok(Vec::from_iter(is_open.then_some(advice)))
    }
}

impl FolderLog {
    /// A link is never followed, since it may lead out of the folder.
    fn transcript_entries(&self) -> Result<Vec<(String, std::fs::DirEntry)>> {
        let mut entries = disk::entries(&self.folder)?;
        let is_link_or_folder =
            |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| !kind.is_file());
        entries
            .retain(|(name, entry)| FileName::parse(name).is_some() && !is_link_or_folder(entry));
        Ok(entries)
    }
}

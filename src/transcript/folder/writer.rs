//! Changes one key's files. Each change is ordered so that a crash leaves what a repeat can finish.

use std::{
    fs::{File, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::FolderLog;
use crate::{
    clock,
    core::{SessionKey, time::Millis},
    disk::{self, Stamp},
    error::{IoContext, Result},
    transcript::{Archival, KeyLock, Log, OpenTranscript, SessionFile, memo_name},
};

pub struct FolderLock<'a> {
    log: &'a FolderLog,
    /// Where a new transcript is written before it gets its name.
    draft: PathBuf,
    memo: PathBuf,
    _lock: File,
}

pub fn draft_beside(lock: &Path) -> PathBuf {
    lock.with_extension("draft")
}

impl<'a> FolderLock<'a> {
    pub(super) fn new(log: &'a FolderLog, key: &SessionKey, lock: File, path: &Path) -> Self {
        Self {
            log,
            draft: draft_beside(path),
            memo: log.data_dir.join(memo_name(key)),
            _lock: lock,
        }
    }
}

impl KeyLock for FolderLock<'_> {
    fn append(&self, name: &str, known: Stamp, end: u64, bytes: &[u8]) -> Result<OpenTranscript> {
        let path = self.log.path_of(name);
        let file = OpenOptions::new()
            .read(true)
            .append(true)
            .open(&path)
            .cannot("open", &path)?;
        if known.len > end {
            disk::truncate(&file, &path, end)?;
        }
        if let Err(error) = disk::write(&file, &path, bytes).and_then(|()| disk::sync(&file, &path))
        {
            // If this fails too, the next writer finds the torn end.
            disk::truncate(&file, &path, end).ok();
            return Err(error);
        }
        let written = OpenTranscript::of_file(file).cannot("read", &path)?;
        self.log
            .overwrites
            .note_own_write(name, known, written.stamp);
        Ok(written)
    }

    fn create(
        &self,
        file: Arc<SessionFile>,
        bytes: &[u8],
        succeeds: Option<(&SessionFile, Archival)>,
    ) -> Result<OpenTranscript> {
        let path = self.log.path_of(&file.name);
        disk::write_file(&self.draft, bytes)?;
        self.log.restructure(|catalog| {
            // The successor comes first. From then on a reset has happened, whatever becomes of the
            // old file's rename.
            disk::rename(&self.draft, &path)?;
            catalog.insert(file);
            succeeds.map_or(Ok(()), |(old, archival)| {
                self.log.archive(catalog, old, archival)
            })
        })?;
        File::open(&path)
            .and_then(OpenTranscript::of_file)
            .cannot("open", &path)
    }

    fn archive(&self, file: &SessionFile, archival: Archival) -> Result<()> {
        self.log
            .restructure(|catalog| self.log.archive(catalog, file, archival))
    }

    fn remove(&self, files: &[Arc<SessionFile>]) -> Result<()> {
        disk::remove(&self.draft)?;
        self.log.restructure(|catalog| {
            for file in files {
                disk::remove(&self.log.path_of(&file.name))?;
            }
            catalog.remove(files);
            disk::sync_folder(&self.log.folder)
        })
    }

    fn replace(&self, name: &str, known: Stamp, draft: &Path) -> Result<bool> {
        let path = self.log.path_of(name);
        let stamp = || {
            path.metadata()
                .map(|metadata| Stamp::from(&metadata))
                .cannot("read", &path)
        };
        if stamp()? != known {
            return Ok(false);
        }
        self.log.restructure(|_| disk::rename(draft, &path))?;
        self.log.overwrites.note_own_write(name, known, stamp()?);
        Ok(true)
    }

    fn memo(&self) -> Result<Option<Vec<u8>>> {
        disk::if_present(std::fs::read(&self.memo)).cannot("read", &self.memo)
    }

    fn set_memo(&self, memo: Option<&[u8]>) -> Result<()> {
        let Some(memo) = memo else {
            return disk::remove(&self.memo);
        };
        disk::create_folder(disk::parent(&self.memo))?;
        let file = disk::private_file().truncate(true).open(&self.memo);
        file.and_then(|mut file| file.write_all(memo))
            .cannot("write", &self.memo)
    }

    fn now(&self) -> Millis {
        clock::uptime()
    }
}

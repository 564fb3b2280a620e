//! Keeps the catalog in step with the folder, whoever changes that.

use std::{
    fs::{self, File},
    os::unix::fs::{DirEntryExt, FileExt},
};

use super::FolderLog;
use crate::{
    disk::{self, Stamp},
    error::{Error, IoContext, Result},
    transcript::{Archival, Catalog, Log, SessionFile, first_line, parse_header},
};

#[derive(Default)]
pub struct CachedCatalog {
    pub catalog: Catalog,
    /// None if the catalog must be read again in any case.
    version: Option<FolderVersion>,
    pub rescans: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct FolderVersion {
    /// A count of threadmend's changes, which a coarse file clock could hide.
    changes: u64,
    /// The folder's own stamp, which shows other programs' changes.
    stamp: Stamp,
}

impl FolderLog {
    /// Looks at the catalog as it is now. It works without the right to write in the folder.
    pub(super) fn with_catalog<T>(&self, look: impl FnOnce(&CachedCatalog) -> T) -> Result<T> {
        let mut cached = self.catalog.lock();
        let lock = self.hold_still()?;
        self.refresh(&mut cached, lock.as_ref())?;
        Ok(look(&cached))
    }

    /// No file is added, renamed or removed until the result is dropped. There is no lock in a
    /// folder that has never been written to.
    pub(super) fn hold_still(&self) -> Result<Option<File>> {
        let path = self.locks.join("folder");
        let lock = disk::if_present(File::open(&path)).cannot("open", &path)?;
        lock.as_ref()
            .map(File::lock_shared)
            .transpose()
            .cannot("lock", &path)?;
        Ok(lock)
    }

    /// Adds, renames or removes files. `change` keeps the catalog in step.
    pub(super) fn restructure(
        &self,
        change: impl FnOnce(&mut Catalog) -> Result<()>,
    ) -> Result<()> {
        disk::create_folder(&self.folder)?;
        let path = self.locks.join("folder");
        let mut cached = self.catalog.lock();
        let lock = disk::lock(&path)?;
        self.refresh(&mut cached, Some(&lock))?;
        let changes = cached.version.take().map_or(0, |version| version.changes);
        lock.write_all_at(&changes.wrapping_add(1).to_le_bytes(), 0)
            .cannot("write", &path)?;
        change(&mut cached.catalog)?;
        cached.version = self.folder_version(Some(&lock));
        Ok(())
    }

    /// Renames an active file to its archive name.
    pub(super) fn archive(
        &self,
        catalog: &mut Catalog,
        file: &SessionFile,
        archival: Archival,
    ) -> Result<()> {
        let name = archival.rename(&file.name);
        let path = self.path_of(&name);
        if path.try_exists().cannot("read", &path)? {
            return Err(Error::conflict(format!(
                "{name} exists beside {}; move one of them away",
                file.name
            )));
        }
        disk::rename(&self.path_of(&file.name), &path)?;
        catalog.archive(file, archival);
        Ok(())
    }

    fn refresh(&self, cached: &mut CachedCatalog, lock: Option<&File>) -> Result<()> {
        let version = self.folder_version(lock);
        if version.is_some() && version == cached.version && !self.has_mended_file(&cached.catalog)
        {
            return Ok(());
        }
        cached.version = None;
        cached.rescans += 1;
        let entries = self.transcript_entries()?.into_iter();
        let names = entries.map(|(name, entry)| (name, entry.ino())).collect();
        cached
            .catalog
            .rebuild(self, names, |name| first_line(&self.path_of(name)))?;
        for (file, archival) in cached.catalog.unfinished_resets() {
            match self.archive(&mut cached.catalog, &file, archival) {
                Ok(()) => tracing::warn!(
                    transcript = file.name,
                    "finished a reset that was cut short"
                ),
                Err(error) => {
                    tracing::warn!("a reset that was cut short stays unfinished: {error}")
                }
            }
        }
        cached.version = version;
        Ok(())
    }

    /// Whether a file that could not be used now can. Mending one leaves no mark on the folder.
    fn has_mended_file(&self, catalog: &Catalog) -> bool {
        let is_readable =
            |name| first_line(&self.path_of(name)).is_ok_and(|line| parse_header(&line).is_ok());
        catalog.unusable().any(|(name, _)| is_readable(name))
    }

    /// A failure here only means that the folder is listed again.
    fn folder_version(&self, lock: Option<&File>) -> Option<FolderVersion> {
        let mut changes = [0; 8];
        if let Some(lock) = lock {
            lock.read_at(&mut changes, 0).ok()?;
        }
        let stamp = Stamp::from(&fs::metadata(&self.folder).ok()?);
        Some(FolderVersion {
            changes: u64::from_le_bytes(changes),
            stamp,
        })
    }
}

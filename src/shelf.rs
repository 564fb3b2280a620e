//! Storage for everything that is neither a transcript nor a cache. Each item is named by its path
//! in a data folder, such as `erased/marks.json`. All of it blocks.

use std::{
    fs::{File, TryLockError},
    io::Read,
    path::{Path, PathBuf},
};

use crate::{
    disk::{self, Stamp},
    error::{IoContext, Result},
};

/// The lock lasts until this is dropped, or its process ends. A database also takes it from a
/// process that stands still. So write through the lock, which then refuses the write.
pub type ItemLock = Box<dyn Shelf>;

pub trait Shelf: Send + Sync {
    /// What errors call the item.
    fn path_of(&self, name: &str) -> PathBuf;

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + Send>>>;

    /// None if there is no such item.
    fn stamp(&self, name: &str) -> Result<Option<Stamp>>;

    /// A crash leaves the old content or the new.
    fn put_from(&self, name: &str, content: &mut dyn Read) -> Result<()>;

    /// An item that is already gone is no error.
    fn remove(&self, name: &str) -> Result<()>;

    /// The last parts of the names that stand directly in this folder.
    fn names_in(&self, folder: &str) -> Result<Vec<String>>;

    /// Waits for the item's lock, and adds it as an empty one if it is not there.
    fn lock(&self, name: &str) -> Result<ItemLock>;

    /// None if the item is locked, or not there.
    fn try_lock(&self, name: &str) -> Result<Option<ItemLock>>;

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut item) = self.open(name)? else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        item.read_to_end(&mut bytes)
            .cannot("read", &self.path_of(name))?;
        Ok(Some(bytes))
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        self.get(name)?
            .map(|bytes| disk::text_in(&bytes, &self.path_of(name)))
            .transpose()
    }

    fn put(&self, name: &str, mut bytes: &[u8]) -> Result<()> {
        self.put_from(name, &mut bytes)
    }

    /// Stores the content of `file`, which must be synced and inside the data folder. The file may
    /// be moved rather than copied.
    fn put_file(&self, name: &str, file: &Path) -> Result<()> {
        self.put_from(name, &mut File::open(file).cannot("open", file)?)
    }
}

pub struct FolderShelf {
    data_dir: PathBuf,
    _lock: Option<File>,
}

impl FolderShelf {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
            _lock: None,
        }
    }

    fn holding(&self, lock: File) -> ItemLock {
        Box::new(Self {
            data_dir: self.data_dir.clone(),
            _lock: Some(lock),
        })
    }

    fn file(&self, name: &str) -> Result<Option<File>> {
        let path = self.path_of(name);
        disk::if_present(File::open(&path)).cannot("read", &path)
    }
}

impl Shelf for FolderShelf {
    fn path_of(&self, name: &str) -> PathBuf {
        self.data_dir.join(name)
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + Send>>> {
        Ok(self.file(name)?.map(|file| Box::new(file) as _))
    }

    fn stamp(&self, name: &str) -> Result<Option<Stamp>> {
        let path = self.path_of(name);
        let metadata = disk::if_present(path.metadata()).cannot("read", &path)?;
        Ok(metadata.as_ref().map(Stamp::from))
    }

    fn put_from(&self, name: &str, content: &mut dyn Read) -> Result<()> {
        disk::replace_with(&self.path_of(name), content)
    }

    fn put_file(&self, name: &str, file: &Path) -> Result<()> {
        disk::rename(file, &self.path_of(name))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.path_of(name);
        // A crash may have left a draft that holds the same content.
        disk::remove(&disk::draft_of(&path))?;
        if self.stamp(name)?.is_none() {
            return Ok(());
        }
        disk::remove(&path)?;
        disk::sync_folder(disk::parent(&path))
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let entries = disk::entries(&self.path_of(folder))?;
        Ok(entries.into_iter().map(|(name, _)| name).collect())
    }

    fn lock(&self, name: &str) -> Result<ItemLock> {
        let (path, is_new) = (self.path_of(name), self.stamp(name)?.is_none());
        let lock = disk::lock(&path)?;
        if is_new {
            disk::sync_folder(disk::parent(&path))?;
        }
        Ok(self.holding(lock))
    }

    fn try_lock(&self, name: &str) -> Result<Option<ItemLock>> {
        let Some(file) = self.file(name)? else {
            return Ok(None);
        };
        match file.try_lock() {
            Ok(()) => Ok(Some(self.holding(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).cannot("lock", &self.path_of(name)),
        }
    }
}

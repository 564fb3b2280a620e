//! Where all is kept that is neither a transcript nor a cache. Each item has the name that it has as
//! a file in a data folder, such as `erased/marks.json`. All of it blocks.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    disk::{self, Stamp},
    error::{IoContext, Result},
};

pub trait Shelf: Send + Sync {
    /// What errors call the item.
    fn path_of(&self, name: &str) -> PathBuf;

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// None if there is no such item.
    fn stamp(&self, name: &str) -> Result<Option<Stamp>>;

    /// A crash leaves the old content or the new.
    fn put(&self, name: &str, bytes: &[u8]) -> Result<()>;

    /// An item that is already gone is no error.
    fn remove(&self, name: &str) -> Result<()>;

    /// The last parts of the names that stand directly in this folder.
    fn names_in(&self, folder: &str) -> Result<Vec<String>>;
}

pub struct FolderShelf {
    data_dir: PathBuf,
}

impl FolderShelf {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
        }
    }
}

impl Shelf for FolderShelf {
    fn path_of(&self, name: &str) -> PathBuf {
        self.data_dir.join(name)
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path_of(name);
        disk::if_present(fs::read(&path)).cannot("read", &path)
    }

    fn stamp(&self, name: &str) -> Result<Option<Stamp>> {
        let path = self.path_of(name);
        let metadata = disk::if_present(path.metadata()).cannot("read", &path)?;
        Ok(metadata.as_ref().map(Stamp::from))
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        disk::replace_file(&self.path_of(name), bytes)
    }

    fn remove(&self, name: &str) -> Result<()> {
        disk::remove(&self.path_of(name))
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let entries = disk::entries(&self.path_of(folder))?;
        Ok(entries.into_iter().map(|(name, _)| name).collect())
    }
}

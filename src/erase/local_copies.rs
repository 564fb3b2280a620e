//! An erasure clears the cache of the machine on which it runs. Each other machine learns of it from
//! the store, also one that was down, and clears its own.

use std::collections::HashSet;

use super::Eraser;
use crate::{disk, error::Result};

/// The shelf item that holds the name of the erasure that ended last.
const LATEST: &str = "erased/latest";

impl Eraser {
    pub(super) fn announce(&self, erasure: &str) -> Result<()> {
        match self.stores.storage.roster() {
            Some(_) => self.shelf.put(LATEST, erasure.as_bytes()),
            None => Ok(()),
        }
    }

    pub fn clear_local_copies(&self) -> Result<()> {
        let Some(latest) = self.shelf.text(LATEST)? else {
            return Ok(());
        };
        let cleared_for = self.settings.get().data_dir.join("cache/erased");
        if disk::read_text(&cleared_for)?.as_ref() == Some(&latest) {
            return Ok(());
        }
        let mut current = HashSet::new();
        for store in self.stores.all()? {
            current.extend(store.list()?.into_iter().map(|listing| listing.stamp.inode));
        }
        self.index.purge_replaced(&current)?;
        self.media.clear()?;
        disk::replace_file(&cleared_for, latest.as_bytes())
    }
}

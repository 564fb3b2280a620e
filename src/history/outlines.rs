//! Opens transcripts, and keeps the outlines of large ones, so that a second reading is quick.

use std::{io, path::PathBuf, sync::Arc};

use parking_lot::Mutex;

use super::{Contents, Library, Location, StoreKind, contents::Outline};
use crate::{disk::Stamp, error::Result, recent::Recent, transcript::Body};

const MOST_MESSAGES: usize = 500_000;
const MOST_OUTLINES: usize = 64;

struct Kept {
    stamp: Stamp,
    outline: Arc<Outline>,
}

pub struct Outlines(Mutex<Recent<PathBuf, Kept>>);

impl Default for Outlines {
    fn default() -> Self {
        Self(Mutex::new(Recent::new(MOST_OUTLINES, MOST_MESSAGES)))
    }
}

impl Outlines {
    fn of(&self, location: &Location, body: &Body, store: StoreKind) -> io::Result<Arc<Outline>> {
        let read = |earlier| match store {
            StoreKind::Threadmend => Outline::ours(body, earlier).map(Arc::new),
            StoreKind::Openclaw => Outline::of_either(body, earlier).map(Arc::new),
        };
        // A body that is in memory is small enough to read again.
        let (Some(path), Body::Stored(stored)) = (location.plain_file(), body) else {
            return read(None);
        };
        let stamp = stored.stamp;
        let (path, mut all) = (path.to_owned(), self.0.lock());
        if let Some(kept) = all.get(&path).filter(|kept| kept.stamp == stamp) {
            return Ok(kept.outline.clone());
        }
        let earlier = all
            .take(&path)
            .and_then(|kept| Arc::into_inner(kept.outline));
        drop(all);
        let outline = read(earlier)?;
        let kept = Kept {
            stamp,
            outline: outline.clone(),
        };
        self.0.lock().put(path, kept, outline.messages.len());
        Ok(outline)
    }
}

impl Library {
    /// Opens a transcript, and reports its unreadable lines.
    pub fn open(&self, location: &Location, store: StoreKind) -> Result<Contents> {
        let open = || {
            let body = location.open()?;
            let outline = self.outlines.of(location, &body, store)?;
            Ok(Contents { body, outline })
        };
        let contents = open().map_err(|error| location.unreadable(error))?;
        if let Some(damage) = contents.outline.damage() {
            self.warn(location, damage);
        }
        Ok(contents)
    }
}

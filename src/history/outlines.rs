//! Opens transcripts, and keeps the outlines of large ones, so that a second reading is quick.

use std::{io, path::PathBuf, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;

use super::{Contents, Library, Location, StoreKind, contents::Outline};
use crate::{disk::Stamp, error::Result, transcript::Body};

/// The newest outline is kept whatever its size.
const MOST_MESSAGES: usize = 500_000;
const MOST_OUTLINES: usize = 64;

struct Kept {
    stamp: Stamp,
    outline: Arc<Outline>,
}

pub struct Outlines(Mutex<LruCache<PathBuf, Kept>>);

impl Default for Outlines {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl Outlines {
    fn of(&self, location: &Location, body: &Body, store: StoreKind) -> io::Result<Arc<Outline>> {
        let read = |earlier| match store {
            StoreKind::Threadmend => Outline::ours(body, earlier).map(Arc::new),
            StoreKind::Openclaw => Outline::of_either(body, earlier).map(Arc::new),
        };
        // A body that is in memory is small enough to read again.
        let (Some(path), Body::File(file)) = (location.plain_file(), body) else {
            return read(None);
        };
        let stamp = Stamp::from(&file.metadata()?);
        let mut all = self.0.lock();
        if let Some(kept) = all.get(path).filter(|kept| kept.stamp == stamp) {
            return Ok(kept.outline.clone());
        }
        let earlier = all.pop(path).and_then(|kept| Arc::into_inner(kept.outline));
        drop(all);
        let outline = read(earlier)?;
        self.keep(
            path.to_owned(),
            Kept {
                stamp,
                outline: outline.clone(),
            },
        );
        Ok(outline)
    }

    fn keep(&self, path: PathBuf, kept: Kept) {
        let mut all = self.0.lock();
        all.put(path, kept);
        let messages = |all: &LruCache<PathBuf, Kept>| {
            all.iter()
                .map(|(_, kept)| kept.outline.messages.len())
                .sum::<usize>()
        };
        while all.len() > 1 && (all.len() > MOST_OUTLINES || messages(&all) > MOST_MESSAGES) {
            all.pop_lru();
        }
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
        let contents = open().map_err(|error| location.unreadable(&error))?;
        if let Some(damage) = contents.outline.damage() {
            self.warn(location, damage);
        }
        Ok(contents)
    }
}

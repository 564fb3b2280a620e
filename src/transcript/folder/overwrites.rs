//! Notices a transcript that another program has written over. `cp` leaves no mark on the folder
//! when it does so, and what it brings back may have been erased.

use std::{collections::HashMap, time::Instant};

use parking_lot::Mutex;

use crate::{
    core::text::short_hash,
    disk::Stamp,
    error::Result,
    transcript::{LogListing, Version},
};

/// A check of every file is repeated only after this many times its own duration.
const REST_FACTOR: u32 = 20;
/// A folder with fewer transcripts is looked at every time.
const FEW: usize = 500;

#[derive(Default)]
pub struct Overwrites(Mutex<SeenVersions>);

#[derive(Default)]
struct SeenVersions {
    /// By a hash of the name.
    versions: HashMap<u64, Version>,
    overwrites: u64,
    rests_until: Option<Instant>,
}

impl Overwrites {
    pub fn count(&self) -> u64 {
        self.0.lock().overwrites
    }

    /// Counts each transcript that has changed since it was last checked, but not by this process.
    pub fn check(&self, listings: &[LogListing]) {
        let mut seen = self.0.lock();
        for listing in listings {
            let version = Version::from(listing.stamp);
            let before = seen
                .versions
                .insert(short_hash(listing.name.as_bytes()), version);
            seen.overwrites += u64::from(before.is_some_and(|before| before != version));
        }
    }

    pub fn check_all(&self, list: impl FnOnce() -> Result<Vec<LogListing>>) -> Result<()> {
        let began = Instant::now();
        if self.0.lock().rests_until.is_some_and(|until| began < until) {
            return Ok(());
        }
        let all = list()?;
        self.check(&all);
        self.0.lock().rests_until =
            (all.len() > FEW).then(|| began + began.elapsed() * REST_FACTOR);
        Ok(())
    }

    pub fn note_own_write(&self, name: &str, before: Stamp, after: Stamp) {
        let mut seen = self.0.lock();
        let known = seen.versions.get_mut(&short_hash(name.as_bytes()));
        if let Some(version) = known.filter(|version| **version == Version::from(before)) {
            *version = after.into();
        }
    }
}

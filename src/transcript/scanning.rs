//! What can be learned of a transcript by its name, without opening it as a session.

use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::{Body, FileName, Folded, Lines, RawLine, Store};
use crate::{
    core::{
        Message,
        time::{self, Millis},
    },
    disk::{self, Stamp},
    error::{IoContext, Result},
};

/// It changes whenever its transcript does, whoever changes that. It means nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub i64);

impl From<Stamp> for Version {
    fn from(stamp: Stamp) -> Self {
        let fields = [stamp.len, stamp.inode, stamp.changed.cast_unsigned()];
        Self(xxh3_64(fields.map(u64::to_le_bytes).as_flattened()).cast_signed())
    }
}

impl Store {
    /// The name and the version of all that looks like a transcript, whether or not it can be used.
    pub fn list(&self) -> Result<Vec<(String, Version)>> {
        let _no_renames = self.hold_still()?;
        let mut all = Vec::new();
        for (name, entry) in disk::entries(self.folder())? {
            if FileName::parse(&name).is_none() {
                continue;
            }
            let metadata = entry.metadata().cannot("read", &entry.path())?;
            if metadata.is_file() {
                all.push((name, Stamp::from(&metadata).into()));
            }
        }
        Ok(all)
    }

    /// None if it is gone.
    pub fn version(&self, name: &str) -> Result<Option<Version>> {
        let path = self.folder().join(name);
        let metadata = disk::if_present(path.metadata()).cannot("read", &path)?;
        Ok(metadata.map(|metadata| Stamp::from(&metadata).into()))
    }

    /// [`Self::version`], but none if it was last written before that time.
    pub fn version_since(&self, name: &str, since: Millis) -> Result<Option<Version>> {
        let path = self.folder().join(name);
        let metadata = path.metadata().cannot("read", &path)?;
        let written_at = time::of_system(metadata.modified().cannot("read", &path)?);
        Ok((written_at >= since).then(|| Stamp::from(&metadata).into()))
    }

    /// Whether any line is the one. A transcript that has been removed since it was listed has none.
    pub fn any_line(&self, name: &str, mut is_it: impl FnMut(&RawLine) -> bool) -> Result<bool> {
        self.search(name, |body| {
            let mut lines = Lines::new(body.reader()?);
            while let Some(line) = lines.next()? {
                if is_it(&line) {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// Whether any message, in its newest revision, is the one.
    pub fn any_message(&self, name: &str, is_it: impl Fn(&Message) -> bool) -> Result<bool> {
        self.search(name, |body| {
            let folded = Folded::read(body.reader()?)?;
            for message in folded.state.shown() {
                if is_it(&folded.entries(body).message(message)?) {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    fn search(&self, name: &str, search: impl FnOnce(&Body) -> io::Result<bool>) -> Result<bool> {
        let path = self.folder().join(name);
        let body = disk::if_present(Body::open(&path)).cannot("read", &path)?;
        body.as_ref()
            .map_or(Ok(false), search)
            .cannot("read", &path)
    }
}

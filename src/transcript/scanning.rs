//! What can be learned of a transcript by its name, without opening it as a session.

use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::{Body, Folded, Lines, LogListing, OpenTranscript, RawLine, Store};
use crate::{
    core::{Message, time::Millis},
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
    /// All that is named like a transcript, whether or not it can be used.
    pub fn list(&self) -> Result<Vec<LogListing>> {
        self.log.list()
    }

    /// None if it is gone.
    pub fn find(&self, name: &str) -> Result<Option<LogListing>> {
        self.log.find(name)
    }

    /// None if it is gone.
    pub fn version(&self, name: &str) -> Result<Option<Version>> {
        Ok(self.find(name)?.map(|listing| listing.stamp.into()))
    }

    /// [`Self::version`], but none if it was last written before that time.
    pub fn version_since(&self, name: &str, since: Millis) -> Result<Option<Version>> {
        let listing = self
            .find(name)?
            .filter(|listing| listing.written_at >= since);
        Ok(listing.map(|listing| listing.stamp.into()))
    }

    /// Its bytes as they are stored.
    pub fn open(&self, name: &str) -> io::Result<OpenTranscript> {
        self.log.open(name)
    }

    /// See [`super::Log::prefetch`]. If it fails, each is fetched when it is opened.
    pub fn prefetch<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let names: Vec<&str> = names.collect();
        if !names.is_empty() {
            self.log.prefetch(&names).ok();
        }
    }

    /// Whether `is_it` holds for any line. False for a transcript that has been removed since it
    /// was listed.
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

    /// Whether `is_it` holds for any message, in its newest revision.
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
        let path = self.path_of(name);
        let body = disk::if_present(self.open(name).and_then(|opened| Body::of(opened, &path)))
            .cannot("read", &path)?;
        body.as_ref()
            .map_or(Ok(false), search)
            .cannot("read", &path)
    }
}

//! Copies of the transcripts that were read last, so that a call fetches only what they have gained.
//! A large one is a file without a name, so nothing of it outlasts the process.

use std::{
    collections::HashMap,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use super::{files::FileTable, listing::FileRow};
use crate::{
    error::Result,
    recent::Recent,
    transcript::{OpenTranscript, ReadAt},
};

const MOST_MIRRORS: usize = 2048;
const MOST_BYTES: usize = 64 << 20;
/// A larger mirror is on disk, and counts as this much. That bounds the open files too.
const IN_MEMORY_BYTES: usize = 2 << 20;
const FETCH_BYTES: u64 = 4 << 20;
/// A larger file takes longer to read than to ask for, and would push the others out of the cache.
const PREFETCHED_BYTES: u64 = 32 << 10;

/// The mirrors, by the edition of their files.
pub struct Mirrors(Mutex<Recent<i64, Arc<Mirror>>>);

struct Mirror(Mutex<SpooledTempFile>);

impl Default for Mirrors {
    fn default() -> Self {
        Self(Mutex::new(Recent::new(MOST_MIRRORS, MOST_BYTES)))
    }
}

impl Default for Mirror {
    fn default() -> Self {
        Self(Mutex::new(SpooledTempFile::new(IN_MEMORY_BYTES)))
    }
}

impl Mirror {
    /// Does nothing unless the mirror ends at `at`.
    fn add_at(&self, at: u64, more: &[u8]) {
        let mut bytes = self.0.lock();
        if bytes.seek(SeekFrom::End(0)).is_ok_and(|len| len == at) {
            // If this fails, the next reader fetches it.
            extend(&mut bytes, at, more).ok();
        }
    }
}

impl ReadAt for Mirror {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut bytes = self.0.lock();
        bytes.seek(SeekFrom::Start(offset))?;
        bytes.read(buffer)
    }
}

impl Mirrors {
    pub fn open(&self, files: &FileTable, file: &FileRow) -> io::Result<OpenTranscript> {
        let mirror = self.0.lock().get_or_default(&file.edition);
        let mut bytes = mirror.0.lock();
        let before = bytes.seek(SeekFrom::End(0))?;
        let mut len = before;
        while len < file.len {
            let more = files.read(file, len, FETCH_BYTES)?;
            extend(&mut bytes, len, &more)?;
            len += more.len() as u64;
        }
        drop(bytes);
        let mut mirrors = self.0.lock();
        // Update its weight, unless its file has been removed meanwhile: erased text must not come
        // back into the cache.
        if mirrors.get(&file.edition).is_some() {
            mirrors.put(
                file.edition,
                mirror.clone(),
                IN_MEMORY_BYTES.min(len as usize),
            );
        }
        Ok(OpenTranscript::new(file.stamp(), mirror))
    }

    /// Fetches the small ones among these files with one query.
    pub fn prefetch(&self, files: &FileTable, wanted: &[FileRow]) -> Result<()> {
        let small = wanted.iter().filter(|file| file.len <= PREFETCHED_BYTES);
        // Their places are taken first, so that a removal during the query forgets them too.
        let mirrors: HashMap<i64, Arc<Mirror>> = small
            .map(|file| (file.edition, self.0.lock().get_or_default(&file.edition)))
            .collect();
        let editions: Vec<i64> = mirrors.keys().copied().collect();
        for (edition, bytes) in files.read_all(&editions)? {
            if let Some(mirror) = mirrors.get(&edition) {
                mirror.add_at(0, &bytes);
            }
        }
        Ok(())
    }

    /// Saves reading back what this process has just committed.
    pub fn note_write(&self, edition: i64, at: u64, written: &[u8]) {
        let mirror = self.0.lock().get_or_default(&edition);
        mirror.add_at(at, written);
    }

    pub fn forget(&self, edition: i64) {
        self.0.lock().take(&edition);
    }

    pub fn clear(&self) {
        self.0.lock().retain(|_| false);
    }
}

/// All or nothing, since a mirror must end where a chunk does.
fn extend(bytes: &mut SpooledTempFile, len: u64, more: &[u8]) -> io::Result<()> {
    bytes
        .write_all(more)
        .or_else(|error| bytes.set_len(len).and(Err(error)))
}

//! The seam between the store and where it is kept. Below it, a transcript is a name and bytes that
//! only grow, but for an erasure. Nothing here knows what a line means.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{Archival, Catalog, Leases, SessionFile, Span};
use crate::{
    board::Board,
    core::{SessionKey, ThreadRef, text::sha256_hex, time::Millis},
    disk::Stamp,
    error::Result,
    roster::Roster,
    shelf::Shelf,
};

const BUFFER_BYTES: usize = 64 << 10;

/// A whole store. All of it blocks.
pub trait Storage: Send + Sync {
    /// Where it is, for an operator.
    fn name(&self) -> String;

    /// From now on, reading shows all that any process has written so far. Taking a lock does the
    /// same. In between, what others write may take a moment to show.
    fn catch_up(&self) -> Result<()>;
    /// The agents that may have transcripts.
    fn agents(&self) -> Result<Vec<String>>;

    /// It does no I/O until it is used.
    fn log(&self, agent: &str) -> Box<dyn Log>;

    fn shelf(&self) -> Arc<dyn Shelf>;

    fn board(&self) -> Box<dyn Board>;

    /// None if it takes only one daemon.
    fn roster(&self) -> Option<Arc<dyn Roster>>;

    /// Where removed data may live on beyond an erasure's reach, in words for an operator.
    fn lasting_copies(&self) -> Option<&'static str>;
}

/// One agent's transcripts, which any number of processes may share. Readers take no lock, because
/// an unfinished write does not count.
pub trait Log: Send + Sync {
    /// The path by which results and errors name a transcript. Its last part is `name`.
    fn path_of(&self, name: &str) -> PathBuf;

    /// Calls `look` once, with the catalog as it is now.
    fn catalog(&self, look: &mut dyn FnMut(&Catalog)) -> Result<()>;

    /// Every file that is named like a transcript, whether or not it can be used. A reset during
    /// the listing cannot make it miss one.
    fn list(&self) -> Result<Vec<LogListing>>;

    /// None if it is gone.
    fn find(&self, name: &str) -> Result<Option<LogListing>>;

    /// If a reset or a delete has renamed it since it was listed, this opens it under its new name.
    fn open(&self, name: &str) -> io::Result<OpenTranscript>;

    /// Says that a few hundred transcripts are about to be opened, so that a remote store can fetch
    /// them together.
    fn prefetch(&self, _names: &[&str]) -> Result<()> {
        Ok(())
    }

    /// None if another process keeps the key for longer than `wait`.
    fn lock(&self, key: &SessionKey, wait: Duration) -> Result<Option<Box<dyn KeyLock + '_>>>;

    /// Waits for each write that is under way, and removes what crashes have left of others.
    fn wait_for_writers(&self, wait: Duration) -> Result<()>;

    fn leases(&self) -> &Leases;

    /// A local folder for the files that [`KeyLock::replace`] takes.
    fn work_folder(&self) -> PathBuf;

    /// A counter that grows when another program may have put transcripts back, as from a backup.
    /// With a thread, only the transcripts of that thread are checked.
    fn outside_changes(&self, thread: Option<&ThreadRef>) -> Result<u64>;

    /// What an operator should mend. It is an error if nothing can be written.
    fn examine(&self) -> Result<Vec<String>>;
}

/// The right to change one key's transcripts. Each change is durable once it returns.
pub trait KeyLock {
    /// Writes `bytes` at `end`, in place of whatever follows there. Afterwards all of the transcript
    /// is durable, even if there were no bytes. `known` is the transcript as the caller has read it.
    fn append(&self, name: &str, known: Stamp, end: u64, bytes: &[u8]) -> Result<OpenTranscript>;

    /// Adds a transcript, and with it archives the one that it succeeds.
    fn create(
        &self,
        file: Arc<SessionFile>,
        bytes: &[u8],
        succeeds: Option<(&SessionFile, Archival)>,
    ) -> Result<OpenTranscript>;

    fn archive(&self, file: &SessionFile, archival: Archival) -> Result<()>;

    /// It removes them in this order.
    fn remove(&self, files: &[Arc<SessionFile>]) -> Result<()>;

    /// Gives the transcript the draft's content. False if it is no longer as `known`.
    fn replace(&self, name: &str, known: Stamp, draft: &Path) -> Result<bool>;

    /// A few bytes that belong to the key, and that the next holder of its lock finds. They may be
    /// lost with the cache.
    fn memo(&self) -> Result<Option<Vec<u8>>>;

    fn set_memo(&self, memo: Option<&[u8]>) -> Result<()>;

    /// A time on which all of the store's processes agree. Only its differences mean anything.
    fn now(&self) -> Millis;
}

/// Where a key's memo is, as a path in a data folder.
pub fn memo_name(key: &SessionKey) -> String {
    format!("cache/claims/{}", sha256_hex(key.as_str().as_bytes()))
}

/// What is known of a transcript without opening it.
pub struct LogListing {
    pub name: String,
    pub stamp: Stamp,
    pub written_at: Millis,
}

pub trait ReadAt: Send + Sync {
    /// It gives how many bytes it has read, which is 0 only at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}

impl ReadAt for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }
}

/// A transcript as it was at one moment. It stays readable if it is archived or replaced.
#[derive(Clone)]
pub struct OpenTranscript {
    pub stamp: Stamp,
    bytes: Arc<dyn ReadAt>,
}

impl OpenTranscript {
    pub fn new(stamp: Stamp, bytes: Arc<dyn ReadAt>) -> Self {
        Self { stamp, bytes }
    }

    pub fn of_file(file: File) -> io::Result<Self> {
        Ok(Self::new(Stamp::from(&file.metadata()?), Arc::new(file)))
    }

    pub fn bytes_from(&self, offset: u64) -> impl Read + use<> {
        let bytes = self.bytes.clone();
        BytesFrom { bytes, offset }.take(self.stamp.len.saturating_sub(offset))
    }

    pub fn lines_from(&self, offset: u64) -> BufReader<impl Read + use<>> {
        BufReader::with_capacity(BUFFER_BYTES, self.bytes_from(offset))
    }

    pub fn read_span(&self, span: Span) -> io::Result<Vec<u8>> {
        self.read_exact(span.offset, span.len as usize)
    }

    pub fn read_exact(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.bytes_from(offset).read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

struct BytesFrom {
    bytes: Arc<dyn ReadAt>,
    offset: u64,
}

impl Read for BytesFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.bytes.read_at(buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}

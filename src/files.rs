//! `files/`: downloads, named by their SHA-256 and shared by all sessions. All of it blocks, but
//! for `receive`.

use std::{
    collections::HashSet,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use memchr::memmem;
use sha2::{Digest, Sha256};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;

use crate::{
    blocking::blocking,
    core::{entry::StoredFile, text::sha256_hex},
    disk,
    error::{IoContext, Result},
    http::{ByteStream, DownloadFailure},
    shelf::{ItemLock, Shelf},
};

const PREFIX: &str = "files/";
const WITHDRAWN: &str = "withdrawn";
const HASH_LEN: usize = 64;
/// No download takes this long, so a temporary file of this age was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_mins(20);

const TEMPORARY_PREFIX: &str = ".incoming-";

/// A file that is on disk, but has no name in the store yet. Dropping it removes it.
pub struct Download {
    temporary: TempPath,
    sha256: String,
    size: u64,
}

pub struct Files {
    shelf: Arc<dyn Shelf>,
    /// Where downloads are while they arrive.
    incoming: PathBuf,
}

/// The hash in an attachment's `path`, if that is the path of a download.
pub fn hash_in(path: &str) -> Option<&str> {
    path.strip_prefix(PREFIX).filter(|hash| is_sha256(hash))
}

/// A download that can be read later, from any thread.
#[derive(Clone)]
pub struct KeptFile {
    shelf: Arc<dyn Shelf>,
    pub hash: String,
}

impl KeptFile {
    /// None if it is not there.
    pub fn bytes(&self) -> Result<Option<Vec<u8>>> {
        self.shelf.get(&item_of(&self.hash))
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        let opened = self
            .shelf
            .open(&item_of(&self.hash))
            .map_err(io::Error::other)?;
        opened.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

fn item_of(hash: &str) -> String {
    format!("{PREFIX}{hash}")
}

fn withdrawal_of(hash: &str) -> String {
    format!("{WITHDRAWN}/{hash}")
}

fn is_sha256(text: &str) -> bool {
    text.len() == HASH_LEN
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Files {
    pub fn new(shelf: Arc<dyn Shelf>, data_dir: &Path) -> Self {
        Self {
            shelf,
            incoming: data_dir.join(PREFIX),
        }
    }

    /// None if that is no hash. It does no I/O, so the file may not be there.
    pub fn named(&self, sha256: &str) -> Option<KeptFile> {
        is_sha256(sha256).then(|| KeptFile {
            shelf: self.shelf.clone(),
            hash: sha256.to_owned(),
        })
    }

    pub fn add(&self, bytes: &[u8]) -> Result<()> {
        self.shelf.put(&item_of(&sha256_hex(bytes)), bytes)
    }

    /// Writes a download to a temporary file.
    pub async fn receive(&self, mut bytes: ByteStream) -> Result<Download, DownloadFailure> {
        let folder = self.incoming.clone();
        let created = blocking(move || {
            disk::create_folder(&folder)?;
            tempfile::Builder::new()
                .prefix(TEMPORARY_PREFIX)
                .tempfile_in(&folder)
                .cannot("write in", &folder)
        });
        let (file, temporary) = created
            .await
            .map_err(DownloadFailure::passing)?
            .into_parts();
        let unwritten = |error: std::io::Error| {
            DownloadFailure::passing(format!("it could not be written: {error}"))
        };
        let (mut file, mut hash, mut size) = (tokio::fs::File::from_std(file), Sha256::new(), 0);
        while let Some(chunk) = bytes.next().await.transpose()? {
            size += chunk.len() as u64;
            hash.update(&chunk);
            file.write_all(&chunk).await.map_err(unwritten)?;
        }
        file.flush().await.map_err(unwritten)?;
        file.sync_data().await.map_err(unwritten)?;
        Ok(Download {
            temporary,
            sha256: hex::encode(hash.finalize()),
            size,
        })
    }

    /// Held from naming a file until a transcript refers to it, and by a purge while it looks for
    /// references.
    pub fn lock(&self) -> Result<ItemLock> {
        self.shelf.lock("files.lock")
    }

    pub fn keep(&self, download: Download) -> Result<StoredFile> {
        self.shelf
            .put_file(&item_of(&download.sha256), &download.temporary)?;
        Ok(StoredFile {
            path: item_of(&download.sha256),
            size: download.size,
        })
    }

    /// Notes that a message which had these files no longer shows them. From then on, such a file
    /// is served only if another message shows it, and kept only while a transcript refers to it.
    pub fn withdraw<'a>(&self, hashes: impl IntoIterator<Item = &'a str>) -> Result<()> {
        for hash in hashes.into_iter().filter(|hash| is_sha256(hash)) {
            if !self.is_withdrawn(hash)? {
                self.shelf.put(&withdrawal_of(hash), b"")?;
            }
        }
        Ok(())
    }

    pub fn is_withdrawn(&self, hash: &str) -> Result<bool> {
        Ok(self.shelf.stamp(&withdrawal_of(hash))?.is_some())
    }

    pub fn withdrawn(&self) -> Result<HashSet<String>> {
        Ok(self
            .shelf
            .names_in(WITHDRAWN)?
            .into_iter()
            .filter(|name| is_sha256(name))
            .collect())
    }

    /// Gives whether the file was there.
    pub fn remove(locked: &ItemLock, hash: &str) -> Result<bool> {
        let was_there = locked.stamp(&item_of(hash))?.is_some();
        locked.remove(&item_of(hash))?;
        locked.remove(&withdrawal_of(hash))?;
        Ok(was_there)
    }

    /// Removes what downloads left behind when their process was killed.
    pub fn sweep(&self) -> Result<()> {
        for (name, entry) in disk::entries(&self.incoming)? {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if name.starts_with(TEMPORARY_PREFIX) && age().is_some_and(|age| age > ABANDONED_AFTER)
            {
                disk::remove(&entry.path())?;
            }
        }
        Ok(())
    }
}

/// The hashes of the files that a line refers to. It matches bytes, so that a damaged line counts.
pub fn hashes_in(line: &[u8]) -> impl Iterator<Item = &str> {
    let hashes = memmem::find_iter(line, PREFIX)
        .filter_map(|at| line.get(at + PREFIX.len()..)?.get(..HASH_LEN));
    hashes
        .filter_map(|hash| str::from_utf8(hash).ok())
        .filter(|hash| is_sha256(hash))
}

//! `files/`: downloads, named by their SHA-256 and shared by all sessions. All of it blocks, but
//! for `receive`.

use std::{
    collections::HashSet,
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use futures::StreamExt;
use memchr::memmem;
use sha2::{Digest, Sha256};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;

use crate::{
    blocking::blocking,
    core::entry::StoredFile,
    disk,
    error::{IoContext, Result},
    http::ByteStream,
    transcript::{Body, FileName},
};

const PREFIX: &str = "files/";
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
    data_dir: PathBuf,
}

/// The hash in an attachment's `path`, if that is the path of a download.
pub fn hash_in(path: &str) -> Option<&str> {
    path.strip_prefix(PREFIX).filter(|hash| is_sha256(hash))
}

fn is_sha256(text: &str) -> bool {
    text.len() == HASH_LEN
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Files {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
        }
    }

    pub fn folder(&self) -> PathBuf {
        self.data_dir.join(PREFIX)
    }

    pub fn path(&self, sha256: &str) -> Option<PathBuf> {
        is_sha256(sha256).then(|| self.folder().join(sha256))
    }

    /// Writes a download to a temporary file. The error is the reason that the message shows in the
    /// file's place.
    pub async fn receive(&self, mut bytes: ByteStream) -> Result<Download, String> {
        let folder = self.folder();
        let created = blocking(move || {
            disk::create_folder(&folder)?;
            tempfile::Builder::new()
                .prefix(TEMPORARY_PREFIX)
                .tempfile_in(&folder)
                .cannot("write in", &folder)
        });
        let (file, temporary) = created
            .await
            .map_err(|error| error.to_string())?
            .into_parts();
        let unwritten = |error: std::io::Error| format!("it could not be written: {error}");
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

    /// Held from naming a file until a transcript refers to it, and by a purge while it looks for references.
    pub fn lock(&self) -> Result<File> {
        disk::lock(&self.data_dir.join("files.lock"))
    }

    pub fn keep(&self, download: Download) -> Result<StoredFile> {
        disk::rename(&download.temporary, &self.folder().join(&download.sha256))?;
        Ok(StoredFile {
            path: format!("{PREFIX}{}", download.sha256),
            size: download.size,
        })
    }

    /// Removes the files that only these transcripts refer to, and gives their hashes.
    pub fn release(&self, transcripts: &[PathBuf]) -> Result<HashSet<String>> {
        let mut unshared = HashSet::new();
        for path in transcripts {
            for_each_reference(path, |hash| _ = unshared.insert(hash.to_owned()))?;
        }
        for (_, agent) in disk::entries(&self.data_dir.join("agents"))? {
            if !agent.path().is_dir() {
                continue;
            }
            for (name, entry) in disk::entries(&agent.path().join("sessions"))? {
                let is_other_transcript =
                    FileName::parse(&name).is_some() && !transcripts.contains(&entry.path());
                if is_other_transcript && !unshared.is_empty() {
                    for_each_reference(&entry.path(), |hash| _ = unshared.remove(hash))?;
                }
            }
        }
        for hash in &unshared {
            disk::remove(&self.folder().join(hash))?;
        }
        self.sweep()?;
        Ok(unshared)
    }

    /// Removes what downloads left behind when their process was killed.
    pub fn sweep(&self) -> Result<()> {
        for (name, entry) in disk::entries(&self.folder())? {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if name.starts_with(TEMPORARY_PREFIX) && age().is_some_and(|age| age > ABANDONED_AFTER)
            {
                disk::remove(&entry.path())?;
            }
        }
        Ok(())
    }
}

/// It matches bytes, not entries, so that a damaged line still protects its file.
fn for_each_reference(path: &Path, mut found: impl FnMut(&str)) -> Result<()> {
    let finder = memmem::Finder::new(PREFIX);
    let mut scan = || {
        Body::open(path)?.for_each_line(|line| {
            let hashes = finder
                .find_iter(line)
                .filter_map(|at| line.get(at + PREFIX.len()..)?.get(..HASH_LEN));
            hashes
                .filter_map(|hash| str::from_utf8(hash).ok())
                .filter(|hash| is_sha256(hash))
                .for_each(&mut found);
        })
    };
    scan().cannot("read", path)
}

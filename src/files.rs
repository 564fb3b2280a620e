//! `files/`: downloads, named by their SHA-256 and shared by all sessions. All of it blocks.

use std::{
    collections::HashSet,
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use memchr::memmem;

use crate::{
    channels::Download,
    disk,
    error::{IoContext, Result},
    transcript::{Body, FileName, StoredFile},
};

const PREFIX: &str = "files/";
const HASH_LEN: usize = 64;
/// No download takes this long, so a temporary file of this age was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_mins(20);

pub struct Files {
    data_dir: PathBuf,
}

pub fn is_sha256(text: &str) -> bool {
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

    /// Removes the files that only these transcripts refer to, and gives their number.
    pub fn release(&self, transcripts: &[PathBuf]) -> Result<usize> {
        let mut unshared = HashSet::new();
        for path in transcripts {
            for_each_reference(path, |hash| _ = unshared.insert(hash.to_owned()))?;
        }
        for (_, agent) in disk::entries(&self.data_dir.join("agents"))? {
            for (name, entry) in disk::entries(&agent.path().join("sessions"))? {
                if !unshared.is_empty()
                    && FileName::parse(&name).is_some()
                    && !transcripts.contains(&entry.path())
                {
                    match for_each_reference(&entry.path(), |hash| _ = unshared.remove(hash)) {
                        // A reset renamed it since the listing, so its references must be looked for again.
                        Err(_) if entry.metadata().is_err() => return self.release(transcripts),
                        result => result?,
                    }
                }
            }
        }
        unshared
            .iter()
            .try_for_each(|hash| disk::remove(&self.folder().join(hash)))?;
        self.sweep()?;
        Ok(unshared.len())
    }

    /// Removes what downloads left behind when their process was killed.
    pub fn sweep(&self) -> Result<()> {
        for (name, entry) in disk::entries(&self.folder())? {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if name.starts_with(Download::TEMPORARY_PREFIX)
                && age().is_some_and(|age| age > ABANDONED_AFTER)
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

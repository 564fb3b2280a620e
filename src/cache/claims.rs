//! Keeps each session's claims in a small file. The file is read and written under the key's lock,
//! as commits are, so a claim and an answer cannot cross, even between processes.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use tokio::sync::Notify;

use crate::{
    core::{SessionKey, claim::Claims, text::sha256_hex},
    disk,
    error::{Error, IoContext, Result},
};

pub struct ClaimStore {
    folder: PathBuf,
    /// Told when this process has released a claim.
    pub released: Notify,
}

impl ClaimStore {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("cache/claims"),
            released: Notify::new(),
        }
    }

    fn path(&self, key: &SessionKey) -> PathBuf {
        self.folder.join(sha256_hex(key.as_str().as_bytes()))
    }

    /// It blocks, and the key is locked. A file that a crash has cut short holds no claims.
    pub fn change<T>(&self, key: &SessionKey, change: impl FnOnce(&mut Claims) -> T) -> Result<T> {
        let path = self.path(key);
        let bytes = disk::if_present(fs::read(&path)).cannot("read", &path)?;
        let before: Claims = bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        let mut claims = before.clone();
        let outcome = change(&mut claims);
        if claims == before {
            return Ok(outcome);
        }
        if claims.is_empty() {
            disk::remove(&path)?;
        } else {
            disk::create_folder(&self.folder)?;
            let json = serde_json::to_vec(&claims).map_err(Error::unexpected)?;
            let file = disk::private_file().truncate(true).open(&path);
            file.and_then(|mut file| file.write_all(&json))
                .cannot("write", &path)?;
        }
        if before.is_held() && !claims.is_held() {
            self.released.notify_waiters();
        }
        Ok(outcome)
    }

    pub fn release(&self, key: &SessionKey, ticket: u64) -> Result<()> {
        self.change(key, |claims| claims.release(ticket))
    }

    pub fn clear(&self, key: &SessionKey) -> Result<()> {
        self.change(key, |claims| *claims = Claims::default())
    }
}

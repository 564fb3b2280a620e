//! The locks that writers take on a key, within a process and between processes.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{
    core::{SessionKey, text::short_hash},
    disk,
    error::{IoContext, Result},
};

/// Keys share this many lock files. It is part of the layout: processes must agree on it.
const LOCK_COUNT: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub struct KeyLocks {
    folder: PathBuf,
    /// Callers of one process wait here, so that they take no thread while they do.
    queues: Vec<Arc<Mutex<()>>>,
}

impl KeyLocks {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            queues: (0..LOCK_COUNT).map(|_| Arc::default()).collect(),
        }
    }

    fn number(key: &SessionKey) -> usize {
        (short_hash(key.as_str().as_bytes()) % LOCK_COUNT as u64) as usize
    }

    pub fn path(&self, key: &SessionKey) -> PathBuf {
        self.folder.join(format!("{:02}", Self::number(key)))
    }

    pub fn all_paths(&self) -> impl Iterator<Item = PathBuf> {
        (0..LOCK_COUNT).map(|number| self.folder.join(format!("{number:02}")))
    }

    /// Waits until no other caller of this process wants the key's lock.
    pub async fn queue(&self, key: &SessionKey) -> OwnedMutexGuard<()> {
        self.queues[Self::number(key)].clone().lock_owned().await
    }
}

/// Takes a file's lock, or gives nothing if another process keeps it for longer than `wait`.
pub fn lock_within(path: &Path, wait: Duration) -> Result<Option<File>> {
    let file = disk::lock_file(path)?;
    let began = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error).cannot("lock", path),
            Err(TryLockError::WouldBlock) if began.elapsed() >= wait => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

//! The files that writers lock for a key.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{
    core::SessionKey,
    disk,
    error::{IoContext, Result},
    transcript::{LOCK_COUNT, lock_number},
};

const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub fn of_key(folder: &Path, key: &SessionKey) -> PathBuf {
    folder.join(format!("{:02}", lock_number(key)))
}

pub fn all(folder: &Path) -> impl Iterator<Item = PathBuf> {
    (0..LOCK_COUNT).map(|number| folder.join(format!("{number:02}")))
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

//! The processes that use a daemon which one of them has started. It ends some time after the last.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{sys::signal::kill, unistd::Pid};
use tokio::time::Instant;

use crate::{
    blocking::blocking,
    disk,
    error::{IoContext, Result},
};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A log that is longer starts again.
const MOST_LOG_BYTES: u64 = 16 << 20;

/// Each client is a file that is named by its process id, and holds how long the daemon should wait
/// after it. All of it blocks.
#[derive(Clone)]
pub struct Clients {
    data_dir: PathBuf,
}

pub struct Census {
    pub alive: Vec<Pid>,
    /// The longest wait that those ask for who have ended since the last census.
    linger: Duration,
}

impl Clients {
    pub fn of(data_dir: &Path) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
        }
    }

    fn folder(&self) -> PathBuf {
        self.data_dir.join("clients")
    }

    pub fn log(&self) -> PathBuf {
        self.data_dir.join("daemon.log")
    }

    /// While it is held, no other client joins, and the daemon does not decide to end.
    pub fn lock(&self) -> Result<File> {
        disk::lock(&self.data_dir.join("clients.lock"))
    }

    pub fn add(&self, client: Pid, linger: Duration) -> Result<()> {
        disk::create_folder(&self.folder())?;
        let path = self.folder().join(client.to_string());
        let file = disk::private_file().truncate(true).open(&path);
        file.and_then(|mut file| write!(file, "{}", linger.as_millis()))
            .cannot("write", &path)
    }

    /// Forgets those that have ended.
    pub fn count(&self) -> Result<Census> {
        let mut census = Census {
            alive: Vec::new(),
            linger: Duration::ZERO,
        };
        for (name, entry) in disk::entries(&self.folder())? {
            // After a reboot the id may be another user's, whom we may not signal.
            let client = name.parse().ok().map(Pid::from_raw);
            if let Some(client) = client.filter(|&client| kill(client, None).is_ok()) {
                census.alive.push(client);
                continue;
            }
            let linger = fs::read_to_string(entry.path())
                .ok()
                .and_then(|text| text.parse().ok());
            census.linger = census
                .linger
                .max(Duration::from_millis(linger.unwrap_or(0)));
            disk::remove(&entry.path())?;
        }
        Ok(census)
    }

    fn bound_log(&self) {
        if self
            .log()
            .metadata()
            .is_ok_and(|log| log.len() > MOST_LOG_BYTES)
        {
            File::create(self.log()).ok();
        }
    }

    /// Ends once all have left and their wait is over. It gives the lock, so that a client that comes
    /// now waits for this daemon's end. There is none if the data folder has been removed.
    pub(super) async fn all_gone(self) -> Result<Option<File>> {
        let mut needed_until = Instant::now();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let clients = self.clone();
            let look = move || {
                if !clients.folder().exists() {
                    return Ok(None);
                }
                clients.bound_log();
                // A client that replaces this daemon holds the lock while it waits for our end.
                let lock = disk::lock_file(&clients.data_dir.join("clients.lock"))?;
                let census = lock.try_lock().ok().map(|()| clients.count()).transpose()?;
                Ok(Some((lock, census)))
            };
            let Some((lock, census)) = blocking(look).await? else {
                return Ok(None);
            };
            let Some(census) = census else { continue };
            needed_until = needed_until.max(Instant::now() + census.linger);
            if census.alive.is_empty() && Instant::now() >= needed_until {
                return Ok(Some(lock));
            }
        }
    }
}

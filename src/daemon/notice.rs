//! The lock that gives a data folder to one daemon, and the file in which that daemon says where it
//! listens. All of it blocks.

use std::{
    fs::{File, TryLockError},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::Path,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};

use super::{Clients, Launcher};
use crate::{
    config::Config,
    core::text::sha256_hex,
    disk,
    error::{Error, IoContext, Result},
    server::Tokens,
};

const LOCK: &str = "daemon.lock";
const NOTICE: &str = "daemon.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub pid: u32,
    /// Where a process on this machine reaches it.
    pub url: String,
    pub started_by: Launcher,
    /// Its write token is the one in the data folder.
    pub has_generated_token: bool,
    #[serde(flatten)]
    pub origin: DaemonOrigin,
}

/// What a daemon was started from. It tells a client whether that daemon suits it.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DaemonOrigin {
    build: String,
    settings_hash: String,
    /// A hash of the platforms' tokens in its environment. Other tokens mean another bot.
    pub tokens_hash: String,
}

impl DaemonOrigin {
    pub fn of(config: &Config) -> Result<Self> {
        // The size tells apart builds from two commits that have one version.
        let program = std::env::current_exe().and_then(std::fs::metadata);
        let size = program.map_or(0, |program| program.len());
        let file = config.file.as_deref().map(disk::read_text).transpose()?;
        let tokens = config
            .accounts
            .iter()
            .filter_map(|account| account.config.token_hash());
        let tokens: Vec<u8> = tokens.flat_map(u64::to_le_bytes).collect();
        Ok(Self {
            build: format!("{}+{size}", env!("CARGO_PKG_VERSION")),
            settings_hash: sha256_hex(file.flatten().unwrap_or_default().as_bytes()),
            tokens_hash: sha256_hex(&tokens),
        })
    }
}

impl Notice {
    /// None unless a daemon holds the folder and has begun to listen.
    pub fn read(data_dir: &Path) -> Result<Option<Self>> {
        if !is_running(data_dir) {
            return Ok(None);
        }
        let text = disk::read_text(&data_dir.join(NOTICE))?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub(super) fn post(
        config: &Config,
        mut address: SocketAddr,
        started_by: Launcher,
    ) -> Result<()> {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let notice = Self {
            pid: std::process::id(),
            url: format!("http://{address}"),
            started_by,
            has_generated_token: Tokens::given(config).is_none(),
            origin: DaemonOrigin::of(config)?,
        };
        let json = serde_json::to_vec(&notice).map_err(Error::unexpected)?;
        disk::replace_file(&config.data_dir.join(NOTICE), &json)
    }

    /// Ends its daemon, and waits until that has let go of the folder.
    pub fn stop(&self, data_dir: &Path) -> Result<()> {
        // It may have ended meanwhile.
        kill(Pid::from_raw(self.pid.cast_signed()), Signal::SIGTERM).ok();
        wait_for("the end of the daemon that is replaced", || {
            Ok((!is_running(data_dir)).then_some(()))
        })
    }

    pub fn withdraw(data_dir: &Path) -> Result<()> {
        disk::remove(&data_dir.join(NOTICE))
    }
}

pub fn is_running(data_dir: &Path) -> bool {
    File::open(data_dir.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// Looks until `look` finds something, for as long as a daemon may take to start or end.
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    const LOOK_EVERY: Duration = Duration::from_millis(5);
    const LONGEST_WAIT: Duration = Duration::from_secs(30);
    let began = Instant::now();
    while began.elapsed() < LONGEST_WAIT {
        if let Some(found) = look()? {
            return Ok(found);
        }
        std::thread::sleep(LOOK_EVERY);
    }
    Err(Error::internal(format!(
        "waited {LONGEST_WAIT:?} for {what}; end that threadmend process, or set THREADMEND_URL and THREADMEND_TOKEN to use it"
    )))
}

/// An operator's daemon takes the place of one that a client has started, as a bot does while the
/// operator's restarts. The clients then use the operator's.
pub(super) fn take_data_folder(data_dir: &Path, launcher: Launcher) -> Result<File> {
    if launcher == Launcher::Client {
        return lock_data_folder(data_dir);
    }
    let _no_client_starts_one = Clients::of(data_dir).lock()?;
    if let Some(running) =
        Notice::read(data_dir)?.filter(|running| running.started_by == Launcher::Client)
    {
        running.stop(data_dir)?;
    }
    lock_data_folder(data_dir)
}

fn lock_data_folder(data_dir: &Path) -> Result<File> {
    const TRIES: usize = 20;
    let path = data_dir.join(LOCK);
    let lock = disk::lock_file(&path)?;
    for _ in 0..TRIES {
        match lock.try_lock() {
            // A daemon that was killed has left its notice.
            Ok(()) => return Notice::withdraw(data_dir).map(|()| lock),
            Err(TryLockError::Error(error)) => return Err(error).cannot("lock", &path),
            // Another process may hold it only for a moment, in `is_running`.
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(7)),
        }
    }
    Err(Error::conflict(format!(
        "another daemon is running on {}; stop it, or give this one its own data_dir",
        data_dir.display()
    )))
}

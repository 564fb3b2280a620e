//! Who reads the platform for a session. One reader at a time holds its lease, in all processes
//! together, so pages are applied in the order in which they were fetched.
//!
//! A lease is a lock on one byte of one file, so a thousand of them take one file descriptor, and
//! they end with their process. A reader that is in a hurry also locks the next byte, which tells
//! the holder that someone waits.

use std::{
    collections::HashMap,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock, Weak},
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    blocking::blocking,
    core::{SessionKey, text::short_hash},
    disk,
    error::{IoContext, Result},
};

/// How often a reader looks for what other processes have done.
const LOOK_EVERY: Duration = Duration::from_millis(25);

/// The system's locks belong to the process, and end when it closes any descriptor of their file.
/// So all stores of a process that are on one folder share one table.
static TABLES: LazyLock<Mutex<HashMap<PathBuf, Weak<LeaseTable>>>> = LazyLock::new(Mutex::default);

pub struct Leases {
    path: PathBuf,
    /// Opened at the first lease, so that reading a store needs no right to write.
    table: OnceLock<Arc<LeaseTable>>,
}

struct LeaseTable {
    path: PathBuf,
    file: File,
    /// By the offset of the lease's byte.
    slots: Mutex<HashMap<i64, Slot>>,
    changed: Notify,
}

/// What this process does with one lease.
#[derive(Default)]
struct Slot {
    is_held: bool,
    in_a_hurry: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// The holder is asked to make way.
    InAHurry,
    /// It lets all who are in a hurry go first.
    Patient,
}

/// The right to read for a session, until this is dropped.
pub struct Lease {
    table: Arc<LeaseTable>,
    offset: i64,
    /// The holder had to wait for it, because another reader held it or was in a hurry for it.
    pub was_awaited: bool,
}

/// Tells the holder that someone is in a hurry, until this is dropped.
struct Plea<'a> {
    table: &'a LeaseTable,
    offset: i64,
}

impl Leases {
    pub fn among_processes(path: PathBuf) -> Self {
        let table = OnceLock::new();
        Self { path, table }
    }

    async fn table(&self) -> Result<Arc<LeaseTable>> {
        if let Some(table) = self.table.get() {
            return Ok(table.clone());
        }
        let path = self.path.clone();
        let opened = blocking(move || LeaseTable::open(&path)).await?;
        Ok(self.table.get_or_init(|| opened).clone())
    }

    /// Waits for as long as it takes. The caller sets the deadline.
    pub async fn hold(&self, key: &SessionKey, urgency: Urgency) -> Result<Lease> {
        let table = self.table().await?;
        let offset = short_hash(key.as_str().as_bytes()) as i64 * 2;
        let mut plea = None;
        let mut was_awaited = false;
        loop {
            let changed = table.changed.notified();
            if table
                .try_hold(offset, urgency)
                .cannot("lock", &table.path)?
            {
                let table = table.clone();
                return Ok(Lease {
                    table,
                    offset,
                    was_awaited,
                });
            }
            if urgency == Urgency::InAHurry && plea.is_none() {
                plea = Some(table.plead(offset).cannot("lock", &table.path)?);
            }
            was_awaited = true;
            tokio::time::timeout(LOOK_EVERY, changed).await.ok();
        }
    }
}

impl Lease {
    /// Ends once another reader is in a hurry for it.
    pub async fn wanted(&self) {
        loop {
            let changed = self.table.changed.notified();
            if self.table.is_wanted(&self.table.slots.lock(), self.offset) {
                return;
            }
            tokio::time::timeout(LOOK_EVERY * 4, changed).await.ok();
        }
    }
}

impl LeaseTable {
    fn open(path: &Path) -> Result<Arc<Self>> {
        let folder = path.parent().unwrap_or(path);
        disk::create_folder(folder)?;
        let real_folder = folder.canonicalize().cannot("read", folder)?;

        let mut tables = TABLES.lock();
        tables.retain(|_, table| table.strong_count() > 0);
        let known = tables.entry(real_folder).or_default();
        if let Some(table) = known.upgrade() {
            return Ok(table);
        }
        let table = Arc::new(Self {
            path: path.to_owned(),
            file: disk::private_file()
                .read(true)
                .open(path)
                .cannot("open", path)?,
            slots: Mutex::default(),
            changed: Notify::new(),
        });
        *known = Arc::downgrade(&table);
        Ok(table)
    }

    /// False if another process's lock is in the way. It never waits.
    fn set_lock(&self, offset: i64, kind: ByteLock) -> io::Result<bool> {
        match fcntl(&self.file, FcntlArg::F_SETLK(&kind.on(offset))) {
            Ok(_) => Ok(true),
            Err(Errno::EACCES | Errno::EAGAIN) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn is_wanted(&self, slots: &HashMap<i64, Slot>, offset: i64) -> bool {
        let mut probe = ByteLock::Exclusive.on(offset + 1);
        let is_wanted_elsewhere = fcntl(&self.file, FcntlArg::F_GETLK(&mut probe))
            .is_ok_and(|_| probe.l_type != ByteLock::Unlocked.on(offset).l_type);
        is_wanted_elsewhere || slots.get(&offset).is_some_and(|slot| slot.in_a_hurry > 0)
    }

    fn try_hold(&self, offset: i64, urgency: Urgency) -> io::Result<bool> {
        let mut slots = self.slots.lock();
        let is_held_here = slots.get(&offset).is_some_and(|slot| slot.is_held);
        let must_wait = urgency == Urgency::Patient && self.is_wanted(&slots, offset);
        if is_held_here || must_wait || !self.set_lock(offset, ByteLock::Exclusive)? {
            return Ok(false);
        }
        slots.entry(offset).or_default().is_held = true;
        Ok(true)
    }

    fn plead(&self, offset: i64) -> io::Result<Plea<'_>> {
        let mut slots = self.slots.lock();
        self.set_lock(offset + 1, ByteLock::Shared)?;
        slots.entry(offset).or_default().in_a_hurry += 1;
        self.changed.notify_waiters();
        Ok(Plea {
            table: self,
            offset,
        })
    }

    /// Changes a slot, and gives up the locks that it no longer needs.
    fn release(&self, offset: i64, change: impl FnOnce(&mut Slot)) {
        let mut slots = self.slots.lock();
        let slot = slots.entry(offset).or_default();
        change(slot);
        let needs = [(offset, slot.is_held), (offset + 1, slot.in_a_hurry > 0)];
        for (byte, _) in needs.iter().filter(|(_, is_needed)| !is_needed) {
            if let Err(error) = self.set_lock(*byte, ByteLock::Unlocked) {
                tracing::warn!("other processes wait for a session until this one ends: {error}");
            }
        }
        if needs.iter().all(|(_, is_needed)| !is_needed) {
            slots.remove(&offset);
        }
        self.changed.notify_waiters();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.table.release(self.offset, |slot| slot.is_held = false);
    }
}

impl Drop for Plea<'_> {
    fn drop(&mut self) {
        self.table.release(self.offset, |slot| slot.in_a_hurry -= 1);
    }
}

#[derive(Clone, Copy)]
enum ByteLock {
    Exclusive,
    Shared,
    Unlocked,
}

impl ByteLock {
    fn on(self, offset: i64) -> libc::flock {
        let kind = match self {
            Self::Exclusive => libc::F_WRLCK,
            Self::Shared => libc::F_RDLCK,
            Self::Unlocked => libc::F_UNLCK,
        };
        libc::flock {
            l_type: kind as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: offset,
            l_len: 1,
            l_pid: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_reader_holds_a_session_and_one_in_a_hurry_goes_before_a_patient_one() {
        let folder = tempfile::tempdir().unwrap();
        let [one, other] = [(); 2].map(|()| Leases::among_processes(folder.path().join("readers")));
        let [key, another_key]: [SessionKey; 2] = ["a", "b"].map(|key| key.parse().unwrap());
        let first = one.hold(&key, Urgency::Patient).await.unwrap();
        other.hold(&another_key, Urgency::Patient).await.unwrap();

        let mut patient = other.hold(&key, Urgency::Patient).boxed();
        assert!((&mut patient).now_or_never().is_none());
        assert!(first.wanted().now_or_never().is_none());
        let mut hurried = other.hold(&key, Urgency::InAHurry).boxed();
        assert!((&mut hurried).now_or_never().is_none());
        first.wanted().await;

        drop(first);
        assert!((&mut patient).now_or_never().is_none());
        drop(hurried.await.unwrap());
        assert!(patient.await.unwrap().was_awaited);
    }
}

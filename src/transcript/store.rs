//! One agent's transcripts, which any number of processes may share.
//!
//! Locks are taken in one order: a key's, then the downloads', then the folder's.

use std::{
    collections::HashMap,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Catalog, Entry, Header, Ledger, Session, SessionFile, entry, session::Reading};
use crate::{
    disk::{self, Stamp},
    error::{Error, IoContext, Result, blocking},
    model::{
        SessionKey, ThreadRef,
        text::{quoted, short_hash},
        time,
    },
};

/// Keys share this many lock files. It is part of the layout: processes must agree on it.
const KEY_LOCKS: u64 = 64;
/// The ledgers kept in memory cover about this many lines.
const REMEMBERED_LINES: usize = 150_000;
/// What a ledger costs before its first line, in lines.
const LEDGER_OVERHEAD: usize = 32;

pub struct Store {
    pub(super) agent_folder: PathBuf,
    folder: PathBuf,
    catalog: Mutex<(Catalog, Option<FolderState>)>,
    readings: Mutex<Readings>,
}

/// A count of our own changes, which a coarse file clock could hide, and the folder's stamp for everyone else's.
type FolderState = ([u8; 8], Stamp);

impl Store {
    pub fn new(data_dir: &Path, agent: &str) -> Self {
        let agent_folder = data_dir.join("agents").join(agent);
        let folder = agent_folder.join("sessions");
        Self {
            agent_folder,
            folder,
            catalog: Mutex::default(),
            readings: Mutex::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Runs `work` with the key locked, off the async runtime.
    pub async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        key: &SessionKey,
        work: impl FnOnce(&mut Locked) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, key) = (self.clone(), key.clone());
        blocking(move || work(&mut store.lock(&key)?)).await
    }

    /// [`Self::catalog`], off the async runtime.
    pub async fn look<T: Send + 'static>(
        self: &Arc<Self>,
        look: impl FnOnce(&Catalog) -> T + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        blocking(move || store.catalog(look)).await
    }

    /// Looks at the folder as it is now. This needs no right to write.
    pub fn catalog<T>(&self, look: impl FnOnce(&Catalog) -> T) -> Result<T> {
        let path = self.folder_lock();
        let mut cached = self.catalog.lock();
        let lock = File::open(&path).ok();
        lock.as_ref()
            .map(File::lock_shared)
            .transpose()
            .cannot("lock", &path)?;
        self.refresh(&mut cached, lock.as_ref())?;
        Ok(look(&cached.0))
    }

    /// Adds, renames or removes files. `change` keeps the catalog in step, or calls `rescan`.
    pub(super) fn restructure<T>(
        &self,
        change: impl FnOnce(&mut Catalog) -> Result<T>,
    ) -> Result<T> {
        disk::create_folder(&self.folder)?;
        let path = self.folder_lock();
        let mut cached = self.catalog.lock();
        let lock = disk::lock(&path)?;
        self.refresh(&mut cached, Some(&lock))?;
        let changes = cached
            .1
            .take()
            .map_or(0, |(changes, _)| u64::from_le_bytes(changes));
        lock.write_all_at(&changes.wrapping_add(1).to_le_bytes(), 0)
            .cannot("write", &path)?;
        let result = change(&mut cached.0)?;
        cached.1 = self.folder_state(&lock);
        Ok(result)
    }

    fn refresh(
        &self,
        cached: &mut (Catalog, Option<FolderState>),
        lock: Option<&File>,
    ) -> Result<()> {
        let state = lock.and_then(|lock| self.folder_state(lock));
        if state.is_none() || state != cached.1 {
            cached.1 = None;
            cached.0.rescan(&self.folder)?;
            cached.1 = state;
        }
        Ok(())
    }

    fn folder_state(&self, lock: &File) -> Option<FolderState> {
        let mut changes = [0; 8];
        lock.read_at(&mut changes, 0).ok()?;
        Some((changes, Stamp::from(&fs::metadata(&self.folder).ok()?)))
    }

    fn folder_lock(&self) -> PathBuf {
        self.agent_folder.join("locks/folder")
    }

    pub fn lock(&self, key: &SessionKey) -> Result<Locked<'_>> {
        let lock_path = self.agent_folder.join(format!(
            "locks/{:02}",
            short_hash(key.as_str().as_bytes()) % KEY_LOCKS
        ));
        let lock = disk::lock(&lock_path)?;
        let active = self.catalog(|catalog| {
            catalog
                .check_format(key)
                .map(|()| catalog.active(key).cloned())
        })??;
        let session = active.map(|file| self.open(file)).transpose()?;
        Ok(Locked {
            store: self,
            key: key.clone(),
            session,
            draft: lock_path.with_extension("draft"),
            _lock: lock,
        })
    }

    pub(super) fn open(&self, file: Arc<SessionFile>) -> Result<Session> {
        let reading = self
            .readings
            .lock()
            .take(&file.header.id)
            .unwrap_or_default();
        Session::open(self.folder.join(&file.name), file, reading)
    }
}

/// A key that no other thread or process can change until this is dropped.
pub struct Locked<'a> {
    pub(super) store: &'a Store,
    pub(super) key: SessionKey,
    pub(super) session: Option<Session>,
    /// Where a new transcript is written before it gets its name.
    pub(super) draft: PathBuf,
    _lock: File,
}

impl Locked<'_> {
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    /// The active session, unless it belongs to another thread.
    pub fn session_on(&self, thread: &ThreadRef) -> Result<Option<&Session>> {
        match self.session() {
            Some(session) if session.header().thread != *thread => Err(Error::conflict(format!(
                "the session {} belongs to {}, not to {thread}; use another sessionKey",
                quoted(self.key.as_str()),
                session.header().thread
            ))),
            session => Ok(session),
        }
    }

    /// The active session's ledger, or an empty one.
    pub fn ledger(&self) -> &Ledger {
        static EMPTY: std::sync::LazyLock<Ledger> = std::sync::LazyLock::new(Ledger::default);
        self.session().map_or(&EMPTY, Session::ledger)
    }

    /// Appends to the active session, or creates one that holds `entries` from the start.
    pub fn append(&mut self, thread: &ThreadRef, entries: &[Entry]) -> Result<&Session> {
        self.session_on(thread)?;
        let session = match self.session.take() {
            Some(mut session) => session.append(entries).map(|()| session)?,
            None => {
                let file = self.write_draft(self.next_header(thread)?, entries)?;
                self.store
                    .restructure(|catalog| self.publish(catalog, &file))?;
                let mut session = self.store.open(file)?;
                session.mark_synced();
                session
            }
        };
        Ok(self.session.insert(session))
    }

    /// A family is ordered by its headers' times, so they must rise even if the clock does not.
    pub(super) fn next_header(&self, thread: &ThreadRef) -> Result<Header> {
        let newest = self.store.catalog(|catalog| {
            catalog
                .family(&self.key)
                .last()
                .map(|file| file.header.created())
        })?;
        Ok(Header::new(
            self.key.clone(),
            thread.clone(),
            time::now().max(newest.map_or(0, |newest| newest + 1)),
        ))
    }

    pub(super) fn write_draft(
        &self,
        header: Header,
        entries: &[Entry],
    ) -> Result<Arc<SessionFile>> {
        let mut bytes = serde_json::to_vec(&header).map_err(Error::internal)?;
        bytes.push(b'\n');
        bytes.extend(entry::encode(entries, None, time::now())?);
        disk::write_file(&self.draft, &bytes)?;
        Ok(Arc::new(SessionFile::new(
            format!("{}.jsonl", header.id),
            header,
        )))
    }

    pub(super) fn publish(&self, catalog: &mut Catalog, file: &Arc<SessionFile>) -> Result<()> {
        disk::rename(&self.draft, &self.store.folder.join(&file.name))?;
        catalog.insert(file.clone());
        Ok(())
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            self.store
                .readings
                .lock()
                .put(session.file.header.id.clone(), session.reading);
        }
    }
}

/// The most recently used ledgers, by session id.
#[derive(Default)]
struct Readings {
    by_session: HashMap<String, (u64, Box<Reading>)>,
    clock: u64,
    weight: usize,
}

impl Readings {
    fn weight_of(reading: &Reading) -> usize {
        reading.ledger.position().lines as usize + LEDGER_OVERHEAD
    }

    fn take(&mut self, session_id: &str) -> Option<Reading> {
        let (_, reading) = self.by_session.remove(session_id)?;
        self.weight -= Self::weight_of(&reading);
        Some(*reading)
    }

    fn put(&mut self, session_id: String, reading: Reading) {
        self.take(&session_id);
        if self.weight > REMEMBERED_LINES {
            // Dropping the older half at once keeps eviction cheap.
            let mut by_age: Vec<_> = self
                .by_session
                .iter()
                .map(|(id, (used, _))| (*used, id.clone()))
                .collect();
            by_age.sort_unstable();
            for (_, id) in &by_age[..by_age.len().div_ceil(2)] {
                self.take(id);
            }
        }
        self.clock += 1;
        self.weight += Self::weight_of(&reading);
        self.by_session
            .insert(session_id, (self.clock, Box::new(reading)));
    }
}

//! One agent's transcripts, which any number of processes may share.
//!
//! Writers take locks in one order: a key's, then the downloads', then the folder's. Readers need
//! no key's lock, because a transcript only grows and an unfinished write does not count.

use std::{
    fs::{self, File, OpenOptions},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Catalog, Folded, Session, SessionFile, codec,
    header::KeyTag,
    leases::{Lease, Leases, Urgency},
    locks::{KeyLocks, lock_within},
    session::FollowedFold,
};
use crate::{
    blocking::blocking,
    clock,
    core::{
        SessionKey, ThreadRef,
        entry::{Entry, Header},
        state::SessionState,
        text::quoted,
    },
    disk::{self, Stamp},
    error::{Error, IoContext, Result},
    recent::Recent,
};

/// The states that stay in memory: of this many sessions, with this many entries in all.
const CACHED_SESSIONS: usize = 512;
const CACHED_ENTRIES: usize = 500_000;
/// A writer holds a lock for one write, so a wait this long means that its process is stuck.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(60);
/// What has been fetched is worth this wait, even past the deadline.
const SHORTEST_LOCK_WAIT: Duration = Duration::from_millis(200);
/// A reader looks again when a reset has renamed the file under it, but not for ever.
const OPEN_ATTEMPTS: usize = 10;

pub struct Store {
    pub agent: String,
    pub(super) agent_folder: PathBuf,
    folder: PathBuf,
    locks: KeyLocks,
    leases: Leases,
    catalog: Mutex<CachedCatalog>,
    /// Callers of one key take turns at its state.
    states: Mutex<Recent<SessionKey, Arc<Mutex<Option<FollowedFold>>>>>,
}

#[derive(Default)]
struct CachedCatalog {
    catalog: Catalog,
    /// None if the catalog must be read again in any case.
    version: Option<FolderVersion>,
    rescans: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct FolderVersion {
    /// A count of threadmend's changes, which a coarse file clock could hide.
    changes: u64,
    /// For everyone else's changes.
    stamp: Stamp,
}

impl Store {
    pub fn new(data_dir: &Path, agent: &str) -> Self {
        let agent_folder = data_dir.join("agents").join(agent);
        Self {
            folder: agent_folder.join("sessions"),
            locks: KeyLocks::new(agent_folder.join("locks")),
            leases: Leases::new(agent_folder.join("locks/readers")),
            agent: agent.to_owned(),
            agent_folder,
            catalog: Mutex::default(),
            states: Mutex::new(Recent::new(CACHED_SESSIONS, CACHED_ENTRIES)),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Waits until nobody else reads the platform for this key.
    pub async fn lease(&self, key: &SessionKey, urgency: Urgency) -> Result<Lease> {
        self.leases.hold(key, urgency).await
    }

    /// How often the folder has been found changed by someone else, as by a restore from backup.
    pub fn outside_changes(&self) -> Result<u64> {
        self.catalog(|_| ())?;
        Ok(self.catalog.lock().rescans)
    }

    /// Looks at the key's active session as it is now. It blocks.
    pub fn read_now<T>(
        &self,
        key: &SessionKey,
        look: impl FnOnce(Option<&Session>) -> Result<T>,
    ) -> Result<T> {
        self.with_session(key, OpenOptions::new().read(true), |session| {
            look(session.as_ref())
        })
    }

    /// [`Self::read_now`], off the async runtime.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        key: &SessionKey,
        look: impl FnOnce(Option<&Session>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, key) = (self.clone(), key.clone());
        blocking(move || store.read_now(&key, look)).await
    }

    /// Runs `work` with the key locked, off the async runtime.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        key: &SessionKey,
        work: impl FnOnce(&mut Locked) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let done = self
            .write_by(key, Instant::now() + LONGEST_LOCK_WAIT, work)
            .await?;
        done.ok_or_else(|| stuck(&self.locks.path(key)))
    }

    /// [`Self::write`], for a thread that may block.
    pub fn write_now<T>(
        &self,
        key: &SessionKey,
        work: impl FnOnce(&mut Locked) -> Result<T>,
    ) -> Result<T> {
        self.write_within(key, LONGEST_LOCK_WAIT, work)?
            .ok_or_else(|| stuck(&self.locks.path(key)))
    }

    fn write_within<T>(
        &self,
        key: &SessionKey,
        wait: Duration,
        work: impl FnOnce(&mut Locked) -> Result<T>,
    ) -> Result<Option<T>> {
        let lock_path = self.locks.path(key);
        let Some(_lock) = lock_within(&lock_path, wait)? else {
            return Ok(None);
        };
        let draft = lock_path.with_extension("draft");
        self.with_session(key, &writable(), |session| {
            work(&mut Locked {
                store: self,
                key,
                session,
                draft,
            })
            .map(Some)
        })
    }

    /// Waits for each write that is under way, and removes the drafts that crashes have left.
    pub fn wait_for_writers(&self) -> Result<()> {
        for path in self.locks.all_paths().filter(|path| path.exists()) {
            let _lock = lock_within(&path, LONGEST_LOCK_WAIT)?.ok_or_else(|| stuck(&path))?;
            disk::remove(&path.with_extension("draft"))?;
        }
        Ok(())
    }

    /// A folder for files that will be renamed into the sessions folder.
    pub(super) fn work_folder(&self) -> PathBuf {
        self.agent_folder.join("locks")
    }

    /// [`Self::write`], but it gives nothing if the lock cannot be had by the deadline.
    pub async fn write_by<T: Send + 'static>(
        self: &Arc<Self>,
        key: &SessionKey,
        deadline: Instant,
        work: impl FnOnce(&mut Locked) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let deadline = deadline.max(Instant::now() + SHORTEST_LOCK_WAIT);
        let Ok(place_in_queue) = tokio::time::timeout_at(deadline, self.locks.queue(key)).await
        else {
            return Ok(None);
        };
        let wait = deadline.saturating_duration_since(Instant::now());
        let (store, key) = (self.clone(), key.clone());
        blocking(move || {
            let _place_in_queue = place_in_queue;
            store.write_within(&key, wait, work)
        })
        .await
    }

    /// Opens the key's active session, with the state that the last call left if there is one.
    fn with_session<T>(
        &self,
        key: &SessionKey,
        options: &OpenOptions,
        work: impl FnOnce(&mut Option<Session>) -> Result<T>,
    ) -> Result<T> {
        let slot = self.states.lock().get_or_default(key);
        let mut cached = slot.lock();
        let mut session = self.open(key, options, cached.take())?;
        let result = work(&mut session);
        *cached = session.and_then(Session::into_cached);
        let entries = cached
            .as_ref()
            .map_or(0, |cached| cached.folded.state.entry_count());
        drop(cached);
        self.states.lock().put(key.clone(), slot, entries);
        result
    }

    fn open(
        &self,
        key: &SessionKey,
        options: &OpenOptions,
        cached: Option<FollowedFold>,
    ) -> Result<Option<Session>> {
        let mut attempts_left = OPEN_ATTEMPTS;
        loop {
            let Some(active) = self.catalog(|catalog| catalog.checked_active(key))?? else {
                return Ok(None);
            };
            let path = self.folder.join(&active.name);
            attempts_left -= 1;
            match options.open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && attempts_left > 0 => {}
                opened => {
                    let cached =
                        cached.filter(|cached| cached.folded.header.id == active.header.id);
                    return Session::new(path.clone(), opened.cannot("open", &path)?, cached)
                        .map(Some);
                }
            }
        }
    }

    /// Opens any transcript of the folder for reading. It blocks.
    pub fn open_file(&self, file: &SessionFile) -> Result<Session> {
        let path = self.folder.join(&file.name);
        let opened = super::lines::open_even_if_archived(&path).cannot("open", &path)?;
        Session::new(path, opened, None)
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
        let mut cached = self.catalog.lock();
        let lock = self.hold_still()?;
        self.refresh(&mut cached, lock.as_ref())?;
        Ok(look(&cached.catalog))
    }

    /// No file is added, renamed or removed until the result is dropped. There is no lock in a
    /// folder that has never been written to.
    pub fn hold_still(&self) -> Result<Option<File>> {
        let path = self.folder_lock();
        let lock = disk::if_present(File::open(&path)).cannot("open", &path)?;
        lock.as_ref()
            .map(File::lock_shared)
            .transpose()
            .cannot("lock", &path)?;
        Ok(lock)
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
        let changes = cached.version.take().map_or(0, |version| version.changes);
        lock.write_all_at(&changes.wrapping_add(1).to_le_bytes(), 0)
            .cannot("write", &path)?;
        let result = change(&mut cached.catalog)?;
        cached.version = self.folder_version(Some(&lock));
        Ok(result)
    }

    fn refresh(&self, cached: &mut CachedCatalog, lock: Option<&File>) -> Result<()> {
        let version = self.folder_version(lock);
        if version.is_some()
            && version == cached.version
            && !cached.catalog.has_mended_file(&self.folder)
        {
            return Ok(());
        }
        cached.version = None;
        cached.rescans += 1;
        cached.catalog.rescan(&self.folder)?;
        cached.version = version;
        Ok(())
    }

    /// A failure here only means that the folder is listed again.
    fn folder_version(&self, lock: Option<&File>) -> Option<FolderVersion> {
        let mut changes = [0; 8];
        if let Some(lock) = lock {
            lock.read_at(&mut changes, 0).ok()?;
        }
        let stamp = Stamp::from(&fs::metadata(&self.folder).ok()?);
        Some(FolderVersion {
            changes: u64::from_le_bytes(changes),
            stamp,
        })
    }

    fn folder_lock(&self) -> PathBuf {
        self.agent_folder.join("locks/folder")
    }
}

fn stuck(lock: &Path) -> Error {
    Error::internal(format!(
        "another process keeps the lock {}; end it if it is stuck",
        lock.display()
    ))
}

pub(super) fn writable() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).append(true);
    options
}

/// A key that no other thread or process can change meanwhile.
pub struct Locked<'a> {
    pub(super) store: &'a Store,
    pub(super) key: &'a SessionKey,
    pub(super) session: &'a mut Option<Session>,
    /// Where a new transcript is written before it gets its name.
    pub(super) draft: PathBuf,
}

impl Session {
    /// Refuses a session that belongs to another thread.
    pub fn on<'a>(session: Option<&'a Self>, thread: &ThreadRef) -> Result<Option<&'a Self>> {
        match session.map(Self::header) {
            Some(header) if header.thread != *thread => Err(Error::conflict(format!(
                "the session {} belongs to {}, not to {thread}; use another sessionKey",
                quoted(header.session_key.as_str()),
                header.thread
            ))),
            _ => Ok(session),
        }
    }

    /// The session's state, or that of an empty one.
    pub fn state_or_empty(session: Option<&Self>) -> &SessionState {
        static EMPTY: LazyLock<SessionState> = LazyLock::new(SessionState::default);
        session.map_or(&EMPTY, Self::state)
    }
}

impl Locked<'_> {
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    /// Appends to the active session, or creates one that holds `entries` from the start.
    pub fn append(&mut self, thread: &ThreadRef, entries: &[Entry]) -> Result<&Session> {
        Session::on(self.session(), thread)?;
        let session = match self.session.take() {
            Some(mut session) => session.append(entries).map(|()| session)?,
            None => {
                let (file, folded) = self.write_draft(self.next_header(thread)?, entries)?;
                self.store
                    .restructure(|catalog| self.publish(catalog, &file))?;
                let path = self.store.folder.join(&file.name);
                let opened = writable().open(&path).cannot("open", &path)?;
                Session::created(path, opened, folded)?
            }
        };
        Ok(self.session.insert(session))
    }

    /// A family is ordered by its headers' times, so they must rise even if the clock does not.
    pub(super) fn next_header(&self, thread: &ThreadRef) -> Result<Header> {
        let last = self
            .store
            .catalog(|catalog| catalog.family(self.key).last().cloned())?;
        // A deleted session's archives are still read under its key.
        if let Some(last) = last.as_ref().filter(|last| last.header.thread != *thread) {
            return Err(Error::conflict(format!(
                "the key {} has archives of {}, not of {thread}; use another sessionKey, or purge them",
                quoted(self.key.as_str()),
                last.header.thread
            )));
        }
        let created = clock::now().max(last.map_or(0, |last| last.header.created() + 1));
        let id = KeyTag::of(self.key).new_session_id();
        Ok(Header::new(id, self.key.clone(), thread.clone(), created))
    }

    pub(super) fn write_draft(
        &self,
        header: Header,
        entries: &[Entry],
    ) -> Result<(Arc<SessionFile>, Folded)> {
        let mut bytes = serde_json::to_vec(&header).map_err(Error::unexpected)?;
        bytes.push(b'\n');
        let mut folded = Folded::read(&bytes[..]).map_err(Error::unexpected)?;
        let mut encoded = codec::encode(entries, &folded.state, clock::now())?;
        folded.add(entries, encoded.lines, bytes.len() as u64);
        bytes.append(&mut encoded.bytes);
        disk::write_file(&self.draft, &bytes)?;
        Ok((
            Arc::new(SessionFile::new(format!("{}.jsonl", header.id), header)),
            folded,
        ))
    }

    pub(super) fn publish(&self, catalog: &mut Catalog, file: &Arc<SessionFile>) -> Result<()> {
        disk::rename(&self.draft, &self.store.folder.join(&file.name))?;
        catalog.insert(file.clone());
        Ok(())
    }
}

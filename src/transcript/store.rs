//! One agent's sessions. It keeps the states of recent ones, so that a call reads only what their
//! transcripts have gained.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Catalog, FollowedFold, Lease, Locked, Log, Session, SessionFile, Storage, Urgency};
use crate::{
    blocking::blocking,
    core::{
        SessionKey, ThreadRef,
        text::{quoted, short_hash},
    },
    error::{Error, IoContext, Result},
    recent::Recent,
    shelf::Shelf,
};

/// The states that stay in memory: of this many sessions, with this many entries in all. That
/// is about 50 MiB. Another session's transcript is read again when it is next needed.
const CACHED_SESSIONS: usize = 512;
const CACHED_ENTRIES: usize = 100_000;
/// A writer holds a lock for one write, so a wait this long means that its process is stuck.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(60);
/// A writer waits this long for a lock even past its deadline, so that a fetched page is not thrown
/// away.
const SHORTEST_LOCK_WAIT: Duration = Duration::from_millis(200);
/// A reader looks again when a purge has removed the transcript under it, but not for ever.
const OPEN_ATTEMPTS: usize = 10;
/// Keys share this many locks. It is part of the layout: processes must agree on it.
pub const LOCK_COUNT: usize = 64;

pub fn lock_number(key: &SessionKey) -> usize {
    (short_hash(key.as_str().as_bytes()) % LOCK_COUNT as u64) as usize
}

pub struct Store {
    pub agent: String,
    /// Told when this process has released a claim.
    pub claim_released: tokio::sync::Notify,
    pub(super) log: Box<dyn Log>,
    pub(super) shelf: Arc<dyn Shelf>,
    /// Callers of one process wait here for a lock, so that they take no thread while they do.
    queues: Vec<Arc<tokio::sync::Mutex<()>>>,
    /// Each key's state has a mutex of its own, so that only callers of the same key wait for each
    /// other.
    states: Mutex<Recent<SessionKey, Arc<Mutex<Option<FollowedFold>>>>>,
}

impl Store {
    pub fn new(storage: &dyn Storage, agent: &str) -> Self {
        Self {
            agent: agent.to_owned(),
            claim_released: tokio::sync::Notify::new(),
            log: storage.log(agent),
            shelf: storage.shelf(),
            queues: (0..LOCK_COUNT).map(|_| Arc::default()).collect(),
            states: Mutex::new(Recent::new(CACHED_SESSIONS, CACHED_ENTRIES)),
        }
    }

    /// What results and errors call a transcript.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.log.path_of(name)
    }

    /// Waits until nobody else reads the platform for this key.
    pub async fn lease(&self, key: &SessionKey, urgency: Urgency) -> Result<Lease> {
        self.log.leases().hold(key, urgency).await
    }

    /// See [`Log::outside_changes`].
    pub fn outside_changes(&self, thread: Option<&ThreadRef>) -> Result<u64> {
        self.log.outside_changes(thread)
    }

    /// What an operator should mend, apart from the transcripts themselves.
    pub fn examine(&self) -> Result<Vec<String>> {
        self.log.examine()
    }

    /// Looks at the key's active session as it is now. It blocks.
    pub fn read_now<T>(
        &self,
        key: &SessionKey,
        look: impl FnOnce(Option<&Session>) -> Result<T>,
    ) -> Result<T> {
        self.with_session(key, |session| look(session.as_ref()))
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
        done.ok_or_else(|| stuck(key))
    }

    /// [`Self::write`], for a thread that may block.
    pub fn write_now<T>(
        &self,
        key: &SessionKey,
        work: impl FnOnce(&mut Locked) -> Result<T>,
    ) -> Result<T> {
        self.write_within(key, LONGEST_LOCK_WAIT, work)?
            .ok_or_else(|| stuck(key))
    }

    /// [`Self::write`], but it gives nothing if the lock cannot be had by the deadline.
    pub async fn write_by<T: Send + 'static>(
        self: &Arc<Self>,
        key: &SessionKey,
        deadline: Instant,
        work: impl FnOnce(&mut Locked) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let deadline = deadline.max(Instant::now() + SHORTEST_LOCK_WAIT);
        let queue = self.queues[lock_number(key)].clone().lock_owned();
        let Ok(place_in_queue) = tokio::time::timeout_at(deadline, queue).await else {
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

    fn write_within<T>(
        &self,
        key: &SessionKey,
        wait: Duration,
        work: impl FnOnce(&mut Locked) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(lock) = self.log.lock(key, wait)? else {
            return Ok(None);
        };
        self.with_session(key, |session| {
            let mut locked = Locked {
                store: self,
                key,
                session,
                lock: &*lock,
            };
            locked.carry_over_answers()?;
            work(&mut locked).map(Some)
        })
    }

    /// Waits for each write that is under way.
    pub fn wait_for_writers(&self) -> Result<()> {
        self.log.wait_for_writers(LONGEST_LOCK_WAIT)
    }

    /// Opens the key's active session, with the state that the last call left if there is one.
    fn with_session<T>(
        &self,
        key: &SessionKey,
        work: impl FnOnce(&mut Option<Session>) -> Result<T>,
    ) -> Result<T> {
        let slot = self.states.lock().get_or_default(key);
        let mut cached = slot.lock();
        let mut session = self.open_active(key, cached.take())?;
        let result = work(&mut session);
        *cached = session.and_then(Session::into_cached);
        let entries = cached
            .as_ref()
            .map_or(0, |cached| cached.folded.state.entry_count());
        drop(cached);
        self.states.lock().put(key.clone(), slot, entries);
        result
    }

    fn open_active(
        &self,
        key: &SessionKey,
        cached: Option<FollowedFold>,
    ) -> Result<Option<Session>> {
        let mut attempts_left = OPEN_ATTEMPTS;
        loop {
            let Some(active) = self.catalog(|catalog| catalog.checked_active(key))?? else {
                return Ok(None);
            };
            attempts_left -= 1;
            match self.log.open(&active.name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && attempts_left > 0 => {}
                opened => {
                    let path = self.path_of(&active.name);
                    let opened = opened.cannot("open", &path)?;
                    let cached =
                        cached.filter(|cached| cached.folded.header.id == active.header.id);
                    return Session::new(path, opened, cached).map(Some);
                }
            }
        }
    }

    /// Opens any of the agent's transcripts for reading. It blocks.
    pub fn open_file(&self, file: &SessionFile) -> Result<Session> {
        let path = self.path_of(&file.name);
        let opened = self.log.open(&file.name).cannot("open", &path)?;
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

    /// Looks at which transcripts there are now. It blocks.
    pub fn catalog<T>(&self, look: impl FnOnce(&Catalog) -> T) -> Result<T> {
        let (mut look, mut found) = (Some(look), None);
        self.log
            .catalog(&mut |catalog| found = look.take().map(|look| look(catalog)))?;
        found.ok_or_else(|| Error::internal("the store gave no catalog"))
    }
}

fn stuck(key: &SessionKey) -> Error {
    Error::internal(format!(
        "another process keeps the session {} locked; end it if it is stuck",
        quoted(key.as_str())
    ))
}

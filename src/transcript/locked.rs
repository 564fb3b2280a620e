//! Writes to a key's transcripts, while no other thread or process can.

use std::sync::Arc;

use super::{Archival, Draft, Folded, KeyLock, KeyTag, Session, SessionFile, Store, codec};
use crate::{
    clock,
    core::{
        SessionKey, ThreadRef,
        claim::Claims,
        entry::{Entry, Header},
        text::quoted,
        time::Millis,
    },
    error::{Error, Result},
};

pub struct Locked<'a> {
    pub(super) store: &'a Store,
    pub(super) key: &'a SessionKey,
    pub(super) session: &'a mut Option<Session>,
    pub(super) lock: &'a dyn KeyLock,
}

impl Locked<'_> {
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    /// Reads and changes the key's claims, given the store's time. Commits take the same lock, so a
    /// claim and an answer cannot cross.
    pub fn change_claims<T>(&self, change: impl FnOnce(&mut Claims, Millis) -> T) -> Result<T> {
        // A memo that a crash has cut short holds no claims.
        let before: Claims = self
            .lock
            .memo()?
            .and_then(|memo| serde_json::from_slice(&memo).ok())
            .unwrap_or_default();
        let mut claims = before.clone();
        let outcome = change(&mut claims, self.lock.now());
        if claims != before {
            let memo = serde_json::to_vec(&claims).map_err(Error::unexpected)?;
            self.lock.set_memo((!claims.is_empty()).then_some(&memo))?;
        }
        if before.is_held() && !claims.is_held() {
            self.store.claim_released.notify_waiters();
        }
        Ok(outcome)
    }

    pub fn end_claims(&self) -> Result<()> {
        self.change_claims(|claims, _| *claims = Claims::default())
    }

    /// The key's transcripts, oldest first.
    pub fn family(&self) -> Result<Vec<Arc<SessionFile>>> {
        self.store
            .catalog(|catalog| catalog.family(self.key).to_vec())
    }

    /// The key's transcript with this session id, under the name that it has now.
    pub fn file_of(&self, session_id: &str) -> Result<Option<Arc<SessionFile>>> {
        Ok(self
            .family()?
            .into_iter()
            .find(|file| file.header.id == session_id))
    }

    /// Appends to the active session, or creates one that holds `entries` from the start.
    pub fn append(&mut self, thread: &ThreadRef, entries: &[Entry]) -> Result<&Session> {
        Session::on(self.session(), thread)?;
        let session = match self.session.take() {
            Some(mut session) => session
                .append(self.store, self.lock, entries)
                .map(|()| session)?,
            None => self.create(self.next_header(thread)?, entries, None)?,
        };
        Ok(self.session.insert(session))
    }

    /// Appends to any of the key's transcripts. An archive gains nothing but edits and deletions.
    pub fn append_to(
        &mut self,
        file: &SessionFile,
        plan: impl FnOnce(&Session) -> Result<Vec<Entry>>,
    ) -> Result<()> {
        if let Some(active) = self
            .session
            .as_mut()
            .filter(|session| session.header().id == file.header.id)
        {
            return active.append(self.store, self.lock, &plan(active)?);
        }
        let mut archive = self.store.open_file(file)?;
        let entries = plan(&archive)?;
        if entries.is_empty() {
            return Ok(());
        }
        archive.append(self.store, self.lock, &entries)
    }

    /// Puts the draft in the transcript's place. It gives false, and does nothing, if the transcript
    /// has changed since the draft was made.
    pub fn replace(&mut self, file: &SessionFile, draft: &Draft) -> Result<bool> {
        self.session
            .take_if(|session| session.header().id == file.header.id);
        self.lock.replace(&file.name, draft.original, &draft.path)
    }

    /// A family is ordered by its headers' times, so they must rise even if the clock does not.
    pub(super) fn next_header(&self, thread: &ThreadRef) -> Result<Header> {
        let last = self.family()?.pop();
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

    pub(super) fn create(
        &self,
        header: Header,
        entries: &[Entry],
        succeeds: Option<(&SessionFile, Archival)>,
    ) -> Result<Session> {
        let mut bytes = serde_json::to_vec(&header).map_err(Error::unexpected)?;
        bytes.push(b'\n');
        let mut folded = Folded::read(&bytes[..]).map_err(Error::unexpected)?;
        let mut encoded = codec::encode(entries, &folded.state, clock::now())?;
        folded.add(entries, encoded.lines, bytes.len() as u64);
        bytes.append(&mut encoded.bytes);
        let file = SessionFile::new(format!("{}.jsonl", header.id), header);
        let path = self.store.path_of(&file.name);
        let created = self.lock.create(Arc::new(file), &bytes, succeeds)?;
        Session::created(path, created, folded)
    }
}

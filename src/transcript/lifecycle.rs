//! Reset, delete and purge. Each is ordered so that a crash leaves a state that a repeat finishes.

use std::{path::PathBuf, sync::Arc};

use super::{Archival, ArchiveReason, Header, Locked, SessionFile, Store};
use crate::{
    disk,
    error::Result,
    model::{MessageId, ThreadRef, text::sha256_hex, time},
};

pub struct Reset {
    pub session_id: String,
    pub archive: Option<String>,
}

impl Store {
    /// The threads that the daemon may give a session: they have none, and never had one that was deleted or purged.
    pub fn undiscovered(&self, mut threads: Vec<ThreadRef>) -> Result<Vec<ThreadRef>> {
        self.catalog(|catalog| threads.retain(|thread| !catalog.knows(thread)))?;
        threads.retain(|thread| !self.tombstone(thread).exists());
        Ok(threads)
    }

    /// An empty file, named by a hash so that it does not tell what was purged.
    fn tombstone(&self, thread: &ThreadRef) -> PathBuf {
        self.agent_folder
            .join("purged")
            .join(sha256_hex(thread.to_string().as_bytes()))
    }
}

impl Locked<'_> {
    /// Takes the active session out of use, with any torn end set aside first.
    fn close(&mut self) -> Result<Option<Arc<SessionFile>>> {
        let Some(mut session) = self.session.take() else {
            return Ok(None);
        };
        session.append(&[])?;
        Ok(Some(session.file))
    }

    /// The thread that a reset would bind the new session to.
    pub fn thread_for_reset(&self, named: Option<ThreadRef>) -> Result<ThreadRef> {
        match named {
            Some(thread) => self.session_on(&thread).map(|_| thread),
            None => self
                .session()
                .map(|session| session.header().thread.clone())
                .ok_or_else(|| self.key.unknown()),
        }
    }

    pub fn reset(&mut self, thread: &ThreadRef, after: Option<MessageId>) -> Result<Reset> {
        let old = self.close()?;
        let mut header: Header = self.next_header(thread)?;
        (header.reset, header.after) = (true, after);
        header.previous_session_id = old.as_ref().map(|old| old.header.id.clone());
        let new = self.write_draft(header, &[])?;
        let archive = self.store.restructure(|catalog| {
            // The successor comes first: from then on the reset has happened, whatever becomes of the rename.
            self.publish(catalog, &new)?;
            let archival = Archival {
                reason: ArchiveReason::Reset,
                at: new.header.created(),
            };
            old.map(|old| catalog.archive(self.store.folder(), &old, archival))
                .transpose()
        })?;
        Ok(Reset {
            session_id: new.header.id.clone(),
            archive,
        })
    }

    /// Gives the session's id and its archive's name.
    pub fn delete(&mut self) -> Result<(String, String)> {
        let file = self.close()?.ok_or_else(|| self.key.unknown())?;
        let archival = Archival {
            reason: ArchiveReason::Deleted,
            at: time::now().max(file.header.created() + 1),
        };
        let name = self
            .store
            .restructure(|catalog| catalog.archive(self.store.folder(), &file, archival))?;
        Ok((file.header.id.clone(), name))
    }

    /// The key's transcripts, oldest first. It is an error if there are none.
    pub fn family(&self) -> Result<Vec<Arc<SessionFile>>> {
        let family = self
            .store
            .catalog(|catalog| catalog.family(&self.key).to_vec())?;
        if family.is_empty() {
            Err(self.key.unknown())
        } else {
            Ok(family)
        }
    }

    /// Erases the family. The newest file goes last, so the key is known until nothing else is left.
    pub fn erase(&mut self) -> Result<()> {
        let family = self.family()?;
        self.session = None;
        for file in &family {
            disk::replace_file(&self.store.tombstone(&file.header.thread), b"")?;
        }
        disk::remove(&self.draft)?;
        let folder = self.store.folder();
        self.store.restructure(|catalog| {
            for (name, entry) in disk::entries(folder)? {
                let torn_from = name
                    .split_once(".jsonl.torn-")
                    .map(|(stem, _)| format!("{stem}.jsonl"));
                if torn_from
                    .is_some_and(|active| family.iter().any(|file| file.name.starts_with(&active)))
                {
                    disk::remove(&entry.path())?;
                }
            }
            family
                .iter()
                .try_for_each(|file| disk::remove(&folder.join(&file.name)))?;
            disk::sync_folder(folder)?;
            catalog.rescan(folder)
        })
    }
}

//! Reset, delete and purge. Each is ordered so that a crash leaves a state that a repeat finishes.

use std::{path::PathBuf, sync::Arc};

use super::{Archival, ArchiveReason, Locked, Session, SessionFile, Store};
use crate::{
    clock,
    core::{ThreadRef, commit::GivenId, entry::Progress, text::sha256_hex},
    disk,
    error::{IoContext, Result},
};

/// What a reset or a delete has done.
pub struct Archived {
    /// The session that has ended, if there was one.
    pub ended: Option<String>,
    pub archive: Option<String>,
    /// The session that a reset has begun.
    pub successor: Option<String>,
}

impl Store {
    /// The threads that the daemon may give a session: they have none, and never had one that was
    /// deleted or purged.
    pub fn undiscovered(&self, mut threads: Vec<ThreadRef>) -> Result<Vec<ThreadRef>> {
        self.catalog(|catalog| threads.retain(|thread| !catalog.knows(thread)))?;
        let mut undiscovered = Vec::new();
        for thread in threads {
            let marker = self.purge_marker(&thread);
            if !marker.try_exists().cannot("read", &marker)? {
                undiscovered.push(thread);
            }
        }
        Ok(undiscovered)
    }

    /// The key's transcripts, oldest first. It is an error if there are none, or if a file that may
    /// be one of them cannot be read.
    pub fn whole_family(&self, key: &crate::core::SessionKey) -> Result<Vec<Arc<SessionFile>>> {
        let family = self.catalog(|catalog| catalog.checked_family(key).map(<[_]>::to_vec))??;
        if family.is_empty() {
            Err(key.unknown())
        } else {
            Ok(family)
        }
    }

    /// An empty file, named by a hash so that it does not tell what was purged.
    fn purge_marker(&self, thread: &ThreadRef) -> PathBuf {
        self.agent_folder
            .join("purged")
            .join(sha256_hex(thread.as_str().as_bytes()))
    }
}

impl Locked<'_> {
    /// Takes the active session out of use, with any torn end set aside first.
    fn close(&mut self) -> Result<Option<Arc<SessionFile>>> {
        let Some(mut session) = self.session.take() else {
            return Ok(None);
        };
        session.append(&[])?;
        self.store
            .catalog(|catalog| catalog.active(self.key).cloned())
    }

    /// The thread that a reset would bind the new session to.
    pub fn thread_for_reset(&self, named: Option<ThreadRef>) -> Result<ThreadRef> {
        match (named, self.session()) {
            (Some(thread), session) => Session::on(session, &thread).map(|_| thread),
            (None, Some(session)) => Ok(session.header().thread.clone()),
            (None, None) => Err(self.key.unknown()),
        }
    }

    pub fn reset(&mut self, thread: &ThreadRef, after: Option<GivenId>) -> Result<Archived> {
        let state = Session::state_or_empty(self.session());
        let inherited = Progress {
            own_posts: state.own_posts(),
            container: state.container().map(str::to_owned),
            ..Progress::default()
        };
        let mut header = self.next_header(thread)?;
        header.reset = true;
        header.after_order = after.as_ref().and_then(|after| after.order(state));
        header.after = after.map(|after| after.id);

        let old = self.close()?;
        header.previous_session_id = old.as_ref().map(|old| old.header.id.clone());
        let (new, _) = self.write_draft(header, inherited.into_entry().as_slice())?;
        let archive = self.store.restructure(|catalog| {
            // The successor comes first. From then on the reset has happened, whatever becomes of
            // the rename.
            self.publish(catalog, &new)?;
            let archival = Archival {
                reason: ArchiveReason::Reset,
                at: new.header.created(),
            };
            old.map(|old| catalog.archive(self.store.folder(), &old, archival))
                .transpose()
        })?;
        Ok(Archived {
            ended: new.header.previous_session_id.clone(),
            archive,
            successor: Some(new.header.id.clone()),
        })
    }

    pub fn delete(&mut self) -> Result<Archived> {
        let file = self.close()?.ok_or_else(|| self.key.unknown())?;
        let at = clock::now().max(file.header.created() + 1);
        let archival = Archival {
            reason: ArchiveReason::Deleted,
            at,
        };
        let name = self
            .store
            .restructure(|catalog| catalog.archive(self.store.folder(), &file, archival))?;
        Ok(Archived {
            ended: Some(file.header.id.clone()),
            archive: Some(name),
            successor: None,
        })
    }

    /// Erases the family. The newest file goes last, so the key is known until nothing else is left.
    pub fn erase(&mut self, family: &[Arc<SessionFile>]) -> Result<()> {
        *self.session = None;
        for file in family {
            disk::replace_file(&self.store.purge_marker(&file.header.thread), b"")?;
        }
        disk::remove(&self.draft)?;
        let folder = self.store.folder();
        let is_torn_end = |name: &str| {
            let Some((stem, _)) = name.split_once(".jsonl.torn-") else {
                return false;
            };
            family
                .iter()
                .any(|file| file.name.starts_with(&format!("{stem}.jsonl")))
        };
        self.store.restructure(|catalog| {
            for (name, entry) in disk::entries(folder)? {
                if is_torn_end(&name) {
                    disk::remove(&entry.path())?;
                }
            }
            for file in family {
                disk::remove(&folder.join(&file.name))?;
            }
            disk::sync_folder(folder)?;
            catalog.rescan(folder)
        })
    }
}

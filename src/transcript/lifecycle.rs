//! Reset, delete and purge. Each is ordered so that a crash leaves a state that a repeat finishes.

use std::{path::PathBuf, sync::Arc};

use super::{Archival, ArchiveReason, FileName, Locked, Session, SessionFile, Store};
use crate::{
    clock,
    core::{ThreadRef, commit::GivenId, entry::Progress, text::sha256_hex, time::Millis},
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

    /// Removes the torn ends that were set aside. `is_doomed` gets the stem of their transcript's
    /// name, and when each was set aside.
    pub fn remove_torn_ends(&self, is_doomed: impl Fn(&str, Millis) -> bool) -> Result<()> {
        for (name, entry) in disk::entries(self.folder())? {
            let Some((transcript, time)) = name.rsplit_once(".torn-") else {
                continue;
            };
            if FileName::parse(transcript)
                .is_some_and(|transcript| is_doomed(transcript.stem, time.parse().unwrap_or(0)))
            {
                disk::remove(&entry.path())?;
            }
        }
        Ok(())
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
            dismissed: if state.own_posts() {
                state.dismissed()
            } else {
                Vec::new()
            },
            answered: state.answered_so_far(),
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

    /// Removes some of the key's transcripts, oldest first, so the key is known until nothing else
    /// is left. The daemon never gives their threads a session again by itself.
    pub fn remove(&mut self, files: &[Arc<SessionFile>]) -> Result<()> {
        self.session.take_if(|session| {
            files
                .iter()
                .any(|file| file.header.id == session.header().id)
        });
        for file in files {
            disk::replace_file(&self.store.purge_marker(&file.header.thread), b"")?;
        }
        disk::remove(&self.draft)?;
        let folder = self.store.folder();
        self.store.restructure(|catalog| {
            for file in files {
                disk::remove(&folder.join(&file.name))?;
            }
            catalog.remove(self.key, files);
            disk::sync_folder(folder)
        })
    }
}

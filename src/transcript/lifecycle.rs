//! Reset, delete and purge.

use std::sync::Arc;

use super::{Archival, ArchiveReason, FileName, Locked, Session, SessionFile, Store};
use crate::{
    clock,
    core::{
        SessionKey, ThreadRef, commit::GivenId, entry::Progress, text::sha256_hex, time::Millis,
    },
    error::Result,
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
            if self.shelf.stamp(&self.purge_marker(&thread))?.is_none() {
                undiscovered.push(thread);
            }
        }
        Ok(undiscovered)
    }

    /// When a session of the thread was last purged or deleted.
    pub fn ended_at(&self, thread: &ThreadRef) -> Result<Option<Millis>> {
        let marker = self.purge_marker(thread);
        let written = self
            .shelf
            .get(&marker)?
            .and_then(|time| str::from_utf8(&time).ok()?.parse().ok());
        let purged_at = match written {
            Some(time) => Some(time),
            // Earlier releases left the marker empty.
            None => self
                .shelf
                .stamp(&marker)?
                .map(|stamp| stamp.changed / 1_000_000),
        };
        let deleted_at = self.catalog(|catalog| {
            let archivals = catalog.files_on(thread).filter_map(|file| file.archival);
            archivals
                .filter(|archival| archival.reason == ArchiveReason::Deleted)
                .map(|archival| archival.at)
                .max()
        })?;
        Ok(purged_at.max(deleted_at))
    }

    /// The key's transcripts, oldest first. It is an error if there are none, or if a file that may
    /// be one of them cannot be read.
    pub fn whole_family(&self, key: &SessionKey) -> Result<Vec<Arc<SessionFile>>> {
        let family = self.catalog(|catalog| catalog.checked_family(key).map(<[_]>::to_vec))??;
        if family.is_empty() {
            Err(key.unknown())
        } else {
            Ok(family)
        }
    }

    /// Keeps what an unfinished write has left at a transcript's end, for a person to look at.
    pub(super) fn set_aside(&self, name: &str, torn_end: &[u8]) -> Result<()> {
        let aside = format!("{}/{name}.torn-{}", self.torn_ends(), clock::now());
        self.shelf.put(&aside, torn_end)?;
        tracing::warn!(path = ?self.path_of(name), kept_in = ?self.shelf.path_of(&aside), "set aside the torn end of an unfinished write");
        Ok(())
    }

    /// Removes the torn ends that were set aside. `is_doomed` gets the stem of their transcript's
    /// name, and when each was set aside.
    pub fn remove_torn_ends(&self, is_doomed: impl Fn(&str, Millis) -> bool) -> Result<()> {
        for name in self.shelf.names_in(&self.torn_ends())? {
            let Some((transcript, time)) = name.rsplit_once(".torn-") else {
                continue;
            };
            if FileName::parse(transcript)
                .is_some_and(|transcript| is_doomed(transcript.stem, time.parse().unwrap_or(0)))
            {
                self.shelf.remove(&format!("{}/{name}", self.torn_ends()))?;
            }
        }
        Ok(())
    }

    fn torn_ends(&self) -> String {
        format!("agents/{}/sessions", self.agent)
    }

    /// The shelf item that holds the time of a thread's purge. It is named by a hash, so that it
    /// does not tell what was purged.
    fn purge_marker(&self, thread: &ThreadRef) -> String {
        format!(
            "agents/{}/purged/{}",
            self.agent,
            sha256_hex(thread.as_str().as_bytes())
        )
    }
}

impl Locked<'_> {
    /// Takes the active session out of use, with any torn end set aside first.
    fn close(&mut self) -> Result<Option<Arc<SessionFile>>> {
        let Some(mut session) = self.session.take() else {
            return Ok(None);
        };
        session.append(self.store, self.lock, &[])?;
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
            bot: state.bot().cloned(),
            ..Progress::default()
        };
        let mut header = self.next_header(thread)?;
        header.reset = true;
        header.has_earlier_answers = true;
        header.after_order = after.as_ref().and_then(|after| after.order(state));
        header.after = after.map(|after| after.id);
        let old = self.close()?;
        header.previous_session_id = old.as_ref().map(|old| old.header.id.clone());
        let archival = Archival {
            reason: ArchiveReason::Reset,
            at: header.created(),
        };
        let succeeds = old.as_deref().map(|old| (old, archival));
        let new = self.create(header, inherited.into_entry().as_slice(), succeeds)?;
        Ok(Archived {
            ended: new.header().previous_session_id.clone(),
            archive: old.map(|old| archival.rename(&old.name)),
            successor: Some(new.header().id.clone()),
        })
    }

    /// A reset by an earlier release did not note what had been answered, so the archives are asked
    /// before the session's first write.
    pub(super) fn carry_over_answers(&mut self) -> Result<()> {
        let Some(session) = self
            .session()
            .filter(|session| session.state().lacks_earlier_answers())
        else {
            return Ok(());
        };
        let thread = session.header().thread.clone();
        let mut carried = Progress {
            has_earlier_answers: true,
            ..Progress::default()
        };
        for file in self.family()?.iter().filter(|file| file.archival.is_some()) {
            // An archive that cannot be read must not stop the session, and `doctor` finds it.
            if let Ok(archive) = self.store.open_file(file) {
                let answered = archive.state().answered_so_far();
                carried.answered.through = carried.answered.through.max(answered.through);
                carried.answered.ids.extend(answered.ids);
            }
        }
        self.append(&thread, carried.into_entry().as_slice())
            .map(drop)
    }

    pub fn delete(&mut self) -> Result<Archived> {
        let file = self.close()?.ok_or_else(|| self.key.unknown())?;
        let at = clock::now().max(file.header.created() + 1);
        let archival = Archival {
            reason: ArchiveReason::Deleted,
            at,
        };
        self.lock.archive(&file, archival)?;
        Ok(Archived {
            ended: Some(file.header.id.clone()),
            archive: Some(archival.rename(&file.name)),
            successor: None,
        })
    }

    /// Removes some of the key's transcripts. The oldest goes first, so that after a crash the
    /// newest is still there and a repeat finds the key. The daemon never gives their threads a
    /// session again by itself.
    pub fn remove(&mut self, files: &[Arc<SessionFile>]) -> Result<()> {
        self.session.take_if(|session| {
            files
                .iter()
                .any(|file| file.header.id == session.header().id)
        });
        for file in files {
            let marker = self.store.purge_marker(&file.header.thread);
            self.store
                .shelf
                .put(&marker, clock::now().to_string().as_bytes())?;
        }
        self.lock.remove(files)
    }
}

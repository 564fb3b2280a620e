//! Erases within the transcripts of one thread.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    fate::{Findings, LineJudge, Policy},
    job::ErasureJob,
};
use crate::{
    clock,
    core::{MessageId, SessionKey, deletions::deletion, merge::FetchStart, time::Millis},
    error::Result,
    files::hashes_in,
    transcript::{Fate, LineView, Locked, Session, SessionFile, Store},
};

/// What has been taken out, or in a dry run would be.
#[derive(Default)]
pub struct Totals {
    pub messages: usize,
    pub newest_by_erased: Option<Millis>,
    pub keys: HashSet<SessionKey>,
    /// How many references to each download.
    pub references: HashMap<String, usize>,
}

pub struct ThreadErasure<'a> {
    pub store: &'a Store,
    pub policy: &'a Policy,
    pub files: Vec<Arc<SessionFile>>,
    pub findings: Findings,
}

/// What a rewrite of one transcript would take out.
#[derive(Default)]
struct Preview {
    is_changed: bool,
    messages: HashSet<MessageId>,
    turns_without_id: usize,
    references: Vec<String>,
}

impl ThreadErasure<'_> {
    /// Without a job, nothing is changed.
    pub fn run(&mut self, mut job: Option<&mut ErasureJob>, totals: &mut Totals) -> Result<()> {
        for file in &self.files {
            self.findings
                .gather(&self.store.open_file(file)?, self.policy)?;
        }
        totals.newest_by_erased = totals.newest_by_erased.max(self.findings.newest_by_erased);
        if let Some((job, newest)) = job.as_ref().zip(self.findings.newest_expired) {
            job.eraser.mark_expired_through(newest)?;
        }
        let mut messages = HashSet::new();
        for file in &self.files {
            if self.policy.erases_deleted() && job.is_some() {
                self.pass_on_deletions(file)?;
            }
            let session = self.store.open_file(file)?;
            let preview = self.preview(file, &session)?;
            if !preview.is_changed {
                continue;
            }
            if let Some(job) = &mut job {
                job.will_change(file)?;
                self.rewrite(job, file, &session, &preview)?;
            }
            totals.keys.insert(file.header.session_key.clone());
            totals.messages += preview.turns_without_id;
            messages.extend(preview.messages);
            for hash in preview.references {
                *totals.references.entry(hash).or_default() += 1;
            }
        }
        totals.messages += messages.len();
        Ok(())
    }

    fn fate<'a>(
        &'a self,
        file: &SessionFile,
        session: &'a Session,
    ) -> impl Fn(&LineView) -> Fate + 'a {
        let judge = LineJudge::new(
            self.policy,
            &self.findings,
            session,
            file.archival.is_some(),
        );
        move |line| judge.fate(line)
    }

    fn preview(&self, file: &SessionFile, session: &Session) -> Result<Preview> {
        let state = session.state();
        let first_lines: HashMap<u32, Option<&MessageId>> = state
            .all()
            .map(|message| (message.line, message.id.as_ref()))
            .collect();
        // A torn end may hold anyone's words, so a transcript that has one is always rewritten.
        let mut preview = Preview {
            is_changed: session.is_torn(),
            ..Preview::default()
        };
        session.judge_lines(self.fate(file, session), |fate, line| {
            preview.is_changed |= fate != Fate::Keep;
            if matches!(fate, Fate::Erase(_) | Fate::Blank | Fate::DropForwards(_)) {
                let hashes = hashes_in(line.bytes).map(str::to_owned);
                preview.references.extend(hashes);
            }
            if matches!(fate, Fate::Erase(_) | Fate::Blank) {
                match first_lines.get(&line.number) {
                    Some(&Some(id)) => _ = preview.messages.insert(id.clone()),
                    Some(None) => preview.turns_without_id += 1,
                    None => {}
                }
            }
            Ok(())
        })?;
        Ok(preview)
    }

    /// The draft is written before the key is locked, so that turns go on meanwhile. If one of them
    /// changes the transcript, the work is done again under the lock.
    fn rewrite(
        &self,
        job: &ErasureJob,
        file: &SessionFile,
        session: &Session,
        preview: &Preview,
    ) -> Result<()> {
        let draft_of = |session: &Session, preview: &Preview| {
            job.eraser
                .files
                .withdraw(preview.references.iter().map(String::as_str))?;
            self.store
                .draft(&job.name, session, self.fate(file, session))
        };
        let draft = draft_of(session, preview)?;
        self.store.write_now(&file.header.session_key, |locked| {
            let Some(file) = locked.file_of(&file.header.id)? else {
                return Ok(());
            };
            if !locked.replace(&file, &draft)? {
                let session = self.store.open_file(&file)?;
                let draft = draft_of(&session, &self.preview(&file, &session)?)?;
                if !locked.replace(&file, &draft)? {
                    return Err(crate::error::Error::internal(format!(
                        "another program keeps changing {}; stop it, and try again",
                        file.name
                    )));
                }
            }
            Ok(())
        })
    }

    /// Tells a transcript of the deletions that the thread's other transcripts know of.
    fn pass_on_deletions(&self, file: &SessionFile) -> Result<()> {
        let plan = |session: &Session| {
            let start = FetchStart {
                time: clock::now(),
                seq: session.state().seq(),
            };
            let deleted = session.state().all().filter(|message| {
                message.is_stored() && self.findings.is_deleted_elsewhere(message)
            });
            Ok(deleted
                .filter_map(|message| deletion(message, start))
                .collect::<Vec<_>>())
        };
        if self.files.len() == 1 || plan(&self.store.open_file(file)?)?.is_empty() {
            return Ok(());
        }
        self.store.write_now(&file.header.session_key, |locked| {
            match locked.file_of(&file.header.id)? {
                Some(file) => locked.append_to(&file, plan),
                None => Ok(()),
            }
        })
    }

    /// Removes the transcripts that `max_age` has left without a message.
    pub fn remove_emptied(&self, job: &mut ErasureJob, expired_before: Millis) -> Result<()> {
        let is_emptied = |file: &SessionFile| -> Result<bool> {
            let session = self.store.open_file(file)?;
            let state = session.state();
            // A new transcript may simply have no message yet.
            let is_old = file.header.created() < expired_before || state.has_erased_lines();
            Ok(is_old && state.shown().is_empty())
        };
        let mut keys = HashSet::new();
        for file in &self.files {
            if is_emptied(file)? {
                keys.insert(&file.header.session_key);
            }
        }
        for key in keys {
            job.begin()?;
            self.store.write_now(key, |locked: &mut Locked| {
                // Only the oldest can go, or an archive would be taken for the newest of its
                // family.
                let mut emptied = Vec::new();
                for file in self.store.catalog(|catalog| catalog.family(key).to_vec())? {
                    if !is_emptied(&file)? {
                        break;
                    }
                    emptied.push(file);
                }
                job.remove(self.store, locked, &emptied)
            })?;
        }
        Ok(())
    }
}

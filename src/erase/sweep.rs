//! Goes through the whole store, a thread at a time, so that memory stays bounded.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    Eraser, Erasure, ProgressReport,
    fate::{Findings, Policy},
    job::ErasureJob,
    scan,
    thread::{ThreadErasure, Totals},
};
use crate::{
    cache::SweptRow,
    core::{ThreadRef, text::short_hash, time::Millis},
    error::{Error, Result},
    files::hashes_in,
    transcript::{SessionFile, Store},
};

/// How many threads' rows are in memory at once.
const THREADS_AT_ONCE: usize = 1000;

/// The threads that a sweep goes through.
#[derive(Default)]
pub struct ThreadList {
    threads: Vec<(Arc<Store>, ThreadRef)>,
    /// Why a transcript that may be on one of them cannot be read.
    unusable: Option<Error>,
}

impl ThreadList {
    pub fn of(only: (Arc<Store>, ThreadRef)) -> Self {
        Self {
            threads: vec![only],
            unusable: None,
        }
    }
}

impl Eraser {
    pub(super) fn threads(&self, is_wanted: impl Fn(&ThreadRef) -> bool) -> Result<ThreadList> {
        let mut list = ThreadList::default();
        for store in self.stores.all()? {
            // A write that began before the newest mark may still store what it names, so wait for
            // those.
            store.wait_for_writers()?;
            store.catalog(|catalog| {
                let wanted = catalog.threads().filter(|thread| is_wanted(thread));
                list.threads
                    .extend(wanted.map(|thread| (store.clone(), thread.clone())));
                if let Some((_, error)) = catalog.unusable().next() {
                    list.unusable = Some(error.clone());
                }
            })?;
        }
        Ok(list)
    }

    /// One thread's trouble does not keep the others from being erased. It is the error at the end.
    pub(super) fn sweep(
        &self,
        policy: &Policy,
        mut job: Option<ErasureJob>,
        list: &ThreadList,
        progress: ProgressReport,
    ) -> Result<Erasure> {
        let mut outcome = list.unusable.clone().map_or(Ok(()), Err);
        let mut totals = Totals::default();
        let sweep = Sweep::new(policy);
        let mut done = 0;
        for threads in list.threads.chunks(THREADS_AT_ONCE) {
            let keys: Vec<i64> = threads
                .iter()
                .map(|(store, thread)| sweep.key(store, thread))
                .collect();
            // Earlier sweeps did not look for what a new erasure names, so their rows are of no
            // use.
            let earlier = if policy.is_new {
                HashMap::new()
            } else {
                self.cache.swept(&keys)
            };
            let mut rows = Vec::new();
            for ((store, thread), key) in threads.iter().zip(keys) {
                progress(done, list.threads.len());
                done += 1;
                let earlier = earlier.get(&key).copied();
                match sweep.thread(store, thread, job.as_mut(), earlier, &mut totals) {
                    Ok(row) => {
                        rows.extend(Some(row).filter(|&row| !policy.is_new && Some(row) != earlier))
                    }
                    // A fault that may pass has left readable text behind, so it is the one to tell.
                    Err(error) if error.may_pass() => outcome = Err(error),
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
            self.cache.save_swept(&rows);
        }
        let files = match &job {
            Some(job) => job.finish(),
            None => self.count_unshared(totals.references),
        };
        outcome?;
        let sessions = job
            .iter()
            .flat_map(|job| &job.keys)
            .chain(&totals.keys)
            .collect::<HashSet<_>>()
            .len();
        Ok(Erasure {
            messages: totals.messages,
            newest_by_erased: totals.newest_by_erased,
            sessions,
            files: files?,
            unreached: self.unreached(),
            removed: job.map(|job| job.removed).unwrap_or_default(),
        })
    }

    /// How many downloads have no references but these.
    fn count_unshared(&self, references: HashMap<String, usize>) -> Result<usize> {
        let mut found: HashMap<&str, usize> =
            references.keys().map(|hash| (hash.as_str(), 0)).collect();
        for listed in self
            .all_transcripts()?
            .iter()
            .filter(|_| !references.is_empty())
        {
            listed.store.any_line(&listed.name, |line| {
                for hash in hashes_in(line.bytes) {
                    if let Some(count) = found.get_mut(hash) {
                        *count += 1;
                    }
                }
                false
            })?;
        }
        Ok(references
            .iter()
            .filter(|(hash, count)| found[hash.as_str()] <= **count)
            .count())
    }
}

pub fn files_on(store: &Store, thread: &ThreadRef) -> Result<Vec<Arc<SessionFile>>> {
    store.catalog(|catalog| catalog.files_on(thread).cloned().collect())
}

struct Sweep<'a> {
    policy: &'a Policy,
    /// Sweeps that look for different things keep their rows apart.
    kind: String,
    people: u64,
}

impl<'a> Sweep<'a> {
    fn new(policy: &'a Policy) -> Self {
        let has_age_limit = policy.erasures.expired_before().is_some();
        Self {
            policy,
            kind: format!("{} {has_age_limit}", policy.erases_deleted()),
            people: policy.erasures.hash_of_people(),
        }
    }

    fn key(&self, store: &Store, thread: &ThreadRef) -> i64 {
        let name = format!("{} {} {thread}", self.kind, store.agent);
        short_hash(name.as_bytes()) as i64
    }

    fn premises(&self, store: &Store, files: &[Arc<SessionFile>]) -> Result<i64> {
        let mut premises = self.people.to_string();
        for file in files {
            premises += &format!(" {:?}", store.version(&file.name)?);
        }
        Ok(short_hash(premises.as_bytes()) as i64)
    }

    fn thread(
        &self,
        store: &Store,
        thread: &ThreadRef,
        mut job: Option<&mut ErasureJob>,
        earlier: Option<SweptRow>,
        totals: &mut Totals,
    ) -> Result<SweptRow> {
        loop {
            let files = files_on(store, thread)?;
            let count = files.len();
            match self.transcripts(store, thread, files, job.as_deref_mut(), earlier, totals) {
                // Another sweep or a purge has removed one of them meanwhile.
                Err(_) if files_on(store, thread)?.len() < count => {}
                swept => return swept,
            }
        }
    }

    fn transcripts(
        &self,
        store: &Store,
        thread: &ThreadRef,
        files: Vec<Arc<SessionFile>>,
        mut job: Option<&mut ErasureJob>,
        earlier: Option<SweptRow>,
        totals: &mut Totals,
    ) -> Result<SweptRow> {
        let policy = self.policy;
        // The versions are taken before any rewrite, so the next sweep looks again at a thread that
        // this one changes.
        let premises = self.premises(store, &files)?;
        let row = |oldest: Option<Millis>| SweptRow {
            thread: self.key(store, thread),
            premises,
            oldest,
        };
        let is_due = |oldest| policy.erasures.is_expired(oldest);
        if let Some(earlier) = earlier
            .filter(|earlier| earlier.premises == premises && !earlier.oldest.is_some_and(is_due))
        {
            return Ok(earlier);
        }

        let mut may_change = policy.erasures.expired_before().is_some();
        for file in &files {
            may_change = may_change
                || store.any_line(&file.name, |line| {
                    scan::may_be_concerned(line, thread, policy)
                })?;
        }
        if !may_change {
            return Ok(row(None));
        }
        let mut erasure = ThreadErasure {
            store,
            policy,
            files,
            findings: Findings::default(),
        };
        erasure.run(job.as_deref_mut(), totals)?;
        if let Some((job, limit)) = job.zip(policy.erasures.expired_before()) {
            erasure.remove_emptied(job, limit)?;
        }
        Ok(row(erasure.findings.oldest))
    }
}

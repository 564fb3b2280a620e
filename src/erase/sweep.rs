//! Goes through the whole store, a thread at a time, so that memory stays bounded.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use super::{
    Eraser, Erasure, Progress,
    fate::{Findings, Policy},
    job::Job,
    scan,
    thread::{ThreadErasure, Totals},
};
use crate::{
    core::{ThreadRef, time::Millis},
    disk::{self, Stamp},
    error::{IoContext, Result},
    files::hashes_in,
    transcript::{SessionFile, Store},
};

/// By sessions folder and thread.
pub type SweptThreads = HashMap<(PathBuf, ThreadRef), SweptThread>;

/// A thread's transcripts as a sweep found them.
pub struct SweptThread {
    stamps: Vec<Stamp>,
    oldest: Option<Millis>,
}

impl Eraser {
    /// One thread's trouble does not keep the others from being erased. It is the error at the end.
    pub(super) fn sweep(
        &self,
        policy: &Policy,
        mut job: Option<Job>,
        is_wanted: impl Fn(&ThreadRef) -> bool,
        swept: &mut SweptThreads,
        progress: Progress,
    ) -> Result<Erasure> {
        let (mut threads, mut outcome) = (Vec::new(), Ok(()));
        for store in self.stores.all()? {
            if job.is_some() {
                // Any write that did not see the mark has ended after this.
                store.wait_for_writers()?;
            }
            store.catalog(|catalog| {
                threads.extend(
                    catalog
                        .threads()
                        .filter(|thread| is_wanted(thread))
                        .map(|thread| (store.clone(), thread.clone())),
                );
                if let Some((_, error)) = catalog.unusable().next() {
                    outcome = Err(error.clone());
                }
            })?;
        }
        let (mut totals, mut earlier) = (Totals::default(), std::mem::take(swept));
        for (done, (store, thread)) in threads.iter().enumerate() {
            progress(done, threads.len());
            let place = (store.folder().to_owned(), thread.clone());
            match sweep_thread(
                store,
                thread,
                policy,
                job.as_mut(),
                earlier.remove(&place),
                &mut totals,
            ) {
                Ok(state) => _ = swept.insert(place, state),
                Err(error) => outcome = outcome.and(Err(error)),
            }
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
        for path in self
            .all_transcripts()?
            .keys()
            .filter(|_| !references.is_empty())
        {
            scan::any_line(path, |line| {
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

fn sweep_thread(
    store: &Store,
    thread: &ThreadRef,
    policy: &Policy,
    mut job: Option<&mut Job>,
    earlier: Option<SweptThread>,
    totals: &mut Totals,
) -> Result<SweptThread> {
    let files = files_on(store, thread)?;
    let paths: Vec<PathBuf> = files
        .iter()
        .map(|file| store.folder().join(&file.name))
        .collect();
    let stamp = |path: &PathBuf| {
        Ok(disk::if_present(path.metadata())
            .cannot("read", path)?
            .as_ref()
            .map(Stamp::from)
            .unwrap_or_default())
    };
    let stamps = paths.iter().map(stamp).collect::<Result<Vec<_>>>()?;
    let is_in_order = |earlier: &SweptThread| {
        earlier.stamps == stamps
            && !earlier
                .oldest
                .is_some_and(|time| policy.erasures.is_expired(time))
    };
    if let Some(earlier) = earlier.filter(is_in_order) {
        return Ok(earlier);
    }
    let mut may_change = policy.erasures.expired_before().is_some();
    for path in &paths {
        may_change = may_change
            || scan::any_line(path, |line| scan::may_be_concerned(line, thread, policy))?;
    }
    if !may_change {
        return Ok(SweptThread {
            stamps,
            oldest: None,
        });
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
    // If it has changed, its stamps have too, and the next sweep looks at it once more.
    Ok(SweptThread {
        stamps,
        oldest: erasure.findings.oldest,
    })
}

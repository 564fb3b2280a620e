//! A restored backup may hold what has been erased since. So before anything is read from the
//! store, the marks are applied again to the transcripts that no sweep has seen as they are.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;

use super::{
    Eraser,
    fate::{Policy, Withdrawn},
    job::ErasureJob,
    sweep::ThreadList,
};
use crate::{
    blocking::blocking,
    core::{
        ThreadRef,
        erasure::{Erasures, Marks},
    },
    error::Result,
    transcript::Store,
};

/// What this process has applied the marks to. Our own writes obey them, so that holds until the
/// marks change or someone else changes the folder.
#[derive(Default)]
pub struct CaughtUp(Mutex<Applied>);

#[derive(Default)]
struct Applied {
    circumstances: Circumstances,
    threads: HashSet<ThreadRef>,
    is_everywhere: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Circumstances {
    marks: Arc<Marks>,
    outside_changes: u64,
}

impl Eraser {
    /// Call it before the transcripts of this thread are read.
    pub async fn catch_up_on(
        self: &Arc<Self>,
        store: &Arc<Store>,
        thread: &ThreadRef,
    ) -> Result<()> {
        let (eraser, only) = (self.clone(), (store.clone(), thread.clone()));
        blocking(move || eraser.catch_up_with(Some(only))).await
    }

    /// Call it before any transcript may be read.
    pub fn catch_up(&self) -> Result<()> {
        self.clear_local_copies()?;
        self.catch_up_with(None)
    }

    fn catch_up_with(&self, only: Option<(Arc<Store>, ThreadRef)>) -> Result<()> {
        let marks = self.marks.load()?;
        if marks.is_empty() {
            return Ok(());
        }
        let thread = only.as_ref().map(|(_, thread)| thread.clone());
        let stores = self.stores.all()?;
        let outside_changes = stores
            .iter()
            .map(|store| store.outside_changes(thread.as_ref()))
            .sum::<Result<_>>()?;
        let circumstances = Circumstances {
            marks,
            outside_changes,
        };
        if self.caught_up.has(&circumstances, thread.as_ref()) {
            return Ok(());
        }

        let policy = Policy {
            erasures: Erasures::new(circumstances.marks.clone(), None),
            withdrawn: Withdrawn::Stays,
            is_new: false,
        };
        let list = match only {
            Some(only) => ThreadList::of(only),
            None => self.threads(|_| true)?,
        };
        match self.sweep(&policy, Some(ErasureJob::new(self)), &list, &|_, _| {}) {
            Ok(_) => self.caught_up.add(&circumstances, thread),
            // On a full disk, say, the reading would show what is still to be erased.
            Err(error) if error.may_pass() => return Err(error),
            // A damaged transcript shows nothing, and must not hide all others.
            Err(error) => {
                tracing::warn!("earlier erasures could not be applied everywhere: {error}")
            }
        }
        Ok(())
    }
}

impl CaughtUp {
    fn has(&self, circumstances: &Circumstances, thread: Option<&ThreadRef>) -> bool {
        let applied = self.0.lock();
        let has_thread = thread.is_some_and(|thread| applied.threads.contains(thread));
        applied.circumstances == *circumstances && (applied.is_everywhere || has_thread)
    }

    fn add(&self, circumstances: &Circumstances, thread: Option<ThreadRef>) {
        let mut applied = self.0.lock();
        if applied.circumstances != *circumstances {
            *applied = Applied {
                circumstances: circumstances.clone(),
                ..Applied::default()
            };
        }
        applied.is_everywhere |= thread.is_none();
        applied.threads.extend(thread);
    }
}

//! One erasure: it changes transcripts, and then removes the other copies of what it took out.

use std::{collections::HashSet, sync::Arc};

use tokio::sync::SemaphorePermit;

use super::{Eraser, scan::ListedTranscript};
use crate::{
    core::{SessionKey, time::Millis},
    error::{Error, Result},
    files::{Files, hashes_in},
    shelf::ItemLock,
    transcript::{FileName, Locked, SessionFile, Store},
};

/// How many erasures may run at once. Each holds its marker's lock to its end and needs further
/// locks on the way, and PostgreSQL's pool has connections for only a few.
pub const MOST_AT_ONCE: usize = 3;
const UNFINISHED: &str = "unfinished-";

fn marker_of(erasure: &str) -> String {
    format!("erased/{UNFINISHED}{erasure}")
}

pub struct ErasureJob<'a> {
    pub eraser: &'a Eraser,
    pub name: String,
    /// A locked item that is there from the first change until the other copies are gone. One that
    /// nobody has locked was left by a crash.
    marker: Option<(ItemLock, SemaphorePermit<'a>)>,
    /// The keys whose transcripts have changed.
    pub keys: HashSet<SessionKey>,
    /// The stems of those transcripts' names.
    stems: HashSet<String>,
    /// The ids of the sessions that are gone.
    pub removed: Vec<String>,
    /// Torn ends that were set aside before this time go, whoever's they are.
    pub torn_before: Millis,
}

impl<'a> ErasureJob<'a> {
    pub fn new(eraser: &'a Eraser) -> Self {
        Self {
            eraser,
            name: uuid::Uuid::new_v4().simple().to_string(),
            marker: None,
            keys: HashSet::new(),
            stems: HashSet::new(),
            removed: Vec::new(),
            torn_before: Millis::MIN,
        }
    }

    /// It may wait for other erasures, so call it before a key is locked.
    pub fn begin(&mut self) -> Result<()> {
        if self.marker.is_none() {
            let turn = futures::executor::block_on(self.eraser.running.acquire())
                .map_err(Error::unexpected)?;
            self.marker = Some((self.eraser.shelf.lock(&marker_of(&self.name))?, turn));
        }
        Ok(())
    }

    /// Call it before a transcript is changed.
    pub fn will_change(&mut self, file: &SessionFile) -> Result<()> {
        self.begin()?;
        self.keys.insert(file.header.session_key.clone());
        self.stems
            .extend(FileName::parse(&file.name).map(|name| name.stem.to_owned()));
        Ok(())
    }

    /// Removes whole transcripts of the locked key.
    pub fn remove(
        &mut self,
        store: &Store,
        locked: &mut Locked,
        files: &[Arc<SessionFile>],
    ) -> Result<()> {
        for file in files {
            self.will_change(file)?;
            let mut hashes = HashSet::new();
            store.any_line(&file.name, |line| {
                hashes.extend(hashes_in(line.bytes).map(str::to_owned));
                false
            })?;
            self.eraser
                .files
                .withdraw(hashes.iter().map(String::as_str))?;
            self.removed.push(file.header.id.clone());
        }
        locked.remove(files)
    }

    /// The markers of erasures that were cut short, locked.
    fn abandoned(&self) -> Result<Vec<(String, ItemLock)>> {
        let mut abandoned = Vec::new();
        for name in self.eraser.shelf.names_in("erased")? {
            let Some(name) = name
                .strip_prefix(UNFINISHED)
                .filter(|name| *name != self.name)
            else {
                continue;
            };
            let marker = self.eraser.shelf.try_lock(&marker_of(name))?;
            abandoned.extend(marker.map(|marker| (name.to_owned(), marker)));
        }
        Ok(abandoned)
    }

    /// Removes the other copies, also for erasures that were cut short. It gives how many downloads
    /// have gone.
    pub fn finish(&self) -> Result<usize> {
        let (eraser, abandoned) = (self.eraser, self.abandoned()?);
        let names = || abandoned.iter().map(|(name, _)| name).chain([&self.name]);
        // Nothing records which transcripts an abandoned erasure had changed, so the copies of all
        // of them go.
        let takes_all = !abandoned.is_empty();
        if self.marker.is_none() && !takes_all && self.torn_before == Millis::MIN {
            return Ok(0);
        }
        for store in eraser.stores.all()? {
            store.remove_torn_ends(|stem, time| {
                takes_all || time < self.torn_before || self.stems.contains(stem)
            })?;
            for name in names() {
                store.remove_draft(name)?;
            }
        }
        if self.marker.is_none() && !takes_all {
            return Ok(0);
        }
        eraser.index.purge((!takes_all).then_some(&self.keys))?;
        let files = self.collect_files()?;
        eraser.media.clear()?;
        for session_id in &self.removed {
            eraser.cache.forget(session_id);
        }
        eraser.cache.forget_short_turns(self.keys.iter());
        eraser.cache.scrub()?;
        eraser.announce(&self.name)?;
        for name in names() {
            eraser.shelf.remove(&marker_of(name))?;
        }
        Ok(files)
    }

    /// Removes the withdrawn downloads that no transcript refers to any more.
    fn collect_files(&self) -> Result<usize> {
        let files = &self.eraser.files;
        files.sweep()?;
        let mut unused = files.withdrawn()?;
        let mut scanned = HashSet::new();
        let mut scan = |unused: &mut HashSet<String>| -> Result<()> {
            for ListedTranscript {
                store,
                name,
                version,
            } in self.eraser.all_transcripts()?
            {
                if !unused.is_empty()
                    && scanned.insert((store.agent.clone(), name.clone(), version))
                {
                    store.any_line(&name, |line| {
                        hashes_in(line.bytes).for_each(|hash| _ = unused.remove(hash));
                        unused.is_empty()
                    })?;
                }
            }
            Ok(())
        };
        if unused.is_empty() {
            return Ok(0);
        }
        // Downloads wait for the lock, so under it only what has changed meanwhile is scanned.
        scan(&mut unused)?;
        let locked = files.lock()?;
        scan(&mut unused)?;
        unused
            .iter()
            .map(|hash| Files::remove(&locked, hash).map(usize::from))
            .sum()
    }
}

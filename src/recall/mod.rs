//! Finds past conversations in both stores. The index only saves time: results are the same without
//! it. All of it blocks.

mod description;
mod digest;
mod fold;
mod index;
mod list;
mod pattern;
mod prefilter;
mod question;
mod ranking;
mod reuse;
mod search;
mod segment;
mod show;
mod snapshot;
mod subject;
mod when;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use index::{Index, Indexed};
pub use list::Listing;
pub use pattern::{Matching, Pattern};
pub use search::{Match, Matches, SearchTerms};
pub use show::Shown;
pub use when::{Period, When};

use crate::{
    blocking::joined,
    config::Config,
    error::Result,
    history::{Library, Scope, TranscriptFile},
};
use snapshot::Snapshot;

/// Below this, reading the transcripts is about as quick as the index.
const WORTH_INDEXING: u64 = 16 << 20;

pub struct Recall {
    library: Arc<Library>,
    pub index: Index,
    /// What the latest query had to read without the index.
    unindexed_bytes: AtomicU64,
}

pub struct Query {
    pub scope: Scope,
    pub period: Period,
    pub offset: usize,
    pub limit: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentRow {
    pub agent_id: String,
    pub session_files: usize,
}

impl Recall {
    pub fn new(config: &Config, library: Arc<Library>) -> Self {
        Self {
            library,
            index: Index::new(&config.data_dir),
            unindexed_bytes: AtomicU64::new(0),
        }
    }

    pub fn agents(&self, scope: &Scope) -> Result<Vec<AgentRow>> {
        let mut counts: BTreeMap<String, usize> = self
            .library
            .agents(scope)?
            .iter()
            .map(|agent| (agent.id.clone(), 0))
            .collect();
        for source in self.library.sources(scope)? {
            *counts.entry(source.agent.id.clone()).or_default() += 1;
        }
        Ok(counts
            .into_iter()
            .map(|(agent_id, session_files)| AgentRow {
                agent_id,
                session_files,
            })
            .collect())
    }

    /// Gets both at once. The listing stays off rayon's threads, because it may first have to erase,
    /// which waits for locks.
    fn sources_and_snapshot(&self, scope: &Scope) -> Result<(Vec<TranscriptFile>, Snapshot)> {
        std::thread::scope(|threads| {
            let snapshot = threads.spawn(|| self.index.snapshot());
            Ok((self.library.sources(scope)?, joined(snapshot)))
        })
    }

    pub fn update_index(&self) -> Result<Indexed> {
        self.index.update(&self.library.sources(&Scope::default())?)
    }

    /// Whether the latest query would have gained from a fresher index.
    pub fn wants_index(&self) -> bool {
        self.unindexed_bytes.swap(0, Ordering::Relaxed) > WORTH_INDEXING
            && !self.index.is_updating()
    }
}

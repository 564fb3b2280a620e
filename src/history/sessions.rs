//! The list of sessions.

use std::{cmp::Reverse, collections::HashSet};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Archive, Library, Location, Overview, Scope, StoreKind, archives::newest_first, family::Family,
};
use crate::{
    core::{
        SessionKey, ThreadRef,
        time::{self, Millis},
    },
    error::{ErrorCode, Result},
    platforms::GivenThread,
};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionRow {
    pub key: String,
    pub session_id: String,
    pub agent_id: String,
    pub store: StoreKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<ThreadRef>,
    pub updated_at: Millis,
    /// Newest first.
    pub archived_transcripts: Vec<Archive>,
    #[serde(flatten)]
    pub overview: Overview,
    /// The resets that left no archive, since OpenClaw's database holds what came before.
    #[serde(skip)]
    pub other_resets: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Sessions {
    pub sessions: Vec<SessionRow>,
    pub total: usize,
}

/// Which sessions are wanted.
#[derive(Default)]
pub struct SessionFilter {
    /// In lower case. It is looked for in keys and thread names.
    text: String,
    link: Option<GivenThread>,
    /// A session with a transcript at one of these paths is wanted too.
    pub transcripts: HashSet<String>,
}

impl SessionFilter {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.trim().to_lowercase(),
            link: GivenThread::parse(text).ok(),
            transcripts: HashSet::new(),
        }
    }

    /// Whether the text may be meant as words that were said.
    pub fn is_words(&self) -> bool {
        !self.text.is_empty() && self.link.is_none()
    }

    fn admits(&self, family: &Family) -> bool {
        let has_text = |name: &str| name.to_lowercase().contains(&self.text);
        let is_linked =
            |thread: &ThreadRef| self.link.as_ref().is_some_and(|link| link.may_mean(thread));
        self.text.is_empty()
            || has_text(&family.key)
            || family
                .thread
                .as_ref()
                .is_some_and(|thread| has_text(thread.as_str()) || is_linked(thread))
            || family
                .readable()
                .any(|transcript| self.transcripts.contains(&*transcript.location.path()))
    }
}

impl Family {
    fn updated_at(&self) -> Millis {
        let modified = || match &self.active.as_ref()?.location {
            Location::Ours(stored) => Some(stored.listing()?.written_at),
            Location::File(path) => Some(time::of_system(path.metadata().ok()?.modified().ok()?)),
            Location::Window { .. } => None,
        };
        self.updated_at.or_else(modified).unwrap_or(0)
    }
}

impl Library {
    /// The most recently updated first.
    pub fn sessions(
        &self,
        scope: &Scope,
        filter: &SessionFilter,
        offset: usize,
        limit: usize,
    ) -> Result<Sessions> {
        let mut families = Vec::new();
        for agent in self.agents(scope)? {
            families.append(&mut self.families(&agent)?);
        }
        let wanted = families
            .par_iter()
            .with_min_len(256)
            .filter(|family| scope.covers_account(family.thread.as_ref()) && filter.admits(family));
        let mut dated: Vec<(Millis, &Family)> =
            wanted.map(|family| (family.updated_at(), family)).collect();
        dated.par_sort_unstable_by_key(|&(at, family)| {
            (
                Reverse(at),
                family.agent.store,
                &family.key,
                &family.agent.id,
            )
        });
        let rows = dated
            .par_iter()
            .skip(offset)
            .take(limit)
            .map(|&(at, family)| self.row(family, at, &families));
        Ok(Sessions {
            sessions: rows.collect::<Result<_>>()?,
            total: dated.len(),
        })
    }

    fn row(&self, family: &Family, updated_at: Millis, all: &[Family]) -> Result<SessionRow> {
        let agent = &family.agent;
        let mut archives: Vec<Archive> = family
            .earlier
            .iter()
            .filter_map(|earlier| Archive::of(agent, earlier))
            .collect();
        let earlier_in_database = family.earlier.len() - archives.len();
        if family.key == format!("agent:{}:main", agent.id) {
            let claimed: HashSet<&Location> = all
                .iter()
                .flat_map(|family| &family.earlier)
                .map(|earlier| &earlier.location)
                .collect();
            archives.extend(
                self.archives_of(agent)?
                    .into_iter()
                    .filter(|archive| !claimed.contains(&archive.location)),
            );
        }
        newest_first(&mut archives);
        let overview = self.overview_of_family(family);
        Ok(SessionRow {
            key: family.key.clone(),
            session_id: family.session_id.clone(),
            agent_id: agent.id.clone(),
            store: agent.store,
            thread: family.thread.clone(),
            updated_at,
            archived_transcripts: archives,
            other_resets: earlier_in_database + overview.resets,
            overview,
        })
    }

    /// Every transcript that a key has had, in any agent and store. `key` may be a link.
    pub fn transcripts_of(&self, key: &SessionKey, scope: &Scope) -> Result<HashSet<Location>> {
        let mut locations = HashSet::new();
        for agent in self.agents(scope)? {
            let narrow = Scope {
                store: Some(agent.store),
                agent: Some(agent.id.clone()),
                account: None,
                ..scope.clone()
            };
            match self.family(key, &narrow, false) {
                Ok(family) => locations.extend(
                    family
                        .earlier
                        .into_iter()
                        .chain(family.active)
                        .map(|transcript| transcript.location),
                ),
                Err(error) if error.code() == ErrorCode::NotFound => {}
                Err(error) => return Err(error),
            }
            // A deleted session has only its archives, and a link does not tell the key that a bot
            // chose.
            if agent.store == StoreKind::Threadmend {
                let files = self.store_of(&agent.id).catalog(|catalog| {
                    match (catalog.family(key), GivenThread::parse(key.as_str())) {
                        ([], Ok(link)) => {
                            let threads: Vec<_> = catalog
                                .threads()
                                .filter(|thread| link.may_mean(thread))
                                .collect();
                            threads
                                .into_iter()
                                .flat_map(|thread| catalog.files_on(thread))
                                .cloned()
                                .collect()
                        }
                        (files, _) => files.to_vec(),
                    }
                })?;
                locations.extend(files.iter().map(|file| agent.location_of(&file.name)));
            }
        }
        Ok(locations)
    }
}

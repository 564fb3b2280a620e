//! The list of sessions.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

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
    error::{Error, ErrorCode, Result},
    platforms::{self, GivenThread},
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

/// Which sessions are wanted, and in what order.
#[derive(Default)]
pub struct SessionFilter {
    /// In lower case. A session must fit each, by its key, its thread, its channel or its transcripts.
    pub words: Vec<String>,
    link: Option<GivenThread>,
    /// The key of the session that holds the link's message.
    pub linked: Option<SessionKey>,
    /// By path.
    pub transcripts: foldhash::HashMap<String, TranscriptTraits>,
    /// The names of channels, for words that begin with `#`.
    pub channels: HashMap<ThreadRef, String>,
    /// Otherwise the session that was written to last comes first.
    pub sorts_by_last_message: bool,
}

/// What the search knows of a transcript.
#[derive(Clone, Copy)]
pub struct TranscriptTraits {
    pub last_at: Option<Millis>,
    /// One bit for each of the filter's words that it fits.
    pub fitting: u32,
}

impl SessionFilter {
    pub fn new(text: &str) -> Result<Self> {
        let link = GivenThread::parse(text).ok();
        let words = text
            .split_whitespace()
            .map(|word| word.trim_matches(['"', '“', '”', ',']).to_lowercase());
        let words: Vec<String> = words.filter(|word| !word.is_empty()).collect();
        if words.len() > u32::BITS as usize {
            return Err(Error::invalid(format!(
                "filter has at most {} words; use search for longer text",
                u32::BITS
            )));
        }
        Ok(Self {
            words,
            link,
            ..Self::default()
        })
    }

    pub fn is_a_link(&self) -> bool {
        self.link.is_some()
    }

    fn traits<'a>(&'a self, family: &'a Family) -> impl Iterator<Item = &'a TranscriptTraits> {
        family
            .readable()
            .filter_map(|transcript| self.transcripts.get(&*transcript.location.path()))
    }

    fn admits(&self, family: &Family) -> bool {
        let thread = family.thread.as_ref();
        let is_linked = self
            .link
            .as_ref()
            .zip(thread)
            .is_some_and(|(link, thread)| link.may_mean(thread));
        if self.words.is_empty()
            || is_linked
            || self
                .linked
                .as_ref()
                .is_some_and(|key| key.as_str() == family.key)
        {
            return true;
        }
        let fitting = self
            .traits(family)
            .fold(0, |all, traits| all | traits.fitting);
        let channel = || self.channels.get(&platforms::channel_of(thread?, None));
        let fits = |(number, word): (usize, &String)| {
            let has_word = |name: &str| name.to_lowercase().contains(word);
            fitting & (1 << number) != 0
                || has_word(&family.key)
                || thread.is_some_and(|thread| has_word(thread.as_str()))
                || (word.starts_with('#') && channel().is_some_and(|name| has_word(name)))
        };
        self.words.iter().enumerate().all(fits)
    }

    fn time_of(&self, family: &Family) -> Millis {
        let last_message = || {
            self.traits(family)
                .filter_map(|traits| traits.last_at)
                .last()
        };
        self.sorts_by_last_message
            .then(last_message)
            .flatten()
            .unwrap_or_else(|| family.updated_at())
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

/// The sessions of a scope's agents, before any filter.
pub struct AllSessions(Vec<Family>);

impl Library {
    pub fn all_sessions(&self, scope: &Scope) -> Result<AllSessions> {
        let mut families = Vec::new();
        for agent in self.agents(scope)? {
            families.append(&mut self.families(&agent)?);
        }
        Ok(AllSessions(families))
    }

    /// The newest first.
    pub fn page_of(
        &self,
        AllSessions(families): AllSessions,
        scope: &Scope,
        filter: &SessionFilter,
        offset: usize,
        limit: usize,
    ) -> Result<Sessions> {
        let wanted = families
            .par_iter()
            .with_min_len(256)
            .filter(|family| scope.covers_account(family.thread.as_ref()) && filter.admits(family));
        let mut dated: Vec<(Millis, &Family)> = wanted
            .map(|family| (filter.time_of(family), family))
            .collect();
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
            .map(|&(_, family)| self.row(family, &families));
        Ok(Sessions {
            sessions: rows.collect::<Result<_>>()?,
            total: dated.len(),
        })
    }

    fn row(&self, family: &Family, all: &[Family]) -> Result<SessionRow> {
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
                    .filter(|archive| !claimed.contains(&archive.location))
                    .map(|archive| Archive {
                        is_stray: true,
                        ..archive
                    }),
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
            updated_at: family.updated_at(),
            archived_transcripts: archives,
            other_resets: earlier_in_database + overview.resets,
            overview,
        })
    }

    /// Every transcript that a key has had, in any agent and store. `key` may be a link.
    pub fn transcripts_of(&self, key: &SessionKey, scope: &Scope) -> Result<HashSet<Location>> {
        let mut locations = HashSet::new();
        let linked = self
            .linked_message(key.as_str(), scope)?
            .filter(|linked| !linked.is_root);
        let key = linked.as_ref().map_or(key, |linked| &linked.key);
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

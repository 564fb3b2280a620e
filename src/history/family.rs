//! The one resolver from a session key to its transcripts.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
};

use rayon::prelude::*;
use serde_json::Value;

use super::{Agent, Home, Library, Location, Scope, StoreKind, TranscriptFile, lineage};
use crate::{
    blocking::map_on_threads,
    core::{
        SessionKey, ThreadRef,
        time::{self, Millis},
    },
    error::Result,
    openclaw::{self, Database},
    transcript::{Archival, ArchiveReason, FileName, SessionFile},
};

#[derive(Clone, Debug)]
pub struct FamilyMember {
    pub location: Location,
    pub session_id: String,
    pub archival: Option<Archival>,
    /// When it began, as far as its header tells.
    pub created: Option<Millis>,
    /// False for a file without a header whose name is no proof of its session.
    pub is_attributed: bool,
}

impl FamilyMember {
    pub fn ours(agent: &Agent, file: &SessionFile) -> Self {
        Self {
            location: agent.location_of(&file.name),
            session_id: file.header.id.clone(),
            archival: file.archival,
            created: Some(file.header.created()),
            is_attributed: true,
        }
    }
}

pub struct Family {
    pub agent: Arc<Agent>,
    pub key: String,
    pub session_id: String,
    pub thread: Option<ThreadRef>,
    /// When OpenClaw last updated it. None in our store, where the active file's time is used.
    pub updated_at: Option<Millis>,
    /// Oldest first, `.deleted.` archives included.
    pub earlier: Vec<FamilyMember>,
    /// OpenClaw registers a session before it writes its transcript.
    pub active: Option<FamilyMember>,
}

impl Family {
    /// What history reads, oldest first.
    pub fn readable(&self) -> impl Iterator<Item = &FamilyMember> {
        let is_deleted = |transcript: &FamilyMember| {
            transcript
                .archival
                .is_some_and(|archival| archival.reason == ArchiveReason::Deleted)
        };
        self.earlier
            .iter()
            .filter(move |transcript| !is_deleted(transcript))
            .chain(&self.active)
    }

    fn ours(agent: &Arc<Agent>, files: &[Arc<SessionFile>]) -> Option<Self> {
        let (active, earlier) = files
            .split_last()
            .filter(|(newest, _)| newest.archival.is_none() && agent.shows(&newest.name))?;
        let transcript = |file: &Arc<SessionFile>| FamilyMember::ours(agent, file);
        Some(Self {
            agent: agent.clone(),
            key: active.header.session_key.to_string(),
            session_id: active.header.id.clone(),
            thread: Some(active.header.thread.clone()),
            updated_at: None,
            earlier: earlier
                .iter()
                .filter(|file| agent.shows(&file.name))
                .map(transcript)
                .collect(),
            active: Some(transcript(active)),
        })
    }
}

impl Library {
    /// Where a key is in both stores, ours is meant. A link to a thread stands for that thread's
    /// default key.
    pub(super) fn family(
        &self,
        key: &SessionKey,
        scope: &Scope,
        with_archives: bool,
    ) -> Result<Family> {
        let agents = self.agents(scope)?;
        let default_key = self
            .accounts
            .resolve(key.as_str())
            .ok()
            .map(|named| SessionKey::default_for(&named.thread))
            .filter(|default| default != key);
        for key in [Some(key), default_key.as_ref()].into_iter().flatten() {
            for agent in &agents {
                let found = match agent.store {
                    StoreKind::Threadmend => self.store_of(&agent.id).catalog(|catalog| {
                        catalog.checked_active(key)?;
                        let files = if with_archives {
                            catalog.checked_family(key)?
                        } else {
                            catalog.family(key)
                        };
                        Ok(Family::ours(agent, files))
                    })??,
                    StoreKind::Openclaw => self.openclaw_families(agent, Some(key.as_str()))?.pop(),
                };
                if let Some(family) = found {
                    return Ok(family);
                }
            }
        }
        Err(key.unknown())
    }

    pub(super) fn families(&self, agent: &Arc<Agent>) -> Result<Vec<Family>> {
        match agent.store {
            StoreKind::Threadmend => self.store_of(&agent.id).catalog(|catalog| {
                let families: Vec<_> = catalog.families().collect();
                let ours = map_on_threads(&families, 1024, |files| Family::ours(agent, files));
                ours.into_iter().flatten().collect()
            }),
            StoreKind::Openclaw => self.openclaw_families(agent, None),
        }
    }

    /// Reads the header of each file, because a file's name can hold an older id.
    pub(super) fn identify(
        &self,
        sources: Vec<TranscriptFile>,
    ) -> Vec<(TranscriptFile, FamilyMember)> {
        let identify = |source: TranscriptFile| {
            Some((
                self.or_skip(&source.location, read_header(&source))?,
                source,
            ))
        };
        sources
            .into_par_iter()
            .with_min_len(64)
            .filter_map(identify)
            .map(|(transcript, source)| (source, transcript))
            .collect()
    }

    fn openclaw_families(&self, agent: &Arc<Agent>, only: Option<&str>) -> Result<Vec<Family>> {
        let Home::Openclaw(folder) = &agent.home else {
            return Ok(Vec::new());
        };
        let (registry, path) = (
            folder.join("sessions/sessions.json"),
            Database::path_in(folder),
        );
        let mut database = self.database_of(agent);
        let mut entries = database
            .as_mut()
            .and_then(|database| self.or_skip(path.display(), database.entries()))
            .unwrap_or_default();
        // An upgraded install has both eras, and the database is the newer word on a key.
        let migrated: HashSet<String> = entries.iter().map(|entry| entry.key.clone()).collect();
        let older = self
            .or_skip(registry.display(), openclaw::read_entries(&registry))
            .unwrap_or_default();
        entries.extend(
            older
                .into_iter()
                .filter(|entry| !migrated.contains(&entry.key)),
        );
        entries.retain(|entry| {
            only.is_none_or(|key| entry.key == key || entry.key == key.to_lowercase())
        });
        if entries.is_empty() {
            return Ok(Vec::new());
        }

        let mut ties: HashMap<String, Vec<String>> = HashMap::new();
        for (key, session_id) in openclaw::read_ties(folder) {
            ties.entry(key).or_default().push(session_id);
        }
        let mut known = lineage::AgentTranscripts::default();
        self.identify(self.files_of(agent)?)
            .into_iter()
            .for_each(|(_, transcript)| known.add(transcript));
        if let Some(database) = &mut database {
            let keys: HashSet<&str> = entries.iter().map(|entry| entry.key.as_str()).collect();
            let windows = self
                .or_skip(path.display(), database.windows())
                .unwrap_or_default();
            for window in windows
                .into_iter()
                .filter(|window| keys.contains(window.key.as_str()))
            {
                // A window without events is a placeholder for a session whose transcript is an
                // archive file.
                if let Some(header) = database.header(&window.session_id) {
                    let location = Location::Window {
                        database: path.clone(),
                        session_id: window.session_id.clone(),
                    };
                    let created = header["timestamp"].as_str().and_then(time::parse_iso);
                    known.add(FamilyMember {
                        location,
                        session_id: window.session_id.clone(),
                        archival: None,
                        created,
                        is_attributed: true,
                    });
                }
                ties.entry(window.key)
                    .or_default()
                    .extend(window.previous.into_iter().chain([window.session_id]));
            }
        }
        let family = |entry: openclaw::RegistryEntry| {
            let (earlier, active) =
                known.family(&entry, ties.get(&entry.key).map_or(&[], Vec::as_slice));
            let (updated_at, agent) = (Some(entry.updated_at), agent.clone());
            Family {
                agent,
                key: entry.key,
                session_id: entry.session_id,
                thread: entry.thread,
                updated_at,
                earlier,
                active,
            }
        };
        Ok(entries.into_iter().map(family).collect())
    }
}

fn read_header(source: &TranscriptFile) -> io::Result<FamilyMember> {
    let line = source.location.first_line()?;
    let first: Value = serde_json::from_str(&line).unwrap_or_default();
    if !(first["type"].is_string() || first["message"].is_object()) {
        return Err(io::Error::other(if line.is_empty() {
            "it is empty"
        } else {
            "it is not a transcript"
        }));
    }
    let stem = source
        .location
        .file_name()
        .and_then(FileName::parse)
        .map_or("", |name| name.stem);
    let header_id = first["id"].as_str().filter(|_| first["type"] == "session");
    Ok(FamilyMember {
        location: source.location.clone(),
        session_id: header_id.unwrap_or(stem).to_owned(),
        archival: source.archival,
        created: first["timestamp"].as_str().and_then(time::parse_iso),
        is_attributed: header_id.is_some() || !stem.contains("-topic-"),
    })
}

//! Lists of sessions and archives, and the reading of one archive.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Agent, HistoryMessage, Library, Location, Scope, StoreKind, TranscriptFile, family::Transcript,
};
use crate::{
    core::{
        ThreadRef,
        text::quoted,
        time::{self, Millis},
    },
    error::{Error, Result},
    transcript::{ArchiveReason, FileName},
};

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Archive {
    pub archived_file_name: String,
    pub archived_at: Millis,
    pub reason: ArchiveReason,
    pub session_id: String,
    pub size_bytes: u64,
    pub agent_id: String,
    pub store: StoreKind,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveContent {
    #[serde(flatten)]
    pub archive: Archive,
    pub messages: Vec<HistoryMessage>,
    pub total_messages: usize,
}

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
}

#[derive(Serialize, JsonSchema)]
pub struct Sessions {
    pub sessions: Vec<SessionRow>,
    pub total: usize,
}

impl Archive {
    fn new((source, transcript): (TranscriptFile, Transcript)) -> Option<Self> {
        let archival = source.archival?;
        Some(Self {
            archived_file_name: source.location.file_name()?.to_owned(),
            archived_at: archival.at,
            reason: archival.reason,
            session_id: transcript.session_id,
            size_bytes: source.stamp.len,
            agent_id: source.agent.id.clone(),
            store: source.agent.store,
        })
    }
}

fn newest_first(archives: &mut [Archive]) {
    archives.sort_by(|a, b| {
        (b.archived_at, &b.archived_file_name).cmp(&(a.archived_at, &a.archived_file_name))
    });
}

impl Library {
    fn archives_of(&self, agent: &Arc<Agent>) -> Result<impl Iterator<Item = Archive>> {
        let mut files = self.files_of(agent)?;
        files.retain(|source| source.archival.is_some());
        Ok(self.identify(files).into_iter().filter_map(Archive::new))
    }

    pub fn archives(&self, scope: &Scope) -> Result<Vec<Archive>> {
        let mut archives = Vec::new();
        for agent in self.agents(scope)? {
            archives.extend(self.archives_of(&agent)?);
        }
        newest_first(&mut archives);
        Ok(archives)
    }

    /// The most recently updated first. `filter` is looked for in keys and thread names, in any case.
    pub fn sessions(
        &self,
        scope: &Scope,
        filter: &str,
        offset: usize,
        limit: usize,
    ) -> Result<Sessions> {
        let mut rows = Vec::new();
        for agent in self.agents(scope)? {
            let mut unclaimed: HashMap<String, Archive> = self
                .archives_of(&agent)?
                .map(|archive| (archive.archived_file_name.clone(), archive))
                .collect();
            let first = rows.len();
            for family in self.families(&agent)? {
                let modified = || match &family.active.as_ref()?.location {
                    Location::File(path) => {
                        Some(time::of_system(path.metadata().ok()?.modified().ok()?))
                    }
                    Location::Window { .. } => None,
                };
                rows.push(SessionRow {
                    updated_at: family.updated_at.or_else(modified).unwrap_or(0),
                    archived_transcripts: family
                        .earlier
                        .iter()
                        .filter_map(|earlier| unclaimed.remove(earlier.location.file_name()?))
                        .collect(),
                    key: family.key,
                    session_id: family.session_id,
                    agent_id: agent.id.clone(),
                    store: agent.store,
                    thread: family.thread,
                });
            }
            let main_key = format!("agent:{}:main", agent.id);
            if let Some(main) = rows[first..].iter_mut().find(|row| row.key == main_key) {
                main.archived_transcripts.extend(unclaimed.into_values());
            }
        }
        rows.retain(|row| scope.covers_account(row.thread.as_ref()));
        let filter = filter.trim().to_lowercase();
        let has_filter = |text: String| text.to_lowercase().contains(&filter);
        rows.retain(|row| {
            filter.is_empty()
                || has_filter(row.key.clone())
                || row
                    .thread
                    .as_ref()
                    .is_some_and(|thread| has_filter(thread.to_string()))
        });
        rows.sort_by_cached_key(|row| (Reverse(row.updated_at), row.store, row.key.clone()));
        let total = rows.len();
        let mut sessions: Vec<SessionRow> = rows.into_iter().skip(offset).take(limit).collect();
        sessions
            .iter_mut()
            .for_each(|row| newest_first(&mut row.archived_transcripts));
        Ok(Sessions { sessions, total })
    }

    /// The name is only compared with those in the sessions folders, never made into a path.
    pub fn read_archive(
        &self,
        name: &str,
        scope: &Scope,
        offset: usize,
        limit: usize,
    ) -> Result<ArchiveContent> {
        if FileName::parse(name).is_none_or(|name| name.archival.is_none()) {
            return Err(Error::invalid(format!(
                "{} is not an archive's name; sessions.archived.list gives them",
                quoted(name)
            )));
        }
        let is_it = |source: &TranscriptFile| source.location.file_name() == Some(name);
        let mut source = None;
        for agent in self.agents(scope)? {
            source = source.or(self.files_of(&agent)?.into_iter().find(is_it));
        }
        let source = source.ok_or_else(|| {
            Error::not_found(format!(
                "there is no archive {name}; sessions.archived.list gives them"
            ))
        })?;
        let contents = self.open(&source.location, source.agent.store)?;
        let damaged = || Error::internal(format!("cannot read {name}: its first line is damaged"));
        let location = source.location.clone();
        let archive = self
            .identify(vec![source])
            .pop()
            .and_then(Archive::new)
            .ok_or_else(damaged)?;
        let all = contents.everything();
        let read = |message| {
            contents
                .read(message)
                .map_err(|error| location.unreadable(&error))
        };
        let messages = all
            .iter()
            .copied()
            .skip(offset)
            .take(limit)
            .map(read)
            .collect::<Result<_>>()?;
        Ok(ArchiveContent {
            archive,
            messages,
            total_messages: all.len(),
        })
    }
}

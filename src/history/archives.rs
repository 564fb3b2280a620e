//! The list of archives, and the reading of one.

use std::{collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Agent, HistoryMessage, Library, Location, Scope, StoreKind, TranscriptFile,
    contents::check_page_size, family::FamilyMember,
};
use crate::{
    core::{text::quoted, time::Millis},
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
    #[serde(skip)]
    pub location: Location,
    /// No session claims it, so it is listed with its agent's main one.
    #[serde(skip)]
    pub is_stray: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveContent {
    #[serde(flatten)]
    pub archive: Archive,
    pub messages: Vec<HistoryMessage>,
    pub total_messages: usize,
}

impl Archive {
    fn new(source: TranscriptFile, session_id: String) -> Option<Self> {
        let archival = source.archival?;
        Some(Self {
            archived_file_name: source.location.file_name()?.to_owned(),
            archived_at: archival.at,
            reason: archival.reason,
            session_id,
            size_bytes: source.stamp.len,
            agent_id: source.agent.id.clone(),
            store: source.agent.store,
            location: source.location,
            is_stray: false,
        })
    }

    /// None if it is no archive, or is gone.
    pub(super) fn of(agent: &Arc<Agent>, transcript: &FamilyMember) -> Option<Self> {
        let source = TranscriptFile {
            agent: agent.clone(),
            location: transcript.location.clone(),
            archival: transcript.archival,
            stamp: transcript.location.stamp()?,
        };
        Self::new(source, transcript.session_id.clone())
    }
}

pub(super) fn newest_first(archives: &mut [Archive]) {
    archives.sort_by(|a, b| {
        (b.archived_at, &b.archived_file_name).cmp(&(a.archived_at, &a.archived_file_name))
    });
}

impl Library {
    pub(super) fn archives_of(&self, agent: &Arc<Agent>) -> Result<Vec<Archive>> {
        // The catalog has read the headers of ours already.
        let mut session_ids = HashMap::new();
        if agent.store == StoreKind::Threadmend {
            self.store_of(&agent.id).catalog(|catalog| {
                let archives = catalog
                    .families()
                    .flatten()
                    .filter(|file| file.archival.is_some());
                session_ids
                    .extend(archives.map(|file| (file.name.clone(), file.header.id.clone())));
            })?;
        }
        let (mut archives, mut unknown) = (Vec::new(), Vec::new());
        for source in self.files_where(agent, |name| name.archival.is_some())? {
            match source
                .location
                .file_name()
                .and_then(|name| session_ids.remove(name))
            {
                Some(session_id) => archives.extend(Archive::new(source, session_id)),
                None => unknown.push(source),
            }
        }
        let identified = self.identify(unknown).into_iter();
        archives.extend(
            identified
                .filter_map(|(source, transcript)| Archive::new(source, transcript.session_id)),
        );
        Ok(archives)
    }

    pub fn archives(&self, scope: &Scope) -> Result<Vec<Archive>> {
        let mut archives = Vec::new();
        for agent in self.agents(scope)? {
            archives.extend(self.archives_of(&agent)?);
        }
        newest_first(&mut archives);
        Ok(archives)
    }

    /// The name is only compared with those in the sessions folders, never made into a path.
    pub(super) fn archive_named(&self, name: &str, scope: &Scope) -> Result<TranscriptFile> {
        let Some(wanted) = FileName::parse(name).filter(|name| name.archival.is_some()) else {
            return Err(Error::invalid(format!(
                "{} is not an archive's name; sessions.archived.list gives them",
                quoted(name)
            )));
        };
        for agent in self.agents(scope)? {
            let mut namesakes = self
                .files_where(&agent, |other| other.stem == wanted.stem)?
                .into_iter();
            if let Some(source) = namesakes.find(|source| source.location.file_name() == Some(name))
            {
                return Ok(source);
            }
        }
        Err(Error::not_found(format!(
            "there is no archive {name}; sessions.archived.list gives them"
        )))
    }

    pub fn read_archive(
        &self,
        name: &str,
        scope: &Scope,
        offset: usize,
        limit: usize,
    ) -> Result<ArchiveContent> {
        let source = self.archive_named(name, scope)?;
        let contents = self.open(&source.location, source.agent.store)?;
        let damaged = || Error::internal(format!("cannot read {name}: its first line is damaged"));
        let location = source.location.clone();
        let archive = self
            .identify(vec![source])
            .pop()
            .and_then(|(source, transcript)| Archive::new(source, transcript.session_id))
            .ok_or_else(damaged)?;
        let all = contents.outline.everything();
        let page = || all.iter().copied().skip(offset).take(limit);
        check_page_size(page().map(|message| u64::from(message.span.len)).sum())?;
        let read = |message| {
            contents
                .read(message)
                .map_err(|error| location.unreadable(error))
        };
        let messages = page().map(read).collect::<Result<_>>()?;
        Ok(ArchiveContent {
            archive,
            messages,
            total_messages: all.len(),
        })
    }
}

//! Which of OpenClaw's transcripts make up a key's family, and in what order.

use std::collections::{HashMap, HashSet};

use super::{Location, family::FamilyMember};
use crate::{core::time::Millis, openclaw::RegistryEntry};

/// An agent's transcripts.
#[derive(Default)]
pub struct AgentTranscripts {
    by_session: HashMap<String, Vec<FamilyMember>>,
    /// Files that are not archives, by name.
    by_name: HashMap<String, FamilyMember>,
}

impl AgentTranscripts {
    pub fn add(&mut self, transcript: FamilyMember) {
        if let (Some(name), None) = (transcript.location.file_name(), transcript.archival) {
            self.by_name.insert(name.to_owned(), transcript.clone());
        }
        if transcript.is_attributed {
            self.by_session
                .entry(transcript.session_id.clone())
                .or_default()
                .push(transcript);
        }
    }

    /// A session's archives in the order of their archiving, and then what is still in use.
    fn of_session(&self, session_id: &str) -> Vec<FamilyMember> {
        let mut transcripts = self.by_session.get(session_id).cloned().unwrap_or_default();
        // Once a session is in the database, a file that is left over is a copy.
        if transcripts
            .iter()
            .any(|transcript| matches!(transcript.location, Location::Window { .. }))
        {
            transcripts.retain(|transcript| {
                transcript.archival.is_some() || transcript.location.file_name().is_none()
            });
        }
        transcripts.sort_by_cached_key(|transcript| {
            (
                transcript
                    .archival
                    .map_or(Millis::MAX, |archival| archival.at),
                transcript.location.to_string(),
            )
        });
        transcripts
    }

    fn began(&self, session_id: &str) -> Option<Millis> {
        let times = self.by_session.get(session_id)?.iter();
        times
            .filter_map(|transcript| {
                transcript
                    .created
                    .or(transcript.archival.map(|archival| archival.at))
            })
            .min()
    }

    /// The earlier transcripts, oldest first, and the active one. `tied` are ids that belong to the
    /// key, in no order.
    pub fn family(
        &self,
        entry: &RegistryEntry,
        tied: &[String],
    ) -> (Vec<FamilyMember>, Option<FamilyMember>) {
        let mut known = HashSet::from([&entry.session_id]);
        let listed: Vec<&String> = entry
            .ancestors
            .iter()
            .filter(|id| known.insert(id))
            .collect();
        let mut unlisted: Vec<_> = tied
            .iter()
            .filter(|id| known.insert(id))
            .map(|id| (self.began(id), id))
            .collect();
        unlisted.sort();

        // The entry's own order stands, and the others go between by their times.
        let mut unlisted = unlisted.into_iter().peekable();
        let mut ancestors = Vec::new();
        for id in listed {
            let began = self.began(id);
            ancestors.extend(
                std::iter::from_fn(|| {
                    unlisted.next_if(|(other, _)| began.is_some() && *other <= began)
                })
                .map(|(_, id)| id),
            );
            ancestors.push(id);
        }
        ancestors.extend(unlisted.map(|(_, id)| id));

        let mut current = self.of_session(&entry.session_id);
        let in_use = current.pop_if(|transcript| transcript.archival.is_none());
        let named = entry
            .file_name
            .as_ref()
            .and_then(|name| self.by_name.get(name))
            .cloned();
        let active = match in_use {
            Some(window) if window.location.file_name().is_none() => Some(window),
            Some(file)
                if named
                    .as_ref()
                    .is_none_or(|named| named.session_id != entry.session_id) =>
            {
                Some(file)
            }
            in_use => {
                current.extend(in_use);
                named
            }
        };
        let mut earlier: Vec<FamilyMember> = ancestors
            .into_iter()
            .flat_map(|id| self.of_session(id))
            .chain(current)
            .collect();
        earlier.retain(|transcript| {
            active
                .as_ref()
                .is_none_or(|active| active.location != transcript.location)
        });
        (earlier, active)
    }
}

//! `list`.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Query, Recall,
    digest::{Summary, digest},
    subject::{SearchedTranscript, read},
};
use crate::{
    core::time::Millis,
    error::Result,
    history::{StoreKind, TranscriptFile},
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    pub total: usize,
    pub sessions: Vec<Listed>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub path: String,
    pub agent_id: String,
    pub store: StoreKind,
    pub turns: usize,
    pub first_at: Millis,
    pub last_at: Millis,
    pub preview: String,
}

impl Recall {
    pub fn list(&self, query: &Query) -> Result<Listing> {
        let (sources, snapshot) = self.sources_and_snapshot(&query.scope)?;
        let mut subjects = self.subjects(&sources, &snapshot, |source, _| {
            Some(read(source, None, |_, _| false))
        });
        subjects.retain(|subject| subject.overlaps(query) && subject.has_message_in(&query.period));
        subjects.par_sort_by_cached_key(SearchedTranscript::rank);

        let listed = |subject: &SearchedTranscript| {
            let TranscriptFile {
                agent, location, ..
            } = subject.source;
            let Summary {
                turns,
                first_at,
                last_at,
                ref preview,
                ..
            } = *subject.summary();
            let preview = if subject.corrections.is_empty() {
                preview.clone()
            } else {
                digest(
                    location,
                    None,
                    |record| subject.is_withdrawn(record),
                    |_, _| {},
                )
                .preview
            };
            Listed {
                path: location.to_string(),
                agent_id: agent.id.clone(),
                store: agent.store,
                turns,
                first_at,
                last_at,
                preview,
            }
        };
        Ok(Listing {
            total: subjects.len(),
            sessions: subjects
                .iter()
                .skip(query.offset)
                .take(query.limit)
                .map(listed)
                .collect(),
        })
    }
}

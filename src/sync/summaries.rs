//! Loads where many sessions stand, and reads only the transcripts that have changed since the
//! cache last saw them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{SyncState, Syncer, state::Saved, writer::SessionView};
use crate::{
    cache::SessionRow,
    core::{state::Checkpoint, time::Millis},
    disk::Stamp,
    transcript::SessionFile,
};

/// It bounds the watermarks that are in memory at once.
const SESSIONS_AT_ONCE: usize = 500;

/// What a transcript said when it had this stamp.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    stamp: Stamp,
    /// A checkpoint that it passes through: that of the watermark.
    passes_through: Checkpoint,
    own_posts: bool,
    pub created: Millis,
    pub active_at: Millis,
    pub container: Option<String>,
    pub awaits_download: bool,
}

/// By session id.
pub type Summaries<'a> = BTreeMap<&'a str, Summary>;

impl Summary {
    pub fn new(session: &SessionView, passes_through: Checkpoint) -> Self {
        Self {
            stamp: session.stamp,
            passes_through,
            own_posts: session.own_posts,
            created: session.created,
            active_at: session.active_at,
            container: session.container.clone(),
            awaits_download: session.awaits_download,
        }
    }
}

impl Syncer {
    /// One state for each active transcript. It blocks.
    pub fn states(&self, files: &[Arc<SessionFile>]) -> Vec<Arc<SyncState>> {
        let mut states = Vec::with_capacity(files.len());
        for files in files.chunks(SESSIONS_AT_ONCE) {
            let known: Vec<_> = files
                .iter()
                .map(|file| self.known_state(&file.header.id))
                .collect();
            let unknown = files
                .iter()
                .zip(&known)
                .filter(|(_, known)| known.is_none());
            let ids: Vec<&str> = unknown.map(|(file, _)| file.header.id.as_str()).collect();
            let rows = if ids.is_empty() {
                Vec::new()
            } else {
                self.cache.sessions(&ids)
            };

            let (mut rows, mut fresh) = (rows.into_iter(), Summaries::new());
            for (file, known) in files.iter().zip(known) {
                states.push(known.unwrap_or_else(|| {
                    let state = rows
                        .next()
                        .and_then(|row| self.state_by_summary(file, row))
                        .unwrap_or_else(|| {
                            let (state, summary) = self.state_by_transcript(&file.header);
                            fresh.extend(summary.map(|summary| (file.header.id.as_str(), summary)));
                            state
                        });
                    self.remember_state(&file.header.id, state)
                }));
            }
            self.save_summaries(&fresh);
        }
        states
    }

    /// It blocks.
    pub(super) fn save_summaries(&self, summaries: &Summaries) {
        if !summaries.is_empty()
            && let Ok(json) = serde_json::to_string(summaries)
        {
            self.cache.save_summaries(json);
        }
    }

    /// None if the transcript must be read.
    fn state_by_summary(&self, file: &SessionFile, row: SessionRow) -> Option<SyncState> {
        let summary: Summary = serde_json::from_str(row.summary.as_ref()?).ok()?;
        let metadata = self.store.folder().join(&file.name).metadata().ok()?;
        if Stamp::from(&metadata) != summary.stamp {
            return None;
        }
        let saved: Saved = self.restore(row, &file.header, &self.settings.get(), summary.own_posts);
        (saved.mark.checkpoint == summary.passes_through)
            .then(|| SyncState::at_start(saved, &summary))
    }
}

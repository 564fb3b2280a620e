//! Tells where many sessions stand from the cache's table `sessions`. Only the transcripts that
//! have changed since their rows were written are read.

use std::{collections::HashSet, sync::Arc};

use rayon::prelude::*;

use super::{SyncState, Syncer, writer::SessionView};
use crate::{
    blocking::map_on_threads,
    cache::{CachedSync, SessionSummary},
    core::{entry::Header, state::Checkpoint, time::Millis},
    transcript::{SessionFile, Version},
};

/// Sessions are looked up this many at a time, which bounds the watermarks in memory.
const SESSIONS_AT_ONCE: usize = 500;
/// About so many batches are read at a time. More would push each other out of a remote store's cache.
const MOST_THREADS: usize = 3;

/// A session whose transcript must be read, with its row of the cache.
type Unsummarized<'a> = (&'a SessionFile, CachedSync);

impl SessionView {
    /// The session's row for the table. `watermark` is the saved watermark's checkpoint, which the
    /// caller has checked against the transcript.
    pub fn summary(&self, watermark: Checkpoint) -> SessionSummary {
        SessionSummary {
            session_id: self.id.clone(),
            version: self.version.0,
            chain: watermark.chain.cast_signed(),
            own_posts: self.own_posts,
            created: self.created,
            active_at: self.active_at,
            container: self.container.clone(),
            awaits_download: self.awaits_download,
            unanswered_at: self.unanswered_at,
        }
    }
}

impl Syncer {
    /// One state for each active transcript. It blocks.
    pub fn states(&self, files: &[Arc<SessionFile>]) -> Vec<Arc<SyncState>> {
        let batches: Vec<_> = files.chunks(SESSIONS_AT_ONCE).collect();
        let batches_each = (batches.len() / MOST_THREADS).max(1);
        map_on_threads(&batches, batches_each, |files| self.states_of_some(files)).concat()
    }

    fn states_of_some(&self, files: &[Arc<SessionFile>]) -> Vec<Arc<SyncState>> {
        let ids = || files.iter().map(|file| file.header.id.as_str());
        if let Some(all) = ids().map(|id| self.known_state(id)).collect() {
            return all;
        }
        let ids: Vec<&str> = ids().collect();
        let (mut rows, summaries) = (
            self.cache.sessions(&ids).into_iter(),
            self.cache.summaries(&ids),
        );
        let (mut states, mut unsummarized) = (Vec::new(), Vec::new());
        for file in files {
            let (id, row) = (&file.header.id, rows.next().unwrap_or_default());
            let state = self.known_state(id).or_else(|| {
                let state = self.state_by_summary(file, row.clone(), summaries.get(id)?)?;
                Some(self.remember_state(id, state))
            });
            if state.is_none() {
                unsummarized.push((&**file, row));
            }
            states.push(state);
        }
        let mut read = self.states_by_transcripts(&unsummarized).into_iter();
        let or_read = |state: Option<_>| state.or_else(|| read.next());
        states.into_iter().filter_map(or_read).collect()
    }

    /// With an empty cache this reads every transcript of the store, and `/readyz` waits for it.
    fn states_by_transcripts(&self, sessions: &[Unsummarized]) -> Vec<Arc<SyncState>> {
        self.store
            .prefetch(sessions.iter().map(|(file, _)| file.name.as_str()));
        let read = |(file, row): &Unsummarized| {
            let (state, summary) = self.state_by_transcript(&file.header, row.clone());
            (self.remember_state(&file.header.id, state), summary)
        };
        let (states, summaries): (_, Vec<_>) = sessions.iter().map(read).unzip();
        self.cache
            .save_summaries(&Vec::from_iter(summaries.into_iter().flatten()));
        states
    }

    /// None if the transcript must be read.
    fn state_by_summary(
        &self,
        file: &SessionFile,
        row: CachedSync,
        summary: &SessionSummary,
    ) -> Option<SyncState> {
        if self.store.version(&file.name).ok()? != Some(Version(summary.version)) {
            return None;
        }
        let saved = self.restore(row, &file.header, &self.settings.get(), summary.own_posts);
        let is_passed_through = saved.watermark.checkpoint.chain.cast_signed() == summary.chain;
        is_passed_through.then(|| SyncState::at_start(saved, summary))
    }

    /// For each active transcript, false only if it has no unanswered mention from that time on. It
    /// blocks.
    pub fn may_have_mentions(&self, files: &[&SessionFile], since: Millis) -> Vec<bool> {
        let quiet = self.cache.versions_without_mention(since);
        let quiet: HashSet<Version> = quiet.into_iter().map(Version).collect();
        let is_quiet = |file: &&SessionFile| {
            // A message is stored after it is posted, so an older transcript holds no recent one.
            let version = self.store.version_since(&file.name, since);
            version.is_ok_and(|version| version.is_none_or(|version| quiet.contains(&version)))
        };
        let are_quiet: Vec<bool> = files.par_iter().with_min_len(256).map(is_quiet).collect();

        let mut now_quiet = Vec::new();
        let read =
            |header: &Header| self.state_by_transcript(header, self.cache.session(&header.id));
        let mut has_mention = |file: &SessionFile| match read(&file.header) {
            (_, Some(summary)) if summary.unanswered_at < Some(since) => {
                now_quiet.push(summary);
                false
            }
            _ => true,
        };
        let checked = files.iter().zip(are_quiet);
        let may_have = checked
            .map(|(file, is_quiet)| !is_quiet && has_mention(file))
            .collect();
        self.cache.save_summaries(&now_quiet);
        may_have
    }
}

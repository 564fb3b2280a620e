//! What the readers of a conversation may read. A model that answers there may be given no more.

use std::sync::Arc;

use super::Syncer;
use crate::{
    core::ThreadRef,
    error::Result,
    platforms,
    transcript::{ArchiveReason, Catalog, SessionFile},
};

impl Syncer {
    /// The transcripts of the conversation, and of the others in its channel that are not private.
    /// Deleted sessions are left out. It blocks.
    pub fn readable_from(&self, thread: &ThreadRef) -> Result<Vec<Arc<SessionFile>>> {
        let Some(platform) = platforms::of(thread) else {
            return Ok(Vec::new());
        };
        let named_channel = |thread: &ThreadRef| platforms::channel_of(thread, None);
        let name_tells_channel = platform.is_open_to_channel(None);
        let candidates = |catalog: &Catalog| -> Vec<Arc<SessionFile>> {
            let (threads, own) = (
                catalog.threads_of(thread.platform(), thread.account()),
                named_channel(thread),
            );
            let nearby = threads
                .iter()
                .filter(|other| !name_tells_channel || named_channel(other) == own);
            nearby
                .flat_map(|other| catalog.active_on(other))
                .cloned()
                .collect()
        };
        let mut active = self.store.catalog(candidates)?;
        if !name_tells_channel {
            let states = self.states(&active);
            let of_thread = active
                .iter()
                .zip(&states)
                .filter(|(file, _)| file.header.thread == *thread);
            let own = platforms::channel_of(
                thread,
                of_thread
                    .filter_map(|(_, state)| state.container.as_deref())
                    .next(),
            );
            let mut containers = states.iter().map(|state| state.container.as_deref());
            active.retain(|file| {
                let (other, container) = (&file.header.thread, containers.next().flatten());
                let is_open = platform.is_open_to_channel(container)
                    && platforms::channel_of(other, container) == own;
                other == thread || *other == own || is_open
            });
        }
        self.store.catalog(|catalog| {
            // What is older than a delete has gone with it, even if the key is in use again.
            let is_kept = |file: &&Arc<SessionFile>| {
                file.archival
                    .is_none_or(|archival| archival.reason == ArchiveReason::Reset)
            };
            let family = |file: &Arc<SessionFile>| {
                catalog
                    .family(&file.header.session_key)
                    .iter()
                    .rev()
                    .take_while(is_kept)
            };
            active.iter().flat_map(family).cloned().collect()
        })
    }
}

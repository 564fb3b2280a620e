//! Which session holds the message that a pasted link leads to.

use std::{cmp::Reverse, sync::Arc};

use memchr::memmem::Finder;
use rayon::prelude::*;

use super::{Library, Scope, StoreKind};
use crate::{
    core::{MessageId, SessionKey, ThreadRef},
    error::Result,
    platforms::{self, GivenThread},
    transcript::{Catalog, SessionFile, Store},
};

pub struct LinkedMessage {
    pub agent: String,
    pub key: SessionKey,
    pub thread: ThreadRef,
    pub id: MessageId,
    /// The thread begins with it.
    pub is_root: bool,
}

impl Library {
    /// None if the text is no link to a message, or no transcript holds that.
    pub fn linked_message(&self, text: &str, scope: &Scope) -> Result<Option<LinkedMessage>> {
        let Some((link, id)) = GivenThread::parse(text)
            .ok()
            .and_then(|link| link.message.clone().map(|id| (link, id)))
        else {
            return Ok(None);
        };
        let scope = Scope {
            store: Some(StoreKind::Threadmend),
            ..scope.clone()
        };
        for agent in self.agents(&scope)? {
            let store = self.store_of(&agent.id);
            let (named, nearby) = store.catalog(|catalog| candidates(catalog, &link, &id))?;
            // A transcript that cannot be read is passed over, so that it does not hide a match in
            // another.
            let holds =
                |file: &Arc<SessionFile>| Some((how_held(&store, file, &id).ok()??, file.clone()));
            let is_root_of = |file: &SessionFile| {
                link.platform.root_of(&file.header.thread).as_ref() == Some(&id)
            };
            let best = named
                .iter()
                .filter_map(holds)
                .max_by_key(|(held, file)| (*held, is_root_of(file)));
            if let Some((_, file)) = best.or_else(|| {
                nearby
                    .par_iter()
                    .by_exponential_blocks()
                    .find_map_first(holds)
            }) {
                let (key, thread) = (file.header.session_key.clone(), file.header.thread.clone());
                let is_root = is_root_of(&file);
                return Ok(Some(LinkedMessage {
                    agent: agent.id.clone(),
                    key,
                    thread,
                    id,
                    is_root,
                }));
            }
        }
        Ok(None)
    }
}

/// The transcripts of the conversations that the link may name, and those of its channel's other
/// threads, the likeliest first. A link to a reply need not name its thread.
fn candidates(
    catalog: &Catalog,
    link: &GivenThread,
    id: &MessageId,
) -> (Vec<Arc<SessionFile>>, Vec<Arc<SessionFile>>) {
    let platform = link.platform;
    let channel = platforms::channel_of(&link.or_account("default"), None);
    let is_near = |thread: &&ThreadRef| {
        thread.platform() == platform.key() && thread.path().starts_with(channel.path())
    };
    let mut near: Vec<&ThreadRef> = catalog.threads().filter(is_near).collect();
    let readings = link.readings("default");
    let mut named: Vec<&ThreadRef> = Vec::new();
    for reading in &readings {
        let is_it = |thread: &&ThreadRef| {
            thread.platform() == platform.key() && thread.path() == reading.path()
        };
        named.extend(catalog.threads().filter(is_it));
    }
    let order_of = |id: &MessageId| Some(platform.position_of(id)?.order);
    let root_order = |thread: &ThreadRef| order_of(&platform.root_of(thread)?);
    near.retain(|thread| !named.contains(thread) && root_order(thread) <= order_of(id));
    near.sort_by_cached_key(|thread| Reverse(root_order(thread)));
    let files = |threads: Vec<&ThreadRef>| {
        threads
            .into_iter()
            .flat_map(|thread| catalog.files_on(thread))
            .cloned()
            .collect()
    };
    (files(named), files(near))
}

/// How a transcript holds a message. The greater is the better match for a link.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum HeldAs {
    Adopted,
    Recorded,
}

/// None if the transcript lacks the message.
fn how_held(store: &Store, file: &SessionFile, id: &MessageId) -> Result<Option<HeldAs>> {
    let finder = Finder::new(id.as_str());
    if !store.any_line(&file.name, |line| finder.find(line.bytes).is_some())? {
        return Ok(None);
    }
    Ok(store
        .open_file(file)?
        .state()
        .stored(id)
        .map(|message| match message.recorded {
            Some(_) => HeldAs::Recorded,
            None => HeldAs::Adopted,
        }))
}

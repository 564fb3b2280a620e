//! Looks through transcripts' bytes, which is far quicker than reading them as transcripts.

use std::sync::{Arc, LazyLock};

use memchr::memmem;
use regex::bytes::Regex;

use super::{Eraser, fate::Policy};
use crate::{
    core::{Attachment, Message, ThreadRef, erasure::Erasures, forwards, time::Millis},
    error::Result,
    files::hashes_in,
    transcript::{LogListing, RawLine, Store, Version},
};

/// Whether any id in the line is that of someone who has been erased, at any time.
pub fn names_erased_person(line: &[u8], thread: &ThreadRef, erasures: &Erasures) -> bool {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)"(?:id|authorId)"\s*:\s*"([^"]{1,255})""#).expect("the pattern is valid")
    });
    let is_erased = |id: &[u8]| {
        str::from_utf8(id).is_ok_and(|id| erasures.covers_author(thread, id, Millis::MIN))
    };
    erasures.has_people() && ID.captures_iter(line).any(|found| is_erased(&found[1]))
}

pub fn is_erased_line(line: &[u8]) -> bool {
    memmem::find(line, b"threadmend.erased").is_some()
}

/// False only if the line gives no cause to look at its thread more closely.
pub fn may_be_concerned(line: &RawLine, thread: &ThreadRef, policy: &Policy) -> bool {
    let tells_of_change = || {
        [&br#""edited""#[..], br#""deleted""#, br#""quote""#]
            .iter()
            .any(|word| memmem::find(line.bytes, word).is_some())
    };
    !line.terminated
        || is_erased_line(line.bytes)
        || memmem::find(line.bytes, forwards::ERASED.as_bytes()).is_some()
        || names_erased_person(line.bytes, thread, &policy.erasures)
        || (policy.erases_deleted() && tells_of_change())
}

pub struct ListedTranscript {
    pub store: Arc<Store>,
    pub name: String,
    pub version: Version,
}

impl Eraser {
    /// Every agent's transcripts, whether or not they can be used.
    pub(super) fn all_transcripts(&self) -> Result<Vec<ListedTranscript>> {
        let mut all = Vec::new();
        for store in self.stores.all()? {
            let listed = |LogListing { name, stamp, .. }| ListedTranscript {
                store: store.clone(),
                name,
                version: stamp.into(),
            };
            all.extend(store.list()?.into_iter().map(listed));
        }
        Ok(all)
    }

    /// Whether a file may be served: some message shows it, or none has ever withdrawn it.
    pub fn is_shown(&self, hash: &str) -> Result<bool> {
        self.catch_up()?;
        if !self.files.is_withdrawn(hash)? {
            return Ok(true);
        }
        let names_it = |line: &RawLine| hashes_in(line.bytes).any(|found| found == hash);
        for ListedTranscript { store, name, .. } in self.all_transcripts()? {
            if store.any_line(&name, names_it)?
                && store.any_message(&name, |message| shows_file(message, hash))?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn shows_file(message: &Message, hash: &str) -> bool {
    let blocks = message.content.iter();
    let mut paths = blocks.filter_map(|block| Attachment::from_block(block)?.path);
    paths.any(|path| crate::files::hash_in(&path) == Some(hash))
}

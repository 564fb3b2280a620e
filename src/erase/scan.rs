//! Looks through transcripts' bytes, which is far quicker than reading them as transcripts.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use memchr::memmem;
use regex::bytes::Regex;

use super::{Eraser, fate::Policy};
use crate::{
    core::{Attachment, ThreadRef, erasure::Erasures, forwards, time::Millis},
    disk::{self, Stamp},
    error::{IoContext, Result},
    files::hashes_in,
    transcript::{Body, FileName, Folded, RawLine, any_line, read_message},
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
        || (policy.erases_deleted && tells_of_change())
}

impl Eraser {
    /// Every file that looks like a transcript, whether or not it can be used as one.
    pub(super) fn all_transcripts(&self) -> Result<HashMap<PathBuf, Stamp>> {
        let mut all = HashMap::new();
        for store in self.stores.all()? {
            let _no_renames = store.hold_still()?;
            for (_, entry) in disk::entries(store.folder())?
                .into_iter()
                .filter(|(name, _)| FileName::parse(name).is_some())
            {
                let metadata = entry.metadata().cannot("read", &entry.path())?;
                all.extend(
                    metadata
                        .is_file()
                        .then(|| (entry.path(), Stamp::from(&metadata))),
                );
            }
        }
        Ok(all)
    }

    /// Whether a file may be served: some message shows it, or none has ever withdrawn it.
    pub fn is_shown(&self, hash: &str) -> Result<bool> {
        if !self.files.is_withdrawn(hash)? {
            return Ok(true);
        }
        for path in self.all_transcripts()?.keys() {
            if any_line(path, |line| {
                hashes_in(line.bytes).any(|found| found == hash)
            })? && shows_file(path, hash).cannot("read", path)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn shows_file(path: &Path, hash: &str) -> io::Result<bool> {
    let body = Body::open(path)?;
    let folded = Folded::read(body.reader()?)?;
    for message in folded.state.shown() {
        let content = read_message(&body, message)?.content;
        let mut paths = content
            .iter()
            .filter_map(|block| Attachment::from_block(block)?.path);
        if paths.any(|path| crate::files::hash_in(&path) == Some(hash)) {
            return Ok(true);
        }
    }
    Ok(false)
}

//! Rules a file out from its raw bytes, so that a search without the index parses only the files
//! that may match.

use std::{
    collections::HashSet,
    io::{self, Read},
};

use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};

use crate::{
    core::{entry::Header, text::decode},
    history::{Location, StoreKind, TranscriptFile},
    transcript::{FileName, KeyTag},
};

const BLOCK: usize = 256 << 10;
const LONGEST_PIECE: usize = 64;

pub struct Prefilter {
    /// The query's longest stretch that JSON writes as it is.
    piece: Regex,
    letters: Vec<u8>,
    escape: Finder<'static>,
    /// The signs of an edit or a deletion. A transcript that has one is read even without a match,
    /// since it may withdraw a hit in its archives.
    changes: [Finder<'static>; 2],
}

impl Prefilter {
    /// Gives nothing for a query without such a stretch.
    pub fn new(query: &str) -> Option<Self> {
        let is_escaped = |c: char| !matches!(c, ' '..='~') || matches!(c, '"' | '\\' | '/');
        let piece = query
            .split(is_escaped)
            .max_by_key(|piece| piece.len())
            .filter(|piece| !piece.is_empty())?;
        let piece = &piece[..piece.len().min(LONGEST_PIECE)];
        Some(Self {
            piece: RegexBuilder::new(&regex::escape(piece))
                .case_insensitive(true)
                .unicode(false)
                .build()
                .ok()?,
            letters: piece.to_ascii_lowercase().into_bytes(),
            escape: Finder::new(br"\u00"),
            changes: [Finder::new(br#""edited""#), Finder::new(br#""deleted""#)],
        })
    }

    /// False only if the file is a whole transcript in which no message can match. `buffer` is
    /// scratch space.
    pub fn may_matter(
        &self,
        location: &Location,
        may_correct: bool,
        buffer: &mut Vec<u8>,
    ) -> io::Result<bool> {
        let mut file = location.open_raw()?.bytes_from(0);
        buffer.resize(BLOCK, 0);
        let (mut kept, mut is_first) = (0, true);
        loop {
            let read = file.read(&mut buffer[kept..])?;
            let block = &buffer[..kept + read];
            // A file that starts or ends oddly is parsed, so that it gets its warning.
            if read == 0 {
                return Ok(!block.trim_ascii_end().ends_with(b"}"));
            }
            let is_odd = std::mem::take(&mut is_first) && !starts_like_a_transcript(block);
            if is_odd
                || self.matches(block)
                || (may_correct
                    && self
                        .changes
                        .iter()
                        .any(|change| change.find(block).is_some()))
            {
                return Ok(true);
            }
            let len = block.len();
            kept = len.min(LONGEST_PIECE);
            buffer.copy_within(len - kept..len, 0);
        }
    }

    /// False only if no text in these bytes can match.
    pub fn matches(&self, block: &[u8]) -> bool {
        // A writer may escape any character, as some do with `<` and `&`.
        let escapes_a_letter = |at: usize| {
            let code = block
                .get(at + 4..at + 6)
                .and_then(|hex| u8::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
            code.is_some_and(|code| self.letters.contains(&code.to_ascii_lowercase()))
        };
        self.piece.is_match(block) || self.escape.find_iter(block).any(escapes_a_letter)
    }
}

/// The keys that have an archive in our store. None stands for a name that does not tell its key.
pub struct ArchivedKeys(HashSet<Option<KeyTag>>);

impl ArchivedKeys {
    pub fn among(sources: &[TranscriptFile]) -> Self {
        let archives = sources
            .iter()
            .filter(|source| is_ours(source) && source.archival.is_some());
        Self(archives.map(key_tag).collect())
    }

    /// Whether the transcript's edits and deletions may be of an archive's messages.
    pub fn may_be_corrected_by(&self, source: &TranscriptFile) -> bool {
        let may_share_key =
            |tag: Option<KeyTag>| tag.is_none() || self.0.contains(&tag) || self.0.contains(&None);
        is_ours(source) && !self.0.is_empty() && may_share_key(key_tag(source))
    }
}

fn is_ours(source: &TranscriptFile) -> bool {
    source.agent.store == StoreKind::Threadmend
}

fn key_tag(source: &TranscriptFile) -> Option<KeyTag> {
    KeyTag::in_session_id(FileName::parse(source.location.file_name()?)?.stem)
}

fn starts_like_a_transcript(block: &[u8]) -> bool {
    let first = block
        .trim_ascii_start()
        .split(|&byte| byte == b'\n')
        .next()
        .and_then(decode);
    let line: serde_json::Value = first
        .and_then(|first| serde_json::from_str(&first).ok())
        .unwrap_or_default();
    line["type"] == "session" && Header::newer_format(&line).is_none()
}

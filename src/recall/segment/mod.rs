//! One file of the index: the folded text of some transcripts, and a filter that says which parts
//! can hold a phrase.
//!
//! The layout is each transcript's text and records, then the filter, then a table, then the
//! table's offset.
//! The filter has a row for each hash of four bytes and a column for each 64 KiB of text, so a
//! query reads only its own rows.

mod record;
mod writer;

use std::{fs::File, io, os::unix::fs::FileExt, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

pub use writer::{IndexJob, write};

use self::record::RECORD;
use super::{
    digest::{Summary, TextRecord},
    fold::unaccented,
    pattern::Pattern,
    reuse::Borrowed,
};
use crate::disk::Stamp;

/// The byte that ends each message. It never occurs in UTF-8, so no match spans two messages.
const END: u8 = 0xff;
const COLUMN_BYTES: u64 = 64 << 10;
const ROWS: usize = 1 << 16;
/// Less text than this is scanned in no time, and the filter would be a large part of the file.
const FILTER_FROM: u64 = 1 << 20;
const MOST_ROWS_READ: usize = 24;
/// Raise it with any change to the layout or to what `digest` gives.
const VERSION: u32 = 7;

#[derive(Serialize, Deserialize)]
pub struct IndexedTranscript {
    pub path: String,
    pub stamp: Stamp,
    pub summary: Summary,
    /// These messages come before its own.
    pub borrowed: Vec<Borrowed>,
    chunks: Vec<TextChunk>,
    records: u64,
    count: u32,
}

/// Whole messages that start in one column.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct TextChunk {
    offset: u64,
    len: u32,
    column: u32,
    /// The number of its first message.
    first: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct GramFilter {
    offset: u64,
    /// The bytes in a row.
    width: usize,
}

#[derive(Serialize, Deserialize)]
pub struct SegmentTable {
    documents: Vec<IndexedTranscript>,
    filter: Option<GramFilter>,
}

/// How far the messages of a chunk have been counted.
struct Counted {
    /// The number of the chunk's first message.
    chunk: u32,
    offset: usize,
    /// The number of the message at that offset.
    number: usize,
}

pub struct Segment {
    pub path: PathBuf,
    file: File,
    pub table: Arc<SegmentTable>,
}

fn row_of(gram: &[u8]) -> usize {
    (u32::from_le_bytes([gram[0], gram[1], gram[2], gram[3]]).wrapping_mul(0x9e37_79b1) >> 16)
        as usize
}

/// A segment's name ends in its size and time, so one that was touched after it was written is not
/// believed.
fn name_ending(file: &File) -> io::Result<String> {
    let metadata = file.metadata()?;
    let modified = metadata
        .modified()?
        .duration_since(std::time::UNIX_EPOCH)
        .unwrap_or_default();
    Ok(format!(
        "-{}-{}.v{VERSION}",
        metadata.len(),
        modified.as_nanos()
    ))
}

impl Segment {
    /// `known` is the table that a file of this name had. A segment never changes.
    pub fn open(path: PathBuf, known: Option<Arc<SegmentTable>>) -> io::Result<Self> {
        let file = File::open(&path)?;
        let end = file
            .metadata()?
            .len()
            .checked_sub(8)
            .ok_or(io::ErrorKind::InvalidData)?;
        if !path.to_string_lossy().ends_with(&name_ending(&file)?) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if let Some(table) = known {
            return Ok(Self { path, file, table });
        }
        let mut offset = [0; 8];
        file.read_exact_at(&mut offset, end)?;
        let offset = u64::from_le_bytes(offset);
        let len = end
            .checked_sub(offset)
            .and_then(|len| u32::try_from(len).ok())
            .ok_or(io::ErrorKind::InvalidData)?;
        let mut bytes = vec![0; len as usize];
        file.read_exact_at(&mut bytes, offset)?;
        let table = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
        Ok(Self { path, file, table })
    }

    pub fn documents(&self) -> &[IndexedTranscript] {
        &self.table.documents
    }

    /// One bit for each column: whether it may hold the folded phrase. None means that any column
    /// may.
    pub fn columns_with(&self, phrase: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let Some(GramFilter { offset, width }) = self.table.filter else {
            return Ok(None);
        };
        let (mut columns, mut row) = (vec![0xff; width], vec![0; width]);
        // The filter knows no accents, so that it serves ranked searches too.
        let phrase = unaccented(phrase);
        for gram in phrase
            .windows(4)
            .step_by(phrase.len().div_ceil(MOST_ROWS_READ).max(1))
        {
            self.file
                .read_exact_at(&mut row, offset + (row_of(gram) * width) as u64)?;
            columns
                .iter_mut()
                .zip(&row)
                .for_each(|(column, bits)| *column &= bits);
        }
        Ok(Some(columns))
    }

    pub fn name(&self) -> &str {
        self.path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    }

    /// All of a document's own messages. `number` is the segment's in its snapshot.
    pub fn piece(&self, number: usize, document: usize) -> Option<Piece<'_>> {
        let count = self.documents().get(document)?.count;
        Some(Piece {
            segment: self,
            number,
            document,
            count,
        })
    }
}

/// The first messages of one document.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    segment: &'a Segment,
    /// The segment's number in its snapshot.
    pub number: usize,
    document: usize,
    pub count: u32,
}

impl<'a> Piece<'a> {
    pub fn document(&self) -> &'a IndexedTranscript {
        &self.segment.documents()[self.document]
    }

    fn chunks(&self) -> &'a [TextChunk] {
        let chunks = &self.document().chunks;
        &chunks[..chunks.partition_point(|chunk| chunk.first < self.count)]
    }

    pub fn chunk_starts(&self) -> impl DoubleEndedIterator<Item = u32> + use<'a> {
        self.chunks().iter().map(|chunk| chunk.first)
    }

    /// How a later document names the first `count` of these messages.
    pub fn first(&self, count: u32) -> Borrowed {
        Borrowed {
            segment: self.segment.name().to_owned(),
            document: self.document,
            count,
        }
    }

    /// About how much of its segment it takes.
    pub fn bytes(&self) -> u64 {
        let text: u64 = self.chunks().iter().map(|chunk| u64::from(chunk.len)).sum();
        text + (u64::from(self.count) + 1) * RECORD as u64
    }

    /// Calls `visit` with the first message number and the text of each chunk in these columns.
    fn read_chunks(
        &self,
        columns: Option<&[u8]>,
        buffer: &mut Vec<u8>,
        mut visit: impl FnMut(u32, &[u8]),
    ) -> io::Result<()> {
        let may_match = |column: usize| {
            columns.is_none_or(|bits| {
                bits.get(column / 8)
                    .is_none_or(|byte| byte >> (column % 8) & 1 == 1)
            })
        };
        for &TextChunk {
            offset, len, first, ..
        } in self
            .chunks()
            .iter()
            .filter(|chunk| may_match(chunk.column as usize))
        {
            buffer.resize(buffer.len().max(len as usize), 0);
            let text = &mut buffer[..len as usize];
            self.segment.file.read_exact_at(text, offset)?;
            visit(first, text);
        }
        Ok(())
    }

    /// Calls `visit` with the number and the folded text of each message in these columns.
    pub fn read_messages(
        &self,
        columns: Option<&[u8]>,
        buffer: &mut Vec<u8>,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> io::Result<()> {
        self.read_chunks(columns, buffer, |first, text| {
            let mut start = 0;
            for (number, end) in (first as usize..).zip(memchr::memchr_iter(END, text)) {
                visit(number, &text[start..end]);
                start = end + 1;
            }
        })
    }

    /// Calls `found` with a chunk's first message number, its text and the place of a match, once
    /// for each message.
    fn scan(
        &self,
        phrase: Phrase,
        buffer: &mut Vec<u8>,
        mut found: impl FnMut(u32, &[u8], usize),
    ) -> io::Result<()> {
        self.read_chunks(phrase.columns, buffer, |first, text| {
            let mut from = 0;
            let pattern = phrase.pattern;
            while let Some(at) = pattern.finder.find(&text[from..]).map(|at| from + at) {
                let end = memchr::memchr(END, &text[at..]).map_or(text.len(), |end| at + end);
                let start = || memchr::memrchr(END, &text[..at]).map_or(0, |before| before + 1);
                if pattern.is_substring() || pattern.matches(&text[start()..end]) {
                    found(first, text, at);
                }
                from = text.len().min(end + 1);
            }
        })
    }

    pub fn count(&self, phrase: Phrase, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let mut count = 0;
        self.scan(phrase, buffer, |_, _, _| count += 1)?;
        Ok(count)
    }

    pub fn hits(&self, phrase: Phrase, buffer: &mut Vec<u8>) -> io::Result<Vec<TextRecord>> {
        let mut numbers = Vec::new();
        let mut last: Option<Counted> = None;
        self.scan(phrase, buffer, |chunk, text, at| {
            let start = Counted {
                chunk,
                offset: 0,
                number: chunk as usize,
            };
            let known = last
                .take()
                .filter(|last| last.chunk == chunk)
                .unwrap_or(start);
            let number = known.number + memchr::memchr_iter(END, &text[known.offset..at]).count();
            numbers.push(number);
            last = Some(Counted {
                chunk,
                offset: at,
                number,
            });
        })?;
        let (Some(&first), Some(&last)) = (numbers.first(), numbers.last()) else {
            return Ok(Vec::new());
        };
        let records = self.read_records(first..last + 1)?;
        Ok(numbers
            .into_iter()
            .filter_map(|number| records.get(number - first).copied())
            .collect())
    }

    pub fn records(&self) -> io::Result<Vec<TextRecord>> {
        self.read_records(0..self.count as usize)
    }

    fn read_records(&self, numbers: std::ops::Range<usize>) -> io::Result<Vec<TextRecord>> {
        let mut bytes = vec![0; numbers.len() * RECORD];
        self.segment.file.read_exact_at(
            &mut bytes,
            self.document().records + (numbers.start * RECORD) as u64,
        )?;
        bytes.chunks_exact(RECORD).map(record::decode).collect()
    }
}

/// A pattern, and what a segment's filter says about it.
#[derive(Clone, Copy)]
pub struct Phrase<'a> {
    pub pattern: &'a Pattern,
    pub columns: Option<&'a [u8]>,
}

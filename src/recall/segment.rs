//! One file of the index: the folded text of some transcripts, and a filter that says which parts can hold a phrase.
//!
//! The layout is each transcript's text and records, then the filter, then a JSON table, then the table's offset.
//! The filter has a row for each hash of four bytes and a column for each 64 KiB of text, so a query reads only its own rows.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    digest::{Summary, TextRecord, digest},
    fold::fold_into,
    pattern::Pattern,
};
use crate::{
    core::{Role, entry::Span},
    disk::Stamp,
    history::TranscriptFile,
    transcript::read_span,
};

/// It ends each message. No UTF-8 has it, so no match spans two.
const END: u8 = 0xff;
const COLUMN_BYTES: u64 = 64 << 10;
const ROWS: usize = 1 << 16;
/// Less text than this is scanned in no time, and the filter would be a large part of the file.
const FILTER_FROM: u64 = 1 << 20;
const MOST_ROWS_READ: usize = 24;
const RECORD: usize = 49;
/// Raise it with any change to the layout or to what `digest` gives.
const VERSION: u32 = 3;
const IS_ASSISTANT: u8 = 1;
const IS_IN_HOST_STORE: u8 = 2;

#[derive(Serialize, Deserialize)]
pub struct Document {
    pub path: String,
    pub stamp: Stamp,
    pub summary: Summary,
    chunks: Vec<Chunk>,
    records: u64,
    count: u32,
}

/// Whole messages that start in one column.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Chunk {
    #[serde(rename = "o")]
    offset: u64,
    #[serde(rename = "l")]
    len: u32,
    #[serde(rename = "c")]
    column: u32,
    /// The number of its first message.
    #[serde(rename = "f")]
    first: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Filter {
    offset: u64,
    /// The bytes in a row.
    width: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    documents: Vec<Document>,
    filter: Option<Filter>,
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
    pub table: Arc<Table>,
}

fn row_of(gram: &[u8]) -> usize {
    (u32::from_le_bytes([gram[0], gram[1], gram[2], gram[3]]).wrapping_mul(0x9e37_79b1) >> 16)
        as usize
}

/// A segment's name ends in its size and time, so one that was touched after it was written is not believed.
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
    pub fn open(path: PathBuf, known: Option<Arc<Table>>) -> io::Result<Self> {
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
        let table = serde_json::from_slice(&read_span(&file, Span { offset, len })?)?;
        Ok(Self { path, file, table })
    }

    pub fn documents(&self) -> &[Document] {
        &self.table.documents
    }

    /// One bit for each column: whether it may hold the folded phrase. Nothing means that all may.
    pub fn columns_with(&self, phrase: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let Some(Filter { offset, width }) = self.table.filter else {
            return Ok(None);
        };
        let (mut columns, mut row) = (vec![0xff; width], vec![0; width]);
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

    /// Calls `found` with a chunk's first message number, its text and the place of a match, once for each message.
    fn scan(
        &self,
        document: &Document,
        phrase: Phrase,
        buffer: &mut Vec<u8>,
        mut found: impl FnMut(u32, &[u8], usize),
    ) -> io::Result<()> {
        let may_match = |column: usize| {
            phrase.columns.is_none_or(|bits| {
                bits.get(column / 8)
                    .is_none_or(|byte| byte >> (column % 8) & 1 == 1)
            })
        };
        for &Chunk {
            offset, len, first, ..
        } in document
            .chunks
            .iter()
            .filter(|chunk| may_match(chunk.column as usize))
        {
            buffer.resize(buffer.len().max(len as usize), 0);
            let text = &mut buffer[..len as usize];
            self.file.read_exact_at(text, offset)?;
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
        }
        Ok(())
    }

    pub fn count(
        &self,
        document: &Document,
        phrase: Phrase,
        buffer: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let mut count = 0;
        self.scan(document, phrase, buffer, |_, _, _| count += 1)?;
        Ok(count)
    }

    pub fn hits(
        &self,
        document: &Document,
        phrase: Phrase,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Vec<TextRecord>> {
        let mut numbers = Vec::new();
        let mut last: Option<Counted> = None;
        self.scan(document, phrase, buffer, |chunk, text, at| {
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
        let records = self.records(document, first..last + 1)?;
        Ok(numbers
            .into_iter()
            .filter_map(|number| records.get(number - first).copied())
            .collect())
    }

    pub fn all_records(&self, document: &Document) -> io::Result<Vec<TextRecord>> {
        self.records(document, 0..document.count as usize)
    }

    fn records(
        &self,
        document: &Document,
        numbers: std::ops::Range<usize>,
    ) -> io::Result<Vec<TextRecord>> {
        let mut bytes = vec![0; numbers.len() * RECORD];
        self.file.read_exact_at(
            &mut bytes,
            document.records + (numbers.start * RECORD) as u64,
        )?;
        Ok(bytes.chunks_exact(RECORD).map(decode).collect())
    }

    /// Indexes the sources into a new file in `folder`.
    pub fn write(folder: &Path, sources: &[&TranscriptFile]) -> io::Result<()> {
        let draft = tempfile::Builder::new()
            .prefix("draft-")
            .tempfile_in(folder)?;
        let mut writer = Writer {
            out: BufWriter::with_capacity(1 << 20, draft.as_file()),
            offset: 0,
            text_bytes: 0,
            columns: Vec::new(),
        };
        let documents = sources
            .iter()
            .map(|source| writer.add(source))
            .collect::<io::Result<_>>()?;
        let table = Table {
            documents,
            filter: writer.write_filter()?,
        };
        serde_json::to_writer(&mut writer.out, &table)?;
        writer.out.write_all(&writer.offset.to_le_bytes())?;
        writer.out.flush()?;
        drop(writer);
        draft.as_file().sync_data()?;
        let name = format!("{:08x}{}", fastrand::u32(..), name_ending(draft.as_file())?);
        draft.persist(folder.join(name))?;
        Ok(())
    }
}

/// A pattern, and what a segment's filter says about it.
#[derive(Clone, Copy)]
pub struct Phrase<'a> {
    pub pattern: &'a Pattern,
    pub columns: Option<&'a [u8]>,
}

struct Writer<'a> {
    out: BufWriter<&'a File>,
    offset: u64,
    text_bytes: u64,
    /// For each column, a bit for each row.
    columns: Vec<Vec<u64>>,
}

impl Writer<'_> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.offset += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    fn add(&mut self, source: &TranscriptFile) -> io::Result<Document> {
        let (mut chunks, mut records, mut folded, mut written) =
            (Vec::<Chunk>::new(), Vec::new(), Vec::new(), Ok(()));
        let visit = |record: TextRecord, text: &str| {
            folded.clear();
            fold_into(text, &mut folded);
            let column = (self.text_bytes / COLUMN_BYTES) as usize;
            self.columns.resize_with(column + 1, || vec![0; ROWS / 64]);
            let bits = &mut self.columns[column];
            folded
                .windows(4)
                .map(row_of)
                .for_each(|row| bits[row / 64] |= 1 << (row % 64));
            folded.push(END);
            match chunks
                .last_mut()
                .filter(|chunk| chunk.column as usize == column)
            {
                Some(chunk) => chunk.len += folded.len() as u32,
                None => chunks.push(Chunk {
                    offset: self.offset,
                    len: folded.len() as u32,
                    column: column as u32,
                    first: (records.len() / RECORD) as u32,
                }),
            }
            self.text_bytes += folded.len() as u64;
            encode(&record, &mut records);
            if written.is_ok() {
                written = self.put(&folded);
            }
        };
        let summary = digest(&source.location, |_| false, visit);
        written?;
        let (path, count) = (source.location.to_string(), (records.len() / RECORD) as u32);
        let document = Document {
            path,
            // No file has the default stamp, so a read that failed is made again.
            stamp: if summary.is_provisional {
                Stamp::default()
            } else {
                source.stamp
            },
            summary,
            chunks,
            records: self.offset,
            count,
        };
        self.put(&records)?;
        Ok(document)
    }

    fn write_filter(&mut self) -> io::Result<Option<Filter>> {
        if self.text_bytes < FILTER_FROM {
            return Ok(None);
        }
        let (offset, columns) = (self.offset, std::mem::take(&mut self.columns));
        let width = columns.len().div_ceil(8);
        for word in 0..ROWS / 64 {
            let mut rows = vec![0; 64 * width];
            for (column, bits) in columns.iter().enumerate() {
                let mut bits = bits[word];
                while bits != 0 {
                    rows[bits.trailing_zeros() as usize * width + column / 8] |= 1 << (column % 8);
                    bits &= bits - 1;
                }
            }
            self.put(&rows)?;
        }
        Ok(Some(Filter { offset, width }))
    }
}

fn encode(record: &TextRecord, bytes: &mut Vec<u8>) {
    let place = u64::from(record.line) << 32 | u64::from(record.span.len);
    bytes.extend(
        [
            place,
            record.span.offset,
            record.time.cast_unsigned(),
            record.id,
            record.text_hash,
            u64::from(record.author),
        ]
        .into_iter()
        .flat_map(u64::to_le_bytes),
    );
    let role = if record.role == Role::Assistant {
        IS_ASSISTANT
    } else {
        0
    };
    let host = if record.is_in_host_store {
        IS_IN_HOST_STORE
    } else {
        0
    };
    bytes.push(role | host);
}

fn decode(record: &[u8]) -> TextRecord {
    let (words, flags) = record.as_chunks::<8>();
    let has = |flag: u8| flags[0] & flag != 0;
    let word = |index: usize| u64::from_le_bytes(words[index]);
    TextRecord {
        line: (word(0) >> 32) as u32,
        span: Span {
            offset: word(1),
            len: word(0) as u32,
        },
        time: word(2).cast_signed(),
        id: word(3),
        text_hash: word(4),
        author: word(5) as u32,
        is_in_host_store: has(IS_IN_HOST_STORE),
        role: if has(IS_ASSISTANT) {
            Role::Assistant
        } else {
            Role::User
        },
    }
}

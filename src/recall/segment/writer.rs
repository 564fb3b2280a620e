//! Writes a segment.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use super::{
    COLUMN_BYTES, END, FILTER_FROM, GramFilter, IndexedTranscript, Piece, RECORD, ROWS,
    SegmentTable, TextChunk, name_ending, record, row_of,
};
use crate::{
    disk::Stamp,
    history::TranscriptFile,
    recall::{
        digest::{TextRecord, digest},
        fold::{fold_into, unaccented},
        reuse::Reuse,
    },
};

/// A transcript to index.
pub struct IndexJob<'a> {
    pub source: &'a TranscriptFile,
    /// What the index has of it from before it changed.
    pub older: Vec<Piece<'a>>,
}

/// Indexes the transcripts into a new file in `folder`.
pub fn write(folder: &Path, jobs: &[IndexJob]) -> io::Result<()> {
    let draft = tempfile::Builder::new()
        .prefix("draft-")
        .tempfile_in(folder)?;
    let mut writer = SegmentWriter {
        out: BufWriter::with_capacity(1 << 20, draft.as_file()),
        offset: 0,
        text_bytes: 0,
        columns: Vec::new(),
    };
    let documents = jobs
        .iter()
        .map(|job| writer.add(job))
        .collect::<io::Result<_>>()?;
    let table = SegmentTable {
        documents,
        filter: writer.write_filter()?,
    };
    postcard::to_io(&table, &mut writer.out).map_err(io::Error::other)?;
    writer.out.write_all(&writer.offset.to_le_bytes())?;
    writer.out.flush()?;
    drop(writer);
    draft.as_file().sync_data()?;
    let name = format!("{:08x}{}", fastrand::u32(..), name_ending(draft.as_file())?);
    draft.persist(folder.join(name))?;
    Ok(())
}

struct SegmentWriter<'a> {
    out: BufWriter<&'a File>,
    offset: u64,
    text_bytes: u64,
    /// For each column, a bit for each row.
    columns: Vec<Vec<u64>>,
}

impl SegmentWriter<'_> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.offset += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    fn add(&mut self, IndexJob { source, older }: &IndexJob) -> io::Result<IndexedTranscript> {
        let (mut chunks, mut records, mut folded, mut written) =
            (Vec::<TextChunk>::new(), Vec::new(), Vec::new(), Ok(()));
        let mut write = |record: TextRecord, text: &str| {
            folded.clear();
            fold_into(text, &mut folded);
            let column = (self.text_bytes / COLUMN_BYTES) as usize;
            self.columns.resize_with(column + 1, || vec![0; ROWS / 64]);
            let bits = &mut self.columns[column];
            unaccented(&folded)
                .windows(4)
                .map(row_of)
                .for_each(|row| bits[row / 64] |= 1 << (row % 64));
            folded.push(END);
            match chunks
                .last_mut()
                .filter(|chunk| chunk.column as usize == column)
            {
                Some(chunk) => chunk.len += folded.len() as u32,
                None => chunks.push(TextChunk {
                    offset: self.offset,
                    len: folded.len() as u32,
                    column: column as u32,
                    first: (records.len() / RECORD) as u32,
                }),
            }
            self.text_bytes += folded.len() as u64;
            records.extend(record::encode(&record));
            if written.is_ok() {
                written = self.put(&folded);
            }
        };
        let mut reuse = Reuse::new(older)?;
        let summary = digest(
            &source.location,
            None,
            |_| false,
            |record, text| reuse.take(record, text, &mut write),
        );
        let borrowed = reuse.finish(&mut write);
        written?;
        let (path, count) = (source.location.to_string(), (records.len() / RECORD) as u32);
        let document = IndexedTranscript {
            path,
            // No file has the default stamp, so a read that failed is made again.
            stamp: if summary.is_provisional {
                Stamp::default()
            } else {
                source.stamp
            },
            summary,
            borrowed,
            chunks,
            records: self.offset,
            count,
        };
        self.put(&records)?;
        Ok(document)
    }

    fn write_filter(&mut self) -> io::Result<Option<GramFilter>> {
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
        Ok(Some(GramFilter { offset, width }))
    }
}

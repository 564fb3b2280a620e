//! The index as it is at one moment. Its segments stay readable if an update removes their files.

use std::io;

use foldhash::{HashMap, HashMapExt};
use rayon::prelude::*;

use super::{
    digest::TextRecord,
    segment::{IndexedTranscript, Piece, Segment},
};
use crate::history::TranscriptFile;

pub struct Snapshot {
    pub segments: Vec<Segment>,
}

/// What the index has of one transcript.
#[derive(Clone)]
pub struct IndexEntry<'a> {
    borrowed: Vec<Piece<'a>>,
    own: Piece<'a>,
}

impl<'a> IndexEntry<'a> {
    pub fn document(&self) -> &'a IndexedTranscript {
        self.own.document()
    }

    /// Its messages, in order.
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'a>> {
        self.borrowed.iter().copied().chain([self.own])
    }

    pub fn collect(
        &self,
        read: impl FnMut(Piece) -> io::Result<Vec<TextRecord>>,
    ) -> io::Result<Vec<TextRecord>> {
        Ok(self
            .pieces()
            .map(read)
            .collect::<io::Result<Vec<_>>>()?
            .concat())
    }
}

impl Snapshot {
    /// Each document's own messages.
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        self.segments
            .iter()
            .enumerate()
            .flat_map(|(number, segment)| {
                (0..).map_while(move |document| segment.piece(number, document))
            })
    }

    /// None if a segment that it borrows from is gone.
    fn entry<'a>(&'a self, own: Piece<'a>) -> Option<IndexEntry<'a>> {
        let mut borrowed = Vec::new();
        for older in &own.document().borrowed {
            let number = self
                .segments
                .iter()
                .position(|segment| segment.name() == older.segment)?;
            let mut piece = self.segments[number].piece(number, older.document)?;
            piece.count = piece.count.min(older.count);
            borrowed.push(piece);
        }
        Some(IndexEntry { borrowed, own })
    }

    fn entries(&self) -> impl Iterator<Item = IndexEntry<'_>> {
        self.pieces().filter_map(|own| self.entry(own))
    }

    /// For each source, its entry if it has not changed since.
    pub fn locate(&self, sources: &[TranscriptFile]) -> Vec<Option<IndexEntry<'_>>> {
        let mut by_state = HashMap::with_capacity(sources.len());
        for entry in self.entries() {
            by_state.insert(
                (entry.document().path.as_str(), entry.document().stamp),
                entry,
            );
        }
        let find = |source: &TranscriptFile| {
            by_state
                .get(&(&*source.location.path(), source.stamp))
                .cloned()
        };
        sources.par_iter().with_min_len(256).map(find).collect()
    }

    /// By path, the entry that was made last, whether or not its transcript has changed since.
    pub fn latest(&self) -> HashMap<&str, IndexEntry<'_>> {
        let mut entries: Vec<IndexEntry> = self.entries().collect();
        entries.sort_by_key(|entry| entry.document().stamp.changed);
        entries
            .into_iter()
            .map(|entry| (entry.document().path.as_str(), entry))
            .collect()
    }
}

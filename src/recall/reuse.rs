//! Finds how much of a transcript the index has already, so that a turn in a large transcript adds
//! only what is new to it.

use std::{collections::VecDeque, io};

use serde::{Deserialize, Serialize};

use super::{digest::TextRecord, segment::Piece};

/// The first messages of an older document, which a newer one of the same transcript begins with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Borrowed {
    /// The segment's file name.
    pub segment: String,
    pub document: usize,
    pub count: u32,
}

/// Only whole chunks are borrowed.
struct OldChunk {
    /// What is borrowed from its document if this chunk is the last.
    through: Borrowed,
    records: Vec<TextRecord>,
}

/// Compares a transcript's messages, in order, with the older pieces.
pub struct Reuse {
    chunks: VecDeque<OldChunk>,
    /// The texts of the messages that agree with the start of the next chunk.
    agreeing: Vec<String>,
    borrowed: Vec<Borrowed>,
}

impl Reuse {
    pub fn new(older: &[Piece]) -> io::Result<Self> {
        let mut chunks = VecDeque::new();
        for piece in older {
            let mut records = piece.records()?;
            let mut own = VecDeque::new();
            for first in piece.chunk_starts().rev() {
                own.push_front(OldChunk {
                    through: piece.first(records.len() as u32),
                    records: records.split_off(records.len().min(first as usize)),
                });
            }
            chunks.append(&mut own);
        }
        Ok(Self {
            chunks,
            agreeing: Vec::new(),
            borrowed: Vec::new(),
        })
    }

    /// Takes the next message, and calls `write` with those that turn out not to be in the index.
    pub fn take(
        &mut self,
        record: TextRecord,
        text: &str,
        write: &mut impl FnMut(TextRecord, &str),
    ) {
        let next = self
            .chunks
            .front()
            .and_then(|chunk| chunk.records.get(self.agreeing.len()));
        if next != Some(&record) {
            self.stop(write);
            return write(record, text);
        }
        self.agreeing.push(text.to_owned());
        if let Some(chunk) = self
            .chunks
            .pop_front_if(|chunk| chunk.records.len() == self.agreeing.len())
        {
            self.agreeing.clear();
            let through = chunk.through;
            self.borrowed.pop_if(|last| {
                (&last.segment, last.document) == (&through.segment, through.document)
            });
            self.borrowed.push(through);
        }
    }

    pub fn finish(mut self, write: &mut impl FnMut(TextRecord, &str)) -> Vec<Borrowed> {
        self.stop(write);
        self.borrowed
    }

    fn stop(&mut self, write: &mut impl FnMut(TextRecord, &str)) {
        let records = self
            .chunks
            .front()
            .into_iter()
            .flat_map(|chunk| &chunk.records);
        for (&record, text) in records.zip(self.agreeing.drain(..)) {
            write(record, &text);
        }
        self.chunks.clear();
    }
}

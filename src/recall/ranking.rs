//! Ranks messages by BM25. A message's author counts as a part of its text, and so do its neighbours,
//! with less weight: an answer often lacks the words of the question that it answers.

use std::io;

use rayon::prelude::*;

use super::{
    digest::TextRecord,
    fold::fold,
    question::RankedQuery,
    segment::Segment,
    snapshot::{IndexEntry, Snapshot},
    subject::{Digested, SearchedTranscript, read},
};
use crate::history::TranscriptFile;

const NEIGHBOURS: usize = 2;
const NEIGHBOUR_WEIGHT: f64 = 0.3;
/// BM25's k1 and b. Chat messages are short, so their length counts for less than usual.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.4;

/// A message whose own text has some of the terms.
#[derive(Clone)]
pub struct TermCounts {
    /// The message's index among its transcript's records.
    number: usize,
    bytes: usize,
    counts: Box<[u8]>,
}

/// A message that has a term, or whose author's name has.
pub struct Candidate<'a> {
    pub subject: &'a SearchedTranscript<'a>,
    pub record: TextRecord,
    /// None if only its author matches.
    bytes: Option<usize>,
    /// One for each term of the query.
    frequencies: Box<[TermFrequency]>,
}

struct TermFrequency {
    /// The term is in the message's own text, or in its author's name.
    is_own: bool,
    /// How often it is there, plus its count in the neighbours at their lower weight.
    weighted: f32,
}

impl RankedQuery {
    fn term_counts(&self, number: usize, folded: &[u8]) -> Option<TermCounts> {
        Some(TermCounts {
            number,
            bytes: folded.len(),
            counts: self.counts_in(folded)?,
        })
    }

    /// Its `hits` are all of the transcript's records.
    pub fn read_file(&self, source: &TranscriptFile) -> Digested {
        let (mut found, mut number) = (Vec::new(), 0);
        let digested = read(source, None, |_, text| {
            found.extend(self.term_counts(number, &fold(text)));
            number += 1;
            true
        });
        Digested {
            term_counts: found,
            ..digested
        }
    }

    /// For each segment, the columns that may hold any of the terms.
    pub fn columns(&self, snapshot: &Snapshot) -> Vec<Option<Vec<u8>>> {
        let either = |mut all: Vec<u8>, more: Vec<u8>| {
            all.iter_mut()
                .zip(more)
                .for_each(|(all, more)| *all |= more);
            all
        };
        let of_segment = |segment: &Segment| {
            let each = self
                .terms
                .iter()
                .map(|term| segment.columns_with(term.start.needle()).ok().flatten());
            each.collect::<Option<Vec<_>>>()?.into_iter().reduce(either)
        };
        snapshot.segments.par_iter().map(of_segment).collect()
    }

    pub fn count_in_index(
        &self,
        entry: &IndexEntry,
        columns: &[Option<Vec<u8>>],
        buffer: &mut Vec<u8>,
    ) -> io::Result<Vec<TermCounts>> {
        let (mut found, mut before) = (Vec::new(), 0);
        for piece in entry.pieces() {
            piece.read_messages(columns[piece.number].as_deref(), buffer, |number, text| {
                found.extend(self.term_counts(before + number, text));
            })?;
            before += piece.count as usize;
        }
        Ok(found)
    }

    /// How often each of the transcript's people has each term in their name.
    pub fn in_names(&self, subject: &SearchedTranscript) -> Vec<Option<Box<[u8]>>> {
        subject
            .summary()
            .people
            .iter()
            .map(|person| self.counts_in(&fold(&person.name)))
            .collect()
    }

    /// `is_shown` says which messages exist for this reader. No other is a hit, or helps one.
    pub fn candidates<'a>(
        &self,
        subject: &'a SearchedTranscript<'a>,
        records: &[TextRecord],
        mut found: Vec<TermCounts>,
        is_shown: impl Fn(&TextRecord) -> bool,
    ) -> Vec<Candidate<'a>> {
        found.retain(|found| records.get(found.number).is_some_and(&is_shown));
        let in_names = self.in_names(subject);
        let candidate = |(number, record): (usize, &TextRecord)| {
            let from = found.partition_point(|found| found.number + NEIGHBOURS < number);
            let near = || {
                found[from..]
                    .iter()
                    .take_while(|found| found.number <= number + NEIGHBOURS)
            };
            let own = near().find(|found| found.number == number);
            let in_name = record
                .author
                .checked_sub(1)
                .and_then(|author| in_names.get(author as usize)?.as_ref());
            if (own.is_none() && in_name.is_none()) || !is_shown(record) {
                return None;
            }
            let frequency = |term: usize| {
                let own = own.map_or(0.0, |own| f64::from(own.counts[term]))
                    + in_name.map_or(0.0, |name| f64::from(name[term]));
                let others: f64 = near()
                    .filter(|found| found.number != number)
                    .map(|found| f64::from(found.counts[term]))
                    .sum();
                TermFrequency {
                    is_own: own > 0.0,
                    weighted: (own + others * NEIGHBOUR_WEIGHT) as f32,
                }
            };
            let frequencies = (0..self.terms.len()).map(frequency).collect();
            Some(Candidate {
                subject,
                record: *record,
                bytes: own.map(|own| own.bytes),
                frequencies,
            })
        };
        records.iter().enumerate().filter_map(candidate).collect()
    }

    /// Sorts the best first, and of equals the newest. `messages` is how many were searched.
    pub fn rank(&self, candidates: &mut [Candidate], messages: usize) {
        let rarity = |term: usize| {
            let with_term = candidates
                .iter()
                .filter(|candidate| candidate.frequencies[term].is_own)
                .count() as f64;
            (1.0 + ((messages as f64 - with_term).max(0.0) + 0.5) / (with_term + 0.5)).ln()
        };
        let rarities: Vec<f64> = (0..self.terms.len()).map(rarity).collect();
        let lengths = || candidates.iter().filter_map(|candidate| candidate.bytes);
        let usual = (lengths().sum::<usize>() as f64 / lengths().count().max(1) as f64).max(1.0);
        let score = |candidate: &Candidate| -> f64 {
            let length = candidate.bytes.map_or(1.0, |bytes| bytes as f64 / usual);
            let half_way = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length);
            let frequencies = candidate
                .frequencies
                .iter()
                .map(|frequency| f64::from(frequency.weighted));
            frequencies
                .zip(&rarities)
                .map(|(frequency, rarity)| rarity * frequency / (frequency + half_way))
                .sum()
        };
        // A score is never negative, so its bits sort as it does.
        candidates.par_sort_by_cached_key(|candidate| {
            std::cmp::Reverse((score(candidate).to_bits(), candidate.record.time))
        });
    }
}

//! The transcripts of one query. Each is answered from the index if that is current, and else from
//! its file.

use std::{cmp::Reverse, collections::HashMap, sync::atomic::Ordering};

use rayon::prelude::*;

use super::{
    Period, Query, Recall,
    digest::{Summary, TextRecord, digest},
    prefilter::Prefilter,
    ranking::TermCounts,
    snapshot::{IndexEntry, Snapshot},
};
use crate::history::TranscriptFile;

/// One transcript during a query.
pub struct SearchedTranscript<'a> {
    pub source: &'a TranscriptFile,
    pub known: TextSource<'a>,
    /// What later transcripts of its family know its messages to say now, by id.
    pub corrections: HashMap<u64, u64>,
}

pub enum TextSource<'a> {
    Indexed(IndexEntry<'a>),
    Read(Box<Digested>),
}

/// What a pass over a transcript's file has found.
pub struct Digested {
    pub summary: Summary,
    /// The messages that qualify.
    pub hits: Vec<TextRecord>,
    /// For a ranked search.
    pub term_counts: Vec<TermCounts>,
}

impl<'a> SearchedTranscript<'a> {
    pub fn summary(&self) -> &Summary {
        match &self.known {
            TextSource::Indexed(entry) => &entry.document().summary,
            TextSource::Read(digested) => &digested.summary,
        }
    }

    /// It sorts the newest transcript first.
    pub fn rank(&self) -> impl Ord + Send + use<'a> {
        (Reverse(self.summary().last_at), self.source.location.path())
    }

    pub fn is_withdrawn(&self, record: &TextRecord) -> bool {
        self.corrections
            .get(&record.id)
            .is_some_and(|&text_hash| text_hash != record.text_hash)
    }

    /// Whether the message exists for this reader.
    pub fn shows(&self, record: &TextRecord) -> bool {
        !(self.is_withdrawn(record) || (record.is_step && self.source.agent.hides_steps()))
    }

    /// It is the same for every copy of a platform message. A turn without an id has none.
    pub fn identity(&self, record: &TextRecord) -> Option<(u64, u64)> {
        (record.id != 0).then(|| (self.summary().channel, record.id))
    }

    pub fn overlaps(&self, query: &Query) -> bool {
        self.summary().turns > 0
            && query.scope.covers_account(self.summary().thread.as_ref())
            && self.summary().last_at >= *query.period.start()
            && self.summary().first_at <= *query.period.end()
    }

    pub fn has_message_in(&self, period: &Period) -> bool {
        let Summary {
            turns,
            first_at,
            last_at,
            ..
        } = *self.summary();
        if turns == 0 || last_at < *period.start() || first_at > *period.end() {
            return false;
        }
        let in_file = || read(self.source, None, |record, _| period.contains(&record.time)).hits;
        let records = || match &self.known {
            TextSource::Indexed(entry) => entry
                .collect(|piece| piece.records())
                .unwrap_or_else(|_| in_file()),
            TextSource::Read(_) => in_file(),
        };
        period.contains(&first_at)
            || period.contains(&last_at)
            || records().iter().any(|record| period.contains(&record.time))
    }

    pub fn is_inside(&self, query: &Query) -> bool {
        query.period.contains(&self.summary().first_at)
            && query.period.contains(&self.summary().last_at)
    }
}

/// Reads a transcript's file for the messages that `keep` accepts.
pub fn read(
    source: &TranscriptFile,
    prefilter: Option<&Prefilter>,
    mut keep: impl FnMut(&TextRecord, &str) -> bool,
) -> Digested {
    let mut hits = Vec::new();
    let summary = digest(
        &source.location,
        prefilter,
        |_| false,
        |record, text| hits.extend(keep(&record, text).then_some(record)),
    );
    // A file that failed halfway counts as empty.
    hits.truncate(summary.turns);
    Digested {
        summary,
        hits,
        term_counts: Vec::new(),
    }
}

impl Recall {
    /// `read_file` is for the transcripts that the index does not cover, and may rule one out.
    pub(super) fn subjects<'a>(
        &self,
        sources: &'a [TranscriptFile],
        snapshot: &'a Snapshot,
        read_file: impl Fn(&TranscriptFile, &mut Vec<u8>) -> Option<Digested> + Sync,
    ) -> Vec<SearchedTranscript<'a>> {
        let entries = snapshot.locate(sources);
        let unindexed = sources
            .iter()
            .zip(&entries)
            .filter(|(_, entry)| entry.is_none())
            .map(|(source, _)| source.stamp.len);
        self.unindexed_bytes
            .store(unindexed.sum(), Ordering::Relaxed);
        let subject =
            |buffer: &mut Vec<u8>,
             (source, indexed): (&'a TranscriptFile, Option<IndexEntry<'a>>)| {
                let known = match indexed {
                    Some(entry) => TextSource::Indexed(entry),
                    None => TextSource::Read(read_file(source, buffer)?.into()),
                };
                let subject = SearchedTranscript {
                    source,
                    known,
                    corrections: HashMap::new(),
                };
                if let Some(warning) = &subject.summary().warning {
                    self.library.warn(&source.location, warning);
                }
                Some(subject)
            };
        let mut subjects: Vec<SearchedTranscript> = sources
            .par_iter()
            .zip(entries)
            .map_init(Vec::new, subject)
            .flatten_iter()
            .collect();
        pass_on_corrections(&mut subjects);
        subjects
    }
}

/// An archive never hears of later edits and deletions, so its successors' knowledge is handed back
/// to it.
fn pass_on_corrections(subjects: &mut [SearchedTranscript]) {
    let mut ours: Vec<&mut SearchedTranscript> = subjects
        .iter_mut()
        .filter(|subject| subject.summary().family.is_some())
        .collect();
    ours.sort_by_cached_key(|subject| {
        (&subject.source.agent.id, Reverse(subject.summary().family))
    });
    let family_of =
        |subject: &SearchedTranscript| subject.summary().family.map(|place| place.key_hash);
    for family in ours
        .chunk_by_mut(|a, b| a.source.agent.id == b.source.agent.id && family_of(a) == family_of(b))
    {
        let mut known = HashMap::new();
        for subject in family {
            subject.corrections.clone_from(&known);
            for change in &subject.summary().changes {
                known.entry(change.id).or_insert(change.text_hash);
            }
        }
    }
}

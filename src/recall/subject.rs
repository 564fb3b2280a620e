//! The transcripts of one query. Each is answered from the index if that is current, and else from its file.

use std::{borrow::Cow, cmp::Reverse, collections::HashMap, sync::atomic::Ordering};

use rayon::prelude::*;

use super::{
    Query, Recall,
    digest::{Summary, TextRecord, digest},
    snapshot::{Entry, Snapshot},
};
use crate::history::TranscriptFile;

/// One transcript during a query.
pub struct Subject<'a> {
    pub source: &'a TranscriptFile,
    pub indexed: Option<Entry<'a>>,
    pub summary: Cow<'a, Summary>,
    /// The messages that qualify, once they have been looked for.
    pub hits: Option<Vec<TextRecord>>,
    /// What later transcripts of its family know its messages to say now, by id.
    pub corrections: HashMap<u64, u64>,
}

impl Subject<'_> {
    pub fn is_withdrawn(&self, record: &TextRecord) -> bool {
        self.corrections
            .get(&record.id)
            .is_some_and(|&text_hash| text_hash != record.text_hash)
    }

    pub fn overlaps(&self, query: &Query) -> bool {
        self.summary.turns > 0
            && query.scope.covers_account(self.summary.thread.as_ref())
            && self.summary.last_at >= *query.period.start()
            && self.summary.first_at <= *query.period.end()
    }

    pub fn is_inside(&self, query: &Query) -> bool {
        query.period.contains(&self.summary.first_at)
            && query.period.contains(&self.summary.last_at)
    }
}

/// Reads a transcript's file for the messages that `keep` accepts.
pub fn read(
    source: &TranscriptFile,
    mut keep: impl FnMut(&TextRecord, &str) -> bool,
) -> (Summary, Vec<TextRecord>) {
    let mut hits = Vec::new();
    let summary = digest(
        &source.location,
        |_| false,
        |record, text| hits.extend(keep(&record, text).then_some(record)),
    );
    hits.truncate(summary.turns);
    (summary, hits)
}

impl Recall {
    /// The transcripts, newest first. `read_file` is for those that the index does not cover, and may rule one out.
    pub(super) fn subjects<'a>(
        &self,
        sources: &'a [TranscriptFile],
        snapshot: &'a Snapshot,
        read_file: impl Fn(&TranscriptFile, &mut Vec<u8>) -> Option<(Summary, Vec<TextRecord>)> + Sync,
    ) -> Vec<Subject<'a>> {
        let places = snapshot.locate(sources);
        let unindexed = sources
            .iter()
            .zip(&places)
            .filter(|(_, place)| place.is_none())
            .map(|(source, _)| source.stamp.len);
        self.unindexed_bytes
            .store(unindexed.sum(), Ordering::Relaxed);
        let subject =
            |buffer: &mut Vec<u8>, (source, indexed): (&'a TranscriptFile, Option<Entry<'a>>)| {
                let (summary, hits) = match &indexed {
                    Some(entry) => (Cow::Borrowed(&entry.document().summary), None),
                    None => read_file(source, buffer)
                        .map(|(summary, hits)| (Cow::Owned(summary), Some(hits)))?,
                };
                summary
                    .warning
                    .iter()
                    .for_each(|warning| self.library.warn(&source.location, warning));
                Some(Subject {
                    source,
                    indexed,
                    summary,
                    hits,
                    corrections: HashMap::new(),
                })
            };
        let mut subjects: Vec<Subject> = sources
            .par_iter()
            .zip(places)
            .map_init(Vec::new, subject)
            .flatten_iter()
            .collect();
        pass_on_corrections(&mut subjects);
        subjects.sort_by_cached_key(|subject| {
            (
                Reverse(subject.summary.last_at),
                subject.source.location.path(),
            )
        });
        subjects
    }
}

/// An archive never hears of later edits and deletions, so its successors' knowledge is handed back to it.
fn pass_on_corrections(subjects: &mut [Subject]) {
    let mut ours: Vec<&mut Subject> = subjects
        .iter_mut()
        .filter(|subject| subject.summary.family.is_some())
        .collect();
    ours.sort_by_key(|subject| (&subject.source.agent.id, Reverse(subject.summary.family)));
    let family_of = |subject: &Subject| subject.summary.family.map(|place| place.key_hash);
    for family in ours
        .chunk_by_mut(|a, b| a.source.agent.id == b.source.agent.id && family_of(a) == family_of(b))
    {
        let mut known = HashMap::new();
        for subject in family {
            subject.corrections.clone_from(&known);
            for change in &subject.summary.changes {
                known.entry(change.id).or_insert(change.text_hash);
            }
        }
    }
}

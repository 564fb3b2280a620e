//! `search` and `list`. Each transcript is answered from the index if that is current, and else from its file.

use std::{borrow::Cow, cmp::Reverse, collections::HashMap, io, sync::atomic::Ordering};

use memchr::memmem::Finder;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Query, Recall,
    digest::{Summary, TextRecord, digest, text_in},
    fold::{find, fold, fold_into},
    index::Snapshot,
    prefilter::Prefilter,
    segment::{Document, Phrase},
};
use crate::{
    core::{Role, text::prefix, time::Millis},
    error::{Error, Result},
    history::{StoreKind, TranscriptFile},
    transcript::LineSource,
};

const MAX_QUERY_BYTES: usize = 4096;
const CHARS_BEFORE: usize = 40;
const CHARS_AFTER: usize = 80;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Matches {
    pub total: usize,
    pub matches: Vec<Match>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Match {
    pub path: String,
    pub line: u32,
    pub agent_id: String,
    pub store: StoreKind,
    pub role: Role,
    pub timestamp: Millis,
    pub snippet: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    pub total: usize,
    pub sessions: Vec<Listed>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub path: String,
    pub agent_id: String,
    pub store: StoreKind,
    pub turns: usize,
    pub first_at: Millis,
    pub last_at: Millis,
    pub preview: String,
}

/// One transcript during a query.
struct Subject<'a> {
    source: &'a TranscriptFile,
    indexed: Option<(usize, &'a Document)>,
    summary: Cow<'a, Summary>,
    /// The messages that qualify, once they have been looked for.
    hits: Option<Vec<TextRecord>>,
    /// What later transcripts of its family know its messages to say now, by id.
    corrections: HashMap<u64, u64>,
}

impl Subject<'_> {
    fn is_withdrawn(&self, record: &TextRecord) -> bool {
        self.corrections
            .get(&record.id)
            .is_some_and(|&text_hash| text_hash != record.text_hash)
    }

    fn overlaps(&self, query: &Query) -> bool {
        self.summary.turns > 0
            && query.scope.covers_account(self.summary.thread.as_ref())
            && self.summary.last_at >= *query.period.start()
            && self.summary.first_at <= *query.period.end()
    }

    fn is_inside(&self, query: &Query) -> bool {
        query.period.contains(&self.summary.first_at)
            && query.period.contains(&self.summary.last_at)
    }
}

/// Reads a transcript's file for the messages that `keep` accepts.
fn read(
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
    fn subjects<'a>(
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
            |buffer: &mut Vec<u8>,
             (source, indexed): (&'a TranscriptFile, Option<(usize, &'a Document)>)| {
                let (summary, hits) = match indexed {
                    Some((_, document)) => (Cow::Borrowed(&document.summary), None),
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
                subject.source.location.to_string(),
            )
        });
        subjects
    }

    pub fn search(&self, text: &str, query: &Query) -> Result<Matches> {
        if text.is_empty() || text.len() > MAX_QUERY_BYTES {
            return Err(Error::invalid(format!(
                "query must have 1 to {MAX_QUERY_BYTES} bytes"
            )));
        }
        let (sources, snapshot) = rayon::join(
            || self.library.sources(&query.scope),
            || self.index.snapshot(),
        );
        let (sources, folded, prefilter) = (
            sources?,
            fold(text),
            std::sync::LazyLock::new(|| Prefilter::new(text)),
        );
        let finder = Finder::new(&folded);
        // A message that both stores have is one hit, and OpenClaw's has the answer beside it.
        let reads_host_store = sources
            .iter()
            .any(|source| source.agent.store == StoreKind::Openclaw);
        let search_file = |source: &TranscriptFile, buffer: &mut Vec<u8>| {
            read(source, |_, text| {
                buffer.clear();
                fold_into(text, buffer);
                finder.find(buffer).is_some()
            })
        };
        let subjects = self.subjects(&sources, &snapshot, |source, buffer| {
            let is_ruled_out = prefilter
                .as_ref()
                .zip(source.location.plain_file())
                .is_some_and(|(prefilter, path)| {
                    prefilter
                        .may_matter(path, source.agent.store == StoreKind::Threadmend, buffer)
                        .is_ok_and(|matters| !matters)
                });
            (!is_ruled_out).then(|| search_file(source, buffer))
        });

        let columns: Vec<_> = snapshot
            .segments
            .iter()
            .map(|segment| segment.columns_with(&folded).ok().flatten())
            .collect();
        let phrase = |segment: usize| Phrase {
            finder: &finder,
            columns: columns[segment].as_deref(),
        };
        let hits = |subject: &Subject, buffer: &mut Vec<u8>| {
            let from_index = |(segment, document): (usize, &Document)| {
                snapshot.segments[segment]
                    .hits(document, phrase(segment), buffer)
                    .ok()
            };
            let hits = subject
                .hits
                .clone()
                .or_else(|| subject.indexed.and_then(from_index));
            let mut hits = hits.unwrap_or_else(|| search_file(subject.source, buffer).1);
            hits.retain(|record| {
                query.period.contains(&record.time) && !subject.is_withdrawn(record)
            });
            hits.retain(|record| !(reads_host_store && record.is_in_host_store));
            hits
        };
        let count = |buffer: &mut Vec<u8>, subject: &Subject| match subject.indexed {
            _ if !subject.overlaps(query) => 0,
            Some((segment, document))
                if subject.is_inside(query)
                    && subject.corrections.is_empty()
                    && !subject.summary.has_host_copies =>
            {
                snapshot.segments[segment]
                    .count(document, phrase(segment), buffer)
                    .unwrap_or_else(|_| hits(subject, buffer).len())
            }
            _ => hits(subject, buffer).len(),
        };
        let counts: Vec<usize> = subjects.par_iter().map_init(Vec::new, count).collect();

        let (mut on_page, mut skip, mut room) = (Vec::new(), query.offset, query.limit);
        for (subject, &count) in subjects.iter().zip(&counts) {
            let take = count.saturating_sub(skip).min(room);
            on_page.extend((take > 0).then_some((subject, skip, take)));
            (skip, room) = (skip.saturating_sub(count), room - take);
        }
        let matches = on_page
            .into_par_iter()
            .flat_map_iter(|(subject, skip, take)| {
                let hits = hits(subject, &mut Vec::new())
                    .into_iter()
                    .skip(skip)
                    .take(take);
                matches(subject.source, hits, text)
                    .map_err(|error| self.library.warn(&subject.source.location, error))
                    .unwrap_or_default()
            });
        Ok(Matches {
            total: counts.iter().sum(),
            matches: matches.collect(),
        })
    }

    pub fn list(&self, query: &Query) -> Result<Listing> {
        let (sources, snapshot) = rayon::join(
            || self.library.sources(&query.scope),
            || self.index.snapshot(),
        );
        let sources = sources?;
        let in_period = |source: &TranscriptFile| {
            let mut found = false;
            read(source, |record, _| {
                query.period.contains(&record.time) && !std::mem::replace(&mut found, true)
            })
        };
        let mut subjects = self.subjects(&sources, &snapshot, |source, _| Some(in_period(source)));
        subjects.retain(|subject| {
            let from_index = |(segment, document): (usize, &Document)| {
                snapshot.segments[segment].all_records(document).ok()
            };
            let records = || {
                subject
                    .hits
                    .clone()
                    .or_else(|| subject.indexed.and_then(from_index))
                    .unwrap_or_else(|| in_period(subject.source).1)
            };
            subject.overlaps(query)
                && (subject.is_inside(query)
                    || records()
                        .iter()
                        .any(|record| query.period.contains(&record.time)))
        });
        let listed = |subject: &Subject| {
            let TranscriptFile {
                agent, location, ..
            } = subject.source;
            let Summary {
                turns,
                first_at,
                last_at,
                ref preview,
                ..
            } = *subject.summary;
            let preview = if subject.corrections.is_empty() {
                preview.clone()
            } else {
                digest(location, |record| subject.is_withdrawn(record), |_, _| {}).preview
            };
            Listed {
                path: location.to_string(),
                agent_id: agent.id.clone(),
                store: agent.store,
                turns,
                first_at,
                last_at,
                preview,
            }
        };
        Ok(Listing {
            total: subjects.len(),
            sessions: subjects
                .iter()
                .skip(query.offset)
                .take(query.limit)
                .map(listed)
                .collect(),
        })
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

fn matches(
    source: &TranscriptFile,
    hits: impl Iterator<Item = TextRecord>,
    query: &str,
) -> io::Result<Vec<Match>> {
    let body = source.location.open_lazily()?;
    let found = |record: TextRecord| {
        Ok(Match {
            path: source.location.to_string(),
            line: record.line,
            agent_id: source.agent.id.clone(),
            store: source.agent.store,
            role: record.role,
            timestamp: record.time,
            snippet: snippet(&text_in(&body.line(record.span)?), query),
        })
    };
    hits.map(found).collect()
}

fn snippet(text: &str, query: &str) -> String {
    let found = find(text, query).unwrap_or(0..0);
    let start = text[..found.start]
        .char_indices()
        .rev()
        .take(CHARS_BEFORE)
        .last()
        .map_or(0, |(at, _)| at);
    let end = found.end + prefix(&text[found.end..], CHARS_AFTER).len();
    let mark = |is_cut: bool| if is_cut { "..." } else { "" };
    format!(
        "{}{}{}",
        mark(start > 0),
        text[start..end].replace(['\n', '\r', '\t'], " "),
        mark(end < text.len())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snippet_has_40_characters_before_and_80_after() {
        let text = format!("{}Hit\n{}", "é".repeat(41), "ü".repeat(80));
        assert_eq!(
            snippet(&text, "hit"),
            format!("...{}Hit {}...", "é".repeat(40), "ü".repeat(79))
        );
    }
}

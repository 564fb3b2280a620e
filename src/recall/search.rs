//! `search`.

use std::{collections::HashSet, io, sync::LazyLock};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Query, Recall,
    digest::{Summary, TextRecord},
    fold::{fold_into, plain},
    pattern::Pattern,
    prefilter::{ArchivedKeys, Prefilter},
    question::RankedQuery,
    ranking::Candidate,
    segment::{Phrase, Piece, Segment},
    snapshot::Snapshot,
    subject::{Digested, SearchedTranscript, TextSource, read},
};
use crate::{
    core::{Role, SessionKey, text::prefix, time::Millis},
    error::Result,
    history::{Person, Spoken, StoreKind, TranscriptFile},
    transcript::LineSource,
};

const CHARS_BEFORE: usize = 40;
const CHARS_AFTER: usize = 80;
/// Small tasks keep every core busy until the end.
const TRANSCRIPTS_A_TASK: usize = 64;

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
    /// For one of our own transcripts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_key: Option<SessionKey>,
    /// Who wrote it, if the transcript says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Person>,
}

/// What a search looks for.
pub struct SearchTerms {
    pub pattern: Pattern,
    /// An author's id, or a part of a name, in any case and with or without its accents.
    pub author: Option<String>,
    pub session: Option<SessionKey>,
}

/// A person as someone has named them: by an id, or by a part of a name.
pub(super) struct PersonQuery(String);

impl PersonQuery {
    pub fn new(given: &str) -> Self {
        Self(plain(given.trim().trim_start_matches('@')))
    }

    pub fn fits(&self, person: &Person) -> bool {
        plain(person.id.trim_start_matches('@')) == self.0
            || (!self.0.is_empty() && plain(&person.name).contains(&self.0))
    }

    /// Our bot also goes by its role, since a transcript may not have its name.
    fn has_written(&self, record: &TextRecord, summary: &Summary) -> bool {
        let is_our_bot = record.role == Role::Assistant
            && ["assistant", "bot", "self"].contains(&self.0.as_str());
        is_our_bot
            || summary
                .author_of(record)
                .is_some_and(|author| self.fits(author))
    }
}

/// One search, as each transcript meets it.
pub(super) struct Search<'a> {
    wanted: &'a SearchTerms,
    query: &'a Query,
    author: Option<PersonQuery>,

    /// What each segment's filter says.
    columns: Vec<Option<Vec<u8>>>,
    /// A message that both stores have is one hit, and OpenClaw's has the answer beside it.
    reads_host_store: bool,
}

impl<'a> Search<'a> {
    pub fn new(
        wanted: &'a SearchTerms,
        query: &'a Query,
        snapshot: &Snapshot,
        sources: &[TranscriptFile],
    ) -> Self {
        let columns = |segment: &Segment| {
            segment
                .columns_with(wanted.pattern.anchor.as_bytes())
                .ok()
                .flatten()
        };
        Self {
            wanted,
            query,
            author: wanted.author.as_deref().map(PersonQuery::new),
            columns: match &wanted.pattern.ranked {
                Some(ranked) => ranked.columns(snapshot),
                None => snapshot.segments.iter().map(columns).collect(),
            },
            reads_host_store: sources
                .iter()
                .any(|source| source.agent.store == StoreKind::Openclaw),
        }
    }
    fn phrase(&self, piece: Piece) -> Phrase<'_> {
        Phrase {
            pattern: &self.wanted.pattern,
            columns: self.columns[piece.number].as_deref(),
        }
    }

    pub fn read_file(
        &self,
        source: &TranscriptFile,
        prefilter: Option<&Prefilter>,
        buffer: &mut Vec<u8>,
    ) -> Digested {
        read(source, prefilter, |_, text| {
            buffer.clear();
            fold_into(text, buffer);
            self.wanted.pattern.matches(buffer)
        })
    }

    fn hits(&self, subject: &SearchedTranscript, buffer: &mut Vec<u8>) -> Vec<TextRecord> {
        let mut hits = match &subject.known {
            TextSource::Indexed(entry) => entry
                .collect(|piece| piece.hits(self.phrase(piece), buffer))
                .unwrap_or_else(|_| self.read_file(subject.source, None, buffer).hits),
            TextSource::Read(digested) => digested.hits.clone(),
        };
        hits.retain(|record| subject.shows(record) && self.admits(subject, record));
        hits
    }

    fn admits(&self, subject: &SearchedTranscript, record: &TextRecord) -> bool {
        self.query.period.contains(&record.time)
            && !(self.reads_host_store && record.is_in_host_store)
            && self
                .author
                .as_ref()
                .is_none_or(|author| author.has_written(record, subject.summary()))
    }

    pub fn matching(&self, subject: &SearchedTranscript, buffer: &mut Vec<u8>) -> HitsIn {
        // Only our own transcripts share messages, so OpenClaw's hits need not be told apart.
        let keeps_every_hit = subject.is_inside(self.query)
            && subject.summary().family.is_none()
            && self.author.is_none();
        let counted = match &subject.known {
            _ if !subject.overlaps(self.query) => Some(0),
            TextSource::Indexed(entry) if keeps_every_hit => {
                let counts = entry
                    .pieces()
                    .map(|piece| piece.count(self.phrase(piece), buffer));
                counts.sum::<io::Result<usize>>().ok()
            }
            _ => None,
        };
        counted.map_or_else(
            || HitsIn::Listed(self.hits(subject, buffer)),
            HitsIn::Counted,
        )
    }

    /// The newest transcript first, and then by line.
    fn in_order<'s>(&self, subjects: &'s [SearchedTranscript<'s>]) -> HitPage<'s> {
        let all = subjects.par_iter().with_max_len(TRANSCRIPTS_A_TASK);
        let all = all.map_init(Vec::new, |buffer, subject| {
            (subject, self.matching(subject, buffer))
        });
        let mut all: Vec<(&SearchedTranscript, HitsIn)> =
            all.filter(|(_, hits)| hits.len() > 0).collect();
        all.sort_by_cached_key(|(subject, _)| subject.rank());
        let (mut page, mut known) = (HitPage::default(), HashSet::new());
        for (subject, mut hits) in all {
            if let HitsIn::Listed(hits) = &mut hits {
                hits.retain(|record| {
                    subject
                        .identity(record)
                        .is_none_or(|identity| known.insert(identity))
                });
            }
            let skip = self.query.offset.saturating_sub(page.total);
            let take = hits
                .len()
                .saturating_sub(skip)
                .min(self.query.limit - page.hits.len());
            page.total += hits.len();
            let records = match hits {
                _ if take == 0 => continue,
                HitsIn::Listed(records) => records,
                HitsIn::Counted(_) => self.hits(subject, &mut Vec::new()),
            };
            page.hits.extend(
                records
                    .into_iter()
                    .skip(skip)
                    .take(take)
                    .map(|record| (subject, record)),
            );
        }
        page
    }

    fn by_rank<'s>(
        &self,
        ranked: &RankedQuery,
        subjects: &'s [SearchedTranscript<'s>],
    ) -> HitPage<'s> {
        let searched: Vec<&SearchedTranscript> = subjects
            .iter()
            .filter(|subject| subject.overlaps(self.query))
            .collect();
        let candidates_in = |buffer: &mut Vec<u8>, subject: &&'s SearchedTranscript<'s>| {
            self.candidates(ranked, subject, buffer)
        };
        let mut found: Vec<Vec<Candidate>> = searched
            .par_iter()
            .with_max_len(TRANSCRIPTS_A_TASK)
            .map_init(Vec::new, candidates_in)
            .collect();
        found.retain(|candidates| !candidates.is_empty());
        found.sort_by_cached_key(|candidates| candidates[0].subject.rank());
        let mut known = HashSet::new();
        let is_a_hit = |Candidate {
                            subject, record, ..
                        }: &Candidate| {
            self.admits(subject, record)
                && subject
                    .identity(record)
                    .is_none_or(|identity| known.insert(identity))
        };
        let mut candidates: Vec<Candidate> = found.into_iter().flatten().filter(is_a_hit).collect();
        ranked.rank(
            &mut candidates,
            searched.iter().map(|subject| subject.summary().turns).sum(),
        );
        let on_page = candidates
            .iter()
            .skip(self.query.offset)
            .take(self.query.limit);
        HitPage {
            total: candidates.len(),
            hits: on_page
                .map(|candidate| (candidate.subject, candidate.record))
                .collect(),
        }
    }

    fn candidates<'s>(
        &self,
        ranked: &RankedQuery,
        subject: &'s SearchedTranscript<'s>,
        buffer: &mut Vec<u8>,
    ) -> Vec<Candidate<'s>> {
        let among = |records: &[TextRecord], found| {
            ranked.candidates(subject, records, found, |record| subject.shows(record))
        };
        let in_file = |digested: &Digested| among(&digested.hits, digested.term_counts.clone());
        let entry = match &subject.known {
            TextSource::Indexed(entry) => entry,
            TextSource::Read(digested) => return in_file(digested),
        };
        let in_index = ranked
            .count_in_index(entry, &self.columns, buffer)
            .and_then(|found| {
                if found.is_empty() && ranked.in_names(subject).iter().all(Option::is_none) {
                    return Ok(Vec::new());
                }
                Ok(among(&entry.collect(|piece| piece.records())?, found))
            });
        in_index.unwrap_or_else(|_| in_file(&ranked.read_file(subject.source)))
    }
}

/// One transcript's hits.
pub(super) enum HitsIn {
    Counted(usize),
    Listed(Vec<TextRecord>),
}

impl HitsIn {
    pub fn len(&self) -> usize {
        match self {
            Self::Counted(count) => *count,
            Self::Listed(records) => records.len(),
        }
    }
}

#[derive(Default)]
struct HitPage<'a> {
    total: usize,
    hits: Vec<(&'a SearchedTranscript<'a>, TextRecord)>,
}

impl Recall {
    pub fn search(&self, wanted: &SearchTerms, query: &Query) -> Result<Matches> {
        self.with_hits(wanted, query, |search, subjects| {
            let HitPage { total, hits } = match &wanted.pattern.ranked {
                Some(ranked) => search.by_rank(ranked, subjects),
                None => search.in_order(subjects),
            };
            let of_transcripts = hits.par_chunk_by(|one, next| std::ptr::eq(one.0, next.0));
            let matches = of_transcripts.flat_map_iter(|hits| {
                let (subject, records) = (hits[0].0, hits.iter().map(|&(_, record)| record));
                matches(subject, records, &wanted.pattern)
                    .map_err(|error| self.library.warn(&subject.source.location, error))
                    .unwrap_or_default()
            });
            Matches {
                total,
                matches: matches.collect(),
            }
        })
    }

    /// Hands over the transcripts that may have a hit.
    fn with_hits<T>(
        &self,
        wanted: &SearchTerms,
        query: &Query,
        take: impl for<'s> FnOnce(&Search, &'s [SearchedTranscript<'s>]) -> T,
    ) -> Result<T> {
        let (mut sources, snapshot) = self.sources_and_snapshot(&query.scope)?;
        if let Some(key) = &wanted.session {
            let locations = self.library.transcripts_of(key, &query.scope)?;
            sources.retain(|source| locations.contains(&source.location));
        }
        let anchor = &wanted.pattern.anchor;
        let search = Search::new(wanted, query, &snapshot, &sources);
        // With a current index, neither is needed.
        let prefilter = LazyLock::new(|| Prefilter::new(anchor));
        let archived = LazyLock::new(|| ArchivedKeys::among(&sources));
        let subjects = self.subjects(&sources, &snapshot, |source, buffer| {
            if let Some(ranked) = &wanted.pattern.ranked {
                return Some(ranked.read_file(source));
            }
            let may_correct = archived.may_be_corrected_by(source);
            let filterable = prefilter
                .as_ref()
                .filter(|_| source.location.plain_file().is_some());
            let is_ruled_out = filterable.is_some_and(|prefilter| {
                prefilter
                    .may_matter(&source.location, may_correct, buffer)
                    .is_ok_and(|matters| !matters)
            });
            (!is_ruled_out).then(|| search.read_file(source, prefilter.as_ref(), buffer))
        });
        Ok(take(&search, &subjects))
    }
}

fn matches(
    subject: &SearchedTranscript,
    hits: impl Iterator<Item = TextRecord>,
    pattern: &Pattern,
) -> io::Result<Vec<Match>> {
    let source = subject.source;
    let body = source.location.open_lazily()?;
    let found = |record: TextRecord| {
        Ok(Match {
            path: source.location.to_string(),
            line: record.line,
            agent_id: source.agent.id.clone(),
            store: source.agent.store,
            role: record.role,
            timestamp: record.time,
            snippet: snippet(&Spoken::in_line(&body.line(record.span)?).text, pattern),
            session_key: subject.summary().key.clone(),
            author: subject.summary().author_of(&record).cloned(),
        })
    };
    hits.map(found).collect()
}

fn snippet(text: &str, pattern: &Pattern) -> String {
    let found = pattern.places(text).into_iter().next().unwrap_or(0..0);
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
    use crate::recall::pattern::Matching;

    #[test]
    fn a_snippet_has_40_characters_before_and_80_after() {
        let text = format!("{}Hit\n{}", "é".repeat(41), "ü".repeat(80));
        assert_eq!(
            snippet(&text, &Pattern::new("hit", Matching::Substring).unwrap()),
            format!("...{}Hit {}...", "é".repeat(40), "ü".repeat(79))
        );
    }
}

//! `search`.

use std::{collections::HashSet, io, sync::LazyLock};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Query, Recall,
    digest::TextRecord,
    fold::fold_into,
    pattern::{Matching, Pattern, unquoted},
    prefilter::{ArchivedKeys, Prefilter},
    segment::{Phrase, Piece, Segment},
    subject::{Digested, SearchedTranscript, TextSource, read},
};
use crate::{
    core::{Role, SessionKey, text::prefix, time::Millis},
    error::Result,
    history::{Person, Scope, Spoken, StoreKind, TranscriptFile},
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
    /// An author's id, or a name or a word of it, in any case.
    pub author: Option<String>,
    pub session: Option<SessionKey>,
}

/// A person as someone has named them: by an id, a name, or one word of a name.
struct Naming(String);

impl Naming {
    fn new(given: &str) -> Self {
        Self(given.trim().trim_start_matches('@').to_lowercase())
    }

    fn fits(&self, person: &Person) -> bool {
        let is_it = |name: &str| name.chars().flat_map(char::to_lowercase).eq(self.0.chars());
        is_it(&person.id) || is_it(&person.name) || person.name.split_whitespace().any(is_it)
    }
}

/// One search, as each transcript meets it.
struct Search<'a> {
    wanted: &'a SearchTerms,
    query: &'a Query,

    /// What each segment's filter says.
    columns: Vec<Option<Vec<u8>>>,
    /// A message that both stores have is one hit, and OpenClaw's has the answer beside it.
    reads_host_store: bool,
}

impl Search<'_> {
    fn phrase(&self, piece: Piece) -> Phrase<'_> {
        Phrase {
            pattern: &self.wanted.pattern,
            columns: self.columns[piece.number].as_deref(),
        }
    }

    fn read_file(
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
        hits.retain(|record| {
            self.query.period.contains(&record.time) && !subject.is_withdrawn(record)
        });
        hits.retain(|record| !(self.reads_host_store && record.is_in_host_store));
        if let Some(naming) = self.wanted.author.as_deref().map(Naming::new) {
            hits.retain(|record| {
                subject
                    .summary()
                    .author_of(record)
                    .is_some_and(|author| naming.fits(author))
            });
        }
        hits
    }

    fn count(&self, subject: &SearchedTranscript, buffer: &mut Vec<u8>) -> usize {
        let keeps_every_hit = subject.is_inside(self.query)
            && subject.corrections.is_empty()
            && !subject.summary().has_host_copies
            && self.wanted.author.is_none();
        match &subject.known {
            _ if !subject.overlaps(self.query) => 0,
            TextSource::Indexed(entry) if keeps_every_hit => {
                let counts = entry
                    .pieces()
                    .map(|piece| piece.count(self.phrase(piece), buffer));
                counts
                    .sum::<io::Result<usize>>()
                    .unwrap_or_else(|_| self.hits(subject, buffer).len())
            }
            _ => self.hits(subject, buffer).len(),
        }
    }
}

impl Recall {
    pub fn search(&self, wanted: &SearchTerms, query: &Query) -> Result<Matches> {
        self.with_hits(wanted, query, |search, subjects| {
            let counts = subjects
                .par_iter()
                .with_max_len(TRANSCRIPTS_A_TASK)
                .map_init(Vec::new, |buffer, subject| {
                    (subject, search.count(subject, buffer))
                });
            let mut counts: Vec<(&SearchedTranscript, usize)> =
                counts.filter(|&(_, count)| count > 0).collect();
            counts.sort_by_cached_key(|(subject, _)| subject.rank());

            let (mut on_page, mut skip, mut room) = (Vec::new(), query.offset, query.limit);
            for &(subject, count) in &counts {
                let take = count.saturating_sub(skip).min(room);
                on_page.extend((take > 0).then_some((subject, skip, take)));
                (skip, room) = (skip.saturating_sub(count), room - take);
            }
            let matches = on_page
                .into_par_iter()
                .flat_map_iter(|(subject, skip, take)| {
                    let hits = search
                        .hits(subject, &mut Vec::new())
                        .into_iter()
                        .skip(skip)
                        .take(take);
                    matches(subject, hits, &wanted.pattern)
                        .map_err(|error| self.library.warn(&subject.source.location, error))
                        .unwrap_or_default()
                });
            Matches {
                total: counts.iter().map(|(_, count)| count).sum(),
                matches: matches.collect(),
            }
        })
    }

    /// The paths of the transcripts that have a message with all of these words, or an author of
    /// this name.
    pub fn transcripts_with(&self, words: &str, scope: &Scope) -> Result<HashSet<String>> {
        let words = words
            .trim()
            .strip_prefix('@')
            .filter(|name| !name.trim().is_empty())
            .unwrap_or(words);
        let words = unquoted(words);
        let wanted = SearchTerms {
            pattern: Pattern::new(words, Matching::Words)?,
            author: None,
            session: None,
        };
        let query = Query {
            scope: scope.clone(),
            period: Millis::MIN..=Millis::MAX,
            offset: 0,
            limit: 0,
        };
        let naming = Naming::new(words);
        self.with_hits(&wanted, &query, |search, subjects| {
            let location = |buffer: &mut Vec<u8>, subject: &SearchedTranscript| {
                let has_author = subject
                    .summary()
                    .people
                    .iter()
                    .any(|person| naming.fits(person));
                (has_author || search.count(subject, buffer) > 0)
                    .then(|| subject.source.location.to_string())
            };
            subjects
                .par_iter()
                .map_init(Vec::new, location)
                .flatten_iter()
                .collect()
        })
    }

    /// Hands over the transcripts that may have a hit.
    fn with_hits<T>(
        &self,
        wanted: &SearchTerms,
        query: &Query,
        take: impl FnOnce(&Search, &[SearchedTranscript]) -> T,
    ) -> Result<T> {
        let (sources, snapshot) = rayon::join(
            || self.library.sources(&query.scope),
            || self.index.snapshot(),
        );
        let mut sources = sources?;
        if let Some(key) = &wanted.session {
            let locations = self.library.transcripts_of(key, &query.scope)?;
            sources.retain(|source| locations.contains(&source.location));
        }
        let anchor = &wanted.pattern.anchor;
        let columns = |segment: &Segment| segment.columns_with(anchor.as_bytes()).ok().flatten();
        let search = Search {
            wanted,
            query,

            columns: snapshot.segments.iter().map(columns).collect(),
            reads_host_store: sources
                .iter()
                .any(|source| source.agent.store == StoreKind::Openclaw),
        };
        // With a current index, neither is needed.
        let prefilter = LazyLock::new(|| Prefilter::new(anchor));
        let archived = LazyLock::new(|| ArchivedKeys::among(&sources));
        let subjects = self.subjects(&sources, &snapshot, |source, buffer| {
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

    #[test]
    fn a_snippet_has_40_characters_before_and_80_after() {
        let text = format!("{}Hit\n{}", "é".repeat(41), "ü".repeat(80));
        assert_eq!(
            snippet(&text, &Pattern::new("hit", Matching::Substring).unwrap()),
            format!("...{}Hit {}...", "é".repeat(40), "ü".repeat(79))
        );
    }
}

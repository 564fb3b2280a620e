//! Which transcripts fit the words of a description, such as "checkout Kofi yesterday".

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    Matching, Pattern, Period, Query, Recall, SearchTerms, When,
    search::{PersonQuery, Search},
    subject::{SearchedTranscript, TextSource, read},
};
use crate::{
    core::time::Millis,
    error::Result,
    history::{Scope, TranscriptTraits},
};

/// While the index is being built, a plain list reads only this many bytes to put its sessions in
/// order. The rest stand by the time of their last write.
const MOST_READ_FOR_ORDER: u64 = 8 << 20;

/// One word. It fits by what was said, by who said it, or as the day on which something was said.
struct Clue<'a> {
    search: Search<'a>,
    person: PersonQuery,
    day: Option<Period>,
}

impl Clue<'_> {
    fn fits(&self, subject: &SearchedTranscript, buffer: &mut Vec<u8>) -> bool {
        let is_said = |buffer: &mut Vec<u8>| match &subject.known {
            TextSource::Indexed(_) => self.search.matching(subject, buffer).len() > 0,
            TextSource::Read(_) => self
                .search
                .read_file(subject.source, None, buffer)
                .hits
                .iter()
                .any(|hit| subject.shows(hit)),
        };
        subject
            .summary()
            .people
            .iter()
            .any(|person| self.person.fits(person))
            || self
                .day
                .as_ref()
                .is_some_and(|day| subject.has_message_in(day))
            || is_said(buffer)
    }
}

/// "3d" is more likely a word than a time.
fn day_in(word: &str) -> Option<Period> {
    let is_a_day = word.contains('-') || !word.contains(|letter: char| letter.is_ascii_digit());
    let when: When = word.parse().ok().filter(|_| is_a_day)?;
    Some(When::period(Some(when), Some(when)))
}

impl Recall {
    /// By path.
    pub fn describe(
        &self,
        words: &[String],
        scope: &Scope,
    ) -> Result<HashMap<String, TranscriptTraits>> {
        let (sources, snapshot) = self.sources_and_snapshot(scope)?;
        let terms = |word: &String| {
            let word = word
                .strip_prefix('@')
                .filter(|name| !name.is_empty())
                .unwrap_or(word);
            Ok(SearchTerms {
                pattern: Pattern::new(word, Matching::Substring)?,
                author: None,
                session: None,
            })
        };
        let terms: Vec<SearchTerms> = words.iter().map(terms).collect::<Result<_>>()?;
        let query = Query {
            scope: scope.clone(),
            period: Millis::MIN..=Millis::MAX,
            offset: 0,
            limit: 0,
        };
        let clue = |(word, wanted)| Clue {
            search: Search::new(wanted, &query, &snapshot, &sources),
            person: PersonQuery::new(word),
            day: day_in(word),
        };
        let clues: Vec<Clue> = words
            .iter()
            .map(String::as_str)
            .zip(&terms)
            .map(clue)
            .collect();
        let read_so_far = AtomicU64::new(0);
        let subjects = self.subjects(&sources, &snapshot, |source, _| {
            let before = read_so_far.fetch_add(source.stamp.len, Ordering::Relaxed);
            (!words.is_empty() || before < MOST_READ_FOR_ORDER)
                .then(|| read(source, None, |_, _| false))
        });
        let traits = |buffer: &mut Vec<u8>, subject: &SearchedTranscript| {
            let fitting = clues
                .iter()
                .enumerate()
                .map(|(number, clue)| u32::from(clue.fits(subject, buffer)) << number)
                .sum();
            let summary = subject.summary();
            let last_at = (summary.turns > 0).then_some(summary.last_at);
            (
                subject.source.location.path().into_owned(),
                TranscriptTraits { last_at, fitting },
            )
        };
        Ok(subjects.par_iter().map_init(Vec::new, traits).collect())
    }
}

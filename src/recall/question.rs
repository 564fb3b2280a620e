//! The words of a ranked search, and where a text has them. No character of a query is syntax.

use std::ops::Range;

use memchr::memmem::{self, Finder};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::char::is_combining_mark;

use super::fold::{plain, unaccented};

/// A query's further words are ignored.
pub const MOST_TERMS: usize = 64;

/// Words that say nothing about a topic, with what is left of contractions.
const COMMON_WORDS: &str = "a about after again all also am an and any are as at be because been before being both but by \
    can could d did didn do does doesn doing don each for from had has have having he her here hers him his how i if in \
    into is isn it its just ll m many me more most much my no nor not of on or other our ours re s she should so some \
    such t than that the their theirs them then there these they this those to too us ve very was wasn we were what when \
    where which while who whom whose why will with would you your yours";

pub struct RankedQuery {
    pub terms: Vec<QueryTerm>,
}

pub struct QueryTerm {
    /// Every word that counts as this term begins so.
    pub start: Finder<'static>,
    /// None in a script without spaces, where `start` is two characters that may stand anywhere.
    stem: Option<String>,
}

/// Chinese, Japanese, Thai and their like have no spaces. Korean joins its particles to its words.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

fn is_of_a_word(letter: char) -> bool {
    letter.is_alphanumeric() || is_combining_mark(letter)
}

fn is_of_a_spaced_word(letter: char) -> bool {
    is_of_a_word(letter) && !is_unspaced(letter)
}

fn stem(word: &str) -> String {
    let language = match word.chars().next() {
        Some('\u{370}'..='\u{3ff}') => Algorithm::Greek,
        Some('\u{400}'..='\u{52f}') => Algorithm::Russian,
        _ => Algorithm::English,
    };
    Stemmer::create(language).stem(word).into_owned()
}

impl QueryTerm {
    fn of_word(word: &str) -> Self {
        let stem = stem(word);
        // The stem of "happy" is "happi", and that of "making" is "make".
        let shared = stem
            .strip_suffix(['i', 'e'])
            .filter(|shared| shared.len() > 1)
            .unwrap_or(&stem);
        let start = if word.starts_with(shared) && !shared.is_empty() {
            shared
        } else {
            word
        };
        Self {
            start: Finder::new(start).into_owned(),
            stem: Some(stem.clone()),
        }
    }

    fn of_letters(letters: &[char]) -> Self {
        Self {
            start: Finder::new(&String::from_iter(letters)).into_owned(),
            stem: None,
        }
    }

    /// `text` is folded and has no accents.
    fn count_in(&self, text: &str) -> usize {
        let is_it = |&at: &usize| {
            let Some(wanted) = &self.stem else {
                return true;
            };
            let word = text[at..]
                .split(|letter| !is_of_a_spaced_word(letter))
                .next()
                .unwrap_or_default();
            !text[..at].ends_with(is_of_a_spaced_word) && stem(word) == *wanted
        };
        self.start.find_iter(text.as_bytes()).filter(is_it).count()
    }
}

impl RankedQuery {
    pub fn new(query: &str) -> Self {
        let query = plain(query);
        let is_telling = |word: &&str| {
            !word.is_empty() && !COMMON_WORDS.split(' ').any(|common| common == *word)
        };
        let words = query
            .split(|letter| !is_of_a_spaced_word(letter))
            .filter(is_telling)
            .map(QueryTerm::of_word);
        let runs = query
            .split(|letter| !is_of_a_word(letter) || !is_unspaced(letter))
            .filter(|run| !run.is_empty());
        let pairs = runs.flat_map(|run| {
            let letters: Vec<char> = run.chars().collect();
            letters
                .windows(letters.len().min(2))
                .map(QueryTerm::of_letters)
                .collect::<Vec<_>>()
        });
        let mut terms: Vec<QueryTerm> = Vec::new();
        for term in words.chain(pairs) {
            let is_known = terms.iter().any(|known| {
                known.stem == term.stem && known.start.needle() == term.start.needle()
            });
            if !is_known && terms.len() < MOST_TERMS {
                terms.push(term);
            }
        }
        Self { terms }
    }

    /// How often folded text has each term. None if it has none of them.
    pub fn counts_in(&self, folded: &[u8]) -> Option<Box<[u8]>> {
        let text = unaccented(folded);
        if !self
            .terms
            .iter()
            .any(|term| term.start.find(&text).is_some())
        {
            return None;
        }
        let text = str::from_utf8(&text).ok()?;
        let counts: Box<[u8]> = self
            .terms
            .iter()
            .map(|term| u8::try_from(term.count_in(text)).unwrap_or(u8::MAX))
            .collect();
        counts.iter().any(|&count| count > 0).then_some(counts)
    }

    /// The places in `text` to highlight, in order.
    pub fn places(&self, text: &str) -> Vec<Range<usize>> {
        let place_of = |word: &str| {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            start..start + word.len()
        };
        let is_a_term = |word: &&str| {
            let word = plain(word);
            self.terms.iter().any(|term| term.count_in(&word) > 0)
        };
        let mut places: Vec<_> = text
            .split(|letter| !is_of_a_spaced_word(letter))
            .filter(is_a_term)
            .map(place_of)
            .collect();
        for letters in self
            .terms
            .iter()
            .filter(|term| term.stem.is_none())
            .map(|term| term.start.needle())
        {
            places.extend(
                memmem::find_iter(text.as_bytes(), letters).map(|at| at..at + letters.len()),
            );
        }
        places.sort_by_key(|place| place.start);
        places
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recall::fold::fold;

    #[test]
    fn a_word_is_found_in_its_other_forms_and_in_any_script() {
        let finds = |query, text| RankedQuery::new(query).counts_in(&fold(text)).is_some();
        for (query, text) in [
            ("rotating keys?", "We ROTATED the key"),
            ("making", "she makes it"),
            ("happy", "happiness"),
            ("cafe", "Im Café"),
            ("Café", "cafe\u{301}"),
            ("STRASSE", "die Straße"),
            ("серверы", "перезапуск сервера"),
            ("数据库在哪里", "我们迁移了数据库。"),
            ("猫", "黒い猫です"),
            ("서버", "서버를 재시작"),
            ("db7", "重启db7了"),
            ("\"key\" AND (", "key"),
        ] {
            assert!(finds(query, text), "{query} in {text}");
        }
        for (query, text) in [
            ("cat", "concatenate the catalog"),
            ("what is the", "what is the"),
            ("* OR", "anything"),
        ] {
            assert!(!finds(query, text), "{query} in {text}");
        }
    }
}

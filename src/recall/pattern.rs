//! What a search looks for. It is matched against folded text, in the index and in the files alike.

use std::ops::Range;

use memchr::memmem::Finder;
use regex::bytes::Regex;

use super::{fold::fold, question::RankedQuery};
use crate::error::{Error, Result};

const MAX_QUERY_BYTES: usize = 4096;
/// Emphasis, code and the two ends of a link, none of which a reader sees.
const MARKUP: &str = r"[*_~`\[]|\]\([^)\s]*\)";
const APOSTROPHES: [char; 3] = ['\'', '’', '‘'];
const QUOTES: [char; 4] = ['"', '“', '”', '„'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    /// The very characters, in any case.
    Substring,
    /// Every word, in any order.
    Words,
    /// The phrase as a reader sees it, whatever markup, line breaks and kinds of quotation marks it
    /// has.
    Phrase,
    /// Any of its words but the common ones, in any of their forms. The best matches come first.
    Ranked,
}

pub struct Pattern {
    /// Every match holds this, so the filters can look for it.
    pub anchor: String,
    pub finder: Finder<'static>,
    /// All of these must match too. A substring needs none.
    tests: Vec<Regex>,
    /// Set for a ranked search, which matches by these terms and not by the other fields.
    pub(super) ranked: Option<RankedQuery>,
}

impl Pattern {
    pub fn new(query: &str, matching: Matching) -> Result<Self> {
        let is_blank = query.trim().is_empty() && matching != Matching::Substring;
        if query.is_empty() || is_blank || query.len() > MAX_QUERY_BYTES {
            return Err(Error::invalid(format!(
                "query must have 1 to {MAX_QUERY_BYTES} bytes"
            )));
        }
        let folded = String::from_utf8_lossy(&fold(query)).into_owned();
        let (anchor, tests) = match matching {
            Matching::Substring | Matching::Ranked => (Some(&folded[..]), Vec::new()),
            Matching::Words => (
                longest(folded.split_whitespace()),
                folded.split_whitespace().map(regex::escape).collect(),
            ),
            Matching::Phrase => {
                let phrase = unquoted(&folded);
                let word = longest(phrase.split(|c: char| !c.is_alphanumeric()));
                (
                    word.or_else(|| longest(phrase.split_whitespace())),
                    vec![as_read(phrase)],
                )
            }
        };
        let anchor = anchor.unwrap_or(&folded).to_owned();
        let compile = |test: &String| {
            Regex::new(test).map_err(|_| Error::invalid("query is too long; use fewer words"))
        };
        Ok(Self {
            finder: Finder::new(&anchor).into_owned(),
            anchor,
            ranked: (matching == Matching::Ranked).then(|| RankedQuery::new(query)),
            tests: tests.iter().map(compile).collect::<Result<_>>()?,
        })
    }

    /// A ranked search for nothing but common words.
    pub fn has_no_terms(&self) -> bool {
        self.ranked
            .as_ref()
            .is_some_and(|ranked| ranked.terms.is_empty())
    }

    /// Whether every text that holds the anchor is a match.
    pub fn is_substring(&self) -> bool {
        self.tests.is_empty()
    }

    pub fn matches(&self, folded: &[u8]) -> bool {
        self.finder.find(folded).is_some() && self.tests.iter().all(|test| test.is_match(folded))
    }

    /// The places in `text` to highlight, in order and without overlap.
    pub fn places(&self, text: &str) -> Vec<Range<usize>> {
        let folded = fold(text);
        let mut places: Vec<Range<usize>> = match &self.ranked {
            Some(ranked) => ranked.places(text),
            None if self.is_substring() => self
                .finder
                .find_iter(&folded)
                .map(|at| at..at + self.anchor.len())
                .collect(),
            None => self
                .tests
                .iter()
                .flat_map(|test| test.find_iter(&folded).map(|found| found.range()))
                .collect(),
        };
        places.sort_by_key(|place| place.start);
        places.dedup_by(|later, earlier| later.start < earlier.end);
        places
    }
}

fn longest<'a>(pieces: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    pieces
        .filter(|piece| !piece.is_empty())
        .max_by_key(|piece| piece.len())
}

/// People put quotation marks around a phrase to say that it is one.
fn unquoted(phrase: &str) -> &str {
    let phrase = phrase.trim();
    let inner = |marks: &[char]| Some(phrase.strip_prefix(marks)?.strip_suffix(marks)?.trim());
    inner(&QUOTES)
        .or_else(|| inner(&APOSTROPHES))
        .filter(|inner| !inner.is_empty())
        .unwrap_or(phrase)
}

/// A regular expression for the texts that read as this phrase.
fn as_read(phrase: &str) -> String {
    let one_of = |marks: &[char]| format!("[{}]", String::from_iter(marks));
    let word = |word: &str| {
        let (mut pattern, mut previous) = (String::new(), None::<char>);
        for letter in word.chars() {
            if previous
                .is_some_and(|previous| !previous.is_alphanumeric() || !letter.is_alphanumeric())
            {
                pattern += &format!("(?:{MARKUP})*");
            }
            pattern += &match letter {
                _ if APOSTROPHES.contains(&letter) => one_of(&APOSTROPHES),
                _ if QUOTES.contains(&letter) => one_of(&QUOTES),
                _ => regex::escape(&letter.to_string()),
            };
            previous = Some(letter);
        }
        pattern
    };
    let words: Vec<String> = phrase.split_whitespace().map(word).collect();
    words.join(&format!(r"(?:{MARKUP})*\s(?:\s|>|{MARKUP})*"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_matching_finds_what_it_should() {
        use Matching::*;
        let text = fold("We **don’t** ship\n> on [Friday](https://a.example/x), Kofi. Ärger!");
        for (query, matching, is_found) in [
            ("KOFI. ärger", Substring, true),
            ("don't ship", Substring, false),
            ("kofi  ship", Words, true),
            ("kofi monday", Words, false),
            ("  \"we don't ship on friday, kofi\" ", Phrase, true),
            ("ship we", Phrase, false),
            ("!", Phrase, true),
        ] {
            assert_eq!(
                Pattern::new(query, matching).unwrap().matches(&text),
                is_found,
                "{query}"
            );
        }
    }
}

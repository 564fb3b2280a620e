//! Stand-ins for the ids, names and words in a piece of text.

use std::collections::{HashMap, HashSet};

use regex::{Captures, Regex};

use super::Anonymity;
use crate::{
    error::{Error, Result},
    platforms::recording::Disguise,
};

const STAND_IN_NAMES: [&str; 16] = [
    "Alex", "Blair", "Casey", "Devon", "Emery", "Finley", "Harper", "Jordan", "Kendall", "Logan",
    "Morgan", "Parker", "Quinn", "Riley", "Sasha", "Taylor",
];
const WORD: &str = r"[\p{L}\p{N}\p{M}]+";
const EMAIL: &str = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+";

pub struct Replacer {
    disguise: Box<dyn Disguise>,
    anonymity: Anonymity,
    token: Regex,
    /// The words of people's and bots' names, as they spell them.
    name_words: HashSet<String>,
    /// By the word in lower case.
    stand_ins: HashMap<String, String>,
    taken: HashSet<String>,
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

impl Replacer {
    pub fn new(disguise: Box<dyn Disguise>, anonymity: Anonymity) -> Result<Self> {
        let compound_id = disguise
            .compound_id()
            .map(|pattern| format!("{pattern}|"))
            .unwrap_or_default();
        let token = format!(
            "(?<markup>https?://|mailto:|{})|(?<email>{EMAIL})|{compound_id}{WORD}",
            disguise.markup()
        );
        Ok(Self {
            token: Regex::new(&token).map_err(Error::unexpected)?,
            disguise,
            anonymity,
            name_words: HashSet::new(),
            stand_ins: HashMap::new(),
            taken: HashSet::new(),
        })
    }

    pub fn learn_name(&mut self, name: &str) {
        for word in name
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| word.chars().nth(1).is_some())
        {
            self.name_words
                .extend([word.to_owned(), capitalized(word), word.to_uppercase()]);
            self.taken.insert(word.to_lowercase());
        }
    }

    /// For a field that holds an id.
    pub fn id(&mut self, text: &str) -> String {
        self.replace(text, false)
    }

    pub fn prose(&mut self, text: &str) -> String {
        self.replace(text, self.anonymity == Anonymity::KeepWords)
    }

    fn replace(&mut self, text: &str, is_in_prose: bool) -> String {
        let token = self.token.clone();
        let replace = |found: &Captures| match (found.name("markup"), found.name("email")) {
            (Some(markup), _) => markup.as_str().to_owned(),
            (_, Some(email)) => format!(
                "{}@example.com",
                self.stand_in(email.as_str())
                    .replace(|letter: char| !letter.is_alphanumeric(), "")
                    .to_lowercase()
            ),
            _ => self.word(&found[0], is_in_prose),
        };
        token.replace_all(text, replace).into_owned()
    }

    fn word(&mut self, word: &str, is_in_prose: bool) -> String {
        match self.disguise.id(word, is_in_prose) {
            Some(id) => id,
            None if self.anonymity == Anonymity::KeepWords && !self.name_words.contains(word) => {
                word.to_owned()
            }
            None => self.stand_in(word),
        }
    }

    fn stand_in(&mut self, word: &str) -> String {
        let key = word.to_lowercase();
        let count = self.stand_ins.len();
        let stand_in = self.stand_ins.entry(key.clone()).or_insert_with(|| {
            let like = |letter: char| {
                if letter.is_numeric() {
                    fastrand::digit(10)
                } else {
                    fastrand::lowercase()
                }
            };
            let mut stand_in = match self.anonymity {
                Anonymity::Everything => word.chars().map(like).collect(),
                Anonymity::KeepWords => STAND_IN_NAMES[count % STAND_IN_NAMES.len()].to_lowercase(),
            };
            while stand_in == key || !self.taken.insert(stand_in.clone()) {
                stand_in.push(fastrand::digit(10));
            }
            stand_in
        });
        if word.starts_with(char::is_uppercase) {
            capitalized(stand_in)
        } else {
            stand_in.clone()
        }
    }
}

//! Stand-ins for Slack's ids.

use std::collections::{HashMap, HashSet};

use super::ids::{Ts, is_id};
use crate::{core::SortKey, platforms::adapter::recording::Disguise};

const DAY_SECONDS: u64 = 86_400;
/// Real ids are at least this long, and have a digit. A word in capitals is not one.
const SHORTEST_ID_IN_PROSE: usize = 4;

pub struct SlackDisguise {
    /// A `ts` is a time, so all move back by the same number of microseconds.
    shift: u64,
    stand_ins: HashMap<String, String>,
    taken: HashSet<String>,
}

impl SlackDisguise {
    pub fn new() -> Self {
        let seconds = fastrand::u64(DAY_SECONDS..60 * DAY_SECONDS);
        Self {
            shift: seconds * 1_000_000,
            stand_ins: HashMap::new(),
            taken: HashSet::new(),
        }
    }
}

impl Disguise for SlackDisguise {
    fn markup(&self) -> &'static str {
        r"&(?:amp|lt|gt);|<!(?:here|channel|everyone|subteam|date\^[0-9]+)|USLACKBOT"
    }

    fn compound_id(&self) -> Option<&'static str> {
        Some(r"[0-9]{10}\.[0-9]{6}|[a-z0-9.-]+\.slack\.com")
    }

    fn id(&mut self, word: &str, is_in_prose: bool) -> Option<String> {
        if let Some(ts) = Ts::parse(word).filter(|_| word.contains('.')) {
            return Some(Ts::at(SortKey(ts.order().0.saturating_sub(self.shift))).to_string());
        }
        if word.ends_with(".slack.com") {
            return Some(
                if word == "files.slack.com" {
                    word
                } else {
                    "example.slack.com"
                }
                .to_owned(),
            );
        }
        // A link has a `ts` after a `p`, without its point.
        if let Some(digits) = word
            .strip_prefix('p')
            .filter(|digits| digits.len() == 16)
            .and_then(|digits| digits.parse::<u64>().ok())
        {
            return Some(format!("p{}", digits.saturating_sub(self.shift)));
        }
        if let Some(known) = self.stand_ins.get(word) {
            return Some(known.clone());
        }
        // The first letter of an id says what it names.
        let (kind, rest) = word
            .split_at_checked(1)
            .filter(|(kind, _)| "UWBCGDSTFA".contains(kind) && is_id(word))?;
        let is_unlike_a_word =
            word.len() >= SHORTEST_ID_IN_PROSE && word.contains(|c: char| c.is_ascii_digit());
        if is_in_prose && !is_unlike_a_word {
            return None;
        }
        let like = |letter: char| {
            if letter.is_ascii_digit() {
                fastrand::digit(10)
            } else {
                fastrand::uppercase()
            }
        };
        let mut stand_in: String = kind.chars().chain(rest.chars().map(like)).collect();
        while stand_in == word || !self.taken.insert(stand_in.clone()) {
            stand_in.push(fastrand::digit(10));
        }
        self.stand_ins.insert(word.to_owned(), stand_in.clone());
        Some(stand_in)
    }
}

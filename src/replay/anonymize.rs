//! Replaces a recording's ids, names and words, each always by the same stand-in, and keeps its markup and order.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::Value;

use crate::model::{Platform, ThreadRef};

/// Their values are the platform's vocabulary or a time, and decide how a message is read.
const KEPT_FIELDS: [&str; 12] = [
    "type",
    "subtype",
    "mode",
    "style",
    "range",
    "format",
    "mimetype",
    "content_type",
    "filetype",
    "timestamp",
    "edited_timestamp",
    "archive_timestamp",
];
/// Apps put what they like there, in the keys too, and no reader sees it.
const DROPPED_FIELDS: [&str; 2] = ["metadata", "app_data"];
const FIRST_SNOWFLAKE: u64 = 1_200_000_000_000_000_000;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let markup = r"&(?:amp|lt|gt);|https?://|mailto:|attachment://|/attachments/|<!(?:here|channel|everyone|subteam|date\^[0-9]+)|<a:|<t:[0-9]+(?::[A-Za-z])?>|USLACKBOT";
    Regex::new(&format!(r"(?<markup>{markup})|(?<seconds>[0-9]{{10}})(?<micros>\.[0-9]{{6}})|[\p{{L}}\p{{N}}\p{{M}}]+"))
        .expect("the pattern is valid")
});

struct Disguise {
    /// In their order, so that a stand-in sorts as the id did.
    snowflakes: Vec<u64>,
    /// Slack's ids are times, which all move back by the same amount.
    shift: u64,
    words: HashMap<String, String>,
    taken: HashSet<String>,
}

pub fn anonymize(recording: &mut Value, thread: &ThreadRef) {
    let mut snowflakes = BTreeSet::new();
    if thread.platform() == Platform::Discord {
        snowflakes.insert(thread.root.snowflake());
        collect_snowflakes(recording, "", &mut snowflakes);
    }
    let shift = fastrand::u64(1..60) * 86_400 + fastrand::u64(..86_400);
    let mut disguise = Disguise {
        snowflakes: snowflakes.into_iter().collect(),
        shift,
        words: HashMap::new(),
        taken: HashSet::new(),
    };
    let place = [thread.channel.to_string(), thread.root.to_string()]
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(|part| disguise.text(&part));
    recording["thread"] = format!(
        "{}:{}",
        thread.platform().key(),
        place.collect::<Vec<_>>().join(":")
    )
    .into();
    if let Value::Object(names) = recording["names"].take() {
        recording["names"] = names
            .iter()
            .map(|(id, name)| {
                (
                    disguise.text(id),
                    disguise.text(name.as_str().unwrap_or_default()),
                )
            })
            .collect();
    }
    for field in ["self", "channel", "messages"] {
        recording
            .get_mut(field)
            .into_iter()
            .for_each(|value| disguise.value(value));
    }
}

fn collect_snowflakes(value: &Value, key: &str, found: &mut BTreeSet<u64>) {
    match value {
        Value::String(text) => {
            let is_id = |digits: &&str| digits.len() >= 15 || key == "id" || key.ends_with("_id");
            found.extend(
                text.split(|c: char| !c.is_ascii_digit())
                    .filter(is_id)
                    .filter_map(|digits| digits.parse::<u64>().ok()),
            );
        }
        Value::Array(items) => items
            .iter()
            .for_each(|item| collect_snowflakes(item, key, found)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, field)| collect_snowflakes(field, key, found)),
        _ => {}
    }
}

impl Disguise {
    fn value(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => {
                fields.retain(|key, _| !DROPPED_FIELDS.contains(&key.as_str()));
                let is_kept =
                    |key: &str, field: &Value| field.is_string() && KEPT_FIELDS.contains(&key);
                fields
                    .iter_mut()
                    .filter(|(key, field)| !is_kept(key, field))
                    .for_each(|(_, field)| self.value(field));
            }
            _ => {}
        }
    }

    fn text(&mut self, text: &str) -> String {
        let replace = |found: &Captures| match (found.name("markup"), found.name("seconds")) {
            (Some(markup), _) => markup.as_str().to_owned(),
            (_, Some(seconds)) => format!(
                "{}{}",
                seconds
                    .as_str()
                    .parse::<u64>()
                    .unwrap_or(0)
                    .saturating_sub(self.shift),
                &found["micros"]
            ),
            _ => self.word(&found[0]),
        };
        TOKEN.replace_all(text, replace).into_owned()
    }

    fn word(&mut self, word: &str) -> String {
        if let Some(rank) = word
            .parse()
            .ok()
            .and_then(|number| self.snowflakes.binary_search(&number).ok())
        {
            return (FIRST_SNOWFLAKE + ((rank as u64) << 32)).to_string();
        }
        // The first letter of a Slack id says what it names.
        let is_slack_id = word.len() >= 2
            && word.starts_with(['U', 'W', 'B', 'C', 'G', 'D', 'S', 'T', 'F', 'A'])
            && word == word.to_uppercase();
        let key = if is_slack_id {
            word.to_owned()
        } else {
            word.to_lowercase()
        };
        let stand_in = self.words.entry(key).or_insert_with(|| {
            let like = |letter: char| {
                if letter.is_numeric() {
                    fastrand::digit(10)
                } else {
                    fastrand::lowercase()
                }
            };
            let mut stand_in: String = word.chars().map(like).collect();
            if is_slack_id {
                stand_in = format!("{}{}", &word[..1], stand_in[1..].to_uppercase());
            }
            while stand_in.eq_ignore_ascii_case(word) || !self.taken.insert(stand_in.clone()) {
                stand_in.push(fastrand::digit(10));
            }
            stand_in
        });
        let mut stand_in = stand_in.clone();
        if word.starts_with(char::is_uppercase) {
            stand_in[..1].make_ascii_uppercase();
        }
        stand_in
    }
}

//! Stand-ins for Discord's ids.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::platforms::adapter::recording::Disguise;

const FIRST_STAND_IN: u64 = 1_200_000_000_000_000_000;
/// A number of this many digits is an id wherever it stands.
const ID_DIGITS: usize = 15;

pub struct DiscordDisguise {
    /// In their order, so that a stand-in sorts as the id did.
    ids: Vec<u64>,
}

impl DiscordDisguise {
    pub fn new(recording: &Value) -> Self {
        let mut ids = BTreeSet::new();
        collect(recording, "", &mut ids);
        Self {
            ids: ids.into_iter().collect(),
        }
    }
}

fn collect(value: &Value, key: &str, found: &mut BTreeSet<u64>) {
    match value {
        Value::String(text) => {
            let is_id_key = matches!(key, "id" | "self" | "messageId") || key.ends_with("_id");
            let is_id_field =
                key == "thread" || (is_id_key && text.bytes().all(|byte| byte.is_ascii_digit()));
            let numbers = text
                .split(|c: char| !c.is_ascii_digit())
                .filter(|digits| is_id_field || digits.len() >= ID_DIGITS);
            found.extend(numbers.filter_map(|digits| digits.parse::<u64>().ok()));
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, key, found)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, field)| collect(field, key, found)),
        _ => {}
    }
}

impl Disguise for DiscordDisguise {
    fn markup(&self) -> &'static str {
        r"attachment://|/attachments/|<a:|<t:[0-9]+(?::[A-Za-z])?>"
    }

    fn id(&mut self, word: &str, is_in_prose: bool) -> Option<String> {
        if is_in_prose && word.len() < ID_DIGITS {
            return None;
        }
        let rank = self.ids.binary_search(&word.parse().ok()?).ok()?;
        Some((FIRST_STAND_IN + ((rank as u64) << 32)).to_string())
    }
}

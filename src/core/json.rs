//! Reading other programs' JSON. A field of the wrong type is a field that is not there.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::{Value, value::RawValue};
use xxhash_rust::xxh3::Xxh3Default;

/// The most values of a caller's JSON that are made into a tree, in which each takes some hundred
/// bytes.
pub const MAX_VALUES: usize = 250_000;

/// The deepest that a turn may nest. Readers stop at 128 levels, and lines and results add theirs.
pub const MAX_DEPTH: usize = 64;
/// serde_json takes an object with this key for its own wrapper, and refuses the whole text.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

pub trait Json {
    /// The value at `key`, or null.
    fn at(&self, key: &str) -> &Value;
    /// The string at `key`, or `""`.
    fn text(&self, key: &str) -> &str;
    /// The first of these that is a string with something in it.
    fn first(&self, keys: &[&str]) -> Option<&str>;
    fn list(&self, key: &str) -> &[Value];
    fn flag(&self, key: &str) -> bool;
    /// A string or a number, as text.
    fn scalar(&self, key: &str) -> Option<String>;
}

impl Json for Value {
    /// For the handful of fields that a platform's objects have, comparing keys is quicker than
    /// hashing one.
    fn at(&self, key: &str) -> &Value {
        match self {
            Value::Object(fields) if fields.len() <= 16 => fields
                .iter()
                .find(|(name, _)| *name == key)
                .map_or(&Value::Null, |(_, found)| found),
            _ => &self[key],
        }
    }

    fn text(&self, key: &str) -> &str {
        self.at(key).as_str().unwrap_or_default()
    }

    fn first(&self, keys: &[&str]) -> Option<&str> {
        keys.iter()
            .map(|key| self.text(key))
            .find(|text| !text.trim().is_empty())
    }

    fn list(&self, key: &str) -> &[Value] {
        self.at(key).as_array().map_or(&[], Vec::as_slice)
    }

    fn flag(&self, key: &str) -> bool {
        *self.at(key) == true
    }

    fn scalar(&self, key: &str) -> Option<String> {
        match self.at(key) {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }
}

/// Parses one message. The flag is true if a field had to be left out.
///
/// A field that nests more than 128 deep costs only itself, and half an emoji only that character.
pub fn lenient(raw: &RawValue) -> (Value, bool) {
    if let Ok(value) = serde_json::from_str(raw.get()) {
        return (value, false);
    }
    let mended = mend(raw.get());
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(&mended).unwrap_or_default();
    let count = fields.len();
    let readable: serde_json::Map<_, _> = fields
        .into_iter()
        .filter_map(|(key, value)| Some((key, serde_json::from_str(value.get()).ok()?)))
        .collect();
    let lost = readable.len() < count;
    (readable.into(), lost)
}

/// Parses JSON that another program wrote, in which half an emoji costs only that character.
pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&mend(json)))
}

/// Checks JSON as [`parse`] does and writes it anew on one line, without making a tree of it.
pub fn compact(json: &str) -> serde_json::Result<String> {
    let rewrite = |json: &str| {
        let mut reader = serde_json::Deserializer::from_str(json);
        let compact = serde_json::to_string(&serde_transcode::Transcoder::new(&mut reader))?;
        reader.end().map(|()| compact)
    };
    let json = defuse(json);
    rewrite(&json).or_else(|_| rewrite(&mend_escapes(&json)))
}

/// A body, a file or a line of JSON as text that serde_json can read. None if it is not text.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let text = super::text::decode(bytes)?;
    Some(match defuse(&text) {
        Cow::Owned(defused) => defused.into(),
        Cow::Borrowed(_) => text,
    })
}

/// Changes the two things that are valid JSON and that serde_json refuses: its reserved key, and
/// half of a surrogate pair.
pub fn mend(json: &str) -> String {
    mend_escapes(&defuse(json)).into_owned()
}

/// Adds `_` to each key that is [`RESERVED_KEY`], however its letters are escaped.
fn defuse(json: &str) -> Cow<'_, str> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let spellings = |letter: char| {
            let plain = regex::escape(&letter.to_string());
            format!(r"(?:{plain}|\\u(?i:{:04x}))", u32::from(letter))
        };
        let key: String = RESERVED_KEY.chars().map(spellings).collect();
        Regex::new(&format!(r#"("{key})("[ \t\r\n]*:)"#)).expect("the pattern is valid")
    });
    let may_have_it = [r#""$"#, r"\u0024"]
        .iter()
        .any(|start| json.contains(start));
    match may_have_it {
        true => KEY.replace_all(json, "${1}_${2}"),
        false => json.into(),
    }
}

/// The brackets and commas that stand outside strings.
fn punctuation(json: &str) -> impl Iterator<Item = u8> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    json.bytes().filter(move |&byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'{' | b'[' | b',' | b']' | b'}' => return !is_in_string,
            _ => {}
        }
        false
    })
}

/// Whether a tree of this JSON would have more than about `limit` values.
pub fn has_more_values(json: &str, limit: usize) -> bool {
    let mut starts = punctuation(json).filter(|byte| matches!(byte, b'{' | b'[' | b','));
    let at_most = || memchr::memchr3_iter(b'{', b'[', b',', json.as_bytes()).count();
    json.len() > limit && at_most() > limit && starts.nth(limit).is_some()
}

/// Whether the JSON has more than `limit` levels.
pub fn nests_deeper(json: &str, limit: usize) -> bool {
    let mut depth = 0_usize;
    let goes_past = |byte| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limit
    };
    let brackets = memchr::memchr2_iter(b'{', b'[', json.as_bytes());
    brackets.count() > limit && punctuation(json).any(goes_past)
}

/// Appends compact JSON with each object's fields sorted by name.
pub fn write_sorted(json: &RawValue, out: &mut String) -> serde_json::Result<()> {
    match json.get().as_bytes().first() {
        Some(b'{') => write_sorted_fields(&serde_json::from_str(json.get())?, out)?,
        Some(b'[') => {
            out.push('[');
            for (index, item) in serde_json::from_str::<Vec<&RawValue>>(json.get())?
                .into_iter()
                .enumerate()
            {
                out.push_str(if index > 0 { "," } else { "" });
                write_sorted(item, out)?;
            }
            out.push(']');
        }
        _ => out.push_str(json.get()),
    }
    Ok(())
}

/// An object's fields, each still as its JSON text.
pub type RawFields<'a> = BTreeMap<String, &'a RawValue>;

pub fn write_sorted_fields(fields: &RawFields, out: &mut String) -> serde_json::Result<()> {
    out.push('{');
    for (index, (key, value)) in fields.iter().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        out.push_str(&serde_json::to_string(key)?);
        out.push(':');
        write_sorted(value, out)?;
    }
    out.push('}');
    Ok(())
}

/// Reads parameters into their type. The error names the field, and no place in the text.
pub fn typed<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            let message = error.to_string();
            let cause = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(cause, _)| cause);
            super::text::shortened(cause, 600)
        },
    )
}

/// Whether a field is absent, null, or of the type that `is_right` accepts.
pub fn has_shape(object: &Value, key: &str, is_right: fn(&Value) -> bool) -> bool {
    let value = object.at(key);
    value.is_null() || is_right(value)
}

/// Replaces each escaped half of a surrogate pair, which JavaScript writes when it cuts a string
/// and Rust refuses.
fn mend_escapes(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\.";
        Regex::new(pattern).expect("the pattern is valid")
    });
    ESCAPE.replace_all(json, |found: &Captures| {
        found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned()
    })
}

/// Hashes what an author wrote.
#[derive(Default)]
pub struct Fingerprint(Xxh3Default);

impl Fingerprint {
    pub fn add(&mut self, text: &str) {
        self.0.update(text.as_bytes());
        self.0.update(&[0xff]);
    }

    /// Adds the strings that stand under one of `keys`, at any depth and whatever the order of the
    /// fields.
    pub fn add_words(&mut self, value: &Value, keys: &[&str]) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_words(item, keys)),
            Value::Object(fields) => {
                let place = |key: &str| keys.iter().position(|known| *known == key);
                let mut wanted: Vec<(usize, &Value)> = fields
                    .iter()
                    .filter_map(|(key, field)| Some((place(key)?, field)))
                    .collect();
                wanted.sort_unstable_by_key(|&(place, _)| place);
                for (_, field) in wanted {
                    match field {
                        Value::String(text) => self.add(text),
                        nested => self.add_words(nested, keys),
                    }
                }
            }
            _ => {}
        }
    }

    /// 0 if nothing was added.
    pub fn finish_or_zero(self) -> u64 {
        Some(self.finish())
            .filter(|&hash| hash != Self::default().finish())
            .unwrap_or(0)
    }

    pub fn finish(self) -> u64 {
        self.0.digest() >> 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_that_serde_json_reserves_is_read_under_another_name() {
        let json = r#"{"a": {"\u0024serde_json::private::RawValue": 1}, "b": "$serde_json::private::RawValue"}"#;
        assert_eq!(
            parse::<Value>(json).unwrap(),
            serde_json::json!({
                "a": { "$serde_json::private::RawValue_": 1 },
                "b": "$serde_json::private::RawValue",
            })
        );
    }

    #[test]
    fn brackets_in_strings_are_no_levels() {
        let json = r#"[{"a": "[[[\"[["}, [], []]"#;
        assert_eq!([1, 2].map(|limit| nests_deeper(json, limit)), [true, false]);
    }

    #[test]
    fn deep_nesting_and_broken_escapes_cost_only_themselves() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        let raw = RawValue::from_string(format!(
            r#"{{"text":"a\ud83d \\ud83d \ud83d\ude00","blocks":{deep}}}"#
        ))
        .unwrap();
        assert_eq!(
            lenient(&raw),
            (
                serde_json::json!({"text": "a\u{fffd} \\ud83d \u{1f600}"}),
                true
            )
        );
    }
}

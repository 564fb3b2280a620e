//! Small helpers for other people's text.

use std::borrow::Cow;

/// The first `count` characters.
pub fn prefix(text: &str, count: usize) -> &str {
    text.char_indices()
        .nth(count)
        .map_or(text, |(end, _)| &text[..end])
}

/// At most `count` characters, the last three being `...` if it was cut.
pub fn shortened(text: &str, count: usize) -> String {
    if prefix(text, count).len() == text.len() {
        return text.to_owned();
    }
    format!("{}...", prefix(text, count.saturating_sub(3)))
}

/// A value for an error message: short, in quotes and with control characters escaped.
pub fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text, 120))
}

/// Runs of white space become one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Replaces what a terminal would obey instead of print. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let obeyed =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return text.to_owned();
    }
    text.replace("\r\n", "\n")
        .replace(|c| obeyed(c) && c != '\n' && c != '\t', "\u{fffd}")
}

/// [`printable`], for a value that must not begin a line of its own.
pub fn printable_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// A hash that is stable across releases, and small enough for any JSON reader's numbers.
pub fn short_hash(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes) >> 16
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}

/// A file, a line or a body as text, without its byte order mark. None if it is not text.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then_some(text)
}

/// Such as "1 message" and "2 messages".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_sequences_are_not_printed() {
        assert_eq!(
            printable("a\u{1b}[2J\u{9b}b\r\nc\rd\u{202e}"),
            "a\u{fffd}[2J\u{fffd}b\nc\u{fffd}d\u{fffd}"
        );
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(
            [shortened("äöüäöü", 5), shortened("äöüäö", 5)],
            ["äö...", "äöüäö"]
        );
    }
}

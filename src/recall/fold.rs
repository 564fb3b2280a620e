//! Case folding that keeps every byte offset, so that a match in folded text is one in the
//! original.

use std::{borrow::Cow, ops::RangeInclusive};

use unicode_normalization::char::decompose_canonical;

/// Appends `text` in lower case. The few letters whose lower case has another length in UTF-8 stay
/// as they are.
pub fn fold_into(text: &str, folded: &mut Vec<u8>) {
    if text.is_ascii() {
        return folded.extend(text.bytes().map(|byte| byte.to_ascii_lowercase()));
    }
    for letter in text.chars() {
        let mut lower = letter.to_lowercase();
        let lower = match (lower.next(), lower.next()) {
            (Some('ς'), _) => 'σ',
            (Some(lower), None) if lower.len_utf8() == letter.len_utf8() => lower,
            _ => letter,
        };
        folded.extend_from_slice(lower.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// Folded text without the accents of Latin, Greek and Cyrillic letters. Each letter is changed by
/// itself, so a part of a text stays a part of it.
pub fn unaccented(folded: &[u8]) -> Cow<'_, [u8]> {
    const ACCENTS: RangeInclusive<char> = '\u{300}'..='\u{36f}';
    if folded.is_ascii() {
        return folded.into();
    }
    let mut plain = String::with_capacity(folded.len());
    for letter in String::from_utf8_lossy(folded).chars() {
        match letter {
            'ß' => plain += "ss",
            'ø' => plain.push('o'),
            'ł' => plain.push('l'),
            'đ' => plain.push('d'),
            'ı' | 'İ' => plain.push('i'),
            '\u{c0}'..='\u{52f}' | '\u{1e00}'..='\u{1fff}' => {
                decompose_canonical(letter, |part| {
                    plain.extend((!ACCENTS.contains(&part)).then_some(part))
                });
            }
            _ => plain.push(letter),
        }
    }
    plain.into_bytes().into()
}

/// Folded, and without accents.
pub fn plain(text: &str) -> String {
    String::from_utf8_lossy(&unaccented(&fold(text))).into_owned()
}

pub fn fold(text: &str) -> Vec<u8> {
    let mut folded = Vec::with_capacity(text.len());
    fold_into(text, &mut folded);
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_has_the_same_place_in_any_case() {
        assert_eq!(fold("İ für ÄRGER"), "İ für ärger".as_bytes());
        assert_eq!(fold("ΟΔΟΣ"), fold("οδος"));
    }
}

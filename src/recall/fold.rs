//! Case folding that keeps every byte offset, so that a match in folded text is one in the
//! original.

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

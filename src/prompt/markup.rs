//! Our tags, and the escaping that keeps anyone's text from passing for one.

use crate::core::{
    entry::Quote,
    text::{prefix, printable, printable_line, shortened},
};

/// The names of our tags, without their hyphens.
const TAGS: [&str; 7] = [
    "summary",
    "recalled",
    "message",
    "threadcontext",
    "attachment",
    "quoted",
    "trigger",
];
/// How far past a `<` a reader might still put a tag's name together.
const LOOKAHEAD: usize = 40;
pub const CUT_MARK: &str = "\n[cut: the rest did not fit]";

pub fn chars(text: &str) -> usize {
    text.chars().count()
}

/// The start of an opening tag. The caller adds `>` or `/>`.
pub fn open_tag(name: &str, attributes: &[(&str, &str)], longest_value: usize) -> String {
    let mut tag = format!("<{name}");
    for (key, value) in attributes {
        tag += &attribute(key, value, longest_value);
    }
    tag
}

/// An attribute, with the space before it.
pub fn attribute(key: &str, value: &str, longest: usize) -> String {
    [" ", key, "=\"", &escape_attribute(value, longest), "\""].concat()
}

/// An `<attachment>` element, with the file's text if that is given. The text is escaped already.
pub fn file_element(attributes: &[(&str, &str)], text: Option<&str>) -> String {
    const LONGEST_VALUE: usize = 96;
    let tag = open_tag("attachment", attributes, LONGEST_VALUE);
    match text {
        Some(text) => format!("{tag}>\n{text}\n</attachment>"),
        None => format!("{tag}/>"),
    }
}

/// A name for a list in a fixed line or an attribute. It can end neither, nor pass for two.
pub fn safe_name(name: &str) -> String {
    const LONGEST_NAME: usize = 48;
    let name = printable_line(name).replace(
        ['[', ']', '<', '>', '"', ',', '=', '\u{2028}', '\u{2029}'],
        " ",
    );
    shortened(name.trim(), LONGEST_NAME)
}

fn escape_attribute(value: &str, longest: usize) -> String {
    // Most values are names and ids, which need no escape.
    if value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b" .-_@:".contains(&byte))
    {
        return shortened(value, longest);
    }
    let line = printable_line(value).replace(['\u{2028}', '\u{2029}'], " ");
    let escaped = line
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;");
    // It is cut after escaping, so that no name can use up the smallest budget.
    shortened(&escaped, longest)
}

/// Escapes a `<` that a reader could take for the start of one of our tags. Others stay, so code
/// stays readable. Control characters go too, since the text may reach a terminal.
pub fn escape_body(body: &str) -> String {
    let body = &printable(body);
    let mut escaped = String::with_capacity(body.len());
    let mut done = 0;
    for (at, _) in body.match_indices('<') {
        let rest = &body[at + 1..];
        let following = prefix(rest, LOOKAHEAD);
        let letters: String = following
            .chars()
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_lowercase)
            .collect();
        let goes_on = following.len() < rest.len();
        let could_be =
            |name: &&str| letters.starts_with(name) || (goes_on && name.starts_with(&letters));
        if TAGS.iter().any(could_be) {
            escaped.extend([&body[done..at], "&lt;"]);
            done = at + 1;
        }
    }
    escaped + &body[done..]
}

/// The element that shows what a reply answers, with a line break after it.
pub fn quoted(quote: &Quote) -> String {
    const LONGEST_NAME: usize = 40;
    const LONGEST_ESCAPED: usize = Quote::MAX_CHARS + 40;
    let Quote { author, text, .. } = quote;
    let kind = author.kind.to_string();
    let mut attributes = vec![("author", author.name.as_str()), ("kind", &kind)];
    if !author.trusted {
        attributes.push(("trusted", "false"));
    }
    let tag = open_tag("quoted", &attributes, LONGEST_NAME);
    format!(
        "{tag}>{}</quoted>\n",
        prefix(&escape_body(text), LONGEST_ESCAPED)
    )
}

/// Shortens text to `limit` characters, the mark included. A limit too small for the mark gets a
/// shorter one.
pub fn cut(text: &mut String, limit: usize) {
    if chars(text) <= limit {
        return;
    }
    *text = match limit.checked_sub(2 * CUT_MARK.len()) {
        Some(_) => format!("{}{CUT_MARK}", prefix(text, limit - CUT_MARK.len())),
        None => prefix(
            &format!("{}[cut]", prefix(text, limit.saturating_sub(5))),
            limit,
        )
        .to_owned(),
    };
}

/// The greatest length to which each of some texts can be limited so that together they fit.
/// Short texts stay whole, and long ones share what is left.
pub fn fair_limit(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (index, &length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_pass_for_our_tags_is_escaped() {
        assert_eq!(
            escape_body("a < b, Vec<T>, < / MES\u{200b}SAGE>, </thread-context>, <quoted>"),
            "a < b, Vec<T>, &lt; / MES\u{200b}SAGE>, &lt;/thread-context>, &lt;quoted>"
        );
    }

    #[test]
    fn long_texts_share_the_room_that_short_ones_leave() {
        assert_eq!(
            [100, 1000].map(|room| fair_limit(vec![10, 500, 300], room)),
            [45, usize::MAX]
        );
    }
}

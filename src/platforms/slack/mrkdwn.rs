//! Slack's `mrkdwn` as Markdown.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{
    core::time,
    platforms::adapter::{markdown, names::Names},
};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static ANGLED: LazyLock<Regex> = LazyLock::new(|| pattern(r"<([^<>|\n]+)(?:\|([^<>]*))?>"));

/// Slack escapes these three and no others.
pub fn unescape(text: &str) -> String {
    if !text.contains('&') {
        return text.to_owned();
    }
    text.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

/// The ids that `text` mentions, each with the label that it gives, if any.
pub fn mentions(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let found = text
        .contains('<')
        .then(|| ANGLED.captures_iter(text))
        .into_iter()
        .flatten();
    found.filter_map(|found| {
        let target = found.get(1)?.as_str();
        let id = target
            .strip_prefix(['@', '#'])
            .or_else(|| target.strip_prefix("!subteam^"))?;
        Some((
            id,
            found
                .get(2)
                .map_or("", |label| label.as_str().trim_start_matches(['@', '#'])),
        ))
    })
}

/// The text without the labels of its mentions, which Slack rewrites when a name changes.
pub fn without_labels(text: &str) -> std::borrow::Cow<'_, str> {
    if !text.contains('|') {
        return text.into();
    }
    ANGLED.replace_all(text, |found: &Captures| match &found[1] {
        target if target.starts_with(['@', '#', '!']) => format!("<{target}>"),
        _ => found[0].to_owned(),
    })
}

/// `label` is what the message itself calls them, if anything.
pub fn mention_of_user(id: &str, label: &str, names: &Names) -> String {
    let label = Some(label.trim_start_matches('@')).filter(|label| !label.is_empty());
    names.mention(id, names.get(id).as_deref().or(label).unwrap_or(id))
}

/// The mention of a channel or a group.
pub fn mention(sign: char, id: &str, names: &Names) -> String {
    format!("{sign}{}", names.get(id).as_deref().unwrap_or(id))
}

/// Writes a date in UTC, since a reader's time zone and "today" mean nothing in a transcript.
pub fn date(seconds: Option<i64>, format: &str, fallback: &str) -> String {
    static TOKENS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\{[a-z_]+\}(?:[ ,]*(?:at )?\{[a-z_]+\})*"));
    match seconds {
        Some(seconds) => {
            let moment = time::utc_minute(seconds.saturating_mul(1000));
            if TOKENS.is_match(format) {
                TOKENS.replace_all(format, moment.as_str()).into_owned()
            } else {
                moment
            }
        }
        None => fallback.to_owned(),
    }
}

fn angled(target: &str, label: &str, in_code: bool, names: &Names) -> Option<String> {
    let label = unescape(label);
    let named = |sign: char, id: &str| match label.trim_start_matches(sign) {
        "" => mention(sign, id, names),
        label => format!("{sign}{label}"),
    };
    Some(match target.split_at_checked(1)? {
        ("@", id) => mention_of_user(id, &label, names),
        ("#", id) => named('#', id),
        ("!", command) => match command.split('^').collect::<Vec<_>>()[..] {
            ["subteam", id] => named('@', id),
            ["date", seconds, format, ref url @ ..] => {
                let moment = date(seconds.parse().ok(), &unescape(format), &label);
                markdown::link(&moment, &unescape(url.first().unwrap_or(&"")))
            }
            ["here" | "channel" | "everyone"] => format!("@{command}"),
            _ if label.is_empty() => return None,
            _ => label,
        },
        _ if !target.contains(':') => return None,
        _ if in_code && !label.is_empty() => label,
        _ => markdown::link(&label, &unescape(target)),
    })
}

fn resolve(text: &str, in_code: bool, names: &Names) -> String {
    let (mut resolved, mut done) = (String::with_capacity(text.len()), 0);
    for found in text
        .contains('<')
        .then(|| ANGLED.captures_iter(text))
        .into_iter()
        .flatten()
    {
        let whole = found.get_match();
        if let Some(rendered) = angled(
            &found[1],
            found.get(2).map_or("", |label| label.as_str()),
            in_code,
            names,
        ) {
            resolved += &unescape(&text[done..whole.start()]);
            resolved += &rendered;
            done = whole.end();
        }
    }
    resolved + &unescape(&text[done..])
}

/// Doubles each pair of `marker` that Slack would take for bold or strike-through. Links are left
/// alone.
fn double_markers(text: &str, marker: char) -> String {
    let (mut doubled, mut open, mut done, mut in_link) =
        (String::with_capacity(text.len()), None, 0, false);
    for (at, character) in text.match_indices([marker, '\n', '<', '>']) {
        let (before, after) = (
            text[..at].chars().next_back(),
            text[at + 1..].chars().next(),
        );
        let is_edge =
            |side: Option<char>| side.is_none_or(|side| !side.is_alphanumeric() && side != marker);
        let is_text =
            |side: Option<char>| side.is_some_and(|side| !side.is_whitespace() && side != marker);
        match (character, open) {
            ("\n", _) => (open, in_link) = (None, false),
            ("<" | ">", _) => in_link = character == "<",
            _ if in_link => {}
            (_, Some(start)) if is_text(before) && is_edge(after) => {
                doubled.extend([&text[done..=start], &text[start..=at], character]);
                (done, open) = (at + 1, None);
            }
            // A star after a slash is a pattern for files.
            _ if is_edge(before) && before != Some('/') && is_text(after) => open = Some(at),
            _ => {}
        }
    }
    doubled + &text[done..]
}

pub fn render(text: &str, names: &Names) -> String {
    if !text.contains(['<', '&', '*', '~', '`']) {
        return text.to_owned();
    }
    let prose = |text: &str| {
        resolve(
            &double_markers(&double_markers(text, '*'), '~'),
            false,
            names,
        )
    };
    let mut rendered = String::with_capacity(text.len());
    for (is_block, piece) in split_at_fences(text, "```") {
        if is_block {
            if !rendered.is_empty() && !rendered.ends_with('\n') {
                rendered.push('\n');
            }
            rendered += &markdown::fenced(&resolve(piece, true, names));
            continue;
        }
        if !rendered.is_empty() && !piece.is_empty() && !piece.starts_with('\n') {
            rendered.push('\n');
        }
        for (is_code, piece) in split_at_fences(piece, "`") {
            rendered += &if is_code {
                format!("`{}`", resolve(piece, true, names))
            } else {
                prose(piece)
            };
        }
    }
    rendered
}

/// Splits text at pairs of `fence`. Each piece comes with whether it is inside a pair. A fence
/// without a partner is text.
fn split_at_fences<'a>(mut text: &'a str, fence: &str) -> Vec<(bool, &'a str)> {
    let mut pieces = Vec::new();
    while let Some((outside, rest)) = text.split_once(fence)
        && let Some((inside, rest)) = rest.split_once(fence)
    {
        pieces.extend([(false, outside), (true, inside)]);
        text = rest;
    }
    pieces.push((false, text));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_reads_as_markdown() {
        let mut names = Names::default();
        names.give("U1", "Ines");
        for (source, expected) in [
            (
                "**/*.rs and src/*.py, *both*",
                "**/*.rs and src/*.py, **both**",
            ),
            (
                "<@U1>, <@U2|old> and <@U3> in <#C1|ops>",
                "@Ines, @old and @U3 in #ops",
            ),
            ("<!here> <!subteam^S1|@oncall>", "@here @oncall"),
            ("a &lt; b &amp;amp; <not a tag>", "a < b &amp; <not a tag>"),
            (
                "<https://a.example/~x~/*y*?a=1&amp;b|the plan> <mailto:a@b.example|a@b.example>",
                "[the plan](https://a.example/~x~/*y*?a=1&b) a@b.example",
            ),
            (
                "*bold* ~gone~ 2*3*4 * alone **kept**",
                "**bold** ~~gone~~ 2*3*4 * alone **kept**",
            ),
            (
                "`*raw*` then ```curl <http://a.example|a.example> &amp;``` end `",
                "`*raw*` then \n```\ncurl a.example &\n```\n end `",
            ),
            (
                "<!date^1712345699^due {date_short} at {time}|Friday>",
                "due 2024-04-05 19:34 UTC",
            ),
        ] {
            assert_eq!(render(source, &names), expected);
        }
    }
}

//! A message's text as a chat app shows it, in HTML in which the message cannot do anything.
//!
//! A Markdown parser would change what people typed: it takes `2*3*4` for emphasis, a diff for a
//! list and `[ERROR]: timeout` for a definition. So only what the platforms format is formatted.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::{Captures, Regex};

use crate::core::text::{one_line, prefix, shortened};

/// Longer text, such as a pasted log, is shown as it is.
const MAX_FORMATTED_BYTES: usize = 100_000;
const MAX_DEPTH: usize = 4;

static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x)
          ```(?<long_code>[^`\n]+)``` | `(?<code>[^`\n]+)`
        | \[(?<label>[^\[\]\n]+)\]\((?<target>(?:https?://|mailto:)(?:[^\s()]|\([^\s()]*\))+)\)
        | (?<url>(?-u:\b)https?://(?:[^\s<>()]|\([^\s<>()]*\))*(?:[^\s<>().,;:!?'"*_~\]]|\([^\s<>()]*\)))
        | (?-u:\B)\*\*(?<bold>[^\s*](?:[^\n]*?[^\s*])??\*?)\*\*(?-u:\B)
        | (?-u:\B)~~(?<struck>[^\s~](?:[^\n~]*[^\s~])?)~~(?-u:\B)
        | (?-u:\B)\*(?<starred>[\w@](?:[^\n*]*[^\s*/])?)\*(?-u:\B)
        | (?-u:\b)_(?<italic>[^\s_](?:[^\n_]*[^\s_])?)_(?-u:\b)
    "#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn render(text: &str) -> Markup {
    if text.len() > MAX_FORMATTED_BYTES {
        return html! { pre { (text) } };
    }
    blocks(&text.lines().collect::<Vec<_>>(), 0)
}

/// One line without its markup, for a title.
pub fn plain(text: &str) -> String {
    let inner = |found: &Captures| {
        found
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or("", |inner| inner.as_str())
            .to_owned()
    };
    // Twice, for a link in bold.
    INLINE
        .replace_all(&INLINE.replace_all(text, inner), inner)
        .into_owned()
}

/// The start of a message, on one line and without its markup.
pub fn excerpt(text: &str) -> String {
    const CHARS: usize = 200;
    // Markup and links take room that the excerpt does not show.
    shortened(&plain(&one_line(prefix(text, CHARS * 5))), CHARS)
}

/// How many lines a block takes, and how it looks.
type RenderedBlock = (usize, Markup);

fn blocks(mut lines: &[&str], depth: usize) -> Markup {
    let (mut rendered, mut prose) = (Vec::new(), Vec::new());
    let paragraph = |prose: &mut Vec<&str>| {
        let text = std::mem::take(prose).join("\n");
        html! { @if !text.trim().is_empty() { p dir="auto" { (inline(text.trim_matches('\n'), 0)) } } }
    };
    while let Some(line) = lines.first() {
        let (taken, block) = code(lines)
            .or_else(|| quote(lines, depth))
            .or_else(|| table(lines))
            .unzip();
        match block {
            Some(block) => rendered.extend([paragraph(&mut prose), block]),
            None => prose.push(*line),
        }
        lines = &lines[taken.unwrap_or(1)..];
    }
    html! { @for block in rendered { (block) } (paragraph(&mut prose)) }
}

fn code(lines: &[&str]) -> Option<RenderedBlock> {
    let opens = |fence: &&str| {
        lines[0]
            .strip_prefix(fence)
            .is_some_and(|language| language.chars().all(char::is_alphanumeric))
    };
    let fence = ["```", "~~~~"].into_iter().find(opens)?;
    // A fence that is never closed takes the rest, so no line is looked at twice.
    let len = lines[1..]
        .iter()
        .take_while(|line| line.trim_end() != fence)
        .count();
    (lines.len() > 1).then(|| {
        (
            lines.len().min(len + 2),
            html! { pre { code { (lines[1..=len].join("\n")) } } },
        )
    })
}

fn quote(lines: &[&str], depth: usize) -> Option<RenderedBlock> {
    let inner: Vec<&str> = lines
        .iter()
        .take_while(|_| depth < MAX_DEPTH)
        .map_while(|line| line.strip_prefix("> ").or((*line == ">").then_some("")))
        .collect();
    (!inner.is_empty()).then(|| {
        (
            inner.len(),
            html! { blockquote { (blocks(&inner, depth + 1)) } },
        )
    })
}

fn table(lines: &[&str]) -> Option<RenderedBlock> {
    let is_row = |line: &&&str| line.len() > 1 && line.starts_with('|') && line.ends_with('|');
    let is_rule = |line: &&str| line.contains("---") && line.chars().all(|c| "|-: ".contains(c));
    let (head, _) = lines
        .first()
        .filter(is_row)
        .zip(lines.get(1).filter(|line| is_row(line) && is_rule(line)))?;
    let rows: Vec<&&str> = lines[2..].iter().take_while(is_row).collect();
    let cells = |row: &str| {
        let cells = row[1..row.len() - 1].replace("\\|", "\n");
        cells
            .split('|')
            .map(|cell| inline(&cell.trim().replace('\n', "|"), 0))
            .collect::<Vec<_>>()
    };
    let table = html! {
        table {
            tr { @for cell in cells(head) { th { (cell) } } }
            @for row in &rows { tr { @for cell in cells(row) { td { (cell) } } } }
        }
    };
    Some((rows.len() + 2, table))
}

fn inline(text: &str, depth: usize) -> Markup {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in INLINE.captures_iter(text).take_while(|_| depth < MAX_DEPTH) {
        let whole = found.get_match();
        // In `2**3**4`, the inner stars are no pair.
        if found.name("starred").is_some()
            && (text[..whole.start()].ends_with('*') || text[whole.end()..].starts_with('*'))
        {
            continue;
        }

        pieces.push((&text[done..whole.start()], span(&found, depth)));
        done = whole.end();
    }
    html! { @for (before, span) in pieces { (before) (span) } (&text[done..]) }
}

fn span(found: &Captures, depth: usize) -> Markup {
    let part = |name| found.name(name).map(|part| part.as_str());
    html! {
        @if let Some(code) = part("code").or(part("long_code")) { code { (code) } }
        @if let Some(target) = part("target").or(part("url")) {
            a href=(target) title=(target) rel="noreferrer" { (part("label").map_or_else(|| target.to_owned(), plain)) }
        }
        @if let Some(text) = part("bold") { strong { (inline(text, depth + 1)) } }
        @if let Some(text) = part("struck") { del { (inline(text, depth + 1)) } }
        @if let Some(text) = part("italic").or(part("starred")) { em { (inline(text, depth + 1)) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        render(text)
            .into_string()
            .replace(r#" dir="auto""#, "")
            .replace(r#" rel="noreferrer""#, "")
    }

    #[test]
    fn what_people_type_is_not_changed() {
        for text in [
            "[ERROR]: timeout",
            "2*3*4 and 2**3**4",
            "__init__.py and snake_case_name",
            "- old\n+ new\n    indented",
            "7. seventh",
            "# a comment\n---",
            r"C:\temp\*.log or /var/*/x/*",
            "[c](javascript:x) [e](/sign-out)",
        ] {
            assert_eq!(shown(text), format!("<p>{text}</p>"));
        }
        assert_eq!(
            shown("<script>x</script>"),
            "<p>&lt;script&gt;x&lt;/script&gt;</p>"
        );
    }

    #[test]
    fn what_the_platforms_format_is_formatted() {
        for (text, html) in [
            (
                "**a _b_** ~~c~~ `*d*`",
                "<p><strong>a <em>b</em></strong> <del>c</del> <code>*d*</code></p>",
            ),
            (
                "see https://a.example/x_(y).",
                r#"<p>see <a href="https://a.example/x_(y)" title="https://a.example/x_(y)">https://a.example/x_(y)</a>.</p>"#,
            ),
            (
                "a\n```sh\n> **b**\n```\n> c",
                "<p>a</p><pre><code>&gt; **b**</code></pre><blockquote><p>c</p></blockquote>",
            ),
            (
                "| a\\|b |\n| --- |\n| 1 |",
                "<table><tr><th>a|b</th></tr><tr><td>1</td></tr></table>",
            ),
        ] {
            assert_eq!(shown(text), html);
        }
        assert_eq!(
            plain("**[Latency](https://a.example)** is `high`"),
            "Latency is high"
        );
    }
}

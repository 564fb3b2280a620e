//! A message's text as a chat app shows it, in HTML in which the message cannot do anything.
//!
//! Chat apps have fewer blocks than Markdown, and a fence there may begin or end anywhere in a line.
//! This finds those blocks, and `inline` the markup within the prose between them.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;

use super::inline;
pub use super::inline::plain;
use crate::core::text::{one_line, prefix, shortened};

/// Longer text, such as a pasted log, is shown as it is.
const MAX_FORMATTED_BYTES: usize = 100_000;
const MAX_DEPTH: usize = 4;

static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xm)
          (?<quote>(?:^>(?:\x20.*)?$\n?)+)
        | (?<table>^\|.*\|\n\|[-:|\x20]*---[-:|\x20]*\|$(?:\n\|.*\|$)*)
        | ^~~~~\n(?<literal>(?s:.*?))\n~~~~$
        | ^~~~(?<tilded>[^~\n]*\n(?s:.*?))^~~~$
        | ^````+(?<long>[^`\n]*\n(?s:.*?))^````+$
        | ``\x20`[^\n]*?\x20``
        | (?<indent>^[\x20\t]+)?```(?<fenced>(?s:.+?))```";
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn render(text: &str) -> Markup {
    if text.len() > MAX_FORMATTED_BYTES {
        return html! { pre { (text) } };
    }
    blocks(&text.replace("\r\n", "\n"), 0)
}

/// The start of a message, on one line and without its markup.
pub fn excerpt(text: &str, chars: usize) -> String {
    // Markup and links take room that the excerpt does not show.
    const LONGEST_SOURCE: usize = 4000;
    shortened(&plain(&one_line(prefix(text, LONGEST_SOURCE))), chars)
}

fn blocks(text: &str, depth: usize) -> Markup {
    let (mut rendered, mut done) = (Vec::new(), 0);
    for found in BLOCK.captures_iter(text) {
        let part = |name| found.name(name).map(|part| part.as_str());
        let block = match (
            part("quote"),
            part("table"),
            part("literal"),
            part("fenced"),
        ) {
            (Some(lines), ..) if depth < MAX_DEPTH => quote(lines, depth),
            (_, Some(rows), ..) => table(rows),
            (_, _, Some(code), _) => html! { pre { code { (code) } } },
            _ if let Some(code) = part("tilded").or(part("long")) => fenced(code, ""),
            (.., Some(code)) if code.contains('\n') => {
                fenced(code, part("indent").unwrap_or_default())
            }
            // Code on one line stays within its sentence.
            _ => continue,
        };
        rendered.extend([paragraph(&text[done..found.get_match().start()]), block]);
        done = found.get_match().end();
    }
    html! { @for block in rendered { (block) } (paragraph(&text[done..])) }
}

fn paragraph(prose: &str) -> Markup {
    html! { @if !prose.trim().is_empty() { p dir="auto" { (inline::render(prose.trim_matches('\n'))) } } }
}

/// One word beside the opening fence may be a language or code, so it is shown as a caption.
fn fenced(inside: &str, indent: &str) -> Markup {
    let (first, rest) = inside.split_once('\n').unwrap_or_default();
    let is_a_caption = !first.trim().contains(char::is_whitespace) && !rest.trim().is_empty();
    let (caption, code) = if is_a_caption {
        (first.trim(), rest)
    } else {
        ("", inside)
    };
    let lines: Vec<&str> = code
        .lines()
        .map(|line| line.strip_prefix(indent).unwrap_or(line))
        .collect();
    html! {
        @if !caption.is_empty() { div.caption { (caption) } }
        pre { code { (lines.join("\n").trim_end_matches('\n')) } }
    }
}

fn quote(lines: &str, depth: usize) -> Markup {
    let inner: Vec<&str> = lines
        .lines()
        .map(|line| line.strip_prefix("> ").unwrap_or_default())
        .collect();
    html! { blockquote { (blocks(&inner.join("\n"), depth + 1)) } }
}

/// Unlike in Markdown, a row may have more cells than the head.
fn table(rows: &str) -> Markup {
    let cells = |row: &str| {
        let cells = row[1..row.len() - 1].replace("\\|", "\n");
        cells
            .split('|')
            .map(|cell| inline::render(&cell.trim().replace('\n', "|")))
            .collect::<Vec<_>>()
    };
    html! {
        table {
            @for head in rows.lines().take(1) { tr { @for cell in cells(head) { th { (cell) } } } }
            @for row in rows.lines().skip(2) { tr { @for cell in cells(row) { td { (cell) } } } }
        }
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
            "**/*.rs and src/**/*.py, or *.c,*.h",
            "[c](javascript:x) [e](/sign-out)",
            "~one~ and ``` never closed",
        ] {
            assert_eq!(shown(text), format!("<p>{text}</p>"));
        }
        assert_eq!(
            shown("<script>x</script> &amp;"),
            "<p>&lt;script&gt;x&lt;/script&gt; &amp;amp;</p>"
        );
    }

    #[test]
    fn a_fence_keeps_its_code_and_leaves_the_prose_around_it() {
        for (text, html) in [
            (
                "```c++\nint *a, *b;\n```",
                r#"<div class="caption">c++</div><pre><code>int *a, *b;</code></pre>"#,
            ),
            (
                "1. run\n   ```\n   a *b* c\n     d\n   ```\n2. done",
                "<p>1. run</p><pre><code>a *b* c\n  d</code></pre><p>2. done</p>",
            ),
            (
                "try ```rm *.o\nmake``` and *then* go",
                "<p>try </p><pre><code>rm *.o\nmake</code></pre><p> and <em>then</em> go</p>",
            ),
            ("run ```a *b*``` now", "<p>run <code>a *b*</code> now</p>"),
            ("~~~~\n```\n~~~~", "<pre><code>```</code></pre>"),
            (
                "````\n```js\nx\n```\n````",
                "<pre><code>```js\nx\n```</code></pre>",
            ),
            (
                "~~~py\na *b*\n~~~",
                r#"<div class="caption">py</div><pre><code>a *b*</code></pre>"#,
            ),
            (
                "`` ``` `` opens\n`` ``` `` closes",
                "<p><code>```</code> opens\n<code>```</code> closes</p>",
            ),
        ] {
            assert_eq!(shown(text), html);
        }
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
                "**[[FIRING:1] CPU](https://a.example)**",
                r#"<p><strong><a href="https://a.example" title="https://a.example">[FIRING:1] CPU</a></strong></p>"#,
            ),
            (
                "a\n```\n> **b**\n```\n> c",
                "<p>a</p><pre><code>&gt; **b**</code></pre><blockquote><p>c</p></blockquote>",
            ),
            (
                "| a\\|b |\n| --- |\n| 1 |",
                "<table><tr><th>a|b</th></tr><tr><td>1</td></tr></table>",
            ),
        ] {
            assert_eq!(shown(text), html);
        }
        let alert = format!(
            "**[Latency](https://a.example/{})** is `high`",
            "x".repeat(500)
        );
        assert_eq!(excerpt(&alert, 120), "Latency is high");
    }
}

//! Emphasis, code and links within prose. A Markdown parser finds them, and all else is copied from
//! the source, so that no list, heading or escape changes what someone has typed.

use std::{ops::Range, sync::LazyLock};

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CowStr, Event, LinkType, Options, Parser, Tag};
use regex::Regex;

const MAX_DEPTH: usize = 8;

/// It leaves out the punctuation that ends a sentence.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u:\b)https?://(?:[^\s<>()]|\([^\s<>()]*\))*(?:[^\s<>().,;:!?'"*_~\]]|\([^\s<>()]*\))"#;
    Regex::new(pattern).expect("the pattern is valid")
});

enum InlineRun<'a> {
    Text(&'a str),
    Code(CowStr<'a>),
    Open(Style<'a>),
    Close(Style<'a>),
}

#[derive(Clone)]
enum Style<'a> {
    /// With the name of its element.
    Marked(&'static str),
    Link(CowStr<'a>),
}

/// A span of the source that is formatted, and the part of it that is its content.
struct StyledSpan<'a> {
    style: Style<'a>,
    content: Range<usize>,
}

fn styled<'a>(tag: Tag<'a>, source: &str, whole: &Range<usize>) -> Option<StyledSpan<'a>> {
    let typed = &source[whole.clone()];
    let (element, mark_len) = match tag {
        Tag::Link {
            link_type: LinkType::Inline,
            dest_url,
            title,
            ..
        } if title.is_empty() => {
            let is_safe = ["https://", "http://", "mailto:"]
                .iter()
                .any(|scheme| dest_url.starts_with(scheme));
            let content = whole.start + 1..whole.start + typed.rfind("](")?;
            return is_safe.then_some(StyledSpan {
                style: Style::Link(dest_url),
                content,
            });
        }
        Tag::Strong if typed.starts_with("**") => ("strong", 2),
        Tag::Strikethrough if typed.starts_with("~~") => ("del", 2),
        Tag::Emphasis => ("em", 1),
        _ => return None,
    };
    let content = whole.start + mark_len..whole.end - mark_len;
    // Stars within a word, a multiplication or a path are no emphasis.
    let joins = |letter: char| letter.is_ascii_alphanumeric() || letter == '/';
    let outside = |text: &'_ str| text.trim_matches('*').to_owned();
    let is_literal = outside(last_chars(&source[..whole.start])).ends_with(joins)
        || outside(crate::core::text::prefix(&source[whole.end..], 3)).starts_with(joins)
        || source[content.clone()].starts_with(['/', '.']);
    (!is_literal).then_some(StyledSpan {
        style: Style::Marked(element),
        content,
    })
}

fn last_chars(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(4))..]
}

fn runs(source: &str) -> Vec<InlineRun<'_>> {
    let (mut runs, mut done) = (Vec::new(), 0);
    let mut skip = |runs: &mut Vec<_>, skipped: Range<usize>| {
        runs.push(InlineRun::Text(
            source.get(done..skipped.start).unwrap_or_default(),
        ));
        done = done.max(skipped.end);
    };
    let mut open: Vec<Option<StyledSpan>> = Vec::new();
    for (event, whole) in Parser::new_ext(source, Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        match event {
            Event::Code(code) => {
                skip(&mut runs, whole);
                runs.push(InlineRun::Code(code));
            }
            Event::Start(tag) => {
                let span = styled(tag, source, &whole).filter(|_| open.len() < MAX_DEPTH);
                if let Some(span) = &span {
                    skip(&mut runs, whole.start..span.content.start);
                    runs.push(InlineRun::Open(span.style.clone()));
                }
                open.push(span);
            }
            Event::End(_) => {
                if let Some(span) = open.pop().flatten() {
                    skip(&mut runs, span.content.end..whole.end);
                    runs.push(InlineRun::Close(span.style));
                }
            }
            _ => {}
        }
    }
    skip(&mut runs, source.len()..source.len());
    runs
}

pub fn render(source: &str) -> Markup {
    let (mut page, mut is_in_link) = (String::new(), false);
    for run in runs(source) {
        page += &match run {
            InlineRun::Text(text) if is_in_link => html! { (text) }.into_string(),
            InlineRun::Text(text) => with_links(text),
            InlineRun::Code(code) => html! { code { (code) } }.into_string(),
            InlineRun::Open(Style::Marked(element)) => format!("<{element}>"),
            InlineRun::Close(Style::Marked(element)) => format!("</{element}>"),
            InlineRun::Open(Style::Link(target)) => {
                is_in_link = true;
                link_start(&target)
            }
            InlineRun::Close(Style::Link(_)) => {
                is_in_link = false;
                "</a>".into()
            }
        };
    }
    PreEscaped(page)
}

fn link_start(target: &str) -> String {
    let target = html! { (target) }.into_string();
    format!(r#"<a href="{target}" title="{target}" rel="noreferrer">"#)
}

fn with_links(text: &str) -> String {
    let escaped = |text: &str| html! { (text) }.into_string();
    let (mut page, mut done) = (String::new(), 0);
    for address in ADDRESS.find_iter(text) {
        let before = escaped(&text[done..address.start()]);
        page += &format!(
            "{before}{}{}</a>",
            link_start(address.as_str()),
            escaped(address.as_str())
        );
        done = address.end();
    }
    page + &escaped(&text[done..])
}

/// The text without its markup, for a title.
pub fn plain(source: &str) -> String {
    let text = |run: &InlineRun| match run {
        InlineRun::Text(text) => (*text).to_owned(),
        InlineRun::Code(code) => code.to_string(),
        InlineRun::Open(_) | InlineRun::Close(_) => String::new(),
    };
    runs(source).iter().map(text).collect()
}

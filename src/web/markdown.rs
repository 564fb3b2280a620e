//! A message's Markdown as HTML in which the message cannot do anything.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

/// Longer text, such as a pasted log, is shown as it is.
const MAX_PARSED_BYTES: usize = 100_000;

pub fn render(text: &str) -> Markup {
    if text.len() > MAX_PARSED_BYTES {
        return html! { pre { (text) } };
    }
    // For each open link or image that stays text, its target.
    let mut open = Vec::new();
    let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(
        |event| match event {
            Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::SoftBreak => Event::HardBreak,
            // An alignment would be written as an inline style, which the page's policy forbids.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![
                    pulldown_cmark::Alignment::None;
                    columns.len()
                ])),
            Event::Start(Tag::Heading { .. }) => Event::Start(Tag::Heading {
                level: HeadingLevel::H3,
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            }),
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H3)),
            // A remote image is never loaded, so it becomes a link too.
            Event::Start(
                Tag::Link {
                    link_type,
                    dest_url,
                    title,
                    id,
                }
                | Tag::Image {
                    link_type,
                    dest_url,
                    title,
                    id,
                },
            ) => {
                let is_safe = link_type == LinkType::Email
                    || url::Url::parse(&dest_url)
                        .is_ok_and(|url| matches!(url.scheme(), "http" | "https" | "mailto"));
                let is_absolute = link_type == LinkType::Email
                    || dest_url.starts_with("mailto:")
                    || dest_url.contains("://");
                open.push((!is_safe || !is_absolute).then(|| format!(" ({dest_url})")));
                if is_safe && is_absolute {
                    Event::Start(Tag::Link {
                        link_type,
                        dest_url,
                        title,
                        id,
                    })
                } else {
                    Event::Text("".into())
                }
            }
            Event::End(TagEnd::Link | TagEnd::Image) => open
                .pop()
                .flatten()
                .map_or(Event::End(TagEnd::Link), |target| {
                    Event::Text(target.into())
                }),
            event => event,
        },
    );
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn script_html_and_remote_images_stay_text() {
        let html = render(
            "<script>x</script>\n\n**a** <b>b</b> [c](javascript:x) ![d](https://e.example/d.png) [e](/sign-out)",
        )
        .into_string();
        let expected = "<p>&lt;script&gt;x&lt;/script&gt;\n</p>\n<p><strong>a</strong> &lt;b&gt;b&lt;/b&gt; c (javascript:x) \
                        <a href=\"https://e.example/d.png\">d</a> e (/sign-out)</p>\n";
        assert_eq!(html, expected);
    }
}

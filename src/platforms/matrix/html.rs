//! A formatted body as Markdown. A tag that is not known here gives its text.

use ruma_common::matrix_uri::MatrixId;
use ruma_html::{Children, Html, NodeRef};

use super::ids;
use crate::platforms::adapter::{
    markdown::{self, MAX_DEPTH, TOO_DEEP},
    names::Names,
};

/// The parser's tree is freed by recursion, so its depth must have a bound.
const MOST_TAGS: usize = 2000;
const BLOCKS: [&str; 17] = [
    "p",
    "div",
    "blockquote",
    "pre",
    "ul",
    "ol",
    "li",
    "table",
    "hr",
    "details",
    "summary",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
];

/// None if it shows nothing or has too many tags. The plain body says the same then.
pub fn render(html: &str) -> Option<String> {
    if html.matches('<').count() > MOST_TAGS {
        return None;
    }
    let text = markdown::paragraphs(blocks(Html::parse(html).children(), 0));
    (!text.is_empty()).then_some(text)
}

/// Notes the people whom the body's links mention.
pub fn note_mentions(html: &str, names: &Names) {
    if !html.contains("matrix.to") || html.matches('<').count() > MOST_TAGS {
        return;
    }
    let document = Html::parse(html);
    let mut unvisited: Vec<NodeRef> = document.children().collect();
    unvisited.reverse();
    while let Some(node) = unvisited.pop() {
        let linked = attribute(&node, "href").and_then(|address| ids::linked(&address));
        if let Some(MatrixId::User(user)) = linked {
            names.mention(user.as_str(), verbatim(&node, 0).trim_start_matches('@'));
        } else if tag(&node) != "mx-reply" {
            let first = unvisited.len();
            unvisited.extend(node.children());
            unvisited[first..].reverse();
        }
    }
}

fn tag(node: &NodeRef) -> &str {
    node.as_element().map_or("", |element| &element.name.local)
}

fn attribute(node: &NodeRef, name: &str) -> Option<String> {
    let attributes = node.as_element()?.attrs.borrow();
    let found = attributes
        .iter()
        .find(|attribute| &*attribute.name.local == name)?;
    Some(found.value.to_string())
}

/// One part for each block, and one for each run of text between blocks.
fn blocks(nodes: Children, depth: usize) -> Vec<String> {
    if depth > MAX_DEPTH {
        return vec![TOO_DEEP.into()];
    }
    let (mut parts, mut run) = (Vec::new(), String::new());
    for node in nodes {
        if BLOCKS.contains(&tag(&node)) {
            parts.push(std::mem::take(&mut run).trim().to_owned());
            parts.push(block(&node, depth + 1));
        } else {
            append(&mut run, &inline(&node, depth + 1));
        }
    }
    parts.push(run.trim().to_owned());
    parts
}

/// In HTML, white space after a line break shows nothing.
fn append(run: &mut String, text: &str) {
    run.push_str(if run.ends_with('\n') {
        text.trim_start_matches(' ')
    } else {
        text
    });
}

fn block(node: &NodeRef, depth: usize) -> String {
    let inside = || markdown::paragraphs(blocks(node.children(), depth));
    match tag(node) {
        "blockquote" => markdown::quote(&inside()),
        "pre" => markdown::fenced(&verbatim(node, depth)),
        "ul" | "ol" => list(node, depth),
        "table" => table(node, depth),
        "hr" => "---".into(),
        "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "summary" => markdown::bold(&inside()),
        _ => inside(),
    }
}

fn inline(node: &NodeRef, depth: usize) -> String {
    if let Some(text) = node.as_text() {
        return text.borrow().replace(['\r', '\n'], " ");
    }
    if depth > MAX_DEPTH {
        return TOO_DEEP.into();
    }
    let inside = || {
        let mut run = String::new();
        for child in node.children() {
            match tag(&child) {
                name if BLOCKS.contains(&name) => {
                    run += &format!("\n{}\n", block(&child, depth + 1))
                }
                _ => append(&mut run, &inline(&child, depth + 1)),
            }
        }
        run
    };
    match tag(node) {
        // The first is the copy of what a reply answers. Clients show none of them.
        "mx-reply" | "script" | "style" => String::new(),
        "br" => "\n".into(),
        "b" | "strong" => markdown::bold(&inside()),
        "i" | "em" => markdown::styled(&inside(), "_"),
        "s" | "del" | "strike" => markdown::styled(&inside(), "~~"),
        "code" => markdown::styled(&verbatim(node, depth), "`"),
        "a" => link(&inside(), &attribute(node, "href").unwrap_or_default()),
        "img" if attribute(node, "data-mx-emoticon").is_some() => {
            attribute(node, "alt").unwrap_or_default()
        }
        "img" => markdown::thing("image", &attribute(node, "alt").unwrap_or_default(), ""),
        _ if attribute(node, "data-mx-spoiler").is_some() => markdown::styled(&inside(), "||"),
        _ => inside(),
    }
}

/// A link to a user is a mention.
fn link(label: &str, address: &str) -> String {
    match ids::linked(address) {
        Some(MatrixId::User(_)) => format!("@{}", label.trim_start_matches('@')),
        _ => markdown::link(label, address),
    }
}

fn verbatim(node: &NodeRef, depth: usize) -> String {
    match node.as_text() {
        Some(text) => text.borrow().to_string(),
        None if tag(node) == "br" => "\n".into(),
        None if depth > MAX_DEPTH => TOO_DEEP.into(),
        None => node
            .children()
            .map(|child| verbatim(&child, depth + 1))
            .collect(),
    }
}

fn list(node: &NodeRef, depth: usize) -> String {
    let first: i64 = attribute(node, "start")
        .and_then(|start| start.parse::<i32>().ok())
        .map_or(1, i64::from);
    let text_of = |item: NodeRef| match tag(&item) {
        "li" => markdown::lines(blocks(item.children(), depth)),
        _ => inline(&item, depth + 1).trim().to_owned(),
    };
    let items = node.children().map(text_of).filter(|text| !text.is_empty());
    markdown::lines((first..).zip(items).map(|(number, text)| {
        let marker = if tag(node) == "ol" {
            format!("{number}. ")
        } else {
            "- ".into()
        };
        let indent = format!("\n{}", " ".repeat(marker.len()));
        format!("{marker}{}", text.replace('\n', &indent))
    }))
}

fn table(table: &NodeRef, depth: usize) -> String {
    let text = |cell: NodeRef| markdown::join(blocks(cell.children(), depth + 1), " ");
    let cells = |row: NodeRef| {
        row.children()
            .filter(|child| matches!(tag(child), "td" | "th"))
            .map(text)
            .collect()
    };
    // The parser puts every row into a head, a body or a foot.
    let rows = table
        .children()
        .flat_map(|part| part.children())
        .filter(|row| tag(row) == "tr");
    let captions = table
        .children()
        .filter(|part| tag(part) == "caption")
        .map(text);
    markdown::paragraphs(captions.chain([markdown::table(rows.map(cells))]))
}

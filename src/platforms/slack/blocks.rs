//! Block Kit as Markdown.

use serde_json::Value;

use super::{mrkdwn, rich_text};
use crate::{
    core::json::Json,
    platforms::adapter::{
        markdown::{self, MAX_DEPTH},
        names::Names,
    },
};

/// One part for each block.
pub fn render(blocks: &[Value], names: &Names) -> Vec<String> {
    blocks.iter().map(|item| block(item, names, 0)).collect()
}

fn block(block: &Value, names: &Names, depth: usize) -> String {
    if depth > MAX_DEPTH {
        return String::new();
    }
    let part = |key: &str| self::block(&block[key], names, depth + 1);
    let parts = |key: &str| {
        block
            .list(key)
            .iter()
            .map(|item| self::block(item, names, depth + 1))
            .collect::<Vec<_>>()
    };
    match block {
        Value::String(text) => return mrkdwn::unescape(text),
        Value::Array(items) => {
            return markdown::lines(items.iter().map(|item| self::block(item, names, depth + 1)));
        }
        Value::Object(_) => {}
        _ => return String::new(),
    }
    match block.text("type") {
        "mrkdwn" => mrkdwn::render(block.text("text"), names),
        "markdown" | "raw_text" => block.text("text").to_owned(),
        "rich_text" => rich_text::render(block, names),
        "header" => markdown::bold(&part("text")),
        "context" | "actions" => markdown::join(parts("elements"), " | "),
        "table" => table(block, names, depth),
        "image" => {
            let (title, alt) = (part("title"), block.text("alt_text"));
            let label = if title == alt {
                title
            } else {
                markdown::join([title, alt.to_owned()], ", ")
            };
            // An image inside a section or a context is decoration, whose address would only be noise.
            match depth {
                0 => markdown::thing("image", &label, block.text("image_url")),
                _ if label.is_empty() => label,
                _ => markdown::thing("image", &label, ""),
            }
        }
        "video" => {
            let url = block.first(&["title_url", "video_url"]).unwrap_or_default();
            markdown::lines([
                markdown::thing("video", &part("title"), url),
                part("description"),
            ])
        }
        "button" | "workflow_button" => match block.first(&["url"]) {
            Some(url) => markdown::link(&part("text"), &mrkdwn::unescape(url)),
            None => markdown::thing("button", &part("text"), ""),
        },
        // A section, and any block that Slack adds later: whatever text it has under the usual names.
        _ => markdown::lines(
            (["label", "title", "subtitle"].into_iter().map(part))
                .chain([markdown::link(&part("text"), block.text("url"))])
                .chain(
                    [
                        "body",
                        "description",
                        "details",
                        "output",
                        "fields",
                        "options",
                        "accessory",
                        "element",
                    ]
                    .map(part),
                )
                .chain(["elements", "blocks", "tasks", "actions"].map(part)),
        ),
    }
}

fn table(table: &Value, names: &Names, depth: usize) -> String {
    let mut lines = Vec::new();
    for row in table.list("rows").iter().filter_map(Value::as_array) {
        let cell = |cell| {
            block(cell, names, depth + 1)
                .replace('|', "\\|")
                .replace('\n', " ")
        };
        lines.push(format!(
            "| {} |",
            row.iter().map(cell).collect::<Vec<_>>().join(" | ")
        ));
        if lines.len() == 1 {
            lines.push(format!("|{}", " --- |".repeat(row.len())));
        }
    }
    lines.join("\n")
}

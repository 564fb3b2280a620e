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

/// Where a block keeps what it shows, in the order in which a reader meets it.
#[rustfmt::skip]
const PARTS: [&str; 20] = [
    "label", "title", "subtitle", "caption", "text", "body", "description", "details", "output",
    "fields", "options", "option_groups", "accessory", "element", "hint", "elements", "blocks",
    "child_blocks", "tasks", "actions",
];
/// Settings, and what shows only after a click.
const HIDDEN: [&str; 8] = [
    "confirm",
    "style",
    "icon",
    "workflow",
    "filter",
    "column_settings",
    "dispatch_action_config",
    "initial_options",
];
/// Types that are whole without any text.
const PLAIN: [&str; 6] = ["", "divider", "section", "plain_text", "container", "input"];

/// One part for each block.
pub fn render(blocks: &[Value], names: &Names) -> Vec<String> {
    blocks.iter().map(|item| block(item, names, 0)).collect()
}

pub fn block(block: &Value, names: &Names, depth: usize) -> String {
    let inner = |item: &Value| self::block(item, names, depth + 1);
    let part = |key: &str| inner(&block[key]);
    match block {
        Value::Null | Value::Bool(_) => return String::new(),
        _ if depth > MAX_DEPTH => return markdown::TOO_DEEP.into(),
        Value::String(text) => return mrkdwn::unescape(text),
        Value::Number(number) => return number.to_string(),
        Value::Array(items) => return markdown::lines(items.iter().map(inner)),
        Value::Object(_) => {}
    }
    match block.text("type") {
        "mrkdwn" => mrkdwn::render(block.text("text"), names),
        "markdown" | "raw_text" => block.text("text").to_owned(),
        "raw_number" => block
            .first(&["text"])
            .map_or_else(|| part("value"), str::to_owned),
        "rich_text" => rich_text::render(block, names, depth),
        "header" => markdown::bold(&part("text")),
        "context" | "context_actions" | "actions" => {
            // An icon's address would only be noise.
            let element = |item: &Value| match item.text("type") {
                "image" => item
                    .first(&["alt_text"])
                    .map(|label| markdown::thing("image", label, ""))
                    .unwrap_or_default(),
                _ => inner(item),
            };
            markdown::join(block.list("elements").iter().map(element), " | ")
        }
        "table" | "data_table" => {
            markdown::paragraphs([markdown::bold(&part("caption")), table(block, names, depth)])
        }
        "image" => {
            let (title, alt) = (part("title"), block.text("alt_text"));
            let label = if title == alt {
                title
            } else {
                markdown::join([title, alt.to_owned()], ", ")
            };
            let url = block
                .first(&["image_url"])
                .unwrap_or(block["slack_file"].text("url"));
            markdown::thing("image", &label, url)
        }
        "video" => {
            let url = block.first(&["title_url", "video_url"]).unwrap_or_default();
            markdown::lines([
                markdown::thing("video", &part("title"), url),
                part("description"),
            ])
        }
        "button" | "workflow_button" | "icon_button" => match block.first(&["url"]) {
            Some(url) => markdown::link(&part("text"), &mrkdwn::unescape(url)),
            None => markdown::thing("button", &part("text"), ""),
        },
        _ => any_block(block, names, depth),
    }
}

/// A section, a container, a menu, and any type that Slack adds later: all the text that it has,
/// or else a mark.
fn any_block(block: &Value, names: &Names, depth: usize) -> String {
    let inner = |item: &Value| self::block(item, names, depth + 1);
    let usual = PARTS.into_iter().map(|key| match key {
        "text" => markdown::link(&inner(&block[key]), block.text("url")),
        key => inner(&block[key]),
    });
    let is_shown = |(key, value): &(&String, &Value)| {
        let is_new = !PARTS.contains(&key.as_str()) && !HIDDEN.contains(&key.as_str());
        // A chart's figures are numbers, and a button's `value` is a string that no reader sees.
        let is_wording = matches!(key.as_str(), "status" | "name" | "content")
            || key.starts_with("initial_")
            || (*key == "value" && value.is_number());
        is_new && (value.is_object() || value.is_array() || is_wording)
    };
    let others = block
        .as_object()
        .into_iter()
        .flatten()
        .filter(is_shown)
        .map(|(_, value)| inner(value));
    let text = markdown::lines(usual.chain(others));
    if text.is_empty() && !PLAIN.contains(&block.text("type")) {
        mark(block)
    } else {
        text
    }
}

/// Stands for something of which Slack gives only a type, and perhaps an id.
pub fn mark(thing: &Value) -> String {
    let ids = [
        "file_id",
        "external_id",
        "record_id",
        "entity_id",
        "workflow_id",
        "team_id",
        "call_id",
        "message_ts",
        "id",
    ];
    markdown::thing(
        &thing.text("type").replace('_', " "),
        thing.first(&ids).unwrap_or_default(),
        "",
    )
}

fn table(table: &Value, names: &Names, depth: usize) -> String {
    let cells = |row: &Vec<Value>| {
        row.iter()
            .map(|cell| block(cell, names, depth + 1))
            .collect()
    };
    markdown::table(
        table
            .list("rows")
            .iter()
            .filter_map(Value::as_array)
            .map(cells),
    )
}

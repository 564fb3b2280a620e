//! The `rich_text` block, which is what people's messages are made of.

use serde_json::Value;

use super::{blocks, mrkdwn};
use crate::{
    core::json::Json,
    platforms::adapter::{markdown, names::Names},
};

pub fn render(block: &Value, names: &Names, depth: usize) -> String {
    markdown::lines(block.list("elements").iter().map(|part| {
        let rendered = match part.text("type") {
            "rich_text_list" => list(part, names),
            "rich_text_preformatted" => markdown::fenced(&inline(part, true, names)),
            "rich_text_quote" => return markdown::quote(&inline(part, false, names)),
            "rich_text_section" | "" => inline(part, false, names),
            _ if part.get("elements").is_some() => inline(part, false, names),
            _ => blocks::block(part, names, depth + 1),
        };
        if part.at("border") == 1 {
            markdown::quote(&rendered)
        } else {
            rendered
        }
    }))
}

fn list(list: &Value, names: &Names) -> String {
    let indent = "   ".repeat(list.at("indent").as_u64().unwrap_or(0).min(8) as usize);
    let first = list.at("offset").as_u64().unwrap_or(0).min(u32::MAX.into()) + 1;
    markdown::lines(
        list.list("elements")
            .iter()
            .zip(first..)
            .map(|(item, number)| {
                let bullet = if list.text("style") == "ordered" {
                    format!("{number}.")
                } else {
                    "-".into()
                };
                format!("{indent}{bullet} {}", inline(item, false, names))
            }),
    )
}

fn inline(section: &Value, in_code: bool, names: &Names) -> String {
    let mut rendered = String::new();
    for element in section.list("elements") {
        let mut text = match element.text("type") {
            "user" | "canvas_user_mention" => {
                mrkdwn::mention_of_user(element.text("user_id"), "", names)
            }
            "usergroup" => mrkdwn::mention('@', element.text("usergroup_id"), names),
            "channel" => mrkdwn::mention('#', element.text("channel_id"), names),
            "broadcast" => format!("@{}", element.text("range")),
            "emoji" => format!(":{}:", element.text("name")),
            "date" => mrkdwn::date(
                element.at("timestamp").as_i64(),
                element.text("format"),
                element.text("fallback"),
            ),
            "color" => element.text("value").to_owned(),
            "text" => element.text("text").to_owned(),
            _ => reference(element, in_code),
        };
        let styles = element.at("style");
        for (style, marker) in [
            ("code", "`"),
            ("bold", "**"),
            ("italic", "_"),
            ("strike", "~~"),
        ] {
            if !in_code && styles.flag(style) {
                text = markdown::styled(&text, marker);
            }
        }
        rendered += &text;
    }
    rendered
}

/// A link, a file, a canvas, a citation, and whatever else can stand in a line.
fn reference(element: &Value, in_code: bool) -> String {
    let label = element
        .first(&["text", "label", "title", "name"])
        .or_else(|| element.at("text").first(&["text"]));
    match (label, element.first(&["url"])) {
        (label, Some(url)) if !in_code => markdown::link(label.unwrap_or_default(), url),
        (Some(text), _) | (None, Some(text)) => text.to_owned(),
        (None, None) if element.first(&["type"]).is_some() => blocks::mark(element),
        (None, None) => String::new(),
    }
}

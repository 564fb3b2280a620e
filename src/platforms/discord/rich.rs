//! Embeds, components, polls and stickers as Markdown.

use serde_json::Value;

use super::markup;
use crate::{
    core::json::Json,
    platforms::adapter::{
        markdown::{self, MAX_DEPTH},
        names::Names,
    },
};

/// Discord adds a preview after the message is posted, so it is not the author's.
pub fn is_preview(embed: &Value, content: &str) -> bool {
    !matches!(embed.text("type"), "" | "rich")
        || embed
            .first(&["url"])
            .is_some_and(|url| content.contains(url))
}

pub fn embed(embed: &Value, content: &str, names: &Names) -> String {
    let text =
        |value: &Value, key: &str| markup::render(&value.scalar(key).unwrap_or_default(), names);
    let is_preview = is_preview(embed, content);
    let unless_said = |text: String| {
        if text.trim() == content.trim() {
            String::new()
        } else {
            text
        }
    };
    let url = if is_preview { "" } else { embed.text("url") };
    let image = embed["image"].first(&["url"]).filter(|_| !is_preview);
    let card = markdown::lines(
        [
            markdown::link(&text(&embed["author"], "name"), embed["author"].text("url")),
            markdown::bold(&markdown::link(&unless_said(text(embed, "title")), url)),
            unless_said(text(embed, "description")),
        ]
        .into_iter()
        .chain(embed.list("fields").iter().map(|field| {
            markdown::field(
                &visible(text(field, "name")),
                &visible(text(field, "value")),
            )
        }))
        .chain([
            image.map(|url| media("image", "", url)).unwrap_or_default(),
            text(&embed["footer"], "text"),
        ]),
    );
    if is_preview {
        markdown::quote(&card)
    } else {
        card
    }
}

/// Bots fill a field that they want blank with a zero-width space.
fn visible(text: String) -> String {
    if text.trim() == "\u{200b}" {
        String::new()
    } else {
        text
    }
}

/// Discord's own addresses are signed and soon expire, so only their file name is worth keeping.
fn media(kind: &str, label: &str, url: &str) -> String {
    let is_upload = url.starts_with("attachment://") || url.contains("/attachments/");
    let file_name = url
        .split('?')
        .next()
        .and_then(|path| path.rsplit('/').next())
        .unwrap_or_default();
    if is_upload {
        markdown::thing(kind, if label.is_empty() { file_name } else { label }, "")
    } else {
        markdown::thing(kind, label, url)
    }
}

pub fn component(component: &Value, names: &Names, depth: usize) -> String {
    if depth > MAX_DEPTH || !component.is_object() {
        return String::new();
    }
    let inner = |item| self::component(item, names, depth + 1);
    let children = component.list("components").iter().map(inner);
    let picture =
        |item: &Value| media("image", item.text("description"), item["media"].text("url"));
    match component["type"].as_u64() {
        Some(1) => markdown::join(children, " | "),
        Some(2) => {
            match (
                component
                    .first(&["label"])
                    .unwrap_or(component["emoji"].text("name")),
                component.first(&["url"]),
            ) {
                (label, Some(url)) => markdown::link(label, url),
                (label, None) => markdown::thing("button", label, ""),
            }
        }
        Some(3 | 5..=8) => {
            let options = markdown::join(
                component
                    .list("options")
                    .iter()
                    .map(|option| option.text("label").to_owned()),
                ", ",
            );
            markdown::thing(
                "menu",
                &markdown::join([component.text("placeholder").to_owned(), options], ": "),
                "",
            )
        }
        Some(11) => picture(component),
        Some(12) => markdown::lines(component.list("items").iter().map(picture)),
        Some(13) => media(
            "file",
            component.text("name"),
            component["file"].text("url"),
        ),
        // Text, sections, containers, and whatever Discord adds that holds them.
        _ => markdown::lines(
            [markup::render(component.text("content"), names)]
                .into_iter()
                .chain(children)
                .chain([inner(&component["accessory"])]),
        ),
    }
}

pub fn poll(poll: &Value) -> String {
    let Some(question) = poll["question"].first(&["text"]) else {
        return String::new();
    };
    let answers = poll
        .list("answers")
        .iter()
        .map(|answer| format!("- {}", answer["poll_media"].text("text")));
    markdown::lines([format!("Poll: {question}")].into_iter().chain(answers))
}

pub fn stickers(message: &Value) -> String {
    markdown::join(
        message
            .list("sticker_items")
            .iter()
            .map(|sticker| markdown::thing("sticker", sticker.text("name"), "")),
        " ",
    )
}

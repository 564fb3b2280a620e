//! Embeds, components, polls and stickers as Markdown.

use std::collections::HashMap;

use serde_json::Value;

use super::{markup, uploads};
use crate::{
    core::json::Json,
    platforms::adapter::{
        markdown::{self, MAX_DEPTH},
        names::Names,
    },
};

/// Discord allows ten. The bound keeps comparing each with the content linear.
const MOST_EMBEDS: usize = 50;

// The types of component.
const ACTION_ROW: u64 = 1;
const BUTTON: u64 = 2;
const STRING_SELECT: u64 = 3;
const USER_SELECT: u64 = 5;
const ROLE_SELECT: u64 = 6;
const MENTIONABLE_SELECT: u64 = 7;
const CHANNEL_SELECT: u64 = 8;
const SECTION: u64 = 9;
const TEXT_DISPLAY: u64 = 10;
const THUMBNAIL: u64 = 11;
const MEDIA_GALLERY: u64 = 12;
const FILE: u64 = 13;
const SEPARATOR: u64 = 14;
const CONTAINER: u64 = 17;

pub fn embeds(message: &Value) -> impl Iterator<Item = &Value> {
    message.list("embeds").iter().take(MOST_EMBEDS)
}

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
    let picture = |key: &str, kind: &str| {
        let url = embed[key].first(&["url"]).filter(|_| !is_preview);
        url.map(|url| media(kind, "", url)).unwrap_or_default()
    };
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
            picture("image", "image"),
            picture("thumbnail", "image"),
            picture("video", "video"),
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
    let uploaded = uploads::id_and_name(url).map(|(_, name)| name);
    match uploaded.as_deref().or(url.strip_prefix("attachment://")) {
        Some(file_name) => {
            markdown::thing(kind, if label.is_empty() { file_name } else { label }, "")
        }
        None => markdown::thing(kind, label, url),
    }
}

pub fn component(component: &Value, names: &Names, depth: usize) -> String {
    if !component.is_object() {
        return String::new();
    }
    if depth > MAX_DEPTH {
        return markdown::TOO_DEEP.into();
    }
    let inner = |item| self::component(item, names, depth + 1);
    let children = component.list("components").iter().map(inner);
    let picture =
        |item: &Value| media("image", item.text("description"), item["media"].text("url"));
    match component["type"].as_u64() {
        Some(ACTION_ROW) => markdown::join(children, " | "),
        Some(BUTTON) => {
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
        Some(STRING_SELECT | USER_SELECT | ROLE_SELECT | MENTIONABLE_SELECT | CHANNEL_SELECT) => {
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
        Some(THUMBNAIL) => picture(component),
        Some(MEDIA_GALLERY) => markdown::lines(component.list("items").iter().map(picture)),
        Some(FILE) => media(
            "file",
            component.text("name"),
            component["file"].text("url"),
        ),
        // Text, sections, containers, labels, and whatever Discord adds.
        kind => {
            let words = ["label", "title", "content", "text", "description"]
                .map(|key| markup::render(component.text(key), names));
            let others = ["component", "accessory"].map(|key| inner(&component[key]));
            let text = markdown::lines(words.into_iter().chain(children).chain(others));
            match kind {
                Some(kind)
                    if text.is_empty()
                        && !matches!(kind, SECTION | TEXT_DISPLAY | SEPARATOR | CONTAINER) =>
                {
                    markdown::thing("component", &format!("type {kind}"), "")
                }
                _ => text,
            }
        }
    }
}

pub fn has_ended(poll: &Value) -> bool {
    poll["results"].flag("is_finalized")
}

/// Votes are told only once the poll has ended, since a count that moves would soon be wrong.
pub fn poll(poll: &Value) -> String {
    let Some(question) = poll["question"].first(&["text"]) else {
        return String::new();
    };
    let counts = poll["results"].list("answer_counts").iter();
    let votes: HashMap<Option<u64>, u64> = counts
        .map(|count| (count["id"].as_u64(), count["count"].as_u64().unwrap_or(0)))
        .collect();
    let answer = |answer: &Value| {
        let media = &answer["poll_media"];
        let label = media
            .first(&["text"])
            .unwrap_or(media["emoji"].text("name"));
        match votes.get(&answer["answer_id"].as_u64()).unwrap_or(&0) {
            _ if !has_ended(poll) => format!("- {label}"),
            1 => format!("- {label}: 1 vote"),
            votes => format!("- {label}: {votes} votes"),
        }
    };
    let heading = if has_ended(poll) {
        "Poll (ended)"
    } else {
        "Poll"
    };
    markdown::lines(
        [format!("{heading}: {question}")]
            .into_iter()
            .chain(poll.list("answers").iter().map(answer)),
    )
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

//! Legacy attachments, which also carry forwards and link previews, and files.

use serde_json::Value;

use super::{blocks, ids::Ts, message, mrkdwn};
use crate::{
    core::{FileRef, forwards::Forward, json::Json},
    platforms::adapter::{
        markdown::{self, MAX_DEPTH},
        names::Names,
    },
};

pub fn is_forward(attachment: &Value) -> bool {
    attachment.flag("is_share") || attachment.flag("is_msg_unfurl")
}

/// Slack adds a preview after the message is posted, so it is not the author's.
pub fn is_preview(attachment: &Value) -> bool {
    let unfurled = ["from_url", "original_url", "app_unfurl_url"]
        .iter()
        .any(|key| attachment.get(key).is_some());
    !attachment.flag("is_share")
        && (unfurled || attachment.flag("is_app_unfurl") || attachment.flag("is_msg_unfurl"))
}

pub fn render(attachment: &Value, names: &Names, depth: usize) -> String {
    if depth > MAX_DEPTH / 2 {
        markdown::TOO_DEEP.into()
    } else if is_forward(attachment) {
        forward(attachment, names, depth)
    } else if is_preview(attachment) {
        markdown::quote(&card(attachment, names))
    } else {
        card(attachment, names)
    }
}

fn forward(attachment: &Value, names: &Names, depth: usize) -> String {
    let author = attachment
        .first(&["author_name", "author_subname"])
        .map(mrkdwn::unescape);
    let author = author.or_else(|| names.get(attachment.first(&["author_id"])?));
    let heading = author.map_or_else(
        || "Forwarded message".into(),
        |author| format!("Forwarded from {author}"),
    );
    let original_blocks = attachment
        .list("message_blocks")
        .iter()
        .flat_map(|item| item["message"].list("blocks"));
    let original_blocks: Vec<Value> = original_blocks
        .chain(attachment.list("blocks"))
        .cloned()
        .collect();
    let body = message::body(attachment, &original_blocks, names, depth + 1);
    markdown::lines([
        format!("{}:", markdown::link(&heading, attachment.text("from_url"))),
        markdown::quote(&body),
    ])
}

/// Where a message's `text` and `files` have what it forwards.
pub fn forwards(message: &Value, text: &str, files: &[&Value], names: &Names) -> Vec<Forward> {
    let mut found = Vec::new();
    for attachment in forwards_in(message) {
        let own_files = attachment.list("files");
        let is_its = |at: &usize| own_files.iter().any(|own| own["id"] == files[*at]["id"]);
        let positions: Vec<usize> = (0..files.len()).filter(is_its).collect();
        let parts: Vec<String> = [render(attachment, names, 0)]
            .into_iter()
            .chain(own_files.iter().map(file_text))
            .collect();

        // Erasing either author of a forward within a forward removes the whole of it.
        let mut originals = vec![attachment];
        while let Some(original) = originals.pop() {
            originals.extend(forwards_in(original));
            let Some(author) = original.first(&["author_id"]) else {
                continue;
            };
            let time = Ts::in_field(original, "ts").map_or(0, Ts::time);
            let places = parts
                .iter()
                .flat_map(|part| Forward::find_all(text, part, author, time));
            found.extend(places.map(|forward| Forward {
                files: positions.clone(),
                ..forward
            }));
        }
    }
    found
}

fn forwards_in(message: &Value) -> impl Iterator<Item = &Value> {
    message
        .list("attachments")
        .iter()
        .filter(|item| is_forward(item))
}

fn card(attachment: &Value, names: &Names) -> String {
    let text =
        |value: &Value, key: &str| mrkdwn::render(&value.scalar(key).unwrap_or_default(), names);
    let linked = |label: &str, url: &str| {
        markdown::link(
            &text(attachment, label),
            &mrkdwn::unescape(attachment.text(url)),
        )
    };
    let button = |action: &Value| match action.first(&["url"]) {
        Some(url) => markdown::link(action.text("text"), &mrkdwn::unescape(url)),
        None => action
            .first(&["text"])
            .map(|label| markdown::thing("button", label, ""))
            .unwrap_or_default(),
    };
    let title = linked("title", "title_link");
    let main = markdown::lines(
        [
            if title.contains("**") {
                title
            } else {
                markdown::bold(&title)
            },
            text(attachment, "text"),
        ]
        .into_iter()
        .chain(
            attachment
                .list("fields")
                .iter()
                .map(|field| markdown::field(&text(field, "title"), &text(field, "value"))),
        )
        .chain(blocks::render(attachment.list("blocks"), names)),
    );
    let pretext = text(attachment, "pretext");
    let image = attachment
        .first(&["image_url", "thumb_url"])
        .filter(|_| !is_preview(attachment));
    // The fallback repeats the rest for clients that cannot show it.
    let needs_fallback = main.is_empty()
        && pretext.is_empty()
        && attachment.text("fallback") != "[no preview available]";
    markdown::lines([
        pretext,
        linked("author_name", "author_link"),
        if needs_fallback {
            text(attachment, "fallback")
        } else {
            main
        },
        image
            .map(|url| markdown::thing("image", "", url))
            .unwrap_or_default(),
        markdown::join(attachment.list("actions").iter().map(button), " | "),
        text(attachment, "footer"),
    ])
}

/// A message's own files, and those of the messages that it forwards.
pub fn files(message: &Value) -> impl Iterator<Item = &Value> {
    let forwarded = forwards_in(message).flat_map(|item| item.list("files"));
    message
        .list("files")
        .iter()
        .chain([message.at("file")])
        .chain(forwarded)
        .filter(|file| file.is_object())
}

/// What Slack shows of a file in the thread itself: an email's text, a clip's words, or where an
/// outside document lives.
pub fn file_text(file: &Value) -> String {
    match file.text("mode") {
        "email" => {
            let sender = file
                .list("from")
                .first()
                .and_then(|from| from.first(&["original", "address", "name"]));
            let heading = format!(
                "Email from {}: {}",
                sender.unwrap_or("an unknown sender"),
                file.text("subject")
            );
            markdown::lines([
                heading,
                markdown::quote(
                    file.first(&["plain_text", "preview_plain_text"])
                        .unwrap_or_default(),
                ),
            ])
        }
        "external" => file
            .first(&["external_url", "url_private"])
            .unwrap_or_default()
            .to_owned(),
        _ => transcript(file).map_or_else(String::new, |words| {
            let mark = if file["transcription"]["preview"].flag("has_more") {
                " [cut by Slack]"
            } else {
                ""
            };
            markdown::lines([
                "Slack's transcript of the clip:".into(),
                markdown::quote(&format!("{words}{mark}")),
            ])
        }),
    }
}

/// What Slack has heard in a voice or video clip.
pub fn transcript(file: &Value) -> Option<&str> {
    file["transcription"]["preview"].first(&["content"])
}

pub fn file_ref(file: &Value) -> FileRef {
    let url = match (
        file.text("mode"),
        file.first(&["url_private_download", "url_private"]),
    ) {
        ("tombstone", _) => Err("it was deleted"),
        ("hidden_by_limit", _) => Err("the workspace's plan hides it"),
        ("external", _) => Err("it is kept outside Slack"),
        (_, None) => Err("Slack gives no address for it"),
        _ if file.flag("is_external") => Err("it is kept outside Slack"),
        (_, Some(url)) => Ok(url.to_owned()),
    };
    // A canvas is served as HTML, whatever type and size it declares.
    let is_canvas = file["mimetype"] == "application/vnd.slack-docs"
        || matches!(file.text("mode"), "quip" | "canvas");
    let declared_type = file
        .first(&["mimetype"])
        .unwrap_or("application/octet-stream");
    FileRef {
        id: file
            .first(&["id", "url_private", "name"])
            .unwrap_or_default()
            .to_owned(),
        name: file
            .first(&["name", "title", "id"])
            .unwrap_or("file")
            .to_owned(),
        media_type: if is_canvas {
            "text/html"
        } else {
            declared_type
        }
        .to_owned(),
        size: file["size"].as_u64().filter(|_| !is_canvas),
        url,
        needs_token: true,
    }
}

//! Messages of either store, as the transcript viewer shows them.

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{Markup, html};
use serde_json::Value;

use super::{
    files::raster_type,
    layout::{moment, size},
    markdown,
};
use crate::{
    files::is_sha256,
    history::Boundary,
    model::{Attachment, json::Json, text::shortened},
};

const MAX_FOLDED_CHARS: usize = 20_000;

/// `hit` is the line of the message that a search led to.
pub fn list(messages: &[Value], resets: &[Boundary], hit: Option<u32>) -> Markup {
    html! {
        ol.messages {
            @for index in 0..=messages.len() {
                @for reset in resets.iter().filter(|reset| reset.index == index) {
                    li.reset { "Reset" @if let Some(at) = reset.at { " " (moment(at)) } }
                }
                @if let Some(item) = messages.get(index) { (message(item, hit.is_some_and(|line| item["line"] == line))) }
            }
        }
    }
}

fn message(message: &Value, is_hit: bool) -> Markup {
    let (origin, role) = (&message["origin"], message.text("role"));
    let author = &origin["author"];
    let content = html! { @for item in message.list("content") { (block(item)) } };
    html! {
        li.message.assistant[role == "assistant"].hit[is_hit] id=[is_hit.then_some("hit")] tabindex=[is_hit.then_some("-1")] {
            header {
                bdi.author title=[author.first(&["id"])] { (author.first(&["name"]).unwrap_or(role)) }
                @if author["kind"] == "self" { span.tag { "our bot" } }
                @if author["kind"] == "bot" { span.tag { "bot" } }
                @if author["kind"] == "human" && author["trusted"] == false { span.tag.bad { "untrusted" } }
                @if origin.flag("adopted") {
                    span.tag.adopted title="Fetched from the platform" { "adopted" }
                } @else {
                    span.tag title="Written to the transcript by the bot" { "recorded" }
                }
                @if origin.flag("edited") { span.tag.changed { "edited" } }
                @if origin.flag("deleted") { span.tag.bad { "deleted" } }
                (moment(message["timestamp"].as_i64().unwrap_or(0)))
            }
            @if origin.flag("deleted") {
                p.hint { "Its author deleted this message." }
            } @else if matches!(role, "user" | "assistant") {
                div.content { (content) }
            } @else {
                details.folded { summary { "Result" @if let Some(tool) = message.first(&["toolName"]) { " of " code { (tool) } } } div.content { (content) } }
            }
        }
    }
}

fn block(block: &Value) -> Markup {
    match (block.text("type"), Attachment::from_block(block)) {
        (_, Some(file)) => attachment(&file),
        ("text", _) => markdown::render(block.text("text")),
        ("image", _) => image(
            block["source"]
                .first(&["data"])
                .unwrap_or(block.text("data")),
        ),
        (kind, _) => html! {
            details.folded {
                summary {
                    (if matches!(kind, "toolCall" | "tool_use" | "toolUse") { "Tool call" } else { kind })
                    @if let Some(name) = block.first(&["name"]) { " " code { (name) } }
                }
                pre { (shortened(&format!("{block:#}"), MAX_FOLDED_CHARS)) }
            }
        },
    }
}

fn image(base64: &str) -> Markup {
    let start = base64
        .get(..16)
        .and_then(|start| STANDARD.decode(start).ok());
    html! {
        @match start.as_deref().and_then(raster_type) {
            Some(media_type) => img src={ "data:" (media_type) ";base64," (base64) } alt="An image in the message";,
            None => p.hint { "An image that is not shown, because it is remote or not PNG, JPEG, GIF or WebP." },
        }
    }
}

fn attachment(file: &Attachment) -> Markup {
    let href = file
        .path
        .as_ref()
        .filter(|path| path.strip_prefix("files/").is_some_and(is_sha256))
        .map(|path| format!("/{path}"));
    let is_raster = matches!(
        file.media_type.as_str(),
        "image/png" | "image/jpeg" | "image/gif" | "image/webp"
    );
    html! {
        @if let Some(href) = href.as_ref().filter(|_| is_raster) { img src=(href) alt=(file.name) loading="lazy"; }
        p.file {
            @if let Some(href) = &href { a href=(href) download=(file.name) { bdi { (file.name) } } } @else { bdi { (file.name) } }
            span.hint {
                @if let Some(bytes) = file.size_bytes { " " (size(bytes)) }
                @if let Some(why) = &file.unavailable { " Not stored: " (why) "." }
            }
        }
    }
}

//! Messages of either store, as the transcript viewer shows them.

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{Markup, html};
use serde_json::Value;

use super::{
    layout::{moment, size},
    markdown,
};
use crate::{
    core::{Attachment, AuthorKind, json::Json, text::shortened},
    files::hash_in,
    history::{Boundary, HistoryMessage},
    prompt::media_type_of,
};

const MAX_FOLDED_CHARS: usize = 20_000;

/// `hit` is the line of the message that a search led to.
pub fn list(messages: &[HistoryMessage], resets: &[Boundary], hit: Option<u32>) -> Markup {
    html! {
        ol.messages {
            @for index in 0..=messages.len() {
                @for reset in resets.iter().filter(|reset| reset.index == index) {
                    li.reset { "Reset" @if let Some(at) = reset.at { " " (moment(at)) } }
                }
                @if let Some(item) = messages.get(index) { (message(item, hit.is_some_and(|line| item.line() == Some(line)))) }
            }
        }
    }
}

fn message(message: &HistoryMessage, is_hit: bool) -> Markup {
    let (origin, role) = (message.origin.as_ref(), message.role.as_str());
    let author = origin.and_then(|origin| origin.author.as_ref());
    let is_deleted = origin.is_some_and(|origin| origin.deleted);
    let content = html! { @for item in &message.content { (block(item)) } };
    html! {
        li.message.assistant[role == "assistant"].hit[is_hit] id=[is_hit.then_some("hit")] tabindex=[is_hit.then_some("-1")] {
            header {
                bdi.author title=[author.map(|author| &author.id)] { (message.speaker()) }
                @match author.map(|author| (author.kind, author.trusted)) {
                    Some((AuthorKind::Ours, _)) => span.tag { "our bot" },
                    Some((AuthorKind::Bot, _)) => span.tag { "bot" },
                    Some((AuthorKind::Human, false)) => span.tag.bad { "untrusted" },
                    _ => {},
                }
                @if origin.is_some_and(|origin| origin.adopted) {
                    span.tag.adopted title="Fetched from the platform" { "adopted" }
                } @else {
                    span.tag title="Written to the transcript by the bot" { "recorded" }
                }
                @if origin.is_some_and(|origin| origin.edited) { span.tag.changed { "edited" } }
                @if is_deleted { span.tag.bad { "deleted" } }
                (moment(message.timestamp))
            }
            @if is_deleted {
                p.hint { "Its author deleted this message." }
            } @else if matches!(role, "user" | "assistant") {
                div.content { (content) }
            } @else {
                @let tool = message.other.get("toolName").and_then(Value::as_str);
                details.folded {
                    summary { "Result" @if let Some(tool) = tool { " of " code { (tool) } } }
                    div.content { (content) }
                }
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
        @match start.as_deref().and_then(media_type_of) {
            Some(media_type) => img src={ "data:" (media_type) ";base64," (base64) } alt="An image in the message";,
            None => p.hint { "An image that is not shown, because it is remote or not PNG, JPEG, GIF or WebP." },
        }
    }
}

fn attachment(file: &Attachment) -> Markup {
    let href = file
        .path
        .as_ref()
        .filter(|path| hash_in(path).is_some())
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

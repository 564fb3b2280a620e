//! Messages of either store, with the turns and resets between them.

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{Markup, html};
use serde_json::Value;

use super::{
    layout::{moment, size},
    links::{self, HIT, href},
    text,
};
use crate::{
    core::{
        Attachment, AuthorKind, ContentBlock, Status,
        json::Json,
        text::{count, shortened},
    },
    files::hash_in,
    history::{HistoryMessage, PageEntry, ShownMessage, TranscriptPage, TurnMark},
    media::media_type_of,
};

const MAX_FOLDED_CHARS: usize = 20_000;

pub fn list(reading: &TranscriptPage) -> Markup {
    let session = reading.key.as_ref().map(|key| links::SessionLink {
        key,
        store: reading.store,
        agent: &reading.agent_id,
    });
    html! {
        ol.messages {
            @for entry in &reading.entries {
                @match entry {
                    PageEntry::Message(shown) => (message(shown)),
                    PageEntry::Turn(mark) => @if let Some(session) = session { (turn(mark, session)) },
                    PageEntry::Reset(at) => li.reset { "Reset" @if let Some(at) = at { " " (moment(*at)) } },
                }
            }
        }
    }
}

fn turn(mark: &TurnMark, session: links::SessionLink) -> Markup {
    html! {
        li.turn {
            strong { "Turn" }
            @if let Some(status) = mark.status.filter(|&status| status != Status::Complete) { span.tag.bad { "read " (status) } }
            @if mark.unseen > 0 { span.tag.bad { "without " (count(mark.unseen, "message")) " above" } }
            @if mark.omitted > 0 { span.tag.changed { (mark.omitted) " omitted" } }
            @if !mark.has_answer { span.tag.changed { "no answer recorded" } }
            a href=(session.turn(&mark.id)) { "What the model was given" }
                        @if !mark.has_answer { (moment(mark.committed_at)) }
        }
    }
}

fn message(shown: &ShownMessage) -> Markup {
    let ShownMessage {
        message, is_wanted, ..
    } = shown;
    let is_deleted = message.origin.as_ref().is_some_and(|origin| origin.deleted);
    let is_spoken = matches!(&*message.role, "user" | "assistant")
        || message.other.get("display") == Some(&Value::Bool(true));
    let content = html! { div.content { @for (index, item) in message.content.iter().enumerate() { (block(shown, index, item)) } } };
    html! {
        li.message.assistant[message.role == "assistant"].unseen[shown.is_unseen].hit[*is_wanted] id=[is_wanted.then_some(HIT)] tabindex=[is_wanted.then_some("-1")] {
            header { (author(message)) (tags(shown)) (moment(message.timestamp)) }
            @if is_deleted {
                p.hint { "Its author deleted this message." }
            } @else if is_spoken {
                (content)
            } @else {
                details.folded { summary { (folded_name(message)) } (content) }
            }
            @if let Some(why) = failure(message) { p.problem { "The turn failed: " (why) } }
        }
    }
}

fn author(message: &HistoryMessage) -> Markup {
    let author = message
        .origin
        .as_ref()
        .and_then(|origin| origin.author.as_ref());
    html! {
        bdi.author title=[author.map(|author| &author.id)] { (message.speaker()) }
        @match author.map(|author| (author.kind, author.trusted)) {
            Some((AuthorKind::Ours, _)) => span.tag { "our bot" },
            Some((AuthorKind::Bot, _)) => span.tag { "bot" },
            Some((AuthorKind::Human, false)) => span.tag.bad { "untrusted" },
            _ => {},
        }
    }
}

fn tags(shown: &ShownMessage) -> Markup {
    let origin = shown.message.origin.as_ref();
    html! {
        @if origin.is_some_and(|origin| origin.adopted) {
            span.source title="Fetched from the platform" { "adopted" }
        } @else {
            span.source title="Written to the transcript by the bot" { "recorded" }
        }
        @if origin.is_some_and(|origin| origin.edited) { span.tag.changed { "edited" } }
        @if origin.is_some_and(|origin| origin.deleted) { span.tag.bad { "deleted" } }
        @if shown.is_unseen { span.tag.bad { "not given to the turn below" } }
        @if shown.is_pending { span.tag.pending title="No committed turn has had it as it is now" { "pending" } }
    }
}

fn folded_name(message: &HistoryMessage) -> Markup {
    let field = |name| message.other.get(name).and_then(Value::as_str);
    html! {
        @match (&*message.role, field("toolName"), field("customType")) {
            ("custom", _, kind) => { "Context for the model" @if let Some(kind) = kind { " " code { (kind) } } }
            (_, Some(tool), _) => { "Result of " code { (tool) } }
            _ => "Result",
        }
    }
}

/// OpenClaw records a turn that failed as a message, often without content.
fn failure(message: &HistoryMessage) -> Option<&str> {
    let field = |name| message.other.get(name).and_then(Value::as_str);
    field("errorMessage")
        .or(field("stopReason").filter(|reason| matches!(*reason, "error" | "aborted")))
}

fn block(shown: &ShownMessage, index: usize, block: &ContentBlock) -> Markup {
    let (file, block) = (Attachment::from_block(block), &block.outline());
    match (block.text("type"), file) {
        (_, Some(file)) => attachment(&file),
        ("text", _) => text::render(block.text("text")),
        ("image", _) => image(shown, index, image_data(block)),
        (kind, _) => html! {
            details.folded {
                summary {
                    @match kind {
                        "toolCall" | "tool_use" | "toolUse" => "Tool call",
                        "tool_result" => "Tool result",
                        kind => (kind),
                    }
                    @if let Some(name) = block.first(&["name"]) { " " code { (name) } }
                }
                (json(block))
            }
        },
    }
}

pub fn json(value: &Value) -> Markup {
    html! { pre { (shortened(&format!("{value:#}"), MAX_FOLDED_CHARS)) } }
}

/// In base64.
pub fn image_data(block: &Value) -> &str {
    block["source"]
        .first(&["data"])
        .unwrap_or(block.text("data"))
}

fn image(shown: &ShownMessage, index: usize, base64: &str) -> Markup {
    let start = base64
        .get(..16)
        .and_then(|start| STANDARD.decode(start).ok());
    let Some(line) = shown
        .line
        .filter(|_| start.as_deref().and_then(media_type_of).is_some())
    else {
        return html! { p.hint { "An image that is not shown, because it is remote or not PNG, JPEG, GIF or WebP." } };
    };
    let query = [
        ("path", &*shown.location.to_string()),
        ("line", &line.to_string()),
        ("block", &index.to_string()),
    ];
    picture(&href("/picture", &query), "An image in the message")
}

fn picture(src: &str, alt: &str) -> Markup {
    html! { a.picture href=(src) title="Open at full size" { img src=(src) alt=(alt) loading="lazy"; } }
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
        @if let Some(href) = href.as_ref().filter(|_| is_raster) { (picture(href, &file.name)) }
        p.file {
            @if let Some(href) = &href { a href=(href) download=(file.name) { bdi { (file.name) } } } @else { bdi { (file.name) } }
            span.hint {
                @if let Some(bytes) = file.size_bytes { " " (size(bytes)) }
                @if let Some(why) = &file.unavailable { " Not stored: " (why) "." }
            }
        }
    }
}

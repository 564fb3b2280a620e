//! A message's blocks: its text, files and pictures, and an agent's reasoning, calls and results.

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{Markup, html};
use serde_json::Value;

use super::{layout::size, links, text};
use crate::{
    core::{
        Attachment, ContentBlock,
        json::Json,
        text::{count, prefix},
    },
    files::hash_in,
    history::{BlockAddress, CallOutcome, ShownMessage, ToolOutput, with_plain_mentions},
    media::media_type_of,
    prompt::enclosure::Enclosure,
};

/// Longer text is cut, with a link to all of it.
const SHOWN_CHARS: usize = 4000;
const CALLS: [&str; 5] = [
    "tool_use",
    "toolCall",
    "toolUse",
    "server_tool_use",
    "mcp_tool_use",
];

pub fn block(shown: &ShownMessage, position: usize, block: &ContentBlock) -> Markup {
    let (file, block, address) = (
        Attachment::from_block(block),
        &block.outline(),
        &shown.address(position),
    );
    match (block.text("type"), file) {
        (_, Some(file)) => attachment(&file),
        ("text", _) if shown.message.origin.is_none() && shown.message.role == "user" => {
            text::render(&with_plain_mentions(block.text("text")))
        }
        ("text", _) => text::render(block.text("text")),
        _ if is_picture(block) => image(block, address),
        (kind, _) if CALLS.contains(&kind) => {
            call(block, address, shown.notes.calls.get(&position))
        }
        ("tool_result", _) if shown.notes.paired.contains(&position) => html! {},
        ("tool_result", _) => lone_result(None, &ToolOutput::of_block(block, address)),
        (kind, _) if kind.contains("thinking") || kind.contains("reasoning") => html! {
            details.folded.reasoning {
                summary { "Reasoning" }
                @if reasoning_in(block).is_empty() { p.hint { "The model's provider keeps it hidden." } } @else { (cut(block, address)) }
            }
        },
        (kind, _) => html! { details.folded { summary { (kind) } (cut(block, address)) } },
    }
}

fn call(block: &Value, address: &BlockAddress, outcome: Option<&CallOutcome>) -> Markup {
    let has_failed = matches!(outcome, Some(CallOutcome::Returned(output)) if output.is_error);
    html! {
        details.call.failed[has_failed] open {
            summary {
                "Tool call " code { (block.text("name")) } " "
                @match outcome {
                    Some(CallOutcome::Returned(_)) if has_failed => span.tag.bad { "failed" },
                    Some(CallOutcome::AwaitsApproval) => span.tag.changed { "waits for approval" },
                    Some(CallOutcome::NoResult) => span.tag.bad { "no result recorded" },
                    Some(CallOutcome::Returned(_)) | None => {}
                }
            }
            div.caption { "Arguments" }
            (cut(block, address))
            @if let Some(CallOutcome::Returned(output)) = outcome { (result(output)) }
        }
    }
}

/// A result whose call is not at hand.
pub fn lone_result(tool: Option<&str>, output: &ToolOutput) -> Markup {
    html! {
        details.call.failed[output.is_error] open {
            summary { "Tool result " @if let Some(tool) = tool { code { (tool) } } }
            (result(output))
        }
    }
}

fn result(output: &ToolOutput) -> Markup {
    html! {
        div.caption { @if output.is_error { "Error" } @else { "Result" } }
        div.output {
            @for (address, item) in &output.items {
                @if is_picture(item) { (image(item, address)) } @else { (cut(item, address)) }
            }
        }
    }
}

fn reasoning_in(block: &Value) -> String {
    let parts = block.list("summary").iter().map(|part| part.text("text"));
    let parts: Vec<&str> = block
        .first(&["thinking", "text"])
        .into_iter()
        .chain(parts)
        .collect();
    parts.join("\n\n")
}

/// What there is to read in a block: its text, a call's arguments, or else its JSON. JSON is indented,
/// also where it came as text.
pub fn readable(block: &Value) -> String {
    let kind = block.text("type");
    let content = match ["input", "arguments", "text"]
        .iter()
        .find_map(|field| block.get(field))
    {
        _ if kind.contains("thinking") || kind.contains("reasoning") => return reasoning_in(block),
        Some(content) if kind == "text" || CALLS.contains(&kind) => content,
        _ => block,
    };
    match content {
        Value::String(text) => indented(text).unwrap_or_else(|| text.clone()),
        other => format!("{other:#}"),
    }
}

/// None unless indenting changes nothing else, such as a number's digits.
fn indented(text: &str) -> Option<String> {
    let value: Value = serde_json::from_str(text)
        .ok()
        .filter(|_| text.starts_with(['{', '[']))?;
    let digits = |text: &str| {
        text.chars()
            .filter(char::is_ascii_digit)
            .collect::<String>()
    };
    let indented = format!("{value:#}");
    (text.contains("\\u") || digits(&indented) == digits(text)).then_some(indented)
}

fn cut(block: &Value, address: &BlockAddress) -> Markup {
    let text = readable(block);
    let start = prefix(&text, SHOWN_CHARS);
    html! {
        pre tabindex="0" { (start) }
        @if start.len() < text.len() {
            p.hint { a href=(links::block("/block", address)) { "Read all " (count(text.chars().count(), "character")) } }
        }
    }
}

/// In base64.
pub fn image_data(block: &Value) -> &str {
    Enclosure::of(block)
        .and_then(|file| file.base64())
        .unwrap_or_default()
}

fn is_picture(block: &Value) -> bool {
    Enclosure::of(block).is_some_and(|file| file.is_picture())
}

fn image(block: &Value, address: &BlockAddress) -> Markup {
    let start = image_data(block)
        .get(..16)
        .and_then(|start| STANDARD.decode(start).ok());
    match start
        .as_deref()
        .and_then(media_type_of)
        .filter(|_| address.line > 0)
    {
        Some(_) => picture(
            &links::block("/picture", address),
            "An image in the message",
        ),
        None => {
            html! { p.hint { "An image that is not shown, because it is remote or not PNG, JPEG, GIF or WebP." } }
        }
    }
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

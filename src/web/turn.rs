//! One turn: what the model was given, and what it was not.

use std::collections::HashSet;

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::{
    blocks,
    conversation::{Channels, title},
    layout::{WebPage, moment, pager, problem, status},
    links::SessionLink,
    messages::speaker,
    params::{QueryOf, given},
    text,
};
use crate::{
    api::Threadmend,
    core::{
        MessageId, SessionKey, is_plain_name,
        json::Json,
        text::{count, shortened},
    },
    error::Error,
    history::{HistoryMessage, Scope, StoreKind, items_of_result},
    server::App,
    turn::TurnShown,
};

const PAGE: usize = 50;
const EXCERPT_CHARS: usize = 200;
const MOST_NOTE_CHARS: usize = 20_000;

#[derive(Deserialize)]
pub struct TurnQuery {
    key: SessionKey,
    id: String,
    #[serde(default)]
    agent: String,
    /// In the list of what the model lacked.
    #[serde(default)]
    offset: usize,
}

/// What the excerpts of one page share.
struct Excerpts<'a> {
    messages: Vec<HistoryMessage>,
    changed_since: HashSet<&'a MessageId>,
    session: SessionLink<'a>,
}

fn newest(ids: &[MessageId]) -> &[MessageId] {
    &ids[ids.len().saturating_sub(PAGE)..]
}

pub async fn turn(
    State(app): State<App>,
    QueryOf(wanted): QueryOf<TurnQuery>,
) -> Result<WebPage, WebPage> {
    let threadmend = &app.threadmend;
    let agent = given(&wanted.agent).unwrap_or_else(|| threadmend.config().agent.clone());
    if !is_plain_name(&agent) {
        return Err(Error::invalid("agent is not an agent's id").into());
    }
    let shown = threadmend
        .turns
        .show(
            threadmend.library.store_of(&agent),
            wanted.key.clone(),
            wanted.id.clone(),
        )
        .await?;
    let turn = &shown.turn;
    let unseen = shown
        .unseen
        .iter()
        .map(|id| (id, "came too late, or was not read"));
    let lacked: Vec<(&MessageId, &str)> = unseen
        .chain(shown.dropped_ids.iter().map(|id| (id, "no room")))
        .collect();
    let page: Vec<_> = lacked.iter().skip(wanted.offset).take(PAGE).collect();
    let above = [
        ("Woken by", turn.trigger.as_slice()),
        ("Answer", newest(&turn.answers)),
    ];
    let changed = newest(&shown.changed_since);
    let listed = above
        .iter()
        .flat_map(|(_, ids)| *ids)
        .chain(changed)
        .chain(page.iter().map(|(id, _)| *id));
    let (key, scope, ids): (_, _, Vec<MessageId>) = (
        wanted.key.clone(),
        Scope::ours(&agent),
        listed.cloned().collect(),
    );
    let (overview, messages) = threadmend
        .blocking(move |this: &Threadmend| this.library.messages_named(&key, &scope, &ids))
        .await?;
    let thread = overview.session.as_ref().map(|(_, thread)| thread);
    let channels = Channels::of(&app, thread.into_iter().cloned().collect()).await;
    let session = SessionLink {
        key: wanted.key.as_str(),
        store: StoreKind::Threadmend,
        agent: &agent,
    };
    let excerpts = Excerpts {
        messages,
        changed_since: shown.changed_since.iter().collect(),
        session,
    };
    let back = turn
        .answers
        .first()
        .or(turn.trigger.as_ref())
        .map_or_else(|| session.family(), |id| session.message(id));
    let query = [
        ("key", wanted.key.as_str()),
        ("agent", &agent),
        ("id", &wanted.id),
    ];
    let body = html! {
        h1 { "What the model was given" }
        div.line {
            a href=(back) { bdi { (title(&overview)) } }
            @if let Some(thread) = thread { (channels.name(thread)) }
            @if shown.resumed { span.tag.changed { "resumed after an interruption" } }
        }
        (facts(&shown))
        @if let Some(reason) = &turn.reason { (problem(reason)) }
        @if !lacked.is_empty() { p.notice { "The model lacked " a href="#lacked" { (count(lacked.len(), "message")) } " of this conversation." } }
        @for (heading, ids) in above.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            h2 { (heading) }
            ul.rows { @for id in ids { (excerpts.row(id, None)) } }
        }
        (prompt(&shown))
        @if !lacked.is_empty() {
            h2 #lacked { "What it lacked " span.total { (lacked.len()) } }
            ul.rows.lacked { @for (id, why) in page { (excerpts.row(id, Some(why))) } }
            (pager("/turn#lacked", &query, wanted.offset, PAGE, lacked.len()))
        }
        @if !changed.is_empty() {
            h2 { "Edited or deleted since" @if changed.len() < shown.changed_since.len() { " " span.total { "the newest " (PAGE) } } }
            ul.rows { @for id in changed { (excerpts.row(id, None)) } }
        }
        @if let Some(meta) = &turn.meta { h2 { "The bot's note" } pre { (shortened(&format!("{:#}", Value::from(meta.clone())), MOST_NOTE_CHARS)) } }
    };
    Ok(WebPage::new("Sessions", "Turn", body))
}

fn facts(shown: &TurnShown) -> Markup {
    let turn = &shown.turn;
    html! {
        dl.facts {
            div { dt { "Committed" } dd { (moment(turn.committed_at)) } }
            div { dt { "Read of the thread" } dd { (turn.status.map_or_else(|| html! { "not recorded" }, status)) } }
            div { dt { "New to the bot" } dd { (turn.given.len()) } }
            div { dt { "Too late or not read" } dd { (shown.unseen.len()) } }
            div { dt { "No room" } dd { (shown.dropped_ids.len()) } }
            div { dt { "Changed since" } dd { (shown.changed_since.len()) } }
        }
    }
}

impl Excerpts<'_> {
    fn row(&self, id: &MessageId, why_lacked: Option<&str>) -> Markup {
        let found = self.messages.iter().find_map(|message| {
            Some((
                message,
                message
                    .origin
                    .as_ref()
                    .filter(|origin| origin.message_id == *id)?,
            ))
        });
        html! {
            li {
                @if let Some((message, origin)) = found {
                    div.headline {
                        a.snippet href=(self.session.message(id)) {
                            bdi.author { (speaker(message)) } " "
                            @if let Some(why) = why_lacked { span.tag { (why) } " " }
                            @if origin.deleted { span.tag.bad { "deleted" } }
                            @else if self.changed_since.contains(id) { span.tag.changed { "edited since the turn" } " " }
                            bdi { (text::excerpt(&message.text(), EXCERPT_CHARS)) }
                        }
                        (moment(message.timestamp))
                    }
                } @else {
                    span.hint { "The transcript does not hold the message " code { (id) } "." }
                }
            }
        }
    }
}

/// It is shown as the model got it, with no formatting.
fn prompt(shown: &TurnShown) -> Markup {
    html! {
        @match (&shown.conversation, &shown.text) {
            (Some(conversation), _) => {
                h2 { "The conversation" }
                p.hint { "Text that has been deleted or erased since is left out, and pictures are only named." }
                ol.messages { @for message in conversation { (model_message(message)) } }
            }
            (None, Some(text)) => {
                h2 { "The context" }
                @if text.is_empty() {
                    p.hint { "Nothing was new to the bot, so it had only its own store and the message that woke it." }
                } @else {
                    pre.prompt { (text) }
                }
            }
            (None, None) => p.hint { "The prompt cannot be worked out: an earlier release began this turn, or a restored backup lacks its messages." }
        }
    }
}

fn model_message(message: &Value) -> Markup {
    html! {
        li.message.assistant[message["role"] == "assistant"] {
            header { span.author { (message.first(&["role"]).unwrap_or(if message.get("output").is_some() { "tool" } else { "assistant" })) } }
            @match &message["content"] {
                Value::Array(parts) => @for part in parts { (model_part(part)) },
                text @ Value::String(_) => (model_part(text)),
                _ if message.get("tool_calls").is_some() => {},
                _ => (model_part(message)),
            }
            @for call in message.list("tool_calls") { (model_part(&call["function"])) }
        }
    }
}

/// A part of any API's message. Calls and results differ between them in their fields' names.
fn model_part(part: &Value) -> Markup {
    if let Some(text) = part.as_str().or(part["text"].as_str()) {
        return html! { pre.prompt { (text) } };
    }
    let arguments = part.get("input").or(part.get("arguments"));
    let output = part
        .get("output")
        .map(|output| output.get("value").unwrap_or(output));
    html! {
        @if let Some(arguments) = arguments {
            div.caption { "Tool call " code { (part.first(&["name", "toolName"]).unwrap_or_default()) } }
            pre { (blocks::readable(arguments)) }
        } @else if let Some(output) = output {
            div.caption {
                @if part["output"].text("type").starts_with("error") { "Error" } @else { "Result" }
                @if let Some(tool) = part.first(&["toolName"]) { " of " code { (tool) } }
            }
            @for item in output.as_array().map_or(std::slice::from_ref(output), Vec::as_slice) { pre { (blocks::readable(item)) } }
        } @else if part["type"] == "tool_result" {
            div.caption { @if part.flag("is_error") { "Error" } @else { "Result" } }
            @for item in items_of_result(part) { pre { (blocks::readable(&item)) } }
        } @else {
            pre { (blocks::readable(part)) }
        }
    }
}

//! One turn: what the model was given, and what it was not.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::{
    conversation::{Channels, title},
    layout::{WebPage, moment, problem, status},
    links, messages,
    params::{QueryOf, given},
    text,
};
use crate::{
    api::Threadmend,
    core::{MessageId, SessionKey, is_plain_name, json::Json},
    error::Error,
    history::{HistoryMessage, Scope, StoreKind},
    server::App,
    turn::TurnShown,
};

/// Of a longer list, the newest are shown.
const MOST_LISTED: usize = 50;

#[derive(Deserialize)]
pub struct TurnQuery {
    key: SessionKey,
    id: String,
    #[serde(default)]
    agent: String,
}

fn newest(ids: &[MessageId]) -> &[MessageId] {
    &ids[ids.len().saturating_sub(MOST_LISTED)..]
}

pub async fn turn(
    State(app): State<App>,
    QueryOf(wanted): QueryOf<TurnQuery>,
) -> Result<WebPage, WebPage> {
    let threadmend = &app.threadmend;
    let agent = given(&wanted.agent).unwrap_or_else(|| threadmend.config().agent.clone());
    let scope = Scope::ours(&agent);
    if !is_plain_name(&agent) {
        return Err(Error::invalid("agent is not an agent's id").into());
    }
    let shown = threadmend
        .turns
        .show(
            threadmend.library.store_of(&agent),
            wanted.key.clone(),
            wanted.id,
        )
        .await?;
    let turn = &shown.turn;
    let lists = [
        ("Woken by", turn.trigger.as_slice()),
        ("Answer", &turn.answers),
        (
            "Not given, though it stands above the answer",
            &shown.unseen,
        ),
        ("Omitted for lack of room", &turn.omitted),
        ("Edited or deleted since", &shown.changed_since),
    ];
    let (key, ids): (_, Vec<MessageId>) = (
        wanted.key.clone(),
        lists
            .iter()
            .flat_map(|(_, ids)| newest(ids))
            .cloned()
            .collect(),
    );
    let read = move |this: &Threadmend| this.library.messages_named(&key, &scope, &ids);
    let (overview, named) = threadmend.blocking(read).await?;
    let thread = overview.session.as_ref().map(|(_, thread)| thread);
    let channels = Channels::of(&app, thread.into_iter().cloned().collect()).await;
    let session = links::SessionLink {
        key: wanted.key.as_str(),
        store: StoreKind::Threadmend,
        agent: &agent,
    };
    let back = turn
        .answers
        .first()
        .or(turn.trigger.as_ref())
        .map_or_else(|| session.family(), |id| session.message(id));
    let body = html! {
        h1 { "What the model was given" }
        div.line {
            a href=(back) { bdi { (title(&overview)) } }
            @if let Some(thread) = thread { (channels.name(thread)) }
        }
        dl.facts {
            div { dt { "Committed" } dd { (moment(turn.committed_at)) } }
            div { dt { "Read of the thread" } dd { (turn.status.map_or_else(|| html! { "not recorded" }, status)) } }
            div { dt { "New to the bot" } dd { (turn.given.len()) } }
            div { dt { "Not given" } dd { (shown.unseen.len()) } }
            div { dt { "Omitted" } dd { (turn.omitted.len()) } }
            div { dt { "Changed since" } dd { (shown.changed_since.len()) } }
        }
        @if let Some(reason) = &turn.reason { (problem(reason)) }
        @for (heading, ids) in lists.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            h2 { (heading) @if ids.len() > MOST_LISTED { " " span.total { "the newest " (MOST_LISTED) " of " (ids.len()) } } }
            ul.rows { @for id in newest(ids) { (excerpt(id, &named, session)) } }
        }
        (prompt(&shown))
        @if let Some(meta) = &turn.meta { h2 { "The bot's note" } (messages::json(&meta.clone().into())) }
    };
    Ok(WebPage::new("Sessions", "Turn", body))
}

fn excerpt(id: &MessageId, named: &[HistoryMessage], session: links::SessionLink) -> Markup {
    let found = named.iter().find_map(|message| {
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
                    a.snippet href=(session.message(id)) {
                        bdi.author { (message.speaker()) } " "
                        @if origin.deleted { span.tag.bad { "deleted" } }
                        bdi { (text::excerpt(&message.text())) }
                    }
                    (moment(message.timestamp))
                }
            } @else {
                span.hint { "The transcript does not hold the message " code { (id) } "." }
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
            (None, None) => p.hint { "The prompt cannot be worked out: an earlier release began this turn, or a restored backup lacks its messages." },
        }
    }
}

fn model_message(message: &Value) -> Markup {
    let part = |part: &Value| match part.as_str().or(part["text"].as_str()) {
        Some(text) => html! { pre.prompt { (text) } },
        None => messages::json(part),
    };
    html! {
        li.message.assistant[message["role"] == "assistant"] {
            header { span.author { (message.first(&["role", "type"]).unwrap_or_default()) } }
            @match &message["content"] {
                Value::Array(parts) => @for each in parts { (part(each)) },
                text @ Value::String(_) => (part(text)),
                _ if message.get("tool_calls").is_some() => {},
                _ => (messages::json(message)),
            }
            @for call in message.list("tool_calls") { (messages::json(call)) }
        }
    }
}

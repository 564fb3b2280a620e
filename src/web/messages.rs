//! Messages of either store, with the days, turns and resets between them.

use maud::{Markup, html};
use serde_json::Value;

use super::{
    blocks,
    layout::moment,
    links::{HIT, SessionLink},
    text,
};
use crate::{
    clock,
    core::{AuthorKind, InteractionKind, Status, text::count},
    history::{
        HistoryMessage, PageEntry, ShownMessage, StepAudience, StoreKind, ToolOutput,
        TranscriptPage, TurnMark,
    },
    platforms,
};

const QUOTED_CHARS: usize = 120;

pub fn list(reading: &TranscriptPage) -> Markup {
    let session = reading.key.as_ref().map(|key| SessionLink {
        key,
        store: reading.store,
        agent: &reading.agent_id,
    });
    let (mut rows, mut last_day) = (Vec::new(), String::new());
    for (number, entry) in reading.entries.iter().enumerate() {
        // A turn's line stays with its answer, below the day's.
        let dated = reading.entries[number..]
            .iter()
            .take(2)
            .find(|entry| !matches!(entry, PageEntry::Turn(_)));
        if let Some(PageEntry::Message(shown)) = dated
            && let day = clock::local_day(shown.message.timestamp)
            && day != last_day
            && shown.line.is_some()
            && !is_shown_elsewhere(shown)
            && !is_unposted_step(shown)
        {
            rows.push(html! { li.day { (day) } });
            last_day = day;
        }
        rows.push(match entry {
            PageEntry::Message(shown) if is_shown_elsewhere(shown) => continue,
            PageEntry::Message(shown) => message(shown, reading.store, session),
            PageEntry::Turn(mark) => {
                html! { @if let Some(session) = session { (turn(mark, session)) } }
            }
            PageEntry::Reset(at) => {
                html! { li.reset { "Reset" @if let Some(at) = at { " " (moment(*at)) } } }
            }
            PageEntry::Erased(erased) => html! { li.erased { (count(*erased, "erased message")) } },
        });
    }
    html! { ol.messages { @for row in rows { (row) } } }
}

/// Such a step is shown without a time. It has that of its record or commit, which may be later
/// than the answer that it led to.
fn is_unposted_step(shown: &ShownMessage) -> bool {
    shown.message.origin.is_none() && shown.notes.audience.is_some() && !shown.notes.is_uncommitted
}

/// Whether the message has only tool results, each of which is shown with its call.
fn is_shown_elsewhere(shown: &ShownMessage) -> bool {
    let paired = shown.notes.paired.len();
    paired > 0 && paired == shown.message.content.len() && !shown.is_wanted
}

fn turn(mark: &TurnMark, session: SessionLink) -> Markup {
    html! {
        li.turn {
            strong { "Turn" }
            @if mark.is_resumed { span.tag.changed { "resumed after an interruption" } }
            @if let Some(status) = mark.status.filter(|&status| status != Status::Complete) { span.tag.bad { "read " (status) } }
            @if mark.unseen > 0 { span.tag.bad { "without " (count(mark.unseen, "message")) " above" } }
            @if mark.dropped > 0 { span.tag.changed { "no room for " (count(mark.dropped, "message")) } }
            @if !mark.has_answer { span.tag.changed { "no answer recorded" } }
            a href=(session.turn(&mark.id)) { "What the model was given" }
            @if !mark.has_answer { (moment(mark.committed_at)) }
        }
    }
}

fn message(shown: &ShownMessage, store: StoreKind, session: Option<SessionLink>) -> Markup {
    let ShownMessage {
        message,
        is_wanted,
        notes,
        ..
    } = shown;
    let field = |name| message.other.get(name).and_then(Value::as_str);
    let is_deleted = message.origin.as_ref().is_some_and(|origin| origin.deleted);
    let is_spoken = matches!(&*message.role, "user" | "assistant")
        || message.other.get("display") == Some(&Value::Bool(true));
    let content = html! { div.content { @for (position, block) in message.content.iter().enumerate() { (blocks::block(shown, position, block)) } } };
    // OpenClaw records a turn that failed as a message, often without content.
    let failure = field("errorMessage")
        .or(field("stopReason").filter(|reason| matches!(*reason, "error" | "aborted")));
    html! {
        li.message.assistant[message.role == "assistant"].unseen[shown.is_unseen].hit[*is_wanted] id=[is_wanted.then_some(HIT)] tabindex=[is_wanted.then_some("-1")] {
            header {
                (author(shown, store))
                (tags(shown))
                @if let Some((session, id)) = session.zip(notes.turn_id.as_ref()).filter(|_| *is_wanted) { a.hint href=(session.turn(id)) { "Its turn" } }
                @if !is_unposted_step(shown) { (moment(message.timestamp)) }
            }
            @if let Some(answered) = &notes.answers { (quotation(answered, session)) }
            @if is_deleted {
                p.hint { "Its author deleted this message." }
            } @else if is_spoken {
                (content)
            } @else if message.role == "custom" {
                details.folded { summary { "Context for the model" @if let Some(kind) = field("customType") { " " code { (kind) } } } (content) }
            } @else {
                (blocks::lone_result(field("toolName"), &ToolOutput::of_message(shown)))
            }
            @if let Some(why) = failure { p.problem { "The turn failed: " (why) } }
        }
    }
}

/// The name to show for a message whose transcript gives none.
pub fn speaker(message: &HistoryMessage) -> &str {
    match message.speaker() {
        "assistant" => "The bot",
        "user" => "Someone",
        "toolResult" => "A tool",
        "custom" => "OpenClaw",
        name => name,
    }
}

fn author(shown: &ShownMessage, store: StoreKind) -> Markup {
    let message = &shown.message;
    let author = message
        .origin
        .as_ref()
        .and_then(|origin| origin.author.as_ref());
    let is_a_tools =
        message.role == "user" && shown.notes.audience.is_some() && message.origin.is_none();
    html! {
        bdi.author title=[author.map(|author| &author.id)] {
            (shown.notes.speaker.as_deref().unwrap_or(if is_a_tools { "A tool" } else { speaker(message) }))
        }
        @match author.map(|author| (author.kind, author.trusted)) {
            _ if message.role == "assistant" && store == StoreKind::Threadmend => span.tag { "our bot" },
            Some((AuthorKind::Bot, _)) => span.tag { "bot" },
            Some((AuthorKind::Human, false)) => span.tag.bad { "untrusted" },
            _ => {}
        }
        @if store == StoreKind::Threadmend { (source(message)) }
    }
}

fn source(message: &HistoryMessage) -> Markup {
    let origin = message.origin.as_ref();
    let platform = origin
        .and_then(|origin| platforms::of(&origin.thread))
        .map_or("the platform", |platform| platform.profile().dialect.title);
    html! {
        @match origin.map(|origin| (origin, origin.action.as_ref().map(|action| action.kind))) {
            Some((_, Some(InteractionKind::Click))) => span.tag.pending { "clicked a button" },
            Some((_, Some(InteractionKind::Command))) => span.tag.pending { "ran a command" },
            Some((_, Some(_))) => span.tag.pending { "reacted" },
            Some((origin, _)) if origin.unconfirmed => span.tag.changed title="An event said so while reads were failing" { "not yet confirmed by " (platform) },
            Some((origin, _)) if origin.adopted => span.source { "read from " (platform) },
            Some(_) => span.source { "saved by the bot" },
            None => span.source { "saved by the bot, not posted" },
        }
    }
}

fn tags(shown: &ShownMessage) -> Markup {
    let origin = shown.message.origin.as_ref();
    html! {
        @if origin.is_some_and(|origin| origin.edited) { span.tag.changed { "edited" } }
        @if origin.is_some_and(|origin| origin.deleted) { span.tag.bad { "deleted" } }
        @match &shown.notes.audience {
            Some(StepAudience::Everyone) => span.tag title="Every later turn has them" { "steps shared with all" },
            Some(StepAudience::Asker(name)) => span.tag title="Only this person's later turns have them" { "steps for " bdi { (name.as_deref().unwrap_or("the asker")) } " only" },
            Some(StepAudience::Nobody) => span.tag title="The question is gone, so no later turn has them" { "steps withheld" },
            None => {}
        }
        @if shown.notes.is_uncommitted { span.tag.bad { "turn not finished" } }
        @if shown.is_unseen { span.tag.bad { "not given to the turn below" } }
        @if shown.is_pending { span.tag.pending title="No committed turn has had it as it is now" { "new to the bot" } }
    }
}

fn quotation(answered: &HistoryMessage, session: Option<SessionLink>) -> Markup {
    let origin = answered.origin.as_ref();
    let words = html! {
        bdi { (speaker(answered)) } ": "
        @if origin.is_some_and(|origin| origin.deleted) { "a deleted message" } @else { bdi { (text::excerpt(&answered.text(), QUOTED_CHARS)) } }
    };
    html! {
        p.answers.hint {
            "In answer to "
            @match session.zip(origin) {
                Some((session, origin)) => a href=(session.message(&origin.message_id)) { (words) },
                None => (words),
            }
        }
    }
}

//! The whole conversation, ready for a model.

use serde_json::Value;

use super::{
    Inliner, MessageReader,
    block::what_is_missing,
    budget::Budget,
    element::{Element, Quoted, Stamper},
    excerpts, formats,
    loader::Loader,
    markup::safe_name,
    neutral::ModelTurn,
    reader::author_of,
    unit::Unit,
};
use crate::{
    core::{
        Mention, Message, MessageId, Role, Status,
        batch::{Batch, Cut, Format, Reading},
        entry::Quote,
    },
    error::Result,
};

const OPENING: &str = "[The conversation begins.]";
const CLOSING: &str = "[Nothing more has been said.]";
const NO_TRIGGER: &str = "[The message to answer is not available.]";

const RESUMED: &str =
    "[An earlier attempt at this answer was interrupted. What it did is above; do not repeat it.]";

/// The trigger as the bot's event has it.
pub struct EventMessage {
    pub message: Message,
    pub quote: Option<Quote>,
    pub mentions: Vec<Mention>,
}

/// Where the conversation's cut comes from.
#[derive(Clone, Copy)]
pub enum Cutting {
    /// It is decided now.
    Anew,
    /// It is the batch's, to show what an earlier turn was given.
    AsRecorded,
}

pub struct ConversationRequest<'a> {
    pub reader: MessageReader<'a>,
    pub inliner: &'a Inliner<'a>,
    pub batch: &'a Batch,
    pub format: Format,
    pub max_images: usize,
    /// The trigger as the bot's event has it. It is used if the session does not hold the trigger.
    pub event: Option<&'a EventMessage>,
    pub cutting: Cutting,
}

pub struct ModelConversation {
    pub messages: Vec<Value>,
    pub cut: Option<Cut>,
}

/// The trigger, ready to be placed.
struct Question {
    unit: Unit,
    /// The message that it replies to.
    answered: Option<MessageId>,
    /// The fixed line that says whom and what to answer.
    reminder: Option<String>,
}

/// A unit's turns.
struct Passage {
    turns: Vec<ModelTurn>,
    /// It has the message that the trigger replies to.
    is_asked_about: bool,
    is_trigger: bool,
}

pub fn build(request: &ConversationRequest) -> Result<ModelConversation> {
    let ConversationRequest { reader, batch, .. } = *request;
    let loader = &Loader {
        reader,
        inliner: request.inliner,
        format: request.format,
        keep_reasoning: batch.keep_reasoning,
        asker: reader.state.asker(batch.trigger.as_ref()),
        clicked_calls: reader.state.clicked_calls(batch),
    };
    let question = question(request, loader)?;
    let warning = batch.reading.as_ref().and_then(warning);

    let may_go_on = batch.up_to_now || batch.resumed;
    let reminder = question
        .as_ref()
        .and_then(|question| question.reminder.clone())
        .filter(|_| may_go_on);
    let resumed = batch.resumed.then_some(RESUMED);
    let fixed_lines = [
        Some(OPENING),
        reminder.as_deref().or(Some(CLOSING)),
        resumed,
        warning.as_deref(),
    ]
    .into_iter()
    .flatten();
    let clicked = |turns| Unit::of_turns(Vec::new(), turns).fitted(batch.max_chars / 8);
    // A call that is being approved stays, also if a cut takes the rest of its turn.
    let room_for_clicked = clicked(loader.clicked_steps(|_| true)?).chars();
    let reserved = room_for_clicked
        + fixed_lines
            .map(|line| Unit::note(line).chars())
            .sum::<usize>();
    let budget = Budget {
        loader,
        batch,
        max_chars: batch.max_chars,
        reserved,
        summary: summary(reader, batch.max_chars, reserved)?,
        fitted: Default::default(),
    };
    let trigger_chars = question
        .as_ref()
        .map_or(0, |question| question.unit.chars() + Stamper::CHARS);
    let mut selection = match request.cutting {
        Cutting::Anew => budget.select(trigger_chars)?,
        Cutting::AsRecorded => budget.with_cut(batch.cut)?,
    };

    let kept = || selection.before.iter().chain(&selection.after);
    let cut_away = loader.clicked_steps(|call| !kept().any(|unit| unit.has_call(&call.id)))?;
    if !cut_away.is_empty() {
        selection
            .before
            .push(clicked(cut_away).fitted(room_for_clicked));
    }

    let room = batch.max_chars.saturating_sub(reserved + selection.chars);
    let answered = question
        .as_ref()
        .and_then(|question| question.answered.clone());
    let trigger = question.map(|question| question.unit.fitted(room));
    let ends_with_question = selection.after.last().is_none_or(|last| {
        let covered = reader.state.covered_by(&Batch {
            cut: selection.cut,
            ..batch.clone()
        });
        last.is_element() && last.ids.iter().any(|id| covered.contains(id))
    });
    let reminder = reminder.as_deref().filter(|_| !ends_with_question);
    let last_lines: Vec<&str> = resumed.into_iter().chain(reminder).collect();

    let trigger_at = trigger.is_some().then_some(selection.before.len());
    let units = selection
        .before
        .into_iter()
        .chain(trigger)
        .chain(selection.after);
    let mut passages = passages(
        units.chain(last_lines.into_iter().map(Unit::note)),
        trigger_at,
        answered.as_ref(),
    );
    inline_pictures(&mut passages, request)?;

    let turns = passages
        .into_iter()
        .flat_map(|passage| passage.turns)
        .collect();
    Ok(ModelConversation {
        messages: formats::render(request.format, framed(turns, warning)),
        cut: selection.cut,
    })
}

/// The summary's unit, cut to at most a quarter of the budget. It gets less if the trigger would
/// have no room otherwise, since the root and the newest message may take half.
fn summary(reader: MessageReader, max_chars: usize, reserved: usize) -> Result<Option<Unit>> {
    const LEFT_TO_THE_TRIGGER: usize = 250;
    let room = (max_chars / 4).min((max_chars / 2).saturating_sub(reserved + LEFT_TO_THE_TRIGGER));
    let element = reader
        .summary()?
        .and_then(|text| excerpts::summary(&text, room.saturating_sub(Unit::note("").chars())));
    Ok(element.as_deref().map(Unit::note))
}

fn question(request: &ConversationRequest, loader: &Loader) -> Result<Option<Question>> {
    let (Some(trigger), reader) = (&request.batch.trigger, request.reader) else {
        return Ok(None);
    };
    let stored = reader
        .state
        .stored(&trigger.id)
        .filter(|stored| stored.adopted.is_some() || stored.stands_alone());
    Ok(Some(match (stored, request.event) {
        (Some(stored), _) => {
            let message = loader.read(stored)?;
            Question {
                unit: loader.message(stored)?,
                answered: reader.answered(&message).cloned(),
                reminder: Some(reminder(&message)),
            }
        }
        (
            None,
            Some(EventMessage {
                message,
                quote,
                mentions,
            }),
        ) => {
            let answered = reader
                .answered(message)
                .filter(|id| !reader.is_deleted(id))
                .cloned();
            let quoted = answered
                .clone()
                .zip(quote.clone())
                .map(|(id, quote)| Quoted { id, quote });
            let element = Element::new(message, None, quoted, mentions, request.inliner);
            let unit = Unit::of_element(vec![trigger.id.clone()], element);
            Question {
                unit,
                answered,
                reminder: Some(reminder(message)),
            }
        }
        (None, None) => Question {
            unit: Unit::note(NO_TRIGGER),
            answered: None,
            reminder: None,
        },
    }))
}

fn reminder(trigger: &Message) -> String {
    let author = author_of(trigger);
    let whom = format!("{} ({})", safe_name(&author.name), safe_name(&author.id));
    match safe_name(&trigger.text()) {
        start if start.is_empty() => format!("[Now answer {whom}.]"),
        start => format!(
            "[Now answer {whom}: their message that begins \"{start}\", and any that they wrote since.]"
        ),
    }
}

fn warning(reading: &Reading) -> Option<String> {
    let status = reading.status;
    (status != Status::Complete).then(|| {
        format!(
            "[Reading the thread: {status}, so {}.]",
            what_is_missing(reading)
        )
    })
}

fn passages(
    units: impl Iterator<Item = Unit>,
    trigger_at: Option<usize>,
    answered: Option<&MessageId>,
) -> Vec<Passage> {
    let (mut previous_ids, mut stamper) = (Vec::new(), Stamper::default());
    let passage = |(number, unit): (usize, Unit)| {
        let previous = std::mem::replace(&mut previous_ids, unit.ids.clone());
        Passage {
            is_trigger: trigger_at == Some(number),
            is_asked_about: answered.is_some_and(|id| unit.ids.contains(id)),
            turns: unit.into_turns(&previous, &mut stamper),
        }
    };
    units.enumerate().map(passage).collect()
}

/// The trigger's pictures come first, then those of the message that it replies to, and then the
/// newest.
fn inline_pictures(passages: &mut [Passage], request: &ConversationRequest) -> Result<()> {
    let mut by_rank: Vec<&mut Passage> = passages.iter_mut().rev().collect();
    by_rank.sort_by_key(|passage| (!passage.is_trigger, !passage.is_asked_about));
    let turns = by_rank
        .into_iter()
        .flat_map(|passage| passage.turns.iter_mut().rev());
    let pictures = turns.flat_map(|turn| turn.pictures_mut().rev());
    request
        .inliner
        .inline(pictures, request.max_images, request.reader)
}

/// The turns, beginning and ending on the user's side, with the warning before the last.
fn framed(mut turns: Vec<ModelTurn>, warning: Option<String>) -> Vec<ModelTurn> {
    let is_speech = |turn: &ModelTurn| turn.role == Role::User && turn.results().next().is_none();
    turns.retain(|turn| !turn.is_empty());
    if !turns.last().is_some_and(is_speech) {
        turns.push(ModelTurn::markup(CLOSING));
    }
    if let Some(warning) = warning {
        turns.insert(turns.len() - 1, ModelTurn::markup(warning));
    }
    if !turns.first().is_some_and(is_speech) {
        turns.insert(0, ModelTurn::markup(OPENING));
    }
    turns
}

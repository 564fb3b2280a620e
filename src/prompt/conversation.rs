//! The whole conversation, ready for a model.

use serde_json::Value;

use super::{
    Pictures, Reader,
    block::what_is_missing,
    budget::Budget,
    element::Element,
    formats,
    neutral::{ModelTurn, Part},
    unit::{Loader, Unit},
};
use crate::{
    core::{
        Message, Role, Status,
        batch::{Batch, Cut, Format, Reading},
        entry::Quote,
        state::Item,
    },
    error::Result,
    files::Files,
};

const OPENING: &str = "[The conversation begins.]";
const CLOSING: &str = "[Nothing more has been said.]";
const NO_TRIGGER: &str = "[The message to answer is not available.]";
/// Of all pictures together, as base64.
const PICTURE_BYTES: usize = 20 << 20;

/// The trigger as the bot's event has it.
pub struct EventMessage {
    pub message: Message,
    pub quote: Option<Quote>,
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
    pub reader: Reader<'a>,
    pub files: &'a Files,
    pub pictures: &'a Pictures,
    pub batch: &'a Batch,
    pub format: Format,
    pub max_images: usize,
    /// It stands in for a trigger that the session does not have.
    pub event: Option<&'a EventMessage>,
    pub cutting: Cutting,
}

pub struct Conversation {
    pub messages: Vec<Value>,
    pub cut: Option<Cut>,
}

pub fn build(request: &ConversationRequest) -> Result<Conversation> {
    let ConversationRequest {
        reader,
        files,
        batch,
        format,
        ..
    } = *request;
    let loader = &Loader {
        reader,
        files,
        format,
    };
    let trigger = trigger(request, loader)?;
    let warning = batch
        .reading
        .as_ref()
        .and_then(warning)
        .map(|text| Unit::note(&text));

    let fixed_lines = Unit::note(OPENING).chars() + Unit::note(CLOSING).chars();
    let reserved = fixed_lines + warning.as_ref().map_or(0, Unit::chars);
    let budget = Budget {
        loader,
        trigger: batch.trigger.as_ref(),
        max_chars: batch.max_chars,
        reserved,
    };
    let selection = match request.cutting {
        Cutting::Anew => budget.select(
            reader.state.last_cut(batch.max_chars),
            trigger.as_ref().map_or(0, Unit::chars),
        )?,
        Cutting::AsRecorded => budget.with_cut(batch.cut)?,
    };
    let trigger = trigger
        .map(|trigger| trigger.fitted(batch.max_chars.saturating_sub(reserved + selection.chars)));

    let mut turns = Vec::new();
    let mut previous_ids = Vec::new();
    for unit in selection.units.into_iter().chain(trigger) {
        let ids = unit.ids.clone();
        turns.extend(unit.into_turns(&previous_ids));
        previous_ids = ids;
    }
    inline_pictures(&mut turns, request);
    turns.retain(|turn| turn.native.is_some() || !turn.parts.is_empty());

    let is_speech = |turn: &ModelTurn| turn.role == Role::User && turn.texts().next().is_some();
    if !turns.last().is_some_and(is_speech) {
        turns.push(ModelTurn::text(Role::User, CLOSING));
    }
    if let Some(warning) = warning {
        // It goes before the trigger, and must not come between a tool's call and its result.
        let has_results = turns
            .last()
            .is_some_and(|last| last.results().next().is_some());
        let at = if has_results {
            turns.len()
        } else {
            turns.len() - 1
        };
        turns.splice(at..at, warning.into_turns(&[]));
    }
    if !turns.first().is_some_and(is_speech) {
        turns.insert(0, ModelTurn::text(Role::User, OPENING));
    }
    Ok(Conversation {
        messages: formats::render(format, turns),
        cut: selection.cut,
    })
}

fn trigger(request: &ConversationRequest, loader: &Loader) -> Result<Option<Unit>> {
    let Some(trigger) = &request.batch.trigger else {
        return Ok(None);
    };
    let stored = request
        .reader
        .state
        .stored(&trigger.id)
        .filter(|stored| stored.adopted.is_some() || stored.stands_alone());
    Ok(Some(match (stored, request.event) {
        (Some(stored), _) => loader.load(Item::Message(stored))?,
        (None, Some(EventMessage { message, quote })) => {
            let quote = request
                .reader
                .answered(message)
                .filter(|id| !request.reader.is_deleted(id))
                .cloned()
                .zip(quote.clone());
            Unit::of_element(
                trigger.id.clone(),
                Element::new(message, quote, request.files),
            )
        }
        (None, None) => Unit::note(NO_TRIGGER),
    }))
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

/// The newest pictures go to the model. The others are only named.
fn inline_pictures(turns: &mut [ModelTurn], request: &ConversationRequest) {
    let (mut count, mut bytes) = (0, 0);
    for turn in turns.iter_mut().rev() {
        for part in turn.parts.iter_mut().rev() {
            if let Part::MaybePicture(source) = part
                && count < request.max_images
                && let Some(picture) = request.pictures.prepare(source, request.files)
                && bytes + picture.base64.len() <= PICTURE_BYTES
            {
                count += 1;
                bytes += picture.base64.len();
                *part = Part::Picture(picture);
            }
        }
        turn.parts
            .retain(|part| !matches!(part, Part::MaybePicture(_)));
    }
}

//! Where the bot's turns fall among a page's messages, and which of those a turn was made without.
//! A `place` here is an index into the window's items.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::window::{Opened, WindowItem};
use crate::{
    core::{
        MessageId, Seq, Status,
        entry::Commit,
        state::{CommittedTurn, MessageState},
        time::Millis,
    },
    error::Result,
};

/// Turns are looked for this many messages before and after a page, since a later turn may have
/// been made without messages of this page.
const LOOKAHEAD: usize = 100;
/// A bot that commits without answering can leave any number of turns at one place.
const MOST_TURNS: usize = 500;

#[derive(Clone)]
pub struct TurnMark {
    pub id: String,
    pub committed_at: Millis,
    /// How its read went. The first release did not record it.
    pub status: Option<Status>,
    /// How many messages its budget left out.
    pub dropped: usize,
    /// An earlier turn for its trigger was interrupted.
    pub is_resumed: bool,
    /// How many messages between the turn before and this one it was made without.
    pub unseen: usize,
    pub has_answer: bool,
}

#[derive(Default)]
pub struct TurnPlaces {
    /// By the place of the message that they stand before.
    marks: HashMap<usize, Vec<TurnMark>>,
    unseen: HashSet<usize>,
}

struct PlacedTurn<'a> {
    place: usize,
    transcript: &'a Opened,
    turn: &'a CommittedTurn,
}

impl TurnPlaces {
    pub fn new(transcripts: &[Opened], items: &[WindowItem], page: Range<usize>) -> Result<Self> {
        let near = page.start.saturating_sub(LOOKAHEAD)..items.len().min(page.end + LOOKAHEAD);
        let mut placed: Vec<PlacedTurn> = transcripts
            .iter()
            .rev()
            .flat_map(|transcript| place_turns(transcript, items, near.clone()))
            .collect();
        placed.sort_by_key(|placed| placed.place);

        let (mut places, mut previous) = (Self::default(), near.start);
        for PlacedTurn {
            place,
            transcript,
            turn,
        } in placed
        {
            let above = std::mem::replace(&mut previous, place)..place;
            if place < page.start
                || above.start > page.end
                || places
                    .marks
                    .get(&place)
                    .is_some_and(|marks| marks.len() >= MOST_TURNS)
            {
                continue;
            }
            let commit: Commit = transcript.with_entries(|entries| entries.data(turn.entry))?;
            let is_unseen = |&above: &usize| {
                state_in(transcript, &items[above])
                    .is_some_and(|message| turn.lacked(&commit, message))
            };
            let unseen: Vec<usize> = above.filter(is_unseen).collect();
            places.marks.entry(place).or_default().push(TurnMark {
                id: turn.id.clone(),
                committed_at: turn.committed_at,
                status: commit
                    .batch
                    .as_ref()
                    .and_then(|batch| Some(batch.reading.as_ref()?.status)),
                dropped: match (
                    commit.batch.as_ref().filter(|batch| batch.cut.is_some()),
                    transcript.outline.state(),
                ) {
                    (Some(batch), Some(state)) => {
                        batch.dropped.unwrap_or_else(|| state.dropped_by(batch))
                    }
                    _ => commit.omitted.len(),
                },
                is_resumed: commit.batch.as_ref().is_some_and(|batch| batch.resumed),
                unseen: unseen.len(),
                has_answer: turn.first_answer.is_some(),
            });
            places.unseen.extend(unseen);
        }
        Ok(places)
    }

    pub fn before(&self, place: usize) -> impl Iterator<Item = TurnMark> {
        self.marks.get(&place).into_iter().flatten().cloned()
    }

    pub fn is_unseen(&self, place: usize) -> bool {
        self.unseen.contains(&place)
    }
}

/// What one transcript says of a message, which an earlier transcript may have held first.
pub(super) fn state_in<'a>(transcript: &'a Opened, item: &WindowItem) -> Option<&'a MessageState> {
    match &item.first.message.id {
        Some(id) => transcript.outline.state()?.stored(id),
        None if std::ptr::eq(item.first.transcript, transcript) => {
            transcript.outline.state_of(item.first.message)
        }
        None => None,
    }
}

/// A turn stands before its answer, else after its trigger, else after the last message that the
/// transcript held at its commit.
fn place_turns<'a>(
    transcript: &'a Opened,
    items: &[WindowItem],
    near: Range<usize>,
) -> Vec<PlacedTurn<'a>> {
    let outline = &transcript.outline;
    let Some(state) = outline.state() else {
        return Vec::new();
    };
    let has_start = near.start == 0;
    let places: HashMap<_, usize> = near
        .filter_map(|place| Some((state_in(transcript, &items[place])?.index, place)))
        .collect();
    let mut stored = outline
        .messages
        .iter()
        .filter_map(|message| outline.state_of(message))
        .peekable();
    let mut last_stored = None;
    let place = |turn: &'a CommittedTurn| {
        while let Some(message) = stored.next_if(|message| first_entry(message) < Some(turn.entry))
        {
            last_stored = Some(message);
        }
        let trigger = turn
            .trigger
            .as_ref()
            .and_then(|id: &MessageId| state.stored(id));
        let place = match (turn.first_answer, trigger.or(last_stored)) {
            (Some(answer), _) => *places.get(&answer)?,
            (None, Some(before)) => places.get(&before.index)? + 1,
            (None, None) => has_start.then_some(0)?,
        };
        Some(PlacedTurn {
            place,
            transcript,
            turn,
        })
    };
    state.turns().iter().filter_map(place).collect()
}

fn first_entry(message: &MessageState) -> Option<Seq> {
    let recorded = message.recorded.map(|recorded| recorded.entry);
    message.adopted.into_iter().chain(recorded).min()
}

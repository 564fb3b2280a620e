//! What a budget keeps or gives up as one: someone's message, or the turns of a commit.

use serde_json::json;

use super::{
    element::{Element, Stamper},
    markup::{self, chars, fair_limit},
    neutral::{ModelTurn, Part},
    pairing::NO_RESULT,
};
use crate::core::{MessageId, Role, time::Millis};

/// Cut shorter than this, a tool's call or result says nothing. It is also the length of the
/// arguments that stand for cut ones.
const SHORTEST_PART: usize = 24;
const EMPTIED: &str = "[The result was left out to save room.]";

#[derive(Clone)]
pub struct Unit {
    /// The platform messages in it.
    pub ids: Vec<MessageId>,
    body: UnitContent,
}

#[derive(Clone)]
enum UnitContent {
    Element(Element),
    Turns(Vec<ModelTurn>),
}

impl Unit {
    pub fn of_element(ids: Vec<MessageId>, element: Element) -> Self {
        let body = UnitContent::Element(element);
        Self { ids, body }
    }

    pub fn of_turns(ids: Vec<MessageId>, turns: Vec<ModelTurn>) -> Self {
        let body = UnitContent::Turns(turns);
        Self { ids, body }
    }

    /// A fixed line on the user's side.
    pub fn note(text: &str) -> Self {
        Self::of_turns(Vec::new(), vec![ModelTurn::markup(text)])
    }

    /// Without the time that an element may show.
    pub fn chars(&self) -> usize {
        match &self.body {
            UnitContent::Element(element) => element.chars(),
            UnitContent::Turns(turns) => turns.iter().map(ModelTurn::chars).sum(),
        }
    }

    /// With its time, if it shows one next to the units that the stamper has passed.
    pub fn stamped_chars(&self, stamper: &mut Stamper) -> usize {
        let has_time = self.time().is_some_and(|time| stamper.stamps(time));
        self.chars() + usize::from(has_time) * Stamper::CHARS
    }

    /// Whether it is someone else's message.
    pub fn is_element(&self) -> bool {
        matches!(self.body, UnitContent::Element(_))
    }

    pub fn has_call(&self, id: &str) -> bool {
        matches!(&self.body, UnitContent::Turns(turns) if turns.iter().flat_map(ModelTurn::calls).any(|call| call.id == id))
    }

    fn time(&self) -> Option<Millis> {
        match &self.body {
            UnitContent::Element(element) => Some(element.time),
            UnitContent::Turns(_) => None,
        }
    }

    /// False if [`Self::without_details`] would change nothing.
    pub fn may_have_details(&self) -> bool {
        match &self.body {
            UnitContent::Element(element) => element.has_files(),
            UnitContent::Turns(_) => true,
        }
    }

    /// Empties its tool results and its files.
    pub fn without_details(mut self) -> Self {
        match &mut self.body {
            UnitContent::Element(element) => element.empty_files(),
            UnitContent::Turns(turns) => turns.iter_mut().for_each(empty_results),
        }
        self
    }

    /// Cuts it down to `room` characters, with the time that it may show.
    pub fn fitted(mut self, room: usize) -> Self {
        let chars = self.chars();
        match &mut self.body {
            UnitContent::Element(element) => element.fit(room.saturating_sub(Stamper::CHARS)),
            UnitContent::Turns(turns) if chars > room => fit_turns(turns, room),
            UnitContent::Turns(_) => {}
        }
        self
    }

    /// `previous` are the ids of the unit just before it.
    pub fn into_turns(self, previous: &[MessageId], stamper: &mut Stamper) -> Vec<ModelTurn> {
        match self.body {
            UnitContent::Element(mut element) => {
                element.drop_quote_of(previous);
                vec![element.into_turn(stamper)]
            }
            UnitContent::Turns(turns) => turns,
        }
    }
}

fn empty_results(turn: &mut ModelTurn) {
    for part in &mut turn.parts {
        if let Part::Result(result) = part
            && chars(&result.text) > EMPTIED.len()
            && result.text != NO_RESULT
        {
            result.text = EMPTIED.into();
            result.pictures.clear();
            turn.native = None;
        }
    }
}

/// Cuts the longest parts first. If there are too many parts for that, only the answer is kept.
fn fit_turns(turns: &mut Vec<ModelTurn>, room: usize) {
    for turn in turns.iter_mut() {
        turn.native = None;
    }
    let parts = || turns.iter().flat_map(|turn| &turn.parts);
    let lengths: Vec<usize> = parts().map(cuttable_chars).collect();
    let fixed = parts().map(Part::chars).sum::<usize>() - lengths.iter().sum::<usize>();
    let limit = fair_limit(lengths, room.saturating_sub(fixed));

    if fixed > room || limit < SHORTEST_PART {
        return *turns = only_the_answer(turns, room);
    }
    for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
        match part {
            Part::Call(call) if chars(&call.arguments) > limit => {
                call.arguments = json!({ "arguments": "[cut]" }).to_string()
            }
            Part::Text(text) | Part::Markup(text) => markup::cut(text, limit),
            Part::Result(result) => markup::cut(&mut result.text, limit),
            Part::Call(_) | Part::Picture(_) => {}
        }
    }
}

/// What the assistant said after its last call.
fn only_the_answer(turns: &[ModelTurn], room: usize) -> Vec<ModelTurn> {
    let last_call = turns.iter().rposition(|turn| turn.calls().next().is_some());
    let answers = turns[last_call.map_or(0, |last| last + 1)..]
        .iter()
        .filter(|turn| turn.role == Role::Assistant)
        .flat_map(ModelTurn::texts);
    let mark = ModelTurn::markup("[cut: the assistant's tool calls did not fit]");
    let mut text = answers.collect::<Vec<_>>().join("\n");
    markup::cut(
        &mut text,
        room.saturating_sub(mark.chars() + Part::SEPARATOR_CHARS),
    );
    let answer = (!text.trim().is_empty()).then(|| ModelTurn::answer(text));
    [mark].into_iter().chain(answer).collect()
}

fn cuttable_chars(part: &Part) -> usize {
    match part {
        Part::Text(text) | Part::Markup(text) => chars(text),
        Part::Call(call) => chars(&call.arguments),
        Part::Result(result) => chars(&result.text),
        Part::Picture(_) => 0,
    }
}

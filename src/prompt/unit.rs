//! What a budget keeps or gives up as one: someone's message, or the turns of a commit.

use serde_json::json;

use super::{
    Reader,
    element::Element,
    markup::{self, chars, fair_limit},
    neutral::{ModelTurn, Part, keep_tools, mend_pairs},
};
use crate::{
    core::{
        Attachment, Message, MessageId, Role,
        batch::Format,
        state::{Item, MessageState},
        text::printable_line,
    },
    error::Result,
    files::Files,
};

/// Cut shorter than this, a tool's call or result says nothing. It is also the length of the
/// arguments that stand for cut ones.
const SHORTEST_PART: usize = 24;

#[derive(Clone)]
pub struct Unit {
    /// The platform messages in it.
    pub ids: Vec<MessageId>,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Element(Element),
    Turns(Vec<ModelTurn>),
}

pub struct Loader<'a> {
    pub reader: Reader<'a>,
    pub files: &'a Files,
    pub format: Format,
}

impl Loader<'_> {
    pub fn load(&self, item: Item) -> Result<Unit> {
        match item {
            Item::Message(message) => self.load_message(message),
            Item::Turns(group) => {
                self.load_turns(group.turns.iter().map(|&turn| self.reader.state.at(turn)))
            }
        }
    }

    /// The message, without its content if it has been deleted by now.
    fn read(&self, stored: &MessageState) -> Result<Message> {
        let mut message = self.reader.message(stored)?;
        if let Some(origin) = message
            .origin
            .as_mut()
            .filter(|origin| self.reader.is_deleted(&origin.message_id))
        {
            origin.deleted = true;
            message.content.clear();
        }
        Ok(message)
    }

    fn load_message(&self, stored: &MessageState) -> Result<Unit> {
        let message = self.read(stored)?;
        let ids = stored.id.iter().cloned().collect();
        if message.role == Role::Assistant {
            return Ok(Unit {
                ids,
                body: Body::Turns(own_post(&message).into_iter().collect()),
            });
        }
        let answered = self
            .reader
            .answered(&message)
            .filter(|answered| !self.reader.is_deleted(answered) && !message.content.is_empty());
        let quote = answered.cloned().zip(self.reader.quote(stored, &message)?);
        Ok(Unit {
            ids,
            body: Body::Element(Element::new(&message, quote, self.files)),
        })
    }

    fn load_turns<'s>(&self, stored: impl Iterator<Item = &'s MessageState>) -> Result<Unit> {
        let (mut ids, mut turns) = (Vec::new(), Vec::new());
        let mut is_intact = true;
        for stored in stored {
            let message = self.read(stored)?;
            let mut turn = ModelTurn::from_blocks(message.role, &message.content);
            turn.native = self
                .reader
                .native(stored)?
                .filter(|native| native.format == self.format)
                .map(|native| native.message);
            // Pictures go through the limits on their size, so only a turn without one is exact.
            if turn
                .parts
                .iter()
                .any(|part| matches!(part, Part::MaybePicture(_)))
            {
                turn.native = None;
            }
            if turn.native.is_none() {
                turn.parts
                    .retain(|part| !matches!(part, Part::Opaque { .. }));
            }
            is_intact &= !message
                .origin
                .is_some_and(|origin| origin.deleted || origin.edited);
            ids.extend(stored.id.clone());
            turns.push(turn);
        }
        if !is_intact {
            keep_tools(&mut turns, |_| true);
        }
        mend_pairs(&mut turns);
        Ok(Unit {
            ids,
            body: Body::Turns(turns),
        })
    }
}

/// A post of our bot that a fetch has adopted. It carries no label.
fn own_post(message: &Message) -> Option<ModelTurn> {
    let files = message.content.iter().filter_map(Attachment::from_block);
    let files = files.map(|file| format!("[attachment: {}]", printable_line(&file.name)));
    let lines: Vec<String> = [message.text()]
        .into_iter()
        .chain(files)
        .filter(|line| !line.trim().is_empty())
        .collect();
    (!lines.is_empty()).then(|| ModelTurn::text(Role::Assistant, lines.join("\n")))
}

impl Unit {
    pub fn of_element(id: MessageId, element: Element) -> Self {
        Self {
            ids: vec![id],
            body: Body::Element(element),
        }
    }

    /// A fixed line on the user's side.
    pub fn note(text: &str) -> Self {
        Self {
            ids: Vec::new(),
            body: Body::Turns(vec![ModelTurn::text(Role::User, text)]),
        }
    }

    pub fn chars(&self) -> usize {
        match &self.body {
            Body::Element(element) => element.chars(),
            Body::Turns(turns) => turns.iter().map(ModelTurn::chars).sum(),
        }
    }

    /// Cuts it down to `room` characters, if it has more.
    pub fn fitted(mut self, room: usize) -> Self {
        if self.chars() > room {
            match &mut self.body {
                Body::Element(element) => element.fit(room),
                Body::Turns(turns) => fit_turns(turns, room),
            }
        }
        self
    }

    /// `previous` are the ids of the unit just before it.
    pub fn into_turns(self, previous: &[MessageId]) -> Vec<ModelTurn> {
        match self.body {
            Body::Element(mut element) => {
                element.drop_quote_of(previous);
                vec![element.into_turn()]
            }
            Body::Turns(turns) => turns,
        }
    }
}

/// Cuts the longest parts first. If there are too many parts for that, only the answer is kept.
fn fit_turns(turns: &mut Vec<ModelTurn>, room: usize) {
    keep_tools(turns, |_| true);
    let parts = || turns.iter().flat_map(|turn| &turn.parts);
    let lengths: Vec<usize> = parts().map(cuttable_chars).collect();
    let fixed = parts().map(Part::chars).sum::<usize>() - lengths.iter().sum::<usize>();
    let limit = fair_limit(lengths, room.saturating_sub(fixed));

    if fixed > room || limit < SHORTEST_PART {
        let answers = turns
            .iter()
            .filter(|turn| turn.role == Role::Assistant)
            .flat_map(ModelTurn::texts);
        let mut text = answers
            .chain(["[cut: the tool calls did not fit]"])
            .collect::<Vec<_>>()
            .join("\n");
        markup::cut(&mut text, room.saturating_sub(Part::SEPARATOR_CHARS));
        *turns = vec![ModelTurn::text(Role::Assistant, text)];
        return;
    }
    for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
        match part {
            Part::Call(call) if chars(&call.arguments) > limit => {
                call.arguments = json!({ "arguments": "[cut]" }).to_string()
            }
            Part::Text(text) => markup::cut(text, limit),
            Part::Result(result) => markup::cut(&mut result.text, limit),
            _ => {}
        }
    }
}

fn cuttable_chars(part: &Part) -> usize {
    match part {
        Part::Text(text) => chars(text),
        Part::Call(call) => chars(&call.arguments),
        Part::Result(result) => chars(&result.text),
        _ => 0,
    }
}

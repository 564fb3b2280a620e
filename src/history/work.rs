//! What a page says of a message besides its content: who speaks, what it answers, whose steps it
//! has, and what became of its tool calls.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    HistoryMessage, Location,
    reading::{PageEntry, ShownMessage},
    window::{MessageCopy, Opened, Window},
};
use crate::{
    core::{
        ContentBlock, MessageId, Role,
        json::Json,
        state::{BlockRef, MessageIndex, MessageState, SessionState, TurnStanding},
        steps::is_step_block,
    },
    error::Result,
    platforms,
};

#[derive(Default)]
pub struct MessageNotes {
    /// A name that the message itself lacks.
    pub speaker: Option<String>,
    /// The message that it replies to, or that a click or a reaction is on.
    pub answers: Option<Box<HistoryMessage>>,
    /// Set if it has steps.
    pub audience: Option<StepAudience>,
    /// Its turn is still running, or was interrupted.
    pub is_uncommitted: bool,
    /// The turn that it is an answer of.
    pub turn_id: Option<String>,
    /// By the position of the call's block.
    pub calls: HashMap<usize, CallOutcome>,
    /// The positions of the results that are shown with their calls.
    pub paired: HashSet<usize>,
}

/// Whose later turns have a turn's steps.
pub enum StepAudience {
    Everyone,
    /// With the name, if it is known.
    Asker(Option<String>),
    /// The question has been deleted.
    Nobody,
}

pub enum CallOutcome {
    Returned(ToolOutput),
    AwaitsApproval,
    NoResult,
}

pub struct ToolOutput {
    pub is_error: bool,
    pub items: Vec<(BlockAddress, Value)>,
}

/// Where a block, or an item of a tool's result, can be read again.
#[derive(Clone)]
pub struct BlockAddress {
    pub location: Location,
    pub line: u32,
    pub block: usize,
    pub item: Option<usize>,
}

/// The items of a result's block. Plain text is one.
pub fn items_of_result(block: &Value) -> Vec<Value> {
    match &block["content"] {
        Value::Array(items) => items.clone(),
        Value::String(text) => vec![json!({ "type": "text", "text": text })],
        Value::Null => vec![block.clone()],
        other => vec![other.clone()],
    }
}

impl ToolOutput {
    pub fn of_block(block: &Value, address: &BlockAddress) -> Self {
        let place = |(item, value)| {
            (
                BlockAddress {
                    item: Some(item),
                    ..address.clone()
                },
                value,
            )
        };
        Self {
            is_error: block.flag("is_error"),
            items: items_of_result(block)
                .into_iter()
                .enumerate()
                .map(place)
                .collect(),
        }
    }

    /// OpenClaw gives a result a message of its own.
    pub fn of_message(shown: &ShownMessage) -> Self {
        let place =
            |(block, content): (usize, &ContentBlock)| (shown.address(block), content.outline());
        let is_error = shown.message.other.get("isError") == Some(&Value::Bool(true));
        Self {
            is_error,
            items: shown
                .message
                .content
                .iter()
                .enumerate()
                .map(place)
                .collect(),
        }
    }
}

impl ShownMessage {
    pub fn address(&self, block: usize) -> BlockAddress {
        BlockAddress {
            location: self.location.clone(),
            line: self.line.unwrap_or(0),
            block,
            item: None,
        }
    }
}

/// Makes the notes for one page.
pub struct NoteTaker<'a> {
    window: &'a Window,
    /// By each transcript's location.
    standings: HashMap<&'a Location, foldhash::HashMap<MessageIndex, TurnStanding<'a>>>,
}

fn read(transcript: &Opened, message: &MessageState) -> Result<HistoryMessage> {
    transcript.with_entries(|entries| entries.message(message).map(HistoryMessage::from))
}

impl Window {
    /// The newest name that any of the transcripts has for our bot.
    pub fn bot_name(&self) -> Option<&str> {
        let bots = self
            .transcripts
            .iter()
            .filter_map(|transcript| transcript.outline.state()?.bot());
        bots.map(|bot| bot.name.as_str())
            .find(|name| !name.is_empty())
    }
}

impl<'a> NoteTaker<'a> {
    pub fn new(window: &'a Window) -> Self {
        Self {
            window,
            standings: HashMap::new(),
        }
    }

    pub fn notes(
        &mut self,
        copy: MessageCopy<'a>,
        message: &HistoryMessage,
    ) -> Result<MessageNotes> {
        let transcript = copy.transcript;
        let Some((state, own)) = transcript
            .outline
            .state()
            .zip(transcript.outline.state_of(copy.message))
        else {
            return Ok(MessageNotes::default());
        };
        let standings = self
            .standings
            .entry(&transcript.location)
            .or_insert_with(|| state.standings());
        let standing = standings.get(&own.index).copied();
        let has_steps = copy.message.is_step || message.content.iter().any(is_step_block);
        let origin = message.origin.as_ref();
        let answered = origin.and_then(|origin| {
            // Being in a thread does not make a message a reply.
            let replied_to = origin
                .reply_to
                .as_ref()
                .filter(|_| platforms::has_replies(&origin.thread));
            replied_to.or_else(|| origin.action.as_ref()?.on.as_ref())
        });
        let is_answer =
            |answers: &[MessageId]| own.id.as_ref().is_some_and(|id| answers.contains(id));
        let mut notes = MessageNotes {
            speaker: self
                .window
                .bot_name()
                .filter(|_| own.role == Role::Assistant)
                .map(str::to_owned),
            answers: answered
                .map(|id| self.newest_copy(id))
                .transpose()?
                .flatten()
                .map(Box::new),
            audience: standing
                .filter(|_| has_steps)
                .map(|standing| audience(transcript, standing))
                .transpose()?,
            is_uncommitted: standing.is_some_and(|standing| !standing.is_committed),
            turn_id: standing
                .and_then(|_| state.turns().iter().rfind(|turn| is_answer(&turn.answers)))
                .map(|turn| turn.id.clone()),
            ..MessageNotes::default()
        };
        pair_calls(
            transcript,
            state,
            own.index,
            message.content.len(),
            &mut notes,
        )?;
        Ok(notes)
    }

    fn newest_copy(&self, id: &MessageId) -> Result<Option<HistoryMessage>> {
        let stored_in =
            |transcript: &'a Opened| Some((transcript, transcript.outline.state()?.stored(id)?));
        let found = self.window.transcripts.iter().find_map(stored_in);
        let mut message = found
            .map(|(transcript, message)| read(transcript, message))
            .transpose()?;
        message
            .iter_mut()
            .for_each(|message| message.name_the_bot(self.window.bot_name()));
        Ok(message)
    }
}

fn audience(transcript: &Opened, standing: TurnStanding) -> Result<StepAudience> {
    Ok(match standing.trigger {
        Some(trigger) if trigger.is_deleted() || trigger.is_erased => StepAudience::Nobody,
        _ if standing.is_shared => StepAudience::Everyone,
        Some(trigger) if trigger.is_stored() => {
            let asker = read(transcript, trigger)?
                .origin
                .and_then(|origin| origin.author);
            StepAudience::Asker(asker.map(|asker| asker.name))
        }
        _ => StepAudience::Asker(None),
    })
}

fn pair_calls(
    transcript: &Opened,
    state: &SessionState,
    turn: MessageIndex,
    blocks: usize,
    notes: &mut MessageNotes,
) -> Result<()> {
    // The results of one message's calls mostly share a message.
    let mut last_read: Option<(MessageIndex, HistoryMessage)> = None;
    for position in 0..blocks {
        let block = BlockRef { turn, position };
        let Some(call) = state.calls().of_block(block) else {
            continue;
        };
        if call.block != block {
            notes
                .paired
                .extend((!state.at(call.block.turn).is_deleted()).then_some(position));
            continue;
        }
        let Some(result) = call.result else {
            let outcome = if state.awaits_approval(call) {
                CallOutcome::AwaitsApproval
            } else {
                CallOutcome::NoResult
            };
            notes.calls.insert(position, outcome);
            continue;
        };
        let holder = state.at(result.turn);
        let message = match last_read.take().filter(|(index, _)| *index == result.turn) {
            Some((_, message)) => message,
            None => read(transcript, holder)?.without_pictures(),
        };
        let address = BlockAddress {
            location: transcript.location.clone(),
            line: holder.line,
            block: result.position,
            item: None,
        };
        let output = message
            .content
            .get(result.position)
            .map(|block| ToolOutput::of_block(&block.outline(), &address));
        notes.calls.insert(
            position,
            output.map_or(CallOutcome::NoResult, CallOutcome::Returned),
        );
        last_read = Some((result.turn, message));
    }
    Ok(())
}

/// In OpenClaw's transcripts, a result names its call, and the aside after a message names its sender.
pub fn join_openclaws(entries: Vec<PageEntry>) -> Vec<PageEntry> {
    let mut joined: Vec<PageEntry> = Vec::new();
    for entry in entries {
        let mut earlier = joined.iter_mut().rev().filter_map(PageEntry::message_mut);
        if let PageEntry::Message(shown) = &entry {
            if let Some(id) = shown.message.other.get("toolCallId") {
                let is_call =
                    |block: &ContentBlock| block.is("toolCall") && block.outline()["id"] == *id;
                let call = earlier.find_map(|other| {
                    Some((other.message.content.iter().position(is_call)?, other))
                });
                if let Some((position, caller)) = call {
                    caller.notes.calls.insert(
                        position,
                        CallOutcome::Returned(ToolOutput::of_message(shown)),
                    );
                    caller.is_wanted |= shown.is_wanted;
                    continue;
                }
            } else if let Some(asked) = earlier
                .find(|other| other.line.is_some())
                .filter(|other| other.message.role == "user")
            {
                let sender = shown
                    .line
                    .is_none()
                    .then(|| super::spoken::sender_in(&shown.message.text()));
                asked.notes.speaker = asked
                    .notes
                    .speaker
                    .take()
                    .or(sender.flatten().map(|sender| sender.name));
            }
        }
        joined.push(entry);
    }
    joined
}

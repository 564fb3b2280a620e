//! Loads the items of a conversation as one asker's model may see them.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Inliner, MessageReader,
    element::{Element, Quoted},
    formats,
    markup::safe_name,
    neutral::{ModelTurn, NativeMessage, Part, ToolResult},
    pairing::pair,
    parts::PartReader,
    unit::Unit,
};
use crate::{
    core::{
        Attachment, ContentBlock, Message, Role,
        batch::Format,
        entry::Native,
        json::Json,
        state::{Asker, BlockRef, Call, MessageIndex, MessageState, TurnGroup},
        steps::{StepPart, is_step_block},
        text::{count, printable_line},
    },
    error::Result,
};

/// A fixed line names at most this many tools or bots.
const MOST_NAMED: usize = 8;

pub struct Loader<'a> {
    pub reader: MessageReader<'a>,
    pub inliner: &'a Inliner<'a>,
    pub format: Format,
    pub keep_reasoning: bool,
    pub asker: Asker,
    /// The calls that the asker is asked to approve.
    pub clicked_calls: Vec<&'a Call>,
}

impl Loader<'_> {
    /// The message, without its content if it has been deleted by now.
    pub fn read(&self, stored: &MessageState) -> Result<Message> {
        let mut message = self.reader.message(stored)?;
        self.reader.hide_removed_files(stored, &mut message)?;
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

    pub fn message(&self, stored: &MessageState) -> Result<Unit> {
        let message = self.read(stored)?;
        let ids = stored.id.iter().cloned().collect();
        if message.role == Role::Assistant {
            return Ok(Unit::of_turns(
                ids,
                own_post(&message).into_iter().collect(),
            ));
        }
        let is_there = !message.content.is_empty();
        let answered = self
            .reader
            .answered(&message)
            .filter(|answered| is_there && !self.reader.is_deleted(answered));
        let quoted = answered
            .cloned()
            .zip(self.reader.quote(stored, &message)?)
            .map(|(id, quote)| Quoted { id, quote });
        let mut mentions = self.reader.mentions(stored)?;
        mentions.retain(|_| is_there);
        let element = Element::new(
            &message,
            Some(stored.index),
            quoted,
            &mentions,
            self.inliner,
        );
        Ok(Unit::of_element(ids, element))
    }

    /// The line for some replies of other bots, which are given newest first.
    pub fn left_out(&self, replies: &[&MessageState]) -> Result<Unit> {
        let mut authors = HashSet::new();
        let firsts = replies
            .iter()
            .rev()
            .filter(|reply| authors.insert(reply.author_hash));
        let mut names = Vec::new();
        for reply in firsts.take(MOST_NAMED + 1) {
            names.extend(
                self.reader
                    .left_out_author(reply)?
                    .map(|author| author.name),
            );
        }
        Ok(Unit::note(&format!(
            "[Not shown: {} from other bots: {}.]",
            count(replies.len(), "message"),
            listed(&names)
        )))
    }

    pub fn turns(&self, group: &TurnGroup) -> Result<Unit> {
        let state = self.reader.state;
        let trigger = state
            .trigger_of(group)
            .and_then(|trigger| trigger.id.as_ref());
        let is_withdrawn = trigger.is_some_and(|id| self.reader.is_deleted(id));
        let turns = if state.shares_steps(group, self.asker) && !is_withdrawn {
            self.with_steps(group)?
        } else {
            let mut turns = self.without_steps(group)?;
            if !is_withdrawn {
                turns.splice(
                    ..0,
                    self.clicked_steps(|call| group.turns.contains(&call.block.turn))?,
                );
            }
            turns
        };
        let ids = group
            .turns
            .iter()
            .filter_map(|&turn| state.at(turn).id.clone());
        Ok(Unit::of_turns(ids.collect(), turns))
    }

    fn part_reader(&self, stored: &MessageState) -> PartReader<'_> {
        PartReader::new(
            stored.role,
            stored.index,
            self.reader.state.calls(),
            self.inliner,
        )
    }

    /// A turn of a commit. If its post has been deleted or corrected, only its calls stay as they were.
    fn turn(
        &self,
        stored: &MessageState,
        content: &[ContentBlock],
        keep_reasoning: bool,
    ) -> Result<ModelTurn> {
        let mut parts = self.part_reader(stored);
        let mut turn = ModelTurn::new(stored.role, parts.read(content));
        if stored
            .id
            .as_ref()
            .is_some_and(|id| self.reader.is_deleted(id))
        {
            turn.parts.retain(Part::is_tool);
            return Ok(turn);
        }
        if stored.is_recorded_answer() && stored.shows_platform_content() {
            turn.parts.retain(Part::is_tool);
            let corrected = own_post(&self.read(stored)?);
            turn.parts
                .splice(..0, corrected.into_iter().flat_map(|post| post.parts));
            return Ok(turn);
        }
        let native = self.reader.native(stored)?;
        let native = native.filter(|native| native.format == self.format);
        let Some(Native { message, .. }) = native else {
            return Ok(turn);
        };
        turn.phase = message.first(&["phase"]).map(str::to_owned);
        if parts.is_exact() {
            let clean = formats::api(self.format).clean(message, keep_reasoning);
            turn.native = clean.map(NativeMessage::new);
        }
        Ok(turn)
    }

    fn with_steps(&self, group: &TurnGroup) -> Result<Vec<ModelTurn>> {
        let state = self.reader.state;
        let (mut turns, mut late) = (Vec::new(), Vec::new());
        let own: HashSet<MessageIndex> = group.turns.iter().copied().collect();
        for stored in group.turns.iter().map(|&turn| state.at(turn)) {
            let content = self.reader.recorded_content(stored)?;
            turns.push(self.turn(stored, &content, self.keep_reasoning)?);
            for position in 0..content.len() {
                let block = BlockRef {
                    turn: stored.index,
                    position,
                };
                let call = state
                    .calls()
                    .of_block(block)
                    .filter(|call| call.block == block);
                let result = call.and_then(|call| call.result);
                if let Some(result) = result.filter(|result| !own.contains(&result.turn)) {
                    late.extend(self.result_in(result)?);
                }
            }
        }
        turns.retain(|turn| !turn.is_empty());
        pair(&mut turns, late);
        Ok(turns)
    }

    /// Some of the calls that the asker has clicked on, with their results.
    pub fn clicked_steps(&self, is_wanted: impl Fn(&Call) -> bool) -> Result<Vec<ModelTurn>> {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for call in self.clicked_calls.iter().filter(|call| is_wanted(call)) {
            let stored = self.reader.state.at(call.block.turn);
            let parts = self
                .part_reader(stored)
                .read(&self.reader.recorded_content(stored)?);
            let is_it = |part: &Part| matches!(part, Part::Call(made) if made.id == call.id);
            calls.extend(parts.into_iter().find(is_it));
            if let Some(result) = call.result {
                results.extend(self.result_in(result)?);
            }
        }
        let mut turns = vec![ModelTurn::new(Role::Assistant, calls)];
        turns.retain(|turn| !turn.is_empty());
        pair(&mut turns, results);
        Ok(turns)
    }

    fn result_in(&self, result: BlockRef) -> Result<Option<ToolResult>> {
        let stored = self.reader.state.at(result.turn);
        let content = self.reader.recorded_content(stored)?;
        let block = content.get(result.position);
        Ok(block.and_then(|block| {
            self.part_reader(stored)
                .result(result.position, &block.outline())
        }))
    }

    /// What was said in the conversation, and one line that names the tools.
    fn without_steps(&self, group: &TurnGroup) -> Result<Vec<ModelTurn>> {
        let (mut turns, mut tools) = (Vec::new(), Vec::new());
        let mut line_at = None;
        for (stored, step_part) in self.reader.state.step_parts(group) {
            if stored.role == Role::User && step_part == StepPart::Whole {
                continue;
            }
            let content = self.reader.recorded_content(stored)?;
            let steps = content.iter().filter(|block| is_step_block(block));
            for name in steps.filter_map(|block| tool_name(&block.outline())) {
                line_at.get_or_insert(turns.len());
                if tools.len() <= MOST_NAMED && !tools.contains(&name) {
                    tools.push(name);
                }
            }
            if step_part == StepPart::Blocks {
                let mut turn = self.turn(stored, &content, false)?;
                turn.parts.retain(|part| !part.is_tool());
                turn.native.take_if(|_| content.iter().any(is_step_block));
                turns.push(turn);
            }
        }
        if let Some(at) = line_at {
            let line = format!(
                "[The assistant used tools here: {}. Their calls and results are not shown.]",
                listed(&tools)
            );
            turns.insert(at, ModelTurn::markup(line));
        }
        turns.retain(|turn| !turn.is_empty());
        Ok(turns)
    }
}

fn tool_name(block: &Value) -> Option<String> {
    let built_in = block.text("type").strip_suffix("_call");
    block
        .first(&["name", "toolName"])
        .or(built_in)
        .map(str::to_owned)
}

/// Names that anyone may have chosen, for a fixed line.
fn listed(names: &[String]) -> String {
    let mut listed: Vec<String> = names
        .iter()
        .take(MOST_NAMED)
        .map(|name| safe_name(name))
        .collect();
    if names.len() > MOST_NAMED {
        listed.push("and more".into());
    }
    listed.join(", ")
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
    (!lines.is_empty()).then(|| ModelTurn::answer(lines.join("\n")))
}

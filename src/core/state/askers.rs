//! Who asked for each turn, and so who may see its steps.
//!
//! A tool often runs with the asker's rights, so steps may hold what only the asker may see.

use super::{MessageIndex, MessageState, SessionState, TurnGroup};
use crate::core::{
    AuthorKind,
    batch::Trigger,
    steps::{StepPart, TurnShape, step_parts},
    text::short_hash,
};

/// Whom a turn answers. It decides whose steps the turn's model may see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Asker {
    /// The trigger, if the transcript names it.
    trigger: Option<MessageIndex>,
    /// A hash of the id of its author, if that is known.
    pub(super) author: Option<u64>,
}

pub(super) fn author_hash(id: &str) -> u64 {
    short_hash(id.as_bytes())
}

impl SessionState {
    pub fn asker(&self, trigger: Option<&Trigger>) -> Asker {
        let message = trigger.and_then(|trigger| self.named(&trigger.id));
        let in_event = trigger.and_then(|trigger| trigger.author.as_ref());
        Asker {
            trigger: message.map(|message| message.index),
            author: message
                .and_then(|message| message.author_hash)
                .or(in_event.map(|author| author_hash(&author.id))),
        }
    }

    /// The message that these turns answer.
    pub fn trigger_of(&self, group: &TurnGroup) -> Option<&MessageState> {
        group.trigger.map(|trigger| self.at(trigger))
    }

    /// Whether a model that answers `asker` may see these turns' steps, as long as their trigger
    /// is not deleted. If nobody knows who asked for them, only the same trigger's turns may.
    pub fn shares_steps(&self, group: &TurnGroup, asker: Asker) -> bool {
        let Some(trigger) = self.trigger_of(group) else {
            return group.is_shared;
        };
        let is_a_bots = trigger
            .author_kind
            .is_some_and(|kind| kind != AuthorKind::Human);
        let has_same_author = asker.author.is_some() && asker.author == trigger.author_hash;
        group.is_shared || is_a_bots || has_same_author || asker.trigger == Some(trigger.index)
    }

    /// Each of the turns, with how much of it is a step.
    pub fn step_parts(&self, group: &TurnGroup) -> Vec<(&MessageState, StepPart)> {
        let turns = || group.turns.iter().map(|&turn| self.at(turn));
        let shape = |turn: &MessageState| TurnShape {
            role: turn.role,
            is_posted: turn.id.is_some(),
            has_tools: turn.recorded.is_some_and(|line| line.has_tools),
        };
        let shapes: Vec<TurnShape> = turns().map(shape).collect();
        turns().zip(step_parts(&shapes)).collect()
    }

    /// The recorded turns with steps that were taken for these triggers, late results included.
    pub fn steps_for(
        &self,
        is_wanted: impl Fn(&MessageState) -> bool,
    ) -> foldhash::HashMap<MessageIndex, StepPart> {
        let groups = self.groups.values().flatten();
        let mut steps: foldhash::HashMap<_, _> = groups
            .filter(|group| self.trigger_of(group).is_some_and(&is_wanted))
            .flat_map(|group| self.step_parts(group))
            .map(|(turn, part)| (turn.index, part))
            .collect();
        let results: Vec<MessageIndex> = self
            .calls
            .iter()
            .filter(|call| steps.contains_key(&call.block.turn))
            .filter_map(|call| Some(call.result?.turn))
            .collect();
        steps.extend(results.into_iter().map(|turn| (turn, StepPart::Whole)));
        steps
    }
}

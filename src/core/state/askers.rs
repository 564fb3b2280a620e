//! Who asked for each turn, and so who may see its steps.
//!
//! A tool often runs with the asker's rights, so steps may hold what only the asker may see.

use super::{MessageIndex, MessageState, SessionState, TurnGroup};
use crate::core::{
    AuthorKind, InteractionKind,
    batch::Trigger,
    steps::{StepPart, TurnShape, step_parts},
    text::short_hash,
};

/// Whom a turn answers. It decides whose steps the turn's model may see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Asker {
    /// The trigger, if the transcript names it.
    pub(super) trigger: Option<MessageIndex>,
    /// A hash of the id of its author, if that is known.
    pub author: Option<u64>,
}

impl Asker {
    pub fn has_written(self, message: &MessageState) -> bool {
        self.author.is_some() && self.author == message.author_hash
    }
}

pub fn author_hash(id: &str) -> u64 {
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

    /// The same asker, whom a fetch may have named since.
    pub(super) fn asker_now(&self, then: Asker) -> Asker {
        let author = then
            .trigger
            .and_then(|trigger| self.at(trigger).author_hash);
        Asker {
            author: author.or(then.author),
            ..then
        }
    }

    /// Nobody but its author has seen a command, so it is a step of its own turn.
    pub fn shows_message(&self, message: &MessageState, asker: Asker) -> bool {
        message.action != Some(InteractionKind::Command)
            || asker.has_written(message)
            || self.shared_commands.contains(&message.index)
    }

    /// The message that these turns answer.
    pub fn trigger_of(&self, group: &TurnGroup) -> Option<&MessageState> {
        group.trigger.map(|trigger| self.at(trigger))
    }

    /// Whether a model that answers `asker` may see these turns' steps, as long as their trigger
    /// is not deleted. If nobody knows who asked for them, only the same trigger's turns may.
    pub fn shares_steps(&self, group: &TurnGroup, asker: Asker) -> bool {
        let is_shared = group.is_shared || self.turn_of(group).is_some_and(|turn| turn.is_shared);
        let Some(trigger) = self.trigger_of(group) else {
            return is_shared;
        };
        let is_a_bots = trigger
            .author_kind
            .is_some_and(|kind| kind != AuthorKind::Human);
        is_shared || is_a_bots || asker.has_written(trigger) || asker.trigger == Some(trigger.index)
    }

    /// Whether the turns for these triggers let everyone see their steps.
    pub fn shares_steps_for(&self, is_wanted: impl Fn(&MessageState) -> bool) -> bool {
        let groups = self.groups.values().flatten();
        let mut wanted = groups.filter(|group| self.trigger_of(group).is_some_and(&is_wanted));
        wanted.all(|group| self.shares_steps(group, Asker::default()))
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
        // An erased command has only its id left to tell that it was an action.
        let is_private = self
            .trigger_of(group)
            .is_some_and(|trigger| match trigger.action {
                Some(kind) => kind == InteractionKind::Command,
                None => trigger.id.as_ref().is_some_and(|id| id.is_of_an_action()),
            });
        turns().zip(step_parts(&shapes, is_private)).collect()
    }

    /// The messages and turns of which nobody in the conversation has seen anything: whole steps,
    /// whoever may see them, and commands.
    pub fn unposted_steps(&self) -> foldhash::HashSet<MessageIndex> {
        let parts = self
            .groups
            .values()
            .flatten()
            .flat_map(|group| self.step_parts(group));
        let steps = parts
            .filter(|(_, part)| *part == StepPart::Whole)
            .map(|(turn, _)| turn);
        let commands = self
            .all()
            .filter(|message| message.action == Some(InteractionKind::Command));
        steps.chain(commands).map(|message| message.index).collect()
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
        // A late result is a step of its call's turn, whoever has recorded it.
        let results = self
            .calls
            .iter()
            .filter_map(|call| Some((call.result?.turn, steps.contains_key(&call.block.turn))));
        let (own, of_others): (Vec<_>, Vec<_>) = results.partition(|&(_, is_wanted)| is_wanted);
        for (turn, _) in of_others {
            steps.remove(&turn);
        }
        steps.extend(own.into_iter().map(|(turn, _)| (turn, StepPart::Whole)));
        steps
    }
}

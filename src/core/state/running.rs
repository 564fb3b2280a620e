//! Turns that record as they go, and that may never be committed.

use super::{MessageIndex, SessionState, TurnGroup, message::Anchor};
use crate::core::{MessageId, entry::TurnStage};

#[derive(Default)]
pub struct RunningTurn {
    pub stage: TurnStage,
    pub is_committed: bool,
    pub(super) is_shared: bool,
    /// All that it has recorded, in all of its batches.
    pub(super) turns: Vec<MessageIndex>,
    /// The group of its newest batch: what that follows, and its number among those that do.
    pub(super) group: Option<(MessageIndex, usize)>,
    /// Where in history that batch's next turn without an id goes.
    pub(super) anchor: Option<Anchor>,
}

impl RunningTurn {
    /// A new batch's turns stand after what has been said since the old one.
    pub(super) fn reach(&mut self, stage: TurnStage) {
        if stage.refreshes != self.stage.refreshes {
            (self.group, self.anchor) = (None, None);
        }
        self.stage = stage;
    }
}

impl SessionState {
    /// None if the turn has neither recorded anything nor been refreshed.
    pub fn running(&self, turn: u64) -> Option<&RunningTurn> {
        self.running.get(&turn)
    }

    /// Whether a turn for this trigger has recorded something, and none has answered it.
    pub fn was_interrupted(&self, trigger: &MessageId) -> bool {
        self.named(trigger).is_some_and(|trigger| {
            self.recorded_for.contains(&trigger.index) && !trigger.delivery.answered
        })
    }

    pub(super) fn is_committed(&self, group: &TurnGroup) -> bool {
        self.turn_of(group).is_none_or(|turn| turn.is_committed)
    }

    pub(super) fn turn_of(&self, group: &TurnGroup) -> Option<&RunningTurn> {
        self.running(group.turn?)
    }
}

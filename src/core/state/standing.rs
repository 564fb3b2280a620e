//! What an operator should know of recorded turns: whose steps they are, and how their turn stands.

use foldhash::HashMap;

use super::{Asker, MessageIndex, MessageState, SessionState};

#[derive(Clone, Copy)]
pub struct TurnStanding<'a> {
    pub trigger: Option<&'a MessageState>,
    /// Any asker's model sees its steps.
    pub is_shared: bool,
    pub is_committed: bool,
}

impl SessionState {
    /// For each recorded turn.
    pub fn standings(&self) -> HashMap<MessageIndex, TurnStanding<'_>> {
        let mut standings = HashMap::default();
        for group in self.groups.values().flatten() {
            let standing = TurnStanding {
                trigger: self.trigger_of(group),
                is_shared: self.shares_steps(group, Asker::default()),
                is_committed: self.is_committed(group),
            };
            standings.extend(group.turns.iter().map(|&turn| (turn, standing)));
        }
        standings
    }
}

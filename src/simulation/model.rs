//! What the bot and the operator have done and been told, in the order in which it happened.

use std::collections::BTreeMap;

use crate::{core::Seq, turn::CommitParams};

/// A message's number in the conversation.
pub type Number = usize;
/// How often a message has been edited.
pub type EditCount = usize;
/// Later than every other version.
pub const DELETED: EditCount = usize::MAX;
/// Counts the events of a run.
pub type Tick = u64;

#[derive(Clone, Default)]
pub struct Model {
    tick: Tick,
    pub turns: Vec<TurnRecord>,
    pub resets_begun: usize,
    /// It is less than `resets_begun` while a reset is under way.
    pub resets_ended: usize,
    /// The versions that accepted events have named.
    pub announced: BTreeMap<Number, EditCount>,
    /// The holder of the claim, as far as the replicas know.
    pub holder: Option<ClaimHolder>,
    pub agent: super::agent::AgentLog,
    pub erased: BTreeMap<&'static str, ErasureReach>,
}

/// How many of the conversation's messages an erasure of one person covers.
#[derive(Clone, Copy, Default)]
pub struct ErasureReach {
    /// Those from before a call that returned.
    pub surely_until: Number,
    /// With those from during a call, or before one that was cut off.
    pub perhaps_until: Number,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClaimHolder {
    pub turn: usize,
    /// A reset ends a claim.
    pub resets_ended: usize,
}

/// A `turn.begin` that the bot went on to answer.
#[derive(Clone, Debug)]
pub struct TurnRecord {
    pub began: Tick,
    pub returned: Tick,
    /// The last entry of the transcript that the batch was made from.
    pub at: Seq,
    pub trigger: Option<Number>,
    /// The transcript had the trigger, and so its author.
    pub knew_its_asker: bool,
    /// What was posted before the call and before the trigger, if the read was complete.
    pub required: Vec<Number>,
    /// What the bot has from this turn: its batch, and its trigger as that was first posted.
    pub told: BTreeMap<Number, EditCount>,
    /// What the batch called new.
    pub new: Vec<Number>,
    pub commit: Option<CommitRecord>,
}

#[derive(Clone, Debug)]
pub struct CommitRecord {
    pub params: CommitParams,
    pub answer: Option<Number>,
    pub began: Tick,
    pub fate: Whereabouts,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Whereabouts {
    /// No answer has come, so the bot will send it again.
    Unknown,
    Stored {
        session: String,
        at: Tick,
    },
    /// The session has been reset. An earlier try may have been stored before that.
    Refused,
}

impl Model {
    pub fn tick(&mut self) -> Tick {
        self.tick += 1;
        self.tick
    }

    pub fn forget_what_the_cache_knew(&mut self) {
        self.announced.clear();
    }

    pub fn restore(&mut self, backup: Self) {
        *self = Self {
            tick: self.tick,
            erased: std::mem::take(&mut self.erased),
            agent: self.agent.restored(backup.agent),
            ..backup
        };
    }
}

impl TurnRecord {
    /// The session that has its commit, and when the bot learned that.
    pub fn stored(&self) -> Option<(&str, Tick)> {
        match &self.commit.as_ref()?.fate {
            Whereabouts::Stored { session, at } => Some((session, *at)),
            Whereabouts::Unknown | Whereabouts::Refused => None,
        }
    }
}

//! The cuts that committed conversations had, so that later turns can keep them.

use foldhash::HashMap;

use super::Asker;
use crate::core::{
    Seq, SortKey,
    batch::{Batch, Cut},
};

#[derive(Clone, Copy)]
pub struct LastCut {
    at: Seq,
    max_chars: usize,
    /// None if the conversation was whole.
    pub cut: Option<Cut>,
}

/// Each asker sees other steps, so each has a cut of their own.
#[derive(Default)]
pub struct Cuts {
    by_asker: HashMap<Option<u64>, LastCut>,
    newest: Option<LastCut>,
    /// The newest conversation was cut only for its large trigger.
    was_for_one_turn: bool,
    /// The newest cut that the next turn is not likely to undo.
    lasting: Option<Cut>,
}

impl Cuts {
    pub(super) fn note(&mut self, asker: Asker, batch: &Batch) {
        if batch.format.is_none() {
            return;
        }
        let is_for_one_turn = batch.cut.is_some_and(|cut| cut.is_for_one_turn);
        let follows_such_a_cut = std::mem::replace(&mut self.was_for_one_turn, is_for_one_turn);
        if is_for_one_turn {
            // While large triggers keep coming, what they push out does not come back.
            if follows_such_a_cut {
                self.lasting = batch.cut;
            }
            return;
        }
        let last = LastCut {
            at: batch.at,
            max_chars: batch.max_chars,
            cut: batch.cut,
        };
        let own = self.by_asker.entry(asker.author).or_insert(last);
        for known in [own, self.newest.get_or_insert(last)] {
            if known.at <= last.at {
                *known = last;
            }
        }
        self.lasting = self.newest.and_then(|newest| newest.cut);
    }

    /// The cut of this asker's newest conversation, if that had the same budget.
    pub fn of_asker(&self, asker: Asker, max_chars: usize) -> Option<LastCut> {
        let last = self.by_asker.get(&asker.author).copied();
        last.filter(|last| last.max_chars == max_chars)
    }

    /// What a summary is to stand in for.
    pub fn lasting(&self) -> Option<Cut> {
        self.lasting
    }

    /// Where the newest conversation began, if it was cut.
    pub fn shown_from(&self) -> Option<SortKey> {
        Some(self.newest?.cut?.from.order)
    }

    /// The cut of the newest conversation of any asker, if that had the same budget.
    pub fn newest(&self, max_chars: usize) -> Option<Cut> {
        self.newest.filter(|last| last.max_chars == max_chars)?.cut
    }
}

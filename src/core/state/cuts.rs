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
}

impl Cuts {
    pub(super) fn note(&mut self, asker: Asker, batch: &Batch) {
        if batch.format.is_none() || batch.cut.is_some_and(|cut| cut.is_for_one_turn) {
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
    }

    /// The cut of this asker's newest conversation, if that had the same budget.
    pub fn of_asker(&self, asker: Asker, max_chars: usize) -> Option<LastCut> {
        let last = self.by_asker.get(&asker.author).copied();
        last.filter(|last| last.max_chars == max_chars)
    }

    /// The cut of the newest conversation, whatever its budget.
    pub fn last(&self) -> Option<Cut> {
        self.newest?.cut
    }

    /// Where the newest conversation began, if it was cut.
    pub fn shown_from(&self) -> Option<SortKey> {
        Some(self.last()?.from.order)
    }

    /// The cut of the newest conversation of any asker, if that had the same budget.
    pub fn newest(&self, max_chars: usize) -> Option<Cut> {
        self.newest.filter(|last| last.max_chars == max_chars)?.cut
    }
}

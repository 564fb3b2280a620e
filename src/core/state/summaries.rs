//! Which summary stands for the messages that a budget drops, and which messages it covers.
//!
//! Each summary carries on the one before it. When a message changes, the chain is cut before the
//! summary that first covered it.

use foldhash::HashMap;

use super::{Item, MessageIndex, MessageState, PlacedItem, SessionState};
use crate::core::{InteractionKind, Seq, batch::Batch, entry::SummaryEntry, steps::StepPart};

pub struct StoredSummary {
    pub entry: Seq,
    pub previous: Option<Seq>,
    pub as_of: Seq,
    /// Those that `previous` does not cover.
    pub covers: Vec<MessageIndex>,
    /// A line that it covers is no longer there.
    pub has_lost_a_source: bool,
}

#[derive(Default)]
pub struct Summaries {
    /// Oldest first, withdrawn ones included.
    all: Vec<StoredSummary>,
    /// The numbers of those that hold.
    chain: Vec<usize>,
    /// For each message that the chain covers, the link that first does.
    links: HashMap<MessageIndex, usize>,
    /// Each message by the entry that first held it, in the order of those.
    by_entry: Vec<(Seq, MessageIndex)>,
}

impl Summaries {
    pub fn all(&self) -> &[StoredSummary] {
        &self.all
    }

    /// The newest one that holds.
    pub fn current(&self) -> Option<&StoredSummary> {
        self.chain.last().map(|&number| &self.all[number])
    }

    /// False if the summary with this entry has been withdrawn or erased.
    pub fn holds(&self, entry: Seq) -> bool {
        self.chain
            .iter()
            .any(|&number| self.all[number].entry == entry)
    }

    pub(super) fn note_message(&mut self, entry: Seq, message: MessageIndex) {
        self.by_entry.push((entry, message));
    }

    pub(super) fn withdraw_for(&mut self, changed: MessageIndex) {
        let Some(&link) = self.links.get(&changed) else {
            return;
        };
        for number in self.chain.split_off(link) {
            self.all[number]
                .covers
                .iter()
                .for_each(|message| _ = self.links.remove(message));
        }
    }

    fn first_held_at(&self, entry: Seq) -> Option<MessageIndex> {
        let found = self
            .by_entry
            .binary_search_by_key(&entry, |&(entry, _)| entry);
        Some(self.by_entry[found.ok()?].1)
    }
}

impl SessionState {
    pub fn summaries(&self) -> &Summaries {
        &self.summaries
    }

    /// Whether it carries on the current summary, and no message that it covers has changed since.
    pub fn accepts_summary(&self, summary: &SummaryEntry) -> bool {
        let is_unchanged = |&entry: &Seq| {
            let message = self
                .summaries
                .first_held_at(entry)
                .map(|index| self.at(index));
            message.is_some_and(|message| message.delivery.changed <= summary.as_of)
        };
        summary.previous == self.summaries.current().map(|current| current.entry)
            && summary.covers.iter().all(is_unchanged)
    }

    pub(super) fn note_summary(&mut self, summary: &SummaryEntry) {
        let (holds, entry) = (self.accepts_summary(summary), self.seq());
        let summaries = &mut self.summaries;
        let covers: Vec<MessageIndex> = summary
            .covers
            .iter()
            .filter_map(|&entry| summaries.first_held_at(entry))
            .collect();
        if holds {
            for &message in &covers {
                summaries
                    .links
                    .entry(message)
                    .or_insert(summaries.chain.len());
            }
            summaries.chain.push(summaries.all.len());
        }
        summaries.all.push(StoredSummary {
            entry,
            previous: summary.previous,
            as_of: summary.as_of,
            has_lost_a_source: covers.len() < summary.covers.len(),
            covers,
        });
    }

    /// What a summary may be made of in this item: all that was said, and no step or command.
    fn said_in<'a>(&'a self, item: Item<'a>) -> Vec<&'a MessageState> {
        let mut said = match item {
            Item::Message(message) => vec![message],
            Item::Turns(group) => {
                let parts = self.step_parts(group).into_iter();
                parts
                    .filter(|(_, part)| *part == StepPart::Blocks)
                    .map(|(turn, _)| turn)
                    .collect()
            }
            Item::LeftOut(_) => Vec::new(),
        };
        said.retain(|message| {
            !message.is_deleted() && message.action != Some(InteractionKind::Command)
        });
        said
    }

    pub fn is_summarized(&self, item: Item) -> bool {
        self.said_in(item)
            .iter()
            .all(|message| self.summaries.links.contains_key(&message.index))
    }

    /// What the last committed turn dropped and no summary covers, newest first.
    pub fn unsummarized(&self) -> impl Iterator<Item = &MessageState> {
        static EVERYTHING: std::sync::LazyLock<Batch> = std::sync::LazyLock::new(Batch::default);
        let dropped = self
            .cuts()
            .lasting()
            .into_iter()
            .filter(|cut| cut.drops_any())
            .flat_map(move |cut| {
                let is_dropped = move |placed: &PlacedItem| {
                    !placed.is_root() && !cut.keeps(placed.place, placed.is_other_bot())
                };
                self.items_of(&EVERYTHING).filter(is_dropped)
            });
        let said = dropped.flat_map(|placed| self.said_in(placed.item).into_iter().rev());
        said.filter(|message| !self.summaries.links.contains_key(&message.index))
    }
}

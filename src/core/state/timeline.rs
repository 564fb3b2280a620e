//! The order of messages and recorded turns: in history, and in a model's conversation.

use super::{MessageIndex, MessageState, SessionState, TurnGroup, message::Anchor};
use crate::core::{
    AuthorKind, MessageId, Placement, Role, SortKey,
    batch::{Batch, Place},
};

/// What a budget keeps or gives up as one.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Message(&'a MessageState),
    Turns(&'a TurnGroup),
    /// Another bot's reply that the admission rule left out.
    LeftOut(&'a MessageState),
}

/// An item of a conversation, with its place.
#[derive(Clone, Copy)]
pub struct PlacedItem<'a> {
    pub place: Place,
    pub item: Item<'a>,
}

impl PlacedItem<'_> {
    pub fn is_root(&self) -> bool {
        matches!(self.item, Item::Message(message) if message.placement == Placement::Root)
    }
    pub fn is_other_bot(&self) -> bool {
        matches!(self.item, Item::Message(message) if message.author_kind == Some(AuthorKind::Bot))
    }
}

/// What the entry that closes some recorded turns says of them.
#[derive(Clone, Copy, Default)]
pub(super) struct Closing {
    pub trigger: Option<MessageIndex>,
    /// The message that they stand after: the trigger, or the newest that their batch had.
    pub follows: Option<MessageIndex>,
    pub is_shared: bool,
    /// The running turn that they belong to.
    pub turn: Option<u64>,
}

impl MessageState {
    /// Whether it stands in a conversation by itself, and not among the turns of its commit.
    pub fn stands_alone(&self) -> bool {
        match self.recorded {
            None => true,
            Some(recorded) => {
                self.id.is_some() && self.role == Role::User && !recorded.tool_results
            }
        }
    }
}

impl SessionState {
    /// Every message and turn, oldest first, as `chat.history` gives them.
    pub fn history(&self) -> impl DoubleEndedIterator<Item = &MessageState> {
        let turns_at = |anchor| self.anchored.get(&anchor).into_iter().flatten().copied();
        let placed = self.in_order.iter().flat_map(move |&(_, index)| {
            turns_at(Anchor::Before(index))
                .chain([index])
                .chain(turns_at(Anchor::After(index)))
        });
        // Only a line that someone has added by hand has no commit to give it a place.
        let unplaced = self
            .open_turns
            .iter()
            .copied()
            .filter(|&turn| self.at(turn).id.is_none());
        placed
            .chain(unplaced)
            .map(|index| self.at(index))
            .filter(|message| message.is_shown())
    }

    /// A batch's conversation without its trigger, newest first. The root is among the items.
    ///
    /// Messages beyond its reach are left out. Later turns are not, so that the model has its last
    /// answers in view, unless they were posted later without answering anything.
    pub fn items_of<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = PlacedItem<'a>> {
        let (end, asker) = (batch.end(), self.asker(batch.trigger.as_ref()));
        self.in_order.iter().rev().flat_map(move |&(order, index)| {
            let message = self.at(index);
            let is_earlier = order < end && !batch.is_trigger(message);

            let groups = self.groups.get(&index).into_iter().flatten().rev();
            let turns = groups
                .filter(move |group| is_earlier || !group.has_own_place)
                .map(move |group| PlacedItem {
                    place: Place {
                        order,
                        turn: group.seq,
                    },
                    item: Item::Turns(group),
                });
            let item = if message.is_left_out() {
                Some(Item::LeftOut(message))
            } else {
                (message.is_shown() && message.stands_alone() && self.shows_message(message, asker))
                    .then_some(Item::Message(message))
            };
            let place = Place::of(order);
            turns.chain(
                item.filter(|_| is_earlier)
                    .map(|item| PlacedItem { place, item }),
            )
        })
    }

    /// Whether an item stands after the batch's trigger in its conversation.
    pub fn follows_trigger(&self, placed: PlacedItem, batch: &Batch) -> bool {
        let Some(trigger) = &batch.trigger else {
            return false;
        };
        let is_own = |group| {
            self.trigger_of(group)
                .is_some_and(|trigger| batch.is_trigger(trigger))
        };
        match placed.item {
            Item::Turns(group) if is_own(group) && !self.is_committed(group) => true,
            _ => {
                batch.up_to_now
                    && trigger
                        .order
                        .is_some_and(|order| placed.place > Place::of(order))
            }
        }
    }

    /// How many messages the batch's cut leaves out of its conversation.
    pub fn dropped_by(&self, batch: &Batch) -> usize {
        let Some(cut) = batch.cut else { return 0 };
        let messages_in = |placed: PlacedItem| match placed.item {
            Item::Message(message) => usize::from(batch.knew_of(message)),
            Item::Turns(group) if group.seq <= batch.at => {
                let posts = group
                    .turns
                    .iter()
                    .filter(|&&turn| self.at(turn).id.is_some());
                posts.count().max(1)
            }
            Item::Turns(_) | Item::LeftOut(_) => 0,
        };
        self.items_of(batch)
            .filter(|placed| !placed.is_root() && !cut.keeps(placed.place, placed.is_other_bot()))
            .map(messages_in)
            .sum()
    }

    /// The ids of those of them that were posted, oldest first.
    pub fn dropped_ids(&self, batch: &Batch) -> Vec<MessageId> {
        let Some(cut) = batch.cut else {
            return Vec::new();
        };
        let dropped = self
            .items_of(batch)
            .filter(|placed| !placed.is_root() && !cut.keeps(placed.place, placed.is_other_bot()));
        let messages = dropped.flat_map(|placed| match placed.item {
            Item::Message(message) => vec![message],
            Item::Turns(group) => group
                .turns
                .iter()
                .rev()
                .map(|&turn| self.at(turn))
                .collect(),
            Item::LeftOut(_) => Vec::new(),
        });
        let mut ids: Vec<MessageId> = messages
            .filter(|message| batch.knew_of(message))
            .filter_map(|message| message.id.clone())
            .collect();
        ids.reverse();
        ids
    }

    /// Gives the turns of the commit that has just ended their places.
    pub(super) fn close_turns(&mut self, closing: Closing) {
        let Closing {
            trigger,
            follows,
            is_shared,
            turn,
        } = closing;
        let (earlier_group, earlier_anchor) = turn
            .and_then(|turn| self.running(turn))
            .map_or((None, None), |running| (running.group, running.anchor));
        let turns = std::mem::take(&mut self.open_turns);
        let Some(&first) = turns.first() else { return };
        let first_with_id = turns
            .iter()
            .copied()
            .find(|&turn| self.at(turn).id.is_some());

        // In history, a turn without an id stays with the nearest turn before it that has one.
        let mut anchor = match (earlier_anchor, first_with_id) {
            (Some(anchor), _) => anchor,
            (None, Some(turn)) => Anchor::Before(turn),
            (None, None) => {
                Anchor::After(follows.unwrap_or_else(|| self.add_place(self.at(first).order)))
            }
        };
        for &turn in &turns {
            if self.at(turn).id.is_some() {
                anchor = Anchor::After(turn);
            } else {
                self.messages[turn.get()].anchor = Some(anchor);
                self.anchored.entry(anchor).or_default().push(turn);
            }
        }

        // In a conversation, a person's message that was recorded stands at its own place.
        let runs = turns.split(|&turn| self.at(turn).stands_alone());
        let runs: Vec<&[MessageIndex]> = runs.filter(|run| !run.is_empty()).collect();
        let seq = self.seq();
        let group = |turns: &[MessageIndex]| TurnGroup {
            seq,
            turns: turns.into(),
            has_own_place: false,
            trigger,
            is_shared,
            turn,
        };
        let group = match (earlier_group, follows) {
            _ if runs.is_empty() => earlier_group,
            (Some((follows, number)), _) => {
                self.groups.entry(follows).or_default()[number]
                    .turns
                    .extend(runs.concat());
                earlier_group
            }
            (None, Some(follows)) => Some(self.add_group(follows, group(&runs.concat()))),
            (None, None) => runs
                .into_iter()
                .filter_map(|run| self.add_group_at_own_place(group(run)))
                .last(),
        };
        if let Some(running) = turn.and_then(|turn| self.running.get_mut(&turn)) {
            (running.group, running.anchor) = (group, Some(anchor));
        }
    }

    fn add_group_at_own_place(&mut self, mut group: TurnGroup) -> Option<(MessageIndex, usize)> {
        let first_with_id = group
            .turns
            .iter()
            .copied()
            .find(|&turn| self.at(turn).id.is_some());
        let follows = match (first_with_id, self.at(group.turns[0]).anchor) {
            (Some(turn), _) | (None, Some(Anchor::After(turn))) => turn,
            (None, Some(Anchor::Before(next))) => self.add_place(self.at(next).order.just_before()),
            (None, None) => return None,
        };
        group.has_own_place = first_with_id.is_some();
        Some(self.add_group(follows, group))
    }

    /// It gives where the group can be found again.
    fn add_group(&mut self, follows: MessageIndex, group: TurnGroup) -> (MessageIndex, usize) {
        // Nearly every message has one group at most, and a vector would make room for four.
        let groups = self
            .groups
            .entry(follows)
            .or_insert_with(|| Vec::with_capacity(1));
        groups.push(group);
        (follows, groups.len() - 1)
    }

    /// Adds a place in the thread's order at which no message stands, for turns to follow.
    fn add_place(&mut self, order: SortKey) -> MessageIndex {
        let index = self.push(None, order);
        self.in_order.insert((order, index));
        index
    }
}

//! The order of messages and recorded turns: in history, and in a model's conversation.

use super::{MessageIndex, MessageState, SessionState, TurnGroup, message::Anchor};
use crate::core::{
    AuthorKind, Placement, Role, SortKey,
    batch::{Batch, Place, Trigger},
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

    /// A model's conversation before its trigger, newest first. The root is among the items.
    ///
    /// Later messages are left out. Later turns are not, so that the model has its last answers in
    /// view, unless they were posted later without answering anything.
    pub fn items_before<'a>(
        &'a self,
        trigger: Option<&'a Trigger>,
    ) -> impl Iterator<Item = PlacedItem<'a>> {
        let end = trigger
            .and_then(|trigger| trigger.order)
            .unwrap_or(SortKey::END);
        self.in_order.iter().rev().flat_map(move |&(order, index)| {
            let message = self.at(index);
            let is_trigger =
                trigger.is_some_and(|trigger| message.id.as_ref() == Some(&trigger.id));
            let is_earlier = order < end && !is_trigger;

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
                (message.is_shown() && message.stands_alone()).then_some(Item::Message(message))
            };
            let place = Place::of(order);
            turns.chain(
                item.filter(|_| is_earlier)
                    .map(|item| PlacedItem { place, item }),
            )
        })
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
        self.items_before(batch.trigger.as_ref())
            .filter(|placed| !placed.is_root() && !cut.keeps(placed.place, placed.is_other_bot()))
            .map(messages_in)
            .sum()
    }

    /// Gives the turns of the commit that has just ended their places.
    pub(super) fn close_turns(&mut self, trigger: Option<MessageIndex>, is_shared: bool) {
        let turns = std::mem::take(&mut self.open_turns);
        let Some(&first) = turns.first() else { return };
        let first_with_id = turns
            .iter()
            .copied()
            .find(|&turn| self.at(turn).id.is_some());

        // In history, a turn without an id stays with the nearest turn before it that has one.
        let mut anchor = match first_with_id {
            Some(turn) => Anchor::Before(turn),
            None => Anchor::After(trigger.unwrap_or_else(|| self.add_place(self.at(first).order))),
        };
        for &turn in &turns {
            if self.at(turn).id.is_some() {
                anchor = Anchor::After(turn);
            } else {
                self.messages[turn.0].anchor = Some(anchor);
                self.anchored.entry(anchor).or_default().push(turn);
            }
        }

        // In a conversation, a person's message that was recorded stands at its own place.
        let runs = turns.split(|&turn| self.at(turn).stands_alone());
        let runs: Vec<&[MessageIndex]> = runs.filter(|run| !run.is_empty()).collect();
        let seq = self.seq();
        let group = |turns: Vec<MessageIndex>| TurnGroup {
            seq,
            turns,
            has_own_place: false,
            trigger,
            is_shared,
        };
        match trigger {
            Some(trigger) if !runs.is_empty() => self.add_group(trigger, group(runs.concat())),
            _ => runs
                .into_iter()
                .for_each(|run| self.add_group_at_own_place(group(run.to_vec()))),
        }
    }

    fn add_group_at_own_place(&mut self, mut group: TurnGroup) {
        let first_with_id = group
            .turns
            .iter()
            .copied()
            .find(|&turn| self.at(turn).id.is_some());
        let follows = match (first_with_id, self.at(group.turns[0]).anchor) {
            (Some(turn), _) | (None, Some(Anchor::After(turn))) => turn,
            (None, Some(Anchor::Before(next))) => self.add_place(self.at(next).order.just_before()),
            (None, None) => return,
        };
        group.has_own_place = first_with_id.is_some();
        self.add_group(follows, group);
    }

    fn add_group(&mut self, follows: MessageIndex, group: TurnGroup) {
        self.groups.entry(follows).or_default().push(group);
    }

    /// Adds a place in the thread's order at which no message stands, for turns to follow.
    fn add_place(&mut self, order: SortKey) -> MessageIndex {
        let index = self.push(None, order);
        self.in_order.insert((order, index));
        index
    }
}

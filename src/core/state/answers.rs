//! Which messages are answered. To have been context in someone else's turn is not enough.

use super::{MessageState, SessionState};
use crate::core::{MessageId, Placement, Role, SortKey, batch::Batch, entry::AnsweredBefore};

impl SessionState {
    /// The unanswered messages besides its trigger that a commit of this batch answers, in thread
    /// order. They are those of its asker that it gave, or all that it gave if it has no trigger.
    pub fn covered_by(&self, batch: &Batch) -> Vec<MessageId> {
        let given: Vec<&MessageState> = match batch.format {
            None => self
                .offered(batch)
                .iter()
                .map(|offer| offer.message)
                .collect(),
            Some(_) => {
                let from = batch.cut.map_or(SortKey::START, |cut| cut.from.order);
                let root = self.root().filter(|root| root.order < from);
                root.into_iter()
                    .chain(self.between(from, batch.end()))
                    .collect()
            }
        };
        let asker = self.asker(batch.trigger.as_ref());
        given
            .into_iter()
            .filter(|message| !message.delivery.answered && !message.is_deleted())
            .filter(|message| message.role == Role::User && batch.knew_of(message))
            .filter(|message| batch.reaches(message) && !batch.omits(message))
            .filter(|message| batch.trigger.is_none() || asker.has_asked(message))
            .filter(|message| self.shows_message(message, asker))
            .filter_map(|message| message.id.clone())
            .filter(|id| !self.was_answered_before(id, self.order_of(id)))
            .collect()
    }

    /// Whether a turn has answered the message. `order` is its place, if the caller has it.
    pub fn is_answered(&self, id: &MessageId, order: Option<SortKey>) -> bool {
        self.named(id)
            .is_some_and(|message| message.delivery.answered)
            || order.is_some_and(|order| self.is_seen_through(order))
            || self.was_answered_before(id, order)
    }

    pub(super) fn was_answered_before(&self, id: &MessageId, order: Option<SortKey>) -> bool {
        let is_old = order
            .zip(self.answered_through)
            .is_some_and(|(order, through)| order <= through);
        is_old || self.answered_before.contains(id)
    }

    /// Whether it began with a reset that did not note what had been answered.
    pub fn lacks_earlier_answers(&self) -> bool {
        self.lacks_earlier_answers
    }

    /// What a successor must take for answered. Only the newest messages are told one by one.
    pub fn answered_so_far(&self) -> AnsweredBefore {
        const MOST_IDS: usize = 1000;
        let is_answered = |message: &&MessageState| {
            message.role == Role::User
                && message
                    .id
                    .as_ref()
                    .is_some_and(|id| self.is_answered(id, None))
        };
        let mut answered = self
            .named_between(SortKey::START, SortKey::END)
            .rev()
            .filter(is_answered);
        let newest = answered.by_ref().take(MOST_IDS);
        let mut ids: Vec<MessageId> = newest.filter_map(|message| message.id.clone()).collect();
        let older = answered.next().map(|message| message.order);
        // This session may never have adopted what the one before it answered.
        let inherited = self
            .answered_before
            .iter()
            .filter(|id| self.named(id).is_none());
        ids.extend(inherited.take(MOST_IDS * 10).cloned());
        AnsweredBefore {
            through: older.max(self.seen_through).max(self.answered_through),
            ids,
        }
    }
}

impl super::Asker {
    /// A lead-in's message was written to another conversation.
    pub(super) fn has_asked(self, message: &MessageState) -> bool {
        self.has_written(message) && message.placement != Placement::LeadIn
    }
}

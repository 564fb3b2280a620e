//! What a batch offers. A begin, its commit and `turns.show` all ask here.

use std::collections::HashMap;

use super::{Delivery, MessageIndex, MessageState, SessionState};
use crate::core::{
    Role, Seq,
    batch::{Batch, Change},
};

/// One message of a batch.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub message: &'a MessageState,
    pub change: Change,
    /// It was acknowledged already, and only `resend` brings it back.
    pub is_repeat: bool,
}

impl SessionState {
    /// The messages that the batch held at its entry `at`, before any budget, in thread order.
    pub fn offered(&self, batch: &Batch) -> Vec<Offer<'_>> {
        let earlier = self.deliveries_changed_since(batch.at);
        let candidates: Vec<MessageIndex> = if batch.resend {
            self.by_id.values().copied().collect()
        } else {
            let settled_since = earlier.keys().filter(|index| !self.pending.contains(index));
            self.pending.iter().chain(settled_since).copied().collect()
        };

        let asker = self.asker(batch.trigger.as_ref());
        let offer = |index: MessageIndex| {
            let message = self.at(index);
            if message.since? > batch.at
                || !batch.reaches(message)
                || !self.shows_message(message, asker)
            {
                return None;
            }
            let delivery = earlier.get(&index).unwrap_or(&message.delivery);
            match delivery.news(message.role) {
                Some(change) => Some(Offer {
                    message,
                    change,
                    is_repeat: false,
                }),
                None if batch.resend && !delivery.direct && !delivery.deleted => Some(Offer {
                    message,
                    change: Change::New,
                    is_repeat: true,
                }),
                None => None,
            }
        };
        let mut offers: Vec<Offer> = candidates.into_iter().filter_map(offer).collect();
        offers.sort_unstable_by_key(|offer| (offer.message.order, offer.message.index));
        offers
    }

    /// Whether a turn that has this batch has missed something: another's message, an edit, a
    /// deletion, or the result of a pending call.
    pub fn has_news_for(&self, batch: &Batch) -> bool {
        let asker = self.asker(batch.trigger.as_ref());
        let is_news = |message: &MessageState| {
            let has_changed = message.delivery.changed > batch.at;
            match batch.knew_of(message) {
                _ if batch.is_trigger(message) => self.change_since(message, batch.at).is_some(),
                true if batch.reaches(message) => has_changed,
                _ => {
                    !message.is_deleted()
                        && message
                            .id
                            .as_ref()
                            .is_some_and(|id| !batch.exclude.contains(id))
                }
            }
        };
        let changed = self.deliveries_changed_since(batch.at).into_keys();
        let changed = changed
            .map(|index| self.at(index))
            .filter(|message| message.delivery.changed > batch.at);
        let mut others = changed
            .chain(self.pending.iter().map(|&index| self.at(index)))
            .filter(|message| message.role == Role::User && self.shows_message(message, asker));
        others.any(is_news) || self.has_settled_call_since(batch.at)
    }

    /// What its author has done to a message since this entry.
    pub fn change_since(&self, message: &MessageState, entry: Seq) -> Option<Change> {
        let has_changed = message.delivery.changed > entry;
        // A message that no read had met yet was known from the bot's event.
        let was_stored = message.since.is_some_and(|since| since <= entry);
        match message.is_deleted() {
            true => has_changed.then_some(Change::Deleted),
            false => {
                (has_changed && (was_stored || message.was_edited())).then_some(Change::Edited)
            }
        }
    }

    /// The deliveries as they stood at an entry, for the messages whose delivery has changed since.
    fn deliveries_changed_since(&self, seq: Seq) -> HashMap<MessageIndex, Delivery> {
        let newest_first = self.undo.iter().rev().take_while(|undo| undo.seq > seq);
        // An older change comes later here, and so replaces a newer one.
        newest_first
            .map(|undo| (undo.message, undo.before))
            .collect()
    }
}

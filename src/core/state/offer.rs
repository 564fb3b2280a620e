//! What a batch offers. A begin, its commit and `turns.show` all ask here.

use std::collections::HashMap;

use super::{Delivery, MessageIndex, MessageState, SessionState};
use crate::core::{
    Seq,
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

        let offer = |index: MessageIndex| {
            let message = self.at(index);
            if message.since? > batch.at || !batch.covers(message) {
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

    /// The deliveries as they stood at an entry, for the messages whose delivery has changed since.
    fn deliveries_changed_since(&self, seq: Seq) -> HashMap<MessageIndex, Delivery> {
        let newest_first = self.undo.iter().rev().take_while(|undo| undo.seq > seq);
        // An older change comes later here, and so replaces a newer one.
        newest_first
            .map(|undo| (undo.message, undo.before))
            .collect()
    }
}

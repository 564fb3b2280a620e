//! What events have said, kept in memory in case a turn cannot read its thread. None of it is
//! written down unless a turn needs it.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::{
    clock,
    core::{MessageId, ThreadRef, time::Millis},
    platforms::{Announcement, Happening},
    recent::Recent,
};

/// Past these, the conversation that has been quiet for longest goes first.
const MOST_CONVERSATIONS: usize = 20_000;
const MOST_BYTES: usize = 32 << 20;
/// Past these, a conversation's oldest message goes, but never its first.
const MOST_MESSAGES_EACH: usize = 1000;
const MOST_BYTES_EACH: usize = 2 << 20;
/// A larger event is not kept. No platform sends one.
const LARGEST_EVENT: usize = 256 << 10;
/// What a message takes beside its events.
const OVERHEAD_BYTES: usize = 128;
const KEPT_FOR: Millis = 86_400_000;

pub struct Unconfirmed(Mutex<Recent<ThreadRef, AnnouncedMessages>>);

/// In the order in which they were first named.
#[derive(Default)]
struct AnnouncedMessages {
    messages: VecDeque<AnnouncedMessage>,
    bytes: usize,
}

/// The events are JSON in the platform's own words. They are read only when a turn needs them, so
/// that its rules and names apply.
#[derive(Clone)]
pub struct AnnouncedMessage {
    pub id: MessageId,
    pub heard_at: Millis,
    pub posted: Option<Arc<str>>,
    pub edited: Option<Arc<str>>,
    pub is_deleted: bool,
}

impl AnnouncedMessage {
    fn bytes(&self) -> usize {
        OVERHEAD_BYTES
            + self
                .posted
                .iter()
                .chain(&self.edited)
                .map(|event| event.len())
                .sum::<usize>()
    }

    fn take_in(&mut self, happening: Happening) {
        let json = |event: serde_json::Value| {
            Some(Arc::<str>::from(event.to_string())).filter(|json| json.len() <= LARGEST_EVENT)
        };
        match happening {
            // Events come late and twice, so none undoes a deletion, and a repeat is no news.
            _ if self.is_deleted => return,
            Happening::Posted(_) if self.posted.is_some() => return,
            Happening::Posted(event) => self.posted = json(event),
            Happening::Edited(event) => self.edited = json(event),
            Happening::Deleted => (self.posted, self.edited, self.is_deleted) = (None, None, true),
        }
        self.heard_at = clock::now();
    }
}

impl AnnouncedMessages {
    fn note(&mut self, id: MessageId, happening: Happening) {
        let index = self
            .messages
            .iter()
            .rposition(|known| known.id == id)
            .unwrap_or_else(|| {
                self.messages.push_back(AnnouncedMessage {
                    id,
                    heard_at: 0,
                    posted: None,
                    edited: None,
                    is_deleted: false,
                });
                self.bytes += OVERHEAD_BYTES;
                self.messages.len() - 1
            });
        let message = &mut self.messages[index];
        self.bytes -= message.bytes();
        message.take_in(happening);
        self.bytes += message.bytes();
        // The first is likely to be the root.
        while (self.messages.len() > MOST_MESSAGES_EACH || self.bytes > MOST_BYTES_EACH)
            && let Some(dropped) = self.messages.remove(1)
        {
            self.bytes -= dropped.bytes();
        }
    }
}

impl Default for Unconfirmed {
    fn default() -> Self {
        Self(Mutex::new(Recent::new(MOST_CONVERSATIONS, MOST_BYTES)))
    }
}

impl Unconfirmed {
    pub fn note(&self, announcements: Vec<Announcement>) {
        let mut all = self.0.lock();
        for Announcement {
            thread,
            id,
            happening,
        } in announcements
        {
            let mut announced = all.take(&thread).unwrap_or_default();
            announced.note(id, happening);
            let bytes = announced.bytes;
            all.put(thread, announced, bytes);
        }
    }

    pub fn of(&self, thread: &ThreadRef) -> Vec<AnnouncedMessage> {
        let (mut all, oldest) = (self.0.lock(), clock::now() - KEPT_FOR);
        let messages = all
            .get(thread)
            .into_iter()
            .flat_map(|announced| &announced.messages);
        messages
            .filter(|message| message.heard_at >= oldest)
            .cloned()
            .collect()
    }

    /// Forgets the events from before this time, at which a complete read began.
    pub fn discard_before(&self, thread: &ThreadRef, time: Millis) {
        let mut all = self.0.lock();
        let Some(mut announced) = all.take(thread) else {
            return;
        };
        announced
            .messages
            .retain(|message| message.heard_at >= time);
        announced.bytes = announced.messages.iter().map(AnnouncedMessage::bytes).sum();
        if let bytes @ 1.. = announced.bytes {
            all.put(thread.clone(), announced, bytes);
        }
    }

    pub fn forget(&self, is_doomed: impl Fn(&ThreadRef) -> bool) {
        self.0.lock().retain(|thread| !is_doomed(thread));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thread(number: usize) -> ThreadRef {
        ThreadRef::new("fake", "default", &number.to_string())
    }

    fn post(unconfirmed: &Unconfirmed, in_thread: usize, id: usize, bytes: usize) {
        let happening = Happening::Posted("x".repeat(bytes).into());
        unconfirmed.note(vec![Announcement {
            thread: thread(in_thread),
            id: MessageId::new(&id.to_string()),
            happening,
        }]);
    }

    fn bytes_in(unconfirmed: &Unconfirmed, threads: usize) -> usize {
        (0..threads)
            .flat_map(|number| unconfirmed.of(&thread(number)))
            .map(|message| message.bytes())
            .sum()
    }

    #[test]
    fn a_flood_stays_within_the_bounds_and_one_threads_flood_spares_the_others() {
        let unconfirmed = Unconfirmed::default();
        post(&unconfirmed, 1, 0, 100);
        (0..3000).for_each(|id| post(&unconfirmed, 0, id, 10));
        let kept = unconfirmed.of(&thread(0));
        assert_eq!(
            (kept.len(), kept[0].id.as_str(), kept[999].id.as_str()),
            (1000, "0", "2999")
        );
        (3000..3100).for_each(|id| post(&unconfirmed, 0, id, 50_000));
        assert!(bytes_in(&unconfirmed, 1) <= MOST_BYTES_EACH);
        assert_eq!(unconfirmed.of(&thread(1)).len(), 1);

        (0..30_000).for_each(|number| post(&unconfirmed, number, 0, 1200 + number % 2 * 1200));
        assert!(
            (MOST_BYTES / 2..=MOST_BYTES + MOST_CONVERSATIONS)
                .contains(&bytes_in(&unconfirmed, 30_000))
        );
        assert_eq!(unconfirmed.of(&thread(29_999)).len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_is_kept_for_a_day() {
        let unconfirmed = Unconfirmed::default();
        post(&unconfirmed, 0, 0, 10);
        for (hours, kept) in [(23, 1), (2, 0)] {
            tokio::time::advance(std::time::Duration::from_hours(hours)).await;
            assert_eq!(unconfirmed.of(&thread(0)).len(), kept);
        }
    }
}

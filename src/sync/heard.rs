//! The messages that calls and events have lately named. They tell a running turn when a read is
//! worth its request, and a settling call that its asker is still writing.

use std::{
    collections::{HashMap, VecDeque},
    num::NonZeroUsize,
};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Syncer;
use crate::core::{MessageId, SessionKey, ThreadRef, state::SessionState};

const MOST_THREADS: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
const MOST_IN_A_THREAD: usize = 32;

pub struct Heard(Mutex<LruCache<ThreadRef, HeardInThread>>);

#[derive(Default)]
struct HeardInThread {
    /// Oldest first.
    messages: VecDeque<HeardMessage>,
    /// When each session's last whole read for a turn began.
    read_at: HashMap<SessionKey, Instant>,
}

struct HeardMessage {
    id: MessageId,
    /// A hash of its author's id.
    author: Option<u64>,
    at: Instant,
}

impl Default for Heard {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MOST_THREADS)))
    }
}

impl Heard {
    /// Notes a message. If it is named again, it keeps the time at which it was first named.
    pub fn note(&self, thread: &ThreadRef, id: &MessageId, author: Option<u64>) {
        let mut threads = self.0.lock();
        let messages = &mut threads
            .get_or_insert_mut(thread.clone(), HeardInThread::default)
            .messages;
        if let Some(known) = messages.iter_mut().find(|known| known.id == *id) {
            known.author = known.author.or(author);
            return;
        }
        if messages.len() == MOST_IN_A_THREAD {
            messages.pop_front();
        }
        messages.push_back(HeardMessage {
            id: id.clone(),
            author,
            at: Instant::now(),
        });
    }

    pub fn note_read(&self, thread: &ThreadRef, key: &SessionKey, began_at: Instant) {
        if let Some(heard) = self.0.lock().peek_mut(thread) {
            heard.read_at.insert(key.clone(), began_at);
        }
    }

    /// When a message of this author was last named.
    pub fn last_from(&self, thread: &ThreadRef, author: u64) -> Option<Instant> {
        let threads = self.0.lock();
        let messages = &threads.peek(thread)?.messages;
        Some(
            messages
                .iter()
                .rfind(|known| known.author == Some(author))?
                .at,
        )
    }

    fn has_unread(&self, thread: &ThreadRef, key: &SessionKey, state: &SessionState) -> bool {
        self.0.lock().peek(thread).is_some_and(|heard| {
            let read_at = heard.read_at.get(key).copied();
            let mut later = heard
                .messages
                .iter()
                .filter(|known| Some(known.at) > read_at);
            later.any(|known| state.stored(&known.id).is_none())
        })
    }
}

impl Syncer {
    /// Whether a call or an event has named a message or a change that the session has not read. It
    /// blocks.
    pub fn has_unread(&self, session: &crate::transcript::Session) -> bool {
        let header = session.header();
        self.heard
            .has_unread(&header.thread, &header.session_key, session.state())
            || self.cache.session(&header.id).hint.is_some()
    }
}

//! A small notation for threads and transcripts in the core's tests.

use std::sync::LazyLock;

use super::{
    Content, ContentBlock, MessageId, Position, Post, Role, Sender, SessionKey, SortKey, ThreadRef,
    admit::{Admission, Rules},
    commit::{self, CommitRequest, GivenId, NewTurn},
    entry::{Entry, Header},
    erasure::Erasures,
    merge::{FetchStart, FileState, Merger, text_hash},
    state::{Line, SessionState},
    time::Millis,
};

static THREAD: LazyLock<ThreadRef> = LazyLock::new(|| ThreadRef::new("test", "default", "thread"));
static ADMISSION: LazyLock<Admission> = LazyLock::new(Admission::default);

static ERASURES: LazyLock<Erasures> = LazyLock::new(Erasures::default);

pub fn rules() -> Rules<'static> {
    Rules {
        admission: &ADMISSION,
        erasures: &ERASURES,
        thread: &THREAD,
        after: None,
        own_posts: false,
    }
}

/// The id of the message at this place.
pub fn given(order: u64) -> GivenId {
    let position = Position {
        order: SortKey(order),
        time: order as Millis,
    };
    GivenId {
        id: MessageId::new(&format!("m{order}")),
        position: Some(position),
    }
}

fn post(order: u64, text: &str, sender: Sender) -> Post {
    let GivenId { id, position } = given(order);
    Post {
        sender,
        text: text.into(),
        source: text_hash(text),
        ..Post::blank(id, position.unwrap())
    }
}

pub fn person(order: u64, text: &str) -> Post {
    post(
        order,
        text,
        Sender {
            user: Some("ines".into()),
            ..Sender::default()
        },
    )
}

pub fn other_bot(order: u64, text: &str) -> Post {
    post(
        order,
        text,
        Sender {
            bot: Some("ci".into()),
            marked_bot: true,
            ..Sender::default()
        },
    )
}

pub fn ours(order: u64, text: &str) -> Post {
    post(
        order,
        text,
        Sender {
            ours: true,
            marked_bot: true,
            ..Sender::default()
        },
    )
}

/// A transcript in memory.
pub struct MemoryTranscript {
    pub state: SessionState,
}

impl MemoryTranscript {
    pub fn new() -> Self {
        let header = Header::new(
            "id".into(),
            SessionKey::default_for(&THREAD),
            THREAD.clone(),
            0,
        );
        Self {
            state: SessionState::new(&header, Line::default()),
        }
    }

    pub fn append(&mut self, entries: impl IntoIterator<Item = Entry<Content>>) {
        for entry in entries {
            let id = Some(self.state.seq().0.to_string());
            self.state.apply(
                Line {
                    id,
                    ..Line::default()
                },
                &entry,
            );
        }
    }

    pub fn merge(&self, start: FetchStart, posts: &[Post]) -> Vec<Entry> {
        let file_state = &|_: &_| FileState::Wanted;
        Merger {
            rules: rules(),
            state: &self.state,
            start,
            file_state,
        }
        .merge(posts)
        .entries
    }

    /// Merges a fetch that began at `time`, and gives the number of entries that it added.
    pub fn fetch_at(&mut self, time: Millis, posts: &[Post]) -> usize {
        let entries = self.merge(
            FetchStart {
                time,
                seq: self.state.seq(),
            },
            posts,
        );
        let count = entries.len();
        self.append(entries);
        count
    }

    /// Commits turns, each with the place of its id if it has one.
    pub fn record(&mut self, turns: &[(Role, &str, Option<u64>)]) {
        let turn = |&(role, text, order): &(Role, &str, Option<u64>)| NewTurn {
            role,
            content: vec![ContentBlock::of_text(text)],
            native: None,
            id: order.map(given),
        };
        let request = CommitRequest {
            kind: super::entry::CommitKind::Final,
            stage: None,
            thread: THREAD.clone(),
            batch: None,
            batch_is_intact: false,
            turns: turns.iter().map(turn).collect(),
            seen: Vec::new(),
            seen_through: None,
            receipts: Vec::new(),
            share: false,
            meta: None,
            now: 0,
            order_now: None,
        };
        self.append(commit::plan(&self.state, request).entries);
    }
}

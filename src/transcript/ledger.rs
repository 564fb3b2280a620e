//! What an active transcript holds and what the bot knows of it, without any of the text.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, btree_map};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Commit, Note, RevisionKind, Span, StoredFile,
    entry::{Head, OriginHead, RevisionHead},
};
use crate::model::{MessageId, time::Millis};

/// A point in a transcript's life. It is valid for as long as the transcript only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub lines: u32,
    /// A hash over all those lines.
    pub chain: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Knowledge {
    #[default]
    Unseen,
    /// The bot saw it before its latest change.
    Outdated,
    Current,
}

/// One platform message in a transcript.
#[derive(Clone, Debug, Default)]
pub struct Held {
    /// Its adopted line, else its recorded one.
    pub line: Span,
    pub revision: Option<Span>,
    /// The transcript's length in lines when it first held the message.
    pub since: u32,
    /// The same for the author's latest change, else `since`.
    pub changed: u32,
    /// The same for when the bot first knew of it.
    pub known_since: u32,
    pub source: Option<u64>,
    pub text: u64,
    pub edited_at: Option<Millis>,
    pub fetched_at: Millis,
    pub gaps: u16,
    pub knowledge: Knowledge,
    pub recorded: bool,
    /// It has the role `assistant`.
    pub ours: bool,
    pub deleted: bool,
    pub rewritten: bool,
    pub mentions_bot: bool,
}

impl Held {
    /// Whether the author can still change what the transcript says. Assistant turns are final.
    pub fn is_revisable(&self) -> bool {
        !(self.recorded && self.ours)
    }

    /// Whether the bot has yet to hear something about it.
    pub fn is_pending(&self) -> bool {
        match self.knowledge {
            Knowledge::Unseen => !self.deleted,
            Knowledge::Outdated => true,
            Knowledge::Current => false,
        }
    }
}

/// A line, reduced to what the ledger needs.
pub struct Fact {
    span: Span,
    hash: u64,
    id: Option<String>,
    time: Millis,
    note: Note,
    what: What,
}

enum What {
    Message { origin: OriginHead, ours: bool },
    Revision(RevisionHead),
    Commit(Commit),
    Other,
    Unreadable,
}

impl Fact {
    pub fn read(line: &[u8], span: Span) -> Self {
        let hash = xxh3_64_with_seed(line, 0);
        let Some(head) = Head::parse(line) else {
            return Self {
                span,
                hash,
                id: None,
                time: 0,
                note: Note::default(),
                what: What::Unreadable,
            };
        };
        let ours = head
            .message
            .as_ref()
            .is_some_and(|message| message.role == "assistant");
        let what = (head.origin().map(|origin| What::Message { origin, ours }))
            .or_else(|| head.revision().map(What::Revision))
            .or_else(|| head.commit().map(What::Commit))
            .unwrap_or(What::Other);
        let id = head.entry_id().filter(|_| head.kind != "session");
        Self {
            span,
            hash,
            id,
            time: head.time().unwrap_or(0),
            note: head.note(),
            what,
        }
    }

    pub fn is_readable(&self) -> bool {
        !matches!(self.what, What::Unreadable)
    }

    pub fn awaits_commit(&self) -> bool {
        self.note.in_commit
    }

    pub fn span(&self) -> Span {
        self.span
    }
}

#[derive(Default)]
pub struct Ledger {
    held: BTreeMap<MessageId, Held>,
    /// Held messages that the bot does not know in their current state. It keeps a turn's cost flat.
    unsettled: BTreeSet<MessageId>,
    /// Messages that the bot got by itself, whether or not they are held yet.
    direct: HashSet<MessageId>,
    seen_through: Option<MessageId>,
    receipts: HashSet<u64>,
    files: HashMap<String, StoredFile>,
    chain: Vec<u64>,
    tip: Option<String>,
    has_commit: bool,
    active_at: Millis,
    our_latest: Option<MessageId>,
}

impl Ledger {
    pub fn held(&self, id: MessageId) -> Option<&Held> {
        self.held.get(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = (MessageId, &Held)> {
        self.held.iter().map(|(id, held)| (*id, held))
    }

    /// The messages that the bot does not know in their current state, in thread order.
    pub fn unsettled(&self) -> impl Iterator<Item = (MessageId, &Held)> {
        self.unsettled
            .iter()
            .filter_map(|id| Some((*id, self.held.get(id)?)))
    }

    /// Whether the bot got this message by itself, not from a batch.
    pub fn is_direct(&self, id: MessageId) -> bool {
        self.direct.contains(&id) || Some(id) <= self.seen_through
    }

    pub fn is_acknowledged(&self, id: MessageId) -> bool {
        self.is_direct(id)
            || self
                .held(id)
                .is_some_and(|held| held.knowledge != Knowledge::Unseen)
    }

    pub fn seen_through(&self) -> Option<MessageId> {
        self.seen_through
    }

    pub fn has_receipt(&self, receipt: u64) -> bool {
        self.receipts.contains(&receipt)
    }

    pub fn has_commit(&self) -> bool {
        self.has_commit
    }

    pub fn stored_file(&self, file_id: &str) -> Option<&StoredFile> {
        self.files.get(file_id)
    }

    /// The time of the newest message or commit.
    pub fn active_at(&self) -> Millis {
        self.active_at
    }

    /// The newest post of our bot that the transcript knows by id.
    pub fn our_latest(&self) -> Option<MessageId> {
        self.our_latest
    }

    pub fn tip(&self) -> Option<&str> {
        self.tip.as_deref()
    }

    pub fn position(&self) -> Position {
        Position {
            lines: self.chain.len() as u32,
            chain: self.chain.last().copied().unwrap_or(0),
        }
    }

    /// Whether the transcript is still what it was at `position`, perhaps with more lines.
    pub fn extends(&self, position: Position) -> bool {
        position
            .lines
            .checked_sub(1)
            .is_none_or(|last| self.chain.get(last as usize) == Some(&position.chain))
    }

    pub(super) fn apply(&mut self, fact: Fact) {
        self.chain.push(xxh3_64_with_seed(
            &fact.hash.to_le_bytes(),
            self.position().chain,
        ));
        self.tip = fact.id.or(self.tip.take());
        if matches!(fact.what, What::Message { .. } | What::Commit(_)) {
            self.active_at = self.active_at.max(fact.time);
        }
        match fact.what {
            What::Message { origin, ours } => self.hold(&origin, ours, fact.span, fact.note),
            What::Revision(revision) => self.revise(&revision, fact.span, fact.note),
            What::Commit(commit) => self.acknowledge(commit),
            What::Other | What::Unreadable => {}
        }
    }

    fn hold(&mut self, origin: &OriginHead, ours: bool, line: Span, note: Note) {
        let (id, now, text) = (origin.message_id, self.position().lines, note.text);
        if let btree_map::Entry::Vacant(place) = self.held.entry(id) {
            place.insert(Held {
                line,
                since: now,
                changed: now,
                ours,
                ..Held::default()
            });
            self.take_note(id, note);
            self.learn(
                id,
                if self.is_direct(id) {
                    Knowledge::Current
                } else {
                    Knowledge::Unseen
                },
            );
        }
        if let Some(held) = self.held.get_mut(&id).filter(|_| !origin.adopted) {
            (held.recorded, held.ours) = (true, ours);
            // The bot may have recorded the text from before an edit that the adoption already had.
            if held.edited_at.is_some() && !held.rewritten {
                (held.source, held.text) = (None, text);
            }
            self.direct.insert(id);
            self.learn(id, Knowledge::Current);
        }
        if ours {
            self.our_latest = self.our_latest.max(Some(id));
        }
    }

    fn revise(&mut self, revision: &RevisionHead, line: Span, note: Note) {
        let (id, now) = (revision.message_id, self.position().lines);
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        (held.revision, held.rewritten) = (Some(line), revision.rewritten);
        held.deleted = revision.kind == RevisionKind::Deleted;
        if revision.kind != RevisionKind::Completed {
            held.changed = now;
            // The bot makes the changes to its own root, so it need not hear of them.
            if held.knowledge == Knowledge::Current && !held.ours {
                self.learn(id, Knowledge::Outdated);
            }
        }
        match self.held.get_mut(&id) {
            // The hashes stay, to tell whether a message that reappears has also changed.
            Some(held) if held.deleted => held.fetched_at = note.fetched_at,
            _ => self.take_note(id, note),
        }
    }

    fn take_note(&mut self, id: MessageId, note: Note) {
        if let Some(held) = self.held.get_mut(&id) {
            (held.source, held.text, held.edited_at) = (note.source, note.text, note.edited_at);
            (held.fetched_at, held.gaps, held.mentions_bot) =
                (note.fetched_at, note.gaps, note.mentions_bot);
        }
        self.files.extend(note.files);
    }

    fn acknowledge(&mut self, commit: Commit) {
        self.has_commit = true;
        self.receipts.extend(commit.receipts);
        self.direct.extend(&commit.seen);
        self.seen_through = self.seen_through.max(commit.seen_through);
        let through: Vec<MessageId> = self
            .unsettled
            .iter()
            .copied()
            .take_while(|&id| Some(id) <= commit.seen_through)
            .collect();
        for id in commit.carried.into_iter().chain(commit.seen).chain(through) {
            self.learn(id, Knowledge::Current);
        }
        for id in commit.outdated {
            self.learn(id, Knowledge::Outdated);
        }
    }

    fn learn(&mut self, id: MessageId, knowledge: Knowledge) {
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        if held.knowledge == Knowledge::Unseen {
            held.known_since = self.chain.len() as u32;
        }
        held.knowledge = knowledge;
        if knowledge == Knowledge::Current {
            self.unsettled.remove(&id);
        } else {
            self.unsettled.insert(id);
        }
    }

    #[cfg(any(test, fuzzing))]
    pub fn of_lines(bytes: &[u8]) -> Self {
        let mut ledger = Self::default();
        bytes
            .split(|&byte| byte == b'\n')
            .for_each(|line| ledger.apply(Fact::read(line, Span::default())));
        ledger
    }

    /// The ledger of a transcript that holds these entries.
    #[cfg(test)]
    pub fn of(entries: &[super::Entry]) -> Self {
        Self::of_lines(
            super::entry::encode(entries, None, 0)
                .unwrap()
                .trim_ascii_end(),
        )
    }
}

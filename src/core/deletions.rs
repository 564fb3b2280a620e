//! Which stored messages a reading proves to be gone.

use super::{
    MessageId, Placement, Position, Role, SortKey,
    entry::{Entry, LeftOut, Meta, Progress, Revision, RevisionKind},
    merge::FetchStart,
    state::{MessageState, SessionState},
};

/// A stretch of which the platform has listed every message that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exhaustive {
    pub from: SortKey,
    pub through: SortKey,
    /// The root would have been seen too. Some platforms keep it outside the listing.
    pub includes_root: bool,
    /// A recorded user turn in this stretch should be in the listing, even if no read has shown it
    /// yet. That does not hold in a channel, where its id may be of a reply in one of the threads.
    pub includes_unsighted: bool,
}

impl Exhaustive {
    fn would_list(&self, message: &MessageState) -> bool {
        message.is_placed
            && message.is_posted()
            && match message.placement {
                Placement::Root => self.includes_root,
                _ if message.is_unconfirmed
                    && message.recorded.is_none()
                    && !message.is_sighted =>
                {
                    true
                }
                Placement::LeadIn => false,
                Placement::TopLevel | Placement::Reply => {
                    message.is_sighted
                        || message.is_left_out()
                        || (self.includes_unsighted && message.role == Role::User)
                }
            }
    }
}

/// One reading of a stretch, to be compared with a transcript.
pub struct Comparison<'a, S> {
    pub state: &'a SessionState,
    pub stretch: &'a Exhaustive,
    pub start: FetchStart,
    pub was_seen: S,
}

impl<'a, S: Fn(SortKey) -> bool> Comparison<'a, S> {
    /// The messages that the transcript had before the reading began, and that it did not see.
    fn lacking(&self) -> impl Iterator<Item = &'a MessageState> {
        let known_since = |message: &MessageState| message.since.or(message.left_out);
        self.state
            .named_between(self.stretch.from, self.stretch.through)
            .filter(move |message| {
                known_since(message).is_some_and(|since| since <= self.start.seq)
            })
            .filter(|message| !message.is_gone() && !self.start.is_outdated_for(message))
            .filter(|message| !message.is_placed || !(self.was_seen)(message.order))
    }

    /// The messages that the reading lacks, although the platform would have listed them.
    pub fn missing(&self) -> impl Iterator<Item = &'a MessageId> {
        let listable = self
            .lacking()
            .filter(|message| self.stretch.would_list(message));
        listable.filter_map(|message| message.id.as_ref())
    }

    /// The recorded answers that no read has ever listed. Such an answer may be ephemeral, or stand
    /// in a thread. It is worth asking the platform for only with `ownPosts`, by which the bot
    /// vouches that it was a real post.
    pub fn unlisted_answers(&self) -> impl Iterator<Item = &'a MessageId> {
        self.lacking()
            .filter(|message| self.state.own_posts() && message.is_recorded_answer())
            .filter(|message| !message.is_sighted && !message.was_looked_up)
            .filter_map(|message| message.id.as_ref())
    }

    pub fn deletions(&self) -> Vec<Entry> {
        deletions(self.state, self.missing(), self.start)
    }
}

/// The entries with which a transcript learns that these messages are gone, wherever it has them.
pub fn deletions<'a>(
    state: &SessionState,
    ids: impl IntoIterator<Item = &'a MessageId>,
    start: FetchStart,
) -> Vec<Entry> {
    let (mut entries, mut gone) = (Vec::new(), Vec::new());
    for id in ids {
        match state.named(id) {
            Some(message)
                if message.is_gone() || message.is_erased || start.is_outdated_for(message) => {}
            Some(message) if message.is_stored() => entries.extend(deletion(message, start)),
            Some(reply) if reply.is_left_out() => {
                entries.extend(end_of_note(reply));
                gone.push(id.clone());
            }
            Some(_) => gone.push(id.clone()),
            None => gone.extend(state.is_quoted(id).then(|| id.clone())),
        }
    }
    entries.extend(
        Progress {
            gone,
            ..Progress::default()
        }
        .into_entry(),
    );
    entries
}

/// The entry that takes back the note of another bot's reply, once that reply is deleted.
fn end_of_note(reply: &MessageState) -> Option<Entry> {
    Some(Entry::LeftOut(LeftOut {
        message_id: reply.id.clone()?,
        position: Position {
            order: reply.order,
            time: reply.time,
        },
        author: None,
    }))
}

/// The deletions for a thread that the platform says is gone.
pub fn deletions_of_thread(state: &SessionState, start: FetchStart) -> Vec<Entry> {
    let everything = Exhaustive {
        from: state.root().map_or(SortKey::START, |root| root.order),
        through: SortKey::END,
        includes_root: true,
        // A session that has never read its thread may just have a wrong name for it.
        includes_unsighted: state
            .between(SortKey::START, SortKey::END)
            .any(|message| message.is_sighted),
    };
    let nothing_seen = Comparison {
        state,
        stretch: &everything,
        start,
        was_seen: |_| false,
    };
    nothing_seen.deletions()
}

/// The revision that deletes a message. None for a turn without an id, which cannot be deleted.
pub fn deletion(message: &MessageState, start: FetchStart) -> Option<Entry> {
    let revision = Revision {
        message_id: message.id.clone()?,
        kind: RevisionKind::Deleted,
        rewritten: message.rewritten,
        author: None,
        reply_to: None,
        content: Vec::new(),
    };
    Some(Entry::Revision {
        revision,
        meta: Meta {
            fetched_at: start.time,
            ..Meta::default()
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::{MemoryTranscript, ours, person};

    fn found(transcript: &MemoryTranscript, seq: crate::core::Seq) -> usize {
        let all = Exhaustive {
            from: SortKey::START,
            through: SortKey::END,
            includes_root: true,
            includes_unsighted: true,
        };
        let nothing_seen = Comparison {
            state: &transcript.state,
            stretch: &all,
            start: FetchStart { time: 5, seq },
            was_seen: |_| false,
        };
        nothing_seen.deletions().len()
    }

    #[test]
    fn only_a_message_stored_before_the_walk_began_is_taken_for_deleted() {
        let mut transcript = MemoryTranscript::new();
        let before = transcript.state.seq();
        transcript.fetch_at(10, &[person(1, "first")]);
        assert_eq!(
            [
                found(&transcript, before),
                found(&transcript, transcript.state.seq())
            ],
            [0, 1]
        );
    }

    #[test]
    fn a_recorded_answer_is_taken_for_deleted_only_after_it_was_listed() {
        let mut transcript = MemoryTranscript::new();
        transcript.record(&[(Role::Assistant, "done", Some(1))]);
        assert_eq!(found(&transcript, transcript.state.seq()), 0);
        transcript.fetch_at(10, &[ours(1, "done")]);
        assert_eq!(found(&transcript, transcript.state.seq()), 1);
    }
}

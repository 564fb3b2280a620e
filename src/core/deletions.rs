//! Which stored messages a reading proves to be gone.

use super::{
    Placement, Position, Role, SortKey,
    entry::{Entry, LeftOut, Meta, Revision, RevisionKind},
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
    /// Any user turn that was recorded with a place in this stretch belongs in the listing. In a
    /// channel that is not so, since its id may be of a reply in one of the channel's threads.
    pub includes_unsighted: bool,
}

/// The deletions of messages that were stored before the reading began, and that it did not see.
pub fn deletions(
    state: &SessionState,
    stretch: &Exhaustive,
    start: FetchStart,
    was_seen: impl Fn(SortKey) -> bool,
) -> Vec<Entry> {
    let would_be_listed = |message: &MessageState| match message.placement {
        Placement::Root => stretch.includes_root,
        Placement::LeadIn => false,
        Placement::TopLevel | Placement::Reply => {
            message.is_sighted || stretch.includes_unsighted && message.role == Role::User
        }
    };
    let was_noted_before = |message: &&MessageState| {
        message.is_left_out() && message.left_out.is_some_and(|line| line.seq <= start.seq)
    };
    let left_out = state
        .named_between(stretch.from, stretch.through)
        .filter(was_noted_before)
        .filter(|reply| !was_seen(reply.order))
        .filter_map(end_of_note);
    state
        .between(stretch.from, stretch.through)
        .filter(|message| message.is_placed && !message.is_deleted())
        .filter(|message| {
            message.since.is_some_and(|since| since <= start.seq) && !start.is_outdated_for(message)
        })
        .filter(|message| would_be_listed(message) && !was_seen(message.order))
        .filter_map(|message| deletion(message, start))
        .chain(left_out)
        .collect()
}

/// Takes back the note of another bot's reply.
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
    deletions(state, &everything, start, |_| false)
}

/// A turn without an id cannot be deleted.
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
    use crate::core::testing::{Transcript, ours, person};

    fn found(transcript: &Transcript, seq: crate::core::Seq) -> usize {
        let all = Exhaustive {
            from: SortKey::START,
            through: SortKey::END,
            includes_root: true,
            includes_unsighted: true,
        };
        deletions(&transcript.state, &all, FetchStart { time: 5, seq }, |_| {
            false
        })
        .len()
    }

    #[test]
    fn only_a_message_stored_before_the_walk_began_is_taken_for_deleted() {
        let mut transcript = Transcript::new();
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
        let mut transcript = Transcript::new();
        transcript.record(&[(Role::Assistant, "done", Some(1))]);
        assert_eq!(found(&transcript, transcript.state.seq()), 0);
        transcript.fetch_at(10, &[ours(1, "done")]);
        assert_eq!(found(&transcript, transcript.state.seq()), 1);
    }
}

//! One pass over a channel's pages, newest first.
//!
//! A channel may be years long, so it is never read from its start. A session reads a window of it
//! at first, and from then on what is new, up to a limit. The transcript keeps the stretches that
//! were read.

use serde::{Deserialize, Serialize};

use super::{
    Page, Post, Reason, SortKey, Unread,
    deletions::Exhaustive,
    merge::FetchStart,
    plan::Purpose,
    state::{MessageState, SessionState},
    time::Millis,
    watermark::{Cursor, OVERLAP},
};

/// A part of a channel that has been read whole. Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub from: SortKey,
    pub through: SortKey,
}

impl Stretch {
    pub fn contains(self, order: SortKey) -> bool {
        (self.from..=self.through).contains(&order)
    }

    pub fn touches(self, other: Self) -> bool {
        self.from <= other.through.just_after() && other.from <= self.through.just_after()
    }
}

/// How much of a channel a session takes.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// In its first read.
    pub window: usize,
    /// In any later one.
    pub catch_up: usize,
    /// How many of the newest known messages a read takes in again, if they fit on its page.
    pub overlap: usize,
}

/// A request for the newest `limit` messages from `from` on, and before `before`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backward {
    pub from: SortKey,
    pub before: Option<SortKey>,
    pub limit: usize,
    /// The previous page's `next`, if this request goes on where that page ended.
    pub token: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelWalk {
    pub purpose: Purpose,
    pub start: FetchStart,
    /// What the session had read when the walk began, oldest first.
    known: Vec<Stretch>,
    phase: WalkPhase,
    /// The walk goes on before this place.
    reached: Option<SortKey>,
    /// The platform's token for that place.
    #[serde(default)]
    token: Option<String>,

    /// The time of the oldest message so far.
    reached_at: Option<Millis>,
    pub newest: Cursor,
    pub our_latest: Option<SortKey>,
    /// Something could not be read, so the new stretch is not whole.
    pub defect: Option<Reason>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum WalkPhase {
    /// Reading back to what is known. `room` more messages may be taken, and the known ones from
    /// `overlap_from` on are read again if they come on the same page.
    New {
        room: usize,
        overlap_from: SortKey,
    },
    /// A full walk then reads the known stretches again.
    Known,
    Ended,
}

/// What one page of a channel has brought.
pub struct Taken {
    /// Oldest first.
    pub posts: Vec<Post>,
    /// The stretches of which `posts` has every message.
    pub exhaustive: Vec<Exhaustive>,
    /// The new stretch, once all of it is there.
    pub read: Option<Stretch>,
}

impl ChannelWalk {
    pub fn new(
        purpose: Purpose,
        start: FetchStart,
        state: &SessionState,
        allowance: Allowance,
    ) -> Self {
        let known: Vec<Stretch> = state.stretches().collect();
        let phase = match known.last() {
            None => WalkPhase::New {
                // Messages that only events have brought do not use up the window.
                room: allowance.window + state.unconfirmed().count(),
                overlap_from: SortKey::START,
            },
            Some(_) => WalkPhase::New {
                room: allowance.catch_up,
                overlap_from: state
                    .unconfirmed()
                    .map(|message| message.order)
                    .fold(overlap_from(state, allowance.overlap), SortKey::min),
            },
        };
        Self {
            purpose,
            start,
            known,
            phase,
            reached: None,
            token: None,

            reached_at: None,
            newest: Cursor::EMPTY,
            our_latest: None,
            defect: None,
        }
    }

    /// Whether this place is after all that the session had read when the walk began.
    pub fn is_new(&self, order: SortKey) -> bool {
        self.known.last().is_none_or(|last| order > last.through)
    }

    /// Whether the session had read this place when the walk began.
    pub fn is_known(&self, order: SortKey) -> bool {
        self.known.iter().any(|stretch| stretch.contains(order))
    }

    /// Whether the session has read this place before, and the walk has not gone back that far.
    pub fn has_passed_over(&self, order: SortKey) -> bool {
        self.is_known(order) && self.reached.is_none_or(|reached| order < reached)
    }

    /// Whether the walk, which has ended, has seen all that the session has read.
    pub fn has_seen_all(&self) -> bool {
        self.known
            .first()
            .is_none_or(|oldest| !self.has_passed_over(oldest.from))
    }

    pub fn unread(&self) -> Option<Unread> {
        self.reached_at.map(Unread::Before)
    }

    /// Call it when the platform has dropped the page token. [`Self::unread`] then gives None, so
    /// the walk is not saved to be resumed.
    pub fn abandon(&mut self) {
        self.reached_at = None;
    }

    /// None once the walk has ended.
    pub fn next_request(&self) -> Option<Backward> {
        match self.phase {
            WalkPhase::New { room, overlap_from } => {
                // Ask for more than there is room for. The extra messages show whether the new ones
                // join the known ones or leave a gap.
                let extra = if self.known.is_empty() {
                    0
                } else {
                    2 * OVERLAP
                };
                Some(Backward {
                    from: overlap_from,
                    before: self.reached,
                    limit: room + extra,
                    token: self.token.clone(),
                })
            }
            WalkPhase::Known => {
                let reached = self.reached.unwrap_or(SortKey::END);
                let stretch = self.known.iter().rfind(|stretch| stretch.from < reached)?;
                let before = reached.min(stretch.through.just_after());
                Some(Backward {
                    from: stretch.from,
                    before: Some(before),
                    limit: usize::MAX,
                    token: self.token.clone().filter(|_| before == reached),
                })
            }
            WalkPhase::Ended => None,
        }
    }

    /// Takes in the answer to `request`.
    pub fn take(&mut self, request: &Backward, page: &Page) -> Taken {
        self.defect = self.defect.take().or_else(|| page.defect.clone());
        let end = request.before.unwrap_or(SortKey::END);
        let asked_for = page
            .posts
            .iter()
            .filter(|post| (request.from..end).contains(&post.order));
        let mut posts: Vec<Post> = asked_for.cloned().collect();
        posts.sort_by_key(|post| post.order);
        posts.dedup_by_key(|post| post.order);

        // Everything from here up to the request's end is on the page.
        let from = match posts.first() {
            Some(oldest) if page.next.is_some() => oldest.order,
            _ => request.from,
        };
        if let Some(post) = posts.last() {
            self.newest.advance(&Cursor {
                id: Some(post.id.clone()),
                position: post.position(),
            });
        }

        self.reached_at = posts.first().map(|oldest| oldest.time).or(self.reached_at);
        // Messages in a gap that an earlier walk left are not adopted.
        posts.retain(|post| self.is_new(post.order) || self.is_known(post.order));
        let mut read = None;
        // A walk that was cut short may have stored some of the new messages, so deletions are
        // looked for in the new part too.
        let mut new_part = None;
        if let WalkPhase::New { room, overlap_from } = self.phase {
            let first_new = posts.partition_point(|post| !self.is_new(post.order));
            let new = posts.len() - first_new;
            let joins_known = match self.known.last() {
                Some(last) => from <= last.through.just_after(),
                None => page.next.is_none(),
            };
            let is_out_of_room = new > room || (new == room && !joins_known);
            let mut new_from = from.max(self.known.last().map_or(SortKey::START, |last| last.from));
            if is_out_of_room {
                posts.drain(first_new..posts.len() - room);
                new_from = posts.get(first_new).map_or(from, |oldest| oldest.order);
            }
            let after_known = self
                .known
                .last()
                .map_or(SortKey::START, |last| last.through.just_after());
            new_part = Some(Stretch {
                from: new_from.max(after_known),
                through: SortKey::END,
            });
            self.phase = if !is_out_of_room && !joins_known {
                WalkPhase::New {
                    room: room - new,
                    overlap_from,
                }
            } else {
                read = self.new_stretch(new_from).filter(|_| self.defect.is_none());
                if self.purpose.is_full {
                    WalkPhase::Known
                } else {
                    WalkPhase::Ended
                }
            };
        }

        self.reached = Some(from);
        self.token.clone_from(&page.next);
        let ours = posts.iter().rfind(|post| post.is_our_post());
        self.our_latest = self.our_latest.max(ours.map(|post| post.order));
        let may_lack_some = page.hides_messages || page.defect.is_some();
        let exhaustive = if may_lack_some {
            Vec::new()
        } else {
            self.taken_between(from, end.just_before(), new_part)
        };
        Taken {
            posts,
            exhaustive,
            read,
        }
    }

    /// None if the channel has nothing new, so that a quiet poll writes nothing.
    fn new_stretch(&self, from: SortKey) -> Option<Stretch> {
        let through = self.newest.position.order;
        self.is_new(through).then_some(Stretch {
            from: from.min(through),
            through,
        })
    }

    fn taken_between(
        &self,
        from: SortKey,
        through: SortKey,
        new_part: Option<Stretch>,
    ) -> Vec<Exhaustive> {
        let overlap = |known: &Stretch| Exhaustive {
            from: from.max(known.from),
            through: through.min(known.through),
            includes_root: false,
            includes_unsighted: false,
        };
        self.known
            .iter()
            .chain(&new_part)
            .map(overlap)
            .filter(|stretch| stretch.from <= stretch.through)
            .collect()
    }
}

/// The place from which a read takes the newest known messages in again.
fn overlap_from(state: &SessionState, overlap: usize) -> SortKey {
    let Some(first) = state.stretches().next() else {
        return SortKey::START;
    };
    let known = state
        .stretches()
        .rev()
        .flat_map(|stretch| state.between(stretch.from, stretch.through).rev());
    let listed = known.filter(|message| message.is_sighted && !message.is_deleted());
    // What a cut has left out of the conversation is not worth reading again.
    let shown_from = state.cuts().shown_from().unwrap_or_default();
    let is_last = |(count, message): &(usize, &MessageState)| {
        *count >= OVERLAP && (*count >= overlap || message.order <= shown_from)
    };
    (1..)
        .zip(listed)
        .find(is_last)
        .map_or(first.from, |(_, message)| message.order)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{
        entry::Progress,
        testing::{MemoryTranscript, person},
    };

    fn begin(transcript: &MemoryTranscript, is_full: bool) -> ChannelWalk {
        let purpose = Purpose {
            is_full,
            is_required: true,
            hint: None,
        };
        let allowance = Allowance {
            overlap: OVERLAP,
            window: 50,
            catch_up: 150,
        };
        ChannelWalk::new(purpose, FetchStart::default(), &transcript.state, allowance)
    }

    /// Reads a channel whose messages are at 1 to `newest`, on pages of 100. Gives the requests.
    fn read(transcript: &mut MemoryTranscript, newest: u64, is_full: bool) -> usize {
        let mut walk = begin(transcript, is_full);
        let mut requests = 0;
        while let Some(request) = walk.next_request() {
            let end = request.before.map_or(newest + 1, |before| before.0);
            let mut orders = (request.from.0.max(1)..end).rev();
            let posts = orders
                .by_ref()
                .take(request.limit.min(100))
                .map(|order| person(order, "hi"))
                .collect();
            let page = Page {
                posts,
                next: orders.next().map(|_| String::new()),
                ..Page::default()
            };
            let taken = walk.take(&request, &page);
            transcript.fetch_at(0, &taken.posts);
            transcript.append(
                Progress {
                    read: taken.read,
                    ..Progress::default()
                }
                .into_entry(),
            );
            requests += 1;
        }
        requests
    }

    fn stretches(transcript: &MemoryTranscript) -> Vec<(u64, u64)> {
        transcript
            .state
            .stretches()
            .map(|stretch| (stretch.from.0, stretch.through.0))
            .collect()
    }

    #[test]
    fn a_session_takes_a_window_and_then_what_is_new_up_to_a_limit() {
        let mut transcript = MemoryTranscript::new();
        for (newest, requests, expected) in [
            (400, 1, vec![(351, 400)]),
            (400, 1, vec![(351, 400)]),
            (450, 1, vec![(351, 450)]),
            (600, 2, vec![(351, 600)]),
            (751, 2, vec![(351, 600), (602, 751)]),
        ] {
            assert!(!transcript.state.has_untold_gap());
            assert_eq!(
                (read(&mut transcript, newest, false), stretches(&transcript)),
                (requests, expected)
            );
        }
        assert!(transcript.state.has_untold_gap());
    }

    #[test]
    fn a_full_walk_covers_what_was_read_and_nothing_else() {
        let mut transcript = MemoryTranscript::new();
        read(&mut transcript, 400, false);
        read(&mut transcript, 5000, false);
        let stored = transcript.state.shown().len();
        assert_eq!((read(&mut transcript, 5000, true), stored), (3, 200));
        assert_eq!(transcript.state.shown().len(), stored);
    }
}

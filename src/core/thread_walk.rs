//! One pass over a thread's pages, and what it proves once it has ended.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Accounting, Page, Placement, Post, Reason, ReasonCode, SortKey, ThreadStats, Unread,
    deletions::Exhaustive,
    merge::FetchStart,
    plan::Purpose,
    time::Millis,
    watermark::{Cursor, OVERLAP, Shortfall, Watermark},
};

/// The watermark remembers this many messages beyond the overlap, so that a few deletions do not
/// shrink the overlap.
const SPARE: usize = 14;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadWalk {
    pub purpose: Purpose,
    pub start: FetchStart,
    /// Only messages after this place are asked for. A full walk has none.
    pub after: Option<SortKey>,
    /// The token for the next page.
    pub token: Option<String>,
    pub seen: BTreeMap<SortKey, Accounting>,
    /// From the earliest page that had them.
    pub stats: Option<ThreadStats>,
    root: Option<SortKey>,
    promises_root: bool,
    newest: Cursor,
    /// The time of the oldest reply seen.
    oldest_reply_at: Option<Millis>,
    our_latest: Option<SortKey>,
    page_size: Option<usize>,
    pub hides_messages: bool,
    defect: Option<Reason>,
}

/// What a walk that reached its end has shown.
#[derive(Debug, PartialEq, Eq)]
pub enum Coverage {
    /// All that is new, but the platform says that it hides old messages.
    NewOnly,
    /// Fewer than the platform counts, so what is missing in the stretch may only be hidden.
    InDoubt(Exhaustive),
    /// All that exists in a stretch, so whatever is missing there was deleted.
    Exhaustive(Exhaustive),
    /// The platform's count has moved in a way that what was read does not explain.
    Miscounted,
    /// Something could not be read.
    Defective(Reason),
}

impl ThreadWalk {
    pub fn new(purpose: Purpose, start: FetchStart, after: Option<SortKey>) -> Self {
        Self {
            purpose,
            start,
            after,
            token: None,
            seen: BTreeMap::new(),
            stats: None,
            root: None,
            promises_root: false,
            newest: Cursor::EMPTY,
            oldest_reply_at: None,
            our_latest: None,
            page_size: None,
            hides_messages: false,
            defect: None,
        }
    }

    /// Takes in a page, and gives the posts that this walk has not seen before, oldest first.
    pub fn take(&mut self, page: Page) -> Vec<Post> {
        let size = page.posts.len();
        let mut posts = page.posts;
        posts.retain(|post| self.seen.insert(post.order, post.listing).is_none());
        posts.sort_by_key(|post| post.order);

        for post in &posts {
            if post.placement == Placement::Root {
                self.root = Some(post.order);
            } else if self.oldest_reply_at.is_none_or(|oldest| post.time < oldest) {
                self.oldest_reply_at = Some(post.time);
            }
            if post.is_our_post() {
                self.our_latest = self.our_latest.max(Some(post.order));
            }
        }
        if let Some(post) = posts.last() {
            self.newest.advance(&Cursor {
                id: Some(post.id.clone()),
                position: post.position(),
            });
        }
        if page.next.is_some() {
            self.page_size = self.page_size.max(Some(size));
        }
        self.stats = self.stats.or(page.stats);
        self.promises_root |= page.promises_root;
        self.hides_messages |= page.hides_messages;
        self.defect = self.defect.take().or(page.defect);
        self.token = page.next;
        posts
    }

    /// The newest post of our bot that it has seen.
    pub fn our_latest(&self) -> Option<SortKey> {
        self.our_latest
    }

    /// What is still to come, for a walk that was cut short. Pages may come in either order.
    pub fn unread(&self) -> Option<Unread> {
        self.newest.id.as_ref()?;
        let latest = self.stats.and_then(|stats| stats.latest);
        if latest.is_some_and(|latest| latest <= self.newest.position.order) {
            return self.oldest_reply_at.map(Unread::Before);
        }
        Some(Unread::After(self.newest.position.time))
    }

    /// What keeps a walk that reached its end from being complete.
    pub fn defect(&self) -> Option<Reason> {
        let lacks_root = self.after.is_none() && self.promises_root && self.root.is_none();
        let advice = "the platform sent the replies without their root; the next sync tries again";
        let no_root = lacks_root.then(|| Reason::new(ReasonCode::Unreadable, advice));
        self.defect.clone().or(no_root)
    }

    /// Moves the watermark over this walk, which has reached its end, if it proves enough.
    ///
    /// `known_root` is the place of the root that the transcript holds. A later read may take
    /// `recheck` messages in again.
    pub fn conclude(
        &self,
        watermark: &mut Watermark,
        known_root: Option<SortKey>,
        recheck: usize,
    ) -> Coverage {
        if let Some(defect) = self.defect() {
            return Coverage::Defective(defect);
        }
        let stats = self.stats.unwrap_or_default();
        let found = self.count_replies(stats);
        let mut count = stats.replies;

        if let Some(after) = self.after {
            let expected = watermark.stats.replies.map(|known| {
                let read_again = counted_after(&watermark.recent, after).count() as u64;
                known.saturating_sub(read_again) + found.at_start
            });
            if watermark.shortfall.is_suspected()
                || expected
                    .zip(count)
                    .is_some_and(|(expected, count)| expected != count)
            {
                return Coverage::Miscounted;
            }
            count = count.or(expected);

            watermark.page_size = watermark.page_size.max(self.page_size);
        } else {
            watermark.shortfall = watermark
                .shortfall
                .after_walk(count.unwrap_or(0), found.at_start);
            if watermark.shortfall.is_suspected() {
                // The channel's next listing then disagrees with the saved count, so the thread is
                // read again.
                count = Some(found.at_start);
            }

            watermark.page_size = self.page_size;
            watermark.audited_at = self.start.time;
            watermark.unlisted.clear();
        }

        let root = self.root.or(known_root);
        let stretch = Exhaustive {
            // The stretch never begins before the root, because a turn may be recorded with the id
            // of an earlier message outside the thread.
            from: self
                .after
                .map_or(SortKey::START, SortKey::just_after)
                .max(root.unwrap_or_default()),
            through: SortKey::END,
            includes_root: self.after.is_none()
                || root.is_some_and(|root| watermark.recent.contains_key(&root)),
            includes_unsighted: true,
        };
        self.remember_recent(watermark, recheck.max(OVERLAP) + SPARE);
        let cursor = watermark.cursor.get_or_insert(Cursor::EMPTY);
        cursor.advance(&self.newest);
        watermark.stats = ThreadStats {
            latest: stats.latest.max(Some(cursor.position.order)),
            replies: count.map(|count| count.saturating_add(found.since)),
        };
        watermark.our_latest = watermark.our_latest.max(self.our_latest);

        match watermark.shortfall {
            _ if self.hides_messages => Coverage::NewOnly,
            Shortfall::None => Coverage::Exhaustive(stretch),
            Shortfall::Suspected { .. } | Shortfall::Confirmed { .. } => Coverage::InDoubt(stretch),
        }
    }

    /// The platform took its count at the walk's start, so later replies are counted apart.
    fn count_replies(&self, stats: ThreadStats) -> FoundReplies {
        let mut found = FoundReplies {
            at_start: 0,
            since: 0,
        };
        for order in counted_after(&self.seen, self.after.unwrap_or_default()) {
            let is_later = match stats.latest {
                Some(latest) => order > latest,
                None => stats.replies == Some(0),
            };
            if is_later {
                found.since += 1;
            } else {
                found.at_start += 1;
            }
        }
        found
    }

    fn remember_recent(&self, watermark: &mut Watermark, most: usize) {
        let after = self.after.unwrap_or_default();
        watermark.recent.retain(|&order, _| order <= after);
        watermark.recent_after = watermark.recent_after.min(after);

        let listed = self
            .seen
            .range(after.just_after()..)
            .filter(|(_, listing)| **listing != Accounting::Unlisted);
        watermark.recent.extend(listed.rev().take(most + 1));
        while watermark.recent.len() > most
            && let Some((oldest, _)) = watermark.recent.pop_first()
        {
            watermark.recent_after = oldest;
        }
    }
}

struct FoundReplies {
    at_start: u64,
    since: u64,
}

fn counted_after(
    messages: &BTreeMap<SortKey, Accounting>,
    after: SortKey,
) -> impl Iterator<Item = SortKey> {
    let later = messages.range(after.just_after()..);
    later
        .filter(|(_, listing)| **listing == Accounting::Counted)
        .map(|(&order, _)| order)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::person;

    /// Walks a thread that has these replies, and says that it has `count`.
    fn walk(
        watermark: &mut Watermark,
        after: Option<SortKey>,
        replies: &[u64],
        count: u64,
    ) -> Coverage {
        let purpose = Purpose {
            is_full: after.is_none(),
            is_required: true,
            hint: None,
        };
        let mut walk = ThreadWalk::new(purpose, FetchStart::default(), after);
        let asked_for = replies
            .iter()
            .filter(|&&order| SortKey(order) > after.unwrap_or_default());
        walk.take(Page {
            posts: asked_for.map(|&order| person(order, "hi")).collect(),
            stats: Some(ThreadStats {
                latest: replies.last().copied().map(SortKey),
                replies: Some(count),
            }),
            ..Page::default()
        });
        walk.conclude(watermark, None, OVERLAP)
    }

    fn after_a_full_walk() -> (Watermark, Vec<u64>) {
        let (mut watermark, replies) = (Watermark::default(), (1..=200).collect::<Vec<_>>());
        walk(&mut watermark, None, &replies, 200);
        (watermark, replies)
    }

    #[test]
    fn a_deletion_among_the_newest_is_settled_without_a_full_walk() {
        let (mut watermark, mut replies) = after_a_full_walk();
        let after = watermark.start_with_overlap(OVERLAP);
        replies.retain(|&order| order != 190);
        replies.push(201);

        let Coverage::Exhaustive(stretch) = walk(&mut watermark, Some(after), &replies, 200) else {
            panic!()
        };
        assert_eq!((after, stretch.from), (SortKey(150), SortKey(151)));
        assert_eq!(watermark.start_with_overlap(OVERLAP), SortKey(150));
    }

    #[test]
    fn an_older_deletion_or_a_hidden_message_is_a_miscount() {
        for (missing, count) in [(10, 199), (190, 200)] {
            let (mut watermark, mut replies) = after_a_full_walk();
            replies.retain(|&order| order != missing);
            assert_eq!(
                walk(&mut watermark, Some(SortKey(150)), &replies, count),
                Coverage::Miscounted
            );
        }
    }

    #[test]
    fn small_pages_get_a_smaller_overlap() {
        let watermark = Watermark {
            page_size: Some(15),
            ..after_a_full_walk().0
        };
        assert_eq!(watermark.start_with_overlap(OVERLAP), SortKey(193));
    }
}

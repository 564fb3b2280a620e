//! How far a session's thread has been walked, and whether to believe it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    cache::WatermarkRow,
    channels::{Page, Place, Post, Tally},
    config::{Account, Admission},
    model::{MessageId, Reason, ReasonCode, text::short_hash, time::Millis},
    transcript::Position,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watermark {
    /// Every message up to this one has had its verdict. It has a column of its own.
    #[serde(skip)]
    pub cursor: Option<MessageId>,
    /// The transcript when this was saved. It is believed only while the transcript extends that.
    pub position: Position,
    /// What the platform would say of the thread if nothing has changed.
    pub tally: Tally,
    /// The last full walk found fewer replies than the platform counts.
    pub short: bool,
    pub place: Option<Place>,
    pub our_latest: Option<MessageId>,
    /// When the last complete full walk began.
    pub audited_at: Millis,
    /// A walk that was cut short.
    pub unfinished: Option<Walk>,
}

/// All that a watermark depends on besides the transcript.
pub struct Seal(String);

impl Seal {
    pub fn new(session_id: &str, admission: &Admission, account: &Account) -> Self {
        Self(serde_json::json!([session_id, admission, account.self_ids]).to_string())
    }

    fn digest(&self, cursor: &str, state: &str) -> String {
        format!(
            "{:x}",
            short_hash([self.0.as_str(), cursor, state].join("\n").as_bytes())
        )
    }

    pub fn close(&self, mark: &Watermark) -> WatermarkRow {
        let cursor = mark
            .cursor
            .map(|cursor| cursor.to_string())
            .unwrap_or_default();
        let state = serde_json::to_string(mark).unwrap_or_default();
        WatermarkRow {
            digest: self.digest(&cursor, &state),
            cursor,
            state,
        }
    }

    /// Gives nothing for a row that was changed, or saved under other settings.
    pub fn open(&self, row: &WatermarkRow) -> Option<Watermark> {
        let state = (self.digest(&row.cursor, &row.state) == row.digest).then_some(&row.state)?;
        Some(Watermark {
            cursor: row.cursor.parse().ok(),
            ..serde_json::from_str(state).ok()?
        })
    }
}

/// One pass over a thread's pages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Walk {
    /// A full walk starts from nothing.
    pub from: Option<MessageId>,
    pub token: Option<String>,
    /// A caller asked for a full walk, as opposed to there being no cursor.
    pub asked_for: bool,
    pub began_at: Millis,
    pub lines_before: u32,
    pub seen: BTreeSet<MessageId>,
    uncounted: BTreeSet<MessageId>,
    /// From the earliest page that had one.
    pub tally: Option<Tally>,
    place: Option<Place>,
    our_latest: Option<MessageId>,
    root_is_listed: bool,
    gap: Option<Reason>,
}

/// What a finished walk allows.
#[derive(Debug, PartialEq, Eq)]
pub enum Proof {
    /// All that is new was seen.
    CaughtUp,
    /// All that exists was seen, so whatever is missing was deleted.
    Whole,
    /// The platform's count has moved in a way that new messages do not explain.
    Miscounted,
    Gap(Reason),
}

impl Walk {
    pub fn new(
        from: Option<MessageId>,
        asked_for: bool,
        began_at: Millis,
        lines_before: u32,
    ) -> Self {
        Self {
            from,
            asked_for,
            began_at,
            lines_before,
            ..Self::default()
        }
    }

    /// Takes in a page, and gives the posts that this walk has not seen before, oldest first.
    pub fn take(&mut self, page: &Page) -> Vec<Post> {
        let mut fresh: Vec<Post> = page
            .posts
            .iter()
            .filter(|post| self.seen.insert(post.id))
            .cloned()
            .collect();
        fresh.sort_by_key(|post| post.id);
        self.uncounted.extend(
            fresh
                .iter()
                .filter(|post| !post.counted)
                .map(|post| post.id),
        );
        self.our_latest = fresh
            .iter()
            .filter(|post| post.sender.ours && !post.system)
            .map(|post| post.id)
            .max()
            .max(self.our_latest);
        (self.tally, self.place) = (self.tally.or(page.tally), self.place.or(page.place));
        self.root_is_listed |= page.root_is_listed;
        self.gap = self.gap.take().or_else(|| page.gap.clone());
        self.token.clone_from(&page.next);
        fresh
    }

    /// What keeps a walk that reached its end from being complete.
    pub fn gap(&self, root: MessageId) -> Option<Reason> {
        let lacks_root = self.from.is_none() && self.root_is_listed && !self.seen.contains(&root);
        let no_root = || {
            Reason::new(
                ReasonCode::Unreadable,
                "the platform sent the replies without their root; the next sync tries again",
            )
        };
        self.gap.clone().or_else(|| lacks_root.then(no_root))
    }
}

impl Watermark {
    /// Moves the mark over a walk that reached its end, if that walk proves enough.
    pub fn advance(&mut self, walk: &Walk, root: MessageId) -> Proof {
        if let Some(gap) = walk.gap(root) {
            return Proof::Gap(gap);
        }
        let tally = walk.tally.unwrap_or_default();
        let replies = || {
            walk.seen
                .difference(&walk.uncounted)
                .filter(|&&id| Some(id) > walk.from)
        };
        // Replies posted during the walk are not in the count, which was taken at its start.
        let is_later = |id: &&MessageId| {
            tally
                .latest
                .map_or(tally.replies == Some(0), |latest| **id > latest)
        };
        let later = replies().filter(is_later).count() as u64;
        let found = replies().count() as u64 - later;

        let (mut proof, mut count) = (Proof::CaughtUp, tally.replies);
        if walk.from.is_some() {
            let expected = self.tally.replies.map(|known| known + found);
            if expected
                .zip(count)
                .is_some_and(|(expected, count)| expected != count)
            {
                return Proof::Miscounted;
            }
            count = count.or(expected);
        } else {
            let short = count.is_some_and(|count| found < count);
            if !short {
                proof = Proof::Whole;
            } else if !self.short {
                // The next sync will see a miscount and look again. A second short walk is taken as the truth.
                count = Some(found);
            }
            (self.short, self.audited_at) = (short, walk.began_at);
        }
        self.cursor = self.cursor.max(walk.seen.last().copied()).or(Some(root));
        self.tally = Tally {
            latest: tally.latest.max(self.cursor),
            replies: count.map(|count| count.saturating_add(later)),
        };
        self.place = walk.place.or(self.place);
        self.our_latest = self.our_latest.max(walk.our_latest);
        proof
    }
}

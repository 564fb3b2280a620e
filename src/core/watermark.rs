//! How far a session's thread has been read. It only saves requests, and is believed only while
//! its checksum and its checkpoint hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Accounting, MessageId, Position, SortKey, ThreadStats, admit::Admission,
    channel_walk::ChannelWalk, plan::Purpose, state::Checkpoint, text::short_hash,
    thread_walk::ThreadWalk, time::Millis,
};

/// How many of the newest messages each read takes in again. Nearly all edits and deletions
/// happen there.
pub const OVERLAP: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watermark {
    /// Every message up to this one has had its verdict.
    pub cursor: Option<Cursor>,
    /// The transcript when this was saved.
    pub checkpoint: Checkpoint,
    /// What the platform would say of the thread if nothing has changed.
    pub stats: ThreadStats,
    pub shortfall: Shortfall,
    /// Every message that the platform listed after `recent_after`, whoever wrote it.
    pub recent: BTreeMap<SortKey, Accounting>,
    pub recent_after: SortKey,
    /// The most messages that a page held when more were to come.
    pub page_size: Option<usize>,
    pub our_latest: Option<SortKey>,
    /// When the last complete full walk began.
    pub audited_at: Millis,
    pub unfinished: Option<Walk>,
    /// When the last complete sync began.
    #[serde(default)]
    pub read_at: Millis,
    /// Messages that the listing lacks, and that the platform gives when it is asked for them.
    #[serde(default)]
    pub unlisted: Vec<MessageId>,
}

/// How the last full walk compared with the platform's count of replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shortfall {
    /// It found them all.
    #[default]
    None,
    /// It found fewer. The rest may be hidden, or may have been deleted while it went on.
    Suspected { counted: u64, found: u64 },
    /// Two full walks in a row fell short by the same number, so the platform hides those replies.
    Confirmed { hidden: u64 },
}

impl Shortfall {
    pub fn after_walk(self, counted: u64, found: u64) -> Self {
        let hidden = counted.saturating_sub(found);
        match self {
            _ if hidden == 0 => Self::None,
            Self::Confirmed { hidden: known } if known == hidden => self,
            _ if self == (Self::Suspected { counted, found }) => Self::Confirmed { hidden },
            _ => Self::Suspected { counted, found },
        }
    }

    pub fn is_suspected(self) -> bool {
        matches!(self, Self::Suspected { .. })
    }
}

/// The newest message of a walk that reached its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// None if there was no message.
    pub id: Option<MessageId>,
    pub position: Position,
}

impl Cursor {
    pub const EMPTY: Self = Self {
        id: None,
        position: Position {
            order: SortKey::START,
            time: 0,
        },
    };

    /// Moves on to `other`, if that is later.
    pub fn advance(&mut self, other: &Self) {
        if other.position.order > self.position.order {
            self.clone_from(other);
        }
    }
}

/// A walk that was cut short.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Walk {
    Thread(ThreadWalk),
    Channel(ChannelWalk),
}

impl Walk {
    pub fn purpose(&self) -> Purpose {
        match self {
            Self::Thread(walk) => walk.purpose,
            Self::Channel(walk) => walk.purpose,
        }
    }

    pub fn began_at(&self) -> Millis {
        match self {
            Self::Thread(walk) => walk.start.time,
            Self::Channel(walk) => walk.start.time,
        }
    }
}

/// A watermark as the cache keeps it.
#[derive(Clone, Debug)]
pub struct SavedWatermark {
    /// The cursor's id again, for people who look at the cache.
    pub cursor: String,
    pub state: String,
    pub checksum: String,
}

/// All that a watermark depends on besides the transcript's entries.
#[derive(Serialize)]
pub struct Premises<'a> {
    pub session_id: &'a str,
    pub admission: &'a Admission,
    pub self_ids: &'a [String],
    pub own_posts: bool,
}

impl Premises<'_> {
    fn checksum(&self, cursor: &str, state: &str) -> String {
        let premises = serde_json::json!(self).to_string();
        format!(
            "{:x}",
            short_hash([&premises, cursor, state].join("\n").as_bytes())
        )
    }
}

impl Watermark {
    pub fn save(&self, premises: &Premises) -> SavedWatermark {
        let id = self.cursor.as_ref().and_then(|cursor| cursor.id.as_ref());
        let cursor = id.map(MessageId::to_string).unwrap_or_default();
        let state = serde_json::to_string(self).unwrap_or_default();
        SavedWatermark {
            checksum: premises.checksum(&cursor, &state),
            cursor,
            state,
        }
    }

    /// None if the saved watermark is damaged, or was saved under other premises.
    pub fn restore(saved: &SavedWatermark, premises: &Premises) -> Option<Self> {
        if premises.checksum(&saved.cursor, &saved.state) != saved.checksum {
            return None;
        }
        serde_json::from_str(&saved.state).ok()
    }

    /// Takes a reply out of the count that the platform is expected to give.
    pub fn discount(&mut self, order: SortKey) {
        self.recent.remove(&order);
        self.stats.replies = self.stats.replies.map(|replies| replies.saturating_sub(1));
    }

    /// The place after which a read starts, to take in the newest `overlap` messages again.
    pub fn start_with_overlap(&self, overlap: usize) -> SortKey {
        // The page must have room for what is new: half of a small one, and a tenth of a large one.
        let fitting =
            |size: usize| (size / 2).max(size.saturating_sub((size / 10).max(OVERLAP / 2)));
        let overlap = self
            .page_size
            .map_or(overlap, |size| overlap.min(fitting(size)));
        let before_overlap = self.recent.keys().nth_back(overlap);
        before_overlap.copied().unwrap_or(self.recent_after)
    }
}

//! The one fold of a transcript. Syncs, turns, history and search all ask it, so they agree.
//!
//! It holds no text: for each message it knows which lines to read.

mod answers;
mod approvals;
mod askers;
mod calls;
mod commits;
mod cuts;
mod fold;
mod message;
mod offer;
mod running;
mod standing;
mod summaries;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use askers::{Asker, author_hash};
pub use calls::{BlockRef, Call, Calls};
pub use cuts::Cuts;
pub use fold::Line;
pub use message::{Delivery, Fetched, MessageIndex, MessageLines, MessageState};
pub use offer::Offer;
pub use running::RunningTurn;
pub use standing::TurnStanding;
pub use timeline::{Item, PlacedItem};

use super::{
    AuthorKind, Mention, MessageId, Placement, Role, Seq, SortKey,
    channel_walk::Stretch,
    entry::{Commit, StoredFile},
    time::Millis,
};

/// A point in a transcript's life. The transcript passes through it for as long as it keeps the
/// entries that it had then, whatever becomes of their content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub seq: Seq,
    /// A hash over the ids of all entries so far.
    pub chain: u64,
}

/// A commit that acknowledged a batch.
#[derive(Clone, Debug)]
pub struct CommittedTurn {
    /// The id of the commit's entry.
    pub id: String,
    pub entry: Seq,
    pub committed_at: Millis,
    /// The ids of the assistant turns that it recorded.
    pub answers: Vec<MessageId>,
    /// The first assistant turn that it recorded.
    pub first_answer: Option<MessageIndex>,
    pub trigger: Option<MessageId>,
}

impl CommittedTurn {
    /// Whether it was made without someone's message.
    pub fn lacked(&self, commit: &Commit, message: &MessageState) -> bool {
        let (Some(batch), Some(id)) = (&commit.batch, &message.id) else {
            return false;
        };
        let was_recorded = message
            .recorded
            .is_some_and(|recorded| recorded.entry < self.entry);
        let had_it_itself = was_recorded
            || commit.seen.contains(id)
            || batch.exclude.contains(id)
            || self.trigger.as_ref() == Some(id);
        let was_given =
            batch.knew_of(message) && batch.reaches(message) && !commit.omitted.contains(id);
        message.role == Role::User && !message.is_deleted() && !had_it_itself && !was_given
    }
}

/// Most such lists are short, and a long transcript has one for each commit.
pub type TurnIndexes = SmallVec<[MessageIndex; 2]>;

/// Recorded turns that stand together in a conversation.
#[derive(Clone, Debug)]
pub struct TurnGroup {
    /// The entry of their commit, or of their first record.
    pub seq: Seq,
    pub turns: TurnIndexes,
    /// They stand at a place of their own on the platform, not after a trigger.
    has_own_place: bool,
    /// The message that they answer.
    trigger: Option<MessageIndex>,
    /// Their commit lets everyone see their steps, or had no trigger.
    is_shared: bool,
    /// The running turn that recorded them.
    turn: Option<u64>,
}

/// A message's delivery before an entry changed it.
struct Undo {
    seq: Seq,
    message: MessageIndex,
    before: Delivery,
}

#[derive(Default)]
pub struct SessionState {
    messages: Vec<MessageState>,
    by_id: HashMap<MessageId, MessageIndex>,
    /// Platform messages, and the places that turn groups follow, in thread order.
    in_order: BTreeSet<(SortKey, MessageIndex)>,
    /// The groups that follow each of those.
    groups: HashMap<MessageIndex, Vec<TurnGroup>>,
    /// The turns without an id that stay with each of those in history.
    anchored: HashMap<message::Anchor, TurnIndexes>,
    /// The messages of which a reply has a quotation.
    quoted: HashSet<MessageId>,
    /// Recorded turns whose commit entry comes next.
    open_turns: Vec<MessageIndex>,
    /// Their calls and results, which are paired once that entry has told whose they are.
    open_tools: Vec<(MessageIndex, Vec<super::tools::ToolBlock>)>,
    /// It began with a turn from its channel's session.
    has_inherited: bool,
    root: Option<MessageIndex>,

    // These sets keep the cost of a turn independent of the transcript's length.
    pending: BTreeSet<MessageIndex>,
    unanswered_mentions: BTreeSet<MessageIndex>,
    awaiting_download: BTreeSet<MessageIndex>,
    unconfirmed: BTreeSet<MessageIndex>,
    /// Every change of a delivery, oldest first. It answers questions about earlier entries.
    undo: Vec<Undo>,

    /// The reset's `after`.
    after: Option<MessageIndex>,
    seen_through: Option<SortKey>,
    /// Ids from `seenThrough` whose place is not known yet.
    unplaced_seen_through: Vec<MessageIndex>,
    /// Triggers that no fetch has met, with the hash of what the bot's event said.
    unfetched_triggers: HashMap<MessageIndex, Option<u64>>,
    /// What the key's earlier sessions have answered: all up to a place, and these.
    answered_through: Option<SortKey>,
    answered_before: HashSet<MessageId>,
    lacks_earlier_answers: bool,
    receipts: HashSet<u64>,
    turns: Vec<CommittedTurn>,
    /// By [`super::entry::TurnStage::turn`].
    running: HashMap<u64, RunningTurn>,
    /// The triggers of turns that have recorded something.
    recorded_for: HashSet<MessageIndex>,
    calls: Calls,
    /// The calls that commits have left without a result.
    approvals: Vec<approvals::Approval>,
    /// The commands whose turns let everyone see their steps.
    shared_commands: HashSet<MessageIndex>,
    /// The message that each click is on.
    clicked: HashMap<MessageIndex, MessageId>,
    cuts: Cuts,
    summaries: summaries::Summaries,
    bot: Option<Mention>,
    has_commit: bool,
    has_erased_lines: bool,

    own_posts: bool,
    /// Some of a channel was read before `own_posts`, and not since.
    lacks_own_posts: bool,
    has_lead_in: bool,
    container: Option<String>,
    /// What has been read of a channel, by where each stretch begins.
    stretches: BTreeMap<SortKey, Stretch>,
    /// The entry that left a gap, until a batch that told of it is committed.
    untold_gap: Option<Seq>,
    files: HashMap<String, StoredFile>,
    our_latest: Option<SortKey>,
    active_at: Millis,

    checkpoints: Vec<Checkpoint>,

    tip: Option<String>,
}

impl SessionState {
    pub fn at(&self, index: MessageIndex) -> &MessageState {
        &self.messages[index.get()]
    }

    /// A message that a line holds or a commit has named.
    pub fn named(&self, id: &MessageId) -> Option<&MessageState> {
        self.by_id.get(id).map(|&index| self.at(index))
    }

    /// A message that a line holds.
    pub fn stored(&self, id: &MessageId) -> Option<&MessageState> {
        self.named(id).filter(|message| message.is_stored())
    }

    /// Every message and turn that is shown, in the order of their first lines.
    pub fn shown(&self) -> Vec<&MessageState> {
        let mut shown: Vec<_> = self
            .messages
            .iter()
            .filter(|message| message.is_shown())
            .collect();
        shown.sort_by_key(|message| message.since);
        shown
    }

    /// The stored platform messages from `from` through `through`, in thread order.
    pub fn between(
        &self,
        from: SortKey,
        through: SortKey,
    ) -> impl DoubleEndedIterator<Item = &MessageState> {
        self.named_between(from, through)
            .filter(|message| message.is_stored())
    }

    /// The same, with the messages that are only named.
    pub fn named_between(
        &self,
        from: SortKey,
        through: SortKey,
    ) -> impl DoubleEndedIterator<Item = &MessageState> {
        let first = (from.min(through), MessageIndex(0));
        let last = (through, MessageIndex(u32::MAX));
        let messages = self
            .in_order
            .range(first..=last)
            .map(|&(_, index)| self.at(index));
        messages.filter(move |message| message.order >= from)
    }

    pub fn is_quoted(&self, id: &MessageId) -> bool {
        self.quoted.contains(id)
    }

    /// The lead-in's messages that are not deleted.
    pub fn lead_in(&self) -> impl Iterator<Item = &MessageState> {
        let end = self.root().map_or(SortKey::END, |root| root.order);
        self.between(SortKey::START, end)
            .filter(|message| message.placement == Placement::LeadIn && !message.is_deleted())
    }

    pub fn has_erased_lines(&self) -> bool {
        self.has_erased_lines
    }

    pub fn is_erased(&self, id: &MessageId) -> bool {
        self.named(id).is_some_and(|message| message.is_erased)
    }

    /// Every message and turn that a line holds, and every message that was erased.
    pub fn all(&self) -> impl Iterator<Item = &MessageState> {
        self.messages
            .iter()
            .filter(|message| message.is_stored() || message.is_erased)
    }

    /// The messages that a commit has named and that are not shown, such as our placeholders.
    pub fn dismissed(&self) -> Vec<MessageId> {
        let is_dismissed = |message: &&MessageState| {
            message.delivery.named && !message.is_shown() && !message.is_erased
        };
        self.messages
            .iter()
            .filter(is_dismissed)
            .filter_map(|message| message.id.clone())
            .collect()
    }

    pub fn root(&self) -> Option<&MessageState> {
        self.root.map(|index| self.at(index))
    }

    /// The place of a message, if the transcript knows it.
    pub fn order_of(&self, id: &MessageId) -> Option<SortKey> {
        self.named(id)
            .filter(|message| message.is_placed)
            .map(|message| message.order)
    }

    /// The last platform message before this place that is not deleted, stored or not.
    pub fn last_placed_before(&self, order: SortKey) -> Option<&MessageState> {
        let earlier = self.in_order.range(..(order, MessageIndex(0))).rev();
        earlier
            .map(|&(_, index)| self.at(index))
            .find(|message| message.is_placed && message.is_posted() && !message.is_deleted())
    }

    /// The last message in the thread's order, stored or not, of those that `is_wanted`.
    pub fn last(&self, is_wanted: impl Fn(&MessageState) -> bool) -> Option<&MessageState> {
        self.named_between(SortKey::START, SortKey::END)
            .rfind(|message| is_wanted(message))
    }

    /// The greatest place that the transcript knows.
    pub fn newest_order(&self) -> SortKey {
        self.in_order
            .last()
            .map_or(SortKey::START, |&(order, _)| order)
    }

    /// The place of the reset's `after`.
    pub fn after(&self) -> Option<SortKey> {
        let after = self.at(self.after?);
        after.is_placed.then_some(after.order)
    }

    pub fn is_reset_after(&self, id: &MessageId) -> bool {
        self.after
            .is_some_and(|after| self.at(after).id.as_ref() == Some(id))
    }

    /// Ids that mark a place which only the platform can tell.
    pub fn unplaced_markers(&self) -> Vec<MessageId> {
        let seen_through = self
            .unplaced_seen_through
            .iter()
            .map(|&index| self.at(index));
        let after = self.after.map(|index| self.at(index));
        after
            .into_iter()
            .chain(seen_through.filter(|marker| !marker.is_deleted()))
            .filter(|marker| !marker.is_placed)
            .filter_map(|marker| marker.id.clone())
            .collect()
    }

    pub fn seen_through(&self) -> Option<SortKey> {
        self.seen_through
    }

    /// What the bot knows of a message, stored or not. `order` is its place, if the caller has it.
    pub fn delivery_of(&self, id: &MessageId, order: Option<SortKey>) -> Delivery {
        let delivery = self
            .named(id)
            .map(|message| message.delivery)
            .unwrap_or_default();
        if delivery.told.is_none() && order.is_some_and(|order| self.is_seen_through(order)) {
            return Delivery {
                told: Some(self.seq()),
                direct: true,
                ..delivery
            };
        }
        delivery
    }

    fn is_seen_through(&self, order: SortKey) -> bool {
        self.seen_through.is_some_and(|through| order <= through)
    }

    /// How many messages and changes no commit has acknowledged.
    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    /// People's messages that address the bot, and that no turn has answered.
    pub fn unanswered_mentions(&self) -> impl Iterator<Item = &MessageState> {
        let mentions = self.unanswered_mentions.iter().map(|&index| self.at(index));
        let is_new = |message: &&MessageState| {
            message
                .id
                .as_ref()
                .is_some_and(|id| !self.was_answered_before(id, Some(message.order)))
        };
        mentions
            .filter(|message| message.author_kind == Some(AuthorKind::Human))
            .filter(is_new)
    }

    /// Messages with a file that has yet to be downloaded.
    pub fn awaiting_download(&self) -> impl Iterator<Item = &MessageState> {
        self.awaiting_download.iter().map(|&index| self.at(index))
    }

    /// Messages of which an event has said something that no read has confirmed.
    pub fn unconfirmed(&self) -> impl Iterator<Item = &MessageState> {
        self.unconfirmed.iter().map(|&index| self.at(index))
    }

    pub fn stored_file(&self, file_id: &str) -> Option<&StoredFile> {
        self.files.get(file_id)
    }

    pub fn has_receipt(&self, receipt: u64) -> bool {
        self.receipts.contains(&receipt)
    }

    pub fn has_inherited(&self) -> bool {
        self.has_inherited
    }

    pub fn has_commit(&self) -> bool {
        self.has_commit
    }

    /// Oldest first.
    pub fn turns(&self) -> &[CommittedTurn] {
        &self.turns
    }

    /// The message that a recorded post answers.
    pub fn trigger_of_answer(&self, post: &MessageId) -> Option<&MessageId> {
        self.turns
            .iter()
            .rfind(|turn| turn.answers.contains(post))?
            .trigger
            .as_ref()
    }

    pub fn calls(&self) -> &Calls {
        &self.calls
    }

    pub fn cuts(&self) -> &Cuts {
        &self.cuts
    }

    pub fn own_posts(&self) -> bool {
        self.own_posts
    }

    pub fn lacks_own_posts(&self) -> bool {
        self.lacks_own_posts
    }

    pub fn has_lead_in(&self) -> bool {
        self.has_lead_in
    }

    /// Who our bot is, once a read has noted that.
    pub fn bot(&self) -> Option<&Mention> {
        self.bot.as_ref()
    }

    pub fn container(&self) -> Option<&str> {
        self.container.as_deref()
    }

    /// Whether this place of a channel lies in one of its stretches.
    pub fn has_read(&self, order: SortKey) -> bool {
        self.stretches().any(|stretch| stretch.contains(order))
    }

    /// What has been read of a channel, oldest first. Between two stretches lies a gap.
    pub fn stretches(&self) -> impl DoubleEndedIterator<Item = Stretch> {
        self.stretches.values().copied()
    }

    pub fn has_untold_gap(&self) -> bool {
        self.untold_gap.is_some()
    }

    /// The newest post of our bot that the transcript knows by id.
    pub fn our_latest(&self) -> Option<SortKey> {
        self.our_latest
    }

    /// The time of the newest message or commit.
    pub fn active_at(&self) -> Millis {
        self.active_at
    }

    /// The id of the last entry.
    pub fn tip(&self) -> Option<&str> {
        self.tip.as_deref()
    }

    /// The number of the last entry.
    pub fn seq(&self) -> Seq {
        self.checkpoint().seq
    }

    pub fn entry_count(&self) -> usize {
        self.checkpoints.len()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.checkpoints.last().copied().unwrap_or_default()
    }

    /// Whether the transcript is still what it was at `checkpoint`, perhaps with more entries.
    pub fn passes_through(&self, checkpoint: Checkpoint) -> bool {
        let found = self
            .checkpoints
            .binary_search_by_key(&checkpoint.seq, |known| known.seq);
        checkpoint.seq == Seq::ZERO
            || found.is_ok_and(|index| self.checkpoints[index] == checkpoint)
    }
}

//! The entries that a commit appends.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{
    Content, ContentBlock, Message, MessageId, Origin, Position, Role, SortKey, ThreadRef,
    batch::Batch,
    entry::{Commit, CommitKind, Entry, Meta, Native, Progress, Revision, RevisionKind, TurnStage},
    merge::text_hash,
    state::{MessageState, SessionState},
    steps::{StepPart, TurnShape, is_step_block, step_parts, without_steps},
    text_of,
    time::Millis,
    tool_blocks,
    tools::ToolBlock,
};

/// An id from a caller, with its position if the id alone tells that.
#[derive(Clone, Debug)]
pub struct GivenId {
    pub id: MessageId,
    pub position: Option<Position>,
}

impl GivenId {
    /// Its place, from the id or else from the transcript.
    pub fn order(&self, state: &SessionState) -> Option<SortKey> {
        self.position
            .map(|position| position.order)
            .or_else(|| state.order_of(&self.id))
    }
}

/// A turn to record.
pub struct NewTurn {
    pub role: Role,
    pub content: Content,
    pub native: Option<Native>,
    pub id: Option<GivenId>,
}

impl NewTurn {
    pub fn tool_blocks(&self) -> Vec<ToolBlock> {
        tool_blocks(self.role, self.content.iter().map(ContentBlock::json))
    }
}

pub struct CommitRequest {
    pub kind: CommitKind,
    pub stage: Option<TurnStage>,
    pub thread: ThreadRef,
    pub batch: Option<Batch>,
    /// The transcript still has the entries that the batch was made from. After a restore from
    /// backup it may not, and the batch then acknowledges its trigger alone.
    pub batch_is_intact: bool,
    pub turns: Vec<NewTurn>,
    pub seen: Vec<GivenId>,
    pub seen_through: Option<GivenId>,
    pub receipts: Vec<u64>,
    pub share: bool,
    pub meta: Option<Map<String, Value>>,
    pub now: Millis,
    /// The place that a message posted now would have, if the platform's order follows the clock.
    pub order_now: Option<SortKey>,
}

#[derive(Default)]
pub struct CommitPlan {
    pub entries: Vec<Entry>,
    /// How many of them are turns.
    pub recorded: usize,
}

impl CommitRequest {
    /// A request that records and acknowledges nothing.
    pub fn new(kind: CommitKind, thread: ThreadRef, now: Millis) -> Self {
        Self {
            kind,
            stage: None,
            thread,
            batch: None,
            batch_is_intact: false,
            turns: Vec::new(),
            seen: Vec::new(),
            seen_through: None,
            receipts: Vec::new(),
            share: false,
            meta: None,
            now,
            order_now: None,
        }
    }

    pub fn is_repeat(&self, state: &SessionState) -> bool {
        self.receipts
            .iter()
            .any(|&receipt| state.has_receipt(receipt))
    }

    /// Leaves only what was posted of the turns, for an asker who has been erased meanwhile.
    pub fn drop_steps(&mut self) {
        let shapes = self.turns.iter().map(|turn| TurnShape {
            role: turn.role,
            is_posted: turn.id.is_some(),
            has_tools: !turn.tool_blocks().is_empty(),
        });
        let trigger = self.batch.as_ref().and_then(|batch| batch.trigger.as_ref());
        // An erased action has only its id left, so it is treated as a command, which is private.
        let is_private = trigger.is_some_and(|trigger| trigger.id.is_of_an_action());
        let mut parts = step_parts(&shapes.collect::<Vec<_>>(), is_private).into_iter();
        self.turns.retain_mut(|turn| {
            turn.native = None;
            turn.content = without_steps(&turn.content);
            parts.next() == Some(StepPart::Blocks) && !turn.content.is_empty()
        });
        if let Some(trigger) = self.batch.as_mut().and_then(|batch| batch.trigger.as_mut()) {
            trigger.author = None;
        }
    }
}

/// A repeat of an earlier commit appends nothing.
pub fn plan(state: &SessionState, mut request: CommitRequest) -> CommitPlan {
    if request.is_repeat(state) {
        return CommitPlan::default();
    }
    let corrections = take_recorded(state, &mut request.turns);

    let mut commit = Commit {
        kind: request.kind,
        stage: request.stage,
        receipts: request.receipts.clone(),
        ..Commit::default()
    };
    acknowledge_batch(state, &request, &mut commit);
    acknowledge_named(state, &request, &mut commit);
    if let Some(through) = &request.seen_through {
        let order = through.order(state);
        let is_old = order
            .zip(state.seen_through())
            .is_some_and(|(order, known)| order <= known);
        if !is_old {
            commit.seen_through = Some(through.id.clone());
            commit.seen_through_order = order;
        }
    }

    let own_posts =
        request.batch.as_ref().is_some_and(|batch| batch.own_posts) && !state.own_posts();
    let mut entries: Vec<Entry> = Progress {
        own_posts,
        ..Progress::default()
    }
    .into_entry()
    .into_iter()
    .collect();

    // A batch has just read the thread, so whatever is adopted later was posted after it.
    let order_without_id = match (&request.batch, request.order_now) {
        (None, Some(now)) => now.max(state.newest_order()),
        _ => state.newest_order(),
    };
    let recorded = request.turns.len() + corrections.len();
    entries.extend(corrections);
    let entry = |turn| turn_entry(turn, &request.thread, request.now, order_without_id);
    entries.extend(request.turns.into_iter().map(entry));

    commit.batch = request.batch.map(|batch| match request.kind {
        CommitKind::Final => batch,
        // Such a commit acknowledges no batch, so it keeps only the fields that place its turns.
        CommitKind::Interim | CommitKind::Inherited => Batch {
            trigger: batch.trigger,
            after: batch.after,
            ..Batch::default()
        },
    });
    commit.meta = request.meta;
    commit.share = request.share && (recorded > 0 || request.stage.is_some());
    if recorded > 0 || !state.has_commit() || commit != Commit::default() {
        entries.push(Entry::Commit(Box::new(commit)));
    }
    CommitPlan { entries, recorded }
}

/// Takes out the turns that are recorded already, or erased. If one of them is a post of the bot
/// that now has other content, its revision is returned.
fn take_recorded(state: &SessionState, turns: &mut Vec<NewTurn>) -> Vec<Entry> {
    let mut corrections = Vec::new();
    turns.retain_mut(|turn| {
        let Some(given) = &turn.id else { return true };
        let Some(stored) = state
            .stored(&given.id)
            .filter(|stored| stored.recorded.is_some())
        else {
            return !state.is_erased(&given.id);
        };
        if turn.role != Role::Assistant || !stored.is_recorded_answer() {
            return false;
        }
        let (steps, said) = std::mem::take(&mut turn.content)
            .into_iter()
            .partition(is_step_block);
        corrections.extend(correction(stored, said));

        // A post that is edited as the work goes on may come with new calls. They stay, as steps.
        (turn.content, turn.id, turn.native) = (steps, None, None);
        !turn.tool_blocks().is_empty()
    });
    corrections
}

/// What an earlier transcript gains from a commit that corrects posts which it has recorded.
pub fn corrections_of_copy(state: &SessionState, posts: &[(MessageId, Content)]) -> Vec<Entry> {
    let correct = |(id, content): &(MessageId, Content)| {
        let stored = state
            .stored(id)
            .filter(|stored| stored.is_recorded_answer())?;
        correction(
            stored,
            content
                .iter()
                .filter(|block| !is_step_block(block))
                .cloned()
                .collect(),
        )
    };
    let mut entries: Vec<Entry> = posts.iter().filter_map(correct).collect();
    if !entries.is_empty() {
        let closing = Commit {
            kind: CommitKind::Interim,
            ..Commit::default()
        };
        entries.push(Entry::Commit(Box::new(closing)));
    }
    entries
}

fn correction(stored: &MessageState, content: Content) -> Option<Entry> {
    let text = text_hash(&text_of(&content));
    let shown = match stored.fetched().filter(|_| stored.shows_platform_content()) {
        Some(fetched) => fetched.text,
        None => stored.recorded?.text,
    };
    let revision = Revision {
        message_id: stored.id.clone()?,
        kind: RevisionKind::Edited,
        rewritten: true,
        author: None,
        reply_to: None,
        content,
    };
    let meta = Meta {
        text,
        in_commit: true,
        ..Meta::default()
    };
    (text != shown && !stored.is_deleted()).then_some(Entry::Revision { revision, meta })
}

fn acknowledge_batch(state: &SessionState, request: &CommitRequest, commit: &mut Commit) {
    let Some(batch) = request
        .batch
        .as_ref()
        .filter(|_| request.batch_is_intact && request.kind == CommitKind::Final)
    else {
        return;
    };
    commit.as_of = Some(batch.at);
    for offer in state.offered(batch) {
        let is_omitted = batch.omits(offer.message);
        if is_omitted && offer.is_repeat {
            continue;
        }
        commit.carried.extend(offer.message.id.clone());
        if is_omitted {
            commit.omitted.extend(offer.message.id.clone());
        }
    }
    // The answered messages are listed by id, because once the trigger is erased nothing tells who
    // the asker was.
    commit.answered = state.covered_by(batch);
}

/// Acknowledges what the bot has without a batch: the trigger, the turns that it records, and the
/// ids in `seen`. Any of which it has an older version is listed as outdated, so that the next
/// batch still offers the change.
fn acknowledge_named(state: &SessionState, request: &CommitRequest, commit: &mut Commit) {
    let trigger = request
        .batch
        .as_ref()
        .and_then(|batch| batch.trigger.as_ref())
        .map(|trigger| &trigger.id)
        .filter(|_| request.kind == CommitKind::Final);
    // `named` alone is not enough. It is also set for a message that only an earlier session named,
    // which the bot does not have in this one.
    let is_seen = |id| {
        state.named(id).is_some_and(|message| {
            message.delivery.named && message.delivery.direct && message.delivery.answered
        })
    };
    let mut named = HashSet::new();
    let seen = request.seen.iter().map(|given| &given.id).chain(trigger);
    commit.seen = seen
        .filter(|id| !is_seen(id))
        .filter(|id| named.insert(*id))
        .cloned()
        .collect();

    let knowledge = Knowledge {
        request,
        carried: commit.carried.iter().collect(),
        as_of: commit.as_of,
    };
    let mut outdated = Vec::new();
    for turn in request.turns.iter().filter(|turn| turn.role == Role::User) {
        let Some(given) = &turn.id else { continue };
        named.remove(&given.id);
        let text = Some(text_hash(&text_of(&turn.content)));
        if state
            .stored(&given.id)
            .is_some_and(|message| !knowledge.is_current(message, text))
        {
            outdated.push(given.id.clone());
        }
    }
    for id in commit.seen.iter().filter(|id| named.contains(id)) {
        if state
            .stored(id)
            .is_some_and(|message| !knowledge.is_current(message, None))
        {
            outdated.push(id.clone());
        }
    }
    commit.outdated = outdated;
}

/// What a commit shows about the versions that the bot has.
struct Knowledge<'a> {
    request: &'a CommitRequest,
    carried: HashSet<&'a MessageId>,
    as_of: Option<super::Seq>,
}

impl Knowledge<'_> {
    /// Whether the bot has the message's newest version. `recorded_text` is the hash of the text
    /// that this commit records for it.
    fn is_current(&self, message: &MessageState, recorded_text: Option<u64>) -> bool {
        let delivery = message.delivery;
        let batch = self.request.batch.as_ref();
        let trigger = batch
            .and_then(|batch| batch.trigger.as_ref())
            .filter(|trigger| Some(&trigger.id) == message.id.as_ref());

        let is_carried = message
            .id
            .as_ref()
            .is_some_and(|id| self.carried.contains(id));
        let is_in_conversation =
            trigger.is_some() && batch.is_some_and(|batch| batch.format.is_some());
        let is_unchanged_since_batch = self.as_of.is_some_and(|at| delivery.changed <= at);
        if (is_carried || is_in_conversation) && is_unchanged_since_batch {
            return true;
        }
        if delivery.deleted {
            return false;
        }
        let Some(fetched) = message.fetched() else {
            return true;
        };
        let event_source = trigger.and_then(|trigger| trigger.source);
        if recorded_text == Some(fetched.text)
            || (event_source.is_some() && event_source == fetched.source)
        {
            return true;
        }
        if trigger.is_some() || recorded_text.is_some() {
            // An event has the text as it was first posted.
            return !message.was_edited();
        }
        match delivery.told {
            Some(_) => delivery.is_current(),
            // With `seen` the bot vouches for the message as it stood when the turn began.
            None => !message.rewritten || self.as_of.is_none() || is_unchanged_since_batch,
        }
    }
}

fn turn_entry(turn: NewTurn, thread: &ThreadRef, now: Millis, order_without_id: SortKey) -> Entry {
    let position = turn.id.as_ref().and_then(|given| given.position);
    let meta = Meta {
        order: match &turn.id {
            Some(_) => position.map(|position| position.order),
            None => Some(order_without_id),
        },
        text: text_hash(&text_of(&turn.content)),
        in_commit: true,
        tool_results: turn.content.iter().any(|block| block.is("tool_result")),
        tools: turn.tool_blocks(),
        ..Meta::default()
    };
    let message = Message {
        role: turn.role,
        timestamp: position.map_or(now, |position| position.time),
        content: turn.content,
        origin: turn
            .id
            .map(|given| Origin::recorded(thread.clone(), given.id)),
    };
    Entry::Message {
        message,
        meta,
        native: turn.native,
    }
}

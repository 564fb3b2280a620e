//! How each entry changes the state.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Checkpoint, Delivery, Fetched, MessageIndex, MessageState, SessionState, Undo,
    message::Recorded, timeline::Closing,
};
use crate::core::{
    Interaction, InteractionKind, Message, MessageId, Placement, Position, Role, Seq, SortKey,
    channel_walk::Stretch,
    entry::{Entry, Header, LeftOut, Meta, Progress, Revision, RevisionKind},
    time::Millis,
};

/// What a line has besides its entry.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// Counted from 1, blank lines included.
    pub number: u32,
    /// None if the line cannot be read.
    pub id: Option<String>,
    /// The first release wrote none. Its entries are numbered by counting.
    pub seq: Option<Seq>,
    pub time: Millis,
}

impl SessionState {
    pub fn new(header: &Header, line: Line) -> Self {
        let mut state = Self::default();
        state.advance(line);
        // The first entry has no parent.
        state.tip = None;
        state.lacks_earlier_answers =
            header.previous_session_id.is_some() && !header.has_earlier_answers;
        state.after = header
            .after
            .as_ref()
            .map(|id| state.name(id, header.after_order));
        state
    }

    /// Takes in a line that is damaged, or that holds no entry of ours.
    pub fn skip(&mut self, line: Line) {
        self.advance(line);
        // The line may have been a commit, so there is no telling who asked for the open turns.
        self.add_calls(None);
        self.close_turns(Closing::default());
    }

    pub fn apply<C>(&mut self, line: Line, entry: &Entry<C>) {
        self.advance(line.clone());
        match entry {
            Entry::Message { message, meta, .. } => self.add_message(&line, message, meta),
            Entry::Revision { revision, meta } => self.revise(&line, revision, meta),
            Entry::Commit(commit) => self.acknowledge(line, commit),
            Entry::Progress(progress) => self.note_progress(progress),
            Entry::LeftOut(reply) => self.note_left_out(reply),
            Entry::Summary(summary) => self.note_summary(summary),
            Entry::Erased(erased) => {
                self.has_erased_lines = true;
                if let Some(id) = &erased.message_id {
                    let index = self.name(id, erased.order);
                    self.messages[index.get()].is_erased = true;
                }
            }
        }
    }

    fn advance(&mut self, line: Line) {
        let previous = self.checkpoint();
        let next = previous.seq.next();
        let seq = line.seq.map_or(next, |seq| seq.max(next));
        let id = line.id.as_deref().unwrap_or_default();
        let chain = xxh3_64_with_seed(id.as_bytes(), previous.chain);
        self.checkpoints.push(Checkpoint { seq, chain });

        if line.id.is_some() {
            self.tip = line.id;
        }
    }

    /// Adds the state of a message that has no lines yet.
    pub(super) fn push(&mut self, id: Option<MessageId>, order: SortKey) -> MessageIndex {
        let index = MessageIndex(self.messages.len() as u32);
        self.messages.push(MessageState::named(index, id, order));
        index
    }

    /// Finds or adds the state of a platform message, and gives it its place if that is known.
    pub(super) fn name(&mut self, id: &MessageId, order: Option<SortKey>) -> MessageIndex {
        let index = self.by_id.get(id).copied().unwrap_or_else(|| {
            let first_order = order.unwrap_or_else(|| self.newest_order());
            let index = self.push(Some(id.clone()), first_order);
            self.by_id.insert(id.clone(), index);
            self.in_order.insert((first_order, index));
            index
        });
        if let Some(order) = order {
            self.place(index, order);
        }
        index
    }

    fn place(&mut self, index: MessageIndex, order: SortKey) {
        let message = &mut self.messages[index.get()];
        if message.is_placed {
            return;
        }
        message.is_placed = true;
        if message.order != order {
            self.in_order.remove(&(message.order, index));
            self.in_order.insert((order, index));
            message.order = order;
        }
        if self.unplaced_seen_through.contains(&index) {
            self.unplaced_seen_through.retain(|&marker| marker != index);
            self.see_through(order);
        }
    }

    /// Changes a message's delivery. Every such change goes through here, so that the undo log and
    /// the sets stay in step.
    pub(super) fn update(&mut self, index: MessageIndex, change: impl FnOnce(&mut Delivery)) {
        let seq = self.seq();
        let message = &mut self.messages[index.get()];
        let before = message.delivery;
        change(&mut message.delivery);
        // A batch covers a message only if the message was stored before the batch began. So
        // nobody asks how the message stood before its first entry.
        if message.delivery != before && message.since != Some(seq) {
            self.undo.push(Undo {
                seq,
                message: index,
                before,
            });
        }

        let delivery = message.delivery;
        let is_live =
            |has: fn(Fetched) -> bool| !delivery.deleted && message.fetched().is_some_and(has);
        let memberships = [
            (
                &mut self.pending,
                message.is_stored() && delivery.news(message.role).is_some(),
            ),
            (&mut self.unconfirmed, message.is_unconfirmed),
            (
                &mut self.unanswered_mentions,
                is_live(|fetched| fetched.addresses_bot) && !delivery.answered,
            ),
            (
                &mut self.awaiting_download,
                is_live(|fetched| fetched.awaits_download) && !message.is_recorded_answer(),
            ),
        ];
        for (set, belongs) in memberships {
            if belongs {
                set.insert(index);
            } else {
                set.remove(&index);
            }
        }
    }

    /// Notes that the bot has the message as it stands now, and not from a batch.
    pub(super) fn mark_direct(&mut self, index: MessageIndex) {
        let now = self.seq();
        self.update(index, |delivery| {
            delivery.told = Some(now);
            delivery.only_omitted = false;
            delivery.direct = true;
        });
    }

    pub(super) fn mark_answered(&mut self, index: MessageIndex) {
        self.update(index, |delivery| delivery.answered = true);
    }

    fn add_message<C>(&mut self, line: &Line, message: &Message<C>, meta: &Meta) {
        self.active_at = self.active_at.max(line.time);
        let index = match &message.origin {
            Some(origin) => self.name(&origin.message_id, meta.order),
            None => self.push(None, meta.order.unwrap_or_else(|| self.newest_order())),
        };
        let now = self.seq();
        let state = &mut self.messages[index.get()];
        let is_first_line = !state.is_stored();
        if is_first_line {
            state.since = Some(now);
            state.line = line.number;
            state.time = line.time;
            state.role = message.role;
            self.summaries.note_message(now, index);
            self.update(index, |delivery| delivery.changed = now);
        }

        let is_adopted = message.origin.as_ref().is_some_and(|origin| origin.adopted);
        if is_adopted && is_first_line {
            // It is there, whatever an earlier entry has said.
            self.update(index, |delivery| delivery.deleted = false);
            self.note_quote(
                message
                    .origin
                    .as_ref()
                    .and_then(|origin| origin.reply_to.as_ref()),
                meta,
            );
            self.adopt(index, self.seq(), message, meta);
        } else if !is_adopted && self.at(index).recorded.is_none() {
            let entry = self.seq();
            let state = &mut self.messages[index.get()];
            state.recorded = Some(Recorded {
                entry,
                text: meta.text,
                tool_results: meta.tool_results,
                has_tools: !meta.tools.is_empty(),
                at: line.time,
            });
            // The bot's own words replace whatever a fetch has found of its post so far.
            state.rewritten &= message.role == Role::User;
            state.role = message.role;
            if !meta.tools.is_empty() {
                self.open_tools.push((index, meta.tools.clone()));
            }
            self.mark_direct(index);
            self.open_turns.push(index);
        }
        self.note_our_post(index);
    }

    fn adopt<C>(&mut self, index: MessageIndex, entry: Seq, message: &Message<C>, meta: &Meta) {
        let state = &mut self.messages[index.get()];
        state.adopted = Some(entry);
        if let Some(author) = message.author() {
            state.set_author(&author.id, author.kind);
        }
        self.note_fetch(index, meta);
        if let Some(action) = message
            .origin
            .as_ref()
            .and_then(|origin| origin.action.as_ref())
        {
            self.note_action(index, action);
        }

        // A trigger that was edited before any fetch met it woke the bot with its earlier text.
        let is_news = match self.unfetched_triggers.remove(&index) {
            Some(event_source) => meta.edited_at.is_some() && event_source != meta.source,
            None => false,
        };
        let state = self.at(index);
        let is_seen_through = self.is_seen_through(state.order);
        if !is_news && (state.delivery.direct || is_seen_through) {
            self.mark_direct(index);
        }
        if is_seen_through {
            self.mark_answered(index);
        }
    }

    fn note_action(&mut self, index: MessageIndex, action: &Interaction) {
        let state = &mut self.messages[index.get()];
        (state.action, state.is_sighted) = (Some(action.kind), false);
        if let (InteractionKind::Click, Some(on)) = (action.kind, &action.on) {
            self.clicked.insert(index, on.clone());
        }
    }

    fn note_fetch(&mut self, index: MessageIndex, meta: &Meta) {
        let state = &mut self.messages[index.get()];
        state.fetched = Some(Box::new(Fetched::from(meta)));
        state.fetched_at = meta.fetched_at;
        state.is_sighted |= !meta.unconfirmed;
        state.is_unconfirmed = meta.unconfirmed;
        // The first placement stays, so a message of the lead-in remains one.
        if state.placement == Placement::Reply {
            state.placement = meta.placement;
        }
        if state.placement == Placement::Root {
            self.root = Some(index);
        }
        self.files.extend(meta.files.clone());
        self.update(index, |_| {});
    }

    fn note_quote(&mut self, answered: Option<&MessageId>, meta: &Meta) {
        self.quoted
            .extend(answered.filter(|_| meta.quote.is_some()).cloned());
    }

    fn note_left_out(&mut self, reply: &LeftOut) {
        let seq = self.seq();
        let index = self.name(&reply.message_id, Some(reply.position.order));
        let state = &mut self.messages[index.get()];
        state.left_out = reply.author.as_ref().map(|_| seq);
        if let Some(author) = &reply.author {
            state.set_author(&author.id, author.kind);
            state.time = reply.position.time;
        }
    }

    fn note_our_post(&mut self, index: MessageIndex) {
        let state = self.at(index);
        if state.role == Role::Assistant && state.is_placed {
            self.our_latest = self.our_latest.max(Some(state.order));
        }
    }

    fn revise<C>(&mut self, line: &Line, revision: &Revision<C>, meta: &Meta) {
        if self.stored(&revision.message_id).is_none() {
            return;
        }
        let index = self.name(&revision.message_id, meta.order);
        let is_deletion = revision.kind == RevisionKind::Deleted;
        let entry = self.seq();
        let state = &mut self.messages[index.get()];
        state.rewritten = revision.rewritten;
        state.is_unconfirmed = meta.unconfirmed;
        if is_deletion {
            // The hashes stay, to tell whether a message that reappears has also changed.
            state.fetched_at = meta.fetched_at;
        } else if let Some(recorded) = state.recorded.as_mut().filter(|_| meta.in_commit) {
            // The bot has corrected its own post, and no fetch has had a part in that.
            (recorded.text, recorded.at) = (meta.text, line.time);
            state.revision = Some(entry);
            state.fetched = None;
        } else {
            state.revision = Some(entry);
            if let Some(author) = &revision.author {
                state.set_author(&author.id, author.kind);
            }
            self.note_fetch(index, meta);
            self.note_quote(revision.reply_to.as_ref(), meta);
        }
        if revision.kind != RevisionKind::Completed {
            self.summaries.withdraw_for(index);
            let now = self.seq();
            self.update(index, |delivery| {
                delivery.changed = now;
                delivery.deleted = is_deletion;
            });
        }
    }

    fn note_progress(&mut self, progress: &Progress) {
        if progress.own_posts && !self.own_posts {
            self.own_posts = true;
            self.lacks_own_posts = !self.stretches.is_empty();
        }
        self.lacks_own_posts &= !progress.own_posts_read;
        self.has_lead_in |= progress.lead_in;
        self.lacks_earlier_answers &= !progress.has_earlier_answers;
        if progress.container.is_some() {
            self.container.clone_from(&progress.container);
        }
        if progress.bot.is_some() {
            self.bot.clone_from(&progress.bot);
        }
        if let Some(stretch) = progress.read {
            self.add_stretch(stretch);
        }
        self.answered_through = self.answered_through.max(progress.answered.through);
        self.answered_before
            .extend(progress.answered.ids.iter().cloned());
        for id in &progress.gone {
            let index = self.name(id, None);
            self.update(index, |delivery| delivery.deleted = true);
        }
        for id in &progress.dismissed {
            let index = self.name(id, None);
            self.update(index, |delivery| delivery.named = true);
        }
        for sighting in &progress.sighted {
            let Position { order, time } = sighting.position;
            let index = self.name(&sighting.message_id, Some(order));
            let state = &mut self.messages[index.get()];
            state.is_sighted |= !sighting.by_id;
            state.was_looked_up |= sighting.by_id;
            state.time = time;
            self.note_our_post(index);
        }
    }

    fn add_stretch(&mut self, mut stretch: Stretch) {
        let touched: Vec<Stretch> = self
            .stretches()
            .filter(|known| known.touches(stretch))
            .collect();
        if touched.is_empty() && !self.stretches.is_empty() {
            self.untold_gap = Some(self.seq());
        }
        for known in touched {
            self.stretches.remove(&known.from);
            stretch.from = stretch.from.min(known.from);
            stretch.through = stretch.through.max(known.through);
        }
        self.stretches.insert(stretch.from, stretch);
    }
}

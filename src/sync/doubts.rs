//! Messages that a read lacks. A listing proves that some are gone. The others are in doubt, and
//! the platform is asked for each of them.

use std::collections::HashMap;

use super::{copies::Covered, run::Run, writer::Stop};
use crate::{
    core::{
        MessageId, Post, ReasonCode, Seq, SortKey,
        deletions::{Comparison, Exhaustive, deletions},
        entry::{Progress, Sighting},
        merge::FetchStart,
        plan::Need,
        state::SessionState,
    },
    platforms::{self, Conversation, ConversationKind, ReadError},
};

/// One sync asks for at most this many. Later ones go on with the rest.
pub const MOST_ASKED: usize = 20;

#[derive(Default)]
pub struct Doubts {
    ids: Vec<MessageId>,
    /// For each doubted answer that another transcript holds, its trigger.
    pub triggers: HashMap<MessageId, MessageId>,
    /// The platform hides old messages. Asked for one, it would say that it is gone, so no doubt is
    /// followed up.
    pub platform_hides_messages: bool,
}

impl Doubts {
    pub fn add(&mut self, ids: impl IntoIterator<Item = MessageId>) {
        self.ids.extend(ids);
    }
}

/// What the transcript has in a stretch that a reading lacks.
#[derive(Default)]
struct Absent {
    missing: Vec<MessageId>,
    unlisted_answers: Vec<MessageId>,
}

impl Run<'_> {
    async fn lacking(
        &self,
        stretch: Exhaustive,
        seen: Vec<SortKey>,
        start: FetchStart,
    ) -> Result<Absent, Stop> {
        self.look(move |state| {
            let comparison = Comparison {
                state,
                stretch: &stretch,
                start,
                was_seen: |order| seen.binary_search(&order).is_ok(),
            };
            Absent {
                missing: comparison.missing().cloned().collect(),
                unlisted_answers: comparison.unlisted_answers().cloned().collect(),
            }
        })
        .await
    }

    /// Marks as deleted the stored messages that a whole listing of the stretch lacks. `seen` is
    /// sorted. With `concerns_others`, the listing is also kept to be compared with the thread's
    /// other transcripts.
    pub async fn settle_stretch(
        &mut self,
        stretch: Exhaustive,
        seen: Vec<SortKey>,
        start: FetchStart,
        concerns_others: bool,
    ) -> Result<(), Stop> {
        if concerns_others {
            let (stretch, seen) = (stretch.clone(), seen.clone());
            self.writer.learned.covered.push(Covered {
                stretch,
                seen,
                time: start.time,
            });
        }
        let lacking = self.lacking(stretch, seen, start).await?;
        self.doubts.add(lacking.unlisted_answers);
        self.note_gone(lacking.missing, start).await
    }

    /// Puts in doubt the stored messages that a listing lacks, when it is shorter than the
    /// platform's count. `seen` is sorted.
    pub async fn doubt_stretch(
        &mut self,
        stretch: Exhaustive,
        seen: Vec<SortKey>,
        start: FetchStart,
    ) -> Result<(), Stop> {
        let lacking = self.lacking(stretch, seen, start).await?;
        self.doubts
            .add(lacking.missing.into_iter().chain(lacking.unlisted_answers));
        Ok(())
    }

    /// Puts in doubt a channel's stored messages that lie outside its stretches, such as one that
    /// was adopted because a reply answers it. No walk lists those, so they must be asked for.
    pub async fn doubt_unlisted(&mut self) -> Result<(), Stop> {
        let outside = |state: &SessionState| -> Vec<MessageId> {
            let messages = state.between(SortKey::START, SortKey::END);
            let live = messages.filter(|message| message.is_sighted && !message.is_deleted());
            live.filter(|message| !state.has_read(message.order))
                .filter_map(|message| message.id.clone())
                .collect()
        };
        let ids = self.look(outside).await?;
        // Once each has been asked for, the round begins again.
        let asked = &mut self.watermark.unlisted;
        if ids.iter().all(|id| asked.contains(id)) {
            asked.retain(|id| !ids.contains(id));
        }
        self.doubts.add(ids);
        Ok(())
    }

    async fn note_gone(&mut self, ids: Vec<MessageId>, start: FetchStart) -> Result<(), Stop> {
        if ids.is_empty() {
            return Ok(());
        }
        self.writer.learned.gone.extend(ids.iter().cloned());
        self.writer
            .merge(start, Vec::new(), move |merger| {
                deletions(merger.state, &ids, start)
            })
            .await
    }

    /// Asks for each message that is in doubt, or that an event has named and no page has shown.
    pub async fn resolve_doubts(
        &mut self,
        conversation: &Conversation,
        read_from: Seq,
    ) -> Result<(), Stop> {
        let mut ids = std::mem::take(&mut self.doubts.ids);
        ids.retain(|id| !self.watermark.unlisted.contains(id));
        ids.reverse();
        let suspects = self.suspects(read_from).await?;
        ids.splice(..0, suspects.into_iter().map(|(id, _)| id));
        if self.doubts.platform_hides_messages {
            return Ok(());
        }
        // A caller who asks for everything is not told `complete` while any doubt is left.
        let most = if self.writer.request.need == Need::Everything {
            usize::MAX
        } else {
            MOST_ASKED
        };
        let mut asked = 0;
        for id in ids {
            if asked < most
                && !self.writer.has_fetched(&id)
                && !self.writer.learned.gone.contains(&id)
            {
                asked += 1;
                self.ask_for(conversation, id).await?;
            }
        }
        Ok(())
    }

    /// Asks for the replies up to this place that events have named. It gives the places of those
    /// that are gone, which explain a count that has fallen.
    pub async fn deleted_replies_through(
        &mut self,
        conversation: &Conversation,
        last: SortKey,
        read_from: Seq,
    ) -> Result<Vec<SortKey>, Stop> {
        let root = self
            .writer
            .session
            .as_ref()
            .and_then(|session| session.root);
        let mut suspects = self.suspects(read_from).await?;
        suspects.retain(|&(_, order)| order <= last && root.is_none_or(|root| order > root));
        let mut gone = Vec::new();
        for (id, order) in suspects.into_iter().take(MOST_ASKED) {
            self.ask_for(conversation, id.clone()).await?;
            gone.extend(self.writer.learned.gone.contains(&id).then_some(order));
        }
        Ok(gone)
    }

    /// The messages that events have named, and those that were unconfirmed before the read began.
    async fn suspects(&self, read_from: Seq) -> Result<Vec<(MessageId, SortKey)>, Stop> {
        let has_unconfirmed = self
            .writer
            .session
            .as_ref()
            .is_some_and(|session| session.oldest_unconfirmed.is_some());
        let orders = self
            .hint
            .as_ref()
            .map_or_else(Vec::new, |hint| hint.orders.clone());
        if orders.is_empty() && !has_unconfirmed {
            return Ok(Vec::new());
        }
        self.look(move |state| {
            let hinted = orders
                .iter()
                .flat_map(|&order| state.named_between(order, order));
            let hinted = hinted.filter(|message| {
                (message.is_stored() || message.is_left_out()) && !message.is_unconfirmed
            });
            let unconfirmed = state
                .unconfirmed()
                .filter(|message| message.delivery.changed <= read_from);
            let suspects = hinted
                .chain(unconfirmed)
                .filter(|message| message.is_posted() && !message.is_gone());
            suspects
                .filter_map(|message| Some((message.id.clone()?, message.order)))
                .collect()
        })
        .await
    }

    async fn ask_for(&mut self, conversation: &Conversation, id: MessageId) -> Result<(), Stop> {
        let start = self.writer.fetch_start();
        let wanted = id.clone();
        let held = self
            .look(move |state| HeldMessage::in_state(state, &wanted))
            .await?;
        let trigger = held.trigger.or_else(|| self.doubts.triggers.remove(&id));
        let found = match self.find(conversation, &id, trigger).await {
            // An answer that neither has the message nor says that it is gone proves nothing.
            Err(Stop::Platform(reason)) if reason.code == ReasonCode::Unreadable => return Ok(()),
            found => found?,
        };
        let Some(post) = found else {
            return self.note_gone(vec![id], start).await;
        };
        self.watermark.unlisted.push(id.clone());
        if post.tombstone || held.is_sighted || held.is_unconfirmed {
            return self.writer.merge(start, vec![post], |_| Vec::new()).await;
        }
        // No listing of this session has shown the message, so it is neither adopted nor expected
        // in a later one. The other transcripts are told of its present text.
        let sighted = Vec::from_iter(held.is_stored.then(|| Sighting {
            message_id: id,
            position: post.position(),
            by_id: true,
        }));
        self.writer.learned.changed.push(post);
        self.writer
            .note(Progress {
                sighted,
                ..Progress::default()
            })
            .await
    }

    /// Asks the platform for a message. A channel's session may have recorded an answer that stands
    /// in the thread under its `trigger`, so that thread is asked too.
    async fn find(
        &self,
        conversation: &Conversation,
        id: &MessageId,
        trigger: Option<MessageId>,
    ) -> Result<Option<Post>, Stop> {
        let (source, cx) = (self.writer.source, &self.cx);
        let found = cx.bound(source.message(conversation, id, cx)).await?;
        let is_channel = conversation.kind == ConversationKind::Channel;
        let under = trigger.filter(|_| found.is_none() && is_channel);
        let Some(thread) =
            under.and_then(|trigger| platforms::thread_under(&conversation.thread, &trigger))
        else {
            return Ok(found);
        };
        match cx.bound(source.resolve(&thread, None, cx)).await {
            Ok(thread) => Ok(cx.bound(source.message(&thread, id, cx)).await?),
            Err(ReadError::Failed(reason)) if reason.code != ReasonCode::NotFound => {
                Err(reason.into())
            }
            Err(_) => Ok(None),
        }
    }
}

/// How a session holds a message.
struct HeldMessage {
    is_stored: bool,
    is_sighted: bool,
    is_unconfirmed: bool,
    /// For an answer that no read has listed, the message that it answers.
    trigger: Option<MessageId>,
}

impl HeldMessage {
    fn in_state(state: &SessionState, id: &MessageId) -> Self {
        let stored = state.stored(id);
        let is_sighted = stored.is_some_and(|stored| stored.is_sighted);
        Self {
            is_stored: stored.is_some(),
            is_unconfirmed: stored.is_some_and(|stored| stored.is_unconfirmed),
            is_sighted,
            trigger: state.trigger_of_answer(id).cloned().filter(|_| !is_sighted),
        }
    }
}

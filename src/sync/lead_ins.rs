//! A thread's lead-in: the messages of its channel before the root. The thread's own pages never
//! show them, so their edits and deletions are looked for here.

use std::{collections::HashSet, sync::Arc, time::Duration};

use memchr::memmem;

use super::{
    Syncer,
    copies::{Informant, Learned},
    run::Run,
    writer::Stop,
};
use crate::{
    blocking::blocking,
    cache::LeadInRow,
    clock,
    core::{
        Accounting, MessageId, Placement, Post, SortKey, ThreadRef,
        deletions::Exhaustive,
        entry::Progress,
        plan::Need,
        state::{MessageState, SessionState},
    },
    error::{Error, Result},
    http::{Context, Priority},
    platforms::{self, Conversation, ConversationKind, News},
};

/// The longest lead-in.
pub const MAX_LEAD_IN: usize = 100;
const TIME_FOR_AN_EVENT: Duration = Duration::from_secs(120);

fn places_of_lead_in(state: &SessionState) -> Vec<(MessageId, SortKey)> {
    let place = |message: &MessageState| Some((message.id.clone()?, message.order));
    state.lead_in().filter_map(place).collect()
}

impl Run<'_> {
    /// Adopts the lead-in if it is asked for and not there yet. An audit reads it again.
    pub async fn read_lead_in(&mut self, conversation: &Conversation) -> Result<(), Stop> {
        let request = self.writer.request;
        let takes_lead_in = self
            .writer
            .session
            .as_ref()
            .is_none_or(|session| session.takes_lead_in);
        match conversation.kind {
            ConversationKind::Channel => Ok(()),
            ConversationKind::Thread if takes_lead_in && request.lead_in > 0 => {
                self.adopt_lead_in(conversation).await
            }
            ConversationKind::Thread if request.need > Need::New => {
                self.audit_lead_in(conversation).await
            }
            ConversationKind::Thread => Ok(()),
        }
    }

    async fn fetch_lead_in(
        &self,
        conversation: &Conversation,
        count: usize,
    ) -> Result<Vec<Post>, Stop> {
        let fetched = self
            .cx
            .bound(self.writer.source.lead_in(conversation, count, &self.cx))
            .await;
        let mut posts = fetched.map_err(|reason| reason.while_trying("read the lead-in"))?;
        posts.sort_by_key(|post| post.order);
        posts.dedup_by_key(|post| post.order);
        posts.drain(..posts.len().saturating_sub(count));
        for post in &mut posts {
            post.placement = Placement::LeadIn;
            post.listing = Accounting::Unlisted;
            // A mention there is answered in the channel or in its own thread, not in this one.
            post.addresses_bot = false;
        }
        Ok(posts)
    }

    async fn adopt_lead_in(&mut self, conversation: &Conversation) -> Result<(), Stop> {
        let start = self.writer.fetch_start();
        let posts = self
            .fetch_lead_in(conversation, self.writer.request.lead_in)
            .await?;

        // The cache's table is written before the transcript, so that no crash leaves a copy that
        // cannot be found.
        let places: Vec<_> = posts
            .iter()
            .map(|post| (post.id.clone(), post.order))
            .collect();
        let (cache, thread) = (
            self.writer.syncer.cache.clone(),
            conversation.thread.clone(),
        );
        let channel = platforms::channel_of(&thread, conversation.container.as_deref());
        blocking(move || Ok(cache.add_lead_ins(&channel, &thread, &places))).await?;

        let done = Progress {
            lead_in: true,
            ..Progress::default()
        };
        self.writer
            .merge(start, posts, |_| Vec::from_iter(done.into_entry()))
            .await
    }

    /// Reads the lead-in again for edits and deletions, also for the thread's archives and other
    /// sessions.
    async fn audit_lead_in(&mut self, conversation: &Conversation) -> Result<(), Stop> {
        let own: Vec<(MessageId, SortKey)> = self.look(places_of_lead_in).await?;
        let (syncer, thread) = (self.writer.syncer.clone(), conversation.thread.clone());
        let channel = platforms::channel_of(&thread, conversation.container.as_deref());
        let (own_id, mut all) = (
            self.writer
                .session
                .as_ref()
                .map(|session| session.id.clone()),
            own.clone(),
        );
        let gather = move || {
            for other in
                syncer.transcripts_on(&thread, |header| Some(&header.id) != own_id.as_ref())?
            {
                all.extend(places_of_lead_in(other.state()));
            }
            // This also mends a table that a restored backup has left behind.
            if !all.is_empty() {
                syncer.cache.add_lead_ins(&channel, &thread, &all);
            }
            Ok(all.into_iter().map(|(id, _)| id).collect())
        };
        let mut held: HashSet<MessageId> = blocking(gather).await?;
        if held.is_empty() {
            return Ok(());
        }
        let start = self.writer.fetch_start();
        let mut posts = self.fetch_lead_in(conversation, MAX_LEAD_IN).await?;
        posts.retain(|post| held.remove(&post.id));
        self.doubts.add(held);
        let (own, others): (Vec<Post>, Vec<Post>) = posts
            .into_iter()
            .partition(|post| own.iter().any(|(id, _)| *id == post.id));
        self.writer.learned.changed.extend(others);
        self.writer.merge(start, own, |_| Vec::new()).await
    }

    /// Puts in doubt each message of this stretch that is some thread's lead-in. Those that the
    /// channel's listing has shown are passed over when the doubts are resolved.
    pub async fn doubt_lead_ins_in(
        &mut self,
        stretch: &Exhaustive,
        newest: Option<SortKey>,
    ) -> Result<(), Stop> {
        let Some(newest) = newest else { return Ok(()) };
        let channel = &self.writer.request.thread;
        let rows = self
            .writer
            .syncer
            .lead_ins_between(channel, stretch.from, stretch.through.min(newest))
            .await?;
        self.doubts.add(rows.iter().map(LeadInRow::message_id));
        Ok(())
    }
}

impl Syncer {
    async fn lead_ins_between(
        self: &Arc<Self>,
        channel: &ThreadRef,
        from: SortKey,
        through: SortKey,
    ) -> Result<Vec<LeadInRow>> {
        let (syncer, channel) = (self.clone(), channel.clone());
        blocking(move || {
            syncer.find_all_lead_ins()?;
            Ok(syncer.cache.lead_ins_between(&channel, from, through))
        })
        .await
    }

    /// It blocks.
    pub(super) fn lead_ins_among(
        &self,
        channel: &ThreadRef,
        ids: &[&MessageId],
    ) -> Result<Vec<LeadInRow>> {
        self.find_all_lead_ins()?;
        Ok(self.cache.lead_ins_among(channel, ids))
    }

    /// Fills the table from the transcripts, once after the cache was made. It blocks.
    fn find_all_lead_ins(&self) -> Result<()> {
        let agent = &self.settings.get().agent;
        if self.cache.has_all_lead_ins(agent) != Some(false) {
            return Ok(());
        }
        let files: Vec<_> = self
            .store
            .catalog(|catalog| catalog.families().flatten().cloned().collect())?;
        let finder = memmem::Finder::new(br#""placement":"leadIn""#);
        let mut is_whole = true;
        for file in files {
            let add = || -> Result<bool> {
                if !self
                    .store
                    .any_line(&file.name, |line| finder.find(line.bytes).is_some())?
                {
                    return Ok(true);
                }
                let (session, thread) = (self.store.open_file(&file)?, &file.header.thread);
                let channel = platforms::channel_of(thread, session.state().container());
                Ok(self
                    .cache
                    .add_lead_ins(&channel, thread, &places_of_lead_in(session.state())))
            };
            // A damaged transcript shows nothing, and `doctor` finds it.
            is_whole &= add().unwrap_or_else(|error| !error.may_pass());
        }
        if is_whole {
            self.cache.note_all_lead_ins(agent);
        }
        Ok(())
    }

    /// The lead-in messages that an event in this channel has named.
    pub async fn lead_ins_named(
        self: &Arc<Self>,
        channel: &ThreadRef,
        news: &News,
    ) -> Result<HashSet<MessageId>> {
        let mut rows = Vec::new();
        match news {
            News::None | News::Posted => {}
            News::Revised(orders) => {
                for &order in orders {
                    rows.extend(self.lead_ins_between(channel, order, order).await?);
                }
            }
            News::RevisedById(id) => {
                let (syncer, channel, id) = (self.clone(), channel.clone(), id.clone());
                rows = blocking(move || syncer.lead_ins_among(&channel, &[&id])).await?;
            }
        }
        Ok(rows.iter().map(LeadInRow::message_id).collect())
    }

    /// Asks for these messages of a channel, and tells their copies. The channel needs no session.
    pub async fn reread_lead_ins(
        self: &Arc<Self>,
        channel: ThreadRef,
        ids: HashSet<MessageId>,
    ) -> Result<()> {
        let source = self.accounts.of(&channel)?;
        let cx = &Context::new(Priority::Background, TIME_FOR_AN_EVENT);
        let mut learned = Learned::since(clock::now());
        let read = async {
            let conversation = source.resolve(&channel, None, cx).await?;
            for id in ids {
                match source.message(&conversation, &id, cx).await? {
                    Some(post) => learned.changed.push(post),
                    None => _ = learned.gone.insert(id),
                }
            }
            Ok(())
        };
        if let Err(Stop::Platform(reason)) = cx.bound(read).await {
            return Err(Error::internal(reason));
        }
        let informant = Informant {
            thread: channel,
            container: None,
            session_id: None,
        };
        self.tell_copies(informant, learned, cx.deadline()).await
    }
}

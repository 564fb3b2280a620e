//! Messages from outside a walk's pages: the chains above replies, a thread's lead-in, and those
//! whose ids mark a place.

use std::collections::{HashMap, HashSet};

use super::{run::Run, writer::Stop};
use crate::{
    core::{
        Listing, MessageId, Placement, Post, Reason, ReasonCode, SortKey,
        channel_walk::ChannelWalk,
        deletions::deletion,
        entry::{Progress, Sighting},
        merge::Merger,
    },
    platforms::{self, Conversation, ConversationKind, KnownPlaces},
    transcript::Session,
};

/// The longest chain that is adopted. It is also all the requests that one walk spends on chains,
/// so that a busy channel is never crawled.
const MOST_IN_CHAIN: usize = 25;

/// Follows the replies of one walk of a channel up to what they answer.
pub struct Chains {
    requests_left: usize,
    /// Messages that this walk has, or has found to be gone.
    visited: HashSet<MessageId>,
}

impl Chains {
    pub fn new() -> Self {
        Self {
            requests_left: MOST_IN_CHAIN,
            visited: HashSet::new(),
        }
    }

    /// Adds to a page's posts the chains above its new replies and above the triggers. What was
    /// found before a failure is added too.
    pub async fn follow(
        &mut self,
        run: &Run<'_>,
        conversation: &Conversation,
        posts: &mut Vec<Post>,
        walk: &ChannelWalk,
    ) -> Result<(), Stop> {
        if !platforms::has_replies(&conversation.thread) {
            return Ok(());
        }
        let triggers = &run.writer.request.triggers;
        let is_wanted = |post: &&Post| {
            post.reply_to.is_some()
                && (triggers.contains(&post.id) || walk.is_new(post.order) && !post.sender.ours)
        };
        let mut replies: Vec<Post> = posts.iter().rev().filter(is_wanted).cloned().collect();
        replies.sort_by_key(|reply| !triggers.contains(&reply.id));
        let on_page: HashMap<MessageId, Post> = posts
            .iter()
            .map(|post| (post.id.clone(), post.clone()))
            .collect();

        let mut outcome = Ok(());
        for reply in replies {
            outcome = self.climb(run, conversation, reply, &on_page, posts).await;
            if outcome.is_err() {
                break;
            }
        }
        posts.sort_by_key(|post| post.order);
        outcome
    }

    async fn climb(
        &mut self,
        run: &Run<'_>,
        conversation: &Conversation,
        mut reply: Post,
        on_page: &HashMap<MessageId, Post>,
        found: &mut Vec<Post>,
    ) -> Result<(), Stop> {
        for _ in 0..MOST_IN_CHAIN {
            let Some(id) = reply
                .reply_to
                .take()
                .filter(|id| self.visited.insert(id.clone()))
            else {
                break;
            };
            if let Some(listed) = on_page.get(&id) {
                reply = listed.clone();
                continue;
            }
            let wanted = id.clone();
            let is_stored = move |session: Option<&Session>| {
                Ok(Session::state_or_empty(session)
                    .stored(&wanted)
                    .is_some_and(|message| message.fetched.is_some()))
            };
            if run
                .writer
                .syncer
                .store
                .read(&run.writer.key, is_stored)
                .await?
            {
                break;
            }
            // The copy that comes with a reply does not have what it answers in turn.
            let parent = match reply.answered.take() {
                // A reply may answer something outside the channel, such as a message in a thread.
                Some(copy) if copy.listing == Listing::Unlisted => None,
                Some(copy) if copy.reply_to.is_none() || self.requests_left == 0 => Some(*copy),
                _ if self.requests_left == 0 => None,
                _ => {
                    self.requests_left -= 1;
                    let fetched = run
                        .cx
                        .bound(run.writer.source.message(conversation, &id, run.cx))
                        .await;
                    fetched.map_err(|reason| reason.while_trying("fetch what a reply answers"))?
                }
            };
            let Some(parent) = parent else { break };
            reply = Post {
                listing: Listing::Unlisted,
                ..parent
            };
            found.push(reply.clone());
        }
        Ok(())
    }
}

/// Reads each message by its id that an event has named and that no walk covers, such as one of a
/// chain from before the window.
pub async fn reread_hinted_outside(
    run: &mut Run<'_>,
    conversation: &Conversation,
    walk: &ChannelWalk,
) -> Result<(), Stop> {
    let mut orders: Vec<SortKey> = run
        .hint
        .iter()
        .flat_map(|hint| hint.orders.clone())
        .collect();
    orders.retain(|&order| !walk.is_known(order));
    if orders.is_empty() {
        return Ok(());
    }
    let stored_at = move |session: Option<&Session>| {
        let state = Session::state_or_empty(session);
        let messages = orders.iter().flat_map(|&order| state.between(order, order));
        let live = messages.filter(|message| message.is_sighted && !message.is_deleted());
        Ok(live
            .filter_map(|message| message.id.clone())
            .collect::<Vec<_>>())
    };
    for id in run
        .writer
        .syncer
        .store
        .read(&run.writer.key, stored_at)
        .await?
    {
        if run.writer.has_fetched(&id) {
            continue;
        }
        let start = run.writer.fetch_start();
        let post = run
            .cx
            .bound(run.writer.source.message(conversation, &id, run.cx))
            .await?;
        let is_gone = post.is_none();
        let deletions = move |merger: &Merger| {
            let gone = merger.state.stored(&id).filter(|message| {
                is_gone && !message.is_deleted() && !start.is_outdated_for(message)
            });
            Vec::from_iter(gone.and_then(|message| deletion(message, start)))
        };
        run.writer
            .merge(start, Vec::from_iter(post), deletions)
            .await?;
    }
    Ok(())
}

/// Adopts the channel's messages before a thread's root, if they are asked for and not there yet.
pub async fn read_lead_in(run: &mut Run<'_>, conversation: &Conversation) -> Result<(), Stop> {
    let count = run.writer.request.lead_in;
    let takes_lead_in = run
        .writer
        .session
        .as_ref()
        .is_none_or(|session| session.takes_lead_in);
    if count == 0 || !takes_lead_in || conversation.kind != ConversationKind::Thread {
        return Ok(());
    }
    let start = run.writer.fetch_start();
    let fetched = run
        .cx
        .bound(run.writer.source.lead_in(conversation, count, run.cx))
        .await;
    let mut posts = fetched.map_err(|reason| reason.while_trying("read the lead-in"))?;
    posts.sort_by_key(|post| post.order);
    posts.dedup_by_key(|post| post.order);
    posts.drain(..posts.len().saturating_sub(count));
    for post in &mut posts {
        post.placement = Placement::LeadIn;
        post.listing = Listing::Unlisted;
        // A mention in the channel is the business of the channel, or of its own thread.
        post.addresses_bot = false;
    }
    let done = Progress {
        lead_in: true,
        ..Progress::default()
    };
    run.writer
        .merge(start, posts, |_| done.into_entry().into_iter().collect())
        .await
}

/// Asks where a reset's `after` and the ids of `seenThrough` stand, if their ids do not tell.
pub async fn place_markers(run: &mut Run<'_>, conversation: &Conversation) -> Result<(), Stop> {
    let markers = run
        .writer
        .session
        .as_ref()
        .map(|session| session.unplaced_markers.clone());
    let mut sighted = Vec::new();
    for message_id in markers.unwrap_or_default() {
        let position = run
            .cx
            .bound(run.writer.source.locate(conversation, &message_id, run.cx))
            .await?;
        let unknown = || {
            Reason::new(
                ReasonCode::NotFound,
                format!(
                    "the platform knows no message {message_id}; reset the session with an id of its thread"
                ),
            )
        };
        sighted.push(Sighting {
            position: position.ok_or_else(unknown)?,
            message_id,
            by_id: true,
        });
    }
    note_sightings(run, sighted).await
}

/// Asks where a trigger stands that the walk has not stored, such as one that was deleted. Without
/// its place, a batch could not end before it.
pub async fn place_triggers(run: &mut Run<'_>, conversation: &Conversation) -> Result<(), Stop> {
    let triggers = &run.writer.request.triggers;
    if triggers.is_empty() || !conversation.places.are_of_a_session() {
        return Ok(());
    }
    let orders = conversation.places.of(triggers.clone()).await?;
    let mut sighted = Vec::new();
    for (id, _) in triggers
        .iter()
        .zip(orders)
        .filter(|(_, order)| order.is_none())
    {
        let position = run
            .cx
            .bound(run.writer.source.locate(conversation, id, run.cx))
            .await?;
        sighted.extend(position.map(|position| Sighting {
            message_id: id.clone(),
            position,
            by_id: true,
        }));
    }
    note_sightings(run, sighted).await
}

async fn note_sightings(run: &mut Run<'_>, sighted: Vec<Sighting>) -> Result<(), Stop> {
    let progress = Progress {
        sighted,
        ..Progress::default()
    };
    match progress.into_entry() {
        Some(entry) => {
            run.writer
                .merge(run.writer.fetch_start(), Vec::new(), |_| vec![entry])
                .await
        }
        None => Ok(()),
    }
}

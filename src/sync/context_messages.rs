//! Messages from outside a walk's pages: the chains above replies, and those
//! whose ids mark a place.

use std::collections::{HashMap, HashSet};

use super::{run::Run, writer::Stop};
use crate::{
    core::{
        Accounting, MessageId, Post, Reason, ReasonCode,
        admit::Untrusted,
        channel_walk::ChannelWalk,
        entry::{Progress, Sighting},
        state::SessionState,
    },
    platforms::{self, Conversation, KnownPlaces},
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
            let was_fetched = move |state: &SessionState| {
                state
                    .stored(&wanted)
                    .is_some_and(|message| message.fetched().is_some())
            };
            if run.look(was_fetched).await? {
                break;
            }
            // The copy that comes with a reply does not have what it answers in turn.
            let parent = match reply.answered.take() {
                // A reply may answer something outside the channel, such as a message in a thread.
                Some(copy) if copy.listing == Accounting::Unlisted => None,
                Some(copy) if copy.reply_to.is_none() || self.requests_left == 0 => Some(*copy),
                _ if self.requests_left == 0 => None,
                _ => {
                    self.requests_left -= 1;
                    let fetched = run
                        .cx
                        .bound(run.writer.source.message(conversation, &id, &run.cx))
                        .await;
                    fetched.map_err(|reason| reason.while_trying("fetch what a reply answers"))?
                }
            };
            let Some(parent) = parent else { break };
            reply = Post {
                listing: Accounting::Unlisted,
                ..parent
            };
            found.push(reply.clone());
        }
        Ok(())
    }
}

/// Asks where a reset's `after` and the ids of `seenThrough` stand, if their ids do not tell.
pub async fn place_markers(run: &mut Run<'_>, conversation: &Conversation) -> Result<(), Stop> {
    let markers = run
        .writer
        .session
        .as_ref()
        .map(|session| session.unplaced_markers.clone());
    let mut found = Progress::default();
    for message_id in markers.unwrap_or_default() {
        let position = run
            .cx
            .bound(run.writer.source.locate(conversation, &message_id, &run.cx))
            .await?;
        if let Some(position) = position {
            found.sighted.push(Sighting {
                position,
                message_id,
                by_id: true,
            });
            continue;
        }
        let id = message_id.clone();
        if run.look(move |state| state.is_reset_after(&id)).await? {
            let advice = format!(
                "the platform knows no message {message_id}; reset the session with an id of its thread"
            );
            return Err(Reason::new(ReasonCode::NotFound, advice).into());
        }
        // The commit that named it was accepted, so it must not stop the session. It covers nothing.
        found.gone.push(message_id);
    }
    run.writer.note(found).await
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
            .bound(run.writer.source.locate(conversation, id, &run.cx))
            .await?;
        sighted.extend(position.map(|position| Sighting {
            message_id: id.clone(),
            position,
            by_id: true,
        }));
    }
    run.writer
        .note(Progress {
            sighted,
            ..Progress::default()
        })
        .await
}

/// Asks who wrote each trigger that is older than the read, if its author may be one who is dropped.
pub async fn check_askers(run: &mut Run<'_>, conversation: &Conversation) -> Result<(), Stop> {
    if run.writer.config.admission.untrusted != Untrusted::Drop {
        return Ok(());
    }
    let mut triggers = run.writer.request.triggers.clone();
    triggers.retain(|id| !run.writer.has_fetched(id));
    let unknown = move |state: &SessionState| {
        triggers.retain(|id| state.stored(id).is_none());
        triggers
    };
    for id in run.look(unknown).await? {
        let post = run
            .cx
            .bound(run.writer.source.message(conversation, &id, &run.cx))
            .await?;
        run.writer.note_askers(post.iter());
    }
    Ok(())
}

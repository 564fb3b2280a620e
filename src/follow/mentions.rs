//! A person's mention of the bot that may need an answer.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    core::{
        Author, MessageId, Placement, Post, Role, SessionKey, SortKey, ThreadRef,
        state::MessageState, time::Millis,
    },
    error::Result,
    platforms,
    transcript::Session,
};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Missed {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub message_id: MessageId,
    pub author: Author,
    pub text: String,
    pub timestamp: Millis,
    /// The bot has posted in the thread since. That may be a placeholder, or answer something else.
    pub bot_posted_after: bool,
    /// No commit or record names one of those posts, so the bot may have answered and then crashed.
    pub answered_unrecorded: bool,
}

/// A mention that its own session, if it has one, has not answered.
#[derive(Clone)]
pub struct OpenMention {
    pub row: Missed,
    pub order: SortKey,
    /// Its thread, and the other conversations in which the same message stands.
    pub conversations: Vec<ThreadRef>,
    /// The places of our later posts that no commit is known to name.
    pub later_posts: Vec<SortKey>,
}

fn conversations_with(
    thread: &ThreadRef,
    container: Option<&str>,
    id: &MessageId,
) -> Vec<ThreadRef> {
    let others = platforms::of(thread)
        .into_iter()
        .flat_map(|platform| platform.also_in(thread, container, id));
    [thread.clone()].into_iter().chain(others).collect()
}

impl OpenMention {
    /// A mention that a read has found, and that is to be answered in `thread`.
    pub fn fetched(
        thread: &ThreadRef,
        container: Option<&str>,
        post: &Post,
        author: Author,
    ) -> Self {
        Self {
            row: Missed {
                thread: thread.clone(),
                session_key: SessionKey::default_for(thread),
                message_id: post.id.clone(),
                author,
                text: post.text.clone(),
                timestamp: post.time,
                bot_posted_after: false,
                answered_unrecorded: false,
            },
            order: post.order,
            conversations: conversations_with(thread, container, &post.id),
            later_posts: Vec::new(),
        }
    }

    pub fn note_our_post(&mut self, order: SortKey) {
        if order > self.order {
            self.row.bot_posted_after = true;
            self.later_posts.push(order);
        }
    }

    fn identity(&self) -> (ThreadRef, MessageId) {
        (self.row.thread.clone(), self.row.message_id.clone())
    }
}

pub fn unanswered_in(session: &Session, since: Millis) -> Result<Vec<OpenMention>> {
    let (header, state) = (session.header(), session.state());
    let mentions: Vec<&MessageState> = state
        .unanswered_mentions()
        .filter(|mention| mention.time >= since)
        .collect();
    let first = mentions
        .iter()
        .map(|mention| mention.order)
        .min()
        .unwrap_or(SortKey::END);
    let is_our_reply = |message: &&MessageState| {
        message.role == Role::Assistant
            && message.placement != Placement::Root
            && !message.is_deleted()
    };
    let adopted = state
        .between(first, SortKey::END)
        .filter(is_our_reply)
        .filter(|post| post.recorded.is_none());
    // The newest few are enough, since a mention that precedes an older post precedes these too.
    let our_posts: Vec<SortKey> = adopted
        .rev()
        .take(10)
        .map(|post| post.order)
        .chain(state.our_latest())
        .collect();
    let mut found = Vec::new();
    for stored in mentions {
        let message = session.message(stored)?;
        let Some((id, author)) = stored.id.as_ref().zip(message.author()) else {
            continue;
        };
        let mut mention = OpenMention {
            row: Missed {
                thread: header.thread.clone(),
                session_key: header.session_key.clone(),
                message_id: id.clone(),
                author: author.clone(),
                text: message.text(),
                timestamp: message.timestamp,
                bot_posted_after: false,
                answered_unrecorded: false,
            },
            order: stored.order,
            conversations: conversations_with(&header.thread, state.container(), id),
            later_posts: Vec::new(),
        };
        our_posts
            .iter()
            .for_each(|&order| mention.note_our_post(order));
        found.push(mention);
    }
    Ok(found)
}

/// A message that several sessions hold is listed once, under a key that the bot chose if there is
/// one.
pub fn each_once(mut mentions: Vec<OpenMention>) -> Vec<Missed> {
    mentions.sort_by_cached_key(|OpenMention { row, order, .. }| {
        let has_default_key = row.session_key == SessionKey::default_for(&row.thread);
        (
            row.timestamp,
            has_default_key,
            *order,
            row.session_key.clone(),
        )
    });
    let mut rows: Vec<Missed> = Vec::new();
    let mut places: HashMap<(ThreadRef, MessageId), usize> = HashMap::new();
    for mut mention in mentions {
        mention.row.answered_unrecorded = !mention.later_posts.is_empty();
        if let Some(&place) = places.get(&mention.identity()) {
            rows[place].bot_posted_after |= mention.row.bot_posted_after;
            rows[place].answered_unrecorded |= mention.row.answered_unrecorded;
            continue;
        }
        let OpenMention {
            row, conversations, ..
        } = mention;
        places.extend(
            conversations
                .into_iter()
                .map(|thread| ((thread, row.message_id.clone()), rows.len())),
        );
        rows.push(row);
    }
    rows
}

//! Reads a conversation's recent messages, and stores nothing.

use crate::{
    core::{
        Placement, Post, Reason, ReasonCode, SortKey, ThreadRef, channel_walk::Backward,
        time::Millis,
    },
    http::Context,
    platforms::{self, ConversationKind, PageRequest, ReadError, Source},
    sync::is_ordered_by_listing,
};

/// A conversation with more recent messages than these pages hold is left as unchecked.
const MOST_PAGES: usize = 200;
const PAGE: usize = 1000;

#[derive(Default)]
pub struct Peeked {
    /// The messages from `since` on that address the bot.
    pub mentions: Vec<Post>,
    pub our_latest: Option<SortKey>,
    pub container: Option<String>,
}

pub async fn peek(
    source: &dyn Source,
    thread: &ThreadRef,
    since: Millis,
    cx: &Context,
) -> Result<Peeked, Reason> {
    match read_since(source, thread, since, cx).await {
        Ok(peeked) => Ok(peeked),
        Err(ReadError::Gone(_) | ReadError::Moved(_)) => Ok(Peeked::default()),
        Err(ReadError::Failed(reason)) => Err(reason),
        Err(ReadError::Expired) => Err(Reason::new(
            ReasonCode::Unavailable,
            "the platform dropped its page cursor; call again",
        )),
    }
}

async fn read_since(
    source: &dyn Source,
    thread: &ThreadRef,
    since: Millis,
    cx: &Context,
) -> Result<Peeked, ReadError> {
    let conversation = source.resolve(thread, None, cx).await?;
    let after =
        platforms::of(thread).and_then(|platform| platform.order_at(since.saturating_sub(1)));
    let mut peeked = Peeked {
        container: conversation.container.clone(),
        ..Peeked::default()
    };
    let (mut token, mut before) = (None, None);
    for _ in 0..MOST_PAGES {
        let request = match conversation.kind {
            ConversationKind::Thread => PageRequest::Forward { after, token },
            ConversationKind::Channel => PageRequest::Backward(Backward {
                from: after.unwrap_or_default(),
                before,
                limit: PAGE,
                token,
            }),
        };
        let page = source.fetch(&conversation, &request, cx).await?;
        if let Some(defect) = page.defect {
            return Err(defect.into());
        }
        // Where the order is by listing, a request cannot be bounded by time, and pages come newest
        // first. Any one message may be misdated, so the read stops only at a whole page of old
        // ones.
        let mut listed = page
            .posts
            .iter()
            .filter(|post| post.placement != Placement::Root)
            .peekable();
        let is_page_too_old = is_ordered_by_listing(thread)
            && listed.peek().is_some()
            && listed.all(|post| post.time < since);
        before = page.posts.iter().map(|post| post.order).min().or(before);
        let ours = page
            .posts
            .iter()
            .filter(|post| post.is_our_post())
            .map(|post| post.order);
        peeked.our_latest = peeked.our_latest.max(ours.max());
        peeked.mentions.extend(
            page.posts
                .into_iter()
                .filter(|post| post.addresses_bot && post.time >= since),
        );
        token = page.next;
        if token.is_none() || is_page_too_old {
            return Ok(peeked);
        }
    }
    Err(Reason::new(
        ReasonCode::TooLarge,
        "it has too many recent messages to search; lower maxAgeMs",
    )
    .into())
}

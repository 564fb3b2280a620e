//! Fetches a walk's pages, within the limits on a thread's size.

use std::collections::HashSet;

use futures::{Stream, StreamExt, stream};

use crate::{
    clock,
    core::{Page, Reason, ReasonCode, text::short_hash, thread_walk::ThreadWalk, time::Millis},
    http::Context,
    platforms::{Conversation, NextToken, PageRequest, ReadError, Source},
};

pub const MAX_MESSAGES: usize = 200_000;
/// Short pages are normal, and even empty ones, but not this many that bring nothing new.
const MAX_IDLE_PAGES: usize = 1000;
/// One is rendered while the next is on its way.
const PAGES_AT_ONCE: usize = 2;

pub struct TimedPage {
    pub page: Page,
    /// When its fetch began.
    pub time: Millis,
}

/// A thread's pages from where a walk stands. It ends after the last page or a failure.
pub fn of_thread<'a>(
    source: &'a dyn Source,
    of: &'a Conversation,
    walk: &ThreadWalk,
    cx: &'a Context,
) -> impl Stream<Item = Result<TimedPage, ReadError>> + Send + use<'a> {
    let after = walk.after;
    let fetch = move |token, next: NextToken| async move {
        let (request, time) = (PageRequest::Forward { after, token }, clock::now());
        let page = cx
            .bound(source.fetch_in_walk(of, &request, &next, cx))
            .await?;
        next.tell(page.next.as_deref());
        Ok(TimedPage { page, time })
    };
    let (next, second_token) = NextToken::channel();
    let later = stream::unfold(second_token, move |token| async move {
        let (next, following_token) = NextToken::channel();
        Some((fetch(Some(token.await.ok()?), next), following_token))
    });
    stream::iter([fetch(walk.token.clone(), next)])
        .chain(later)
        .buffered(PAGES_AT_ONCE)
}

/// Ends a walk that is too large, or that goes round in circles.
#[derive(Default)]
pub struct WalkLimits {
    tokens: HashSet<u64>,
    idle_pages: usize,
}

impl WalkLimits {
    /// Call it with each page before the walk takes it in.
    pub fn check(&mut self, walk: &ThreadWalk, page: &Page) -> Result<(), Reason> {
        let new = page
            .posts
            .iter()
            .filter(|post| !walk.seen.contains_key(&post.order))
            .count();
        let declared = page.stats.and_then(|stats| stats.replies).unwrap_or(0);
        if walk.seen.len() + new > MAX_MESSAGES || declared >= MAX_MESSAGES as u64 {
            let advice = format!(
                "the thread has more than {MAX_MESSAGES} messages; what is stored stays, but go on in a new thread"
            );
            return Err(Reason::new(ReasonCode::TooLarge, advice));
        }
        let repeats = page
            .next
            .as_ref()
            .is_some_and(|token| !self.tokens.insert(short_hash(token.as_bytes())));
        if new == 0 {
            self.idle_pages += 1;
            if repeats || self.idle_pages > MAX_IDLE_PAGES {
                let advice = "the platform's pages never end; check base_url and any proxy";
                return Err(Reason::new(ReasonCode::Unreadable, advice));
            }
        }
        Ok(())
    }
}

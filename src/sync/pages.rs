//! Takes a walk through a thread's pages, within the limits on a thread's size.

use std::collections::HashSet;

use futures::{Stream, StreamExt, stream};
use serde_json::value::RawValue;

use super::writer::Stop;
use crate::{
    clock,
    core::{
        Page, Post, Reason, ReasonCode, text::short_hash, thread_walk::ThreadWalk, time::Millis,
    },
    http::Context,
    platforms::{Conversation, NextToken, PageRequest, ReadError, Source},
};

pub const MAX_MESSAGES: usize = 200_000;
/// The most pages of one walk that may bring nothing new. A few are normal, but not this many.
const MAX_IDLE_PAGES: usize = 1000;
/// Pages under way at once: one waits to be stored, one is being rendered, and one is being
/// fetched.
const PAGES_AT_ONCE: usize = 3;

struct TimedPage {
    page: Page,
    time: Millis,
}

pub struct WalkedPage {
    /// Those that are new to the walk.
    pub posts: Vec<Post>,
    pub raw_messages: Vec<Box<RawValue>>,
    /// When its fetch began.
    pub time: Millis,
}

/// Where a walk's pages go: into a transcript, or into memory.
pub trait PageSink {
    /// It is called with each page, after `walk` has taken that page in.
    fn take(
        &mut self,
        walk: &ThreadWalk,
        page: WalkedPage,
    ) -> impl Future<Output = Result<(), Stop>> + Send;

    /// The walk begins again, because the platform has dropped its page token.
    fn restart(&mut self) {}
}

/// Reads from where `walk` stands to the thread's end. After a failure, a walk that still has a
/// token can be resumed.
pub async fn drive(
    source: &dyn Source,
    conversation: &Conversation,
    walk: &mut ThreadWalk,
    sink: &mut impl PageSink,
    cx: &Context,
) -> Result<(), Stop> {
    let pages_of = |walk: &ThreadWalk| of_thread(source, conversation, walk, cx).boxed();
    let mut limits = WalkLimits::default();
    let mut has_restarted = false;
    let mut pages = pages_of(walk);
    let mut next = pages.next().await;
    while let Some(fetched) = next {
        let TimedPage { mut page, time } = match fetched {
            Err(ReadError::Expired) => {
                *walk = ThreadWalk::new(walk.purpose, walk.start, walk.after);
                limits = WalkLimits::default();
                if std::mem::replace(&mut has_restarted, true) {
                    return Err(ReadError::Expired.into());
                }
                sink.restart();
                pages = pages_of(walk);
                next = pages.next().await;
                continue;
            }
            fetched => fetched?,
        };
        limits
            .check(walk, &page)
            .inspect_err(|_| walk.token = None)?;
        let page = WalkedPage {
            raw_messages: std::mem::take(&mut page.raw_messages),
            posts: walk.take(page),
            time,
        };
        // The next page is fetched while this one is written.
        let stored = tokio::try_join!(sink.take(walk, page), async { Ok(pages.next().await) });
        // If the write fails, the walk is beyond what is stored, and must not be resumed.
        ((), next) = stored.inspect_err(|_| walk.token = None)?;
    }
    Ok(())
}

/// A thread's pages from where a walk stands. It ends after the last page or a failure.
fn of_thread<'a>(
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
struct WalkLimits {
    tokens: HashSet<u64>,
    idle_pages: usize,
}

impl WalkLimits {
    /// Call it with each page before the walk takes it in.
    fn check(&mut self, walk: &ThreadWalk, page: &Page) -> Result<(), Reason> {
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

//! Fetches pages: within the limits on a thread's size, and once for all sessions that want the
//! same one.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    clock,
    core::{
        Page, Reason, ReasonCode, ThreadRef, text::short_hash, thread_walk::ThreadWalk,
        time::Millis,
    },
    http::Context,
    platforms::{Conversation, NextToken, PageRequest, ReadError, Source},
};

pub const MAX_MESSAGES: usize = 200_000;
/// Short pages are normal, and even empty ones, but not this many that bring nothing new.
const MAX_IDLE_PAGES: usize = 1000;
/// One is rendered while the next is on its way.
const PAGES_AT_ONCE: usize = 2;

#[derive(Clone)]
pub struct Fetched {
    pub page: Arc<Page>,
    /// When the fetch began.
    pub time: Millis,
    began: Instant,
}

#[derive(Default)]
struct Slot {
    latest: tokio::sync::Mutex<Option<Fetched>>,
    /// The work that is fetching now, which those who wait for it may hurry.
    fetcher: Mutex<Option<Context>>,
}

#[derive(Default)]
pub struct SharedPages(Mutex<HashMap<(ThreadRef, PageRequest), Weak<Slot>>>);

impl SharedPages {
    /// A thread's pages from where a walk stands. It ends after the last page or a failure.
    pub fn of_walk<'a>(
        &'a self,
        source: &'a dyn Source,
        of: &'a Conversation,
        walk: &ThreadWalk,
        since: Instant,
        cx: &'a Context,
    ) -> impl Stream<Item = Result<Fetched, ReadError>> + Send + use<'a> {
        let after = walk.after;
        let fetch = move |token, next: NextToken| async move {
            let request = PageRequest::Forward { after, token };
            let fetched = self.fetch(source, of, request, since, &next, cx).await?;
            next.tell(fetched.page.next.as_deref());
            Ok(fetched)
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

    /// Another walk's fetch will do only if it began after `since`, so that it holds all that was
    /// posted by then.
    pub async fn fetch(
        &self,
        source: &dyn Source,
        of: &Conversation,
        request: PageRequest,
        since: Instant,
        next: &NextToken,
        cx: &Context,
    ) -> Result<Fetched, ReadError> {
        let fetch = async || {
            let (began, time) = (Instant::now(), clock::now());
            Ok(Fetched {
                page: Arc::new(source.fetch_in_walk(of, &request, next, cx).await?),
                time,
                began,
            })
        };
        // Such a page has one session's places, which are of no use to another.
        if of.places.are_of_a_session() {
            return cx.bound(fetch()).await;
        }
        let slot = self.slot(&of.thread, &request);
        let fetcher = slot.fetcher.lock().clone();
        let attendance = fetcher
            .as_ref()
            .and_then(|fetcher| fetcher.raise(cx.priority()));
        let fetcher_hangs = async {
            match &fetcher {
                Some(fetcher) => fetcher.hung().await,
                None => std::future::pending().await,
            }
        };
        cx.bound(async {
            let latest = tokio::select! {
                biased;
                latest = slot.latest.lock() => Some(latest),
                () = fetcher_hangs => None,
            };
            drop(attendance);
            let Some(mut latest) = latest else {
                return fetch().await;
            };
            if let Some(fetched) = latest.as_ref().filter(|fetched| fetched.began > since) {
                return Ok(fetched.clone());
            }
            *slot.fetcher.lock() = Some(cx.clone());
            Ok(latest.insert(fetch().await?).clone())
        })
        .await
    }

    fn slot(&self, thread: &ThreadRef, request: &PageRequest) -> Arc<Slot> {
        let mut slots = self.0.lock();
        slots.retain(|_, slot| slot.strong_count() > 0);
        let known = slots.entry((thread.clone(), request.clone())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let slot = Arc::default();
            *known = Arc::downgrade(&slot);
            slot
        })
    }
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        http::Priority,
        platforms::fake::{Chat, FakeSource},
    };

    #[tokio::test(start_paused = true)]
    async fn walks_share_a_page_unless_its_fetch_began_before_them() {
        let (folder, chat) = (
            tempfile::tempdir().unwrap(),
            Arc::new(Mutex::new(Chat::new(1))),
        );
        let source = FakeSource::new(folder.path(), &chat);
        let cx = || Context::new(Priority::Waiting, Duration::from_mins(1));
        let thread = source
            .resolve(&source.account().thread("thread"), None, &cx())
            .await
            .unwrap();
        let pages = SharedPages::default();
        let walk = async |starts_after_ms| {
            tokio::time::sleep(Duration::from_millis(starts_after_ms)).await;
            let (since, request) = (
                Instant::now(),
                PageRequest::Forward {
                    after: None,
                    token: None,
                },
            );
            tokio::time::sleep(Duration::from_micros(1)).await;
            pages
                .fetch(
                    &source,
                    &thread,
                    request,
                    since,
                    &NextToken::default(),
                    &cx(),
                )
                .await
                .unwrap()
                .page
        };
        let (first, second, third) = tokio::join!(walk(0), walk(2), walk(2));
        assert!(!Arc::ptr_eq(&first, &second) && Arc::ptr_eq(&second, &third));
        assert_eq!(chat.lock().requests, 2);
    }
}

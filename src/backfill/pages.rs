//! Fetches pages: within the limits on a thread's size, and once for all sessions that want the same one.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::watermark::Walk;
use crate::{
    channels::{Call, Channel, Page, PageRequest},
    model::{
        Reason, ReasonCode, ThreadRef,
        text::short_hash,
        time::{self, Millis},
    },
};

pub const MAX_MESSAGES: usize = 200_000;
/// Short pages are normal, and even empty ones, but not this many that bring nothing new.
const MAX_IDLE_PAGES: usize = 1000;

#[derive(Clone)]
pub struct Fetched {
    pub page: Arc<Page>,
    began: Instant,
    pub at: Millis,
}

struct Slot {
    latest: tokio::sync::Mutex<Option<Fetched>>,
    /// The call that is fetching now, which those who wait for it may hurry.
    fetching: Mutex<Option<Call>>,
}

#[derive(Default)]
pub struct SharedPages(Mutex<HashMap<PageRequest, Weak<Slot>>>);

impl SharedPages {
    /// Another walk's fetch will do only if it began after `since`, so that it holds all that was posted by then.
    pub async fn fetch(
        &self,
        channel: &dyn Channel,
        request: PageRequest,
        since: Instant,
        call: &Call,
    ) -> Result<Fetched, Reason> {
        let slot = self.slot(&request);
        if let Some(fetching) = &*slot.fetching.lock() {
            fetching.raise(call.priority());
        }
        call.bound(async {
            let mut latest = slot.latest.lock().await;
            if let Some(fetched) = latest.as_ref().filter(|fetched| fetched.began > since) {
                return Ok(fetched.clone());
            }
            *slot.fetching.lock() = Some(call.clone());
            let (began, at) = (Instant::now(), time::now());
            let page = Arc::new(channel.page(&request, call).await?);
            Ok(latest.insert(Fetched { page, began, at }).clone())
        })
        .await
    }

    fn slot(&self, request: &PageRequest) -> Arc<Slot> {
        let mut slots = self.0.lock();
        slots.retain(|_, slot| slot.strong_count() > 0);
        slots
            .get(request)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let slot = Arc::new(Slot {
                    latest: tokio::sync::Mutex::default(),
                    fetching: Mutex::default(),
                });
                slots.insert(request.clone(), Arc::downgrade(&slot));
                slot
            })
    }
}

/// Ends a walk that is too large, or that goes round in circles.
#[derive(Default)]
pub struct Limits {
    tokens: HashSet<u64>,
    idle_pages: usize,
}

impl Limits {
    /// Call it with each page before the walk takes it in.
    pub fn check(&mut self, walk: &Walk, page: &Page) -> Result<(), Reason> {
        let new = page
            .posts
            .iter()
            .filter(|post| !walk.seen.contains(&post.id))
            .count();
        let declared = page.tally.and_then(|tally| tally.replies).unwrap_or(0);
        if walk.seen.len() + new > MAX_MESSAGES || declared >= MAX_MESSAGES as u64 {
            let advice = format!(
                "the thread has more than {MAX_MESSAGES} messages; what is stored stays, but go on in a new thread"
            );
            return Err(Reason::new(ReasonCode::TooLarge, advice));
        }
        self.idle_pages += usize::from(new == 0);
        let repeats = page
            .next
            .as_ref()
            .is_some_and(|token| !self.tokens.insert(short_hash(token.as_bytes())));
        if (repeats && new == 0) || self.idle_pages > MAX_IDLE_PAGES {
            return Err(Reason::new(
                ReasonCode::Unreadable,
                "the platform's pages never end; check base_url and any proxy",
            ));
        }
        Ok(())
    }
}

/// A thread as it is now, for callers that store nothing.
pub struct Whole {
    /// Its real name, if a reply's was given.
    pub thread: ThreadRef,
    pub pages: Vec<Page>,
    pub reason: Option<Reason>,
}

/// Reads a whole thread. Each message stands on one page only.
pub async fn read_whole(channel: &dyn Channel, thread: ThreadRef, call: &Call) -> Whole {
    let mut whole = Whole {
        thread,
        pages: Vec::new(),
        reason: None,
    };
    let (mut walk, mut limits) = (Walk::default(), Limits::default());
    let read = async {
        loop {
            let request = PageRequest {
                thread: whole.thread.clone(),
                after: None,
                token: walk.token.clone(),
            };
            let mut page = call.bound(channel.page(&request, call)).await?;
            limits.check(&walk, &page)?;
            if let Some(thread) = page.moved.take() {
                whole.thread = thread;
                continue;
            } else if page.expired {
                return Err(Reason::new(
                    ReasonCode::Unavailable,
                    "the platform dropped its page cursor; try again",
                ));
            }
            page.posts = walk.take(&page);
            whole.pages.push(page);
            if walk.token.is_none() {
                return walk.gap(whole.thread.root).map_or(Ok(()), Err);
            }
        }
    };
    whole.reason = read.await.err();
    whole
}

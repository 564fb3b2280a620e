//! A room's threads in pages, the most recently active first.

use std::{collections::HashSet, sync::atomic::Ordering};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    api::{self, Endpoint},
    homeserver::Homeserver,
    ids::{self, Address},
    message, ranking,
    reading::stats_of,
    timeline::{Paged, Timeline},
};
use crate::{
    blocking::blocking,
    clock,
    core::{MessageId, Reason, ReasonCode, Sign, ThreadStats, json::lenient, time::Millis},
    http::Context,
    platforms::adapter::{
        places::Places,
        source::{ListedThread, Source},
    },
};

const PAGE: usize = 100;
const MOST_PAGES: usize = 1000;

pub struct RoomThreads<'a> {
    homeserver: &'a Homeserver,
    room: &'a str,
    /// The threads are picked out of the room's events, because the homeserver's own list of them is
    /// missing or does not tell their newest replies.
    pub is_from_events: bool,
    token: Option<String>,
    pages_left: usize,
    listed: HashSet<MessageId>,
}

#[derive(Default)]
pub struct ThreadPage {
    pub threads: Vec<ListedThread>,
    /// The events by which the page is ordered. If one of them was on the first page of the listing
    /// before, the later pages have no news.
    pub landmarks: HashSet<MessageId>,
    /// No later page has anything newer.
    pub newest_at: Millis,
}

#[derive(Deserialize)]
struct ThreadsAnswer {
    chunk: Vec<Box<RawValue>>,
    next_batch: Option<String>,
}

/// A thread by its newest reply.
struct Activity {
    root: MessageId,
    newest_reply: Option<MessageId>,
    stats: ThreadStats,
    at: Millis,
}

impl<'a> RoomThreads<'a> {
    pub fn new(homeserver: &'a Homeserver, room: &'a str) -> Self {
        Self {
            homeserver,
            room,
            is_from_events: homeserver.listings.needs_events.load(Ordering::Relaxed),
            token: None,
            pages_left: MOST_PAGES,
            listed: HashSet::new(),
        }
    }

    pub async fn next_page(&mut self, cx: &Context) -> Result<Option<ThreadPage>, Reason> {
        if self.pages_left == 0 {
            return Ok(None);
        }
        if !self.is_from_events {
            if let Some(page) = self.page_of_threads(cx).await? {
                return Ok(Some(page));
            }
            self.homeserver
                .listings
                .needs_events
                .store(true, Ordering::Relaxed);
            (self.is_from_events, self.token) = (true, None);
        }
        self.page_of_events(cx).await.map(Some)
    }

    /// None if the homeserver's list is of no use.
    async fn page_of_threads(&mut self, cx: &Context) -> Result<Option<ThreadPage>, Reason> {
        let limit = PAGE.to_string();
        let mut query = vec![("limit", limit.as_str())];
        query.extend(self.token.as_deref().map(|token| ("from", token)));
        let endpoint = Endpoint::Threads { room: self.room };
        let ThreadsAnswer { chunk, next_batch } =
            match api::get(self.homeserver.transport(), endpoint, &query, cx).await {
                Err(reason) if reason.has(Sign::NoSuchRoute) => return Ok(None),
                answer => answer?,
            };
        let read = move || {
            Ok(chunk
                .iter()
                .filter_map(|root| Activity::of_root(root))
                .collect())
        };
        let threads: Vec<Activity> = blocking(read)
            .await
            .map_err(|error| Reason::new(ReasonCode::Unreadable, error.to_string()))?;
        let landmarks: HashSet<MessageId> = threads
            .iter()
            .filter_map(|thread| thread.newest_reply.clone())
            .collect();
        if landmarks.is_empty() && !threads.is_empty() {
            return Ok(None);
        }
        self.go_on_with(next_batch);
        Ok(Some(ThreadPage {
            newest_at: threads.iter().map(|thread| thread.at).max().unwrap_or(0),
            threads: self.not_yet_listed(threads),
            landmarks,
        }))
    }

    async fn page_of_events(&mut self, cx: &Context) -> Result<ThreadPage, Reason> {
        let timeline = Timeline {
            transport: self.homeserver.transport(),
            address: Address {
                room: self.room,
                root: None,
            },
            places: &Places::default(),
            cx,
        };
        let chunk = timeline
            .list(Paged::Room, self.token.as_deref(), PAGE)
            .await?;
        self.go_on_with(chunk.older);
        let replies = chunk.events.iter().rev().filter_map(|event| {
            Some(Activity {
                root: MessageId::new(ids::thread_of(&event.value)?),
                newest_reply: Some(event.id.clone()),
                stats: ThreadStats {
                    latest: ranking::natural(&event.id, ids::time_of(&event.value), clock::now()),
                    replies: None,
                },
                at: message::time_of(&event.value),
            })
        });
        let times = chunk
            .events
            .iter()
            .map(|event| message::time_of(&event.value));
        Ok(ThreadPage {
            threads: self.not_yet_listed(replies),
            newest_at: times.max().unwrap_or(0),
            landmarks: chunk.events.into_iter().map(|event| event.id).collect(),
        })
    }

    fn go_on_with(&mut self, token: Option<String>) {
        let has_ended = token.is_none() || token == self.token;
        self.pages_left = if has_ended { 0 } else { self.pages_left - 1 };
        self.token = token;
    }

    fn not_yet_listed(&mut self, threads: impl IntoIterator<Item = Activity>) -> Vec<ListedThread> {
        let new = threads
            .into_iter()
            .filter(|thread| self.listed.insert(thread.root.clone()));
        new.map(|thread| {
            let address = Address {
                room: self.room,
                root: Some(thread.root.as_str()),
            };
            ListedThread {
                thread: self.homeserver.account().thread(&address.to_string()),
                stats: thread.stats,
                active_at: thread.at,
                discoverable: true,
            }
        })
        .collect()
    }
}

impl Activity {
    fn of_root(root: &RawValue) -> Option<Self> {
        let root = lenient(root).0;
        let newest_reply = &ids::thread_summary(&root)["latest_event"];
        Some(Self {
            root: ids::id_of(&root)?,
            newest_reply: ids::id_of(newest_reply),
            stats: stats_of(&root, &[]),
            at: message::time_of(newest_reply).max(message::time_of(&root)),
        })
    }
}

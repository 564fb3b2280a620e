//! Finds a room's changed threads in its list of threads, which has the most recently active first.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::{
    api::{self, Endpoint},
    homeserver::Homeserver,
    ids::{self, Address},
    message,
    reading::stats_of,
};
use crate::{
    blocking::blocking,
    core::{
        MessageId, Reason, ReasonCode, ThreadRef, ThreadStats,
        json::{Json, lenient},
        time::Millis,
    },
    http::Context,
    platforms::adapter::source::{
        ListRequest, ListedChannel, ListedThread, Reach, Source, Survey, SurveyRequest,
    },
};

const PAGE: &str = "100";
const MOST_PAGES: usize = 1000;

/// By room, the newest replies of the threads that its last listing began with.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<Arc<str>, HashSet<MessageId>>>);

#[derive(Deserialize)]
struct ThreadsAnswer {
    chunk: Vec<Box<RawValue>>,
    next_batch: Option<String>,
}

struct ThreadRoot {
    root: MessageId,
    newest_reply: Option<MessageId>,
    stats: ThreadStats,
    active_at: Millis,
}

/// A thread that is not listed has no replies, so none needs a direct read.
pub async fn list(
    homeserver: &Homeserver,
    request: &ListRequest,
    found: &mpsc::UnboundedSender<Vec<ListedThread>>,
    cx: &Context,
) -> Result<Vec<ThreadRef>, Reason> {
    let room = &request.channel;
    homeserver.check_room_once(room, cx).await?;
    let unchanged = homeserver
        .listings
        .0
        .lock()
        .get(room)
        .cloned()
        .unwrap_or_default();
    let mut unseen: HashSet<&ThreadRef> = request.watched.iter().collect();
    let mut first_page = None;
    let mut token = None;

    for _ in 0..MOST_PAGES {
        let (threads, next) = page(homeserver, room, token.as_deref(), cx).await?;
        let newest_replies: HashSet<MessageId> = threads
            .iter()
            .filter_map(|thread| thread.newest_reply.clone())
            .collect();
        // Below a thread without a new reply, no thread has one.
        let is_caught_up = !newest_replies.is_disjoint(&unchanged);
        let is_recent = |since| threads.iter().any(|thread| thread.active_at >= since);
        let may_discover_more = request.discover_since.is_some_and(is_recent);
        first_page.get_or_insert(newest_replies);

        let (of_room, discoverable) = (
            homeserver.account().thread(room),
            request.discover_since.is_some(),
        );
        let listed = threads.into_iter().map(|thread| ListedThread {
            discoverable,
            ..thread.listed_in(&of_room)
        });
        let listed = listed
            .filter(|listed| unseen.remove(&listed.thread) || discoverable)
            .collect();
        // The receiver has gone only if the daemon is stopping.
        found.send(listed).ok();

        let wants_more = !is_caught_up && (may_discover_more || !unseen.is_empty());
        if !wants_more || next.is_none() || next == token {
            break;
        }
        token = next;
    }
    homeserver
        .listings
        .0
        .lock()
        .insert(room.clone(), first_page.unwrap_or_default());
    Ok(Vec::new())
}

pub async fn reach(homeserver: &Homeserver, cx: &Context) -> Result<Reach, Reason> {
    let answer = homeserver.get(Endpoint::JoinedRooms, cx).await?;
    let rooms = answer
        .list("joined_rooms")
        .iter()
        .filter_map(|room| room.as_str());
    let listed = |room| ListedChannel {
        channel: homeserver.account().thread(room),
        latest: None,
        is_answered_in_place: true,
    };
    Ok(Reach {
        channels: rooms
            .filter(|room| ids::is_room(room))
            .map(listed)
            .collect(),
        ..Reach::default()
    })
}

pub async fn survey(
    homeserver: &Homeserver,
    request: &SurveyRequest,
    cx: &Context,
) -> Result<Survey, Reason> {
    let room = request.channel.path();
    homeserver.check_room_once(room, cx).await?;
    let (mut survey, mut token) = (Survey::default(), None);
    for _ in 0..MOST_PAGES {
        let (threads, next) = page(homeserver, room, token.as_deref(), cx).await?;
        let may_have_more = threads
            .iter()
            .any(|thread| thread.active_at >= request.since);
        survey.threads.extend(
            threads
                .into_iter()
                .map(|thread| thread.listed_in(&request.channel)),
        );
        if !may_have_more || next.is_none() || next == token {
            break;
        }
        token = next;
    }
    Ok(survey)
}

impl ThreadRoot {
    fn listed_in(self, room: &ThreadRef) -> ListedThread {
        let address = Address {
            room: room.path(),
            root: Some(self.root.as_str()),
        };
        ListedThread {
            thread: room.with_path(&address.to_string()),
            stats: self.stats,
            active_at: self.active_at,
            discoverable: true,
        }
    }
}

async fn page(
    homeserver: &Homeserver,
    room: &str,
    token: Option<&str>,
    cx: &Context,
) -> Result<(Vec<ThreadRoot>, Option<String>), Reason> {
    let mut query = vec![("limit", PAGE)];
    query.extend(token.map(|token| ("from", token)));
    let answer: ThreadsAnswer = api::get(
        homeserver.transport(),
        Endpoint::Threads { room },
        &query,
        cx,
    )
    .await?;
    let read = move || {
        Ok(answer
            .chunk
            .iter()
            .filter_map(|root| listed_thread(root))
            .collect())
    };
    let threads = blocking(read)
        .await
        .map_err(|error| Reason::new(ReasonCode::Unreadable, error.to_string()))?;
    Ok((threads, answer.next_batch))
}

fn listed_thread(root: &RawValue) -> Option<ThreadRoot> {
    let root = lenient(root).0;
    let newest_reply = &ids::thread_summary(&root)["latest_event"];
    Some(ThreadRoot {
        root: ids::id_of(&root)?,
        newest_reply: ids::id_of(newest_reply),
        stats: stats_of(&root, &[]),
        active_at: message::time_of(newest_reply).max(message::time_of(&root)),
    })
}

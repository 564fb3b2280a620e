//! Finds the bot's rooms, and the threads that have changed in one.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::AtomicBool,
};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{api::Endpoint, homeserver::Homeserver, ids, thread_list::RoomThreads, upgrades};
use crate::{
    core::{MessageId, Reason, ThreadRef, json::Json},
    http::Context,
    platforms::adapter::source::{
        ListRequest, ListedChannel, ListedThread, Reach, Source, Survey, SurveyRequest,
    },
};

#[derive(Default)]
pub struct Listings {
    /// The landmarks of the last listing's first page, by the room that was asked for and the room
    /// that was listed for it.
    landmarks: Mutex<HashMap<[String; 2], HashSet<MessageId>>>,
    /// The homeserver's own list of threads has turned out to be of no use.
    pub needs_events: AtomicBool,
}

/// A configured room's successors are listed with it.
pub async fn list(
    homeserver: &Homeserver,
    request: &ListRequest,
    found: &mpsc::UnboundedSender<Vec<ListedThread>>,
    cx: &Context,
) -> Result<Vec<ThreadRef>, Reason> {
    let room = &*request.channel;
    let unlisted = list_room(homeserver, room, &request.watched, request, found, cx).await?;
    if request.discover_since.is_some() {
        for successor in homeserver.successors(room, cx).await? {
            list_room(homeserver, &successor, &[], request, found, cx).await?;
        }
    }
    Ok(unlisted)
}

/// Gives the watched threads that it takes fewer requests to read than to find.
async fn list_room(
    homeserver: &Homeserver,
    room: &str,
    watched: &[ThreadRef],
    request: &ListRequest,
    found: &mpsc::UnboundedSender<Vec<ListedThread>>,
    cx: &Context,
) -> Result<Vec<ThreadRef>, Reason> {
    homeserver.check_room_once(room, cx).await?;
    let landmarks = &homeserver.listings.landmarks;
    let key = [request.channel.to_string(), room.to_owned()];
    let unchanged = landmarks.lock().get(&key).cloned().unwrap_or_default();
    let discover_since = request.discover_since;
    let mut unseen: HashSet<&ThreadRef> = watched.iter().collect();
    let (mut first_page, mut unlisted, mut pages) = (None, Vec::new(), 0);
    let mut list = RoomThreads::new(homeserver, room);
    while let Some(page) = list.next_page(cx).await? {
        pages += 1;
        let discoverable = discover_since.is_some();
        let listed = (page.threads.into_iter())
            .filter(|listed| unseen.remove(&listed.thread) || discoverable)
            .map(|listed| ListedThread {
                discoverable,
                ..listed
            });
        // The receiver has gone only if the daemon is stopping.
        found.send(listed.collect()).ok();
        let is_caught_up = !page.landmarks.is_disjoint(&unchanged);
        first_page.get_or_insert(page.landmarks);
        let may_discover_more = discover_since.is_some_and(|since| page.newest_at >= since);
        if is_caught_up || (unseen.is_empty() && !may_discover_more) {
            break;
        }
        if list.is_from_events && !may_discover_more && pages > unseen.len() {
            unlisted.extend(unseen.into_iter().cloned());
            break;
        }
    }
    landmarks.lock().insert(key, first_page.unwrap_or_default());
    Ok(unlisted)
}

pub async fn reach(homeserver: &Homeserver, cx: &Context) -> Result<Reach, Reason> {
    let answer = homeserver.get(Endpoint::JoinedRooms, cx).await?;
    let rooms = answer
        .list("joined_rooms")
        .iter()
        .filter_map(|room| room.as_str());
    let rooms: Vec<&str> = rooms.filter(|room| ids::is_room(room)).collect();
    let listed = |room: &&str| ListedChannel {
        channel: homeserver.account().thread(room),
        latest: None,
        is_answered_in_place: true,
    };
    let left_behind = |room: &&str| {
        let successor = homeserver.upgrades.known_successor(room)?;
        (!rooms.contains(&successor.as_str())).then(|| upgrades::notice(room, &successor) + ".")
    };
    Ok(Reach {
        channels: rooms.iter().map(listed).collect(),
        not_covered: rooms.iter().filter_map(left_behind).collect(),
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
    let (mut survey, mut list) = (Survey::default(), RoomThreads::new(homeserver, room));
    while let Some(page) = list.next_page(cx).await? {
        survey.threads.extend(page.threads);
        if page.newest_at < request.since {
            break;
        }
    }
    Ok(survey)
}

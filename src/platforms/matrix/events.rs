//! What an event from the bot's own `/sync` is about. The bot must add its `room_id`.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    ids::{self, Address},
    message,
    ranking::ROOT,
};
use crate::{
    core::{Listing, MessageId, Post, SortKey, json::Json},
    http::AccountConfig,
    platforms::adapter::{
        platform::EventTarget,
        source::{Hint, Identity, News},
    },
};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(20_000).unwrap();

/// Where recently read messages stand. An edit or a redaction names only the message, not its thread.
pub struct Whereabouts(Mutex<LruCache<MessageId, Whereabout>>);

#[derive(Clone)]
struct Whereabout {
    root: Option<MessageId>,
    order: SortKey,
}

impl Whereabouts {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }

    pub fn learn(&self, address: Address, posts: &[Post]) {
        let root = address.root.map(MessageId::new);
        let mut known = self.0.lock();
        for post in posts
            .iter()
            .filter(|post| post.listing != Listing::Unlisted)
        {
            known.put(
                post.id.clone(),
                Whereabout {
                    root: root.clone(),
                    order: post.order,
                },
            );
        }
    }
}

/// An edit is no message of its own.
pub fn target(event: &Value) -> Option<EventTarget> {
    if !message::is_spoken(event) || ids::edited_by(event).is_some() {
        return None;
    }
    Some(EventTarget {
        path: Address::new(event.text("room_id"), ids::thread_of(event))?.to_string(),
        message: ids::id_of(event)?,
    })
}

pub fn hints(
    event: &Value,
    account: &AccountConfig,
    identity: &Identity,
    whereabouts: &Whereabouts,
) -> Vec<Hint> {
    let room = event.text("room_id");
    let hint = |root: Option<&str>, news| {
        Some(Hint {
            thread: account.thread(&Address::new(room, root)?.to_string()),
            discoverable: news == News::Posted
                && root.is_some()
                && account.channels.iter().any(|id| id == room),
            news,
        })
    };
    let is_ours = identity.has(event.text("sender"));
    let Some(revised) = redacted_by(event).or(ids::edited_by(event)) else {
        let news = if is_ours { News::None } else { News::Posted };
        let hint = hint(ids::thread_of(event), news);
        return hint
            .filter(|_| message::is_spoken(event))
            .into_iter()
            .collect();
    };

    let is_own_edit = is_ours && ids::edited_by(event).is_some();
    let known = whereabouts.0.lock().peek(&MessageId::new(revised)).cloned();
    let where_it_stands = match known {
        // A bot that streams its answer edits it many times.
        _ if is_own_edit => None,
        Some(Whereabout { root, order }) => {
            hint(root.as_ref().map(MessageId::as_str), News::Revised(order))
        }
        None => hint(None, News::Posted),
    };
    let under_it = hint(Some(revised), News::Revised(ROOT));
    where_it_stands.into_iter().chain(under_it).collect()
}

/// Newer rooms name the redacted event in the content, and older ones beside it.
fn redacted_by(event: &Value) -> Option<&str> {
    let id = event["content"]
        .first(&["redacts"])
        .or(event.first(&["redacts"]));
    id.filter(|id| event["type"] == "m.room.redaction" && ids::is_event(id))
}

//! Pages of a thread's replies, from the newest back, by whichever route the homeserver serves them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ids,
    timeline::{EventChunk, Paged, Timeline},
};
use crate::core::{MessageId, Reason, SortKey};

/// How many events around a root are looked at for a reply that the homeserver does not list.
const AROUND_THE_ROOT: usize = 100;
const ROOM_PAGE: usize = 500;

/// Where a walk goes on. It is the walk's page token, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    route: ReplyRoute,
    /// The homeserver's own token.
    token: String,
    /// The oldest reply so far.
    pub oldest: Option<(MessageId, SortKey)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum ReplyRoute {
    /// The root's relations.
    Relations,
    /// The room's events, among which the replies are picked out. Some servers know no relations
    /// of a root that came to them from another server's history.
    Room,
}

pub struct ReplyPage {
    pub chunk: EventChunk,
    /// None after the oldest reply.
    pub next: Option<Bookmark>,
}

impl Timeline<'_> {
    pub async fn newest_replies(&self, root: &Value, limit: usize) -> Result<ReplyPage, Reason> {
        let end = self.session_end().await?;
        let mut route = ReplyRoute::Relations;
        let mut chunk = self.replies_by(route, None, limit).await?;
        if chunk.events.is_empty()
            && chunk.older.is_none()
            && self.has_unlisted_replies(root).await?
        {
            route = ReplyRoute::Room;
            chunk = self.replies_by(route, None, limit).await?;
        }
        self.place(&mut chunk, None, end).await?;
        Ok(ReplyPage::of(chunk, route, None))
    }

    pub async fn older_replies(&self, from: Bookmark, limit: usize) -> Result<ReplyPage, Reason> {
        let ceiling = from.oldest.as_ref().map(|&(_, order)| order);
        let end = match ceiling {
            Some(_) => Default::default(),
            None => self.session_end().await?,
        };
        let mut chunk = self
            .replies_by(from.route, Some(&from.token), limit)
            .await?;
        if let Some((oldest, _)) = &from.oldest
            && let Some(repeated) = chunk.events.iter().position(|event| event.id == *oldest)
        {
            // Some servers' tokens go back only one event a page. The specification lets a token
            // of the room's timeline take their place.
            let before = self
                .unranked_around(oldest.as_str(), 0)
                .await?
                .and_then(|around| around.older);
            match before {
                Some(token) => chunk = self.replies_by(from.route, Some(&token), limit).await?,
                None => chunk.events.truncate(repeated),
            }
            chunk.events.retain(|event| event.id != *oldest);
        }
        self.place(&mut chunk, ceiling, end).await?;
        Ok(ReplyPage::of(chunk, from.route, from.oldest))
    }

    async fn replies_by(
        &self,
        route: ReplyRoute,
        token: Option<&str>,
        limit: usize,
    ) -> Result<EventChunk, Reason> {
        let root = self.address.root.unwrap_or_default();
        if route == ReplyRoute::Relations {
            return self.list(Paged::RepliesTo(root), token, limit).await;
        }
        let mut chunk = self.list(Paged::Room, token, ROOM_PAGE).await?;
        if chunk.events.iter().any(|event| event.id.as_str() == root) {
            chunk.older = None;
        }
        chunk
            .events
            .retain(|event| ids::thread_of(&event.value) == Some(root));
        Ok(chunk)
    }

    /// Whether a root has replies though its relations are empty.
    async fn has_unlisted_replies(&self, root: &Value) -> Result<bool, Reason> {
        if ids::thread_summary(root)["count"]
            .as_u64()
            .is_some_and(|count| count > 0)
        {
            return Ok(true);
        }
        // Replies that came with the root from another server's history are not counted either.
        let root = self.address.root.unwrap_or_default();
        let around = self
            .unranked_around(root, AROUND_THE_ROOT)
            .await?
            .unwrap_or_default();
        Ok(around
            .events
            .iter()
            .any(|event| ids::thread_of(&event.value) == Some(root)))
    }
}

impl ReplyPage {
    fn of(
        chunk: EventChunk,
        route: ReplyRoute,
        oldest_before: Option<(MessageId, SortKey)>,
    ) -> Self {
        let oldest = chunk
            .events
            .first()
            .map(|event| (event.id.clone(), event.order));
        let next = chunk.older.clone().map(|token| Bookmark {
            route,
            token,
            oldest: oldest.or(oldest_before),
        });
        Self { chunk, next }
    }
}

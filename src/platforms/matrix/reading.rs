//! Pages of a thread or a room. Both are read from the newest event back.

use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    IS_DIRECT,
    edits::Scan,
    homeserver::Homeserver,
    ids::{self, Address},
    message::{self, Surroundings},
    ranking::{self, Bounds, ROOT},
    thread_pages::{Bookmark, ReplyPage},
    timeline::{Event, EventChunk, Paged, Timeline},
};
use crate::{
    clock,
    core::{
        Accounting, MessageId, Page, Position, Post, Reason, ReasonCode, SortKey, ThreadRef,
        ThreadStats, channel_walk::Backward,
    },
    http::Context,
    platforms::adapter::{
        places::KnownPlaces,
        source::{Conversation, ReadError, Source},
    },
};

/// The first page of a turn holds what is new, and the newest known messages again.
const FIRST_PAGE: usize = 100;
const LATER_PAGE: usize = 500;
/// How many neighbours of an event show whether it is misdated.
const NEIGHBOURS: usize = 20;
/// History that is hidden from the bot comes as empty pages. After this many we stop.
const MOST_EMPTY_PAGES: usize = 3;
/// A lead-in is looked for on this many pages, however full of threads they are.
const MOST_LEAD_IN_PAGES: usize = 3;

pub struct Reader<'a> {
    pub homeserver: &'a Homeserver,
    pub timeline: Timeline<'a>,
    pub surroundings: Surroundings,
    /// The room's edits, once this reader has needed them.
    pub scan: OnceCell<Scan>,
    thread: &'a ThreadRef,
}

impl<'a> Reader<'a> {
    pub async fn new(
        homeserver: &'a Homeserver,
        of: &'a Conversation,
        cx: &'a Context,
    ) -> Result<Self, Reason> {
        let address = Address::of(&of.thread)?;
        Ok(Self {
            homeserver,
            timeline: Timeline {
                transport: homeserver.transport(),
                address,
                places: &of.places,
                cx,
            },
            surroundings: Surroundings {
                is_direct: of.details[IS_DIRECT] == true,
                ..homeserver.surroundings(address, homeserver.identity(cx).await?)
            },
            scan: OnceCell::new(),
            thread: &of.thread,
        })
    }

    pub async fn thread_page(
        &self,
        after: Option<SortKey>,
        token: Option<&str>,
    ) -> Result<Page, ReadError> {
        let (ReplyPage { mut chunk, next }, root) = match token {
            None => {
                let root = self.root().await?;
                let limit = if after.is_some() {
                    FIRST_PAGE
                } else {
                    LATER_PAGE
                };
                (
                    self.timeline.newest_replies(&root.value, limit).await?,
                    Some(root),
                )
            }
            Some(token) => {
                let from = serde_json::from_str(token).map_err(|_| ReadError::Expired)?;
                (self.timeline.older_replies(from, LATER_PAGE).await?, None)
            }
        };
        let has_passed_start = |next: &Bookmark| {
            let oldest = next.oldest.as_ref().map(|&(_, order)| order);
            oldest
                .zip(after)
                .is_some_and(|(oldest, after)| oldest <= after)
        };
        let next = next
            .filter(|next| !has_passed_start(next))
            .map(|next| serde_json::json!(next).to_string());
        let has_replies = !chunk.events.is_empty() || next.is_some();
        let stats = root
            .as_ref()
            .map(|root| match ids::thread_summary(&root.value) {
                // Not every server sums up threads.
                Value::Null if has_replies => ThreadStats::default(),
                _ => stats_of(&root.value, &chunk.events),
            });
        self.homeserver
            .note_replies(self.timeline.address, &chunk.events);
        chunk.events.splice(..0, root);

        // A misdated reply that is not stored has no lasting place, so it is never left out.
        let is_read =
            |event: &Event| event.is_known && after.is_some_and(|after| event.order <= after);
        let is_wanted = |event: &Event| event.order == ROOT || !is_read(event);
        Ok(Page {
            next,
            stats,
            ..self.render(&chunk, is_wanted).await?
        })
    }

    async fn root(&self) -> Result<Event, ReadError> {
        let Address { room, root } = self.timeline.address;
        let id = root.unwrap_or_default();
        let Some(event) = self.timeline.event(id).await? else {
            // One who is not in the room is told that the event does not exist. The room's state
            // tells the truth.
            self.homeserver.check_room(room, self.timeline.cx).await?;
            let advice = format!(
                "Matrix shows no event {id} in {room}; check the id, and that the room's history from before the bot joined is visible to it"
            );
            return Err(Reason::new(ReasonCode::NotFound, advice).into());
        };
        if let Some(root) = ids::thread_of(&event.value).or(ids::edited_by(&event.value)) {
            let address = Address {
                room,
                root: Some(root),
            };
            return Err(ReadError::Moved(
                self.thread.with_path(&address.to_string()),
            ));
        }
        Ok(Event {
            order: ROOT,
            ..event
        })
    }

    pub async fn room_page(&self, range: &Backward) -> Result<Page, Reason> {
        let Some(mut chunk) = self.room_chunk(range).await? else {
            return Ok(Page {
                hides_messages: true,
                ..Page::default()
            });
        };
        let is_newest_page = range.before.is_none() && range.token.is_none();
        let edits = &self.homeserver.edits;
        edits.look_for_bundled(&chunk.events);
        if is_newest_page && !edits.are_bundled() {
            // The page serves for the scan too, which saves a request.
            self.scan
                .set(edits.catch_up(self.timeline, Some(&chunk)).await?)
                .ok();
        }
        let end = range.before.unwrap_or(SortKey::END);
        chunk.events.retain(|event| event.order < end);
        let is_wanted =
            |event: &Event| event.order >= range.from && message::is_top_level(&event.value);
        let mut page = self.render(&chunk, is_wanted).await?;

        let Some(oldest) = chunk
            .events
            .first()
            .filter(|oldest| oldest.order > range.from)
        else {
            return Ok(page);
        };
        page.next = chunk.older;
        // A page with only thread replies gets a placeholder. The walk counts it as a message, so
        // it cannot page for ever through a room that is all threads.
        if page.posts.is_empty() && page.next.is_some() {
            page.posts.push(Post {
                system: true,
                listing: Accounting::Unlisted,
                ..Post::blank(oldest.id.clone(), position_of(oldest))
            });
        }
        Ok(page)
    }

    /// None if the homeserver shows no more, though the room may go back further.
    async fn room_chunk(&self, range: &Backward) -> Result<Option<EventChunk>, Reason> {
        if let (Some(before), None) = (range.before, &range.token) {
            // The walk jumps over a gap, and only a known message leads there.
            return match self.timeline.places.last_before(before).await? {
                Some(known) => self.timeline.around(known.id.as_str(), FIRST_PAGE).await,
                None => Ok(None),
            };
        }
        let mut token = range.token.clone();
        for _ in 0..MOST_EMPTY_PAGES {
            let limit = if token.is_none() {
                FIRST_PAGE
            } else {
                LATER_PAGE
            };
            let chunk = self
                .timeline
                .room_page(token.as_deref(), range.before, limit)
                .await?;
            if !chunk.events.is_empty() || chunk.older.is_none() {
                return Ok(Some(chunk));
            }
            token = chunk.older;
        }
        Ok(None)
    }

    /// The room's messages before the root. They get places below the root's.
    pub async fn lead_in(&self, count: usize) -> Result<Vec<Post>, Reason> {
        let root = self.timeline.address.root.unwrap_or_default();
        let address = Address {
            root: None,
            ..self.timeline.address
        };
        let room = Timeline {
            address,
            ..self.timeline
        };
        let mut chunk = room
            .unranked_around(root, 2 * count)
            .await?
            .unwrap_or_default();
        let before_root = chunk
            .events
            .iter()
            .position(|event| event.id.as_str() == root);
        chunk.events.truncate(before_root.unwrap_or(0));

        let is_wanted = |event: &Event| message::is_top_level(&event.value);
        for _ in 1..MOST_LEAD_IN_PAGES {
            let found = chunk.events.iter().filter(|event| is_wanted(event)).count();
            let Some(token) = chunk.older.as_deref().filter(|_| found < count) else {
                break;
            };
            let older = room.list(Paged::Room, Some(token), LATER_PAGE).await?;
            chunk.events.splice(..0, older.events);
            chunk.older = older.older;
        }
        chunk.events.retain(is_wanted);
        chunk
            .events
            .drain(..chunk.events.len().saturating_sub(count));

        let bounds = Bounds {
            floor: SortKey::START,
            ceiling: Some(ROOT),
            ..Bounds::open(clock::now())
        };
        room.rank(&mut chunk, bounds).await?;
        Ok(self.render(&chunk, |_| true).await?.posts)
    }

    /// One event of the room with its place, whether or not it is part of this conversation.
    pub async fn event(&self, id: &MessageId) -> Result<Option<Event>, Reason> {
        let chunk = self
            .timeline
            .around(id.as_str(), NEIGHBOURS)
            .await?
            .unwrap_or_default();
        Ok(chunk.events.into_iter().find(|event| event.id == *id))
    }

    /// None if it is gone, or is a reply in another thread.
    pub async fn message(&self, id: &MessageId) -> Result<Option<Post>, Reason> {
        let is_here = |event: &Event| {
            let thread = ids::thread_of(&event.value);
            message::is_top_level(&event.value)
                || thread.is_some() && thread == self.timeline.address.root
        };
        // Following a chain of replies must cost only one request a message. So what a message
        // answers is quoted only if it is among the neighbours, and the room is not scanned again.
        if let Some(scan) = self.homeserver.edits.current(self.timeline) {
            self.scan.set(scan).ok();
        }
        let chunk = self
            .timeline
            .around(id.as_str(), NEIGHBOURS)
            .await?
            .unwrap_or_default();
        let is_wanted = |event: &Event| event.id == *id && is_here(event);
        Ok(self.render_with(&chunk, is_wanted, 0).await?.posts.pop())
    }
}

pub fn position_of(event: &Event) -> Position {
    Position {
        order: event.order,
        time: message::time_of(&event.value),
    }
}

/// What a root says of its thread. `placed` may hold the newest reply.
pub fn stats_of(root: &Value, placed: &[Event]) -> ThreadStats {
    let summary = ids::thread_summary(root);
    let latest = &summary["latest_event"];
    let place = |id: MessageId| match placed.iter().rfind(|event| event.id == id) {
        Some(event) => Some(event.order),
        None => ranking::natural(&id, ids::time_of(latest), clock::now()),
    };
    // A root without replies has no summary, and one that was redacted may have lost it.
    let has_no_replies = summary.is_null() && !ids::is_redacted(root);
    // Servers that do not give the newest reply whole keep a count that never falls.
    let count = ids::id_of(latest).and(summary["count"].as_u64());
    ThreadStats {
        latest: ids::id_of(latest).and_then(place),
        replies: count.or(has_no_replies.then_some(0)),
    }
}

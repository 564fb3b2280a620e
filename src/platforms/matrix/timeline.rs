//! Fetches runs of events, from the newest back, and gives each event its place.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    api::{self, Endpoint, optional},
    ids::{self, Address},
    message::{MESSAGE_TYPES, is_spoken},
    ranking::{self, Bounds, ListedEvent, ROOT},
};
use crate::{
    blocking::blocking_if_large,
    clock,
    core::{MessageId, Reason, ReasonCode, SortKey, json::lenient},
    http::{Context, Transport},
    platforms::adapter::places::{KnownPlaces, Places, SessionEnd},
};

pub struct Event {
    pub id: MessageId,
    pub order: SortKey,
    /// The transcript holds its place.
    pub is_known: bool,
    pub value: Value,
    pub raw: Box<RawValue>,
}

impl Event {
    /// None if it has no id. It has no place yet.
    fn parse(raw: Box<RawValue>) -> Option<Self> {
        let value = lenient(&raw).0;
        Some(Self {
            id: ids::id_of(&value)?,
            order: SortKey::START,
            is_known: false,
            value,
            raw,
        })
    }
}

/// Events that follow one another in a listing, oldest first.
#[derive(Default)]
pub struct EventChunk {
    pub events: Vec<Event>,
    /// The homeserver's token for the events before these.
    pub older: Option<String>,
    /// An entry without an id was left out.
    pub is_damaged: bool,
}

/// The answer of `/messages` or `/relations`, newest first.
#[derive(Deserialize)]
struct PageAnswer {
    chunk: Vec<Box<RawValue>>,
    #[serde(alias = "next_batch")]
    end: Option<String>,
}

#[derive(Deserialize)]
struct ContextAnswer {
    /// Newest first.
    #[serde(default)]
    events_before: Vec<Box<RawValue>>,
    event: Box<RawValue>,
    #[serde(default)]
    events_after: Vec<Box<RawValue>>,
    start: Option<String>,
}

/// What the homeserver lists in pages.
#[derive(Clone, Copy)]
pub enum Paged<'a> {
    Room,
    RepliesTo(&'a str),
    EditsOf(&'a str),
}

/// One room or thread, as one session sees it.
#[derive(Clone, Copy)]
pub struct Timeline<'a> {
    pub transport: &'a Transport,
    pub address: Address<'a>,
    pub places: &'a Places,
    pub cx: &'a Context,
}

/// Keeps reactions, joins and the like from filling a room's pages.
fn filter() -> String {
    let types = [&MESSAGE_TYPES[..], &[ids::REDACTION]].concat();
    json!({ "types": types, "lazy_load_members": true }).to_string()
}

impl Timeline<'_> {
    /// One event, without a place. None if the homeserver will not show it.
    pub async fn event(&self, id: &str) -> Result<Option<Event>, Reason> {
        let endpoint = Endpoint::Event {
            room: self.address.room,
            id,
        };
        let Some(raw) = optional(api::get(self.transport, endpoint, &[], self.cx).await)? else {
            return Ok(None);
        };
        let advice = "the answer is not a Matrix event; check base_url and any proxy";
        let event = Event::parse(raw).filter(|event| event.id.as_str() == id);
        event
            .map(Some)
            .ok_or_else(|| Reason::new(ReasonCode::Unreadable, advice))
    }

    /// Call this before the page is fetched. A message that the session had then, and that the page
    /// lacks, can only have been redacted.
    pub async fn session_end(&self) -> Result<SessionEnd, Reason> {
        self.places.newest().await
    }

    /// A page of the room's events. `ceiling` is the place of the oldest event so far.
    pub async fn room_page(
        &self,
        token: Option<&str>,
        ceiling: Option<SortKey>,
        limit: usize,
    ) -> Result<EventChunk, Reason> {
        let end = match ceiling {
            None => self.session_end().await?,
            Some(_) => SessionEnd::default(),
        };
        let mut chunk = self.list(Paged::Room, token, limit).await?;
        self.place(&mut chunk, ceiling, end).await?;
        Ok(chunk)
    }

    /// Gives a page's events their places, below those of the page before.
    pub async fn place(
        &self,
        chunk: &mut EventChunk,
        ceiling: Option<SortKey>,
        end: SessionEnd,
    ) -> Result<(), Reason> {
        let bounds = Bounds {
            ceiling,
            newest: end.place,
            read_through: end.read,
            ..Bounds::open(clock::now())
        };
        self.rank(chunk, bounds).await?;
        match self.floor_under(chunk, ceiling).await? {
            Some(floor) => self.rank(chunk, Bounds { floor, ..bounds }).await,
            None => Ok(()),
        }
    }

    /// One page, whose events have no places yet. Without a token it has the newest events.
    pub async fn list(
        &self,
        listing: Paged<'_>,
        token: Option<&str>,
        limit: usize,
    ) -> Result<EventChunk, Reason> {
        let (room, limit, filter) = (self.address.room, limit.to_string(), filter());
        let mut query = vec![("dir", "b"), ("limit", &limit)];
        query.extend(token.map(|token| ("from", token)));
        let endpoint = match listing {
            Paged::RepliesTo(root) => Endpoint::Replies { room, root },
            Paged::EditsOf(id) => Endpoint::Edits { room, id },
            Paged::Room => {
                query.push(("filter", &filter));
                Endpoint::Messages { room }
            }
        };
        let mut answer: PageAnswer = api::get(self.transport, endpoint, &query, self.cx).await?;
        answer.chunk.reverse();
        parse(answer.chunk, answer.end).await
    }

    /// An event with up to `limit` of the room's events around it. None if there is no such event.
    pub async fn around(&self, id: &str, limit: usize) -> Result<Option<EventChunk>, Reason> {
        let newest = self.places.newest().await?;
        let Some(mut chunk) = self.unranked_around(id, limit).await? else {
            return Ok(None);
        };
        let is_newest = chunk
            .events
            .last()
            .is_some_and(|last| last.id.as_str() == id);
        let newest = if is_newest {
            newest.place
        } else {
            SortKey::START
        };
        let bounds = Bounds {
            newest,
            ..Bounds::open(clock::now())
        };
        self.rank(&mut chunk, bounds).await?;
        Ok(Some(chunk))
    }

    pub async fn unranked_around(
        &self,
        id: &str,
        limit: usize,
    ) -> Result<Option<EventChunk>, Reason> {
        let endpoint = Endpoint::Context {
            room: self.address.room,
            id,
        };
        let (limit, filter) = (limit.to_string(), filter());
        let query = [("limit", limit.as_str()), ("filter", &filter)];
        let answer = optional(api::get(self.transport, endpoint, &query, self.cx).await)?;
        let Some(ContextAnswer {
            events_before,
            event,
            events_after,
            start,
        }) = answer
        else {
            return Ok(None);
        };
        let events = events_before
            .into_iter()
            .rev()
            .chain([event])
            .chain(events_after);
        parse(events.collect(), start).await.map(Some)
    }

    pub async fn rank(&self, chunk: &mut EventChunk, mut bounds: Bounds) -> Result<(), Reason> {
        let ids = chunk.events.iter().map(|event| event.id.clone());
        let known = self
            .places
            .of(ids.chain(self.address.root.map(MessageId::new)).collect())
            .await?;
        // A session that knows neither the root nor any of these may have begun after them.
        if known.iter().all(Option::is_none) {
            bounds.read_through = SortKey::START;
        }
        let is_root = |event: &Event| Some(event.id.as_str()) == self.address.root;
        let listed: Vec<ListedEvent> = (chunk.events.iter().zip(&known))
            .map(|(event, known)| ListedEvent {
                id: &event.id,
                time: ids::time_of(&event.value),
                known: known.or(is_root(event).then_some(ROOT)),
            })
            .collect();
        let orders = ranking::rank(&listed, bounds);
        for ((event, order), known) in chunk.events.iter_mut().zip(orders).zip(known) {
            event.order = order;
            event.is_known = known.is_some();
        }
        Ok(())
    }

    /// A page's oldest events may be dated before a known message that is not on the page. Either
    /// that message is gone, or they are misdated and it is still to come. Then it is their floor.
    async fn floor_under(
        &self,
        chunk: &EventChunk,
        ceiling: Option<SortKey>,
    ) -> Result<Option<SortKey>, Reason> {
        let Some(oldest) = chunk
            .events
            .first()
            .filter(|oldest| chunk.older.is_some() && !oldest.is_known)
        else {
            return Ok(None);
        };
        let first_known = chunk.events.iter().find(|event| event.is_known);
        let limit = first_known.map(|event| event.order).or(ceiling);
        let below = self
            .places
            .last_before(limit.unwrap_or(SortKey::END))
            .await?;
        let Some(known) = below.filter(|known| known.order >= oldest.order) else {
            return Ok(None);
        };
        let is_listed = |event: &Event| match self.address.root {
            Some(root) => ids::thread_of(&event.value) == Some(root),
            None => is_spoken(&event.value),
        };
        let event = self.event(known.id.as_str()).await?;
        Ok(event.filter(is_listed).map(|_| known.order))
    }
}

async fn parse(raw: Vec<Box<RawValue>>, older: Option<String>) -> Result<EventChunk, Reason> {
    let bytes = raw.iter().map(|raw| raw.get().len()).sum();
    let parse = move || {
        let count = raw.len();
        let events: Vec<Event> = raw.into_iter().filter_map(Event::parse).collect();
        Ok(EventChunk {
            is_damaged: events.len() < count,
            events,
            older,
        })
    };
    let chunk = blocking_if_large(bytes, parse).await;
    chunk.map_err(|error| Reason::new(ReasonCode::Unreadable, error.to_string()))
}

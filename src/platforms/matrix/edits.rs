//! Finds the edits of messages on a homeserver that does not send them along.
//!
//! The specification has a message carry its newest edit, but some servers leave that out, and
//! nothing announces it. So until an account has seen one bundled edit, it looks for edits among
//! the room's events. An edit comes after its message, so a scan from the newest event back has met
//! all of a message's edits by the time that it meets the message.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::{Value, json, value::RawValue};
use tokio::time::Instant;

use super::{
    ids,
    timeline::{Event, EventChunk, Paged, Timeline},
};
use crate::{
    core::{MessageId, Reason, json::Json},
    recent::Recent,
};

const MOST_ROOMS: usize = 2000;
const MOST_BYTES: usize = 64 << 20;
/// About what it takes to remember an event's id.
const BYTES_OF_AN_ID: usize = 96;
const FIRST_PAGE: usize = 100;
const LATER_PAGE: usize = 500;
/// If more pages than this are new since a room's last scan, the scan begins again.
const MOST_NEW_PAGES: usize = 4;

/// What one account knows of edits.
pub struct Edits {
    are_bundled: AtomicBool,
    scans: Mutex<Recent<String, Scan>>,
}

/// A stretch of a room's events that ends with its newest one.
#[derive(Clone, Default)]
pub struct Scan(Arc<Mutex<Scanned>>);

#[derive(Default)]
struct Scanned {
    newest: Option<MessageId>,
    /// When the read began that found that event to be the newest.
    as_of: Option<Instant>,
    /// The token for the events before the stretch. None if it reaches the room's start.
    older: Option<String>,
    /// The messages whose edits are all known.
    covered: HashSet<MessageId>,
    /// By the message that they edit.
    edits: HashMap<MessageId, Vec<Value>>,
    /// Redacting an edit takes it back.
    redacted: HashSet<MessageId>,
    bytes: usize,
}

impl Edits {
    pub fn new() -> Self {
        Self {
            are_bundled: AtomicBool::new(false),
            scans: Mutex::new(Recent::new(MOST_ROOMS, MOST_BYTES)),
        }
    }

    /// Whether the server is known to bundle edits.
    pub fn are_bundled(&self) -> bool {
        self.are_bundled.load(Ordering::Relaxed)
    }

    /// If one of these events has a bundled edit, the server bundles them and no scan is needed.
    pub fn look_for_bundled<'a>(&self, events: impl IntoIterator<Item = &'a Event>) {
        let has_edit = |event: &Event| ids::bundled_edit(&event.value)["content"].is_object();
        if !self.are_bundled() && events.into_iter().any(has_edit) {
            self.are_bundled.store(true, Ordering::Relaxed);
            self.scans.lock().retain(|_| false);
        }
    }

    /// The room's scan, if this read or a later one has brought it up to date.
    pub fn current(&self, timeline: Timeline<'_>) -> Option<Scan> {
        let scan = self
            .scans
            .lock()
            .get(&timeline.address.room.to_owned())?
            .clone();
        let is_current = scan.0.lock().as_of >= Some(timeline.cx.began());
        is_current.then_some(scan)
    }

    /// Brings the room's scan up to now. `newest` is the room's newest page, if that is at hand.
    pub async fn catch_up(
        &self,
        timeline: Timeline<'_>,
        newest: Option<&EventChunk>,
    ) -> Result<Scan, Reason> {
        let room = timeline.address.room.to_owned();
        let earlier = self.scans.lock().get(&room).cloned().unwrap_or_default();
        let reached = earlier.0.lock().newest.clone();
        let fetched;
        let first = match newest {
            Some(newest) => newest,
            None => {
                fetched = timeline.list(Paged::Room, None, FIRST_PAGE).await?;
                &fetched
            }
        };
        let mut fresh = Scanned {
            newest: first.events.last().map(|event| event.id.clone()),
            as_of: Some(timeline.cx.began()),
            ..Scanned::default()
        };
        fresh.take_page(first);
        self.look_for_bundled(&first.events);
        for _ in 1..MOST_NEW_PAGES {
            let has_gap = reached
                .as_ref()
                .is_some_and(|id| !fresh.covered.contains(id));
            let Some(token) = fresh
                .older
                .as_deref()
                .filter(|_| has_gap && !self.are_bundled())
            else {
                break;
            };
            let page = timeline.list(Paged::Room, Some(token), LATER_PAGE).await?;
            self.look_for_bundled(&page.events);
            fresh.take_page(&page);
        }
        let scan = if reached.is_some_and(|id| fresh.covered.contains(&id)) {
            earlier.0.lock().extend(fresh);
            earlier
        } else {
            Scan(Arc::new(Mutex::new(fresh)))
        };
        if !self.are_bundled() {
            let bytes = scan.0.lock().bytes;
            self.scans.lock().put(room, scan.clone(), bytes);
        }
        Ok(scan)
    }

    /// Learns the edits of these events: by scanning further back while that has taken fewer
    /// requests than asking for each event would, and then by asking.
    pub async fn cover(
        &self,
        scan: &Scan,
        timeline: Timeline<'_>,
        events: &[&Event],
    ) -> Result<(), Reason> {
        let mut lacking: Vec<&Event> = events.to_vec();
        lacking.retain(|event| !ids::is_redacted(&event.value));
        for pages in 0.. {
            let older = {
                let scanned = scan.0.lock();
                lacking.retain(|event| !scanned.covered.contains(&event.id));
                scanned.older.clone()
            };
            let Some(token) = older.filter(|_| !self.are_bundled()) else {
                return Ok(());
            };
            if lacking.len() <= pages + 1 {
                break;
            }
            let page = timeline.list(Paged::Room, Some(&token), LATER_PAGE).await?;
            self.look_for_bundled(&page.events);
            let mut scanned = scan.0.lock();
            // Another read may have gone further meanwhile.
            if scanned.older == Some(token) {
                scanned.take_page(&page);
            }
        }
        for event in lacking {
            let edits = timeline
                .list(Paged::EditsOf(event.id.as_str()), None, FIRST_PAGE)
                .await?;
            let mut scanned = scan.0.lock();
            edits.events.iter().for_each(|edit| scanned.note(edit));
            scanned.cover(event.id.clone());
        }
        Ok(())
    }
}

impl Scan {
    /// The event as a server that bundles edits would have sent it.
    pub fn with_edit(&self, event: &Event) -> Box<RawValue> {
        let scanned = self.0.lock();
        let stands = |edit: &&Value| {
            ids::new_content(&event.value, edit).is_some()
                && ids::id_of(edit).is_some_and(|id| !scanned.redacted.contains(&id))
        };
        // This is the specification's order of edits.
        let newest = (scanned.edits.get(&event.id).into_iter().flatten())
            .filter(stands)
            .max_by_key(|edit| (ids::time_of(edit), edit.text("event_id")));
        let bundle = |edit: &Value| {
            let mut edited = event.value.clone();
            edited["unsigned"] = json!({ "m.relations": { "m.replace": edit } });
            serde_json::value::to_raw_value(&edited).ok()
        };
        newest.and_then(bundle).unwrap_or_else(|| event.raw.clone())
    }
}

impl Scanned {
    /// Takes in the events just before the stretch.
    fn take_page(&mut self, page: &EventChunk) {
        for event in &page.events {
            self.note(event);
            self.cover(event.id.clone());
        }
        self.older.clone_from(&page.older);
    }

    fn cover(&mut self, id: MessageId) {
        self.bytes += BYTES_OF_AN_ID * usize::from(self.covered.insert(id));
    }

    fn note(&mut self, event: &Event) {
        if let Some(edited) = ids::edited_by(&event.value) {
            self.add_edit(MessageId::new(edited), event.value.clone());
        } else if ids::is_redacted(&event.value) {
            self.redacted.insert(event.id.clone());
        }
        self.redacted
            .extend(ids::redacted_by(&event.value).map(MessageId::new));
    }

    fn add_edit(&mut self, edited: MessageId, edit: Value) {
        let known = self.edits.entry(edited).or_default();
        if known
            .iter()
            .all(|known| known["event_id"] != edit["event_id"])
        {
            self.bytes += edit.to_string().len();
            known.push(edit);
        }
    }

    /// Takes in a later stretch, which overlaps this one.
    fn extend(&mut self, later: Self) {
        (self.newest, self.as_of) = (later.newest, later.as_of);
        self.redacted.extend(later.redacted);
        later.covered.into_iter().for_each(|id| self.cover(id));
        for (edited, edits) in later.edits {
            edits
                .into_iter()
                .for_each(|edit| self.add_edit(edited.clone(), edit));
        }
    }
}

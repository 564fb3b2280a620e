//! Matrix's ids, and what an event says about its ties to other events.

use std::fmt;

use ruma_common::{EventId, MatrixToUri, RoomAliasId, RoomId, UserId, matrix_uri::MatrixId};
use serde_json::Value;

use crate::core::{MessageId, Reason, ReasonCode, ThreadRef, json::Json, time::Millis};

pub const REDACTION: &str = "m.room.redaction";
const MAX_ID_BYTES: usize = 255;
/// The end of the year 2200.
const LATEST_TIME: Millis = 7_289_654_400_000;

/// The specification allows almost anything after the first character. Ids become part of names,
/// so they must also be printable and have no spaces. None ends in `>`, which a pasted name loses.
fn is_plain(id: &str) -> bool {
    (2..=MAX_ID_BYTES).contains(&id.len())
        && !id.ends_with('>')
        && id.bytes().all(|byte| byte.is_ascii_graphic())
}

pub fn is_room(id: &str) -> bool {
    is_plain(id) && !id.contains('/') && RoomId::parse(id).is_ok()
}

/// Only the homeserver can tell which room an alias stands for.
pub fn is_alias(id: &str) -> bool {
    is_plain(id) && !id.contains('/') && RoomAliasId::parse(id).is_ok()
}

pub fn is_event(id: &str) -> bool {
    is_plain(id) && EventId::parse(id).is_ok()
}

pub fn is_user(id: &str) -> bool {
    is_plain(id) && UserId::parse(id).is_ok()
}

/// What a `matrix.to` link leads to.
pub fn linked(link: &str) -> Option<MatrixId> {
    // ruma panics at an empty id between two slashes, and anyone can post such a link.
    let (_, ids) = link.split_once("#/")?;
    if ids.contains("//") {
        return None;
    }
    Some(MatrixToUri::parse(link).ok()?.id().clone())
}

/// A room, or a thread in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    pub room: &'a str,
    pub root: Option<&'a str>,
}

impl<'a> Address<'a> {
    pub fn new(room: &'a str, root: Option<&'a str>) -> Option<Self> {
        (is_room(room) && root.is_none_or(is_event)).then_some(Self { room, root })
    }

    /// The ids of events in older rooms have slashes of their own.
    pub fn parse(path: &'a str) -> Option<Self> {
        let (room, root) = match path.split_once('/') {
            Some((room, root)) => (room, Some(root)),
            None => (path, None),
        };
        let is_valid = (is_room(room) || is_alias(room)) && root.is_none_or(is_event);
        is_valid.then_some(Self { room, root })
    }

    pub fn of(thread: &'a ThreadRef) -> Result<Self, Reason> {
        Self::parse(thread.path())
            .ok_or_else(|| Reason::new(ReasonCode::NotFound, format!("{thread} has no valid id")))
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.root {
            Some(root) => write!(f, "{}/{root}", self.room),
            None => f.write_str(self.room),
        }
    }
}

pub fn id_of(event: &Value) -> Option<MessageId> {
    let id = event.text("event_id");
    is_event(id).then(|| MessageId::new(id))
}

/// The time that the sender's server gave the event. It may be anything.
pub fn time_of(event: &Value) -> Millis {
    let time = event["origin_server_ts"].as_i64().unwrap_or(0);
    time.clamp(0, LATEST_TIME)
}

fn related<'a>(event: &'a Value, kind: &str) -> Option<&'a str> {
    let relation = &event["content"]["m.relates_to"];
    let id = relation.text("event_id");
    (relation["rel_type"] == kind && is_event(id)).then_some(id)
}

/// The root of the thread that the event is a reply in.
pub fn thread_of(event: &Value) -> Option<&str> {
    related(event, "m.thread")
}

/// The message that the event is an edit of.
pub fn edited_by(event: &Value) -> Option<&str> {
    related(event, "m.replace")
}

/// The message that the event answers. In a thread, clients also point at the message before, for
/// the sake of clients that know no threads. That is no reply.
pub fn answered_by(event: &Value) -> Option<&str> {
    let relation = &event["content"]["m.relates_to"];
    let id = relation["m.in_reply_to"].text("event_id");
    (!relation.flag("is_falling_back") && is_event(id)).then_some(id)
}

/// A redaction leaves a message's content empty.
pub fn is_redacted(event: &Value) -> bool {
    let content = event["content"].as_object();
    content.is_some_and(serde_json::Map::is_empty)
}

/// What the homeserver says of the thread under an event, or null.
pub fn thread_summary(root: &Value) -> &Value {
    &root["unsigned"]["m.relations"]["m.thread"]
}

/// The newest edit that the homeserver has sent along with an event, or null.
pub fn bundled_edit(event: &Value) -> &Value {
    &event["unsigned"]["m.relations"]["m.replace"]
}

/// The content that an edit gives an event. Anyone can send an edit of anyone's message, and only
/// its author's counts.
pub fn new_content<'a>(event: &Value, edit: &'a Value) -> Option<&'a Value> {
    let content = &edit["content"]["m.new_content"];
    let is_valid = edit["sender"] == event["sender"] && edit["type"] == event["type"];
    (is_valid && content.is_object() && !is_redacted(event)).then_some(content)
}

/// Newer rooms name the redacted event in the content, and older ones beside it.
pub fn redacted_by(event: &Value) -> Option<&str> {
    let id = event["content"]
        .first(&["redacts"])
        .or(event.first(&["redacts"]));
    id.filter(|id| event["type"] == REDACTION && is_event(id))
}

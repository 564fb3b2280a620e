//! Matrix, through its client-server API on our own transport, with ruma's ids and HTML parser.
//!
//! It only asks for history. It never calls `/sync`, which belongs to the bot.

mod actions;
mod api;
mod disguise;
mod doctor;
mod edits;
mod events;
mod homeserver;
mod html;
mod ids;
mod listing;
mod message;
mod ranking;
mod reading;
mod rendering;
mod replay;
mod server;
mod thread_list;
mod thread_pages;
mod timeline;
mod upgrades;

use std::{num::NonZeroU32, sync::Arc};

use ruma_common::matrix_uri::MatrixId;
use serde_json::{Map, Value};
use url::Url;

use super::adapter::action::{EventAction, Lacking};
use super::adapter::{
    platform::{EventTarget, Ordering, Platform, Profile, Setting, SettingKind, Setup},
    recording::Replay,
    source::Source,
};
use crate::{
    core::{MessageId, Position, SortKey, ThreadRef, time::Millis},
    http::Dialect,
};
use ids::Address;

#[cfg(any(test, fuzzing))]
pub fn read_alone(event: &Value, names: &mut super::Names) -> Option<crate::core::Post> {
    let surroundings = message::Surroundings {
        room: "!room:example.org".into(),
        root: None,
        identity: Arc::default(),
        bots: Arc::default(),
        is_direct: false,
        base_url: "https://example.org".into(),
    };
    message::read(event, SortKey::END, &surroundings, names)
}

const KEY: &str = "matrix";
const BOTS: &str = "bots";
/// A field of a conversation's details.
const IS_DIRECT: &str = "isDirect";

static PROFILE: Profile = Profile {
    dialect: Dialect {
        key: KEY,
        title: "Matrix",
        limits_each_second: false,
        restricts_some_apps: false,
        slow_lanes: &[],
        serves_files_itself: true,
        web_page_cure: "check base_url and any proxy",
    },
    example_name: "matrix:!room:example.org/$root",
    has_replies: true,
    marks_bots: false,
    ordering: Ordering::ByListing,
    token_env: "MATRIX_ACCESS_TOKEN",
    base_url: None,
    api_path: "/_matrix/client/v3",
    requests_per_minute: NonZeroU32::new(600).unwrap(),
    file_origins: &[],
    options: &[Setting {
        key: BOTS,
        is_inherited: true,
        kind: SettingKind::AuthorIds,
    }],
};

pub struct Matrix;

impl Platform for Matrix {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn parse_path(&self, path: &str) -> Option<String> {
        Address::parse(path).map(|address| address.to_string())
    }

    fn parse_link(&self, link: &Url) -> Option<String> {
        match ids::linked(link.as_str())? {
            MatrixId::Room(room) => self.parse_path(room.as_str()),
            MatrixId::RoomAlias(alias) => self.parse_path(alias.as_str()),
            MatrixId::Event(room, event) => self.thread_path(room.as_str(), event.as_str()),
            _ => None,
        }
    }

    fn message_in_link(&self, link: &Url) -> Option<MessageId> {
        match ids::linked(link.as_str())? {
            MatrixId::Event(_, event) => self.parse_id(event.as_str()),
            _ => None,
        }
    }

    fn thread_path(&self, channel: &str, thread: &str) -> Option<String> {
        self.parse_path(&format!("{channel}/{thread}"))
    }

    fn parse_id(&self, text: &str) -> Option<MessageId> {
        ids::is_event(text).then(|| MessageId::new(text))
    }

    fn position_of(&self, _: &MessageId) -> Option<Position> {
        None
    }

    fn order_at(&self, _: Millis) -> Option<SortKey> {
        None
    }

    fn root_of(&self, thread: &ThreadRef) -> Option<MessageId> {
        Address::parse(thread.path())?.root.map(MessageId::new)
    }

    /// These are fields of the new event's content.
    fn where_to_post(&self, thread: &ThreadRef) -> Map<String, Value> {
        let relation = |root| serde_json::json!({ "rel_type": "m.thread", "event_id": root });
        Map::from_iter(
            self.root_of(thread)
                .map(|root| ("m.relates_to".into(), relation(root))),
        )
    }

    fn also_in(&self, thread: &ThreadRef, _: Option<&str>, message: &MessageId) -> Vec<ThreadRef> {
        let Some(address) = Address::parse(thread.path()) else {
            return Vec::new();
        };
        let root = match address.root {
            None => Some(message.as_str()),
            Some(root) if root == message.as_str() => None,
            Some(_) => return Vec::new(),
        };
        vec![thread.with_path(&Address { root, ..address }.to_string())]
    }

    fn is_author_id(&self, id: &str) -> bool {
        ids::is_user(id)
    }

    fn is_channel_id(&self, id: &str) -> bool {
        ids::is_room(id)
    }

    fn target_of(&self, event: &Map<String, Value>) -> Option<EventTarget> {
        events::target(&Value::Object(event.clone()))
    }

    fn action_in(&self, event: &Value) -> Option<Result<EventAction, Lacking>> {
        actions::read(event)
    }

    fn open(&self, setup: Setup) -> Arc<dyn Source> {
        Arc::new(homeserver::Homeserver::new(setup))
    }

    fn replay(&self) -> &'static dyn Replay {
        &Self
    }
}

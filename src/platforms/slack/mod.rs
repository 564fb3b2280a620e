//! Slack, through slack-morphism's client on our own transport.

mod actions;
mod api;
mod attachments;
mod blocks;
mod directory;
mod disguise;
mod doctor;
mod events;
mod export;
mod ids;
mod import;
mod listing;
mod message;
mod methods;
mod mrkdwn;
mod reading;
mod replay;
mod rich_text;
mod server;
mod socket_mode;
mod survey;
mod webhook;
mod workspace;

use std::{num::NonZeroU32, sync::Arc};

use serde_json::{Map, Value};
use url::Url;

#[cfg(any(test, fuzzing))]
pub use message::read as read_message;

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
use ids::{Address, Ts};

const KEY: &str = "slack";
const SIGNING_SECRET: &str = "signing_secret_env";
const APP_TOKEN: &str = "app_token_env";

static PROFILE: Profile = Profile {
    dialect: Dialect {
        key: KEY,
        title: "Slack",
        limits_each_second: false,
        restricts_some_apps: true,
        slow_lanes: &[(methods::USER_GROUPS, NonZeroU32::new(20).unwrap())],
        serves_files_itself: false,
        web_page_cure: "check the files:read scope",
    },
    example_name: "slack:C0123ABCD:1712345678.000100",
    has_replies: false,
    marks_bots: true,
    ordering: Ordering::Fixed,
    token_env: "SLACK_BOT_TOKEN",
    base_url: Some("https://slack.com"),
    api_path: "/api",
    requests_per_minute: NonZeroU32::new(40).unwrap(),
    file_origins: &["https://files.slack.com", "https://files-origin.slack.com"],
    options: &[
        Setting {
            key: SIGNING_SECRET,
            is_inherited: true,
            kind: SettingKind::SecretVariable,
        },
        Setting {
            key: APP_TOKEN,
            is_inherited: false,
            kind: SettingKind::SecretVariable,
        },
    ],
};

pub struct Slack;

impl Platform for Slack {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn parse_path(&self, path: &str) -> Option<String> {
        Address::parse(path).map(|address| address.to_string())
    }

    fn parse_link(&self, link: &Url) -> Option<String> {
        ids::path_of_link(link)
    }

    fn message_in_link(&self, link: &Url) -> Option<MessageId> {
        ids::message_in_link(link).map(Ts::id)
    }

    fn thread_path(&self, channel: &str, thread: &str) -> Option<String> {
        self.parse_path(&format!("{channel}:{thread}"))
    }

    fn parse_id(&self, text: &str) -> Option<MessageId> {
        Ts::parse(text).map(Ts::id)
    }

    fn position_of(&self, id: &MessageId) -> Option<Position> {
        Ts::parse(id.as_str()).map(Ts::position)
    }

    fn order_at(&self, time: Millis) -> Option<SortKey> {
        Some(Ts::end_of(time).order())
    }

    fn root_of(&self, thread: &ThreadRef) -> Option<MessageId> {
        Address::of(thread).root.map(Ts::id)
    }

    fn where_to_post(&self, thread: &ThreadRef) -> Map<String, Value> {
        let Address { channel, root } = Address::of(thread);
        let in_thread = root.map(|root| ("thread_ts".into(), root.to_string().into()));
        [("channel".into(), channel.into())]
            .into_iter()
            .chain(in_thread)
            .collect()
    }

    fn also_in(&self, thread: &ThreadRef, _: Option<&str>, message: &MessageId) -> Vec<ThreadRef> {
        let address = Address::of(thread);
        let ts = Ts::parse(message.as_str());
        let root = match address.root {
            None => ts,
            Some(root) if Some(root) == ts => None,
            Some(_) => return Vec::new(),
        };
        vec![thread.with_path(&Address { root, ..address }.to_string())]
    }

    fn is_answered_in_place(&self, channel: &ThreadRef) -> bool {
        Address::of(channel).is_direct()
    }

    fn is_author_id(&self, id: &str) -> bool {
        id.starts_with(['U', 'W', 'B', 'A']) && ids::is_id(id)
    }

    fn is_channel_id(&self, id: &str) -> bool {
        ids::is_id(id)
    }

    fn target_of(&self, event: &Map<String, Value>) -> Option<EventTarget> {
        events::target(event)
    }

    fn action_in(&self, event: &Value) -> Option<Result<EventAction, Lacking>> {
        actions::read(event)
    }

    fn open(&self, setup: Setup) -> Arc<dyn Source> {
        Arc::new(workspace::Workspace::new(setup))
    }

    fn replay(&self) -> &'static dyn Replay {
        &Self
    }
}

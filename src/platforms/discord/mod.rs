//! Discord, through serenity's routes on our own transport.

mod actions;
mod api;
mod bot;
mod channel;
mod directory;
mod disguise;
mod doctor;
mod events;
mod export;
mod gateway;
mod ids;
mod listing;
mod markup;
mod message;
mod reading;
mod replay;
mod rich;
mod server;
mod survey;
mod uploads;

use std::{num::NonZeroU32, sync::Arc};

use serde_json::{Map, Value};
use url::Url;

#[cfg(any(test, fuzzing))]
pub fn read_alone(message: &Value, names: &mut super::Names) -> Option<crate::core::Post> {
    let surroundings = message::Surroundings::of_thread(Snowflake::parse("1")?);
    message::read(message, &surroundings, &super::Identity::default(), names)
}

use super::adapter::action::{EventAction, Lacking};
use super::adapter::{
    platform::{
        EventTarget, Ordering, Platform, Profile, Setting, SettingKind, Setup, is_under, segments,
    },
    recording::Replay,
    source::Source,
};
use crate::{
    core::{MessageId, Position, SortKey, ThreadRef, time::Millis},
    http::Dialect,
};
use ids::{Container, Snowflake};

const KEY: &str = "discord";
const GATEWAY: &str = "gateway";

static PROFILE: Profile = Profile {
    dialect: Dialect {
        key: KEY,
        title: "Discord",
        limits_each_second: true,
        restricts_some_apps: false,
        slow_lanes: &[],
        serves_files_itself: false,
        web_page_cure: "check any proxy",
    },
    example_name: "discord:1234567890123456789",
    has_replies: true,
    marks_bots: true,
    ordering: Ordering::Fixed,
    token_env: "DISCORD_BOT_TOKEN",
    base_url: Some("https://discord.com"),
    api_path: "/api/v10",
    requests_per_minute: NonZeroU32::new(1200).unwrap(),
    file_origins: &["https://cdn.discordapp.com", "https://media.discordapp.net"],
    options: &[Setting {
        key: GATEWAY,
        is_inherited: false,
        kind: SettingKind::Flag,
    }],
};

pub struct Discord;

impl Platform for Discord {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn parse_path(&self, path: &str) -> Option<String> {
        Snowflake::parse(path).map(|id| id.to_string())
    }

    fn parse_link(&self, link: &Url) -> Option<String> {
        if !is_under(link, "discord.com") && !is_under(link, "discordapp.com") {
            return None;
        }
        match segments(link)[..] {
            ["channels", _, thread]
            | ["channels", _, thread, _]
            | ["channels", _, _, "threads", thread, ..] => self.parse_path(thread),
            _ => None,
        }
    }

    fn message_in_link(&self, link: &Url) -> Option<MessageId> {
        match segments(link)[..] {
            ["channels", _, _, message] | ["channels", _, _, "threads", _, message] => {
                self.parse_id(message)
            }
            _ => None,
        }
    }

    fn thread_path(&self, _: &str, thread: &str) -> Option<String> {
        self.parse_path(thread)
    }

    fn parse_id(&self, text: &str) -> Option<MessageId> {
        Snowflake::parse(text).map(Snowflake::id)
    }

    fn position_of(&self, id: &MessageId) -> Option<Position> {
        Snowflake::parse(id.as_str()).map(Snowflake::position)
    }

    fn order_at(&self, time: Millis) -> Option<SortKey> {
        Some(ids::last_order_at(time))
    }

    /// A thread's id is its root's. No message has the id of a DM or a text channel.
    fn root_of(&self, thread: &ThreadRef) -> Option<MessageId> {
        self.parse_id(thread.path())
    }

    fn also_in(
        &self,
        thread: &ThreadRef,
        container: Option<&str>,
        message: &MessageId,
    ) -> Vec<ThreadRef> {
        match container.and_then(Container::parse) {
            None => vec![thread.with_path(message.as_str())],
            Some(container) if thread.path() == message.as_str() => {
                vec![thread.with_path(&container.parent.to_string())]
            }
            Some(_) => Vec::new(),
        }
    }

    fn is_open_to_channel(&self, container: Option<&str>) -> bool {
        container
            .and_then(Container::parse)
            .is_some_and(|container| container.is_public)
    }

    fn is_author_id(&self, id: &str) -> bool {
        Snowflake::parse(id).is_some()
    }

    fn is_channel_id(&self, id: &str) -> bool {
        Snowflake::parse(id).is_some()
    }

    fn target_of(&self, event: &Map<String, Value>) -> Option<EventTarget> {
        events::target(event)
    }

    fn action_in(&self, event: &Value) -> Option<Result<EventAction, Lacking>> {
        actions::read(event)
    }

    fn open(&self, setup: Setup) -> Arc<dyn Source> {
        Arc::new(bot::Bot::new(setup))
    }

    fn replay(&self) -> &'static dyn Replay {
        &Self
    }
}

//! A thread that a test can post in, the same for every platform.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};
use threadmend::{Recording, ReplayServer};

const DISCORD_EPOCH: u64 = 1_420_070_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Slack,
    Discord,
    Matrix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Ines,
    Kofi,
    Ours,
    OtherBot,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub id: String,
    pub who: Who,
    pub text: String,
    posted_at: u64,
    /// The text as it was posted, which Matrix keeps.
    first_text: String,
    edited_at: Option<u64>,
    /// Fields that are laid over the raw message.
    pub extra: Value,
}

#[derive(Clone)]
pub struct Chat {
    server: Arc<ReplayServer>,
    pub platform: Platform,
    pub root: String,
    /// What has not been deleted.
    pub posts: Vec<Post>,
    /// Fields that are laid over Discord's channel object.
    pub channel: Value,
    /// It is the channel itself, and so has no root.
    pub is_channel: bool,
}

/// Milliseconds that start an hour ago and never repeat.
fn tick() -> u64 {
    static CLOCK: LazyLock<AtomicU64> = LazyLock::new(|| {
        AtomicU64::new(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap()
                .as_millis() as u64
                - 3_600_000,
        )
    });
    CLOCK.fetch_add(1, Ordering::Relaxed)
}

impl Platform {
    fn id(self, at: u64) -> String {
        match self {
            Self::Slack => format!("{}.{:03}100", at / 1000, at % 1000),
            Self::Discord => ((at - DISCORD_EPOCH) << 22).to_string(),
            // Its ids tell nothing, and may have a slash.
            Self::Matrix => format!("${:x}/e", at.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        }
    }

    pub fn key(self) -> &'static str {
        ["slack", "discord", "matrix"][self as usize]
    }

    pub fn mention(self) -> String {
        match self {
            Self::Matrix => self.user(Who::Ours).into(),
            _ => format!("<@{}>", self.user(Who::Ours)),
        }
    }

    pub fn user(self, who: Who) -> &'static str {
        [
            ["U0INES", "U0KOFI", "U0OURS", "U0OTHER"],
            ["11", "12", "13", "14"],
            [
                "@ines:example.org",
                "@kofi:example.org",
                "@ours:example.org",
                "@other:example.org",
            ],
        ][self as usize][who as usize]
    }

    pub fn channel(self) -> &'static str {
        ["C0OPS", "20", "!ops:example.org"][self as usize]
    }

    /// How the path of a page of a thread ends.
    pub fn pages(self) -> &'static str {
        ["conversations.replies", "/messages", "/m.thread"][self as usize]
    }
}

impl Who {
    pub fn is_person(self) -> bool {
        matches!(self, Self::Ines | Self::Kofi)
    }
}

impl Chat {
    pub(super) fn new(server: Arc<ReplayServer>, platform: Platform, who: Who, text: &str) -> Self {
        let mut chat = Self {
            server,
            platform,
            root: String::new(),
            posts: Vec::new(),
            channel: json!({}),
            is_channel: false,
        };
        chat.root = chat.add(who, text, json!({}));
        chat.publish();
        chat
    }

    pub(super) fn of_channel(server: Arc<ReplayServer>, platform: Platform) -> Self {
        let channel = json!({ "type": 0, "parent_id": null, "guild_id": "1" });
        Self {
            server,
            platform,
            root: platform.channel().into(),
            posts: Vec::new(),
            channel,
            is_channel: true,
        }
    }

    /// A reply. On Discord it carries the message that it answers.
    pub fn reply(&mut self, who: Who, text: &str, to: &str) -> String {
        if self.platform == Platform::Matrix {
            return self.post_with(
                who,
                text,
                json!({ "content": { "m.relates_to": { "m.in_reply_to": { "event_id": to } } } }),
            );
        }
        let mut answered = self.raw(self.posts.iter().find(|post| post.id == to).unwrap());
        answered
            .as_object_mut()
            .unwrap()
            .remove("referenced_message");
        self.post_with(who, text, json!({ "type": 19, "message_reference": { "message_id": to }, "referenced_message": answered }))
    }

    /// The event with which the platform announces a message.
    pub fn event(&self, id: &str) -> Value {
        Recording::parse(self.recording().to_string().as_bytes())
            .unwrap()
            .rewind_to(id)
            .unwrap()
    }

    pub fn name(&self) -> String {
        match self.platform {
            Platform::Slack if self.is_channel => format!("slack:{}", self.platform.channel()),
            Platform::Slack => format!("slack:{}:{}", self.platform.channel(), self.root),
            Platform::Discord => format!("discord:{}", self.root),
            Platform::Matrix if self.is_channel => format!("matrix:{}", self.platform.channel()),
            Platform::Matrix => format!("matrix:{}/{}", self.platform.channel(), self.root),
        }
    }

    /// Adds a message that the server does not show until [`Self::publish`].
    pub fn add(&mut self, who: Who, text: &str, extra: Value) -> String {
        let posted_at = tick();
        let id = self.platform.id(posted_at);
        self.posts.push(Post {
            posted_at,
            first_text: text.into(),
            id: id.clone(),
            who,
            text: text.into(),
            edited_at: None,
            extra,
        });
        id
    }

    pub fn post(&mut self, who: Who, text: &str) -> String {
        self.post_with(who, text, json!({}))
    }

    pub fn post_with(&mut self, who: Who, text: &str, extra: Value) -> String {
        let id = self.add(who, text, extra);
        self.publish();
        id
    }

    /// Posts `count` notes, with a reply of our bot after every third.
    pub fn fill(&mut self, count: usize) {
        for number in 0..count {
            self.add(
                if number % 2 == 0 {
                    Who::Ines
                } else {
                    Who::Kofi
                },
                &format!("note {number}"),
                json!({}),
            );
            if number % 3 == 2 {
                self.add(Who::Ours, "noted", json!({}));
            }
        }
        self.publish();
    }

    pub fn change(&mut self, id: &str, change: impl FnOnce(&mut Post)) {
        change(self.posts.iter_mut().find(|post| post.id == id).unwrap());
        self.publish();
    }

    pub fn edit(&mut self, id: &str, text: &str) {
        self.change(id, |post| {
            (post.text, post.edited_at) = (text.into(), Some(tick()))
        });
    }

    pub fn delete(&mut self, id: &str) {
        self.posts.retain(|post| post.id != id);
        self.publish();
    }

    /// What the admission rule lets in: the root, and people's messages.
    pub fn admitted(&self) -> impl Iterator<Item = &Post> {
        self.posts
            .iter()
            .filter(|post| post.who.is_person() || post.id == self.root)
    }

    pub fn expected(&self) -> Vec<String> {
        self.admitted().map(|post| post.text.clone()).collect()
    }

    pub fn raw(&self, post: &Post) -> Value {
        let (user, is_bot) = (self.platform.user(post.who), !post.who.is_person());
        let mut raw = match self.platform {
            Platform::Matrix => return self.matrix_event(post),
            Platform::Slack => json!({
                "ts": post.id, "user": user, "text": post.text, "bot_id": is_bot.then(|| user.replace('U', "B")),
                "edited": post.edited_at.map(|at| json!({ "ts": self.platform.id(at) })),
                "thread_ts": (post.id != self.root && !self.is_channel).then_some(&self.root),
            }),
            Platform::Discord => json!({
                "id": post.id, "type": 0, "content": post.text, "author": { "id": user, "username": format!("{:?}", post.who), "bot": is_bot },
                "edited_timestamp": post.edited_at.map(|at| jiff::Timestamp::from_millisecond(at as i64).unwrap().to_string()),
                "channel_id": if post.id == self.root { self.platform.channel() } else { &self.root },
            }),
        };
        raw.as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        raw.as_object_mut()
            .unwrap()
            .extend(post.extra.as_object().unwrap().clone());
        raw
    }

    fn matrix_event(&self, post: &Post) -> Value {
        let (sender, kind) = (
            self.platform.user(post.who),
            if post.who == Who::OtherBot {
                "m.notice"
            } else {
                "m.text"
            },
        );
        let mut event = json!({
            "event_id": post.id, "type": "m.room.message", "sender": sender, "origin_server_ts": post.posted_at,
            "content": { "msgtype": kind, "body": post.first_text },
        });
        if post.id != self.root && !self.is_channel {
            event["content"]["m.relates_to"] =
                json!({ "rel_type": "m.thread", "event_id": self.root });
        }
        if post.edited_at.is_some() {
            let content = json!({ "m.new_content": { "msgtype": kind, "body": post.text } });
            event["unsigned"]["m.relations"]["m.replace"] =
                json!({ "type": "m.room.message", "sender": sender, "content": content });
        }
        lay_over(&mut event, &post.extra);
        event
    }

    pub fn recording(&self) -> Value {
        let mut messages: Vec<Value> = self.posts.iter().map(|post| self.raw(post)).collect();
        if self.platform == Platform::Slack
            && !self.is_channel
            && self.posts.first().is_none_or(|first| first.id != self.root)
        {
            messages.push(json!({ "ts": self.root, "subtype": "tombstone", "user": "USLACKBOT", "text": "This message was deleted." }));
        }
        let name = |who: Who| match self.platform {
            Platform::Matrix => (
                format!("{} {}", self.platform.user(who), self.platform.channel()),
                format!("{who:?}"),
            ),
            _ => (Platform::Slack.user(who).to_owned(), format!("{who:?}")),
        };
        let names = Value::from_iter([Who::Ines, Who::Kofi, Who::Ours, Who::OtherBot].map(name));
        let mut channel = json!({ "parent_id": Platform::Discord.channel() });
        channel
            .as_object_mut()
            .unwrap()
            .extend(self.channel.as_object().unwrap().clone());
        json!({ "threadmendRecording": 1, "thread": self.name(), "self": [self.platform.user(Who::Ours)], "names": names, "channel": channel, "messages": messages })
    }

    pub fn publish(&self) {
        self.server
            .play(Recording::parse(self.recording().to_string().as_bytes()).unwrap());
    }
}

fn lay_over(value: &mut Value, extra: &Value) {
    match extra.as_object().filter(|_| value.is_object()) {
        Some(fields) => fields
            .iter()
            .for_each(|(key, field)| lay_over(&mut value[key], field)),
        None => value.clone_from(extra),
    }
}

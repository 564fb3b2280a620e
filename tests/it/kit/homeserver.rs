//! A Matrix homeserver that departs from the specification in the ways that real ones do.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::StatusCode,
    routing::get,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Rig;

const PAGE: usize = 50;

#[derive(Clone, Copy, Debug)]
pub struct Habits {
    pub bundles_edits: bool,
    pub summaries: Summaries,
    /// Going back through relations, its token is that of the page's newest event.
    pub tokens_lag: bool,
    /// It knows no relations of any root, as of one that came from another server's history.
    pub lacks_relations: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Summaries {
    Whole,
    /// The newest reply is only its content, the count never falls, and threads are listed by root.
    Stale,
    /// There is no list of threads either.
    Absent,
}

impl Habits {
    pub const BY_THE_BOOK: Self = Self {
        bundles_edits: true,
        summaries: Summaries::Whole,
        tokens_lag: false,
        lacks_relations: false,
    };
    pub const ALL: [Self; 5] = [
        Self::BY_THE_BOOK,
        Self {
            bundles_edits: false,
            ..Self::BY_THE_BOOK
        },
        Self {
            bundles_edits: false,
            summaries: Summaries::Absent,
            ..Self::BY_THE_BOOK
        },
        Self {
            summaries: Summaries::Stale,
            tokens_lag: true,
            ..Self::BY_THE_BOOK
        },
        Self {
            bundles_edits: false,
            lacks_relations: true,
            ..Self::BY_THE_BOOK
        },
    ];
}

#[derive(Clone)]
pub struct Homeserver(Arc<Mutex<World>>);

struct World {
    habits: Habits,
    began_at: i64,
    /// Of all rooms, in order. A token is an index.
    events: Vec<Value>,
    /// The root of each reply that there has ever been.
    replied_to: Vec<String>,
    successors: HashMap<String, String>,
    joined: Vec<String>,
    requests: Vec<String>,
}

impl Homeserver {
    pub const ROOM: &str = "!lab:example.org";
    pub const ALIAS: &str = "#lab:example.org";
    pub const BOT: &str = "@mender:example.org";

    /// Makes it the rig's Matrix account. `settings` are further lines of the config file.
    pub async fn behind(rig: &mut Rig, habits: Habits, settings: &str) -> Self {
        let homeserver = Self(Arc::new(Mutex::new(World {
            habits,
            began_at: jiff::Timestamp::now().as_millisecond() - 3_600_000,
            events: Vec::new(),
            replied_to: Vec::new(),
            successors: HashMap::new(),
            joined: vec![Self::ROOM.into()],
            requests: Vec::new(),
        })));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let router = Router::new()
            .route("/_matrix/client/{*route}", get(answer))
            .with_state(homeserver.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        let others = rig.server.url();
        let config = format!(
            "data_dir = 'data'\nopenclaw_dir = ''\n[server]\nlisten = '127.0.0.1:0'\n\
             [[slack]]\nbase_url = '{others}'\n[[discord]]\nbase_url = '{others}'\n\
             [[matrix]]\nbase_url = 'http://{address}'\nrequests_per_minute = 6000000\n{settings}\n"
        );
        rig.write("config.toml", config);
        rig.restart().await;
        homeserver
    }

    pub fn send(&self, room: &str, sender: &str, kind: &str, content: Value) -> String {
        let mut world = self.0.lock();
        let number = world.events.len();
        let (id, time) = (
            format!("$e{:x}", number * 7919 % 100_003),
            world.began_at + 100 * number as i64,
        );
        world.events.push(json!({ "event_id": id, "room_id": room, "sender": sender, "type": kind, "origin_server_ts": time, "content": content }));
        id
    }

    pub fn say_in(&self, room: &str, root: Option<&str>, body: &str) -> String {
        let mut content = json!({ "msgtype": "m.text", "body": body });
        if let Some(root) = root {
            content["m.relates_to"] = json!({ "rel_type": "m.thread", "event_id": root });
            self.0.lock().replied_to.push(root.into());
        }
        self.send(room, "@ines:example.org", "m.room.message", content)
    }

    pub fn say(&self, root: Option<&str>, body: &str) -> String {
        self.say_in(Self::ROOM, root, body)
    }

    pub fn edit_as(&self, sender: &str, id: &str, body: &str) -> String {
        let content = json!({
            "msgtype": "m.text", "body": format!("* {body}"), "m.new_content": { "msgtype": "m.text", "body": body },
            "m.relates_to": { "rel_type": "m.replace", "event_id": id },
        });
        self.send(Self::ROOM, sender, "m.room.message", content)
    }

    pub fn edit(&self, id: &str, body: &str) -> String {
        self.edit_as("@ines:example.org", id, body)
    }

    /// Gives the redaction's event.
    pub fn redact(&self, id: &str) -> Value {
        self.send(
            Self::ROOM,
            "@ines:example.org",
            "m.room.redaction",
            json!({ "redacts": id }),
        );
        let mut world = self.0.lock();
        let at = world.index_of(id).unwrap();
        world.events[at]["content"] = json!({});
        world.events.last().unwrap().clone()
    }

    pub fn upgrade(&self, successor: &str) {
        self.0
            .lock()
            .successors
            .insert(Self::ROOM.into(), successor.into());
    }

    pub fn join(&self, room: &str) {
        self.0.lock().joined.push(room.into());
    }

    /// How many requests since the last count had this in their route.
    pub fn requests(&self, part: &str) -> usize {
        std::mem::take(&mut self.0.lock().requests)
            .iter()
            .filter(|route| route.contains(part))
            .count()
    }
}

impl World {
    fn index_of(&self, id: &str) -> Option<usize> {
        self.events.iter().position(|event| event["event_id"] == id)
    }

    fn in_room(&self, room: &str) -> Vec<usize> {
        (0..self.events.len())
            .filter(|&at| self.events[at]["room_id"] == room)
            .collect()
    }

    fn related(&self, id: &str, kind: &str) -> Vec<usize> {
        let is_related = |&at: &usize| {
            let relation = &self.events[at]["content"]["m.relates_to"];
            relation["rel_type"] == kind && relation["event_id"] == id
        };
        (0..self.events.len()).filter(is_related).collect()
    }

    fn shown(&self, at: usize) -> Value {
        let mut event = self.events[at].clone();
        let id = self.events[at]["event_id"].as_str().unwrap();
        let by_author = |&edit: &usize| self.events[edit]["sender"] == event["sender"];
        if let Some(edit) = self
            .related(id, "m.replace")
            .into_iter()
            .rfind(by_author)
            .filter(|_| self.habits.bundles_edits)
        {
            event["unsigned"]["m.relations"]["m.replace"] = self.events[edit].clone();
        }
        let replies = self.related(id, "m.thread");
        let ever = self.replied_to.iter().filter(|root| *root == id).count();
        event["unsigned"]["m.relations"]["m.thread"] = match (self.habits.summaries, replies.last())
        {
            (Summaries::Whole, Some(&last)) => {
                json!({ "count": replies.len(), "latest_event": self.events[last] })
            }
            (Summaries::Stale, Some(&last)) => {
                json!({ "count": ever, "latest_event": self.events[last]["content"] })
            }
            _ => Value::Null,
        };
        event
    }

    fn page(
        &self,
        mut all: Vec<usize>,
        query: &HashMap<String, String>,
        field: &str,
        lags: bool,
    ) -> Value {
        let number = |name: &str| {
            query
                .get(name)
                .map(|number| number.parse::<usize>().unwrap())
        };
        all.retain(|&at| at < number("from").unwrap_or(usize::MAX));
        let page = all.split_off(all.len().saturating_sub(number("limit").unwrap().min(PAGE)));
        let token = if lags { page.last() } else { page.first() }.filter(|_| !all.is_empty());
        let chunk: Value = page.iter().rev().map(|&at| self.shown(at)).collect();
        json!({ "chunk": chunk, field: token.map(usize::to_string) })
    }

    fn room(
        &self,
        room: &str,
        route: &[&str],
        query: &HashMap<String, String>,
    ) -> Result<Value, &'static str> {
        let index_of = |id| self.index_of(id).ok_or("M_NOT_FOUND");
        Ok(match *route {
            _ if !self.joined.iter().any(|joined| joined == room) => return Err("M_FORBIDDEN"),
            ["state", "m.room.tombstone", ..] => {
                json!({ "replacement_room": self.successors.get(room).ok_or("M_NOT_FOUND")? })
            }
            ["joined_members"] => json!({ "joined": {} }),
            ["event", id] => self.shown(index_of(id)?),
            ["context", id] => {
                let (at, half) = (index_of(id)?, query["limit"].parse::<usize>().unwrap() / 2);
                let before: Vec<usize> = self
                    .in_room(room)
                    .into_iter()
                    .rev()
                    .filter(|&other| other < at)
                    .take(half)
                    .collect();
                let after = self
                    .in_room(room)
                    .into_iter()
                    .filter(|&other| other > at)
                    .take(half);
                json!({
                    "event": self.shown(at), "start": before.last().unwrap_or(&at).to_string(),
                    "events_before": before.iter().map(|&at| self.shown(at)).collect::<Value>(),
                    "events_after": after.map(|at| self.shown(at)).collect::<Value>(),
                })
            }
            ["messages"] => self.page(self.in_room(room), query, "end", false),
            ["relations", _, "m.thread"] if self.habits.lacks_relations => json!({ "chunk": [] }),
            ["relations", id, kind] => self.page(
                self.related(id, kind),
                query,
                "next_batch",
                self.habits.tokens_lag,
            ),
            ["threads"] if self.habits.summaries == Summaries::Absent => {
                return Err("M_UNRECOGNIZED");
            }
            ["threads"] => {
                let newest_reply = |&root: &usize| {
                    self.related(self.events[root]["event_id"].as_str().unwrap(), "m.thread")
                        .pop()
                };
                let mut roots: Vec<usize> = self
                    .in_room(room)
                    .into_iter()
                    .filter(|root| newest_reply(root).is_some())
                    .collect();
                if self.habits.summaries == Summaries::Whole {
                    roots.sort_by_key(newest_reply);
                }
                json!({ "chunk": roots.iter().rev().take(PAGE).map(|&at| self.shown(at)).collect::<Value>() })
            }
            _ => return Err("M_NOT_FOUND"),
        })
    }
}

async fn answer(
    State(homeserver): State<Homeserver>,
    Path(route): Path<String>,
    Query(query): Query<HashMap<String, String>>,
) -> (StatusCode, Json<Value>) {
    let mut world = homeserver.0.lock();
    world.requests.push(route.clone());
    let answer = match route.split('/').collect::<Vec<_>>()[..] {
        ["versions"] => Ok(json!({ "versions": ["v1.11"] })),
        [_, "account", "whoami"] => Ok(json!({ "user_id": Homeserver::BOT })),
        [_, "joined_rooms"] => Ok(json!({ "joined_rooms": world.joined })),
        [_, "directory", "room", Homeserver::ALIAS] => Ok(json!({ "room_id": Homeserver::ROOM })),
        [_, "rooms", room, ref rest @ ..] => world.room(room, rest, &query),
        _ => Err("M_NOT_FOUND"),
    };
    match answer {
        Ok(body) => (StatusCode::OK, Json(body)),
        Err(code @ "M_FORBIDDEN") => (StatusCode::FORBIDDEN, Json(json!({ "errcode": code }))),
        Err(code) => (StatusCode::NOT_FOUND, Json(json!({ "errcode": code }))),
    }
}

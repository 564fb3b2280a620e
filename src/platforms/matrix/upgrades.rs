//! An upgrade closes a room, and names a new one in which its conversation goes on.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{homeserver::Homeserver, ids};
use crate::{
    core::{Reason, json::Json},
    http::Context,
};

pub const TOMBSTONE: &str = "m.room.tombstone";
const ASKED_EVERY: Duration = Duration::from_hours(1);
/// Rooms can name one another in a circle.
const MOST_FOLLOWED: usize = 8;

/// By room.
#[derive(Default)]
pub struct Upgrades(Mutex<HashMap<String, Standing>>);

struct Standing {
    successor: Option<String>,
    learned_at: Instant,
}

/// What an operator needs to know of an upgrade.
pub fn notice(room: &str, successor: &str) -> String {
    format!(
        "{room} was upgraded to {successor}, which is a new conversation with sessions of its own; the bot must have joined it"
    )
}

impl Upgrades {
    /// Takes the content of the room's tombstone, or null if it has none.
    pub fn note(&self, room: &str, tombstone: &Value) {
        let successor = Some(tombstone.text("replacement_room")).filter(|id| ids::is_room(id));
        let standing = Standing {
            successor: successor.map(str::to_owned),
            learned_at: Instant::now(),
        };
        let before = self.0.lock().insert(room.to_owned(), standing);
        if let Some(successor) = successor
            && before.is_none_or(|before| before.successor.is_none())
        {
            tracing::warn!("{}", notice(room, successor));
        }
    }

    pub fn known_successor(&self, room: &str) -> Option<String> {
        self.0.lock().get(room)?.successor.clone()
    }

    /// The room, and those that are known to have followed it.
    pub fn known_line(&self, room: &str) -> impl Iterator<Item = String> {
        std::iter::successors(Some(room.to_owned()), |room| self.known_successor(room))
            .take(MOST_FOLLOWED)
    }
}

impl Homeserver {
    pub async fn successor(&self, room: &str, cx: &Context) -> Result<Option<String>, Reason> {
        let is_fresh = |standing: &Standing| standing.learned_at.elapsed() < ASKED_EVERY;
        if !self.upgrades.0.lock().get(room).is_some_and(is_fresh) {
            let tombstone = self.state(room, TOMBSTONE, "", cx).await?;
            self.upgrades.note(room, &tombstone.unwrap_or_default());
        }
        Ok(self.upgrades.known_successor(room))
    }

    /// The rooms that have followed this one, oldest first, as far as the bot may look.
    pub async fn successors(&self, room: &str, cx: &Context) -> Result<Vec<String>, Reason> {
        let mut line: Vec<String> = Vec::new();
        let mut next = self.successor(room, cx).await?;
        while let Some(room) = next.filter(|_| line.len() < MOST_FOLLOWED) {
            next = match self.successor(&room, cx).await {
                // The bot has not joined it, and the notice has said so.
                Err(reason) if !reason.code.is_passing() => break,
                next => next?,
            };
            line.push(room);
        }
        Ok(line)
    }

    /// Whether the room is in `channels`, or has followed one that is.
    pub fn is_configured(&self, room: &str) -> bool {
        let configured = crate::platforms::Source::account(self).channels.iter();
        configured
            .flat_map(|id| self.upgrades.known_line(id))
            .any(|id| id == room)
    }
}

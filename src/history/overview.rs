//! What a list says of a transcript, so that people can tell conversations apart.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Contents, Library, Location, Scope, StoreKind, family::Family};
use crate::{
    core::{Role, SessionKey, ThreadRef, time::Millis},
    disk::Stamp,
    error::Result,
};

const MOST_KEPT: NonZeroUsize = NonZeroUsize::new(2000).unwrap();
const MOST_PEOPLE: usize = 8;
/// People are looked for among this many messages at each end.
const SAMPLE: usize = 20;
/// A line that is longer holds a picture, and is not worth reading for a name.
const LONGEST_SAMPLE_BYTES: u32 = 64 << 10;

#[derive(Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// The start of the first message. If nothing has been said since a reset, it is from before.
    pub title: String,
    /// The whole line that the title is cut from, whose markup is still whole.
    #[serde(skip)]
    pub first_line: String,
    /// Null if there is no message.
    pub last_message_at: Option<Millis>,
    /// The names of up to eight who wrote near its start or its end.
    pub people: Vec<String>,
    /// The key and the thread, for one of our transcripts.
    #[serde(skip)]
    pub session: Option<(SessionKey, ThreadRef)>,
    /// The reset events within the transcript.
    #[serde(skip)]
    pub resets: usize,
    /// Why the transcript could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
}

pub struct Overviews(Mutex<LruCache<(Location, Stamp), Overview>>);

impl Default for Overviews {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MOST_KEPT)))
    }
}

impl Overview {
    fn read(Contents { body, outline }: &Contents) -> std::io::Result<Self> {
        let mut overview = Self {
            session: outline
                .header()
                .map(|header| (header.session_key.clone(), header.thread.clone())),
            resets: outline.parts.len() - 1,
            ..Self::default()
        };
        let parts = 0..outline.parts.len();
        let Some(part) = parts.rev().find(|&part| outline.part(part).len() > 0) else {
            return Ok(overview);
        };
        let said = || {
            outline
                .part(part)
                .filter(|message| message.role.is_some() && !message.is_deleted && !message.is_step)
        };
        overview.last_message_at = said().rev().take(SAMPLE).map(|message| message.time).max();
        for message in said().take(SAMPLE) {
            if overview.title.is_empty() {
                overview.first_line =
                    outline.spoken(body, message, |spoken| spoken.first_line())?;
                overview.title = super::spoken::shortened_line(&overview.first_line);
            }
        }
        let sample = said().take(SAMPLE).chain(said().rev().take(SAMPLE));
        for message in sample.filter(|message| {
            message.role == Some(Role::User) && message.span.len < LONGEST_SAMPLE_BYTES
        }) {
            let name = outline
                .spoken(body, message, |spoken| spoken.author)?
                .map(|author| author.name);
            if overview.people.len() < MOST_PEOPLE {
                overview.people.extend(
                    name.filter(|name| !name.is_empty() && !overview.people.contains(name)),
                );
            }
        }
        Ok(overview)
    }
}

impl Library {
    /// One transcript that cannot be read must not hide the rest of a list, so its row says why.
    pub fn overview(&self, location: &Location, store: StoreKind) -> Overview {
        let key = location.stamp().map(|stamp| (location.clone(), stamp));
        if let Some(known) = key
            .as_ref()
            .and_then(|key| self.overviews.0.lock().get(key).cloned())
        {
            return known;
        }
        let read = |contents| Overview::read(&contents).map_err(|error| location.unreadable(error));
        match self.open(location, store).and_then(read) {
            Ok(overview) => {
                if let Some(key) = key {
                    self.overviews.0.lock().put(key, overview.clone());
                }
                overview
            }
            Err(error) => Overview {
                unreadable: Some(error.to_string()),
                ..Overview::default()
            },
        }
    }

    pub(super) fn overview_of_family(&self, family: &Family) -> Overview {
        let overview = |transcript: &super::family::FamilyMember| {
            self.overview(&transcript.location, family.agent.store)
        };
        let active = family.active.as_ref().map(overview).unwrap_or_default();
        let before = family
            .readable()
            .filter(|transcript| {
                family
                    .active
                    .as_ref()
                    .is_none_or(|active| active.location != transcript.location)
            })
            .last();
        match before.filter(|_| active.last_message_at.is_none() && active.unreadable.is_none()) {
            Some(before) => Overview {
                resets: active.resets,
                unreadable: None,
                ..overview(before)
            },
            None => active,
        }
    }

    pub fn overview_of(&self, key: &SessionKey, scope: &Scope) -> Result<Overview> {
        Ok(self.overview_of_family(&self.family(key, scope, false)?))
    }
}

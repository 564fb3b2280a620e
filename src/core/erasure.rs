//! What has been erased, and so must not come back.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{ThreadRef, time::Millis};

/// In place of an account's name, it stands for every account of the platform.
const ALL_ACCOUNTS: &str = "*";

/// The lasting record of erasures. It holds nobody's words, name or id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Marks {
    /// By a hash of who it is, the time up to which their messages are erased.
    people: BTreeMap<String, Millis>,
    /// Everything before this time is erased.
    expired_before: Option<Millis>,
}

fn hash_of(platform: &str, account: &str, author: &str) -> String {
    format!(
        "{:032x}",
        xxh3_128(format!("{platform}@{account} {author}").as_bytes())
    )
}

impl Marks {
    pub fn add_person(
        &mut self,
        platform: &str,
        account: Option<&str>,
        author: &str,
        until: Millis,
    ) {
        let known = self
            .people
            .entry(hash_of(platform, account.unwrap_or(ALL_ACCOUNTS), author))
            .or_insert(until);
        *known = until.max(*known);
    }

    pub fn expire_before(&mut self, time: Millis) {
        self.expired_before = self.expired_before.max(Some(time));
    }
}

/// The marks, with the limit on age as it stands at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Erasures {
    marks: Arc<Marks>,
    expired_before: Option<Millis>,
}

impl Erasures {
    pub fn new(marks: Arc<Marks>, expired_before: Option<Millis>) -> Self {
        Self {
            expired_before: marks.expired_before.max(expired_before),
            marks,
        }
    }

    pub fn has_people(&self) -> bool {
        !self.marks.people.is_empty()
    }

    pub fn has_same_people(&self, other: &Self) -> bool {
        self.marks.people == other.marks.people
    }

    pub fn expired_before(&self) -> Option<Millis> {
        self.expired_before
    }

    pub fn is_expired(&self, time: Millis) -> bool {
        self.expired_before.is_some_and(|limit| time < limit)
    }

    /// Whether a message that this author posted at this time is erased with its author.
    pub fn covers_author(&self, thread: &ThreadRef, author: &str, time: Millis) -> bool {
        let until = |account| {
            self.marks
                .people
                .get(&hash_of(thread.platform(), account, author))
        };
        self.has_people()
            && [thread.account(), ALL_ACCOUNTS]
                .into_iter()
                .filter_map(until)
                .any(|&until| time <= until)
    }

    pub fn covers(&self, thread: &ThreadRef, author: &str, time: Millis) -> bool {
        self.is_expired(time) || self.covers_author(thread, author, time)
    }
}

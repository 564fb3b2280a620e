//! What has been erased, and so must not come back.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{ThreadRef, text::short_hash, time::Millis};

/// In place of an account's name, it stands for every account of the platform.
const ALL_ACCOUNTS: &str = "*";

/// Clocks that differ by less than this are taken to agree.
const CLOCK_TOLERANCE: Millis = 10 * 60_000;
/// The start of 2026. A clock that is before it has not been set, and says nothing about the marks.
const EARLIEST_NOW: Millis = 1_767_225_600_000;

/// The lasting record of erasures. It holds nobody's words, name or id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Marks {
    /// By a hash of who it is, the time up to which their messages are erased.
    people: BTreeMap<String, Millis>,
    /// By the same hash, the time of the newest of their messages that was found. It is from the
    /// platform's clock, so it holds even if ours was wrong.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    newest_found: BTreeMap<String, Millis>,
    /// Everything before this time is erased. It is just after the newest message that has expired,
    /// and so from the platform's clock too.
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

    pub fn note_newest_of(
        &mut self,
        platform: &str,
        account: Option<&str>,
        author: &str,
        time: Millis,
    ) {
        let hash = hash_of(platform, account.unwrap_or(ALL_ACCOUNTS), author);
        let known = self.newest_found.entry(hash).or_insert(time);
        *known = time.max(*known);
    }

    pub fn is_empty(&self) -> bool {
        self.people.is_empty() && self.expired_before.is_none()
    }

    /// Whether a mark was made while the clock was ahead. It would hide what is yet to be posted.
    pub fn reach_into_future(&self, now: Millis) -> bool {
        now > EARLIEST_NOW && {
            let is_future = |limit: Millis| limit > now + CLOCK_TOLERANCE;
            let can_move = |(hash, until): (&String, &Millis)| {
                is_future(*until) && self.newest_found.get(hash) != Some(until)
            };
            self.people.iter().any(can_move) || self.expired_before.is_some_and(is_future)
        }
    }

    /// Moves each mark that reaches into the future back to the newest message that it is known to
    /// have erased, or else to now. That message stays covered, since it may be today's clock that
    /// is behind.
    pub fn take_back_to(&mut self, now: Millis) {
        let is_future = |limit: Millis| limit > now + CLOCK_TOLERANCE;
        for (hash, until) in self
            .people
            .iter_mut()
            .filter(|(_, until)| is_future(**until))
        {
            *until = self.newest_found.get(hash).copied().unwrap_or(now);
        }
        if self.expired_before.is_some_and(is_future) {
            self.expired_before = Some(now);
        }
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

    /// A hash that changes whenever a person is erased.
    pub fn hash_of_people(&self) -> u64 {
        short_hash(serde_json::json!(self.marks.people).to_string().as_bytes())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::rules;

    const DAY: Millis = 86_400_000;

    #[test]
    fn a_mark_that_a_clock_a_year_ahead_has_made_covers_only_what_it_erased() {
        let (thread, now) = (rules().thread, EARLIEST_NOW + 100 * DAY);
        let mut marks = Marks::default();
        marks.add_person(thread.platform(), None, "ada", now + 365 * DAY);
        marks.note_newest_of(thread.platform(), None, "ada", now - 2 * DAY);
        assert_eq!(
            [0, now].map(|now| marks.reach_into_future(now)),
            [false, true]
        );

        marks.take_back_to(now);
        let erasures = Erasures::new(Arc::new(marks), None);
        let covers = |days_ago| erasures.covers(thread, "ada", now - days_ago * DAY);
        assert_eq!([2, 1].map(covers), [true, false]);
    }

    #[test]
    fn a_clock_that_is_behind_uncovers_no_erased_message() {
        let (thread, now) = (rules().thread, EARLIEST_NOW + 100 * DAY);
        let mut marks = Marks::default();
        marks.add_person(thread.platform(), None, "ada", now);
        marks.note_newest_of(thread.platform(), None, "ada", now - DAY);

        marks.take_back_to(now - 7 * DAY);
        assert!(!marks.reach_into_future(now - 7 * DAY));
        assert!(Erasures::new(Arc::new(marks), None).covers(thread, "ada", now - DAY));
    }
}

//! The races that the merge must settle, which are hard to stage through a server.

use std::collections::BTreeSet;

use super::{
    admit::Rules,
    merge::{Fetch, FileState, deletions, merge},
};
use crate::{
    channels::Post,
    config::Admission,
    model::ThreadRef,
    transcript::{Entry, Ledger},
};

fn post(text: &str) -> Post {
    Post {
        text: text.into(),
        source: text.len() as u64,
        ..Post::blank("2".parse().unwrap())
    }
}

fn with_rules<T>(work: impl FnOnce(Rules) -> T) -> T {
    work(Rules {
        admission: &Admission::default(),
        thread: &"discord:1".parse::<ThreadRef>().unwrap(),
        after: None,
    })
}

/// What a fetch adds that began at time `at`, when the transcript had `lines_before` lines.
fn added(entries: &[Entry], text: &str, at: i64, lines_before: u32) -> Vec<Entry> {
    let fetch = Fetch {
        at,
        lines_before,
        full: true,
    };
    with_rules(|rules| {
        merge(rules, &Ledger::of(entries), &[post(text)], fetch, |_| {
            FileState::Wanted
        })
        .entries
    })
}

#[test]
fn an_older_fetch_never_overrides_a_newer_one() {
    let mut entries = added(&[], "first", 10, 0);
    entries.extend(added(&entries, "second", 30, 1));
    assert_eq!(
        [
            added(&entries, "first", 20, 1).len(),
            added(&entries, "the third", 40, 1).len()
        ],
        [0, 1]
    );
}

#[test]
fn a_clock_that_went_back_does_not_hide_an_edit() {
    let entries = added(&[], "first", 1000, 0);
    assert_eq!(added(&entries, "second", 10, 1).len(), 1);
}

#[test]
fn only_a_message_held_before_the_walk_began_is_taken_for_deleted() {
    let ledger = Ledger::of(&added(&[], "first", 10, 0));
    let found = |lines_before| {
        with_rules(|rules| {
            deletions(
                rules,
                &ledger,
                &BTreeSet::new(),
                Fetch {
                    at: 5,
                    lines_before,
                    full: true,
                },
            )
            .len()
        })
    };
    assert_eq!([found(0), found(1)], [0, 1]);
}

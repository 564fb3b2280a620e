use super::*;
use crate::{
    config::SyncSettings,
    core::{ReasonCode, SortKey, ThreadStats},
    platforms::{ListedThread, Watch},
};

pub const NOW: Millis = 1_000 * DAY;
pub const MINUTE: Millis = 60_000;
pub const DAY: Millis = 24 * 60 * MINUTE;
pub const THREADS: LaneName = "threads";
pub const LISTINGS: LaneName = "listings";

pub fn schedule() -> Schedule {
    Schedule::new(
        Intervals::new(&SyncSettings::default()),
        &AccountConfig::for_tests(40),
        LISTINGS,
        NOW,
    )
}

pub fn stats(replies: u64) -> ThreadStats {
    ThreadStats {
        latest: Some(SortKey(replies)),
        replies: Some(replies),
    }
}

/// A session that was synced just now, and has been quiet for this long.
pub fn facts(name: &str, channel: Option<&str>, quiet_for: Millis) -> Facts {
    let thread = ThreadRef::new("fake", "default", name);
    Facts {
        key: SessionKey::default_for(&thread),
        thread,
        watch: Watch {
            listing: channel.map(Arc::from),
            lane: THREADS,
        },
        stats: Some(stats(1)),
        failures: 0,
        is_misnamed: false,
        synced_at: NOW,
        read_at: NOW,
        audited_at: NOW,
        active_at: NOW - quiet_for,
        stirred_at: NOW - quiet_for,
    }
}

fn name(job: &Job) -> String {
    match &job.work {
        Work::Sync { thread, .. } => thread.path().to_owned(),
        Work::List(request) => format!("#{}", request.channel),
    }
}

/// Starts all that may start, and finishes none of it.
fn start(schedule: &mut Schedule, now: Millis) -> Vec<Job> {
    std::iter::from_fn(|| schedule.start_next(now, |_| false)).collect()
}

/// Runs all that is due, and gives its names.
fn run(schedule: &mut Schedule, now: Millis, outcome: impl Fn(&Job) -> JobResult) -> Vec<String> {
    let mut names = Vec::new();
    while let Some(job) = schedule.start_next(now, |_| false) {
        schedule.finish(&job, outcome(&job), now);
        names.push(name(&job));
    }
    names
}

/// A schedule whose start-up pass is over.
fn running(all: &[Facts]) -> Schedule {
    let mut schedule = schedule();
    schedule.observe_all(all.to_vec(), NOW);
    run(&mut schedule, NOW, |_| Ok(Vec::new()));
    assert!(!schedule.is_starting_up());
    schedule
}

/// The seconds, up to a limit, at which each job with this name runs.
fn seconds_of(
    schedule: &mut Schedule,
    wanted: &str,
    limit: Millis,
    outcome: impl Fn(&Job) -> JobResult,
) -> Vec<Millis> {
    let runs_at = |second: &Millis| {
        run(schedule, NOW + second * 1000, &outcome)
            .iter()
            .any(|name| name == wanted)
    };
    (1..=limit).filter(runs_at).collect()
}

#[test]
fn a_conversation_is_polled_less_as_it_goes_quiet_and_while_events_flow() {
    for (quiet_for, has_events, seconds) in [
        (0, false, 30),
        (0, true, 300),
        (2 * 60 * MINUTE, false, 300),
        (DAY, false, 3600),
        (20 * DAY, false, 14_400),
    ] {
        let mut schedule = schedule();
        if has_events {
            schedule.note_event(NOW);
        }
        schedule.observe_all(vec![facts("dm", None, quiet_for)], NOW);
        run(&mut schedule, NOW, |_| Ok(Vec::new()));
        assert_eq!(
            seconds_of(&mut schedule, "dm", seconds, |_| Ok(Vec::new())),
            [seconds],
            "{quiet_for}"
        );
    }
}

#[test]
fn only_the_threads_that_a_listing_shows_to_have_changed_are_read() {
    let all: Vec<Facts> = (0..2000)
        .map(|number| facts(&number.to_string(), Some("ops"), 0))
        .collect();
    let mut schedule = schedule();
    schedule.observe_all(all.clone(), NOW);
    let [listing] = &start(&mut schedule, NOW)[..] else {
        panic!("the channel is listed first")
    };
    let listed = |(number, facts): (usize, &Facts)| ListedThread {
        thread: facts.thread.clone(),
        stats: stats(if number % 100 == 0 { 2 } else { 1 }),
        active_at: NOW,
        discoverable: false,
    };
    schedule.take_listed(
        &"ops".into(),
        all.iter().enumerate().map(listed).collect(),
        NOW,
    );
    assert_eq!(
        run(&mut schedule, NOW, |_| Ok(Vec::new())).len(),
        20,
        "they are read before the listing has ended"
    );
    assert!(schedule.is_starting_up());
    schedule.finish(listing, Ok(Vec::new()), NOW);
    assert!(schedule.is_ready(|_| false));
}

#[test]
fn a_burst_of_events_is_one_job_and_goes_before_polls() {
    let (busy, quiet) = (facts("busy", None, DAY), facts("polled", None, 0));
    let mut schedule = running(&[busy.clone(), quiet]);
    (0..50).for_each(|_| schedule.hint(&busy.key, NOW + MINUTE));
    assert_eq!(
        run(&mut schedule, NOW + MINUTE + COALESCE, |_| Ok(Vec::new())),
        ["busy", "polled"]
    );
}

#[test]
fn an_event_needs_no_fetch_once_a_later_read_is_complete() {
    let busy = facts("busy", None, DAY);
    let mut schedule = running(std::slice::from_ref(&busy));
    schedule.hint(&busy.key, NOW + 10);
    for (read_at, is_enough) in [(NOW + 5, false), (NOW + 15, true)] {
        schedule.observe(
            Facts {
                read_at,
                synced_at: NOW + 300,
                ..busy.clone()
            },
            NOW + 300,
        );
        assert_eq!(schedule.has_read_since_hint(&busy.key), is_enough);
    }
}

#[test]
fn jobs_that_hang_hold_up_no_others_unless_they_wait_for_the_quota() {
    let all: Vec<Facts> = (0..9)
        .map(|number| facts(&number.to_string(), None, 0))
        .collect();
    let mut schedule = schedule();
    schedule.observe_all(all, NOW);
    assert_eq!(
        [0, 1000].map(|later| start(&mut schedule, NOW + later).len()),
        [4, 0]
    );
    assert!(schedule.start_next(NOW + 2000, |_| true).is_none());
    assert!(schedule.is_ready(|_| true) && !schedule.is_ready(|_| false));
    assert_eq!(start(&mut schedule, NOW + 2000).len(), 4);
}

#[test]
fn a_refused_channel_backs_off_and_only_one_of_its_threads_is_tried() {
    let all: Vec<Facts> = (0..300)
        .map(|number| facts(&number.to_string(), Some("ops"), number))
        .collect();
    let mut schedule = running(&all);
    let refusal = |_: &Job| Err(Reason::new(ReasonCode::Forbidden, "removed"));
    assert_eq!(run(&mut schedule, NOW + 30_000, refusal), ["#ops", "0"]);
    assert_eq!(schedule.suspended().count(), 299);
    assert_eq!(
        seconds_of(&mut schedule, "#ops", 400, refusal),
        [60, 150, 360]
    );

    // Invited back, the bot finds the channel as it was.
    assert_eq!(
        seconds_of(&mut schedule, "#ops", 810, |_| Ok(Vec::new())),
        [810]
    );
    assert_eq!(
        (
            schedule.suspended().count(),
            schedule.failing_channels().count()
        ),
        (0, 0)
    );
}

#[test]
fn threads_that_can_be_read_are_polled_directly_while_their_listing_fails() {
    let all = [facts("a", Some("ops"), 0), facts("b", Some("ops"), 1)];
    let mut schedule = running(&all);
    let outcome = |job: &Job| match job.work {
        Work::List(_) => Err(Reason::new(ReasonCode::Forbidden, "no archive for you")),
        Work::Sync { .. } => Ok(Vec::new()),
    };
    assert_eq!(run(&mut schedule, NOW + 30_000, outcome), ["#ops", "a"]);
    schedule.observe(
        Facts {
            synced_at: NOW + 30_000,
            ..all[0].clone()
        },
        NOW + 30_000,
    );
    assert_eq!(run(&mut schedule, NOW + 30_000, outcome), ["b"]);
}

#[test]
fn a_misnamed_or_long_quiet_session_costs_nothing() {
    let misnamed = Facts {
        is_misnamed: true,
        stats: None,
        failures: 1,
        ..facts("reply", None, 0)
    };
    let mut schedule = schedule();
    schedule.observe_all(vec![misnamed, facts("old", Some("ops"), 31 * DAY)], NOW);
    assert!(
        [NOW, NOW + 2 * DAY]
            .iter()
            .all(|&now| start(&mut schedule, now).is_empty())
    );
}

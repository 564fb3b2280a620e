//! A week of a large workspace, with the real schedule and the real pacing on paused time.
//!
//! `cargo test simulated_week -- --nocapture` prints the figures in `docs/performance.md`.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::Instant;

use super::{tests::*, *};
use crate::{
    http::{Context, Pacer, Priority},
    platforms::{ListedThread, Watch},
};

const CHANNELS: usize = 60;
const THREAD_COUNT: usize = 1500;
const DM_COUNT: usize = 300;
const WEEK: Millis = 7 * DAY;
const ANSWER_TIME: Duration = Duration::from_millis(200);

/// A mention that the bot does not hear of, since no event comes.
struct UnheardMention {
    at: Millis,
    conversation: usize,
    /// How long the conversation had been quiet.
    after_quiet: Millis,
}

#[derive(Default)]
struct SimulatedWorkspace {
    sessions: Vec<Facts>,
    replies: Vec<u64>,
    unnoticed: HashMap<usize, Vec<UnheardMention>>,
    /// For each mention, its conversation's silence before it, and the time until it was stored.
    delays: Vec<(Millis, Millis)>,
    /// The time of each request, with its lane.
    requests: Vec<(Millis, LaneName)>,
    longest_without_audit: Millis,
}

impl SimulatedWorkspace {
    fn new(quiet_for: impl Fn(usize) -> Millis) -> Self {
        let session = |number: usize| {
            let channel = format!("c{}", number % CHANNELS);
            let facts = facts(&number.to_string(), Some(&channel), quiet_for(number));
            // A DM is read with the method that lists channels.
            if number < THREAD_COUNT {
                facts
            } else {
                Facts {
                    watch: Watch {
                        listing: None,
                        lane: LISTINGS,
                    },
                    ..facts
                }
            }
        };
        let sessions: Vec<Facts> = (0..THREAD_COUNT + DM_COUNT).map(session).collect();
        Self {
            replies: vec![1; sessions.len()],
            sessions,
            ..Self::default()
        }
    }

    fn answer(&mut self, schedule: &mut Schedule, job: &Job, now: Millis) {
        self.requests.push((now, job.lane));
        let number = |thread: &ThreadRef| thread.path().parse::<usize>().unwrap();
        match &job.work {
            Work::List(request) => {
                let changed = request
                    .watched
                    .iter()
                    .filter(|thread| self.unnoticed.contains_key(&number(thread)));
                let listed = |thread: &ThreadRef| ListedThread {
                    thread: thread.clone(),
                    stats: stats(self.replies[number(thread)]),
                    active_at: now,
                    discoverable: false,
                };
                schedule.take_listed(&request.channel, changed.map(listed).collect(), now);
            }
            Work::Sync { thread, .. } => {
                let facts = &mut self.sessions[number(thread)];
                facts.stats = Some(stats(self.replies[number(thread)]));
                facts.synced_at = now;
                if job.rank == Rank::Audit {
                    self.longest_without_audit =
                        self.longest_without_audit.max(now - facts.audited_at);
                    facts.audited_at = now;
                }
                for mention in self.unnoticed.remove(&number(thread)).unwrap_or_default() {
                    self.delays.push((mention.after_quiet, now - mention.at));
                    facts.active_at = now;
                    facts.stirred_at = now;
                }
                schedule.observe(facts.clone(), now);
            }
        }
        schedule.finish(job, Ok(Vec::new()), now);
    }

    async fn run(&mut self, mut mentions: VecDeque<UnheardMention>, length: Millis) {
        let (mut schedule, pacer, start) = (
            schedule(),
            Arc::new(Pacer::new(&AccountConfig::for_tests(40))),
            Instant::now(),
        );
        let now = || NOW + crate::core::time::millis(start.elapsed());
        let request = async |job: Job| {
            let priority = if job.rank.is_urgent() {
                Priority::Background
            } else {
                Priority::Routine
            };
            pacer
                .admit(
                    job.lane,
                    job.lane,
                    &Context::new(priority, Duration::from_hours(1)),
                )
                .await
                .unwrap();
            tokio::time::sleep(ANSWER_TIME).await;
            job
        };
        let is_throttled =
            |lane| pacer.backlog(lane).is_exhausted || pacer.backlog(lane).queued > 0;
        let mut running = FuturesUnordered::new();
        schedule.observe_all(self.sessions.clone(), NOW);
        let mut start_up_share = Some(pacer.widen_share());
        while now() < NOW + length {
            start_up_share.take_if(|_| !schedule.is_starting_up());
            while let Some(job) = schedule.start_next(now(), is_throttled) {
                running.push(request(job));
            }
            // No request hangs here, so there is no need to wake and look for one.
            let wake_at = schedule
                .next_wake(now())
                .unwrap_or(now() + DAY)
                .max(now() + if running.is_empty() { 1 } else { 5000 });
            let done =
                tokio::time::timeout(Duration::from_millis((wake_at - now()) as u64), async {
                    match running.next().await {
                        Some(job) => job,
                        None => std::future::pending().await,
                    }
                });
            let done = done.await;
            while let Some(mention) = mentions.pop_front_if(|mention| mention.at <= now()) {
                self.replies[mention.conversation] += 1;
                self.unnoticed
                    .entry(mention.conversation)
                    .or_default()
                    .push(mention);
            }
            if let Ok(job) = done {
                self.answer(&mut schedule, &job, now());
            }
        }
        let unaudited = self.sessions.iter().map(|facts| now() - facts.audited_at);
        self.longest_without_audit = unaudited.fold(self.longest_without_audit, Millis::max);
    }

    /// The most requests in any minute from `since` on.
    fn busiest_minute(&self, since: Millis, lanes: &[LaneName]) -> usize {
        let times: Vec<Millis> = self
            .requests
            .iter()
            .filter(|(at, lane)| *at >= since && lanes.contains(lane))
            .map(|&(at, _)| at)
            .collect();
        (0..times.len())
            .map(|first| times[first..].partition_point(|&at| at < times[first] + MINUTE))
            .max()
            .unwrap_or(0)
    }
}

/// A hundred exchanges a day in a conversation picked at random. Each has four mentions, a few
/// minutes apart.
fn mentions(rng: &mut fastrand::Rng, sessions: &[Facts]) -> VecDeque<UnheardMention> {
    let mut times = Vec::new();
    for _ in 0..700 {
        let (conversation, mut at) = (
            rng.usize(..sessions.len()),
            NOW + rng.i64(..).rem_euclid(WEEK - DAY / 2),
        );
        for _ in 0..4 {
            times.push((at, conversation));
            at += rng.i64(MINUTE..10 * MINUTE);
        }
    }
    times.sort_unstable();
    let mut last: Vec<Millis> = sessions.iter().map(|facts| facts.active_at).collect();
    let mention = |(at, conversation): (Millis, usize)| UnheardMention {
        at,
        conversation,
        after_quiet: at - std::mem::replace(&mut last[conversation], at),
    };
    times.into_iter().map(mention).collect()
}

#[tokio::test(start_paused = true)]
async fn in_a_simulated_week_every_mention_is_found_within_the_share() {
    let mut workspace = SimulatedWorkspace::new(|number| DAY + number as Millis * 10 * MINUTE);
    let mentions = mentions(&mut fastrand::Rng::with_seed(1), &workspace.sessions);
    let count = mentions.len();
    workspace.run(mentions, WEEK).await;

    let mut delays: Vec<Millis> = workspace
        .delays
        .iter()
        .map(|&(_, delay)| delay / 1000)
        .collect();
    delays.sort_unstable();
    let (median, worst) = (delays[count / 2], delays[count - 1]);
    println!(
        "{} requests a day; {count} mentions, listed after {median} s at the median and {worst} s at worst",
        workspace.requests.len() / 7
    );
    println!(
        "longest time without an audit: {} min",
        workspace.longest_without_audit / MINUTE
    );
    assert_eq!(delays.len(), count);
    assert!(worst < 8 * 3600);
    assert!(workspace.longest_without_audit <= 2 * DAY);
    for lane in [THREADS, LISTINGS] {
        assert!(workspace.busiest_minute(NOW, &[lane]) <= 20);
        assert!(workspace.busiest_minute(NOW + 30 * MINUTE, &[lane]) <= 10);
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_simulated_week_a_workspace_that_is_quiet_costs_ten_requests_a_minute_at_most() {
    let mut workspace = SimulatedWorkspace::new(|_| DAY);
    workspace.run(VecDeque::new(), WEEK).await;
    let busiest = workspace.busiest_minute(NOW + 30 * MINUTE, &[THREADS, LISTINGS]);
    println!(
        "quiet: {} requests a day, {busiest} in the busiest minute",
        workspace.requests.len() / 7
    );
    assert!(busiest <= 10);
    assert!(workspace.longest_without_audit <= 2 * DAY);
}

//! `kill -9` on the real daemon while bots claim, record and commit, and an operator erases. `KILLS=2000`
//! makes a long run of it.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::kit::{Who::*, *};

const BOTS: usize = 4;
const COMMITS_PER_BOT: usize = 12;
const REPLICAS: usize = 2;
const STEP: &str = "a step";
const KILLS_PER_STORE: u64 = 10;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_acknowledged_commit_survives_kill_9_once() {
    let kills = how_many("KILLS", KILLS_PER_STORE);
    let mut cut_short = CutShort::default();
    for round in 0..kills.div_ceil(KILLS_PER_STORE) {
        kill_repeatedly(fastrand::Rng::with_seed(round), &mut cut_short).await;
    }
    println!("{kills} kills: {cut_short:?}");
}

/// How many kills met each kind of work.
#[derive(Debug, Default)]
struct CutShort {
    erasures: usize,
    claimed_turns: usize,
}

/// One daemon, from its start to its kill.
struct Life {
    number: u64,
    daemon: Daemon,
    commits: watch::Sender<usize>,
}

impl Life {
    /// None if the daemon died first.
    async fn call(&self, method: &str, params: Value) -> Option<Value> {
        let response = self.daemon.post(method, &params).send().await.ok()?;
        let status = response.status();
        let result = response.json().await.ok()?;
        assert_eq!(status, 200, "{result}");
        Some(result)
    }

    async fn wait_for_commits(&self, count: usize) {
        self.commits
            .subscribe()
            .wait_for(|&done| done >= count)
            .await
            .unwrap();
    }

    /// Gives the names of the commits that were acknowledged.
    async fn commit_many(&self, bot: usize, chat: &Chat) -> Vec<String> {
        let mut names = Vec::new();
        for number in 0..COMMITS_PER_BOT {
            let name = format!("{}.{bot}.{number}", self.number);
            let question = name.clone() + &" ".repeat(number % 3 * 9000);
            let turns = json!([{ "role": "user", "content": question }, { "role": "assistant", "content": name }]);
            let commit = json!({ "thread": chat.name(), "idempotencyKey": name, "turns": turns });
            if self.call("turn.commit", commit).await.is_none() {
                break;
            }
            names.push(name);
            self.commits.send_modify(|done| *done += 1);
        }
        names
    }

    /// Gives whether this replica's answer was acknowledged, or None if the daemon died first.
    async fn answer(&self, question: &Question, granted: &AtomicUsize) -> Option<bool> {
        let batch = self.call("turn.begin", question.begin()).await?;
        if batch["claim"] != "granted" {
            return Some(false);
        }
        granted.fetch_add(1, Ordering::Relaxed);
        let mut commit = json!({ "thread": question.thread, "sessionKey": question.key, "batchId": batch["batchId"] });
        let mut record = commit.clone();
        record["index"] = 0.into();
        record["turns"] = json!([{ "role": "assistant", "content": STEP }]);
        self.call("turn.record", record).await?;
        question.has_step.store(true, Ordering::Relaxed);

        // A second asker's command is in the transcript before the refresh, and is no news to this turn.
        self.call("turn.begin", question.command_of_another())
            .await?;
        assert_eq!(
            self.call("turn.refresh", commit.clone()).await?["changed"],
            false
        );
        commit["turns"] = json!([{ "role": "assistant", "content": "the answer" }]);
        self.call("turn.commit", commit).await.map(|_| true)
    }
}

/// A trigger in a session of its own, so that a claim that a kill has left holds up no other.
struct Question {
    thread: String,
    key: String,
    trigger: String,
    /// Its turn's step was acknowledged.
    has_step: AtomicBool,
}

impl Question {
    fn begin(&self) -> Value {
        json!({ "thread": self.thread, "sessionKey": self.key, "trigger": self.trigger, "claimMs": 600_000, "upToNow": true, "deadlineMs": 60_000 })
    }

    fn command_of_another(&self) -> Value {
        let slack = Platform::Slack;
        let event = json!({ "command": "/ask", "channel_id": slack.channel(), "user_id": slack.user(Ines), "trigger_id": self.key });
        json!({ "thread": self.thread, "sessionKey": self.key, "event": event, "claimMs": 600_000, "deadlineMs": 1 })
    }

    /// One replica gets the claim, and neither a kill nor a restart gives it to another.
    async fn check(&self, rig: &Rig, granted: usize, is_answered: bool) {
        assert!(granted <= 1, "two replicas got the claim");
        let claim = rig.call("turn.begin", self.begin()).await["claim"].clone();
        assert!(granted == 0 || claim != "granted", "a claim was lost");
        assert!(!is_answered || claim == "answered", "an answer was lost");
        let history = rig
            .attempt("chat.history", json!({ "sessionKey": self.key }))
            .await;
        // The kill may have come before there was a session.
        let history = history.as_ref().map(texts).unwrap_or_default();
        let steps = history.iter().filter(|text| *text == STEP).count();
        let least = usize::from(self.has_step.load(Ordering::Relaxed));
        assert!((least..=1).contains(&steps), "a step is lost or doubled");
    }
}

async fn kill_repeatedly(mut rng: fastrand::Rng, cut_short: &mut CutShort) {
    let rig = Rig::with(Settings {
        sync: "poll_interval = '5ms'",
        ..Settings::default()
    })
    .await;
    let mut chats = PLATFORMS.map(|platform| rig.start(platform, Ines, "root"));
    let mut acknowledged = Vec::new();
    for number in 0..KILLS_PER_STORE {
        let [slack, discord, matrix] = &mut chats;
        let trigger = slack.post(Kofi, &format!("before kill {number}"));
        let question = Question {
            thread: slack.name(),
            key: format!("question {number}"),
            trigger,
            has_step: AtomicBool::new(false),
        };
        discord.post(Kofi, &format!("before kill {number}"));
        let guest = format!("@guest{number}:example.org");
        matrix.post_with(Kofi, "hunter2", json!({ "sender": guest }));
        rig.sync(matrix).await;
        let erasure = json!({ "platform": "matrix", "userId": guest });

        let life = Life {
            number,
            daemon: Daemon::spawn(rig.command(&["run"])).await,
            commits: watch::Sender::new(0),
        };
        // The erasure and the turns begin shortly before the kill, so that it often meets them.
        let kill_at = rng.usize(1..30);
        let [erase_at, answer_at] = [(); 2].map(|()| kill_at.saturating_sub(rng.usize(1..16)));
        let granted = AtomicUsize::new(0);
        let (names, erased, answers, ()) = tokio::join!(
            join_all((0..BOTS).map(|bot| life.commit_many(bot, &chats[bot % chats.len()]))),
            async {
                life.wait_for_commits(erase_at).await;
                life.call("users.erase", erasure.clone()).await
            },
            async {
                life.wait_for_commits(answer_at).await;
                join_all((0..REPLICAS).map(|_| life.answer(&question, &granted))).await
            },
            async {
                life.wait_for_commits(kill_at).await;
                life.daemon.signal("KILL").await;
            },
        );
        life.daemon.kill().await;
        acknowledged.extend(names.concat());

        cut_short.claimed_turns += usize::from(answers.contains(&None));
        question
            .check(&rig, granted.into_inner(), answers.contains(&Some(true)))
            .await;
        if erased.is_none() {
            cut_short.erasures += 1;
            rig.call("users.erase", erasure).await;
        }
        assert!(
            rig.files_with("hunter2").is_empty(),
            "an erasure left a copy"
        );
    }
    check_transcripts(&rig, &chats, &acknowledged).await;
}

async fn check_transcripts(rig: &Rig, chats: &[Chat], acknowledged: &[String]) {
    let mut turns: BTreeMap<String, usize> = BTreeMap::new();
    for chat in chats {
        rig.sync(chat).await;
        let history = rig.history(chat).await.into_iter();
        let (adopted, recorded): (Vec<Value>, Vec<Value>) =
            history.partition(|message| message["origin"]["adopted"] == true);
        let mut expected = chat.expected();
        expected.retain(|text| text != "hunter2");
        assert_eq!(adopted.iter().map(text_of).collect::<Vec<_>>(), expected);
        for turn in &recorded {
            *turns.entry(text_of(turn).trim().to_owned()).or_default() += 1;
        }
    }
    assert!(
        turns.values().all(|&count| count == 2),
        "a commit is halved or doubled: {turns:?}"
    );
    assert!(
        acknowledged.iter().all(|name| turns.contains_key(name)),
        "a commit is lost"
    );
}

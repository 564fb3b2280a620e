//! The real code against a plain model, under everything that can go wrong at once.
//!
//! `SIMULATION_SEEDS=20000` runs more seeds, and `SIMULATION_FIRST_SEED` starts at the one that failed.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::AssertUnwindSafe,
    time::Duration,
};

use futures::FutureExt;
use serde_json::{Value, json};
use threadmend::{ErrorCode, Fault, Paging};

use crate::kit::{Who::*, *};

const STEPS: usize = 30;

/// What the bot has been told, as a backup would restore it. Ids of one run have one length, so they sort as text.
#[derive(Clone, Default)]
struct Model {
    /// Each acknowledged message's text as the bot last saw it; none if it was only counted as omitted.
    knows: BTreeMap<String, Option<String>>,
    /// The answers whose commits were acknowledged, across resets.
    answers: Vec<String>,
    after: Option<String>,
    session: Option<String>,
    /// Turns that have begun, and may yet be committed.
    open: Vec<Turn>,
}

#[derive(Clone)]
struct Turn {
    batch_id: Value,
    learns: Vec<(String, Option<String>)>,
    trigger: Option<(String, String)>,
    is_stale: bool,
}

struct World {
    rng: fastrand::Rng,
    rig: Rig,
    chat: Chat,
    model: Model,
    backup: Option<Model>,
    /// Pages fail for good, so nothing may claim to be complete.
    is_down: bool,
    /// A full walk was cut short, so the next one resumes it and may miss an edit in its early pages.
    may_resume: bool,
    log: Vec<String>,
}

fn id_of(message: &Value) -> Option<&str> {
    message["origin"]["messageId"].as_str()
}

impl World {
    async fn new(seed: u64) -> Self {
        let (mut rng, rig) = (fastrand::Rng::with_seed(seed), Rig::new().await);
        let chat = rig.start(
            PLATFORMS[rng.usize(..2)],
            [Ines, Ours, OtherBot][rng.usize(..3)],
            "root",
        );
        Self {
            rng,
            rig,
            chat,
            model: Model::default(),
            backup: None,
            is_down: false,
            may_resume: false,
            log: Vec::new(),
        }
    }

    fn some_post(&mut self) -> Option<(String, String)> {
        let posts: Vec<_> = self
            .chat
            .posts
            .iter()
            .filter(|post| post.who.is_person())
            .collect();
        self.rng
            .choice(posts)
            .map(|post| (post.id.clone(), post.text.clone()))
    }

    fn is_new_enough(&self, id: &str) -> bool {
        self.model.after.as_deref() < Some(id)
    }

    async fn step(&mut self, number: usize) {
        let (action, text) = (self.rng.usize(..100), format!("text {number}"));
        self.log.push(format!("{number}:{action}"));
        match action {
            0..28 => {
                _ = self.chat.post(
                    [Ines, Kofi, Ines, Ours, OtherBot][self.rng.usize(..5)],
                    &text,
                )
            }
            28..34 => self
                .some_post()
                .into_iter()
                .for_each(|(id, _)| self.chat.edit(&id, &text)),
            34..38 => self
                .some_post()
                .into_iter()
                .for_each(|(id, _)| self.chat.delete(&id)),
            38..48 => self.sync(action >= 44).await,
            48..61 => self.begin().await,
            61..73 => self.commit(text).await,
            73..75 => self.reset().await,
            75..79 => self.rig.server.set_paging(
                Paging::of(self.rng.usize(1..5))
                    .newest_first(self.rng.bool())
                    .root_once(self.rng.bool()),
            ),
            79..85 => self.disturb_platform(),
            85..88 => self.heal(),
            _ => self.disturb_disk().await,
        }
        self.check_history().await;
    }

    fn disturb_platform(&mut self) {
        self.heal();
        let faults = [
            Fault::answer(503, ""),
            Fault::cut(),
            Fault::rate_limit(Duration::from_millis(1)),
            Fault::answer(200, "<html>"),
        ];
        let fault = faults[self.rng.usize(..4)]
            .clone()
            .on(self.chat.platform.pages());
        self.is_down = self.rng.usize(..3) == 0;
        self.rig.server.fail(if self.is_down {
            fault
        } else {
            fault
                .after(self.rng.usize(..3))
                .times(self.rng.usize(1..12))
        });
    }

    fn heal(&mut self) {
        self.rig.server.heal();
        self.is_down = false;
    }

    async fn disturb_disk(&mut self) {
        self.rig.restart().await;
        let [cache, old_cache, agents, backup] =
            ["data/cache", "old-cache", "data/agents", "backup"].map(|path| self.rig.path(path));
        match self.rng.usize(..8) {
            0 => self.rig.drop_cache().await,
            1 => self.rig.set_cursor(&self.chat.root.clone()).await,
            2 => {
                let ahead = self.chat.post(Kofi, "behind the cursor");
                self.rig.set_cursor(&ahead).await;
            }
            3 => mirror(&cache, &old_cache),
            4 => {
                mirror(&old_cache, &cache);
                self.may_resume = true;
            }
            5 | 6 if self.backup.is_none() => {
                mirror(&agents, &backup);
                self.backup = Some(self.model.clone());
            }
            5 | 6 => {
                mirror(&backup, &agents);
                (self.model, self.may_resume) = (self.backup.take().unwrap(), true);
            }
            _ => {}
        }
    }

    /// I2, I3 and I5: a complete reading leaves nothing out, whatever became of the cache.
    async fn check_reading(&mut self, result: &Value, full: bool) {
        let is_complete = result["status"] == "complete";
        assert!(
            !(is_complete && self.is_down) && is_complete == result["reason"].is_null(),
            "I5: {result}"
        );
        let history = self.rig.history(&self.chat).await;
        let held: BTreeMap<&str, String> = history
            .iter()
            .filter(|message| message["role"] == "user" || id_of(message) == Some(&self.chat.root))
            .filter_map(|message| Some((id_of(message)?, text_of(message))))
            .collect();
        let live: BTreeMap<&str, String> = self
            .chat
            .admitted()
            .filter(|post| self.is_new_enough(&post.id))
            .map(|post| (post.id.as_str(), post.text.clone()))
            .collect();
        assert!(
            !is_complete || live.keys().all(|id| held.contains_key(id)),
            "I3: {live:?} against {held:?}"
        );
        if is_complete && full && !self.may_resume {
            assert_eq!(
                held.into_iter()
                    .filter(|(_, text)| !text.is_empty())
                    .collect::<BTreeMap<_, _>>(),
                live,
                "I3, for edits and deletions"
            );
        }
        self.may_resume = if full { !is_complete } else { self.may_resume };
    }

    async fn sync(&mut self, full: bool) {
        let result = self
            .rig
            .on(&self.chat, "threads.sync", json!({ "full": full }))
            .await;
        self.check_reading(&result, full).await;
    }

    /// I6: the batch is all that the transcript holds before the trigger and that no commit has covered.
    async fn begin(&mut self) {
        let trigger = self
            .rng
            .bool()
            .then(|| self.some_post())
            .flatten()
            .filter(|(id, _)| !self.model.knows.contains_key(id) && self.is_new_enough(id));
        let max_chars = if self.rng.bool() { 1000 } else { 24_000 };
        let params = json!({ "trigger": trigger.as_ref().map(|(id, _)| id), "maxChars": max_chars, "deadlineMs": 60_000 });
        let batch = self.rig.on(&self.chat, "turn.begin", params).await;
        self.check_reading(&batch, false).await;
        let history = self.rig.history(&self.chat).await;
        let covered = history.iter().filter(|message| {
            id_of(message).is_some_and(|id| {
                trigger
                    .as_ref()
                    .is_none_or(|(trigger, _)| id < trigger.as_str())
            })
        });
        let is_unseen = |message: &&Value| {
            message["origin"]["adopted"] == true
                && message["origin"]["deleted"] != true
                && !self.model.knows.contains_key(id_of(message).unwrap())
        };
        let unseen: BTreeSet<&str> = covered
            .clone()
            .filter(is_unseen)
            .filter_map(id_of)
            .collect();
        let offered = batch["messages"].as_array().unwrap();
        let new: BTreeSet<&str> = offered
            .iter()
            .filter(|message| message["change"] == "new")
            .filter_map(id_of)
            .collect();
        let omitted = batch["omitted"].as_u64().unwrap() as usize;
        assert!(
            new.is_subset(&unseen) && unseen.len() - new.len() <= omitted,
            "I6: {unseen:?} against {batch}"
        );

        let counted = covered.filter_map(id_of).filter(|id| {
            omitted > 0 && (unseen.contains(id) || self.model.knows.contains_key(*id))
        });
        let told = offered
            .iter()
            .map(|message| (id_of(message).unwrap().to_owned(), Some(text_of(message))));
        let learns = counted
            .map(|id| (id.to_owned(), None))
            .chain(told)
            .collect();
        // The bot has its trigger as the transcript does, or else as the platform does.
        let held_text = |id: &str| {
            history
                .iter()
                .find(|message| id_of(message) == Some(id))
                .map(text_of)
        };
        let trigger = trigger.map(|(id, text)| (id.clone(), held_text(&id).unwrap_or(text)));
        self.model.open.push(Turn {
            batch_id: batch["batchId"].clone(),
            learns,
            trigger,
            is_stale: false,
        });
    }

    /// Commits one of the open turns. The others may never be.
    async fn commit(&mut self, answer: String) {
        let Some(index) = self.rng.choice(0..self.model.open.len()) else {
            return;
        };
        let turn = self.model.open.swap_remove(index);
        let asked = turn
            .trigger
            .iter()
            .map(|(id, text)| json!({ "role": "user", "content": text, "messageId": id }));
        let answered = json!({ "role": "assistant", "content": answer, "messageId": self.rng.bool().then_some(self.chat.post(Ours, &answer)) });
        let params = json!({ "thread": self.chat.name(), "batchId": turn.batch_id, "turns": asked.chain([answered]).collect::<Vec<_>>() });
        for _ in 0..self.rng.usize(1..3) {
            let refusal = self
                .rig
                .attempt("turn.commit", params.clone())
                .await
                .err()
                .map(|error| error.code());
            assert_eq!(refusal, turn.is_stale.then_some(ErrorCode::Conflict));
        }
        if !turn.is_stale {
            self.model.answers.push(answer);
            // Of two turns that saw a message, we do not model which saw the newer text.
            let overlaps = !self.model.open.is_empty();
            for (id, text) in turn
                .learns
                .into_iter()
                .chain(turn.trigger.map(|(id, _)| (id, None)))
            {
                for other in self
                    .model
                    .open
                    .iter_mut()
                    .flat_map(|other| &mut other.learns)
                    .filter(|(other, _)| overlaps && *other == id)
                {
                    other.1 = None;
                }
                self.model.knows.insert(id, text);
            }
        }
    }

    async fn reset(&mut self) {
        let after = self
            .rng
            .bool()
            .then(|| self.chat.posts.last())
            .flatten()
            .map(|post| post.id.clone());
        let reset = self
            .rig
            .on(
                &self.chat,
                "sessions.reset",
                json!({ "sessionKey": self.chat.name(), "after": after }),
            )
            .await;
        assert_ne!(
            self.model.session.replace(reset["sessionId"].to_string()),
            Some(reset["sessionId"].to_string())
        );
        self.model
            .open
            .iter_mut()
            .for_each(|turn| turn.is_stale = true);
        (self.model.after, self.model.knows) = (after, BTreeMap::new());
    }

    /// I1, I4 and I7, in the files themselves and in what history makes of them.
    async fn check_history(&self) {
        let mut answers = Vec::new();
        for path in files_under(&self.rig.path("data/agents/main/sessions")) {
            let mut adopted = BTreeSet::new();
            for line in std::fs::read_to_string(path).unwrap().lines() {
                let message = &serde_json::from_str::<Value>(line).unwrap()["message"];
                if message["origin"]["adopted"] == true {
                    assert!(
                        message["origin"]["author"]["kind"] == "human"
                            || id_of(message) == Some(&self.chat.root),
                        "I1: {line}"
                    );
                    assert!(
                        adopted.insert(id_of(message).unwrap().to_owned()),
                        "I4: {line}"
                    );
                } else if message["role"] == "assistant" {
                    answers.push(text_of(message));
                }
            }
        }
        let sorted = |mut texts: Vec<String>| (texts.sort(), texts).1;
        assert_eq!(sorted(answers), sorted(self.model.answers.clone()), "I7");
        let history = self.rig.history(&self.chat).await;
        assert_eq!(
            history
                .iter()
                .filter_map(id_of)
                .collect::<BTreeSet<_>>()
                .len(),
            history.iter().filter_map(id_of).count(),
            "I4"
        );
    }

    /// I6: once all is calm, one more turn leaves the bot knowing every message as it now stands.
    async fn settle(&mut self) {
        self.heal();
        self.sync(true).await;
        self.sync(true).await;
        let batch = self.rig.on(&self.chat, "turn.begin", json!({})).await;
        let told = batch["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| (id_of(message).unwrap().to_owned(), Some(text_of(message))));
        self.model.knows.extend(told);
        for post in self
            .chat
            .admitted()
            .filter(|post| self.is_new_enough(&post.id))
        {
            let known = self
                .model
                .knows
                .get(&post.id)
                .unwrap_or_else(|| panic!("I6: {post:?} never reached the bot"));
            assert!(
                known.as_ref().is_none_or(|known| *known == post.text),
                "I6: the bot takes {post:?} for {known:?}"
            );
        }
        let is_deleted = |id: &String| self.chat.posts.iter().all(|post| post.id != *id);
        for (id, known) in self.model.knows.iter().filter(|(id, _)| is_deleted(id)) {
            assert!(
                known.as_ref().is_none_or(String::is_empty),
                "I6: the deletion of {id}, {known:?}, was not told"
            );
        }
        self.rig
            .on(
                &self.chat,
                "turn.commit",
                json!({ "batchId": batch["batchId"] }),
            )
            .await;
        assert_eq!(
            self.rig.on(&self.chat, "turn.begin", json!({})).await["text"],
            "",
            "I6"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_invariants_hold_under_every_fault() {
    use futures::StreamExt;

    let first = how_many("SIMULATION_FIRST_SEED", 0);
    let simulate = async |seed| {
        let mut world = World::new(seed).await;
        let run = async {
            for number in 0..STEPS {
                world.step(number).await;
            }
            world.settle().await;
        };
        let outcome = AssertUnwindSafe(run).catch_unwind().await;
        let transcripts = || {
            files_under(&world.rig.path("data/agents/main/sessions"))
                .iter()
                .flat_map(std::fs::read_to_string)
                .collect::<String>()
        };
        assert!(
            outcome.is_ok(),
            "seed {seed} failed after the steps {}\n{}",
            world.log.join(" "),
            transcripts()
        );
    };
    let runs = futures::stream::iter(first..first + how_many("SIMULATION_SEEDS", 200))
        .map(|seed| tokio::spawn(simulate(seed)));
    runs.buffer_unordered(4)
        .for_each(async |run| run.unwrap())
        .await;
}

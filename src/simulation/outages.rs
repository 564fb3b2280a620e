//! A simulation of outages: reads fail for long stretches, and events are lost, late, repeated or
//! false. Turns must get what the events said, the next read must correct it (I3), and no mention
//! may go unreported (I15).

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::json;

use super::{LIVES, PEOPLE, World, actors::expect_trouble, checks::versions_in, model::Number};
use crate::{
    BeginParams, CommitParams, Format, Status, SyncParams, Threadmend,
    platforms::fake::{self, FakeEventMessage, FakeMessage},
};

/// What the bot has done, and what this process has been told.
#[derive(Default)]
struct OutageLog {
    /// The triggers of the commits that have been sent.
    answered: BTreeSet<Number>,
    /// The messages that turns have been told that they cover.
    covered: BTreeSet<Number>,
    /// The posts whose events this process has taken.
    pushed: BTreeSet<Number>,
    /// The messages that some event has called deleted.
    denied: BTreeSet<Number>,
}

impl World {
    pub(super) fn run_outages(&mut self) {
        let log = Mutex::new(OutageLog::default());
        for _ in 0..LIVES {
            let (is_daemon, time) = (
                self.below(4) > 0,
                Duration::from_millis(self.below(15_000) as u64),
            );
            log.lock().pushed.clear();
            self.live(is_daemon, async |world, threadmend| {
                let all = async {
                    tokio::join!(
                        world.talk_and_lie(threadmend, &log),
                        world.talk_and_lie(threadmend, &log),
                        world.answer_mentions(threadmend, &log),
                        world.look_for_missed(threadmend, &log),
                        world.make_trouble(),
                    )
                };
                tokio::time::timeout(time, all).await.ok();
            });
            if self.below(3) == 0 {
                std::fs::remove_dir_all(self.path("data/cache")).ok();
            }
        }
        self.live(false, Self::check_corrections);
    }

    async fn talk_and_lie(&self, threadmend: &Threadmend, log: &Mutex<OutageLog>) {
        loop {
            self.pause(2000).await;
            let said = self.happen();
            // An event may be lost, or come late and twice.
            for _ in 0..[0, 1, 1, 2][self.below(4)] {
                self.pause(500).await;
                log.lock()
                    .denied
                    .extend(said.is_deleted.then_some(said.number));
                let revised = (said.is_deleted || said.version > 0).then_some(said.number);
                let event =
                    json!({ "path": self.scenario.path, "revised": revised, "message": said });
                match threadmend
                    .call("events.push", json!({ "platform": "fake", "event": event }))
                    .await
                {
                    Ok(_) => log
                        .lock()
                        .pushed
                        .extend(revised.is_none().then_some(said.number)),
                    Err(error) => expect_trouble(&error),
                }
            }
        }
    }

    /// Something happens in the conversation, or is only said to have happened.
    fn happen(&self) -> FakeEventMessage {
        let (choice, old) = (
            self.below(12),
            self.some_message(20).filter(|old| old.number > 0),
        );
        let author = [
            PEOPLE[0],
            PEOPLE[1],
            PEOPLE[0],
            fake::OUR_ID,
            fake::OTHER_BOT,
        ][self.below(5)];
        let mut chat = self.chat.lock();
        let truth = |message: &FakeMessage| FakeEventMessage {
            number: message.number,
            version: message.version,
            is_deleted: message.is_deleted,
        };
        match (choice, old) {
            (0, Some(old)) => FakeEventMessage {
                is_deleted: true,
                ..truth(&old)
            },
            (1, Some(old)) => FakeEventMessage {
                version: old.version + 50,
                ..truth(&old)
            },
            (2 | 3, Some(old)) => {
                let message = &mut chat.messages[old.number];
                (message.version, message.is_deleted) = (old.version + 1, choice == 3);
                truth(message)
            }
            (4, _) => {
                let never_posted = truth(&chat.post(PEOPLE[0], None));
                chat.messages[never_posted.number].is_deleted = true;
                never_posted
            }
            _ => truth(&chat.post(author, None)),
        }
    }

    async fn answer_mentions(&self, threadmend: &Threadmend, log: &Mutex<OutageLog>) {
        loop {
            self.pause(3000).await;
            let Some(trigger) = self.some_message(1) else {
                continue;
            };
            let pushed = log.lock().pushed.clone();
            let params = BeginParams {
                trigger: Some(trigger.id.clone()),
                format: Some(Format::Anthropic),
                claim_ms: Some(1000),
                up_to_now: Some(true),
                deadline_ms: Some(1 + self.below(2000) as u64),
                ..BeginParams::new(self.thread())
            };
            let Ok(batch) = threadmend.begin(params).await.inspect_err(expect_trouble) else {
                continue;
            };
            let Some(conversation) = &batch.conversation else {
                continue;
            };
            let given: BTreeSet<Number> = versions_in(&json!(conversation).to_string())
                .into_iter()
                .map(|(number, _)| number)
                .collect();
            {
                let (chat, mut log) = (self.chat.lock().messages.clone(), log.lock());
                let is_ours =
                    |number: &&Number| **number > 0 && chat[**number].author == fake::OUR_ID;
                assert_eq!(given.iter().find(is_ours), None, "I1");
                // A channel's session leaves out what is before its window, or in a gap.
                for &number in pushed.iter().filter(|_| self.scenario.path == fake::THREAD) {
                    let is_owed = chat[number].is_from_person()
                        && !chat[number].is_deleted
                        && !log.denied.contains(&number);
                    assert!(
                        !is_owed || given.contains(&number),
                        "{:?} lacks message {number}",
                        batch.status
                    );
                }
                log.answered.insert(trigger.number);
                log.covered.extend(
                    batch
                        .covers
                        .iter()
                        .flatten()
                        .map(|id| self.number_of(id.as_str())),
                );
            }
            threadmend
                .commit(CommitParams::of(&batch, Vec::new()))
                .await
                .inspect_err(expect_trouble)
                .ok();
        }
    }

    /// I15. Each search is followed to its end, since a call that joins one may have come after it.
    async fn look_for_missed(&self, threadmend: &Threadmend, log: &Mutex<OutageLog>) {
        loop {
            self.pause(4000).await;
            let before = self.chat.lock().messages.len();
            loop {
                let params =
                    json!({ "deadlineMs": 1 + self.below(3000), "maxAgeMs": 10_000_000_000_u64 });
                let found = match threadmend.call("threads.missed", params).await {
                    Ok(found) => found,
                    Err(error) => break expect_trouble(&error),
                };
                let ids = found["missed"].as_array().unwrap().iter();
                let listed: BTreeSet<Number> = ids
                    .map(|row| self.number_of(row["messageId"].as_str().unwrap()))
                    .collect();
                let (chat, log) = (self.chat.lock().messages.clone(), log.lock());
                for message in chat[..before]
                    .iter()
                    .filter(|message| message.mentions_us() && !message.is_deleted)
                {
                    let is_known = [&listed, &log.answered, &log.covered]
                        .iter()
                        .any(|set| set.contains(&message.number));
                    assert!(
                        is_known || found["unchecked"] != json!([]),
                        "I15: {message:?} is not in {found}"
                    );
                }
                if found["finished"] == true {
                    break;
                }
            }
        }
    }

    /// I3: once reads work, the ordinary ones leave nothing that only an event has said.
    async fn check_corrections(&self, threadmend: &Threadmend) {
        self.chat.lock().failure_rate = 0;
        let history = async || {
            threadmend
                .call(
                    "chat.history",
                    json!({ "sessionKey": self.thread(), "limit": 1000 }),
                )
                .await
        };
        let shown = |history: serde_json::Value| -> BTreeMap<Number, serde_json::Value> {
            let messages = history["messages"].as_array().into_iter().flatten();
            messages
                .map(|message| {
                    (
                        self.number_of(message["origin"]["messageId"].as_str().unwrap()),
                        message.clone(),
                    )
                })
                .collect()
        };
        let mut suspects = shown(history().await.unwrap_or_default());
        suspects.retain(|_, message| message["origin"]["unconfirmed"] == true);
        // One sync asks for at most twenty messages that no page has shown.
        for _ in 0..=suspects.len() / 20 {
            let params = SyncParams {
                deadline_ms: Some(600_000),
                ..SyncParams::new(self.thread())
            };
            assert_eq!(
                threadmend.sync(params).await.unwrap().status,
                Status::Complete
            );
        }
        let (held, chat) = (
            shown(history().await.unwrap()),
            self.chat.lock().messages.clone(),
        );
        for number in suspects.keys() {
            let truth = (!chat[*number].is_deleted).then(|| chat[*number].text());
            assert_eq!(
                held[number]["content"][0]["text"].as_str(),
                truth.as_deref(),
                "I3: message {number}"
            );
            assert!(
                held[number]["origin"]["unconfirmed"].is_null(),
                "message {number} is still unconfirmed"
            );
        }
        for message in chat
            .iter()
            .filter(|message| message.is_from_person() && !message.is_deleted)
        {
            assert!(
                self.scenario.path == fake::CHANNEL || held.contains_key(&message.number),
                "I3: {message:?} is missing"
            );
        }
    }
}

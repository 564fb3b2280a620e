//! Those who act in a simulation, all at the same time.

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;

use super::{
    PEOPLE, World,
    checks::{Promise, versions_in},
    model::*,
};
use crate::{
    api::{Threadmend, threads::SyncParams},
    core::{Role, Status, batch::Change, claim::Claim},
    disk::faults::{self, Operation, Plan},
    error::{Error, ErrorCode},
    platforms::fake::{self, FakeMessage},
    turn::{BatchId, BeginParams, Begun, CommitParams, Turn},
};

const CLAIM_MS: u64 = 8000;

/// A call may fail only for a read that was made to fail, or for resets that keep coming.
pub(super) fn expect_trouble(error: &Error) {
    let message = error.to_string();
    assert!(
        message.contains("ulimit -n") || message.contains("keeps being reset"),
        "{error}"
    );
}

impl World {
    pub(super) async fn act(&self, threadmend: &Threadmend) {
        self.fail_a_read();
        {
            // Whatever the last process was doing has ended with it.
            let mut model = self.model.lock();
            model.holder = None;
            model.resets_ended = model.resets_begun;
        }
        let replica = async || loop {
            self.pause(1500).await;
            self.take_turn(threadmend).await;
        };
        tokio::join!(
            self.send_commits_again(threadmend),
            replica(),
            replica(),
            self.talk(threadmend),
            self.operate(threadmend),
            self.make_copies(threadmend),
            self.run_agent(threadmend),
            self.keep_summaries(threadmend),
            self.make_trouble()
        );
    }

    pub(super) async fn pause(&self, longest_ms: usize) {
        tokio::time::sleep(Duration::from_millis(self.below(longest_ms) as u64)).await;
    }

    fn fail_a_read(&self) {
        faults::disarm(self.folder.path());
        faults::arm(Plan {
            folder: self.folder.path().to_owned(),
            operation: Operation::Read,
            spared: self.below(4),
            lasting: false,
        });
    }

    pub(super) async fn make_trouble(&self) {
        loop {
            self.chat.lock().failure_rate = [0, 0, 0, 30, 100][self.below(5)];
            self.pause(4000).await;
            self.fail_a_read();
        }
    }

    /// One of the newest messages that people have posted and not deleted.
    pub(super) fn some_message(&self, newest: usize) -> Option<FakeMessage> {
        let messages = self.chat.lock().messages.clone();
        let live = messages
            .into_iter()
            .rev()
            .filter(|message| message.is_from_person() && !message.is_deleted);
        self.rng
            .lock()
            .choice(live.take(newest).collect::<Vec<_>>())
    }

    async fn talk(&self, threadmend: &Threadmend) {
        loop {
            self.pause(1500).await;
            let mut revised = None;
            match (self.below(20), self.some_message(100)) {
                (0..5, Some(FakeMessage { number, .. })) => {
                    let is_deletion = self.below(3) == 0 && number > 0;
                    let message = &mut self.chat.lock().messages[number];
                    message.version += 1;
                    message.is_deleted = is_deletion;
                    revised = Some((
                        number,
                        if is_deletion {
                            DELETED
                        } else {
                            message.version
                        },
                    ));
                }
                (action, answered) => {
                    for _ in 0..if action == 5 { 12 } else { 1 } {
                        let author = [
                            PEOPLE[0],
                            PEOPLE[1],
                            PEOPLE[0],
                            fake::OUR_ID,
                            fake::OTHER_BOT,
                        ][self.below(5)];
                        let reply_to = answered
                            .as_ref()
                            .map(|answered| answered.number)
                            .filter(|_| self.below(4) == 0);
                        self.chat.lock().post(author, reply_to);
                    }
                }
            }
            // Half of the events are lost.
            if self.below(2) == 0 {
                let event = json!({ "path": self.scenario.path, "revised": revised.map(|(number, _)| number) });
                match threadmend
                    .call("events.push", json!({ "platform": "fake", "event": event }))
                    .await
                {
                    Ok(pushed) => self
                        .model
                        .lock()
                        .announced
                        .extend(revised.filter(|_| pushed["accepted"] == true)),
                    Err(error) => expect_trouble(&error),
                }
            }
        }
    }

    async fn operate(&self, threadmend: &Threadmend) {
        loop {
            self.pause(5000).await;
            match self.below(5) {
                0 if self.below(3) == 0 => self.erase(threadmend).await,
                0 => self.reset(threadmend).await,
                action => {
                    self.sync(threadmend, action > 2, 1 + self.below(3000) as u64)
                        .await
                }
            }
        }
    }

    async fn reset(&self, threadmend: &Threadmend) {
        let after = self
            .some_message(1)
            .filter(|_| self.below(2) == 0)
            .map(|message| message.id);
        self.model.lock().resets_begun += 1;
        let params =
            json!({ "sessionKey": self.thread(), "thread": self.thread(), "after": after });
        threadmend
            .call("sessions.reset", params)
            .await
            .inspect_err(expect_trouble)
            .ok();
        self.model.lock().resets_ended += 1;
    }

    async fn erase(&self, threadmend: &Threadmend) {
        let (person, posted) = (PEOPLE[1], self.chat.lock().messages.len());
        self.model
            .lock()
            .erased
            .entry(person)
            .or_default()
            .perhaps_until = usize::MAX;
        let erased = threadmend
            .call(
                "users.erase",
                json!({ "platform": "fake", "userId": person }),
            )
            .await;
        // What is posted in the same millisecond goes too.
        tokio::time::sleep(Duration::from_millis(1)).await;
        let mut model = self.model.lock();
        let record = model.erased.entry(person).or_default();
        record.perhaps_until = self.chat.lock().messages.len();
        if erased.inspect_err(expect_trouble).is_ok() {
            record.surely_until = posted;
            drop(model);
            self.check_erasure();
        }
    }

    async fn sync(&self, threadmend: &Threadmend, full: bool, deadline_ms: u64) {
        let promise = self.promise(threadmend, full, false).await;
        match threadmend
            .sync(SyncParams {
                full: Some(full),
                deadline_ms: Some(deadline_ms),
                ..SyncParams::new(self.thread())
            })
            .await
        {
            Ok(synced) => {
                assert_eq!(
                    synced.status == Status::Complete,
                    synced.reason.is_none(),
                    "I5"
                );
                if synced.status == Status::Complete {
                    self.check_reading(threadmend, &promise).await;
                }
            }
            Err(error) => expect_trouble(&error),
        }
    }

    fn begin_params(&self, trigger: Option<&FakeMessage>, deadline_ms: u64) -> BeginParams {
        BeginParams {
            trigger: trigger.map(|trigger| trigger.id.clone()),
            format: self.scenario.format,
            own_posts: Some(self.scenario.own_posts),
            claim_ms: trigger.filter(|_| self.scenario.claims).map(|_| CLAIM_MS),
            deadline_ms: Some(deadline_ms),
            max_chars: Some(1_000_000),
            ..BeginParams::new(self.thread())
        }
    }

    async fn take_turn(&self, threadmend: &Threadmend) {
        let trigger = self
            .some_message(2)
            .filter(|_| self.scenario.claims || self.below(3) > 0);
        if self.scenario.claims && trigger.is_none() {
            return;
        }
        let (promise, began) = (
            self.promise(threadmend, false, self.scenario.own_posts)
                .await,
            self.model.lock().tick(),
        );
        let batch = match threadmend
            .begin(self.begin_params(trigger.as_ref(), 1 + self.below(4000) as u64))
            .await
        {
            Ok(batch) if batch.claim.is_none_or(|claim| claim == Claim::Granted) => batch,
            other => {
                return other
                    .inspect_err(expect_trouble)
                    .map(drop)
                    .unwrap_or_default();
            }
        };
        let turn = self.note_turn(&batch, trigger.as_ref(), &promise, began);
        if batch.status == Status::Complete {
            self.check_reading(threadmend, &promise).await;
        }
        self.pause(1000).await;
        let answer = (self.below(5) > 0).then(|| {
            self.chat
                .lock()
                .post(fake::OUR_ID, trigger.map(|trigger| trigger.number))
        });
        self.model
            .lock()
            .holder
            .take_if(|holder| holder.turn == turn);
        // The replica may crash between posting and committing.
        if self.below(8) > 0 {
            self.commit(threadmend, turn, &batch, answer).await;
        }
    }

    /// Gives the turn's number.
    fn note_turn(
        &self,
        batch: &Begun,
        trigger: Option<&FakeMessage>,
        promise: &Promise,
        began: Tick,
    ) -> usize {
        let number_of = |offered: &crate::Offered| {
            self.number_of(offered.message.origin.as_ref().unwrap().message_id.as_str())
        };
        let mut told: BTreeMap<Number, EditCount> =
            trigger.iter().map(|trigger| (trigger.number, 0)).collect();
        for offered in &batch.messages {
            told.insert(
                number_of(offered),
                versions_in(&offered.message.text())
                    .pop()
                    .map_or(DELETED, |(_, version)| version),
            );
        }
        let is_required = |message: &&FakeMessage| {
            batch.status == Status::Complete
                && message.is_from_person()
                && trigger.is_none_or(|trigger| message.number < trigger.number)
        };
        let mut model = self.model.lock();
        let turn = model.turns.len();
        if batch.claim.is_some() {
            let holder = ClaimHolder {
                turn,
                resets_ended: promise.resets_ended,
            };
            let rival = model
                .holder
                .replace(holder)
                .filter(|rival| rival.resets_ended == model.resets_begun);
            assert_eq!(rival, None, "I11: two callers hold the session");
        }
        let (returned, resets_begun) = (model.tick(), model.resets_begun);
        model.turns.push(TurnRecord {
            began,
            returned,
            at: BatchId::parse(&batch.batch_id, &batch.session_key, &batch.thread)
                .unwrap()
                .batch
                .at,
            trigger: trigger.map(|trigger| trigger.number),
            knew_its_asker: trigger.is_some_and(|trigger| promise.held.contains(&trigger.number))
                && promise.resets_ended == resets_begun,
            required: promise
                .before
                .iter()
                .filter(is_required)
                .map(|message| message.number)
                .collect(),
            told,
            new: batch
                .messages
                .iter()
                .filter(|offered| offered.change == Change::New)
                .map(number_of)
                .collect(),
            commit: None,
        });
        turn
    }

    async fn commit(
        &self,
        threadmend: &Threadmend,
        turn: usize,
        batch: &Begun,
        answer: Option<FakeMessage>,
    ) {
        let turns = answer
            .iter()
            .map(|answer| Turn::text(Role::Assistant, answer.text()).with_message_id(&answer.id));
        let params = CommitParams {
            format: self.scenario.format,
            ..CommitParams::of(batch, turns.collect())
        };
        {
            let mut model = self.model.lock();
            let began = model.tick();
            model.turns[turn].commit = Some(CommitRecord {
                params,
                answer: answer.map(|answer| answer.number),
                began,
                fate: Whereabouts::Unknown,
            });
        }
        self.send_commit(threadmend, turn).await;
    }

    async fn send_commit(&self, threadmend: &Threadmend, turn: usize) {
        let unsent = self.model.lock().turns[turn]
            .commit
            .clone()
            .filter(|commit| commit.fate == Whereabouts::Unknown);
        let Some(CommitRecord { params, .. }) = unsent else {
            return;
        };
        let fate = match threadmend.commit(params).await {
            Ok(committed) => Whereabouts::Stored {
                session: committed.session_id,
                at: self.model.lock().tick(),
            },
            Err(error)
                if error.code() == ErrorCode::Conflict && self.model.lock().resets_begun > 0 =>
            {
                Whereabouts::Refused
            }
            Err(error) => return expect_trouble(&error),
        };
        self.model.lock().turns[turn].commit.as_mut().unwrap().fate = fate;
    }

    async fn send_commits_again(&self, threadmend: &Threadmend) {
        let count = self.model.lock().turns.len();
        for turn in 0..count {
            self.send_commit(threadmend, turn).await;
        }
    }

    /// Once all is calm, one more turn leaves the bot knowing every message as it now stands.
    pub(super) async fn settle(&self, threadmend: &Threadmend) {
        self.chat.lock().failure_rate = 0;
        {
            let mut model = self.model.lock();
            model.resets_ended = model.resets_begun;
        }
        self.send_commits_again(threadmend).await;
        threadmend.call("retention.apply", json!({})).await.unwrap();
        self.sync(threadmend, true, 600_000).await;
        self.check_copies(threadmend);
        self.take_short_turn(threadmend).await.unwrap();
        let (promise, began) = (
            self.promise(threadmend, true, self.scenario.own_posts)
                .await,
            self.model.lock().tick(),
        );
        let batch = threadmend
            .begin(self.begin_params(None, 600_000))
            .await
            .unwrap();
        assert_eq!(batch.status, Status::Complete, "{:?}", batch.reason);
        self.check_reading(threadmend, &promise).await;
        let turn = self.note_turn(&batch, None, &promise, began);
        self.commit(threadmend, turn, &batch, None).await;
        self.check_knowledge(threadmend, &batch).await;
        self.check_erasure();
        assert_eq!(
            threadmend
                .begin(self.begin_params(None, 600_000))
                .await
                .unwrap()
                .text,
            "",
            "I6"
        );
    }
}

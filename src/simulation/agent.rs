//! An agent in a session of its own. Two replicas answer messages and clicks of several askers,
//! record steps, refresh, and crash.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{PEOPLE, World, actors::expect_trouble};
use crate::{
    BeginParams, Begun, CommitParams, RecordParams, RefreshParams, Threadmend, Turn,
    core::{MessageId, batch::Format, claim::Claim},
    error::Result,
};

pub const AGENT_KEY: &str = "agent";

#[derive(Clone, Default)]
pub struct AgentLog {
    steps: Vec<RecordedStep>,
    /// The asker of each trigger that a call has named.
    askers: BTreeMap<String, &'static str>,
    /// What commits have covered, and whether one of them has returned.
    covered: BTreeMap<String, bool>,
}

impl AgentLog {
    /// The claims are no part of a backup, so a trigger that was handed over since is still owed
    /// an answer.
    pub fn restored(&self, backup: Self) -> Self {
        Self {
            askers: self.askers.clone(),
            ..backup
        }
    }
}

#[derive(Clone, Debug)]
struct RecordedStep {
    result: String,
    trigger: String,
    is_confirmed: bool,
}

impl World {
    pub(super) async fn run_agent(&self, threadmend: &Threadmend) {
        if !self.scenario.claims || self.scenario.format.is_none() {
            return;
        }
        let replica = async || loop {
            self.pause(2500).await;
            self.agent_turn(threadmend)
                .await
                .inspect_err(expect_trouble)
                .ok();
        };
        tokio::join!(replica(), replica());
    }

    /// A new or a repeated click, or one of the newest messages.
    fn agent_trigger(&self) -> Option<(BeginParams, String)> {
        let mut params = BeginParams {
            session_key: AGENT_KEY.parse().ok(),
            format: Some(Format::Anthropic),
            claim_ms: Some(4000),
            up_to_now: Some(true),
            settle_ms: Some([0, 300][self.below(2)]),
            max_chars: Some(1_000_000),
            ..BeginParams::new(self.thread())
        };
        let is_click = self.below(4) == 0;
        let (id, asker) = if is_click {
            let asker = PEOPLE[self.below(2)];
            let click = format!("{asker} {}", self.below(3));
            params.event = json!({ "click": click, "by": asker }).as_object().cloned();
            (MessageId::of_action(&[&click]).to_string(), asker)
        } else {
            let message = self.some_message(3)?;
            params.trigger = Some(message.id.clone());
            (message.id, message.author)
        };
        self.model.lock().agent.askers.insert(id.clone(), asker);
        Some((params, id))
    }

    async fn agent_turn(&self, threadmend: &Threadmend) -> Result<()> {
        let Some((params, trigger)) = self.agent_trigger() else {
            return Ok(());
        };
        let before = self.model.lock().agent.clone();
        let mut batch = threadmend.begin(params).await?;
        if !self.check_agent_batch(&batch, &trigger, &before) {
            return Ok(());
        }
        let mut index = 0;
        for _ in 0..self.below(4) {
            self.pause(700).await;
            if self.below(2) == 0 {
                self.record_step(threadmend, &batch, index, &trigger)
                    .await?;
                index += 2;
                continue;
            }
            let before = self.model.lock().agent.clone();
            let params = RefreshParams {
                read: Some(self.below(2) == 0),
                ..RefreshParams::of(&batch)
            };
            if let Some(newer) = threadmend.refresh(params).await?.batch {
                if !self.check_agent_batch(&newer, &trigger, &before) {
                    return Ok(());
                }
                (batch, index) = (newer, 0);
            }
        }
        // The replica may crash before its commit.
        if self.below(4) > 0 {
            let covers = || batch.covers.iter().flatten().map(MessageId::to_string);
            for id in covers() {
                self.model.lock().agent.covered.entry(id).or_default();
            }
            threadmend
                .commit(CommitParams::of(&batch, Vec::new()))
                .await?;
            self.model
                .lock()
                .agent
                .covered
                .extend(covers().map(|id| (id, true)));
        }
        Ok(())
    }

    async fn record_step(
        &self,
        threadmend: &Threadmend,
        batch: &Begun,
        index: usize,
        trigger: &str,
    ) -> Result<()> {
        let result = format!("result-{}-", self.model.lock().tick());
        let step = RecordedStep {
            result: result.clone(),
            trigger: trigger.to_owned(),
            is_confirmed: false,
        };
        self.model.lock().agent.steps.push(step);
        let turns = json!([
            { "role": "assistant", "content": [{ "type": "tool_use", "id": "a", "name": "look", "input": {} }] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "a", "content": result }] },
        ]);
        let turns: Vec<Turn> = serde_json::from_str(&turns.to_string()).unwrap();
        let params = RecordParams {
            format: Some(Format::Anthropic),
            ..RecordParams::of(batch, index, turns)
        };
        // An answer may be lost on its way, so that the call is repeated.
        for _ in 0..=self.below(2) {
            threadmend.record(params.clone()).await?;
        }
        let mut model = self.model.lock();
        model
            .agent
            .steps
            .iter_mut()
            .rfind(|step| step.result == result)
            .unwrap()
            .is_confirmed = true;
        Ok(())
    }

    /// Gives whether the turn goes on. `before` is the log from before the call.
    fn check_agent_batch(&self, batch: &Begun, trigger: &str, before: &AgentLog) -> bool {
        let (now, erased) = {
            let model = self.model.lock();
            (model.agent.clone(), model.erased.clone())
        };
        let asker = now.askers[trigger];
        // A turn whose trigger is erased under it answers nothing else.
        let may_be_erased = erased.contains_key(asker);
        if batch.claim != Some(Claim::Granted) {
            let is_wrong =
                batch.claim == Some(Claim::Answered) && !now.covered.contains_key(trigger);
            // A turn whose trigger was read late may answer what it was given without knowing it.
            let is_vague = now
                .askers
                .iter()
                .any(|(id, &other)| other == asker && now.covered.contains_key(id));
            assert!(
                !is_wrong || may_be_erased || is_vague,
                "{trigger} was only context, and is taken for answered"
            );
            return false;
        }

        let is_answered = |id: &str| before.covered.get(id) == Some(&true);
        let may_have_taken_over = now
            .askers
            .iter()
            .any(|(id, &other)| other == asker && !is_answered(id));
        assert!(
            !is_answered(trigger) || may_have_taken_over || may_be_erased,
            "I11: {trigger} is granted again"
        );
        for id in batch
            .covers
            .iter()
            .flatten()
            .filter(|id| id.as_str() != trigger)
        {
            assert!(
                !is_answered(id.as_str()) || may_be_erased,
                "I11: {id} is covered again"
            );
        }

        let heard = Value::from(batch.conversation.clone()).to_string();
        let is_deleted = |id: &str| {
            self.chat
                .lock()
                .messages
                .iter()
                .any(|message| message.id == id && message.is_deleted)
        };
        for step in &before.steps {
            let times = heard.matches(&step.result).count();
            let is_own = now.askers[&step.trigger] == asker;
            assert!(
                times <= usize::from(is_own),
                "I13: {asker} is shown {step:?} {times} time(s)"
            );
            let is_owed = step.is_confirmed
                && step.trigger == trigger
                && !may_be_erased
                && !is_deleted(trigger);
            // A session that could not be opened gives no conversation to speak of.
            assert!(
                times == 1 || !is_owed || batch.status == crate::Status::Failed,
                "I7: {step:?} is lost"
            );
        }
        true
    }
}

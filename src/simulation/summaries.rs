//! A bot with a small budget, whose stand-in for a model lists in each summary which versions of
//! which messages it has been given.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    World,
    actors::expect_trouble,
    checks::versions_in,
    model::{EditCount, Number},
};
use crate::{ErrorCode, Threadmend, error::Result};

pub const KEY: &str = "memory";

/// What must no longer show in a summary, as far as that was known before a call.
struct Outdated {
    newest: BTreeMap<Number, EditCount>,
    gone: Vec<Number>,
}

impl World {
    pub(super) async fn keep_summaries(&self, threadmend: &Threadmend) {
        if self.scenario.format.is_none() {
            return;
        }
        loop {
            self.pause(1500).await;
            let outcome = match self.below(12) {
                0 => threadmend
                    .call("sessions.reset", json!({ "sessionKey": KEY }))
                    .await
                    .map(drop),
                1..6 => self.summarize(threadmend).await,
                _ => self.take_short_turn(threadmend).await,
            };
            let is_refused = |code| matches!(code, ErrorCode::Conflict | ErrorCode::NotFound);
            outcome
                .err()
                .filter(|error| !is_refused(error.code()))
                .inspect(expect_trouble);
        }
    }

    pub(super) async fn take_short_turn(&self, threadmend: &Threadmend) -> Result<()> {
        let outdated = self.outdated(threadmend).await;
        let params = json!({ "thread": self.thread(), "sessionKey": KEY, "format": "anthropic", "maxChars": 1000 });
        let batch = threadmend.call("turn.begin", params).await?;
        outdated.check(&batch["conversation"].to_string());
        let params =
            json!({ "thread": self.thread(), "sessionKey": KEY, "batchId": batch["batchId"] });
        threadmend.call("turn.commit", params).await.map(drop)
    }

    async fn summarize(&self, threadmend: &Threadmend) -> Result<()> {
        let outdated = self.outdated(threadmend).await;
        let due = threadmend
            .call("summary.begin", json!({ "sessionKey": KEY }))
            .await?;
        let Some(source) = due["text"].as_str() else {
            return Ok(());
        };
        outdated.check(source);
        let listed = |(number, version)| format!("m{number}v{version} ");
        let text: String = versions_in(source).into_iter().map(listed).collect();
        self.pause(1500).await;
        let params =
            json!({ "sessionKey": KEY, "summaryId": due["summaryId"], "text": text + "." });
        threadmend.call("summary.commit", params).await.map(drop)
    }

    async fn outdated(&self, threadmend: &Threadmend) -> Outdated {
        let params = json!({ "sessionKey": KEY, "limit": 1000 });
        let history = threadmend
            .call("chat.history", params)
            .await
            .unwrap_or_default();
        let messages = || history["messages"].as_array().into_iter().flatten();
        let deleted = messages().filter(|message| message["origin"]["deleted"] == true);
        let id_of =
            |message: &Value| self.number_of(message["origin"]["messageId"].as_str().unwrap());
        let mut gone: Vec<Number> = deleted.map(id_of).collect();
        let erased = self.model.lock().erased.clone();
        for message in &self.chat.lock().messages {
            let reach = erased.get(message.author);
            gone.extend(
                reach
                    .filter(|reach| message.number < reach.surely_until)
                    .map(|_| message.number),
            );
        }
        // Only the texts are searched, since a random id may read like a version.
        let newest = messages()
            .flat_map(|message| versions_in(&message["content"].to_string()))
            .collect();
        Outdated { newest, gone }
    }
}

impl Outdated {
    fn check(&self, heard: &str) {
        let Some((_, rest)) = heard.split_once("<summary>") else {
            return;
        };
        // The last word may have been cut.
        let summary = rest.split("</summary>").next().unwrap();
        let whole_words = summary
            .split_inclusive(' ')
            .filter(|word| word.ends_with(' ') && !word.contains(['[', '.']));
        for (number, version) in whole_words.flat_map(versions_in) {
            assert!(
                !self.gone.contains(&number),
                "I10, I14: a summary has m{number}, which is gone: {heard}"
            );
            let is_replaced = self
                .newest
                .get(&number)
                .is_some_and(|&newest| version < newest);
            assert!(
                !is_replaced,
                "I14: a summary has m{number} as it was before an edit: {heard}"
            );
        }
    }
}

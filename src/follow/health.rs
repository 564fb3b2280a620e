//! `threads.health`: what holds reads up at this moment, and which turns have suffered from that.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FailingChannel, Followers};
use crate::{
    accounts::AccountFilter,
    cache::ShortTurn,
    clock,
    core::time::{self, Millis},
    error::Result,
};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadingHealth {
    pub pauses: Vec<PlatformPause>,
    /// The quotas that had a request in the last minute, the busiest first.
    pub quotas: Vec<QuotaUse>,
    pub failing_channels: Vec<FailingChannel>,
    /// The last day's turns whose read was not complete, the newest first.
    pub short_turns: Vec<ShortTurn>,
}

/// The platform has asked us to wait.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PlatformPause {
    pub account: String,
    /// `*` stands for all of them.
    pub route: String,
    pub until: Millis,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct QuotaUse {
    pub account: String,
    pub name: String,
    /// Requests for calls that were waiting.
    pub waiting: usize,
    pub background: usize,
    pub limit: usize,
}

impl ReadingHealth {
    /// Adds another daemon's.
    pub fn merge(&mut self, other: Self) {
        self.pauses.extend(other.pauses);
        self.quotas.extend(other.quotas);
        self.failing_channels.extend(other.failing_channels);
        self.short_turns.extend(other.short_turns);
        self.sort();
    }

    fn sort(&mut self) {
        self.pauses.sort_by_key(|pause| Reverse(pause.until));
        let share =
            |quota: &QuotaUse| (quota.waiting + quota.background) * 1000 / quota.limit.max(1);
        self.quotas.sort_by_cached_key(|quota| {
            (
                Reverse(share(quota)),
                quota.account.clone(),
                quota.name.clone(),
            )
        });
        self.failing_channels.sort_by_key(|channel| channel.since);
        self.short_turns.sort_by_key(|turn| Reverse(turn.at));
    }
}

impl Followers {
    /// It blocks.
    pub fn reading_health(&self, accounts: &AccountFilter) -> Result<ReadingHealth> {
        let mut health = ReadingHealth {
            failing_channels: self.failing_channels(),
            ..ReadingHealth::default()
        };
        for source in self.parts.accounts.in_use() {
            let (config, transport) = (source.account(), source.transport());
            if !accounts.covers(config.dialect.key, &config.name) {
                continue;
            }
            let pause = |(route, left)| PlatformPause {
                account: config.label(),
                route,
                until: clock::now() + time::millis(left),
            };
            health
                .pauses
                .extend(transport.pauses().into_iter().map(pause));
            for (name, usage) in transport
                .usage()
                .into_iter()
                .filter(|(_, usage)| usage.waiting + usage.background > 0)
            {
                let (waiting, background, limit) = (
                    usage.waiting,
                    usage.background,
                    config.limit_of(name).get() as usize,
                );
                health.quotas.push(QuotaUse {
                    account: config.label(),
                    name: name.into(),
                    waiting,
                    background,
                    limit,
                });
            }
        }
        // Another daemon may have removed the account, or purged the session.
        for turn in self.parts.cache.short_turns() {
            if self.parts.accounts.of(&turn.thread).is_ok()
                && self.parts.store.ended_at(&turn.thread)? < Some(turn.at)
            {
                health.short_turns.push(turn);
            }
        }
        health.sort();
        Ok(health)
    }
}

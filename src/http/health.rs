//! Whether an account's token works. The cache has it too, for other processes and the next one.

use serde::{Deserialize, Serialize};

use super::Transport;
use crate::{
    blocking::blocking,
    clock,
    core::{Reason, ReasonCode, time::Millis},
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TokenTrouble {
    reason: Reason,
    /// An event has said that the token is revoked. Background work stops, but a waiting call still
    /// tries, since an event may be false.
    is_revoked: bool,
    /// Saved trouble applies only while the account has this token.
    token_hash: Option<u64>,
    #[serde(default)]
    since: Option<Millis>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Health {
    #[default]
    Fine,
    Troubled(TokenTrouble),
    Removed,
}

impl Transport {
    /// Why the account cannot be used, as far as is known. It blocks.
    pub fn trouble(&self) -> Option<Reason> {
        self.restore_health(self.shared.cache.account_trouble(&self.label));
        match &*self.health.lock() {
            Health::Troubled(trouble) => Some(trouble.reason.clone()),
            Health::Fine | Health::Removed => self.token().err(),
        }
    }

    pub fn troubled_since(&self) -> Option<Millis> {
        match &*self.health.lock() {
            Health::Troubled(trouble) => trouble.since,
            Health::Fine | Health::Removed => None,
        }
    }

    pub(super) fn restore_health(&self, saved: Option<String>) {
        let saved = saved.and_then(|json| serde_json::from_str::<TokenTrouble>(&json).ok());
        let mut health = self.health.lock();
        if let Some(trouble) = saved.filter(|trouble| {
            trouble.token_hash == self.account().token_hash() && *health == Health::Fine
        }) {
            *health = Health::Troubled(trouble);
        }
    }

    /// Why no background work may be done.
    pub fn halt(&self) -> Option<Reason> {
        match &*self.health.lock() {
            Health::Troubled(trouble) if trouble.is_revoked => Some(trouble.reason.clone()),
            Health::Removed => Some(Reason::new(
                ReasonCode::Auth,
                "the account has been removed",
            )),
            Health::Fine | Health::Troubled(_) => None,
        }
    }

    pub fn is_removed(&self) -> bool {
        *self.health.lock() == Health::Removed
    }

    /// Ends the work that is still under way with this account. It blocks.
    pub fn remove(&self) {
        *self.health.lock() = Health::Removed;
        self.shared.cache.save_account_trouble(&self.label, None);
        self.shared.metrics.forget_account(&self.label);
    }

    pub async fn revoke(&self, reason: Reason) {
        tracing::warn!(
            account = self.label,
            "background work has stopped: {}",
            reason.message
        );
        self.set_trouble(Some(TokenTrouble {
            reason,
            is_revoked: true,
            token_hash: self.account().token_hash(),
            since: self.troubled_since().or(Some(clock::now())),
        }))
        .await;
    }

    pub(super) async fn note_refused_token(&self, reason: &Reason) {
        if self.halt().is_none() {
            self.set_trouble(Some(TokenTrouble {
                reason: reason.clone(),
                is_revoked: false,
                token_hash: self.account().token_hash(),
                since: self.troubled_since().or(Some(clock::now())),
            }))
            .await;
        }
    }

    pub(super) async fn set_trouble(&self, trouble: Option<TokenTrouble>) {
        {
            let (mut health, new) = (
                self.health.lock(),
                trouble.clone().map_or(Health::Fine, Health::Troubled),
            );
            if *health == new || *health == Health::Removed {
                return;
            }
            *health = new;
        }
        let (cache, label) = (self.shared.cache.clone(), self.label.clone());
        let save = move || {
            cache.save_account_trouble(
                &label,
                trouble.and_then(|trouble| serde_json::to_string(&trouble).ok()),
            );
            Ok(())
        };
        blocking(save).await.ok();
    }
}

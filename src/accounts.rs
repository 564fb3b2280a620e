//! The open accounts, and which of them a thread's name means.

use std::sync::Arc;

use crate::{
    cache::Cache,
    config::{Account, Config, default_among},
    core::{ThreadRef, text::quoted},
    error::{Error, Result},
    http::{Transfer, Transport},
    metrics::Metrics,
    platforms::{self, GivenThread, Platform, Setup, Source},
};

pub struct Accounts(Vec<Arc<dyn Source>>);

/// A caller's thread, under its canonical name.
pub struct Named {
    pub thread: ThreadRef,
    pub platform: &'static dyn Platform,
}

impl Accounts {
    pub fn open(config: &Config, cache: &Arc<Cache>, metrics: &Arc<Metrics>) -> Self {
        let transfer = Transfer {
            retry_backoff: config.sync.retry_backoff,
            files: config.files,
        };
        let open = |account: &Account| {
            let setup = Setup {
                transport: Transport::new(
                    account.config.clone(),
                    transfer,
                    cache.clone(),
                    metrics.clone(),
                ),
                options: account.options.clone(),
                data_dir: config.data_dir.clone(),
                poll_interval: config.sync.poll_interval,
            };
            Some(platforms::named(account.config.dialect.key)?.open(setup))
        };
        Self(config.accounts.iter().filter_map(open).collect())
    }

    #[cfg(test)]
    pub fn of_sources(sources: Vec<Arc<dyn Source>>) -> Self {
        Self(sources)
    }

    pub fn all(&self) -> &[Arc<dyn Source>] {
        &self.0
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Arc<dyn Source>> {
        self.0.iter().filter(|source| source.account().is_in_use())
    }

    /// The account that is meant when none is named: `default`, else the platform's only one.
    pub fn default_on(&self, platform: &str) -> &str {
        default_among(self.0.iter().map(|source| source.account()), platform)
    }

    /// Reads a thread's name or a pasted link.
    pub fn resolve(&self, text: &str) -> Result<Named> {
        let given =
            GivenThread::parse(text).map_err(|cause| Error::invalid(format!("thread: {cause}")))?;
        Ok(Named {
            thread: given.or_account(self.default_on(given.platform.key())),
            platform: given.platform,
        })
    }

    pub fn named(&self, platform: &str, name: &str) -> Result<&Arc<dyn Source>> {
        let is_it = |source: &&Arc<dyn Source>| {
            source.account().dialect.key == platform && source.account().name == name
        };
        self.0.iter().find(is_it).ok_or_else(|| {
            Error::invalid(format!("no [[{platform}]] table has the name {}; add one, or name the account as {platform}@NAME:...", quoted(name)))
        })
    }

    pub fn of(&self, thread: &ThreadRef) -> Result<&Arc<dyn Source>> {
        self.named(thread.platform(), thread.account())
    }
}

/// An account's name in metrics and logs.
pub fn label_of(thread: &ThreadRef) -> String {
    format!("{}@{}", thread.platform(), thread.account())
}

//! Which account a name means.

use std::{fmt, sync::Arc};

use super::Accounts;
use crate::{
    core::{DEFAULT_ACCOUNT, ThreadRef, is_plain_name, text::quoted},
    error::{Error, Result},
    http::AccountConfig,
    platforms::{self, GivenThread, Platform, Source},
};

/// It reads `platform@account`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub platform: &'static str,
    pub account: String,
}

impl Name {
    /// From a caller's parameters. `field` names the account's in the error.
    pub fn parse(platform: &str, field: &str, account: &str) -> Result<Self> {
        if !is_plain_name(account) {
            return Err(Error::invalid(format!(
                "{field}: {} must be 1 to 64 letters, digits and ._-",
                quoted(account)
            )));
        }
        Ok(Self {
            platform: platforms::require(platform)?.key(),
            account: account.to_owned(),
        })
    }

    pub fn of(account: &AccountConfig) -> Self {
        Self {
            platform: account.dialect.key,
            account: account.name.clone(),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.platform, self.account)
    }
}

/// A caller's thread, under its canonical name.
pub struct Named {
    pub thread: ThreadRef,
    pub platform: &'static dyn Platform,
}

impl Accounts {
    /// The account that is meant when none is named: `default`, else the platform's only one.
    pub fn default_on(&self, platform: &'static str) -> String {
        let open = self.open.read();
        let on_platform = open
            .range(
                Name {
                    platform,
                    account: String::new(),
                }..,
            )
            .take_while(|(name, _)| name.platform == platform);
        let mut in_use = on_platform.filter(|(_, open)| open.account.config.is_in_use());
        match (in_use.next(), in_use.next()) {
            (Some((only, _)), None) => only.account.clone(),
            _ => DEFAULT_ACCOUNT.into(),
        }
    }

    /// Reads a thread's name or a pasted link.
    pub fn resolve(&self, text: &str) -> Result<Named> {
        let given =
            GivenThread::parse(text).map_err(|cause| Error::invalid(format!("thread: {cause}")))?;
        Ok(Named {
            thread: given.or_account(&self.default_on(given.platform.key())),
            platform: given.platform,
        })
    }

    pub fn named(&self, platform: &str, account: &str) -> Result<Arc<dyn Source>> {
        let name = Name {
            platform: platforms::require(platform)?.key(),
            account: account.to_owned(),
        };
        self.open.read().get(&name).map(|open| open.source.clone()).ok_or_else(|| {
            Error::invalid(format!("there is no {platform} account {}; add a [[{platform}]] table or call accounts.put, or name another as {platform}@NAME:...", quoted(account)))
        })
    }

    pub fn of(&self, thread: &ThreadRef) -> Result<Arc<dyn Source>> {
        self.named(thread.platform(), thread.account())
    }
}

/// An account's name in metrics and logs.
pub fn label_of(thread: &ThreadRef) -> String {
    format!("{}@{}", thread.platform(), thread.account())
}

//! The settings that every account has, whatever its platform.

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Origin;

use crate::core::{ThreadRef, text::short_hash};

/// What the HTTP layer must know of a platform.
#[derive(Debug)]
pub struct Dialect {
    /// The platform's name as thread names and the config file spell it.
    pub key: &'static str,
    /// The platform's name as messages to people spell it.
    pub title: &'static str,
    /// The platform also limits the requests of each second, so a minute's quota cannot go at once.
    pub limits_each_second: bool,
    /// The platform holds some apps to one request a minute.
    pub restricts_some_apps: bool,
    /// Lanes (see [`Route::lane`](super::Route::lane)) with a limit a minute of their own, which
    /// `requests_per_minute` cannot raise.
    pub slow_lanes: &'static [(&'static str, NonZeroU32)],
    /// Files come from `base_url`, and the token is for no other origin that a download leads to.
    pub serves_files_itself: bool,
    /// What to check when a web page comes in place of a file.
    pub web_page_cure: &'static str,
}

#[derive(Clone, Debug)]
pub struct AccountConfig {
    pub dialect: &'static Dialect,
    pub name: String,
    /// The file has no table for this platform, so the account matters only if its token is set.
    pub implicit: bool,
    pub token_source: TokenSource,
    pub token: Option<SecretString>,
    /// Without a closing slash.
    pub base_url: String,
    pub is_loopback: bool,
    pub self_ids: Vec<String>,
    pub channels: Vec<String>,
    pub requests_per_minute: NonZeroU32,
    pub file_origins: Vec<Origin>,
}

/// Where an account's token comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum TokenSource {
    Variable(String),
    File(PathBuf),
    /// `accounts.put` gave it.
    Added,
}

impl std::fmt::Display for TokenSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "${name}"),
            Self::File(path) => path.display().fmt(f),
            Self::Added => f.write_str("the token from accounts.put"),
        }
    }
}

impl AccountConfig {
    /// The requests that one lane may send in a minute.
    pub fn limit_of(&self, lane: &str) -> NonZeroU32 {
        let slow = self
            .dialect
            .slow_lanes
            .iter()
            .filter(|(name, _)| *name == lane);
        slow.map(|&(_, most)| most)
            .fold(self.requests_per_minute, NonZeroU32::min)
    }

    /// A hash that shows whether the token has changed, and is too short to give the token away.
    pub fn token_hash(&self) -> Option<u64> {
        self.token
            .as_ref()
            .map(|token| short_hash(token.expose_secret().as_bytes()))
    }

    /// `platform@name`, for logs and metrics.
    pub fn label(&self) -> String {
        format!("{}@{}", self.dialect.key, self.name)
    }

    /// An account that nobody configured and that has no token is not in use.
    pub fn is_in_use(&self) -> bool {
        !self.implicit || self.token.is_some()
    }

    pub fn thread(&self, path: &str) -> ThreadRef {
        ThreadRef::new(self.dialect.key, &self.name, path)
    }

    pub fn owns(&self, thread: &ThreadRef) -> bool {
        thread.platform() == self.dialect.key && thread.account() == self.name
    }
}

/// The `[files]` table.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct FileLimits {
    pub download: bool,
    pub max_bytes: u64,
}

impl Default for FileLimits {
    fn default() -> Self {
        Self {
            download: true,
            max_bytes: 25 << 20,
        }
    }
}

/// The settings that all accounts share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// The first wait before a retry. Each later one is twice as long.
    pub retry_backoff: Duration,
    pub files: FileLimits,
}

#[cfg(test)]
impl AccountConfig {
    pub const TEST_DIALECT: Dialect = Dialect {
        slow_lanes: &[("slow", NonZeroU32::new(20).unwrap())],
        key: "fake",
        title: "Fake",
        limits_each_second: false,
        restricts_some_apps: false,
        serves_files_itself: false,
        web_page_cure: "",
    };

    pub fn for_tests(requests_per_minute: u32) -> Self {
        Self {
            dialect: &Self::TEST_DIALECT,
            name: crate::core::DEFAULT_ACCOUNT.into(),
            implicit: false,
            token_source: TokenSource::Added,
            token: None,
            base_url: "http://127.0.0.1:9".into(),
            is_loopback: true,
            self_ids: Vec::new(),
            channels: Vec::new(),
            requests_per_minute: NonZeroU32::new(requests_per_minute).unwrap(),
            file_origins: Vec::new(),
        }
    }
}

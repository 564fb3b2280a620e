//! The settings that every account has, whatever its platform.

use std::{num::NonZeroU32, time::Duration};

use secrecy::SecretString;
use serde::Deserialize;
use url::Origin;

use crate::core::ThreadRef;

/// What the HTTP layer must know of a platform.
#[derive(Debug)]
pub struct Dialect {
    /// As in thread names and the config file.
    pub key: &'static str,
    /// As in sentences.
    pub title: &'static str,
    /// It also limits the requests of each second, so a minute's quota cannot go at once.
    pub limits_each_second: bool,
    /// It holds some apps to one request a minute.
    pub restricts_some_apps: bool,
    /// What to check when a web page comes in place of a file.
    pub web_page_cure: &'static str,
}

#[derive(Clone, Debug)]
pub struct AccountConfig {
    pub dialect: &'static Dialect,
    pub name: String,
    /// The file has no table for this platform, so the account matters only if its token is set.
    pub implicit: bool,
    pub token_env: String,
    pub token: Option<SecretString>,
    /// Without a closing slash.
    pub base_url: String,
    pub is_loopback: bool,
    pub self_ids: Vec<String>,
    pub channels: Vec<String>,
    pub requests_per_minute: NonZeroU32,
    pub file_origins: Vec<Origin>,
}

impl AccountConfig {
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
#[derive(Clone, Copy, Debug, Deserialize)]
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
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// The first wait before a retry. Each later one is twice as long.
    pub retry_backoff: Duration,
    pub files: FileLimits,
}

#[cfg(test)]
impl AccountConfig {
    pub const TEST_DIALECT: Dialect = Dialect {
        key: "fake",
        title: "Fake",
        limits_each_second: false,
        restricts_some_apps: false,
        web_page_cure: "",
    };

    pub fn for_tests(requests_per_minute: u32) -> Self {
        Self {
            dialect: &Self::TEST_DIALECT,
            name: crate::core::DEFAULT_ACCOUNT.into(),
            implicit: false,
            token_env: "TOKEN".into(),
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

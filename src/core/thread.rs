//! The canonical name of a thread or channel.

use std::{fmt, str::FromStr, sync::Arc};

use super::{json_as_string, text::quoted};

pub const DEFAULT_ACCOUNT: &str = "default";

/// The canonical name of a thread or channel: `platform[@account]:path`.
///
/// Only the platform's adapter can read the path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadRef(Arc<str>);

/// The pieces of a name.
pub struct NameParts<'a> {
    pub platform: &'a str,
    /// None if the name leaves it out.
    pub account: Option<&'a str>,
    pub path: &'a str,
}

impl ThreadRef {
    pub(crate) fn new(platform: &str, account: &str, path: &str) -> Self {
        match account {
            DEFAULT_ACCOUNT => Self(format!("{platform}:{path}").into()),
            account => Self(format!("{platform}@{account}:{path}").into()),
        }
    }

    pub(crate) fn split(name: &str) -> NameParts<'_> {
        let (scheme, path) = name.split_once(':').unwrap_or((name, ""));
        match scheme.split_once('@') {
            Some((platform, account)) => NameParts {
                platform,
                account: Some(account),
                path,
            },
            None => NameParts {
                platform: scheme,
                account: None,
                path,
            },
        }
    }

    /// The whole name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The platform's name, as in the config file.
    pub fn platform(&self) -> &str {
        Self::split(&self.0).platform
    }

    /// The account's name.
    pub fn account(&self) -> &str {
        Self::split(&self.0).account.unwrap_or(DEFAULT_ACCOUNT)
    }

    pub(crate) fn path(&self) -> &str {
        Self::split(&self.0).path
    }

    /// Another thread of the same account.
    pub(crate) fn with_path(&self, path: &str) -> Self {
        Self::new(self.platform(), self.account(), path)
    }

    pub(crate) fn with_account(&self, account: &str) -> Self {
        Self::new(self.platform(), account, self.path())
    }
}

/// Whether an account or agent name is safe in a thread name, a URL and a path.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=64).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(is_plain)
}

/// Reads a name that is canonical already, such as a stored one.
impl FromStr for ThreadRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let NameParts {
            platform,
            account,
            path,
        } = Self::split(text);
        let account = account.unwrap_or(DEFAULT_ACCOUNT);
        if !is_plain_name(platform) || !is_plain_name(account) || path.is_empty() {
            return Err(format!("{} is not a thread's name", quoted(text)));
        }
        Ok(Self::new(platform, account, path))
    }
}

impl fmt::Display for ThreadRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

json_as_string!(ThreadRef, "The canonical name of a thread or channel");

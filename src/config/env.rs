//! The environment, read once.

use std::collections::HashMap;

use secrecy::{ExposeSecret, SecretString};

/// Any variable may hold a token, so none is printable. An empty one is one that is not set, as
/// Compose files and systemd units often pass them.
#[derive(Clone, Debug, Default)]
pub struct Env(HashMap<String, SecretString>);

impl Env {
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let set = variables
            .into_iter()
            .filter(|(_, value)| !value.trim().is_empty());
        Self(
            set.map(|(name, value)| (name, value.trim().into()))
                .collect(),
        )
    }

    pub fn of_process() -> Self {
        let unicode = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::new(unicode)
    }

    pub fn secret(&self, name: &str) -> Option<SecretString> {
        self.0.get(name).cloned()
    }

    pub fn plain(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(ExposeSecret::expose_secret)
    }
}

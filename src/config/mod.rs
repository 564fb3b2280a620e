//! Settings: the config file, its defaults, and the environment.

mod account;
mod duration;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

pub use account::Account;
use account::AccountTable;

use crate::{
    error::{Error, IoContext, Result},
    model::{
        Platform, is_plain_name,
        text::{quoted, without_bom},
    },
};

pub const EXAMPLE: &str = include_str!("../../config.example.toml");
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The environment, read once. Any variable may hold a token, so none is printable.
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
        let unicode = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self::new(std::env::vars_os().filter_map(unicode))
    }

    pub fn secret(&self, name: &str) -> Option<SecretString> {
        self.0.get(name).cloned()
    }

    fn plain(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(ExposeSecret::expose_secret)
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    /// The file that this came from, if any.
    pub file: Option<PathBuf>,
    pub data_dir: PathBuf,
    pub agent: String,
    pub openclaw_dir: Option<PathBuf>,
    pub server: Server,
    pub sync: Sync,
    pub admission: Admission,
    pub files: Files,
    pub accounts: Vec<Account>,
    pub env: Env,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ConfigFile {
    data_dir: Option<String>,
    agent: Option<String>,
    openclaw_dir: Option<String>,
    server: Server,
    sync: Sync,
    admission: Admission,
    files: Files,
    slack: Vec<AccountTable>,
    discord: Vec<AccountTable>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Server {
    #[serde(deserialize_with = "listen_address")]
    pub listen: SocketAddr,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7411).into(),
        }
    }
}

fn listen_address<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.trim()
        .replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| {
            serde::de::Error::custom(format!(
                "{} is not an address and port such as \"127.0.0.1:7411\"",
                quoted(&text)
            ))
        })
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Sync {
    #[serde(with = "duration")]
    pub poll_interval: Duration,
    #[serde(with = "duration")]
    pub audit_interval: Duration,
    #[serde(with = "duration")]
    pub follow_for: Duration,
    #[serde(with = "duration")]
    pub retry_backoff: Duration,
}

impl Default for Sync {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_secs(30),
            audit_interval: Duration::from_hours(24),
            follow_for: Duration::from_hours(30 * 24),
            retry_backoff: Duration::from_millis(250),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Admission {
    #[serde(deserialize_with = "account::ids")]
    pub allow_bots: Vec<String>,
    #[serde(deserialize_with = "account::ids")]
    pub treat_as_human: Vec<String>,
    #[serde(deserialize_with = "account::ids")]
    pub trusted_users: Vec<String>,
    pub untrusted: Untrusted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Untrusted {
    #[default]
    Label,
    Drop,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Files {
    pub download: bool,
    pub max_bytes: u64,
}

impl Default for Files {
    fn default() -> Self {
        Self {
            download: true,
            max_bytes: 25 << 20,
        }
    }
}

impl Config {
    /// Where the config file is when no flag names one, and whether the user chose that place.
    pub fn default_path(env: &Env) -> Option<(PathBuf, bool)> {
        let chosen = env
            .plain("THREADMEND_CONFIG")
            .map(|path| (path.into(), true));
        chosen.or_else(|| Some((dirs::config_dir()?.join("threadmend/config.toml"), false)))
    }

    /// Reads `file`, else the file at the default place, else takes the defaults.
    pub fn load(file: Option<&Path>, env: Env) -> Result<Self> {
        let default = || Self::default_path(&env).filter(|(path, chosen)| *chosen || path.exists());
        let Some(path) = file.map(Path::to_owned).or_else(|| Some(default()?.0)) else {
            return Self::parse("", Path::new(""), env);
        };
        let path = std::path::absolute(&path).cannot("find the config file", &path)?;
        let refuse =
            |cause: &dyn std::fmt::Display| Error::invalid(format!("{}: {cause}", path.display()));
        if fs::metadata(&path)
            .cannot("read the config file", &path)?
            .len()
            > MAX_FILE_BYTES
        {
            return Err(refuse(
                &"a config file has at most 4 MiB; check that this is the right file",
            ));
        }
        let bytes = fs::read(&path).cannot("read the config file", &path)?;
        let text = str::from_utf8(without_bom(&bytes))
            .map_err(|_| refuse(&"this is not UTF-8; save it as UTF-8"))?;
        let config = Self::parse(text, path.parent().unwrap_or(&path), env)
            .map_err(|error| refuse(&error))?;
        Ok(Self {
            file: Some(path),
            ..config
        })
    }

    /// Relative paths in `text` start at `folder`.
    pub fn parse(text: &str, folder: &Path, env: Env) -> Result<Self> {
        let file = parse_toml(text)?;
        let resolve = |key: &str, path: &str| match path.trim() {
            "" => Err(Error::invalid(format!("{key} is empty; name a folder"))),
            path if path == "~" || path.starts_with("~/") => {
                let home = env.plain("HOME").map(PathBuf::from).or_else(dirs::home_dir);
                let home = home.ok_or_else(|| {
                    Error::invalid(format!("there is no home folder; set {key} in full"))
                })?;
                Ok(home.join(path[1..].trim_start_matches('/')))
            }
            path => std::path::absolute(folder.join(path)).cannot("resolve", Path::new(path)),
        };
        let openclaw_dir = match file.openclaw_dir.as_deref().map(str::trim) {
            Some("") => None,
            Some(path) => Some(resolve("openclaw_dir", path)?),
            None => match env.plain("OPENCLAW_STATE_DIR") {
                Some(path) if !path.starts_with('~') => std::path::absolute(path).ok(),
                path => resolve("openclaw_dir", path.unwrap_or("~/.openclaw")).ok(),
            },
        };
        let agent = file.agent.as_deref().unwrap_or("main").trim().to_owned();
        if !is_plain_name(&agent) {
            return Err(Error::invalid(format!(
                "agent: {} must be letters, digits and ._-",
                quoted(&agent)
            )));
        }
        let mut accounts = account::resolve(Platform::Slack, file.slack)?;
        accounts.extend(account::resolve(Platform::Discord, file.discord)?);
        Ok(Self {
            file: None,
            data_dir: resolve(
                "data_dir",
                file.data_dir
                    .as_deref()
                    .unwrap_or("~/.local/share/threadmend"),
            )?,
            agent,
            openclaw_dir,
            server: file.server,
            sync: file.sync,
            admission: file.admission,
            files: file.files,
            accounts,
            env,
        })
    }
}

/// The error gives a line and a key, and never quotes the line, which may hold a pasted token.
fn parse_toml(text: &str) -> Result<ConfigFile> {
    let line_of = |error: &toml::de::Error| {
        let before = error
            .span()
            .and_then(|span| text.get(..span.start))
            .unwrap_or_default();
        before.matches('\n').count() + 1
    };
    let document = toml::Deserializer::parse(text).map_err(|error| {
        let key = text
            .lines()
            .nth(line_of(&error) - 1)
            .and_then(|line| line.split_once('='));
        let key = key
            .map(|(key, _)| format!("{}: ", quoted(key.trim())))
            .unwrap_or_default();
        Error::invalid(format!(
            "line {}: {key}this is not valid TOML: {}",
            line_of(&error),
            error.message()
        ))
    })?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        let (key, cause) = (error.path().to_string(), error.inner());
        let is_account = matches!(key.as_str(), "slack" | "discord");
        let cure = if is_account {
            format!("; write the table as [[{key}]]")
        } else {
            String::new()
        };
        Error::invalid(format!(
            "line {}: {key}: {}{cure}",
            line_of(cause),
            cause.message()
        ))
    })
}

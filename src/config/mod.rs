//! Settings: the config file, its defaults, and the environment.

mod account;
mod env;
mod settings;
mod tables;
#[cfg(test)]
mod tests;

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

pub use account::{Account, AddedAccount, is_loopback, plain_url};
pub use env::Env;
pub use settings::Settings;
pub use tables::{Retention, ServerSettings, SyncSettings};

use crate::{
    core::{
        admit::{Admission, Untrusted},
        is_plain_name,
        text::quoted,
    },
    disk,
    error::{Error, IoContext, Result},
    http::FileLimits,
    platforms,
    postgres::DatabaseUrl,
};
use tables::ConfigFile;

pub const EXAMPLE: &str = include_str!("../../config.example.toml");
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct Config {
    /// The file that this came from, if any.
    pub file: Option<PathBuf>,
    pub data_dir: PathBuf,
    /// With it, `data_dir` holds only the cache.
    pub store: Option<DatabaseUrl>,
    pub agent: String,
    pub openclaw_dir: Option<PathBuf>,
    pub server: ServerSettings,
    pub sync: SyncSettings,
    pub retention: Retention,
    pub admission: Admission,
    pub files: FileLimits,
    pub accounts: Vec<Account>,
    pub env: Env,
}

/// Where the config file is when no flag names one.
pub struct DefaultPath {
    pub path: PathBuf,
    /// The user has named it, so it is an error if it is not there.
    pub is_chosen: bool,
}

impl Config {
    pub fn default_path(env: &Env) -> Option<DefaultPath> {
        match env.plain("THREADMEND_CONFIG") {
            Some(path) => Some(DefaultPath {
                path: path.into(),
                is_chosen: true,
            }),
            None => Some(DefaultPath {
                path: dirs::config_dir()?.join("threadmend/config.toml"),
                is_chosen: false,
            }),
        }
    }

    /// Reads `file`, else the file at the default place, else takes the defaults.
    pub fn load(file: Option<&Path>, env: Env) -> Result<Self> {
        let path = match (file, Self::default_path(&env)) {
            (Some(file), _) => file.to_owned(),
            (None, Some(DefaultPath { path, is_chosen }))
                if is_chosen || path.try_exists().cannot("read", &path)? =>
            {
                path
            }
            (None, _) => return Self::parse("", Path::new(""), env),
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
        let text = disk::read_text(&path)?.ok_or_else(|| refuse(&"it has just been removed"))?;
        let config = Self::parse(&text, path.parent().unwrap_or(&path), env)
            .map_err(|error| refuse(&error))?;
        Ok(Self {
            file: Some(path),
            ..config
        })
    }

    /// Relative paths in `text` start at `folder`.
    pub fn parse(text: &str, folder: &Path, env: Env) -> Result<Self> {
        let toml = Toml { text };
        let mut document = toml.parse()?;
        let mut accounts = Vec::new();
        for &platform in platforms::ALL {
            let tables = document.get_mut().remove(platform.key());
            accounts.extend(account::resolve(platform, tables, toml, folder, &env)?);
        }
        let file: ConfigFile = toml.typed(
            "",
            Spanned::new(document.span(), DeValue::Table(document.into_inner())),
        )?;

        let resolve = |key: &str, path: &str| resolve_path(key, path, folder, &env);
        let openclaw_dir = match file.openclaw_dir.as_deref().map(str::trim) {
            Some("") => None,
            Some(path) => Some(resolve("openclaw_dir", path)?),
            None => match env.plain("OPENCLAW_STATE_DIR") {
                Some(path) if !path.starts_with('~') => std::path::absolute(path).ok(),
                Some(path) => resolve("openclaw_dir", path).ok(),
                None => {
                    let usual = usual_openclaw_dirs(&env).into_iter();
                    let paths = usual.filter_map(|path| {
                        resolve_path("openclaw_dir", &path, Path::new("."), &env).ok()
                    });
                    paths.reduce(|likelier, other| if likelier.is_dir() { likelier } else { other })
                }
            },
        };
        let data_dir = match env.plain("THREADMEND_DATA_DIR") {
            Some(path) => resolve_path("THREADMEND_DATA_DIR", path, Path::new(""), &env)?,
            None => resolve(
                "data_dir",
                file.data_dir
                    .as_deref()
                    .unwrap_or("~/.local/share/threadmend"),
            )?,
        };
        let not_a_store = "store: write a URL such as postgres://user@host/database, with a password in $PGPASSWORD or percent-encoded";
        let store = env.plain("THREADMEND_STORE").or(file.store.as_deref());
        let store = store
            .map(|url| DatabaseUrl::parse(url).ok_or_else(|| Error::invalid(not_a_store)))
            .transpose()?;
        let advertise = env
            .plain("THREADMEND_ADVERTISE")
            .or(file.server.advertise.as_deref());
        let advertise = advertise
            .map(|url| account::web_url("server.advertise", url))
            .transpose()
            .map_err(Error::invalid)?;
        let advertise = advertise.map(|url| url.as_str().trim_end_matches('/').to_owned());
        let agent = file.agent.as_deref().unwrap_or("main").trim().to_owned();
        if !is_plain_name(&agent) {
            return Err(Error::invalid(format!(
                "agent: {} must be letters, digits and ._-",
                quoted(&agent)
            )));
        }
        Ok(Self {
            file: None,
            data_dir,
            agent,
            openclaw_dir,
            store,
            server: ServerSettings {
                advertise,
                ..file.server
            },
            sync: file.sync,
            retention: file.retention,
            admission: file.admission.checked()?,
            files: file.files,
            accounts,
            env,
        })
    }

    /// Settings that are valid, and do nothing.
    pub fn idle_settings(&self) -> Vec<String> {
        let mut idle = Vec::new();
        if self.admission.untrusted == Untrusted::Drop && self.admission.trusted_users.is_empty() {
            idle.push("admission.untrusted = \"drop\" does nothing while trusted_users is empty; list whom to trust".into());
        }
        idle
    }
}

fn resolve_path(key: &str, path: &str, folder: &Path, env: &Env) -> Result<PathBuf> {
    match path.trim() {
        "" => Err(Error::invalid(format!("{key} is empty; name a folder"))),
        path if path == "~" || path.starts_with("~/") => {
            let home = env.plain("HOME").map(PathBuf::from).or_else(dirs::home_dir);
            let home = home.ok_or_else(|| {
                Error::invalid(format!("there is no home folder; set {key} in full"))
            })?;
            Ok(home.join(path[1..].trim_start_matches('/')))
        }
        path => std::path::absolute(folder.join(path)).cannot("resolve", Path::new(path)),
    }
}

/// The file's text. Its errors give a line and a key, and never quote the line, which may hold a
/// pasted token.
#[derive(Clone, Copy)]
struct Toml<'a> {
    text: &'a str,
}

impl<'a> Toml<'a> {
    fn line_at(self, offset: usize) -> usize {
        self.text
            .get(..offset)
            .unwrap_or_default()
            .matches('\n')
            .count()
            + 1
    }

    fn line_of(self, error: &toml::de::Error) -> usize {
        self.line_at(error.span().map_or(0, |span| span.start))
    }

    fn parse(self) -> Result<Spanned<DeTable<'a>>> {
        DeTable::parse(self.text).map_err(|error| {
            let line = self.line_of(&error);
            let assignment = self
                .text
                .lines()
                .nth(line - 1)
                .and_then(|line| line.split_once('='));
            let key = assignment
                .map(|(key, _)| format!("{}: ", quoted(key.trim())))
                .unwrap_or_default();
            Error::invalid(format!(
                "line {line}: {key}this is not valid TOML: {}",
                error.message()
            ))
        })
    }

    /// `prefix` is the path of keys that leads to the value.
    fn typed<T: DeserializeOwned>(self, prefix: &str, value: Spanned<DeValue<'a>>) -> Result<T> {
        serde_path_to_error::deserialize(ValueDeserializer::from(value)).map_err(|error| {
            let path = format!("{prefix}.{}", error.path());
            let (key, cause) = (path.trim_matches('.'), error.inner());
            Error::invalid(format!(
                "line {}: {key}: {}",
                self.line_of(cause),
                cause.message()
            ))
        })
    }
}

/// Where OpenClaw itself would look, the likeliest first. Only its `--profile` flag moves the
/// folder, so the variable counts only if that folder exists.
fn usual_openclaw_dirs(env: &Env) -> Vec<String> {
    let home = env.plain("OPENCLAW_HOME").unwrap_or("~");
    let of_profile = env
        .plain("OPENCLAW_PROFILE")
        .map(|profile| format!("{home}/.openclaw-{profile}"));
    of_profile
        .into_iter()
        .chain([format!("{home}/.openclaw")])
        .collect()
}

//! The tables of accounts. Each platform says what its defaults and its own keys are.

use std::{num::NonZeroU32, path::Path};

use serde::{Deserialize, Serialize};
use toml::{Spanned, de::DeValue};
use url::{Host, Url};

use super::{Config, Env, Toml, resolve_path, tables::ids};
use crate::{
    core::{DEFAULT_ACCOUNT, is_plain_name, text::quoted},
    error::{Error, Result},
    http::{AccountConfig, TokenSource},
    platforms::{NamedSecret, Options, Platform, SettingKind},
};

#[derive(Clone, Debug)]
pub struct Account {
    pub config: AccountConfig,
    pub options: Options,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct AccountTable {
    name: Option<String>,
    token_env: Option<String>,
    token_file: Option<String>,
    base_url: Option<String>,
    #[serde(deserialize_with = "ids")]
    self_ids: Vec<String>,
    #[serde(deserialize_with = "ids")]
    channels: Vec<String>,
    requests_per_minute: Option<NonZeroU32>,
    file_origins: Option<Vec<String>>,
}

/// A platform without a table has one account with the defaults, if it has a default server.
pub(super) fn resolve<'a>(
    platform: &dyn Platform,
    tables: Option<Spanned<DeValue<'a>>>,
    toml: Toml<'a>,
    folder: &Path,
    env: &Env,
) -> Result<Vec<Account>> {
    let key = platform.key();
    let tables = match tables.map(|tables| (tables.span().start, tables.into_inner())) {
        None => Vec::new(),
        Some((_, DeValue::Array(tables))) => tables.into_iter().collect(),
        Some((offset, _)) => {
            return Err(Error::invalid(format!(
                "line {}: {key}: write the table as [[{key}]]",
                toml.line_at(offset)
            )));
        }
    };
    if tables.is_empty() && platform.profile().base_url.is_some() {
        let config = AccountTable::default()
            .resolve(platform, folder, env)
            .map_err(Error::invalid)?;
        return Ok(vec![Account {
            config: AccountConfig {
                implicit: true,
                ..config
            },
            options: Options::default(),
        }]);
    }

    let mut accounts: Vec<Account> = Vec::new();
    for (index, mut table) in tables.into_iter().enumerate() {
        let prefix = format!("{key}[{index}]");
        let refuse = |cause: String| Error::invalid(format!("{prefix}.{cause}"));
        let options = take_options(platform, table.get_mut(), &prefix, toml, env)?;
        let config = toml
            .typed::<AccountTable>(&prefix, table)
            .map_err(|error| with_own_keys(error, platform))?
            .resolve(platform, folder, env)
            .map_err(refuse)?;
        if accounts
            .iter()
            .any(|other| other.config.name == config.name)
        {
            return Err(refuse(format!(
                "name: {} is used twice; give each account its own",
                quoted(&config.name)
            )));
        }
        accounts.push(Account { config, options });
    }
    Ok(accounts)
}

/// Adds the platform's own keys to the list in an error about an unknown key. serde does not know
/// them, since `take_options` has removed them.
fn with_own_keys(error: Error, platform: &dyn Platform) -> Error {
    let keys: Vec<String> = platform
        .profile()
        .options
        .iter()
        .map(|setting| format!("`{}`, ", setting.key))
        .collect();
    Error::invalid(error.to_string().replace(
        "expected one of ",
        &format!("expected one of {}", keys.concat()),
    ))
}

/// Takes the platform's own keys out of a table.
fn take_options<'a>(
    platform: &dyn Platform,
    table: &mut DeValue<'a>,
    prefix: &str,
    toml: Toml<'a>,
    env: &Env,
) -> Result<Options> {
    let mut options = Options::default();
    let DeValue::Table(table) = table else {
        return Ok(options);
    };
    for setting in platform.profile().options {
        let Some(value) = table.remove(setting.key) else {
            continue;
        };
        let path = format!("{prefix}.{}", setting.key);
        match setting.kind {
            SettingKind::Flag => options
                .flags
                .extend(toml.typed::<bool>(&path, value)?.then_some(setting.key)),
            SettingKind::AuthorIds => {
                let Ids(ids) = toml.typed(&path, value)?;
                check_author_ids(platform, &path, &ids).map_err(Error::invalid)?;
                options.lists.insert(setting.key, ids);
            }
            SettingKind::SecretVariable => {
                let variable = variable(&path, &toml.typed::<String>(&path, value)?)
                    .map_err(Error::invalid)?;
                options.secrets.push(NamedSecret {
                    key: setting.key,
                    value: env.secret(&variable),
                    variable,
                });
            }
        }
    }
    Ok(options)
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Ids(#[serde(deserialize_with = "ids")] Vec<String>);

fn check_author_ids(platform: &dyn Platform, key: &str, ids: &[String]) -> Result<(), String> {
    let Some(wrong) = ids.iter().find(|id| !platform.is_author_id(id)) else {
        return Ok(());
    };
    let title = platform.profile().dialect.title;
    Err(format!(
        "{key}: {} is not a {title} id; `threadmend doctor` shows the token's",
        quoted(wrong)
    ))
}

impl AccountTable {
    fn resolve(
        mut self,
        platform: &dyn Platform,
        folder: &Path,
        env: &Env,
    ) -> Result<AccountConfig, String> {
        let profile = platform.profile();
        let name = self.name.as_deref().unwrap_or(DEFAULT_ACCOUNT).trim();
        if !is_plain_name(name) {
            return Err(format!(
                "name: {} must be letters, digits and ._-",
                quoted(name)
            ));
        }
        if let Some(wrong) = self.channels.iter().find(|id| !platform.is_channel_id(id)) {
            return Err(format!(
                "channels: {} is not a channel id; copy the id from the channel's link",
                quoted(wrong)
            ));
        }
        check_author_ids(platform, "self_ids", &self.self_ids)?;
        self.channels.sort();
        self.channels.dedup();

        let server = self
            .base_url
            .as_deref()
            .or(profile.base_url)
            .ok_or("base_url: it is missing; give the address of the account's server")?;
        let base_url = base_url(server, profile.api_path)?;
        let origins: Vec<&str> = match &self.file_origins {
            Some(origins) => origins.iter().map(String::as_str).collect(),
            None => profile.file_origins.to_vec(),
        };
        let (token_source, token) = match (self.token_env.as_deref(), self.token_file.as_deref()) {
            (Some(_), Some(_)) => return Err("token_file: give either this or token_env".into()),
            (None, Some(path)) => (
                TokenSource::File(
                    resolve_path("token_file", path, folder, env)
                        .map_err(|error| error.to_string())?,
                ),
                None,
            ),
            (name, None) => {
                let name = variable("token_env", name.unwrap_or(profile.token_env))?;
                (TokenSource::Variable(name.clone()), env.secret(&name))
            }
        };
        Ok(AccountConfig {
            dialect: &profile.dialect,
            name: name.to_owned(),
            implicit: false,
            token,
            token_source,
            base_url: base_url.as_str().trim_end_matches('/').to_owned(),
            is_loopback: is_loopback(&base_url),
            self_ids: self.self_ids,
            channels: self.channels,
            requests_per_minute: self
                .requests_per_minute
                .unwrap_or(profile.requests_per_minute),
            file_origins: origins
                .into_iter()
                .map(|url| Ok(web_url("file_origins", url)?.origin()))
                .collect::<Result<_, String>>()?,
        })
    }
}

/// An account that `accounts.put` has added, as the data folder keeps it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddedAccount {
    pub token: String,
    pub base_url: Option<String>,
    pub self_ids: Vec<String>,
    pub channels: Vec<String>,
}

impl Config {
    /// What an added account leaves out comes from the platform's first table.
    pub fn resolve_added(
        &self,
        platform: &dyn Platform,
        name: &str,
        added: &AddedAccount,
    ) -> Result<Account> {
        let first = self
            .accounts
            .iter()
            .find(|account| account.config.dialect.key == platform.key());
        let table = AccountTable {
            name: Some(name.to_owned()),
            base_url: added
                .base_url
                .clone()
                .or_else(|| first.map(|first| first.config.base_url.clone())),
            self_ids: added.self_ids.clone(),
            channels: added.channels.clone(),
            requests_per_minute: first.map(|first| first.config.requests_per_minute),
            file_origins: first.map(|first| {
                first
                    .config
                    .file_origins
                    .iter()
                    .map(url::Origin::ascii_serialization)
                    .collect()
            }),
            ..AccountTable::default()
        };
        let config = table
            .resolve(platform, Path::new(""), &Env::default())
            .map_err(Error::invalid)?;
        let is_inherited = |key: &str| {
            let mut settings = platform.profile().options.iter();
            settings.any(|setting| setting.key == key && setting.is_inherited)
        };
        let mut options = first.map(|first| first.options.clone()).unwrap_or_default();
        options.flags.retain(|key| is_inherited(key));
        options.secrets.retain(|secret| is_inherited(secret.key));
        options.lists.retain(|key, _| is_inherited(key));
        Ok(Account {
            config: AccountConfig {
                token: Some(added.token.trim().into()),
                token_source: TokenSource::Added,
                ..config
            },
            options,
        })
    }
}

impl Account {
    /// Whether the two would work alike. Secrets are compared too, which `Debug` leaves out.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.config.token_hash() == other.config.token_hash()
            && format!("{self:?}") == format!("{other:?}")
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The platforms' own libraries take a base URL that includes the API's path, and ours does not.
fn base_url(text: &str, api_path: &str) -> Result<Url, String> {
    let url = web_url("base_url", text)?;
    let path = url.path().trim_end_matches('/');
    let mut starts = api_path
        .match_indices('/')
        .skip(1)
        .map(|(end, _)| &api_path[..end])
        .chain([api_path]);
    match starts.find(|start| path.ends_with(start)) {
        Some(extra) => Err(format!(
            "base_url: requests go to <base_url>{api_path}/..., so leave {extra} off its end"
        )),
        None => Ok(url),
    }
}

/// None unless it is an HTTP or HTTPS URL with no query and no password.
pub fn plain_url(text: &str) -> Option<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.password().is_none()
    };
    Url::parse(text.trim()).ok().filter(is_plain)
}

pub(super) fn web_url(key: &str, text: &str) -> Result<Url, String> {
    plain_url(text).ok_or_else(|| format!("{key}: write a URL such as \"https://example.com\""))
}

/// The value is never repeated, because the usual mistake is to paste the secret itself.
fn variable(key: &str, name: &str) -> Result<String, String> {
    let name = name.trim();
    if name.is_empty()
        || !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Err(format!(
            "{key}: give the name of the environment variable that holds the secret, not the secret"
        ));
    }
    Ok(name.to_owned())
}

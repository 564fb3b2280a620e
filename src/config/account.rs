//! The `[[slack]]` and `[[discord]]` tables.

use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer};
use url::{Host, Origin, Url};

use crate::{
    error::{Error, Result},
    model::{DEFAULT_ACCOUNT, MessageId, Platform, is_plain_name, is_slack_channel, text::quoted},
};

#[derive(Clone, Debug)]
pub struct Account {
    pub platform: Platform,
    pub name: String,
    /// The file has no table for this platform, so the account matters only if its token is set.
    pub implicit: bool,
    pub token_env: String,
    /// Without a closing slash.
    pub base_url: String,
    pub is_loopback: bool,
    pub self_ids: Vec<String>,
    pub channels: Vec<String>,
    pub requests_per_minute: NonZeroU32,
    pub file_origins: Vec<Origin>,
    pub signing_secret_env: Option<String>,
    pub app_token_env: Option<String>,
    pub gateway: bool,
}

impl Account {
    /// `slack@default`, for logs and metrics.
    pub fn label(&self) -> String {
        format!("{}@{}", self.platform.key(), self.name)
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct AccountTable {
    name: Option<String>,
    token_env: Option<String>,
    base_url: Option<String>,
    #[serde(deserialize_with = "ids")]
    self_ids: Vec<String>,
    #[serde(deserialize_with = "ids")]
    channels: Vec<String>,
    requests_per_minute: Option<NonZeroU32>,
    file_origins: Option<Vec<String>>,
    signing_secret_env: Option<String>,
    app_token_env: Option<String>,
    gateway: Option<bool>,
}

struct Defaults {
    token_env: &'static str,
    base_url: &'static str,
    requests_per_minute: NonZeroU32,
    file_origins: &'static [&'static str],
}

const SLACK: Defaults = Defaults {
    token_env: "SLACK_BOT_TOKEN",
    base_url: "https://slack.com",
    requests_per_minute: NonZeroU32::new(40).unwrap(),
    file_origins: &["https://files.slack.com"],
};
const DISCORD: Defaults = Defaults {
    token_env: "DISCORD_BOT_TOKEN",
    base_url: "https://discord.com",
    requests_per_minute: NonZeroU32::new(1200).unwrap(),
    file_origins: &["https://cdn.discordapp.com", "https://media.discordapp.net"],
};

/// A list of ids. People write Discord's without quotes too.
pub(super) fn ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected an id in quotes")]
    enum Id {
        Text(String),
        Number(u64),
    }
    let text = |id| match id {
        Id::Text(text) => text.trim().to_owned(),
        Id::Number(number) => number.to_string(),
    };
    Ok(Vec::deserialize(deserializer)?
        .into_iter()
        .map(text)
        .collect())
}

pub(super) fn resolve(platform: Platform, mut tables: Vec<AccountTable>) -> Result<Vec<Account>> {
    let implicit = tables.is_empty();
    if implicit {
        tables.push(AccountTable::default());
    }
    let mut accounts: Vec<Account> = Vec::new();
    for (index, table) in tables.into_iter().enumerate() {
        let refuse = |cause: String| Error::invalid(format!("{}[{index}].{cause}", platform.key()));
        let account = table.resolve(platform, implicit).map_err(refuse)?;
        if accounts.iter().any(|other| other.name == account.name) {
            return Err(refuse(format!(
                "name: {} is used twice; give each account its own",
                quoted(&account.name)
            )));
        }
        accounts.push(account);
    }
    Ok(accounts)
}

impl AccountTable {
    fn resolve(mut self, platform: Platform, implicit: bool) -> Result<Account, String> {
        let (defaults, foreign_key) = match platform {
            Platform::Slack => (SLACK, self.gateway.map(|_| "gateway")),
            Platform::Discord => {
                let signing = self
                    .signing_secret_env
                    .as_ref()
                    .map(|_| "signing_secret_env");
                (
                    DISCORD,
                    signing.or(self.app_token_env.as_ref().map(|_| "app_token_env")),
                )
            }
        };
        if let Some(key) = foreign_key {
            return Err(format!("{key}: {platform} has no such setting; remove it"));
        }
        let name = self.name.as_deref().unwrap_or(DEFAULT_ACCOUNT).trim();
        if !is_plain_name(name) {
            return Err(format!(
                "name: {} must be letters, digits and ._-",
                quoted(name)
            ));
        }
        let is_channel = |id: &str| match platform {
            Platform::Slack => is_slack_channel(id),
            Platform::Discord => MessageId::on(platform, id).is_some(),
        };
        if let Some(wrong) = self.channels.iter().find(|id| !is_channel(id)) {
            return Err(format!(
                "channels: {} is not a channel id; copy the id from the channel's link",
                quoted(wrong)
            ));
        }
        self.channels.sort();
        self.channels.dedup();
        let base_url = web_url(
            "base_url",
            self.base_url.as_deref().unwrap_or(defaults.base_url),
        )?;
        let origins = self.file_origins.unwrap_or_else(|| {
            defaults
                .file_origins
                .iter()
                .map(|&url| url.into())
                .collect()
        });
        Ok(Account {
            platform,
            name: name.to_owned(),
            implicit,
            token_env: variable("token_env", self.token_env)?
                .unwrap_or_else(|| defaults.token_env.into()),
            base_url: base_url.as_str().trim_end_matches('/').to_owned(),
            is_loopback: match base_url.host() {
                Some(Host::Ipv4(address)) => address.is_loopback(),
                Some(Host::Ipv6(address)) => address.is_loopback(),
                host => host == Some(Host::Domain("localhost")),
            },
            self_ids: self.self_ids,
            channels: self.channels,
            requests_per_minute: self
                .requests_per_minute
                .unwrap_or(defaults.requests_per_minute),
            file_origins: origins
                .iter()
                .map(|url| Ok(web_url("file_origins", url)?.origin()))
                .collect::<Result<_, String>>()?,
            signing_secret_env: variable("signing_secret_env", self.signing_secret_env)?,
            app_token_env: variable("app_token_env", self.app_token_env)?,
            gateway: self.gateway.unwrap_or(false),
        })
    }
}

fn web_url(key: &str, text: &str) -> Result<Url, String> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.password().is_none()
    };
    Url::parse(text.trim())
        .ok()
        .filter(plain)
        .ok_or_else(|| format!("{key}: write a URL such as \"https://example.com\""))
}

/// The value is never repeated, because the usual mistake is to paste the secret itself.
fn variable(key: &str, name: Option<String>) -> Result<Option<String>, String> {
    let Some(name) = name.as_deref().map(str::trim) else {
        return Ok(None);
    };
    if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
        return Err(format!(
            "{key}: give the name of the environment variable that holds the secret, not the secret"
        ));
    }
    Ok(Some(name.to_owned()))
}

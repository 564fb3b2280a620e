//! The config file's tables, but for the accounts'.

use std::{net::SocketAddr, num::NonZeroUsize, time::Duration};

use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{
    core::{
        admit::{ALL_BOTS, Admission, Untrusted},
        channel_walk::Allowance,
        text::quoted,
    },
    error::{Error, Result},
    http::FileLimits,
    platforms,
};

const DURATIONS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_hours(100 * 366 * 24);
const MOST_MESSAGES: usize = 200_000;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ConfigFile {
    pub data_dir: Option<String>,
    pub store: Option<String>,
    pub agent: Option<String>,
    pub openclaw_dir: Option<String>,
    pub server: ServerSettings,
    pub sync: SyncSettings,
    pub retention: Retention,
    pub admission: AdmissionTable,
    pub files: FileLimits,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ServerSettings {
    #[serde(deserialize_with = "listen_address")]
    pub listen: SocketAddr,
    /// Where the other daemons of a shared store reach this one, if not at `listen`.
    pub advertise: Option<String>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7411).into(),
            advertise: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Retention {
    #[serde(deserialize_with = "some_duration")]
    pub max_age: Option<Duration>,
    pub erase_deleted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SyncSettings {
    #[serde(deserialize_with = "duration")]
    pub poll_interval: Duration,
    #[serde(deserialize_with = "duration")]
    pub audit_interval: Duration,
    #[serde(deserialize_with = "duration")]
    pub follow_for: Duration,
    #[serde(deserialize_with = "duration")]
    pub retry_backoff: Duration,
    #[serde(deserialize_with = "message_count")]
    pub window: usize,
    #[serde(deserialize_with = "message_count")]
    catch_up: usize,
    /// The most known messages that a turn with a format reads again.
    #[serde(deserialize_with = "message_count")]
    pub recheck: usize,
}

impl SyncSettings {
    pub fn allowance(&self) -> Allowance {
        Allowance {
            window: self.window,
            catch_up: self.catch_up,
            overlap: crate::core::watermark::OVERLAP,
        }
    }
}

impl Default for SyncSettings {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_secs(30),
            audit_interval: Duration::from_hours(24),
            follow_for: Duration::from_hours(30 * 24),
            retry_backoff: Duration::from_millis(250),
            window: 50,
            catch_up: 1000,
            recheck: 1000,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct AdmissionTable {
    #[serde(deserialize_with = "ids")]
    allow_bots: Vec<String>,
    #[serde(deserialize_with = "ids")]
    treat_as_human: Vec<String>,
    #[serde(deserialize_with = "ids")]
    trusted_users: Vec<String>,
    untrusted: Untrusted,
}

impl AdmissionTable {
    /// Refuses a name in place of an id, which would silently match nobody.
    pub fn checked(self) -> Result<Admission> {
        let Self {
            allow_bots,
            treat_as_human,
            trusted_users,
            untrusted,
        } = self;
        let bots: Vec<String> = allow_bots
            .iter()
            .filter(|id| *id != ALL_BOTS)
            .cloned()
            .collect();
        for (key, ids) in [
            ("allow_bots", &bots),
            ("treat_as_human", &treat_as_human),
            ("trusted_users", &trusted_users),
        ] {
            let is_id = |id: &&String| {
                platforms::ALL
                    .iter()
                    .any(|platform| platform.is_author_id(id))
            };
            if let Some(wrong) = ids.iter().find(|id| !is_id(id)) {
                let wrong = quoted(wrong);
                return Err(Error::invalid(format!(
                    "admission.{key}: {wrong} is not an id; `threadmend explain THREAD --json` shows each author's"
                )));
            }
        }
        Ok(Admission {
            allow_bots,
            treat_as_human,
            trusted_users,
            untrusted,
        })
    }
}

fn listen_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    let wrong = |_| {
        D::Error::custom(format!(
            "{} is not an address and port such as \"127.0.0.1:7411\"",
            quoted(&text)
        ))
    };
    text.trim()
        .replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(wrong)
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const FORMS: &str =
        r#"write a time from 1 ms to 100 years, such as "200ms", "30s", "5m", "6h" or "30d""#;
    let text = String::deserialize(deserializer).map_err(|_| D::Error::custom(FORMS))?;
    let duration = humantime::parse_duration(text.trim())
        .ok()
        .filter(|duration| DURATIONS.contains(duration));
    duration
        .ok_or_else(|| D::Error::custom(format!("{} is not a duration; {FORMS}", quoted(&text))))
}

fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}

fn message_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let count = NonZeroUsize::deserialize(deserializer)
        .ok()
        .map(NonZeroUsize::get);
    count
        .filter(|&count| count <= MOST_MESSAGES)
        .ok_or_else(|| {
            D::Error::custom(format!(
                "write a number of messages from 1 to {MOST_MESSAGES}"
            ))
        })
}

/// A list of ids. People write those that are numbers without quotes too.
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

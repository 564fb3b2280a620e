//! Thread names, and the pasted links that stand for them.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{MessageId, json_as_string, text::quoted};

pub const DEFAULT_ACCOUNT: &str = "default";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Slack,
    Discord,
}

impl Platform {
    /// As in thread names and the config file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Slack => "slack",
            Self::Discord => "discord",
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Slack => "Slack",
            Self::Discord => "Discord",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadRef {
    pub account: Arc<str>,
    /// Empty on Discord, where the thread's id is enough.
    pub channel: Arc<str>,
    /// The thread's id, which is also its root's.
    pub root: MessageId,
}

impl ThreadRef {
    pub fn new(account: &str, channel: &str, root: MessageId) -> Self {
        Self {
            account: account.into(),
            channel: channel.into(),
            root,
        }
    }

    pub fn platform(&self) -> Platform {
        self.root.platform()
    }

    fn slack(account: &str, channel: &str, ts: &str) -> Option<Self> {
        let root = MessageId::on(Platform::Slack, ts)?;
        is_slack_channel(channel).then(|| Self::new(account, channel, root))
    }

    fn discord(account: &str, id: &str) -> Option<Self> {
        Some(Self::new(
            account,
            "",
            MessageId::on(Platform::Discord, id)?,
        ))
    }

    fn from_name(name: &str) -> Option<Self> {
        let (scheme, rest) = name.split_once(':')?;
        let (platform, account) = scheme.split_once('@').unwrap_or((scheme, DEFAULT_ACCOUNT));
        match platform {
            _ if !is_plain_name(account) => None,
            "slack" => rest
                .split_once(':')
                .and_then(|(channel, ts)| Self::slack(account, channel, ts)),
            "discord" => Self::discord(account, rest),
            _ => None,
        }
    }

    fn from_link(link: &str) -> Option<Self> {
        let url = Url::parse(link)
            .ok()
            .filter(|url| matches!(url.scheme(), "https" | "http"))?;
        let host = url.host_str()?;
        let under = |domain: &str| {
            host.strip_suffix(domain)
                .is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
        };
        let path: Vec<&str> = url
            .path_segments()?
            .filter(|segment| !segment.is_empty())
            .collect();
        match path[..] {
            ["archives", channel, message] if under("slack.com") || under("slack-gov.com") => {
                if let Some((_, root)) = url.query_pairs().find(|(name, _)| name == "thread_ts") {
                    return Self::slack(DEFAULT_ACCOUNT, channel, &root);
                }
                let digits = message.strip_prefix('p')?;
                let (seconds, micros) = digits.split_at_checked(digits.len().checked_sub(6)?)?;
                Self::slack(DEFAULT_ACCOUNT, channel, &format!("{seconds}.{micros}"))
            }
            ["channels", _, thread]
            | ["channels", _, thread, _]
            | ["channels", _, _, "threads", thread, ..]
                if under("discord.com") || under("discordapp.com") =>
            {
                Self::discord(DEFAULT_ACCOUNT, thread)
            }
            _ => None,
        }
    }
}

/// Whether an account or agent name is safe in a thread name, a URL and a path.
pub fn is_plain_name(name: &str) -> bool {
    let plain = |b: u8| b.is_ascii_alphanumeric() || b"._-".contains(&b);
    (1..=64).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(plain)
}

pub fn is_slack_channel(id: &str) -> bool {
    (2..=32).contains(&id.len())
        && id
            .bytes()
            .all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_')
}

impl FromStr for ThreadRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim().trim_start_matches('<').trim_end_matches('>');
        Self::from_name(bare).or_else(|| Self::from_link(bare)).ok_or_else(|| {
            format!(
                "{} is not a thread; use slack:C0123ABCD:1712345678.000100, discord:1234567890123456789 or a link to a message",
                quoted(text)
            )
        })
    }
}

impl fmt::Display for ThreadRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.platform().key())?;
        if &*self.account != DEFAULT_ACCOUNT {
            write!(f, "@{}", self.account)?;
        }
        if !self.channel.is_empty() {
            write!(f, ":{}", self.channel)?;
        }
        write!(f, ":{}", self.root)
    }
}

json_as_string!(
    ThreadRef,
    "slack:<channel>:<root ts>, discord:<thread id>, or a link to a message"
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_links_resolve_to_the_canonical_name() {
        let slack = "slack:C01AB:1712345678.000100";
        for (text, name) in [
            (" slack@default:C01AB:1712345678.000100\n", slack),
            (
                "slack@acme:C01AB:1712345678.000100",
                "slack@acme:C01AB:1712345678.000100",
            ),
            (
                "https://acme.slack.com/archives/C01AB/p1712345678000100",
                slack,
            ),
            (
                "<https://acme.slack.com/archives/C01AB/p1712345699000200?thread_ts=1712345678.000100&cid=C01AB>",
                slack,
            ),
            ("https://discord.com/channels/1/22/333", "discord:22"),
            ("https://ptb.discord.com/channels/@me/22/", "discord:22"),
            ("https://discord.com/channels/1/5/threads/22", "discord:22"),
        ] {
            assert_eq!(text.parse::<ThreadRef>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_wrong_name_is_refused_with_the_right_forms() {
        for text in [
            "slack:C1",
            "slack:c01ab:1.000001",
            "slack:C01AB:17",
            "discord:abc",
            "discord:1.5",
            "discord@../x:1",
            "https://notslack.com/archives/C01AB/p1712345678000100",
            "https://acme.slack.com/archives/C01AB/pé12345",
        ] {
            assert!(
                text.parse::<ThreadRef>()
                    .unwrap_err()
                    .contains("use slack:"),
                "{text}"
            );
        }
    }
}

//! The platforms. All that knows one lives in its folder, and [`ALL`] is the only list of them.
//!
//! A [`Platform`] knows names, ids and file formats, and does no I/O. A [`Source`] is one account
//! on it, and reads.

mod adapter;
pub mod discord;
#[cfg(test)]
pub mod fake;
pub mod matrix;
pub mod slack;

use url::Url;

#[cfg(any(test, fuzzing))]
pub use adapter::names::Names;
pub use adapter::{
    action::EventAction, gesture, places::*, platform::EventTarget, platform::*, recording,
    source::*, stage, version,
};

use crate::{
    core::{MessageId, ThreadRef, is_plain_name, text::quoted},
    error::{Error, Result},
};

pub const ALL: &[&dyn Platform] = &[&slack::Slack, &discord::Discord, &matrix::Matrix];

pub fn named(key: &str) -> Option<&'static dyn Platform> {
    #[cfg(test)]
    if key == fake::Fake.key() {
        return Some(&fake::Fake);
    }
    ALL.iter().copied().find(|platform| platform.key() == key)
}

/// None for a thread that a later release stored, on a platform that this one lacks.
pub fn of(thread: &ThreadRef) -> Option<&'static dyn Platform> {
    named(thread.platform())
}

/// Whether the messages on the thread's platform reply to one another.
pub fn has_replies(thread: &ThreadRef) -> bool {
    of(thread).is_some_and(|platform| platform.profile().has_replies)
}

/// [`named`], for a caller's parameter.
pub fn require(key: &str) -> Result<&'static dyn Platform> {
    named(key).ok_or_else(|| {
        Error::invalid(format!(
            "platform: {} is unknown; use {}",
            quoted(key),
            each(|platform| platform.key(), " or ")
        ))
    })
}

/// One piece of text from each platform, for a message.
pub fn each(text: impl Fn(&dyn Platform) -> &str, separator: &str) -> String {
    let texts: Vec<&str> = ALL.iter().map(|platform| text(*platform)).collect();
    texts.join(separator)
}

/// A thread as a caller names it.
pub struct GivenThread {
    pub platform: &'static dyn Platform,
    /// None if the name or link leaves it out.
    pub account: Option<String>,
    /// In its canonical form.
    pub path: String,
    /// The message that a link leads to.
    pub message: Option<MessageId>,
}

impl GivenThread {
    /// Takes a name, or a link that someone has pasted.
    pub fn parse(text: &str) -> Result<Self, String> {
        let bare = text.trim().trim_start_matches('<').trim_end_matches('>');
        Self::from_name(bare)
            .or_else(|| Self::from_link(bare))
            .ok_or_else(|| {
                let examples = each(|platform| platform.profile().example_name, ", ");
                format!(
                    "{} is not a thread; use {examples} or a link to a message",
                    quoted(text)
                )
            })
    }

    /// The conversations that may be meant, the likeliest first. A link to the message that a
    /// thread was opened on may name only the thread's channel.
    pub fn readings(&self, account: &str) -> Vec<ThreadRef> {
        let named = self.or_account(account);
        let others = self
            .message
            .iter()
            .flat_map(|id| self.platform.also_in(&named, None, id));
        let (mut opened_on_it, channels): (Vec<_>, Vec<_>) =
            others.partition(|other| self.platform.root_of(other) == self.message);
        opened_on_it.push(named);
        opened_on_it.extend(channels);
        opened_on_it
    }

    /// Whether this may be that thread, on whatever account.
    pub fn may_mean(&self, thread: &ThreadRef) -> bool {
        thread.platform() == self.platform.key() && self.readings(thread.account()).contains(thread)
    }

    fn from_name(name: &str) -> Option<Self> {
        let parts = ThreadRef::split(name);
        let platform = named(parts.platform).filter(|_| parts.account.is_none_or(is_plain_name))?;
        Some(Self {
            platform,
            account: parts.account.map(str::to_owned),
            path: platform.parse_path(parts.path)?,
            message: None,
        })
    }

    fn from_link(link: &str) -> Option<Self> {
        let url = Url::parse(link)
            .ok()
            .filter(|url| matches!(url.scheme(), "https" | "http"))?;
        ALL.iter().find_map(|&platform| {
            Some(Self {
                platform,
                account: None,
                path: platform.parse_link(&url)?,
                message: platform.message_in_link(&url),
            })
        })
    }

    /// Its canonical name, with `account` if it names none itself.
    pub fn or_account(&self, account: &str) -> ThreadRef {
        ThreadRef::new(
            self.platform.key(),
            self.account.as_deref().unwrap_or(account),
            &self.path,
        )
    }
}

/// The channel that a thread is in. A channel is its own.
pub fn channel_of(thread: &ThreadRef, container: Option<&str>) -> ThreadRef {
    let of_root = |platform: &dyn Platform| {
        platform
            .also_in(thread, container, &platform.root_of(thread)?)
            .pop()
    };
    of(thread)
        .and_then(of_root)
        .unwrap_or_else(|| thread.clone())
}

/// The thread that a channel's message has, or would have.
pub fn thread_under(channel: &ThreadRef, message: &crate::core::MessageId) -> Option<ThreadRef> {
    of(channel)?.also_in(channel, None, message).pop()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_links_resolve_to_the_canonical_name() {
        let slack = "slack:C01AB:1712345678.000100";
        for (text, name) in [
            (" slack@default:C01AB:1712345678.000100\n", slack),
            ("slack:C01AB:1712345678.0001", slack),
            (
                "slack@acme:C01AB:1712345678.000100",
                "slack@acme:C01AB:1712345678.000100",
            ),
            ("slack:D01AB", "slack:D01AB"),
            (
                "https://acme.slack.com/archives/C01AB/p1712345678000100",
                slack,
            ),
            (
                "<https://acme.slack.com/archives/C01AB/p1712345699000200?thread_ts=1712345678.000100>",
                slack,
            ),
            ("https://acme.slack.com/archives/C01AB", "slack:C01AB"),
            ("https://app.slack.com/client/T01/D01AB", "slack:D01AB"),
            ("https://discord.com/channels/1/22/333", "discord:22"),
            ("https://ptb.discord.com/channels/@me/22/", "discord:22"),
            ("https://discord.com/channels/1/5/threads/22", "discord:22"),
        ] {
            assert_eq!(
                GivenThread::parse(text)
                    .unwrap()
                    .or_account("default")
                    .as_str(),
                name
            );
        }
    }

    #[test]
    fn a_wrong_name_is_refused_with_the_right_forms() {
        for text in [
            "slack:",
            "slack:C01AB:",
            "slack:c01ab:1.000001",
            "slack:C01AB:17",
            "discord:abc",
            "discord:1.5",
            "discord@../x:1",
            "https://matrix.to/#/!room%3E",
            "https://matrix.to/#///!room",
            "https://notslack.com/archives/C01AB/p1712345678000100",
            "https://acme.slack.com/archives/C01AB/pé12345",
        ] {
            assert!(
                GivenThread::parse(text).is_err_and(|error| error.contains("use slack:")),
                "{text}"
            );
        }
    }
}

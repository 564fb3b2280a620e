//! Who said what in one line of a transcript, read without the rest of the line.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::contents::{MessageRef, Outline, read_aside};
use crate::{
    core::{
        Role, content_in,
        text::{one_line, prefix, shortened},
        text_of,
    },
    transcript::{Body, LineSource},
};

const PREVIEW_CHARS: usize = 120;

/// Someone who has written a message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Person {
    #[serde(alias = "senderId")]
    pub id: String,
    #[serde(alias = "senderName")]
    pub name: String,
}

#[derive(Default)]
pub struct Spoken<'a> {
    pub text: Cow<'a, str>,
    pub author: Option<Person>,
}

#[derive(Deserialize)]
struct SpokenLine<'a> {
    #[serde(borrow)]
    message: Option<SpokenFields<'a>>,
    data: Option<&'a RawValue>,
}

/// A message of either store, or a revision.
#[derive(Deserialize)]
struct SpokenFields<'a> {
    #[serde(borrow)]
    content: &'a RawValue,
    origin: Option<&'a RawValue>,
    author: Option<&'a RawValue>,
    #[serde(rename = "__openclaw")]
    host: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct SpokenOrigin {
    author: Person,
}

#[derive(Deserialize)]
struct SpokenBlock<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow, default)]
    text: Cow<'a, str>,
}

impl<'a> Spoken<'a> {
    pub fn in_line(line: &'a str) -> Self {
        let line = serde_json::from_str::<SpokenLine>(line).ok();
        let holder = line.and_then(|line| {
            line.message
                .or_else(|| serde_json::from_str(line.data?.get()).ok())
        });
        let Some(holder) = holder else {
            return Self::default();
        };
        let in_origin = holder
            .origin
            .and_then(|origin| serde_json::from_str::<SpokenOrigin>(origin.get()).ok());
        let author = in_origin
            .map(|origin| origin.author)
            .or_else(|| serde_json::from_str(holder.author.or(holder.host)?.get()).ok());
        Self {
            text: text_in(holder.content),
            author: author.filter(|author| *author != Person::default()),
        }
    }

    /// The start of the text, on one line.
    pub fn preview(&self) -> String {
        shortened_line(self.own_words())
    }

    /// The first line that is neither blank nor a code fence, with OpenClaw's mentions written as
    /// ours are.
    pub fn first_line(&self) -> String {
        const LONGEST_LINE: usize = 4000;
        let says_something = |line: &&str| !line.trim().is_empty() && !line.starts_with("```");
        let line = self
            .own_words()
            .lines()
            .find(says_something)
            .unwrap_or(self.own_words());
        with_plain_mentions(prefix(line, LONGEST_LINE)).into_owned()
    }

    /// Older OpenClaw versions put labelled blocks of JSON before the user's words.
    fn own_words(&self) -> &str {
        let mut text = &*self.text;
        while let Some((label, rest)) = text.trim_start().split_once('\n')
            && (label.starts_with("Conversation info")
                || label.starts_with("Sender")
                || label.contains("(untrusted"))
            && let Some((_, words)) = rest
                .trim_start()
                .strip_prefix("```")
                .and_then(|fenced| fenced.split_once("\n```"))
        {
            text = words;
        }
        text
    }
}

/// OpenClaw writes a mention as `<@id> (name)`, or as `<@id>` if it has no name.
pub fn with_plain_mentions(text: &str) -> Cow<'_, str> {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"<@!?[A-Z0-9]+> \((?<name>[^()\n]{1,80})\)|<@!?(?<id>[A-Z0-9]+)>")
            .expect("the pattern is valid")
    });
    MENTION.replace_all(text, "@$name$id")
}

/// The person in the last block of JSON that OpenClaw has labelled as the sender. Quoted messages come
/// before it, so none of them can pass for it.
pub(super) fn sender_in(context: &str) -> Option<Person> {
    let (_, labelled) = context.rsplit_once("Sender (untrusted metadata):\n```json")?;
    serde_json::from_str(labelled.split_once("\n```")?.0)
        .ok()
        .filter(|sender: &Person| !sender.name.is_empty())
}

pub(super) fn shortened_line(text: &str) -> String {
    shortened(
        &one_line(prefix(text.trim_start(), PREVIEW_CHARS * 8)),
        PREVIEW_CHARS,
    )
}

fn text_in(content: &RawValue) -> Cow<'_, str> {
    // The usual shape is read in place, without copying images. Anything else takes the slow way.
    if let Ok(blocks) = serde_json::from_str::<Vec<SpokenBlock>>(content.get()) {
        let texts = blocks
            .into_iter()
            .filter(|block| block.kind == "text")
            .map(|block| block.text);
        return texts
            .reduce(|all, text| (all.into_owned() + "\n" + &text).into())
            .unwrap_or_default();
    }
    text_of(&content_in(content.get()).unwrap_or_default()).into()
}

impl Outline {
    /// Hands a message's words to `take`. A deleted message has none.
    pub fn spoken<T>(
        &self,
        body: &Body,
        message: &MessageRef,
        take: impl FnOnce(Spoken) -> T,
    ) -> std::io::Result<T> {
        if message.is_deleted {
            return Ok(take(Spoken::default()));
        }
        let line = body.line(message.span)?;
        let mut spoken = Spoken::in_line(&line);
        if let Some(span) = self.author_line(message) {
            spoken.author = Spoken::in_line(&body.line(span)?).author.or(spoken.author);
        }
        if let Some(bot) = self
            .state()
            .and_then(|state| state.bot())
            .filter(|_| message.role == Some(Role::Assistant))
        {
            spoken.author.get_or_insert_with(|| Person {
                id: bot.id.clone(),
                name: bot.name.clone(),
            });
        }
        if spoken.author.is_none() && message.role == Some(Role::User) {
            spoken.author = sender_in(&spoken.text);
            for &span in self.asides_after(message) {
                let context = || Some(read_aside(body, span).ok()?.text());
                spoken.author = spoken.author.or_else(|| sender_in(&context()?));
            }
        }
        Ok(take(spoken))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_skips_openclaws_envelope() {
        let text = "Conversation info (untrusted metadata):\n```json\n{}\n```\n\nSender:\n```json\n{}\n```\n\nship\nit?";
        assert_eq!(
            Spoken {
                text: text.into(),
                author: None
            }
            .preview(),
            "ship it?"
        );
    }
}

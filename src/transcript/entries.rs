//! Reads single entries again. The state names entries by their numbers, and this module turns
//! those into offsets in a file.

use std::{borrow::Cow, io};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{LineSource, Span, codec::MessageIn};
use crate::core::{
    Message, Seq, content_in,
    entry::{Meta, Native, Revision},
    json,
    state::{MessageLines, MessageState},
    time::Millis,
};

/// Where each entry stands. Both the numbers and the offsets rise.
#[derive(Default)]
pub struct Spans(Vec<(Seq, Span)>);

impl Spans {
    pub(super) fn push(&mut self, entry: Seq, span: Span) {
        self.0.push((entry, span));
    }

    /// An unknown entry has an empty span, from which nothing can be read.
    pub fn of(&self, entry: Seq) -> Span {
        let found = self.0.binary_search_by_key(&entry, |&(entry, _)| entry);
        found.map_or(Span::default(), |index| self.0[index].1)
    }

    /// The last entry that begins no later than `span`.
    pub(super) fn entry_at(&self, span: Span) -> Seq {
        let later = self
            .0
            .partition_point(|(_, known)| known.offset <= span.offset);
        self.0[..later]
            .last()
            .map_or(Seq::default(), |&(entry, _)| entry)
    }

    /// Only what is needed to read these messages.
    pub(super) fn of_messages(&self, messages: &[MessageState]) -> Self {
        let entries_of = |message: &MessageState| {
            let recorded = message.recorded.map(|recorded| recorded.entry);
            [message.adopted, recorded, message.revision]
        };
        let entries = messages.iter().flat_map(entries_of).flatten();
        let mut spans: Vec<_> = entries.map(|entry| (entry, self.of(entry))).collect();
        spans.sort_by_key(|&(entry, _)| entry);
        Self(spans)
    }
}

pub struct Entries<'a> {
    source: &'a dyn LineSource,
    spans: &'a Spans,
}

impl<'a> Entries<'a> {
    pub(super) fn new(source: &'a dyn LineSource, spans: &'a Spans) -> Self {
        Self { source, spans }
    }

    fn line(&self, entry: Seq) -> io::Result<Cow<'a, str>> {
        self.source.line(self.spans.of(entry))
    }

    fn parse<T: DeserializeOwned>(&self, entry: Seq) -> io::Result<T> {
        Ok(json::parse(&self.line(entry)?)?)
    }

    /// A stored message in its newest revision.
    pub fn message(&self, message: &MessageState) -> io::Result<Message> {
        let message_in = |entry| self.message_in(entry, message.time);
        let recorded = message.recorded.map(|recorded| recorded.entry);
        let revision = message.revision.map(|entry| self.revision_in(entry));
        let lines = MessageLines {
            adopted: message.adopted.map(message_in).transpose()?,
            recorded: recorded.map(message_in).transpose()?,
            revision: revision.transpose()?,
        };
        message
            .assemble(lines)
            .ok_or_else(|| io::Error::other("no line holds the message"))
    }

    /// The message as one entry holds it. `time` is for an entry that does not tell it.
    pub fn message_in(&self, entry: Seq, time: Millis) -> io::Result<Message> {
        #[derive(Deserialize)]
        struct WithMessage {
            message: MessageIn<Box<RawValue>>,
        }
        let stored = self.parse::<WithMessage>(entry)?.message;
        let content = content_in(stored.content.get())?;
        Ok(stored.into_message(time, content))
    }

    fn revision_in(&self, entry: Seq) -> io::Result<Revision> {
        let stored: Revision<Box<RawValue>> = self.data(entry)?;
        Ok(Revision {
            message_id: stored.message_id,
            kind: stored.kind,
            rewritten: stored.rewritten,
            author: stored.author,
            reply_to: stored.reply_to,
            content: content_in(stored.content.get())?,
        })
    }

    pub fn meta(&self, entry: Seq) -> io::Result<Meta> {
        #[derive(Deserialize)]
        struct WithMeta {
            #[serde(default)]
            threadmend: Meta,
        }
        Ok(self.parse::<WithMeta>(entry)?.threadmend)
    }

    /// A native form that cannot be understood is as good as none, since the blocks say the same.
    pub fn native(&self, entry: Seq) -> io::Result<Option<Native>> {
        #[derive(Deserialize)]
        struct WithNative {
            native: Option<Native>,
        }
        let parsed = json::parse::<WithNative>(&self.line(entry)?);
        Ok(parsed.ok().and_then(|line| line.native))
    }

    /// The `data` of a custom entry.
    pub fn data<T: DeserializeOwned>(&self, entry: Seq) -> io::Result<T> {
        #[derive(Deserialize)]
        struct WithData<T> {
            data: T,
        }
        Ok(self.parse::<WithData<T>>(entry)?.data)
    }
}

//! One pass over a transcript of OpenClaw's, which finds its messages and their order.

use std::{borrow::Cow, collections::HashMap, io};

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{
    core::{
        Role,
        text::short_hash,
        time::{self, Millis},
    },
    transcript::{Body, Lines, Span},
};

pub struct MessageLine {
    pub number: u32,
    pub span: Span,
    pub time: Millis,
    /// None for tool results and the like.
    pub role: Option<Role>,
}

/// A stretch of a conversation between resets.
#[derive(Default)]
pub struct ResetPart {
    /// Indices into the transcript's messages.
    pub messages: Vec<u32>,
    /// The time of the reset event that ended it.
    pub ended: Option<Millis>,
}

pub struct OpenclawTranscript {
    /// Every message, side branches included, in the order of the file.
    pub messages: Vec<MessageLine>,
    /// The conversation, cut at each reset event. There is at least one.
    pub parts: Vec<ResetPart>,
    /// What a plugin or the runtime gave the model beside the messages, in the order of the file.
    pub asides: Vec<Span>,
    pub damaged_lines: usize,
}

impl OpenclawTranscript {
    pub fn read(body: &Body) -> io::Result<Self> {
        let mut lines = Lines::new(body.reader()?);
        let (mut tree, mut messages, mut damaged_lines) = (Tree::default(), Vec::new(), 0);
        let mut asides = Vec::new();
        while let Some(line) = lines.next()? {
            let text = line.text().unwrap_or_default();
            let Some(entry) = LineHead::parse(&text) else {
                damaged_lines += 1;
                continue;
            };
            let message = entry.message.as_ref().map(|message| {
                messages.push(MessageLine {
                    number: line.number,
                    span: line.span,
                    time: entry.time().unwrap_or(0),
                    role: message.role.parse().ok(),
                });
                messages.len() as u32 - 1
            });
            asides.extend((entry.kind == "custom_message").then_some(line.span));
            tree.add(&entry, message);
        }
        if tree.nodes.is_empty() {
            let why = if damaged_lines == 0 {
                "it is empty"
            } else {
                "it is not a transcript"
            };
            return Err(io::Error::other(why));
        }
        Ok(Self {
            messages,
            parts: tree.parts(),
            asides,
            damaged_lines,
        })
    }
}

/// A line, without its content.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LineHead<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    id: Option<&'a RawValue>,
    #[serde(default, borrow, deserialize_with = "named_parent")]
    parent_id: Parent<'a>,
    target_id: Option<&'a RawValue>,
    timestamp: Option<&'a RawValue>,
    message: Option<MessageHead<'a>>,
}

#[derive(Deserialize)]
struct MessageHead<'a> {
    #[serde(borrow)]
    role: Cow<'a, str>,
    timestamp: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Default)]
enum Parent<'a> {
    /// The line is from before entries had parents.
    #[default]
    Unstated,
    Null,
    Id(&'a RawValue),
}

impl<'a> From<Option<&'a RawValue>> for Parent<'a> {
    fn from(id: Option<&'a RawValue>) -> Self {
        id.map_or(Self::Null, Self::Id)
    }
}

fn named_parent<'de: 'a, 'a, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Parent<'a>, D::Error> {
    Option::<&RawValue>::deserialize(deserializer).map(Parent::from)
}

impl<'a> LineHead<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut entry: Self = serde_json::from_str(text)
            .ok()
            .filter(|_| text.starts_with('{'))?;
        match &*entry.kind {
            "" if entry.message.is_none() => return None,
            "" | "message" => {}
            _ => entry.message = None,
        }
        Some(entry)
    }

    fn time(&self) -> Option<Millis> {
        let read = |raw: Option<&RawValue>| match serde_json::from_str(raw?.get()) {
            Ok(iso) => time::parse_iso(iso),
            Err(_) => raw?.get().parse().ok(),
        };
        read(self.timestamp).or_else(|| read(self.message.as_ref()?.timestamp))
    }
}

/// A parent is only looked for among earlier lines, so there can be no cycle.
#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    by_id: HashMap<u64, u32>,
}

struct Node {
    parent: Option<u32>,
    message: Option<u32>,
    is_reset: bool,
    reset_at: Option<Millis>,
}

impl Tree {
    fn add(&mut self, entry: &LineHead, message: Option<u32>) {
        let hash = |id: &RawValue| short_hash(id.get().as_bytes());
        let index = self.nodes.len() as u32;
        let previous = index.checked_sub(1);
        let is_reset = entry.kind == "reset";
        let named = if entry.kind == "leaf" {
            entry.target_id.into()
        } else {
            entry.parent_id
        };
        let parent = match named {
            Parent::Id(id) => self.by_id.get(&hash(id)).copied().or(previous),
            // What stood before a reset is the family's history, linked or not.
            Parent::Null if !is_reset => None,
            Parent::Null | Parent::Unstated => previous,
        };
        self.by_id.extend(entry.id.map(|id| (hash(id), index)));
        self.nodes.push(Node {
            parent,
            message,
            is_reset,
            reset_at: if is_reset { entry.time() } else { None },
        });
    }

    /// Follows the chain back from the last entry.
    fn parts(self) -> Vec<ResetPart> {
        let (mut parts, mut part) = (Vec::new(), ResetPart::default());
        for node in std::iter::successors(self.nodes.last(), |node| {
            self.nodes.get(node.parent? as usize)
        }) {
            part.messages.extend(node.message);
            if node.is_reset {
                parts.push(std::mem::take(&mut part));
                part.ended = node.reset_at;
            }
        }
        parts.push(part);
        parts.iter_mut().for_each(|part| part.messages.reverse());
        parts.reverse();
        parts
    }
}

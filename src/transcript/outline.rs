//! One pass over a transcript of either store, which finds its messages and their order but keeps no content.

use std::{collections::HashMap, io};

use serde_json::{Value, json, value::RawValue};

use super::{
    Body, Header, RevisionKind, Span,
    entry::{self, Head},
    lines::{Line, Lines},
};
use crate::model::{Message, MessageId, Role, text::short_hash, text_block, time::Millis};

/// Where one message stands.
#[derive(Clone, Debug)]
pub struct Slot {
    /// The number of the first line that held it, which no later write changes.
    pub line: u32,
    pub span: Span,
    pub revision: Option<Span>,
    pub time: Millis,
    /// None for tool results and the like.
    pub role: Option<Role>,
    pub id: Option<MessageId>,
    pub adopted: bool,
    pub edited: bool,
    pub deleted: bool,
    /// Its revision's content is what it says now.
    superseded: bool,
}

impl Slot {
    /// The line that has its current content.
    pub fn content_span(&self) -> Span {
        self.revision
            .filter(|_| self.superseded || self.adopted)
            .unwrap_or(self.span)
    }

    /// The message as results give it.
    pub fn read(&self, body: &Body) -> io::Result<Value> {
        let line = body.line(self.span)?;
        if let Some(revision) = self.revision {
            let mut message: Message = entry::message_of(&line)?;
            entry::revision_of(&body.line(revision)?)?.apply(&mut message);
            return Ok(serde_json::to_value(message)?);
        }
        let mut message: serde_json::Map<String, Value> = entry::message_of(&line)?;
        let content = message.entry("content").or_insert(Value::Null);
        *content = match content.take() {
            Value::String(text) => json!([text_block(&text)]),
            Value::Null => json!([]),
            blocks @ Value::Array(_) => blocks,
            block => json!([block]),
        };
        if !message.get("timestamp").is_some_and(Value::is_number) {
            message.insert("timestamp".into(), self.time.into());
        }
        Ok(message.into())
    }
}

#[derive(Default)]
pub struct Outline {
    /// The first line, if it is a session header.
    pub header: Value,
    /// Every message once, side branches included, in the order of the file.
    pub slots: Vec<Slot>,
    /// The conversation, as indices into `slots`, cut at each reset event. There is at least one part.
    pub parts: Vec<Vec<u32>>,
    unreadable_lines: usize,
}

impl Outline {
    /// All messages for a reader: ours in the thread's order, and OpenClaw's as written, side branches included.
    pub fn everything(&self) -> Vec<&Slot> {
        match &self.parts[..] {
            [order] if order.len() == self.slots.len() => order
                .iter()
                .map(|&index| &self.slots[index as usize])
                .collect(),
            _ => self.slots.iter().collect(),
        }
    }

    pub fn damage(&self) -> Option<String> {
        (self.unreadable_lines > 0).then(|| {
            format!(
                "skipped {} unreadable or half-written line(s)",
                self.unreadable_lines
            )
        })
    }

    pub fn read(body: &Body) -> io::Result<Self> {
        let mut lines = Lines::new(body.reader()?, 0);
        let mut outline = Self::default();
        let (mut ours, mut tree) = (Ours::default(), Tree::default());
        let (mut is_ours, mut readable) = (false, 0);
        while let Some(line) = lines.next()? {
            let Some(head) = Head::parse(line.bytes) else {
                outline.unreadable_lines += 1;
                // A damaged commit entry was still written whole.
                if line.terminated {
                    ours.close_group(&mut outline.slots);
                }
                continue;
            };
            readable += 1;
            if readable == 1 && head.kind == "session" {
                outline.header = serde_json::from_slice(line.bytes)?;
                if let Some(why) = Header::newer_format(&outline.header) {
                    return Err(io::Error::other(why));
                }
                is_ours = outline.header.get("threadmend").is_some();
            } else if is_ours {
                ours.add(&head, &line, &mut outline.slots);
            } else {
                tree.add(&head, &line, &mut outline.slots);
            }
        }
        if readable == 0 {
            return Err(io::Error::other(if outline.unreadable_lines == 0 {
                "it is empty"
            } else {
                "it is not a transcript"
            }));
        }
        outline.parts = if is_ours {
            vec![ours.order(&outline.slots)]
        } else {
            tree.chain()
        };
        Ok(outline)
    }
}

fn slot_of(head: &Head, line: &Line) -> Option<Slot> {
    let message = head.message.as_ref()?;
    Some(Slot {
        line: line.number,
        span: line.span,
        revision: None,
        time: head.time().unwrap_or(0),
        role: [Role::User, Role::Assistant]
            .into_iter()
            .find(|role| role.as_str() == message.role),
        id: None,
        adopted: false,
        edited: false,
        deleted: false,
        superseded: false,
    })
}

/// Folds our own format, in which a message may have an adopted line, a recorded one and revisions.
#[derive(Default)]
struct Ours {
    by_id: HashMap<MessageId, u32>,
    /// Recorded turns whose commit entry has not come yet.
    group: Vec<Slot>,
    recorded: Vec<u32>,
}

impl Ours {
    fn add(&mut self, head: &Head, line: &Line, slots: &mut Vec<Slot>) {
        let slot = slot_of(head, line).map(|slot| match head.origin() {
            Some(origin) => Slot {
                id: Some(origin.message_id),
                adopted: origin.adopted,
                edited: origin.edited,
                ..slot
            },
            None => slot,
        });
        let awaits_commit = slot
            .as_ref()
            .is_some_and(|slot| !slot.adopted && head.note().in_commit);
        self.group.extend(slot);
        if !awaits_commit {
            self.close_group(slots);
        }
        if let Some(revision) = head.revision()
            && let Some(&index) = self.by_id.get(&revision.message_id)
        {
            let slot = &mut slots[index as usize];
            (slot.revision, slot.deleted) =
                (Some(line.span), revision.kind == RevisionKind::Deleted);
            slot.superseded = revision.rewritten || slot.deleted;
            slot.edited |= revision.rewritten;
        }
    }

    fn close_group(&mut self, slots: &mut Vec<Slot>) {
        for slot in self.group.drain(..) {
            let next = slots.len() as u32;
            let index = slot
                .id
                .map_or(next, |id| *self.by_id.entry(id).or_insert(next));
            match slots.get_mut(index as usize) {
                Some(held) if held.adopted && !slot.adopted => {
                    (held.span, held.role, held.adopted) = (slot.span, slot.role, false);
                    held.edited &= held.superseded;
                    self.recorded.push(index);
                }
                Some(_) => {}
                None => {
                    self.recorded.extend((!slot.adopted).then_some(index));
                    slots.push(slot);
                }
            }
        }
    }

    /// Recorded turns keep their order, and each adopted message goes before the first with a later time.
    fn order(self, slots: &[Slot]) -> Vec<u32> {
        let place = |index: u32| (slots[index as usize].time, slots[index as usize].id);
        let mut adopted: Vec<u32> = (0..slots.len() as u32)
            .filter(|&index| slots[index as usize].adopted)
            .collect();
        adopted.sort_by_key(|&index| place(index));
        let mut adopted = adopted.into_iter().peekable();
        let mut order = Vec::with_capacity(slots.len());
        for turn in self.recorded {
            let (time, id) = place(turn);
            let precedes = |&index: &u32| {
                if id.is_some() {
                    place(index) < (time, id)
                } else {
                    place(index).0 <= time
                }
            };
            order.extend(std::iter::from_fn(|| adopted.next_if(precedes)));
            order.push(turn);
        }
        order.extend(adopted);
        order
    }
}

/// OpenClaw's entries form a tree. A parent is only looked for among earlier lines, so there can be no cycle.
#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    by_id: HashMap<u64, u32>,
}

struct Node {
    parent: Option<u32>,
    slot: Option<u32>,
    is_reset: bool,
}

impl Tree {
    fn add(&mut self, head: &Head, line: &Line, slots: &mut Vec<Slot>) {
        let hash = |id: &RawValue| short_hash(id.get().as_bytes());
        let index = self.nodes.len() as u32;
        let previous = index.checked_sub(1);
        let parent = match if head.kind == "leaf" {
            Some(head.target_id)
        } else {
            head.parent_id
        } {
            Some(Some(id)) => self.by_id.get(&hash(id)).copied().or(previous),
            // What stood before a reset is the family's history, linked or not.
            Some(None) if head.kind != "reset" => None,
            _ => previous,
        };
        self.by_id.extend(head.id.map(|id| (hash(id), index)));
        let slot = slot_of(head, line).map(|slot| {
            slots.push(slot);
            slots.len() as u32 - 1
        });
        self.nodes.push(Node {
            parent,
            slot,
            is_reset: head.kind == "reset",
        });
    }

    fn chain(self) -> Vec<Vec<u32>> {
        let (mut parts, mut part) = (Vec::new(), Vec::new());
        for node in std::iter::successors(self.nodes.last(), |node| {
            self.nodes.get(node.parent? as usize)
        }) {
            part.extend(node.slot);
            if node.is_reset {
                parts.push(std::mem::take(&mut part));
            }
        }
        parts.push(part);
        parts.iter_mut().for_each(|part| part.reverse());
        parts.reverse();
        parts
    }
}

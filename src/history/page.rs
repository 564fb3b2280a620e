//! One page of a session's history, or of its family's.

use std::collections::{HashMap, hash_map::Entry};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Library, Scope, StoreKind, family::Transcript};
use crate::{
    error::{Error, Result},
    model::{MessageId, SessionKey, ThreadRef, time::Millis},
    transcript::{Body, Outline, Slot},
};

/// One call reads at most this many transcripts.
pub const MAX_TRANSCRIPTS: usize = 32;

pub struct Paging {
    pub limit: usize,
    pub offset: usize,
    pub include_family: bool,
    pub before: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub session_key: String,
    pub session_id: String,
    pub store: StoreKind,
    pub agent_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<ThreadRef>,
    /// Oldest first.
    pub messages: Vec<Value>,
    /// Where resets fell among the messages.
    pub resets: Vec<Boundary>,
    pub has_more: bool,
    /// Pass it back to get the page before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Boundary {
    /// The number of this page's messages that came before the reset.
    pub index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Millis>,
}

/// A stretch between resets, named so that neither a reset nor a new message changes the name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct PartId {
    session_id: String,
    /// Which of that session's transcripts.
    nth: usize,
    /// Which stretch of that transcript; any larger number means its last.
    part: usize,
}

/// Pages within one window of transcripts keep that window, so that they agree on each message's first place.
#[derive(Serialize, Deserialize)]
struct Cursor {
    window_end: PartId,
    /// The part and line of the oldest message given so far.
    anchor: Option<(PartId, u32)>,
}

struct Part {
    id: PartId,
    transcript: usize,
    /// When a reset ended it.
    ended: Option<Millis>,
}

/// Up to [`MAX_TRANSCRIPTS`] parts, oldest first.
#[derive(Default)]
struct Window {
    transcripts: Vec<(Body, Outline)>,
    parts: Vec<Part>,
    /// The part before the first.
    previous: Option<PartId>,
}

struct Item<'a> {
    part: usize,
    first: (&'a Body, &'a Slot),
    /// A later transcript's copy, if that knows of a change.
    newest: Option<(&'a Body, &'a Slot)>,
}

impl Library {
    pub fn history(&self, key: &SessionKey, scope: &Scope, paging: &Paging) -> Result<History> {
        let foreign = || {
            Error::invalid(
                "before is not a value that chat.history gave for this session; start again without it",
            )
        };
        let decode = |text: &String| {
            serde_json::from_slice::<Cursor>(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
        };
        let cursor = paging
            .before
            .as_ref()
            .map(|text| decode(text).ok_or_else(foreign))
            .transpose()?;
        let family = self.family(key, scope)?;
        let mut transcripts = name_all(family.readable());
        if let Some(Cursor { window_end, .. }) = &cursor {
            let end = transcripts.iter().position(|(id, _)| {
                (&id.session_id, id.nth) == (&window_end.session_id, window_end.nth)
            });
            transcripts.truncate(end.ok_or_else(foreign)? + 1);
            if let Some((id, _)) = transcripts.last_mut() {
                id.part = window_end.part;
            }
        } else if !paging.include_family && family.active.is_none() {
            transcripts.clear();
        }
        if !paging.include_family {
            transcripts.drain(..transcripts.len().saturating_sub(1));
        }
        let window = self.window(
            transcripts,
            if paging.include_family {
                MAX_TRANSCRIPTS
            } else {
                1
            },
        );
        let items = window.items();

        let anchor = cursor.as_ref().and_then(|cursor| cursor.anchor.as_ref());
        let end = anchor
            .map_or(items.len(), |(part, line)| window.find(&items, part, *line))
            .saturating_sub(paging.offset);
        let start = end.saturating_sub(paging.limit);
        let before = match (items.get(start), window.parts.last()) {
            (Some(item), Some(last)) if start > 0 => Some(Cursor {
                window_end: last.id.clone(),
                anchor: Some((window.parts[item.part].id.clone(), item.first.1.line)),
            }),
            _ => window
                .previous
                .clone()
                .filter(|_| paging.include_family)
                .map(|window_end| Cursor {
                    window_end,
                    anchor: None,
                }),
        };
        // A reset is marked on the page that holds the last message before it.
        let last_part = items.get(end).map_or(
            window
                .parts
                .len()
                .saturating_sub(usize::from(cursor.is_none() || anchor.is_some())),
            |item| item.part,
        );
        let first_part = if start == 0 {
            0
        } else {
            items.get(start).map_or(last_part, |item| item.part)
        };
        let boundary = |part: usize| Boundary {
            index: items[start..end].partition_point(|item| item.part <= part),
            at: window.parts[part].ended,
        };
        Ok(History {
            resets: (first_part..last_part)
                .filter(|_| paging.include_family)
                .map(boundary)
                .collect(),
            messages: items[start..end]
                .iter()
                .filter_map(|item| self.or_skip(key, item.read()))
                .collect(),
            has_more: before.is_some(),
            before: before.map(|cursor| {
                URL_SAFE_NO_PAD.encode(serde_json::to_vec(&cursor).unwrap_or_default())
            }),
            session_key: family.key.clone(),
            session_id: family.session_id.clone(),
            store: family.agent.store,
            agent_id: family.agent.id.clone(),
            thread: family.thread.clone(),
        })
    }

    /// Reads back from the newest transcript until the window is full.
    fn window(&self, mut transcripts: Vec<(PartId, &Transcript)>, size: usize) -> Window {
        let mut window = Window::default();
        while window.parts.len() < size
            && let Some((id, transcript)) = transcripts.pop()
        {
            let Some((body, outline)) =
                self.or_skip(&transcript.location, self.outline(&transcript.location))
            else {
                continue;
            };
            let last = outline.parts.len() - 1;
            for part in (0..=id.part.min(last)).rev() {
                let id = PartId { part, ..id.clone() };
                if window.parts.len() == size {
                    window.previous = Some(id);
                    break;
                }
                let ended = transcript
                    .archival
                    .map(|archival| archival.at)
                    .filter(|_| part == last);
                window.parts.push(Part {
                    id,
                    transcript: window.transcripts.len(),
                    ended,
                });
            }
            window.transcripts.push((body, outline));
        }
        window.previous = window.previous.or_else(|| Some(transcripts.pop()?.0));
        window.parts.reverse();
        window
    }
}

fn name_all<'a>(
    transcripts: impl Iterator<Item = &'a Transcript>,
) -> Vec<(PartId, &'a Transcript)> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let name = |transcript: &'a Transcript| {
        let count = counts.entry(&transcript.session_id).or_default();
        *count += 1;
        (
            PartId {
                session_id: transcript.session_id.clone(),
                nth: *count,
                part: u32::MAX as usize,
            },
            transcript,
        )
    };
    transcripts.map(name).collect()
}

impl Window {
    /// The messages in order. A platform message stands once, at its first place.
    fn items(&self) -> Vec<Item<'_>> {
        let mut items: Vec<Item> = Vec::new();
        let mut places: HashMap<MessageId, usize> = HashMap::new();
        for (part, Part { id, transcript, .. }) in self.parts.iter().enumerate() {
            let (body, outline) = &self.transcripts[*transcript];
            for slot in outline.parts[id.part]
                .iter()
                .map(|&index| &outline.slots[index as usize])
            {
                match slot
                    .id
                    .filter(|_| self.parts.len() > 1)
                    .map(|id| places.entry(id))
                {
                    Some(Entry::Occupied(place)) => {
                        let item = &mut items[*place.get()];
                        if slot.edited
                            || slot.deleted
                            || item.newest.unwrap_or(item.first).1.deleted
                        {
                            item.newest = Some((body, slot));
                        }
                        continue;
                    }
                    Some(Entry::Vacant(place)) => _ = place.insert(items.len()),
                    None => {}
                }
                items.push(Item {
                    part,
                    first: (body, slot),
                    newest: None,
                });
            }
        }
        items
    }

    /// Where a message stands, or would if it is no longer part of the conversation.
    fn find(&self, items: &[Item], part: &PartId, line: u32) -> usize {
        let Some(part) = self.parts.iter().position(|known| known.id == *part) else {
            return 0;
        };
        let place = |item: &Item| (item.part, item.first.1.line);
        let exact = items.iter().position(|item| place(item) == (part, line));
        exact
            .or_else(|| items.iter().position(|item| place(item) > (part, line)))
            .unwrap_or(items.len())
    }
}

impl Item<'_> {
    fn read(&self) -> std::io::Result<Value> {
        let mut message = self.first.1.read(self.first.0)?;
        if let Some((body, slot)) = self.newest {
            message["content"] = slot.read(body)?["content"].take();
            if let Some(origin) = message["origin"].as_object_mut() {
                for (flag, is_set) in [("edited", slot.edited), ("deleted", slot.deleted)] {
                    if is_set {
                        origin.insert(flag.into(), true.into())
                    } else {
                        origin.shift_remove(flag)
                    };
                }
            }
        }
        Ok(message)
    }
}

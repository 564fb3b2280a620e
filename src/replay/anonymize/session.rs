//! Anonymizes a transcript so that it still fits its thread: places and times follow the new ids,
//! and hashes of the old text go.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Anonymizer;
use crate::{
    core::{Position, SortKey, ThreadRef, json::Json, merge::text_hash, text_of_values, time},
    platforms::Platform,
};

/// These fields hold a place in the platform's order, wherever they stand in our own fields.
const ORDER_FIELDS: [&str; 6] = [
    "order",
    "afterOrder",
    "seenThroughOrder",
    "omittedThrough",
    "from",
    "through",
];
/// These fields are removed. Either the first fetch fills them in again, or a replay needs none.
const DROPPED_FIELDS: [&str; 16] = [
    "bot",
    "answered",
    "mentions",
    "forwards",
    "asker",
    "source",
    "additions",
    "files",
    "quote",
    "editedAt",
    "fetchedAt",
    "receipts",
    "meta",
    "reason",
    "unread",
    "sighted",
];

/// The new position of each message, by its old place. It is empty where ids do not tell places,
/// and then nothing moves.
struct Moves(BTreeMap<SortKey, Position>);

impl Moves {
    /// A place that is no message's moves with the message before it.
    fn of(&self, old: SortKey) -> Option<Position> {
        self.0
            .range(..=old)
            .next_back()
            .map(|(_, &position)| position)
    }

    /// Moves the places in a line, and removes its [`DROPPED_FIELDS`].
    fn apply(&self, value: &mut Value) {
        let Value::Object(fields) = value else { return };
        fields.retain(|key, _| !DROPPED_FIELDS.contains(&key.as_str()));
        for (key, field) in fields.iter_mut().filter(|(key, _)| *key != "content") {
            match field
                .as_str()
                .and_then(|order| order.parse().ok())
                .filter(|_| ORDER_FIELDS.contains(&key.as_str()))
            {
                Some(_) if self.0.is_empty() => {}
                Some(old) => {
                    *field = self
                        .of(old)
                        .map_or(SortKey::START, |new| new.order)
                        .to_string()
                        .into()
                }
                None => self.apply(field),
            }
        }
    }
}

fn id_in(line: &Value) -> &str {
    line["message"]["origin"]
        .first(&["messageId"])
        .unwrap_or(line["data"].text("messageId"))
}

pub fn anonymize(
    lines: &mut [Value],
    anonymizer: &mut Anonymizer,
    platform: &dyn Platform,
    thread: &ThreadRef,
) {
    let position = |id: &str| platform.position_of(&platform.parse_id(id)?);
    let ids = lines.iter().flat_map(|line| {
        [
            id_in(line),
            line.text("after"),
            line["data"].text("seenThrough"),
            line["data"]["batch"]["trigger"].text("id"),
        ]
    });
    let moves = Moves(
        ids.filter_map(|id| Some((position(id)?.order, position(&anonymizer.replacer.id(id))?)))
            .collect(),
    );
    let mut latest = moves.0.values().next().map_or(0, |first| first.time);
    for line in lines {
        let Value::Object(fields) = line else {
            continue;
        };
        fields
            .retain(|key, _| !["native", "byteHash", "previousSessionId"].contains(&key.as_str()));
        replace_text(fields, anonymizer);
        moves.apply(line);
        let time = match platform.replay().id_is_time() {
            true => position(id_in(line)).map(|position| position.time),
            false => line["message"]["timestamp"].as_i64(),
        };
        latest = time.unwrap_or(latest);
        line["timestamp"] = time::iso(latest).into();
        if line["type"] == "session" {
            // The old id ends in a hash of the key.
            line["id"] = uuid::Uuid::new_v4().to_string().into();
        } else if let Some(Value::Object(meta)) = line.get_mut("threadmend") {
            meta.shift_remove("text");
        }
        if line["message"].is_object() {
            line["message"]["timestamp"] = latest.into();
            if line["threadmend"].is_object() {
                line["threadmend"]["text"] =
                    text_hash(&text_of_values(line["message"].list("content"))).into();
            }
        }
        for pointer in ["/thread", "/sessionKey", "/message/origin/thread"] {
            if let Some(name) = line.pointer_mut(pointer) {
                *name = thread.as_str().into();
            }
        }
    }
}

/// Anonymizes the fields that hold the platform's ids or anyone's words. Any other field is our
/// own.
fn replace_text(line: &mut Map<String, Value>, anonymizer: &mut Anonymizer) {
    const IN_DATA: [&str; 13] = [
        "text",
        "gone",
        "dismissed",
        "messageId",
        "author",
        "replyTo",
        "content",
        "carried",
        "omitted",
        "seen",
        "seenThrough",
        "outdated",
        "container",
    ];
    for (key, value) in line {
        match key.as_str() {
            "message" | "after" => anonymizer.replace(value, key),
            "data" => {
                let pointers = IN_DATA.iter().map(|key| format!("/{key}")).chain([
                    "/batch/trigger/id".into(),
                    "/batch/exclude".into(),
                    "/batch/after".into(),
                ]);
                for pointer in pointers {
                    if let Some(field) = value.pointer_mut(&pointer) {
                        anonymizer.replace(field, pointer.rsplit('/').next().unwrap_or_default());
                    }
                }
            }
            _ => {}
        }
    }
}

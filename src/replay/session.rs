//! The transcript that a recording may carry.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    core::{
        SortKey,
        entry::Header,
        json::{self, Json},
    },
    platforms::{Platform, recording::RawMessage},
    transcript::{Body, Lines, parse_header},
};

#[derive(Clone, Debug)]
pub struct RecordedSession {
    pub header: Header,
    /// The header's is the first.
    pub lines: Vec<Value>,
}

impl RecordedSession {
    pub fn of_lines(lines: Vec<Value>) -> Result<Self, String> {
        let first = lines.first().map(Value::to_string).unwrap_or_default();
        Ok(Self {
            header: parse_header(&first).map_err(|error| error.to_string())?,
            lines,
        })
    }

    /// It leaves out lines that are not JSON.
    pub fn read(body: &Body) -> std::io::Result<Self> {
        let (mut reader, mut lines) = (Lines::new(body.reader()?), Vec::new());
        while let Some(line) = reader.next()? {
            lines.extend(
                line.text()
                    .and_then(|text| json::parse::<Value>(&text).ok()),
            );
        }
        Self::of_lines(lines).map_err(std::io::Error::other)
    }

    pub fn to_jsonl(&self) -> String {
        self.lines.iter().map(|line| format!("{line}\n")).collect()
    }

    /// Drops what the session has learned and done since the first of these messages was posted.
    pub fn rewind_before(&mut self, platform: &dyn Platform, later: &[RawMessage]) {
        let ids: HashSet<&str> = later
            .iter()
            .filter_map(|message| Some(message.id.as_ref()?.as_str()))
            .collect();
        let order = later
            .first()
            .and_then(|first| first.order)
            .or_else(|| self.first_place_of(&ids))
            .unwrap_or(SortKey::END);
        // A message that was deleted since is in the session alone.
        let is_later = |id: &Value| {
            let Some(id) = id.as_str().and_then(|id| platform.parse_id(id)) else {
                return false;
            };
            let position = platform.position_of(&id);
            ids.contains(id.as_str()) || position.is_some_and(|position| position.order >= order)
        };

        let mut open_turns: Vec<Value> = Vec::new();
        for line in self.lines.split_off(1) {
            let data = &line["data"];
            if line["threadmend"].flag("inCommit") {
                open_turns.push(line);
            } else if line["customType"] == "threadmend.commit" {
                let named = data
                    .list("seen")
                    .iter()
                    .chain(data.list("carried"))
                    .chain([&data["seenThrough"], &data["batch"]["trigger"]["id"]]);
                let ids = named.chain(
                    open_turns
                        .iter()
                        .map(|turn| &turn["message"]["origin"]["messageId"]),
                );
                if ids.into_iter().any(is_later) {
                    // Whatever follows this commit happened later still.
                    break;
                }
                self.lines.append(&mut open_turns);
                self.lines.push(line);
            } else if !is_later(&line["message"]["origin"]["messageId"])
                && !is_later(&data["messageId"])
                && !reads_through(data, order)
            {
                self.lines.push(line);
            }
        }
    }

    /// The earliest place that the transcript gives to one of these messages.
    fn first_place_of(&self, ids: &HashSet<&str>) -> Option<SortKey> {
        let lines = self
            .lines
            .iter()
            .filter(|line| ids.contains(line["message"]["origin"].text("messageId")));
        lines
            .filter_map(|line| line["threadmend"].text("order").parse().ok())
            .min()
    }
}

/// Whether an entry says that a channel was read as far as this place.
fn reads_through(data: &Value, order: SortKey) -> bool {
    data["read"]
        .text("through")
        .parse::<SortKey>()
        .is_ok_and(|through| through >= order)
}

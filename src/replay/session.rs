//! The transcript that a recording may carry.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    core::{
        MessageId, SortKey,
        entry::Header,
        json::{self, Json},
    },
    platforms::{
        Platform,
        recording::RawMessage,
        version::{PastVersion, Versions},
    },
    transcript::{Body, Lines, parse_header},
};

#[derive(Clone, Debug)]
pub struct RecordedSession {
    pub header: Header,
    /// The first line is the header.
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

    /// Drops the edits and summaries that came after the turn for this trigger began. It gives the
    /// messages as they then stood.
    pub fn undo_edits_after(&mut self, trigger: &MessageId) -> Versions {
        let began = self.line_at_turn(trigger);
        let mut versions = Versions::new();
        for line in self.lines.iter().take(began + 1) {
            match version_in(line) {
                // An event or a read has called it deleted.
                Some((id, None)) => _ = versions.remove(&id),
                Some((id, Some(version))) => _ = versions.insert(id, version),
                None => {}
            }
        }
        let is_edit_or_summary = |line: &Value| match line.text("customType") {
            "threadmend.revision" => {
                line["data"]["kind"] != "deleted" && !line["threadmend"].flag("inCommit")
            }
            other => other == "threadmend.summary",
        };
        let later = self.lines.split_off((began + 1).min(self.lines.len()));
        self.lines
            .extend(later.into_iter().filter(|line| !is_edit_or_summary(line)));
        versions
    }

    /// Whether the transcript has a turn for this trigger. If it has none, the session may have
    /// read the trigger long after it was posted, as after a reset, and so have later text.
    pub fn has_turn_for(&self, trigger: &MessageId) -> bool {
        self.lines
            .iter()
            .any(|line| line["data"]["batch"]["trigger"]["id"] == trigger.as_str())
    }

    /// The index of the transcript's last line when the first turn for the trigger began.
    fn line_at_turn(&self, trigger: &MessageId) -> usize {
        let lines = || self.lines.iter().enumerate();
        let batches = self.lines.iter().map(|line| &line["data"]["batch"]);
        let mut of_trigger = batches.filter(|batch| batch["trigger"]["id"] == trigger.as_str());
        if let Some(at) = of_trigger.find_map(|batch| batch["at"].as_u64()) {
            let is_before = |(index, line): &(usize, &Value)| {
                line["seq"].as_u64().unwrap_or(*index as u64 + 1) <= at
            };
            return lines().rfind(is_before).map_or(0, |(index, _)| index);
        }
        // No batch says how far the transcript had got, so the turn is taken to have begun after
        // the read that found its trigger.
        let fetched_at = |line: &Value| line["threadmend"]["fetchedAt"].as_i64();
        let holds_it = |line: &&Value| line["message"]["origin"]["messageId"] == trigger.as_str();
        let found_at = self.lines.iter().find(holds_it).and_then(fetched_at);
        let is_later = |line: &Value| found_at.is_some() && fetched_at(line) > found_at;
        self.lines
            .iter()
            .position(is_later)
            .unwrap_or(self.lines.len())
            .saturating_sub(1)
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

        // A click or a command has no id of the platform's, but it has a place.
        let is_later_action = |line: &Value| {
            let placed = line["threadmend"].text("order").parse::<SortKey>();
            line["message"]["origin"]["action"].is_object()
                && placed.is_ok_and(|placed| placed >= order)
        };
        let actions = self.lines.iter().filter(|line| is_later_action(line));
        let actions: Vec<Value> = actions
            .map(|line| line["message"]["origin"]["messageId"].clone())
            .collect();
        let is_later = |id: &Value| is_later(id) || actions.contains(id);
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

/// The message that a line holds or revises, with nothing if it has no content there.
fn version_in(line: &Value) -> Option<(MessageId, Option<PastVersion>)> {
    let (id, content) = match line.text("customType") {
        "threadmend.revision" => (&line["data"]["messageId"], line["data"].list("content")),
        _ => (
            &line["message"]["origin"]["messageId"],
            line["message"].list("content"),
        ),
    };
    let texts: Vec<&str> = content
        .iter()
        .filter(|block| block["type"] == "text")
        .map(|block| block.text("text"))
        .collect();
    let meta = &line["threadmend"];
    let version = PastVersion {
        text: texts.join("\n\n"),
        mentions: serde_json::from_value(meta["mentions"].clone()).unwrap_or_default(),
        edited_at: meta["editedAt"].as_i64(),
    };
    Some((
        MessageId::new(id.as_str()?),
        (!content.is_empty()).then_some(version),
    ))
}

//! The messages around a line of a transcript.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Recall;
use crate::{
    error::{Error, Result},
    history::{HistoryMessage, Scope, StoreKind},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    pub path: String,
    pub agent_id: String,
    pub store: StoreKind,
    /// For one of our own transcripts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_key: Option<String>,
    /// The line of the message in the middle.
    pub line: u32,
    /// Each is a message with its `line`.
    pub messages: Vec<HistoryMessage>,
    /// How many messages come before these, and after them.
    pub earlier: usize,
    pub later: usize,
}

impl Recall {
    /// Only a path that a listing would give is read.
    pub fn show(
        &self,
        path: &str,
        line: u32,
        scope: &Scope,
        before: usize,
        after: usize,
    ) -> Result<Shown> {
        let source = self.library.source_at(path, scope)?;
        let contents = self.library.open(&source.location, source.agent.store)?;
        let mut all = contents.outline.everything();
        all.retain(|message| !(source.agent.hides_steps() && message.is_step));
        let nearest = all
            .iter()
            .enumerate()
            .filter(|(_, found)| found.line >= line)
            .min_by_key(|(_, found)| found.line);
        let (middle, found) = nearest.ok_or_else(|| {
            Error::not_found(format!("{path} has no message at or after line {line}"))
        })?;
        let (start, end) = (
            middle.saturating_sub(before),
            middle
                .saturating_add(after)
                .saturating_add(1)
                .min(all.len()),
        );
        let mut messages = Vec::new();
        for found in &all[start..end] {
            let mut message = contents
                .read(found)
                .map_err(|error| source.location.unreadable(error))?;
            if source.agent.hides_steps() {
                message.hide_steps();
            }
            message.other.insert("line".into(), found.line.into());
            messages.push(message);
        }
        Ok(Shown {
            path: source.location.to_string(),
            agent_id: source.agent.id.clone(),
            store: source.agent.store,
            session_key: contents
                .outline
                .header()
                .map(|header| header.session_key.to_string()),
            line: found.line,
            messages,
            earlier: start,
            later: all.len() - end,
        })
    }
}

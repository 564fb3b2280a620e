//! The messages around a line of a transcript.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Recall;
use crate::{
    core::text::quoted,
    error::{Error, Result},
    history::{HistoryMessage, Scope, StoreKind, TranscriptFile},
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
        let (sources, real) = (
            self.library.sources(scope)?,
            Path::new(path).canonicalize().ok(),
        );
        let is_alias = |source: &&TranscriptFile| {
            let has_name = |real: &Path| {
                real.file_name().and_then(|name| name.to_str()) == source.location.file_name()
            };
            real.as_deref().is_some_and(has_name)
                && Path::new(&source.location.to_string()).canonicalize().ok() == real
        };
        let source = sources
            .iter()
            .find(|source| source.location.to_string() == path)
            .or_else(|| sources.iter().find(is_alias));
        let source = source.ok_or_else(|| {
            Error::not_found(format!(
                "{} is no transcript; use a path from list or search",
                quoted(path)
            ))
        })?;
        let contents = self.library.open(&source.location, source.agent.store)?;
        let all = contents.everything();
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
                .map_err(|error| source.location.unreadable(&error))?;
            message.other.insert("line".into(), found.line.into());
            messages.push(message);
        }
        Ok(Shown {
            path: source.location.to_string(),
            agent_id: source.agent.id.clone(),
            store: source.agent.store,
            session_key: contents
                .header()
                .map(|header| header.session_key.to_string()),
            line: found.line,
            messages,
            earlier: start,
            later: all.len() - end,
        })
    }
}

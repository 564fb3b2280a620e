//! The messages around a line of a transcript.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Recall;
use crate::{
    error::{Error, Result},
    history::{Scope, Source, StoreKind},
    model::text::quoted,
};

#[derive(Serialize, JsonSchema)]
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
    pub messages: Vec<Value>,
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
        let is_alias = |source: &&Source| {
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
        let (body, outline) = self
            .library
            .outline(&source.location)
            .map_err(|error| Error::internal(format!("cannot read {path}: {error}")))?;
        let slots = outline.everything();
        let nearest = slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| slot.line >= line)
            .min_by_key(|(_, slot)| slot.line);
        let (middle, slot) = nearest.ok_or_else(|| {
            Error::not_found(format!("{path} has no message at or after line {line}"))
        })?;
        let (start, end) = (
            middle.saturating_sub(before),
            middle
                .saturating_add(after)
                .saturating_add(1)
                .min(slots.len()),
        );
        let messages = slots[start..end].iter().filter_map(|slot| {
            let mut message = slot.read(&body).ok()?;
            message["line"] = slot.line.into();
            Some(message)
        });
        Ok(Shown {
            path: source.location.to_string(),
            agent_id: source.agent.id.clone(),
            store: source.agent.store,
            session_key: outline.header["sessionKey"].as_str().map(str::to_owned),
            line: slot.line,
            messages: messages.collect(),
            earlier: start,
            later: slots.len() - end,
        })
    }
}

//! The calls that wait for a result, as `turn.begin` lists them.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{
    core::{
        batch::Batch,
        json::{self, Json},
        state::Call,
    },
    error::Result,
    prompt::MessageReader,
};

/// A tool call that an earlier turn committed without a result, as for an approval.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PendingCall {
    /// The id that its result must name.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments.
    pub input: Value,
}

pub fn pending_calls(reader: MessageReader, batch: &Batch) -> Result<Vec<PendingCall>> {
    let read = |call: &Call| {
        let content = reader.recorded_content(reader.state.at(call.block.turn))?;
        let block = content
            .get(call.block.position)
            .and_then(|block| json::parse(block.json()).ok());
        let block: Value = block.unwrap_or_default();
        Ok(PendingCall {
            id: call.id.clone(),
            name: block.text("name").to_owned(),
            input: block["input"].clone(),
        })
    };
    reader
        .state
        .pending_calls(batch)
        .into_iter()
        .map(read)
        .collect()
}

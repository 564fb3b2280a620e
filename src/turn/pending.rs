//! The calls that wait for a result, as `turn.begin` lists them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    core::{
        SessionKey,
        batch::Batch,
        json::{self, Json},
        state::Call,
    },
    error::Result,
    platforms,
    prompt::MessageReader,
    transcript::{Session, Store},
};

/// A tool call that an earlier turn committed without a result, as for an approval.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PendingCall {
    /// The id that its result must name.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments.
    pub input: Value,
}

pub fn pending_calls(
    store: &Store,
    reader: MessageReader,
    batch: &Batch,
) -> Result<Vec<PendingCall>> {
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
    let mut pending = Vec::new();
    for call in reader.state.pending_calls(batch) {
        if !has_moved_to_thread(store, reader, call)? {
            pending.push(read(call)?);
        }
    }
    Ok(pending)
}

/// Once a thread has begun with the call's turn, the call is pending only there. Otherwise it could
/// be approved in both places, and run twice.
fn has_moved_to_thread(store: &Store, reader: MessageReader, call: &Call) -> Result<bool> {
    let trigger = call
        .trigger()
        .and_then(|trigger| reader.state.at(trigger).id.as_ref());
    let Some((header, trigger)) = reader.session.map(Session::header).zip(trigger) else {
        return Ok(false);
    };
    let is_default = header.session_key == SessionKey::default_for(&header.thread);
    let thread = platforms::thread_under(&header.thread, trigger);
    let Some(thread) = thread.filter(|thread| is_default && *thread != header.thread) else {
        return Ok(false);
    };
    let key = SessionKey::default_for(&thread);
    for file in store.catalog(|catalog| catalog.family(&key).to_vec())? {
        if store.open_file(&file)?.state().has_inherited() {
            return Ok(true);
        }
    }
    Ok(false)
}

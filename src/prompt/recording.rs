//! Turns in a model API's format, as a transcript records them.

use serde_json::Value;

use super::{
    formats::{self, Parsed},
    neutral::ModelTurn,
    parts::PartReader,
};
use crate::core::{batch::Format, commit::NewTurn, entry::Native};

/// Checks a message of the API, and converts it. The turn has no id yet. The error says what is
/// wrong and what to do.
pub fn parse_turn(format: Format, message: Value) -> Result<NewTurn, String> {
    let api = formats::api(format);
    let Parsed { role, content } = api.parse(&message)?;
    let turn = ModelTurn::new(role, PartReader::of_new_turn(role).read(&content));
    // Most turns come back exactly from their blocks, and so are not stored twice.
    let is_recoverable = api.render(&turn) == std::slice::from_ref(&message);
    Ok(NewTurn {
        role,
        content,
        native: (!is_recoverable).then_some(Native { format, message }),
        id: None,
    })
}

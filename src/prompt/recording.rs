//! Turns in a model API's format, as a transcript records them.

use serde_json::Value;

use super::{
    formats::{self, Parsed},
    neutral::{ModelTurn, Unpaired, check_pairs},
};
use crate::{
    core::{Content, ContentBlock, batch::Format, commit::NewTurn, entry::Native},
    error::{Error, Result},
};

/// Checks the messages of one commit, and converts them. The turns have no ids yet.
pub fn parse_turns(format: Format, messages: Vec<Value>) -> Result<Vec<NewTurn>> {
    let api = formats::api(format);
    let refuse = |index: usize, cause: String| Error::invalid(format!("turns[{index}]: {cause}"));
    let (mut turns, mut neutral) = (Vec::new(), Vec::new());
    for (index, message) in messages.into_iter().enumerate() {
        let Parsed { role, blocks } = api.parse(&message).map_err(|cause| refuse(index, cause))?;
        let blocks: Content = blocks.iter().map(ContentBlock::of).collect();
        let turn = ModelTurn::from_blocks(role, &blocks);
        // Most turns come back exactly from their blocks, and so are not stored twice.
        let is_recoverable = api.render(&turn) == std::slice::from_ref(&message);
        let native = (!is_recoverable).then_some(Native { format, message });
        turns.push(NewTurn {
            role,
            content: blocks,
            native,
            id: None,
        });
        neutral.push(turn);
    }
    check_pairs(&neutral).map_err(|Unpaired { index, cause }| refuse(index, cause))?;
    Ok(turns)
}

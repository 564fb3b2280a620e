//! A bot's turn: what it has not seen, and the commit that says it has.

mod batch_id;
mod begin;
mod block;
mod commit;

pub use begin::{BeginParams, Begun, begin};
pub use commit::{CommitParams, Committed, commit};

use crate::{
    error::{Error, Result},
    model::{MessageId, ThreadRef},
};

/// Refuses ids that cannot belong to the thread's platform.
pub fn check_ids(
    field: &str,
    thread: &ThreadRef,
    ids: impl IntoIterator<Item = MessageId>,
) -> Result<()> {
    let platform = thread.platform();
    match ids.into_iter().find(|id| id.platform() != platform) {
        Some(id) => Err(Error::invalid(format!(
            "{field}: {id} is not a {platform} message id; pass it exactly as {platform} gave it"
        ))),
        None => Ok(()),
    }
}

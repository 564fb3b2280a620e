//! The newest messages of one of our active sessions, which is what most calls ask for. They are
//! found in the state that the store keeps for turns, so the transcript's length does not matter.

use super::{
    HistoryMessage, HistoryPaging, Library,
    contents::{check_page_size, describe_damage},
    family::Family,
};
use crate::{
    core::{SessionKey, state::MessageState},
    error::{Error, Result},
    transcript::Session,
};

pub struct NewestMessages {
    /// Oldest first.
    pub messages: Vec<HistoryMessage>,
    /// The line of the first of them, if there are earlier messages.
    pub more_before: Option<u32>,
}

impl Library {
    /// None if the session has been reset since its family was looked up.
    pub(super) fn newest(
        &self,
        family: &Family,
        paging: &HistoryPaging,
    ) -> Result<Option<NewestMessages>> {
        let key: SessionKey = family.key.parse().map_err(Error::internal)?;
        let find = |session: Option<&Session>| {
            let Some(session) = session.filter(|open| open.header().id == family.session_id) else {
                return Ok(None);
            };
            if let Some(damage) = describe_damage(session.is_torn().into()) {
                self.warn(session.path().display(), damage);
            }
            let mut earlier = session.state().history().rev().skip(paging.offset);
            let mut page: Vec<MessageState> =
                earlier.by_ref().take(paging.limit).cloned().collect();
            page.reverse();
            let more_before = earlier.next().and(page.first()).map(|oldest| oldest.line);
            Ok(Some((session.excerpt(page), more_before)))
        };
        // The lines are read once the session is free again, so that no turn waits for them.
        let Some((page, more_before)) = self.store_of(&family.agent.id).read_now(&key, find)?
        else {
            return Ok(None);
        };
        check_page_size(page.bytes())?;
        Ok(Some(NewestMessages {
            messages: page.read()?.into_iter().map(HistoryMessage::from).collect(),
            more_before,
        }))
    }
}

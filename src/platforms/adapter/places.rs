//! The places that a session has given to messages, for a platform whose order only a listing
//! tells.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use crate::core::{MessageId, Reason, SortKey};

/// A message whose place a transcript holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacedMessage {
    pub id: MessageId,
    pub order: SortKey,
}

/// Where a session ends. Deleted messages count.
#[derive(Clone, Copy, Debug, Default)]
pub struct SessionEnd {
    /// Its last place of any kind.
    pub place: SortKey,
    /// The last message that a reading has stored.
    pub read: SortKey,
}

/// A place never changes once a transcript holds it, so an adapter must agree with these.
#[async_trait]
pub trait KnownPlaces: Send + Sync {
    /// One answer for each id.
    async fn of(&self, ids: Vec<MessageId>) -> Result<Vec<Option<SortKey>>, Reason>;

    /// The last message before this place that is not known to be deleted.
    async fn last_before(&self, order: SortKey) -> Result<Option<PlacedMessage>, Reason>;

    async fn newest(&self) -> Result<SessionEnd, Reason>;
}

/// A session's places. Without a session there are none.
#[derive(Clone, Default)]
pub struct Places(Option<Arc<dyn KnownPlaces>>);

impl Places {
    pub fn new(known: impl KnownPlaces + 'static) -> Self {
        Self(Some(Arc::new(known)))
    }

    pub fn are_of_a_session(&self) -> bool {
        self.0.is_some()
    }
}

#[async_trait]
impl KnownPlaces for Places {
    async fn of(&self, ids: Vec<MessageId>) -> Result<Vec<Option<SortKey>>, Reason> {
        match &self.0 {
            Some(known) => known.of(ids).await,
            None => Ok(vec![None; ids.len()]),
        }
    }

    async fn last_before(&self, order: SortKey) -> Result<Option<PlacedMessage>, Reason> {
        match &self.0 {
            Some(known) => known.last_before(order).await,
            None => Ok(None),
        }
    }

    async fn newest(&self) -> Result<SessionEnd, Reason> {
        match &self.0 {
            Some(known) => known.newest().await,
            None => Ok(SessionEnd::default()),
        }
    }
}

impl fmt::Debug for Places {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Places").finish_non_exhaustive()
    }
}

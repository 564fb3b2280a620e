//! Answers an adapter's questions about places from the session's transcript.

use std::sync::Arc;

use async_trait::async_trait;

use super::Syncer;
use crate::{
    core::{MessageId, Reason, ReasonCode, SessionKey, SortKey, ThreadRef, state::SessionState},
    platforms::{self, KnownPlaces, Ordering, PlacedMessage, Places, SessionEnd},
    transcript::{Session, Store},
};

pub fn is_ordered_by_listing(thread: &ThreadRef) -> bool {
    platforms::of(thread).is_some_and(|platform| platform.profile().ordering == Ordering::ByListing)
}

impl Syncer {
    /// The session's places, for its adapter. They are empty on a platform whose ids tell the
    /// order.
    pub(super) fn places(&self, thread: &ThreadRef, key: &SessionKey) -> Places {
        if !is_ordered_by_listing(thread) {
            return Places::default();
        }
        Places::new(SessionPlaces {
            store: self.store.clone(),
            key: key.clone(),
        })
    }
}

struct SessionPlaces {
    store: Arc<Store>,
    key: SessionKey,
}

impl SessionPlaces {
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&SessionState) -> T + Send + 'static,
    ) -> Result<T, Reason> {
        let look = |session: Option<&Session>| Ok(question(Session::state_or_empty(session)));
        let answer = self.store.read(&self.key, look).await;
        answer.map_err(|error| Reason::new(ReasonCode::Unreadable, error.to_string()))
    }
}

#[async_trait]
impl KnownPlaces for SessionPlaces {
    async fn of(&self, ids: Vec<MessageId>) -> Result<Vec<Option<SortKey>>, Reason> {
        self.ask(move |state| ids.iter().map(|id| state.order_of(id)).collect())
            .await
    }

    async fn newest(&self) -> Result<SessionEnd, Reason> {
        self.ask(|state| {
            let read = state
                .between(SortKey::START, SortKey::END)
                .rfind(|message| message.is_sighted);
            SessionEnd {
                place: state
                    .last(|message| message.action.is_none())
                    .map_or(SortKey::START, |message| message.order),
                read: read.map_or(SortKey::START, |message| message.order),
            }
        })
        .await
    }

    async fn last_before(&self, order: SortKey) -> Result<Option<PlacedMessage>, Reason> {
        self.ask(move |state| {
            let message = state.last_placed_before(order)?;
            Some(PlacedMessage {
                id: message.id.clone()?,
                order: message.order,
            })
        })
        .await
    }
}

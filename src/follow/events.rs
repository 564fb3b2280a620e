//! Live events. An event only says which thread to fetch, so a lost, repeated or forged one costs
//! requests at most.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Followers,
    follower::{Follower, background_request},
};
use crate::{
    clock,
    core::{SessionKey, ThreadRef},
    error::Result,
    http::Priority,
    platforms::{Hint, News, Source},
    sync::{Cause, Request},
    transcript::SessionFile,
};

impl Followers {
    /// Gives whether the event is about a followed thread. Without a daemon, that thread is synced
    /// before this returns.
    pub async fn push(&self, source: &Arc<dyn Source>, event: &Value) -> Result<bool> {
        if let Some(reason) = source.revocation(event) {
            source.transport().revoke(reason).await;
            return Ok(true);
        }
        let follower = &self.of(source);
        let mut is_accepted = false;
        for hint in source.hints(event) {
            is_accepted |= self.take_hint(follower, hint).await?;
        }
        Ok(is_accepted)
    }

    async fn take_hint(
        &self,
        follower: &Arc<Follower>,
        Hint {
            thread,
            discoverable,
            news,
        }: Hint,
    ) -> Result<bool> {
        follower.schedule.lock().note_event(clock::steady());
        let named = thread.clone();
        let sessions: Vec<Arc<SessionFile>> = self
            .parts
            .store
            .look(move |catalog| catalog.active_on(&named).cloned().collect())
            .await?;
        let is_new = sessions.is_empty()
            && discoverable
            && !follower
                .undiscovered(vec![thread.clone()])
                .await?
                .is_empty();
        if sessions.is_empty() && !is_new {
            return Ok(false);
        }
        match news {
            News::None => return Ok(true),
            News::Posted => {}
            News::Revised(order) => {
                for file in &sessions {
                    self.syncer.note_change(&file.header.id, order).await?;
                }
            }
        }
        let keys: Vec<SessionKey> = sessions
            .iter()
            .map(|file| file.header.session_key.clone())
            .collect();
        if self.syncer.is_daemon() {
            enqueue(follower, thread, &keys).await?;
        } else {
            sync_now(follower, &thread, &keys).await;
        }
        Ok(true)
    }
}

/// With no keys, the thread gets its first session.
async fn enqueue(follower: &Arc<Follower>, thread: ThreadRef, keys: &[SessionKey]) -> Result<()> {
    follower.observe_threads(vec![thread.clone()]).await?;
    let (mut schedule, now) = (follower.schedule.lock(), clock::steady());
    for key in keys {
        schedule.hint(key, now);
    }
    if keys.is_empty() {
        let lane = follower.source.watch(&thread, None).lane;
        schedule.discover(thread, lane, None, now);
    }
    follower.wake.notify_one();
    Ok(())
}

async fn sync_now(follower: &Follower, thread: &ThreadRef, keys: &[SessionKey]) {
    let request = |key| Request {
        priority: Priority::Waiting,
        ..background_request(thread, key)
    };
    let mut requests: Vec<Request> = keys.iter().map(request).collect();
    if requests.is_empty() {
        requests.push(Request {
            cause: Cause::Discovered,
            priority: Priority::Waiting,
            ..background_request(thread, &SessionKey::default_for(thread))
        });
    }
    // A failure is logged, and shows in `threads.list`.
    futures::future::join_all(requests.into_iter().map(|request| follower.sync(request))).await;
}

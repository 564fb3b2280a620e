//! Live events. While reads work, an event only says which thread to fetch. What it says is kept for
//! a turn that cannot read.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    Followers,
    follower::{Follower, background_request},
};
use crate::{
    clock,
    core::{SessionKey, ThreadRef, state::author_hash},
    error::{Error, Result},
    http::{Context, Priority},
    platforms::{Hint, News, Source},
    sync::{Cause, SyncRequest},
    transcript::{Session, SessionFile},
};

/// For finding an event's thread, where that takes a request.
const TIME_TO_TRACE: Duration = Duration::from_secs(5);

impl Followers {
    /// Gives whether the event is about a followed thread. Without a daemon, that thread is synced
    /// before this returns.
    pub async fn push(&self, source: &Arc<dyn Source>, event: &Value) -> Result<bool> {
        if let Some(reason) = source.revocation(event) {
            source.transport().revoke(reason).await;
            return Ok(true);
        }
        self.syncer.unconfirmed.note(source.announcements(event));
        let follower = &self.of(source);
        let mut is_accepted = false;
        let cx = Context::new(Priority::Waiting, TIME_TO_TRACE);
        let untraced = |reason| {
            Error::internal(format!(
                "cannot tell which thread the event is about: {reason}"
            ))
        };
        for hint in cx.bound(source.hints(event, &cx)).await.map_err(untraced)? {
            let posted = event.as_object().filter(|_| hint.news == News::Posted);
            if let Some(post) = posted.and_then(|event| source.read_event(&hint.thread, event)) {
                let author = author_hash(post.sender.id());
                self.syncer.heard.note(&hint.thread, &post.id, Some(author));
            }
            is_accepted |= self.take_hint(follower, hint).await?;
        }
        Ok(is_accepted)
    }

    /// Reads again the messages that the event names and that some thread has in its lead-in. It
    /// gives whether there are any.
    async fn reread_lead_ins(&self, channel: &ThreadRef, news: &News) -> Result<bool> {
        let ids = self.syncer.lead_ins_named(channel, news).await?;
        if ids.is_empty() {
            return Ok(false);
        }
        let (syncer, channel) = (self.syncer.clone(), channel.clone());
        let reread = async move {
            if let Err(error) = syncer.reread_lead_ins(channel, ids).await {
                tracing::warn!("a lead-in may be out of date until the next audit: {error}");
            }
        };
        if self.syncer.is_daemon() {
            tokio::spawn(reread);
        } else {
            reread.await;
        }
        Ok(true)
    }

    /// Gives whether the hint is about a followed thread or a lead-in.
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
        let is_a_lead_in = self.reread_lead_ins(&thread, &news).await?;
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
            return Ok(is_a_lead_in);
        }
        match news {
            News::None => return Ok(true),
            News::Posted => {}
            News::Revised(orders) => {
                for file in &sessions {
                    for &order in &orders {
                        self.syncer.note_change(&file.header.id, order).await?;
                    }
                }
            }
            News::RevisedById(id) => {
                for file in &sessions {
                    let id = id.clone();
                    let place = move |session: Option<&Session>| {
                        Ok(Session::state_or_empty(session).order_of(&id))
                    };
                    // A message that the session does not have needs no more than a catch-up.
                    if let Some(order) = self
                        .parts
                        .store
                        .read(&file.header.session_key, place)
                        .await?
                    {
                        self.syncer.note_change(&file.header.id, order).await?;
                    }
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
    let request = |key| SyncRequest {
        priority: Priority::Waiting,
        ..background_request(thread, key)
    };
    let mut requests: Vec<SyncRequest> = keys.iter().map(request).collect();
    if requests.is_empty() {
        requests.push(SyncRequest {
            cause: Cause::Discovered,
            priority: Priority::Waiting,
            ..background_request(thread, &SessionKey::default_for(thread))
        });
    }
    // A failure is logged, and shows in `threads.list`.
    futures::future::join_all(requests.into_iter().map(|request| follower.sync(request))).await;
}

//! Channels' names and links for the web page. They are looked up as pages need them.

use std::{collections::HashMap, num::NonZeroUsize, sync::Arc, time::Duration};

use futures::StreamExt;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    accounts::Accounts,
    core::ThreadRef,
    http::{Context, Priority},
    platforms::Label,
};

const MOST_KEPT: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const KEPT_FOR: Duration = Duration::from_hours(6);
const RETRY_AFTER: Duration = Duration::from_mins(5);

const LOOKUP_TIME: Duration = Duration::from_secs(60);
const LOOKUPS_AT_ONCE: usize = 2;

struct CachedLabel {
    label: Label,
    good_until: Instant,
}

pub struct Labels(Mutex<LruCache<ThreadRef, CachedLabel>>);

impl Default for Labels {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MOST_KEPT)))
    }
}

impl Labels {
    /// The threads' labels. A lookup that takes longer than `wait` goes on, and its result serves
    /// the next call.
    pub async fn of(
        self: &Arc<Self>,
        accounts: &Arc<Accounts>,
        threads: Vec<ThreadRef>,
        wait: Duration,
    ) -> HashMap<ThreadRef, Label> {
        let due: Vec<ThreadRef> = threads
            .iter()
            .filter(|thread| self.claim(thread))
            .cloned()
            .collect();
        if !due.is_empty() {
            let lookups = tokio::spawn(self.clone().look_up(accounts.clone(), due));
            tokio::time::timeout(wait, lookups).await.ok();
        }
        let mut known = self.0.lock();
        let label = |thread: ThreadRef| {
            let label = known.get(&thread)?.label.clone();
            Some((thread, label))
        };
        threads.into_iter().filter_map(label).collect()
    }

    /// Whether the caller should look it up. No one else will for a while.
    fn claim(&self, thread: &ThreadRef) -> bool {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let known = all.get_or_insert_mut(thread.clone(), || CachedLabel {
            label: Label::default(),
            good_until: now,
        });
        let is_due = known.good_until <= now;
        if is_due {
            known.good_until = now + RETRY_AFTER;
        }
        is_due
    }

    async fn look_up(self: Arc<Self>, accounts: Arc<Accounts>, threads: Vec<ThreadRef>) {
        let cx = Context::new(Priority::Background, LOOKUP_TIME);
        let (labels, accounts, cx) = (&self, &accounts, &cx);
        let one = |thread: ThreadRef| async move {
            let Some(source) = accounts
                .of(&thread)
                .ok()
                .filter(|source| source.transport().halt().is_none())
            else {
                return;
            };
            match cx.bound(source.label(&thread, cx)).await {
                Ok(label) => {
                    let good_until = Instant::now()
                        + if label.name.is_some() {
                            KEPT_FOR
                        } else {
                            RETRY_AFTER
                        };
                    labels
                        .0
                        .lock()
                        .put(thread, CachedLabel { label, good_until });
                }
                Err(reason) => {
                    tracing::debug!(%thread, "the page shows an id for a name: {reason}")
                }
            }
        };
        futures::stream::iter(threads)
            .for_each_concurrent(LOOKUPS_AT_ONCE, one)
            .await;
    }
}

//! Live events. An event only says which thread to fetch, so a lost, repeated or forged one costs requests at most.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Follower, Followers,
    queue::{Job, Rank},
};
use crate::{
    channels::{Hint, News},
    error::Result,
    model::Platform,
    transcript::SessionFile,
};

impl Followers {
    /// Gives whether the event is about a followed thread. Without a daemon, that thread is synced before this returns.
    pub async fn push(&self, platform: Platform, account: &str, event: &Value) -> Result<bool> {
        let channel = self.backfill.channels.named(platform, account)?;
        let mut accepted = false;
        for follower in self
            .accounts
            .iter()
            .filter(|follower| Arc::ptr_eq(&follower.channel, channel))
        {
            for hint in channel.hints(event) {
                let jobs = follower.jobs_for(&hint).await?;
                accepted |= !jobs.is_empty();
                if hint.news == News::None {
                    continue;
                } else if self.backfill.is_resident() {
                    follower.enqueue(jobs);
                } else {
                    futures::future::join_all(jobs.iter().map(|job| follower.sync(job))).await;
                }
            }
        }
        Ok(accepted)
    }
}

impl Follower {
    async fn jobs_for(&self, hint: &Hint) -> Result<Vec<Job>> {
        let thread = hint.thread.clone();
        let sessions: Vec<Arc<SessionFile>> = self
            .backfill
            .store
            .look(move |catalog| catalog.active_on(&thread).cloned().collect())
            .await?;
        let full = hint.news == News::Revised;
        // An event is activity, so it also wakes a session that had gone quiet.
        let mut jobs: Vec<Job> = sessions
            .iter()
            .map(|file| Job {
                full,
                ..Job::for_session(&file.header, Rank::Hinted)
            })
            .collect();
        if jobs.is_empty() && hint.discoverable {
            jobs.extend(
                self.undiscovered(vec![hint.thread.clone()])
                    .await?
                    .into_iter()
                    .map(|thread| Job::discovery(thread, Rank::Hinted)),
            );
        }
        Ok(jobs)
    }
}

//! The verdict on each message of a thread, without storing anything.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Backfill,
    admit::Rules,
    merge::{Fetch, FileState, merge},
    read_whole,
};
use crate::{
    channels::{Call, Post, Priority},
    error::Result,
    model::{
        Author, MessageId, Reason, SessionKey, Status, ThreadRef, Verdict,
        text::{one_line, prefix, shortened},
        time::Millis,
    },
};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explained {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub messages: Vec<Explanation>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub message_id: MessageId,
    pub timestamp: Millis,
    pub author: Author,
    pub verdict: Verdict,
    pub why: String,
    /// The start of its text.
    pub preview: String,
}

impl Backfill {
    pub async fn explain(
        &self,
        thread: ThreadRef,
        key: Option<SessionKey>,
        wait: Duration,
    ) -> Result<Explained> {
        let channel = self.channels.of(&thread)?;
        let whole = read_whole(
            &**channel,
            thread,
            &Call::new(Priority::Waiting, wait.min(super::LONGEST_WAIT)),
        )
        .await;
        let (thread, config) = (whole.thread, self.config.clone());
        let session_key = key.unwrap_or_else(|| SessionKey::default_for(&thread));
        let status = Status::of(whole.reason.as_ref(), !whole.pages.is_empty());
        let judge = move |locked: &mut crate::transcript::Locked| {
            let mut posts: Vec<Post> = whole
                .pages
                .into_iter()
                .flat_map(|page| page.posts)
                .collect();
            posts.sort_by_key(|post| post.id);
            let after = locked
                .session_on(&thread)?
                .and_then(|session| session.header().after);
            let rules = Rules {
                admission: &config.admission,
                thread: &thread,
                after,
            };
            let fetch = Fetch {
                at: 0,
                lines_before: 0,
                full: false,
            };
            let verdicts =
                merge(rules, locked.ledger(), &posts, fetch, |_| FileState::Wanted).verdicts;
            let explain = |(post, verdict): (&Post, Verdict)| {
                let author = rules.author(&post.sender);
                let preview = shortened(&one_line(prefix(&post.text, 400)), 80);
                Explanation {
                    message_id: post.id,
                    timestamp: post.time,
                    why: rules.why(verdict, post, &author),
                    author,
                    verdict,
                    preview,
                }
            };
            let messages = posts.iter().zip(verdicts).map(explain).collect();
            Ok((thread, messages))
        };
        let (thread, messages) = self.store.with(&session_key, judge).await?;
        Ok(Explained {
            thread,
            session_key,
            status,
            reason: whole.reason,
            messages,
        })
    }
}

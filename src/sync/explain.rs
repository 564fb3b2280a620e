//! The verdict on each message of a thread, without storing anything.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    LONGEST_WAIT, Syncer,
    whole::{FULL_WALK, Whole, read_whole},
};
use crate::{
    core::{
        Author, MessageId, Post, Reason, SessionKey, Status, ThreadRef, Verdict,
        admit::{Rules, why},
        channel_walk::ChannelWalk,
        merge::{FetchStart, FileState, Merger},
        text::{one_line, prefix, shortened},
        time::Millis,
    },
    error::Result,
    http::{Context, Priority},
    transcript::Session,
};

const PREVIEW_CHARS: usize = 80;
const START_CHARS: usize = 1000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explained {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub messages: Vec<Explanation>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub message_id: MessageId,
    pub timestamp: Millis,
    pub author: Author,
    pub verdict: Verdict,
    pub why: String,
    /// The start of its text.
    pub preview: String,
    /// More of it, so that a page can take the markup out before it cuts.
    #[serde(skip)]
    pub start: String,
}

impl Syncer {
    /// Reads a whole thread, or of a channel what a full walk of this session would.
    pub async fn read_whole(
        &self,
        thread: ThreadRef,
        key: Option<&SessionKey>,
        cx: &Context,
    ) -> Result<Whole> {
        let source = self.accounts.of(&thread)?;
        let key = key
            .cloned()
            .unwrap_or_else(|| SessionKey::default_for(&thread));
        let allowance = self.settings.get().sync.allowance();
        let begin = move |session: Option<&Session>| {
            Ok(ChannelWalk::new(
                FULL_WALK,
                FetchStart::default(),
                Session::state_or_empty(session),
                allowance,
            ))
        };
        let channel_walk = self.store.read(&key, begin).await?;
        let places = self.places(&thread, &key);
        Ok(read_whole(&*source, thread, channel_walk, places, cx).await)
    }

    pub async fn explain(
        &self,
        thread: ThreadRef,
        key: Option<SessionKey>,
        wait: Duration,
    ) -> Result<Explained> {
        let cx = Context::new(Priority::Waiting, wait.min(LONGEST_WAIT));
        let whole = self.read_whole(thread, key.as_ref(), &cx).await?;
        let status = Status::of(whole.reason.as_ref(), whole.pages > 0);
        let Whole {
            thread,
            posts,
            reason,
            ..
        } = whole;
        let session_key = key.unwrap_or_else(|| SessionKey::default_for(&thread));

        let (config, judged_thread) = (self.settings.get(), thread.clone());
        let eraser = self.eraser.clone();
        let judge = move |session: Option<&Session>| {
            let state = Session::state_or_empty(Session::on(session, &judged_thread)?);
            let rules = Rules {
                admission: &config.admission,
                erasures: &eraser.erasures()?,
                thread: &judged_thread,
                after: state.after(),
                own_posts: state.own_posts(),
            };
            let merger = Merger {
                rules,
                state,
                start: FetchStart::default(),
                file_state: &|_| FileState::Wanted,
            };
            Ok(posts.iter().map(|post| explain(&merger, post)).collect())
        };
        let messages = self.store.read(&session_key, judge).await?;
        Ok(Explained {
            thread,
            session_key,
            status,
            reason,
            messages,
        })
    }
}

fn explain(merger: &Merger, post: &Post) -> Explanation {
    let author = merger.rules.author(&post.sender);
    let verdict = merger.verdict(post, &author);
    let admitted = merger.admitted(post);
    let (author, text) =
        match merger
            .rules
            .erasures
            .covers(merger.rules.thread, &author.id, post.time)
            || verdict == Verdict::Erased
        {
            true => (
                Author {
                    name: String::new(),
                    ..author
                },
                "",
            ),
            false => (author, admitted.text.as_str()),
        };
    Explanation {
        message_id: post.id.clone(),
        timestamp: post.time,
        why: why(verdict, post, &author),
        author,
        verdict,
        preview: shortened(&one_line(prefix(text, PREVIEW_CHARS * 5)), PREVIEW_CHARS),
        start: prefix(text, START_CHARS).to_owned(),
    }
}

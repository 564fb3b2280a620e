//! Followed threads, missed mentions, and a thread's verdicts.

use axum::extract::{Query, State};
use maud::html;
use serde::Deserialize;

use super::layout::{Page, empty, given, href, moment, pager, status};
use crate::{
    api::threads::{ExplainParams, MissedParams, ThreadsParams},
    core::{SessionKey, ThreadRef, Verdict, text::shortened},
    follow::MissedMentions,
    server::App,
};

const PAGE: usize = 50;
const VERDICTS: usize = 1000;
const EXPLAIN_DEADLINE_MS: u64 = 30_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    thread: String,
    key: String,
    offset: usize,
}

fn session_href(key: &SessionKey) -> String {
    href("/session", &[("key", key.as_str())])
}

fn explain_href(thread: &ThreadRef, key: &SessionKey) -> String {
    href(
        "/thread",
        &[("thread", &thread.to_string()), ("key", key.as_str())],
    )
}

pub async fn threads(State(app): State<App>, Query(wanted): Query<Wanted>) -> Result<Page, Page> {
    let listed = app
        .threadmend
        .threads(ThreadsParams {
            limit: Some(PAGE),
            offset: Some(wanted.offset),
            account: None,
        })
        .await?;
    let stored = MissedParams {
        reread: Some(false),
        ..MissedParams::default()
    };
    let MissedMentions {
        missed, unchecked, ..
    } = app.threadmend.missed(stored).await?;
    let body = html! {
        h1 { "Threads" }
        form.filters action="/thread" {
            label.wide { "Explain any thread" input name="thread" placeholder="A link to a message, or a thread's name" required; }
            button { "Explain" }
        }
        h2 { "Missed mentions" }
        @if !unchecked.is_empty() {
            p.problem { (unchecked.len()) " thread(s) or channel(s) could not be read, and may hold more." }
        } @else if missed.is_empty() {
            p.hint { "The bot has acknowledged every mention of the last day." }
        }
        @if missed.len() > PAGE { p.hint { "The newest " (PAGE) " of " (missed.len()) "." } }
        ul.rows {
            @for mention in missed.iter().rev().take(PAGE) {
                li {
                    a.snippet href=(session_href(&mention.session_key)) { (shortened(&mention.text, 200)) }
                    div.line {
                        bdi.author { (mention.author.name) }
                        @if mention.bot_posted_after { span.tag { "the bot has posted since" } } @else { span.tag.bad { "no post since" } }
                        (moment(mention.timestamp))
                    }
                }
            }
        }
        h2 { "Followed threads" }
        @if listed.total == 0 {
            (empty("No threads yet", html! { "A thread is followed once a call names it, or if its channel is in " code { "channels" } "." }))
        }
        ul.rows {
            @for row in &listed.threads {
                li {
                    div.line {
                        a.key href=(session_href(&row.session_key)) { bdi { (row.session_key) } }
                        (status(row.status))
                        @if !row.followed { span.tag { "quiet" } }
                        span.tag.changed[row.pending > 0] title="Messages and changes that no commit has acknowledged" { (row.pending) " pending" }
                        a href=(explain_href(&row.thread, &row.session_key)) { "Explain" }
                        @if let Some(at) = row.synced_at { (moment(at)) }
                    }
                    @if let Some(reason) = &row.reason { p.problem { (reason) } }
                    @if let Some(since) = row.failing_since {
                        p.hint {
                            "Failing since " (moment(since))
                            @if let Some(at) = row.next_try_at { ", next try at " (moment(at)) }
                        }
                    }
                }
            }
        }
        (pager("/threads", &[], wanted.offset, PAGE, listed.total))
    };
    Ok(Page::new("Threads", "Threads", body))
}

pub async fn explain(State(app): State<App>, Query(wanted): Query<Wanted>) -> Result<Page, Page> {
    let session_key = given(&wanted.key).and_then(|_| wanted.key.parse().ok());
    let explained = app
        .threadmend
        .explain(ExplainParams {
            thread: wanted.thread.clone(),
            session_key,
            deadline_ms: Some(EXPLAIN_DEADLINE_MS),
        })
        .await?;
    let body = html! {
        h1.key { (explained.thread) }
        div.line.about { (status(explained.status)) span.hint { "Read from the platform just now. Nothing was stored." } }
        @if let Some(reason) = &explained.reason { p.problem role="alert" { (reason) } }
        @if !explained.messages.is_empty() {
            table.verdicts {
                thead { tr { th { "Author" } th { "Message" } th { "Verdict" } th { "Why" } } }
                tbody {
                    @for row in explained.messages.iter().skip(wanted.offset).take(VERDICTS) {
                        tr {
                            td { bdi.author { (row.author.name) } " " span.tag { (row.author.kind) } br; (moment(row.timestamp)) }
                            td { bdi { (row.preview) } }
                            td { span.tag.good[row.verdict == Verdict::Adopt].adopted[row.verdict == Verdict::Present] { (row.verdict) } }
                            td.hint { (row.why) }
                        }
                    }
                }
            }
        } @else if explained.reason.is_none() {
            (empty("No messages", html! { "Nothing has been posted in this thread." }))
        }
        (pager("/thread", &[("thread", &wanted.thread), ("key", &wanted.key)], wanted.offset, VERDICTS, explained.messages.len()))
    };
    Ok(Page::new("Threads", &explained.thread, body))
}

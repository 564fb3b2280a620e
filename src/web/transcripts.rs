//! The transcript viewer: a session, an archive, or the messages around a search hit.

use axum::extract::{Query, State};
use maud::html;
use serde::Deserialize;

use super::{
    layout::{Page, empty, given, href, moment, pager, size},
    messages,
};
use crate::{
    api::reading::{ArchiveParams, HistoryParams, ShowParams},
    error::Error,
    history::{HistoryMessage, StoreKind},
    server::App,
};

const PAGE: usize = 100;
const AROUND: usize = 25;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    key: String,
    family: String,
    before: String,
    name: String,
    offset: usize,
    path: String,
    line: u32,
    /// The page was reached by paging, so no message is a hit.
    paged: String,
    store: Option<StoreKind>,
    agent: String,
}

pub async fn session(State(app): State<App>, Query(wanted): Query<Wanted>) -> Result<Page, Page> {
    let family = !wanted.family.is_empty();
    let params = HistoryParams {
        session_key: wanted.key.parse().map_err(Error::invalid)?,
        limit: Some(PAGE),
        offset: None,
        include_family: Some(family),
        before: given(&wanted.before),
        store: wanted.store,
        agent_id: given(&wanted.agent),
    };
    let history = app.threadmend.history(params).await?;
    let link = |family: bool, before: &str| {
        let place = [
            ("key", history.session_key.as_str()),
            ("store", history.store.into()),
            ("agent", &history.agent_id),
        ];
        href(
            "/session",
            &[
                &place[..],
                &[
                    ("family", if family { "1" } else { "" }),
                    ("before", before),
                ],
            ]
            .concat(),
        )
    };
    let body = html! {
        h1.key { bdi { (history.session_key) } }
        div.line.about {
            span.tag { (history.store) } span.tag { (history.agent_id) }
            @if let Some(thread) = history.thread.as_ref().filter(|_| history.store == StoreKind::Threadmend) {
                a href=(href("/thread", &[("thread", &thread.to_string()), ("key", &history.session_key)])) { "Explain the thread" }
            }
            a.switch.on[family] href=(link(!family, "")) aria-label=(if family { "Whole family: on" } else { "Whole family: off" }) { "Whole family" }
        }
        @if let Some(before) = &history.before { nav.pager aria-label="Earlier" { a rel="prev" href=(link(family, before)) { "Earlier messages" } } }
        @if history.messages.is_empty() {
            (empty("No messages here", html! { @if family { "Nothing has been adopted or recorded yet." } @else { "If the session was reset, " a href=(link(true, "")) { "its family" } " has what came before." } }))
        }
        (messages::list(&history.messages, &history.resets, None))
        @if !wanted.before.is_empty() { nav.pager aria-label="Later" { a href=(link(family, "")) { "Newest messages" } } }
    };
    Ok(Page::new("Sessions", &history.session_key, body))
}

pub async fn archive(State(app): State<App>, Query(wanted): Query<Wanted>) -> Result<Page, Page> {
    let (limit, offset) = (Some(PAGE), Some(wanted.offset));
    let content = app
        .threadmend
        .archive(ArchiveParams {
            archived_file_name: wanted.name,
            limit,
            offset,
            store: wanted.store,
            agent_id: given(&wanted.agent),
        })
        .await?;
    let archive = &content.archive;
    let place = [
        ("name", archive.archived_file_name.as_str()),
        ("store", archive.store.into()),
        ("agent", &archive.agent_id),
    ];
    let body = html! {
        h1.key { (archive.session_id) }
        div.line.about {
            span.tag.changed { (archive.reason) } span.tag { (archive.store) } span.tag { (archive.agent_id) }
            span.hint { (size(archive.size_bytes)) } (moment(archive.archived_at))
        }
        @if content.total_messages == 0 { (empty("No messages here", html! { "The session ended before anything was said in it." })) }
        (messages::list(&content.messages, &[], None))
        (pager("/archive", &place, wanted.offset, PAGE, content.total_messages))
    };
    Ok(Page::new("Archives", &archive.archived_file_name, body))
}

pub async fn around_line(
    State(app): State<App>,
    Query(wanted): Query<Wanted>,
) -> Result<Page, Page> {
    let params = ShowParams {
        path: wanted.path,
        line: wanted.line,
        before: Some(AROUND),
        after: Some(AROUND),
        store: None,
        agent_id: None,
    };
    let shown = app.threadmend.show(params).await?;
    let around = |message: Option<&HistoryMessage>| {
        let line = message
            .and_then(HistoryMessage::line)
            .unwrap_or(1)
            .to_string();
        href(
            "/transcript",
            &[("path", &shown.path), ("line", &line), ("paged", "1")],
        )
    };
    let title = shown
        .session_key
        .as_deref()
        .or(shown.path.rsplit('/').next())
        .unwrap_or_default();
    let body = html! {
        h1.key { bdi { (title) } }
        div.line.about {
            span.tag { (shown.store) } span.tag { (shown.agent_id) }
            @if let Some(key) = shown.session_key.as_ref().filter(|_| !shown.path.contains(".jsonl.deleted.")) {
                a href=(href("/session", &[("key", key), ("agent", &shown.agent_id), ("family", "1")])) { "Open the whole family" }
            }
        }
        @if shown.earlier > 0 { nav.pager aria-label="Earlier" { a rel="prev" href=(around(shown.messages.first())) { "Earlier messages" } span { (shown.earlier) " more" } } }
        (messages::list(&shown.messages, &[], wanted.paged.is_empty().then_some(shown.line)))
        @if shown.later > 0 { nav.pager aria-label="Later" { a rel="next" href=(around(shown.messages.last())) { "Later messages" } span { (shown.later) " more" } } }
        p.hint.key { (shown.path) }
    };
    Ok(Page::new("Search", title, body))
}

//! The lists of sessions and of archives.

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    layout::{Page, empty, given, href, moment, pager, size},
    messages,
};
use crate::{
    api::reading::{ArchiveParams, ScopeParams, SessionsParams},
    history::{Archive, ArchiveContent, SessionRow, StoreKind},
    server::App,
};

const PAGE: usize = 50;
const INLINE_MESSAGES: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    filter: String,
    offset: usize,
    /// The archive that is open inline.
    open: String,
    store: Option<StoreKind>,
    agent: String,
}

fn archive_href(archive: &Archive) -> String {
    href(
        "/archive",
        &[
            ("name", &archive.archived_file_name),
            ("store", archive.store.into()),
            ("agent", &archive.agent_id),
        ],
    )
}

pub async fn sessions(
    State(app): State<App>,
    Query(listing): Query<Listing>,
) -> Result<Page, Page> {
    let params = SessionsParams {
        limit: Some(PAGE),
        offset: Some(listing.offset),
        filter: given(&listing.filter),
        account: None,
        store: None,
        agent_id: None,
    };
    let found = app.threadmend.sessions(params).await?;
    let mut open = None;
    if let Some(archived_file_name) = given(&listing.open) {
        let params = ArchiveParams {
            archived_file_name,
            limit: Some(INLINE_MESSAGES),
            offset: None,
            store: listing.store,
            agent_id: given(&listing.agent),
        };
        open = Some(app.threadmend.archive(params).await?);
    }
    let body = html! {
        h1 { "Sessions" }
        form.filters role="search" {
            label.wide { "Filter by key or thread" input type="search" name="filter" value=(listing.filter); }
            button { "Filter" }
        }
        @if found.total == 0 && listing.filter.is_empty() {
            (empty("No sessions yet", html! { "A session appears when a bot calls " code { "turn.begin" } ", or after " code { "threadmend sync THREAD" } "." }))
        } @else if found.total == 0 {
            (empty("No session matches", html! { "The filter looks at keys and thread names. " a href=(href("/search", &[("q", &listing.filter)])) { "Search the messages instead" } "." }))
        }
        ul.rows { @for session in &found.sessions { (row(session, &listing, open.as_ref())) } }
        (pager("/", &[("filter", &listing.filter)], listing.offset, PAGE, found.total))
    };
    Ok(Page::new("Sessions", "Sessions", body))
}

fn row(session: &SessionRow, listing: &Listing, open: Option<&ArchiveContent>) -> Markup {
    let place: [(&str, &str); 2] = [
        ("store", session.store.into()),
        ("agent", &session.agent_id),
    ];
    let offset = if listing.offset == 0 {
        String::new()
    } else {
        listing.offset.to_string()
    };
    let here = [("filter", listing.filter.as_str()), ("offset", &offset)];
    let content_of = |archive: &Archive| {
        open.filter(|open| archive_href(&open.archive) == archive_href(archive))
    };
    let archives = &session.archived_transcripts;
    html! {
        li {
            div.line {
                a.key href=(href("/session", &[&[("key", session.key.as_str())], &place[..]].concat())) { bdi { (session.key) } }
                span.tag { (session.store) } span.tag { (session.agent_id) }
                (moment(session.updated_at))
            }
            @if !archives.is_empty() {
                details open[archives.iter().any(|archive| content_of(archive).is_some())] {
                    summary { (archives.len()) @if archives.len() == 1 { " archived transcript" } @else { " archived transcripts" } }
                    @for archive in archives {
                        @let content = content_of(archive);
                        div.archive id=[content.map(|_| "open")] {
                            div.line {
                                span.tag.changed { (archive.reason) } (moment(archive.archived_at)) span.hint { (size(archive.size_bytes)) }
                                @if content.is_some() {
                                    a href=(href("/", &here)) { "Close" }
                                } @else {
                                    a href={ (href("/", &[&here[..], &place, &[("open", &archive.archived_file_name)]].concat())) "#open" } { "Open" }
                                }
                            }
                            @if let Some(content) = content {
                                (messages::list(&content.messages, &[], None))
                                p.hint {
                                    (content.messages.len()) " of " (content.total_messages) " messages. "
                                    a href=(archive_href(archive)) { "Read it on its own page" }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// All archives, including those of deleted sessions, which have no row among the sessions.
pub async fn archives(
    State(app): State<App>,
    Query(listing): Query<Listing>,
) -> Result<Page, Page> {
    let archives = app
        .threadmend
        .archives(ScopeParams {
            store: None,
            agent_id: None,
        })
        .await?
        .archived;
    let body = html! {
        h1 { "Archives" }
        @if archives.is_empty() { (empty("No archives yet", html! { "A transcript is archived when its session is reset or deleted." })) }
        ul.rows {
            @for archive in archives.iter().skip(listing.offset).take(PAGE) {
                li { div.line {
                    a.key href=(archive_href(archive)) { (archive.session_id) }
                    span.tag.changed { (archive.reason) } span.tag { (archive.store) } span.tag { (archive.agent_id) }
                    span.hint { (size(archive.size_bytes)) } (moment(archive.archived_at))
                } }
            }
        }
        (pager("/archives", &[], listing.offset, PAGE, archives.len()))
    };
    Ok(Page::new("Archives", "Archives", body))
}

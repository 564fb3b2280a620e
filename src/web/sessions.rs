//! The list of sessions.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    conversation::{Channels, whose},
    layout::{WebPage, empty, moment, pager, size},
    links::{self, href},
    messages,
    params::{QueryOf, given},
};
use crate::{
    api::reading::SessionsParams,
    core::text::count,
    history::{Archive, Scope, SessionRow, Start, StoreKind, Target, TranscriptPage},
    server::App,
};

const PAGE: usize = 50;
/// The rest are in the session's family.
const MOST_ARCHIVES: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SessionsQuery {
    filter: String,
    offset: usize,
    /// The archive that is open inline.
    open: String,
    store: Option<StoreKind>,
    agent: String,
}

pub async fn sessions(
    State(app): State<App>,
    QueryOf(listing): QueryOf<SessionsQuery>,
) -> Result<WebPage, WebPage> {
    let params = SessionsParams {
        limit: Some(PAGE),
        offset: Some(listing.offset),
        filter: given(&listing.filter),
        ..SessionsParams::default()
    };
    let found = app.threadmend.sessions(params).await?;
    let mut open = None;
    if let Some(name) = given(&listing.open) {
        let scope = Scope {
            store: listing.store,
            agent: given(&listing.agent),
            ..Scope::default()
        };
        open = Some(
            app.threadmend
                .blocking(move |this| {
                    this.library
                        .read(&Target::Archive(name), &scope, &Start::From(0))
                })
                .await?,
        );
    }
    let channels = Channels::of(
        &app,
        found
            .sessions
            .iter()
            .filter_map(|row| row.thread.clone())
            .collect(),
    )
    .await;
    let body = html! {
        h1 { "Sessions" @if found.total > 0 { " " span.total { (found.total) } } }
        form.filters role="search" {
            label.wide { "Filter by words, a person, a link or a key" input type="search" name="filter" value=(listing.filter); }
            button { "Filter" }
        }
        @if found.total == 0 && listing.filter.is_empty() {
            (empty("No sessions yet", html! { "A session appears when a bot calls " code { "turn.begin" } ", or after " code { "threadmend sync THREAD" } "." }))
        } @else if found.total == 0 {
            (empty("No session matches", html! { "Words must all stand in one message, and a channel is found by its id. " a href=(href("/search", &[("q", &listing.filter)])) { "Search" } " covers deleted sessions too." }))
        }
        ul.rows { @for session in &found.sessions { (row(session, &channels, &listing, open.as_ref())) } }
        (pager("/", &[("filter", &listing.filter)], listing.offset, PAGE, found.total))
    };
    Ok(WebPage::new("Sessions", "Sessions", body))
}

fn row(
    session: &SessionRow,
    channels: &Channels,
    listing: &SessionsQuery,
    open: Option<&TranscriptPage>,
) -> Markup {
    let link = links::SessionLink {
        key: &session.key,
        store: session.store,
        agent: &session.agent_id,
    };
    let reading_of = |archive: &Archive| {
        open.filter(|open| {
            open.file
                .as_ref()
                .is_some_and(|file| file.location == archive.location)
        })
    };
    let archives = &session.archived_transcripts;
    let has_own_key = session
        .thread
        .as_ref()
        .is_none_or(|thread| thread.as_str() != session.key);
    let more = html! { @if has_own_key { bdi.key { (session.key) } } (whose(session.store, &session.agent_id)) };
    html! {
        li {
            (channels.heading(&link.newest(), session.thread.as_ref(), &session.overview, more))
            @if !archives.is_empty() || session.other_resets > 0 {
                details open[archives.iter().any(|archive| reading_of(archive).is_some())] {
                    summary { (count(archives.len() + session.other_resets, "earlier transcript")) }
                    @for archive in archives.iter().take(MOST_ARCHIVES) { (inline_archive(archive, listing, reading_of(archive))) }
                    p.hint { a href=(link.family()) { "Read the whole family" } }
                }
            }
        }
    }
}

fn inline_archive(
    archive: &Archive,
    listing: &SessionsQuery,
    reading: Option<&TranscriptPage>,
) -> Markup {
    let offset = Some(listing.offset)
        .filter(|&offset| offset > 0)
        .map(|offset| offset.to_string())
        .unwrap_or_default();
    let here = [("filter", listing.filter.as_str()), ("offset", &offset)];
    let opened = [
        ("store", archive.store.into()),
        ("agent", &*archive.agent_id),
        ("open", &archive.archived_file_name),
    ];
    html! {
        div.archive id=[reading.map(|_| "open")] {
            div.line {
                span.tag.changed { (archive.reason) } (moment(archive.archived_at)) span.hint { (size(archive.size_bytes)) }
                @if reading.is_some() {
                    a href=(href("/", &here)) { "Close" }
                } @else {
                    a href={ (href("/", &[&here[..], &opened].concat())) "#open" } { "Open" }
                }
            }
            @if let Some(reading) = reading {
                (messages::list(reading))
                p.hint { (reading.page.len()) " of " (count(reading.total, "message")) ". " a href=(links::archive(archive)) { "Read it on its own page" } }
            }
        }
    }
}

//! The list of sessions.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    conversation::{Channels, whose},
    layout::{WebPage, empty, moment, pager, size},
    links::{self, href},
    messages,
    params::{QueryOf, given, linked_in},
};
use crate::{
    api::reading::SessionsParams,
    core::{ThreadRef, text::count},
    error::Error,
    history::{
        Archive, Scope, SessionFilter, SessionRow, Start, StoreKind, Target, TranscriptPage,
    },
    platforms,
    server::App,
    transcript::Catalog,
};

const PAGE: usize = 50;
/// Each name that is not known yet costs a request.
const MOST_CHANNELS: usize = 500;
const TIME_FOR_NAMES: Duration = Duration::from_secs(3);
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
) -> Result<Response, WebPage> {
    // A link to a thread's start lists its sessions, of which there may be several.
    if let Some(linked) = linked_in(&app, &listing.filter)
        .await?
        .filter(|linked| !linked.is_root)
    {
        return Ok(Redirect::to(&links::linked(&linked)).into_response());
    }
    let mut filter = SessionFilter::new(&listing.filter)?;
    filter.sorts_by_last_message = true;
    let mut unnamed = 0;
    if filter.words.iter().any(|word| word.starts_with('#')) {
        (filter.channels, unnamed) = channel_names(&app).await?;
    }
    let params = SessionsParams {
        limit: Some(PAGE),
        offset: Some(listing.offset),
        filter: given(&listing.filter),
        ..SessionsParams::default()
    };
    let found = app.threadmend.sessions_by(params, filter).await?;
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
            label.wide { "Filter by words, people, a #channel and a date, or paste a link" input type="search" name="filter" value=(listing.filter); }
            button { "Filter" }
        }
        @if unnamed > 0 { p.notice { "The names of " (count(unnamed, "channel")) " are not known, so their sessions may be missing. Try again, or use the channel's id." } }
        @if found.total == 0 && listing.filter.is_empty() {
            (empty("No sessions yet", html! { "A session appears when a bot calls " code { "turn.begin" } ", or after " code { "threadmend sync THREAD" } "." }))
        } @else if let Some(unheld) = super::explain::unheld(&listing.filter).filter(|_| found.total == 0) {
            (unheld)
        } @else if found.total == 0 {
            (empty("No session matches", html! { "A session must fit every word. " a href=(href("/search", &[("q", &listing.filter)])) { "Search" } " covers deleted sessions too." }))
        }
        ul.rows { @for session in &found.sessions { (row(session, &channels, &listing, open.as_ref())) } }
        (pager("/", &[("filter", &listing.filter)], listing.offset, PAGE, found.total))
    };
    Ok(WebPage::new("Sessions", "Sessions", body).into_response())
}

/// The names of the channels that have sessions, and how many more there are.
async fn channel_names(app: &App) -> Result<(HashMap<ThreadRef, String>, usize), Error> {
    let channels = |catalog: &Catalog| {
        catalog
            .threads()
            .map(|thread| platforms::channel_of(thread, None))
            .collect::<HashSet<_>>()
    };
    let all = app.threadmend.parts.store.look(channels).await?;
    let asked = all.iter().take(MOST_CHANNELS).cloned().collect();
    let labels = app
        .labels
        .of(&app.threadmend.parts.accounts, asked, TIME_FOR_NAMES)
        .await;
    let names: HashMap<_, _> = labels
        .into_iter()
        .filter_map(|(channel, label)| Some((channel, label.name?)))
        .collect();
    let unnamed = all.len() - names.len();
    Ok((names, unnamed))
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
    let (strays, archives): (Vec<&Archive>, Vec<&Archive>) = session
        .archived_transcripts
        .iter()
        .partition(|archive| archive.is_stray);
    let has_own_key = session
        .thread
        .as_ref()
        .is_none_or(|thread| thread.as_str() != session.key);
    let more = html! { @if has_own_key { bdi.key { (session.key) } } (whose(session.store, &session.agent_id)) };
    html! {
        li {
            (channels.heading(&link.newest(), session.thread.as_ref(), &session.overview, more))
            @if session.other_resets > 0 {
                p.hint { "Reset " (count(session.other_resets, "time")) " within OpenClaw's database. " a href=(link.family()) { "Read what came before" } }
            }
            @if !archives.is_empty() {
                details open[archives.iter().any(|archive| reading_of(archive).is_some())] {
                    summary { (count(archives.len(), "earlier transcript")) }
                    @for archive in archives.iter().take(MOST_ARCHIVES) { (inline_archive(archive, listing, reading_of(archive))) }
                    p.hint { a href=(link.family()) { "Read the whole family" } }
                }
            }
            @if !strays.is_empty() {
                details open[strays.iter().any(|archive| reading_of(archive).is_some())] {
                    summary { (count(strays.len(), "other archive")) " of this agent, of no known session" }
                    @for archive in strays.iter().take(MOST_ARCHIVES) { (inline_archive(archive, listing, reading_of(archive))) }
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

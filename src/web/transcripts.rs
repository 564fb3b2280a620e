//! The transcript viewer: a session, an archive, or the messages around a search hit.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    conversation::{Channels, title, whose},
    layout::{WebPage, empty, moment, problem, size},
    links::{self, href},
    messages,
    params::{QueryOf, given},
    text,
};
use crate::{
    core::text::count,
    error::Error,
    history::{PageEntry, Scope, Start, StoreKind, Target, TranscriptPage},
    server::App,
};

/// The id of the place below a page's last message.
const END: &str = "end";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TranscriptQuery {
    key: String,
    family: String,
    name: String,
    path: String,
    store: Option<StoreKind>,
    agent: String,
    #[serde(alias = "offset")]
    from: Option<usize>,
    until: Option<usize>,
    line: Option<u32>,
    /// A message's id.
    at: String,
}

impl TranscriptQuery {
    fn start(&self) -> Option<Start> {
        let around = self
            .line
            .map(Start::AroundLine)
            .or_else(|| self.at.parse().ok().map(Start::AroundMessage));
        self.from
            .map(Start::From)
            .or(self.until.map(Start::Until))
            .or(around)
    }

    /// The same transcript at another place.
    fn href(&self, route: &str, place: (&str, usize)) -> String {
        let store = self.store.map_or("", <&str>::from);
        let target = [
            ("key", &*self.key),
            ("family", &self.family),
            ("name", &self.name),
            ("path", &self.path),
            ("store", store),
            ("agent", &self.agent),
        ];
        href(
            route,
            &[&target[..], &[(place.0, &place.1.to_string())]].concat(),
        )
    }
}

pub async fn session(
    State(app): State<App>,
    QueryOf(wanted): QueryOf<TranscriptQuery>,
) -> Result<WebPage, WebPage> {
    let target = Target::Session {
        key: wanted.key.parse().map_err(Error::invalid)?,
        has_family: !wanted.family.is_empty(),
    };
    show(
        &app,
        "Sessions",
        "/session",
        &wanted,
        target,
        Start::Until(usize::MAX),
    )
    .await
}

pub async fn archive(
    State(app): State<App>,
    QueryOf(wanted): QueryOf<TranscriptQuery>,
) -> Result<WebPage, WebPage> {
    show(
        &app,
        "Archives",
        "/archive",
        &wanted,
        Target::Archive(wanted.name.clone()),
        Start::From(0),
    )
    .await
}

pub async fn around_line(
    State(app): State<App>,
    QueryOf(wanted): QueryOf<TranscriptQuery>,
) -> Result<WebPage, WebPage> {
    show(
        &app,
        "Search",
        "/transcript",
        &wanted,
        Target::Path(wanted.path.clone()),
        Start::From(0),
    )
    .await
}

async fn show(
    app: &App,
    section: &'static str,
    route: &str,
    wanted: &TranscriptQuery,
    target: Target,
    by_default: Start,
) -> Result<WebPage, WebPage> {
    let scope = Scope {
        store: wanted.store,
        agent: given(&wanted.agent),
        ..Scope::default()
    };
    let start = wanted.start().unwrap_or(by_default);
    let seeks_message = matches!(start, Start::AroundLine(_) | Start::AroundMessage(_));
    let reading = app
        .threadmend
        .blocking(move |this| this.library.read(&target, &scope, &start))
        .await?;
    let has_found = reading
        .entries
        .iter()
        .any(|entry| matches!(entry, PageEntry::Message(shown) if shown.is_wanted));
    let channels = Channels::of(app, reading.thread.iter().cloned().collect()).await;
    let (title, has_family) = (title(&reading.overview), !wanted.family.is_empty());
    let body = html! {
        h1.title { bdi { (title) } }
        (about(&reading, &channels, has_family))
        @if seeks_message && !has_found { (problem("That message is not in this transcript. These are the newest.")) }
        @if reading.damaged_lines > 0 {
            (problem(format!("{} of the transcript cannot be read, so messages may be missing here. Restore it from a backup, or sync the thread in full.", count(reading.damaged_lines, "line"))))
        }
        @if let Some(summary) = &reading.summary {
            details.summary { summary { "The summary that the model gets in place of the older messages" } div.content { (text::render(summary)) } }
        }
        (pager(&reading, wanted, route, "Pages"))
        @if reading.total == 0 {
            (empty("No messages here", html! {
                @match session_link(&reading).filter(|_| !has_family) {
                    Some(link) => { "If the session was reset, " a href=(link.family()) { "its family" } " has what came before." }
                    None => "Nothing has been read or saved yet.",
                }
            }))
        }
        (messages::list(&reading))
        div id=(END) { (pager(&reading, wanted, route, "Pages, below")) }
        p.hint.key {
            @if let Some(key) = &reading.key { bdi { (key) } br; }
            @if let Some(file) = &reading.file { (file.location.to_string()) }
        }
    };
    Ok(WebPage::new(section, title, body))
}

fn session_link(reading: &TranscriptPage) -> Option<links::SessionLink<'_>> {
    let key = reading.key.as_ref().filter(|_| reading.is_live)?;
    Some(links::SessionLink {
        key,
        store: reading.store,
        agent: &reading.agent_id,
    })
}

fn about(reading: &TranscriptPage, channels: &Channels, has_family: bool) -> Markup {
    let archived = reading
        .file
        .as_ref()
        .and_then(|file| Some((file.archival?, file.stamp.len)));
    html! {
        div.line {
            (channels.byline(reading.thread.as_ref(), &reading.overview))
            (whose(reading.store, &reading.agent_id))
            @if let Some((archival, bytes)) = archived {
                span.tag.changed { (archival.reason) } (moment(archival.at)) span.hint { (size(bytes)) }
            }
        }
        div.line.actions {
            @if let Some(thread) = &reading.thread { (channels.link(thread)) }
            @if let Some(link) = session_link(reading) {
                @if let Some(thread) = reading.thread.as_ref().filter(|_| reading.store == StoreKind::Threadmend) {
                    a href=(links::explain(thread, link.key)) { "Explain the thread" }
                }
                a href=(link.search()) { "Search in it" }
                @if reading.file.is_some() {
                    a href=(link.family()) { "Open the whole family" }
                } @else if has_family {
                    a.switch.on href=(link.newest()) aria-label="Whole family: on" { "Whole family" }
                } @else {
                    a.switch href=(link.family()) aria-label="Whole family: off" { "Whole family" }
                }
            }
        }
    }
}

/// Going back lands at the end of the page before, which is where the reader left off.
fn pager(reading: &TranscriptPage, wanted: &TranscriptQuery, route: &str, label: &str) -> Markup {
    let (page, total) = (&reading.page, reading.total);
    html! {
        @if page.len() < total {
            nav.pager aria-label=(label) {
                @if page.start > 0 {
                    a href=(wanted.href(route, ("from", 0))) { "First" }
                    a rel="prev" href={ (wanted.href(route, ("until", page.start))) "#" (END) } { "Earlier" }
                }
                span { (page.start + 1) "–" (page.end) " of " (total) }
                @if page.end < total {
                    a rel="next" href=(wanted.href(route, ("from", page.end))) { "Later" }
                    a href={ (wanted.href(route, ("until", total))) "#" (END) } { "Newest" }
                }
            }
        }
    }
}

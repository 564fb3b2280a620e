//! Search.

use std::collections::HashMap;

use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    conversation::{Channels, title, whose},
    explain,
    layout::{WebPage, empty, moment, pager, problem},
    links,
    params::{QueryOf, given, linked_in},
};
use crate::{
    api::{
        Threadmend,
        reading::{SearchParams, Time},
    },
    blocking::map_on_threads,
    core::Role,
    error::{Error, Result},
    history::{Overview, Scope},
    recall::{Match, Matches, Pattern, When},
    server::App,
    transcript::{ArchiveReason, FileName},
};

const PAGE: usize = 30;
/// The values of the field `words`. Without one, the text is a phrase.
const ANY_ORDER: &str = "1";
const RANKED: &str = "ranked";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    q: String,
    words: String,
    author: String,
    session: String,
    agent: String,
    start: String,
    end: String,
    offset: usize,
}

struct SearchResults {
    matches: Matches,
    pattern: Pattern,
    /// By path.
    overviews: HashMap<String, Overview>,
    channels: Channels,
}

async fn find(app: &App, form: &Form) -> Result<SearchResults> {
    let params = SearchParams {
        query: form.q.clone(),
        words: Some(form.words == ANY_ORDER),
        ranked: Some(form.words == RANKED),
        phrase: Some(form.words.is_empty()),
        author: given(&form.author),
        session: given(&form.session)
            .map(|key| key.parse())
            .transpose()
            .map_err(Error::invalid)?,
        start: given(&form.start).map(Time::Word),
        end: given(&form.end).map(Time::Word),
        limit: Some(PAGE),
        offset: Some(form.offset),
        agent_id: given(&form.agent),
        ..SearchParams::default()
    };
    let pattern = params.pattern()?;
    if pattern.has_no_terms() {
        return Err(Error::invalid(
            "Nothing can match, because the question has only common words. Add one that tells its topic.",
        ));
    }
    if When::period(form.start.parse().ok(), form.end.parse().ok()).is_empty() {
        return Err(Error::invalid(
            "Nothing can match, because From is after To. Swap them, or leave one out.",
        ));
    }
    if *When::period(form.start.parse().ok(), None).start() > crate::clock::now() {
        return Err(Error::invalid(
            "Nothing can match, because From is in the future.",
        ));
    }
    let matches = app.threadmend.search(params).await?;
    let mut paths: Vec<String> = matches.matches.iter().map(|hit| hit.path.clone()).collect();
    paths.dedup();
    let describe = move |this: &Threadmend| {
        let overview = |path: &String| {
            // A transcript that has been renamed since is shown without its title.
            let source = this.library.source_at(path, &Scope::default()).ok()?;
            Some((
                path.clone(),
                this.library.overview(&source.location, source.agent.store),
            ))
        };
        Ok(map_on_threads(&paths, 1, overview)
            .into_iter()
            .flatten()
            .collect::<HashMap<_, _>>())
    };
    let overviews = app.threadmend.blocking(describe).await?;
    let threads = overviews
        .values()
        .filter_map(|overview| Some(overview.session.as_ref()?.1.clone()));
    let channels = Channels::of(app, threads.collect()).await;
    Ok(SearchResults {
        matches,
        pattern,
        overviews,
        channels,
    })
}

pub async fn search(
    State(app): State<App>,
    QueryOf(form): QueryOf<Form>,
) -> Result<Response, WebPage> {
    if let Some(linked) = linked_in(&app, &form.q).await? {
        return Ok(Redirect::to(&links::linked(&linked)).into_response());
    }
    let agents = app
        .threadmend
        .blocking(|this| this.library.agents(&Scope::default()))
        .await?;
    let mut agents: Vec<&str> = agents.iter().map(|agent| agent.id.as_str()).collect();
    agents.sort_unstable();
    agents.dedup();
    let found = if form.q.trim().is_empty() {
        None
    } else {
        Some(find(&app, &form).await)
    };
    let query = [
        ("q", &form.q),
        ("words", &form.words),
        ("author", &form.author),
        ("session", &form.session),
        ("agent", &form.agent),
        ("start", &form.start),
        ("end", &form.end),
    ];
    let body = html! {
        h1 { "Search" }
        (fields(&form, &agents))
        @match &found {
            None => (empty("Find what was said", html! { "A search covers active transcripts and archives, ours and OpenClaw's. Case and formatting do not matter." })),
            Some(Err(error)) => (problem(error)),
            Some(Ok(found)) if found.matches.total == 0 => (no_matches(&form)),
            Some(Ok(found)) => {
                @let total = found.matches.total;
                p.hint role="status" { (total) @if total == 1 { " match" } @else { " matches" } }
                ul.rows { @for hit in &found.matches.matches { (row(hit, found)) } }
                (pager("/search", &query.map(|(name, value)| (name, value.as_str())), form.offset, PAGE, total))
            }
        }
    };
    Ok(WebPage::new("Search", "Search", body).into_response())
}

fn no_matches(form: &Form) -> Markup {
    let is_filtered = [
        &form.author,
        &form.session,
        &form.agent,
        &form.start,
        &form.end,
    ]
    .iter()
    .any(|field| given(field).is_some());
    let advice = html! {
        "No message " @if is_filtered { "that fits the filters " } "holds “" bdi { (form.q.trim()) } "”. "
        @if is_filtered { "Try fewer filters." } @else if form.words == RANKED { "Try other words." } @else { "Try the best matches." }
    };
    explain::unheld(&form.q).unwrap_or_else(|| empty("No matches", advice))
}

fn fields(form: &Form, agents: &[&str]) -> Markup {
    html! {
        form.filters role="search" {
            label.wide { "Text" input type="search" name="q" value=(form.q) required autofocus[form.q.is_empty()]; }
            label { "Match" select name="words" {
                option value="" { "As a phrase" }
                option value=(ANY_ORDER) selected[form.words == ANY_ORDER] { "In any order" }
                option value=(RANKED) selected[form.words == RANKED] { "Best matches first" }
            } }
            button { "Search" }
            div.more {
                label { "Author" input name="author" value=(form.author) placeholder="A name or id"; }
                label { "Session" input name="session" value=(form.session) placeholder="A key or link"; }
                label { "Agent" select name="agent" {
                    option value="" { "All" }
                    @for agent in agents { option selected[*agent == form.agent] { (agent) } }
                } }
                label { "From" input name="start" value=(form.start) placeholder="2d, 03-01"; }
                label { "To" input name="end" value=(form.end) placeholder="today"; }
            }
        }
    }
}

fn row(hit: &Match, found: &SearchResults) -> Markup {
    let overview = found.overviews.get(&hit.path);
    let thread = overview
        .and_then(|overview| overview.session.as_ref())
        .map(|(_, thread)| thread);
    let file_name = hit.path.rsplit('/').next().and_then(FileName::parse);
    let archived = file_name
        .and_then(|name| name.archival)
        .map(|archival| archival.reason);
    let session = hit
        .session_key
        .as_ref()
        .filter(|_| archived != Some(ArchiveReason::Deleted));
    html! {
        li {
            div.headline {
                a.snippet href=(links::line(&hit.path, hit.line)) { (highlighted(&hit.snippet, &found.pattern)) }
                (moment(hit.timestamp))
            }
            div.line {
                bdi.author { @match &hit.author { Some(author) => (author.name), None if hit.role == Role::Assistant => "The bot", None => "Someone" } }
                @if let Some(thread) = thread { (found.channels.name(thread)) }
                @match (overview.map(title), session) {
                    (Some(title), Some(key)) => a.within href=(links::SessionLink { key: key.as_str(), store: hit.store, agent: &hit.agent_id }.family()) { bdi { (title) } },
                    (Some(title), None) => bdi.within { (title) },
                    (None, _) => {},
                }
                (whose(hit.store, &hit.agent_id))
                @if archived.is_some() { span.tag.changed { "archive" } }
                @if let Some(thread) = thread { (found.channels.link(thread)) }
            }
        }
    }
}

/// The markup stays only if that is what was found, as with a link's address.
fn highlighted(snippet: &str, pattern: &Pattern) -> Markup {
    let plain = super::text::plain(snippet);
    let text = if pattern.places(&plain).is_empty() {
        snippet
    } else {
        &plain
    };
    let (mut pieces, mut done) = (Vec::new(), 0);
    for place in pattern.places(text) {
        pieces.push((&text[done..place.start], &text[place.clone()]));
        done = place.end;
    }
    html! { @for (before, found) in pieces { (before) mark { (found) } } (&text[done..]) }
}

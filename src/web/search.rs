//! Search.

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{Page, empty, given, href, moment, pager};
use crate::{
    api::reading::{ScopeParams, SearchParams, Time},
    recall::find,
    server::App,
};

const PAGE: usize = 30;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    q: String,
    agent: String,
    start: String,
    end: String,
    offset: usize,
}

pub async fn search(State(app): State<App>, Query(form): Query<Form>) -> Result<Page, Page> {
    let agents = app
        .threadmend
        .agents(ScopeParams {
            store: None,
            agent_id: None,
        })
        .await?
        .agents;
    let [start, end] = [&form.start, &form.end].map(|word| given(word).map(Time::Word));
    let params = SearchParams {
        query: form.q.clone(),
        account: None,
        start,
        end,
        limit: Some(PAGE),
        offset: Some(form.offset),
        store: None,
        agent_id: given(&form.agent),
    };
    let found = if form.q.is_empty() {
        None
    } else {
        Some(app.threadmend.search(params).await)
    };
    let body = html! {
        h1 { "Search" }
        form.filters role="search" {
            label.wide { "Phrase" input type="search" name="q" value=(form.q) required autofocus[form.q.is_empty()]; }
            label { "Agent" select name="agent" {
                option value="" { "All" }
                @for agent in &agents { option selected[agent.agent_id == form.agent] { (agent.agent_id) } }
            } }
            label { "From" input name="start" value=(form.start) placeholder="2d, 03-01"; }
            label { "To" input name="end" value=(form.end) placeholder="today"; }
            button { "Search" }
        }
        @match &found {
            None => (empty("Find what was said", html! { "A search covers active transcripts and archives, ours and OpenClaw's. Case does not matter." })),
            Some(Err(error)) => p.problem role="alert" { (error) },
            Some(Ok(found)) if found.total == 0 => (empty("No matches", html! { "No message holds “" bdi { (form.q) } "”. Try fewer words, or a wider time." })),
            Some(Ok(found)) => {
                p.hint role="status" { (found.total) @if found.total == 1 { " match" } @else { " matches" } }
                ul.rows {
                    @for hit in &found.matches {
                        li {
                            a.snippet href={ (href("/transcript", &[("path", &hit.path), ("line", &hit.line.to_string())])) "#hit" } { (highlighted(&hit.snippet, &form.q)) }
                            div.line {
                                span.tag { (hit.role) } span.tag { (hit.store) } span.tag { (hit.agent_id) }
                                @if hit.path.contains(".jsonl.") { span.tag.changed { "archive" } }
                                (moment(hit.timestamp))
                            }
                        }
                    }
                }
                (pager("/search", &[("q", &form.q), ("agent", &form.agent), ("start", &form.start), ("end", &form.end)], form.offset, PAGE, found.total))
            }
        }
    };
    Ok(Page::new("Search", "Search", body))
}

fn highlighted(mut text: &str, query: &str) -> Markup {
    let mut pieces = Vec::new();
    while let Some(found) = find(text, query) {
        pieces.push((&text[..found.start], &text[found.clone()]));
        text = &text[found.end..];
    }
    html! { @for (before, found) in pieces { (before) mark { (found) } } (text) }
}

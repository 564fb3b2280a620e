//! The frame of every page, and the small parts that pages share.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::links::href;
use crate::{
    clock,
    core::{
        Status,
        time::{self, Millis},
    },
    error::Error,
    server::status_of,
};

const SECTIONS: [(&str, &str); 4] = [
    ("Sessions", "/"),
    ("Archives", "/archives"),
    ("Search", "/search"),
    ("Threads", "/threads"),
];
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M1 11 4 5l4 6 4-6 3 6' fill='none' stroke='%232f6fd0' stroke-width='2.4'/%3E%3C/svg%3E";

pub struct WebPage {
    pub status: StatusCode,
    /// The entry of the menu that it belongs to. The sign-in form has no menu.
    pub section: Option<&'static str>,
    pub title: String,
    pub body: Markup,
}

impl WebPage {
    pub fn new(section: &'static str, title: impl ToString, body: Markup) -> Self {
        Self {
            status: StatusCode::OK,
            section: Some(section),
            title: title.to_string(),
            body,
        }
    }
}

impl From<Error> for WebPage {
    fn from(error: Error) -> Self {
        let body = html! { h1 { "This cannot be shown" } (problem(&error)) p { a href="/" { "Go to the sessions" } } };
        Self {
            status: status_of(&error),
            ..Self::new("", "Error", body)
        }
    }
}

impl IntoResponse for WebPage {
    fn into_response(self) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · threadmend" }
                    link rel="stylesheet" href="/style.css";
                    link rel="icon" href=(ICON);
                }
                body {
                    a.skip href="#main" { "Skip to content" }
                    header.top {
                        a.brand href="/" { "threadmend" }
                        @if let Some(section) = self.section {
                            nav aria-label="Sections" {
                                @for (name, href) in SECTIONS {
                                    a href=(href) aria-current=[(name == section).then_some("page")] { (name) }
                                }
                            }
                            form method="post" action="/sign-out" { button.quiet { "Sign out" } }
                        }
                    }
                    main #main { (self.body) }
                }
            }
        };
        (self.status, Html(page.into_string())).into_response()
    }
}

pub fn moment(at: Millis) -> Markup {
    html! { time datetime=(time::iso(at)) title=(time::iso_seconds(at)) { (clock::zoned_minute(at)) } }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

pub fn status(status: Status) -> Markup {
    html! { span.tag.good[status == Status::Complete].bad[status != Status::Complete] { (status) } }
}

pub fn problem(cause: impl std::fmt::Display) -> Markup {
    html! { p.problem role="alert" { (cause.to_string()) } }
}

pub fn empty(heading: &str, advice: Markup) -> Markup {
    html! { div.empty { h2 { (heading) } p { (advice) } } }
}

/// Links to the pages before and after, for a list that is longer than one page. `path` may end in the
/// list's fragment.
pub fn pager(
    path: &str,
    query: &[(&str, &str)],
    offset: usize,
    size: usize,
    total: usize,
) -> Markup {
    let (path, fragment) = path.split_at(path.find('#').unwrap_or(path.len()));
    let at = |offset: usize| {
        href(path, &[query, &[("offset", &offset.to_string())]].concat()) + fragment
    };
    let end = offset.saturating_add(size).min(total);
    html! {
        @if total > size || offset > 0 {
            nav.pager aria-label="Pages" {
                @if offset > 0 { a rel="prev" href=(at(offset.min(total).saturating_sub(size))) { "Previous" } }
                span { ((offset.saturating_add(1)).min(total)) "–" (end) " of " (total) }
                @if end < total { a rel="next" href=(at(end)) { "Next" } }
            }
        }
    }
}

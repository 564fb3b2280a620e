//! The list of all archives, including those of deleted sessions, which have no row among the
//! sessions.

use axum::extract::State;
use maud::html;
use rayon::prelude::*;
use serde::Deserialize;

use super::{
    conversation::{Channels, whose},
    layout::{WebPage, empty, moment, pager, size},
    links,
    params::QueryOf,
};
use crate::{
    api::Threadmend,
    history::{Overview, Scope},
    server::App,
    transcript::ArchiveReason,
};

const PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ArchivesQuery {
    offset: usize,
}

pub async fn archives(
    State(app): State<App>,
    QueryOf(ArchivesQuery { offset }): QueryOf<ArchivesQuery>,
) -> Result<WebPage, WebPage> {
    let list = move |this: &Threadmend| {
        let all = this.library.archives(&Scope::default())?;
        let (total, page) = (all.len(), all.into_par_iter().skip(offset).take(PAGE));
        let rows: Vec<_> = page
            .map(|archive| {
                (
                    this.library.overview(&archive.location, archive.store),
                    archive,
                )
            })
            .collect();
        Ok((total, rows))
    };
    let (total, rows) = app.threadmend.blocking(list).await?;
    let thread_of =
        |overview: &Overview| overview.session.as_ref().map(|(_, thread)| thread.clone());
    let channels = Channels::of(
        &app,
        rows.iter()
            .filter_map(|(overview, _)| thread_of(overview))
            .collect(),
    )
    .await;
    let body = html! {
        h1 { "Archives" @if total > 0 { " " span.total { (total) } } }
        @if total == 0 { (empty("No archives yet", html! { "A transcript is archived when its session is reset or deleted." })) }
        ul.rows {
            @for (overview, archive) in &rows {
                li { (channels.heading(&links::archive(archive), thread_of(overview).as_ref(), overview, html! {
                    span.tag.changed { (archive.reason) } (moment(archive.archived_at))
                    span.hint { (size(archive.size_bytes)) }
                    (whose(archive.store, &archive.agent_id))
                    @if let Some((key, _)) = overview.session.as_ref().filter(|_| archive.reason == ArchiveReason::Reset) {
                        a href=(links::SessionLink { key: key.as_str(), store: archive.store, agent: &archive.agent_id }.family()) { "Session" }
                    }
                })) }
            }
        }
        (pager("/archives", &[], offset, PAGE, total))
    };
    Ok(WebPage::new("Archives", "Archives", body))
}

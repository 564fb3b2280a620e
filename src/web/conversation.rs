//! How every page names a conversation: by its channel, its first line and its people.

use std::{collections::HashMap, time::Duration};

use maud::{Markup, html};

use super::{layout::moment, text};
use crate::{
    core::ThreadRef,
    history::{Overview, StoreKind},
    platforms::{self, Label},
    server::App,
};

const TITLE_CHARS: usize = 120;

/// The labels of the threads on one page.
pub struct Channels(HashMap<ThreadRef, Label>);

impl Channels {
    pub async fn of(app: &App, threads: Vec<ThreadRef>) -> Self {
        const PAGE_WAITS: Duration = Duration::from_millis(100);
        Self(
            app.labels
                .of(&app.threadmend.parts.accounts, threads, PAGE_WAITS)
                .await,
        )
    }

    /// The channel's name, or else the thread's own.
    pub fn name(&self, thread: &ThreadRef) -> Markup {
        html! {
            @match self.0.get(thread).and_then(|label| label.name.as_ref()) {
                Some(name) => bdi.channel title=(thread) { (name) },
                None => bdi.channel.key { (thread) },
            }
        }
    }

    pub fn link(&self, thread: &ThreadRef) -> Markup {
        let link = self.0.get(thread).and_then(|label| label.link.as_ref());
        html! {
            @if let Some((link, platform)) = link.zip(platforms::of(thread)) {
                a href=(link) rel="noreferrer" { "Open in " (platform.profile().dialect.title) }
            }
        }
    }

    /// The line under a title.
    pub fn byline(&self, thread: Option<&ThreadRef>, overview: &Overview) -> Markup {
        html! {
            @if let Some(thread) = thread { (self.name(thread)) }
            @if !overview.people.is_empty() {
                span.people { @for (index, name) in overview.people.iter().enumerate() { @if index > 0 { ", " } bdi { (name) } } }
            }
        }
    }

    /// The two lines with which a row of a list begins. `more` goes at the end of the second.
    pub fn heading(
        &self,
        href: &str,
        thread: Option<&ThreadRef>,
        overview: &Overview,
        more: Markup,
    ) -> Markup {
        html! {
            div.headline {
                a.title href=(href) { bdi { (title(overview)) } }
                @if let Some(at) = overview.last_message_at { (moment(at)) }
            }
            div.line {
                (self.byline(thread, overview))
                (more)
                @if let Some(thread) = thread { (self.link(thread)) }
            }
            @if let Some(why) = &overview.unreadable { p.problem { (why) } }
        }
    }
}

pub fn title(overview: &Overview) -> String {
    match overview {
        Overview { first_line, .. } if !first_line.trim().is_empty() => {
            text::excerpt(first_line, TITLE_CHARS)
        }
        Overview {
            unreadable: Some(_),
            ..
        } => "Unreadable transcript".into(),
        Overview {
            last_message_at: Some(_),
            ..
        } => "Messages without text".into(),
        _ => "No messages to show".into(),
    }
}

/// Most people have one store and one agent, and need not be told of them.
pub fn whose(store: StoreKind, agent: &str) -> Markup {
    html! {
        @if store == StoreKind::Openclaw { span.tag { "OpenClaw" } }
        @if agent != "main" { span.tag { "agent " (agent) } }
    }
}

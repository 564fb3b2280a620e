//! How the daemon is doing: what fails, what the bot has missed, the quota, and the followed
//! threads.

use std::collections::{HashMap, HashSet};

use axum::{extract::State, http::HeaderMap};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    conversation::Channels,
    explain, health,
    layout::{WebPage, empty, moment, pager, status},
    links,
    missed::{self, MentionsPage},
    params::{QueryOf, is_from_another_site},
};
use crate::{
    api::{
        Threadmend,
        accounts::AccountRow,
        erasure::NoParams,
        threads::{MissedParams, ThreadsParams},
    },
    blocking::map_on_threads,
    cache::ShortTurn,
    core::{MessageId, Reason, SessionKey, text::count, time::Millis},
    follow::{FailingChannel, ThreadRow},
    history::{HistoryMessage, Overview, Scope, StoreKind},
    server::App,
};

pub const PAGE: usize = 50;
const DEFAULT_DAYS: u64 = 7;
/// One lost channel fails all of its threads, which must not bury the rest of the page.
const MOST_OPEN: usize = 5;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ThreadsQuery {
    offset: usize,
    /// How far back mentions are listed.
    days: Option<u64>,
    /// How many of the newest mentions are skipped.
    skip: usize,
    /// Ask the platforms for mentions.
    search: String,
}

/// What the rows of one page share.
pub struct RowContext<'a> {
    agent: &'a str,
    pub channels: Channels,
    /// Of the keys of the page's mentions and turns, those that have a transcript.
    pub has_session: HashSet<SessionKey>,
    /// The triggers of the page's turns.
    pub questions: HashMap<MessageId, HistoryMessage>,
}

impl RowContext<'_> {
    pub fn session<'a>(&'a self, key: &'a SessionKey) -> links::SessionLink<'a> {
        links::SessionLink {
            key: key.as_str(),
            store: StoreKind::Threadmend,
            agent: self.agent,
        }
    }
}

pub async fn threads(
    State(app): State<App>,
    headers: HeaderMap,
    QueryOf(wanted): QueryOf<ThreadsQuery>,
) -> Result<WebPage, WebPage> {
    let (threadmend, days) = (&app.threadmend, wanted.days.unwrap_or(DEFAULT_DAYS));

    let page = MentionsPage {
        days,
        skip: wanted.skip,
        has_searched: !wanted.search.is_empty() && !is_from_another_site(&headers),
    };
    let (listed, mentions, accounts, reading) = tokio::try_join!(
        threadmend.threads(ThreadsParams {
            limit: Some(PAGE),
            offset: Some(wanted.offset),
            account: None
        }),
        threadmend.missed(MissedParams {
            max_age_ms: Some(days.saturating_mul(86_400_000)),
            reread: Some(page.has_searched),
            ..MissedParams::default()
        }),
        threadmend.list_accounts(NoParams {}),
        threadmend.reading_health(NoParams {}),
    )?;
    let agent = threadmend.config().agent.clone();
    let overviews = overviews_of(threadmend, &listed.threads, &agent).await?;
    let causes = health::by_cause(&reading.short_turns);
    let turns = causes
        .iter()
        .flat_map(|cause| health::listed(cause))
        .map(|turn| (&turn.thread, &turn.session_key));
    let linked: Vec<_> = page
        .of(&mentions)
        .map(|mention| (&mention.thread, &mention.session_key))
        .chain(turns)
        .collect();
    let mut keys: HashSet<SessionKey> = linked.iter().map(|(_, key)| (*key).clone()).collect();
    let has_session = threadmend.parts.store.look(move |catalog| {
        keys.retain(|key| !catalog.family(key).is_empty());
        keys
    });
    let channels = reading
        .failing_channels
        .iter()
        .take(PAGE)
        .map(|failing| &failing.channel);
    let named = channels
        .chain(linked.iter().map(|(thread, _)| *thread))
        .chain(listed.threads.iter().map(|row| &row.thread));
    let context = RowContext {
        agent: &agent,
        has_session: has_session.await?,
        questions: questions_of(threadmend, &causes, &agent).await?,
        channels: Channels::of(&app, named.cloned().collect()).await,
    };

    let (failing, fine): (Vec<_>, Vec<_>) = listed
        .threads
        .iter()
        .zip(&overviews)
        .partition(|(row, _)| row.troubled);
    let troubled = listed.troubled.max(failing.len());
    let failing_accounts: Vec<&AccountRow> = accounts
        .accounts
        .iter()
        .filter(|account| account.reason.is_some())
        .collect();
    let has_trouble =
        troubled + failing_accounts.len() + reading.failing_channels.len() + reading.pauses.len()
            > 0;
    let days_text = days.to_string();
    let pages = |total| {
        pager(
            "/threads",
            &[("days", &days_text)],
            wanted.offset,
            PAGE,
            total,
        )
    };
    let body = html! {
        h1 { "Threads" }
        @if has_trouble {
            h2 { "Trouble" @if troubled > 0 { " " span.total { (count(troubled, "failing thread")) } } }
            @if troubled > 0 && failing.is_empty() { p.hint { "They are on the first pages." } }
            ul.rows.trouble {
                @for pause in reading.pauses.iter().take(MOST_OPEN) { (health::pause_row(pause)) }
                @for account in failing_accounts.iter().take(PAGE) { (account_row(account)) }
                @for channel in reading.failing_channels.iter().take(PAGE) { (channel_row(channel, &context)) }
                @for (row, overview) in failing.iter().take(MOST_OPEN) { (thread_row(row, overview, &context)) }
            }
        }
        @if failing.len() > MOST_OPEN {
            details open[wanted.offset > 0] {
                summary { (count(troubled - MOST_OPEN, "more failing thread")) }
                ul.rows.trouble { @for (row, overview) in &failing[MOST_OPEN..] { (thread_row(row, overview, &context)) } }
                (pages(troubled))
            }
        }
        @if listed.lagging_audits > 0 {
            p.problem { "Audits lag in " (count(listed.lagging_audits, "thread")) ", so old edits may be found late. Raise " code { "audit_interval" } ", or shorten " code { "follow_for" } "." }
        }
        (health::short_turns(&causes, &context))
        (missed::section(&mentions, page, &context))
        (health::quotas(&reading))
        h2 { "Followed threads" @if listed.total > 0 { " " span.total { (listed.total) } } }
        (explain::form(""))
        p.hint { "The one with the latest call or message is first." }
        @if listed.total == 0 {
            (empty("No threads yet", html! { "A thread is followed once a call names it, or if its channel is in " code { "channels" } "." }))
        } @else if fine.is_empty() && troubled < listed.total {
            p.hint { "Those that do not fail begin on a later page." }
        }
        ul.rows { @for (row, overview) in fine { (thread_row(row, overview, &context)) } }
        (pages(listed.total))
    };
    Ok(WebPage::new("Threads", "Threads", body))
}

async fn questions_of(
    threadmend: &Threadmend,
    causes: &[Vec<&ShortTurn>],
    agent: &str,
) -> crate::error::Result<HashMap<MessageId, HistoryMessage>> {
    let turns = causes.iter().flat_map(|cause| health::listed(cause));
    let triggers: Vec<_> = turns
        .filter_map(|turn| Some((turn.session_key.clone(), turn.trigger.clone()?)))
        .collect();
    let scope = Scope::ours(agent);
    let read = move |this: &Threadmend| {
        // A turn whose session has gone is listed without its question.
        let question = |(key, id): &(SessionKey, MessageId)| {
            let (_, mut found) = this
                .library
                .messages_named(key, &scope, std::slice::from_ref(id))
                .ok()?;
            Some((id.clone(), found.pop()?))
        };
        Ok(map_on_threads(&triggers, 1, question)
            .into_iter()
            .flatten()
            .collect())
    };
    threadmend.blocking(read).await
}

/// A row whose session cannot be looked up gets an empty overview, so that the page still shows.
async fn overviews_of(
    threadmend: &Threadmend,
    rows: &[ThreadRow],
    agent: &str,
) -> crate::error::Result<Vec<Overview>> {
    let (scope, keys): (_, Vec<SessionKey>) = (
        Scope::ours(agent),
        rows.iter().map(|row| row.session_key.clone()).collect(),
    );
    let describe = move |this: &Threadmend| {
        Ok(map_on_threads(&keys, 1, |key| {
            this.library.overview_of(key, &scope).unwrap_or_default()
        }))
    };
    threadmend.blocking(describe).await
}

/// A reason's message has the cure.
fn trouble(reason: &Reason, since: Option<Millis>, next_try_at: Option<Millis>) -> Markup {
    html! {
        p.problem { (reason) }
        @if let Some(since) = since {
            p.hint { "Failing since " (moment(since)) @if let Some(at) = next_try_at { ", next try at " (moment(at)) } }
        }
    }
}

fn account_row(account: &AccountRow) -> Markup {
    html! {
        li {
            div.headline { span.title { "The account " (account.platform) "@" (account.name) } }
            @if let Some(reason) = &account.reason { (trouble(reason, account.failing_since, None)) }
        }
    }
}

fn channel_row(failing: &FailingChannel, context: &RowContext) -> Markup {
    html! {
        li {
            div.headline { span.title { "The channel " (context.channels.name(&failing.channel)) } (context.channels.link(&failing.channel)) }
            (trouble(&failing.reason, Some(failing.since), Some(failing.next_try_at)))
        }
    }
}

fn thread_row(row: &ThreadRow, overview: &Overview, context: &RowContext) -> Markup {
    let is_unread = row.synced_at.is_none() && !row.troubled;
    let more = html! {
        @match &row.reason {
            _ if is_unread => span.tag { "not read yet" },
            // The thread is deleted, its account is removed, or it has long been quiet.
            Some(reason) if !row.troubled => span.tag title=(reason) { "no longer read" },
            _ => (status(row.status)),
        }
        @if !row.followed { span.tag { "quiet" } }
        @if row.pending > 0 { span.tag.pending title="Messages and changes that no committed turn has had" { (row.pending) " new to the bot" } }
        @if let Some(at) = row.synced_at { span.hint { @if row.reason.is_some() { "tried " } @else { "read " } (moment(at)) } }
        a href=(links::explain(&row.thread, row.session_key.as_str())) { "Explain" }
    };
    html! {
        li {
            (context.channels.heading(&context.session(&row.session_key).newest(), Some(&row.thread), overview, more))
            @if let Some(reason) = row.reason.as_ref().filter(|_| row.troubled) { (trouble(reason, row.failing_since, row.next_try_at)) }
        }
    }
}

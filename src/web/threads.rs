//! How the daemon is doing: what fails, what the bot has missed, the quota, and the followed
//! threads.

use axum::extract::State;
use maud::{Markup, html};
use rayon::prelude::*;
use serde::Deserialize;

use super::{
    conversation::Channels,
    explain,
    layout::{WebPage, empty, moment, pager, status},
    links::{self, href},
    params::QueryOf,
    text,
};
use crate::{
    api::{
        Threadmend,
        accounts::AccountRow,
        erasure::NoParams,
        threads::{MissedParams, ThreadsParams},
    },
    core::{Reason, ReasonCode, SessionKey, text::count, time::Millis},
    follow::{FailingChannel, Missed, MissedMentions, ThreadRow},
    history::{Overview, Scope, StoreKind},
    server::App,
};

const PAGE: usize = 50;
const PERIODS: [u64; 4] = [1, 7, 30, 365];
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
}

/// What the rows of one page share.
struct RowContext<'a> {
    agent: &'a str,
    channels: Channels,
}

impl RowContext<'_> {
    fn session<'a>(&'a self, key: &'a SessionKey) -> links::SessionLink<'a> {
        links::SessionLink {
            key: key.as_str(),
            store: StoreKind::Threadmend,
            agent: self.agent,
        }
    }
}

/// A session that has only just begun has had no read to fail.
fn is_failing(row: &ThreadRow) -> bool {
    let is_unread = |reason: &Reason| {
        reason.code == ReasonCode::Unavailable
            && row.synced_at.is_none()
            && row.failing_since.is_none()
    };
    row.reason.as_ref().is_some_and(|reason| !is_unread(reason))
}

pub async fn threads(
    State(app): State<App>,
    QueryOf(wanted): QueryOf<ThreadsQuery>,
) -> Result<WebPage, WebPage> {
    let (threadmend, days) = (&app.threadmend, wanted.days.unwrap_or(DEFAULT_DAYS));
    let (listed, mentions, accounts) = tokio::try_join!(
        threadmend.threads(ThreadsParams {
            limit: Some(PAGE),
            offset: Some(wanted.offset),
            account: None
        }),
        threadmend.missed(MissedParams {
            max_age_ms: Some(days.saturating_mul(86_400_000)),
            reread: Some(false),
            ..MissedParams::default()
        }),
        threadmend.list_accounts(NoParams {}),
    )?;
    let failing_channels = threadmend.followers.failing_channels();
    let agent = threadmend.config().agent.clone();
    let scope = Scope::ours(&agent);
    let keys: Vec<SessionKey> = listed
        .threads
        .iter()
        .map(|row| row.session_key.clone())
        .collect();
    // A row whose transcript cannot be opened says why by itself.
    let describe = move |this: &Threadmend| {
        Ok(keys
            .par_iter()
            .map(|key| this.library.overview_of(key, &scope).unwrap_or_default())
            .collect())
    };
    let overviews: Vec<Overview> = threadmend.blocking(describe).await?;

    let missed: Vec<&Missed> = mentions
        .missed
        .iter()
        .rev()
        .skip(wanted.skip)
        .take(PAGE)
        .collect();
    let named = failing_channels
        .iter()
        .take(PAGE)
        .map(|failing| &failing.channel);
    let named = named
        .chain(missed.iter().map(|mention| &mention.thread))
        .chain(listed.threads.iter().map(|row| &row.thread));
    let setting = RowContext {
        agent: &agent,
        channels: Channels::of(&app, named.cloned().collect()).await,
    };
    let (failing, fine): (Vec<_>, Vec<_>) = listed
        .threads
        .iter()
        .zip(&overviews)
        .partition(|(row, _)| is_failing(row));
    let failing_accounts: Vec<&AccountRow> = accounts
        .accounts
        .iter()
        .filter(|account| account.reason.is_some())
        .collect();
    let body = html! {
        h1 { "Threads" }
        @if !(failing_accounts.is_empty() && failing_channels.is_empty() && failing.is_empty()) {
            h2 { "Trouble" }
            ul.rows.trouble {
                @for account in failing_accounts.iter().take(PAGE) { (account_row(account)) }
                @for channel in failing_channels.iter().take(PAGE) { (channel_row(channel, &setting)) }
                @for (row, overview) in failing.iter().take(MOST_OPEN) { (thread_row(row, overview, &setting)) }
            }
        }
                @if failing.len() > MOST_OPEN {
            details {
                summary { (count(failing.len() - MOST_OPEN, "more failing thread")) }
                ul.rows.trouble { @for (row, overview) in &failing[MOST_OPEN..] { (thread_row(row, overview, &setting)) } }
            }
        }
        @if listed.lagging_audits > 0 {
            p.problem { "Audits lag in " (count(listed.lagging_audits, "thread")) ", so old edits may be found late. Raise " code { "audit_interval" } ", or shorten " code { "follow_for" } "." }
        }
        (missed_mentions(&mentions, &missed, days, wanted.skip, &setting))
        (quotas(threadmend))
        h2 { "Followed threads" @if listed.total > 0 { " " span.total { (listed.total) } } }
        (explain::form(""))
        @if listed.total == 0 {
            (empty("No threads yet", html! { "A thread is followed once a call names it, or if its channel is in " code { "channels" } "." }))
        }
        ul.rows { @for (row, overview) in fine { (thread_row(row, overview, &setting)) } }
        (pager("/threads", &[("days", &days.to_string())], wanted.offset, PAGE, listed.total))
    };
    Ok(WebPage::new("Threads", "Threads", body))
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

fn channel_row(failing: &FailingChannel, setting: &RowContext) -> Markup {
    html! {
        li {
            div.headline { span.title { "The channel " (setting.channels.name(&failing.channel)) } (setting.channels.link(&failing.channel)) }
            (trouble(&failing.reason, Some(failing.since), Some(failing.next_try_at)))
        }
    }
}

fn thread_row(row: &ThreadRow, overview: &Overview, setting: &RowContext) -> Markup {
    let more = html! {
        @if row.synced_at.is_some() || is_failing(row) { (status(row.status)) } @else { span.tag { "not read yet" } }
        @if !row.followed { span.tag { "quiet" } }
        @if row.pending > 0 { span.tag.pending title="Messages and changes that no commit has acknowledged" { (row.pending) " pending" } }
        @if let Some(at) = row.synced_at { span.hint { @if is_failing(row) { "tried " } @else { "read " } (moment(at)) } }
        a href=(links::explain(&row.thread, row.session_key.as_str())) { "Explain" }
    };
    html! {
        li {
            (setting.channels.heading(&setting.session(&row.session_key).newest(), Some(&row.thread), overview, more))
            @if let Some(reason) = row.reason.as_ref().filter(|_| is_failing(row)) { (trouble(reason, row.failing_since, row.next_try_at)) }
        }
    }
}

fn missed_mentions(
    all: &MissedMentions,
    page: &[&Missed],
    days: u64,
    skip: usize,
    setting: &RowContext,
) -> Markup {
    const MOST_REASONS: usize = 5;
    let at = |days: u64, skip: usize| {
        href(
            "/threads",
            &[("days", &days.to_string()), ("skip", &skip.to_string())],
        ) + "#missed"
    };
    let (total, end) = (all.missed.len(), skip.saturating_add(PAGE));
    html! {
        div.section #missed {
            h2 { "Missed mentions" @if total > 0 { " " span.total { (total) } } }
            nav.periods aria-label="Period" {
                @for period in PERIODS { a href=(at(period, 0)) aria-current=[(period == days).then_some("true")] { (count(period as usize, "day")) } }
            }
        }
        @if !all.unchecked.is_empty() {
            details.problem {
                summary { "There may be more, since " (count(all.unchecked.len(), "conversation")) " could not be read." }
                @for unchecked in all.unchecked_reasons.iter().take(MOST_REASONS) { p { bdi.key { (unchecked.thread) } " " (unchecked.reason) } }
            }
        } @else if total == 0 {
            p.hint { "The bot has acknowledged every mention of the last " (count(days as usize, "day")) "." }
        }
        ul.rows.missed { @for mention in page { (mention_row(mention, setting)) } }
        @if total > PAGE {
            nav.pager aria-label="Pages of mentions" {
                @if skip > 0 { a href=(at(days, skip.min(total).saturating_sub(PAGE))) { "Newer" } }
                span { (skip.saturating_add(1).min(total)) "–" (end.min(total)) " of " (total) }
                @if end < total { a href=(at(days, end)) { "Older" } }
            }
        }
    }
}

fn mention_row(mention: &Missed, setting: &RowContext) -> Markup {
    let words = text::excerpt(&mention.text);
    html! {
        li {
            div.headline {
                a.snippet href=(setting.session(&mention.session_key).message(&mention.message_id)) {
                    bdi { @if words.is_empty() { "A message without text" } @else { (words) } }
                }
                (moment(mention.timestamp))
            }
            div.line {
                bdi.author { (mention.author.name) }
                (setting.channels.name(&mention.thread))
                @if mention.bot_posted_after { span.tag { "the bot has posted since" } } @else { span.tag.bad { "no post since" } }
                (setting.channels.link(&mention.thread))
            }
        }
    }
}

/// The busiest quotas, by the requests of the last minute.
fn quotas(threadmend: &Threadmend) -> Markup {
    const MOST_ROWS: usize = 10;
    let mut rows = Vec::new();
    for source in threadmend.parts.accounts.in_use() {
        let (account, limit) = (
            source.account().label(),
            source.account().requests_per_minute.get(),
        );
        let used = source
            .transport()
            .usage()
            .into_iter()
            .filter(|(_, usage)| usage.waiting + usage.background > 0);
        rows.extend(used.map(|(lane, usage)| (account.clone(), lane, usage, limit)));
    }
    rows.sort_by_key(|(account, lane, usage, limit)| {
        (
            std::cmp::Reverse((usage.waiting + usage.background) * 1000 / *limit as usize),
            account.clone(),
            *lane,
        )
    });
    html! {
        h2 { "Quota in the last minute" }
        @if rows.is_empty() { p.hint { "No request was made." } }
        ul.rows.quotas {
            @for (account, lane, usage, limit) in rows.into_iter().take(MOST_ROWS) {
                @let used = usage.waiting + usage.background;
                li {
                    span { (account) " " code { (lane) } }
                    meter value=(used) max=(limit) aria-label="Requests" {}
                    span.hint { (used) " of " (limit) ", " (usage.waiting) " for waiting calls" }
                }
            }
        }
    }
}

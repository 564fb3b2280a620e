//! The verdict on each message of a thread, read from the platform now.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    conversation::Channels,
    layout::{WebPage, empty, moment, pager, problem, status},
    links,
    params::{QueryOf, given},
};
use crate::{
    api::threads::ExplainParams,
    core::{ReasonCode, SessionKey, Status, ThreadRef, Verdict},
    error::{Error, Result},
    history::StoreKind,
    platforms::GivenThread,
    server::{App, status_of},
    sync::Explained,
    transcript::Catalog,
};

const PAGE: usize = 1000;
const DEADLINE_MS: u64 = 30_000;
/// A link does not say which account can read it, so this many guesses are tried.
const MOST_GUESSES: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ExplainQuery {
    thread: String,
    key: String,
    offset: usize,
}

pub fn form(thread: &str) -> Markup {
    html! {
        form.filters action="/thread" {
            label.wide { "Explain any thread" input name="thread" value=(thread) placeholder="A link to a message, or a thread's name" required; }
            button { "Explain" }
        }
    }
}

/// A thread that may be meant, and the session that holds it.
struct Guess {
    thread: ThreadRef,
    key: Option<SessionKey>,
}

/// If an account has a session on one of them, the other accounts are not tried.
async fn guesses(app: &App, wanted: &ExplainQuery) -> Result<Vec<Guess>> {
    let named = GivenThread::parse(&wanted.thread).map_err(Error::invalid)?;
    let (accounts, platform) = (&app.threadmend.parts.accounts, named.platform.key());
    let mut threads = named.readings(&accounts.default_on(platform));
    for source in accounts
        .in_use()
        .iter()
        .filter(|source| named.account.is_none() && source.account().dialect.key == platform)
    {
        let others: Vec<_> = named
            .readings(&source.account().name)
            .into_iter()
            .filter(|other| !threads.contains(other))
            .collect();
        threads.extend(others);
    }
    let given_key = given(&wanted.key).and_then(|key| key.parse::<SessionKey>().ok());
    let find = move |catalog: &Catalog| {
        let guess = |thread: ThreadRef| {
            let keys = catalog
                .active_on(&thread)
                .map(|file| file.header.session_key.clone());
            // A key that the bot chose is the one that it reads.
            let key = keys.min_by_key(|key| {
                (
                    Some(key) != given_key.as_ref(),
                    *key == SessionKey::default_for(&thread),
                    key.clone(),
                )
            });
            Guess { thread, key }
        };
        threads.into_iter().map(guess).collect::<Vec<_>>()
    };
    let mut guesses = app.threadmend.parts.store.look(find).await?;
    let held_on = guesses
        .iter()
        .find(|guess| guess.key.is_some())
        .map(|guess| guess.thread.account().to_owned());
    guesses.retain(|guess| {
        held_on
            .as_ref()
            .is_none_or(|account| guess.thread.account() == account)
    });
    Ok(guesses)
}

/// The first guess that the platform knows, or else the last failure.
async fn read(app: &App, wanted: &ExplainQuery) -> Result<(Explained, bool)> {
    let mut outcome = Err(Error::not_found("there is no such thread"));
    for Guess { thread, key } in guesses(app, wanted).await?.into_iter().take(MOST_GUESSES) {
        let has_session = key.is_some();
        let params = ExplainParams {
            thread: thread.to_string(),
            session_key: key,
            deadline_ms: Some(DEADLINE_MS),
        };
        let explained = match app.threadmend.explain(params).await {
            Ok(explained) => explained,
            Err(error) => {
                outcome = outcome.or(Err(error));
                continue;
            }
        };
        let is_unknown = |code| {
            matches!(
                code,
                ReasonCode::NotFound | ReasonCode::Forbidden | ReasonCode::Auth
            )
        };
        if has_session
            || explained.status != Status::Failed
            || !explained
                .reason
                .as_ref()
                .is_some_and(|reason| is_unknown(reason.code))
        {
            return Ok((explained, has_session));
        }
        outcome = Ok((explained, false));
    }
    outcome
}

pub async fn explain(State(app): State<App>, QueryOf(wanted): QueryOf<ExplainQuery>) -> WebPage {
    let (explained, has_session) = match read(&app, &wanted).await {
        Ok(read) => read,
        Err(error) => {
            let body = html! { h1 { "Explain" } (form(&wanted.thread)) (problem(&error)) };
            return WebPage {
                status: status_of(&error),
                ..WebPage::new("Threads", "Explain", body)
            };
        }
    };
    let (thread, agent) = (&explained.thread, app.threadmend.config().agent.clone());
    let channels = Channels::of(&app, vec![thread.clone()]).await;
    let session = links::SessionLink {
        key: explained.session_key.as_str(),
        store: StoreKind::Threadmend,
        agent: &agent,
    };
    let body = html! {
        h1 { "Explain" }
        (form(&wanted.thread))
        div.line.actions {
            (channels.name(thread)) (status(explained.status))
            span.hint { "Read from the platform just now. Nothing was stored." }
            @if has_session { a href=(session.newest()) { "Session" } }
            (channels.link(thread))
        }
        @if let Some(reason) = &explained.reason { (problem(reason)) }
        @if !explained.messages.is_empty() {
            (verdicts(&explained, wanted.offset))
        } @else if explained.reason.is_none() {
            (empty("No messages", html! { "Nothing has been posted in this thread." }))
        }
        (pager("/thread", &[("thread", &wanted.thread), ("key", &wanted.key)], wanted.offset, PAGE, explained.messages.len()))
    };
    WebPage::new("Threads", thread, body)
}

fn verdicts(explained: &Explained, offset: usize) -> Markup {
    html! {
        table.verdicts {
            thead { tr { th { "Author" } th { "Message" } th { "Verdict" } th { "Why" } } }
            tbody {
                @for row in explained.messages.iter().skip(offset).take(PAGE) {
                    tr {
                        td { bdi.author { (row.author.name) } " " span.tag { (row.author.kind) } br; (moment(row.timestamp)) }
                        td { bdi { (super::text::plain(&row.preview)) } }
                        td { span.tag.good[row.verdict == Verdict::Adopt].pending[row.verdict == Verdict::Present] { (row.verdict) } }
                        td.hint { (row.why) }
                    }
                }
            }
        }
    }
}

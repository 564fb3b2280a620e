//! The verdict on each message of a thread, read from the platform now.

use axum::{extract::State, http::HeaderMap};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    conversation::Channels,
    layout::{WebPage, empty, moment, pager, problem, status},
    links,
    params::{QueryOf, given, is_from_another_site, linked_in},
};
use crate::{
    accounts::label_of,
    api::threads::ExplainParams,
    core::{AuthorKind, MessageId, ReasonCode, SessionKey, Status, ThreadRef, Verdict},
    error::{Error, Result},
    history::{LinkedMessage, StoreKind},
    platforms::{self, GivenThread},
    server::{App, status_of},
    sync::Explained,
    transcript::Catalog,
};

const PAGE: usize = 1000;
const PREVIEW_CHARS: usize = 80;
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

/// For a link that has led to no session. None if the text is no link.
pub fn unheld(text: &str) -> Option<Markup> {
    GivenThread::parse(text).ok()?;
    let explain = links::href("/thread", &[("thread", text.trim())]);
    Some(empty(
        "No session holds it",
        html! { a href=(explain) { "Explain" } " reads it from the platform, and says why." },
    ))
}

/// A thread that may be meant, and the session that holds it.
struct Guess {
    thread: ThreadRef,
    key: Option<SessionKey>,
}

/// If an account has a session on one of them, the other accounts are not tried.
async fn guesses(
    app: &App,
    wanted: &ExplainQuery,
    linked: Option<&LinkedMessage>,
) -> Result<Vec<Guess>> {
    if let Some(linked) = linked
        .filter(|linked| wanted.key.is_empty() && linked.agent == app.threadmend.config().agent)
    {
        return Ok(vec![Guess {
            thread: linked.thread.clone(),
            key: Some(linked.key.clone()),
        }]);
    }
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
            // Prefer the given key, and then one that the bot chose, since that is the session that
            // the bot reads.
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

/// How much a failure says of the conversation, and not of an account that may have nothing to do
/// with it. None if the platform knows the conversation.
fn relevance(explained: &Explained) -> Option<u8> {
    match explained
        .reason
        .as_ref()
        .filter(|_| explained.status == Status::Failed)?
        .code
    {
        ReasonCode::Auth => Some(0),
        ReasonCode::NotFound => Some(1),
        ReasonCode::Forbidden => Some(2),
        _ => None,
    }
}

/// Whether the thread is only one post of our bot. With no replies, that is more likely an answer
/// in its channel, so the channel is explained instead.
fn is_a_lone_answer(explained: &Explained) -> bool {
    matches!(&explained.messages[..], [only] if only.author.kind == AuthorKind::Ours)
}

struct ExplainedGuess {
    explained: Explained,
    has_session: bool,
}

/// The first guess that the platform knows, or else the most telling failure.
async fn read(
    app: &App,
    wanted: &ExplainQuery,
    linked: Option<&LinkedMessage>,
) -> Result<ExplainedGuess> {
    let mut outcome: Result<ExplainedGuess> = Err(Error::not_found("there is no such thread"));
    let guesses = guesses(app, wanted, linked).await?;
    let takes_answers = |guess: &Guess| {
        guess.key.is_some()
            || platforms::of(&guess.thread)
                .is_some_and(|platform| platform.is_answered_in_place(&guess.thread))
    };
    let channel_takes_answers = guesses.iter().skip(1).any(takes_answers);
    for Guess { thread, key } in guesses.into_iter().take(MOST_GUESSES) {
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
        if !has_session && channel_takes_answers && is_a_lone_answer(&explained) {
            outcome = Ok(ExplainedGuess {
                explained,
                has_session,
            });
            continue;
        }
        if has_session || relevance(&explained).is_none() {
            return Ok(ExplainedGuess {
                explained,
                has_session,
            });
        }
        let knows_better = outcome.as_ref().is_ok_and(|best| {
            relevance(&best.explained).is_none_or(|best| Some(best) >= relevance(&explained))
        });
        if !knows_better {
            outcome = Ok(ExplainedGuess {
                explained,
                has_session,
            });
        }
    }
    outcome
}

pub async fn explain(
    State(app): State<App>,
    headers: HeaderMap,
    QueryOf(wanted): QueryOf<ExplainQuery>,
) -> WebPage {
    if is_from_another_site(&headers) {
        let body = html! {
            h1 { "Explain" }
            (form(&wanted.thread))
            p.hint { "Press Explain to read this thread from its platform. That uses the bot's quota." }
        };
        return WebPage::new("Threads", "Explain", body);
    }
    // If no transcript is found to hold the message, the thread is guessed from the link alone.
    let linked = linked_in(&app, &wanted.thread).await.ok().flatten();
    let ExplainedGuess {
        explained,
        has_session,
    } = match read(&app, &wanted, linked.as_ref()).await {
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
            span.hint {
                @match explained.status {
                    Status::Complete => "Read just now",
                    Status::Partial => "Read in part just now",
                    Status::Failed => "It could not be read",
                }
                " with the account " (label_of(thread)) ". Nothing was stored."
            }
            @if let Some(linked) = &linked { a href=(links::linked(linked)) { "The linked message and its turn" } }
            @if has_session { a href=(session.newest()) { "Session" } }
            (channels.link(thread))
        }
        @if let Some(reason) = &explained.reason { (problem(reason)) }
        @if !explained.messages.is_empty() {
            (verdicts(&explained, wanted.offset, GivenThread::parse(&wanted.thread).ok().and_then(|link| link.message)))
        } @else if explained.reason.is_none() {
            (empty("No messages", html! { "Nothing has been posted in this thread." }))
        }
        (pager("/thread", &[("thread", &wanted.thread), ("key", &wanted.key)], wanted.offset, PAGE, explained.messages.len()))
    };
    WebPage::new("Threads", thread, body)
}

fn in_words(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Adopt => "will be taken",
        Verdict::Present => "in the session",
        _ => "left out",
    }
}

fn verdicts(explained: &Explained, offset: usize, linked: Option<MessageId>) -> Markup {
    html! {
        table.verdicts {
            thead { tr { th { "Author" } th { "Message" } th { "Verdict" } th { "Why" } } }
            tbody {
                @for row in explained.messages.iter().skip(offset).take(PAGE) {
                    tr.hit[linked.as_ref() == Some(&row.message_id)] {
                        td { bdi.author { (row.author.name) } " " span.tag { (row.author.kind) } br; (moment(row.timestamp)) }
                        td { bdi { (super::text::excerpt(if row.start.is_empty() { &row.preview } else { &row.start }, PREVIEW_CHARS)) } }
                        td { span.tag.good[row.verdict == Verdict::Adopt].pending[row.verdict == Verdict::Present] title=(row.verdict) { (in_words(row.verdict)) } }
                        td.hint { (row.why) }
                    }
                }
            }
        }
    }
}

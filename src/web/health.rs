//! What holds reads up, and the turns that have suffered from it.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{layout::moment, links, messages::speaker, text, threads::RowContext};
use crate::{
    cache::ShortTurn,
    core::{ReasonCode, text::count},
    follow::{PlatformPause, ReadingHealth},
};

/// Of each cause, this many turns are listed.
const MOST_TURNS: usize = 20;
const MOST_QUOTAS: usize = 10;
const EXCERPT_CHARS: usize = 200;

pub fn pause_row(pause: &PlatformPause) -> Markup {
    html! {
        li {
            div.headline { span.title { "The platform has paused " (pause.account) } }
            p.problem { "It answered that there were too many requests, so turns lack what they cannot read." }
            p.hint {
                "No request " @if pause.route != "*" { "to " code { (pause.route) } " " } "is sent until " (moment(pause.until))
            }
        }
    }
}

/// The commonest cause first, each with its newest turn first.
pub fn by_cause(turns: &[ShortTurn]) -> Vec<Vec<&ShortTurn>> {
    let mut causes: Vec<Vec<&ShortTurn>> = Vec::new();
    for turn in turns {
        match causes
            .iter_mut()
            .find(|cause| cause[0].reason.code == turn.reason.code)
        {
            Some(cause) => cause.push(turn),
            None => causes.push(vec![turn]),
        }
    }
    causes.sort_by_key(|cause| Reverse(cause.len()));
    causes
}

pub fn listed<'a>(cause: &'a [&'a ShortTurn]) -> impl Iterator<Item = &'a ShortTurn> {
    cause.iter().take(MOST_TURNS).copied()
}

fn in_words(code: ReasonCode) -> String {
    match code {
        ReasonCode::RateLimited => "The rate limit was reached".into(),
        ReasonCode::Deadline => "The read took too long".into(),
        ReasonCode::Unavailable => "The platform did not answer".into(),
        ReasonCode::Auth => "The token was refused".into(),
        ReasonCode::Forbidden => "The bot may not read the conversation".into(),
        other => format!("The read failed as {other}"),
    }
}

pub fn short_turns(causes: &[Vec<&ShortTurn>], context: &RowContext) -> Markup {
    let total: usize = causes.iter().map(Vec::len).sum();
    html! {
        h2 #short { "Turns that lacked context in the last day" @if total > 0 { " " span.total { (total) } } }
        @if total == 0 { p.hint { "None that this daemon has noted since its cache was made." } }
        @for cause in causes {
            details.cause open[causes.len() == 1] {
                summary { (in_words(cause[0].reason.code)) ": " (count(cause.len(), "turn")) }
                p.problem { "The newest was told: " (cause[0].reason.message) }
                ul.rows { @for turn in listed(cause) { (short_turn(turn, context)) } }
                @if cause.len() > MOST_TURNS { p.hint { "These are the newest. " code { "threadmend call threads.health" } " lists all." } }
            }
        }
    }
}

fn short_turn(turn: &ShortTurn, context: &RowContext) -> Markup {
    let session = context.session(&turn.session_key);
    let question = turn
        .trigger
        .as_ref()
        .and_then(|id| context.questions.get(id));
    let link = context
        .has_session
        .contains(&turn.session_key)
        .then(|| match &turn.trigger {
            Some(id) if question.is_some() => session.message(id),
            _ => session.family(),
        });
    html! {
        li {
            div.headline {
                a.snippet href=[link] {
                    @match question {
                        Some(question) => { bdi.author { (speaker(question)) } " " bdi { (text::excerpt(&question.text(), EXCERPT_CHARS)) } },
                        None => "A turn whose question is not stored",
                    }
                }
                (moment(turn.at))
            }
            div.line {
                (context.channels.name(&turn.thread))
                a href=(links::explain(&turn.thread, turn.session_key.as_str())) { "Explain" }
                (context.channels.link(&turn.thread))
            }
        }
    }
}

pub fn quotas(health: &ReadingHealth) -> Markup {
    html! {
        h2 { "Quota in the last minute" }
        @if health.quotas.is_empty() { p.hint { "No request was made." } }
        ul.rows.quotas {
            @for quota in health.quotas.iter().take(MOST_QUOTAS) {
                @let used = quota.waiting + quota.background;
                li {
                    span { (quota.account) " " code { (quota.name) } }
                    @if health.pauses.iter().any(|pause| pause.account == quota.account && [&*quota.name, "*"].contains(&&*pause.route)) {
                        span.tag.bad { "paused by the platform" }
                    } @else {
                        meter value=(used) max=(quota.limit) optimum="0" low=(quota.limit * 3 / 4) high=(quota.limit.saturating_sub(1)) aria-label="Requests" {}
                    }
                    span.hint { (used) " of " (quota.limit) ", " (quota.waiting) " for waiting calls" }
                }
            }
        }
    }
}

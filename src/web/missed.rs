//! The mentions that the bot has not answered, and how far the search for them has reached.

use maud::{Markup, html};

use super::{
    layout::moment,
    links::href,
    text,
    threads::{PAGE, RowContext},
};
use crate::{
    core::text::count,
    follow::{Missed, MissedMentions},
};

const PERIODS: [u64; 4] = [1, 7, 30, 365];
const MOST_REASONS: usize = 5;
const EXCERPT_CHARS: usize = 200;

#[derive(Clone, Copy)]
pub struct MentionsPage {
    pub days: u64,
    /// How many of the newest are skipped.
    pub skip: usize,
    /// The platforms were asked. Otherwise only the stored sessions were looked at.
    pub has_searched: bool,
}

impl MentionsPage {
    pub fn of(self, all: &MissedMentions) -> impl Iterator<Item = &Missed> {
        all.missed.iter().rev().skip(self.skip).take(PAGE)
    }

    fn href(self) -> String {
        let search = if self.has_searched { "1" } else { "" };
        href(
            "/threads",
            &[
                ("days", &self.days.to_string()),
                ("skip", &self.skip.to_string()),
                ("search", search),
            ],
        ) + "#missed"
    }
}

pub fn section(all: &MissedMentions, page: MentionsPage, context: &RowContext) -> Markup {
    let MentionsPage { days, skip, .. } = page;
    let (total, end) = (all.missed.len(), skip.saturating_add(PAGE));
    let at = |days, skip| {
        MentionsPage {
            days,
            skip,
            has_searched: false,
        }
        .href()
    };
    html! {
        div.section #missed {
            h2 { "Missed mentions" @if total > 0 { " " span.total { (total) } } }
            nav.periods aria-label="Period" {
                @for period in PERIODS { a href=(at(period, 0)) aria-current=[(period == days).then_some("true")] { (count(period as usize, "day")) } }
            }
        }
        @if !all.unchecked.is_empty() {
            details.problem {
                summary { "There may be more, since " (count(all.unchecked.len(), "conversation")) " could not be read, or not yet." }
                @for unchecked in all.unchecked_reasons.iter().take(MOST_REASONS) { p { bdi.key { (unchecked.thread) } " " (unchecked.reason) } }
            }
        }
        (coverage(all, page))
        ul.rows.missed { @for mention in page.of(all) { (row(mention, context)) } }
        @if total > PAGE {
            nav.pager aria-label="Pages of mentions" {
                @if skip > 0 { a href=(at(days, skip.min(total).saturating_sub(PAGE))) { "Newer" } }
                span { (skip.saturating_add(1).min(total)) "–" (end.min(total)) " of " (total) }
                @if end < total { a href=(at(days, end)) { "Older" } }
            }
        }
    }
}

fn coverage(all: &MissedMentions, page: MentionsPage) -> Markup {
    let search = MentionsPage {
        skip: 0,
        has_searched: true,
        ..page
    }
    .href();
    html! {
        div.coverage.hint {
            p {
                @if all.missed.is_empty() { "None was found in the last " (count(page.days as usize, "day")) ". " }
                @if !page.has_searched {
                    "Only the conversations that have a session were looked at, as they were last read. Other channels, new threads and first DMs were not. "
                    a href=(search) { "Look in every conversation" }
                } @else if all.finished {
                    "Every conversation that the platforms list for the bot was looked at" @if !all.unchecked.is_empty() { ", but for those above" } "."
                } @else {
                    "The search goes on in the background. " a href=(search) { "See how far it has got" }
                }
            }
            @for gap in all.not_covered.iter().filter(|_| page.has_searched).take(MOST_REASONS) { p { "Not covered: " (gap) } }
            @if page.has_searched && all.not_covered.len() > MOST_REASONS { p { (all.not_covered.len() - MOST_REASONS) " more such notes are in " code { "threads.missed" } "." } }
        }
    }
}

fn row(mention: &Missed, context: &RowContext) -> Markup {
    let words = text::excerpt(&mention.text, EXCERPT_CHARS);
    let link = context.has_session.contains(&mention.session_key).then(|| {
        context
            .session(&mention.session_key)
            .message(&mention.message_id)
    });
    html! {
        li {
            div.headline {
                a.snippet href=[link] { bdi { @if words.is_empty() { "A message without text" } @else { (words) } } }
                (moment(mention.timestamp))
            }
            div.line {
                bdi.author { (mention.author.name) }
                (context.channels.name(&mention.thread))
                @if mention.bot_posted_after { span.tag { "the bot has posted since" } } @else { span.tag.bad { "no post since" } }
                (context.channels.link(&mention.thread))
            }
        }
    }
}

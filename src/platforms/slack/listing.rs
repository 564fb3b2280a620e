//! Finds changed threads with `conversations.history`, which gives each root with its
//! `latest_reply`.

use std::collections::BTreeSet;

use tokio::sync::mpsc;

use super::{
    api::{Messages, stats_of},
    ids::{Address, Ts, path_of_thread},
    message, methods,
    reading::HISTORY_PAGE,
    survey::Cursors,
    workspace::Workspace,
};
use crate::{
    core::{Reason, ThreadRef, ThreadStats, json::lenient, time::Millis},
    http::Context,
    platforms::adapter::source::{Identity, ListRequest, ListedThread, Source},
};

/// A million messages. Past them, watched threads are read directly.
const MOST_PAGES: usize = 1000;

struct Root {
    ts: Ts,
    stats: ThreadStats,
    /// It has replies, or mentions our bot.
    is_worth_a_session: bool,
}

struct ListingPage {
    roots: Vec<Root>,
    next: Option<String>,
}

/// Pages back through a channel for as long as discovery needs that, or as it is cheaper than
/// reading the watched threads directly.
pub async fn list(
    workspace: &Workspace,
    request: &ListRequest,
    found: &mpsc::UnboundedSender<Vec<ListedThread>>,
    cx: &Context,
) -> Result<Vec<ThreadRef>, Reason> {
    let ListRequest {
        channel,
        watched,
        discover_since,
    } = request;
    if discover_since.is_none() && watched.len() <= 1 {
        return Ok(watched.clone());
    }
    let thread_under = |root| workspace.account().thread(&path_of_thread(channel, root));
    let mut unseen: BTreeSet<Ts> = watched
        .iter()
        .filter_map(|thread| Address::of(thread).root)
        .collect();

    let mut history = methods::history(channel, HISTORY_PAGE);
    if let (None, Some(oldest), Some(latest)) = (discover_since, unseen.first(), unseen.last()) {
        history = history
            .with_oldest((*oldest).into())
            .with_latest((*latest).into())
            .with_inclusive(true);
    }
    let mut cursors = Cursors::default();
    for _ in 0..MOST_PAGES {
        let identity = workspace.identity(cx).await?;
        let body = workspace.api.post(&history, cx).await?;
        let page = workspace
            .transport()
            .parse(body, move |body| parse_page(body, &identity))
            .await?;

        let mut listed = Vec::new();
        for root in &page.roots {
            let discoverable = discover_since.is_some() && root.is_worth_a_session;
            if unseen.remove(&root.ts) || discoverable {
                let newest = root.stats.latest.map_or(root.ts, Ts::at);
                listed.push(ListedThread {
                    thread: thread_under(root.ts),
                    stats: root.stats,
                    active_at: newest.time(),
                    discoverable,
                });
            }
        }
        // The receiver has gone only if the daemon is stopping.
        found.send(listed).ok();

        let times = || page.roots.iter().map(|root| root.ts.time());
        let is_worth_more = times()
            .min()
            .zip(times().max())
            .is_none_or(|(oldest, newest)| {
                discover_since.is_some_and(|since| oldest > since)
                    || is_worth_paging(&unseen, oldest, newest - oldest)
            });
        let Some(cursor) = page.next.filter(|_| is_worth_more) else {
            break;
        };
        history.cursor = Some(cursors.follow(&cursor)?.into());
    }
    Ok(unseen.into_iter().map(thread_under).collect())
}

fn parse_page(body: &str, identity: &Identity) -> serde_json::Result<ListingPage> {
    let answer: Messages = serde_json::from_str(body)?;
    let root = |message: serde_json::Value| {
        let ts = Ts::in_field(&message, "ts")?;
        if Ts::in_field(&message, "thread_ts").is_some_and(|parent| parent != ts) {
            return None;
        }
        let stats = stats_of(&message);
        let has_replies = stats.replies.is_some_and(|replies| replies > 0);
        Some(Root {
            ts,
            stats,
            is_worth_a_session: has_replies || message::calls_for_us(&message, identity),
        })
    };
    let roots = answer
        .messages
        .iter()
        .filter_map(|raw| root(lenient(raw).0))
        .collect();
    Ok(ListingPage {
        roots,
        next: answer.next_cursor(),
    })
}

/// Whether some number of further pages would find more of the `unseen` threads than it takes
/// requests. Each page is assumed to span `page_span`, going back from `reached`.
fn is_worth_paging(unseen: &BTreeSet<Ts>, reached: Millis, page_span: Millis) -> bool {
    let older = unseen.iter().rev().filter(|root| root.time() <= reached);
    older.zip(1..).any(|(root, threads)| {
        let pages = (reached - root.time()) / page_span.max(1) + 1;
        pages < threads
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_far_threads_are_read_directly_and_many_are_listed() {
        let roots = |seconds: &[u64]| {
            seconds
                .iter()
                .filter_map(|at| Ts::parse(&format!("{at}.0")))
                .collect()
        };
        assert!(!is_worth_paging(&roots(&[990]), 1_000_000, 100_000));
        assert!(is_worth_paging(&roots(&[990, 950]), 1_000_000, 100_000));
        assert!(!is_worth_paging(
            &roots(&[100, 300, 500]),
            1_000_000,
            100_000
        ));
    }
}

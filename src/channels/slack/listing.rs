//! Finds changed threads with `conversations.history`, which gives each root with its `latest_reply`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Messages, Slack, message, tally_of, ts};
use crate::{
    channels::{Call, Channel, Listed, Survey, Watched, lenient},
    error::blocking,
    model::{MessageId, Reason, ReasonCode, ThreadRef, time::Millis},
};

/// A million messages. Past them, watched threads are read directly.
const MOST_PAGES: usize = 1000;

pub async fn survey(slack: &Slack, watched: &[Watched], since: Millis, call: &Call) -> Survey {
    let account = slack.account();
    let mut channels: BTreeMap<&str, BTreeSet<MessageId>> = account
        .channels
        .iter()
        .map(|channel| (channel.as_str(), BTreeSet::new()))
        .collect();
    for Watched { thread, .. } in watched {
        channels
            .entry(&thread.channel)
            .or_default()
            .insert(thread.root);
    }
    let mut survey = Survey::default();
    for (channel, mut unseen) in channels {
        let discover_since = account
            .channels
            .iter()
            .any(|followed| followed == channel)
            .then_some(since);
        if (discover_since.is_some() || unseen.len() > 1)
            && let Err(reason) = list(
                slack,
                channel,
                discover_since,
                &mut unseen,
                &mut survey.listed,
                call,
            )
            .await
        {
            survey.failures.push(Reason::new(
                reason.code,
                format!("cannot list {channel}: {}", reason.message),
            ));
        }
        survey.unlisted.extend(
            unseen
                .into_iter()
                .map(|root| ThreadRef::new(&account.name, channel, root)),
        );
    }
    survey
}

/// Pages back through a channel for as long as that is needed for discovery, or cheaper than reading `unseen` directly.
async fn list(
    slack: &Slack,
    channel: &str,
    discover_since: Option<Millis>,
    unseen: &mut BTreeSet<MessageId>,
    listed: &mut Vec<Listed>,
    call: &Call,
) -> Result<(), Reason> {
    let identity = slack.identity(call).await?;
    let mut window = vec![("channel", channel.to_owned()), ("limit", "999".into())];
    if let (None, Some(oldest), Some(latest)) = (discover_since, unseen.first(), unseen.last()) {
        window.extend([
            ("oldest", oldest.to_string()),
            ("latest", latest.to_string()),
            ("inclusive", "true".into()),
        ]);
    }
    let place: (Arc<str>, Arc<str>) = (slack.account().name.as_str().into(), channel.into());
    let mut cursor = None;
    for _ in 0..MOST_PAGES {
        let form: Vec<_> = window
            .iter()
            .cloned()
            .chain(cursor.clone().map(|cursor| ("cursor", cursor)))
            .collect();
        let answer: Messages = slack.api.call("conversations.history", &form, call).await?;
        let next = answer
            .next_cursor()
            .filter(|next| Some(next) != cursor.as_ref());
        let ((account, channel), identity) = (place.clone(), identity.clone());
        let read = move || {
            let top_level = answer
                .messages
                .iter()
                .map(|raw| lenient(raw).0)
                .filter_map(|root| {
                    let id = ts(&root, "ts")
                        .filter(|&id| ts(&root, "thread_ts").is_none_or(|parent| parent == id))?;
                    let tally = tally_of(&root);
                    let calls_for_us = || message::calls_for_us(&root, &identity);
                    let discoverable =
                        discover_since.is_some() && (tally.replies > Some(0) || calls_for_us());
                    Some(Listed {
                        thread: ThreadRef {
                            account: account.clone(),
                            channel: channel.clone(),
                            root: id,
                        },
                        tally,
                        discoverable,
                    })
                });
            Ok(top_level.collect::<Vec<_>>())
        };
        let page = blocking(read)
            .await
            .map_err(|error| Reason::new(ReasonCode::Unreadable, error.to_string()))?;
        let times = || page.iter().map(|root| root.thread.root.time());
        let reach = times().min().zip(times().max());
        listed.extend(
            page.into_iter()
                .filter(|root| unseen.remove(&root.thread.root) || root.discoverable),
        );
        let go_on = reach.is_none_or(|(oldest, newest)| {
            discover_since.is_some_and(|since| oldest > since)
                || is_worth_paging(unseen, oldest, newest - oldest)
        });
        cursor = next.filter(|_| go_on);
        if cursor.is_none() {
            break;
        }
    }
    Ok(())
}

/// Whether, at the time that one page spans, some number of further pages would reach more threads than they cost.
fn is_worth_paging(unseen: &BTreeSet<MessageId>, reached: Millis, page_span: Millis) -> bool {
    let older = unseen.iter().rev().filter(|root| root.time() <= reached);
    older
        .zip(1..)
        .any(|(root, threads)| (reached - root.time()) / page_span.max(1) + 1 < threads)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_far_threads_are_read_directly_and_many_are_listed() {
        let roots = |seconds: &[u64]| {
            seconds
                .iter()
                .map(|at| format!("{at}.000000").parse().unwrap())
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

//! What `doctor` checks on Slack.

use std::time::Duration;

use super::{Messages, Slack, tally_of, ts};
use crate::{
    channels::{Call, Channel, Finding, lenient},
    model::{Reason, ReasonCode, ThreadRef},
};

const HISTORY_SCOPES: [(&str, &str); 4] = [
    ("channels:history", "public channels"),
    ("groups:history", "private channels"),
    ("im:history", "DMs"),
    ("mpim:history", "group DMs"),
];
/// The page size of apps that are held to one request a minute.
const RESTRICTED_PAGE: usize = 15;

pub async fn examine(slack: &Slack, sample: Option<&ThreadRef>, call: &Call) -> Vec<Finding> {
    let identity = match slack.identity(call).await {
        Ok(identity) => identity,
        Err(reason) => return vec![Finding::wrong(reason.message)],
    };
    let mut findings = vec![Finding::fine(format!(
        "signed in as {} ({})",
        identity.name,
        identity.ids.join(", ")
    ))];
    if !identity.ids.iter().any(|id| id.starts_with('B')) && slack.account().self_ids.is_empty() {
        findings.push(Finding::wrong(
            "this is a person's token, so we cannot tell which bot is ours; put its user id and bot id in self_ids",
        ));
    }
    findings.extend(scopes(slack));

    let mut channels: Vec<&str> = slack
        .account()
        .channels
        .iter()
        .map(String::as_str)
        .collect();
    channels.extend(
        sample
            .map(|thread| &*thread.channel)
            .filter(|_| slack.account().channels.is_empty()),
    );
    let mut restricted = None;
    for channel in channels {
        let probed = probe(
            slack,
            channel,
            restricted.is_none(),
            &call.within(Duration::from_secs(20)),
        )
        .await;
        findings.push(match probed {
            Ok(short_pages) => {
                restricted = restricted.max(Some(short_pages));
                Finding::fine(format!("can read {channel}"))
            }
            Err(reason) if reason.code == ReasonCode::RateLimited => {
                restricted = Some(true);
                continue;
            }
            Err(reason) => Finding::wrong(format!("cannot read {channel}: {}", reason.message)),
        });
    }
    findings.push(match restricted {
        Some(true) => Finding::wrong(
            "Slack seems to allow one request a minute and 15 messages a page, as for apps distributed outside the \
             Marketplace; read with an internal app of the workspace, and set self_ids",
        ),
        Some(false) => Finding::fine("no sign of the one-request-a-minute limit"),
        None => Finding::fine("the rate limit is not checked, for want of a readable channel; list one in channels"),
    });
    findings
}

fn scopes(slack: &Slack) -> Vec<Finding> {
    let Some(granted) = slack.api.scopes.lock().clone() else {
        return vec![Finding::fine(
            "the scopes are not checked, because Slack did not list them",
        )];
    };
    let has = |scope: &str| granted.split(',').any(|granted| granted.trim() == scope);
    let missing = |scope: &str, use_: &str| {
        Finding::wrong(format!(
            "the scope {scope} is missing, for {use_}; add it and reinstall the app"
        ))
    };
    let mut findings = Vec::new();
    for (scope, place) in HISTORY_SCOPES.into_iter().filter(|(scope, _)| !has(scope)) {
        let finding = missing(scope, &format!("threads in {place}"));
        // Many bots have no business in private channels or DMs.
        findings.push(Finding {
            ok: scope != "channels:history",
            ..finding
        });
    }
    findings.extend((!has("channels:read")).then(|| Finding {
        ok: true,
        ..missing("channels:read", "channels' names in mentions")
    }));
    findings.extend((!has("users:read")).then(|| missing("users:read", "people's names")));
    findings.extend(
        (slack.transport().files.download && !has("files:read"))
            .then(|| missing("files:read", "downloads")),
    );
    if findings.is_empty() {
        findings.push(Finding::fine("has every scope that it needs"));
    }
    findings
}

/// Reads a channel and one of its threads, and says whether their pages are as short as a restricted app's.
async fn probe(slack: &Slack, channel: &str, twice: bool, call: &Call) -> Result<bool, Reason> {
    let is_short = |page: &Messages| {
        page.next_cursor().is_some()
            && (RESTRICTED_PAGE..=RESTRICTED_PAGE + 1).contains(&page.messages.len())
    };
    let form = [("channel", channel.to_owned()), ("limit", "100".into())];
    let listing: Messages = slack.api.call("conversations.history", &form, call).await?;
    let roots = listing.messages.iter().map(|raw| lenient(raw).0);
    let mut short = is_short(&listing);
    if let Some(root) = roots
        .max_by_key(|root| tally_of(root).replies)
        .and_then(|root| ts(&root, "ts"))
    {
        let form = [form[0].clone(), form[1].clone(), ("ts", root.to_string())];
        short |= is_short(&slack.api.call("conversations.replies", &form, call).await?);
    }
    // A small channel shows no short page, but a restricted app's second request is refused.
    if twice && !short && listing.messages.len() <= RESTRICTED_PAGE {
        slack
            .api
            .call::<Messages>("conversations.history", &form, call)
            .await?;
    }
    Ok(short)
}

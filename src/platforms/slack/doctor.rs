//! What `doctor` checks on Slack.

use std::time::Duration;

use super::{
    api::{Messages, stats_of},
    ids::{Address, Ts},
    methods, socket_mode,
    workspace::Workspace,
};
use crate::{
    core::{Reason, ReasonCode, ThreadRef, json::lenient},
    http::Context,
    platforms::adapter::source::{Finding, Outcome, Source},
};

/// Each with what it is for, and how much its lack matters. Many bots have no business in private
/// channels or DMs.
const SCOPES: [(&str, &str, Outcome); 11] = [
    ("channels:history", "public channels", Outcome::Wrong),
    ("groups:history", "private channels", Outcome::Note),
    ("im:history", "DMs", Outcome::Note),
    ("mpim:history", "group DMs", Outcome::Note),
    (
        "channels:read",
        "channels' names, and missed mentions in public channels",
        Outcome::Note,
    ),
    (
        "groups:read",
        "missed mentions in private channels",
        Outcome::Note,
    ),
    ("im:read", "missed DMs", Outcome::Note),
    ("mpim:read", "missed mentions in group DMs", Outcome::Note),
    ("usergroups:read", "user groups' names", Outcome::Note),
    ("users:read", "people's names", Outcome::Wrong),
    ("files:read", "downloads", Outcome::Wrong),
];
/// The page size of apps that are held to one request a minute.
const RESTRICTED_PAGE: usize = 15;

pub async fn examine(workspace: &Workspace, samples: &[ThreadRef], cx: &Context) -> Vec<Finding> {
    let identity = match workspace.identity(cx).await {
        Ok(identity) => identity,
        Err(reason) => return vec![Finding::wrong(reason.message)],
    };
    let mut findings = vec![Finding::fine(format!(
        "signed in as {} in {} ({})",
        identity.name,
        identity.workspace.as_deref().unwrap_or_default(),
        if identity.ids.is_empty() {
            "no bot".into()
        } else {
            identity.ids.join(", ")
        }
    ))];
    if !identity.ids.iter().any(|id| id.starts_with('B')) && workspace.account().self_ids.is_empty()
    {
        findings.push(Finding::wrong(
            "this is a person's token, so we cannot tell which bot is ours; put its user id and bot id in self_ids",
        ));
    }
    findings.extend(scopes(workspace));
    findings.extend(socket_mode::examine(workspace, cx).await);

    let mut channels: Vec<&str> = workspace
        .account()
        .channels
        .iter()
        .map(String::as_str)
        .collect();
    if channels.is_empty() {
        channels.extend(samples.first().map(|thread| Address::of(thread).channel));
    }
    let mut dms = samples
        .iter()
        .map(Address::of)
        .filter(|address| address.is_direct());
    channels.extend(
        dms.next()
            .map(|dm| dm.channel)
            .filter(|dm| !channels.contains(dm)),
    );
    let mut restricted = None;
    for channel in channels {
        let probed = probe(
            workspace,
            channel,
            restricted.is_none(),
            &cx.within(Duration::from_secs(20)),
        )
        .await;
        findings.push(match probed {
            Ok(short_pages) => {
                restricted = Some(short_pages || restricted == Some(true));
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
             Marketplace; if the bot is your organisation's own, read with an internal app and set self_ids, \
             and else apply to the Marketplace",
        ),
        Some(false) => Finding::fine("no sign of the one-request-a-minute limit"),
        None => Finding::skipped("the rate limit is not checked, for want of a readable channel; list one in channels"),
    });
    findings
}

fn scopes(workspace: &Workspace) -> Vec<Finding> {
    let Some(granted) = workspace.api.scopes.lock().clone() else {
        return vec![Finding::skipped(
            "the scopes are not checked, because Slack did not list them",
        )];
    };
    let has = |scope: &str| granted.split(',').any(|granted| granted.trim() == scope);
    let downloads = workspace.transport().transfer().files.download;
    let wanted = SCOPES
        .into_iter()
        .filter(|(scope, ..)| downloads || *scope != "files:read");
    let missing = |(scope, purpose, outcome)| {
        Finding::new(
            outcome,
            format!("the scope {scope} is missing, for {purpose}; add it and reinstall the app"),
        )
    };
    let mut findings: Vec<Finding> = wanted
        .filter(|(scope, ..)| !has(scope))
        .map(missing)
        .collect();
    if findings.iter().all(|finding| finding.ok) {
        findings.push(Finding::fine("has every scope that it needs"));
    }
    findings
}

/// Reads a channel and one of its threads, and says whether their pages are as short as a
/// restricted app's. With `may_ask_twice`, it repeats a request to see whether Slack throttles
/// that.
async fn probe(
    workspace: &Workspace,
    channel: &str,
    may_ask_twice: bool,
    cx: &Context,
) -> Result<bool, Reason> {
    let is_short = |page: &Messages| {
        page.next_cursor().is_some()
            && (RESTRICTED_PAGE..=RESTRICTED_PAGE + 1).contains(&page.messages.len())
    };
    let history = methods::history(channel, 100);
    let listing: Messages = workspace.api.call(&history, cx).await?;
    let roots = listing.messages.iter().map(|raw| lenient(raw).0);
    let mut short = is_short(&listing);
    if let Some(root) = roots
        .max_by_key(|root| stats_of(root).replies)
        .and_then(|root| Ts::in_field(&root, "ts"))
    {
        let replies = methods::replies(channel, root, 100);
        short |= is_short(&workspace.api.call(&replies, cx).await?);
    }
    // A small channel shows no short page, but a restricted app's second request is refused.
    if may_ask_twice && !short && listing.messages.len() <= RESTRICTED_PAGE {
        workspace.api.call::<Messages>(&history, cx).await?;
    }
    Ok(short)
}

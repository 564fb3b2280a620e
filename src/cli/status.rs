//! `status`.

use std::collections::BTreeMap;

use anstyle::Style;
use serde_json::json;

use super::{
    args::PageArgs,
    client::Client,
    output::{self, BAD, DIM, GOOD, Report, styled},
    threads::reason_line,
};
use crate::{
    api::accounts::AccountList,
    clock::local_minute,
    core::{
        ReasonCode, Status,
        text::{count, printable_line, shortened},
    },
    daemon,
    error::Result,
    follow::{MissedMentions, ThreadRow, Threads},
};

const ROWS: usize = 30;

pub async fn status(client: &Client, page: &PageArgs) -> Result<Report> {
    let listed: Threads = client
        .call(
            "threads.list",
            json!({ "limit": page.limit.unwrap_or(ROWS), "offset": page.offset }),
        )
        .await?;
    let found: MissedMentions = client
        .call("threads.missed", json!({ "reread": false }))
        .await?;
    let (is_running, place) = match client {
        Client::Remote(remote) => (true, format!("at {}", remote.url)),
        Client::Local(threadmend) => {
            let is_running = threadmend
                .blocking(|this| Ok(daemon::is_running(&this.config().data_dir)))
                .await?;
            let has_members = !threadmend
                .parts
                .accounts
                .holders
                .assignments()
                .members
                .is_empty();
            (
                is_running || has_members,
                format!("in {}", threadmend.parts.storage.name()),
            )
        }
    };
    let state = if is_running {
        styled(GOOD, "running")
    } else {
        styled(BAD, "not running")
    };
    let (sessions, mentions) = (
        count(listed.total, "session"),
        count(found.missed.len(), "unanswered mention"),
    );
    let mut text =
        format!("The daemon is {state}. {sessions} {place}, {mentions} in the last day.\n");
    let holders = accounts_by_daemon(client).await?;
    for (daemon, accounts) in &holders {
        let named = shortened(&accounts.join(", "), 200);
        text += &format!(
            "{}\n",
            printable_line(&format!(
                "{daemon} holds {}: {named}",
                count(accounts.len(), "account")
            ))
        );
    }
    if !found.unchecked.is_empty() {
        let unread = format!(
            "{} could not be read, so there may be more.",
            count(found.unchecked.len(), "conversation")
        );
        text += &(styled(BAD, unread) + "\n");
    }
    // A transcript that cannot be read has no row below.
    for unchecked in found
        .unchecked_reasons
        .iter()
        .filter(|unchecked| unchecked.reason.code == ReasonCode::Unreadable)
        .take(ROWS)
    {
        text += &reason_line(Some(&unchecked.reason));
    }
    if listed.lagging_audits > 0 {
        let cure = if is_running {
            "raise audit_interval or requests_per_minute, or lower follow_for"
        } else {
            "start the daemon"
        };
        let lag = format!(
            "Audits lag: {} had none for twice audit_interval; {cure}.",
            count(listed.lagging_audits, "thread")
        );
        text += &(styled(BAD, lag) + "\n");
    }
    if !listed.threads.is_empty() {
        let rows = listed.threads.iter().map(|row| table_row(row, is_running));
        text += &format!(
            "\n{}",
            output::table(["SESSION", "STATUS", "SYNCED", "PENDING", ""], rows)
        );
    }
    let shown = page
        .offset
        .unwrap_or(0)
        .saturating_add(listed.threads.len());
    if shown < listed.total {
        text += &format!(
            "{} more; go on with --offset {shown}\n",
            listed.total - shown
        );
    }
    let result = json!({
        "running": is_running, "holders": holders, "threads": listed.threads, "total": listed.total,
        "laggingAudits": listed.lagging_audits, "missed": found.missed, "unchecked": found.unchecked,
    });
    Ok(Report::new(&result, text))
}

/// It is empty unless the store is shared.
async fn accounts_by_daemon(client: &Client) -> Result<BTreeMap<String, Vec<String>>> {
    let mut by_daemon: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for row in client
        .call::<AccountList>("accounts.list", json!({}))
        .await?
        .accounts
    {
        if let Some(daemon) = row.held_by {
            by_daemon
                .entry(daemon)
                .or_default()
                .push(format!("{}@{}", row.platform, row.name));
        }
    }
    Ok(by_daemon)
}

fn table_row(row: &ThreadRow, is_running: bool) -> (Style, [String; 5]) {
    let style = match row.status {
        Status::Complete if row.followed => Style::new(),
        Status::Complete => DIM,
        Status::Partial | Status::Failed => BAD,
    };
    let mut notes = Vec::new();
    notes.extend(
        row.failing_since
            .map(|since| format!("since {}", local_minute(since))),
    );
    notes.extend(
        row.next_try_at
            .filter(|_| is_running)
            .map(|at| format!("next try {}", local_minute(at))),
    );
    match &row.reason {
        Some(reason) => notes.push(reason.to_string()),
        None if !row.followed => notes.push("quiet, so not followed".into()),
        None => {}
    }
    let synced_at = row.synced_at.map_or_else(|| "never".into(), local_minute);
    (
        style,
        [
            row.session_key.to_string(),
            row.status.to_string(),
            synced_at,
            row.pending.to_string(),
            notes.join(", "),
        ],
    )
}

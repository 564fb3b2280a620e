//! `sync` and `explain`.

use std::time::Duration;

use anstyle::Style;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    client::Client,
    output::{self, DIM, GOOD, Report},
};
use crate::{
    api::{Threadmend, threads::SyncParams},
    core::{
        Reason, Status, Verdict,
        text::{printable_line, shortened},
    },
    error::Result,
    sync::{Explained, SyncProgress, Synced},
};

pub fn reason_line(reason: Option<&Reason>) -> String {
    reason
        .map(|reason| format!("  {}\n", printable_line(&reason.to_string())))
        .unwrap_or_default()
}

pub fn skipped_summary(skipped: &std::collections::BTreeMap<Verdict, usize>) -> String {
    let counts: Vec<String> = skipped
        .iter()
        .map(|(verdict, count)| format!("{count} {verdict}"))
        .collect();
    if counts.is_empty() {
        String::new()
    } else {
        format!("; skipped {}", counts.join(", "))
    }
}

/// One thread's error does not keep the others from being synced.
pub async fn sync(client: &Client, all: impl Iterator<Item = SyncParams>) -> Report {
    let (mut results, mut text, mut all_complete) = (Vec::new(), String::new(), true);
    for params in all {
        let thread = params.thread.clone();
        let synced = match client.local() {
            Some(threadmend) => sync_with_bar(threadmend, params).await,
            None => client.call("threads.sync", json!(params)).await,
        };
        match synced {
            Ok(synced) => {
                let Synced {
                    thread,
                    adopted,
                    edited,
                    deleted,
                    ..
                } = &synced;
                let counts = format!(
                    "{adopted} adopted, {edited} edited, {deleted} deleted{}",
                    skipped_summary(&synced.skipped)
                );
                text += &format!(
                    "{thread}  {}  {counts}\n{}",
                    output::status(synced.status),
                    reason_line(synced.reason.as_ref())
                );
                all_complete &= synced.status == Status::Complete;
                results.push(json!(synced));
            }
            Err(error) => {
                output::note(&format!(
                    "threadmend: {thread}: {}",
                    printable_line(&error.to_string())
                ));
                all_complete = false;
                results.push(json!({ "thread": thread, "status": Status::Failed, "error": error }));
            }
        }
    }
    Report::new(&json!({ "threads": results }), text).succeeded(all_complete)
}

/// The bar draws itself only on a terminal.
async fn sync_with_bar(threadmend: &Threadmend, params: SyncParams) -> Result<Synced> {
    threadmend.catch_up().await?;
    // Another daemon does not say how far it has got.
    if threadmend
        .parts
        .accounts
        .holders
        .tenure(&threadmend.account_of(&params.thread)?)
        .is_none()
    {
        return threadmend.sync(params).await;
    }
    let request = threadmend.sync_request(params)?;
    let style = ProgressStyle::with_template("{spinner} {msg} {wide_bar} {pos}/{len}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(1)
        .with_style(style)
        .with_message(request.thread.to_string());
    let progress = watch::Sender::new(SyncProgress::new(&request));
    let draw = async {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let (fetched, expected) = (
                progress.borrow().synced.fetched as u64,
                progress.borrow().expected,
            );
            bar.set_length(
                expected
                    .map_or(0, |replies| replies + 1)
                    .max(fetched)
                    .max(1),
            );
            bar.set_position(fetched);
            bar.tick();
        }
    };
    let synced = tokio::select! {
        synced = threadmend.syncer.sync_watched(request, &progress) => synced,
        never = draw => never,
    };
    bar.finish_and_clear();
    synced
}

pub fn verdict_style(verdict: Verdict) -> Style {
    if verdict == Verdict::Adopt { GOOD } else { DIM }
}

pub async fn explain(client: &Client, params: Value) -> Result<Report> {
    let explained: Explained = client.call("threads.explain", params).await?;
    let mut text = format!(
        "{}  {}\n{}",
        explained.thread,
        output::status(explained.status),
        reason_line(explained.reason.as_ref())
    );
    let rows = explained.messages.iter().map(|row| {
        let author = format!("{} ({})", shortened(&row.author.name, 20), row.author.kind);
        (
            verdict_style(row.verdict),
            [
                row.message_id.to_string(),
                author,
                shortened(&row.preview, 32),
                row.verdict.to_string(),
                row.why.clone(),
            ],
        )
    });
    if !explained.messages.is_empty() {
        text += &output::table(["MESSAGE", "AUTHOR", "TEXT", "VERDICT", "WHY"], rows);
    }
    Ok(Report::new(&explained, text).succeeded(explained.status == Status::Complete))
}

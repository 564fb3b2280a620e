//! `sync`, `explain` and `status`.

use std::time::Duration;

use anstyle::Style;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tokio::sync::watch;

use super::{
    args::Page,
    output::{self, BAD, DIM, GOOD, Report, styled},
};
use crate::{
    Threadmend,
    api::threads::{ExplainParams, MissedParams, ThreadsParams},
    backfill::{Progress, Request, Synced},
    daemon,
    error::{Result, blocking},
    model::{
        Reason, SessionKey, Status, ThreadRef, Verdict,
        text::{printable_line, shortened},
        time,
    },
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
pub async fn sync(
    threadmend: &Threadmend,
    threads: Vec<ThreadRef>,
    key: Option<SessionKey>,
    full: bool,
    deadline_ms: u64,
) -> Result<Report> {
    let (mut results, mut text, mut all_complete) = (Vec::new(), String::new(), true);
    for thread in threads {
        let request = Request {
            full,
            ..Request::called(
                thread.clone(),
                key.clone(),
                Duration::from_millis(deadline_ms),
            )
        };
        match sync_with_bar(threadmend, request).await {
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
    Ok(Report::new(&json!({ "threads": results }), text).succeeded(all_complete))
}

/// The bar draws itself only on a terminal.
async fn sync_with_bar(threadmend: &Threadmend, request: Request) -> Result<Synced> {
    let style = ProgressStyle::with_template("{spinner} {msg} {wide_bar} {pos}/{len}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(1)
        .with_style(style)
        .with_message(request.thread.to_string());
    let progress = watch::Sender::new(Progress::new(&request));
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
        synced = threadmend.backfill.sync_watched(request, &progress) => synced,
        never = draw => never,
    };
    bar.finish_and_clear();
    synced
}

pub fn verdict_style(verdict: Verdict) -> Style {
    if verdict == Verdict::Adopt { GOOD } else { DIM }
}

pub async fn explain(
    threadmend: &Threadmend,
    thread: ThreadRef,
    session_key: Option<SessionKey>,
) -> Result<Report> {
    let explained = threadmend
        .explain(ExplainParams {
            thread,
            session_key,
            deadline_ms: None,
        })
        .await?;
    let mut text = format!(
        "{}  {}\n{}",
        explained.thread,
        output::status(explained.status),
        reason_line(explained.reason.as_ref())
    );
    let rows = explained.messages.iter().map(|row| {
        let author = format!(
            "{} ({})",
            shortened(&row.author.name, 20),
            row.author.kind.as_str()
        );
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

pub async fn status(threadmend: &Threadmend, page: &Page) -> Result<Report> {
    let listed = threadmend
        .threads(ThreadsParams {
            limit: page.limit.or(Some(30)),
            offset: page.offset,
        })
        .await?;
    let missed = threadmend.missed(MissedParams::default()).await?.missed;
    let data_dir = threadmend.config().data_dir.clone();
    let running = blocking(move || Ok(daemon::is_running(&data_dir))).await?;
    let mut text = format!(
        "The daemon is {}. {} in {}, {} in the last day.\n",
        if running {
            styled(GOOD, "running")
        } else {
            styled(BAD, "not running")
        },
        output::count(listed.total, "session"),
        threadmend.config().data_dir.display(),
        output::count(missed.len(), "unanswered mention"),
    );
    let rows = listed.threads.iter().map(|row| {
        let style = match row.status {
            Status::Complete if row.followed => Style::new(),
            Status::Complete => DIM,
            _ => BAD,
        };
        let note = row.reason.as_ref().map_or_else(
            || {
                if row.followed {
                    ""
                } else {
                    "quiet, so not followed"
                }
                .to_owned()
            },
            Reason::to_string,
        );
        let synced_at = row
            .synced_at
            .map_or_else(|| "never".into(), time::local_minute);
        (
            style,
            [
                row.session_key.to_string(),
                row.status.to_string(),
                synced_at,
                row.pending.to_string(),
                note,
            ],
        )
    });
    if !listed.threads.is_empty() {
        text += &format!(
            "\n{}",
            output::table(["SESSION", "STATUS", "SYNCED", "PENDING", ""], rows)
        );
    }
    let shown = page.offset.unwrap_or(0) + listed.threads.len();
    if shown < listed.total {
        text += &format!(
            "{} more; go on with --offset {shown}\n",
            listed.total - shown
        );
    }
    Ok(Report::new(
        &json!({ "running": running, "threads": listed.threads, "total": listed.total, "missed": missed }),
        text,
    ))
}

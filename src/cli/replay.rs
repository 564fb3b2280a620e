//! `record` and `replay`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{
    args::Replay,
    output::{self, BAD, GOOD, Report, styled},
    threads::{reason_line, skipped_summary},
};
use crate::{
    Threadmend,
    config::Admission,
    daemon, disk,
    error::{Error, IoContext, Result, blocking},
    model::{Status, ThreadRef, text::without_bom},
    replay::{self, Paging, Recording, ReplayServer, Replayed},
};

pub async fn record(
    threadmend: &Threadmend,
    thread: ThreadRef,
    out: &Path,
    anonymize: bool,
) -> Result<Report> {
    let recording = replay::record(threadmend, thread, anonymize).await?;
    let (path, bytes) = (out.to_owned(), format!("{recording:#}\n"));
    blocking(move || disk::replace_file(&path, bytes.as_bytes())).await?;
    let messages = recording["messages"].as_array().map_or(0, Vec::len);
    let text = format!(
        "Recorded {} in {}.\n",
        output::count(messages, "message"),
        out.display()
    );
    Ok(Report::new(
        &json!({ "thread": recording["thread"], "path": out, "messages": messages }),
        text,
    ))
}

pub async fn replay(args: Replay, admission: Admission, as_json: bool) -> Result<Report> {
    let path = args.path.clone();
    let recording = blocking(move || Recording::load(&path))
        .await?
        .with_self(&args.self_ids);
    let server = ReplayServer::start(args.port.unwrap_or(0)).await?;
    server.set_paging(Paging::of(args.page_size).newest_first(args.newest_first));
    if args.serve {
        let (stop, url, threads) = (daemon::stop_signal()?, server.url(), recording.threads());
        server.play(recording);
        let text = format!(
            "Serving at {url}; use it as base_url, with any token. Threads:\n{}\n",
            threads.join("\n")
        );
        Report::new(&json!({ "url": url, "threads": threads }), text).print(as_json)?;
        stop.await;
        return Ok(Report::nothing());
    }
    let replayed =
        replay::replay(&server, recording, args.transcript.as_deref(), admission).await?;
    match args.expect {
        Some(path) => {
            blocking(move || {
                if args.update {
                    update(&replayed, &path)
                } else {
                    compare(&replayed, &path)
                }
            })
            .await
        }
        None => Ok(Report::new(&replayed, describe(&replayed)).succeeded(
            replayed
                .threads
                .iter()
                .all(|thread| thread.status == Status::Complete),
        )),
    }
}

fn describe(replayed: &Replayed) -> String {
    let threads = replayed.threads.iter().map(|thread| {
        let counts = format!(
            "{}{}",
            output::count(thread.messages.len(), "message"),
            skipped_summary(&thread.skipped)
        );
        let messages: String = thread.messages.iter().map(output::message).collect();
        format!(
            "{}  {}  {counts}\n{}{messages}",
            thread.thread,
            output::status(thread.status),
            reason_line(thread.reason.as_ref())
        )
    });
    if replayed.threads.is_empty() {
        "No message in it has replies.\n".into()
    } else {
        threads.collect::<Vec<_>>().join("\n")
    }
}

fn update(replayed: &Replayed, path: &Path) -> Result<Report> {
    fs::write(path, format!("{:#}\n", json!(replayed))).cannot("write", path)?;
    Ok(Report::new(
        replayed,
        format!("Wrote {}.\n", path.display()),
    ))
}

/// The files are compared as JSON, so white space and the order of fields do not matter.
fn compare(replayed: &Replayed, path: &Path) -> Result<Report> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::invalid(format!(
            "cannot read {}: {why}; --update writes it",
            path.display()
        ))
    };
    let bytes = fs::read(path).map_err(|error| unusable(&error))?;
    let mut expected: Value =
        serde_json::from_slice(without_bom(&bytes)).map_err(|error| unusable(&error))?;
    let mut actual = json!(replayed);
    if actual == expected {
        return Ok(Report::new(
            replayed,
            format!("The replay matches {}.\n", path.display()),
        ));
    }
    expected.sort_all_objects();
    actual.sort_all_objects();
    let (expected, actual) = (format!("{expected:#}\n"), format!("{actual:#}\n"));
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(5))
        .diff_lines(&expected, &actual);
    let diff = diff
        .unified_diff()
        .context_radius(6)
        .header(&path.to_string_lossy(), "replay")
        .to_string();
    let style = |line: &str| match line.chars().next() {
        Some('+') => GOOD,
        Some('-') => BAD,
        _ => anstyle::Style::new(),
    };
    output::note(&format!(
        "threadmend: the replay differs from {}; if that is right, run it again with --update",
        path.display()
    ));
    Ok(Report::new(
        &json!({ "threads": replayed.threads, "diff": diff }),
        diff.lines()
            .map(|line| styled(style(line), line) + "\n")
            .collect(),
    )
    .succeeded(false))
}

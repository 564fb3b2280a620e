//! `record` and `replay`.

use std::{fs, path::Path};

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{
    args::{Record, ReplayArgs},
    output::{self, BAD, GOOD, Report, styled},
    threads::{reason_line, skipped_summary},
};
use crate::{
    api::Threadmend,
    blocking::blocking,
    core::{
        Status,
        admit::Admission,
        text::{count, decode},
    },
    daemon, disk,
    error::{Error, IoContext, Result},
    platforms::stage::Paging,
    replay::{self, Anonymity, RecordOptions, Recording, ReplayServer, Replayed, Scratch},
    server::Tokens,
};

pub async fn record(threadmend: &Threadmend, args: Record) -> Result<Report> {
    let anonymity = if args.keep_words {
        Anonymity::KeepWords
    } else {
        Anonymity::Everything
    };
    let options = RecordOptions {
        session_key: args.session_key,
        with_session: args.with_session,
        anonymity: args.anonymize.then_some(anonymity),
    };
    let recording = replay::record(threadmend, &args.thread, options).await?;
    let messages = recording["messages"].as_array().map_or(0, Vec::len);
    let files = recording["files"]
        .as_object()
        .map_or(0, serde_json::Map::len);
    let mut parts = vec![count(messages, "message")];
    parts.extend((files > 0).then(|| count(files, "file")));
    parts.extend(recording.get("session").map(|_| "the session".to_owned()));
    let mut text = format!(
        "Recorded {} in {}.\n",
        parts.join(" and "),
        args.out.display()
    );
    if args.keep_words {
        text += "The words and pictures are as they were, so read it before you share it.\n";
    }
    let result = json!({ "thread": recording["thread"], "path": args.out, "messages": messages, "files": files });
    blocking(move || disk::replace_file(&args.out, format!("{recording:#}\n").as_bytes())).await?;
    Ok(Report::new(&result, text))
}

/// Plays the recording until the process is stopped, and first prints where.
async fn serve(
    server: &ReplayServer,
    recording: &Recording,
    event: Option<Value>,
    scratch: Option<&Scratch>,
    as_json: bool,
) -> Result<()> {
    let stop = daemon::stop_signal()?;
    let (url, threads) = (server.url(), recording.threads());
    let mut text = format!(
        "Serving at {url}; use it as base_url, with any token. Threads:\n{}\n",
        threads.join("\n")
    );
    text += &format!(
        "What a bot posts shows at {url}/replay/actions, and a test acts as a person at {url}/replay/person\n"
    );
    let mut greeting = json!({ "url": url, "threads": threads });
    if let Some((event, recorded)) = event.zip(recording.threads.first()) {
        text += &format!(
            "The last message's event:\n{}",
            output::indented(&event.to_string())
        );
        greeting["platform"] = recorded.thread.platform().into();
        greeting["event"] = event;
    }
    let Some(scratch) = scratch else {
        Report::new(&greeting, text).print(as_json)?;
        stop.await;
        return Ok(());
    };
    let announce = |address, tokens: &Tokens| {
        // The token guards only the scratch store, and dies with it.
        let (url, token) = (format!("http://{address}"), tokens.write.expose_secret());
        text += &format!(
            "A daemon is in front of it:\nTHREADMEND_URL={url} THREADMEND_TOKEN={token}\n"
        );
        greeting["daemon"] = json!({ "url": url, "token": token });
        Report::new(&greeting, text).print(as_json).ok();
    };
    daemon::run(
        Threadmend::new(scratch.config.clone()),
        daemon::Launcher::Operator,
        announce,
    )
    .await
}

pub async fn replay(args: ReplayArgs, admission: Admission, as_json: bool) -> Result<Report> {
    let (path, channel, transcript) = (
        args.path.clone(),
        args.channel.clone(),
        args.transcript.clone(),
    );
    let load = move || {
        let mut recording = Recording::load_channel(&path, channel.as_deref())?;
        transcript
            .map(|path| recording.start_from(&path))
            .transpose()?;
        Ok(recording)
    };
    let mut recording = blocking(load).await?.with_self(&args.self_ids);
    let server = ReplayServer::start(args.port.unwrap_or(0)).await?;
    server.set_paging(Paging::of(args.page_size).newest_first(args.newest_first));
    recording.link_files(&server.url());
    let event = args
        .until
        .map(|given| recording.rewind_to(&message_id(given)))
        .transpose()?;
    let mut scratch = Scratch::new(&server, &recording, admission).await?;
    if args.serve {
        // A test may post files later. They come from the replay server, as any recorded ones do.
        scratch.config.files.download = true;
        server.play(recording.clone());
        return serve(
            &server,
            &recording,
            event,
            args.daemon.then_some(&scratch),
            as_json,
        )
        .await
        .map(|()| Report::nothing().and_then_remove(scratch));
    }
    server.play(recording);
    let replayed = scratch.replay().await?;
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
            count(thread.messages.len(), "message"),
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
    threads.collect::<Vec<_>>().join("\n")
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
    let text = decode(&bytes).ok_or_else(|| unusable(&"it is not UTF-8"))?;
    let mut expected: Value = serde_json::from_str(&text).map_err(|error| unusable(&error))?;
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

/// A message's id, given as that or as a link.
fn message_id(given: String) -> String {
    let linked = crate::platforms::GivenThread::parse(&given)
        .ok()
        .and_then(|link| link.message);
    linked.map_or(given, |id| id.to_string())
}

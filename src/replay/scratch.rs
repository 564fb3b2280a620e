//! Runs the real adapters over a recording, in a store that is thrown away.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    Recording, ReplayServer,
    recording::{RecordedThread, UNKNOWN_CHANNEL},
};
use crate::{
    Threadmend,
    backfill::Request,
    config::{Admission, Config, Env},
    disk,
    error::{Error, IoContext, Result, blocking},
    history::{Paging, Scope},
    model::{DEFAULT_ACCOUNT, Platform, Reason, SessionKey, Status, ThreadRef, Verdict},
    transcript::{Header, first_line},
};

#[derive(Serialize)]
pub struct Replayed {
    pub threads: Vec<ReplayedThread>,
}

#[derive(Serialize)]
pub struct ReplayedThread {
    pub thread: ThreadRef,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub messages: Vec<Value>,
    pub skipped: BTreeMap<Verdict, usize>,
}

pub fn folder() -> Result<TempDir> {
    tempfile::Builder::new()
        .prefix("threadmend-")
        .tempdir()
        .cannot("make a folder in", &std::env::temp_dir())
}

/// Settings in which every account leads to the server, and no real token or store is in reach.
pub fn config(folder: &Path, server: &ReplayServer, threads: &[RecordedThread]) -> Result<Config> {
    let mut text = "data_dir = 'data'\nopenclaw_dir = ''\n[files]\ndownload = false\n".to_owned();
    for platform in [Platform::Slack, Platform::Discord] {
        let first = threads
            .iter()
            .find(|recorded| recorded.thread.platform() == platform);
        let name = first.map_or(DEFAULT_ACCOUNT, |recorded| &recorded.thread.account);
        let url = server.url();
        text += &format!(
            "[[{}]]\nname = '{name}'\ntoken_env = 'TOKEN'\nbase_url = '{url}'\nrequests_per_minute = 60000000\n",
            platform.key()
        );
    }
    let mut config = Config::parse(&text, folder, Env::new([("TOKEN".into(), "replay".into())]))?;
    for account in &mut config.accounts {
        let first = threads
            .iter()
            .find(|recorded| recorded.thread.platform() == account.platform);
        account.self_ids = first
            .map(|recorded| recorded.self_ids.clone())
            .unwrap_or_default();
    }
    Ok(config)
}

/// The store starts empty, or from a copy of `transcript`.
pub async fn replay(
    server: &ReplayServer,
    mut recording: Recording,
    transcript: Option<&Path>,
    admission: Admission,
) -> Result<Replayed> {
    let folder = folder()?;
    let start = transcript
        .map(|path| bind(path, &mut recording).map(|header| (path, header)))
        .transpose()?;
    let threadmend = Threadmend::new(Config {
        admission,
        ..config(folder.path(), server, &recording.threads)?
    });
    if let Some((path, _)) = start {
        disk::create_folder(threadmend.backfill.store.folder())?;
        disk::write_file(
            &threadmend.backfill.store.folder().join("copy.jsonl"),
            &std::fs::read(path).cannot("read", path)?,
        )?;
    }
    let names: Vec<ThreadRef> = recording
        .threads
        .iter()
        .map(|recorded| recorded.thread.clone())
        .collect();
    server.play(recording);
    let mut threads = Vec::new();
    for thread in names {
        let key = start
            .as_ref()
            .filter(|(_, header)| header.thread == thread)
            .map(|(_, header)| header.session_key.clone());
        let synced = threadmend
            .backfill
            .sync(Request::called(thread, key, Duration::from_hours(1)))
            .await?;
        let messages = if synced.session_id.is_some() {
            whole_history(&threadmend, synced.session_key).await?
        } else {
            Vec::new()
        };
        threads.push(ReplayedThread {
            thread: synced.thread,
            status: synced.status,
            reason: synced.reason,
            messages,
            skipped: synced.skipped,
        });
    }
    threadmend.close().await;
    Ok(Replayed { threads })
}

pub async fn whole_history(threadmend: &Threadmend, key: SessionKey) -> Result<Vec<Value>> {
    let (library, paging) = (
        threadmend.library.clone(),
        Paging {
            limit: usize::MAX,
            offset: 0,
            include_family: false,
            before: None,
        },
    );
    blocking(move || Ok(library.history(&key, &Scope::default(), &paging)?.messages)).await
}

/// Reads the transcript's header, and gives its thread's name to a recording that does not know its own.
fn bind(path: &Path, recording: &mut Recording) -> Result<Header> {
    let refuse = |why: &str| Error::invalid(format!("{}: {why}", path.display()));
    let line: Value =
        serde_json::from_slice(&first_line(path).cannot("read", path)?).unwrap_or_default();
    if let Some(why) = Header::newer_format(&line) {
        return Err(refuse(&why));
    }
    let header = Header::deserialize(&line).map_err(|_| {
        refuse("this is no threadmend transcript; expected a session header on its first line")
    })?;
    let is_it = |recorded: &&mut RecordedThread| {
        recorded.thread.root == header.thread.root
            && [&*header.thread.channel, UNKNOWN_CHANNEL].contains(&&*recorded.thread.channel)
    };
    let wrong_thread = || {
        refuse(&format!(
            "it is a transcript of {}, which the recording does not hold",
            header.thread
        ))
    };
    let index = recording
        .threads
        .iter_mut()
        .position(|recorded| is_it(&recorded))
        .ok_or_else(wrong_thread)?;
    recording.threads[index].thread.channel = header.thread.channel.clone();
    recording
        .threads
        .iter_mut()
        .for_each(|recorded| recorded.thread.account = header.thread.account.clone());
    Ok(header)
}

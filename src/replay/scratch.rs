//! A store that is thrown away, whose accounts all lead to a replay server.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde::Serialize;
use tempfile::TempDir;

use super::{Recording, ReplayServer, session::RecordedSession};
use crate::{
    api::Threadmend,
    blocking::blocking,
    config::{Config, Env},
    core::{
        DEFAULT_ACCOUNT, Reason, SessionKey, Status, ThreadRef, Verdict, admit::Admission,
        entry::Header,
    },
    disk,
    error::{Error, IoContext, Result},
    files::Files,
    history::{HistoryMessage, HistoryPaging, Scope},
    platforms,
    sync::{MAX_MESSAGES, SyncRequest, deadline_in},
    transcript::{Body, DataFolder, HeaderError, Storage, first_line, parse_header},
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
    pub messages: Vec<HistoryMessage>,
    pub skipped: BTreeMap<Verdict, usize>,
}

pub struct Scratch {
    pub config: Config,
    threads: Vec<ThreadRef>,
    /// The header of the transcript that the store starts with.
    header: Option<Header>,
    is_export: bool,
    _folder: TempDir,
}

impl Recording {
    /// Takes a transcript in place of any that was recorded. A recording that does not know its
    /// whole name gets that of the transcript's thread. It blocks.
    pub(crate) fn start_from(&mut self, path: &Path) -> Result<()> {
        let refuse =
            |why: &dyn std::fmt::Display| Error::invalid(format!("{}: {why}", path.display()));
        match parse_header(&first_line(path).cannot("read", path)?) {
            Err(HeaderError::NotOurs) => {
                return Err(refuse(
                    &"this is no threadmend transcript; expected a session header on its first line",
                ));
            }
            Err(newer) => return Err(refuse(&newer)),
            Ok(_) => {}
        }
        let session = Body::open(path)
            .and_then(|body| RecordedSession::read(&body))
            .cannot("read", path)?;
        let thread = &session.header.thread;
        let is_it = |name: &ThreadRef| {
            name.platform() == thread.platform()
                && platforms::of(thread)
                    .is_some_and(|platform| platform.replay().is_recording_of(name, thread))
        };
        let recorded = self
            .threads
            .iter_mut()
            .find(|recorded| is_it(&recorded.thread));
        recorded
            .ok_or_else(|| {
                refuse(&format!(
                    "it is a transcript of {thread}, which the recording does not hold"
                ))
            })?
            .thread = thread.clone();
        for recorded in &mut self.threads {
            recorded.thread = recorded.thread.with_account(thread.account());
        }
        self.session = Some(session);
        Ok(())
    }
}

impl Scratch {
    /// The store starts with the recording's session and files, if it has any. No real token or
    /// store is in reach.
    pub async fn new(
        server: &ReplayServer,
        recording: &Recording,
        admission: Admission,
    ) -> Result<Self> {
        let (url, recording) = (server.url(), recording.clone());
        blocking(move || {
            let folder = tempfile::Builder::new()
                .prefix("threadmend-")
                .tempdir()
                .cannot("make a folder in", &std::env::temp_dir())?;
            let config = Config {
                admission,
                ..settings(folder.path(), &url, &recording)?
            };
            if let Some(session) = &recording.session {
                copy_into_store(&config, session, &recording)?;
            }
            let threads = recording
                .threads
                .into_iter()
                .map(|recorded| recorded.thread)
                .collect();
            Ok(Self {
                config,
                threads,
                is_export: recording.is_export,
                header: recording.session.map(|session| session.header),
                _folder: folder,
            })
        })
        .await
    }

    /// Syncs each thread, which the server must be playing.
    pub async fn replay(&self) -> Result<Replayed> {
        let mut config = self.config.clone();
        if self.is_export {
            config.sync.window = MAX_MESSAGES;
        }
        let threadmend = Threadmend::new(config);
        let mut threads = Vec::new();
        for thread in &self.threads {
            let key = self
                .header
                .as_ref()
                .filter(|header| header.thread == *thread)
                .map(|header| header.session_key.clone());
            let synced = threadmend
                .syncer
                .sync(SyncRequest::called(
                    thread.clone(),
                    key,
                    deadline_in(Duration::from_hours(1)),
                ))
                .await?;
            let messages = match synced.session_id {
                Some(_) => whole_history(&threadmend, synced.session_key).await?,
                None => Vec::new(),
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
}

fn settings(folder: &Path, url: &str, recording: &Recording) -> Result<Config> {
    let first_on = |platform: &str| {
        recording
            .threads
            .iter()
            .find(|recorded| recorded.thread.platform() == platform)
    };
    let has_files = recording
        .threads
        .iter()
        .any(|recorded| !recorded.files.is_empty());
    let mut text = format!(
        "data_dir = 'data'\nopenclaw_dir = ''\n[server]\nlisten = '127.0.0.1:0'\n[files]\ndownload = {has_files}\n"
    );
    for key in platforms::ALL.iter().map(|platform| platform.key()) {
        let name = first_on(key).map_or(DEFAULT_ACCOUNT, |recorded| recorded.thread.account());
        text += &format!(
            "[[{key}]]\nname = '{name}'\ntoken_env = 'TOKEN'\nbase_url = '{url}'\n\
             file_origins = ['{url}']\nrequests_per_minute = 60000000\n"
        );
    }
    let mut config = Config::parse(&text, folder, Env::new([("TOKEN".into(), "replay".into())]))?;
    for account in &mut config.accounts {
        let recorded = first_on(account.config.dialect.key);
        if let Some((recorded, platform)) =
            recorded.zip(platforms::named(account.config.dialect.key))
        {
            account.config.self_ids.clone_from(&recorded.self_ids);
            account.options = platform.replay().options(recorded);
        }
    }
    Ok(config)
}

fn copy_into_store(
    config: &Config,
    session: &RecordedSession,
    recording: &Recording,
) -> Result<()> {
    let transcript = DataFolder::new(&config.data_dir)
        .log(&config.agent)
        .path_of("copy.jsonl");
    disk::replace_file(&transcript, session.to_jsonl().as_bytes())?;
    let files = Files::new(DataFolder::new(&config.data_dir).shelf(), &config.data_dir);
    for bytes in recording
        .threads
        .iter()
        .flat_map(|recorded| recorded.files.values())
    {
        files.add(bytes)?;
    }
    Ok(())
}

pub async fn whole_history(
    threadmend: &Threadmend,
    key: SessionKey,
) -> Result<Vec<HistoryMessage>> {
    let paging = HistoryPaging {
        limit: usize::MAX,
        offset: 0,
        include_family: false,
        before: None,
    };
    threadmend
        .blocking(move |this| {
            Ok(this
                .library
                .history(&key, &Scope::default(), &paging)?
                .messages)
        })
        .await
}

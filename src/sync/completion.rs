//! Fills in messages that are already stored: their files, and names that came too late.
//!
//! The transcript says which files are still to be downloaded, so any later sync finishes what a
//! killed process began.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    Syncer,
    run::Run,
    writer::{Stop, file_state},
};
use crate::{
    core::{
        FileRef, MessageId, Post,
        merge::{FileState, Merger},
        state::SessionState,
    },
    files::Download,
    http::{Context, DownloadFailure},
    platforms::Source,
};

const MESSAGES_AT_ONCE: usize = 4;
const TIME_FOR_ONE: Duration = Duration::from_mins(10);
/// A turn does not wait for a download that has already taken this long.
const WORTH_WAITING_FOR: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    Download,
    Names,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct TaskKey {
    session_id: String,
    message: MessageId,
    task: Task,
}

struct RunningTask {
    since: Instant,
    done: CancellationToken,
}

/// What this process is filling in, so that two syncs do not both do it.
#[derive(Default)]
pub struct InProgress(Arc<Mutex<HashMap<TaskKey, RunningTask>>>);

/// One message's task is ours until this is dropped.
struct TaskGuard {
    key: TaskKey,
    all: Arc<Mutex<HashMap<TaskKey, RunningTask>>>,
}

impl Drop for TaskGuard {
    fn drop(&mut self) {
        if let Some(running) = self.all.lock().remove(&self.key) {
            running.done.cancel();
        }
    }
}

impl InProgress {
    fn reserve(&self, session_id: &str, message: &MessageId, task: Task) -> Option<TaskGuard> {
        let key = TaskKey {
            session_id: session_id.to_owned(),
            message: message.clone(),
            task,
        };
        let mut all = self.0.lock();
        if all.contains_key(&key) {
            return None;
        }
        all.insert(
            key.clone(),
            RunningTask {
                since: Instant::now(),
                done: CancellationToken::new(),
            },
        );
        Some(TaskGuard {
            key,
            all: self.0.clone(),
        })
    }
}

impl Syncer {
    /// Waits for the session's downloads that other syncs have recently begun.
    pub async fn wait_for_downloads(
        &self,
        session_id: &str,
        is_wanted: impl Fn(&MessageId) -> bool,
        deadline: Instant,
    ) {
        let is_awaited = |key: &TaskKey, running: &RunningTask| {
            key.task == Task::Download
                && key.session_id == session_id
                && is_wanted(&key.message)
                && running.since.elapsed() < WORTH_WAITING_FOR
        };
        let awaited: Vec<CancellationToken> = self
            .completions
            .0
            .lock()
            .iter()
            .filter(|(key, running)| is_awaited(key, running))
            .map(|(_, running)| running.done.clone())
            .collect();
        for done in awaited {
            tokio::time::timeout_at(deadline, done.cancelled())
                .await
                .ok();
        }
    }
}

/// Which failed downloads a sync tries again, of the messages that it has fetched.
#[derive(Clone, Copy, PartialEq)]
enum Retries {
    None,
    /// A turn tries those whose fault may have passed.
    Passing,
    /// A full walk tries them all.
    All,
}

/// A message with files to download.
struct AwaitedFiles {
    id: MessageId,
    /// None if this sync has not fetched it.
    post: Option<Post>,
}

struct Downloaded {
    post: Post,
    /// By the platform's file id. A file that the deadline cut short is not among them.
    files: HashMap<String, Result<Download, DownloadFailure>>,
    _reservation: TaskGuard,
}

pub async fn download_files(run: &mut Run<'_>) {
    if let Err(Stop::Broken(error)) = try_download_files(run).await {
        tracing::warn!("files were not stored; the next sync tries again: {error}");
    }
}

async fn try_download_files(run: &mut Run<'_>) -> Result<(), Stop> {
    let (Some(session), Some(conversation)) =
        (run.writer.session.clone(), run.conversation.clone())
    else {
        return Ok(());
    };
    let request = run.writer.request;
    let retries = match run.has_walked_in_full {
        _ if run.writer.incomplete.is_empty() => Retries::None,
        true => Retries::All,
        false if request.is_for_a_turn() => Retries::Passing,
        false => Retries::None,
    };
    if !session.awaits_download && retries == Retries::None {
        return Ok(());
    }
    let (syncer, source, cx) = (run.writer.syncer, run.writer.source, &run.cx.clone());
    let (at_hand, checker) = (run.writer.incomplete.clone(), source.clone());
    let look = move |state: &SessionState| awaited_files(state, at_hand, retries, &*checker);
    let mut wanted = run.look(look).await?;
    // A platform that has just failed is not asked for more messages.
    if run.writer.progress.borrow().synced.reason.is_some() {
        wanted.retain(|wanted| wanted.post.is_some());
    }

    let reserve = |wanted: AwaitedFiles| {
        Some((
            syncer
                .completions
                .reserve(&session.id, &wanted.id, Task::Download)?,
            wanted,
        ))
    };
    let reserved: Vec<(TaskGuard, AwaitedFiles)> = wanted.into_iter().filter_map(reserve).collect();
    let conversation = &conversation;
    let download = |(reservation, wanted): (TaskGuard, AwaitedFiles)| async move {
        let post = match wanted.post {
            Some(post) => post,
            None => cx
                .bound(source.message(conversation, &wanted.id, cx))
                .await
                .ok()??,
        };
        let files = download_all(syncer, &**source, &post.files, cx).await;
        Some(Downloaded {
            post,
            files,
            _reservation: reservation,
        })
    };
    let mut finished = futures::stream::iter(reserved)
        .map(download)
        .buffer_unordered(MESSAGES_AT_ONCE)
        .ready_chunks(MESSAGES_AT_ONCE);
    while let Some(downloaded) = finished.next().await {
        store(run, downloaded.into_iter().flatten().collect()).await?;
    }
    Ok(())
}

/// The messages whose files are to be downloaded. The newest come first, because a waiting turn
/// needs those.
fn awaited_files(
    state: &SessionState,
    mut at_hand: HashMap<MessageId, Post>,
    retries: Retries,
    source: &dyn Source,
) -> Vec<AwaitedFiles> {
    let mut ids: Vec<MessageId> = state
        .awaiting_download()
        .filter_map(|message| message.id.clone())
        .collect();
    if retries != Retries::None {
        let lacks_file = |post: &&Post| {
            post.files.iter().any(|file| {
                state.stored_file(&file.id).is_none() && source.check_file(file).is_ok()
            })
        };
        let has_failed = |post: &&Post| {
            state
                .stored(&post.id)
                .and_then(|stored| stored.fetched())
                .is_some_and(|fetched| {
                    !fetched.awaits_download
                        && (retries == Retries::All || fetched.retries_download)
                })
        };
        ids.extend(
            at_hand
                .values()
                .filter(lacks_file)
                .filter(has_failed)
                .map(|post| post.id.clone()),
        );
    }
    ids.sort_by_key(|id| std::cmp::Reverse(state.order_of(id)));
    ids.into_iter()
        .map(|id| AwaitedFiles {
            post: at_hand.remove(&id),
            id,
        })
        .collect()
}

async fn download_all(
    syncer: &Syncer,
    source: &dyn Source,
    files: &[FileRef],
    cx: &Context,
) -> HashMap<String, Result<Download, DownloadFailure>> {
    let cx = &cx.within(TIME_FOR_ONE);
    let timeout_is_a_failure = cx.remaining() > TIME_FOR_ONE / 2;
    let download = |file: &'_ FileRef| {
        let file = file.clone();
        async move {
            let work = async { syncer.files.receive(source.download(&file).await?).await };
            match tokio::time::timeout_at(cx.deadline(), work).await {
                Ok(result) => Some((file.id, result)),
                // A caller's short deadline says nothing about the file, so a later sync tries
                // again.
                Err(_) => timeout_is_a_failure.then(|| {
                    (
                        file.id,
                        Err(DownloadFailure::passing("the download took too long")),
                    )
                }),
            }
        }
    };
    let wanted = files.iter().filter(|file| source.check_file(file).is_ok());
    futures::future::join_all(wanted.map(download))
        .await
        .into_iter()
        .flatten()
        .collect()
}

async fn store(run: &mut Run<'_>, mut downloaded: Vec<Downloaded>) -> Result<(), Stop> {
    let (files, source) = (run.writer.syncer.files.clone(), run.writer.source.clone());
    let plan = move |merger: &Merger| {
        // The lock lasts until the entries are written, or a purge could take a file that is about
        // to be referred to.
        let lock = files.lock()?;
        let mut outcomes = HashMap::new();
        // A message that has changed meanwhile gets no entry, so no erasure would find its files.
        downloaded.retain(|message| merger.stored_as(&message.post).is_some());
        for Downloaded { post, files, .. } in &mut downloaded {
            // The files of a forward whose author was erased are not kept either.
            let admitted = merger.admitted(post);
            files.retain(|id, _| admitted.files.iter().any(|file| file.id == *id));
        }
        for (id, download) in downloaded
            .iter_mut()
            .flat_map(|message| message.files.drain())
        {
            outcomes.insert(
                id,
                download
                    .and_then(|download| files.keep(download).map_err(DownloadFailure::passing)),
            );
        }
        let file_state = &|file: &FileRef| match outcomes.get(&file.id) {
            Some(Ok(stored)) => FileState::Stored(stored.clone()),
            Some(Err(failure)) if failure.is_passing => FileState::Failed(failure.why.clone()),
            Some(Err(failure)) => FileState::Unavailable(failure.why.clone()),
            None => file_state(&*source, file),
        };
        let merger = Merger {
            file_state,
            ..*merger
        };
        let entries = downloaded
            .iter()
            .filter_map(|message| merger.completion(&message.post))
            .collect();
        Ok((entries, (lock, downloaded)))
    };
    run.writer
        .append(run.writer.fetch_start(), plan)
        .await
        .map(drop)
}

/// Looks up the names that did not fit the quota, as background work, and revises their messages.
pub async fn fill_names(run: &mut Run<'_>) {
    let (Some(session), Some(conversation)) = (&run.writer.session, &run.conversation) else {
        return;
    };
    let completions = &run.writer.syncer.completions;
    let unnamed = run
        .writer
        .incomplete
        .values()
        .filter(|post| post.unnamed.is_some());
    let reserve = |post: &Post| {
        Some((
            completions.reserve(&session.id, &post.id, Task::Names)?,
            post.clone(),
        ))
    };
    let (_reservations, posts): (Vec<TaskGuard>, Vec<Post>) = unnamed.filter_map(reserve).unzip();
    if posts.is_empty() {
        return;
    }
    let Ok(mut named) = run
        .writer
        .source
        .fill_names(conversation, &posts, &run.cx)
        .await
    else {
        return;
    };
    named.retain(|post| post.unnamed.is_none());
    if named.is_empty() {
        return;
    }
    let plan = move |merger: &Merger| {
        Ok((
            named
                .iter()
                .filter_map(|post| merger.completion(post))
                .collect(),
            (),
        ))
    };
    if let Err(Stop::Broken(error)) = run.writer.append(run.writer.fetch_start(), plan).await {
        tracing::warn!("names were not stored; the next audit tries again: {error}");
    }
}

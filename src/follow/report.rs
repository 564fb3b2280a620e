//! `threads.list` and `threads.missed`. They read the store and the cache, so they need no daemon.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    backfill::{Backfill, LastSync},
    error::{Result, blocking},
    model::{
        Author, AuthorKind, MessageId, Reason, ReasonCode, SessionKey, Status, ThreadRef, text_of,
        time::{self, Millis},
    },
    transcript::{Knowledge, Locked, SessionFile},
};

#[derive(Serialize, JsonSchema)]
pub struct Threads {
    pub threads: Vec<ThreadRow>,
    pub total: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThreadRow {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Null if the cache knows of no sync.
    pub synced_at: Option<Millis>,
    /// Messages and changes that no commit has acknowledged.
    pub pending: usize,
    /// False once it has been quiet for longer than `follow_for`.
    pub followed: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Missed {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub message_id: MessageId,
    pub author: Author,
    pub text: String,
    pub timestamp: Millis,
    pub bot_posted_after: bool,
}

async fn active(backfill: &Backfill) -> Result<Vec<Arc<SessionFile>>> {
    backfill
        .store
        .look(|catalog| catalog.all_active().cloned().collect())
        .await
}

/// Threads in trouble come first, and then the newest.
pub async fn list(backfill: &Backfill, offset: usize, limit: usize) -> Result<Threads> {
    let mut files = active(backfill).await?;
    let rows = if files.is_empty() {
        Vec::new()
    } else {
        backfill.cache.last_syncs().await
    };
    let mut syncs: HashMap<String, LastSync> = rows
        .into_iter()
        .filter_map(|(id, state)| Some((id, serde_json::from_str(&state).ok()?)))
        .collect();
    files.sort_by_cached_key(|file| {
        let is_fine = syncs
            .get(&file.header.id)
            .is_none_or(|last| last.status == Status::Complete);
        (
            is_fine,
            Reverse(file.header.thread.root.time()),
            file.header.session_key.clone(),
        )
    });
    let since = time::now() - time::millis(backfill.config.sync.follow_for);
    let mut threads = Vec::new();
    for header in files
        .iter()
        .skip(offset)
        .take(limit)
        .map(|file| &file.header)
    {
        let count = |locked: &mut Locked| {
            Ok(locked
                .ledger()
                .unsettled()
                .filter(|(_, held)| held.is_pending())
                .count())
        };
        let (pending, standing) = (
            backfill.store.with(&header.session_key, count).await,
            backfill.standing(header).await,
        );
        let last = syncs.remove(&header.id);
        let (status, reason) = match (&standing, &last) {
            (Err(error), _) => (
                Status::Failed,
                Some(Reason::new(ReasonCode::Unreadable, error.to_string())),
            ),
            (_, Some(last)) => (last.status, last.reason.clone()),
            (_, None) => (
                Status::Failed,
                Some(Reason::new(
                    ReasonCode::Unavailable,
                    "it has not been synced yet; start the daemon, or sync it",
                )),
            ),
        };
        threads.push(ThreadRow {
            thread: header.thread.clone(),
            session_key: header.session_key.clone(),
            synced_at: last.map(|last| last.synced_at),
            pending: pending.unwrap_or(0),
            followed: standing.is_ok_and(|standing| standing.active_at >= since),
            status,
            reason,
        });
    }
    Ok(Threads {
        threads,
        total: files.len(),
    })
}

/// People's mentions of the bot since `since` that no commit has acknowledged, oldest first.
pub async fn missed(backfill: &Backfill, since: Millis) -> Result<Vec<Missed>> {
    let (mut files, folder) = (active(backfill).await?, backfill.store.folder().to_owned());
    let files = blocking(move || {
        // A message is stored after it is posted, so an older file cannot hold a recent one.
        let modified = |file: &SessionFile| folder.join(&file.name).metadata()?.modified();
        files.retain(|file| modified(file).is_ok_and(|at| time::of_system(at) >= since));
        Ok(files)
    });
    let mut all = Vec::new();
    for file in files.await? {
        let mut missed = match backfill
            .store
            .with(&file.header.session_key, move |locked| {
                missed_in(locked, since)
            })
            .await
        {
            Ok(missed) if missed.is_empty() => continue,
            Ok(missed) => missed,
            Err(error) => {
                tracing::warn!(thread = %file.header.thread, "skipped: {error}");
                continue;
            }
        };
        let our_latest = backfill
            .standing(&file.header)
            .await
            .ok()
            .and_then(|standing| standing.our_latest);
        missed
            .iter_mut()
            .for_each(|row| row.bot_posted_after |= our_latest > Some(row.message_id));
        all.append(&mut missed);
    }
    all.sort_by(|a, b| {
        (a.timestamp, &a.session_key, a.message_id).cmp(&(
            b.timestamp,
            &b.session_key,
            b.message_id,
        ))
    });
    Ok(all)
}

fn missed_in(locked: &Locked, since: Millis) -> Result<Vec<Missed>> {
    let Some(session) = locked.session() else {
        return Ok(Vec::new());
    };
    let mut missed = Vec::new();
    for (id, held) in session.ledger().unsettled() {
        if held.mentions_bot
            && held.knowledge == Knowledge::Unseen
            && !held.deleted
            && id.time() >= since
        {
            let message = session.message(held)?;
            let author = message
                .origin
                .and_then(|origin| origin.author)
                .filter(|author| author.kind == AuthorKind::Human);
            missed.extend(author.map(|author| Missed {
                thread: session.header().thread.clone(),
                session_key: session.header().session_key.clone(),
                message_id: id,
                text: text_of(&message.content),
                timestamp: message.timestamp,
                bot_posted_after: session.ledger().our_latest() > Some(id),
                author,
            }));
        }
    }
    Ok(missed)
}

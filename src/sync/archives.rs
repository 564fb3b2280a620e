//! A deleted message shows nowhere, so what a sync learns of deletions reaches the family's
//! archives.

use std::{collections::HashSet, sync::Arc};

use super::{places::is_ordered_by_listing, run::Run, writer::Stop};
use crate::{
    blocking::blocking,
    clock,
    core::{
        MessageId, Seq, SessionKey, SortKey, ThreadRef,
        deletions::{Exhaustive, deletion, deletions, deletions_of_thread},
        entry::{Entry, RevisionKind},
        merge::FetchStart,
        state::SessionState,
    },
    error::Result,
    files::{Files, hash_in},
    transcript::{Locked, Session, SessionFile, Store},
};

/// What one walk has proved.
pub struct Evidence {
    /// None if the whole thread is gone.
    stretch: Option<Exhaustive>,
    /// Sorted.
    seen: Vec<SortKey>,
    start: FetchStart,
}

/// An archive had all of its messages before the active session began.
fn after_every_entry(start: FetchStart) -> FetchStart {
    FetchStart {
        seq: Seq(u64::MAX),
        ..start
    }
}

impl Evidence {
    pub fn new(stretch: Exhaustive, seen: Vec<SortKey>, start: FetchStart) -> Self {
        Self {
            stretch: Some(stretch),
            seen,
            start: after_every_entry(start),
        }
    }

    pub fn of_gone_thread(start: FetchStart) -> Self {
        Self {
            stretch: None,
            seen: Vec::new(),
            start: after_every_entry(start),
        }
    }

    fn deletions(&self, archive: &SessionState) -> Vec<Entry> {
        let Some(stretch) = &self.stretch else {
            return deletions_of_thread(archive, self.start);
        };
        // The active session may not hold the root, and then its stretch begins too early.
        let from = stretch
            .from
            .max(archive.root().map_or(SortKey::START, |root| root.order));
        deletions(
            archive,
            &Exhaustive {
                from,
                ..stretch.clone()
            },
            self.start,
            |order| self.seen.binary_search(&order).is_ok(),
        )
    }
}

pub async fn pass_on_deletions(run: &mut Run<'_>) -> Result<(), Stop> {
    let mut evidence = std::mem::take(&mut run.evidence);
    let mut deleted = Vec::new();
    if is_ordered_by_listing(&run.writer.request.thread) && !evidence.is_empty() {
        deleted = confirm_each(run, std::mem::take(&mut evidence)).await?;
    }
    let has_deleted = run.writer.progress.borrow().synced.deleted > 0 || !deleted.is_empty();
    let Some(session) = run
        .writer
        .session
        .as_ref()
        .filter(|_| has_deleted || !evidence.is_empty())
    else {
        return Ok(());
    };
    let (syncer, session_id, key) = (
        run.writer.syncer.clone(),
        session.id.clone(),
        run.writer.key.clone(),
    );
    let pass_on = move |locked: &mut Locked| {
        let Some(active) = locked
            .session()
            .filter(|active| active.header().id == session_id)
        else {
            return Ok(());
        };
        for message in active.state().all().filter(|message| message.is_deleted()) {
            // The first release withdrew no files.
            syncer.files.withdraw(
                active
                    .files_of(message)?
                    .iter()
                    .filter_map(|path| hash_in(path)),
            )?;
            deleted.extend(message.id.clone());
        }
        for file in &archives_of(&syncer.store, &key, &active.header().thread)? {
            let plan = |archive: &Session| {
                let entries = missing_deletions(archive.state(), &deleted, &evidence);
                withdraw_files(&syncer.files, archive, &entries)?;
                Ok(entries)
            };
            // An archive that cannot be changed must not stop the session. `doctor` finds it.
            if let Err(error) = locked.append_to(file, plan) {
                tracing::warn!("an archive may show a deleted message: {error}");
            }
        }
        Ok(())
    };
    run.writer
        .syncer
        .store
        .write_by(&run.writer.key, run.cx.deadline(), pass_on)
        .await?;
    Ok(())
}

/// Where order is by listing, an archive's places need not agree with the active session's. The
/// evidence then only says which messages to ask the platform about. It gives those that are gone.
async fn confirm_each(run: &Run<'_>, evidence: Vec<Evidence>) -> Result<Vec<MessageId>> {
    let Some(conversation) = &run.conversation else {
        return Ok(Vec::new());
    };
    let (store, key, thread) = (
        run.writer.syncer.store.clone(),
        run.writer.key.clone(),
        conversation.thread.clone(),
    );
    let suspect = move || {
        let archives = archives_of(&store, &key, &thread)?;
        let mut suspects = HashSet::new();
        // `doctor` finds an archive that cannot be read.
        for archive in archives
            .iter()
            .filter_map(|file| store.open_file(file).ok())
        {
            for entry in missing_deletions(archive.state(), &[], &evidence) {
                if let Entry::Revision { revision, .. } = entry {
                    suspects.insert(revision.message_id);
                }
            }
        }
        Ok(suspects)
    };

    let mut gone = Vec::new();
    for id in blocking(suspect).await? {
        if run.writer.has_fetched(&id) {
            continue;
        }
        match run
            .cx
            .bound(run.writer.source.message(conversation, &id, run.cx))
            .await
        {
            Ok(None) => gone.push(id),
            Ok(Some(_)) => {}
            Err(reason) => {
                tracing::warn!(
                    "an archive may show a deleted message until the next audit: {reason}"
                );
                break;
            }
        }
    }
    Ok(gone)
}

/// The key's archives of this thread. It blocks.
fn archives_of(
    store: &Store,
    key: &SessionKey,
    thread: &ThreadRef,
) -> Result<Vec<Arc<SessionFile>>> {
    let mut family = store.catalog(|catalog| catalog.family(key).to_vec())?;
    family.retain(|file| file.archival.is_some() && file.header.thread == *thread);
    Ok(family)
}

fn missing_deletions(
    archive: &SessionState,
    deleted: &[MessageId],
    evidence: &[Evidence],
) -> Vec<Entry> {
    let now = FetchStart {
        time: clock::now(),
        seq: archive.seq(),
    };
    let known = deleted
        .iter()
        .filter_map(|id| archive.stored(id))
        .filter(|message| !message.is_deleted());
    let mut entries: Vec<Entry> = known.filter_map(|message| deletion(message, now)).collect();
    entries.extend(
        evidence
            .iter()
            .flat_map(|evidence| evidence.deletions(archive)),
    );
    let mut ids = HashSet::new();
    entries.retain(|entry| matches!(entry, Entry::Revision { revision, .. } if ids.insert(revision.message_id.clone())));
    entries
}

/// Call it before `entries` are appended, so that no crash leaves a deleted message's file served.
pub fn withdraw_files(files: &Files, session: &Session, entries: &[Entry]) -> Result<()> {
    for entry in entries {
        let Entry::Revision { revision, meta } = entry else {
            continue;
        };
        let takes_away = matches!(revision.kind, RevisionKind::Deleted | RevisionKind::Edited);
        let Some(message) = session
            .state()
            .stored(&revision.message_id)
            .filter(|_| takes_away)
        else {
            continue;
        };
        let mut paths = session.files_of(message)?;
        paths.retain(|path| meta.files.values().all(|kept| kept.path != *path));
        files.withdraw(paths.iter().filter_map(|path| hash_in(path)))?;
    }
    Ok(())
}

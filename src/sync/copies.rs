//! What one read learns of a message holds for every copy of it: in other sessions, in archives, in
//! lead-ins and in quotations.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use tokio::time::Instant;

use super::{
    Syncer,
    places::is_ordered_by_listing,
    run::Run,
    writer::{Stop, file_state},
};
use crate::{
    blocking::blocking,
    cache::thread_hash,
    core::{
        MessageId, Post, Seq, SortKey, ThreadRef,
        admit::Rules,
        deletions::{Comparison, Exhaustive, deletions, deletions_of_thread},
        entry::{Entry, Header, RevisionKind},
        merge::{FetchStart, Merger},
        state::{MessageState, SessionState},
        time::Millis,
    },
    error::Result,
    files::{Files, hash_in},
    platforms,
    transcript::{Catalog, Locked, Session, SessionFile},
};

/// What a read has learned that may concern other transcripts.
#[derive(Default)]
pub struct Learned {
    /// When the read began.
    time: Millis,
    /// Messages that have been edited, or of which only a tombstone is left.
    pub changed: Vec<Post>,
    pub gone: HashSet<MessageId>,
    pub covered: Vec<Covered>,
    pub thread_is_gone: bool,
}

/// A stretch of the thread that was listed whole.
pub struct Covered {
    pub stretch: Exhaustive,
    /// Sorted.
    pub seen: Vec<SortKey>,
    pub time: Millis,
}

/// Where something was learned.
pub struct Informant {
    pub thread: ThreadRef,
    pub container: Option<String>,
    /// The session that knows it already.
    pub session_id: Option<String>,
}

/// A start for changing another transcript. Its entries' numbers say nothing about when our read
/// began, so only the clock decides whether it has a newer version.
fn by_the_clock(time: Millis) -> FetchStart {
    FetchStart {
        time,
        seq: Seq::ZERO,
    }
}

/// A start for comparing a listing with another transcript, so that all of its messages are compared.
fn after_every_entry(time: Millis) -> FetchStart {
    FetchStart {
        time,
        seq: Seq::LAST,
    }
}

/// The messages of other transcripts that a listing lacks.
#[derive(Default)]
struct Missing {
    gone: Vec<MessageId>,
    /// They may have been posted after the listing was made, or be answers that stand elsewhere.
    in_doubt: Vec<MessageId>,
    /// The trigger of each answer in `in_doubt`.
    triggers: HashMap<MessageId, MessageId>,
}

impl Covered {
    fn add_missing(&self, state: &SessionState, missing: &mut Missing) {
        let stretch = Exhaustive {
            // The reading session may not hold the root, and then its stretch begins too early.
            from: self
                .stretch
                .from
                .max(state.root().map_or(SortKey::START, |root| root.order)),
            ..self.stretch.clone()
        };
        let comparison = Comparison {
            state,
            stretch: &stretch,
            start: after_every_entry(self.time),
            was_seen: |order| self.seen.binary_search(&order).is_ok(),
        };
        for id in comparison.missing() {
            let order = state.order_of(id).unwrap_or(SortKey::END);
            match self.seen.last().is_some_and(|&newest| order < newest) {
                true => missing.gone.push(id.clone()),
                false => missing.in_doubt.push(id.clone()),
            }
        }
        for id in comparison.unlisted_answers() {
            missing.in_doubt.push(id.clone());
            missing.triggers.extend(
                state
                    .trigger_of_answer(id)
                    .map(|trigger| (id.clone(), trigger.clone())),
            );
        }
    }
}

impl Learned {
    pub fn since(time: Millis) -> Self {
        Self {
            time,
            ..Self::default()
        }
    }

    fn ids(&self) -> Vec<&MessageId> {
        self.changed
            .iter()
            .map(|post| &post.id)
            .chain(&self.gone)
            .collect()
    }

    /// The entries that a copy gains.
    fn entries_for(&self, merger: &Merger) -> Vec<Entry> {
        let tombstones = self
            .changed
            .iter()
            .filter(|post| post.tombstone)
            .map(|post| &post.id);
        let gone: HashSet<&MessageId> = self.gone.iter().chain(tombstones).collect();
        let mut told = gone.clone();
        let edits = self
            .changed
            .iter()
            .rev()
            .filter(|post| told.insert(&post.id));
        let mut entries: Vec<Entry> = edits
            .filter_map(|post| merger.revision_of_copy(post))
            .collect();
        entries.extend(deletions(merger.state, gone, merger.start));
        entries
    }
}

impl Run<'_> {
    /// Finds what only the thread's other transcripts hold, and the listings lack.
    pub async fn compare_copies(&mut self) -> Result<(), Stop> {
        let covered = std::mem::take(&mut self.writer.learned.covered);
        let (thread_is_gone, time) = (self.writer.learned.thread_is_gone, self.writer.learned.time);
        if covered.is_empty() && !thread_is_gone {
            return Ok(());
        }
        let (syncer, thread) = (
            self.writer.syncer.clone(),
            self.writer.request.thread.clone(),
        );
        let own_id = self
            .writer
            .session
            .as_ref()
            .map(|session| session.id.clone());
        // A turn that begins a session must not wait for all of the thread's other sessions to be read.
        let family = self.is_first_read.then(|| self.writer.key.clone());
        let compare = move || {
            let mut missing = Missing::default();
            let is_other = |header: &Header| {
                Some(&header.id) != own_id.as_ref()
                    && family.as_ref().is_none_or(|key| header.session_key == *key)
            };
            for other in syncer.transcripts_on(&thread, is_other)? {
                for covered in &covered {
                    covered.add_missing(other.state(), &mut missing);
                }
                if thread_is_gone {
                    let entries = deletions_of_thread(other.state(), after_every_entry(time));
                    missing
                        .gone
                        .extend(entries.iter().flat_map(Entry::gone).cloned());
                }
            }
            Ok(missing)
        };
        let Missing {
            mut gone,
            in_doubt,
            triggers,
        } = blocking(compare).await?;
        gone.retain(|id| !self.writer.has_fetched(id));
        self.doubts.add(in_doubt);
        self.doubts.triggers.extend(triggers);
        // Where the order is by listing, another transcript's places need not agree with ours.
        if is_ordered_by_listing(&self.writer.request.thread) && !thread_is_gone {
            self.doubts.add(gone);
        } else {
            self.writer.learned.gone.extend(gone);
        }
        Ok(())
    }

    pub async fn tell_copies(&mut self) -> Result<(), Stop> {
        let Some(session) = &self.writer.session else {
            return Ok(());
        };
        let informant = Informant {
            thread: self.writer.request.thread.clone(),
            container: session.container.clone(),
            session_id: Some(session.id.clone()),
        };
        if self.has_walked_in_full {
            // A crash may have come between this session's own entry and those of the copies.
            let deleted = |state: &SessionState| -> Vec<MessageId> {
                let deleted = state.all().filter(|message| message.is_gone());
                deleted.filter_map(|message| message.id.clone()).collect()
            };
            let known = self.look(deleted).await?;
            self.writer.learned.gone.extend(known);
        }
        let learned = std::mem::take(&mut self.writer.learned);
        Ok(self
            .writer
            .syncer
            .tell_copies(informant, learned, self.cx.deadline())
            .await?)
    }
}

impl Syncer {
    /// Opens the wanted transcripts of the thread, one at a time. Any that cannot be read is
    /// skipped, and left for `doctor` to report. It blocks.
    pub(super) fn transcripts_on<F: Fn(&Header) -> bool>(
        &self,
        thread: &ThreadRef,
        is_wanted: F,
    ) -> Result<impl Iterator<Item = Session> + use<'_, F>> {
        let mut files: Vec<_> = self
            .store
            .catalog(|catalog| catalog.files_on(thread).cloned().collect())?;
        files.retain(|file: &Arc<SessionFile>| is_wanted(&file.header));
        Ok(files
            .into_iter()
            .filter_map(|file| self.store.open_file(&file).ok()))
    }
    pub(super) async fn tell_copies(
        self: &Arc<Self>,
        informant: Informant,
        learned: Learned,
        deadline: Instant,
    ) -> Result<()> {
        if learned.changed.is_empty() && learned.gone.is_empty() {
            return Ok(());
        }
        let channel = platforms::channel_of(&informant.thread, informant.container.as_deref());
        let learned = Arc::new(learned);
        let find = {
            let (syncer, channel, learned) = (self.clone(), channel.clone(), learned.clone());
            move || syncer.possible_copies(&informant, &channel, &learned)
        };
        let mut are_all_told = true;
        for file in blocking(find).await? {
            let (syncer, learned, key) = (
                self.clone(),
                learned.clone(),
                file.header.session_key.clone(),
            );
            let tell = move |locked: &mut Locked| match locked.file_of(&file.header.id)? {
                Some(file) => locked.append_to(&file, |copy| syncer.entries_for(copy, &learned)),
                None => Ok(()),
            };
            // One transcript that cannot be changed must not stop this session, or the others.
            let outcome = self.store.write_by(&key, deadline, tell).await;
            if !matches!(outcome, Ok(Some(()))) {
                are_all_told = false;
                let why = outcome
                    .err()
                    .map_or("it stayed locked".into(), |error| error.to_string());
                tracing::warn!(
                    "a transcript lacks an edit or a deletion until the next audit: {why}"
                );
            }
        }
        if are_all_told && !learned.gone.is_empty() {
            let (cache, gone) = (
                self.cache.clone(),
                Vec::from_iter(learned.gone.iter().cloned()),
            );
            let forget = move || {
                cache.remove_lead_ins(&channel, &gone);
                Ok(())
            };
            blocking(forget).await?;
        }
        Ok(())
    }

    /// The transcripts of the same thread, of its channel, of the threads under the messages, and of
    /// those that have one of them as a lead-in. It blocks.
    fn possible_copies(
        &self,
        informant: &Informant,
        channel: &ThreadRef,
        learned: &Learned,
    ) -> Result<Vec<Arc<SessionFile>>> {
        let ids = learned.ids();
        let roots = learned
            .changed
            .iter()
            .filter_map(|post| post.reply_to.as_ref());
        let under = ids
            .iter()
            .copied()
            .chain(roots)
            .filter_map(|id| platforms::thread_under(channel, id));
        let mut threads: HashSet<ThreadRef> = under
            .chain([informant.thread.clone(), channel.clone()])
            .collect();
        let with_lead_in: HashSet<u64> = self
            .lead_ins_among(channel, &ids)?
            .iter()
            .map(|row| row.thread_hash())
            .collect();

        let find = |catalog: &Catalog| {
            if !with_lead_in.is_empty() {
                let of_account = catalog
                    .threads_of(channel.platform(), channel.account())
                    .iter();
                threads.extend(
                    of_account
                        .filter(|thread| with_lead_in.contains(&thread_hash(thread)))
                        .cloned(),
                );
            }
            let files = threads.iter().flat_map(|thread| catalog.files_on(thread));
            files
                .filter(|file| Some(&file.header.id) != informant.session_id.as_ref())
                .cloned()
                .collect()
        };
        self.store.catalog(find)
    }

    /// It blocks.
    fn entries_for(&self, copy: &Session, learned: &Learned) -> Result<Vec<Entry>> {
        let (thread, state) = (&copy.header().thread, copy.state());
        let source = self.accounts.of(thread)?;
        let merger = Merger {
            rules: Rules {
                admission: &self.settings.get().admission,
                erasures: &self.eraser.erasures()?,
                thread,
                after: None,
                own_posts: state.own_posts(),
            },
            state,
            start: by_the_clock(learned.time),
            file_state: &|file| file_state(&*source, file),
        };
        let entries = learned.entries_for(&merger);
        withdraw_files(&self.files, copy, &entries)?;
        Ok(entries)
    }
}

/// Withdraws the files that these revisions take away from their messages. Call it before `entries`
/// are appended, so that no crash leaves a deleted message's file served.
pub fn withdraw_files(files: &Files, session: &Session, entries: &[Entry]) -> Result<()> {
    for entry in entries {
        let Entry::Revision { revision, meta } = entry else {
            continue;
        };
        let takes_away = |stored: &&MessageState| {
            stored.is_unconfirmed
                || matches!(revision.kind, RevisionKind::Deleted | RevisionKind::Edited)
        };
        let Some(message) = session
            .state()
            .stored(&revision.message_id)
            .filter(takes_away)
        else {
            continue;
        };
        let mut paths = session.files_of(message)?;
        paths.retain(|path| meta.files.values().all(|kept| kept.path != *path));
        files.withdraw(paths.iter().filter_map(|path| hash_in(path)))?;
    }
    Ok(())
}

//! One sync: walks the thread, merges each page under the session's lock, and then moves the watermark.

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};

use super::{
    Backfill, Cause, LastSync, Phase, Progress, Request, Standing,
    admit::Rules,
    attach,
    merge::{self, Fetch, FileState, Merged},
    pages::{Fetched, Limits},
    standing::Snapshot,
    watermark::{Proof, Seal, Walk, Watermark},
};
use crate::{
    channels::{Call, Channel, PageRequest, Post},
    error::{Error, ErrorCode, Result},
    model::{MessageId, Platform, Reason, ReasonCode, SessionKey, ThreadRef, Verdict, time},
    transcript::{Entry, Ledger, Locked, RevisionKind},
};

/// How often a long walk saves its place, in case the process is killed.
const SAVE_EVERY: Duration = Duration::from_secs(10);
/// A sync starts again when its session is reset under it, but not for ever.
const ATTEMPTS: usize = 5;

/// Why a sync ends early.
pub(super) enum Stop {
    Platform(Reason),
    Moved(ThreadRef),
    /// The session was reset or replaced, so what the walk assumed no longer holds.
    Replaced,
    Broken(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self::Platform(reason)
    }
}

pub(super) struct Run<'a> {
    pub backfill: &'a Arc<Backfill>,
    pub channel: &'a Arc<dyn Channel>,
    pub call: &'a Call,
    request: &'a Request,
    progress: &'a watch::Sender<Progress>,
    key: SessionKey,
    began: Instant,
    session: Option<Snapshot>,
    mark: Watermark,
    /// A message counts once in the result, even if two walks see it.
    counted: HashSet<MessageId>,
    downloads: Vec<(Post, Fetch)>,
}

/// Reports to `progress`. `lane` is dropped when the walk is over, so that the next need not wait for downloads.
pub async fn run(
    backfill: &Arc<Backfill>,
    request: &Request,
    call: &Call,
    progress: &watch::Sender<Progress>,
    lane: impl Send,
) {
    let phase = match backfill.channels.of(&request.thread) {
        Err(error) => Phase::Broken(error),
        Ok(channel) => {
            let (key, began, mark) = (request.key(), Instant::now(), Watermark::default());
            let (counted, downloads) = Default::default();
            Run {
                backfill,
                channel,
                call,
                request,
                progress,
                key,
                began,
                session: None,
                mark,
                counted,
                downloads,
            }
            .run(lane)
            .await
        }
    };
    progress.send_modify(|progress| {
        (progress.phase, progress.synced.requests) = (phase, call.requests())
    });
}

impl Run<'_> {
    async fn run(mut self, lane: impl Send) -> Phase {
        let mut outcome = Err(Stop::Replaced);
        for _ in 0..ATTEMPTS {
            if matches!(outcome, Err(Stop::Replaced)) {
                outcome = self.attempt().await;
            }
        }
        let reason = match outcome {
            Ok(()) => None,
            Err(Stop::Platform(reason)) => Some(reason),
            Err(Stop::Moved(thread)) => return Phase::Moved(thread),
            Err(Stop::Replaced) => {
                return Phase::Broken(Error::conflict("the session keeps being reset; call again"));
            }
            Err(Stop::Broken(error)) => return Phase::Broken(error),
        };
        self.conclude(reason).await;
        drop(lane);
        let downloads = std::mem::take(&mut self.downloads);
        if let Err(Stop::Broken(error)) = attach::download(&mut self, downloads).await {
            tracing::warn!(thread = %self.request.thread, "files were not stored; a full walk tries again: {error}");
        }
        Phase::Done
    }

    async fn attempt(&mut self) -> Result<(), Stop> {
        self.begin().await?;
        let (full, has_cursor) = (self.request.full, self.mark.cursor.is_some());
        // An audit that was cut short waits for the next audit, and a caller who asks for a full walk gets a whole one.
        let suits = |walk: &mut Walk| walk.asked_for == full || !(full || has_cursor);
        let mut full = full;
        if let Some(walk) = self.mark.unfinished.take_if(suits) {
            full = self.walk(walk).await? == Proof::Miscounted;
        }
        // After a resumed walk, this one covers what was posted since that began.
        if !full
            && self.mark.cursor.is_some()
            && self.walk(self.new_walk(self.mark.cursor)).await? != Proof::Miscounted
        {
            return Ok(());
        }
        self.walk(self.new_walk(None)).await.map(drop)
    }

    /// Finds the session, and a watermark that can be believed.
    async fn begin(&mut self) -> Result<(), Stop> {
        let thread = self.request.thread.clone();
        let look =
            move |locked: &mut Locked| Ok(locked.session_on(&thread).map(|_| Snapshot::of(locked)));
        self.session = match self.backfill.store.with(&self.key, look).await? {
            Ok(session) => session,
            Err(conflict) => return Err(self.resolve_conflict(conflict).await),
        };
        self.mark = Watermark::default();
        self.downloads.clear();
        if let Some(id) = self.session.as_ref().map(|session| session.id.clone()) {
            let (mark, session) = self
                .backfill
                .checked_watermark(&self.key, &id, &self.seal(&id))
                .await?;
            (self.mark, self.session) = (
                mark,
                Some(
                    session
                        .filter(|session| session.id == id)
                        .ok_or(Stop::Replaced)?,
                ),
            );
            self.progress
                .send_modify(|progress| progress.synced.session_id = Some(id));
        } else if self.request.cause == Cause::Followed {
            return Err(Stop::Broken(ended()));
        }
        Ok(())
    }

    /// On Slack, a name that differs from the session's thread may be one of its replies.
    async fn resolve_conflict(&self, conflict: Error) -> Stop {
        let page = match self.request.thread.platform() {
            Platform::Slack => self.fetch(&self.new_walk(None)).await.ok(),
            Platform::Discord => None,
        };
        page.and_then(|fetched| fetched.page.moved.clone())
            .map_or(Stop::Broken(conflict), Stop::Moved)
    }

    fn seal(&self, session_id: &str) -> Seal {
        Seal::new(
            session_id,
            &self.backfill.config.admission,
            self.channel.account(),
        )
    }

    fn new_walk(&self, from: Option<MessageId>) -> Walk {
        let lines = self
            .session
            .as_ref()
            .map_or(0, |session| session.position.lines);
        Walk::new(from, self.request.full, time::now(), lines)
    }

    async fn fetch(&self, walk: &Walk) -> Result<Fetched, Reason> {
        let request = PageRequest {
            thread: self.request.thread.clone(),
            after: walk.from,
            token: walk.token.clone(),
        };
        self.backfill
            .pages
            .fetch(&**self.channel, request, self.began, self.call)
            .await
    }

    async fn walk(&mut self, mut walk: Walk) -> Result<Proof, Stop> {
        if let Err(stop) = self.walk_pages(&mut walk).await {
            if matches!(&stop, Stop::Platform(reason) if reason.code != ReasonCode::TooLarge)
                && walk.token.is_some()
            {
                self.mark.unfinished = Some(walk);
            }
            return Err(stop);
        }
        let mut mark = self.mark.clone();
        let proof = mark.advance(&walk, self.request.thread.root);
        if walk.from.is_none() {
            mark.unfinished = None;
            if proof == Proof::CaughtUp {
                tracing::warn!(thread = %self.request.thread, "the platform counts more replies than it sent, so none is taken for deleted");
            }
        }
        if proof == Proof::Whole && walk.lines_before > 0 {
            let fetch = Fetch {
                at: walk.began_at,
                lines_before: walk.lines_before,
                full: true,
            };
            let find = move |rules: Rules, ledger: &Ledger| {
                Ok((merge::deletions(rules, ledger, &walk.seen, fetch), ()))
            };
            self.write(find).await?;
        }
        self.mark = mark;
        match proof {
            Proof::Gap(reason) => Err(reason.into()),
            proof => Ok(proof),
        }
    }

    async fn walk_pages(&mut self, walk: &mut Walk) -> Result<(), Stop> {
        let (mut limits, mut saved, mut restarted) = (Limits::default(), Instant::now(), false);
        let mut fetched = self.fetch(walk).await?;
        loop {
            if let Some(thread) = &fetched.page.moved {
                return Err(Stop::Moved(thread.clone()));
            } else if fetched.page.expired {
                (*walk, limits) = (self.new_walk(walk.from), Limits::default());
                if std::mem::replace(&mut restarted, true) {
                    return Err(Reason::new(
                        ReasonCode::Unavailable,
                        "the platform keeps dropping its page cursor; try later",
                    )
                    .into());
                }
                fetched = self.fetch(walk).await?;
                continue;
            }
            limits
                .check(walk, &fetched.page)
                .inspect_err(|_| walk.token = None)?;
            let posts = walk.take(&fetched.page);
            let fetch = Fetch {
                at: fetched.at,
                lines_before: walk.lines_before,
                full: walk.from.is_none(),
            };
            let expected = walk
                .tally
                .and_then(|tally| tally.replies)
                .filter(|_| fetch.full);
            // The next page is fetched while this one is written.
            let (backfill, channel, call, began) =
                (self.backfill, self.channel, self.call, self.began);
            let request = PageRequest {
                thread: self.request.thread.clone(),
                after: walk.from,
                token: walk.token.clone(),
            };
            let next = async {
                request.token.as_ref()?;
                Some(backfill.pages.fetch(&**channel, request, began, call).await)
            };
            let store = async {
                self.merge(posts, fetch).await?;
                self.progress.send_modify(|progress| {
                    (progress.pages, progress.expected) = (progress.pages + 1, expected)
                });
                if walk.token.is_some() && saved.elapsed() > SAVE_EVERY {
                    self.save(Watermark {
                        unfinished: Some(walk.clone()),
                        ..self.mark.clone()
                    })
                    .await;
                    saved = Instant::now();
                }
                Ok::<(), Stop>(())
            };
            match tokio::try_join!(store, async { Ok(next.await) })? {
                ((), Some(next)) => fetched = next?,
                ((), None) => return Ok(()),
            }
        }
    }

    async fn merge(&mut self, posts: Vec<Post>, fetch: Fetch) -> Result<(), Stop> {
        let channel = self.channel.clone();
        let merge = move |rules: Rules, ledger: &Ledger| {
            let state = |file: &_| {
                channel
                    .transport()
                    .file_url(file)
                    .map_or_else(FileState::Unavailable, |_| FileState::Wanted)
            };
            let Merged {
                entries,
                verdicts,
                with_downloads,
            } = merge::merge(rules, ledger, &posts, fetch, state);
            Ok((
                entries,
                (
                    posts
                        .iter()
                        .map(|post| post.id)
                        .zip(verdicts)
                        .collect::<Vec<_>>(),
                    with_downloads,
                ),
            ))
        };
        let (verdicts, with_downloads) = self.write(merge).await?;
        self.downloads
            .retain(|(queued, _)| with_downloads.iter().all(|post| post.id != queued.id));
        self.downloads
            .extend(with_downloads.into_iter().map(|post| (post, fetch)));
        self.progress.send_modify(|Progress { synced, .. }| {
            for (id, verdict) in verdicts {
                let is_new = self.counted.insert(id);
                synced.fetched += usize::from(is_new);
                match verdict {
                    Verdict::Adopt => synced.adopted += 1,
                    verdict if is_new => *synced.skipped.entry(verdict).or_default() += 1,
                    _ => {}
                }
            }
        });
        Ok(())
    }

    /// Appends what `plan` gives, after checking under the lock that the session is still the one that we began with.
    pub async fn write<T: Send + 'static>(
        &mut self,
        plan: impl FnOnce(Rules, &Ledger) -> Result<(Vec<Entry>, T)> + Send + 'static,
    ) -> Result<T, Stop> {
        let (backfill, thread, cause, known) = (
            self.backfill.clone(),
            self.request.thread.clone(),
            self.request.cause,
            self.session.clone(),
        );
        let write = move |locked: &mut Locked| {
            match (&known, locked.session_on(&thread)?) {
                (Some(known), Some(now))
                    if known.id != now.header().id || !now.ledger().extends(known.position) =>
                {
                    return Ok(None);
                }
                (Some(_), None) => return Err(ended()),
                (None, None)
                    if cause != Cause::Called
                        && backfill
                            .store
                            .undiscovered(vec![thread.clone()])?
                            .is_empty() =>
                {
                    return Err(ended());
                }
                _ => {}
            }
            let after = locked.session().and_then(|session| session.header().after);
            let (entries, planned) = plan(
                Rules {
                    admission: &backfill.config.admission,
                    thread: &thread,
                    after,
                },
                locked.ledger(),
            )?;
            locked.append(&thread, &entries)?;
            let count = |kinds: &[RevisionKind]| {
                entries
                    .iter()
                    .filter(|entry| matches!(entry, Entry::Revision(revision, _) if kinds.contains(&revision.kind)))
                    .count()
            };
            let changes = (
                count(&[RevisionKind::Edited, RevisionKind::Restored]),
                count(&[RevisionKind::Deleted]),
            );
            Ok(Some((Snapshot::of(locked), changes, planned)))
        };
        let (session, (edited, deleted), planned) = self
            .backfill
            .store
            .with(&self.key, write)
            .await?
            .ok_or(Stop::Replaced)?;
        self.progress.send_modify(|Progress { synced, .. }| {
            synced.session_id = session.as_ref().map(|session| session.id.clone());
            (synced.edited, synced.deleted) = (synced.edited + edited, synced.deleted + deleted);
        });
        self.session = session;
        Ok(planned)
    }

    async fn save(&self, mut mark: Watermark) {
        if let Some(session) = &self.session {
            mark.position = session.position;
            self.backfill
                .cache
                .save_watermark(&session.id, self.seal(&session.id).close(&mark))
                .await;
        }
    }

    async fn conclude(&mut self, reason: Option<Reason>) {
        let mut outcome = self.progress.borrow().clone();
        outcome.conclude(reason);
        let synced = &outcome.synced;
        if let Some(session) = &self.session {
            let synced_at = time::now();
            let called_at = match self.request.cause {
                Cause::Called => synced_at,
                Cause::Discovered => 0,
                Cause::Followed => self
                    .backfill
                    .last_sync(&session.id)
                    .await
                    .map_or(session.created, |last| last.called_at),
            };
            let last = LastSync {
                status: synced.status,
                reason: synced.reason.clone(),
                synced_at,
                called_at,
            };
            self.backfill
                .set_standing(&session.id, Standing::new(&self.mark, Some(&last), session));
            self.save(self.mark.clone()).await;
            self.backfill
                .cache
                .save_last_sync(
                    &session.id,
                    serde_json::to_string(&last).unwrap_or_default(),
                )
                .await;
        }
        let metrics = &self.backfill.metrics;
        metrics.count_sync(synced.status, self.began.elapsed());
        metrics.count_verdict(Verdict::Adopt, synced.adopted);
        synced
            .skipped
            .iter()
            .for_each(|(&verdict, &count)| metrics.count_verdict(verdict, count));
        if synced.adopted + synced.edited + synced.deleted > 0 {
            tracing::info!(thread = %synced.thread, adopted = synced.adopted, edited = synced.edited, deleted = synced.deleted, "synced");
        }
        self.progress.send_replace(Progress {
            phase: Phase::Downloading,
            ..outcome
        });
    }
}

fn ended() -> Error {
    Error::new(
        ErrorCode::Conflict,
        "the session was deleted or purged during the sync; call again to start a new one",
    )
}

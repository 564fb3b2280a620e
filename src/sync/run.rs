//! One sync: it finds its session, takes the steps that `core::plan` gives, and saves its place.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};
use tracing::Instrument;

use super::{
    Cause, LastSync, SyncProgress, SyncRequest, SyncState, Syncer, channel, completion,
    context_messages,
    doubts::Doubts,
    progress::SyncPhase,
    state::Saved,
    thread,
    writer::{SessionView, SessionWriter, Stop, ended, locked_out},
};
use crate::{
    blocking::blocking,
    cache::ChangeHint,
    core::{
        Reason, ReasonCode, SortKey, Status, ThreadRef, Verdict,
        deletions::deletions_of_thread,
        plan::{Finished, Hinted, Need, Purpose, Situation, Step, next_step},
        time::Millis,
        watermark::{Premises, Walk, Watermark},
    },
    error::{Error, ErrorCode},
    http::{Context, HUNG_AFTER, Priority},
    platforms::{Conversation, ConversationKind, PageRequest, ReadError},
    transcript::{Lease, Session, Urgency},
};

/// How often a long walk saves its place, in case the process is killed.
const SAVE_EVERY: Duration = Duration::from_secs(10);
/// A sync starts again when its session is reset under it, but not for ever.
const ATTEMPTS: usize = 5;
/// Opening the file of leases is worth this wait, even past the deadline.
const TIME_TO_OPEN: Duration = Duration::from_millis(200);
/// A request that someone is still waiting for has this long, before it makes way for another.
const PATIENCE_WITH_A_REQUEST: Duration = Duration::from_secs(8);
/// The platform's clock, by which it dates edits, may be this far behind ours.
const CLOCK_TOLERANCE: Millis = 60_000;

pub struct Run<'a> {
    pub writer: SessionWriter<'a>,
    pub cx: Context,
    /// It is the request's, unless this run carries on one that has made way.
    need: Need,
    pub mark: Watermark,
    pub hint: Option<ChangeHint>,
    /// The thread as the platform last described it.
    pub conversation: Option<Conversation>,
    pub has_walked_in_full: bool,
    /// It walks in full only because the session has no watermark yet.
    pub is_first_read: bool,
    pub doubts: Doubts,
    last_sync: Option<LastSync>,
    saved_at: Instant,
}

/// Reports to `progress`. `walked` is called when the status is known, so that the next sync need
/// not wait for this one's downloads.
pub async fn run(
    syncer: &Arc<Syncer>,
    request: &SyncRequest,
    cx: &Context,
    progress: &watch::Sender<SyncProgress>,
    walked: impl FnOnce() + Send,
) {
    let span = tracing::info_span!("sync", thread = %request.thread);
    let source = match syncer.accounts.of(&request.thread) {
        Ok(source) => source,
        Err(error) => {
            return progress.send_modify(|progress| progress.phase = SyncPhase::Broken(error));
        }
    };
    let new_run = |need| Run {
        writer: SessionWriter::new(syncer, &source, request, progress, cx.deadline()),
        cx: cx.interruptible(),
        need,
        mark: Watermark::default(),
        hint: None,
        conversation: None,
        has_walked_in_full: false,
        is_first_read: false,
        doubts: Doubts::default(),
        last_sync: None,
        saved_at: Instant::now(),
    };

    let work = async {
        let (mut run, phase) = read_until_done(new_run, request).await;
        let goes_on = matches!(phase, SyncPhase::Downloading);
        progress.send_modify(|progress| progress.phase = phase);
        walked();
        if goes_on {
            run.cx = cx.clone();
            completion::download_files(&mut run).await;
            progress.send_modify(|progress| progress.phase = SyncPhase::Done);
            if syncer.is_daemon() {
                completion::fill_names(&mut run).await;
            }
        }
    };
    work.instrument(span).await;
}

/// Reads with the session's lease held. It starts again after a reset, and goes on after it has
/// made way for a turn.
async fn read_until_done<'a>(
    new_run: impl Fn(Need) -> Run<'a>,
    request: &SyncRequest,
) -> (Run<'a>, SyncPhase) {
    let began = Instant::now();
    let is_routine_audit = request.need > Need::New && request.priority < Priority::Waiting;
    let mut urgency = if is_routine_audit {
        Urgency::Patient
    } else {
        Urgency::InAHurry
    };
    let (mut need, mut attempts) = (request.need, 1);
    loop {
        let mut run = new_run(need);
        let lease = match run.hold_lease(urgency).await {
            Ok(lease) => lease,
            Err(stop) => {
                let phase = run.give_up(stop);
                return (run, phase);
            }
        };
        let outcome = run.read_holding(&lease).await;
        let is_awaited = need > Need::New || run.cx.priority() == Priority::Waiting;
        match outcome {
            Err(Stop::Replaced) if attempts < ATTEMPTS => {
                attempts += 1;
                run.writer.progress.send_replace(SyncProgress::new(request));
            }
            Err(Stop::Platform(_)) if run.cx.is_interrupted() && is_awaited => {
                run.save(run.mark.clone(), None, None).await;
                urgency = Urgency::Patient;
                // Its own walk began after the call, so going on with that serves any need.
                if run.has_walked_in_full && run.writer.has_fetched_any() {
                    need = need.min(Need::Audit);
                }
            }
            outcome => {
                let phase = run.conclude(outcome, began).await;
                return (run, phase);
            }
        }
    }
}

/// Interrupts a run once another reader is in a hurry, unless the run serves a turn and goes well.
async fn make_way(lease: &Lease, cx: &Context, need: Need) {
    loop {
        lease.wanted().await;
        let is_awaited = cx.priority() == Priority::Waiting;
        // A turn's read that nobody waits for any more may be waiting long for quota.
        if need > Need::New || (!is_awaited && cx.is_delayed()) {
            return cx.interrupt();
        }
        // A run that has just displaced another is slow to go, or on a slow platform none would end.
        let patience = if is_awaited || lease.was_awaited {
            PATIENCE_WITH_A_REQUEST
        } else {
            HUNG_AFTER
        };
        if cx.has_been_unanswered_for(patience) {
            return cx.interrupt();
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

impl Run<'_> {
    async fn hold_lease(&self, urgency: Urgency) -> Result<Lease, Stop> {
        let lease = self.writer.syncer.store.lease(&self.writer.key, urgency);
        let held =
            tokio::time::timeout_at(self.cx.deadline().max(Instant::now() + TIME_TO_OPEN), lease)
                .await;
        Ok(held.map_err(|_| locked_out())??)
    }

    /// Ends a run that never held the lease, and so must leave the watermark alone.
    fn give_up(&self, stop: Stop) -> SyncPhase {
        let reason = match stop {
            Stop::Broken(error) => return SyncPhase::Broken(error),
            Stop::Platform(reason) => reason,
            _ => locked_out(),
        };
        self.writer
            .progress
            .send_modify(|progress| progress.conclude(Some(reason)));
        SyncPhase::Done
    }

    async fn read_holding(&mut self, lease: &Lease) -> Result<(), Stop> {
        let (cx, need) = (self.cx.clone(), self.need);
        let watch = async {
            make_way(lease, &cx, need).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = self.read() => outcome,
            never = watch => never,
        }
    }

    async fn read(&mut self) -> Result<(), Stop> {
        self.find_session().await?;
        let start = self.writer.fetch_start();
        let outcome = match self.take_steps().await {
            Err(Stop::Gone(reason)) if self.writer.session.is_some() => {
                self.mark = Watermark::default();
                self.writer
                    .merge(start, Vec::new(), |merger| {
                        deletions_of_thread(merger.state, merger.start)
                    })
                    .await?;
                self.writer.learned.thread_is_gone = true;
                self.compare_copies().await?;
                Err(reason.into())
            }
            outcome => outcome,
        };
        if matches!(outcome, Ok(()) | Err(Stop::Platform(_))) {
            self.tell_copies().await?;
            self.writer.erase_found().await?;
        }
        outcome
    }

    /// Finds the session, and a watermark that can be believed.
    async fn find_session(&mut self) -> Result<(), Stop> {
        let (syncer, request) = (self.writer.syncer.clone(), self.writer.request);
        let (thread, own_posts, config) = (
            request.thread.clone(),
            request.own_posts,
            self.writer.config.clone(),
        );
        let look = move |session: Option<&Session>| {
            let found = Session::on(session, &thread).map(|session| {
                session.map(|session| {
                    (
                        SessionView::of(session),
                        syncer.saved(session, &config, own_posts),
                    )
                })
            });
            Ok(found)
        };
        match self
            .writer
            .syncer
            .store
            .read(&self.writer.key, look)
            .await?
        {
            Ok(Some((
                session,
                Saved {
                    mark,
                    last_sync,
                    hint,
                },
            ))) => {
                self.writer.own_posts |= session.own_posts;
                self.writer.bind(session);
                self.note_our_latest(mark.our_latest);
                if self.need == Need::New && mark.cursor.is_some() {
                    self.writer.edits_since = mark.read_at - CLOCK_TOLERANCE;
                }
                self.mark = mark;
                self.last_sync = last_sync;
                self.hint = hint;
                Ok(())
            }
            Ok(None) if request.cause == Cause::Followed => Err(ended().into()),
            Ok(None) => Ok(()),
            Err(conflict) => Err(self
                .real_thread()
                .await
                .map_or(Stop::Broken(conflict), Stop::Moved)),
        }
    }

    /// A name that is not the session's thread may be one of that thread's replies.
    async fn real_thread(&self) -> Option<ThreadRef> {
        let source = self.writer.source;
        let first_page = async {
            let conversation = source
                .resolve(&self.writer.request.thread, None, &self.cx)
                .await?;
            if conversation.kind == ConversationKind::Thread {
                source
                    .fetch(
                        &conversation,
                        &PageRequest::Forward {
                            after: None,
                            token: None,
                        },
                        &self.cx,
                    )
                    .await?;
            }
            Ok(())
        };
        match self.cx.bound(first_page).await {
            Err(ReadError::Moved(thread)) => Some(thread),
            _ => None,
        }
    }

    /// Asks the platform about the thread anew, so that its counts are of this moment.
    pub async fn resolve(&mut self) -> Result<Conversation, Stop> {
        let known = self
            .writer
            .session
            .as_ref()
            .and_then(|session| session.container.as_deref());
        let mut conversation = self
            .cx
            .bound(
                self.writer
                    .source
                    .resolve(&self.writer.request.thread, known, &self.cx),
            )
            .await?;
        conversation.places = self
            .writer
            .syncer
            .places(&conversation.thread, &self.writer.key);
        self.writer.container.clone_from(&conversation.container);
        Ok(self.conversation.insert(conversation).clone())
    }

    async fn take_steps(&mut self) -> Result<(), Stop> {
        let mut start = self.writer.fetch_start();
        let began_at = start.time;
        let mut conversation = self.resolve().await?;
        context_messages::place_markers(self, &conversation).await?;

        let situation = Situation {
            need: self.need,
            has_cursor: match conversation.kind {
                ConversationKind::Thread => self.mark.cursor.is_some(),
                // The transcript says what has been read of a channel, so that needs no cursor.
                ConversationKind::Channel => !self.lacks_own_posts(),
            },
            unfinished: self.mark.unfinished.as_ref().map(Walk::purpose),
            hinted: self.hinted(conversation.kind),
        };
        self.is_first_read = self.need == Need::New && self.mark.cursor.is_none();
        let mut last = None;
        loop {
            let step = next_step(situation, last);
            if step == Step::Done {
                break;
            }
            if last.is_some() {
                start = self.writer.fetch_start();
                conversation = self.resolve().await?;
            }
            let purpose = Purpose {
                is_full: matches!(step, Step::Full { .. }),
                is_required: step != Step::Full { is_required: false },
                hint: self.hint.as_ref().map(|hint| hint.token),
            };
            self.has_walked_in_full |= purpose.is_full;
            let outcome = match conversation.kind {
                ConversationKind::Thread => {
                    thread::walk(self, &conversation, step, purpose, start).await?
                }
                ConversationKind::Channel => {
                    channel::walk(self, &conversation, step, purpose, start).await?
                }
            };
            last = Some(Finished { step, outcome });
        }
        context_messages::place_triggers(self, &conversation).await?;
        context_messages::check_askers(self, &conversation).await?;
        self.read_lead_in(&conversation).await?;
        if self.has_walked_in_full && conversation.kind == ConversationKind::Channel {
            self.doubt_unlisted().await?;
        }
        self.compare_copies().await?;
        self.resolve_doubts(&conversation).await?;
        self.mark.read_at = began_at;
        Ok(())
    }

    /// Whether the session has read some of its channel without the posts that `ownPosts` adopts.
    pub fn lacks_own_posts(&self) -> bool {
        let lacks = |session: &SessionView| {
            session.lacks_own_posts || (self.writer.own_posts && !session.own_posts)
        };
        self.writer.session.as_ref().is_some_and(lacks)
    }

    fn hinted(&self, kind: ConversationKind) -> Hinted {
        let Some(hint) = &self.hint else {
            return Hinted::Nothing;
        };
        // The root is not always listed with the replies.
        let root = self
            .writer
            .session
            .as_ref()
            .and_then(|session| session.root);
        let is_unlisted_root =
            root == Some(hint.oldest()) && !self.mark.recent.contains_key(&hint.oldest());
        let is_old = hint.oldest() <= self.mark.recent_after || is_unlisted_root;
        match kind {
            ConversationKind::Thread if is_old => Hinted::Old { token: hint.token },
            // A channel's walk finds out for itself whether it has gone back far enough.
            _ => Hinted::Recent,
        }
    }

    pub fn note_our_latest(&self, order: Option<SortKey>) {
        self.writer
            .progress
            .send_modify(|SyncProgress { synced, .. }| {
                synced.our_latest = synced.our_latest.max(order)
            });
    }

    /// Saves a walk's place now and then.
    pub async fn save_place(&mut self, walk: impl FnOnce() -> Walk) {
        if self.saved_at.elapsed() > SAVE_EVERY {
            self.save(
                Watermark {
                    unfinished: Some(walk()),
                    ..self.mark.clone()
                },
                None,
                None,
            )
            .await;
            self.saved_at = Instant::now();
        }
    }

    async fn save(
        &self,
        mut mark: Watermark,
        last_sync: Option<&LastSync>,
        settled: Option<ChangeHint>,
    ) {
        let Some(session) = &self.writer.session else {
            return;
        };
        mark.checkpoint = session.checkpoint;
        let (syncer, source, session_id) = (
            self.writer.syncer.clone(),
            self.writer.source.clone(),
            session.id.clone(),
        );
        let (own_posts, config) = (self.writer.own_posts, self.writer.config.clone());
        let last_sync = last_sync.and_then(|last| serde_json::to_string(last).ok());
        // Most syncs change nothing, and leave the summary as it is.
        let summary = (session.checkpoint != self.mark.checkpoint)
            .then(|| session.summary(session.checkpoint));
        let save = move || {
            syncer.cache.save_summaries(summary.as_slice());
            let saved = mark.save(&Premises {
                session_id: &session_id,
                admission: &config.admission,
                self_ids: &source.account().self_ids,
                own_posts,
            });
            syncer.cache.save_session(&session_id, saved, last_sync);
            if let Some(hint) = settled {
                syncer.cache.settle_hint(&session_id, hint);
            }
            Ok(())
        };
        blocking(save).await.ok();
    }

    /// Records how the sync went, whatever ended it.
    async fn conclude(&mut self, outcome: Result<(), Stop>, began: Instant) -> SyncPhase {
        let request = self.writer.request;
        let (reason, phase) = match outcome {
            Ok(()) => (None, SyncPhase::Downloading),
            Err(Stop::Platform(reason) | Stop::Gone(reason)) => {
                (Some(reason), SyncPhase::Downloading)
            }
            Err(Stop::Moved(thread)) => {
                let advice = format!(
                    "the name is of a reply in {thread}; commit under that name, as turn.begin returns it"
                );
                let phase = if request.cause == Cause::Called {
                    SyncPhase::Moved(thread)
                } else {
                    SyncPhase::Done
                };
                (Some(Reason::new(ReasonCode::NotAThread, advice)), phase)
            }
            Err(Stop::Replaced) => {
                return SyncPhase::Broken(Error::conflict(
                    "the session keeps being reset; call again",
                ));
            }
            Err(Stop::Broken(error)) if error.code() != ErrorCode::Internal => {
                return SyncPhase::Broken(error);
            }
            Err(Stop::Broken(error)) => (
                Some(Reason::new(ReasonCode::Unreadable, error.to_string())),
                SyncPhase::Broken(error),
            ),
        };
        let mut progress = self.writer.progress.borrow().clone();
        if matches!(phase, SyncPhase::Broken(_)) {
            progress.pages = 0;
        }
        progress.conclude(reason);

        let syncer = self.writer.syncer;
        let last_sync = LastSync::after(
            self.last_sync.as_ref(),
            &progress.synced,
            request.cause,
            self.writer.session.as_ref(),
            &self.mark,
        );
        match &self.writer.session {
            Some(session) => syncer.update_state(
                &session.id,
                SyncState::new(
                    &self.mark,
                    Some(last_sync.clone()),
                    &session.summary(session.checkpoint),
                ),
            ),
            None => {
                syncer
                    .note_failure_to_open(&self.writer.key, &last_sync)
                    .await
            }
        }
        let settled = self
            .hint
            .clone()
            .filter(|_| progress.synced.status == Status::Complete);
        self.save(self.mark.clone(), Some(&last_sync), settled)
            .await;
        if !matches!(phase, SyncPhase::Moved(_)) && !self.writer.source.transport().is_removed() {
            self.report(&progress, &phase, began);
        }
        self.writer.progress.send_replace(progress);
        phase
    }

    fn report(
        &self,
        SyncProgress { synced, .. }: &SyncProgress,
        phase: &SyncPhase,
        began: Instant,
    ) {
        let (metrics, account) = (
            &self.writer.syncer.metrics,
            self.writer.source.account().label(),
        );
        metrics.count_sync(synced.status, began.elapsed());
        metrics.count_verdict(Verdict::Adopt, synced.adopted);
        for (&verdict, &count) in &synced.skipped {
            metrics.count_verdict(verdict, count);
        }
        match (phase, &synced.reason) {
            (SyncPhase::Broken(_), _) => metrics.count_sync_failure(&account, "storage"),
            (_, Some(reason)) => metrics.count_sync_failure(&account, reason.code),
            (_, None) => {}
        }
        if synced.adopted + synced.edited + synced.deleted > 0 {
            tracing::info!(
                adopted = synced.adopted,
                edited = synced.edited,
                deleted = synced.deleted,
                "synced"
            );
        }
    }
}

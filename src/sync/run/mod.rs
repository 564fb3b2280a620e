//! One sync: it finds its session, takes the steps that `core::plan` gives, and saves its place.

mod leasing;
mod outcome;

use std::sync::Arc;

use tokio::{sync::watch, time::Instant};
use tracing::Instrument;

use super::{
    Cause, LastSync, SyncProgress, SyncRequest, Syncer, channel, completion, context_messages,
    doubts::{Doubts, MOST_ASKED},
    progress::SyncPhase,
    state::Saved,
    thread,
    writer::{SessionView, SessionWriter, Stop, ended},
};
use crate::{
    cache::ChangeHint,
    clock,
    core::{
        SortKey, ThreadRef,
        deletions::deletions_of_thread,
        plan::{Finished, Hinted, Need, Purpose, Situation, Step, next_step},
        state::{MessageState, SessionState},
        time::Millis,
        watermark::{Walk, Watermark},
    },
    http::Context,
    platforms::{Conversation, ConversationKind, PageRequest, ReadError},
    transcript::Session,
};

/// The platform's clock, by which it dates edits, may be this far behind ours.
const CLOCK_TOLERANCE: Millis = 60_000;

pub struct Run<'a> {
    pub writer: SessionWriter<'a>,
    pub cx: Context,
    /// The request's need, or a lesser one if this run resumes a walk that made way for a turn.
    need: Need,
    pub watermark: Watermark,
    pub hint: Option<ChangeHint>,
    /// The hint's places that a walk must reach, since their messages cannot be asked for one by one.
    pub hinted_places: Vec<SortKey>,
    /// The thread as the platform last described it.
    pub conversation: Option<Conversation>,
    pub has_walked_in_full: bool,
    /// It walks in full only because the session has no watermark yet.
    pub is_first_read: bool,
    pub doubts: Doubts,
    /// The platform has said that the session's thread is deleted.
    is_gone: bool,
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
        watermark: Watermark::default(),
        hint: None,
        hinted_places: Vec::new(),
        conversation: None,
        has_walked_in_full: false,
        is_first_read: false,
        doubts: Doubts::default(),
        is_gone: false,
        last_sync: None,
        saved_at: Instant::now(),
    };

    let work = async {
        let (mut run, phase) = leasing::read_until_done(new_run, request).await;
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

impl Run<'_> {
    /// Asks the session's present state a question, off the async runtime.
    pub async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(&SessionState) -> T + Send + 'static,
    ) -> Result<T, Stop> {
        let look = |session: Option<&Session>| Ok(look(Session::state_or_empty(session)));
        Ok(self
            .writer
            .syncer
            .store
            .read(&self.writer.key, look)
            .await?)
    }

    async fn read(&mut self) -> Result<(), Stop> {
        // An event that comes from here on may be too late for this read.
        let began_at = clock::now();
        self.find_session().await?;
        let start = self.writer.fetch_start();
        let outcome = match self.take_steps(began_at).await {
            Err(Stop::Gone(reason)) if self.writer.session.is_some() => {
                (self.watermark, self.is_gone) = (Watermark::default(), true);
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
                    watermark,
                    last_sync,
                    hint,
                },
            ))) => {
                self.writer.own_posts |= session.own_posts;
                self.writer.bind(session);
                self.note_our_latest(watermark.our_latest);
                if self.need == Need::New && watermark.cursor.is_some() {
                    self.writer.edits_since = watermark.read_at - CLOCK_TOLERANCE;
                }
                self.watermark = watermark;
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

    /// If the request names a reply, the thread that the platform says it is in. A name that
    /// differs from the session's thread may be just that.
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
        let identity = self.cx.bound(self.writer.source.identity(&self.cx)).await?;
        self.writer.sign_in(&identity)?;
        Ok(self.conversation.insert(conversation).clone())
    }

    async fn take_steps(&mut self, began_at: Millis) -> Result<(), Stop> {
        let mut start = self.writer.fetch_start();
        let began = start;
        self.hinted_places = self.places_to_reach().await?;
        let mut conversation = self.resolve().await?;
        context_messages::place_markers(self, &conversation).await?;

        let situation = Situation {
            need: self.need,
            has_cursor: match conversation.kind {
                ConversationKind::Thread => self.watermark.cursor.is_some(),
                // The transcript says what has been read of a channel, so that needs no cursor.
                ConversationKind::Channel => !self.lacks_own_posts(),
            },
            unfinished: self.watermark.unfinished.as_ref().map(Walk::purpose),
            hinted: self.hinted(conversation.kind),
        };
        self.is_first_read = self.need == Need::New && self.watermark.cursor.is_none();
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
        self.resolve_doubts(&conversation, began.seq).await?;
        self.adopt_mentions().await?;
        self.watermark.read_at = began_at;
        self.writer
            .syncer
            .unconfirmed
            .discard_before(&conversation.thread, began.time);
        Ok(())
    }

    /// Whether the session has read some of its channel without the posts that `ownPosts` adopts.
    pub fn lacks_own_posts(&self) -> bool {
        let lacks = |session: &SessionView| {
            session.lacks_own_posts || (self.writer.own_posts && !session.own_posts)
        };
        self.writer.session.as_ref().is_some_and(lacks)
    }

    async fn places_to_reach(&self) -> Result<Vec<SortKey>, Stop> {
        let mut orders = self
            .hint
            .as_ref()
            .map_or_else(Vec::new, |hint| hint.orders.clone());
        if orders.is_empty() || orders.len() > MOST_ASKED {
            return Ok(orders);
        }
        self.look(move |state| {
            let is_held = |message: &MessageState| message.is_stored() || message.is_left_out();
            orders.retain(|&order| !state.named_between(order, order).any(is_held));
            orders
        })
        .await
    }

    /// Adopts the request's mentions that lie outside what was read of a channel. A turn can answer
    /// a mention only if its session holds it.
    async fn adopt_mentions(&mut self) -> Result<(), Stop> {
        let mut mentions = self.writer.request.mentions.clone();
        if mentions.is_empty() {
            return Ok(());
        }
        let outside = move |state: &SessionState| {
            let is_a_channel = state.stretches().next().is_some();
            mentions.retain(|post| {
                is_a_channel && state.stored(&post.id).is_none() && !state.has_read(post.order)
            });
            mentions.sort_by_key(|post| post.order);
            mentions.dedup_by_key(|post| post.order);
            mentions
        };
        let outside = self.look(outside).await?;
        self.writer
            .merge(self.writer.fetch_start(), outside, |_| Vec::new())
            .await
    }

    fn hinted(&self, kind: ConversationKind) -> Hinted {
        let Some((hint, &oldest)) = self.hint.as_ref().zip(self.hinted_places.iter().min()) else {
            return Hinted::Nothing;
        };
        // The root is not always listed with the replies.
        let root = self
            .writer
            .session
            .as_ref()
            .and_then(|session| session.root);
        let is_unlisted_root = root == Some(oldest) && !self.watermark.recent.contains_key(&oldest);
        let is_old = oldest <= self.watermark.recent_after || is_unlisted_root;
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
}

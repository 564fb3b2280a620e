//! A sync's hold on its session. No lock is kept across a request, so each write checks first that
//! the session is still the one that the sync began with.

use std::{collections::HashMap, sync::Arc};

use foldhash::HashSet;
use tokio::{sync::watch, time::Instant};

use super::{
    Cause, SyncProgress, SyncRequest, Syncer,
    copies::{Learned, withdraw_files},
};
use crate::{
    blocking::blocking,
    clock,
    config::Config,
    core::{
        FileRef, Mention, MessageId, Post, Reason, ReasonCode, Seq, SessionKey, SortKey, ThreadRef,
        Verdict,
        admit::Rules,
        entry::{self, Entry, RevisionKind},
        merge::{FetchStart, FileState, Merged, Merger},
        state::Checkpoint,
        text::quoted,
        time::Millis,
    },
    error::{Error, Result},
    platforms::{Identity, ReadError, Source},
    transcript::{Locked, Session, Version},
};

/// Why a sync ends early.
pub enum Stop {
    Platform(Reason),
    Gone(Reason),
    Moved(ThreadRef),
    /// The session was reset or replaced, so what the sync assumed no longer holds.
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

impl From<ReadError> for Stop {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Failed(reason) => Self::Platform(reason),
            ReadError::Gone(reason) => Self::Gone(reason),
            ReadError::Moved(thread) => Self::Moved(thread),
            ReadError::Expired => Self::Platform(Reason::new(
                ReasonCode::Unavailable,
                "the platform keeps dropping its page cursor; try later",
            )),
        }
    }
}

/// What a sync needs to know of its session, as of the last look.
#[derive(Clone, Debug)]
pub struct SessionView {
    pub id: String,
    pub checkpoint: Checkpoint,
    pub version: Version,
    pub created: Millis,

    pub active_at: Millis,
    pub own_posts: bool,
    pub lacks_own_posts: bool,
    pub container: Option<String>,
    /// The bot whose turns it has.
    pub bot: Option<Mention>,
    pub root: Option<SortKey>,
    pub root_is_unanswered: bool,
    /// Where its newest conversation began, if that was cut.
    pub shown_from: Option<SortKey>,
    pub takes_lead_in: bool,
    pub unplaced_markers: Vec<MessageId>,
    pub awaits_download: bool,
    pub oldest_unconfirmed: Option<SortKey>,
    /// The time of its newest mention of the bot that is not answered.
    pub unanswered_at: Option<Millis>,
}

impl SessionView {
    pub fn of(session: &Session) -> Self {
        let (header, state) = (session.header(), session.state());
        Self {
            id: header.id.clone(),
            checkpoint: state.checkpoint(),
            version: session.version(),
            created: header.created(),
            active_at: state.active_at(),
            own_posts: state.own_posts(),
            lacks_own_posts: state.lacks_own_posts(),
            container: state.container().map(str::to_owned),
            bot: state.bot().cloned(),
            root_is_unanswered: state.root().is_some_and(|root| !root.delivery.answered),
            root: state.root().map(|root| root.order),
            shown_from: state.cuts().shown_from(),
            takes_lead_in: !state.has_commit() && !state.has_lead_in(),
            unplaced_markers: state.unplaced_markers(),
            awaits_download: state.awaiting_download().next().is_some(),
            oldest_unconfirmed: state.unconfirmed().map(|message| message.order).min(),
            unanswered_at: state
                .unanswered_mentions()
                .map(|mention| mention.time)
                .max(),
        }
    }

    fn is_continued_by(&self, session: &Session) -> bool {
        self.id == session.header().id && session.state().passes_through(self.checkpoint)
    }
}

pub struct SessionWriter<'a> {
    pub syncer: &'a Arc<Syncer>,
    pub source: &'a Arc<dyn Source>,
    pub request: &'a SyncRequest,
    pub progress: &'a watch::Sender<SyncProgress>,
    /// The settings as they were when the sync began.
    pub config: Arc<Config>,
    /// Stored messages that have turned out to be an erased person's.
    to_erase: Vec<MessageId>,
    pub key: SessionKey,
    pub session: Option<SessionView>,
    /// Whether `ownPosts` is on. It stays as it was when the sync began, so that one walk has one
    /// rule.
    pub own_posts: bool,
    pub container: Option<String>,
    /// Who our bot is.
    pub bot: Option<Mention>,
    deadline: Instant,
    /// This process's hold on the account when the sync began.
    tenure: Option<i64>,
    /// A message counts once in the result, even if two walks see it.
    counted: HashSet<MessageId>,
    /// Stored messages that have files or lack a name, as they were fetched.
    pub incomplete: HashMap<MessageId, Post>,
    pub learned: Learned,
    /// An edit that is dated after this may be news to other transcripts, whether or not this
    /// session holds its message.
    pub edits_since: Millis,
}

/// What one write has done.
struct Written<T> {
    session: SessionView,
    edited: Vec<MessageId>,
    deleted: usize,
    gone: Vec<MessageId>,
    outcome: T,
}

impl<'a> SessionWriter<'a> {
    pub fn new(
        syncer: &'a Arc<Syncer>,
        source: &'a Arc<dyn Source>,
        request: &'a SyncRequest,
        progress: &'a watch::Sender<SyncProgress>,
        deadline: Instant,
    ) -> Self {
        Self {
            syncer,
            source,
            request,
            progress,
            config: syncer.settings.get(),
            to_erase: Vec::new(),
            key: request.key(),
            session: None,
            own_posts: request.own_posts,
            container: None,
            bot: None,
            deadline,
            tenure: syncer.accounts.holders.tenure(&source.account().label()),
            counted: HashSet::default(),
            incomplete: HashMap::new(),
            learned: Learned::since(clock::now()),
            edits_since: Millis::MIN,
        }
    }

    pub fn bind(&mut self, session: SessionView) {
        self.progress.send_modify(|progress| {
            progress.synced.session_id = Some(session.id.clone());
            progress.synced.checkpoint = session.checkpoint;
            progress.synced.container.clone_from(&session.container);
            progress.synced.root_is_unanswered = session.root_is_unanswered;
        });
        self.session = Some(session);
    }

    pub fn has_fetched(&self, id: &MessageId) -> bool {
        self.counted.contains(id)
    }

    /// The present time and entry, for a fetch that is about to begin.
    pub fn fetch_start(&self) -> FetchStart {
        let seq = self
            .session
            .as_ref()
            .map_or(Seq::ZERO, |session| session.checkpoint.seq);
        FetchStart {
            time: clock::now(),
            seq,
        }
    }

    /// Appends the entry, if it has anything to say.
    pub async fn note(&mut self, progress: entry::Progress) -> Result<(), Stop> {
        match progress.into_entry() {
            Some(entry) => {
                self.merge(self.fetch_start(), Vec::new(), |_| vec![entry])
                    .await
            }
            None => Ok(()),
        }
    }

    /// Notes which of the triggers among these posts are by people who are dropped.
    pub fn note_askers<'p>(&self, posts: impl Iterator<Item = &'p Post>) {
        let dropped = posts.filter(|post| {
            self.request.triggers.contains(&post.id) && self.config.admission.drops(&post.sender)
        });
        self.progress.send_modify(|progress| {
            progress
                .synced
                .dropped_triggers
                .extend(dropped.map(|post| post.id.clone()));
        });
    }

    /// Takes the token's owner for the session's bot, unless the session is another bot's.
    pub fn sign_in(&mut self, identity: &Identity) -> Result<(), Stop> {
        let known = self
            .session
            .as_ref()
            .and_then(|session| session.bot.clone());
        self.bot = match (identity.as_author(), known) {
            (Some(bot), Some(known)) if bot.id == known.id => self.bot.take().or(Some(known)),
            // Its model would get the other's tool results, and its answers as its own.
            (Some(bot), Some(known)) if !identity.has(&known.id) => {
                return Err(Stop::Broken(Error::conflict(format!(
                    "the session {} has the turns of the bot {}, and the token is of {}; give each bot its own \
                     data_dir (THREADMEND_DATA_DIR), or add {1} to self_ids if they are one",
                    quoted(self.key.as_str()),
                    known.id,
                    bot.id
                ))));
            }
            (bot, _) => bot,
        };
        Ok(())
    }

    /// Takes the bot's name from its posts or from mentions of it. The account gives only its
    /// handle, which people may not know it by.
    fn note_bots_name(&mut self, posts: &[Post]) {
        let Some(bot) = &mut self.bot else { return };
        let named = || posts.iter().rev().filter(|post| post.unnamed.is_none());
        let on_post = named()
            .find(|post| post.sender.id() == bot.id)
            .map(|post| &post.sender.name);
        let is_new = self
            .session
            .as_ref()
            .is_none_or(|session| session.bot.is_none());
        let mention = || {
            named()
                .flat_map(|post| &post.mentions)
                .find(|mention| is_new && mention.id == bot.id)
        };
        if let Some(name) = on_post
            .or_else(|| Some(&mention()?.name))
            .filter(|name| **name != bot.id)
        {
            bot.name.clone_from(name);
        }
    }

    /// Merges fetched messages, and appends what `also` gives in the same write.
    pub async fn merge(
        &mut self,
        start: FetchStart,
        posts: Vec<Post>,
        also: impl FnOnce(&Merger) -> Vec<Entry> + Send + 'static,
    ) -> Result<(), Stop> {
        self.note_askers(posts.iter());
        self.note_bots_name(&posts);
        let plan = move |merger: &Merger| {
            let Merged {
                mut entries,
                verdicts,
                to_erase,
            } = merger.merge(&posts);
            entries.extend(also(merger));
            Ok((
                entries,
                (
                    posts.into_iter().zip(verdicts).collect::<Vec<_>>(),
                    to_erase,
                ),
            ))
        };
        let Written {
            outcome: (judged, to_erase),
            edited,
            ..
        } = self.write(start, plan).await?;
        let edited: HashSet<MessageId> = edited.into_iter().collect();
        let is_news = |post: &&Post| {
            let is_recent = post.was_edited_after(self.edits_since)
                || (post.tombstone && self.edits_since == Millis::MIN);
            is_recent || edited.contains(&post.id)
        };
        let changed = judged.iter().map(|(post, _)| post).filter(is_news);
        self.learned.changed.extend(changed.cloned());
        self.to_erase.extend(to_erase);

        self.progress.send_modify(|SyncProgress { synced, .. }| {
            for (post, verdict) in judged {
                let is_first_sight = self.counted.insert(post.id.clone());
                synced.fetched += usize::from(is_first_sight);
                match verdict {
                    Verdict::Adopt => synced.adopted += 1,
                    verdict if is_first_sight => *synced.skipped.entry(verdict).or_default() += 1,
                    _ => {}
                }
                let is_stored = matches!(verdict, Verdict::Adopt | Verdict::Present);
                if is_stored && (!post.files.is_empty() || post.unnamed.is_some()) {
                    self.incomplete.insert(post.id.clone(), post);
                }
            }
        });
        Ok(())
    }

    pub async fn erase_found(&mut self) -> Result<()> {
        let (ids, syncer, thread) = (
            std::mem::take(&mut self.to_erase),
            self.syncer.clone(),
            self.request.thread.clone(),
        );
        if ids.is_empty() {
            return Ok(());
        }
        blocking(move || syncer.eraser.erase_messages(&syncer.store, &thread, ids)).await
    }

    /// Appends the entries that `plan` gives, and passes on its other result once they are on disk.
    pub async fn append<T: Send + 'static>(
        &mut self,
        start: FetchStart,
        plan: impl FnOnce(&Merger) -> Result<(Vec<Entry>, T)> + Send + 'static,
    ) -> Result<T, Stop> {
        Ok(self.write(start, plan).await?.outcome)
    }

    async fn write<T: Send + 'static>(
        &mut self,
        start: FetchStart,
        plan: impl FnOnce(&Merger) -> Result<(Vec<Entry>, T)> + Send + 'static,
    ) -> Result<Written<T>, Stop> {
        let (syncer, source, known) = (
            self.syncer.clone(),
            self.source.clone(),
            self.session.clone(),
        );
        let (thread, cause) = (self.request.thread.clone(), self.request.cause);
        let (own_posts, container) = (self.own_posts, self.container.clone());

        let (config, bot, tenure) = (self.config.clone(), self.bot.clone(), self.tenure);
        let is_for_a_turn = self.request.is_for_a_turn();
        let write = move |locked: &mut Locked| {
            // Another process may have removed the account.
            syncer.accounts.refresh()?;
            if source.transport().is_removed() {
                return Err(Error::conflict("the account was removed during the sync"));
            }
            // The new holder may have read the thread since, so this page is stale.
            if tenure.is_none()
                || tenure != syncer.accounts.holders.tenure(&source.account().label())
            {
                return Err(Error::internal(
                    "another daemon has taken over the account; call again",
                ));
            }
            let session = Session::on(locked.session(), &thread)?;
            if !may_write(&syncer, &thread, cause, known.as_ref(), session)? {
                return Ok(None);
            }
            let state = Session::state_or_empty(session);
            // Another call has changed the rule since this sync began.
            if state.own_posts() && !own_posts {
                return Ok(None);
            }
            let settings = entry::Progress {
                own_posts: own_posts && !state.own_posts(),
                // Who the bot is matters only to a session that has recorded turns, or soon will.
                bot: bot.filter(|bot| {
                    (is_for_a_turn || state.has_commit()) && Some(bot) != state.bot()
                }),
                container: container
                    .filter(|container| Some(container.as_str()) != state.container()),
                ..entry::Progress::default()
            };
            let rules = Rules {
                admission: &config.admission,
                erasures: &syncer.eraser.erasures()?,
                thread: &thread,
                after: state.after(),
                own_posts,
            };
            let file_state = &|file: &FileRef| file_state(&*source, file);
            let (mut entries, outcome) = plan(&Merger {
                rules,
                state,
                start,
                file_state,
            })?;
            entries.splice(..0, settings.into_entry());
            if let Some(session) = session {
                withdraw_files(&syncer.files, session, &entries)?;
            }

            let session = SessionView::of(locked.append(&thread, &entries)?);
            Ok(Some(Written {
                session,
                edited: revised(&entries, &[RevisionKind::Edited, RevisionKind::Restored])
                    .collect(),
                deleted: revised(&entries, &[RevisionKind::Deleted]).count(),
                gone: entries.iter().flat_map(Entry::gone).cloned().collect(),
                outcome,
            }))
        };

        let written = self
            .syncer
            .store
            .write_by(&self.key, self.deadline, write)
            .await?;
        let written = written.ok_or_else(locked_out)?.ok_or(Stop::Replaced)?;
        self.progress.send_modify(|SyncProgress { synced, .. }| {
            synced.edited += written.edited.len();
            synced.deleted += written.deleted;
        });
        self.learned.gone.extend(written.gone.iter().cloned());
        self.bind(written.session.clone());
        Ok(written)
    }
}

/// False if the sync must start again. It is an error if its session has ended for good.
fn may_write(
    syncer: &Syncer,
    thread: &ThreadRef,
    cause: Cause,
    known: Option<&SessionView>,
    now: Option<&Session>,
) -> Result<bool> {
    match (known, now) {
        (Some(known), Some(now)) => Ok(known.is_continued_by(now)),
        (Some(_), None) => Err(ended()),
        // Someone else has begun the session meanwhile, perhaps with ids that must be placed first.
        (None, Some(now)) => Ok(now.state().unplaced_markers().is_empty()),
        (None, None) if cause == Cause::Called => Ok(true),
        (None, None) if syncer.store.undiscovered(vec![thread.clone()])?.is_empty() => Err(ended()),
        (None, None) => Ok(true),
    }
}

pub fn file_state(source: &dyn Source, file: &FileRef) -> FileState {
    source
        .check_file(file)
        .map_or_else(FileState::Unavailable, |()| FileState::Wanted)
}

/// The messages that have a revision of one of these kinds among the entries.
fn revised(entries: &[Entry], kinds: &[RevisionKind]) -> impl Iterator<Item = MessageId> {
    entries.iter().filter_map(|entry| match entry {
        Entry::Revision { revision, .. } if kinds.contains(&revision.kind) => {
            Some(revision.message_id.clone())
        }
        _ => None,
    })
}

pub fn locked_out() -> Reason {
    Reason::new(
        ReasonCode::Deadline,
        "another process kept the session locked until the deadline; call again",
    )
}

pub fn ended() -> Error {
    Error::conflict(
        "the session was deleted or purged during the sync; call again to start a new one",
    )
}

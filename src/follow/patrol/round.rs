//! The steps of a search. It reads the sessions that hold an open mention, lists the bot's channels,
//! and goes through those from the liveliest on. A thread is read only if a listing shows news in it.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, channel::mpsc, stream};
use parking_lot::Mutex;

use super::{
    PatrolLog,
    peek::{Peeked, peek},
};
use crate::{
    blocking::blocking,
    cache::{QuietRow, thread_hash},
    clock,
    core::{
        AuthorKind, Post, Reason, SessionKey, SortKey, ThreadRef, ThreadStats, Verdict,
        admit::Rules, text::short_hash, time::Millis,
    },
    error::{ErrorCode, Result},
    follow::{
        Followers,
        follower::background_request,
        mentions::OpenMention,
        missed::{Reasons, unreadable},
        schedule::differs,
    },
    http::{Context, Priority},
    platforms::{self, ListedChannel, ListedThread, Reach, Source, SurveyRequest},
    sync::{Cause, SyncRequest},
    transcript::Session,
};

const LOOKS_AT_ONCE: usize = 4;
const TIME_FOR_A_LOOK: Duration = Duration::from_mins(15);

/// A conversation that has a session.
struct KnownConversation {
    /// The session that is synced for it.
    key: SessionKey,
    stats: Option<ThreadStats>,
    /// The channel whose listing shows it.
    listing: Option<Arc<str>>,
    active_at: Millis,
    is_followed: bool,
    has_open_mention: bool,
}

/// A thread to look at.
enum Lead {
    Listed(ListedThread),
    /// It has a session, and no listing tells about it.
    Unlisted(ThreadRef),
}

pub struct Round {
    followers: Arc<Followers>,
    source: Arc<dyn Source>,
    log: Arc<PatrolLog>,
    since: Millis,
    known: HashMap<ThreadRef, KnownConversation>,
    /// The key of the account's rows in the cache. It covers the admission rules too, since other
    /// rules may find a mention where these found none.
    account: i64,
    /// What earlier searches saved, by the hash of each conversation's name.
    quiet: HashMap<i64, QuietRow>,
    /// The conversations that this round has synced whole.
    synced: Mutex<HashSet<ThreadRef>>,
}

fn context() -> Context {
    Context::new(Priority::Background, TIME_FOR_A_LOOK)
}

impl Round {
    pub async fn new(
        followers: Arc<Followers>,
        source: Arc<dyn Source>,
        log: Arc<PatrolLog>,
        since: Millis,
    ) -> Result<Self> {
        blocking(move || {
            let rules = serde_json::json!([
                source.account().label(),
                followers.parts.settings.get().admission
            ]);
            let account = short_hash(rules.to_string().as_bytes()) as i64;
            Ok(Self {
                known: known_conversations(&followers, &*source, since)?,
                quiet: followers.parts.cache.quiet_conversations(account),
                synced: Mutex::default(),
                followers,
                source,
                log,
                since,
                account,
            })
        })
        .await
    }

    pub async fn run(&self) {
        let (leads, followed) = mpsc::unbounded();
        let follow = followed
            .for_each_concurrent(LOOKS_AT_ONCE, |lead| self.follow(lead))
            .boxed();
        // A channel and its threads may draw on different quotas, so neither waits for the other.
        tokio::join!(self.find_leads(leads), follow);
    }

    async fn follow(&self, lead: Lead) {
        match lead {
            Lead::Listed(listed) => self
                .log
                .conclude(&listed.thread, self.check_thread(&listed).await),
            Lead::Unlisted(thread) => self
                .log
                .conclude(&thread, self.sync(&thread, Vec::new()).await),
        }
    }

    async fn find_leads(&self, leads: mpsc::UnboundedSender<Lead>) {
        let (given, leads) = (Mutex::new(HashSet::new()), &leads);
        let give = &|lead: Lead| {
            let (Lead::Listed(ListedThread { thread, .. }) | Lead::Unlisted(thread)) = &lead;
            let has_news = !matches!(&lead, Lead::Listed(listed) if listed.active_at < self.since);
            if given.lock().insert(thread.clone()) && has_news {
                self.log.expect(thread);
                leads.unbounded_send(lead).ok();
            }
        };
        // A session with an open mention is always read again: the bot may have answered just
        // before it crashed, or the mention may have been deleted.
        for (thread, _) in self
            .known
            .iter()
            .filter(|(_, known)| known.has_open_mention)
        {
            give(Lead::Unlisted(thread.clone()));
        }
        let mut reach = self.reach().await;
        reach.channels.sort_by_cached_key(self.likeliest_first());
        reach
            .channels
            .iter()
            .for_each(|listed| self.log.expect(&listed.channel));
        reach
            .threads
            .sort_by_key(|listed| Reverse(listed.active_at));
        reach.threads.into_iter().map(Lead::Listed).for_each(give);

        let mut watched: HashMap<String, Vec<ThreadRef>> = reach
            .channels
            .iter()
            .map(|listed| (listed.channel.path().to_owned(), Vec::new()))
            .collect();
        for (thread, known) in self.known.iter().filter(|(_, known)| known.is_followed) {
            match watched.get_mut(known.listing.as_deref().unwrap_or(thread.path())) {
                Some(threads) => threads.extend(known.listing.is_some().then(|| thread.clone())),
                None => give(Lead::Unlisted(thread.clone())),
            }
        }
        self.log.conclude(self.source.account().label(), Ok(()));
        let watched = &watched;
        let check = |listed: ListedChannel| async move {
            let threads = watched
                .get(listed.channel.path())
                .cloned()
                .unwrap_or_default();
            let outcome = self.check_channel(&listed, threads, give).await;
            self.log.conclude(&listed.channel, outcome);
        };
        stream::iter(reach.channels)
            .for_each_concurrent(LOOKS_AT_ONCE, check)
            .await;
    }

    /// If the platform lists nothing, the sessions are still read.
    async fn reach(&self) -> Reach {
        let (account, cx) = (self.source.account().label(), context());
        let mut reach = cx
            .bound(self.source.reach(&cx))
            .await
            .unwrap_or_else(|reason: Reason| {
                self.log.fail(
                    &account,
                    reason.while_trying("list the bot's conversations"),
                );
                Reach::default()
            });
        let follow_for =
            humantime::format_duration(self.followers.parts.settings.get().sync.follow_for);
        reach.not_covered.push(format!("A thread with no session may not be found if its root is older than follow_for ({follow_for})."));
        let sentences = reach
            .not_covered
            .iter()
            .map(|sentence| format!("{account}: {sentence}"));
        self.log.report.lock().not_covered.extend(sentences);
        reach
    }

    /// Sorts channels by their latest sign of life, from a listing, a session or the last search.
    fn likeliest_first(&self) -> impl Fn(&ListedChannel) -> Reverse<Millis> {
        let mut of_sessions: HashMap<&str, Millis> = HashMap::new();
        for (thread, known) in &self.known {
            let newest = of_sessions
                .entry(known.listing.as_deref().unwrap_or(thread.path()))
                .or_default();
            *newest = known.active_at.max(*newest);
        }
        move |listed| {
            let signs = [
                listed.latest.map(|latest| latest.time),
                of_sessions.get(listed.channel.path()).copied(),
                self.quiet_row(&listed.channel).map(|row| row.active_at),
            ];
            // One that no search has seen yet is likelier than one that is known to be quiet.
            Reverse(signs.into_iter().flatten().max().unwrap_or(self.since))
        }
    }

    async fn check_channel(
        &self,
        listed: &ListedChannel,
        watched: Vec<ThreadRef>,
        give: &impl Fn(Lead),
    ) -> Result<(), Reason> {
        let (channel, cx) = (&listed.channel, context());
        let roots_since = clock::now() - self.followers.intervals().follow_for;
        let request = SurveyRequest {
            channel: channel.clone(),
            since: self.since,
            roots_since,
            watched,
        };
        let mut survey = cx
            .bound(self.source.survey(&request, &cx))
            .await
            .inspect_err(|reason: &Reason| {
                request
                    .watched
                    .iter()
                    .for_each(|thread| self.log.fail(thread, reason.clone()));
            })?;
        survey
            .threads
            .sort_by_key(|thread| Reverse(thread.active_at));
        let active_at = survey.threads.first().map_or(0, |thread| thread.active_at);
        survey
            .threads
            .into_iter()
            .map(Lead::Listed)
            .chain(survey.unlisted.into_iter().map(Lead::Unlisted))
            .for_each(give);

        let latest = listed.latest.map(|latest| latest.order);
        let peeked = match survey.mentions {
            Some(mentions) => Peeked {
                mentions,
                ..Peeked::default()
            },
            None if listed.latest.is_some_and(|latest| latest.time < self.since)
                || self.was_quiet(channel, latest) =>
            {
                return Ok(());
            }
            None => {
                cx.bound(peek(&*self.source, channel, self.since, &cx))
                    .await?
            }
        };
        let active_at = peeked
            .mentions
            .iter()
            .map(|post| post.time)
            .fold(active_at, Millis::max);
        let mut is_quiet = true;
        if listed.is_answered_in_place {
            is_quiet = !self.store_if_unanswered(channel, peeked).await?;
        } else {
            for post in peeked.mentions {
                let thread =
                    platforms::thread_under(channel, &post.id).unwrap_or_else(|| channel.clone());
                let root = Peeked {
                    mentions: vec![post],
                    ..Peeked::default()
                };
                if let Err(reason) = self.store_if_unanswered(&thread, root).await {
                    self.log.fail(thread, reason);
                }
            }
        }
        self.save_quiet(channel, latest.filter(|_| is_quiet), active_at)
            .await;
        Ok(())
    }

    async fn check_thread(&self, listed: &ListedThread) -> Result<(), Reason> {
        let (thread, latest, cx) = (&listed.thread, listed.stats.latest, context());
        match self.known.get(thread) {
            Some(known) if differs(known.stats, listed.stats) => {
                self.sync(thread, Vec::new()).await
            }
            Some(_) => Ok(()),
            None if self.was_quiet(thread, latest) => Ok(()),
            None => {
                let peeked = cx
                    .bound(peek(&*self.source, thread, self.since, &cx))
                    .await?;
                let is_quiet = !self.store_if_unanswered(thread, peeked).await?;
                self.save_quiet(thread, latest.filter(|_| is_quiet), listed.active_at)
                    .await;
                Ok(())
            }
        }
    }

    /// Stores the conversation if one of the mentions is open, and gives whether one is.
    async fn store_if_unanswered(
        &self,
        thread: &ThreadRef,
        peeked: Peeked,
    ) -> Result<bool, Reason> {
        if peeked.mentions.is_empty() {
            return Ok(false);
        }
        let (followers, own_thread) = (self.followers.clone(), thread.clone());
        let judged = blocking(move || {
            let open = open_among(&followers, &own_thread, &peeked)?;
            let store = &followers.parts.store;
            let has_session =
                store.catalog(|catalog| catalog.active_on(&own_thread).next().is_some())?;
            let may_store = has_session || !store.undiscovered(vec![own_thread])?.is_empty();
            Ok((open, peeked.mentions, may_store))
        });
        let (open, mut posts, may_store) = judged.await.map_err(|error| unreadable(&error))?;
        if open.is_empty() {
            return Ok(false);
        }
        if may_store {
            posts.retain(|post| open.iter().any(|mention| mention.row.message_id == post.id));
            self.sync(thread, posts).await?;
        } else {
            self.log.report.lock().unstored.extend(open);
        }
        Ok(true)
    }

    async fn sync(&self, thread: &ThreadRef, mut mentions: Vec<Post>) -> Result<(), Reason> {
        let known = self.known.get(thread);
        let key = known.map_or_else(
            || SessionKey::default_for(thread),
            |known| known.key.clone(),
        );
        if self.synced.lock().contains(thread) {
            let lacking = move |session: Option<&Session>| {
                mentions.retain(|post| {
                    session.is_none_or(|session| session.state().stored(&post.id).is_none())
                });
                Ok(mentions)
            };
            mentions = self
                .followers
                .parts
                .store
                .read(&key, lacking)
                .await
                .map_err(|error| unreadable(&error))?;
            if mentions.is_empty() {
                return Ok(());
            }
        }
        let cause = if known.is_some() {
            Cause::Followed
        } else {
            Cause::Discovered
        };
        let request = SyncRequest {
            cause,
            mentions,
            ..background_request(thread, &key)
        };
        match self.followers.syncer.sync(request).await {
            Ok(synced) => synced.reason.map_or(Ok(()), Err)?,
            // The session was deleted meanwhile.
            Err(error) if error.code() == ErrorCode::Conflict && known.is_some() => {}
            Err(error) => return Err(unreadable(&error)),
        }
        self.synced.lock().insert(thread.clone());
        Ok(())
    }

    fn quiet_row(&self, thread: &ThreadRef) -> Option<&QuietRow> {
        self.quiet.get(&(thread_hash(thread) as i64))
    }

    /// Whether an earlier search has read it up to the same message, and found nothing.
    fn was_quiet(&self, thread: &ThreadRef, latest: Option<SortKey>) -> bool {
        let row = self.quiet_row(thread).zip(latest);
        row.is_some_and(|(row, latest)| {
            row.latest == Some(latest.0.cast_signed()) && row.since <= self.since
        })
    }

    async fn save_quiet(
        &self,
        thread: &ThreadRef,
        quiet_through: Option<SortKey>,
        active_at: Millis,
    ) {
        let row = QuietRow {
            conversation: thread_hash(thread) as i64,
            latest: quiet_through.map(|latest| latest.0.cast_signed()),
            since: self.since,
            active_at,
        };
        let (cache, account) = (self.followers.parts.cache.clone(), self.account);
        let save = move || {
            cache.save_quiet(account, row);
            Ok(())
        };
        blocking(save).await.ok();
    }
}

/// The account's conversations that have a session. Of several sessions on one, that with an open
/// mention is chosen, or else the most recently active. It blocks.
fn known_conversations(
    followers: &Followers,
    source: &dyn Source,
    since: Millis,
) -> Result<HashMap<ThreadRef, KnownConversation>> {
    let mut sessions = followers.active_sessions(
        &followers
            .parts
            .accounts
            .holders
            .filter(Some(source.account().name.clone())),
    )?;
    sessions.retain(|session| source.account().owns(&session.file.header.thread));
    let files: Vec<_> = sessions.iter().map(|session| &*session.file).collect();
    let open = followers.stored_mentions(&files, since, &mut Reasons::new())?;
    let with_mention: HashSet<&SessionKey> = open
        .iter()
        .map(|mention| &mention.row.session_key)
        .collect();
    let files: Vec<_> = sessions
        .iter()
        .map(|session| session.file.clone())
        .collect();
    let mut known: HashMap<ThreadRef, KnownConversation> = HashMap::new();
    for (session, state) in sessions.iter().zip(followers.syncer.states(&files)) {
        let header = &session.file.header;
        let container = state.container.as_deref();
        // No listing shows a private thread once it is archived.
        let is_listed = platforms::of(&header.thread)
            .is_some_and(|platform| platform.is_open_to_channel(container));
        let conversation = KnownConversation {
            key: header.session_key.clone(),
            stats: state.stats,
            listing: source
                .watch(&header.thread, container)
                .listing
                .filter(|_| is_listed),
            active_at: clock::to_wall(state.active_at),
            is_followed: session
                .last_sync
                .as_ref()
                .is_none_or(|last| followers.is_followed(last)),
            has_open_mention: with_mention.contains(&header.session_key),
        };
        let rank = |known: &KnownConversation| (known.has_open_mention, known.active_at);
        if known
            .get(&header.thread)
            .is_none_or(|other| rank(other) < rank(&conversation))
        {
            known.insert(header.thread.clone(), conversation);
        }
    }
    Ok(known)
}

/// Those of the peeked mentions that the admission rule takes and no transcript settles. It blocks.
fn open_among(
    followers: &Followers,
    thread: &ThreadRef,
    peeked: &Peeked,
) -> Result<Vec<OpenMention>> {
    let (config, erasures) = (
        followers.parts.settings.get(),
        followers.parts.eraser.erasures()?,
    );
    let rules = Rules {
        admission: &config.admission,
        erasures: &erasures,
        thread,
        after: None,
        own_posts: false,
    };
    let admit = |post: &Post| {
        let author = rules.author(&post.sender);
        let is_asked = post.addresses_bot
            && author.kind == AuthorKind::Human
            && rules.verdict(post, &author) == Verdict::Adopt;
        let mut mention = is_asked
            .then(|| OpenMention::fetched(thread, peeked.container.as_deref(), post, author))?;
        peeked
            .our_latest
            .into_iter()
            .for_each(|order| mention.note_our_post(order));
        Some(mention)
    };
    let mut open = peeked.mentions.iter().filter_map(admit).collect();
    followers.drop_settled(&mut open)?;
    Ok(open)
}

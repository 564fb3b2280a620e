//! `threads.missed`: people's mentions of the bot that no session has answered.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Followers,
    follower::{Follower, background_request},
    schedule::Subject,
    threads::SessionHealth,
};
use crate::{
    accounts::label_of,
    blocking::blocking,
    clock,
    core::{
        Author, MessageId, Reason, ReasonCode, SessionKey, SortKey, ThreadRef, state::SessionState,
        time::Millis,
    },
    error::{Error, Result},
    http::Priority,
    platforms::{self, Source},
    sync::{SyncRequest, deadline_in},
    transcript::Session,
};

const TIME_TO_REREAD: Duration = Duration::from_secs(5);
const REREAD_AT_ONCE: usize = 8;
/// The gauge reads every transcript of the last day, so a scrape does not always count anew.
const COUNT_EVERY: Duration = Duration::from_mins(1);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MissedMentions {
    /// Oldest first.
    pub missed: Vec<Missed>,
    /// The threads and channels that could not be read, and so may hold more.
    pub unchecked: Vec<String>,
    /// The same, each with its reason.
    pub unchecked_reasons: Vec<Unchecked>,
}

impl MissedMentions {
    pub const DEFAULT_AGE: Millis = 86_400_000;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unchecked {
    /// For a transcript that does not tell its thread, this is the file's name.
    pub thread: String,
    pub reason: Reason,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Missed {
    pub thread: ThreadRef,
    pub session_key: SessionKey,
    pub message_id: MessageId,
    pub author: Author,
    pub text: String,
    pub timestamp: Millis,
    /// The bot has posted in the thread since. That may be a placeholder, or answer something else.
    pub bot_posted_after: bool,
}

/// A mention that its own session has not answered.
struct OpenMention {
    row: Missed,
    order: SortKey,
    /// Its thread, and the other conversations in which the same message stands.
    conversations: Vec<ThreadRef>,
}

type Reasons = BTreeMap<String, Reason>;

fn unreadable(error: &Error) -> Reason {
    Reason::new(ReasonCode::Unreadable, error.to_string())
}

impl Followers {
    /// It reads the threads that it is about to list, since the bot may have posted just before it
    /// crashed.
    pub async fn missed(
        self: &Arc<Self>,
        since: Millis,
        account: Option<String>,
    ) -> Result<MissedMentions> {
        let stored = self.missed_as_stored(since, account.clone()).await?;
        let sessions: BTreeSet<(ThreadRef, SessionKey)> = stored
            .missed
            .iter()
            .map(|row| (row.thread.clone(), row.session_key.clone()))
            .collect();
        if sessions.is_empty() {
            return Ok(stored);
        }
        let deadline = deadline_in(TIME_TO_REREAD);
        let reread = |(thread, key): (ThreadRef, SessionKey)| async move {
            let request = SyncRequest {
                priority: Priority::Waiting,
                deadline,
                ..background_request(&thread, &key)
            };
            let reason = match Instant::now() < deadline {
                true => self
                    .syncer
                    .sync(request)
                    .await
                    .map_or_else(|error| Some(unreadable(&error)), |synced| synced.reason),
                false => Some(Reason::new(
                    ReasonCode::Deadline,
                    "there was no time to read it again; call again",
                )),
            };
            reason.map(|reason| (thread.to_string(), reason))
        };
        let failures: Vec<_> = futures::stream::iter(sessions)
            .map(reread)
            .buffer_unordered(REREAD_AT_ONCE)
            .collect()
            .await;
        let this = self.clone();
        blocking(move || {
            this.find_missed(
                since,
                account.as_deref(),
                failures.into_iter().flatten().collect(),
            )
        })
        .await
    }

    /// [`Self::missed`], at no request.
    pub async fn missed_as_stored(
        self: &Arc<Self>,
        since: Millis,
        account: Option<String>,
    ) -> Result<MissedMentions> {
        let this = self.clone();
        blocking(move || this.find_missed(since, account.as_deref(), Reasons::new())).await
    }

    pub(super) async fn count_missed(self: &Arc<Self>) {
        {
            let mut counted_at = self.missed_counted_at.lock();
            if counted_at.is_some_and(|at| {
                at.elapsed() < COUNT_EVERY.min(self.parts.settings.get().sync.poll_interval)
            }) {
                return;
            }
            *counted_at = Some(Instant::now());
        }
        // The follower has logged whatever keeps the sessions from being listed.
        let Ok(found) = self
            .missed_as_stored(clock::now() - MissedMentions::DEFAULT_AGE, None)
            .await
        else {
            return;
        };
        for account in self
            .parts
            .accounts
            .in_use()
            .iter()
            .map(|source| source.account().label())
        {
            let count = found
                .missed
                .iter()
                .filter(|row| label_of(&row.thread) == account)
                .count();
            self.parts.metrics.set_missed_mentions(&account, count);
        }
    }

    fn find_missed(
        &self,
        since: Millis,
        account: Option<&str>,
        mut unchecked: Reasons,
    ) -> Result<MissedMentions> {
        let mut candidates = Vec::new();
        let sessions = self.health(account)?;
        let files: Vec<_> = sessions.iter().map(|session| &*session.file).collect();
        let are_worth_reading = self.syncer.may_have_mentions(&files, since);
        let halts = self.halted_accounts();
        for (session, is_worth_reading) in sessions.iter().zip(are_worth_reading) {
            let thread = &session.file.header.thread;
            match is_worth_reading.then(|| self.candidates_in(session, since)) {
                Some(Ok(found)) => candidates.extend(found),
                Some(Err(error)) => _ = unchecked.insert(thread.to_string(), unreadable(&error)),
                None => {}
            }
            let is_followed = session
                .last_sync
                .as_ref()
                .is_none_or(|last| self.is_followed(last));
            let halt = || {
                halts
                    .get(&(thread.platform(), thread.account().to_owned()))
                    .cloned()
            };
            if let Some(reason) = session.reason().or_else(halt).filter(|_| is_followed) {
                unchecked.entry(thread.to_string()).or_insert(reason);
            }
        }
        self.parts.store.catalog(|catalog| {
            unchecked.extend(
                catalog
                    .unusable()
                    .map(|(name, error)| (name.to_owned(), unreadable(error))),
            )
        })?;
        self.add_unlisted(account, &mut unchecked);
        self.drop_answered(&mut candidates, &mut unchecked)?;
        Ok(MissedMentions {
            missed: each_once(candidates),
            unchecked: unchecked.keys().cloned().collect(),
            unchecked_reasons: unchecked
                .into_iter()
                .map(|(thread, reason)| Unchecked { thread, reason })
                .collect(),
        })
    }

    /// Why they do no background work, by platform and name.
    fn halted_accounts<'a>(&self) -> HashMap<(&'a str, String), Reason> {
        let halt = |source: &Arc<dyn Source>| {
            let account = source.account();
            Some((
                (account.dialect.key, account.name.clone()),
                source.transport().halt()?,
            ))
        };
        self.parts.accounts.all().iter().filter_map(halt).collect()
    }

    fn candidates_in(&self, session: &SessionHealth, since: Millis) -> Result<Vec<OpenMention>> {
        let header = &session.file.header;
        let mut found = self.parts.store.read_now(&header.session_key, |open| {
            open.map_or(Ok(Vec::new()), |open| unanswered_in(open, since))
        })?;
        if !found.is_empty() {
            let our_latest = self.syncer.state(header).our_latest;
            for candidate in &mut found {
                candidate.row.bot_posted_after |=
                    our_latest.is_some_and(|ours| ours > candidate.order);
            }
        }
        Ok(found)
    }

    /// Adds the channels that this daemon cannot list, and what its start-up pass has yet to reach.
    fn add_unlisted(&self, account: Option<&str>, unchecked: &mut Reasons) {
        let not_yet = Reason::new(
            ReasonCode::Unavailable,
            "the start-up pass has not reached it yet; call again",
        );
        let is_wanted = |follower: &Arc<Follower>| {
            self.syncer.is_daemon()
                && account.is_none_or(|name| follower.source.account().name == name)
        };
        for follower in self.all().into_iter().filter(is_wanted) {
            let (account, schedule) = (follower.source.account(), follower.schedule.lock());
            let untried = schedule.untried().filter_map(|subject| match subject {
                Subject::Session(key) => schedule.thread_of(key).cloned(),
                Subject::NewThread(thread) => Some(thread.clone()),
                Subject::Channel(id) => Some(account.thread(id)),
            });
            let failing = schedule
                .failing_channels()
                .map(|(id, trouble)| (account.thread(id), &trouble.reason));
            for (thread, reason) in failing.chain(untried.map(|thread| (thread, &not_yet))) {
                unchecked
                    .entry(thread.to_string())
                    .or_insert_with(|| reason.clone());
            }
        }
    }

    /// Drops what any other transcript of the same conversations has answered.
    fn drop_answered(
        &self,
        candidates: &mut Vec<OpenMention>,
        unchecked: &mut Reasons,
    ) -> Result<()> {
        let store = &self.parts.store;
        let mut by_conversation: HashMap<&ThreadRef, Vec<&OpenMention>> = HashMap::new();
        for candidate in candidates.iter() {
            for thread in &candidate.conversations {
                by_conversation.entry(thread).or_default().push(candidate);
            }
        }
        let mut answered = HashSet::new();
        for (thread, mentions) in by_conversation {
            let mut ask = |state: &SessionState| {
                let known = mentions.iter().filter(|mention| {
                    state.is_answered(&mention.row.message_id, Some(mention.order))
                });
                answered.extend(known.map(|mention| mention.identity()));
                Ok(())
            };
            for file in
                store.catalog(|catalog| catalog.files_on(thread).cloned().collect::<Vec<_>>())?
            {
                let asked = match file.archival {
                    Some(_) => store
                        .open_file(&file)
                        .and_then(|archive| ask(archive.state())),
                    None => store.read_now(&file.header.session_key, |open| {
                        ask(Session::state_or_empty(open))
                    }),
                };
                if let Err(error) = asked {
                    unchecked.insert(thread.to_string(), unreadable(&error));
                }
            }
        }
        candidates.retain(|candidate| !answered.contains(&candidate.identity()));
        Ok(())
    }
}

impl OpenMention {
    fn identity(&self) -> (ThreadRef, MessageId) {
        (self.row.thread.clone(), self.row.message_id.clone())
    }
}

fn unanswered_in(session: &Session, since: Millis) -> Result<Vec<OpenMention>> {
    let (header, state) = (session.header(), session.state());
    let mut found = Vec::new();
    for stored in state
        .unanswered_mentions()
        .filter(|mention| mention.time >= since)
    {
        let message = session.message(stored)?;
        let Some((id, author)) = stored.id.as_ref().zip(message.author()) else {
            continue;
        };
        let mut conversations = vec![header.thread.clone()];
        conversations.extend(
            platforms::of(&header.thread)
                .into_iter()
                .flat_map(|platform| platform.also_in(&header.thread, state.container(), id)),
        );
        let row = Missed {
            thread: header.thread.clone(),
            session_key: header.session_key.clone(),
            message_id: id.clone(),
            author: author.clone(),
            text: message.text(),
            timestamp: message.timestamp,
            bot_posted_after: state.our_latest().is_some_and(|ours| ours > stored.order),
        };
        found.push(OpenMention {
            row,
            order: stored.order,
            conversations,
        });
    }
    Ok(found)
}

/// A message that several sessions hold is listed once, under a key that the bot chose if there is
/// one.
fn each_once(mut candidates: Vec<OpenMention>) -> Vec<Missed> {
    candidates.sort_by_cached_key(|OpenMention { row, order, .. }| {
        let has_default_key = row.session_key == SessionKey::default_for(&row.thread);
        (
            row.timestamp,
            *order,
            has_default_key,
            row.session_key.clone(),
        )
    });
    let mut rows: Vec<Missed> = Vec::new();
    let mut places: HashMap<(ThreadRef, MessageId), usize> = HashMap::new();
    for candidate in candidates {
        if let Some(&place) = places.get(&candidate.identity()) {
            rows[place].bot_posted_after |= candidate.row.bot_posted_after;
            continue;
        }
        let OpenMention {
            row, conversations, ..
        } = candidate;
        places.extend(
            conversations
                .into_iter()
                .map(|thread| ((thread, row.message_id.clone()), rows.len())),
        );
        rows.push(row);
    }
    rows
}

//! `threads.missed`: people's mentions of the bot that no session has answered.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Follower, Followers,
    mentions::{Missed, OpenMention, each_once, unanswered_in},
    patrol::PatrolReport,
    schedule::Subject,
};
use crate::{
    accounts::{AccountFilter, label_of},
    blocking::blocking,
    clock,
    core::{Reason, ReasonCode, time::Millis},
    error::{Error, Result},
    platforms::Source,
    transcript::SessionFile,
};

/// The gauge reads every transcript of the last day, so a scrape does not always count anew.
const COUNT_EVERY: Duration = Duration::from_mins(1);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MissedMentions {
    /// Oldest first.
    pub missed: Vec<Missed>,
    /// The threads and channels that are not read yet or could not be read, and so may hold more.
    pub unchecked: Vec<String>,
    /// The same, each with its reason.
    pub unchecked_reasons: Vec<Unchecked>,
    /// Sentences on what was not looked for, or cannot be listed.
    pub not_covered: Vec<String>,
    /// False while the search goes on in the background. Call again for the rest.
    pub finished: bool,
}

impl MissedMentions {
    pub const DEFAULT_AGE: Millis = 86_400_000;

    /// Adds what another daemon has found in its accounts.
    pub fn merge(&mut self, other: Self) {
        self.missed.extend(other.missed);
        self.missed.sort_by_key(|row| row.timestamp);
        for unchecked in other.unchecked_reasons {
            if !self.unchecked.contains(&unchecked.thread) {
                self.unchecked.push(unchecked.thread.clone());
                self.unchecked_reasons.push(unchecked);
            }
        }
        let further: Vec<String> = other
            .not_covered
            .into_iter()
            .filter(|note| !self.not_covered.contains(note))
            .collect();
        self.not_covered.extend(further);
        self.finished &= other.finished;
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unchecked {
    /// It is an account's name if its conversations are not listed, and a file's if a transcript does
    /// not tell its thread.
    pub thread: String,
    pub reason: Reason,
}

pub type Reasons = BTreeMap<String, Reason>;

pub fn unreadable(error: &Error) -> Reason {
    Reason::new(ReasonCode::Unreadable, error.to_string())
}

impl Followers {
    /// Looks wherever the bot can be addressed. In a daemon, the search outlives the deadline.
    pub async fn missed(
        self: &Arc<Self>,
        since: Millis,
        accounts: AccountFilter,
        deadline: Instant,
    ) -> Result<MissedMentions> {
        let mut followers = self.followers_of(&accounts);
        followers.retain(|follower| follower.source.account().is_in_use());
        let patrols: Vec<_> = followers
            .iter()
            .map(|follower| self.patrol(follower, since))
            .collect();
        let mut report = PatrolReport {
            is_finished: true,
            ..PatrolReport::default()
        };
        for patrol in &patrols {
            tokio::time::timeout_at(deadline, patrol.finished())
                .await
                .ok();
        }
        patrols.iter().for_each(|patrol| patrol.add_to(&mut report));
        if report.is_finished || !self.syncer.is_daemon() {
            for (follower, patrol) in followers.iter().zip(&patrols) {
                follower
                    .patrol
                    .lock()
                    .take_if(|current| Arc::ptr_eq(current, patrol));
            }
        }
        let this = self.clone();
        blocking(move || this.list_missed(since, &accounts, report)).await
    }

    /// Like [`Self::missed`], but it looks only at the stored sessions and makes no request.
    pub async fn missed_as_stored(
        self: &Arc<Self>,
        since: Millis,
        accounts: AccountFilter,
    ) -> Result<MissedMentions> {
        let this = self.clone();
        blocking(move || {
            let note = "Only conversations with a session were looked at, as they were last read.";
            let report = PatrolReport {
                unchecked: this.behind(&accounts)?,
                not_covered: vec![note.into()],
                is_finished: true,
                ..PatrolReport::default()
            };
            this.list_missed(since, &accounts, report)
        })
        .await
    }

    /// Updates each account's gauge of missed mentions.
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
            .missed_as_stored(
                clock::now() - MissedMentions::DEFAULT_AGE,
                self.parts.accounts.holders.filter(None),
            )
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

    fn followers_of(&self, accounts: &AccountFilter) -> Vec<Arc<Follower>> {
        let mut followers = self.all();
        followers.retain(|follower| {
            let account = follower.source.account();
            accounts.covers(account.dialect.key, &account.name)
        });
        followers
    }

    fn list_missed(
        &self,
        since: Millis,
        accounts: &AccountFilter,
        mut report: PatrolReport,
    ) -> Result<MissedMentions> {
        self.parts.eraser.catch_up()?;
        let files = self.active_files(accounts)?;
        let files: Vec<&SessionFile> = files.iter().map(Arc::as_ref).collect();
        let mut mentions = self.stored_mentions(&files, since, &mut report.unchecked)?;
        let mut unstored = report.unstored;
        unstored.retain(|mention| mention.row.timestamp >= since);
        self.drop_settled(&mut unstored)?;
        mentions.append(&mut unstored);
        let mut unchecked = report.unchecked;
        self.parts.store.catalog(|catalog| {
            unchecked.extend(
                catalog
                    .unusable()
                    .map(|(name, error)| (name.to_owned(), unreadable(error))),
            )
        })?;
        Ok(MissedMentions {
            missed: each_once(mentions),
            unchecked: unchecked.keys().cloned().collect(),
            unchecked_reasons: unchecked
                .into_iter()
                .map(|(thread, reason)| Unchecked { thread, reason })
                .collect(),
            not_covered: report.not_covered,
            finished: report.is_finished,
        })
    }

    /// The open mentions that these active transcripts hold. It blocks.
    pub(super) fn stored_mentions(
        &self,
        files: &[&SessionFile],
        since: Millis,
        unchecked: &mut Reasons,
    ) -> Result<Vec<OpenMention>> {
        let are_worth_reading = self.syncer.may_have_mentions(files, since);
        let mut mentions = Vec::new();
        for (file, _) in files
            .iter()
            .zip(are_worth_reading)
            .filter(|(_, is_worth_it)| *is_worth_it)
        {
            let header = &file.header;
            let found = self.parts.store.read_now(&header.session_key, |open| {
                open.map_or(Ok(Vec::new()), |open| unanswered_in(open, since))
            });
            match found {
                Ok(mut found) => {
                    if let Some(ours) = self.syncer.state(header).our_latest {
                        found
                            .iter_mut()
                            .for_each(|mention| mention.note_our_post(ours));
                    }
                    mentions.append(&mut found);
                }
                Err(error) => _ = unchecked.insert(header.thread.to_string(), unreadable(&error)),
            }
        }
        for (thread, error) in self.drop_settled(&mut mentions)? {
            unchecked.insert(thread.to_string(), unreadable(&error));
        }
        Ok(mentions)
    }

    /// The followed conversations whose transcripts may lack messages. It blocks.
    fn behind(&self, accounts: &AccountFilter) -> Result<Reasons> {
        let (mut behind, halts) = (Reasons::new(), self.halted_accounts());
        for session in self.active_sessions(accounts)? {
            let thread = &session.file.header.thread;
            // Nothing is left to answer in a thread that is deleted, or whose account is removed.
            let is_followed = session
                .last_sync
                .as_ref()
                .is_none_or(|last| self.is_followed(last) && !last.is_gone)
                && self.parts.accounts.of(thread).is_ok();
            let halt = || {
                halts
                    .get(&(thread.platform(), thread.account().to_owned()))
                    .cloned()
            };
            if let Some(reason) = session.reason().or_else(halt).filter(|_| is_followed) {
                behind.entry(thread.to_string()).or_insert(reason);
            }
        }
        let not_yet = Reason::new(
            ReasonCode::Unavailable,
            "the start-up pass has not reached it yet; call again",
        );
        for follower in self
            .followers_of(accounts)
            .iter()
            .filter(|_| self.syncer.is_daemon())
        {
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
                behind
                    .entry(thread.to_string())
                    .or_insert_with(|| reason.clone());
            }
        }
        Ok(behind)
    }

    /// The accounts that do no background work, by platform and name, each with the reason.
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
}

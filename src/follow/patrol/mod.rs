//! One search of an account for missed mentions. It is background work, which the calls of
//! `threads.missed` share. It brings the conversations that have such a mention into the store, and
//! the calls then list what is stored.

mod peek;
mod round;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Follower, Followers,
    mentions::OpenMention,
    missed::{Reasons, unreadable},
};
use crate::core::{Reason, ReasonCode, time::Millis};
use round::Round;

/// A search that ended longer ago than this is out of date, so the next call starts another.
const FRESH_FOR: Duration = Duration::from_mins(1);

pub struct Patrol {
    since: Millis,
    log: Arc<PatrolLog>,
    _task: AbortOnDropHandle<()>,
}

/// What the search has found so far.
#[derive(Default)]
struct PatrolLog {
    /// Here `unchecked` has only the failures. [`Patrol::add_to`] adds what is still `expected`.
    report: Mutex<PatrolReport>,
    /// For each conversation or account, how many looks at it have yet to end.
    expected: Mutex<HashMap<String, usize>>,
    ended_at: Mutex<Option<Instant>>,
    ended: CancellationToken,
}

#[derive(Default)]
pub struct PatrolReport {
    pub unchecked: Reasons,
    pub not_covered: Vec<String>,
    /// Mentions in conversations that were purged or deleted. Only a call starts those again.
    pub unstored: Vec<OpenMention>,
    pub is_finished: bool,
}

impl PatrolLog {
    fn expect(&self, name: impl ToString) {
        *self.expected.lock().entry(name.to_string()).or_default() += 1;
    }

    /// Ends a look that was expected.
    fn conclude(&self, name: impl ToString, outcome: Result<(), Reason>) {
        let name = name.to_string();
        if let Err(reason) = outcome {
            self.fail(&name, reason);
        }
        self.expected
            .lock()
            .entry(name)
            .and_modify(|looks| *looks = looks.saturating_sub(1));
    }

    fn fail(&self, name: impl ToString, reason: Reason) {
        self.report
            .lock()
            .unchecked
            .insert(name.to_string(), reason);
    }
}

impl Followers {
    /// Joins the account's search, or starts one.
    pub(super) fn patrol(self: &Arc<Self>, follower: &Arc<Follower>, since: Millis) -> Arc<Patrol> {
        let mut current = follower.patrol.lock();
        let serves = |patrol: &&Arc<Patrol>| {
            patrol.since <= since
                && patrol
                    .log
                    .ended_at
                    .lock()
                    .is_none_or(|at| at.elapsed() < FRESH_FOR)
        };
        if let Some(patrol) = current.as_ref().filter(serves) {
            return patrol.clone();
        }
        let (followers, source, log) = (
            self.clone(),
            follower.source.clone(),
            Arc::<PatrolLog>::default(),
        );
        let (account, own_log) = (source.account().label(), log.clone());
        log.expect(&account);
        let task = tokio::spawn(async move {
            let _end = own_log.ended.clone().drop_guard();
            let _share = source.transport().widen_share();
            match Round::new(followers, source, own_log.clone(), since).await {
                Ok(round) => round.run().await,
                Err(error) => own_log.conclude(account, Err(unreadable(&error))),
            }
            *own_log.ended_at.lock() = Some(Instant::now());
        });
        current
            .insert(Arc::new(Patrol {
                since,
                log,
                _task: AbortOnDropHandle::new(task),
            }))
            .clone()
    }
}

impl Patrol {
    pub async fn finished(&self) {
        self.log.ended.cancelled().await;
    }

    pub fn add_to(&self, all: &mut PatrolReport) {
        // The end is read first, so that a finished report is a whole one.
        all.is_finished &= self.log.ended.is_cancelled();
        let not_yet = Reason::new(
            ReasonCode::Deadline,
            "the search has not reached it yet; call again",
        );
        for (name, _) in self
            .log
            .expected
            .lock()
            .iter()
            .filter(|(_, looks)| **looks > 0)
        {
            all.unchecked.insert(name.clone(), not_yet.clone());
        }
        let own = self.log.report.lock();
        all.unchecked.extend(own.unchecked.clone());
        all.not_covered.extend(own.not_covered.iter().cloned());
        all.unstored.extend(own.unstored.iter().cloned());
    }
}

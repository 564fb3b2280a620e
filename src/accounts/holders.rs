//! Whether this process may read the platform for an account, or another daemon does.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    error::Result,
    roster::{Assignments, Member, Roster},
};

pub struct Holders {
    roster: Option<Arc<dyn Roster>>,
    assignments: watch::Receiver<Arc<Assignments>>,
    /// This process, from its start as a daemon until it leaves.
    us: Mutex<Option<Arc<Member>>>,
    /// Keeps `renew` and `leave` apart, since a renewal that overlapped the leaving would join
    /// again.
    changing: Mutex<()>,
    is_out_of_touch: AtomicBool,
}

#[derive(Clone)]
pub enum Holder {
    /// With its tenure. That is 0 if the roster lists no daemon, and then any process may read.
    ThisProcess(i64),
    Other(Arc<Member>),
    /// A daemon will take it at its next look.
    Nobody,
}

/// Which accounts a report covers. Each daemon reports on its own.
#[derive(Clone)]
pub struct AccountFilter {
    /// Only the accounts of this name.
    name: Option<String>,
    assignments: Arc<Assignments>,
    our_id: Option<String>,
    /// Also those that nobody holds, such as a removed account's.
    takes_unheld: bool,
}

impl AccountFilter {
    pub fn covers_all(&self) -> bool {
        self.name.is_none() && self.assignments.holdings.is_empty() && self.takes_unheld
    }

    pub fn covers(&self, platform: &str, account: &str) -> bool {
        let is_named = self.name.as_ref().is_none_or(|name| name == account);
        if self.assignments.holdings.is_empty() {
            return is_named && self.takes_unheld;
        }
        let holding = self
            .assignments
            .holdings
            .get(&format!("{platform}@{account}"));
        is_named
            && holding.map_or(self.takes_unheld, |holding| {
                Some(&holding.member.id) == self.our_id.as_ref()
            })
    }

    pub fn only_held(self) -> Self {
        Self {
            takes_unheld: false,
            ..self
        }
    }

    /// The daemons that hold the rest.
    pub fn others(&self) -> Vec<Arc<Member>> {
        let is_named = |label: &str| {
            self.name.as_deref().is_none_or(|name| {
                label
                    .split_once('@')
                    .is_some_and(|(_, account)| account == name)
            })
        };
        let holds_any = |member: &&Arc<Member>| {
            let mut holdings = self.assignments.holdings.iter();
            holdings.any(|(label, holding)| holding.member.id == member.id && is_named(label))
        };
        let others = self
            .assignments
            .members
            .iter()
            .filter(|member| Some(&member.id) != self.our_id.as_ref());
        others.filter(holds_any).cloned().collect()
    }
}

impl Holders {
    pub(super) fn new(roster: Option<Arc<dyn Roster>>) -> Self {
        Self {
            assignments: roster.as_ref().map_or_else(
                || watch::channel(Arc::default()).1,
                |roster| roster.assignments(),
            ),
            roster,
            us: Mutex::default(),
            changing: Mutex::default(),
            is_out_of_touch: AtomicBool::new(false),
        }
    }

    pub fn assignments(&self) -> Arc<Assignments> {
        self.assignments.borrow().clone()
    }

    /// Its sender is gone if the store takes only one daemon.
    pub fn changes(&self) -> watch::Receiver<Arc<Assignments>> {
        self.assignments.clone()
    }

    /// Waits until `is_so` holds for the assignments.
    pub async fn until(&self, is_so: impl Fn(&Assignments) -> bool) {
        if self
            .changes()
            .wait_for(|assignments| is_so(assignments))
            .await
            .is_err()
        {
            std::future::pending::<()>().await;
        }
    }

    pub fn us(&self) -> Option<Arc<Member>> {
        self.us.lock().clone()
    }

    /// `label` is `platform@account`.
    pub fn of(&self, label: &str) -> Holder {
        self.among(&self.assignments(), label)
    }

    pub fn among(&self, assignments: &Assignments, label: &str) -> Holder {
        match assignments.holdings.get(label) {
            Some(holding) if self.us().is_some_and(|us| us.id == holding.member.id) => {
                Holder::ThisProcess(holding.tenure)
            }
            Some(holding) => Holder::Other(holding.member.clone()),
            None if assignments.members.is_empty() => Holder::ThisProcess(0),
            None => Holder::Nobody,
        }
    }

    /// None unless this process may read the platform for the account. A read is stored only if the
    /// tenure is still the one in which it began.
    pub fn tenure(&self, label: &str) -> Option<i64> {
        self.of(label).tenure()
    }

    pub fn filter(&self, name: Option<String>) -> AccountFilter {
        AccountFilter {
            name,
            assignments: self.assignments(),
            our_id: self.us().map(|us| us.id.clone()),
            takes_unheld: true,
        }
    }

    /// False while the store does not answer.
    pub fn is_in_touch(&self) -> bool {
        !self.is_out_of_touch.load(Ordering::Relaxed)
    }

    /// Makes this process one of the store's daemons at its next renewal. False if the store takes only one.
    pub fn join(&self, us: Member) -> bool {
        *self.us.lock() = self.roster.as_ref().map(|_| Arc::new(us));
        self.roster.is_some()
    }

    /// Frees the accounts of dead daemons. A daemon also says that it is alive, and takes those of
    /// `wanted` that are free. It blocks.
    pub fn renew(&self, wanted: &[String]) -> Result<()> {
        let Some(roster) = &self.roster else {
            return Ok(());
        };
        let _changing = self.changing.lock();
        let renew = || {
            let Some(us) = self.us() else {
                return roster.drop_the_silent();
            };
            roster.renew(&us)?;
            roster.drop_the_silent()?;
            let assignments = self.assignments();
            let free: Vec<String> = wanted
                .iter()
                .filter(|label| !assignments.holdings.contains_key(*label))
                .cloned()
                .collect();
            if free.is_empty() {
                Ok(())
            } else {
                roster.take(&us, &free)
            }
        };
        let renewed = renew();
        self.is_out_of_touch
            .store(renewed.is_err(), Ordering::Relaxed);
        renewed
    }

    /// Hands this daemon's accounts to the others. It blocks.
    pub fn leave(&self) -> Result<()> {
        let _changing = self.changing.lock();
        let Some((roster, us)) = self.roster.as_ref().zip(self.us()) else {
            return Ok(());
        };
        let left = roster.leave(&us);
        *self.us.lock() = None;
        left
    }
}

impl Holder {
    pub fn tenure(&self) -> Option<i64> {
        match self {
            Self::ThisProcess(tenure) => Some(*tenure),
            Self::Other(_) | Self::Nobody => None,
        }
    }
}

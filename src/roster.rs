//! Which daemons serve a shared store, and which of them holds each account. An account's quota,
//! schedule and events are in its holder's memory, so only the holder reads the platform for it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use secrecy::SecretString;
use tokio::sync::watch;

use crate::error::Result;

/// A daemon that has not renewed for this long is taken for dead.
pub const MEMBERSHIP_LASTS: Duration = Duration::from_secs(6);

/// A running daemon.
pub struct Member {
    pub id: String,
    /// Where the other daemons reach it.
    pub url: String,
    /// The bearer token that the other daemons must send with a call that they pass on.
    pub secret: SecretString,
}

pub struct Holding {
    pub member: Arc<Member>,
    /// A number that is new each time the account gets a holder. It is never 0.
    pub tenure: i64,
}

#[derive(Default)]
pub struct Assignments {
    /// The roster's version, which grows with each change.
    pub number: i64,
    pub members: Vec<Arc<Member>>,
    /// By `platform@account`.
    pub holdings: BTreeMap<String, Holding>,
}

/// All of it blocks, but for `assignments`.
pub trait Roster: Send + Sync {
    /// As of the store's last catch-up.
    fn assignments(&self) -> watch::Receiver<Arc<Assignments>>;

    /// Joins, or says that the member is still there.
    fn renew(&self, member: &Member) -> Result<()>;

    /// Frees the accounts of those who have not renewed.
    fn drop_the_silent(&self) -> Result<()>;

    /// Gives the member those of the accounts that nobody holds.
    fn take(&self, member: &Member, accounts: &[String]) -> Result<()>;

    fn leave(&self, member: &Member) -> Result<()>;
}

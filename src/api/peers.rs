//! Passes a call on to the daemon that holds its account. Only calls that read the platform, or that
//! report on such reading, need that. All others work on the store from any process.
//!
//! Each call that is passed on can be repeated, so it is sent again when its daemon fails.

use std::{
    error::Error as _,
    sync::{Arc, LazyLock},
    time::Duration,
};

use reqwest::StatusCode;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::Instant;

use super::Threadmend;
use crate::{
    accounts::{AccountFilter, Holder},
    blocking::blocking_if_large,
    error::{Error, Result},
    http::deepest_cause,
    roster::Member,
};

/// Longer than the others take to give up on a dead daemon.
const LONGEST_HANDOVER: Duration = Duration::from_secs(12);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A daemon's secret goes only to its own address: through no proxy, and after no redirect.
static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
    client
        .connect_timeout(Duration::from_secs(2))
        .pool_idle_timeout(Duration::from_secs(5))
        .build()
});

/// A failed call's body.
#[derive(Deserialize)]
pub struct Refused {
    pub error: Error,
}

/// Why a call has no answer yet.
#[derive(Debug, thiserror::Error)]
enum Unanswered {
    #[error("the account is changing hands; call again")]
    ChangingHands,
    #[error(
        "the daemon at {0} is not the one that holds the account; set advertise under [server] of each daemon"
    )]
    OtherDaemon(String),
    #[error(
        "the daemon that holds the account cannot be reached at {url} ({cause}); check advertise under its [server]"
    )]
    Unreachable { url: String, cause: String },
}

impl Unanswered {
    fn into_error(self) -> Error {
        Error::unexpected(self)
    }
}

/// Whether the call should be made again, after a look at who holds its account.
pub fn is_misdirected(error: &Error) -> bool {
    error
        .source()
        .is_some_and(|source| source.is::<Unanswered>())
}

impl Threadmend {
    /// For a call that another daemon has passed on. It is never passed on again.
    pub(crate) fn for_peer(&self) -> Self {
        Self {
            is_for_peer: true,
            ..self.clone()
        }
    }

    /// Does `work` here, or has the account's holder answer `method`. `label` is `platform@account`.
    pub(super) async fn at_holder<P, R, F>(
        &self,
        label: &str,
        method: &str,
        params: P,
        work: impl Fn(P) -> F,
    ) -> Result<R>
    where
        P: Serialize + Clone,
        R: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<R>>,
    {
        let holders = &self.parts.accounts.holders;
        if self.parts.storage.roster().is_none() {
            return work(params).await;
        }
        let (params, work) = (&params, &work);
        let attempt = move || async move {
            if matches!(holders.of(label), Holder::Nobody) && self.is_open(label) {
                self.renew_roster(vec![label.to_owned()]).await?;
            }
            match holders.of(label) {
                Holder::ThisProcess(tenure) => {
                    let is_lost = || holders.tenure(label) != Some(tenure);
                    tokio::select! {
                        done = work(params.clone()) => done.map_err(|error| if is_lost() { Unanswered::ChangingHands.into_error() } else { error }),
                        () = holders.until(|now| holders.among(now, label).tenure() != Some(tenure)) => Err(Unanswered::ChangingHands.into_error()),
                    }
                }
                // The account is unknown, and `work` gives the error that says so.
                Holder::Nobody if !self.is_open(label) => work(params.clone()).await,
                _ if self.is_for_peer => Err(Unanswered::ChangingHands.into_error()),
                Holder::Other(member) => self.ask(&member, method, params).await,
                // This process is no daemon. Any daemon that gets the call takes the free account.
                Holder::Nobody => match holders.assignments().members.first() {
                    Some(member) => self.ask(member, method, params).await,
                    None => Err(Unanswered::ChangingHands.into_error()),
                },
            }
        };
        self.until_answered(attempt).await
    }

    /// Has each daemon answer for its own accounts, and `work` for this process's and the rest. The
    /// answer of `work` comes first, with those of the others beside it.
    pub(super) async fn at_all_holders<P, R, F>(
        &self,
        account: Option<String>,
        method: &str,
        params: &P,
        work: impl Fn(AccountFilter) -> F,
    ) -> Result<(R, Vec<R>)>
    where
        P: Serialize,
        R: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<R>>,
    {
        let (holders, account, work) = (&self.parts.accounts.holders, &account, &work);
        let attempt = move || async move {
            let before = holders.assignments();
            let filter = holders.filter(account.clone());
            if self.is_for_peer {
                return Ok((work(filter.only_held()).await?, Vec::new()));
            }
            let others = filter.others();
            let asked = futures::future::try_join_all(
                others.iter().map(|member| self.ask(member, method, params)),
            );
            let answers = tokio::try_join!(work(filter), asked)?;
            if !before.members.is_empty() {
                self.catch_up().await?;
            }
            // An account that has changed hands meanwhile may be in two answers, or in none.
            let is_unchanged = Arc::ptr_eq(&before, &holders.assignments());
            if is_unchanged {
                Ok(answers)
            } else {
                Err(Unanswered::ChangingHands.into_error())
            }
        };
        self.until_answered(attempt).await
    }

    async fn until_answered<R, F: Future<Output = Result<R>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<R> {
        let (mut first_failure, mut pause) = (None, FIRST_PAUSE);
        loop {
            let error = match attempt().await {
                Err(error) if is_misdirected(&error) && !self.is_for_peer => error,
                outcome => return outcome,
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() > LONGEST_HANDOVER {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            self.renew_roster(Vec::new()).await?;
        }
    }

    /// An error unless calls can be passed on to that daemon.
    pub(super) async fn reach(&self, member: &Member) -> Result<()> {
        self.ask::<serde::de::IgnoredAny>(member, "accounts.list", &super::erasure::NoParams {})
            .await
            .map(drop)
    }

    /// Waits until each account has a holder, so that no search passes over one.
    pub(super) async fn take_free_accounts(&self) -> Result<()> {
        let accounts = &self.parts.accounts;
        let free = || -> Vec<String> {
            let labels = accounts
                .in_use()
                .into_iter()
                .map(|source| source.account().label());
            labels
                .filter(|label| matches!(accounts.holders.of(label), Holder::Nobody))
                .collect()
        };
        let attempt = || async {
            if !free().is_empty() {
                self.renew_roster(free()).await?;
            }
            if free().is_empty() {
                Ok(())
            } else {
                Err(Unanswered::ChangingHands.into_error())
            }
        };
        self.until_answered(attempt).await
    }

    fn is_open(&self, label: &str) -> bool {
        self.parts
            .accounts
            .in_use()
            .iter()
            .any(|source| source.account().label() == label)
    }

    async fn renew_roster(&self, wanted: Vec<String>) -> Result<()> {
        self.blocking(move |this| this.parts.accounts.holders.renew(&wanted))
            .await
    }

    async fn ask<R: DeserializeOwned + Send + 'static>(
        &self,
        member: &Member,
        method: &str,
        params: &impl Serialize,
    ) -> Result<R> {
        let client = CLIENT
            .as_ref()
            .map_err(|error| Error::internal(format!("cannot call other daemons: {error}")))?;
        let request = client
            .post(format!("{}/peer/{method}", member.url))
            .bearer_auth(member.secret.expose_secret())
            .json(params);
        let exchange = async {
            let response = request.send().await?;
            Ok((response.status(), response.bytes().await?))
        };
        // A daemon that is only paused would never answer.
        let is_given_up = async {
            while self
                .parts
                .accounts
                .holders
                .assignments()
                .members
                .iter()
                .any(|listed| listed.id == member.id)
            {
                tokio::time::sleep(Duration::from_secs(1)).await;
                self.renew_roster(Vec::new()).await?;
            }
            Err(Unanswered::ChangingHands.into_error())
        };
        let unreachable = |error| Unanswered::Unreachable {
            url: member.url.clone(),
            cause: deepest_cause(error),
        };
        let (status, body) = tokio::select! {
            answer = exchange => answer.map_err(|error| unreachable(error).into_error())?,
            failure = is_given_up => return failure,
        };
        let len = body.len();
        let other_daemon = Unanswered::OtherDaemon(member.url.clone());
        let read = move || match status {
            StatusCode::OK => serde_json::from_slice(&body).map_err(Error::unexpected),
            _ => Err(serde_json::from_slice::<Refused>(&body)
                .map_or(other_daemon.into_error(), |refused| refused.error)),
        };
        blocking_if_large(len, read).await
    }
}

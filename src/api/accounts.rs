//! The methods that add, list and remove accounts.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Threadmend, erasure::NoParams};
use crate::{
    accounts::{AccountFilter, Name},
    config::AddedAccount,
    core::{Reason, ReasonCode, SessionKey, time::Millis},
    erase::Erasure,
    error::{Error, ErrorCode, Result},
    http::TokenSource,
    platforms::Source,
    transcript::Catalog,
};

const MAX_TOKEN_BYTES: usize = 4096;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PutAccountParams {
    /// As in thread names.
    platform: String,
    /// Its threads are named `platform@name:...`.
    name: String,
    token: String,
    /// By default that of the platform's first table in the config file.
    base_url: Option<String>,
    /// Our bot's ids, when the token is a user's or a second app's.
    self_ids: Option<Vec<String>>,
    /// The daemon follows every thread in these.
    channels: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveAccountParams {
    platform: String,
    name: String,
    /// Erase its sessions too.
    purge: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AccountList {
    pub accounts: Vec<AccountRow>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AccountRow {
    pub platform: String,
    pub name: String,
    pub status: AccountStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// When its token was first refused.
    #[serde(
        rename = "failingSince",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub failing_since: Option<Millis>,
    /// True if `accounts.put` added it, false if it comes from the config file or the environment.
    pub added: bool,
    /// With several daemons: the address of the one that reads the platform for it.
    #[serde(rename = "heldBy", default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AccountStatus {
    /// Nothing is known to be wrong with it.
    Ok,
    /// Its token is missing, was refused, or is said to be revoked.
    Failed,
}

impl AccountRow {
    fn new(name: Name, reason: Option<Reason>, added: bool) -> Self {
        let status = if reason.is_some() {
            AccountStatus::Failed
        } else {
            AccountStatus::Ok
        };
        Self {
            platform: name.platform.into(),
            name: name.account,
            status,
            reason,
            failing_since: None,
            held_by: None,
            added,
        }
    }

    /// It blocks.
    fn of(source: &dyn Source) -> Self {
        let is_added = source.account().token_source == TokenSource::Added;
        let row = Self::new(
            Name::of(source.account()),
            source.transport().trouble(),
            is_added,
        );
        Self {
            failing_since: source.transport().troubled_since(),
            ..row
        }
    }
}

impl Threadmend {
    pub(super) async fn put_account(&self, params: PutAccountParams) -> Result<AccountRow> {
        let name = Name::parse(&params.platform, "name", &params.name)?;
        let token = params.token.trim();
        if !(1..=MAX_TOKEN_BYTES).contains(&token.len())
            || !token.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        {
            return Err(Error::invalid(
                "token: this is empty, too long, or has characters that no token has; copy it again",
            ));
        }
        let added = AddedAccount {
            token: token.to_owned(),
            base_url: params.base_url,
            self_ids: params.self_ids.unwrap_or_default(),
            channels: params.channels.unwrap_or_default(),
        };
        self.blocking(move |this| {
            this.parts.accounts.change(&name, Some(added))?;
            Ok(AccountRow::of(
                &*this.parts.accounts.named(name.platform, &name.account)?,
            ))
        })
        .await
    }

    /// With `purge`, an account that is gone already is no error, so its sessions can go later.
    pub(super) async fn remove_account(&self, params: RemoveAccountParams) -> Result<Erasure> {
        let name = Name::parse(&params.platform, "name", &params.name)?;
        self.blocking(move |this| {
            let removed = this.parts.accounts.change(&name, None);
            this.followers.forget_removed();
            if params.purge != Some(true)
                || removed
                    .as_ref()
                    .is_err_and(|error| error.code() != ErrorCode::NotFound)
            {
                return removed.map(|()| Erasure::default());
            }
            let purged = this.purge_account(&name)?;
            if purged.sessions == 0 {
                removed.map(|()| purged)
            } else {
                Ok(purged)
            }
        })
        .await
    }

    fn purge_account(&self, name: &Name) -> Result<Erasure> {
        let mut keys = Vec::new();
        for store in self.stores.all()? {
            // A sync that began before the removal may be writing a new session.
            store.wait_for_writers()?;
            let of_account = |catalog: &Catalog| -> Result<BTreeSet<SessionKey>> {
                if let Some((_, error)) = catalog.unusable().next() {
                    return Err(error.clone());
                }
                let files = catalog
                    .threads_of(name.platform, &name.account)
                    .iter()
                    .flat_map(|thread| catalog.files_on(thread));
                Ok(files.map(|file| file.header.session_key.clone()).collect())
            };
            keys.extend(
                store
                    .catalog(of_account)??
                    .into_iter()
                    .map(|key| (store.clone(), key)),
            );
        }
        self.purge_now(&keys)
    }

    pub(crate) async fn list_accounts(&self, params: NoParams) -> Result<AccountList> {
        let list = |covered| self.blocking(move |this| Ok(this.own_accounts(&covered)));
        let (mut listed, others) = self
            .at_all_holders(None, "accounts.list", &params, list)
            .await?;
        listed
            .accounts
            .extend(others.into_iter().flat_map(|other| other.accounts));
        listed
            .accounts
            .sort_by_cached_key(|row| (row.platform.clone(), row.name.clone()));
        Ok(listed)
    }

    /// It blocks.
    fn own_accounts(&self, covered: &AccountFilter) -> AccountList {
        let accounts = &self.parts.accounts;
        let mut rows: Vec<AccountRow> = accounts
            .in_use()
            .iter()
            .map(|source| AccountRow::of(&**source))
            .collect();
        let broken = |(name, error): (Name, Error)| {
            AccountRow::new(
                name,
                Some(Reason::new(ReasonCode::Unreadable, error.to_string())),
                true,
            )
        };
        rows.extend(accounts.broken().into_iter().map(broken));
        rows.retain(|row| covered.covers(&row.platform, &row.name));
        let assignments = accounts.holders.assignments();
        for row in &mut rows {
            let holding = assignments
                .holdings
                .get(&format!("{}@{}", row.platform, row.name));
            row.held_by = holding.map(|holding| holding.member.url.clone());
        }
        AccountList { accounts: rows }
    }
}

//! `accounts/`: one file for each account that `accounts.put` has added. All of it blocks.

use std::sync::Arc;

use super::Name;
use crate::{
    config::AddedAccount,
    core::is_plain_name,
    error::{Error, Result},
    platforms,
    shelf::{ItemLock, Shelf},
};

/// It changes with each write, by any process. It is empty before the first.
pub type AccountsVersion = Vec<u8>;

/// The shelf item that holds the [`AccountsVersion`].
const VERSION: &str = "accounts/lock";

pub struct AddedAccounts {
    shelf: Arc<dyn Shelf>,
}

fn item_of(name: &Name) -> String {
    format!("accounts/{name}.json")
}

impl AddedAccounts {
    pub fn new(shelf: Arc<dyn Shelf>) -> Self {
        Self { shelf }
    }

    pub fn version(&self) -> Result<AccountsVersion> {
        Ok(self.shelf.get(VERSION)?.unwrap_or_default())
    }

    /// No other process reads or writes the accounts until the result is dropped.
    pub fn lock(&self) -> Result<ItemLock> {
        self.shelf.lock("accounts.lock")
    }

    /// A damaged file fails only its own account. A passing fault fails the call, or its account
    /// would stay closed until the next write.
    pub fn read_all(&self) -> Result<Vec<(Name, Result<AddedAccount>)>> {
        let name_of = |file_name: &str| {
            let (platform, account) = file_name.strip_suffix(".json")?.split_once('@')?;
            is_plain_name(account).then_some(Name {
                platform: platforms::named(platform)?.key(),
                account: account.to_owned(),
            })
        };
        let names = self
            .shelf
            .names_in("accounts")?
            .into_iter()
            .filter_map(|file_name| name_of(&file_name));
        let read = |name: Name| match self.read(&name) {
            Err(error) if error.may_pass() => Err(error),
            account => Ok((name, account)),
        };
        names.map(read).collect()
    }

    fn read(&self, name: &Name) -> Result<AddedAccount> {
        let path = self.shelf.path_of(&item_of(name));
        // The parser's own message might quote the token.
        let damaged = |_| {
            Error::internal(format!(
                "{} is damaged; call accounts.put again",
                path.display()
            ))
        };
        serde_json::from_str(&self.shelf.text(&item_of(name))?.unwrap_or_default()).map_err(damaged)
    }

    /// None removes the account. It gives the new version.
    pub fn write(
        locked: &ItemLock,
        name: &Name,
        account: Option<&AddedAccount>,
    ) -> Result<AccountsVersion> {
        // The version goes first, so that no change can be left without one.
        let version = uuid::Uuid::new_v4().simple().to_string().into_bytes();
        locked.put(VERSION, &version)?;
        match account {
            Some(account) => locked.put(
                &item_of(name),
                &serde_json::to_vec(account).map_err(Error::unexpected)?,
            )?,
            None => locked.remove(&item_of(name))?,
        }
        Ok(version)
    }
}

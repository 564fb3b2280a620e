//! The open accounts: those of the config file, and those that were added. An account whose token
//! or settings change is opened anew, and work that is under way finishes with the old one.

mod added;
mod holders;
mod names;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

pub use holders::{AccountFilter, Holder, Holders};
pub use names::{Name, Named, label_of};

use crate::{
    config::{Account, AddedAccount, Config, Settings},
    core::text::quoted,
    disk,
    error::{Error, Result},
    http::{SharedByAccounts, TokenSource, Transfer, Transport},
    platforms::{self, Setup, Source},
    transcript::Storage,
};
use added::{AccountsVersion, AddedAccounts};

pub struct Accounts {
    pub holders: Holders,
    settings: Arc<Settings>,
    shared: Arc<SharedByAccounts>,
    added: AddedAccounts,
    open: RwLock<BTreeMap<Name, Open>>,
    /// What `open` was made from. Its lock lets one change happen at a time.
    basis: Mutex<Basis>,
    changes: watch::Sender<()>,
}

struct Open {
    account: Account,
    /// The settings that it was opened with.
    config: Arc<Config>,
    source: Arc<dyn Source>,
}

#[derive(Default)]
struct Basis {
    config: Option<Arc<Config>>,
    version: AccountsVersion,
    added: BTreeMap<Name, Result<AddedAccount>>,
}

impl Accounts {
    /// It has only the config file's accounts, without their token files, until [`Self::refresh`].
    pub fn new(
        settings: Arc<Settings>,
        shared: Arc<SharedByAccounts>,
        storage: &dyn Storage,
    ) -> Self {
        let config = settings.get();
        let accounts = Self {
            added: AddedAccounts::new(storage.shelf()),
            holders: Holders::new(storage.roster()),
            settings,
            shared,
            open: RwLock::default(),
            basis: Mutex::default(),
            changes: watch::Sender::new(()),
        };
        for account in &config.accounts {
            accounts.open(account.clone(), &config);
        }
        accounts
    }

    /// Adds an account that no refresh removes.
    #[cfg(test)]
    pub fn add_for_tests(&self, open: impl FnOnce(Transport) -> Arc<dyn Source>) {
        let account = Account {
            config: crate::http::AccountConfig::for_tests(6000),
            options: platforms::Options::default(),
        };
        let config = self.settings.get();
        let source = open(Transport::new(
            account.config.clone(),
            transfer_of(&config),
            self.shared.clone(),
            None,
        ));
        self.open.write().insert(
            Name::of(&account.config),
            Open {
                account,
                config,
                source,
            },
        );
    }

    /// It gets a value whenever an account has been opened or removed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn all(&self) -> Vec<Arc<dyn Source>> {
        self.open
            .read()
            .values()
            .map(|open| open.source.clone())
            .collect()
    }

    pub fn in_use(&self) -> Vec<Arc<dyn Source>> {
        let mut all = self.all();
        all.retain(|source| source.account().is_in_use());
        all
    }

    /// The added accounts that cannot be opened, and why. It blocks.
    pub fn broken(&self) -> Vec<(Name, Error)> {
        let (basis, config) = (self.basis.lock(), self.settings.get());
        basis
            .added
            .iter()
            .filter_map(|(name, added)| Some((name.clone(), resolve(&config, name, added).err()?)))
            .collect()
    }

    /// Takes in a reload, a changed token file, and what other processes have added. It blocks.
    pub fn refresh(&self) -> Result<()> {
        let mut basis = self.basis.lock();
        let lock = (self.added.version()? != basis.version)
            .then(|| self.added.lock())
            .transpose()?;
        self.refresh_locked(&mut basis, lock.is_some())
    }

    fn refresh_locked(&self, basis: &mut Basis, may_have_changed: bool) -> Result<()> {
        let config = self.settings.get();
        let mut has_changed = !basis
            .config
            .as_ref()
            .is_some_and(|known| Arc::ptr_eq(known, &config));
        if may_have_changed
            && let version = self.added.version()?
            && version != basis.version
        {
            basis.added = self.added.read_all()?.into_iter().collect();
            basis.version = version;
            has_changed = true;
        }
        let has_token_file =
            |account: &&Account| matches!(account.config.token_source, TokenSource::File(_));
        if !has_changed {
            config
                .accounts
                .iter()
                .filter(has_token_file)
                .for_each(|account| self.open(with_token(account), &config));
            return Ok(());
        }
        let mut wanted: BTreeMap<Name, Account> = config
            .accounts
            .iter()
            .map(|account| (Name::of(&account.config), with_token(account)))
            .collect();
        for (name, added) in basis
            .added
            .iter()
            .filter(|(name, _)| !is_in_file(&config, name))
        {
            match resolve(&config, name, added) {
                Ok(account) => _ = wanted.insert(name.clone(), account),
                Err(error) => tracing::warn!(account = %name, "the account is not used: {error}"),
            }
        }
        let is_gone = |name: &&Name| {
            !wanted.contains_key(name)
                && platforms::ALL
                    .iter()
                    .any(|platform| platform.key() == name.platform)
        };
        let gone: Vec<Name> = self.open.read().keys().filter(is_gone).cloned().collect();
        gone.iter().for_each(|name| self.close(name));
        wanted
            .into_values()
            .for_each(|account| self.open(account, &config));
        basis.config = Some(config);
        Ok(())
    }

    /// Adds or replaces an account, or with None removes it. It blocks.
    pub fn change(&self, name: &Name, added: Option<AddedAccount>) -> Result<()> {
        let config = self.settings.get();
        if is_in_file(&config, name) {
            return Err(Error::conflict(format!(
                "the account {} comes from the config file or the environment; change it there",
                quoted(&name.account)
            )));
        }
        let platform = platforms::require(name.platform)?;
        let account = added
            .as_ref()
            .map(|added| config.resolve_added(platform, &name.account, added))
            .transpose()?;
        let mut basis = self.basis.lock();
        let lock = self.added.lock()?;
        self.refresh_locked(&mut basis, true)?;
        if added.is_none() && !basis.added.contains_key(name) {
            return Err(Error::not_found(format!(
                "there is no account {name}; accounts.list shows them"
            )));
        }
        basis.version = AddedAccounts::write(&lock, name, added.as_ref())?;
        match added.zip(account) {
            Some((added, account)) => {
                basis.added.insert(name.clone(), Ok(added));
                self.open(account, &config);
            }
            None => {
                basis.added.remove(name);
                self.close(name);
                // The added account may have hidden the platform's unused default account, which
                // now comes back.
                config
                    .accounts
                    .iter()
                    .filter(|account| Name::of(&account.config) == *name)
                    .for_each(|account| self.open(account.clone(), &config));
            }
        }
        Ok(())
    }

    /// An account that is open already stays as it is, unless something about it has changed.
    fn open(&self, account: Account, config: &Arc<Config>) {
        let name = Name::of(&account.config);
        let Some(platform) = platforms::named(name.platform) else {
            return;
        };
        let mut open = self.open.write();
        let previous = open.get(&name);
        let has_same_settings = |old: &Config| old.sync == config.sync && old.files == config.files;
        if previous
            .is_some_and(|old| old.account.is_same_as(&account) && has_same_settings(&old.config))
        {
            return;
        }
        let setup = Setup {
            transport: Transport::new(
                account.config.clone(),
                transfer_of(config),
                self.shared.clone(),
                previous.map(|old| old.source.transport()),
            ),
            options: account.options.clone(),
            data_dir: config.data_dir.clone(),
            poll_interval: config.sync.poll_interval,
        };
        open.insert(
            name,
            Open {
                account,
                config: config.clone(),
                source: platform.open(setup),
            },
        );
        self.changes.send_replace(());
    }

    fn close(&self, name: &Name) {
        let closed = self.open.write().remove(name);
        if let Some(Open { source, .. }) = closed {
            source.transport().remove();
            self.changes.send_replace(());
        }
    }
}

fn transfer_of(config: &Config) -> Transfer {
    Transfer {
        retry_backoff: config.sync.retry_backoff,
        files: config.files,
    }
}

fn is_in_file(config: &Config, name: &Name) -> bool {
    config
        .accounts
        .iter()
        .any(|account| account.config.is_in_use() && Name::of(&account.config) == *name)
}

fn resolve(config: &Config, name: &Name, added: &Result<AddedAccount>) -> Result<Account> {
    config.resolve_added(
        platforms::require(name.platform)?,
        &name.account,
        added.as_ref().map_err(Error::clone)?,
    )
}

/// Reads the account's token file, if it has one. If that fails, the account has no token, and the
/// error about the missing token names the file.
fn with_token(account: &Account) -> Account {
    let mut account = account.clone();
    if let TokenSource::File(path) = &account.config.token_source {
        let text = disk::read_text(path).ok().flatten().unwrap_or_default();
        account.config.token = Some(text.trim())
            .filter(|token| !token.is_empty())
            .map(Into::into);
    }
    account
}

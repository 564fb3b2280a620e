//! `accounts/`: one file for each account that `accounts.put` has added. All of it blocks.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use super::Name;
use crate::{
    config::AddedAccount,
    core::is_plain_name,
    disk,
    error::{Error, IoContext, Result},
    platforms,
};

/// It changes with each write, by any process. It is empty before the first.
pub type ChangeMark = Vec<u8>;

pub struct AddedAccounts {
    folder: PathBuf,
}

impl AddedAccounts {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("accounts"),
        }
    }

    fn lock_path(&self) -> PathBuf {
        self.folder.join("lock")
    }

    fn path(&self, name: &Name) -> PathBuf {
        self.folder
            .join(format!("{}@{}.json", name.platform, name.account))
    }

    pub fn version(&self) -> Result<ChangeMark> {
        let path = self.lock_path();
        Ok(disk::if_present(fs::read(&path))
            .cannot("read", &path)?
            .unwrap_or_default())
    }

    /// No other process reads or writes the accounts until the result is dropped.
    pub fn lock(&self) -> Result<File> {
        disk::lock(&self.lock_path())
    }

    /// A file that cannot be read fails only its own account.
    pub fn read_all(&self) -> Result<Vec<(Name, Result<AddedAccount>)>> {
        let name_of = |file_name: &str| {
            let (platform, account) = file_name.strip_suffix(".json")?.split_once('@')?;
            is_plain_name(account).then_some(Name {
                platform: platforms::named(platform)?.key(),
                account: account.to_owned(),
            })
        };
        let names = disk::entries(&self.folder)?
            .into_iter()
            .filter_map(|(file_name, _)| name_of(&file_name));
        Ok(names.map(|name| (name.clone(), self.read(&name))).collect())
    }

    fn read(&self, name: &Name) -> Result<AddedAccount> {
        let path = self.path(name);
        // The parser's own message might quote the token.
        let damaged = |_| {
            Error::internal(format!(
                "{} is damaged; call accounts.put again",
                path.display()
            ))
        };
        serde_json::from_str(&disk::read_text(&path)?.unwrap_or_default()).map_err(damaged)
    }

    /// None removes the account. It gives the new version.
    pub fn write(
        &self,
        lock: &File,
        name: &Name,
        account: Option<&AddedAccount>,
    ) -> Result<ChangeMark> {
        // The version goes first, so that no change can be left without one.
        let version = uuid::Uuid::new_v4().simple().to_string().into_bytes();
        lock.write_all_at(&version, 0)
            .cannot("write", &self.lock_path())?;
        let path = self.path(name);
        match account {
            Some(account) => disk::replace_file(
                &path,
                &serde_json::to_vec(account).map_err(Error::unexpected)?,
            )?,
            None => {
                disk::remove(&disk::draft_of(&path))?;
                disk::remove(&path)?;
                disk::sync_folder(&self.folder)?;
            }
        }
        Ok(version)
    }
}

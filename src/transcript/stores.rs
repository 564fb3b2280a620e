//! The stores of all agents in one data folder.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::Store;
use crate::{core::is_plain_name, disk, error::Result};

pub struct Stores {
    data_dir: PathBuf,
    by_agent: Mutex<HashMap<String, Arc<Store>>>,
}

impl Stores {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
            by_agent: Mutex::default(),
        }
    }

    pub fn of(&self, agent: &str) -> Arc<Store> {
        let open = || Arc::new(Store::new(&self.data_dir, agent));
        self.by_agent
            .lock()
            .entry(agent.to_owned())
            .or_insert_with(open)
            .clone()
    }

    /// It blocks.
    pub fn all(&self) -> Result<Vec<Arc<Store>>> {
        let agents = disk::entries(&self.data_dir.join("agents"))?.into_iter();
        Ok(agents
            .filter(|(name, entry)| is_plain_name(name) && entry.path().is_dir())
            .map(|(name, _)| self.of(&name))
            .collect())
    }
}

//! The stores of all agents.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{Storage, Store};
use crate::error::Result;

pub struct Stores {
    pub storage: Arc<dyn Storage>,
    by_agent: Mutex<HashMap<String, Arc<Store>>>,
}

impl Stores {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self {
            storage,
            by_agent: Mutex::default(),
        }
    }

    pub fn of(&self, agent: &str) -> Arc<Store> {
        let open = || Arc::new(Store::new(&*self.storage, agent));
        self.by_agent
            .lock()
            .entry(agent.to_owned())
            .or_insert_with(open)
            .clone()
    }

    /// It blocks.
    pub fn all(&self) -> Result<Vec<Arc<Store>>> {
        Ok(self
            .storage
            .agents()?
            .iter()
            .map(|agent| self.of(agent))
            .collect())
    }
}

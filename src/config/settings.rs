//! The settings in force, which a reload replaces.

use std::sync::Arc;

use parking_lot::RwLock;

use super::Config;
use crate::error::{Error, Result};

pub struct Settings(RwLock<Arc<Config>>);

impl Settings {
    pub fn new(config: Config) -> Self {
        Self(RwLock::new(Arc::new(config)))
    }

    /// A piece of work keeps what this gives, so that one set of rules holds for all of it.
    pub fn get(&self) -> Arc<Config> {
        self.0.read().clone()
    }

    /// Reads the file again. If it is wrong, nothing changes. It blocks.
    pub fn reload(&self) -> Result<()> {
        let old = self.get();
        let file = old.file.as_deref().ok_or_else(|| {
            Error::invalid("the daemon began without a config file; restart it to use one")
        })?;
        let new = Config::load(Some(file), old.env.clone())?;
        let fixed = [
            ("data_dir", new.data_dir == old.data_dir),
            (
                "store",
                format!("{:?}", new.store) == format!("{:?}", old.store),
            ),
            ("agent", new.agent == old.agent),
            (
                "server.advertise",
                new.server.advertise == old.server.advertise,
            ),
            ("server.listen", new.server.listen == old.server.listen),
        ];
        if let Some((key, _)) = fixed.into_iter().find(|(_, is_same)| !is_same) {
            return Err(Error::invalid(format!(
                "{}: {key} cannot change while the daemon runs; restart it",
                file.display()
            )));
        }
        *self.0.write() = Arc::new(new);
        Ok(())
    }
}

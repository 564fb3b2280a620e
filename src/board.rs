//! Flags that last for a while and may be lost, such as a browser's sign-in. All daemons of a store
//! see them.

use std::{num::NonZeroUsize, time::Duration};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{core::text::sha256_hex, error::Result};

const MOST_FLAGS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// All of it blocks.
pub trait Board: Send + Sync {
    /// Raises the flag. Gives false, and changes nothing, if it was up already.
    fn raise(&self, name: &str, lasts: Duration) -> Result<bool>;

    fn is_up(&self, name: &str) -> Result<bool>;

    /// Lowers the flag. Gives false if it was not up.
    fn lower(&self, name: &str) -> Result<bool>;
}

/// The board of a store with one daemon. It maps the hash of each flag's name to the flag's end.
pub struct MemoryBoard(Mutex<LruCache<String, Instant>>);

impl Default for MemoryBoard {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MOST_FLAGS)))
    }
}

fn is_in_future(until: &Instant) -> bool {
    *until > Instant::now()
}

impl Board for MemoryBoard {
    fn raise(&self, name: &str, lasts: Duration) -> Result<bool> {
        let (mut flags, name) = (self.0.lock(), sha256_hex(name.as_bytes()));
        let was_down = !flags.get(&name).is_some_and(is_in_future);
        if was_down {
            flags.put(name, Instant::now() + lasts);
        }
        Ok(was_down)
    }

    fn is_up(&self, name: &str) -> Result<bool> {
        Ok(self
            .0
            .lock()
            .get(&sha256_hex(name.as_bytes()))
            .is_some_and(is_in_future))
    }

    fn lower(&self, name: &str) -> Result<bool> {
        Ok(self
            .0
            .lock()
            .pop(&sha256_hex(name.as_bytes()))
            .as_ref()
            .is_some_and(is_in_future))
    }
}

//! `erased/marks.json`. It is outside the cache, and part of a backup. All of it blocks.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    core::erasure::Marks,
    disk::Stamp,
    error::{Error, Result},
    shelf::Shelf,
};

const MARKS: &str = "erased/marks.json";

pub struct MarksFile {
    shelf: Arc<dyn Shelf>,
    cached: Mutex<LoadedMarks>,
}

#[derive(Default)]
struct LoadedMarks {
    stamp: Stamp,
    marks: Arc<Marks>,
}

impl MarksFile {
    pub fn new(shelf: Arc<dyn Shelf>) -> Self {
        Self {
            shelf,
            cached: Mutex::default(),
        }
    }

    /// A file that cannot be read is an error. If it counted as empty, erased messages would be
    /// fetched again.
    pub fn load(&self) -> Result<Arc<Marks>> {
        let (marks, now) = (self.load_as_stored()?, crate::clock::now());
        if !marks.reach_into_future(now) {
            return Ok(marks);
        }
        tracing::warn!(
            "an erasure was made while the clock was ahead; it no longer covers later messages"
        );
        self.change(|marks| marks.take_back_to(now))?;
        self.load_as_stored()
    }

    fn load_as_stored(&self) -> Result<Arc<Marks>> {
        let Some(stamp) = self.shelf.stamp(MARKS)? else {
            return Ok(Arc::default());
        };
        let mut cached = self.cached.lock();
        if cached.stamp != stamp {
            *cached = LoadedMarks {
                stamp,
                marks: Arc::new(self.read()?),
            };
        }
        Ok(cached.marks.clone())
    }

    fn read(&self) -> Result<Marks> {
        let Some(text) = self.shelf.text(MARKS)? else {
            return Ok(Marks::default());
        };
        let cure = "restore it from a backup, or remove it and repeat each erasure";
        serde_json::from_str(&text).map_err(|error| {
            Error::internal(format!(
                "cannot read {}: {error}; {cure}",
                self.shelf.path_of(MARKS).display()
            ))
        })
    }

    pub fn change(&self, change: impl FnOnce(&mut Marks)) -> Result<()> {
        let locked = self.shelf.lock("erased/marks.lock")?;
        let mut marks = self.read()?;
        change(&mut marks);
        locked.put(
            MARKS,
            &serde_json::to_vec_pretty(&marks).map_err(Error::unexpected)?,
        )?;
        *self.cached.lock() = LoadedMarks::default();
        Ok(())
    }
}

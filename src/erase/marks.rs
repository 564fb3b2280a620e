//! `erased/marks.json`. It is outside the cache, and part of a backup. All of it blocks.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{
    core::erasure::Marks,
    disk::{self, Stamp},
    error::{Error, IoContext, Result},
};

pub struct MarksFile {
    path: PathBuf,
    cached: Mutex<LoadedMarks>,
}

#[derive(Default)]
struct LoadedMarks {
    stamp: Stamp,
    marks: Arc<Marks>,
}

impl MarksFile {
    pub fn new(folder: &Path) -> Self {
        Self {
            path: folder.join("marks.json"),
            cached: Mutex::default(),
        }
    }

    /// A file that cannot be read is an error, or what it names would be fetched again.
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
        let Some(metadata) = disk::if_present(self.path.metadata()).cannot("read", &self.path)?
        else {
            return Ok(Arc::default());
        };
        let (mut cached, stamp) = (self.cached.lock(), Stamp::from(&metadata));
        if cached.stamp != stamp {
            *cached = LoadedMarks {
                stamp,
                marks: Arc::new(self.read()?),
            };
        }
        Ok(cached.marks.clone())
    }

    fn read(&self) -> Result<Marks> {
        let Some(text) = disk::read_text(&self.path)? else {
            return Ok(Marks::default());
        };
        let cure = "restore it from a backup, or remove it and repeat each erasure";
        serde_json::from_str(&text).map_err(|error| {
            Error::internal(format!(
                "cannot read {}: {error}; {cure}",
                self.path.display()
            ))
        })
    }

    pub fn change(&self, change: impl FnOnce(&mut Marks)) -> Result<()> {
        let _lock = disk::lock(&self.path.with_extension("lock"))?;
        let mut marks = self.read()?;
        change(&mut marks);
        disk::replace_file(
            &self.path,
            &serde_json::to_vec_pretty(&marks).map_err(Error::unexpected)?,
        )?;
        *self.cached.lock() = LoadedMarks::default();
        Ok(())
    }
}

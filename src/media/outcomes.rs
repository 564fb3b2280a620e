//! `cache/prepared/`: what became of each picture and document, so that each is decoded once.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::Prepared;
use crate::{disk, error::Result};

const AS_IT_IS: &[u8] = b"as it is";
const UNUSABLE: &[u8] = b"unusable";
const CONVERTED: &[u8] = b"converted\n";

#[derive(Clone)]
pub struct Outcomes {
    folder: PathBuf,
}

/// The file that an outcome will be written to. It is made before its source is read, and an
/// erasure removes it with the rest. So a job that was under way leaves nothing behind.
pub struct Reservation {
    draft: NamedTempFile,
    path: PathBuf,
}

impl Outcomes {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("cache/prepared"),
        }
    }

    /// A cache that cannot be read only costs the work again.
    pub fn get(&self, hash: &str) -> Option<Prepared> {
        match &fs::read(self.folder.join(hash)).ok()?[..] {
            AS_IT_IS => Some(Prepared::AsItIs),
            UNUSABLE => Some(Prepared::Unusable),
            other => Some(Prepared::Converted(other.strip_prefix(CONVERTED)?.into())),
        }
    }

    pub fn reserve(&self, hash: &str) -> io::Result<Reservation> {
        disk::create_folder(&self.folder).map_err(io::Error::other)?;
        Ok(Reservation {
            draft: NamedTempFile::new_in(&self.folder)?,
            path: self.folder.join(hash),
        })
    }

    pub fn clear(&self) -> Result<()> {
        // Earlier releases kept scaled pictures in the second folder.
        for folder in [&self.folder, &self.folder.with_file_name("pictures")] {
            // A job may give its draft its name between the listing and the removal.
            for _ in 0..2 {
                for (_, entry) in disk::entries(folder)? {
                    disk::remove(&entry.path())?;
                }
            }
        }
        Ok(())
    }
}

impl Reservation {
    pub fn keep(mut self, prepared: &Prepared) -> io::Result<()> {
        let bytes = match prepared {
            Prepared::AsItIs => AS_IT_IS,
            Prepared::Unusable => UNUSABLE,
            Prepared::Converted(bytes) => &[CONVERTED, bytes].concat(),
        };
        self.draft.write_all(bytes)?;
        self.draft.as_file().sync_data()?;
        self.draft.persist(&self.path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_was_under_way_at_an_erasure_keeps_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let outcomes = Outcomes::new(folder.path());
        let text = Prepared::Converted("the deposit is 940".into());

        let early = outcomes.reserve("lease").unwrap();
        outcomes.clear().unwrap();
        assert!(early.keep(&text).is_err());
        assert_eq!(outcomes.get("lease"), None);

        outcomes.reserve("lease").unwrap().keep(&text).unwrap();
        assert_eq!(outcomes.get("lease"), Some(text));
    }
}

//! Every change to the data folder that must last goes through here, so tests can fail each one in
//! turn.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    core::text::decode,
    error::{Error, IoContext, Result},
};

/// Tells whether a file has changed, without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub len: u64,
    pub inode: u64,
    /// The inode's change time in nanoseconds which, unlike the modification time, no copy can
    /// preserve.
    pub changed: i64,
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        let changed = metadata
            .ctime()
            .saturating_mul(1_000_000_000)
            .saturating_add(metadata.ctime_nsec());
        Self {
            len: metadata.len(),
            inode: metadata.ino(),
            changed,
        }
    }
}

/// Opens for reading and writing, and creates with mode 0600.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

pub fn create_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_folder(parent(path))?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .cannot("create", path)?;
    sync_folder(parent(path))
}

/// An error unless files can be written in the folder, which is created if need be.
pub fn probe(folder: &Path) -> Result<()> {
    create_folder(folder)?;
    let probe = tempfile::tempfile_in(folder).cannot("write in", folder)?;
    write(&probe, folder, b"probe").and_then(|()| sync(&probe, folder))
}

/// Opens a lock file, creating it and its folder if need be.
pub fn lock_file(path: &Path) -> Result<File> {
    private_file().open(path).or_else(|_| {
        create_folder(parent(path))?;
        private_file().open(path).cannot("create", path)
    })
}

/// Waits for an advisory lock, which lasts until the file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let file = lock_file(path)?;
    file.lock().cannot("lock", path)?;
    Ok(file)
}

pub fn write(mut file: &File, path: &Path, bytes: &[u8]) -> Result<()> {
    if let Err(error) = fault(path) {
        file.write_all(&bytes[..bytes.len() * 2 / 3])
            .cannot("write", path)?;
        return Err(error).cannot("write", path);
    }
    file.write_all(bytes).cannot("write", path)
}

pub fn sync(file: &File, path: &Path) -> Result<()> {
    fault(path)
        .and_then(|()| file.sync_data())
        .cannot("sync", path)
}

pub fn truncate(file: &File, path: &Path, len: u64) -> Result<()> {
    fault(path)
        .and_then(|()| file.set_len(len))
        .cannot("shorten", path)
}

pub fn sync_folder(path: &Path) -> Result<()> {
    fault(path)
        .and_then(|()| File::open(path)?.sync_all())
        .cannot("sync", path)
}

/// Writes a whole file and syncs it, but not its folder.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = private_file()
        .truncate(true)
        .open(path)
        .cannot("create", path)?;
    write(&file, path, bytes)?;
    sync(&file, path)
}

/// Writes a small file so that a crash leaves the old content or the new.
pub fn replace_file(path: &Path, mut bytes: &[u8]) -> Result<()> {
    replace_with(path, &mut bytes)
}

/// [`replace_file`], for content of any size.
pub fn replace_with(path: &Path, content: &mut dyn Read) -> Result<()> {
    const PIECE_BYTES: u64 = 1 << 20;
    create_folder(parent(path))?;
    let (draft, mut piece) = (draft_of(path), Vec::new());
    let file = private_file()
        .truncate(true)
        .open(&draft)
        .cannot("create", &draft)?;
    while content
        .take(PIECE_BYTES)
        .read_to_end(&mut piece)
        .cannot("copy to", path)?
        > 0
    {
        write(&file, &draft, &piece)?;
        piece.clear();
    }
    sync(&file, &draft)?;
    rename(&draft, path)
}

/// Where [`replace_file`] writes first.
pub fn draft_of(path: &Path) -> std::path::PathBuf {
    path.with_added_extension("new")
}

/// Renames, and syncs the folder that gains the name.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fault(to)
        .and_then(|()| fs::rename(from, to))
        .cannot("rename a file to", to)?;
    sync_folder(parent(to))
}

/// A file that is already gone is no error.
pub fn remove(path: &Path) -> Result<()> {
    match fault(path).and_then(|()| fs::remove_file(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.cannot("remove", path),
    }
}

/// The entries of a folder that have Unicode names. A missing folder has none.
pub fn entries(folder: &Path) -> Result<Vec<(String, fs::DirEntry)>> {
    let Some(listing) = if_present(fs::read_dir(folder)).cannot("list", folder)? else {
        return Ok(Vec::new());
    };
    let listing: Vec<_> = listing.collect::<io::Result<_>>().cannot("list", folder)?;
    Ok(listing
        .into_iter()
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry)))
        .collect())
}

pub fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Only a file that is not there is "nothing". Every other failure stays an error.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// A small file's text, if the file is there.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let bytes = if_present(fs::read(path)).cannot("read", path)?;
    bytes.map(|bytes| text_in(&bytes, path)).transpose()
}

/// The text in a file's bytes. The error names `path`.
pub fn text_in(bytes: &[u8], path: &Path) -> Result<String> {
    let not_text = || {
        Error::invalid(format!(
            "{}: this is not UTF-8; save it as UTF-8",
            path.display()
        ))
    };
    Ok(decode(bytes).ok_or_else(not_text)?.into_owned())
}

#[cfg(not(test))]
fn fault(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Where tests make the reading of a transcript fail.
#[cfg(not(test))]
pub fn read_fault(_: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
pub mod faults;
#[cfg(test)]
use faults::fault;
#[cfg(test)]
pub use faults::read_fault;

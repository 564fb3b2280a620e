//! Copies a whole store into another, for `export` and `import`. All of it blocks.

use std::{
    collections::HashSet,
    io::{self, Read},
};

use rayon::prelude::*;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{
    error::{Error, IoContext, Result},
    shelf::Shelf,
    transcript::Storage,
};

/// The item that marks the new store until the copy is complete. It holds the old store's name.
const UNFINISHED: &str = "unfinished-copy";
/// They are copied unless the new store has its own.
const TOKENS: [&str; 2] = ["token", "read-token"];
/// A store that is in use may rename or add files during a pass, and the next one takes those.
const MOST_PASSES: usize = 5;
const COPIES_AT_ONCE: usize = 4;

#[derive(Serialize)]
pub struct Transferred {
    pub files: usize,
    pub bytes: u64,
}

/// Is told the bytes of each file that is done, and those of all.
pub type TransferProgress<'a> = &'a (dyn Fn(u64, u64) + Sync);

pub fn require_finished(shelf: &dyn Shelf) -> Result<()> {
    match shelf.text(UNFINISHED)? {
        Some(source) => Err(Error::conflict(format!(
            "this store is an unfinished copy of {source}; run that import or export again"
        ))),
        None => Ok(()),
    }
}

/// `to` must be empty, or hold a copy of `from` that was cut short.
pub fn copy(
    from: &dyn Storage,
    to: &dyn Storage,
    progress: TransferProgress,
) -> Result<Transferred> {
    let (source, target) = (&*from.shelf(), &*to.shelf());
    require_finished(source)?;
    if contents(from)?.is_empty() {
        return Err(Error::not_found(format!(
            "{} holds nothing to copy; check its name",
            from.name()
        )));
    }
    let _only_one = target.lock("copy.lock")?;
    match target.text(UNFINISHED)? {
        Some(earlier) if earlier == from.name() => {}
        Some(_) => require_finished(target)?,
        None if contents(to)?.is_empty() => target.put(UNFINISHED, from.name().as_bytes())?,
        None => {
            return Err(Error::conflict(format!(
                "{} is not empty; name a new one",
                to.name()
            )));
        }
    }
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(COPIES_AT_ONCE)
        .build()
        .map_err(Error::unexpected)?;
    let (mut done, mut listed) = (HashSet::new(), HashSet::new());
    for _ in 0..MOST_PASSES {
        from.catch_up()?;
        let mut due = contents(from)?;
        listed = due.iter().cloned().collect();
        due.retain(|name| !done.contains(name));
        let bytes = size_of(source, &due)?;
        let copy_one =
            |name: &String| copy_item(source, target, name).map(|len| progress(len, bytes));
        pool.install(|| due.par_iter().try_for_each(copy_one))?;
        if due.is_empty() {
            break;
        }
        done.extend(due);
    }
    // The marks are copied again, since an erasure may have changed them during the copy.
    for name in named_in(source, "erased")? {
        copy_item(source, target, &name)?;
        listed.insert(name);
    }
    // A newer listing would lack a transcript that was archived since, and whose archive is not here.
    for gone in contents(to)?.iter().filter(|name| !listed.contains(*name)) {
        target.remove(gone)?;
    }
    for token in TOKENS {
        if target.stamp(token)?.is_none() {
            copy_item(source, target, token)?;
        }
    }
    target.remove(UNFINISHED)?;
    let copied = contents(to)?;
    Ok(Transferred {
        files: copied.len(),
        bytes: size_of(target, &copied)?,
    })
}

/// The names of all that is neither cache nor lock nor token.
fn contents(storage: &dyn Storage) -> Result<Vec<String>> {
    let mut folders = Vec::new();
    for agent in storage.agents()? {
        folders.extend(["sessions", "purged"].map(|part| format!("agents/{agent}/{part}")));
    }
    folders.extend(["files", "withdrawn", "accounts", "erased"].map(String::from));
    let shelf = storage.shelf();
    Ok(folders
        .iter()
        .map(|folder| named_in(&*shelf, folder))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

fn named_in(shelf: &dyn Shelf, folder: &str) -> Result<Vec<String>> {
    let is_content = |name: &String| {
        !name.starts_with('.') && !name.ends_with(".lock") && !name.ends_with(".new")
    };
    Ok(shelf
        .names_in(folder)?
        .into_iter()
        .filter(is_content)
        .map(|name| format!("{folder}/{name}"))
        .collect())
}

fn size_of(shelf: &dyn Shelf, names: &[String]) -> Result<u64> {
    names
        .iter()
        .map(|name| Ok(shelf.stamp(name)?.map_or(0, |stamp| stamp.len)))
        .sum()
}

/// Gives its size. One that an earlier try has copied is only compared, and one that has gone is passed over.
fn copy_item(source: &dyn Shelf, target: &dyn Shelf, name: &str) -> Result<u64> {
    let Some(len) = source.stamp(name)?.map(|stamp| stamp.len) else {
        return Ok(0);
    };
    let has_same_len = target.stamp(name)?.is_some_and(|stamp| stamp.len == len);
    let is_there = has_same_len && digest(source, name)? == digest(target, name)?;
    if !is_there && let Some(mut content) = source.open(name)? {
        target.put_from(name, &mut content)?;
    }
    Ok(len)
}

fn digest(shelf: &dyn Shelf, name: &str) -> Result<Vec<u8>> {
    let mut content = shelf.open(name)?.unwrap_or_else(|| Box::new(io::empty()));
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    while let len @ 1.. = content
        .read(&mut buffer)
        .cannot("read", &shelf.path_of(name))?
    {
        hash.update(&buffer[..len]);
    }
    Ok(hash.finalize().to_vec())
}

//! Which files the database held at one of its snapshots. It does no I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, VecDeque},
    ops::Bound,
    sync::Arc,
};

use crate::{core::time::Millis, disk::Stamp};

/// A reader of the journal that is further behind reads the whole listing instead.
const JOURNAL_ENTRIES: usize = 4096;

#[derive(Clone)]
pub struct FileRow {
    pub name: Arc<str>,
    pub edition: i64,
    pub head: Option<Arc<[u8]>>,
    pub len: u64,
    pub written_micros: i64,
}

impl FileRow {
    pub fn stamp(&self) -> Stamp {
        Stamp {
            len: self.len,
            inode: self.edition.cast_unsigned(),
            changed: self.written_micros.saturating_mul(1000),
        }
    }

    pub fn written_at(&self) -> Millis {
        self.written_micros / 1000
    }
}

/// Which transactions had ended at some moment.
#[derive(Clone, Debug, PartialEq)]
pub struct DatabaseSnapshot {
    /// It changes with a restart, a failover or a restore, after which older snapshots mean nothing.
    pub server_life: String,
    /// No transaction with this id or a higher one had ended.
    pub first_unseen: i64,
    /// The transactions with lower ids that had not ended.
    pub running: Vec<i64>,
}

impl DatabaseSnapshot {
    /// `text` reads `xmin:xmax:xip,xip`.
    pub fn parse(server_life: String, text: &str) -> Option<Self> {
        let mut parts = text.split(':').skip(1);
        let first_unseen = parts.next()?.parse().ok()?;
        let running = parts
            .next()?
            .split_terminator(',')
            .map(|id| id.parse().ok())
            .collect::<Option<_>>()?;
        Some(Self {
            server_life,
            first_unseen,
            running,
        })
    }

    pub fn is_before(&self, other: &Self) -> bool {
        let progress = |snapshot: &Self| (snapshot.first_unseen, Reverse(snapshot.running.len()));
        progress(self) < progress(other)
    }
}

/// A name that has been given to a file, or taken from one.
#[derive(Clone)]
pub enum Naming {
    Given(FileRow),
    Taken(FileRow),
}

#[derive(Default)]
pub struct FileListing {
    by_name: BTreeMap<Arc<str>, FileRow>,
    names: HashMap<i64, Arc<str>>,
    /// The newest namings of agents' files, from which catalogs are kept up to date.
    journal: VecDeque<Naming>,
    /// How many namings there have been.
    pub journal_end: u64,
    /// How often all has been read anew.
    pub reloads: u64,
}

impl FileListing {
    pub fn clear(&mut self) {
        // Skipping one position makes every reader of the journal rebuild from the listing.
        *self = Self {
            journal_end: self.journal_end + 1,
            reloads: self.reloads + 1,
            ..Self::default()
        };
    }

    /// Takes in the rows that have changed. One without a file has been removed.
    pub fn apply(&mut self, changes: Vec<(i64, Option<FileRow>)>) {
        // Names are freed first, since another row may have taken one.
        for (edition, now) in &changes {
            let is_renamed = |name: &&Arc<str>| now.as_ref().is_none_or(|now| now.name != **name);
            if let Some(name) = self.names.get(edition).filter(is_renamed).cloned() {
                self.names.remove(edition);
                if let Some(before) = self.by_name.remove(&name) {
                    self.note(Naming::Taken(before));
                }
            }
        }
        for mut file in changes.into_iter().filter_map(|(_, file)| file) {
            match self.names.get(&file.edition) {
                Some(name) => file.name = name.clone(),
                None => {
                    self.names.insert(file.edition, file.name.clone());
                    self.note(Naming::Given(file.clone()));
                }
            }
            self.by_name.insert(file.name.clone(), file);
        }
    }

    fn note(&mut self, naming: Naming) {
        let (Naming::Given(file) | Naming::Taken(file)) = &naming;
        if !file.name.starts_with("agents/") {
            return;
        }
        if self.journal.len() == JOURNAL_ENTRIES {
            self.journal.pop_front();
        }
        self.journal.push_back(naming);
        self.journal_end += 1;
    }

    /// None if the journal no longer reaches back so far.
    pub fn namings_since(&self, position: u64) -> Option<Vec<Naming>> {
        let count = usize::try_from(self.journal_end.checked_sub(position)?).ok()?;
        Some(
            self.journal
                .range(self.journal.len().checked_sub(count)?..)
                .cloned()
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&FileRow> {
        self.by_name.get(name)
    }

    pub fn of_edition(&self, edition: i64) -> Option<&FileRow> {
        self.get(self.names.get(&edition)?)
    }

    /// The files whose names begin so, each with the rest of its name.
    pub fn starting_with<'a>(
        &'a self,
        start: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a FileRow)> {
        self.from(start)
            .map_while(move |file| Some((file.name.strip_prefix(start)?, file)))
    }

    fn from<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a FileRow> + use<'a> {
        self.by_name
            .range::<str, _>((Bound::Included(name), Bound::Unbounded))
            .map(|(_, file)| file)
    }

    pub fn folders_in(&self, parent: &str) -> Vec<String> {
        let (start, mut folders) = (format!("{parent}/"), Vec::new());
        let mut next = start.clone();
        while let Some((folder, _)) = self
            .from(&next)
            .next()
            .and_then(|file| file.name.strip_prefix(&start)?.split_once('/'))
        {
            // "0" is the character after "/", so this skips the folder's files.
            next = format!("{start}{folder}0");
            folders.push(folder.to_owned());
        }
        folders
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(edition: i64, name: &str) -> (i64, Option<FileRow>) {
        (
            edition,
            Some(FileRow {
                name: name.into(),
                edition,
                head: None,
                len: 0,
                written_micros: 0,
            }),
        )
    }

    #[test]
    fn a_name_passes_to_another_row_in_either_order() {
        for is_reversed in [false, true] {
            let mut listing = FileListing::default();
            listing.apply(vec![
                file(1, "agents/a/x"),
                file(2, "agents/a-b/x"),
                file(3, "agents/b/y"),
            ]);
            let mut changes = vec![file(4, "agents/a/x"), (1, None), file(3, "agents/b/z")];
            if is_reversed {
                changes.reverse();
            }
            listing.apply(changes);
            assert_eq!(listing.get("agents/a/x").map(|file| file.edition), Some(4));
            assert_eq!(
                listing
                    .starting_with("agents/b/")
                    .map(|(rest, _)| rest)
                    .collect::<Vec<_>>(),
                ["z"]
            );
            assert_eq!(listing.folders_in("agents"), ["a-b", "a", "b"]);
            assert_eq!(listing.namings_since(3).unwrap().len(), 4);
            listing.clear();
            assert!(listing.namings_since(7).is_none());
        }
    }

    #[test]
    fn a_snapshot_is_later_once_any_transaction_has_ended() {
        let snapshots = ["5:9:5,7", "5:9:5", "9:9:", "9:12:9,10"]
            .map(|text| DatabaseSnapshot::parse(String::new(), text).unwrap());
        assert!(
            snapshots
                .windows(2)
                .all(|pair| pair[0].is_before(&pair[1]) && !pair[1].is_before(&pair[0]))
        );
    }
}

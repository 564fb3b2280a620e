//! Which transcripts a sessions folder of ours holds, as their headers tell it.

use std::{collections::HashMap, path::Path, sync::Arc};

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{Archival, ArchiveReason, FileName, Header, first_line};
use crate::{
    disk,
    error::{Error, Result},
    model::{SessionKey, ThreadRef},
};

#[derive(Debug)]
pub struct SessionFile {
    pub name: String,
    pub header: Header,
    pub archival: Option<Archival>,
    inode: u64,
}

impl SessionFile {
    pub(super) fn new(name: String, header: Header) -> Self {
        let archival = FileName::parse(&name).and_then(|name| name.archival);
        Self {
            name,
            header,
            archival,
            inode: 0,
        }
    }
}

#[derive(Default)]
pub struct Catalog {
    /// Each key's files, oldest first.
    families: HashMap<SessionKey, Vec<Arc<SessionFile>>>,
    keys_by_thread: HashMap<ThreadRef, Vec<SessionKey>>,
    /// Keys that have a transcript of a newer format, and why it is refused.
    refused: HashMap<SessionKey, String>,
    /// Files that are no transcripts of ours, and why.
    skipped: HashMap<String, String>,
}

enum Found {
    Ours(Arc<SessionFile>),
    Newer(Option<SessionKey>, String),
    Foreign(String),
}

impl Catalog {
    pub fn family(&self, key: &SessionKey) -> &[Arc<SessionFile>] {
        self.families.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn families(&self) -> impl Iterator<Item = &[Arc<SessionFile>]> {
        self.families.values().map(Vec::as_slice)
    }

    /// Only a family's newest file can be active, whatever the names of the others.
    pub fn active(&self, key: &SessionKey) -> Option<&Arc<SessionFile>> {
        self.family(key)
            .last()
            .filter(|file| file.archival.is_none())
    }

    pub fn all_active(&self) -> impl Iterator<Item = &Arc<SessionFile>> {
        self.families.keys().filter_map(|key| self.active(key))
    }

    pub fn active_on<'a>(
        &'a self,
        thread: &'a ThreadRef,
    ) -> impl Iterator<Item = &'a Arc<SessionFile>> {
        let keys = self.keys_by_thread.get(thread).into_iter().flatten();
        keys.filter_map(|key| self.active(key))
            .filter(move |file| file.header.thread == *thread)
    }

    /// Whether any transcript, archived or not, is bound to the thread.
    pub fn knows(&self, thread: &ThreadRef) -> bool {
        self.keys_by_thread.contains_key(thread)
    }

    pub fn check_format(&self, key: &SessionKey) -> Result<()> {
        self.refused
            .get(key)
            .map_or(Ok(()), |why| Err(Error::conflict(why)))
    }

    /// What is wrong with the folder's files, each with its cure.
    pub fn troubles(&self) -> Vec<String> {
        let skipped = self
            .skipped
            .iter()
            .map(|(name, why)| format!("{name} is skipped: {why}; mend it or move it away"));
        self.refused.values().cloned().chain(skipped).collect()
    }

    pub(super) fn insert(&mut self, file: Arc<SessionFile>) {
        let key = file.header.session_key.clone();
        let keys = self
            .keys_by_thread
            .entry(file.header.thread.clone())
            .or_insert_with(|| Vec::with_capacity(1));
        if !keys.contains(&key) {
            keys.push(key.clone());
        }
        self.families
            .entry(key)
            .or_insert_with(|| Vec::with_capacity(1))
            .push(file);
    }

    /// Renames an active file to its archive name.
    pub(super) fn archive(
        &mut self,
        folder: &Path,
        file: &SessionFile,
        archival: Archival,
    ) -> Result<String> {
        let name = archival.rename(&file.name);
        if folder.join(&name).exists() {
            return Err(Error::conflict(format!(
                "{name} exists beside {}; move one of them away",
                file.name
            )));
        }
        disk::rename(&folder.join(&file.name), &folder.join(&name))?;
        let family = self
            .families
            .get_mut(&file.header.session_key)
            .into_iter()
            .flatten();
        for member in family.filter(|member| member.name == file.name) {
            *member = Arc::new(SessionFile::new(name.clone(), file.header.clone()));
        }
        Ok(name)
    }

    /// Lists the folder again. Only the headers of files that are new to it are read.
    pub(super) fn rescan(&mut self, folder: &Path) -> Result<()> {
        use std::os::unix::fs::DirEntryExt;

        let mut entries = disk::entries(folder)?;
        entries.retain(|(name, entry)| {
            FileName::parse(name).is_some() && entry.file_type().is_ok_and(|kind| kind.is_file())
        });
        let known: HashMap<&str, &Arc<SessionFile>> = self
            .families
            .values()
            .flatten()
            .map(|file| (file.name.as_str(), file))
            .collect();
        let found: Vec<(String, Found)> = (entries.into_par_iter().with_min_len(256))
            .map(|(name, entry)| {
                let known = known
                    .get(name.as_str())
                    .filter(|file| file.inode == entry.ino());
                let found = known.map_or_else(
                    || read_header(folder, &name, entry.ino()),
                    |&file| Found::Ours(file.clone()),
                );
                (name, found)
            })
            .collect();

        let reported = std::mem::take(self).skipped;
        for (name, found) in found {
            let path = folder.join(&name);
            match found {
                Found::Ours(file) => self.insert(file),
                Found::Newer(Some(key), why) => {
                    self.refused
                        .insert(key, format!("{} is left untouched: {why}", path.display()));
                }
                Found::Newer(None, why) | Found::Foreign(why) => {
                    if !reported.contains_key(&name) {
                        tracing::warn!(path = ?path, "skipped a file: {why}");
                    }
                    self.skipped.insert(name, why);
                }
            }
        }
        for family in self.families.values_mut().filter(|family| family.len() > 1) {
            family.sort_by_cached_key(|file| {
                (
                    file.header.created(),
                    file.archival.is_none(),
                    file.name.clone(),
                )
            });
        }
        self.finish_resets(folder);
        Ok(())
    }

    /// A file that has a successor but still its active name belongs to a reset that was cut short.
    fn finish_resets(&mut self, folder: &Path) {
        let cut_short: Vec<_> = (self.families.values().flat_map(|family| family.windows(2)))
            .filter(|pair| {
                pair[0].archival.is_none()
                    && pair[1].header.previous_session_id.as_ref() == Some(&pair[0].header.id)
            })
            .map(|pair| {
                (
                    pair[0].clone(),
                    Archival {
                        reason: ArchiveReason::Reset,
                        at: pair[1].header.created(),
                    },
                )
            })
            .collect();
        for (file, archival) in cut_short {
            match self.archive(folder, &file, archival) {
                Ok(name) => tracing::warn!(archive = name, "finished a reset that was cut short"),
                Err(error) => {
                    tracing::warn!("a reset that was cut short stays unfinished: {error}")
                }
            }
        }
    }
}

fn read_header(folder: &Path, name: &str, inode: u64) -> Found {
    let line: Value = match first_line(&folder.join(name)) {
        Ok(line) => serde_json::from_slice(&line).unwrap_or_default(),
        Err(error) => return Found::Foreign(error.to_string()),
    };
    if let Some(why) = Header::newer_format(&line) {
        return Found::Newer(SessionKey::deserialize(&line["sessionKey"]).ok(), why);
    }
    match Header::deserialize(&line) {
        Ok(header) => Found::Ours(Arc::new(SessionFile {
            inode,
            ..SessionFile::new(name.to_owned(), header)
        })),
        Err(_) => Found::Foreign("its first line is not a threadmend session header".into()),
    }
}

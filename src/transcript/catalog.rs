//! Which transcripts a log holds, as their headers tell it.

use std::{
    collections::HashMap,
    io::{self, Read},
    sync::Arc,
};

use crate::blocking::map_on_threads;

use super::{
    Archival, ArchiveReason, FileName, Log,
    header::{HeaderError, KeyTag},
    parse_header,
};
use crate::{
    core::{SessionKey, ThreadRef, entry::Header},
    error::{Error, Result},
};

/// How much of a file with a damaged header is searched for whose it is.
const SALVAGE_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub struct SessionFile {
    pub name: String,
    pub header: Header,
    pub archival: Option<Archival>,
    /// It changes when another transcript takes the name. It is 0 if it is not known.
    identity: u64,
}

impl SessionFile {
    pub fn new(name: String, header: Header) -> Self {
        let archival = FileName::parse(&name).and_then(|name| name.archival);
        Self {
            name,
            header,
            archival,
            identity: 0,
        }
    }
}

/// A transcript that exists and cannot be used. It must never be taken for no session.
struct Unusable {
    name: String,
    /// None if nothing tells whose it is.
    owner: Option<KeyTag>,
    is_archive: bool,
    error: Error,
}

enum Identified {
    Ours(Arc<SessionFile>),
    Unusable(Unusable),
    /// Nothing in it or its name says that it is a transcript of ours.
    Foreign,
}

#[derive(Default)]
pub struct Catalog {
    /// Each key's files, oldest first.
    families: HashMap<SessionKey, Vec<Arc<SessionFile>>>,
    keys_by_thread: HashMap<ThreadRef, Vec<SessionKey>>,
    /// By platform and account.
    threads_by_account: HashMap<(String, String), Vec<ThreadRef>>,
    unusable: Vec<Unusable>,
    foreign: Vec<String>,
}

impl Catalog {
    pub fn family(&self, key: &SessionKey) -> &[Arc<SessionFile>] {
        self.families.get(key).map_or(&[], Vec::as_slice)
    }

    /// [`Self::family`], unless a file that may belong to it cannot be used.
    pub fn checked_family(&self, key: &SessionKey) -> Result<&[Arc<SessionFile>]> {
        let tag = KeyTag::of(key);
        match self
            .unusable
            .iter()
            .find(|file| file.owner.is_none_or(|owner| owner == tag))
        {
            Some(file) => Err(file.error.clone()),
            None => Ok(self.family(key)),
        }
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

    /// [`Self::active`], unless a file that cannot be used may be the key's active one.
    pub fn checked_active(&self, key: &SessionKey) -> Result<Option<Arc<SessionFile>>> {
        let active = self.active(key);
        let may_be_active = |file: &&Unusable| match file.owner {
            _ if file.is_archive => false,
            Some(owner) => owner == KeyTag::of(key),
            None => active.is_none(),
        };
        match self.unusable.iter().find(may_be_active) {
            Some(file) => Err(file.error.clone()),
            None => Ok(active.cloned()),
        }
    }

    pub fn all_active(&self) -> impl Iterator<Item = &Arc<SessionFile>> {
        self.families.keys().filter_map(|key| self.active(key))
    }

    /// Every transcript of the thread, archives included.
    pub fn files_on<'a>(
        &'a self,
        thread: &'a ThreadRef,
    ) -> impl Iterator<Item = &'a Arc<SessionFile>> {
        let keys = self.keys_by_thread.get(thread).into_iter().flatten();
        keys.flat_map(|key| self.family(key))
            .filter(move |file| file.header.thread == *thread)
    }

    pub fn active_on<'a>(
        &'a self,
        thread: &'a ThreadRef,
    ) -> impl Iterator<Item = &'a Arc<SessionFile>> {
        let keys = self.keys_by_thread.get(thread).into_iter().flatten();
        keys.filter_map(|key| self.active(key))
            .filter(move |file| file.header.thread == *thread)
    }

    pub fn threads(&self) -> impl Iterator<Item = &ThreadRef> {
        self.keys_by_thread.keys()
    }

    pub fn threads_of(&self, platform: &str, account: &str) -> &[ThreadRef] {
        self.threads_by_account
            .get(&(platform.into(), account.into()))
            .map_or(&[], Vec::as_slice)
    }

    /// Drops files of one key that have just been removed.
    pub fn remove(&mut self, removed: &[Arc<SessionFile>]) {
        let Some(key) = removed.first().map(|file| &file.header.session_key) else {
            return;
        };
        let Some(family) = self.families.get_mut(key) else {
            return;
        };
        family.retain(|file| removed.iter().all(|gone| gone.name != file.name));
        for thread in removed
            .iter()
            .map(|file| &file.header.thread)
            .filter(|thread| family.iter().all(|file| file.header.thread != **thread))
        {
            let Some(keys) = self.keys_by_thread.get_mut(thread) else {
                continue;
            };
            keys.retain(|other| other != key);
            if keys.is_empty() {
                self.keys_by_thread.remove(thread);
                if let Some(threads) = self
                    .threads_by_account
                    .get_mut(&(thread.platform().into(), thread.account().into()))
                {
                    threads.retain(|other| other != thread);
                }
            }
        }
        if family.is_empty() {
            self.families.remove(key);
        }
    }

    /// Whether any transcript, archived or not, is bound to the thread.
    pub fn knows(&self, thread: &ThreadRef) -> bool {
        self.keys_by_thread.contains_key(thread)
    }

    /// Each transcript that cannot be used: its name, and why.
    pub fn unusable(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.unusable
            .iter()
            .map(|file| (file.name.as_str(), &file.error))
    }

    /// The names of files that look like transcripts and are none of ours.
    pub fn foreign(&self) -> &[String] {
        &self.foreign
    }

    pub fn insert(&mut self, file: Arc<SessionFile>) {
        let key = file.header.session_key.clone();
        let thread = &file.header.thread;
        if !self.knows(thread) {
            self.threads_by_account
                .entry((thread.platform().into(), thread.account().into()))
                .or_default()
                .push(thread.clone());
        }
        // Most threads have one key and most keys one file, so no room is kept for more.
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

    /// Takes in one new transcript. False if its header is none of ours, in which case the caller
    /// must rebuild the catalog.
    pub fn note_added(&mut self, name: &str, identity: u64, first_line: &str) -> bool {
        let Ok(header) = parse_header(first_line) else {
            return false;
        };
        let key = header.session_key.clone();
        self.insert(Arc::new(SessionFile {
            identity,
            ..SessionFile::new(name.to_owned(), header)
        }));
        self.families
            .get_mut(&key)
            .into_iter()
            .for_each(|family| sort_family(family));
        true
    }

    /// Drops one transcript. False if its header is none of ours, in which case the caller must
    /// rebuild the catalog.
    pub fn note_removed(&mut self, name: &str, first_line: &str) -> bool {
        let Ok(header) = parse_header(first_line) else {
            return false;
        };
        self.remove(&[Arc::new(SessionFile::new(name.to_owned(), header))]);
        true
    }

    /// Gives an active file its archive name.
    pub fn archive(&mut self, file: &SessionFile, archival: Archival) {
        let family = self
            .families
            .get_mut(&file.header.session_key)
            .into_iter()
            .flatten();
        for member in family.filter(|member| member.name == file.name) {
            *member = Arc::new(SessionFile::new(
                archival.rename(&file.name),
                file.header.clone(),
            ));
        }
    }

    /// Takes in all of a log's names, each with its identity. Only the first lines of those that
    /// are new are asked for. A fault that may pass changes nothing and is an error, or a sound
    /// transcript would be missing from its thread and not hear of an edit or a deletion.
    pub fn rebuild(
        &mut self,
        log: &dyn Log,
        names: Vec<(String, u64)>,
        first_line: impl Fn(&str) -> io::Result<String> + Sync,
    ) -> Result<()> {
        let known: HashMap<&str, &Arc<SessionFile>> = self
            .families
            .values()
            .flatten()
            .map(|file| (file.name.as_str(), file))
            .collect();
        let identify = |(name, identity): &(String, u64)| match known
            .get(name.as_str())
            .filter(|file| file.identity == *identity)
        {
            Some(&file) => Identified::Ours(file.clone()),
            None => identify(log, name, *identity, first_line(name)),
        };
        let found = map_on_threads(&names, 256, identify);
        for found in &found {
            if let Identified::Unusable(file) = found
                && file.error.may_pass()
            {
                return Err(file.error.clone());
            }
        }
        let before = std::mem::take(self);
        for ((name, _), found) in names.into_iter().zip(found) {
            match found {
                Identified::Ours(file) => self.insert(file),
                Identified::Unusable(file) => {
                    if before.unusable.iter().all(|known| known.name != name) {
                        tracing::warn!("{}", file.error);
                    }
                    self.unusable.push(file);
                }
                Identified::Foreign => {
                    if !before.foreign.contains(&name) {
                        tracing::warn!(path = ?log.path_of(&name), "skipped a file: {}", HeaderError::NotOurs);
                    }
                    self.foreign.push(name);
                }
            }
        }
        for family in self.families.values_mut().filter(|family| family.len() > 1) {
            sort_family(family);
        }
        Ok(())
    }

    /// A file that has a successor but still its active name belongs to a reset that was cut short.
    pub fn unfinished_resets(&self) -> Vec<(Arc<SessionFile>, Archival)> {
        let mut cut_short = Vec::new();
        for pair in self.families.values().flat_map(|family| family.windows(2)) {
            let (file, next) = (&pair[0], &pair[1].header);
            if file.archival.is_none() && next.previous_session_id.as_ref() == Some(&file.header.id)
            {
                cut_short.push((
                    file.clone(),
                    Archival {
                        reason: ArchiveReason::Reset,
                        at: next.created(),
                    },
                ));
            }
        }
        cut_short
    }
}

fn sort_family(family: &mut [Arc<SessionFile>]) {
    family.sort_by_cached_key(|file| {
        (
            file.header.created(),
            file.archival.is_none(),
            file.name.clone(),
        )
    });
}

fn identify(
    log: &dyn Log,
    name: &str,
    identity: u64,
    first_line: io::Result<String>,
) -> Identified {
    let path = log.path_of(name);
    let file_name = FileName::parse(name);
    let tag_in_name = file_name.and_then(|name| KeyTag::in_session_id(name.stem));
    let unusable = |owner, error| {
        let is_archive = file_name.is_some_and(|name| name.archival.is_some());
        Identified::Unusable(Unusable {
            name: name.to_owned(),
            owner,
            is_archive,
            error,
        })
    };
    let failed = |error: io::Error| unusable(tag_in_name, Error::io("read", &path, error));

    let header = match first_line {
        Ok(line) => parse_header(&line),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(HeaderError::NotOurs),
        Err(error) => return failed(error),
    };
    match header {
        Ok(header) => Identified::Ours(Arc::new(SessionFile {
            identity,
            ..SessionFile::new(name.to_owned(), header)
        })),
        Err(HeaderError::Newer { key, why }) => {
            let error = Error::conflict(format!("{} is left untouched: {why}", path.display()));
            unusable(key.as_ref().map(KeyTag::of).or(tag_in_name), error)
        }
        Err(HeaderError::NotOurs) => {
            let mut start = Vec::new();
            if let Err(error) = log.open(name).and_then(|opened| {
                opened
                    .bytes_from(0)
                    .take(SALVAGE_BYTES)
                    .read_to_end(&mut start)
            }) {
                return failed(error);
            }
            let owner = tag_in_name.or_else(|| KeyTag::in_bytes(&start));
            if owner.is_none() && memchr::memmem::find(&start, br#""threadmend"#).is_none() {
                return Identified::Foreign;
            }
            let cure =
                "mend it, restore it from a backup, or move it away to start the session anew";
            unusable(
                owner,
                Error::internal(format!(
                    "cannot read {}: its first line is damaged; {cure}",
                    path.display()
                )),
            )
        }
    }
}

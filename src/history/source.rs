//! Every transcript that can be read, wherever and however it is kept.

use std::{
    borrow::Cow,
    fmt, fs,
    hash::{Hash, Hasher},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;

use super::{Agent, Home, Library, Scope};
use crate::{
    core::text::quoted,
    disk::Stamp,
    error::{Error, Result},
    openclaw::Database,
    transcript::{
        Archival, Body, FileName, LogListing, OpenTranscript, Store, first_line_in, is_packed,
        open_even_if_archived,
    },
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Ours(StoredTranscript),
    /// A file of OpenClaw's.
    File(PathBuf),
    /// A session id's events in OpenClaw's database.
    Window {
        database: PathBuf,
        session_id: String,
    },
}

/// One of our transcripts, by the name that it had when it was listed.
#[derive(Clone)]
pub struct StoredTranscript {
    store: Arc<Store>,
    path: PathBuf,
}

impl StoredTranscript {
    fn name(&self) -> &str {
        self.path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    }

    /// None if it is gone, or cannot be looked at.
    pub(super) fn listing(&self) -> Option<LogListing> {
        self.store.find(self.name()).ok()?
    }
}

impl PartialEq for StoredTranscript {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Eq for StoredTranscript {}

impl Hash for StoredTranscript {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.path.hash(state);
    }
}

impl fmt::Debug for StoredTranscript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl Location {
    pub fn ours(store: &Arc<Store>, name: &str) -> Self {
        Self::Ours(StoredTranscript {
            store: store.clone(),
            path: store.path_of(name),
        })
    }

    /// Its bytes as they are stored, which may be packed.
    pub fn open_raw(&self) -> io::Result<OpenTranscript> {
        match self {
            Self::Ours(stored) => stored.store.open(stored.name()),
            Self::File(path) => OpenTranscript::of_file(open_even_if_archived(path)?),
            Self::Window { .. } => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    pub fn open(&self) -> io::Result<Body> {
        match self {
            Self::Ours(StoredTranscript { path, .. }) | Self::File(path) => {
                Body::of(self.open_raw()?, path)
            }
            Self::Window {
                database,
                session_id,
            } => Database::open(database)?
                .ok_or(io::ErrorKind::NotFound)?
                .body(session_id),
        }
    }

    /// [`Self::open`], for reading a few lines only.
    pub fn open_lazily(&self) -> io::Result<Body> {
        match self.plain_file() {
            Some(_) => self.open_raw().map(Body::Stored),
            None => self.open(),
        }
    }

    pub(super) fn first_line(&self) -> io::Result<String> {
        first_line_in(self.open_raw()?.bytes_from(0), Path::new(&*self.path()))
    }

    pub fn unreadable(&self, error: io::Error) -> Error {
        Error::io("read", Path::new(&self.to_string()), error)
    }

    /// Its path, if it is JSONL as it is stored.
    pub fn plain_file(&self) -> Option<&Path> {
        match self {
            Self::Ours(StoredTranscript { path, .. }) | Self::File(path) if !is_packed(path) => {
                Some(path)
            }
            _ => None,
        }
    }

    /// None if it is no file, or cannot be looked at.
    pub fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::Ours(stored) => Some(stored.listing()?.stamp),
            Self::File(path) => Some(Stamp::from(&path.metadata().ok()?)),
            Self::Window { .. } => None,
        }
    }

    /// As results give it.
    pub fn path(&self) -> Cow<'_, str> {
        match self {
            Self::Ours(StoredTranscript { path, .. }) | Self::File(path) => path.to_string_lossy(),
            Self::Window {
                database,
                session_id,
            } => format!("{}#{session_id}", database.display()).into(),
        }
    }

    pub fn file_name(&self) -> Option<&str> {
        match self {
            Self::Ours(stored) => Some(stored.name()),
            Self::File(path) => path.file_name()?.to_str(),
            Self::Window { .. } => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path())
    }
}

#[derive(Clone)]
pub struct TranscriptFile {
    pub agent: Arc<Agent>,
    pub location: Location,
    pub archival: Option<Archival>,
    pub stamp: Stamp,
}

impl Library {
    /// Active transcripts and archives. No file is opened but OpenClaw's database.
    pub fn sources(&self, scope: &Scope) -> Result<Vec<TranscriptFile>> {
        let mut sources = Vec::new();
        for agent in self.agents(scope)? {
            sources.append(&mut self.files_of(&agent)?);
            let Home::Openclaw(folder) = &agent.home else {
                continue;
            };
            let path = Database::path_in(folder);
            let stamps = self
                .database_of(&agent)
                .and_then(|mut database| self.or_skip(path.display(), database.stamps()));
            sources.extend(stamps.into_iter().flatten().map(|(session_id, stamp)| {
                let location = Location::Window {
                    database: path.clone(),
                    session_id,
                };
                TranscriptFile {
                    agent: agent.clone(),
                    location,
                    archival: None,
                    stamp,
                }
            }));
        }
        Ok(sources)
    }

    pub(super) fn files_of(&self, agent: &Arc<Agent>) -> Result<Vec<TranscriptFile>> {
        self.files_where(agent, |_| true)
    }

    pub(super) fn files_where(
        &self,
        agent: &Arc<Agent>,
        is_wanted: impl Fn(&FileName) -> bool + Sync,
    ) -> Result<Vec<TranscriptFile>> {
        let folder = match &agent.home {
            Home::Openclaw(folder) => folder.join("sessions"),
            Home::Ours(store) => {
                let source = |listing: LogListing| {
                    let archival = FileName::parse(&listing.name).filter(&is_wanted)?.archival;
                    let location = Location::ours(store, &listing.name);
                    Some(TranscriptFile {
                        agent: agent.clone(),
                        location,
                        archival,
                        stamp: listing.stamp,
                    })
                };
                let listings = match &agent.confinement {
                    None => store.list()?,
                    Some(confinement) => confinement
                        .names
                        .iter()
                        .filter_map(|name| store.find(name).transpose())
                        .collect::<Result<_>>()?,
                };
                return Ok(listings.into_iter().filter_map(source).collect());
            }
        };
        let entries = self.openclaws_entries(&folder);
        let source = |(name, entry): (String, fs::DirEntry)| {
            let archival = FileName::parse(&name).filter(&is_wanted)?.archival;
            let path = folder.join(name);
            let metadata = self.or_skip(path.display(), entry.metadata())?;
            let metadata = if metadata.is_symlink() {
                self.or_skip(path.display(), follow_inside(&folder, &path))?
            } else {
                metadata
            };
            metadata.is_file().then(|| TranscriptFile {
                agent: agent.clone(),
                location: Location::File(path),
                archival,
                stamp: Stamp::from(&metadata),
            })
        };
        Ok(entries
            .into_par_iter()
            .with_min_len(64)
            .with_max_len(128)
            .filter_map(source)
            .collect())
    }

    pub(super) fn database_of(&self, agent: &Agent) -> Option<Database> {
        let Home::Openclaw(folder) = &agent.home else {
            return None;
        };
        let path = Database::path_in(folder);
        self.or_skip(path.display(), Database::open(&path))?
    }

    /// The transcript at a path that a listing would give. No other is ever read.
    pub fn source_at(&self, path: &str, scope: &Scope) -> Result<TranscriptFile> {
        let given = Path::new(path);
        let file_name = given.file_name().and_then(|name| name.to_str());
        let name = file_name.and_then(FileName::parse);
        // Most paths are of a plain file, which needs no listing.
        for agent in self.agents(scope)? {
            let Some((file_name, name)) = file_name.zip(name) else {
                break;
            };
            let location = agent.location_of(file_name);
            // A symbolic link takes the slow way, since only a listing checks that it stays inside
            // the folder.
            if location.path() == path
                && agent.shows(file_name)
                && !given.is_symlink()
                && let Some(stamp) = location.stamp()
            {
                return Ok(TranscriptFile {
                    agent,
                    location,
                    archival: name.archival,
                    stamp,
                });
            }
        }
        let (sources, real) = (self.sources(scope)?, given.canonicalize().ok());
        let is_alias = |source: &&TranscriptFile| {
            let has_name = |real: &Path| {
                real.file_name().and_then(|name| name.to_str()) == source.location.file_name()
            };
            real.as_deref().is_some_and(has_name)
                && Path::new(&source.location.to_string()).canonicalize().ok() == real
        };
        let exact = sources
            .iter()
            .find(|source| source.location.to_string() == path);
        // A reset or a delete only adds to a transcript's name.
        let is_its_archive = |source: &&TranscriptFile| {
            source.archival.is_some()
                && source
                    .location
                    .path()
                    .strip_prefix(path)
                    .is_some_and(|rest| rest.starts_with('.'))
        };
        let archive = || {
            sources
                .iter()
                .find(is_its_archive)
                .filter(|_| name.is_some())
        };
        let source = exact
            .or_else(|| sources.iter().find(is_alias))
            .or_else(archive)
            .cloned();
        source.ok_or_else(|| {
            Error::not_found(format!(
                "{} is no transcript; use a path from list or search",
                quoted(path)
            ))
        })
    }
}

/// A link that leads out of the sessions folder is never followed.
fn follow_inside(folder: &Path, link: &Path) -> io::Result<fs::Metadata> {
    let target = link.canonicalize()?;
    if target.parent() != Some(&folder.canonicalize()?) {
        return Err(io::Error::other(
            "it is a link that leads out of the sessions folder",
        ));
    }
    target.metadata()
}

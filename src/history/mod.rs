//! Reads transcripts of both stores, for every face. All of it blocks.

mod archives;
mod contents;
mod family;
mod lineage;
mod linked;
mod message;
mod newest;
mod outlines;
mod overview;
mod page;
mod reading;
mod sessions;
mod source;
mod spoken;
mod turn_marks;
mod window;
mod work;

use std::{
    collections::HashSet,
    fmt::Display,
    fs::DirEntry,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use archives::{Archive, ArchiveContent};
pub use contents::Contents;
pub use linked::LinkedMessage;
pub use message::HistoryMessage;
pub use overview::Overview;
pub use page::{Boundary, History, HistoryPaging};
pub use reading::{PageEntry, ShownMessage, Start, Target, TranscriptPage};
pub use sessions::{SessionFilter, SessionRow, Sessions, TranscriptTraits};
pub use source::{Location, TranscriptFile};
pub use spoken::{Person, Spoken, with_plain_mentions};
pub use turn_marks::TurnMark;
pub use work::{BlockAddress, CallOutcome, StepAudience, ToolOutput, items_of_result};

use crate::{
    accounts::Accounts,
    config::Settings,
    core::{ThreadRef, is_plain_name, text::quoted},
    disk,
    error::{Error, Result},
    transcript::{SessionFile, Store, Stores},
};

/// Whose transcripts.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum StoreKind {
    /// Our own.
    Threadmend,
    /// OpenClaw's, which are only read.
    Openclaw,
}

/// Narrows a reading to one store, one agent, or both.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub store: Option<StoreKind>,
    pub agent: Option<String>,
    /// Only our own transcripts have one.
    pub account: Option<String>,
    /// For a reader who is not the operator.
    pub confinement: Option<Arc<Confinement>>,
}

/// All of our own store that a reader may see. They see no steps and no commands there.
#[derive(Debug)]
pub struct Confinement {
    agent: String,
    /// The names of its transcripts.
    names: HashSet<String>,
}

impl Scope {
    /// One agent in our own store.
    pub fn ours(agent: &str) -> Self {
        Self {
            store: Some(StoreKind::Threadmend),
            agent: Some(agent.to_owned()),
            ..Self::default()
        }
    }

    pub fn confined_to(self, agent: &str, files: &[Arc<SessionFile>]) -> Self {
        let names = files.iter().map(|file| file.name.clone()).collect();
        Self {
            confinement: Some(Arc::new(Confinement {
                agent: agent.to_owned(),
                names,
            })),
            ..self
        }
    }

    pub fn covers_account(&self, thread: Option<&ThreadRef>) -> bool {
        self.account
            .as_ref()
            .is_none_or(|account| thread.is_some_and(|thread| thread.account() == account))
    }
}

/// One agent in one store.
pub struct Agent {
    pub store: StoreKind,
    pub id: String,
    home: Home,
    confinement: Option<Arc<Confinement>>,
}

enum Home {
    Ours(Arc<Store>),
    /// The agent's folder.
    Openclaw(PathBuf),
}

impl Agent {
    pub fn hides_steps(&self) -> bool {
        self.confinement.is_some()
    }

    fn shows(&self, name: &str) -> bool {
        self.confinement
            .as_ref()
            .is_none_or(|confinement| confinement.names.contains(name))
    }

    fn location_of(&self, name: &str) -> Location {
        match &self.home {
            Home::Ours(store) => Location::ours(store, name),
            Home::Openclaw(folder) => Location::File(folder.join("sessions").join(name)),
        }
    }
}

pub struct Library {
    settings: Arc<Settings>,
    stores: Arc<Stores>,
    accounts: Arc<Accounts>,
    /// Takes what has been erased out of transcripts that a backup has brought back.
    catch_up_on_erasures: Box<dyn Fn() -> Result<()> + Send + Sync>,
    warned: Mutex<HashSet<String>>,
    outlines: outlines::Outlines,
    overviews: overview::Overviews,
}

impl Library {
    pub fn new(
        settings: Arc<Settings>,
        stores: Arc<Stores>,
        accounts: Arc<Accounts>,
        catch_up_on_erasures: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            catch_up_on_erasures: Box::new(catch_up_on_erasures),
            settings,
            stores,
            accounts,
            warned: Mutex::default(),
            outlines: outlines::Outlines::default(),
            overviews: overview::Overviews::default(),
        }
    }

    /// Our store first, and in it our own agent.
    pub fn agents(&self, scope: &Scope) -> Result<Vec<Arc<Agent>>> {
        if let Some(id) = scope.agent.as_deref().filter(|id| !is_plain_name(id)) {
            return Err(Error::invalid(format!(
                "{} is not an agent id; `threadmend agents` lists them",
                quoted(id)
            )));
        }
        // Every reading begins here.
        (self.catch_up_on_erasures)()?;
        let config = self.settings.get();
        let reads = |store| scope.store.is_none_or(|wanted| wanted == store);
        let mut agents = Vec::new();
        if reads(StoreKind::Threadmend) {
            let mut stores = self.stores.all()?;
            stores.retain(|store| {
                scope
                    .confinement
                    .as_ref()
                    .is_none_or(|confinement| confinement.agent == store.agent)
            });
            agents.extend(stores.into_iter().map(|store| Agent {
                confinement: scope.confinement.clone(),
                store: StoreKind::Threadmend,
                id: store.agent.clone(),
                home: Home::Ours(store),
            }));
        }
        if let Some(root) = &config.openclaw_dir
            && reads(StoreKind::Openclaw)
            && scope.account.is_none()
        {
            let mut folders = self.openclaws_entries(&root.join("agents"));
            folders.retain(|(id, entry)| is_plain_name(id) && entry.path().is_dir());
            agents.extend(folders.into_iter().map(|(id, entry)| Agent {
                store: StoreKind::Openclaw,
                id,
                home: Home::Openclaw(entry.path()),
                confinement: None,
            }));
        }
        agents.retain(|agent| {
            scope
                .agent
                .as_ref()
                .is_none_or(|wanted| *wanted == agent.id)
        });
        agents
            .sort_by_cached_key(|agent| (agent.store, agent.id != config.agent, agent.id.clone()));
        Ok(agents.into_iter().map(Arc::new).collect())
    }

    /// Another program's folder that cannot be listed must not hide our own transcripts.
    fn openclaws_entries(&self, folder: &Path) -> Vec<(String, DirEntry)> {
        self.or_skip(folder.display(), disk::entries(folder))
            .unwrap_or_default()
    }

    pub fn store_of(&self, agent: &str) -> Arc<Store> {
        self.stores.of(agent)
    }

    /// Warns of a file once, however often it is met.
    pub fn warn(&self, file: impl Display, trouble: impl Display) {
        let file = file.to_string();
        if self.warned.lock().insert(file.clone()) {
            tracing::warn!(path = ?file, "{trouble}");
        }
    }

    /// Our own transcripts are the truth, so one that cannot be read is an error. One of OpenClaw's
    /// is reported and passed over.
    fn unless_ours<T>(
        &self,
        store: StoreKind,
        subject: impl Display,
        result: Result<T>,
    ) -> Result<Option<T>> {
        match store {
            StoreKind::Threadmend => result.map(Some),
            StoreKind::Openclaw => Ok(self.or_skip(subject, result)),
        }
    }

    /// One bad file must never hide the others.
    fn or_skip<T>(&self, file: impl Display, result: Result<T, impl Display>) -> Option<T> {
        result
            .map_err(|why| self.warn(file, format_args!("skipped a file: {why}")))
            .ok()
    }
}

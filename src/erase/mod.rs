//! Takes things out of the store for good: one person's messages, old or deleted ones, and whole
//! sessions. All of it blocks.
//!
//! The mark comes first, and from then on no fetch stores what it names. Whatever a crash leaves
//! undone, a repeat or the daemon's next start finishes.

mod catch_up;
mod fate;
mod job;
mod local_copies;
mod marks;
mod scan;
mod sweep;
mod thread;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

use crate::{
    cache::Cache,
    clock,
    config::Settings,
    core::{
        MessageId, SessionKey, ThreadRef,
        erasure::{Erasures, Marks},
        time::{self, Millis},
    },
    error::Result,
    files::Files,
    media::Media,
    recall::Index,
    shelf::Shelf,
    transcript::{Body, Session, Store, Stores},
};
use fate::{Findings, LineJudge, Policy, Withdrawn};
use job::ErasureJob;
use marks::MarksFile;
use sweep::files_on;
use thread::{ThreadErasure, Totals};

pub struct Eraser {
    settings: Arc<Settings>,
    stores: Arc<Stores>,
    files: Arc<Files>,
    cache: Arc<Cache>,
    index: Index,
    media: Media,
    shelf: Arc<dyn Shelf>,
    marks: MarksFile,
    caught_up: catch_up::CaughtUp,
    running: tokio::sync::Semaphore,
}

pub struct PersonToErase {
    pub platform: &'static str,
    /// None for every account.
    pub account: Option<String>,
    pub id: String,
}

/// What an erasure has taken out, or in a dry run would.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Erasure {
    pub messages: usize,
    pub sessions: usize,
    /// Downloads. One that another message has too stays.
    pub files: usize,
    /// Where there may be copies that threadmend cannot erase.
    pub unreached: Vec<String>,
    /// The sessions that are gone, by id.
    #[serde(skip)]
    pub removed: Vec<String>,
    /// The time of the newest message that went with its author.
    #[serde(skip)]
    newest_by_erased: Option<Millis>,
}

/// Is told how many threads are done, and how many there are.
pub type ProgressReport<'a> = &'a dyn Fn(usize, usize);

impl Eraser {
    pub fn new(
        settings: Arc<Settings>,
        stores: Arc<Stores>,
        files: Arc<Files>,
        cache: Arc<Cache>,
    ) -> Self {
        let data_dir = &settings.get().data_dir;
        let shelf = stores.storage.shelf();
        Self {
            index: Index::new(data_dir),
            media: Media::new(data_dir),
            marks: MarksFile::new(shelf.clone()),
            shelf,
            settings,
            stores,
            files,
            cache,
            caught_up: catch_up::CaughtUp::default(),
            running: tokio::sync::Semaphore::new(job::MOST_AT_ONCE),
        }
    }

    fn age_limit(&self) -> Option<Millis> {
        self.settings
            .get()
            .retention
            .max_age
            .map(|age| clock::now() - time::millis(age))
    }

    /// What must not be stored. A writer asks while it holds its key's lock.
    pub fn erasures(&self) -> Result<Erasures> {
        Ok(Erasures::new(self.marks.load()?, self.age_limit()))
    }

    pub fn erase_person(
        &self,
        person: &PersonToErase,
        is_dry_run: bool,
        progress: ProgressReport,
    ) -> Result<Erasure> {
        let (mut marks, now) = (Marks::default(), clock::now());
        let mark = |marks: &mut Marks| {
            marks.add_person(person.platform, person.account.as_deref(), &person.id, now)
        };
        mark(&mut marks);
        let policy = Policy {
            erasures: Erasures::new(Arc::new(marks), None),
            withdrawn: Withdrawn::Stays,
            is_new: true,
        };
        let mut job = (!is_dry_run).then(|| ErasureJob::new(self));
        if let Some(job) = &mut job {
            self.marks.change(mark)?;
            job.torn_before = Millis::MAX;
        }
        let is_theirs = |thread: &ThreadRef| {
            thread.platform() == person.platform
                && person
                    .account
                    .as_ref()
                    .is_none_or(|account| account == thread.account())
        };
        let erasure = self.sweep(&policy, job, &self.threads(is_theirs)?, progress)?;
        if let Some(newest) = erasure.newest_by_erased.filter(|_| !is_dry_run) {
            let account = person.account.as_deref();
            self.marks.change(|marks| {
                marks.note_newest_of(person.platform, account, &person.id, newest.min(now))
            })?;
        }
        Ok(erasure)
    }

    /// Call it before messages up to this time are erased for their age.
    fn mark_expired_through(&self, time: Millis) -> Result<()> {
        if Erasures::new(self.marks.load()?, None).is_expired(time) {
            return Ok(());
        }
        self.marks
            .change(|marks| marks.expire_before(time.saturating_add(1)))
    }

    /// Applies `[retention]`, and each earlier erasure again, since a backup may have been
    /// restored.
    pub fn apply_retention(&self) -> Result<Erasure> {
        let policy = Policy {
            erasures: self.erasures()?,
            withdrawn: match self.settings.get().retention.erase_deleted {
                true => Withdrawn::Goes,
                false => Withdrawn::Stays,
            },
            is_new: false,
        };
        let mut job = ErasureJob::new(self);
        if !policy.erases_deleted()
            && !policy.erasures.has_people()
            && policy.erasures.expired_before().is_none()
        {
            return Ok(Erasure {
                files: job.finish()?,
                ..Erasure::default()
            });
        }
        job.torn_before = policy.erasures.expired_before().unwrap_or(Millis::MIN);
        self.sweep(&policy, Some(job), &self.threads(|_| true)?, &|_, _| {})
    }

    /// Erases messages that a fetch has just shown to be an erased person's.
    pub fn erase_messages(
        &self,
        store: &Store,
        thread: &ThreadRef,
        ids: Vec<MessageId>,
    ) -> Result<()> {
        let policy = Policy {
            erasures: Erasures::new(self.marks.load()?, None),
            withdrawn: Withdrawn::Stays,
            is_new: false,
        };
        let mut findings = Findings::default();
        findings.erased.extend(ids);
        let mut job = ErasureJob::new(self);
        ThreadErasure {
            store,
            policy: &policy,
            files: files_on(store, thread)?,
            findings,
        }
        .run(Some(&mut job), &mut Totals::default())?;
        job.finish().map(drop)
    }

    /// Those of the messages that any transcript of the thread knows to be erased.
    pub fn erased_among(
        &self,
        store: &Store,
        thread: &ThreadRef,
        mut ids: Vec<MessageId>,
    ) -> Result<Vec<MessageId>> {
        let mut erased = Vec::new();
        for file in files_on(store, thread)? {
            if store.any_line(&file.name, |line| scan::is_erased_line(line.bytes))? {
                let session = store.open_file(&file)?;
                erased.extend(ids.extract_if(.., |id| session.state().is_erased(id)));
            }
        }
        Ok(erased)
    }

    /// A copy of the transcript without deleted and erased text, for a recording. What was edited
    /// away stays unless `erase_deleted` is set, because a replay gives the model what it had then.
    pub fn clean_copy(&self, session: &Session) -> Result<Body> {
        let policy = Policy {
            erasures: self.erasures()?,
            withdrawn: match self.settings.get().retention.erase_deleted {
                true => Withdrawn::Goes,
                false => Withdrawn::GoesIfDeleted,
            },
            is_new: false,
        };
        let mut findings = Findings::default();
        findings.gather(session, &policy)?;
        let judge = LineJudge::new(&policy, &findings, session, false);
        session.copy(|line| judge.fate(line))
    }

    /// Removes the keys' families.
    pub fn purge(&self, keys: &[(Arc<Store>, SessionKey)]) -> Result<Erasure> {
        let mut job = ErasureJob::new(self);
        let purged = keys.iter().try_for_each(|(store, key)| {
            if !store.whole_family(key)?.is_empty() {
                job.begin()?;
            }
            store.write_now(key, |locked| {
                locked.end_claims()?;
                job.remove(store, locked, &store.whole_family(key)?)
            })
        });
        // A repeat of a purge that was cut short may find no transcript, and still have work to do.
        let files = job.finish();
        purged?;
        Ok(Erasure {
            sessions: job.keys.len(),
            files: files?,
            unreached: self.unreached(),
            removed: job.removed,
            ..Erasure::default()
        })
    }

    fn unreached(&self) -> Vec<String> {
        let openclaw = self
            .settings
            .get()
            .openclaw_dir
            .clone()
            .filter(|folder| folder.join("agents").exists());
        let openclaw = openclaw.map(|folder| {
            format!(
                "OpenClaw's store in {}, which threadmend only reads",
                folder.display()
            )
        });
        let always = [
            "backups and recordings",
            "user turns that the bot recorded and whose author no fetch has shown; one with a messageId goes at its next sync",
            "what other people and the bot repeated in their own messages, and forwards whose author the platform does not name",
            "the bot's own store and logs, and its model's provider",
        ];
        let config = self.settings.get();
        let own_folder = Some(config.data_dir.join("agents"))
            .filter(|folder| config.store.is_some() && folder.exists());
        let left_behind = own_folder.map(|folder| {
            format!("the transcripts in {}, from before `store` was set; delete them once they are imported", folder.display())
        });
        openclaw
            .into_iter()
            .chain(left_behind)
            .chain(self.stores.storage.lasting_copies().map(String::from))
            .chain(always.map(String::from))
            .collect()
    }
}

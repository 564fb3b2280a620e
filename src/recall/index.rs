//! The search cache: a folder of segments, which are written once and never changed.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    digest::family_hash,
    segment::{self, IndexJob, IndexedTranscript, Piece, Segment, SegmentTable},
    snapshot::Snapshot,
};
use crate::{
    clock,
    core::{SessionKey, time},
    disk,
    error::{Error, IoContext, Result},
    history::TranscriptFile,
};

/// Transcripts of about this size go into one segment.
const SEGMENT_BYTES: u64 = 32 << 20;
const SMALL_BYTES: u64 = 4 << 20;
const MOST_SMALL_SEGMENTS: usize = 8;
/// Longer than a tick of the file clock.
const SETTLE: Duration = Duration::from_millis(25);

pub struct Index {
    folder: PathBuf,
    /// The tables of the latest snapshot. Parsing them anew would be most of a search's time.
    tables: Mutex<HashMap<PathBuf, Arc<SegmentTable>>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Indexed {
    pub transcripts: usize,
    /// How many of them were new or had changed.
    pub updated: usize,
}

impl Index {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("cache/recall"),
            tables: Mutex::default(),
        }
    }

    fn lock_path(&self) -> PathBuf {
        self.folder.with_extension("lock")
    }

    /// A segment that cannot be read is as good as none.
    pub fn snapshot(&self) -> Snapshot {
        let files = disk::entries(&self.folder).unwrap_or_default();
        let known = self.tables.lock().clone();
        let open = |path: PathBuf| Segment::open(path.clone(), known.get(&path).cloned()).ok();
        let segments: Vec<Segment> = files
            .into_par_iter()
            .filter_map(|(_, entry)| open(entry.path()))
            .collect();
        *self.tables.lock() = segments
            .iter()
            .map(|segment| (segment.path.clone(), segment.table.clone()))
            .collect();
        Snapshot { segments }
    }

    pub fn is_updating(&self) -> bool {
        File::open(self.lock_path()).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// The sources are listed before the lock is taken, because a listing may first have to erase, which
    /// takes that lock too.
    pub fn update(&self, sources: &[TranscriptFile]) -> Result<Indexed> {
        let _lock = disk::lock(&self.lock_path())?;
        disk::create_folder(&self.folder)?;
        let snapshot = self.snapshot();
        let indexed = snapshot.locate(sources);
        let latest = snapshot.latest();
        let mut jobs = Vec::new();
        for (source, current) in sources.iter().zip(&indexed) {
            // A small transcript is written whole, so that it keeps no old segment alive.
            let older = || {
                latest
                    .get(&*source.location.path())
                    .filter(|_| source.stamp.len >= SMALL_BYTES)
            };
            let older = current
                .as_ref()
                .or_else(older)
                .map(|entry| entry.pieces().collect());
            jobs.push(IndexJob {
                source,
                older: older.unwrap_or_default(),
            });
        }
        let kept = worth_keeping(&snapshot, jobs.iter().flat_map(|job| &job.older));
        let is_kept = |piece: &Piece| kept.contains(&piece.number);

        let (mut groups, mut room) = (Vec::<Vec<IndexJob>>::new(), 0);
        for (mut job, current) in jobs.into_iter().zip(&indexed) {
            if current.is_some() && job.older.iter().all(is_kept) {
                continue;
            }
            job.older = job.older.into_iter().take_while(is_kept).collect();
            let len = job.source.stamp.len;
            match groups.last_mut().filter(|_| len <= room) {
                Some(group) => group.push(job),
                None => {
                    groups.push(vec![job]);
                    room = SEGMENT_BYTES;
                }
            }
            room = room.saturating_sub(len);
        }
        // A file that changed in this tick of its clock could change again and keep its stamp.
        if groups.iter().flatten().any(|job| {
            (clock::now() - job.source.stamp.changed / 1_000_000).abs() < time::millis(SETTLE)
        }) {
            std::thread::sleep(SETTLE);
        }
        let before = disk::entries(&self.folder)?;
        if !groups.is_empty() {
            // A pool of its own, so that a waiting bot's work does not queue behind this.
            let pool = rayon::ThreadPoolBuilder::new()
                .build()
                .map_err(Error::unexpected)?;
            let write = || {
                groups
                    .par_iter()
                    .try_for_each(|group| segment::write(&self.folder, group))
            };
            pool.install(write)
                .cannot("write the index in", &self.folder)?;
        }
        self.remove_all_but(
            before,
            &kept
                .iter()
                .map(|&number| &snapshot.segments[number])
                .collect::<Vec<_>>(),
        )?;
        Ok(Indexed {
            transcripts: sources.len(),
            updated: indexed.iter().filter(|entry| entry.is_none()).count(),
        })
    }

    /// Removes every segment that has held these keys' text, or with None all. It waits for an
    /// update that is under way, which may have read that text.
    pub fn purge(&self, keys: Option<&HashSet<SessionKey>>) -> Result<()> {
        let Some(keys) = keys else {
            let _lock = disk::lock(&self.lock_path())?;
            return self.remove_all_but(disk::entries(&self.folder)?, &[]);
        };
        let families: HashSet<u64> = keys.iter().map(|key| family_hash(key.as_str())).collect();
        self.purge_where(|_, family| families.contains(&family))
    }

    /// [`Self::purge`], for the transcripts that have been replaced or removed. `current` has the
    /// identities of the others.
    pub fn purge_replaced(&self, current: &HashSet<u64>) -> Result<()> {
        self.purge_where(|document, _| !current.contains(&document.stamp.inode))
    }

    /// `is_doomed` gets each of our own transcripts, with the hash of its key.
    fn purge_where(&self, is_doomed: impl Fn(&IndexedTranscript, u64) -> bool) -> Result<()> {
        let _lock = disk::lock(&self.lock_path())?;
        let snapshot = self.snapshot();
        // The eraser's `Index` never searches, so it should not keep the tables in memory.
        self.tables.lock().clear();
        let may_hold = |document: &IndexedTranscript| match document.summary.family {
            Some(place) => is_doomed(document, place.key_hash),
            // A transcript that failed halfway has no family, but may have left text.
            None => document.summary.warning.is_some(),
        };
        let is_clean = |segment: &&Segment| !segment.documents().iter().any(may_hold);
        let clean: Vec<&Segment> = snapshot.segments.iter().filter(is_clean).collect();
        self.remove_all_but(disk::entries(&self.folder)?, &clean)
    }

    fn remove_all_but(
        &self,
        files: Vec<(String, std::fs::DirEntry)>,
        kept: &[&Segment],
    ) -> Result<()> {
        let kept: HashSet<&PathBuf> = kept.iter().map(|segment| &segment.path).collect();
        self.tables.lock().retain(|path, _| kept.contains(path));
        files
            .iter()
            .map(|(name, _)| self.folder.join(name))
            .filter(|path| !kept.contains(path))
            .try_for_each(|path| disk::remove(&path))
    }
}

/// The segments that are mostly current, and not among too many small ones. The others' transcripts
/// are indexed again.
fn worth_keeping<'a>(
    snapshot: &Snapshot,
    in_use: impl Iterator<Item = &'a Piece<'a>>,
) -> HashSet<usize> {
    let mut live = vec![0; snapshot.segments.len()];
    let mut total = live.clone();
    in_use.for_each(|piece| live[piece.number] += piece.bytes());
    snapshot
        .pieces()
        .for_each(|piece| total[piece.number] += piece.bytes());
    let mut kept: HashSet<usize> = (0..live.len())
        .filter(|&number| live[number] * 5 > total[number] * 4)
        .collect();
    if kept
        .iter()
        .filter(|&&number| live[number] < SMALL_BYTES)
        .count()
        > MOST_SMALL_SEGMENTS
    {
        kept.retain(|&number| live[number] >= SMALL_BYTES);
    }
    kept
}

//! The real code against a plain model, with everything going wrong at once: replicas of a bot, an
//! operator and the daemon's scheduler all work on one session, while people post and edit,
//! requests and reads of files fail, and the process is killed. Time is paused, and the platform is
//! in memory.
//!
//! `SIMULATION_SEEDS=20000` runs more seeds, and `SIMULATION_FIRST_SEED` starts at a given one.

mod actors;
mod agent;
mod checks;
mod copies;
mod disk_faults;
mod model;
mod outages;
mod summaries;

use std::{
    fs,
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rayon::prelude::*;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::{
    api::Threadmend,
    config::{Config, Env},
    core::{SessionKey, batch::Format},
    disk::faults,
    platforms::fake::{self, Chat, FakeSource},
};
use model::Model;

const LIVES: usize = 3;
const PEOPLE: [&str; 2] = ["ines", "kofi"];
const SETTINGS: &str = "data_dir = 'data'\nopenclaw_dir = ''\n\
    [sync]\npoll_interval = '3s'\naudit_interval = '10s'\nwindow = 5\ncatch_up = 8";

/// What stays the same through one seed's run.
#[derive(Clone, Copy, Debug)]
struct Scenario {
    path: &'static str,
    format: Option<Format>,
    own_posts: bool,
    claims: bool,
    /// Every read is one page, so none is ever resumed.
    has_large_pages: bool,
}

struct World {
    scenario: Scenario,
    chat: Arc<Mutex<Chat>>,
    model: Mutex<Model>,
    rng: Mutex<fastrand::Rng>,
    folder: TempDir,
    /// How much time the earlier lives took.
    elapsed: Duration,
    /// The model as it stood when the backup was made.
    backup: Option<Model>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scenario = Scenario {
            path: if rng.u8(..3) == 0 {
                fake::CHANNEL
            } else {
                fake::THREAD
            },
            format: rng.bool().then_some(Format::Anthropic),
            own_posts: rng.u8(..3) == 0,
            claims: rng.bool(),
            has_large_pages: rng.bool(),
        };
        let mut chat = Chat::new(seed);
        chat.is_a_channel = scenario.path == fake::CHANNEL;
        chat.page_size = if scenario.has_large_pages {
            1000
        } else {
            rng.usize(1..5)
        };
        chat.post(
            [PEOPLE[0], fake::OUR_ID, fake::OTHER_BOT][rng.usize(..3)],
            None,
        );
        // In memory where there is such a folder, since syncing to a disk would be most of the
        // time.
        let folder = tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap();
        Self {
            scenario,
            chat: Arc::new(Mutex::new(chat)),
            model: Mutex::default(),
            rng: Mutex::new(rng),
            folder,
            elapsed: Duration::ZERO,
            backup: None,
        }
    }

    fn thread(&self) -> String {
        format!("fake:{}", self.scenario.path)
    }

    fn key(&self) -> SessionKey {
        self.thread().parse().unwrap()
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn below(&self, limit: usize) -> usize {
        self.rng.lock().usize(..limit)
    }

    fn open(&self) -> Threadmend {
        let config = Config::parse(SETTINGS, self.folder.path(), Env::default()).unwrap();
        let threadmend = Threadmend::new(config);
        threadmend.parts.accounts.add_for_tests(|transport| {
            Arc::new(FakeSource {
                transport,
                chat: self.chat.clone(),
            })
        });
        threadmend
    }

    /// Runs one process. When `work` ends, all else is cut off where it stands.
    fn live(&mut self, is_daemon: bool, work: impl AsyncFnOnce(&Self, &Threadmend)) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let threadmend = runtime.block_on(async {
            let began = tokio::time::Instant::now();
            tokio::time::advance(self.elapsed).await;
            let (threadmend, mut tasks) = (self.open(), JoinSet::new());
            if is_daemon {
                tasks.spawn(
                    threadmend
                        .followers
                        .follow(&threadmend.parts.accounts.named("fake", "default").unwrap()),
                );
            }
            work(self, &threadmend).await;
            self.elapsed = began.elapsed() + Duration::from_secs(1);
            threadmend
        });
        drop(runtime);
        faults::disarm(self.folder.path());
        threadmend.parts.cache.close();
    }

    /// What an operator might do to the data folder while nothing runs.
    fn disturb_disk(&mut self) {
        let [cache, old_cache, agents, backup] =
            ["data/cache", "old-cache", "data/agents", "backup"].map(|path| self.path(path));
        match self.below(7) {
            0 => _ = fs::remove_dir_all(cache),
            1 | 2 if old_cache.exists() => mirror(&old_cache, &cache),
            1 | 2 => return mirror(&cache, &old_cache),
            3 | 4 => match self.backup.take() {
                Some(model) => {
                    mirror(&backup, &agents);
                    self.model.get_mut().restore(model);
                }
                None => {
                    mirror(&agents, &backup);
                    self.backup = Some(self.model.lock().clone());
                    return;
                }
            },
            _ => return,
        }
        self.model.lock().forget_what_the_cache_knew();
    }

    /// Prints the scenario, the messages and the transcripts.
    fn print(&self, seed: u64) {
        let mut lines = vec![format!("seed {seed}, {:?}", self.scenario)];
        lines.extend(
            self.chat
                .lock()
                .messages
                .iter()
                .map(|message| format!("{message:?}")),
        );
        let transcripts = files_under(&self.path("data/agents/main/sessions"));
        lines.extend(transcripts.iter().flat_map(fs::read_to_string));
        eprintln!("{}", lines.join("\n"));
    }

    fn run(&mut self) {
        for _ in 0..LIVES {
            let (is_daemon, time) = (
                self.below(4) > 0,
                Duration::from_millis(self.below(15_000) as u64),
            );
            self.live(is_daemon, async |world, threadmend| {
                tokio::time::timeout(time, world.act(threadmend)).await.ok();
            });
            self.check_files();
            self.disturb_disk();
        }
        self.live(false, Self::settle);
        self.check_files();
        self.check_turns();
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// Makes `to` a copy of `from`.
fn mirror(from: &Path, to: &Path) {
    fs::remove_dir_all(to).ok();
    for file in files_under(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

#[test]
fn the_invariants_hold_under_every_fault() {
    simulate_seeds(World::run);
}

#[test]
fn events_stand_in_and_no_mention_is_lost_through_outages() {
    simulate_seeds(World::run_outages);
}

fn simulate_seeds(run: fn(&mut World)) {
    let number =
        |variable, default| std::env::var(variable).map_or(default, |text| text.parse().unwrap());
    let first = number("SIMULATION_FIRST_SEED", 0);
    // The product uses rayon's own pool, so the seeds must not fill that.
    // All actors of a life are one future, which an unoptimised build keeps on the stack.
    let pool = rayon::ThreadPoolBuilder::new()
        .stack_size(64 << 20)
        .build()
        .unwrap();
    let fails = |&seed: &u64| {
        let mut world = World::new(seed);
        let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| run(&mut world)));
        outcome.inspect_err(|_| world.print(seed)).is_err()
    };
    let seeds = first..first + number("SIMULATION_SEEDS", 200);
    let failed: Vec<u64> = pool.install(|| seeds.into_par_iter().filter(fails).collect());
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

//! A scratch store in front of a replay server, and a small notation for threads.

mod chat;
mod daemon;
mod database;
mod homeserver;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use threadmend::{Error, ReplayServer, Threadmend};

pub use chat::{Chat, Platform, Who};
pub use daemon::{Daemon, READ_TOKEN, WRITE_TOKEN};

pub use database::Database;
pub use homeserver::{Habits, Homeserver, Summaries};

pub const PLATFORMS: [Platform; 3] = [Platform::Slack, Platform::Discord, Platform::Matrix];
pub const PLATFORM_TOKEN: &str = "platform-secret-for-tests";

pub struct Rig {
    pub server: Arc<ReplayServer>,
    pub home: TempDir,
    /// None if the store is the data folder.
    pub database: Option<Database>,
    pub threadmend: Threadmend,
}

/// Lines to add to the config file, by table.
#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    pub sync: &'a str,
    pub retention: &'a str,
    pub admission: &'a str,
    pub files: &'a str,
    pub slack: &'a str,
    pub discord: &'a str,
    pub matrix: &'a str,
}

fn env() -> [(String, String); 5] {
    [
        ("SLACK_BOT_TOKEN", PLATFORM_TOKEN),
        ("DISCORD_BOT_TOKEN", PLATFORM_TOKEN),
        ("MATRIX_ACCESS_TOKEN", PLATFORM_TOKEN),
        ("THREADMEND_TOKEN", WRITE_TOKEN),
        ("THREADMEND_READ_TOKEN", READ_TOKEN),
    ]
    .map(|(name, value)| (name.into(), value.into()))
}

fn open(
    home: &Path,
    database: Option<&Database>,
    url: &str,
    Settings {
        sync,
        retention,
        admission,
        files,
        slack,
        discord,
        matrix,
    }: Settings,
) -> Threadmend {
    let account = format!("base_url = '{url}'\nrequests_per_minute = 60000000");
    let store = database
        .map(|database| format!("store = '{}'", database.url))
        .unwrap_or_default();
    let config = format!(
        "{store}\ndata_dir = 'data'\nopenclaw_dir = 'openclaw'\n[server]\nlisten = '127.0.0.1:0'\n[sync]\nretry_backoff = '1ms'\n{sync}\n\
         [retention]\n{retention}\n[admission]\n{admission}\n[files]\n{files}\n[[slack]]\n{account}\n{slack}\n[[discord]]\n{account}\n{discord}\n\
         [[matrix]]\n{account}\n{matrix}\n"
    );
    fs::write(home.join("config.toml"), config).unwrap();
    Threadmend::open(Some(&home.join("config.toml")), env()).unwrap()
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(Settings::default()).await
    }

    /// Its store is on PostgreSQL if `THREADMEND_TEST_STORE` is set.
    pub async fn with(settings: Settings<'_>) -> Self {
        Self::with_store(Database::create(), settings).await
    }

    /// For a test that handles the store's files.
    pub async fn on_folder() -> Self {
        Self::on_folder_with(Settings::default()).await
    }

    pub async fn on_folder_with(settings: Settings<'_>) -> Self {
        Self::with_store(None, settings).await
    }

    async fn with_store(database: Option<Database>, settings: Settings<'_>) -> Self {
        // In memory where there is such a folder, since syncing to a disk would be most of the
        // time.
        let home = tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap();
        let server = Arc::new(ReplayServer::start(0).await.unwrap());
        Self {
            threadmend: open(home.path(), database.as_ref(), &server.url(), settings),
            database,
            server,
            home,
        }
    }

    pub async fn configure(&mut self, settings: Settings<'_>) {
        std::mem::replace(
            &mut self.threadmend,
            open(
                self.home.path(),
                self.database.as_ref(),
                &self.server.url(),
                settings,
            ),
        )
        .close()
        .await;
    }

    /// Forgets all that is in memory. Until the next call, the data folder may be changed at will.
    pub async fn restart(&mut self) {
        let fresh = Threadmend::open(Some(&self.path("config.toml")), env()).unwrap();
        std::mem::replace(&mut self.threadmend, fresh).close().await;
    }

    pub async fn drop_cache(&mut self) {
        self.restart().await;
        fs::remove_dir_all(self.path("data/cache")).ok();
    }

    pub async fn set_cursor(&mut self, cursor: &str) {
        use sqlx::Connection;
        self.restart().await;
        let url = format!("sqlite:{}", self.path("data/cache/threadmend.db").display());
        let mut cache = sqlx::SqliteConnection::connect(&url).await.unwrap();
        let update = sqlx::query("UPDATE watermarks SET cursor = ?").bind(cursor);
        assert!(
            update.execute(&mut cache).await.unwrap().rows_affected() > 0,
            "there is no watermark"
        );
        cache.close().await.unwrap();
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.home.path().join(relative)
    }

    pub fn transcript(&self, result: &Value) -> PathBuf {
        self.path(&format!(
            "data/agents/main/sessions/{}.jsonl",
            result["sessionId"].as_str().unwrap()
        ))
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn start(&self, platform: Platform, who: Who, text: &str) -> Chat {
        Chat::new(self.server.clone(), platform, who, text)
    }

    pub fn channel(&self, platform: Platform) -> Chat {
        Chat::of_channel(self.server.clone(), platform)
    }

    /// Begins a turn and commits its batch.
    pub async fn take_turn(&self, chat: &Chat, params: Value) -> Value {
        let batch = self.on(chat, "turn.begin", params).await;
        self.on(
            chat,
            "turn.commit",
            json!({ "sessionKey": batch["sessionKey"], "batchId": batch["batchId"] }),
        )
        .await;
        batch
    }

    pub async fn attempt(&self, method: &str, params: Value) -> Result<Value, Error> {
        self.threadmend.call(method, params).await
    }

    pub async fn call(&self, method: &str, params: Value) -> Value {
        self.attempt(method, params)
            .await
            .unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    /// Calls a method with the chat as `thread`.
    pub async fn on(&self, chat: &Chat, method: &str, mut params: Value) -> Value {
        params["thread"] = chat.name().into();
        self.call(method, params).await
    }

    pub async fn sync(&self, chat: &Chat) -> Value {
        complete(self.on(chat, "threads.sync", json!({})).await)
    }

    pub async fn sync_full(&self, chat: &Chat) -> Value {
        complete(self.on(chat, "threads.sync", json!({ "full": true })).await)
    }

    /// None if there is no such session.
    pub async fn history(&self, chat: &Chat) -> Vec<Value> {
        match self
            .attempt(
                "chat.history",
                json!({ "sessionKey": chat.name(), "limit": 1000 }),
            )
            .await
        {
            Err(error) if error.code() == threadmend::ErrorCode::NotFound => Vec::new(),
            result => result.unwrap()["messages"].as_array().unwrap().clone(),
        }
    }

    pub async fn said(&self, chat: &Chat) -> Vec<String> {
        self.history(chat).await.iter().map(text_of).collect()
    }

    /// How many requests since the last count had a path that ends like this.
    pub fn requests(&self, path_end: &str) -> usize {
        self.server
            .take_requests()
            .iter()
            .filter(|path| path.ends_with(path_end))
            .count()
    }

    pub fn command(&self, args: &[&str]) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_threadmend"));
        command
            .args(args)
            .env_clear()
            .envs(env())
            .env("TZ", "UTC")
            .env("HOME", self.home.path())
            .env("THREADMEND_CONFIG", self.path("config.toml"));
        command
            .current_dir(self.home.path())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// Runs the program, and gives its exit status, standard output and standard error.
    pub async fn run(&self, args: &[&str]) -> (i32, String, String) {
        let output = self.command(args).output().await.unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    /// The content of a download, by the `path` of its attachment.
    pub async fn stored(&self, path: &Value) -> Vec<u8> {
        let path = path.as_str().unwrap();
        if self.database.is_none() {
            return fs::read(self.path("data").join(path)).unwrap();
        }
        self.daemon()
            .await
            .get(&format!("/{path}"))
            .await
            .bytes()
            .await
            .unwrap()
            .into()
    }

    /// The files in the data folder or the database that hold this text.
    pub fn files_with(&self, text: &str) -> Vec<PathBuf> {
        let holds = |path: &PathBuf| {
            memchr::memmem::find(&fs::read(path).unwrap(), text.as_bytes()).is_some()
        };
        files_under(&self.path("data"))
            .into_iter()
            .filter(holds)
            .chain(
                self.database
                    .iter()
                    .flat_map(|database| database.files_with(text))
                    .map(PathBuf::from),
            )
            .collect()
    }
}

fn complete(result: Value) -> Value {
    assert_eq!(result["status"], "complete", "{result}");
    result
}

pub fn text_of(message: &Value) -> String {
    message["content"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|block| block["text"].as_str())
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn texts(result: &Value) -> Vec<String> {
    result["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(text_of)
        .collect()
}

/// One field of each item of a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| {
            item.pointer(&format!("/{field}"))
                .cloned()
                .unwrap_or_default()
        })
        .collect()
}

pub fn fixture(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(relative)
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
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

/// Makes `to` a copy of `from`, or removes it if there is no `from`.
pub fn mirror(from: &Path, to: &Path) {
    fs::remove_dir_all(to).ok();
    for file in files_under(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

/// Waits for another process, whose clock cannot be paused.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait)
        .await
        .unwrap_or_else(|_| panic!("it never came true that {what}"));
}

/// A count that an environment variable may raise for a long run.
pub fn how_many(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |count| count.parse().unwrap())
}

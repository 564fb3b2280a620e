//! The methods. The Rust API, HTTP, `call`, MCP and OpenAPI all come from here.

pub mod accounts;
pub(crate) mod doctor;
pub mod erasure;
mod openapi;
mod params;
mod peers;
pub mod reading;
pub mod sessions;
mod table;
pub mod threads;
pub(crate) mod transfer;
mod turns;

use std::{path::Path, sync::Arc};

use serde_json::Value;
use tracing::Instrument;

pub use openapi::openapi;
pub use params::{MAX_PARAMS_BYTES, Params, too_large};
pub use peers::{Refused, is_misdirected};
pub use table::{Access, Method, MethodResult};

use crate::{
    accounts::Accounts,
    blocking::blocking,
    cache::Cache,
    config::{Config, Env, Settings},
    erase::Eraser,
    error::{Error, Result},
    files::Files,
    follow::Followers,
    history::{History, Library},
    http::SharedByAccounts,
    metrics::Metrics,
    postgres::PostgresStore,
    recall::Recall,
    sync::{Parts, Synced, Syncer},
    transcript::{DataFolder, Storage, Stores},
    turn::{
        BeginParams, Begun, CommitParams, Committed, RecordParams, RefreshParams, Refreshed, Turns,
    },
};
use reading::HistoryParams;
use threads::SyncParams;

/// A data folder with its settings, on which methods are called. Clones share everything.
///
/// Any number of these, in any number of processes, may use one data folder, with or without a
/// daemon. The methods must run on tokio.
#[derive(Clone)]
pub struct Threadmend {
    pub(crate) parts: Parts,
    pub(crate) syncer: Arc<Syncer>,
    pub(crate) turns: Arc<Turns>,
    stores: Arc<Stores>,
    pub(crate) library: Arc<Library>,
    pub(crate) recall: Arc<Recall>,
    pub(crate) followers: Arc<Followers>,
    readership: reading::Readership,
    /// Another daemon has passed the call on.
    is_for_peer: bool,
}

impl Threadmend {
    /// Reads the config file, or the default one. `env` holds the tokens, and is usually
    /// `std::env::vars()`.
    pub fn open(
        config_file: Option<&Path>,
        env: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, Error> {
        Config::load(config_file, Env::new(env)).map(Self::new)
    }

    pub(crate) fn new(config: Config) -> Self {
        let cache = Arc::new(Cache::new(&config.data_dir));
        let storage: Arc<dyn Storage> = match &config.store {
            Some(url) => Arc::new(PostgresStore::new(url, &config.data_dir)),
            None => Arc::new(DataFolder::new(&config.data_dir)),
        };
        let stores = Arc::new(Stores::new(storage.clone()));
        let files = Arc::new(Files::new(storage.shelf(), &config.data_dir));
        let metrics = Arc::new(Metrics::new());
        let settings = Arc::new(Settings::new(config));
        let parts = Parts {
            accounts: Arc::new(Accounts::new(
                settings.clone(),
                SharedByAccounts::new(cache.clone(), metrics.clone()),
                &*storage,
            )),
            eraser: Arc::new(Eraser::new(
                settings.clone(),
                stores.clone(),
                files.clone(),
                cache.clone(),
            )),
            store: stores.of(&settings.get().agent),
            storage,
            settings,
            files,
            cache,
            metrics,
        };
        let syncer = Arc::new(Syncer::new(parts.clone()));
        let eraser = parts.eraser.clone();
        let library = Arc::new(Library::new(
            parts.settings.clone(),
            stores.clone(),
            parts.accounts.clone(),
            move || eraser.catch_up(),
        ));
        Self {
            turns: Arc::new(Turns::new(parts.clone(), syncer.clone())),
            followers: Arc::new(Followers::new(parts.clone(), syncer.clone())),
            recall: Arc::new(Recall::new(&parts.settings.get(), library.clone())),
            readership: reading::Readership::Operator,
            is_for_peer: false,
            stores,
            library,
            syncer,
            parts,
        }
    }

    /// `turn.begin`: syncs a thread, and gives what the bot has not seen.
    pub async fn begin(&self, params: BeginParams) -> Result<Begun, Error> {
        self.traced("turn.begin", self.begin_turn(params)).await
    }

    /// `turn.commit`: records turns and acknowledges a batch.
    pub async fn commit(&self, params: CommitParams) -> Result<Committed, Error> {
        self.traced("turn.commit", self.commit_turn(params)).await
    }

    /// `turn.record`: stores the steps of a turn that is still running.
    pub async fn record(&self, params: RecordParams) -> Result<Committed, Error> {
        self.traced("turn.record", self.record_turn(params)).await
    }

    /// `turn.refresh`: tells a running turn what has happened since its batch.
    pub async fn refresh(&self, params: RefreshParams) -> Result<Refreshed, Error> {
        self.traced("turn.refresh", self.refresh_turn(params)).await
    }

    /// `threads.sync`: fetches a thread, and merges what is new into its session.
    pub async fn sync(&self, params: SyncParams) -> Result<Synced, Error> {
        self.traced("threads.sync", self.sync_thread(params)).await
    }

    /// `chat.history`: a session's newest messages.
    pub async fn history(&self, params: HistoryParams) -> Result<History, Error> {
        self.traced("chat.history", self.read_history(params)).await
    }

    /// Calls any method, with the same JSON as over HTTP.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, Error> {
        let method = Method::named(method)?;
        self.call_method(method, blocking(move || Ok(Params::of(&params))).await?)
            .await
    }

    pub(crate) async fn call_method(&self, method: &Method, params: Params) -> Result<Value> {
        let result = method.call(self, params).await?;
        blocking(move || result.to_value()).await
    }

    /// Closes the cache. Nothing is lost without it, but the cache's folder may be moved or deleted
    /// only afterwards.
    pub async fn close(self) {
        let close = |this: &Self| {
            this.parts.cache.close();
            Ok(())
        };
        self.blocking(close).await.ok();
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.parts.settings.get()
    }

    /// Takes in changed token files, and what other processes have written, such as their accounts.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        self.blocking(|this| {
            this.parts.storage.catch_up()?;
            this.parts.accounts.refresh()
        })
        .await
    }

    /// Reads the config file again. If it is wrong, nothing changes.
    pub(crate) async fn reload(&self) -> Result<()> {
        self.blocking(|this| {
            let before = this.config();
            this.parts.settings.reload()?;
            if before.admission != this.config().admission {
                this.syncer.forget_states();
            }
            this.parts.accounts.refresh()
        })
        .await
    }

    /// Runs a call in its own span, and counts its error.
    async fn traced<T>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let call = async {
            self.catch_up().await?;
            call.await
        };
        let result = call.instrument(tracing::info_span!("call", method)).await;
        result.inspect_err(|error| self.parts.metrics.count_call_error(method, error.code()))
    }

    /// Runs `work` off the async runtime.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || work(&this)).await
    }
}

/// Checks a `limit` parameter.
fn limit(given: Option<usize>, default: usize, most: usize) -> Result<usize> {
    match given.unwrap_or(default) {
        limit if (1..=most).contains(&limit) => Ok(limit),
        _ => Err(Error::invalid(format!("limit must be from 1 to {most}"))),
    }
}

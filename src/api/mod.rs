//! The method table. HTTP, `call`, MCP and OpenAPI all come from it.

mod doctor;
mod openapi;
pub mod reading;
pub mod sessions;
pub mod threads;

use std::{path::Path, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use schemars::{Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use openapi::openapi;

use crate::{
    backfill::Backfill,
    config::{Config, Env},
    error::{Error, ErrorCode, Result, blocking},
    follow::Followers,
    history::Library,
    model::text::{quoted, shortened},
    recall::Recall,
    transcript::Store,
    turn,
};

pub const MAX_PARAMS_BYTES: usize = 32 << 20;

/// A data folder with its settings, on which methods are called. Clones share everything.
///
/// Any number of these, in any number of processes, may use one data folder, with or without a daemon.
#[derive(Clone)]
pub struct Threadmend {
    pub(crate) backfill: Arc<Backfill>,
    pub(crate) library: Arc<Library>,
    pub(crate) recall: Arc<Recall>,
    pub(crate) followers: Arc<Followers>,
}

impl Threadmend {
    /// Reads the config file, or the default one. `env` holds the tokens, and is usually `std::env::vars()`.
    pub fn open(
        config_file: Option<&Path>,
        env: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, Error> {
        Config::load(config_file, Env::new(env)).map(Self::new)
    }

    pub(crate) fn new(config: Config) -> Self {
        let config = Arc::new(config);
        let store = Arc::new(Store::new(&config.data_dir, &config.agent));
        let library = Arc::new(Library::new(config.clone(), store.clone()));
        let recall = Arc::new(Recall::new(&config, library.clone()));
        let backfill = Arc::new(Backfill::new(config, store));
        Self {
            followers: Arc::new(Followers::new(&backfill)),
            backfill,
            library,
            recall,
        }
    }

    /// Calls a method such as `turn.begin`, with the same JSON as over HTTP. It must run on tokio.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, Error> {
        Method::named(method)?.call(self, params).await
    }

    /// Closes the cache. Nothing is lost without it, but the cache's folder may be moved or deleted only afterwards.
    pub async fn close(self) {
        self.backfill.cache.close().await;
    }

    pub(crate) fn config(&self) -> &Config {
        &self.backfill.config
    }

    /// Runs a reading off the async runtime.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || read(&this)).await
    }

    async fn begin(&self, params: turn::BeginParams) -> Result<turn::Begun> {
        turn::begin(&self.backfill, &self.library, params).await
    }

    async fn commit(&self, params: turn::CommitParams) -> Result<turn::Committed> {
        turn::commit(&self.backfill, params).await
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

pub struct Method {
    pub name: &'static str,
    pub access: Access,
    pub summary: &'static str,
    run: for<'a> fn(&'a Threadmend, Value) -> BoxFuture<'a, Result<Value>>,
    /// Those of its parameters and of its result.
    pub schemas: fn(&mut SchemaGenerator) -> [Schema; 2],
}

macro_rules! methods {
    ($($name:literal, $access:ident, $handler:ident, $summary:literal;)*) => {
        pub const METHODS: &[Method] = &[$(Method {
            name: $name,
            access: Access::$access,
            summary: $summary,
            run: |this, params| {
                async move { serde_json::to_value(this.$handler(typed(params)?).await?).map_err(Error::internal) }.boxed()
            },
            schemas: |generator| schemas_of(Threadmend::$handler, generator),
        }),*];
    };
}

methods! {
    "threads.sync", Write, sync, "Fetches a thread and merges what is new into its session";
    "threads.explain", Read, explain, "Gives the verdict on each message of a thread, and stores nothing";
    "threads.list", Read, threads, "Lists the sessions' threads, those in trouble first";
    "threads.missed", Read, missed, "Lists people's mentions of the bot that no commit has acknowledged";
    "events.push", Write, push, "Takes a platform event as a hint to fetch its thread";
    "turn.begin", Write, begin, "Syncs a thread and gives what the bot has not seen";
    "turn.commit", Write, commit, "Records turns and acknowledges a batch";
    "chat.history", Read, history, "Gives a session's newest messages, and with includeFamily those from before its resets";
    "sessions.list", Read, sessions, "Lists the sessions of both stores, with their archives";
    "sessions.archived.list", Read, archives, "Lists archived transcripts, newest first";
    "sessions.archived.read", Read, archive, "Reads an archived transcript";
    "sessions.reset", Write, reset, "Archives a session's transcript and starts a new one under its key";
    "sessions.delete", Write, delete, "Archives a session's transcript as deleted";
    "sessions.purge", Write, purge, "Erases a session's transcripts, files and traces";
    "recall.agents", Read, agents, "Lists the agents of both stores";
    "recall.list", Read, list, "Lists transcripts and archives by their last message";
    "recall.search", Read, search, "Finds a phrase in the messages of all transcripts and archives";
    "recall.show", Read, show, "Gives the messages around a line of a transcript";
}

fn schemas_of<
    'a,
    P: schemars::JsonSchema,
    R: schemars::JsonSchema,
    F: Future<Output = Result<R>>,
>(
    _handler: impl Fn(&'a Threadmend, P) -> F,
    generator: &mut SchemaGenerator,
) -> [Schema; 2] {
    [
        generator.subschema_for::<P>(),
        generator.subschema_for::<R>(),
    ]
}

impl Method {
    pub fn named(name: &str) -> Result<&'static Self> {
        METHODS
            .iter()
            .find(|method| method.name == name)
            .ok_or_else(|| {
                let names: Vec<&str> = METHODS.iter().map(|method| method.name).collect();
                Error::new(
                    ErrorCode::UnknownMethod,
                    format!(
                        "there is no method {}; use one of {}",
                        quoted(name),
                        names.join(", ")
                    ),
                )
            })
    }

    pub async fn call(&self, threadmend: &Threadmend, params: Value) -> Result<Value> {
        (self.run)(threadmend, params).await
    }
}

pub fn too_large(limit: usize) -> Error {
    Error::new(
        ErrorCode::TooLarge,
        format!(
            "the body is larger than {} MiB; send less in one call",
            limit >> 20
        ),
    )
}

/// No parameters at all are an empty object.
pub fn parse_params(bytes: &[u8]) -> Result<Value> {
    match crate::model::text::without_bom(bytes).trim_ascii() {
        _ if bytes.len() > MAX_PARAMS_BYTES => Err(too_large(MAX_PARAMS_BYTES)),
        b"" => Ok(serde_json::json!({})),
        json => serde_json::from_slice(json)
            .or_else(|error| {
                serde_json::from_str(&crate::model::json::mend_escapes(
                    str::from_utf8(json).map_err(|_| error)?,
                ))
            })
            .map_err(|error| Error::invalid(format!("the parameters are not JSON: {error}"))),
    }
}

fn typed<P: DeserializeOwned>(params: Value) -> Result<P> {
    if !params.is_object() {
        return Err(Error::invalid("the parameters must be one JSON object"));
    }
    serde_path_to_error::deserialize(params)
        .map_err(|error| Error::invalid(shortened(&error.to_string(), 600)))
}

/// Checks a `limit` parameter.
fn limit(given: Option<usize>, default: usize, most: usize) -> Result<usize> {
    Some(given.unwrap_or(default))
        .filter(|limit| (1..=most).contains(limit))
        .ok_or_else(|| Error::invalid(format!("limit must be from 1 to {most}")))
}

//! The table of methods, and their parameters and results as JSON.

use std::io::{self, BufWriter, Write};

use futures::{FutureExt, future::BoxFuture};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::Value;

use super::{Params, Threadmend};
use crate::{
    blocking::blocking,
    core::text::quoted,
    error::{Error, ErrorCode, Result},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

type MethodFuture<'a> = BoxFuture<'a, Result<Box<dyn MethodResult>>>;

pub struct Method {
    pub name: &'static str,
    pub access: Access,
    pub summary: &'static str,
    run: fn(&Threadmend, Params) -> MethodFuture<'_>,
    pub schemas: fn(&mut SchemaGenerator) -> Schemas,
}

pub struct Schemas {
    pub params: Schema,
    pub result: Schema,
}

/// Any method's result. It may be large, so it is turned into JSON off the async runtime.
pub trait MethodResult: Send {
    fn to_value(&self) -> Result<Value>;
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()>;
}

impl<T: Serialize + Send> MethodResult for T {
    fn to_value(&self) -> Result<Value> {
        serde_json::to_value(self).map_err(Error::unexpected)
    }

    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        serde_json::to_writer(&mut out, self)?;
        out.flush()
    }
}

macro_rules! methods {
    ($($name:literal, $access:ident, $handler:ident, $summary:literal;)*) => {
        pub const METHODS: &[Method] = &[$(Method {
            name: $name,
            access: Access::$access,
            summary: $summary,
            run: |this, params| {
                async move {
                    let params = blocking(move || params.typed()).await?;
                    Ok(Box::new(this.$handler(params).await?) as Box<dyn MethodResult>)
                }
                .boxed()
            },
            schemas: |generator| schemas_of(Threadmend::$handler, generator),
        }),*];
    };
}

methods! {
    "threads.sync", Write, sync_thread,
        "Fetches a thread and merges what is new into its session";
    "threads.explain", Read, explain,
        "Gives the verdict on each message of a thread, and stores nothing";
    "threads.list", Read, threads,
        "Lists the sessions' threads, those in trouble first";
    "threads.health", Read, reading_health, "Gives the platforms' pauses, the quotas' use, and the last day's turns that lacked context";
    "threads.missed", Read, missed,
        "Finds people's mentions of the bot that no turn has answered";
    "events.push", Write, push,
        "Takes a platform event as a hint to fetch its thread, and keeps it for turns that cannot read";
    "turn.begin", Write, begin_turn,
        "Syncs a thread and gives what the bot has not seen, or its whole conversation";
    "turn.commit", Write, commit_turn,
        "Records turns and acknowledges a batch";
    "turn.record", Write, record_turn,
        "Stores the steps of a turn that is still running";
    "turn.refresh", Write, refresh_turn,
        "Tells a running turn what has happened since its batch";
    "turn.claim", Write, claim_turn,
        "Renews or releases the claim of a turn";
    "turn.recall", Read, recall_for_turn, "Finds earlier messages for a model, among those that the conversation's readers may read";
    "summary.begin", Write, begin_summary, "Gives the dropped messages that no summary covers, for the bot's model to summarize";
    "summary.commit", Write, commit_summary, "Stores a summary, which then stands for those messages in conversations";
    "turns.list", Read, list_turns,
        "Lists a session's committed turns, with the messages that each was given";
    "turns.show", Read, show_turn,
        "Gives what the model was told in one turn";
    "chat.history", Read, read_history,
        "Gives a session's newest messages, and with includeFamily those from before its resets";
    "sessions.list", Read, sessions,
        "Lists the sessions of both stores, with their archives";
    "sessions.archived.list", Read, archives,
        "Lists archived transcripts, newest first";
    "sessions.archived.read", Read, archive,
        "Reads an archived transcript";
    "sessions.reset", Write, reset,
        "Archives a session's transcript and starts a new one under its key";
    "sessions.delete", Write, delete,
        "Archives a session's transcript as deleted";
    "sessions.purge", Write, purge,
        "Erases a session's transcripts, files and traces";
    "accounts.put", Write, put_account,
        "Adds or replaces an account, at once and for good";
    "accounts.remove", Write, remove_account,
        "Stops an account's work and forgets its token, and with purge erases its sessions";
    "accounts.list", Read, list_accounts,
        "Lists the accounts, and what is wrong with any";
    "setup.check", Write, doctor, "Finds what needs a person in the settings, the accounts, the store and the cache";
    "users.erase", Write, erase_user,
        "Erases what one person has written, so that no fetch brings it back";
    "retention.apply", Write, apply_retention,
        "Applies the retention settings now, and earlier erasures again";
    "recall.agents", Read, agents,
        "Lists the agents of both stores";
    "recall.list", Read, list,
        "Lists transcripts and archives by their last message";
    "recall.search", Read, search,
        "Finds a phrase in the messages of all transcripts and archives";
    "recall.show", Read, show,
        "Gives the messages around a line of a transcript";
}

fn schemas_of<'a, P: JsonSchema, R: JsonSchema, F: Future<Output = Result<R>>>(
    _handler: impl Fn(&'a Threadmend, P) -> F,
    generator: &mut SchemaGenerator,
) -> Schemas {
    Schemas {
        params: generator.subschema_for::<P>(),
        result: generator.subschema_for::<R>(),
    }
}

impl Method {
    pub fn named(name: &str) -> Result<&'static Self> {
        METHODS
            .iter()
            .find(|method| method.name == name)
            .ok_or_else(|| {
                let names: Vec<&str> = METHODS.iter().map(|method| method.name).collect();
                let advice = format!(
                    "there is no method {}; use one of {}",
                    quoted(name),
                    names.join(", ")
                );
                Error::new(ErrorCode::UnknownMethod, advice)
            })
    }

    /// Whether a call is to stop when its caller hangs up. A begin that went on would take a claim
    /// which nobody uses, perhaps from the caller's own repeat.
    pub fn ends_with_its_caller(&self) -> bool {
        self.name == "turn.begin"
    }

    pub async fn call(
        &self,
        threadmend: &Threadmend,
        params: Params,
    ) -> Result<Box<dyn MethodResult>> {
        threadmend
            .traced(self.name, (self.run)(threadmend, params))
            .await
    }
}

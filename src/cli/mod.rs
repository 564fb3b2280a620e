//! The command line: parse, call a method, print.

mod accounts;
mod args;
mod attach;
mod client;
mod demo;
mod erase;
mod output;
mod recall;
mod replay;
mod sessions;
mod setup;
mod status;
mod threads;
mod transfer;
mod turns;

use std::{io::IsTerminal, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, ValueEnum, error::ErrorKind};
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    api::{self, Threadmend, reading::Readership},
    config::{Config, Env},
    core::text::printable,
    daemon::{self, Launcher, Notice},
    error::{Error, Result},
    mcp, media,
};
use args::{Cli, Command, LogFormat};
use client::{Client, Remote};
use output::Report;

/// Bounds the memory of threads that wait for a lock or the disk.
const BLOCKING_THREADS: usize = 64;

/// The `threadmend` program.
pub fn main() -> ExitCode {
    if let Some(status) = media::sandbox::enter() {
        return status;
    }
    let cli = Cli::parse();
    start_logging(&cli);
    let (as_json, is_call) = (cli.json, matches!(cli.command, Command::Call { .. }));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build();
    let outcome = runtime.map_err(Error::unexpected).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        runtime.shutdown_timeout(Duration::from_secs(2));
        outcome
    });
    match outcome.and_then(|report| report.print(as_json || is_call)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            if as_json || is_call {
                Report::new(&error.to_json(), String::new())
                    .print(true)
                    .ok();
            }
            if !is_call {
                output::note(&format!("threadmend: {}", printable(&error.to_string())));
            }
            ExitCode::FAILURE
        }
    }
}

/// An empty variable is one that is not set, as Compose files and systemd units often pass them.
fn from_env<T>(name: &str, choices: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let value = std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())?;
    let wrong = || {
        Cli::command()
            .error(
                ErrorKind::InvalidValue,
                format!("${name} is {value:?}; use {choices}"),
            )
            .exit()
    };
    Some(parse(value.trim()).unwrap_or_else(wrong))
}

/// Only our own events are logged: the platform crates would log message text and addresses that
/// hold credentials.
fn start_logging(cli: &Cli) {
    let default = if matches!(cli.command, Command::Run { .. }) {
        tracing::Level::INFO
    } else {
        tracing::Level::WARN
    };
    let level = cli.log_level.or_else(|| {
        from_env("THREADMEND_LOG", "error, warn, info or debug", |word| {
            word.parse().ok()
        })
    });
    let format = cli.log_format.or_else(|| {
        from_env("THREADMEND_LOG_FORMAT", "text or json", |word| {
            LogFormat::from_str(word, true).ok()
        })
    });
    let filter = Targets::new().with_target("threadmend", level.unwrap_or(default));
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let layer = match (format.unwrap_or(LogFormat::Text), &cli.command) {
        (LogFormat::Json, _) => layer.json().flatten_event(true).boxed(),
        (LogFormat::Text, Command::Run { .. }) => layer.with_ansi(colour).boxed(),
        (LogFormat::Text, _) => layer.with_ansi(colour).without_time().boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(filter))
        .try_init()
        .ok();
}

async fn run(cli: Cli) -> Result<Report> {
    // A write past the limit on file size is then an error, and does not end the process.
    let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ)).map_err(Error::unexpected)?;
    let env = Env::of_process();
    let config = || Config::load(cli.config.as_deref(), env.clone());
    match cli.command {
        Command::Demo { serve, listen } => demo::demo(serve.then_some(listen), cli.json).await,
        Command::Init => setup::init(cli.config),
        Command::Completions { shell } => Ok(setup::completions(shell)),
        Command::Man => setup::man_page(),
        Command::Openapi => Ok(Report::text(format!("{:#}\n", api::openapi()))),
        Command::Replay(args) => replay::replay(args, config()?.admission, cli.json).await,
        command => {
            let may_be_remote = cli.config.is_none() && !needs_local_store(&command);
            if may_be_remote && let Some(remote) = Remote::from_env(&env).await? {
                return run_calls(&Client::Remote(remote), command).await;
            }
            let threadmend = Threadmend::new(config()?);
            // A daemon that a bot has started has the bot's tokens, which this shell may lack.
            let reads_own_openclaw =
                env.plain("OPENCLAW_STATE_DIR").is_some() && reads_transcripts(&command);
            if !works_in_place(&command)
                && !reads_own_openclaw
                && let Some(daemon) =
                    folders_daemon(&threadmend, matches!(command, Command::Link)).await?
            {
                return run_calls(&Client::Remote(daemon), command).await;
            }
            let asks_about_a_daemon = matches!(command, Command::Doctor | Command::Record(_));
            if asks_about_a_daemon && threadmend.config().env.plain("THREADMEND_URL").is_some() {
                tracing::warn!(
                    "this works on the store and the settings here, not on the daemon at $THREADMEND_URL"
                );
            }
            let report = run_locally(&threadmend, command).await;
            threadmend.clone().close().await;
            // The process is about to end, and freeing each cached message first would only take
            // time.
            std::mem::forget(threadmend);
            report
        }
    }
}

/// The daemon that holds the data folder. Unless `takes_any`, only one that a client has started.
async fn folders_daemon(threadmend: &Threadmend, takes_any: bool) -> Result<Option<Remote>> {
    let find = move |this: &Threadmend| {
        let config = this.config();
        let notice = Notice::read(&config.data_dir)?;
        let wanted = notice.filter(|notice| takes_any || notice.started_by == Launcher::Client);
        wanted
            .map(|notice| Remote::of_folder(this, &notice))
            .transpose()
    };
    threadmend.blocking(find).await
}

/// The commands that work on the store directly, and not through methods.
fn works_in_place(command: &Command) -> bool {
    matches!(
        command,
        Command::Run { .. }
            | Command::Attach(_)
            | Command::Export { .. }
            | Command::Import { .. }
            | Command::Index
            | Command::Mcp { .. }
            | Command::Record(_)
    )
}

fn reads_transcripts(command: &Command) -> bool {
    matches!(
        command,
        Command::Agents
            | Command::List { .. }
            | Command::Search { .. }
            | Command::Show { .. }
            | Command::History { .. }
    )
}

fn needs_local_store(command: &Command) -> bool {
    works_in_place(command) || matches!(command, Command::Doctor)
}

async fn run_locally(threadmend: &Threadmend, command: Command) -> Result<Report> {
    match command {
        Command::Attach(args) => {
            threadmend
                .blocking(move |this| attach::attach(this, &args))
                .await
        }
        Command::Run { for_clients } => {
            let started_by = if for_clients {
                Launcher::Client
            } else {
                Launcher::Operator
            };
            if for_clients {
                // Ctrl-C in one bot's terminal must not end the daemon that others use.
                nix::unistd::setsid().ok();
            }
            let announce =
                |address, _: &_| tracing::info!("listening; the web page is at http://{address}/");
            daemon::run(threadmend.clone(), started_by, announce)
                .await
                .map(|()| Report::nothing())
        }
        Command::Export { folder } => {
            threadmend
                .blocking(move |this| transfer::export(this, &folder))
                .await
        }
        Command::Import { folder } => {
            threadmend
                .blocking(move |this| transfer::import(this, &folder))
                .await
        }
        Command::Index => recall::index(threadmend).await,
        Command::Mcp { agent, thread, all } => {
            threadmend.catch_up().await?;
            let readership = match thread {
                Some(thread) => {
                    Readership::ReadersOf(threadmend.parts.accounts.resolve(&thread)?.thread)
                }
                None if all => Readership::Operator,
                None => Readership::Strangers,
            };
            mcp::serve(threadmend, agent, readership)
                .await
                .map(|()| Report::nothing())
        }
        Command::Record(args) => replay::record(threadmend, args).await,
        command => run_calls(&Client::Local(threadmend.clone()), command).await,
    }
}

/// The commands that only call methods.
async fn run_calls(client: &Client, command: Command) -> Result<Report> {
    match command {
        Command::Sync {
            threads,
            full,
            session_key,
            deadline_ms,
        } => {
            let params = |thread| api::threads::SyncParams {
                thread,
                session_key: session_key.clone(),
                full: Some(full),
                deadline_ms: Some(deadline_ms),
            };
            Ok(threads::sync(client, threads.into_iter().map(params)).await)
        }
        Command::Explain {
            thread,
            session_key,
        } => {
            threads::explain(
                client,
                json!({ "thread": thread, "sessionKey": session_key }),
            )
            .await
        }
        Command::Doctor => setup::doctor(client).await,
        Command::Link => match client {
            Client::Remote(daemon) => setup::link(daemon).await,
            Client::Local(_) => Err(Error::not_found(
                "no daemon is running on this data folder; start the bot, or `threadmend run`",
            )),
        },
        Command::Status { page } => status::status(client, &page).await,
        Command::History {
            key,
            family,
            before,
            page,
            scope,
        } => sessions::history(client, key, family, before, &page, scope).await,
        Command::Turns {
            key,
            turn: None,
            page,
        } => turns::list(client, &key, &page).await,
        Command::Turns {
            key,
            turn: Some(turn),
            ..
        } => turns::show(client, &key, turn).await,
        Command::Reset { key, after, thread } => {
            sessions::reset(
                client,
                json!({ "sessionKey": key, "thread": thread, "after": after }),
            )
            .await
        }
        Command::Delete { key } => sessions::delete(client, key).await,
        Command::Purge { key } => sessions::purge(client, key).await,
        Command::Erase(args) => erase::erase(client, args).await,
        Command::Accounts { action } => accounts::run(client, action).await,
        Command::Agents => recall::agents(client).await,
        Command::List { filter } => recall::list(client, &filter).await,
        Command::Search {
            query,
            search,
            filter,
        } => recall::search(client, &query, &search, &filter).await,
        Command::Show {
            place,
            before,
            after,
        } => recall::show(client, &place, before, after).await,
        Command::Call { method, params } => call(client, &method, params).await,
        _ => Err(Error::internal("this command is no call of a method")),
    }
}

async fn call(client: &Client, method: &str, params: String) -> Result<Report> {
    // A wrong name is refused before standard input is waited for.
    api::Method::named(method)?;
    let params = if params == "-" {
        read_input(api::MAX_PARAMS_BYTES).await?
    } else {
        params.into_bytes()
    };
    let result = client
        .call_with(method, api::Params::parse(&params)?)
        .await?;
    Ok(Report::new(&result, String::new()))
}

/// It stops one byte past the limit.
async fn read_input(limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = tokio::io::stdin()
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .await;
    read.map_err(|error| Error::invalid(format!("cannot read standard input: {error}")))?;
    Ok(bytes)
}

//! The command line: parse, call a method, print.

mod args;
mod demo;
mod output;
mod recall;
mod replay;
mod sessions;
mod setup;
mod threads;

use std::{io::IsTerminal, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, ValueEnum, error::ErrorKind};
use tokio::io::AsyncReadExt;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    Threadmend, api,
    config::{Config, Env},
    daemon,
    error::{Error, Result},
    mcp,
    model::text::printable,
};
use args::{Cli, Command, LogFormat};
use output::Report;

/// Bounds the memory of threads that wait for a lock or the disk.
const BLOCKING_THREADS: usize = 64;

/// The `threadmend` program.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(&cli);
    let (as_json, is_call) = (cli.json, matches!(cli.command, Command::Call { .. }));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build();
    let outcome = runtime.map_err(Error::internal).and_then(|runtime| {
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

/// Only our own events are logged: the platform crates would log message text and addresses that hold credentials.
fn start_logging(cli: &Cli) {
    let default = if matches!(cli.command, Command::Run) {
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
        (LogFormat::Text, Command::Run) => layer.with_ansi(colour).boxed(),
        (LogFormat::Text, _) => layer.with_ansi(colour).without_time().boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(filter))
        .try_init()
        .ok();
}

async fn run(cli: Cli) -> Result<Report> {
    let config = || Config::load(cli.config.as_deref(), Env::of_process());
    match cli.command {
        Command::Demo { serve, listen } => demo::demo(serve.then_some(listen), cli.json).await,
        Command::Init => setup::init(cli.config),
        Command::Completions { shell } => Ok(setup::completions(shell)),
        Command::Man => setup::man_page(),
        Command::Replay(args) => replay::replay(args, config()?.admission, cli.json).await,
        command => {
            let threadmend = Threadmend::new(config()?);
            let report = run_on_store(&threadmend, command).await;
            threadmend.close().await;
            report
        }
    }
}

async fn run_on_store(threadmend: &Threadmend, command: Command) -> Result<Report> {
    match command {
        Command::Doctor => Ok(setup::doctor(threadmend).await),
        Command::Run => {
            let announce =
                |address, _: &_| tracing::info!("listening; the web page is at http://{address}/");
            daemon::run(threadmend.clone(), announce)
                .await
                .map(|()| Report::nothing())
        }
        Command::Sync {
            threads,
            full,
            session_key,
            deadline_ms,
        } => threads::sync(threadmend, threads, session_key, full, deadline_ms).await,
        Command::Explain {
            thread,
            session_key,
        } => threads::explain(threadmend, thread, session_key).await,
        Command::Status { page } => threads::status(threadmend, &page).await,
        Command::History {
            key,
            family,
            before,
            page,
            scope,
        } => sessions::history(threadmend, key, family, before, &page, scope).await,
        Command::Reset { key, after, thread } => {
            sessions::reset(threadmend, key, thread, after).await
        }
        Command::Delete { key } => sessions::delete(threadmend, key).await,
        Command::Purge { key } => sessions::purge(threadmend, key).await,
        Command::Agents => recall::agents(threadmend).await,
        Command::List { filter } => recall::list(threadmend, filter).await,
        Command::Search { query, filter } => recall::search(threadmend, query, filter).await,
        Command::Show {
            place,
            before,
            after,
        } => recall::show(threadmend, &place, before, after).await,
        Command::Index => recall::index(threadmend).await,
        Command::Mcp { agent } => mcp::serve(threadmend.clone(), agent)
            .await
            .map(|()| Report::nothing()),
        Command::Record {
            thread,
            out,
            anonymize,
        } => replay::record(threadmend, thread, &out, anonymize).await,
        Command::Call { method, params } => call(threadmend, &method, params).await,
        Command::Demo { .. }
        | Command::Init
        | Command::Completions { .. }
        | Command::Man
        | Command::Replay(_) => Err(Error::internal("this command needs no store")),
    }
}

async fn call(threadmend: &Threadmend, method: &str, params: String) -> Result<Report> {
    let method = api::Method::named(method)?;
    let mut params = params.into_bytes();
    if params == b"-" {
        params.clear();
        let mut input = tokio::io::stdin().take(api::MAX_PARAMS_BYTES as u64 + 1);
        input
            .read_to_end(&mut params)
            .await
            .map_err(|error| Error::invalid(format!("cannot read standard input: {error}")))?;
    }
    Ok(Report::new(
        &method.call(threadmend, api::parse_params(&params)?).await?,
        String::new(),
    ))
}

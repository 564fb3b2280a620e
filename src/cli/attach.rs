//! `attach`, with which a client finds the data folder's daemon or starts one. All of it blocks.

use std::{
    io::Read,
    process::{Child, Command, Stdio},
};

use nix::unistd::Pid;
use secrecy::ExposeSecret;
use serde_json::json;

use super::{args::AttachArgs, output::Report};
use crate::{
    api::{Refused, Threadmend},
    config::Config,
    daemon::{self, Clients, DaemonOrigin, Launcher, Notice, wait_for},
    disk,
    error::{Error, IoContext, Result},
    platforms,
    server::Tokens,
};

pub fn attach(threadmend: &Threadmend, args: &AttachArgs) -> Result<Report> {
    let config = threadmend.config();
    let (clients, client) = (Clients::of(&config.data_dir), Pid::from_raw(args.client));
    let unwritable = |error| {
        Error::internal(format!(
            "{error}; set THREADMEND_DATA_DIR to a folder that this user may write"
        ))
    };
    let _only_one = clients.lock().map_err(unwritable)?;

    let mut running = wait_for("a daemon that is starting or ending", || {
        let notice = Notice::read(&config.data_dir)?;
        Ok((notice.is_some() || !daemon::is_running(&config.data_dir)).then_some(notice))
    })?;
    if let Some(notice) = &running
        && is_to_be_replaced(notice, &config, &clients, args)?
    {
        require_a_token(threadmend)?;
        notice.stop(&config.data_dir)?;
        running = None;
    }
    let has_started = running.is_none();
    let notice = match running {
        Some(notice) => notice,
        None => {
            require_a_token(threadmend)?;
            start(&config, &clients)?
        }
    };
    // Another client's daemon may have put its token into the store since this process first looked.
    threadmend.parts.storage.catch_up()?;
    let token = Tokens::of_daemon(
        &config,
        &*threadmend.parts.storage.shelf(),
        notice.has_generated_token,
    )?;
    clients.add(client, args.linger).map_err(unwritable)?;
    let result = json!({
        "url": notice.url,
        "token": token.expose_secret(),
        "dataDir": config.data_dir,
        "page": format!("{}/", notice.url),
        "started": has_started,
    });
    Ok(Report::new(
        &result,
        format!("The daemon is at {}\n", notice.url),
    ))
}

fn is_to_be_replaced(
    notice: &Notice,
    config: &Config,
    clients: &Clients,
    args: &AttachArgs,
) -> Result<bool> {
    if notice.started_by == Launcher::Operator {
        return Ok(false);
    }
    let ours = DaemonOrigin::of(config)?;
    if notice.origin.tokens_hash == ours.tokens_hash {
        return Ok(notice.origin != ours && !args.rejoin);
    }
    match clients
        .count()?
        .alive
        .into_iter()
        .find(|other| other.as_raw() != args.client)
    {
        None => Ok(true),
        Some(other) => Err(Error::conflict(format!(
            "the daemon on {} serves process {other}, which has other platform tokens; end that process, \
             or set THREADMEND_DATA_DIR to a folder of this bot's own",
            config.data_dir.display()
        ))),
    }
}

/// Without one the daemon would start, and every turn would lack its thread.
fn require_a_token(threadmend: &Threadmend) -> Result<()> {
    threadmend.parts.accounts.refresh()?;
    let accounts = threadmend.parts.accounts.in_use();
    if accounts
        .iter()
        .any(|source| source.transport().token().is_ok())
    {
        return Ok(());
    }
    let variables = platforms::each(|platform| platform.profile().token_env, " or ");
    Err(Error::invalid(format!(
        "there is no platform token; set {variables} in the bot's environment. \
         A bot that adds all its accounts later needs a daemon from `threadmend run`"
    )))
}

fn start(config: &Config, clients: &Clients) -> Result<Notice> {
    let (program, log) = (
        std::env::current_exe().map_err(Error::unexpected)?,
        clients.log(),
    );
    Notice::withdraw(&config.data_dir)?;
    let mut command = Command::new(&program);
    command.args(["run", "--for-clients", "--json"]);
    if let Some(file) = &config.file {
        command.arg("--config").arg(file);
    }
    // It must hold none of the bot's streams, or a pipe from the bot would never end.
    let log_file = disk::private_file()
        .append(true)
        .open(&log)
        .cannot("open", &log)?;
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log_file);
    let mut child = command.spawn().cannot("start", &program)?;
    let started = wait_for("the daemon's start", || {
        match child.try_wait().map_err(Error::unexpected)? {
            Some(status) => Err(last_words(&mut child).unwrap_or_else(|| {
                Error::internal(format!(
                    "the daemon ended at its start ({status}); see {}",
                    log.display()
                ))
            })),
            None => Notice::read(&config.data_dir),
        }
    });
    started.inspect_err(|_| _ = child.kill())
}

fn last_words(daemon: &mut Child) -> Option<Error> {
    let mut printed = Vec::new();
    daemon.stdout.take()?.read_to_end(&mut printed).ok()?;
    Some(serde_json::from_slice::<Refused>(&printed).ok()?.error)
}

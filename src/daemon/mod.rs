//! `threadmend run`: start-up, the background work, and a clean stop.

mod accounts;
mod chores;
mod clients;
mod connections;
mod events;
mod notice;
mod routes;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{
    api::Threadmend,
    blocking::blocking,
    error::{Error, Result},
    platforms,
    server::{App, Tokens},
};

pub use clients::Clients;
pub use notice::{DaemonOrigin, Notice, is_running};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Launcher {
    Operator,
    /// A bot's client has started it through `attach`, and it ends after the last such client.
    Client,
}

/// Runs until SIGTERM or SIGINT. `announce` is called once it listens.
pub async fn run(
    threadmend: Threadmend,
    started_by: Launcher,
    announce: impl FnOnce(SocketAddr, &Tokens),
) -> Result<()> {
    let stop = stop_signal()?;
    let hangups = signal(SignalKind::hangup()).map_err(Error::unexpected)?;
    let prepare = |threadmend: &Threadmend| {
        let lock = notice::lock_data_folder(&threadmend.config().data_dir)?;
        threadmend.parts.files.sweep()?;
        threadmend.parts.accounts.refresh()?;
        Ok((lock, Tokens::load(&threadmend.config())?))
    };
    let (_lock, tokens) = threadmend.blocking(prepare).await?;
    let mut listen = threadmend.config().server.listen;
    if started_by == Launcher::Client && !listen.ip().is_loopback() {
        listen.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let refused = |error| {
        Error::internal(format!(
            "cannot listen on {listen}: {error}; change listen under [server], or stop what uses it"
        ))
    };
    let listener = match connections::listen(listen) {
        // Its clients are told the port, so any will do.
        Err(_) if started_by == Launcher::Client => connections::listen((listen.ip(), 0).into()),
        listening => listening,
    };
    let listener = listener.map_err(refused)?;
    let address = listener.local_addr().map_err(refused)?;
    if !listen.ip().is_loopback() {
        tracing::warn!(
            "listening beyond loopback, where tokens and messages travel unencrypted; put a TLS proxy in front"
        );
    }
    if threadmend.parts.accounts.in_use().is_empty() {
        let variables = platforms::each(|platform| platform.profile().token_env, " or ");
        tracing::warn!("there is no account, so no thread can be fetched; set {variables}");
    }
    for setting in threadmend.config().idle_settings() {
        tracing::warn!("{setting}");
    }

    let mut tasks = JoinSet::new();
    tasks.spawn(accounts::Supervisor::start(&threadmend)?.run());
    tasks.spawn(chores::keep_house(threadmend.clone(), hangups));
    tasks.spawn(chores::keep_index_fresh(threadmend.clone()));
    threadmend
        .blocking(move |this| Notice::post(&this.config(), address, started_by))
        .await?;
    announce(address, &tokens);
    let router = routes::router(App {
        labels: Arc::default(),
        threadmend: threadmend.clone(),
        tokens: Arc::new(tokens),
    });
    let mut outcome = Ok(None);
    let data_dir = threadmend.config().data_dir.clone();
    let stopped = async {
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            lock = Clients::of(&data_dir).all_gone(), if started_by == Launcher::Client => outcome = lock,
            // None of them ends by itself. Without it the daemon would look healthy and do nothing.
            Some(Err(error)) = tasks.join_next() => outcome = Err(Error::internal(format!("background work failed: {error}"))),
        }
        // A client that comes now must wait for the next daemon.
        blocking(move || Notice::withdraw(&data_dir)).await.ok();
    };
    connections::serve(listener, router, stopped).await;
    tasks.shutdown().await;
    threadmend.close().await;
    outcome.map(drop)
}

/// The handlers are in place when this returns, not only once the future is polled.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(Error::unexpected);
    let (mut terminate, mut interrupt) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

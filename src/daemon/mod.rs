//! `threadmend run`: start-up, the background work, and a clean stop.

mod accounts;
mod chores;
mod clients;
mod connections;
mod events;
mod membership;
mod notice;
mod routes;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{
    api::{Threadmend, transfer},
    blocking::blocking,
    error::{Error, Result},
    platforms,
    server::{App, Browsers, Tokens},
};

pub use clients::Clients;
pub use notice::{DaemonOrigin, Notice, is_running, wait_for};

const TIME_TO_LEAVE: Duration = Duration::from_secs(3);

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
    let prepare = move |threadmend: &Threadmend| {
        let lock = notice::take_data_folder(&threadmend.config().data_dir, started_by)?;
        threadmend.parts.files.sweep()?;
        let shelf = threadmend.parts.storage.shelf();
        transfer::require_finished(&*shelf)?;
        threadmend.parts.accounts.refresh()?;
        threadmend.parts.eraser.clear_local_copies()?;
        Ok((lock, Tokens::load(&threadmend.config(), &*shelf)?))
    };
    let (_lock, tokens) = threadmend.blocking(prepare).await?;
    let mut listen = threadmend.config().server.listen;
    // A daemon that a client has started stays on loopback, unless the other daemons of a store
    // must reach it.
    let is_private =
        started_by == Launcher::Client && threadmend.config().server.advertise.is_none();
    if is_private && !listen.ip().is_loopback() {
        listen.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let refused = |error| {
        Error::internal(format!(
            "cannot listen on {listen}: {error}; change listen under [server], or stop what uses it"
        ))
    };
    let listener = match connections::listen(listen) {
        // Its clients are told the port, so any will do.
        Err(_) if is_private => connections::listen((listen.ip(), 0).into()),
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

    // A daemon that holds no account yet must share its syncs too, once it does.
    threadmend.syncer.become_daemon();
    let membership = threadmend
        .blocking(move |this| membership::join(this, address))
        .await?;
    let mut tasks = JoinSet::new();
    tasks.spawn(accounts::Supervisor::start(&threadmend)?.run());
    tasks.spawn(chores::keep_house(threadmend.clone(), hangups));
    tasks.spawn(chores::follow_erasures(threadmend.clone()));
    tasks.spawn(chores::keep_index_fresh(threadmend.clone()));
    threadmend
        .blocking(move |this| Notice::post(&this.config(), address, started_by))
        .await?;
    announce(address, &tokens);
    let router = routes::router(App {
        labels: Arc::default(),
        threadmend: threadmend.clone(),
        browsers: Arc::new(Browsers::new(&*threadmend.parts.storage, &tokens)),
        tokens: Arc::new(tokens),
    });
    let mut outcome = Ok(None);
    let data_dir = threadmend.config().data_dir.clone();
    let stopped = async {
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            lock = Clients::of(&data_dir).all_gone(), if started_by == Launcher::Client => outcome = lock,
            // No background task ends by itself. If one fails, the daemon stops, or it would look
            // healthy and do nothing.
            Some(Err(error)) = tasks.join_next() => outcome = Err(Error::internal(format!("background work failed: {error}"))),
        }
        tasks.abort_all();
        drop(membership);
        // The other daemons take over at once, and calls in flight here are passed on to them.
        let leave = threadmend.blocking(|this| this.parts.accounts.holders.leave());
        if !matches!(tokio::time::timeout(TIME_TO_LEAVE, leave).await, Ok(Ok(()))) {
            tracing::warn!(
                "the store does not answer, so the other daemons will take over only in a few seconds"
            );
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

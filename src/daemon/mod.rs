//! `threadmend run`: start-up, the background work, and a clean stop.

mod accounts;
mod chores;
mod connections;
mod events;
mod routes;

use std::{
    fs::{File, TryLockError},
    net::SocketAddr,
    path::Path,
    sync::Arc,
    time::Duration,
};

use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{
    api::Threadmend,
    disk,
    error::{Error, IoContext, Result},
    platforms,
    server::{App, Tokens},
};

const LOCK: &str = "daemon.lock";

/// Runs until SIGTERM or SIGINT. `announce` is called once it listens.
pub async fn run(threadmend: Threadmend, announce: impl FnOnce(SocketAddr, &Tokens)) -> Result<()> {
    let stop = stop_signal()?;
    let hangups = signal(SignalKind::hangup()).map_err(Error::unexpected)?;
    let prepare = |threadmend: &Threadmend| {
        let lock = lock_data_folder(&threadmend.config().data_dir)?;
        threadmend.parts.files.sweep()?;
        threadmend.parts.accounts.refresh()?;
        Ok((lock, Tokens::load(&threadmend.config())?))
    };
    let (_lock, tokens) = threadmend.blocking(prepare).await?;
    let listen = threadmend.config().server.listen;
    let refused = |error| {
        Error::internal(format!(
            "cannot listen on {listen}: {error}; change listen under [server], or stop what uses it"
        ))
    };
    let listener = connections::listen(listen).map_err(refused)?;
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
    announce(listener.local_addr().map_err(refused)?, &tokens);
    let router = routes::router(App {
        labels: Arc::default(),
        threadmend: threadmend.clone(),
        tokens: Arc::new(tokens),
    });
    let mut outcome = Ok(());
    let stopped = async {
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            // None of them ends by itself. Without it the daemon would look healthy and do nothing.
            Some(Err(error)) = tasks.join_next() => outcome = Err(Error::internal(format!("background work failed: {error}"))),
        }
    };
    connections::serve(listener, router, stopped).await;
    tasks.shutdown().await;
    threadmend.close().await;
    outcome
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

pub fn is_running(data_dir: &Path) -> bool {
    File::open(data_dir.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

fn lock_data_folder(data_dir: &Path) -> Result<File> {
    let path = data_dir.join(LOCK);
    let lock = disk::lock_file(&path)?;
    if lock.try_lock().is_err() {
        // It may be only `is_running` that holds it.
        std::thread::sleep(Duration::from_millis(100));
    }
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(error).cannot("lock", &path),
        Err(TryLockError::WouldBlock) => Err(Error::conflict(format!(
            "another daemon is running on {}; stop it, or give this one its own data_dir",
            data_dir.display()
        ))),
    }
}

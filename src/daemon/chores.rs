//! What the daemon does now and then: reloads, retention and the search index.

use std::time::Duration;

use tokio::{signal::unix::Signal, sync::Notify};

use crate::{
    api::{Threadmend, erasure::NoParams},
    blocking::blocking,
};

const INDEX_EVERY: Duration = Duration::from_mins(1);
const RETENTION_EVERY: Duration = Duration::from_mins(30);

/// Applies retention from the start on, and again after each reload.
pub async fn keep_house(threadmend: Threadmend, mut hangups: Signal) {
    let reloaded = Notify::new();
    let reload = async {
        while hangups.recv().await.is_some() {
            match threadmend.reload().await {
                Ok(()) => tracing::info!("the config file was read again"),
                Err(error) => tracing::error!("the settings stay as they were: {error}"),
            }
            reloaded.notify_one();
        }
    };
    let retain = async {
        loop {
            match threadmend.apply_retention(NoParams {}).await {
                Ok(erased) if erased.sessions == 0 => {}
                Ok(erased) => tracing::info!(
                    erased.messages,
                    erased.sessions,
                    erased.files,
                    "applied retention"
                ),
                Err(error) => {
                    threadmend
                        .parts
                        .metrics
                        .count_call_error("retention.apply", error.code());
                    tracing::error!("retention is not fully applied: {error}");
                }
            }
            tokio::time::timeout(RETENTION_EVERY, reloaded.notified())
                .await
                .ok();
        }
    };
    tokio::join!(reload, retain);
}

/// Clears this daemon's cache of what other machines have erased.
pub async fn follow_erasures(threadmend: Threadmend) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let cleared = threadmend
            .blocking(|this| this.parts.eraser.clear_local_copies())
            .await;
        if let (Err(error), false) = (&cleared, was_failing) {
            tracing::warn!("the cache may still hold what another daemon has erased: {error}");
        }
        was_failing = cleared.is_err();
    }
}

pub async fn keep_index_fresh(threadmend: Threadmend) {
    let mut failed = false;
    loop {
        // Not at once: the start-up pass comes first, and a search is right without the index.
        tokio::time::sleep(INDEX_EVERY / 6).await;
        if threadmend.followers.is_ready() {
            let recall = threadmend.recall.clone();
            let updated = blocking(move || recall.update_index()).await;
            if let (Err(error), false) = (&updated, failed) {
                tracing::warn!("searches are slower without the index: {error}");
            }
            failed = updated.is_err();
            tokio::time::sleep(INDEX_EVERY - INDEX_EVERY / 6).await;
        }
    }
}

//! Saves how far a run has come, and reports how it ended.

use std::time::Duration;

use tokio::time::Instant;

use super::Run;
use crate::sync::{Cause, LastSync, SyncProgress, SyncState, progress::SyncPhase, writer::Stop};
use crate::{
    blocking::blocking,
    cache::ChangeHint,
    core::{
        Reason, ReasonCode, Status, Verdict,
        watermark::{Premises, Walk, Watermark},
    },
    error::{Error, ErrorCode},
};

/// How often a long walk saves its place, in case the process is killed.
const SAVE_EVERY: Duration = Duration::from_secs(10);

impl Run<'_> {
    /// Saves a walk's place now and then.
    pub async fn save_place(&mut self, walk: impl FnOnce() -> Walk) {
        if self.saved_at.elapsed() > SAVE_EVERY {
            self.save(
                Watermark {
                    unfinished: Some(walk()),
                    ..self.watermark.clone()
                },
                None,
                None,
            )
            .await;
            self.saved_at = Instant::now();
        }
    }

    pub(super) async fn save(
        &self,
        mut watermark: Watermark,
        last_sync: Option<&LastSync>,
        settled: Option<ChangeHint>,
    ) {
        let Some(session) = &self.writer.session else {
            return;
        };
        watermark.checkpoint = session.checkpoint;
        let (syncer, source, session_id) = (
            self.writer.syncer.clone(),
            self.writer.source.clone(),
            session.id.clone(),
        );
        let (own_posts, config) = (self.writer.own_posts, self.writer.config.clone());
        let last_sync = last_sync.and_then(|last| serde_json::to_string(last).ok());
        // Most syncs change nothing, and leave the summary as it is.
        let summary = (session.checkpoint != self.watermark.checkpoint)
            .then(|| session.summary(session.checkpoint));
        let save = move || {
            syncer.cache.save_summaries(summary.as_slice());
            let saved = watermark.save(&Premises {
                session_id: &session_id,
                admission: &config.admission,
                self_ids: &source.account().self_ids,
                own_posts,
            });
            syncer.cache.save_session(&session_id, saved, last_sync);
            if let Some(hint) = settled {
                syncer.cache.settle_hint(&session_id, hint);
            }
            Ok(())
        };
        blocking(save).await.ok();
    }

    /// Records how the sync went, whatever ended it.
    pub(super) async fn conclude(
        &mut self,
        outcome: Result<(), Stop>,
        began: Instant,
    ) -> SyncPhase {
        let request = self.writer.request;
        let (reason, phase) = match outcome {
            Ok(()) => (None, SyncPhase::Downloading),
            Err(Stop::Platform(reason) | Stop::Gone(reason)) => {
                (Some(reason), SyncPhase::Downloading)
            }
            Err(Stop::Moved(thread)) => {
                let advice = format!(
                    "the name stands for {thread}; commit under that name, as turn.begin returns it"
                );
                let phase = if request.cause == Cause::Called {
                    SyncPhase::Moved(thread)
                } else {
                    SyncPhase::Done
                };
                (Some(Reason::new(ReasonCode::NotAThread, advice)), phase)
            }
            Err(Stop::Replaced) => {
                return SyncPhase::Broken(Error::conflict(
                    "the session keeps being reset; call again",
                ));
            }
            Err(Stop::Broken(error)) if error.code() != ErrorCode::Internal => {
                return SyncPhase::Broken(error);
            }
            Err(Stop::Broken(error)) => (
                Some(Reason::new(ReasonCode::Unreadable, error.to_string())),
                SyncPhase::Broken(error),
            ),
        };
        let mut progress = self.writer.progress.borrow().clone();
        if matches!(phase, SyncPhase::Broken(_)) {
            progress.pages = 0;
        }
        progress.conclude(reason);

        let syncer = self.writer.syncer;
        let after = LastSync::after(
            self.last_sync.as_ref(),
            &progress.synced,
            request.cause,
            self.writer.session.as_ref(),
            &self.watermark,
        );
        let last_sync = LastSync {
            is_gone: self.is_gone,
            ..after
        };
        match &self.writer.session {
            Some(session) => syncer.update_state(
                &session.id,
                SyncState::new(
                    &self.watermark,
                    Some(last_sync.clone()),
                    &session.summary(session.checkpoint),
                ),
            ),
            None => {
                syncer
                    .note_failure_to_open(&self.writer.key, &last_sync)
                    .await
            }
        }
        let settled = self
            .hint
            .clone()
            .filter(|_| progress.synced.status == Status::Complete);
        self.save(self.watermark.clone(), Some(&last_sync), settled)
            .await;
        if !matches!(phase, SyncPhase::Moved(_)) && !self.writer.source.transport().is_removed() {
            self.report(&progress, &phase, began);
        }
        self.writer.progress.send_replace(progress);
        phase
    }

    fn report(
        &self,
        SyncProgress { synced, .. }: &SyncProgress,
        phase: &SyncPhase,
        began: Instant,
    ) {
        let (metrics, account) = (
            &self.writer.syncer.metrics,
            self.writer.source.account().label(),
        );
        metrics.count_sync(synced.status, began.elapsed());
        metrics.count_verdict(Verdict::Adopt, synced.adopted);
        for (&verdict, &count) in &synced.skipped {
            metrics.count_verdict(verdict, count);
        }
        match (phase, &synced.reason) {
            (SyncPhase::Broken(_), _) => metrics.count_sync_failure(&account, "storage"),
            (_, Some(reason)) => metrics.count_sync_failure(&account, reason.code),
            (_, None) => {}
        }
        if synced.adopted + synced.edited + synced.deleted > 0 {
            tracing::info!(
                adopted = synced.adopted,
                edited = synced.edited,
                deleted = synced.deleted,
                "synced"
            );
        }
    }
}

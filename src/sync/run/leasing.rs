//! Holds the session's lease for a read, and makes way when a turn needs it.

use std::time::Duration;

use tokio::time::Instant;

use super::Run;
use crate::sync::{
    SyncProgress, SyncRequest,
    progress::SyncPhase,
    writer::{Stop, locked_out},
};
use crate::{
    clock,
    core::{plan::Need, watermark::Walk},
    http::{Context, HUNG_AFTER, Priority},
    transcript::{Lease, Urgency},
};

/// A sync starts again when its session is reset under it, but not for ever.
const ATTEMPTS: usize = 5;
/// Taking a lease that is free needs some I/O, which gets this long even past the deadline.
const TIME_TO_OPEN: Duration = Duration::from_millis(200);
/// A request that someone is still waiting for has this long, before it makes way for another.
const PATIENCE_WITH_A_REQUEST: Duration = Duration::from_secs(8);

/// Reads with the session's lease held. It starts again after a reset, and goes on after it has
/// made way for a turn.
pub(super) async fn read_until_done<'a>(
    new_run: impl Fn(Need) -> Run<'a>,
    request: &SyncRequest,
) -> (Run<'a>, SyncPhase) {
    let (began, called_at) = (Instant::now(), clock::now());
    let is_routine_audit = request.need > Need::New && request.priority < Priority::Waiting;
    let mut urgency = if is_routine_audit {
        Urgency::Patient
    } else {
        Urgency::InAHurry
    };
    let (mut need, mut attempts) = (request.need, 1);
    loop {
        let mut run = new_run(need);
        let lease = match run.hold_lease(urgency).await {
            Ok(lease) => lease,
            Err(stop) => {
                let phase = run.give_up(stop);
                return (run, phase);
            }
        };
        let outcome = run.read_holding(&lease).await;
        let is_awaited = need > Need::New || run.cx.priority() == Priority::Waiting;
        match outcome {
            Err(Stop::Replaced) if attempts < ATTEMPTS => {
                attempts += 1;
                run.writer.progress.send_replace(SyncProgress::new(request));
            }
            Err(Stop::Platform(_)) if run.cx.is_interrupted() && is_awaited => {
                run.save(run.watermark.clone(), None, None).await;
                urgency = Urgency::Patient;
                // Resuming a full walk that began after the call meets even `Need::Everything`. A
                // run that was interrupted in its first page still has an older walk saved.
                let is_new = |walk: &Walk| walk.purpose().is_full && walk.began_at() >= called_at;
                if run.watermark.unfinished.as_ref().is_some_and(is_new) {
                    need = need.min(Need::Audit);
                }
            }
            outcome => {
                let phase = run.conclude(outcome, began).await;
                return (run, phase);
            }
        }
    }
}

/// Interrupts a run once another reader is in a hurry, unless the run serves a turn and goes well.
async fn make_way(lease: &Lease, cx: &Context, need: Need) {
    loop {
        lease.wanted().await;
        let is_awaited = cx.priority() == Priority::Waiting;
        // A turn's read that nobody waits for any more may be waiting long for quota.
        if need > Need::New || (!is_awaited && cx.is_delayed()) {
            return cx.interrupt();
        }
        // A run that had to wait for the lease gets more patience too. On a slow platform, runs
        // would otherwise keep interrupting each other and none would end.
        let patience = if is_awaited || lease.was_awaited {
            PATIENCE_WITH_A_REQUEST
        } else {
            HUNG_AFTER
        };
        if cx.has_been_unanswered_for(patience) {
            return cx.interrupt();
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

impl Run<'_> {
    async fn hold_lease(&self, urgency: Urgency) -> Result<Lease, Stop> {
        let lease = self.writer.syncer.store.lease(&self.writer.key, urgency);
        let held =
            tokio::time::timeout_at(self.cx.deadline().max(Instant::now() + TIME_TO_OPEN), lease)
                .await;
        Ok(held.map_err(|_| locked_out())??)
    }

    /// Ends a run that never held the lease, and so must leave the watermark alone.
    fn give_up(&self, stop: Stop) -> SyncPhase {
        let reason = match stop {
            Stop::Broken(error) => return SyncPhase::Broken(error),
            Stop::Platform(reason) => reason,
            _ => locked_out(),
        };
        self.writer
            .progress
            .send_modify(|progress| progress.conclude(Some(reason)));
        SyncPhase::Done
    }

    async fn read_holding(&mut self, lease: &Lease) -> Result<(), Stop> {
        let (cx, need) = (self.cx.clone(), self.need);
        let watch = async {
            make_way(lease, &cx, need).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = self.read() => outcome,
            never = watch => never,
        }
    }
}

//! In the daemon, concurrent syncs of a session share one run, which goes on as background work
//! when its callers stop waiting.
//!
//! A caller only ever joins a run that has not begun, so the run sees all that was posted before
//! the call.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{SyncProgress, SyncRequest, Syncer, progress::SyncPhase, run};
use crate::{
    core::{SessionKey, ThreadRef, plan::Need},
    error::Error,
    http::{Context, Priority},
};

/// After this, the run is saved and left to the scheduler.
const RUN_TIME: Duration = Duration::from_mins(15);

/// A caller leaves before its deadline only after this many looks in a row have found the walk held
/// up. One is not enough, since a fetched page may still be on its way to the disk.
const LOOKS_BEFORE_LEAVING: usize = 3;
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A lane: the syncs that may share a run. Full walks have a lane of their own, so that a waiting
/// bot never has to join an audit.
#[derive(Clone, PartialEq, Eq, Hash)]
struct FlightKey {
    key: SessionKey,
    thread: ThreadRef,
    is_full: bool,
}

/// The newest flight of each lane.
#[derive(Default)]
pub struct Flights(Mutex<HashMap<FlightKey, Arc<Flight>>>);

struct Flight {
    /// What its callers ask for together. It is taken when the run begins.
    request: Mutex<Option<SyncRequest>>,
    cx: Context,
    /// The run that this one waits for.
    ahead: Option<Context>,
    progress: watch::Sender<SyncProgress>,
    walked: CancellationToken,
}

impl Flight {
    /// The context of this flight's run or, until that has begun, of the run ahead of it.
    fn working(&self) -> &Context {
        let has_begun = self.request.lock().is_none();
        self.ahead
            .as_ref()
            .filter(|_| !has_begun)
            .unwrap_or(&self.cx)
    }

    /// Ends once it is plain that the walk cannot go on before this time.
    async fn held_past(&self, deadline: Instant) {
        let mut looks = 0;
        while looks < LOOKS_BEFORE_LEAVING {
            tokio::time::sleep(LOOK_EVERY).await;
            let is_walking = matches!(self.progress.borrow().phase, SyncPhase::Walking);
            looks = if is_walking && self.working().is_held_past(deadline) {
                looks + 1
            } else {
                0
            };
        }
    }
}

pub async fn join(syncer: &Arc<Syncer>, request: &SyncRequest) -> SyncProgress {
    let (flight, runner) = join_or_add(syncer, request);
    let _attendance =
        [Some(&flight.cx), flight.ahead.as_ref()].map(|cx| cx?.raise(request.priority));
    if let Some(runner) = runner {
        tokio::spawn(run_in_turn(runner));
    }

    let is_over = |progress: &SyncProgress| {
        !matches!(progress.phase, SyncPhase::Walking | SyncPhase::Downloading)
    };
    let mut progress = flight.progress.subscribe();
    tokio::select! {
        _ = tokio::time::timeout_at(request.deadline, progress.wait_for(is_over)) => {}
        () = flight.held_past(request.deadline) => {}
    }

    let mut outcome = flight.progress.borrow().clone();
    if matches!(outcome.phase, SyncPhase::Walking) {
        outcome.conclude(Some(flight.working().why_late()));
    }
    outcome.synced.requests = flight.cx.requests();
    outcome
}

/// Joins the lane's flight if it has not begun, and otherwise adds one behind it.
fn join_or_add(syncer: &Arc<Syncer>, request: &SyncRequest) -> (Arc<Flight>, Option<Runner>) {
    let lane = FlightKey {
        key: request.key(),
        thread: request.thread.clone(),
        is_full: request.need != Need::New,
    };
    let mut lanes = syncer.flights.0.lock();
    let ahead = lanes.get(&lane).cloned();
    if let Some(flight) = &ahead
        && let Some(shared) = &mut *flight.request.lock()
    {
        shared.need = shared.need.max(request.need);
        shared.cause = shared.cause.max(request.cause);
        shared.own_posts |= request.own_posts;
        shared.rechecks |= request.rechecks;
        shared.lead_in = shared.lead_in.max(request.lead_in);
        shared.mentions.extend(request.mentions.iter().cloned());
        shared.triggers.extend(request.triggers.iter().cloned());
        return (flight.clone(), None);
    }

    let time = RUN_TIME.max(request.deadline.saturating_duration_since(Instant::now()));
    let flight = Arc::new(Flight {
        request: Mutex::new(Some(request.clone())),
        cx: Context::new(request.priority.min(Priority::Background), time),
        ahead: ahead.as_ref().map(|ahead| ahead.cx.clone()),
        progress: watch::Sender::new(SyncProgress::new(request)),
        walked: CancellationToken::new(),
    });
    lanes.insert(lane.clone(), flight.clone());
    (
        flight.clone(),
        Some(Runner {
            syncer: syncer.clone(),
            lane,
            flight,
            ahead,
        }),
    )
}

async fn run_in_turn(mut runner: Runner) {
    if let Some(ahead) = runner.ahead.take() {
        // If a request of the run ahead hangs, this run starts and asks for the session's lease,
        // which cancels that request.
        tokio::select! {
            () = ahead.walked.cancelled() => {}
            () = ahead.cx.hung() => {}
        }
    }
    let Runner { syncer, flight, .. } = &runner;
    let Some(request) = flight.request.lock().take() else {
        return;
    };
    run::run(syncer, &request, &flight.cx, &flight.progress, || {
        runner.free_lane()
    })
    .await;
}

/// The task that runs a flight. Dropping it ends the flight, however its run has ended.
struct Runner {
    syncer: Arc<Syncer>,
    lane: FlightKey,
    flight: Arc<Flight>,
    ahead: Option<Arc<Flight>>,
}

impl Runner {
    fn free_lane(&self) {
        let mut lanes = self.syncer.flights.0.lock();
        if lanes
            .get(&self.lane)
            .is_some_and(|newest| Arc::ptr_eq(newest, &self.flight))
        {
            lanes.remove(&self.lane);
        }
        self.flight.walked.cancel();
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.free_lane();
        self.flight
            .progress
            .send_modify(|progress| match progress.phase {
                SyncPhase::Walking => {
                    progress.phase = SyncPhase::Broken(Error::internal(
                        "the sync stopped unexpectedly; see the daemon's log",
                    ))
                }
                SyncPhase::Downloading => progress.phase = SyncPhase::Done,
                _ => {}
            });
    }
}

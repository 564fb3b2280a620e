//! In the daemon, concurrent syncs of a session share one walk, which goes on when its callers stop waiting.
//!
//! A caller only ever joins a walk that has not begun, so the walk sees all that was posted before the call.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use super::{Backfill, Phase, Progress, Request, sync};
use crate::{
    channels::Call,
    error::Error,
    model::{SessionKey, ThreadRef},
};

/// After this, the walk is saved and left to the next poll.
const WALK_TIME: Duration = Duration::from_mins(15);

/// Full walks have a lane of their own, so that a waiting bot never stands behind an audit.
type LaneKey = (SessionKey, ThreadRef, bool);

#[derive(Default)]
pub struct Flights(Mutex<HashMap<LaneKey, Lane>>);

#[derive(Default)]
struct Lane {
    running: Option<Call>,
    queued: Option<Flight>,
}

#[derive(Clone)]
struct Flight {
    request: Request,
    call: Call,
    progress: watch::Sender<Progress>,
}

pub async fn join(backfill: &Arc<Backfill>, request: &Request, deadline: Instant) -> Progress {
    let key = (request.key(), request.thread.clone(), request.full);
    let (mut progress, call, ahead) = {
        let mut lanes = backfill.flights.0.lock();
        let lane = lanes.entry(key.clone()).or_default();
        let flight = lane.queued.get_or_insert_with(|| Flight {
            request: request.clone(),
            call: Call::new(
                request.priority,
                WALK_TIME.max(deadline.saturating_duration_since(Instant::now())),
            ),
            progress: watch::Sender::new(Progress::new(request)),
        });
        flight.request.cause = flight.request.cause.max(request.cause);
        flight.call.raise(request.priority);
        let joined = (
            flight.progress.subscribe(),
            flight.call.clone(),
            lane.running.clone(),
        );
        match &lane.running {
            Some(running) => running.raise(request.priority),
            None => take_off(backfill, key, lane),
        }
        joined
    };
    let is_over =
        |progress: &Progress| !matches!(progress.phase, Phase::Walking | Phase::Downloading);
    let abandoned = matches!(
        tokio::time::timeout_at(deadline, progress.wait_for(is_over)).await,
        Ok(Err(_))
    );
    let mut outcome = progress.borrow().clone();
    if abandoned {
        outcome.phase = Phase::Broken(Error::internal(
            "the sync stopped unexpectedly; see the daemon's log",
        ));
    } else if matches!(outcome.phase, Phase::Walking) {
        let working = ahead
            .filter(|_| call.requests() == 0)
            .unwrap_or(call.clone());
        outcome.conclude(Some(working.why_late()));
    }
    outcome.synced.requests = call.requests();
    outcome
}

fn take_off(backfill: &Arc<Backfill>, key: LaneKey, lane: &mut Lane) {
    let Some(flight) = lane.queued.take() else {
        return;
    };
    lane.running = Some(flight.call.clone());
    let landing = Landing {
        backfill: backfill.clone(),
        key,
    };
    let backfill = backfill.clone();
    tokio::spawn(async move {
        sync::run(
            &backfill,
            &flight.request,
            &flight.call,
            &flight.progress,
            landing,
        )
        .await
    });
}

/// Frees the lane when a walk ends, however it ends.
struct Landing {
    backfill: Arc<Backfill>,
    key: LaneKey,
}

impl Drop for Landing {
    fn drop(&mut self) {
        let (backfill, key) = (self.backfill.clone(), self.key.clone());
        // In a task, because a runtime that is shutting down drops this inside `take_off`, with the lanes locked.
        let next = async move {
            let mut lanes = backfill.flights.0.lock();
            match lanes.get_mut(&key).filter(|lane| lane.queued.is_some()) {
                Some(lane) => take_off(&backfill, key, lane),
                None => drop(lanes.remove(&key)),
            }
        };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(next);
        }
    }
}

//! The terms on which a piece of work makes its requests.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, futures::Notified},
    time::Instant,
};

use tokio_util::sync::CancellationToken;

use crate::core::Reason;

/// A request that has had no answer for this long is not waited for by other work.
pub const HUNG_AFTER: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A poll or an audit. These are spread over the minute.
    Routine,
    /// Background work on something that is known to have changed.
    Background,
    /// A bot or a person is waiting.
    Waiting,
}

#[derive(Clone)]
pub struct Context {
    deadline: Instant,
    shared: Arc<ContextInner>,
    interruption: CancellationToken,
}

struct ContextInner {
    began: Instant,
    state: Mutex<ContextState>,
    priority_changed: Notify,
}

struct ContextState {
    /// The priority while no caller waits.
    unattended: Priority,
    callers: usize,
    requests: u32,
    /// When the request that is under way was sent.
    sent_at: Option<Instant>,
    /// What the work is waiting out.
    delay: Option<Reason>,
    /// The work's next request cannot go before this time, however urgent it is.
    held_until: Option<Instant>,
}

/// Clears `held_until` when it is dropped.
pub(super) struct HeldBack<'a>(&'a ContextInner);

impl Drop for HeldBack<'_> {
    fn drop(&mut self) {
        self.0.state.lock().held_until = None;
    }
}

/// A caller is waiting for the work until this is dropped.
pub struct Attendance(Arc<ContextInner>);

impl Drop for Attendance {
    fn drop(&mut self) {
        self.0.state.lock().callers -= 1;
        self.0.priority_changed.notify_waiters();
    }
}

impl Context {
    pub fn new(priority: Priority, time: Duration) -> Self {
        let state = ContextState {
            unattended: priority,
            callers: 0,
            requests: 0,
            sent_at: None,
            delay: None,
            held_until: None,
        };
        let shared = ContextInner {
            began: Instant::now(),
            state: Mutex::new(state),
            priority_changed: Notify::new(),
        };
        Self {
            deadline: Instant::now() + time,
            shared: Arc::new(shared),
            interruption: CancellationToken::new(),
        }
    }

    /// The same work, for a part of it that may take at most `time`.
    pub fn within(&self, time: Duration) -> Self {
        Self {
            deadline: self.deadline.min(Instant::now() + time),
            ..self.clone()
        }
    }

    /// The same work, for a part of it that can be interrupted by itself.
    pub fn interruptible(&self) -> Self {
        Self {
            interruption: self.interruption.child_token(),
            ..self.clone()
        }
    }

    /// From now on its requests fail. One that has been sent may end, unless it hangs.
    pub fn interrupt(&self) {
        self.interruption.cancel();
    }

    pub fn is_interrupted(&self) -> bool {
        self.interruption.is_cancelled()
    }

    /// Runs a request with its waits and retries, unless the work is interrupted.
    pub async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Reason>>,
    ) -> Result<T, Reason> {
        let interrupted = async {
            self.interruption.cancelled().await;
            let sent_at = self.shared.state.lock().sent_at;
            if let Some(sent_at) = sent_at {
                tokio::time::sleep_until(sent_at + HUNG_AFTER).await;
            }
        };
        if self.is_interrupted() {
            return Err(self.why_late());
        }
        tokio::select! {
            biased;
            done = work => done,
            () = interrupted => {
                self.shared.state.lock().sent_at = None;
                Err(self.why_late())
            }
        }
    }

    pub fn began(&self) -> Instant {
        self.shared.began
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn remaining(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn priority(&self) -> Priority {
        let state = self.shared.state.lock();
        if state.callers > 0 {
            Priority::Waiting
        } else {
            state.unattended
        }
    }

    /// Makes the work at least this urgent. [`Priority::Waiting`] lasts only until the returned
    /// [`Attendance`] is dropped, and the work then goes on as [`Priority::Background`].
    #[must_use]
    pub fn raise(&self, priority: Priority) -> Option<Attendance> {
        let mut state = self.shared.state.lock();
        let attendance = (priority == Priority::Waiting).then(|| {
            state.callers += 1;
            Attendance(self.shared.clone())
        });
        state.unattended = state.unattended.max(priority.min(Priority::Background));
        self.shared.priority_changed.notify_waiters();
        attendance
    }

    pub(super) fn priority_changed(&self) -> Notified<'_> {
        self.shared.priority_changed.notified()
    }

    pub fn requests(&self) -> u32 {
        self.shared.state.lock().requests
    }

    /// Runs one request, and counts it.
    pub async fn request<T>(&self, exchange: impl Future<Output = T>) -> Result<T, Reason> {
        {
            let mut state = self.shared.state.lock();
            state.requests += 1;
            state.sent_at = Some(Instant::now());
        }
        let answer = self.bound(async { Ok(exchange.await) }).await;
        self.shared.state.lock().sent_at = None;
        answer
    }

    /// Ends once a request has gone unanswered for so long that others should not wait for it.
    pub async fn hung(&self) {
        loop {
            let sent_at = self.shared.state.lock().sent_at;
            match sent_at {
                Some(sent_at) if sent_at.elapsed() >= HUNG_AFTER => return,
                Some(sent_at) => tokio::time::sleep_until(sent_at + HUNG_AFTER).await,
                None => tokio::time::sleep(HUNG_AFTER).await,
            }
        }
    }

    pub fn has_been_unanswered_for(&self, time: Duration) -> bool {
        let sent_at = self.shared.state.lock().sent_at;
        sent_at.is_some_and(|sent_at| sent_at.elapsed() >= time)
    }

    /// Whether it is waiting out a quota, a pause or a fault.
    pub fn is_delayed(&self) -> bool {
        self.shared.state.lock().delay.is_some()
    }

    pub(super) fn hold_back(&self, until: Instant) -> HeldBack<'_> {
        self.shared.state.lock().held_until = Some(until);
        HeldBack(&self.shared)
    }

    /// Whether the work waits for quota, or for the end of a pause, that comes after this time.
    pub fn is_held_past(&self, time: Instant) -> bool {
        self.shared
            .state
            .lock()
            .held_until
            .is_some_and(|until| until > time)
    }

    pub fn set_delay(&self, reason: Option<Reason>) {
        self.shared.state.lock().delay = reason;
    }

    /// Why the work is not done: what it is waiting out, or else just the time.
    pub fn why_late(&self) -> Reason {
        self.shared
            .state
            .lock()
            .delay
            .clone()
            .unwrap_or_else(Reason::deadline)
    }

    /// Stops `work` at the deadline.
    pub async fn bound<T, E: From<Reason>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let done = tokio::time::timeout_at(self.deadline, work).await;
        done.unwrap_or_else(|_| Err(self.why_late().into()))
    }
}

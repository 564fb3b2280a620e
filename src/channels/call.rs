//! The terms on which a piece of work makes its requests.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Uses spare quota only.
    Audit,
    Background,
    /// A bot or a person is waiting.
    Waiting,
}

#[derive(Clone)]
pub struct Call {
    deadline: Instant,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    priority: Priority,
    requests: u32,
    setback: Option<Reason>,
}

impl Call {
    pub fn new(priority: Priority, time: Duration) -> Self {
        let shared = Shared {
            priority,
            requests: 0,
            setback: None,
        };
        Self {
            deadline: Instant::now() + time,
            shared: Arc::new(Mutex::new(shared)),
        }
    }

    /// The same call, for a part of it that may take at most `time`.
    pub fn within(&self, time: Duration) -> Self {
        Self {
            deadline: self.deadline.min(Instant::now() + time),
            shared: self.shared.clone(),
        }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn remaining(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn priority(&self) -> Priority {
        self.shared.lock().priority
    }

    /// Someone more urgent now waits for this work.
    pub fn raise(&self, priority: Priority) {
        let mut shared = self.shared.lock();
        shared.priority = shared.priority.max(priority);
    }

    pub fn requests(&self) -> u32 {
        self.shared.lock().requests
    }

    pub(super) fn count_request(&self) {
        self.shared.lock().requests += 1;
    }

    pub(super) fn set_setback(&self, reason: Option<Reason>) {
        self.shared.lock().setback = reason;
    }

    /// Why the work is not done: what it is waiting out, or else just the time.
    pub fn why_late(&self) -> Reason {
        self.shared
            .lock()
            .setback
            .clone()
            .unwrap_or_else(Reason::deadline)
    }

    /// Stops `work` at the deadline.
    pub async fn bound<T>(
        &self,
        work: impl Future<Output = Result<T, Reason>>,
    ) -> Result<T, Reason> {
        tokio::time::timeout_at(self.deadline, work)
            .await
            .unwrap_or_else(|_| Err(self.why_late()))
    }
}

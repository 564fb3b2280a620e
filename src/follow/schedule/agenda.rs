//! Routine work, by when it is due.

use std::collections::{BTreeMap, HashMap};

use super::Subject;
use crate::core::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Due {
    pub at: Millis,
    /// The wait that leads up to it.
    pub interval: Millis,
    pub is_dormant: bool,
}

#[derive(Default)]
pub struct Agenda {
    by_time: BTreeMap<(Millis, Subject), Due>,
    by_subject: HashMap<Subject, Due>,
}

impl Agenda {
    /// None takes the subject off the agenda.
    pub fn set(&mut self, subject: &Subject, due: Option<Due>) {
        if self.by_subject.get(subject) == due.as_ref() {
            return;
        }
        if let Some(old) = self.by_subject.remove(subject) {
            self.by_time.remove(&(old.at, subject.clone()));
        }
        if let Some(due) = due {
            self.by_subject.insert(subject.clone(), due);
            self.by_time.insert((due.at, subject.clone()), due);
        }
    }

    pub fn due_at(&self, subject: &Subject) -> Option<Millis> {
        self.by_subject.get(subject).map(|due| due.at)
    }

    /// Takes what is most overdue for its interval. When the quota is short, every wait then grows
    /// by the same factor, and the lively conversations stay ahead of the quiet ones.
    pub fn take(
        &mut self,
        now: Millis,
        may_start: impl Fn(&Subject, Due) -> bool,
    ) -> Option<(Subject, Due)> {
        let lateness = |due: &Due| (now - due.at) as f64 / due.interval.max(1) as f64;
        let due = self.by_time.iter().take_while(|(_, due)| due.at <= now);
        let allowed = due
            .map(|((_, subject), due)| (subject, due))
            .filter(|(subject, due)| may_start(subject, **due));
        let (subject, &due) =
            allowed.max_by(|(_, a), (_, b)| lateness(a).total_cmp(&lateness(b)))?;
        let subject = subject.clone();
        self.set(&subject, None);
        Some((subject, due))
    }

    pub fn next_due_after(&self, now: Millis) -> Option<Millis> {
        self.by_time.values().map(|due| due.at).find(|&at| at > now)
    }
}

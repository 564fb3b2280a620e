//! What a sync reads next. A **walk** is one pass over pages, and a sync is a few walks.

use serde::{Deserialize, Serialize};

/// What the caller needs from a sync. Each variant asks for more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// What is new, and changes to the newest messages.
    New,
    /// A look at every message. An earlier look that was cut short may be carried on.
    Audit,
    /// Every message as it stands now. No page that was read before the call will do.
    Everything,
}

/// Why a walk was begun. It is saved with a walk that is cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purpose {
    pub is_full: bool,
    /// No sync can be complete until this walk has ended. An audit is not required.
    pub is_required: bool,
    /// The token of the change hint that was known when the walk began.
    pub hint: Option<i64>,
}

/// How far back an event says that a message has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hinted {
    Nothing,
    /// A catch-up reaches that message.
    Recent,
    /// Only a full walk does. The token tells this hint from earlier ones.
    Old {
        token: i64,
    },
}

/// What is known before a sync's first request.
#[derive(Clone, Copy, Debug)]
pub struct Situation {
    pub need: Need,
    /// An earlier walk has ended, so there is a place to catch up from.
    pub has_cursor: bool,
    pub unfinished: Option<Purpose>,
    pub hinted: Hinted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Carry on the walk that was cut short.
    Resume,
    /// Read what is new, and the newest messages again.
    CatchUp,
    /// Read only what is new. It follows a resumed walk, which began before this call.
    NewOnly,
    Full {
        is_required: bool,
    },
    Done,
}

/// A step that has ended.
#[derive(Clone, Copy, Debug)]
pub struct Finished {
    pub step: Step,
    pub outcome: WalkOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkOutcome {
    UpToDate,
    /// Something has changed further back than the walk has read: the platform's count does not add
    /// up, or an event has said so.
    NeedsFullWalk,
}

pub fn next_step(situation: Situation, last: Option<Finished>) -> Step {
    match last {
        None => first_step(situation),
        Some(Finished {
            step: Step::Full { .. } | Step::Done,
            ..
        }) => Step::Done,
        Some(Finished {
            outcome: WalkOutcome::NeedsFullWalk,
            ..
        }) => Step::Full { is_required: true },
        Some(Finished {
            step: Step::CatchUp | Step::NewOnly,
            ..
        }) => Step::Done,
        Some(Finished {
            step: Step::Resume, ..
        }) => match situation.unfinished {
            Some(resumed) if situation.is_served_by(resumed) => Step::NewOnly,
            _ => Step::Full {
                is_required: situation.hint_needs_full_walk(),
            },
        },
    }
}

fn first_step(situation: Situation) -> Step {
    if let Some(unfinished) = situation.unfinished {
        // A first reading goes on whatever else is needed, or a long thread might never be stored.
        let is_first_reading = !situation.has_cursor;
        // A bot that only needs what is new does not wait for an audit.
        let is_wanted = unfinished.is_required || situation.need == Need::Audit;
        if is_first_reading || (is_wanted && situation.is_served_by(unfinished)) {
            return Step::Resume;
        }
    }
    if !situation.has_cursor || situation.hint_needs_full_walk() {
        return Step::Full { is_required: true };
    }
    match situation.need {
        Need::New => Step::CatchUp,
        Need::Audit | Need::Everything => Step::Full { is_required: false },
    }
}

impl Situation {
    fn hint_needs_full_walk(&self) -> bool {
        matches!(self.hinted, Hinted::Old { .. })
    }

    /// Whether a walk that began before this sync shows all the old messages that it must see.
    fn is_served_by(&self, earlier: Purpose) -> bool {
        let serves_need = match self.need {
            Need::New => true,
            Need::Audit => earlier.is_full,
            Need::Everything => false,
        };
        let serves_hint = match self.hinted {
            Hinted::Nothing | Hinted::Recent => true,
            Hinted::Old { token } => earlier.is_full && earlier.hint == Some(token),
        };
        serves_need && serves_hint
    }
}

#[cfg(test)]
mod tests {
    use super::{Hinted::*, Need::*, Step::*, *};

    const REQUIRED: Step = Full { is_required: true };
    const OPTIONAL: Step = Full { is_required: false };

    const CATCH_UP: Option<Purpose> = Some(Purpose {
        is_full: false,
        is_required: true,
        hint: None,
    });
    const FIRST: Option<Purpose> = Some(Purpose {
        is_full: true,
        is_required: true,
        hint: None,
    });
    const AUDIT: Option<Purpose> = Some(Purpose {
        is_full: true,
        is_required: false,
        hint: None,
    });
    const FOR_HINT_1: Option<Purpose> = Some(Purpose {
        is_full: true,
        is_required: true,
        hint: Some(1),
    });

    /// All the steps of a sync, in which the step `miscounts` finds a wrong count.
    fn steps(situation: Situation, miscounts: Option<Step>) -> Vec<Step> {
        let mut steps = Vec::new();
        loop {
            let last = steps.last().map(|&step| Finished {
                step,
                outcome: if Some(step) == miscounts {
                    WalkOutcome::NeedsFullWalk
                } else {
                    WalkOutcome::UpToDate
                },
            });
            match next_step(situation, last) {
                Done => return steps,
                step => steps.push(step),
            }
        }
    }

    #[test]
    fn each_situation_has_its_steps() {
        type Case = (Need, bool, Option<Purpose>, Hinted, &'static [Step]);
        #[rustfmt::skip]
        let table: [Case; 16] = [
            // need      cursor unfinished  hinted             steps
            (New,        false, None,       Nothing,           &[REQUIRED]),
            (New,        true,  None,       Nothing,           &[CatchUp]),
            (New,        true,  None,       Recent,            &[CatchUp]),
            (New,        true,  None,       Old { token: 1 },  &[REQUIRED]),
            (New,        false, FIRST,      Nothing,           &[Resume, NewOnly]),
            (New,        false, FIRST,      Old { token: 1 },  &[Resume, REQUIRED]),
            (New,        true,  CATCH_UP,   Nothing,           &[Resume, NewOnly]),
            (New,        true,  AUDIT,      Nothing,           &[CatchUp]),
            (New,        true,  FOR_HINT_1, Old { token: 1 },  &[Resume, NewOnly]),
            (New,        true,  FOR_HINT_1, Old { token: 2 },  &[REQUIRED]),
            (Audit,      true,  None,       Nothing,           &[OPTIONAL]),
            (Audit,      true,  AUDIT,      Nothing,           &[Resume, NewOnly]),
            (Audit,      true,  CATCH_UP,   Nothing,           &[OPTIONAL]),
            (Everything, true,  None,       Nothing,           &[OPTIONAL]),
            (Everything, true,  AUDIT,      Nothing,           &[OPTIONAL]),
            (Everything, false, FIRST,      Nothing,           &[Resume, OPTIONAL]),
        ];
        for (need, has_cursor, unfinished, hinted, expected) in table {
            let situation = Situation {
                need,
                has_cursor,
                unfinished,
                hinted,
            };
            assert_eq!(steps(situation, None), expected, "{situation:?}");
        }
    }

    #[test]
    fn a_count_that_does_not_add_up_costs_one_full_walk() {
        let situation = Situation {
            need: New,
            has_cursor: true,
            unfinished: None,
            hinted: Nothing,
        };
        assert_eq!(steps(situation, Some(CatchUp)), [CatchUp, REQUIRED]);
        let resuming = Situation {
            unfinished: CATCH_UP,
            ..situation
        };
        assert_eq!(steps(resuming, Some(Resume)), [Resume, REQUIRED]);
        assert_eq!(steps(resuming, Some(NewOnly)), [Resume, NewOnly, REQUIRED]);
    }
}

//! Which parts of a conversation fit its budget.
//!
//! A conversation that has outgrown its budget is cut to three quarters of it. Later turns keep
//! that cut until they no longer fit, so each repeats the turn before and the model's prompt cache
//! holds. While a cut is in force no unit but the trigger takes more than a quarter, so a cut never
//! frees more than half.

use super::unit::{Loader, Unit};
use crate::{
    core::{
        Placement, SortKey,
        batch::{Cut, Place, Trigger},
        state::{Item, Step},
    },
    error::Result,
};

const OMITTED: &str = "[Some messages are omitted here.]";
const GAP: &str = "[Some messages here were never read.]";

pub struct Budget<'a> {
    pub loader: &'a Loader<'a>,
    pub trigger: Option<&'a Trigger>,
    pub max_chars: usize,
    /// What the fixed lines take.
    pub reserved: usize,
}

/// What comes before the trigger.
pub struct Selection {
    pub cut: Option<Cut>,
    /// Oldest first.
    pub units: Vec<Unit>,
    pub chars: usize,
}

impl Selection {
    fn push(&mut self, unit: Unit) {
        self.chars += unit.chars();
        self.units.push(unit);
    }
}

fn is_root(step: &Step) -> bool {
    matches!(step.item, Item::Message(message) if message.placement == Placement::Root)
}

impl<'a> Budget<'a> {
    /// Keeps the cut of the turn before if that still fits, and otherwise makes a new one.
    pub fn select(&self, previous: Option<Cut>, trigger_chars: usize) -> Result<Selection> {
        // A turn for an old trigger has no use for a cut that was made after it.

        let previous = previous.filter(|cut| cut.from.order < self.end());

        if let Some(room) = self.max_chars.checked_sub(self.reserved + trigger_chars) {
            let selection = self.collect(previous, room)?;
            if selection.chars <= room {
                return Ok(selection);
            }
        }
        self.with_cut(Some(self.new_cut(trigger_chars)?))
    }

    pub fn with_cut(&self, cut: Option<Cut>) -> Result<Selection> {
        self.collect(cut, usize::MAX)
    }

    /// The trigger's place, or else one after every message.
    fn end(&self) -> SortKey {
        self.trigger
            .and_then(|trigger| trigger.order)
            .unwrap_or(SortKey::END)
    }

    fn steps(&self) -> impl Iterator<Item = Step<'a>> + use<'a> {
        self.loader.reader.state.steps_before(self.trigger)
    }

    /// The root, unless it is the trigger or comes after it.
    fn root(&self) -> Option<Item<'a>> {
        let root = self
            .loader
            .reader
            .state
            .root()
            .filter(|root| root.is_shown() && root.stands_alone())?;
        let is_earlier = self.trigger.is_none_or(|trigger| {
            root.id.as_ref() != Some(&trigger.id)
                && trigger.order.is_none_or(|end| root.order < end)
        });
        is_earlier.then_some(Item::Message(root))
    }

    fn load(&self, item: Item, is_cut: bool) -> Result<Unit> {
        let unit = self.loader.load(item)?;
        Ok(if is_cut {
            unit.fitted(self.max_chars / 4)
        } else {
            unit
        })
    }

    /// Where each gap before the trigger ends, oldest first.
    fn gap_ends(&self) -> Vec<SortKey> {
        self.loader
            .reader
            .state
            .stretches()
            .skip(1)
            .map(|stretch| stretch.from)
            .filter(|&from| from <= self.end())
            .collect()
    }

    /// All that a cut keeps. It stops early once that is more than `room`.
    fn collect(&self, cut: Option<Cut>, room: usize) -> Result<Selection> {
        let mut selection = Selection {
            cut,
            units: Vec::new(),
            chars: 0,
        };
        let mut gap_ends = self.gap_ends();
        let mut root = self.root();
        let mut is_omitting = false;
        for step in self.steps() {
            if selection.chars > room {
                break;
            }
            if is_root(&step) || cut.is_none_or(|cut| cut.keeps(step.place, step.is_other_bot())) {
                if passes_gap(&mut gap_ends, step.place) {
                    selection.push(Unit::note(GAP));
                }
                selection.push(self.load(step.item, cut.is_some())?);
                root = root.filter(|_| !is_root(&step));
                is_omitting = false;
                continue;
            }
            if !std::mem::replace(&mut is_omitting, true) {
                selection.push(Unit::note(OMITTED));
            }
            if cut.is_some_and(|cut| step.place < cut.from) {
                break;
            }
        }
        if let Some(root) = root {
            selection.push(self.load(root, cut.is_some())?);
        }
        selection.units.reverse();
        Ok(selection)
    }

    /// People's messages and the bot's own turns are taken first, newest first. Other bots'
    /// messages get what is left if all of those have fitted.
    fn new_cut(&self, trigger_chars: usize) -> Result<Cut> {
        let (omitted_chars, gap_chars) = (Unit::note(OMITTED).chars(), Unit::note(GAP).chars());
        let mut steps = self.steps().filter(|step| !is_root(step));
        // The message before the trigger is kept whatever it costs.
        let Some(last) = steps.next() else {
            return Ok(Cut {
                from: Place::START,
                bots_from: Place::START,
            });
        };
        let mut spent = self.reserved + trigger_chars + omitted_chars + gap_chars;
        for item in self.root().into_iter().chain([last.item]) {
            spent += self.load(item, true)?.chars();
        }
        let mut room = (self.max_chars / 4 * 3).saturating_sub(spent);

        let mut cut = Cut {
            from: last.place,
            bots_from: last.place,
        };
        let mut gap_ends = self.gap_ends();

        let mut has_passed_bots = false;
        for step in steps {
            has_passed_bots |= step.is_other_bot();
            if step.is_other_bot() {
                continue;
            }
            let mut cost = self.load(step.item, true)?.chars();
            if std::mem::take(&mut has_passed_bots) {
                cost += omitted_chars;
            }
            if passes_gap(&mut gap_ends, step.place) {
                cost += gap_chars;
            }
            let Some(left) = room.checked_sub(cost) else {
                return Ok(cut);
            };
            room = left;
            cut.from = step.place;
        }

        cut.from = Place::START;
        room = room.saturating_sub(gap_ends.len() * gap_chars);
        for step in self
            .steps()
            .filter(|step| step.is_other_bot() && !is_root(step) && step.place < last.place)
        {
            let Some(left) = room.checked_sub(self.load(step.item, true)?.chars()) else {
                break;
            };
            room = left;
            cut.bots_from = step.place;
        }
        Ok(cut)
    }
}

/// Whether, going back in time, a gap lies between the previous step and this place.
fn passes_gap(gap_ends: &mut Vec<SortKey>, place: Place) -> bool {
    let still_ahead = gap_ends.partition_point(|&end| end <= place.order);
    gap_ends.drain(still_ahead..).len() > 0
}

//! Which parts of a conversation fit its budget.
//!
//! A conversation that has outgrown its budget is cut to three quarters of it. Later turns keep
//! that cut until they no longer fit, so each repeats the turn before and the model's prompt cache
//! holds. While a cut is in force no unit but the trigger takes more than a quarter, so a cut never
//! frees more than half.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use super::{element::Stamper, loader::Loader, unit::Unit};
use crate::{
    core::{
        SortKey,
        batch::{Batch, Cut, Place},
        state::{Item, MessageIndex, MessageState, PlacedItem},
    },
    error::Result,
};

const OMITTED: &str = "[Some messages are omitted here.]";
const GAP: &str = "[Some messages here were never read.]";

pub struct Budget<'a> {
    pub loader: &'a Loader<'a>,
    pub batch: &'a Batch,
    pub max_chars: usize,
    /// What the fixed lines take.
    pub reserved: usize,
    /// The summary, which is shown in place of the dropped messages that it covers.
    pub summary: Option<Unit>,
    /// The items that have been loaded. A new cut looks at each several times, and one may take
    /// megabytes to read.
    pub fitted: RefCell<BTreeMap<ItemKey, Rc<Fitted>>>,
}

/// An item's place and, since messages whose place is a guess may share one, its message.
type ItemKey = (Place, Option<MessageIndex>);

/// An item as a cut gives it.
pub struct Fitted {
    /// With its tool results and files.
    full: Unit,
    /// With its tool results and files emptied. None if it can have neither.
    brief: Option<Unit>,
}

impl Fitted {
    fn brief(&self) -> &Unit {
        self.brief.as_ref().unwrap_or(&self.full)
    }
}

/// The units that stand before and after the trigger.
pub struct Selection {
    pub cut: Option<Cut>,
    /// Oldest first.
    pub before: Vec<Unit>,
    pub after: Vec<Unit>,
    pub chars: usize,
}

/// An item, or a run of other bots' replies that one line stands for.
struct BudgetItem<'a> {
    first: PlacedItem<'a>,
    /// The replies of the run, newest first.
    left_out: Vec<&'a MessageState>,
}

impl BudgetItem<'_> {
    fn key(&self) -> ItemKey {
        let message = match self.first.item {
            Item::Message(message) | Item::LeftOut(message) => Some(message.index),
            Item::Turns(group) => group.turns.first().copied(),
        };
        (self.first.place, message)
    }
}

/// The room that a new cut has left.
struct Room {
    chars: usize,
    stamper: Stamper,
}

impl Room {
    /// False if the unit and `extra` characters do not fit.
    fn take(&mut self, unit: &Unit, extra: usize) -> bool {
        let chars = unit.stamped_chars(&mut self.stamper);
        self.take_chars(chars + extra)
    }

    fn take_chars(&mut self, chars: usize) -> bool {
        let left = self.chars.checked_sub(chars);
        self.chars = left.unwrap_or(self.chars);
        left.is_some()
    }
}

impl<'a> Budget<'a> {
    /// Keeps a cut of an earlier turn if one still suits, and otherwise makes a new one.
    pub fn select(&self, trigger_chars: usize) -> Result<Selection> {
        let cuts = self.loader.reader.state.cuts();
        // A turn for an old trigger has no use for a cut that was made after it.
        let usable = |cut: Option<Cut>| {
            cut.filter(|cut| cut.from.max(cut.details_from).order < self.batch.end())
        };
        let earlier_cuts = match cuts.of_asker(self.loader.asker, self.max_chars) {
            Some(own) => [usable(own.cut), None],
            // A new asker can share the prompt cache of the others.
            None => [None, usable(cuts.newest(self.max_chars))],
        };

        let spent = self.reserved + trigger_chars;
        let distinct = if earlier_cuts[0] == earlier_cuts[1] {
            1
        } else {
            2
        };
        for cut in earlier_cuts.into_iter().take(distinct) {
            let selection = self.collect(cut, self.max_chars.saturating_sub(spent))?;
            let total = spent + selection.chars;
            // After deletions, or under another asker's cut, there may be room for much more.
            let is_wasteful =
                cut.is_some_and(|cut| cut != Cut::default()) && total < self.max_chars / 2;
            if total <= self.max_chars && !is_wasteful {
                return Ok(selection);
            }
        }
        self.with_cut(Some(self.new_cut(trigger_chars)?))
    }

    pub fn with_cut(&self, cut: Option<Cut>) -> Result<Selection> {
        self.collect(cut, usize::MAX)
    }

    /// Newest first.
    fn candidates(&self) -> impl Iterator<Item = BudgetItem<'a>> + use<'a> {
        let mut items = self.loader.reader.state.items_of(self.batch).peekable();
        std::iter::from_fn(move || {
            let mut first = items.next()?;
            let mut left_out = Vec::new();
            while let Item::LeftOut(reply) = first.item {
                left_out.push(reply);
                let is_left_out = |earlier: &PlacedItem| matches!(earlier.item, Item::LeftOut(_));
                let Some(earlier) = items.next_if(is_left_out) else {
                    break;
                };
                first = earlier;
            }
            Some(BudgetItem { first, left_out })
        })
    }

    /// The root, unless it is the trigger or comes after it.
    fn root(&self) -> Option<BudgetItem<'a>> {
        let state = self.loader.reader.state;
        let root = state
            .root()
            .filter(|root| root.is_shown() && root.stands_alone())?;
        let is_earlier = !self.batch.is_trigger(root) && root.order < self.batch.end();
        is_earlier.then_some(BudgetItem {
            first: PlacedItem {
                place: Place::of(root.order),
                item: Item::Message(root),
            },
            left_out: Vec::new(),
        })
    }

    fn load(&self, candidate: &BudgetItem) -> Result<Unit> {
        match candidate.first.item {
            Item::Message(message) => self.loader.message(message),
            Item::Turns(group) => self.loader.turns(group),
            Item::LeftOut(_) => self.loader.left_out(&candidate.left_out),
        }
    }

    fn fitted(&self, candidate: &BudgetItem) -> Result<Rc<Fitted>> {
        if let Some(known) = self.fitted.borrow().get(&candidate.key()) {
            return Ok(known.clone());
        }
        Ok(self.fit(candidate, self.load(candidate)?))
    }

    fn fit(&self, candidate: &BudgetItem, unit: Unit) -> Rc<Fitted> {
        let fitted = Rc::new(Fitted {
            brief: unit
                .may_have_details()
                .then(|| unit.clone().without_details().fitted(self.max_chars / 4)),
            full: unit.fitted(self.max_chars / 4),
        });
        self.fitted
            .borrow_mut()
            .insert(candidate.key(), fitted.clone());
        fitted
    }

    fn load_under(&self, cut: Option<Cut>, candidate: &BudgetItem) -> Result<Unit> {
        Ok(match cut {
            Some(cut) if candidate.first.place < cut.details_from => {
                self.fitted(candidate)?.brief().clone()
            }
            Some(_) => self.fitted(candidate)?.full.clone(),
            None => {
                let unit = self.load(candidate)?;
                if unit.chars() > self.max_chars {
                    self.fit(candidate, unit.clone());
                }
                unit
            }
        })
    }

    /// Where each gap before the trigger ends, oldest first.
    fn gap_ends(&self) -> Vec<SortKey> {
        let stretches = self.loader.reader.state.stretches();
        let starts = stretches.skip(1).map(|stretch| stretch.from);
        starts.filter(|&from| from <= self.batch.end()).collect()
    }

    /// All that a cut keeps. It stops early once that is more than `room`.
    fn collect(&self, cut: Option<Cut>, room: usize) -> Result<Selection> {
        let (mut before, mut after, mut chars) = (Vec::new(), Vec::new(), 0);
        let mut gap_ends = self.gap_ends();
        let mut root = self.root();
        let (mut is_omitting, mut has_dropped) = (false, false);
        let is_summarized = |candidate: &BudgetItem| {
            self.summary.is_some() && self.loader.reader.state.is_summarized(candidate.first.item)
        };
        let mut candidates = self.candidates();
        while let Some(candidate) = candidates.next() {
            if chars > room {
                break;
            }
            let placed = candidate.first;
            let units = match self.loader.reader.state.follows_trigger(placed, self.batch) {
                true => &mut after,
                false => &mut before,
            };
            let kept_before = units.len();
            let is_kept = placed.is_root()
                || cut.is_none_or(|cut| cut.keeps(placed.place, placed.is_other_bot()));
            if is_kept {
                units.extend(passes_gap(&mut gap_ends, placed.place).then(|| Unit::note(GAP)));
                units.push(self.load_under(cut, &candidate)?);
                root = root.filter(|_| !placed.is_root());
                is_omitting = false;
            }
            let ends_here = !is_kept && cut.is_some_and(|cut| placed.place < cut.from);
            if !is_kept && !is_omitting {
                // Only what no summary covers is marked.
                let is_marked =
                    |earlier: BudgetItem| !earlier.first.is_root() && !is_summarized(&earlier);
                is_omitting =
                    !is_summarized(&candidate) || (ends_here && candidates.any(is_marked));
                units.extend(is_omitting.then(|| Unit::note(OMITTED)));
            }
            has_dropped |= !is_kept;
            chars += units[kept_before..].iter().map(Unit::chars).sum::<usize>();
            if ends_here {
                break;
            }
        }
        before.extend(self.summary.clone().filter(|_| has_dropped));
        if let Some(root) = root {
            before.push(self.load_under(cut, &root)?);
        }
        before.reverse();
        after.reverse();

        let mut stamper = Stamper::default();
        let chars = before
            .iter()
            .chain(&after)
            .map(|unit| unit.stamped_chars(&mut stamper))
            .sum();
        Ok(Selection {
            cut,
            before,
            after,
            chars,
        })
    }

    /// Gives the room, newest first, to people's messages and the bot's own turns. If all of those
    /// fit, what is left goes to other bots' messages, and then to tool results and files.
    fn new_cut(&self, trigger_chars: usize) -> Result<Cut> {
        // A cut for a large trigger is not kept, so it need not leave room for later turns.
        let is_for_one_turn = trigger_chars > self.max_chars / 4;
        let target = if is_for_one_turn {
            self.max_chars
        } else {
            self.max_chars / 4 * 3
        };
        let marks = Unit::note(OMITTED).chars()
            + Unit::note(GAP).chars()
            + self.summary.as_ref().map_or(0, Unit::chars);
        let mut room = Room {
            chars: target.saturating_sub(self.reserved + trigger_chars + marks),
            stamper: Stamper::default(),
        };

        let kept_from = self.take_pinned(&mut room)?;
        let mut cut = Cut {
            from: kept_from,
            bots_from: kept_from,
            details_from: kept_from,
            is_for_one_turn,
        };
        if let Some(from) = self.take_people(&mut room, kept_from)? {
            return Ok(Cut { from, ..cut });
        }
        cut.from = Place::START;
        if let Some(bots_from) = self.take_bots(&mut room, kept_from)? {
            return Ok(Cut { bots_from, ..cut });
        }
        cut.bots_from = Place::START;
        cut.details_from = self
            .take_details(&mut room, kept_from)?
            .unwrap_or(Place::START);
        Ok(cut)
    }

    /// The root and the newest item are kept whatever they cost. It gives the place
    /// of that item.
    fn take_pinned(&self, room: &mut Room) -> Result<Place> {
        let (mut pinned, mut kept_from) = (Vec::new(), Place::START);
        for candidate in self
            .candidates()
            .filter(|candidate| !candidate.first.is_root())
            .take(2)
        {
            pinned.push(self.fitted(&candidate)?.full.chars());
            kept_from = candidate.first.place;
            if candidate.left_out.is_empty() {
                break;
            }
        }
        if let Some(root) = self.root() {
            let fitted = self.fitted(&root)?;
            let unit = if root.first.place < kept_from {
                fitted.brief()
            } else {
                &fitted.full
            };
            pinned.push(unit.chars());
        }
        let chars = pinned.iter().map(|chars| chars + Stamper::CHARS).sum();
        room.chars = room.chars.saturating_sub(chars);
        Ok(kept_from)
    }

    fn before(&self, place: Place) -> impl Iterator<Item = BudgetItem<'a>> + use<'a> {
        self.candidates()
            .filter(move |candidate| candidate.first.place < place)
    }

    // `take_people`, `take_bots` and `take_details` go back from `from` until the room is used up.
    // Each gives the oldest place that fitted, or None if everything did.

    fn take_people(&self, room: &mut Room, mut from: Place) -> Result<Option<Place>> {
        let mut gap_ends = self.gap_ends();
        let mut marks = 0;
        for candidate in self
            .before(from)
            .filter(|candidate| !candidate.first.is_root())
        {
            if candidate.first.is_other_bot() {
                marks = Unit::note(OMITTED).chars();
                continue;
            }
            if passes_gap(&mut gap_ends, candidate.first.place) {
                marks += Unit::note(GAP).chars();
            }
            if !room.take(self.fitted(&candidate)?.brief(), std::mem::take(&mut marks)) {
                return Ok(Some(from));
            }
            from = candidate.first.place;
        }
        room.chars = room
            .chars
            .saturating_sub(gap_ends.len() * Unit::note(GAP).chars());
        Ok(None)
    }

    fn take_bots(&self, room: &mut Room, mut from: Place) -> Result<Option<Place>> {
        let is_reply =
            |candidate: &BudgetItem| candidate.first.is_other_bot() && !candidate.first.is_root();
        for candidate in self.before(from).filter(is_reply) {
            if !room.take(self.fitted(&candidate)?.brief(), 0) {
                return Ok(Some(from));
            }
            from = candidate.first.place;
        }
        Ok(None)
    }

    fn take_details(&self, room: &mut Room, mut from: Place) -> Result<Option<Place>> {
        for candidate in self.before(from) {
            let fitted = self.fitted(&candidate)?;
            if !room.take_chars(fitted.full.chars().saturating_sub(fitted.brief().chars())) {
                return Ok(Some(from));
            }
            from = candidate.first.place;
        }
        Ok(None)
    }
}

/// Whether, going back in time, a gap lies between the previous item and this place.
fn passes_gap(gap_ends: &mut Vec<SortKey>, place: Place) -> bool {
    let still_ahead = gap_ends.partition_point(|&end| end <= place.order);
    gap_ends.drain(still_ahead..).len() > 0
}

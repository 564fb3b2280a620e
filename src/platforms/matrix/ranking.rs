//! Gives the events of a listing their places.
//!
//! Only a listing tells Matrix's order. Most events are dated in that order too, and get a
//! *natural* place, made of their time and their id, which is the same at every reading. An event
//! that is dated out of order, as a bridge may do, goes just before the next one that is not. A
//! place that the transcript holds never changes.

use crate::core::{MessageId, SortKey, text::short_hash, time::Millis};

/// A thread's root is before its replies whatever its date, and leaves room for a lead-in.
pub const ROOT: SortKey = SortKey(1 << 40);
/// The bits of a natural place that tell events of one millisecond apart.
const ID_BITS: u32 = 21;
/// The distance between misdated events.
const STEP: u64 = 512;
/// The room for misdated events at the end of a listing. It holds the longest thread.
const ROOM_AT_END: u64 = 64 << ID_BITS;
/// How far another server's clock may be ahead of ours.
const CLOCK_SLACK: Millis = 5 * 60_000;

pub struct ListedEvent<'a> {
    pub id: &'a MessageId,
    pub time: Millis,
    /// The place that the transcript holds.
    pub known: Option<SortKey>,
}

#[derive(Clone, Copy)]
pub struct Bounds {
    /// Every event comes after this place.
    pub floor: SortKey,
    /// Every event comes before this place, if there is one.
    pub ceiling: Option<SortKey>,
    /// Without a ceiling, misdated events at the end are taken to be newer than this place.
    pub newest: SortKey,
    /// The events after the last known one are newer than this place, however they are dated.
    pub read_through: SortKey,
    pub now: Millis,
}

impl Bounds {
    /// For replies, or a room's events, of which nothing else is known.
    pub fn open(now: Millis) -> Self {
        Self {
            floor: ROOT,
            ceiling: None,
            newest: SortKey::START,
            read_through: SortKey::START,
            now,
        }
    }
}

/// None for an event that is dated in the future.
pub fn natural(id: &MessageId, time: Millis, now: Millis) -> Option<SortKey> {
    let time = u64::try_from(time).ok().filter(|_| is_past(time, now))?;
    Some(SortKey((time << ID_BITS) | (hash(id) % (1 << ID_BITS))))
}

pub fn is_past(time: Millis, now: Millis) -> bool {
    time <= now.saturating_add(CLOCK_SLACK)
}

fn hash(id: &MessageId) -> u64 {
    short_hash(id.as_str().as_bytes())
}

/// One place for each event. The events come oldest first.
pub fn rank(events: &[ListedEvent], bounds: Bounds) -> Vec<SortKey> {
    let limits = limits(events, bounds);
    let mut places = vec![SortKey::START; events.len()];
    let mut last = bounds.floor;
    // The events that wait for the next one with a place of its own.
    let mut misdated = Vec::new();

    let last_known = events.iter().rposition(|event| event.known.is_some());

    for (index, event) in events.iter().enumerate() {
        let is_past_known = last_known.is_none_or(|last_known| index > last_known);
        let lower = if is_past_known {
            last.max(bounds.read_through)
        } else {
            last
        };
        let fits = |place: &SortKey| {
            place.0 > lower.0.saturating_add(misdated.len() as u64) && *place < limits[index]
        };
        let natural = || natural(event.id, event.time, bounds.now).filter(fits);
        let Some(place) = event.known.or_else(natural) else {
            misdated.push(index);
            continue;
        };
        places[index] = place;
        if place > last {
            fit_between(last, place, &misdated, events, &mut places);
            misdated.clear();
            last = place;
        }
    }
    let end = SortKey(last.max(bounds.newest).0.saturating_add(ROOM_AT_END));
    let end = bounds
        .ceiling
        .filter(|&ceiling| ceiling > last)
        .unwrap_or(end);
    fit_between(last, end, &misdated, events, &mut places);
    places
}

/// For each event, the place that it must stay before.
fn limits(events: &[ListedEvent], bounds: Bounds) -> Vec<SortKey> {
    let mut limit = bounds.ceiling.unwrap_or(SortKey::END);
    let mut limits = vec![limit; events.len()];
    for (index, event) in events.iter().enumerate().rev() {
        limits[index] = limit;
        if let Some(known) = event.known.filter(|&known| known > bounds.floor) {
            limit = limit.min(known);
        }
    }
    limits
}

/// Places the misdated events between two others. They go close to `upper`, which leaves room below
/// for the listing's older pages.
fn fit_between(
    lower: SortKey,
    upper: SortKey,
    misdated: &[usize],
    events: &[ListedEvent],
    places: &mut [SortKey],
) {
    let room = upper.0.saturating_sub(lower.0);
    let step = (room / (2 * misdated.len() as u64 + 1)).clamp(1, STEP);
    for (distance, &index) in (1..).zip(misdated.iter().rev()) {
        // The hash keeps an event from taking the very place of one that was deleted.
        let offset = distance * step - hash(events[index].id) % step;
        places[index] = SortKey(upper.0.saturating_sub(offset));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NOW: Millis = 1_800_000_000_000;
    const OPEN: Bounds = Bounds {
        floor: ROOT,
        ceiling: None,
        newest: SortKey::START,
        read_through: SortKey::START,
        now: NOW,
    };

    /// Each event is its number, its time and its known place.
    fn ranked(events: &[(usize, Millis, Option<SortKey>)], bounds: Bounds) -> Vec<SortKey> {
        let id = |number| MessageId::new(&format!("${number}"));
        let ids: Vec<MessageId> = events.iter().map(|event| id(event.0)).collect();
        let listed = |(&(_, time, known), id)| ListedEvent { id, time, known };
        rank(
            &events.iter().zip(&ids).map(listed).collect::<Vec<_>>(),
            bounds,
        )
    }

    #[test]
    fn a_misdated_event_moves_no_other() {
        let (first, last) = ((0, NOW - 20, None), (2, NOW - 10, None));
        let alone = ranked(&[first, last], OPEN);
        for time in [1_000_000_000_000, NOW + 3_600_000] {
            let places = ranked(&[first, (1, time, None), last], OPEN);
            assert_eq!([places[0], places[2]], alone[..]);
            assert!(places[0] < places[1] && places[1] < places[2]);
        }
    }

    #[test]
    fn a_misdated_newest_event_follows_a_place_that_is_not_listed() {
        let redacted = ranked(&[(1, NOW - 10_000, None)], OPEN)[0];
        let bounds = Bounds {
            newest: redacted,
            ..OPEN
        };
        let places = ranked(&[(0, NOW - 20_000, None), (2, 1000, None)], bounds);
        assert!(places[0] < redacted && redacted < places[1]);
    }

    fn any_time() -> impl Strategy<Value = Millis> {
        prop_oneof![NOW - 5..NOW, NOW - 100_000..NOW, 0..NOW * 2]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(21),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// The thread grows by one event at a time. Some events are stored, and some are redacted.
        #[test]
        fn places_follow_the_listing_whatever_the_dates(
            steps in prop::collection::vec((any_time(), any::<bool>(), 0..200usize), 1..60),
        ) {
            let mut listing = Vec::new();
            let mut newest = SortKey::START;
            for (number, (time, is_stored, redacted)) in steps.into_iter().enumerate() {
                if redacted < listing.len() {
                    listing.remove(redacted);
                }
                listing.push((number, time, None));
                let places = ranked(&listing, Bounds { newest, read_through: newest, ..OPEN });

                prop_assert!(places[0] > ROOT && places.is_sorted_by(|a, b| a < b));
                for (event, place) in listing.iter().zip(&places) {
                    prop_assert!(event.2.is_none_or(|known| known == *place));
                }
                if is_stored {
                    let place = places[places.len() - 1];
                    prop_assert!(place > newest);
                    listing.last_mut().unwrap().2 = Some(place);
                    newest = newest.max(place);
                }
            }
        }
    }
}

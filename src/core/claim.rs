//! Which caller may answer in a session, so that replicas take turns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{MessageId, SortKey, time::Millis};

/// What became of a request for a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Claim {
    /// A commit has answered the trigger.
    Answered,
    /// This caller holds the session.
    Granted,
    /// Another caller will answer the trigger.
    Duplicate,
    /// Another caller holds it for another trigger. Call again.
    Busy,
}

/// What became of a renewal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Renewal {
    /// The session is still this caller's.
    Granted,
    /// Another caller holds it, or the trigger is answered.
    Lost,
}

/// One `turn.begin` that asks for a claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claimant {
    /// The nonce of its batch id.
    pub ticket: u64,
    /// A hash of its `callId`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
    pub trigger: MessageId,
    /// The trigger's place, if it is known.
    pub order: Option<SortKey>,
    /// With `upToNow`, a hash of the asker's id, if that is known. The turn will answer that
    /// asker's later messages too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gathers_for: Option<u64>,
}

impl Claimant {
    /// A call that is repeated has a new ticket, and is still the same caller.
    fn is(&self, other: &Self) -> bool {
        let is_repeat = self.call.is_some() && self.call == other.call;
        self.ticket == other.ticket || (is_repeat && self.trigger == other.trigger)
    }
}

/// How long a claim, or a place among those who wait, lasts. Its times are the store's: the
/// machine's uptime for a folder, and the server's clock for a database.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub from: Millis,
    pub until: Millis,
}

impl Term {
    pub fn new(from: Millis, length: Millis) -> Self {
        Self {
            from,
            until: from.saturating_add(length),
        }
    }

    /// A term that begins in the future is from before the machine was restarted.
    fn holds_at(self, now: Millis) -> bool {
        (self.from..self.until).contains(&now)
    }
}

/// A caller's hold on the session, or its place among those who wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Booking {
    claimant: Claimant,
    term: Term,
    /// The other messages that a holder's turn will answer.
    #[serde(default)]
    covers: Vec<MessageId>,
    /// The tickets of a holder's other tries at the same call. A try that its caller has given up
    /// can arrive after the repeat, as from a daemon that was paused. Nothing tells which of them
    /// the caller got, so all share the claim.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_tries: Vec<u64>,
}

/// A claim remembers this many of its caller's latest tries, beside the first.
const MOST_OTHER_TRIES: usize = 16;

impl Booking {
    fn new(claimant: &Claimant, term: Term) -> Self {
        Self {
            claimant: claimant.clone(),
            term,
            covers: Vec::new(),
            other_tries: Vec::new(),
        }
    }

    fn has_ticket(&self, ticket: u64) -> bool {
        self.claimant.ticket == ticket || self.other_tries.contains(&ticket)
    }

    fn is_of(&self, claimant: &Claimant) -> bool {
        self.claimant.is(claimant) || self.has_ticket(claimant.ticket)
    }

    fn add_try(&mut self, ticket: u64) {
        if !self.has_ticket(ticket) {
            self.other_tries.insert(0, ticket);
            self.other_tries.truncate(MOST_OTHER_TRIES);
        }
    }

    fn will_answer(&self, trigger: &MessageId) -> bool {
        self.claimant.trigger == *trigger || self.covers.contains(trigger)
    }
}

/// A trigger whose caller was told `duplicate`, because an earlier caller waits to answer the same
/// asker. That caller must now answer this trigger too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Handover {
    trigger: MessageId,
    /// The waiting caller's own trigger. Unlike its ticket, this stays the same when it calls
    /// again.
    to: MessageId,
    term: Term,
}

/// A handover is kept for longer than any caller goes on repeating its call.
const HANDOVER_LASTS: Millis = 24 * 3_600_000;

/// Tells whether a commit has answered a message.
pub type IsAnswered<'a> = &'a dyn Fn(&MessageId) -> bool;

/// One session's claims.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claims {
    holder: Option<Booking>,
    /// In the order in which they came. Each must keep asking, so one that has died drops out.
    waiters: Vec<Booking>,
    #[serde(default)]
    handovers: Vec<Handover>,
}

impl Claims {
    pub fn is_held(&self) -> bool {
        self.holder.is_some()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// If the session is busy and there is a `wait`, the claimant keeps a place for that long.
    pub fn request(
        &mut self,
        claimant: &Claimant,
        is_answered: IsAnswered,
        hold: Term,
        wait: Option<Term>,
    ) -> Claim {
        let claim = self.decide(claimant, is_answered, hold.from);
        match (claim, wait) {
            (Claim::Granted, _) => self.hold(claimant, hold),
            (Claim::Busy, Some(term)) => self.keep_place(Booking::new(claimant, term)),
            _ => self.leave(claimant),
        }
        claim
    }

    /// Gives the claimant a place among those who wait, and never the session, because it is still
    /// settling. `Busy` means that it has that place, or the session from an earlier try.
    pub fn stand_by(&mut self, claimant: &Claimant, is_answered: IsAnswered, wait: Term) -> Claim {
        let claim = self.decide(claimant, is_answered, wait.from);
        if let Claim::Answered | Claim::Duplicate = claim {
            self.leave(claimant);
            return claim;
        }
        if !self
            .holder
            .as_ref()
            .is_some_and(|holder| holder.is_of(claimant))
        {
            self.keep_place(Booking::new(claimant, wait));
        }
        Claim::Busy
    }

    /// Asks again as `turn.begin` returns, and notes in `covers` the other messages that the turn
    /// will answer.
    pub fn confirm(
        &mut self,
        claimant: &Claimant,
        is_answered: IsAnswered,
        hold: Term,
        covers: Vec<MessageId>,
    ) -> Claim {
        let claim = self.request(claimant, is_answered, hold, None);
        if let (Claim::Granted, Some(holder)) = (claim, &mut self.holder) {
            if holder.other_tries.is_empty() {
                holder.covers = covers;
            } else {
                // Only what every try covers is sure to be answered.
                holder.covers.retain(|id| covers.contains(id));
            }
        }
        claim
    }

    /// A claim that has run out can be renewed, as long as nobody else has taken the session.
    pub fn renew(&mut self, claimant: &Claimant, is_answered: IsAnswered, hold: Term) -> Renewal {
        self.expire(hold.from);
        let is_another = |holder: &Booking| !holder.is_of(claimant);
        if self.holder.as_ref().is_some_and(is_another)
            || self.unanswered(claimant, is_answered).is_empty()
        {
            self.release(claimant.ticket);
            return Renewal::Lost;
        }
        self.hold(claimant, hold);
        self.expire(hold.from);
        Renewal::Granted
    }

    pub fn release(&mut self, ticket: u64) {
        self.holder.take_if(|holder| holder.has_ticket(ticket));
        self.waiters.retain(|waiter| !waiter.has_ticket(ticket));
    }

    /// Releases what a failed call has booked, unless its caller may have got the claim by another
    /// try.
    pub fn abandon_try(&mut self, ticket: u64) {
        let is_shared =
            |holder: &Booking| holder.has_ticket(ticket) && !holder.other_tries.is_empty();
        if !self.holder.as_ref().is_some_and(is_shared) {
            self.release(ticket);
        }
    }

    /// Releases a committed turn's claim. It also forgets the handovers to that turn's trigger, and
    /// those that are answered.
    pub fn finish(&mut self, ticket: u64, trigger: Option<&MessageId>, is_answered: IsAnswered) {
        self.release(ticket);
        self.handovers
            .retain(|handover| Some(&handover.to) != trigger && !is_answered(&handover.trigger));
    }

    fn decide(&mut self, claimant: &Claimant, is_answered: IsAnswered, now: Millis) -> Claim {
        self.expire(now);
        let triggers = self.unanswered(claimant, is_answered);
        match &self.holder {
            _ if triggers.is_empty() => return Claim::Answered,
            Some(holder) if holder.is_of(claimant) => return Claim::Granted,
            Some(holder) if triggers.iter().all(|id| holder.will_answer(id)) => {
                return Claim::Duplicate;
            }
            _ => {}
        }
        if let Some(to) = self.waiter_for_same_asker(claimant) {
            self.hand_over(triggers, to, now);
            return Claim::Duplicate;
        }
        match self.holder.is_none() && self.is_next(claimant) {
            true => Claim::Granted,
            false => Claim::Busy,
        }
    }

    /// The unanswered ones among the claimant's own trigger and those that were handed over to it.
    fn unanswered(&self, claimant: &Claimant, is_answered: IsAnswered) -> Vec<MessageId> {
        let taken_over = self
            .handovers
            .iter()
            .filter(|handover| handover.to == claimant.trigger);
        let triggers = taken_over
            .map(|handover| &handover.trigger)
            .chain([&claimant.trigger]);
        triggers.filter(|id| !is_answered(id)).cloned().collect()
    }

    /// The trigger of an earlier caller that waits to answer the same asker.
    fn waiter_for_same_asker(&self, claimant: &Claimant) -> Option<MessageId> {
        let asker = claimant.gathers_for?;
        let waiters = self.waiters.iter().map(|waiter| &waiter.claimant);
        let mut earlier = waiters.take_while(|waiter| !waiter.is(claimant));
        earlier
            .find(|waiter| waiter.gathers_for == Some(asker))
            .map(|waiter| waiter.trigger.clone())
    }

    fn hand_over(&mut self, triggers: Vec<MessageId>, to: MessageId, now: Millis) {
        self.handovers
            .retain(|handover| !triggers.contains(&handover.trigger));
        let term = Term::new(now, HANDOVER_LASTS);
        let others = triggers.into_iter().filter(|trigger| *trigger != to);
        self.handovers.extend(others.map(|trigger| Handover {
            trigger,
            to: to.clone(),
            term,
        }));
    }

    /// Makes the claimant the holder. If it is that already, its booking stays, because a renewal
    /// knows neither its `callId` nor what it covers.
    fn hold(&mut self, claimant: &Claimant, term: Term) {
        let own = self.holder.take_if(|holder| holder.is_of(claimant));
        self.leave(claimant);
        let mut booking = own.unwrap_or_else(|| Booking::new(claimant, term));
        booking.term = term;
        booking.add_try(claimant.ticket);
        self.holder = Some(booking);
    }

    fn leave(&mut self, claimant: &Claimant) {
        self.holder.take_if(|holder| holder.is_of(claimant));
        self.waiters.retain(|waiter| !waiter.claimant.is(claimant));
    }

    fn expire(&mut self, now: Millis) {
        self.holder.take_if(|holder| !holder.term.holds_at(now));
        self.waiters.retain(|waiter| waiter.term.holds_at(now));
        self.handovers
            .retain(|handover| handover.term.holds_at(now));
    }

    fn keep_place(&mut self, booking: Booking) {
        match self
            .waiters
            .iter_mut()
            .find(|waiter| waiter.claimant.is(&booking.claimant))
        {
            Some(waiter) => *waiter = booking,
            None => self.waiters.push(booking),
        }
    }

    /// Those who wait go in the thread's order, and otherwise in the order in which they came.
    fn is_next(&self, claimant: &Claimant) -> bool {
        let waiters = self.waiters.iter().map(|waiter| &waiter.claimant);
        let first = waiters
            .chain([claimant])
            .min_by_key(|waiter| waiter.order.unwrap_or(SortKey::END));
        first.is_some_and(|first| first.is(claimant))
    }
}

#[cfg(test)]
mod tests {
    use super::{Claim::*, *};
    use crate::core::testing::given;

    const NONE: IsAnswered = &|_| false;

    fn claimant(ticket: u64, order: u64) -> Claimant {
        Claimant {
            ticket,
            call: None,
            gathers_for: None,
            trigger: given(order).id,
            order: Some(SortKey(order)),
        }
    }

    fn ask(claims: &mut Claims, ticket: u64, order: u64, now: Millis) -> Claim {
        claims.request(
            &claimant(ticket, order),
            NONE,
            Term::new(now, 100),
            Some(Term::new(now, 50)),
        )
    }

    #[test]
    fn those_who_wait_are_granted_in_the_threads_order() {
        let mut claims = Claims::default();
        let asked = [(1, 10), (2, 10), (3, 30), (4, 20)]
            .map(|(ticket, order)| ask(&mut claims, ticket, order, 0));
        assert_eq!(asked, [Granted, Duplicate, Busy, Busy]);
        claims.release(1);
        assert_eq!(
            [ask(&mut claims, 3, 30, 1), ask(&mut claims, 4, 20, 1)],
            [Busy, Granted]
        );
    }

    fn a_try(ticket: u64) -> Claimant {
        Claimant {
            call: Some(7),
            ..claimant(ticket, 10)
        }
    }

    #[test]
    fn a_try_that_was_given_up_never_costs_its_repeat_the_claim() {
        type Step = fn(&mut Claims, Term);
        let given_up: [Step; 4] = [
            |claims, term| _ = claims.stand_by(&a_try(1), NONE, term),
            |claims, term| _ = claims.request(&a_try(1), NONE, term, None),
            |claims, term| _ = claims.confirm(&a_try(1), NONE, term, Vec::new()),
            |claims, _| claims.abandon_try(1),
        ];
        let repeat: [Step; 4] = [
            |claims, term| assert_eq!(claims.request(&a_try(2), NONE, term, None), Granted),
            |claims, term| assert_eq!(claims.confirm(&a_try(2), NONE, term, Vec::new()), Granted),
            |claims, term| {
                assert_eq!(
                    claims.request(&claimant(3, 10), NONE, term, None),
                    Duplicate
                )
            },
            |claims, term| assert_eq!(claims.renew(&claimant(2, 10), NONE, term), Renewal::Granted),
        ];
        // Each bit says whose step comes next, so these are all the orders of the eight steps.
        for order in (0..=u8::MAX).filter(|order| order.count_ones() == 4) {
            let (mut claims, mut steps) = (Claims::default(), [given_up.iter(), repeat.iter()]);
            for bit in 0..8 {
                let step = steps[usize::from(order >> bit & 1)].next().unwrap();
                step(&mut claims, Term::new(0, 100));
            }
            claims.release(2);
            assert!(!claims.is_held(), "{order:08b}");
        }
    }

    #[test]
    fn a_message_that_only_one_try_covers_waits_for_the_turn() {
        let (mut claims, term) = (Claims::default(), Term::new(0, 100));
        claims.confirm(&a_try(2), NONE, term, vec![given(20).id]);
        claims.confirm(&a_try(1), NONE, term, vec![given(20).id, given(30).id]);
        assert_eq!(
            [ask(&mut claims, 3, 20, 0), ask(&mut claims, 4, 30, 0)],
            [Duplicate, Busy]
        );
    }

    #[test]
    fn a_waiter_answers_for_the_triggers_that_it_has_taken_over_also_after_busy() {
        let by_ines = |ticket, order| Claimant {
            gathers_for: Some(1),
            ..claimant(ticket, order)
        };
        let (mut claims, term) = (Claims::default(), Term::new(0, 100));
        claims.confirm(&by_ines(1, 10), NONE, term, Vec::new());
        assert_eq!(
            claims.request(&by_ines(2, 20), NONE, term, Some(term)),
            Busy
        );
        assert_eq!(
            claims.request(&by_ines(3, 30), NONE, term, Some(term)),
            Duplicate
        );
        assert_eq!(claims.request(&by_ines(2, 20), NONE, term, None), Busy);

        // The holder takes in the waiter's own trigger, and not the one after it.
        claims.confirm(&by_ines(1, 10), NONE, term, vec![given(20).id]);
        assert_eq!(claims.request(&by_ines(4, 20), NONE, term, None), Busy);
        let all_but_the_last: IsAnswered = &|id| *id != given(30).id;
        claims.finish(1, Some(&given(10).id), all_but_the_last);
        assert_eq!(
            claims.request(&by_ines(5, 20), all_but_the_last, term, None),
            Granted
        );
        claims.finish(5, Some(&given(20).id), all_but_the_last);
        assert!(claims.is_empty());
    }

    #[test]
    fn a_holder_or_a_waiter_that_has_died_drops_out() {
        let mut claims = Claims::default();
        assert_eq!(
            [ask(&mut claims, 1, 10, 0), ask(&mut claims, 2, 20, 0)],
            [Granted, Busy]
        );
        assert_eq!(ask(&mut claims, 3, 30, 100), Granted);
        assert_eq!(
            claims.renew(&claimant(1, 10), NONE, Term::new(101, 100)),
            Renewal::Lost
        );
    }

    #[test]
    fn a_clock_that_is_set_back_does_not_prolong_a_claim() {
        let mut claims = Claims::default();
        ask(&mut claims, 1, 10, 3_600_000);
        assert_eq!(ask(&mut claims, 2, 20, 0), Granted);
    }
}

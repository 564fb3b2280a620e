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
    /// A commit has acknowledged the trigger.
    Answered,
    /// This caller holds the session.
    Granted,
    /// Another caller holds it for the same trigger.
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
}

impl Claimant {
    /// A call that is repeated has a new ticket, and is still the same caller.
    fn is(&self, other: &Self) -> bool {
        let is_repeat = self.call.is_some() && self.call == other.call;
        self.ticket == other.ticket || (is_repeat && self.trigger == other.trigger)
    }
}

/// How long a claim, or a place among those who wait, lasts. Its times are the machine's uptime,
/// which no one sets.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Tenure {
    claimant: Claimant,
    term: Term,
}

/// One session's claims.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claims {
    holder: Option<Tenure>,
    /// In the order in which they came. Each must keep asking, so one that has died drops out.
    waiters: Vec<Tenure>,
}

impl Claims {
    pub fn is_held(&self) -> bool {
        self.holder.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.holder.is_none() && self.waiters.is_empty()
    }

    /// If the session is busy and there is a `wait`, the claimant keeps a place for that long.
    pub fn request(
        &mut self,
        claimant: &Claimant,
        is_answered: bool,
        hold: Term,
        wait: Option<Term>,
    ) -> Claim {
        self.expire(hold.from);
        let claim = match &self.holder {
            _ if is_answered => Claim::Answered,
            Some(holder) if holder.claimant.is(claimant) => Claim::Granted,
            Some(holder) if holder.claimant.trigger == claimant.trigger => Claim::Duplicate,
            Some(_) => Claim::Busy,
            None if self.is_next(claimant) => Claim::Granted,
            None => Claim::Busy,
        };
        match (claim, wait) {
            (Claim::Busy, Some(term)) => self.keep_place(Tenure {
                claimant: claimant.clone(),
                term,
            }),
            _ => {
                self.holder.take_if(|holder| holder.claimant.is(claimant));
                self.waiters.retain(|waiter| !waiter.claimant.is(claimant));
            }
        }
        if claim == Claim::Granted {
            self.holder = Some(Tenure {
                claimant: claimant.clone(),
                term: hold,
            });
        }
        claim
    }

    /// Asks again as a call ends. A call whose repeat has taken its claim does not get it back.
    pub fn confirm(&mut self, claimant: &Claimant, is_answered: bool, hold: Term) -> Claim {
        let is_repeat = |other: &Claimant| other.is(claimant) && other.ticket != claimant.ticket;
        match &self.holder {
            Some(holder) if is_repeat(&holder.claimant) && !is_answered => Claim::Duplicate,
            _ => self.request(claimant, is_answered, hold, None),
        }
    }

    /// A claim that has run out can be renewed, as long as nobody else has taken the session.
    pub fn renew(&mut self, claimant: &Claimant, is_answered: bool, hold: Term) -> Renewal {
        self.expire(hold.from);
        // A renewal does not repeat the `callId`, and a repeat of the call must still be known.
        let own = self
            .holder
            .take_if(|holder| holder.claimant.ticket == claimant.ticket);
        let claimant = own.as_ref().map_or(claimant, |own| &own.claimant);
        self.release(claimant.ticket);
        if is_answered || self.holder.is_some() {
            return Renewal::Lost;
        }
        self.holder = Some(Tenure {
            claimant: claimant.clone(),
            term: hold,
        });
        self.expire(hold.from);
        Renewal::Granted
    }

    pub fn release(&mut self, ticket: u64) {
        self.holder
            .take_if(|holder| holder.claimant.ticket == ticket);
        self.waiters
            .retain(|waiter| waiter.claimant.ticket != ticket);
    }

    fn expire(&mut self, now: Millis) {
        self.holder.take_if(|holder| !holder.term.holds_at(now));
        self.waiters.retain(|waiter| waiter.term.holds_at(now));
    }

    fn keep_place(&mut self, lease: Tenure) {
        match self
            .waiters
            .iter_mut()
            .find(|waiter| waiter.claimant.is(&lease.claimant))
        {
            Some(waiter) => *waiter = lease,
            None => self.waiters.push(lease),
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

    fn claimant(ticket: u64, order: u64) -> Claimant {
        Claimant {
            ticket,
            call: None,
            trigger: given(order).id,
            order: Some(SortKey(order)),
        }
    }

    fn ask(claims: &mut Claims, ticket: u64, order: u64, now: Millis) -> Claim {
        claims.request(
            &claimant(ticket, order),
            false,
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

    #[test]
    fn a_call_that_ends_after_its_repeat_leaves_the_claim_to_the_repeat() {
        let call = |ticket| Claimant {
            call: Some(7),
            ..claimant(ticket, 10)
        };
        let (mut claims, hold) = (Claims::default(), Term::new(0, 100));
        claims.request(&call(1), false, hold, None);
        claims.request(&call(2), false, hold, None);
        assert_eq!(claims.confirm(&call(2), false, hold), Granted);
        assert_eq!(claims.confirm(&call(1), false, hold), Duplicate);
        assert_eq!(claims.renew(&call(2), false, hold), Renewal::Granted);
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
            claims.renew(&claimant(1, 10), false, Term::new(101, 100)),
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

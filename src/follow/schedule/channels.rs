//! When each channel is listed, and what follows from a listing.

use std::{collections::BTreeSet, sync::Arc};

use super::{Rank, Schedule, Subject, Trouble, agenda::Due, sessions::ScheduledSession};
use crate::{
    core::{Reason, SessionKey, ThreadRef, ThreadStats, time::Millis},
    platforms::{ListRequest, ListedThread},
};

pub(super) struct ScheduledChannel {
    /// The channel is in the account's `channels`, so its new threads get sessions.
    discovers: bool,
    /// The followed sessions that its listing watches.
    members: BTreeSet<SessionKey>,
    stirred_at: Millis,
    listed_at: Millis,
    trouble: Option<Trouble>,
    /// The one session that is still tried while the listing is refused. Its threads would probably
    /// be refused too, and a platform may ban an address that draws many refusals.
    probe: Option<SessionKey>,
}

impl ScheduledChannel {
    fn new(stirred_at: Millis, now: Millis) -> Self {
        Self {
            discovers: false,
            members: BTreeSet::new(),
            stirred_at,
            listed_at: now,
            trouble: None,
            probe: None,
        }
    }
}

/// Whether a listing shows a thread otherwise than its last complete sync did.
pub fn differs(known: Option<ThreadStats>, listed: ThreadStats) -> bool {
    let Some(known) = known else { return true };
    let is_miscounted = known
        .replies
        .zip(listed.replies)
        .is_some_and(|(known, listed)| known != listed);
    listed.latest > known.latest || is_miscounted
}

impl Schedule {
    pub(super) fn add_configured_channel(&mut self, id: Arc<str>, now: Millis) {
        self.channels.insert(
            id.clone(),
            ScheduledChannel {
                discovers: true,
                ..ScheduledChannel::new(now, now)
            },
        );
        self.push_for_start_up(&Subject::Channel(id), self.listing_lane, Rank::StartUp, now);
    }

    /// Keeps the session's channel in step with its facts.
    pub(super) fn update_membership(&mut self, key: &SessionKey, now: Millis) {
        let Some(ScheduledSession {
            facts, is_followed, ..
        }) = self.sessions.get(key)
        else {
            return;
        };
        let Some(id) = facts.watch.listing.clone() else {
            return;
        };
        let is_new = !self.channels.contains_key(&id);
        let channel = self
            .channels
            .entry(id.clone())
            .or_insert_with(|| ScheduledChannel::new(facts.stirred_at, now));
        if *is_followed {
            channel.members.insert(key.clone());
            channel.stirred_at = channel.stirred_at.max(facts.stirred_at);
        } else {
            channel.members.remove(key);
        }
        let is_readable = facts.stats.is_some()
            && channel
                .trouble
                .as_ref()
                .is_some_and(|trouble| facts.synced_at >= trouble.since);
        let has_lost_probe = !is_followed && channel.probe.as_ref() == Some(key);
        let is_needed = channel.discovers || !channel.members.is_empty();
        if (is_readable || has_lost_probe) && channel.probe.take().is_some() {
            self.plan_members(&id, now);
        }
        if !is_needed {
            self.channels.remove(&id);
        } else if is_new && !self.has_begun {
            self.push_for_start_up(
                &Subject::Channel(id.clone()),
                self.listing_lane,
                Rank::StartUp,
                now,
            );
        }
        self.plan_channel(&id, now);
    }

    fn plan_channel(&mut self, id: &Arc<str>, now: Millis) {
        let due = self.channels.get(id).map(|channel| match &channel.trouble {
            Some(trouble) => Due {
                at: trouble.next_try_at,
                interval: self.intervals.backoff(trouble.failures),
                is_dormant: false,
            },
            None => self.next_poll(channel.listed_at, channel.stirred_at, now),
        });
        self.lane(self.listing_lane)
            .polls
            .set(&Subject::Channel(id.clone()), due);
    }

    fn members_of(&self, id: &Arc<str>) -> Vec<SessionKey> {
        self.channels
            .get(id)
            .into_iter()
            .flat_map(|channel| &channel.members)
            .cloned()
            .collect()
    }

    fn plan_members(&mut self, id: &Arc<str>, now: Millis) {
        for key in self.members_of(id) {
            self.plan_session(&key, now);
        }
    }

    pub(super) fn list_request(&self, id: &Arc<str>, now: Millis) -> Option<ListRequest> {
        let channel = self.channels.get(id)?;
        let watched: BTreeSet<&ThreadRef> = channel
            .members
            .iter()
            .filter_map(|key| self.thread_of(key))
            .collect();
        Some(ListRequest {
            channel: id.clone(),
            watched: watched.into_iter().cloned().collect(),
            discover_since: channel.discovers.then_some(now - self.intervals.follow_for),
        })
    }

    /// Acts on one page of a listing. It gives the threads that may want a session.
    pub fn take_listed(
        &mut self,
        id: &Arc<str>,
        page: Vec<ListedThread>,
        now: Millis,
    ) -> Vec<ThreadRef> {
        let mut found = Vec::new();
        for listed in page {
            let is_recent = listed.active_at >= now - self.intervals.follow_for;
            if let Some(channel) = self.channels.get_mut(id) {
                channel.stirred_at = channel.stirred_at.max(listed.active_at.min(now));
            }
            let keys = self.keys_on(&listed.thread).to_vec();
            for key in &keys {
                self.sync_if_changed(id, key, listed.stats, is_recent, now);
            }
            if keys.is_empty() && listed.discoverable && is_recent {
                found.push(listed.thread);
            }
        }
        found
    }

    fn sync_if_changed(
        &mut self,
        id: &Arc<str>,
        key: &SessionKey,
        listed: ThreadStats,
        is_recent: bool,
        now: Millis,
    ) {
        let Some(session) = self
            .sessions
            .get_mut(key)
            .filter(|session| session.is_followed || is_recent)
        else {
            return;
        };
        let awaited_read = std::mem::take(&mut session.awaits_read);
        // A failing session is left to its back-off.
        let is_news = differs(session.facts.stats, listed)
            && session.last_listed != Some(listed)
            && session.facts.failures == 0;
        if is_news {
            session.last_listed = Some(listed);
            session.changed_since.get_or_insert(now);
            let lane = session.facts.watch.lane;
            self.push_from_listing(id, &Subject::Session(key.clone()), lane, Rank::Changed, now);
        }
        if awaited_read {
            self.plan_session(key, now);
        }
    }

    pub(super) fn finish_listing(&mut self, id: &Arc<str>, unlisted: &[ThreadRef], now: Millis) {
        let Some(channel) = self.channels.get_mut(id) else {
            return;
        };
        channel.listed_at = now;
        channel.probe = None;
        let has_recovered = channel.trouble.take().is_some();
        let unlisted: Vec<SessionKey> = unlisted
            .iter()
            .flat_map(|thread| self.keys_on(thread))
            .cloned()
            .collect();
        for key in &unlisted {
            self.read_directly(id, key, now);
        }
        for key in self.members_of(id) {
            let Some(session) = self.sessions.get_mut(&key) else {
                continue;
            };
            if !session.awaits_read
                && session.facts.stats.is_some()
                && session.changed_since.is_none()
            {
                session.checked_at = now;
                session.current_at = now;
            }
        }
        if has_recovered {
            self.plan_members(id, now);
        }
        self.plan_channel(id, now);
    }

    fn read_directly(&mut self, id: &Arc<str>, key: &SessionKey, now: Millis) {
        let Some(session) = self
            .sessions
            .get_mut(key)
            .filter(|session| session.is_followed)
        else {
            return;
        };
        session.awaits_read = true;
        let lane = session.facts.watch.lane;
        if self.is_first_listing(id) {
            self.push_for_start_up(&Subject::Session(key.clone()), lane, Rank::StartUp, now);
        }
        self.plan_session(key, now);
    }

    pub(super) fn fail_listing(&mut self, id: &Arc<str>, reason: Reason, now: Millis) {
        let members = self.members_of(id);
        let liveliest = members.iter().max_by_key(|key| {
            self.sessions
                .get(*key)
                .map(|session| session.facts.stirred_at)
        });
        let Some(channel) = self.channels.get_mut(id) else {
            return;
        };
        let is_first_refusal = !reason.code.is_passing()
            && channel
                .trouble
                .as_ref()
                .is_none_or(|trouble| trouble.reason.code.is_passing());
        if is_first_refusal {
            channel.trouble = None;
            channel.probe = liveliest.cloned();
        }
        channel.trouble = Some(Trouble::after(
            channel.trouble.as_ref(),
            reason,
            self.intervals,
            now,
        ));
        for key in &members {
            let Some(session) = self.sessions.get(key) else {
                continue;
            };
            let (subject, lane) = (Subject::Session(key.clone()), session.facts.watch.lane);
            if self.suspension(session).is_none() {
                self.read_directly(id, key, now);
                if is_first_refusal {
                    self.lane(lane).push(&subject, Rank::Changed, now);
                }
            } else {
                if self.lane(lane).queued_rank(&subject) != Some(Rank::Hinted) {
                    self.lane(lane).cancel(&subject);
                }
                self.untried.remove(&subject);
                self.plan_session(key, now);
            }
        }
        self.plan_channel(id, now);
    }

    fn channel_of(&self, session: &ScheduledSession) -> Option<&ScheduledChannel> {
        self.channels.get(session.facts.watch.listing.as_ref()?)
    }

    pub(super) fn has_working_listing(&self, session: &ScheduledSession) -> bool {
        self.channel_of(session)
            .is_some_and(|channel| channel.trouble.is_none())
    }

    /// The refusal of a session's channel, if that keeps the session from being synced.
    pub(super) fn suspension(&self, session: &ScheduledSession) -> Option<&Trouble> {
        let channel = self.channel_of(session)?;
        channel
            .probe
            .as_ref()
            .filter(|probe| **probe != session.facts.key)?;
        channel.trouble.as_ref()
    }

    pub fn suspended(&self) -> impl Iterator<Item = (&SessionKey, &Trouble)> {
        self.sessions
            .iter()
            .filter_map(|(key, session)| Some((key, self.suspension(session)?)))
    }

    pub fn failing_channels(&self) -> impl Iterator<Item = (&Arc<str>, &Trouble)> {
        self.channels
            .iter()
            .filter_map(|(id, channel)| Some((id, channel.trouble.as_ref()?)))
    }
}

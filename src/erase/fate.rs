//! What becomes of each line of a thread's transcripts.

use std::collections::{HashMap, HashSet};

use memchr::memmem;

use crate::{
    core::{
        MessageId, Seq, ThreadRef,
        batch::TriggerAuthor,
        entry::{Commit, Entry, Erased, Meta, RevisionKind},
        erasure::Erasures,
        forwards::Forward,
        state::{MessageState, SessionState},
        steps::StepPart,
        time::Millis,
    },
    error::Result,
    transcript::{Fate, LineView, Session},
};

/// What an erasure takes out.
#[derive(Clone)]
pub struct Policy {
    pub erasures: Erasures,
    pub withdrawn: Withdrawn,
    /// The erasure has just been asked for, so what is stored was posted before it even if the
    /// platform's clock is ahead of ours. Later passes go by a message's own time, as a fetch does.
    pub is_new: bool,
}

/// What becomes of text that its author has taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withdrawn {
    Stays,
    /// What an edit has replaced stays.
    GoesIfDeleted,
    Goes,
}

impl Policy {
    pub fn erases_deleted(&self) -> bool {
        self.withdrawn != Withdrawn::Stays
    }

    /// Whether the earlier versions of a message go.
    fn erases_past_of(&self, message: &MessageState) -> bool {
        match self.withdrawn {
            Withdrawn::Stays => false,
            Withdrawn::GoesIfDeleted => message.is_deleted(),
            Withdrawn::Goes => true,
        }
    }

    /// Whether a stored text by this author, from this time, is erased along with its author.
    fn erases_author(&self, thread: &ThreadRef, author: &str, time: Millis) -> bool {
        let time = if self.is_new { Millis::MIN } else { time };
        self.erasures.covers_author(thread, author, time)
    }
}

fn asker_in(commit: &Commit) -> Option<&TriggerAuthor> {
    commit.batch.as_ref()?.trigger.as_ref()?.author.as_ref()
}

/// What all the transcripts of one thread know together. One may have the author of a message that
/// another has only as a recorded turn.
#[derive(Default)]
pub struct Findings {
    pub erased: HashSet<MessageId>,
    /// Messages that forward an erased one.
    forwarding: HashSet<MessageId>,
    /// The forwarding messages that still have the erased text.
    forwards_due: HashSet<MessageId>,
    /// The latest fetch of each message that was edited or deleted.
    changed: HashMap<MessageId, LatestFetch>,
    /// The time of the newest message that goes for its age.
    pub newest_expired: Option<Millis>,
    /// The time of the newest message that goes with its author.
    pub newest_by_erased: Option<Millis>,
    /// The time of the oldest thing that `max_age` will take one day.
    pub oldest: Option<Millis>,
}

#[derive(Clone, Copy)]
struct LatestFetch {
    fetched_at: Millis,
    /// A hash of its text. None if it is deleted.
    text: Option<u64>,
}

impl Findings {
    pub fn gather(&mut self, session: &Session, policy: &Policy) -> Result<()> {
        let (thread, erasures) = (&session.header().thread, &policy.erasures);
        for message in session.state().all() {
            let Some(id) = &message.id else { continue };
            let is_by_erased = || -> Result<bool> {
                if !erasures.has_people()
                    || message.author_kind.is_none()
                    || message.is_recorded_answer()
                {
                    return Ok(false);
                }
                let known_at = if policy.is_new {
                    message.time.min(message.fetched_at)
                } else {
                    message.time
                };
                Ok(session
                    .message(message)?
                    .author()
                    .is_some_and(|author| erasures.covers_author(thread, &author.id, known_at)))
            };
            if erasures.has_people()
                && message
                    .fetched()
                    .is_some_and(|fetched| fetched.has_forwards)
            {
                let is_due = |forward: &Forward| {
                    forward.is_due(|author, time| policy.erases_author(thread, author, time))
                };
                let forwards = session.fetched_meta(message)?.forwards;
                if forwards.iter().any(is_due) {
                    self.forwards_due.insert(id.clone());
                }
                if forwards
                    .iter()
                    .any(|forward| forward.author_id.is_none() || is_due(forward))
                {
                    self.forwarding.insert(id.clone());
                }
            }
            if message.is_erased {
                self.erased.insert(id.clone());
            } else if is_by_erased()? {
                self.erased.insert(id.clone());
                self.newest_by_erased = self.newest_by_erased.max(Some(message.time));
            } else if erasures.is_expired(message.time) {
                self.erased.insert(id.clone());
                self.newest_expired = self.newest_expired.max(Some(message.time));
            } else if !message.is_unconfirmed && (message.is_deleted() || message.was_edited()) {
                let text = message
                    .fetched()
                    .map(|fetched| fetched.text)
                    .filter(|_| !message.is_deleted());
                let change = LatestFetch {
                    fetched_at: message.fetched_at,
                    text,
                };
                let known = self.changed.entry(id.clone()).or_insert(change);
                if change.fetched_at > known.fetched_at {
                    *known = change;
                }
            }
        }
        self.gather_askers(session, policy)?;
        let state = session.state();
        let times = state
            .all()
            .filter(|message| message.is_stored())
            .map(|message| message.time);
        let times = times
            .chain(state.turns().iter().map(|turn| turn.committed_at))
            .chain([session.header().created()]);
        self.oldest = times
            .filter(|&time| !erasures.is_expired(time))
            .chain(self.oldest)
            .min();
        Ok(())
    }

    /// Finds erased people's triggers that no fetch has met. Only the commit names their author,
    /// from the bot's event.
    fn gather_askers(&mut self, session: &Session, policy: &Policy) -> Result<()> {
        let (thread, state) = (&session.header().thread, session.state());
        for turn in state.turns() {
            let Some(trigger) = turn.trigger.as_ref().and_then(|id| state.named(id)) else {
                continue;
            };
            if trigger.fetched().is_some() || trigger.author_hash.is_none() {
                continue;
            }
            let is_erased =
                |asker: &TriggerAuthor| policy.erases_author(thread, &asker.id, asker.time);
            if asker_in(&session.commit(turn)?).is_some_and(is_erased) {
                self.erased.extend(turn.trigger.clone());
            }
        }
        Ok(())
    }

    /// Whether another transcript has found the message to be deleted since this one last saw it.
    pub fn is_deleted_elsewhere(&self, message: &MessageState) -> bool {
        let change = message.id.as_ref().and_then(|id| self.changed.get(id));
        !message.is_gone()
            && change.is_some_and(|change| {
                change.text.is_none() && change.fetched_at >= message.fetched_at
            })
    }

    fn is_edited_elsewhere(&self, message: &MessageState) -> bool {
        let Some(change) = message.id.as_ref().and_then(|id| self.changed.get(id)) else {
            return false;
        };
        let own_text = message
            .fetched()
            .map(|fetched| fetched.text)
            .or(message.recorded.map(|recorded| recorded.text));
        !message.is_recorded_answer()
            && !message.is_deleted()
            && change.text.is_some()
            && change.fetched_at > message.fetched_at
            && change.text != own_text
    }
}

/// The entries of the summaries that cover a message whose text leaves the disk, or has left it.
fn doomed_summaries(
    state: &SessionState,
    policy: &Policy,
    findings: &Findings,
    is_archive: bool,
) -> HashSet<Seq> {
    let all = state.summaries().all();
    let (mut kept, mut doomed) = (HashSet::new(), HashSet::new());
    for summary in all {
        let goes = |message: &MessageState| {
            let is_named = |id| findings.erased.contains(id) || findings.forwards_due.contains(id);
            let has_changed = (message.delivery.changed > summary.as_of && !message.is_unconfirmed)
                || (is_archive && findings.is_edited_elsewhere(message));
            message.id.as_ref().is_some_and(is_named)
                || policy.erasures.is_expired(message.time)
                || (policy.erases_past_of(message) && has_changed)
        };
        let is_doomed = summary.has_lost_a_source
            || summary
                .previous
                .is_some_and(|previous| !kept.contains(&previous))
            || summary.covers.iter().any(|&index| goes(state.at(index)));
        if is_doomed { &mut doomed } else { &mut kept }.insert(summary.entry);
    }
    doomed
}

/// Decides on the lines of one transcript.
pub struct LineJudge<'a> {
    policy: &'a Policy,
    findings: &'a Findings,
    thread: &'a ThreadRef,
    state: &'a SessionState,
    /// It will never be synced again, so it will not hear of edits by itself.
    is_archive: bool,
    /// The turns with steps for an erased trigger, by their entries.
    steps: HashMap<Seq, StepPart>,
    doomed_summaries: HashSet<Seq>,
}

impl<'a> LineJudge<'a> {
    pub fn new(
        policy: &'a Policy,
        findings: &'a Findings,
        session: &'a Session,
        is_archive: bool,
    ) -> Self {
        let state = session.state();
        let is_erased = |trigger: &MessageState| {
            trigger
                .id
                .as_ref()
                .is_some_and(|id| findings.erased.contains(id))
        };
        let entry_of = |(turn, part)| Some((state.at(turn).recorded?.entry, part));
        Self {
            policy,
            findings,
            thread: &session.header().thread,
            state,
            is_archive,
            doomed_summaries: doomed_summaries(state, policy, findings, is_archive),
            steps: state
                .steps_for(is_erased)
                .into_iter()
                .filter_map(entry_of)
                .collect(),
        }
    }

    pub fn fate(&self, line: &LineView) -> Fate {
        match (self.own_fate(line), self.steps.get(&line.seq)) {
            (Fate::Keep, Some(StepPart::Whole)) => Fate::Erase(Erased::default()),
            (Fate::Keep, Some(StepPart::Blocks)) if line.has_steps() => Fate::DropSteps,
            (fate, _) => fate,
        }
    }

    /// What becomes of the line, whoever asked for the turn that it is in.
    fn own_fate(&self, line: &LineView) -> Fate {
        let is_expired = self.policy.erasures.is_expired(line.time);
        let is_erased = |author: &str, time| {
            self.policy.erases_author(self.thread, author, time)
                || self.policy.erasures.is_expired(time)
        };
        match line.entry {
            None if self.is_suspect(line.bytes) => Fate::Erase(Erased::default()),
            Some(Entry::Message { message, meta, .. }) => match &message.origin {
                Some(origin) => {
                    self.fate_of_message(line, &origin.message_id, origin.reply_to.as_ref(), meta)
                }
                None if is_expired => Fate::Erase(Erased::default()),
                None => Fate::Keep,
            },
            Some(Entry::Revision { revision, meta }) => {
                self.fate_of_message(line, &revision.message_id, revision.reply_to.as_ref(), meta)
            }
            Some(Entry::Summary(_)) if self.doomed_summaries.contains(&line.seq) => {
                Fate::Erase(Erased::default())
            }
            Some(Entry::Commit(commit)) => {
                let meta = is_expired && commit.meta.is_some();
                let asker = asker_in(commit).is_some_and(|asker| is_erased(&asker.id, asker.time));
                if meta || asker {
                    Fate::DropFromCommit { meta, asker }
                } else {
                    Fate::Keep
                }
            }
            Some(Entry::LeftOut(reply)) => match &reply.author {
                Some(author) if is_erased(&author.id, reply.position.time) => {
                    Fate::Erase(Erased::default())
                }
                _ => Fate::Keep,
            },
            _ => Fate::Keep,
        }
    }

    fn fate_of_forwards(&self, line: &LineView, id: &MessageId, meta: &Meta) -> Option<Fate> {
        let is_erased = |author: &str, time| self.policy.erases_author(self.thread, author, time);
        let due = meta
            .forwards
            .iter()
            .filter(|forward| forward.is_due(is_erased));
        let due: Vec<_> = due
            .filter_map(|forward| Some((forward.author_id.clone()?, forward.time)))
            .collect();
        if !due.is_empty() {
            return Some(Fate::DropForwards(due));
        }
        // Earlier releases did not note where a forward stands, so such a line goes whole once a
        // newer one has replaced it.
        let is_replaced = self.state.stored(id)?.fetched_entry() != Some(line.seq);
        let is_unnoted = meta.source.is_some() && meta.forwards.is_empty();
        (is_replaced && is_unnoted && self.findings.forwarding.contains(id)).then_some(Fate::Blank)
    }

    /// A line that cannot be read goes if it names what is to go.
    fn is_suspect(&self, bytes: &[u8]) -> bool {
        let changed = self
            .findings
            .changed
            .keys()
            .filter(|_| self.policy.erases_deleted());
        let mut ids = self.findings.erased.iter().chain(changed);
        // There is no telling whose words a damaged summary has.
        memmem::find(bytes, b"threadmend.summary").is_some()
            || super::scan::names_erased_person(bytes, self.thread, &self.policy.erasures)
            || ids.any(|id| memmem::find(bytes, id.as_str().as_bytes()).is_some())
    }

    fn fate_of_message(
        &self,
        line: &LineView,
        id: &MessageId,
        answered: Option<&MessageId>,
        meta: &Meta,
    ) -> Fate {
        let stored = self.state.stored(id);
        let is_outdated_copy = self.policy.erases_deleted()
            && self.is_archive
            && stored.is_some_and(|stored| self.findings.is_edited_elsewhere(stored));
        if self.findings.erased.contains(id) {
            return Fate::Erase(Erased {
                message_id: Some(id.clone()),
                order: self.state.order_of(id),
            });
        } else if is_outdated_copy {
            // The line keeps no id, since the message itself is not erased.
            return Fate::Erase(Erased::default());
        }
        if stored.is_some_and(|stored| {
            self.policy.erases_past_of(stored) && is_withdrawn(stored, line, meta)
        }) {
            return Fate::Blank;
        }
        if let Some(fate) = self.fate_of_forwards(line, id, meta) {
            return fate;
        }
        let Some(quote) = &meta.quote else {
            return Fate::Keep;
        };
        let is_erased = self
            .policy
            .erasures
            .covers(self.thread, &quote.author.id, quote.time)
            || answered.is_some_and(|id| self.findings.erased.contains(id));
        // The session's own copy of a message that has changed gives the quotation from now on.
        let has_changed = answered.is_some_and(|id| self.findings.changed.contains_key(id))
            || stored.is_some_and(|stored| stored.fetched_entry() != Some(line.seq));
        let is_old_text =
            self.policy.erases_deleted() && has_changed && !self.is_current_quote(answered, line);
        if is_erased || is_old_text {
            Fate::DropQuote
        } else {
            Fate::Keep
        }
    }

    /// Whether the line was fetched after the quoted message last changed.
    fn is_current_quote(&self, answered: Option<&MessageId>, line: &LineView) -> bool {
        let change = answered.and_then(|id| self.findings.changed.get(id));
        let fetched_at = line
            .entry
            .and_then(Entry::meta)
            .map_or(0, |meta| meta.fetched_at);
        change.is_some_and(|change| change.text.is_some() && fetched_at >= change.fetched_at)
    }
}

/// Whether the line still has content that its message no longer shows.
fn is_withdrawn(message: &MessageState, line: &LineView, meta: &Meta) -> bool {
    let is_deletion = matches!(line.entry, Some(Entry::Revision { revision, .. }) if revision.kind == RevisionKind::Deleted);
    let is_blank = is_deletion || (meta.text == 0 && meta.source.is_none());
    let is_in_use = [message.content_entry(), message.fetched_entry()].contains(&Some(line.seq));
    !is_blank
        && !message.is_unconfirmed
        && (message.is_deleted() || (message.rewritten || message.shows_edit()) && !is_in_use)
}

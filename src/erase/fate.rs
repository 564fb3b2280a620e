//! What becomes of each line of a thread's transcripts.

use std::collections::{HashMap, HashSet};

use memchr::memmem;
use serde::de::IgnoredAny;

use crate::{
    core::{
        MessageId, ThreadRef,
        entry::{Entry, Erased, Meta, RevisionKind},
        erasure::Erasures,
        state::{MessageState, SessionState},
        time::Millis,
    },
    error::Result,
    transcript::{Fate, LineView, Session},
};

/// What is to go.
#[derive(Clone)]
pub struct Policy {
    pub erasures: Erasures,
    /// Deleted and edited-away text goes too.
    pub erases_deleted: bool,
    /// The erasure has just been asked for, so what is stored was posted before it even if the
    /// platform's clock is ahead of ours. Later passes go by a message's own time, as a fetch does.
    pub is_new: bool,
}

/// What all the transcripts of one thread know together. One may have the author of a message that
/// another has only as a recorded turn.
#[derive(Default)]
pub struct Findings {
    pub erased: HashSet<MessageId>,
    /// The latest word on each message that was edited or deleted.
    changed: HashMap<MessageId, Change>,
    /// The time of the oldest thing that `max_age` will take one day.
    pub oldest: Option<Millis>,
}

#[derive(Clone, Copy)]
struct Change {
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
            if message.is_erased || erasures.is_expired(message.time) || is_by_erased()? {
                self.erased.insert(id.clone());
            } else if message.is_deleted() || message.was_edited() {
                let text = message
                    .fetched
                    .map(|fetched| fetched.text)
                    .filter(|_| !message.is_deleted());
                let change = Change {
                    fetched_at: message.fetched_at,
                    text,
                };
                let known = self.changed.entry(id.clone()).or_insert(change);
                if change.fetched_at > known.fetched_at {
                    *known = change;
                }
            }
        }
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

    /// Whether another transcript has found the message to be deleted since this one last saw it.
    pub fn is_deleted_elsewhere(&self, message: &MessageState) -> bool {
        let change = message.id.as_ref().and_then(|id| self.changed.get(id));
        !message.is_deleted()
            && change.is_some_and(|change| {
                change.text.is_none() && change.fetched_at >= message.fetched_at
            })
    }

    fn is_edited_elsewhere(&self, message: &MessageState) -> bool {
        let Some(change) = message.id.as_ref().and_then(|id| self.changed.get(id)) else {
            return false;
        };
        let own_text = message
            .fetched
            .map(|fetched| fetched.text)
            .or(message.recorded.map(|recorded| recorded.text));
        !message.is_recorded_answer()
            && !message.is_deleted()
            && change.text.is_some()
            && change.fetched_at > message.fetched_at
            && change.text != own_text
    }
}

/// Decides on the lines of one transcript.
pub struct Judge<'a> {
    pub policy: &'a Policy,
    pub findings: &'a Findings,
    pub thread: &'a ThreadRef,
    pub state: &'a SessionState,
    /// It will never be synced again, so it will not hear of edits by itself.
    pub is_archive: bool,
}

impl Judge<'_> {
    pub fn fate(&self, line: &LineView) -> Fate {
        match line.entry {
            None if self.is_suspect(line.bytes) => Fate::Erase(Erased::default()),
            Some(Entry::Message { message, meta, .. }) => match &message.origin {
                Some(origin) => {
                    self.fate_of_message(line, &origin.message_id, origin.reply_to.as_ref(), meta)
                }
                None if self.policy.erasures.is_expired(line.time) => {
                    Fate::Erase(Erased::default())
                }
                None => Fate::Keep,
            },
            Some(Entry::Revision { revision, meta }) => {
                self.fate_of_message(line, &revision.message_id, revision.reply_to.as_ref(), meta)
            }
            Some(Entry::Commit(commit))
                if commit.meta.is_some() && self.policy.erasures.is_expired(line.time) =>
            {
                Fate::DropMeta
            }
            _ => Fate::Keep,
        }
    }

    /// A line that cannot be read goes if it names what is to go.
    fn is_suspect(&self, bytes: &[u8]) -> bool {
        let changed = self
            .findings
            .changed
            .keys()
            .filter(|_| self.policy.erases_deleted);
        let mut ids = self.findings.erased.iter().chain(changed);
        super::scan::names_erased_person(bytes, self.thread, &self.policy.erasures)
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
        let is_outdated_copy = self.policy.erases_deleted
            && self.is_archive
            && stored.is_some_and(|stored| self.findings.is_edited_elsewhere(stored));
        if self.findings.erased.contains(id) {
            return Fate::Erase(Erased {
                message_id: Some(id.clone()),
                order: self.state.order_of(id),
            });
        } else if is_outdated_copy {
            // Without its id, since the message itself lives on.
            return Fate::Erase(Erased::default());
        }
        if self.policy.erases_deleted
            && stored.is_some_and(|stored| is_withdrawn(stored, line, meta))
        {
            return Fate::Blank;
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
            || stored.is_some_and(|stored| stored.fetched_line() != Some(line.span));
        let is_old_text =
            self.policy.erases_deleted && has_changed && !self.is_current_quote(answered, line);
        if is_erased || is_old_text {
            Fate::DropQuote
        } else {
            Fate::Keep
        }
    }

    /// Whether the line was fetched after the quoted message last changed.
    fn is_current_quote(&self, answered: Option<&MessageId>, line: &LineView) -> bool {
        let change = answered.and_then(|id| self.findings.changed.get(id));
        let fetched_at = meta_of(line.entry).map_or(0, |meta| meta.fetched_at);
        change.is_some_and(|change| change.text.is_some() && fetched_at >= change.fetched_at)
    }
}

fn meta_of(entry: Option<&Entry<IgnoredAny>>) -> Option<&Meta> {
    match entry? {
        Entry::Message { meta, .. } | Entry::Revision { meta, .. } => Some(meta),
        _ => None,
    }
}

/// Whether the line still has content that its message no longer shows.
fn is_withdrawn(message: &MessageState, line: &LineView, meta: &Meta) -> bool {
    let is_deletion = matches!(line.entry, Some(Entry::Revision { revision, .. }) if revision.kind == RevisionKind::Deleted);
    let is_blank = is_deletion || (meta.text == 0 && meta.source.is_none());
    let is_in_use = [message.content_line(), message.fetched_line()].contains(&Some(line.span));
    !is_blank && (message.is_deleted() || (message.rewritten || message.shows_edit()) && !is_in_use)
}

//! What a transcript says about one message.

use crate::core::{
    Attachment, AuthorKind, InteractionKind, Message, MessageId, Placement, Role, Seq, SortKey,
    batch::Change,
    entry::{Meta, Quote, Revision},
    text::short_hash,
    time::Millis,
};

/// A message's number within one [`SessionState`](super::SessionState).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageIndex(pub(super) u32);

impl MessageIndex {
    pub(super) fn get(self) -> usize {
        self.0 as usize
    }
}

/// A platform message or a recorded turn, without its content.
///
/// A commit can name a message before any line holds it. Its state then has no lines.
#[derive(Clone, Debug)]
pub struct MessageState {
    pub index: MessageIndex,
    pub id: Option<MessageId>,
    /// Until `is_placed`, this is a guess: the end of the transcript when the message was named.
    pub order: SortKey,
    pub is_placed: bool,
    pub time: Millis,
    pub role: Role,
    pub placement: Placement,
    /// Set for a click, a command or a reaction.
    pub action: Option<InteractionKind>,
    pub author_kind: Option<AuthorKind>,
    /// A hash of its author's id.
    pub author_hash: Option<u64>,
    /// The entry that notes it as another bot's reply which was left out.
    pub left_out: Option<Seq>,
    /// The entry that first held it.
    pub since: Option<Seq>,
    /// The number of that entry's line.
    pub line: u32,
    pub adopted: Option<Seq>,
    pub recorded: Option<Recorded>,
    /// Its newest revision that is not a deletion.
    pub revision: Option<Seq>,
    /// Boxed, because recorded turns have none and would carry its room.
    pub(super) fetched: Option<Box<Fetched>>,
    /// It was erased. It has no lines then, and never gets any.
    pub is_erased: bool,
    /// Its newest line comes from an event, and no read has confirmed that.
    pub is_unconfirmed: bool,
    /// The platform has shown it.
    pub is_sighted: bool,
    /// The platform has given it when it was asked for by its id.
    pub was_looked_up: bool,
    /// The author has changed it since the transcript first held it.
    pub rewritten: bool,
    /// When the fetch began that made its newest line.
    pub fetched_at: Millis,
    pub delivery: Delivery,
    /// The bot's host has the message in a transcript of its own, which search reads too.
    pub is_in_host_store: bool,
    /// For a turn without an id, the message that it stays with.
    pub(super) anchor: Option<Anchor>,
}

/// The entry with which the bot recorded a turn.
#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    pub entry: Seq,
    /// A hash of its text.
    pub text: u64,
    pub tool_results: bool,
    /// It has calls or results.
    pub has_tools: bool,
    /// When it was committed, or last corrected by a commit.
    pub at: Millis,
}

/// The part of [`Meta`] that later fetches are compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetched {
    pub source: Option<u64>,
    pub additions: u64,
    pub text: u64,
    pub quote: Option<u64>,
    pub edited_at: Option<Millis>,
    pub missing_parts: u16,
    pub awaits_download: bool,
    pub retries_download: bool,
    pub addresses_bot: bool,
    pub has_mentions: bool,
    pub has_forwards: bool,
}

impl From<&Meta> for Fetched {
    fn from(meta: &Meta) -> Self {
        let hash =
            |quote: &Quote| short_hash(format!("{} {}", quote.author.name, quote.text).as_bytes());
        Self {
            source: meta.source,
            additions: meta.additions,
            text: meta.text,
            quote: meta.quote.as_deref().map(hash),
            edited_at: meta.edited_at,
            missing_parts: meta.missing_parts,
            awaits_download: meta.awaits_download,
            retries_download: meta.retries_download,
            addresses_bot: meta.addresses_bot,
            has_mentions: !meta.mentions.is_empty(),
            has_forwards: !meta.forwards.is_empty(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Anchor {
    Before(MessageIndex),
    After(MessageIndex),
}

/// How a message stands between the platform and the bot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// The entry of the author's latest change, or else the one that first held the message.
    pub changed: Seq,
    pub deleted: bool,
    /// The bot has the message as it stood at this entry.
    pub told: Option<Seq>,
    /// No batch has done more than count it as omitted.
    pub only_omitted: bool,
    /// The bot got it by itself: as a trigger, a recorded turn, or by `seen` or `seenThrough`.
    pub direct: bool,
    /// A turn has answered it. One that was only context is told, and not answered.
    pub answered: bool,
    /// A commit has it in `seen`.
    pub named: bool,
}

impl Delivery {
    /// Whether the bot has the message's newest version.
    pub fn is_current(&self) -> bool {
        self.told.is_some_and(|told| told >= self.changed)
    }

    /// What the bot has yet to hear about a message with this role.
    pub fn news(&self, role: Role) -> Option<Change> {
        match self.told {
            None if self.deleted => None,
            None => Some(Change::New),
            // The bot makes the changes to its own posts, so it need not hear of them.
            Some(_) if self.is_current() || role == Role::Assistant => None,
            Some(_) if self.deleted => Some(Change::Deleted),
            Some(_) => Some(Change::Edited),
        }
    }
}

/// The lines that make up a message.
pub struct MessageLines {
    pub adopted: Option<Message>,
    pub recorded: Option<Message>,
    pub revision: Option<Revision>,
}

impl MessageState {
    pub(super) fn named(index: MessageIndex, id: Option<MessageId>, order: SortKey) -> Self {
        Self {
            index,
            id,
            order,
            is_placed: false,
            time: 0,
            role: Role::User,
            placement: Placement::Reply,
            action: None,
            author_kind: None,
            author_hash: None,
            left_out: None,
            since: None,
            line: 0,
            adopted: None,
            recorded: None,
            revision: None,
            fetched: None,
            is_erased: false,
            is_unconfirmed: false,
            is_sighted: false,
            was_looked_up: false,
            rewritten: false,
            fetched_at: 0,
            delivery: Delivery::default(),
            is_in_host_store: false,
            anchor: None,
        }
    }

    /// What the latest fetch of it found.
    pub fn fetched(&self) -> Option<Fetched> {
        self.fetched.as_deref().copied()
    }

    pub fn is_stored(&self) -> bool {
        self.since.is_some()
    }

    /// Whether it is another bot's reply of which the transcript has only a note.
    pub fn is_left_out(&self) -> bool {
        self.left_out.is_some() && !self.is_stored()
    }

    pub(super) fn set_author(&mut self, id: &str, kind: AuthorKind) {
        self.author_hash = Some(super::askers::author_hash(id));
        self.author_kind = Some(kind);
    }

    /// Whether it is a message on the platform.
    pub fn is_posted(&self) -> bool {
        self.action.is_none() && self.id.as_ref().is_some_and(|id| !id.is_of_an_action())
    }

    pub fn is_deleted(&self) -> bool {
        self.delivery.deleted
    }

    /// Whether it is deleted on more evidence than an event's word.
    pub fn is_gone(&self) -> bool {
        self.is_deleted() && !self.is_unconfirmed
    }

    /// Whether the bot has recorded it as its own words.
    pub fn is_recorded_answer(&self) -> bool {
        self.recorded.is_some() && self.role == Role::Assistant
    }

    /// Whether it stands in the conversation. A post of ours that a commit named only in `seen`,
    /// such as a placeholder, does not.
    pub fn is_shown(&self) -> bool {
        let is_own_reply = self.role == Role::Assistant
            && matches!(self.placement, Placement::Reply | Placement::TopLevel);
        let is_dismissed = is_own_reply && self.recorded.is_none() && self.delivery.named;
        self.is_stored() && !is_dismissed
    }

    /// Whether its author has edited it, before or after it was first fetched.
    pub fn was_edited(&self) -> bool {
        self.rewritten
            || self
                .fetched()
                .is_some_and(|fetched| fetched.edited_at.is_some())
    }

    /// Whether it shows what a fetch or a revision has, and not what was first recorded. A person's
    /// recorded turn is revised only by their edit.
    pub fn shows_platform_content(&self) -> bool {
        let Some(recorded) = self.recorded else {
            return true;
        };
        if self.role == Role::Assistant {
            return self.rewritten && self.revision.is_some();
        }
        let differs = self
            .fetched()
            .is_some_and(|fetched| fetched.text != recorded.text);
        self.was_edited() && differs
    }

    /// Whether results mark it as edited.
    pub fn shows_edit(&self) -> bool {
        self.was_edited() && self.shows_platform_content()
    }

    /// The entry of the latest fetch, which has the quotation.
    pub fn fetched_entry(&self) -> Option<Seq> {
        self.revision.or(self.adopted)
    }

    /// The entry that has its text.
    pub fn content_entry(&self) -> Option<Seq> {
        if self.shows_platform_content() {
            self.fetched_entry()
        } else {
            self.recorded.map(|recorded| recorded.entry)
        }
    }

    /// The message as results give it.
    pub fn assemble(&self, lines: MessageLines) -> Option<Message> {
        let (mut message, adopted) = match lines.recorded {
            Some(recorded) => (recorded, lines.adopted),
            None => (lines.adopted?, None),
        };
        let Some(origin) = &mut message.origin else {
            return Some(message);
        };

        let mut platform_content = None;
        if self.is_recorded_answer() {
            let revision = lines.revision.filter(|_| self.shows_platform_content());
            platform_content = revision.map(|revision| revision.content);
        } else {
            if let Some(Message {
                origin: Some(fetched),
                content,
                ..
            }) = adopted
            {
                origin.author = fetched.author;
                origin.reply_to = fetched.reply_to;
                origin.action = fetched.action;
                platform_content = Some(content);
            }
            if let Some(revision) = lines.revision {
                origin.author = revision.author.or(origin.author.take());
                origin.reply_to = revision.reply_to.or(origin.reply_to.take());
                platform_content = Some(revision.content);
            }
        }
        origin.edited = self.shows_edit();
        origin.deleted = self.is_deleted();
        origin.unconfirmed = self.is_unconfirmed;
        message.timestamp = self.time;

        let is_only_text = message.content.iter().all(|block| block.is("text"));
        match platform_content {
            _ if self.is_deleted() => message.content.clear(),
            Some(content) if self.shows_platform_content() => message.content = content,
            Some(content) if is_only_text => {
                let is_file = |block: &_| Attachment::from_block(block).is_some();
                message.content.extend(content.into_iter().filter(is_file));
            }
            _ => {}
        }
        Some(message)
    }
}

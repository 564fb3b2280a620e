//! Reads a session's messages for a prompt.

use crate::{
    core::{
        Attachment, Author, AuthorKind, Content, ContentBlock, Mention, Message, MessageId, Role,
        entry::{Native, Quote},
        state::{MessageState, SessionState},
        text::prefix,
    },
    error::{Error, Result},
    transcript::Session,
};

#[derive(Clone, Copy)]
pub struct MessageReader<'a> {
    /// None if a failed read has left no session.
    pub session: Option<&'a Session>,
    /// The state at the batch's entry. For `turns.show` that is an earlier one than the session's.
    pub state: &'a SessionState,
    /// The platform's messages reply to one another.
    pub has_replies: bool,
}

impl MessageReader<'_> {
    fn session(&self) -> Result<&Session> {
        self.session
            .ok_or_else(|| Error::internal("a message is stored without a session"))
    }

    pub fn message(&self, message: &MessageState) -> Result<Message> {
        self.session()?.message(message)
    }

    /// In an earlier version of a message, marks as unavailable the files that its author has
    /// removed since.
    pub fn hide_removed_files(&self, then: &MessageState, message: &mut Message) -> Result<()> {
        let now = then
            .id
            .as_ref()
            .and_then(|id| Session::state_or_empty(self.session).stored(id));
        let Some(now) = now.filter(|now| now.fetched_entry() != then.fetched_entry()) else {
            return Ok(());
        };
        let kept = self.session()?.files_of(now)?;
        for block in &mut message.content {
            let Some(mut file) = Attachment::from_block(block) else {
                continue;
            };
            if file.path.take_if(|path| !kept.contains(path)).is_some() {
                file.unavailable = Some("it was deleted".into());
                *block = ContentBlock::of(&file);
            }
        }
        Ok(())
    }

    /// The summary that stood at the time, unless it has been withdrawn since.
    pub fn summary(&self) -> Result<Option<String>> {
        let now = Session::state_or_empty(self.session).summaries();
        let summary = self
            .state
            .summaries()
            .current()
            .filter(|summary| now.holds(summary.entry));
        summary
            .map(|summary| self.session()?.summary(summary.entry))
            .transpose()
    }

    pub fn native(&self, turn: &MessageState) -> Result<Option<Native>> {
        self.session()?.native(turn)
    }

    /// A turn's blocks as the bot recorded them, even if its post has been deleted since.
    pub fn recorded_content(&self, turn: &MessageState) -> Result<Content> {
        self.session()?.recorded_content(turn)
    }

    pub fn mentions(&self, message: &MessageState) -> Result<Vec<Mention>> {
        self.session()?.mentions(message)
    }

    pub fn left_out_author(&self, reply: &MessageState) -> Result<Option<Author>> {
        self.session()?.left_out_author(reply)
    }

    /// Whether the message is deleted or erased now, whatever it was at the batch's entry.
    pub fn is_deleted(&self, id: &MessageId) -> bool {
        let now = Session::state_or_empty(self.session);
        now.named(id)
            .is_some_and(|message| message.is_deleted() || message.is_erased)
    }

    /// The id of the message that this one replies to.
    pub fn answered<'m>(&self, message: &'m Message) -> Option<&'m MessageId> {
        message
            .origin
            .as_ref()?
            .reply_to
            .as_ref()
            .filter(|_| self.has_replies)
    }

    /// The start of what a reply answers. The session's own copy is the newest, if it has one.
    pub fn quote(&self, reply: &MessageState, message: &Message) -> Result<Option<Quote>> {
        let Some(answered) = self.answered(message) else {
            return Ok(None);
        };
        let stored = self.state.stored(answered);
        let is_before_reset = |stored: &MessageState| {
            self.state
                .after()
                .is_some_and(|after| stored.order <= after)
        };
        if reply.is_deleted()
            || self.is_deleted(answered)
            || stored.is_some_and(|stored| stored.is_deleted() || is_before_reset(stored))
        {
            return Ok(None);
        }
        let sent_along = self.session()?.quote(reply)?;
        match stored {
            Some(stored) if stored.fetched().is_some() || sent_along.is_none() => {
                Ok(quote_of(&self.message(stored)?))
            }
            _ => Ok(sent_along),
        }
    }
}

fn quote_of(message: &Message) -> Option<Quote> {
    let text = match message.content.iter().find_map(Attachment::from_block) {
        Some(file) if message.text().is_empty() => format!("[file: {}]", file.name),
        _ => message.text(),
    };
    let text = prefix(&text, Quote::MAX_CHARS).to_owned();
    (!text.is_empty()).then(|| Quote {
        author: author_of(message),
        text,
        time: message.timestamp,
    })
}

/// A recorded turn has no author until a fetch has met it.
pub fn author_of(message: &Message) -> Author {
    let (name, kind, trusted) = match (message.author(), message.role) {
        (Some(author), _) => return author.clone(),
        (None, Role::Assistant) => ("you", AuthorKind::Ours, true),
        (None, Role::User) => ("unknown", AuthorKind::Human, false),
    };
    Author {
        id: String::new(),
        name: name.into(),
        kind,
        trusted,
    }
}

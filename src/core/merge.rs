//! What a transcript must gain from some fetched messages.

use std::borrow::Cow;

use super::{
    Attachment, Author, AuthorKind, Content, ContentBlock, FileRef, Message, MessageId, Origin,
    Post, Role, Seq, Verdict,
    admit::Rules,
    deletions::deletion,
    entry::{
        Entry, Erased, LeftOut, Meta, Progress, Quote, Revision, RevisionKind, Sighting, StoredFile,
    },
    forwards,
    state::{Fetched, MessageState, SessionState},
    text::{prefix, short_hash},
    time::Millis,
};
use serde::{Deserialize, Serialize};

/// The edits with which a bot streams an answer may be dated a little after its commit.
const STREAMING_MARGIN: Millis = 5000;

/// What is known of a file that the transcript has no download of.
pub enum FileState {
    Stored(StoredFile),
    Unavailable(String),
    /// Its download has met a fault that may pass.
    Failed(String),
    /// It is worth a download.
    Wanted,
}

/// When a fetch began, by the clock and by the transcript.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FetchStart {
    pub time: Millis,
    pub seq: Seq,
}

impl FetchStart {
    /// Whether a later fetch has changed the message since. The clock alone cannot tell, because
    /// it may be set back.
    pub fn is_outdated_for(self, message: &MessageState) -> bool {
        message.delivery.changed > self.seq && message.fetched_at > self.time
    }
}

/// Compares fetched messages with one session.
pub struct Merger<'a> {
    pub rules: Rules<'a>,
    pub state: &'a SessionState,
    pub start: FetchStart,
    pub file_state: &'a dyn Fn(&FileRef) -> FileState,
}

#[derive(Default)]
pub struct Merged {
    pub entries: Vec<Entry>,
    /// One for each post.
    pub verdicts: Vec<Verdict>,
    /// Stored messages that turn out to be an erased person's: a recorded turn that had no author
    /// yet, or one from a restored backup.
    pub to_erase: Vec<MessageId>,
}

/// A fetched message as a transcript would hold it.
pub struct Rendition {
    pub content: Content,
    pub meta: Meta,
}

impl Merger<'_> {
    /// `posts` have distinct ids.
    pub fn merge(&self, posts: &[Post]) -> Merged {
        let mut merged = Merged::default();
        let mut sighted = Vec::new();
        for post in posts {
            let author = self.rules.author(&post.sender);
            let named = self.state.named(&post.id);
            let verdict = self.verdict(post, &author);
            let is_by_erased =
                self.rules
                    .erasures
                    .covers_author(self.rules.thread, &author.id, post.time);
            let entry = match named.filter(|message| message.is_stored()) {
                Some(stored) if is_by_erased && !stored.is_recorded_answer() => {
                    merged.to_erase.push(post.id.clone());
                    None
                }
                // The erased message's id is noted, so that a later commit's turn which names it is
                // dropped.
                None if is_by_erased
                    && verdict == Verdict::Erased
                    && !named.is_some_and(|message| message.is_erased) =>
                {
                    Some(Entry::Erased(Erased {
                        message_id: Some(post.id.clone()),
                        order: Some(post.order),
                    }))
                }
                Some(stored) => self.revision(stored, post, author),
                None if verdict == Verdict::Adopt => Some(self.adoption(post, author)),
                None if verdict == Verdict::BotReply => self.note_of_reply(post, author),
                None => None,
            };
            let is_first_sighting = named.is_some_and(|message| {
                !message.is_sighted && (message.is_stored() || !message.is_placed)
            });
            if entry.is_none() && is_first_sighting {
                sighted.push(Sighting {
                    message_id: post.id.clone(),
                    position: post.position(),
                    by_id: false,
                });
            }
            merged.entries.extend(entry);
            merged.verdicts.push(verdict);
        }
        merged.entries.extend(
            Progress {
                sighted,
                ..Progress::default()
            }
            .into_entry(),
        );
        merged
    }

    pub fn verdict(&self, post: &Post, author: &Author) -> Verdict {
        let named = self.state.named(&post.id);
        if named.is_some_and(MessageState::is_stored) {
            return Verdict::Present;
        }
        if named.is_some_and(|message| message.is_erased) {
            return Verdict::Erased;
        }
        // A post of ours that a commit names in `seen` is one that the bot chose not to record.
        let is_dismissed = named.is_some_and(|message| message.delivery.named);
        let own_posts = self.rules.own_posts && !is_dismissed;
        Rules {
            own_posts,
            ..self.rules
        }
        .verdict(post, author)
    }

    /// The stored message, unless it has been edited, deleted or erased since `post` was fetched.
    pub fn stored_as(&self, post: &Post) -> Option<&MessageState> {
        let stored = self.state.stored(&post.id)?;
        let is_same = stored.fetched()?.source == Some(post.source);
        (is_same && !stored.is_deleted() && !stored.is_unconfirmed).then_some(stored)
    }

    /// The entry that fills in a message's files, unless it has changed since `post` was fetched.
    pub fn completion(&self, post: &Post) -> Option<Entry> {
        let stored = self.stored_as(post)?;
        let known = stored.fetched()?;
        let mut rendition = self.render(post);
        rendition.meta.fetched_at = stored.fetched_at;
        let fetched = Fetched::from(&rendition.meta);
        let is_news = fetched.missing_parts < known.missing_parts
            || known.awaits_download != fetched.awaits_download
            || known.retries_download != fetched.retries_download;
        let author = self.rules.author(&post.sender);
        is_news.then(|| {
            revision(
                post,
                author,
                RevisionKind::Completed,
                stored.rewritten,
                rendition,
            )
        })
    }

    /// The message as it would be adopted.
    pub fn message(&self, post: &Post, author: Author, content: Content) -> Message {
        let role = match author.kind {
            AuthorKind::Ours => Role::Assistant,
            AuthorKind::Human | AuthorKind::Bot => Role::User,
        };
        let origin = Origin {
            adopted: true,
            author: Some(author),
            reply_to: post.reply_to.clone(),
            edited: post.edited_at.is_some(),
            ..Origin::recorded(self.rules.thread.clone(), post.id.clone())
        };
        Message {
            role,
            timestamp: post.time,
            content,
            origin: Some(origin),
        }
    }

    /// The author of a trigger that only an event has brought, unless the rules keep it from the
    /// model. Another bot's is let through, because our bot has chosen to answer it.
    pub fn admit_trigger(&self, post: &Post) -> Option<Author> {
        let author = self.rules.author(&post.sender);
        let is_admitted = matches!(
            self.rules.verdict(post, &author),
            Verdict::Adopt | Verdict::BotReply
        );
        (is_admitted && author.kind != AuthorKind::Ours && !self.state.is_erased(&post.id))
            .then_some(author)
    }

    /// Notes that another bot has replied, without its text. The model would otherwise assume that
    /// nobody had.
    fn note_of_reply(&self, post: &Post, author: Author) -> Option<Entry> {
        let is_noted = self
            .state
            .named(&post.id)
            .is_some_and(MessageState::is_left_out);
        let is_due =
            !is_noted && author.kind == AuthorKind::Bot && self.rules.may_quote(post, &author);
        is_due.then(|| {
            Entry::LeftOut(LeftOut {
                message_id: post.id.clone(),
                position: post.position(),
                author: Some(author),
            })
        })
    }

    /// The post without its forwards of erased messages.
    pub fn admitted<'p>(&self, post: &'p Post) -> Cow<'p, Post> {
        let Rules {
            erasures, thread, ..
        } = self.rules;
        let is_erased = |author: &str, time| erasures.covers_author(thread, author, time);
        let mut post = Cow::Borrowed(post);
        if post
            .forwards
            .iter()
            .any(|forward| forward.is_due(is_erased))
        {
            let post = post.to_mut();
            forwards::erase(
                &mut post.forwards,
                &mut post.text,
                &mut post.files,
                is_erased,
            );
        }
        post
    }

    pub(super) fn adoption(&self, post: &Post, author: Author) -> Entry {
        let Rendition { content, meta } = self.render(post);
        Entry::Message {
            message: self.message(post, author, content),
            meta,
            native: None,
        }
    }

    fn revision(&self, stored: &MessageState, post: &Post, author: Author) -> Option<Entry> {
        if self.start.is_outdated_for(stored) {
            return None;
        }
        if post.tombstone {
            return (!stored.is_gone()).then(|| deletion(stored, self.start))?;
        }
        if stored.is_recorded_answer() {
            return self.revision_of_answer(stored, post, author);
        }
        // An edit must pass the admission rule as a new message does. A reset's `after` does not
        // apply, because a message that the bot has recorded since is part of this session.
        let rules = Rules {
            after: None,
            ..self.rules
        };
        let verdict = rules.verdict(post, &author);
        let is_recorded_bot =
            verdict == Verdict::BotReply && stored.recorded.is_some() && !post.sender.ours;
        let has_other_side =
            stored.recorded.is_none() && post.sender.ours != (stored.role == Role::Assistant);
        if (verdict != Verdict::Adopt && !is_recorded_bot) || (has_other_side && !stored.is_sighted)
        {
            // If only an event had brought the message, that event was false, and the message goes.
            return (stored.is_unconfirmed).then(|| deletion(stored, self.start))?;
        }

        let rendition = self.render(post);
        let fetched = Fetched::from(&rendition.meta);
        let is_edit = !post.damaged && is_edit(stored, &fetched);
        let kind = if stored.is_deleted() {
            RevisionKind::Restored
        } else if is_edit {
            RevisionKind::Edited
        } else if stored.is_unconfirmed || (!post.damaged && fills_in(stored, &fetched)) {
            RevisionKind::Completed
        } else {
            return None;
        };
        Some(revision(
            post,
            author,
            kind,
            stored.rewritten || is_edit,
            rendition,
        ))
    }

    /// The revision of a post that the bot has recorded. The recorded text stands, however the
    /// platform has reformatted it, until the post is edited or comes back after a deletion.
    fn revision_of_answer(
        &self,
        stored: &MessageState,
        post: &Post,
        author: Author,
    ) -> Option<Entry> {
        let recorded = stored.recorded?;
        let was_edited = post.was_edited_after(recorded.at + STREAMING_MARGIN)
            && !post.damaged
            && !post.is_empty();
        if !was_edited && !stored.is_deleted() {
            return None;
        }
        let rendition = self.render(post);
        let fetched = Fetched::from(&rendition.meta);
        let is_news = match stored.fetched().filter(|_| stored.shows_platform_content()) {
            Some(_) => is_edit(stored, &fetched),
            None => fetched.text != recorded.text,
        };
        let kind = match (stored.is_deleted(), is_news) {
            (true, _) => RevisionKind::Restored,
            (false, true) => RevisionKind::Edited,
            (false, false) => return None,
        };
        let rewritten = stored.rewritten || (was_edited && is_news);
        Some(revision(post, author, kind, rewritten, rendition))
    }

    /// The entry with which a transcript that holds the message learns what another has fetched.
    pub fn revision_of_copy(&self, post: &Post) -> Option<Entry> {
        let stored = self.state.stored(&post.id)?;
        let own_copy = Post {
            placement: stored.placement,
            order: stored.order,
            ..post.clone()
        };
        let entry = self.revision(stored, &own_copy, self.rules.author(&post.sender))?;
        // Files and names are each session's own to fill in.
        let is_change = matches!(&entry, Entry::Revision { revision, .. } if revision.kind != RevisionKind::Completed);
        is_change.then_some(entry)
    }

    pub fn render(&self, post: &Post) -> Rendition {
        let post = &*self.admitted(post);
        let mut meta = Meta {
            order: Some(post.order),
            placement: post.placement,
            source: Some(post.source),
            additions: post.additions,
            mentions: post.mentions.clone(),
            forwards: post.forwards.clone(),
            text: text_hash(&post.text),
            edited_at: post.edited_at,
            fetched_at: self.start.time,
            addresses_bot: post.addresses_bot && !post.sender.ours,
            missing_parts: post.unnamed.is_some().into(),
            quote: post
                .answered
                .as_deref()
                .and_then(|answered| self.quote(answered)),
            ..Meta::default()
        };
        let mut content = Content::new();
        if !post.text.is_empty() {
            content.push(ContentBlock::of_text(&post.text));
        }
        for file in &post.files {
            let identity = format!("{} {} {}", meta.text, file.id, file.url.is_ok());
            meta.text = short_hash(identity.as_bytes());
            content.push(ContentBlock::of(&self.attachment(file, &mut meta)));
        }
        Rendition { content, meta }
    }

    fn attachment(&self, file: &FileRef, meta: &mut Meta) -> Attachment {
        let mut block = Attachment {
            name: file.name.clone(),
            media_type: file.media_type.clone(),
            size_bytes: file.size,
            ..Attachment::default()
        };
        let state = match self.state.stored_file(&file.id) {
            Some(stored) if file.url.is_ok() => FileState::Stored(stored.clone()),
            _ => (self.file_state)(file),
        };
        match state {
            FileState::Stored(stored) => {
                block.path = Some(stored.path.clone());
                block.size_bytes = Some(stored.size);
                meta.files.insert(file.id.clone(), stored);
            }
            FileState::Unavailable(ref why) | FileState::Failed(ref why) => {
                meta.retries_download |= matches!(state, FileState::Failed(_));
                block.unavailable = Some(why.clone());
                meta.missing_parts = meta.missing_parts.saturating_add(1);
            }
            FileState::Wanted => {
                block.unavailable = Some(NOT_DOWNLOADED_YET.into());
                meta.missing_parts = meta
                    .missing_parts
                    .saturating_add(Meta::PARTS_OF_A_WANTED_FILE);
                meta.awaits_download = true;
            }
        }
        block
    }

    fn quote(&self, answered: &Post) -> Option<Box<Quote>> {
        let author = self.rules.author(&answered.sender);
        let is_withdrawn = self
            .state
            .named(&answered.id)
            .is_some_and(|message| message.is_erased);
        if is_withdrawn || !self.rules.may_quote(answered, &author) {
            return None;
        }
        let answered = self.admitted(answered);
        let text = match answered.files.first() {
            Some(file) if answered.text.is_empty() => &format!("[file: {}]", file.name),
            _ => &answered.text,
        };
        Some(Box::new(Quote {
            author,
            text: prefix(text, Quote::MAX_CHARS).to_owned(),
            time: answered.time,
        }))
    }
}

/// What a file's block says in place of its path, until the download has ended.
pub const NOT_DOWNLOADED_YET: &str = "it is not downloaded yet";

/// The hash by which a recorded turn's text is compared with the platform's.
pub fn text_hash(text: &str) -> u64 {
    short_hash(text.trim().as_bytes())
}

pub(super) fn revision(
    post: &Post,
    author: Author,
    kind: RevisionKind,
    rewritten: bool,
    rendition: Rendition,
) -> Entry {
    let revision = Revision {
        message_id: post.id.clone(),
        kind,
        rewritten,
        author: Some(author),
        reply_to: post.reply_to.clone(),
        content: rendition.content,
    };
    Entry::Revision {
        revision,
        meta: rendition.meta,
    }
}

/// Whether the author has edited the message. Both its source and its shown text must differ, so a
/// renamed user or a new link preview is no edit.
pub(super) fn is_edit(stored: &MessageState, fetched: &Fetched) -> bool {
    let Some(known) = stored.fetched() else {
        // A recorded turn has no source to compare with, so the platform's edit mark decides.
        let differs = stored
            .recorded
            .is_some_and(|recorded| recorded.text != fetched.text);
        return fetched.edited_at.is_some() && differs;
    };
    let is_older = match (fetched.edited_at, known.edited_at) {
        (Some(fetched), Some(known)) => fetched < known && !stored.is_unconfirmed,
        _ => false,
    };
    known.source.is_some()
        && known.source != fetched.source
        && known.text != fetched.text
        && !is_older
}

/// Whether the same message now comes with more: its author, a name, a file, a quotation, a
/// preview, or whom it mentions and forwards.
fn fills_in(stored: &MessageState, fetched: &Fetched) -> bool {
    // An anonymized transcript has no hashes, and takes them from the first fetch.
    let Some(known) = stored.fetched().filter(|known| known.source.is_some()) else {
        return true;
    };
    let has_more = fetched.missing_parts < known.missing_parts
        || (fetched.has_mentions && !known.has_mentions)
        || (fetched.has_forwards && !known.has_forwards);
    let has_other_additions = known.additions != fetched.additions && known.text != fetched.text;
    known.source == fetched.source
        && (has_more || has_other_additions || known.quote != fetched.quote)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::{MemoryTranscript, person};

    #[test]
    fn an_older_fetch_never_overrides_a_newer_one() {
        let mut transcript = MemoryTranscript::new();
        transcript.fetch_at(10, &[person(1, "first")]);
        let seq = transcript.state.seq();
        transcript.fetch_at(30, &[person(1, "second")]);

        let added = |time, text| {
            transcript
                .merge(FetchStart { time, seq }, &[person(1, text)])
                .len()
        };
        assert_eq!([added(20, "first"), added(40, "the third")], [0, 1]);
    }

    #[test]
    fn a_clock_that_went_back_does_not_hide_an_edit() {
        let mut transcript = MemoryTranscript::new();
        transcript.fetch_at(1000, &[person(1, "first")]);
        assert_eq!(transcript.fetch_at(10, &[person(1, "second")]), 1);
    }
}

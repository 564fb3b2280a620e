//! What a transcript gains from events while the platform cannot be read. Each such entry is marked,
//! so that the next read confirms or corrects it.

use super::{
    MessageId, Placement, Post, SortKey, Verdict,
    deletions::deletion,
    entry::{Entry, RevisionKind},
    merge::{FetchStart, Merger, is_edit, revision},
    state::{Fetched, MessageState, author_hash},
    time::Millis,
};

/// All that events have said of one message.
pub struct Hearsay {
    pub id: MessageId,
    /// When the last of them came.
    pub heard_at: Millis,
    /// The message as it was posted.
    pub posted: Option<Post>,
    /// The message after its newest edit.
    pub edited: Option<Post>,
    pub is_deleted: bool,
}

impl Merger<'_> {
    /// The unconfirmed entry for what events have said of a message. A new message at or before
    /// `floor` is left to the next read, unless it is the root.
    pub fn stand_in(&self, hearsay: Hearsay, floor: SortKey) -> Option<Entry> {
        // An event has no place among the transcript's entries, so only the clock tells whether it
        // is newer than what is stored.
        let start = FetchStart {
            time: hearsay.heard_at,
            ..FetchStart::default()
        };
        let merger = Merger { start, ..*self };
        let mut entry = match self.state.named(&hearsay.id) {
            Some(known) if known.is_deleted() || start.is_outdated_for(known) => None,
            Some(stored) if stored.is_stored() => merger.change_by_event(stored, hearsay),
            _ => merger.adoption_by_event(hearsay, floor),
        }?;
        if let Entry::Message { meta, .. } | Entry::Revision { meta, .. } = &mut entry {
            meta.unconfirmed = true;
        }
        Some(entry)
    }

    fn adoption_by_event(&self, hearsay: Hearsay, floor: SortKey) -> Option<Entry> {
        let mut post = hearsay.posted.filter(|_| !hearsay.is_deleted)?;
        if let Some(edited) = hearsay
            .edited
            .filter(|edited| edited.sender.id() == post.sender.id())
        {
            post = Post {
                order: post.order,
                time: post.time,
                placement: post.placement,
                reply_to: post.reply_to,
                ..edited
            };
        }
        let author = self.rules.author(&post.sender);
        let has_a_place = post.order > floor || post.placement == Placement::Root;
        (has_a_place && self.verdict(&post, &author) == Verdict::Adopt)
            .then(|| self.adoption(&post, author))
    }

    fn change_by_event(&self, stored: &MessageState, hearsay: Hearsay) -> Option<Entry> {
        if hearsay.is_deleted {
            return deletion(stored, self.start);
        }
        // On some platforms anyone can send an edit of anyone's message.
        let is_by_author = |post: &Post| stored.author_hash == Some(author_hash(post.sender.id()));
        let edited = hearsay.edited.filter(is_by_author)?;
        let post = Post {
            order: stored.order,
            placement: stored.placement,
            ..edited
        };
        let author = self.rules.author(&post.sender);
        let rendition = self.render(&post);
        let is_news = !stored.is_recorded_answer()
            && self.rules.may_quote(&post, &author)
            && is_edit(stored, &Fetched::from(&rendition.meta));
        is_news.then(|| revision(&post, author, RevisionKind::Edited, true, rendition))
    }
}

//! What a transcript must gain from some fetched messages.

use std::collections::BTreeSet;

use serde_json::Value;

use super::admit::Rules;
use crate::{
    channels::{FileRef, Post},
    model::{
        Attachment, Author, AuthorKind, Message, MessageId, Origin, Role, Verdict,
        text::short_hash, text_block, time::Millis,
    },
    transcript::{Entry, Held, Ledger, Note, Revision, RevisionKind, StoredFile},
};

pub enum FileState {
    Stored(StoredFile),
    Unavailable(String),
    /// It is worth a download.
    Wanted,
}

/// When a fetch was made, by the clock and by the transcript's length.
#[derive(Clone, Copy)]
pub struct Fetch {
    pub at: Millis,
    pub lines_before: u32,
    /// It is part of a full walk, which also tries failed downloads again.
    pub full: bool,
}

impl Fetch {
    /// Whether a later fetch has already had its say on the message.
    fn is_older_than(self, held: &Held) -> bool {
        held.changed > self.lines_before && held.fetched_at > self.at
    }
}

#[derive(Default)]
pub struct Merged {
    pub entries: Vec<Entry>,
    /// One for each post.
    pub verdicts: Vec<Verdict>,
    /// The posts that have files to download.
    pub with_downloads: Vec<Post>,
}

/// `posts` have distinct ids.
pub fn merge(
    rules: Rules,
    ledger: &Ledger,
    posts: &[Post],
    fetch: Fetch,
    file_state: impl Fn(&FileRef) -> FileState,
) -> Merged {
    let mut merged = Merged::default();
    for post in posts {
        let author = rules.author(&post.sender);
        let held = ledger.held(post.id);
        // A message from before a reset that the bot has recorded since is part of this session.
        let verdict = Rules {
            after: rules.after.filter(|_| held.is_none()),
            ..rules
        }
        .verdict(post, &author);
        merged.verdicts.push(if held.is_some() {
            Verdict::Present
        } else {
            verdict
        });
        let held = match held {
            Some(held) if !held.is_revisable() || fetch.is_older_than(held) => continue,
            Some(held) if post.tombstone && !held.deleted => {
                merged.entries.push(deletion(post.id, held, fetch));
                continue;
            }
            // What could not come in as a message cannot come in as an edit.
            _ if verdict != Verdict::Adopt => continue,
            held => held,
        };
        let body = Body::new(post, ledger, fetch, &file_state);
        let change = held.and_then(|held| change(held, post, &body.note));
        let retries = fetch.full
            && held.is_some_and(|held| held.gaps > 0 && (!held.recorded || held.rewritten));
        if body.wants_download && (held.is_none() || change.is_some() || retries) {
            merged.with_downloads.push(post.clone());
        }
        match (held, change) {
            (None, _) => merged.entries.push(adoption(rules, post, author, body)),
            (Some(held), Some(kind)) => {
                let rewritten = held.rewritten || is_edit(held, post, &body.note);
                let revision = Revision {
                    message_id: post.id,
                    kind,
                    rewritten,
                    author: Some(author),
                    content: body.content,
                };
                merged.entries.push(Entry::Revision(revision, body.note));
            }
            (Some(_), None) => {}
        }
    }
    merged
}

/// The entry that fills in a held message's files, unless the message has changed since `post` was fetched.
pub fn completion(
    rules: Rules,
    ledger: &Ledger,
    post: &Post,
    fetch: Fetch,
    file_state: impl Fn(&FileRef) -> FileState,
) -> Option<Entry> {
    let held = ledger.held(post.id)?;
    let body = Body::new(
        post,
        ledger,
        Fetch {
            at: held.fetched_at,
            ..fetch
        },
        file_state,
    );
    let kind = change(held, post, &body.note).filter(|&kind| kind == RevisionKind::Completed)?;
    let author = Some(rules.author(&post.sender));
    Some(Entry::Revision(
        Revision {
            message_id: post.id,
            kind,
            rewritten: held.rewritten,
            author,
            content: body.content,
        },
        body.note,
    ))
}

/// The deletions that a complete full walk proves: messages held before it began, which it did not see.
pub fn deletions(
    rules: Rules,
    ledger: &Ledger,
    seen: &BTreeSet<MessageId>,
    fetch: Fetch,
) -> Vec<Entry> {
    let is_gone = |&(id, held): &(MessageId, &Held)| {
        // A turn may be recorded with the id of an earlier message outside the thread.
        let could_be_listed = id >= rules.thread.root || !held.recorded;
        held.is_revisable()
            && !held.deleted
            && held.changed <= fetch.lines_before
            && could_be_listed
            && !seen.contains(&id)
    };
    ledger
        .all()
        .filter(is_gone)
        .map(|(id, held)| deletion(id, held, fetch))
        .collect()
}

fn deletion(message_id: MessageId, held: &Held, fetch: Fetch) -> Entry {
    let revision = Revision {
        message_id,
        kind: RevisionKind::Deleted,
        rewritten: held.rewritten,
        author: None,
        content: Vec::new(),
    };
    Entry::Revision(
        revision,
        Note {
            fetched_at: fetch.at,
            ..Note::default()
        },
    )
}

fn is_edit(held: &Held, post: &Post, note: &Note) -> bool {
    // A recorded turn has no source to compare with, so there the platform's edit mark decides.
    let source_differs = held
        .source
        .map_or(post.edited_at.is_some(), |source| source != post.source);
    source_differs
        && held.text != note.text
        && !post.damaged
        && held
            .edited_at
            .zip(post.edited_at)
            .is_none_or(|(known, fetched)| fetched >= known)
}

fn change(held: &Held, post: &Post, note: &Note) -> Option<RevisionKind> {
    if held.deleted {
        Some(RevisionKind::Restored)
    } else if is_edit(held, post, note) {
        Some(RevisionKind::Edited)
    } else {
        (note.gaps < held.gaps && held.source == note.source).then_some(RevisionKind::Completed)
    }
}

fn adoption(rules: Rules, post: &Post, author: Author, body: Body) -> Entry {
    let role = if author.kind == AuthorKind::Ours {
        Role::Assistant
    } else {
        Role::User
    };
    let origin = Origin {
        adopted: true,
        author: Some(author),
        reply_to: post.reply_to,
        edited: post.edited_at.is_some(),
        ..Origin::recorded(rules.thread.clone(), post.id)
    };
    Entry::Message(
        Message {
            role,
            timestamp: post.time,
            content: body.content,
            origin: Some(origin),
        },
        body.note,
    )
}

struct Body {
    content: Vec<Value>,
    note: Note,
    wants_download: bool,
}

impl Body {
    fn new(
        post: &Post,
        ledger: &Ledger,
        fetch: Fetch,
        file_state: impl Fn(&FileRef) -> FileState,
    ) -> Self {
        let mut note = Note {
            source: Some(post.source),
            text: short_hash(post.text.trim().as_bytes()),
            edited_at: post.edited_at,
            fetched_at: fetch.at,
            mentions_bot: post.mentions_bot && !post.sender.ours,
            gaps: post.unnamed.into(),
            ..Note::default()
        };
        let mut content: Vec<Value> = (!post.text.is_empty())
            .then(|| text_block(&post.text))
            .into_iter()
            .collect();
        let mut wants_download = false;
        for file in &post.files {
            note.text =
                short_hash(format!("{} {} {}", note.text, file.id, file.url.is_ok()).as_bytes());
            let stored = ledger.stored_file(&file.id).filter(|_| file.url.is_ok());
            let mut block = Attachment {
                name: file.name.clone(),
                media_type: file.media_type.clone(),
                size_bytes: file.size,
                ..Attachment::default()
            };
            // A download that is yet to be tried is the larger gap, so that its failure counts as news.
            match stored.map_or_else(
                || file_state(file),
                |stored| FileState::Stored(stored.clone()),
            ) {
                FileState::Stored(stored) => {
                    (block.path, block.size_bytes) = (Some(stored.path.clone()), Some(stored.size));
                    note.files.insert(file.id.clone(), stored);
                }
                FileState::Unavailable(why) => {
                    (block.unavailable, note.gaps) = (Some(why), note.gaps.saturating_add(1))
                }
                FileState::Wanted => {
                    (block.unavailable, note.gaps) = (
                        Some("it is not downloaded yet".into()),
                        note.gaps.saturating_add(2),
                    );
                    wants_download = true;
                }
            }
            content.extend(serde_json::to_value(block).ok());
        }
        Self {
            content,
            note,
            wants_download,
        }
    }
}

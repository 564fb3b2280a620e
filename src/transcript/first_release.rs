//! Fills in what the first release did not store. It had no entry numbers, and took each message's
//! place from its id. The files stay as they are: this happens as they are read.

use crate::{
    core::{
        MessageId, Placement, ThreadRef,
        entry::{Entry, Header, Meta},
    },
    platforms::{self, Platform},
};

pub fn upgrade_header(header: &mut Header) {
    let Some(platform) = platforms::of(&header.thread) else {
        return;
    };
    if let Some(path) = platform.parse_path(header.thread.path()) {
        header.thread = header.thread.with_path(&path);
    }
    if let Some(after) = &mut header.after {
        respell(platform, after);
        let position = platform.position_of(after);
        header.after_order = header
            .after_order
            .or(position.map(|position| position.order));
    }
}

pub fn upgrade<C>(entry: &mut Entry<C>, thread: &ThreadRef) {
    let Some(platform) = platforms::of(thread) else {
        return;
    };
    match entry {
        Entry::Message { message, meta, .. } => match &mut message.origin {
            Some(origin) => place(platform, thread, &mut origin.message_id, meta),
            None => meta.order = platform.order_at(message.timestamp),
        },
        Entry::Revision { revision, meta } => {
            place(platform, thread, &mut revision.message_id, meta)
        }
        Entry::Commit(commit) => {
            let lists = [&mut commit.carried, &mut commit.seen, &mut commit.outdated];
            for id in lists.into_iter().flatten().chain(&mut commit.seen_through) {
                respell(platform, id);
            }
            let through = commit
                .seen_through
                .as_ref()
                .and_then(|id| platform.position_of(id));
            commit.seen_through_order = through.map(|position| position.order);
        }
        Entry::Progress(_) | Entry::Erased(_) | Entry::LeftOut(_) | Entry::Summary(_) => {}
    }
}

fn place(platform: &dyn Platform, thread: &ThreadRef, id: &mut MessageId, meta: &mut Meta) {
    respell(platform, id);
    meta.order = platform.position_of(id).map(|position| position.order);
    meta.awaits_download = meta.missing_parts >= Meta::PARTS_OF_A_WANTED_FILE;
    if platform.root_of(thread).as_ref() == Some(id) {
        meta.placement = Placement::Root;
    }
}

/// That release kept an id as the caller spelled it.
fn respell(platform: &dyn Platform, id: &mut MessageId) {
    if let Some(canonical) = platform.parse_id(id.as_str()) {
        *id = canonical;
    }
}

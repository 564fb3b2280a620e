//! Writes down what events have said of a thread, for a turn whose read was not complete.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::value::RawValue;

use super::{
    SyncRequest, Synced, Syncer, places::is_ordered_by_listing, unconfirmed::AnnouncedMessage,
    writer::file_state,
};
use crate::{
    core::{
        MessageId, Post, Reason, ReasonCode, SortKey, ThreadRef,
        admit::Rules,
        entry::{Entry, Progress},
        merge::{FetchStart, Merger},
        state::SessionState,
        time::Millis,
        unconfirmed::Hearsay,
    },
    error::Result,
    http::{Context, Priority},
    platforms::{self, Source},
    transcript::{Locked, Session},
};

/// How long looking up names may take. It is short, because the turn's deadline may have passed.
const TIME_FOR_NAMES: Duration = Duration::from_millis(500);

impl Syncer {
    /// Stores what events have said, if the sync was not complete. It gives the sync's result,
    /// updated with the session that this may have begun.
    pub async fn stand_in(
        self: &Arc<Self>,
        request: &SyncRequest,
        mut synced: Synced,
    ) -> Result<Synced> {
        let may_exist =
            |reason: &Reason| !matches!(reason.code, ReasonCode::NotFound | ReasonCode::NotAThread);
        if !synced.reason.as_ref().is_some_and(may_exist) {
            return Ok(synced);
        }
        let (source, thread) = (self.accounts.of(&synced.thread)?, synced.thread.clone());
        let announced = self.announced_in(&synced).await?;
        if announced.is_empty() {
            return Ok(synced);
        }
        let hearsay = match read_all(&*source, &thread, announced).await {
            Ok(hearsay) => hearsay,
            Err(reason) => {
                tracing::warn!("events cannot stand in for the read: {reason}");
                return Ok(synced);
            }
        };
        let (syncer, own_posts) = (self.clone(), request.own_posts);
        let write = move |locked: &mut Locked| {
            syncer.accounts.refresh()?;
            let session = Session::on(locked.session(), &thread)?;
            let mut entries =
                syncer.entries_from(&*source, &thread, session, own_posts, hearsay)?;
            if entries.is_empty() || source.transport().is_removed() {
                return Ok(None);
            }
            let own_posts = own_posts && !Session::state_or_empty(session).own_posts();
            entries.splice(
                ..0,
                Progress {
                    own_posts,
                    ..Progress::default()
                }
                .into_entry(),
            );
            let session = locked.append(&thread, &entries)?;
            Ok(Some((
                session.header().id.clone(),
                session.state().checkpoint(),
            )))
        };
        let written = self
            .store
            .write_by(&synced.session_key, request.deadline, write)
            .await?;
        if let Some((session_id, checkpoint)) = written.flatten() {
            (synced.session_id, synced.checkpoint) = (Some(session_id), checkpoint);
        }
        Ok(synced)
    }

    /// The thread's own events, and its channel's edits and deletions. Those may be of its root or
    /// its lead-in, or may not tell their thread.
    async fn announced_in(self: &Arc<Self>, synced: &Synced) -> Result<Vec<AnnouncedMessage>> {
        let mut announced = self.unconfirmed.of(&synced.thread);
        let channel = platforms::channel_of(&synced.thread, synced.container.as_deref());
        let mut changes = self.unconfirmed.of(&channel);
        changes.retain(|change| {
            channel != synced.thread && (change.is_deleted || change.edited.is_some())
        });
        if changes.is_empty() {
            return Ok(announced);
        }
        let syncer = self.clone();
        let last_read = move |session: Option<&Session>| {
            Ok(session.map_or(Millis::MIN, |session| {
                syncer
                    .saved(session, &syncer.settings.get(), false)
                    .watermark
                    .read_at
            }))
        };
        let read_at = self.store.read(&synced.session_key, last_read).await?;
        for change in changes
            .into_iter()
            .filter(|change| change.heard_at >= read_at)
        {
            match announced.iter_mut().find(|known| known.id == change.id) {
                Some(known) => {
                    *known = AnnouncedMessage {
                        posted: known.posted.take(),
                        ..change
                    }
                }
                None => announced.push(AnnouncedMessage {
                    posted: None,
                    ..change
                }),
            }
        }
        Ok(announced)
    }

    /// It blocks.
    fn entries_from(
        &self,
        source: &dyn Source,
        thread: &ThreadRef,
        session: Option<&Session>,
        own_posts: bool,
        hearsay: Vec<Hearsay>,
    ) -> Result<Vec<Entry>> {
        let state = Session::state_or_empty(session);
        // Without the place of the reset's `after`, there is no telling what came before it.
        if !state.unplaced_markers().is_empty() {
            return Ok(Vec::new());
        }
        let merger = Merger {
            rules: Rules {
                admission: &self.settings.get().admission,
                erasures: &self.eraser.erasures()?,
                thread,
                after: state.after(),
                own_posts: own_posts || state.own_posts(),
            },
            state,
            start: FetchStart::default(),
            file_state: &|file| file_state(source, file),
        };
        let floor = floor(thread, state);
        let mut entries: Vec<Entry> = hearsay
            .into_iter()
            .filter_map(|hearsay| merger.stand_in(hearsay, floor))
            .collect();
        for entry in &mut entries {
            // An unconfirmed revision keeps referring to the earlier version's files, because
            // nothing may leave the disk until a read confirms the change.
            if let Entry::Revision { revision, meta } = entry
                && let Some((session, stored)) = session.zip(state.stored(&revision.message_id))
            {
                meta.files.extend(session.fetched_meta(stored)?.files);
            }
        }
        Ok(entries)
    }
}

/// The place at or before which no event may add a message. In a channel that is the start of what
/// was read, since a session never reaches further back by itself. Where only a listing tells the
/// order, it is the newest message that was read, since an event's has no sure place among the
/// earlier ones.
fn floor(thread: &ThreadRef, state: &SessionState) -> SortKey {
    match is_ordered_by_listing(thread) {
        true => state
            .last(|message| message.is_sighted)
            .map(|message| message.order),
        false => state.stretches().next().map(|stretch| stretch.from),
    }
    .unwrap_or(SortKey::START)
}

async fn read_all(
    source: &dyn Source,
    thread: &ThreadRef,
    announced: Vec<AnnouncedMessage>,
) -> Result<Vec<Hearsay>, Reason> {
    let cx = &Context::new(Priority::Waiting, TIME_FOR_NAMES);
    // Our own reply must never pass for someone else's.
    let knows_us = source.identity(cx).await.is_ok() || !source.account().self_ids.is_empty();
    let marks_bots = platforms::of(thread).is_some_and(|platform| platform.profile().marks_bots);
    let is_safe = |post: &Post| knows_us || (marks_bots && !post.sender.marked_bot);
    let deleted: Vec<MessageId> = announced
        .iter()
        .filter(|message| message.is_deleted)
        .map(|message| message.id.clone())
        .collect();
    let read = async |events: Vec<Box<RawValue>>| -> Result<HashMap<MessageId, Post>, Reason> {
        let mut posts = source.read_announced(thread, events, cx).await?;
        posts.retain(is_safe);
        for post in &mut posts {
            post.answered
                .take_if(|answered| deleted.contains(&answered.id));
        }
        Ok(posts
            .into_iter()
            .map(|post| (post.id.clone(), post))
            .collect())
    };
    let raw = |event: &Option<Arc<str>>| RawValue::from_string(event.as_deref()?.to_owned()).ok();
    let mut posted = read(
        announced
            .iter()
            .filter_map(|message| raw(&message.posted))
            .collect(),
    )
    .await?;
    let mut edited = read(
        announced
            .iter()
            .filter_map(|message| raw(&message.edited))
            .collect(),
    )
    .await?;
    let hearsay = |message: AnnouncedMessage| Hearsay {
        posted: posted.remove(&message.id),
        edited: edited.remove(&message.id),
        id: message.id,
        heard_at: message.heard_at,
        is_deleted: message.is_deleted,
    };
    Ok(announced.into_iter().map(hearsay).collect())
}

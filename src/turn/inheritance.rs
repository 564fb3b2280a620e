//! An answer may open a thread under its question. The thread's session then begins with the turn
//! that the channel's session has.

use std::sync::Arc;

use super::Turns;
use crate::{
    clock,
    core::{
        MessageId, SessionKey, SortKey, Status,
        batch::{Batch, Trigger},
        commit::{self, CommitRequest, GivenId, NewTurn},
        entry::CommitKind,
        state::MessageState,
        steps::is_step_block,
    },
    error::Result,
    platforms::{self, Platform},
    sync::Synced,
    transcript::{Locked, Session},
};

/// What answered a root in the channel's session.
struct RootAnswer {
    turns: Vec<InheritedTurn>,
    is_shared: bool,
}

struct InheritedTurn {
    turn: NewTurn,
    /// The channel's own listing has shown its post.
    is_in_channel: bool,
}

impl Turns {
    /// Copies the turn that answered the thread's root from the channel's session into the
    /// thread's. Call it after a read, which tells which of that turn's posts are in the thread.
    pub(super) async fn inherit(
        self: &Arc<Self>,
        platform: &'static dyn Platform,
        synced: &Synced,
    ) -> Result<()> {
        let (thread, key) = (synced.thread.clone(), &synced.session_key);
        let may_inherit =
            synced.status == Status::Complete && *key == SessionKey::default_for(&thread);
        let Some(root) = platform
            .root_of(&thread)
            .filter(|_| may_inherit && synced.root_is_unanswered)
        else {
            return Ok(());
        };
        let channel = platforms::channel_of(&thread, synced.container.as_deref());
        if channel == thread {
            return Ok(());
        }
        let (channel_key, own_root) = (SessionKey::default_for(&channel), root.clone());
        let look = move |session: Option<&Session>| {
            let session = session.filter(|session| session.header().thread == channel);
            session.map_or(Ok(None), |session| {
                root_answer(session, &own_root, platform)
            })
        };
        // A channel's transcript that cannot be read must not fail every turn in its threads.
        let found = self.store.read(&channel_key, look).await;
        let Ok(Some(RootAnswer { turns, is_shared })) = found.inspect_err(|error| {
            tracing::warn!("a thread begins without its root's turn: {error}")
        }) else {
            return Ok(());
        };

        let (our_latest, session_id, this) =
            (synced.our_latest, synced.session_id.clone(), self.clone());
        let write = move |locked: &mut Locked| {
            let Some(session) = locked
                .session()
                .filter(|session| Some(&session.header().id) == session_id.as_ref())
            else {
                return Ok(());
            };
            let state = session.state();
            if state.is_answered(&root, None) || state.stored(&root).is_none() {
                return Ok(());
            }
            let mut request =
                CommitRequest::new(CommitKind::Inherited, thread.clone(), clock::now());
            let is_in_thread = |given: &GivenId, is_in_channel: bool| match state.own_posts() {
                true => state.stored(&given.id).is_some(),
                // Without `ownPosts` a read keeps only the place of our newest post.
                false => {
                    !is_in_channel
                        && our_latest >= Some(given.order(state).unwrap_or(SortKey::START))
                }
            };
            // A session that began with a reset takes none of the turns, and only notes that the
            // root was answered.
            for InheritedTurn {
                mut turn,
                is_in_channel,
            } in turns.into_iter().filter(|_| !session.header().reset)
            {
                if turn
                    .id
                    .take_if(|given| !is_in_thread(given, is_in_channel))
                    .is_some()
                {
                    turn.content.retain(is_step_block);
                    turn.native = None;
                }
                request
                    .turns
                    .extend((!turn.content.is_empty()).then_some(turn));
            }
            let trigger = Trigger {
                order: state.order_of(&root),
                id: root,
                source: None,
                author: None,
            };
            request.batch = Some(Batch {
                trigger: Some(trigger),
                ..Batch::default()
            });
            request.share = is_shared;
            this.drop_erased(&mut request, state)?;
            let plan = commit::plan(state, request);
            locked.append(&thread, &plan.entries).map(drop)
        };
        self.store.write(key, write).await
    }
}

/// None if the channel's session has not answered the root.
fn root_answer(
    channel: &Session,
    root: &MessageId,
    platform: &dyn Platform,
) -> Result<Option<RootAnswer>> {
    let state = channel.state();
    let order = platform.position_of(root).map(|position| position.order);
    if !state.is_answered(root, order) {
        return Ok(None);
    }
    let is_root = |trigger: &MessageState| trigger.id.as_ref() == Some(root);
    let mut stored: Vec<&MessageState> = state
        .steps_for(is_root)
        .into_keys()
        .map(|turn| state.at(turn))
        .collect();
    stored.sort_by_key(|turn| turn.recorded.map(|recorded| recorded.entry));
    let read = |turn: &MessageState| {
        let mut new = NewTurn {
            role: turn.role,
            content: channel.recorded_content(turn)?,
            native: channel.native(turn)?,
            id: turn.id.clone().map(|id| GivenId {
                position: platform.position_of(&id),
                id,
            }),
        };
        // A post that was corrected or deleted keeps its calls, and says what it says now.
        if turn.is_deleted() || turn.shows_platform_content() {
            new.content.retain(is_step_block);
            new.content.splice(..0, channel.message(turn)?.content);
            new.native = None;
        }
        Ok(InheritedTurn {
            turn: new,
            is_in_channel: turn.is_sighted,
        })
    };
    Ok(Some(RootAnswer {
        turns: stored.into_iter().map(read).collect::<Result<_>>()?,
        is_shared: state.shares_steps_for(is_root),
    }))
}

//! Clicks, commands and reactions. No read would find one, so the call that brings it stores it.

use std::{sync::Arc, time::Duration};

use super::{Turns, params::TurnRequest};
use crate::{
    clock,
    core::{
        Position,
        admit::Rules,
        entry::Entry,
        merge::{FetchStart, FileState, Merger, Rendition},
    },
    error::{Error, Result},
    http::{Context, Priority},
    platforms::{EventAction, Source},
    transcript::{Locked, Session},
};

/// A name is not worth keeping a turn waiting for longer.
const TIME_FOR_A_NAME: Duration = Duration::from_secs(1);

/// Asks the platform for what an action's event does not say.
pub async fn complete(
    source: &dyn Source,
    action: &mut EventAction,
    needs_thread: bool,
    patience: Duration,
) -> Result<()> {
    let cx = Context::new(Priority::Waiting, patience);
    if needs_thread {
        cx.bound(source.trace_action(action, &cx)).await.map_err(|reason| {
            Error::internal(format!("cannot tell which thread the action is in; call again, or pass thread ({reason})"))
        })?;
    }
    let cx = Context::new(Priority::Waiting, patience.min(TIME_FOR_A_NAME));
    // Bots add reactions of their own, and get events for those too.
    if let Ok(identity) = source.identity(&cx).await {
        action.sender.ours = identity.has(action.sender.id());
    }
    if let Ok(Some(name)) = cx.bound(source.name_of_actor(action, &cx)).await {
        action.sender.name = name;
    }
    Ok(())
}

impl Turns {
    /// Stores the call's action, if it has one. False if the rules keep it from the model.
    pub(super) async fn store_action(self: &Arc<Self>, wanted: &TurnRequest) -> Result<bool> {
        let Some(action) = wanted.action.clone() else {
            return Ok(true);
        };
        let (turns, thread, platform) = (self.clone(), wanted.sync.thread.clone(), wanted.platform);
        let store = move |locked: &mut Locked| {
            turns.check_account_anew(&thread)?;
            let state = Session::state_or_empty(Session::on(locked.session(), &thread)?);
            if state.stored(&action.id).is_some() || state.is_answered(&action.id, None) {
                return Ok(true);
            }
            let (config, erasures, now) =
                (turns.settings.get(), turns.eraser.erasures()?, clock::now());
            let post = action.post(action.position.unwrap_or_else(|| {
                Position {
                    order: platform
                        .order_at(now)
                        .unwrap_or_default()
                        .max(state.newest_order().just_after()),
                    time: now,
                }
            }));
            let rules = Rules {
                admission: &config.admission,
                erasures: &erasures,
                thread: &thread,
                after: state.after(),
                own_posts: false,
            };
            let merger = Merger {
                rules,
                state,
                start: FetchStart {
                    time: now,
                    seq: state.seq(),
                },
                file_state: &|_| FileState::Wanted,
            };
            let Some(author) = merger.admit_trigger(&post) else {
                return Ok(false);
            };
            let Rendition { content, meta } = merger.render(&post);
            let mut message = merger.message(&post, author, content);
            if let Some(origin) = &mut message.origin {
                origin.action = Some(action.interaction());
            }
            locked.append(
                &thread,
                &[Entry::Message {
                    message,
                    meta,
                    native: None,
                }],
            )?;
            Ok(true)
        };
        self.store.write(&wanted.sync.key(), store).await
    }
}

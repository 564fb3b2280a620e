//! Tells which mentions need no answer, from all the transcripts that may know them.

use std::collections::HashMap;

use super::{Followers, mentions::OpenMention};
use crate::{
    core::{Role, ThreadRef, state::SessionState},
    error::{Error, Result},
    sync::is_ordered_by_listing,
    transcript::Session,
};

impl Followers {
    /// Drops the mentions that are answered, erased or deleted, and those from before a reset's
    /// `after`, a purge or a delete. It gives the conversations that have an unreadable transcript.
    /// It blocks.
    pub(super) fn drop_settled(
        &self,
        mentions: &mut Vec<OpenMention>,
    ) -> Result<Vec<(ThreadRef, Error)>> {
        let (store, erasures) = (&self.parts.store, self.parts.eraser.erasures()?);
        mentions.retain(|OpenMention { row, .. }| {
            !erasures.covers(&row.thread, &row.author.id, row.timestamp)
        });
        let mut by_conversation: HashMap<ThreadRef, Vec<usize>> = HashMap::new();
        for (number, mention) in mentions.iter().enumerate() {
            for thread in &mention.conversations {
                by_conversation
                    .entry(thread.clone())
                    .or_default()
                    .push(number);
            }
        }
        let (mut is_settled, mut unreadable) = (vec![false; mentions.len()], Vec::new());
        for (thread, numbers) in by_conversation {
            if let Some(ended_at) = store.ended_at(&thread)? {
                numbers.iter().for_each(|&number| {
                    is_settled[number] |= mentions[number].row.timestamp <= ended_at
                });
            }
            let mut ask = |state: &SessionState| {
                numbers.iter().for_each(|&number| {
                    is_settled[number] |= settles(state, &thread, &mut mentions[number])
                });
                Ok(())
            };
            for file in
                store.catalog(|catalog| catalog.files_on(&thread).cloned().collect::<Vec<_>>())?
            {
                let asked = match file.archival {
                    Some(_) => store
                        .open_file(&file)
                        .and_then(|archive| ask(archive.state())),
                    None => store.read_now(&file.header.session_key, |open| {
                        ask(Session::state_or_empty(open))
                    }),
                };
                unreadable.extend(asked.err().map(|error| (thread.clone(), error)));
            }
        }
        let mut is_settled = is_settled.into_iter();
        mentions.retain(|_| is_settled.next() == Some(false));
        Ok(unreadable)
    }
}

/// Whether this transcript shows that the mention needs no answer. It also takes the posts that the
/// transcript names out of the mention's `later_posts`.
fn settles(state: &SessionState, thread: &ThreadRef, mention: &mut OpenMention) -> bool {
    mention.later_posts.retain(|&order| {
        let mut there = state.named_between(order, order);
        !there.any(|post| {
            post.delivery.named || (post.recorded.is_some() && post.role == Role::Assistant)
        })
    });
    let id = &mention.row.message_id;
    // Where the order is by listing, a root has one place in its thread and another in its channel.
    let is_placed_alike = *thread == mention.row.thread || !is_ordered_by_listing(thread);
    let order = state
        .order_of(id)
        .or(is_placed_alike.then_some(mention.order));
    let is_before_reset = order
        .zip(state.after())
        .is_some_and(|(order, after)| order <= after);
    let is_withdrawn = state
        .named(id)
        .is_some_and(|message| message.is_gone() || message.is_erased);
    state.is_answered(id, order) || is_before_reset || is_withdrawn
}

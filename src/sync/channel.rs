//! Walks a channel from its newest message back, and stores each page as it comes.

use tokio::time::Instant;

use super::{
    archives::Evidence,
    context_messages::{Chains, reread_hinted_outside},
    run::Run,
    writer::Stop,
};
use crate::{
    core::{
        Post, Reason, ReasonCode, SortKey,
        channel_walk::{ChannelWalk, Taken},
        deletions::deletions,
        entry::Progress,
        merge::{FetchStart, Merger},
        plan::{Purpose, Step},
        state::SessionState,
        watermark::{Cursor, Walk},
    },
    platforms::{Conversation, NextToken, PageRequest, ReadError},
    transcript::Session,
};

/// A walk that slower ones write behind is made again, but not for ever.
const WALKS: usize = 3;

/// Gives whether an event has named a message that only a full walk reaches.
pub async fn walk(
    run: &mut Run<'_>,
    conversation: &Conversation,
    step: Step,
    purpose: Purpose,
    mut start: FetchStart,
) -> Result<bool, Stop> {
    for _ in 0..WALKS {
        let walk = walk_to_end(run, conversation, step, purpose, start).await?;
        if step == Step::Resume {
            // A new walk follows it in any case.
            return Ok(false);
        }
        let mut hinted = run.hint.iter().flat_map(|hint| &hint.orders);
        let needs_full_walk = hinted.any(|&order| walk.has_passed_over(order));
        let look = move |session: Option<&Session>| {
            Ok(walk.has_stray_behind(Session::state_or_empty(session)))
        };
        let has_grown = run.writer.fetch_start().seq > start.seq;
        if !has_grown || !run.writer.syncer.store.read(&run.writer.key, look).await? {
            return Ok(needs_full_walk);
        }
        start = run.writer.fetch_start();
    }
    let advice = "other reads of the channel keep changing the session; try later";
    Err(Reason::new(ReasonCode::Unavailable, advice).into())
}

async fn walk_to_end(
    run: &mut Run<'_>,
    conversation: &Conversation,
    step: Step,
    purpose: Purpose,
    start: FetchStart,
) -> Result<ChannelWalk, Stop> {
    let resumed = if step == Step::Resume {
        run.mark.unfinished.take()
    } else {
        None
    };
    let mut walk = match resumed {
        Some(Walk::Channel(walk)) => walk,
        _ => {
            let allowance = run.writer.config.sync.allowance();
            let begin = move |session: Option<&Session>| {
                Ok(ChannelWalk::new(
                    purpose,
                    start,
                    Session::state_or_empty(session),
                    allowance,
                ))
            };
            run.writer.syncer.store.read(&run.writer.key, begin).await?
        }
    };
    if let Err(stop) = read_pages(run, conversation, &mut walk).await {
        if walk.unread().is_some() && matches!(stop, Stop::Platform(_)) {
            run.mark.unfinished = Some(Walk::Channel(walk));
        }
        return Err(stop);
    }
    if let Some(defect) = walk.defect {
        return Err(defect.into());
    }

    reread_hinted_outside(run, conversation, &walk).await?;

    if walk.purpose.is_full {
        run.mark.unfinished = None;
        if run.lacks_own_posts() {
            let done = Progress {
                own_posts_read: true,
                ..Progress::default()
            };
            run.writer
                .merge(walk.start, Vec::new(), |_| {
                    done.into_entry().into_iter().collect()
                })
                .await?;
        }
    }
    if walk.has_seen_all() {
        run.mark.audited_at = walk.start.time;
    }
    run.mark
        .cursor
        .get_or_insert(Cursor::EMPTY)
        .advance(&walk.newest);
    run.mark.our_latest = run.mark.our_latest.max(walk.our_latest);
    Ok(walk)
}

async fn read_pages(
    run: &mut Run<'_>,
    conversation: &Conversation,
    walk: &mut ChannelWalk,
) -> Result<(), Stop> {
    let (syncer, source) = (run.writer.syncer, run.writer.source);
    let began = Instant::now();
    let mut chains = Chains::new();
    while let Some(request) = walk.next_request() {
        let fetched = syncer
            .pages
            .fetch(
                &**source,
                conversation,
                PageRequest::Backward(request.clone()),
                began,
                &NextToken::default(),
                run.cx,
            )
            .await;
        let fetched = fetched.inspect_err(|error| {
            if matches!(error, ReadError::Expired) {
                walk.abandon();
            }
        })?;
        // The walk moves on only once the page is stored.
        let mut moved_on = walk.clone();
        let Taken {
            mut posts,
            exhaustive,
            read,
        } = moved_on.take(&request, &fetched.page);
        let listed: Vec<SortKey> = posts.iter().map(|post| post.order).collect();

        let followed = chains
            .follow(run, conversation, &mut posts, &moved_on)
            .await;
        let is_whole = followed.is_ok();
        if walk.purpose.is_full || run.hint.is_some() {
            run.evidence.extend(
                exhaustive
                    .iter()
                    .map(|stretch| Evidence::new(stretch.clone(), listed.clone(), walk.start)),
            );
        }
        let conclusions = move |merger: &Merger| {
            let was_seen = |order| listed.binary_search(&order).is_ok();
            let gone = exhaustive
                .iter()
                .flat_map(|stretch| deletions(merger.state, stretch, merger.start, was_seen));
            gone.chain(
                Progress {
                    read: read
                        .filter(|_| is_whole)
                        .and_then(|read| read.still_new(merger.state)),
                    ..Progress::default()
                }
                .into_entry(),
            )
            .collect()
        };
        let this_walk = walk.clone();
        let still_holds = move |state: &SessionState, post: &Post| {
            // The other walk may have been without `ownPosts`, and so tells nothing of ours.
            post.sender.ours
                || state.stored(&post.id).is_some()
                || !this_walk.is_overtaken_at(state, post.order)
        };
        run.writer
            .merge_if(
                FetchStart {
                    time: fetched.time,
                    ..walk.start
                },
                posts,
                still_holds,
                conclusions,
            )
            .await?;
        run.note_our_latest(moved_on.our_latest);
        run.writer.progress.send_modify(|progress| {
            progress.pages += 1;
            progress.synced.unread = moved_on.unread();
        });
        followed?;
        *walk = moved_on;
        run.save_place(|| Walk::Channel(walk.clone())).await;
    }
    Ok(())
}

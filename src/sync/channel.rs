//! Walks a channel from its newest message back, and stores each page as it comes.

use super::{context_messages::Chains, run::Run, writer::Stop};
use crate::{
    clock,
    core::{
        SortKey,
        channel_walk::{ChannelWalk, Taken},
        entry::Progress,
        merge::FetchStart,
        plan::{Purpose, Step, WalkOutcome},
        watermark::{Cursor, Walk},
    },
    platforms::{Conversation, PageRequest, ReadError},
};

pub async fn walk(
    run: &mut Run<'_>,
    conversation: &Conversation,
    step: Step,
    purpose: Purpose,
    start: FetchStart,
) -> Result<WalkOutcome, Stop> {
    let mut walk = match run.watermark.unfinished.take_if(|_| step == Step::Resume) {
        Some(Walk::Channel(walk)) => walk,
        _ => begin(run, purpose, start).await?,
    };
    if let Err(stop) = read_pages(run, conversation, &mut walk).await {
        if walk.unread().is_some() && matches!(stop, Stop::Platform(_)) {
            run.watermark.unfinished = Some(Walk::Channel(walk));
        }
        return Err(stop);
    }
    if let Some(defect) = walk.defect {
        return Err(defect.into());
    }

    if walk.purpose.is_full {
        run.watermark.unfinished = None;
        let own_posts_read = run.lacks_own_posts();
        run.writer
            .note(Progress {
                own_posts_read,
                ..Progress::default()
            })
            .await?;
    }
    if walk.has_seen_all() {
        run.watermark.audited_at = walk.start.time;
    }
    run.watermark
        .cursor
        .get_or_insert(Cursor::EMPTY)
        .advance(&walk.newest);
    run.watermark.our_latest = run.watermark.our_latest.max(walk.our_latest);

    // An event may have named a message further back than this walk has read. A resumed walk need
    // not check, because a new walk always follows it.
    let mut hinted = run.hinted_places.iter();
    Ok(
        match step != Step::Resume && hinted.any(|&order| walk.has_passed_over(order)) {
            true => WalkOutcome::NeedsFullWalk,
            false => WalkOutcome::UpToDate,
        },
    )
}

async fn begin(run: &Run<'_>, purpose: Purpose, start: FetchStart) -> Result<ChannelWalk, Stop> {
    let settings = run.writer.config.sync;
    let mut allowance = settings.allowance();
    if run.writer.request.rechecks {
        allowance.overlap = settings.recheck;
    }
    run.look(move |state| ChannelWalk::new(purpose, start, state, allowance))
        .await
}

async fn read_pages(
    run: &mut Run<'_>,
    conversation: &Conversation,
    walk: &mut ChannelWalk,
) -> Result<(), Stop> {
    let mut chains = Chains::new();
    while let Some(range) = walk.next_request() {
        let (request, time) = (PageRequest::Backward(range.clone()), clock::now());
        let page = run
            .cx
            .bound(run.writer.source.fetch(conversation, &request, &run.cx))
            .await;
        let page = page.inspect_err(|error| {
            if matches!(error, ReadError::Expired) {
                walk.abandon();
            }
        })?;
        run.doubts.platform_hides_messages |= page.hides_messages;

        // The walk moves on only once the page is stored.
        let mut moved_on = walk.clone();
        let Taken {
            mut posts,
            exhaustive,
            read,
        } = moved_on.take(&range, &page);
        let listed: Vec<SortKey> = posts.iter().map(|post| post.order).collect();
        let followed = chains
            .follow(run, conversation, &mut posts, &moved_on)
            .await;
        let start = FetchStart { time, ..walk.start };
        let read = read.filter(|_| followed.is_ok());
        let progress = Progress {
            read,
            ..Progress::default()
        };
        run.writer
            .merge(start, posts, |_| Vec::from_iter(progress.into_entry()))
            .await?;
        let concerns_others = walk.purpose.is_full || run.hint.is_some();
        for stretch in exhaustive {
            run.doubt_lead_ins_in(&stretch, listed.last().copied())
                .await?;
            run.settle_stretch(stretch, listed.clone(), start, concerns_others)
                .await?;
        }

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

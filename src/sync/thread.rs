//! Walks a thread: it stores each page as it comes, and then concludes what was deleted.

use super::{
    pages::{self, PageSink, WalkedPage},
    run::Run,
    writer::Stop,
};
use crate::{
    core::{
        ReasonCode, SortKey,
        merge::FetchStart,
        plan::{Purpose, Step, WalkOutcome},
        thread_walk::{Coverage, ThreadWalk},
        watermark::{OVERLAP, Walk},
    },
    platforms::Conversation,
};

pub async fn walk(
    run: &mut Run<'_>,
    conversation: &Conversation,
    step: Step,
    purpose: Purpose,
    start: FetchStart,
) -> Result<WalkOutcome, Stop> {
    let mut walk = first_state(run, step, purpose, start);
    let (source, cx) = (run.writer.source, run.cx.clone());
    if let Err(stop) = pages::drive(&**source, conversation, &mut walk, run, &cx).await {
        let may_go_on =
            matches!(&stop, Stop::Platform(reason) if reason.code != ReasonCode::TooLarge);
        if may_go_on && walk.token.is_some() {
            run.watermark.unfinished = Some(Walk::Thread(walk));
        }
        return Err(stop);
    }

    // The watermark moves only once the deletions are on disk too.
    let mut watermark = run.watermark.clone();
    let known_root = run.writer.session.as_ref().and_then(|session| session.root);
    let recheck = run.writer.config.sync.recheck;
    let mut coverage = walk.conclude(&mut watermark, known_root, recheck);
    if let Some(after) = walk
        .after
        .filter(|_| coverage == Coverage::Miscounted && !walk.hides_messages)
    {
        for order in run
            .deleted_replies_through(conversation, after, walk.start.seq)
            .await?
        {
            watermark.discount(order);
        }
        coverage = walk.conclude(&mut watermark, known_root, recheck);
    }
    if walk.after.is_none() {
        watermark.unfinished = None;
    }
    let seen: Vec<SortKey> = walk.seen.keys().copied().collect();
    let outcome = match coverage {
        Coverage::Exhaustive(stretch) => {
            // A message that this session does not hold may be in another transcript.
            let mut recent = run.watermark.recent.range(stretch.from..);
            let concerns_others =
                walk.after.is_none() || recent.any(|(order, _)| !walk.seen.contains_key(order));
            run.settle_stretch(stretch, seen, walk.start, concerns_others)
                .await?;
            Ok(WalkOutcome::UpToDate)
        }
        Coverage::InDoubt(stretch) => {
            run.doubt_stretch(stretch, seen, walk.start).await?;
            Ok(WalkOutcome::UpToDate)
        }
        Coverage::NewOnly => {
            run.doubts.platform_hides_messages = true;
            Ok(WalkOutcome::UpToDate)
        }
        Coverage::Miscounted => Ok(WalkOutcome::NeedsFullWalk),
        Coverage::Defective(reason) => Err(reason.into()),
    };
    run.watermark = watermark;
    outcome
}

fn first_state(run: &mut Run, step: Step, purpose: Purpose, start: FetchStart) -> ThreadWalk {
    if step == Step::Resume
        && let Some(Walk::Thread(walk)) = run.watermark.unfinished.take()
    {
        return walk;
    }
    let overlap = match step {
        Step::CatchUp => OVERLAP,
        Step::NewOnly => 0,
        _ => {
            return ThreadWalk::new(
                Purpose {
                    is_full: true,
                    ..purpose
                },
                start,
                None,
            );
        }
    };
    let mut after = run.watermark.start_with_overlap(overlap);
    if step == Step::CatchUp && run.writer.request.rechecks {
        // What a cut has left out of the conversation is not worth reading again.
        let shown_from = run
            .writer
            .session
            .as_ref()
            .and_then(|session| session.shown_from);
        let furthest = run
            .watermark
            .start_with_overlap(run.writer.config.sync.recheck);
        after = after.min(furthest.max(shown_from.unwrap_or_default().just_before()));
    }
    let unconfirmed = run
        .writer
        .session
        .as_ref()
        .and_then(|session| session.oldest_unconfirmed);
    if let Some(oldest) = run.hinted_places.iter().copied().chain(unconfirmed).min() {
        after = after
            .min(oldest.just_before())
            .max(run.watermark.recent_after);
    }
    ThreadWalk::new(purpose, start, Some(after))
}

impl PageSink for Run<'_> {
    async fn take(&mut self, walk: &ThreadWalk, page: WalkedPage) -> Result<(), Stop> {
        let start = FetchStart {
            time: page.time,
            ..walk.start
        };
        self.writer.merge(start, page.posts, |_| Vec::new()).await?;
        self.note_our_latest(walk.our_latest());
        self.writer.progress.send_modify(|progress| {
            progress.pages += 1;
            progress.synced.unread = walk.unread();
            progress.expected = walk
                .stats
                .and_then(|stats| stats.replies)
                .filter(|_| walk.after.is_none());
        });
        if walk.token.is_some() {
            self.save_place(|| Walk::Thread(walk.clone())).await;
        }
        Ok(())
    }
}

//! Walks a thread: it stores each page as it comes, and then concludes what was deleted.

use futures::StreamExt;

use super::{
    pages::{self, TimedPage, WalkLimits},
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
    platforms::{Conversation, ReadError},
};

pub async fn walk(
    run: &mut Run<'_>,
    conversation: &Conversation,
    step: Step,
    purpose: Purpose,
    start: FetchStart,
) -> Result<WalkOutcome, Stop> {
    let mut walk = first_state(run, step, purpose, start);
    if let Err(stop) = read_pages(run, conversation, &mut walk).await {
        let may_go_on =
            matches!(&stop, Stop::Platform(reason) if reason.code != ReasonCode::TooLarge);
        if may_go_on && walk.token.is_some() {
            run.mark.unfinished = Some(Walk::Thread(walk));
        }
        return Err(stop);
    }

    // The watermark moves only once the deletions are on disk too.
    let mut mark = run.mark.clone();
    let known_root = run.writer.session.as_ref().and_then(|session| session.root);
    let coverage = walk.conclude(&mut mark, known_root, run.writer.config.sync.recheck);
    if walk.after.is_none() {
        mark.unfinished = None;
    }
    let seen: Vec<SortKey> = walk.seen.keys().copied().collect();
    let outcome = match coverage {
        Coverage::Exhaustive(stretch) => {
            // A message that this session does not hold may be in another transcript.
            let mut recent = run.mark.recent.range(stretch.from..);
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
    run.mark = mark;
    outcome
}

fn first_state(run: &mut Run, step: Step, purpose: Purpose, start: FetchStart) -> ThreadWalk {
    if step == Step::Resume
        && let Some(Walk::Thread(walk)) = run.mark.unfinished.take()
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
    let mut after = run.mark.start_with_overlap(overlap);
    if step == Step::CatchUp && run.writer.request.rechecks {
        // What a cut has left out of the conversation is not worth reading again.
        let shown_from = run
            .writer
            .session
            .as_ref()
            .and_then(|session| session.shown_from);
        let furthest = run.mark.start_with_overlap(run.writer.config.sync.recheck);
        after = after.min(furthest.max(shown_from.unwrap_or_default().just_before()));
    }
    if let Some(hint) = &run.hint {
        after = after
            .min(hint.oldest().just_before())
            .max(run.mark.recent_after);
    }
    ThreadWalk::new(purpose, start, Some(after))
}

async fn read_pages(
    run: &mut Run<'_>,
    conversation: &Conversation,
    walk: &mut ThreadWalk,
) -> Result<(), Stop> {
    let (source, cx) = (run.writer.source, &run.cx.clone());
    let pages_of = |walk: &ThreadWalk| pages::of_thread(&**source, conversation, walk, cx).boxed();
    let mut limits = WalkLimits::default();
    let mut has_restarted = false;
    let mut pages = pages_of(walk);
    let mut next = pages.next().await;
    while let Some(fetched) = next {
        let TimedPage { page, time } = match fetched {
            Err(ReadError::Expired) => {
                *walk = ThreadWalk::new(walk.purpose, walk.start, walk.after);
                limits = WalkLimits::default();
                if std::mem::replace(&mut has_restarted, true) {
                    return Err(ReadError::Expired.into());
                }
                pages = pages_of(walk);
                next = pages.next().await;
                continue;
            }
            fetched => fetched?,
        };
        limits
            .check(walk, &page)
            .inspect_err(|_| walk.token = None)?;

        let posts = walk.take(page);

        let store = async {
            run.writer
                .merge(FetchStart { time, ..walk.start }, posts, |_| Vec::new())
                .await?;
            note_page(run, walk);
            if walk.token.is_some() {
                run.save_place(|| Walk::Thread(walk.clone())).await;
            }
            Ok::<(), Stop>(())
        };
        // The next page is fetched while this one is written.
        let stored = tokio::try_join!(store, async { Ok(pages.next().await) });
        // If the write fails, the walk is beyond what is stored, and must not be resumed.
        ((), next) = stored.inspect_err(|_| walk.token = None)?;
    }
    Ok(())
}

fn note_page(run: &Run, walk: &ThreadWalk) {
    run.note_our_latest(walk.our_latest());
    run.writer.progress.send_modify(|progress| {
        progress.pages += 1;
        progress.synced.unread = walk.unread();
        progress.expected = walk
            .stats
            .and_then(|stats| stats.replies)
            .filter(|_| walk.after.is_none());
    });
}

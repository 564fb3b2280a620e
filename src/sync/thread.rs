//! Walks a thread: it stores each page as it comes, and then concludes what was deleted.

use std::sync::Arc;

use futures::StreamExt;
use tokio::time::Instant;

use super::{
    archives::Evidence,
    pages::{Fetched, WalkLimits},
    run::Run,
    writer::Stop,
};
use crate::{
    core::{
        Reason, ReasonCode, Seq,
        deletions::deletions,
        merge::FetchStart,
        plan::{Purpose, Step},
        thread_walk::{Coverage, ThreadWalk},
        watermark::{OVERLAP, Walk, Watermark},
    },
    platforms::{Conversation, ReadError},
    transcript::Session,
};

/// A walk that leaves a deletion in doubt is made again, but not for ever.
const WALKS: usize = 3;

/// Gives whether the platform's count does not add up.
pub async fn walk(
    run: &mut Run<'_>,
    conversation: &Conversation,
    step: Step,
    purpose: Purpose,
    start: FetchStart,
) -> Result<bool, Stop> {
    let mut walk = first_state(run, step, purpose, start);
    let mut conversation = conversation.clone();
    for _ in 0..WALKS {
        let (purpose, is_first_reading) = (walk.purpose, walk.start.seq == Seq::ZERO);
        let after = walk.after;
        let ended = walk_to_end(run, &conversation, walk).await?;
        // A deletion during the walk leaves it short, and then no other deletion can be concluded.
        let is_short =
            !is_first_reading && ended.may_have_changed && run.mark.shortfall.is_suspected();
        if !is_short && !ended.has_late_adoption {
            return Ok(ended.is_miscounted);
        }
        walk = ThreadWalk::new(purpose, run.writer.fetch_start(), after);
        conversation = run.resolve().await?;
    }
    let advice = "messages keep being deleted while the thread is read; try later";
    Err(Reason::new(ReasonCode::Unavailable, advice).into())
}

struct Ended {
    is_miscounted: bool,
    /// It was a full walk over several pages.
    may_have_changed: bool,
    has_late_adoption: bool,
}

/// What other walks have adopted that this one did not see.
#[derive(Default)]
struct Unseen {
    has_stray: bool,
    has_late_adoption: bool,
}

async fn walk_to_end(
    run: &mut Run<'_>,
    conversation: &Conversation,
    mut walk: ThreadWalk,
) -> Result<Ended, Stop> {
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
    let may_have_changed = walk.after.is_none() && walk.has_turned_pages();
    let known_root = run.writer.session.as_ref().and_then(|session| session.root);
    let coverage = walk.conclude(&mut mark, known_root);
    let walk = Arc::new(walk);
    if walk.after.is_none() {
        mark.unfinished = None;
    }
    match &coverage {
        Coverage::Exhaustive(stretch) if walk.start.seq > Seq::ZERO => {
            let (stretch, start) = (stretch.clone(), walk.start);
            // A message that the session does not hold may be in an archive.
            let has_vanished = run
                .mark
                .recent
                .range(stretch.from..)
                .any(|(order, _)| !walk.seen.contains_key(order));
            if walk.after.is_none() || has_vanished {
                run.evidence.push(Evidence::new(
                    stretch.clone(),
                    walk.seen.keys().copied().collect(),
                    start,
                ));
            }
            let walk = walk.clone();
            let was_seen = move |order| walk.seen.contains_key(&order);
            run.writer
                .merge(start, Vec::new(), move |merger| {
                    deletions(merger.state, &stretch, start, was_seen)
                })
                .await?;
        }
        Coverage::NewOnly if walk.after.is_none() => {
            tracing::warn!(
                "the platform has more messages than it sent, so none is taken for deleted"
            );
        }
        _ => {}
    }
    let unseen = match coverage {
        Coverage::Exhaustive(_) => account_for_adoptions(run, walk, &mut mark).await?,
        _ => Unseen::default(),
    };
    run.mark = mark;
    match coverage {
        Coverage::Defective(reason) => Err(reason.into()),
        coverage => Ok(Ended {
            is_miscounted: coverage == Coverage::Miscounted || unseen.has_stray,
            may_have_changed,
            has_late_adoption: unseen.has_late_adoption,
        }),
    }
}

/// The watermark stays behind a stray, so that it is found again until a full walk has been made.
async fn account_for_adoptions(
    run: &Run<'_>,
    walk: Arc<ThreadWalk>,
    mark: &mut Watermark,
) -> Result<Unseen, Stop> {
    let seq = run.writer.fetch_start().seq;
    if seq == mark.accounted_through {
        return Ok(Unseen::default());
    }
    let concluded = mark.clone();
    let look = move |session: Option<&Session>| {
        let state = Session::state_or_empty(session);
        Ok(Unseen {
            has_stray: walk.has_stray_behind(&concluded, state),
            has_late_adoption: walk.has_late_adoption(state),
        })
    };
    let unseen = run.writer.syncer.store.read(&run.writer.key, look).await?;
    if !unseen.has_stray {
        mark.accounted_through = seq;
    }
    Ok(unseen)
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
    let (syncer, source, cx) = (run.writer.syncer, run.writer.source, run.cx);
    let began = Instant::now();
    let pages_of = |walk: &ThreadWalk| {
        syncer
            .pages
            .of_walk(&**source, conversation, walk, began, cx)
            .boxed()
    };

    let mut limits = WalkLimits::default();
    let mut has_restarted = false;
    let mut pages = pages_of(walk);
    let mut next = pages.next().await;
    while let Some(fetched) = next {
        let Fetched { page, time, .. } = match fetched {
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

        // A page is copied only if another walk shares it.
        let posts = walk.take(Arc::unwrap_or_clone(page));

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

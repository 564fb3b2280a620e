//! Calls that a commit has left without a result, because they wait for someone's approval.

use super::{Asker, Call, MessageIndex, MessageState, SessionState};
use crate::core::{Seq, batch::Batch};

/// One commit's calls without a result. It lasts until its asker's next commit.
pub(super) struct Approval {
    asker: Asker,
    /// Their numbers among the session's calls.
    calls: Vec<usize>,
    /// The posts of their turn, which may have a button.
    posts: Vec<MessageIndex>,
}

impl SessionState {
    /// `turns` are all that the turn has recorded and committed.
    pub(super) fn note_approvals(&mut self, asker: Asker, turns: &[MessageIndex]) {
        let mut approvals = std::mem::take(&mut self.approvals);
        approvals.retain(|approval| self.asker_now(approval.asker).author != asker.author);
        let calls = self.calls.open_in(turns);
        if !calls.is_empty() {
            let posts = turns
                .iter()
                .copied()
                .filter(|&turn| self.at(turn).id.is_some());
            approvals.push(Approval {
                asker,
                calls,
                posts: posts.collect(),
            });
        }
        self.approvals = approvals;
    }

    /// The calls that this batch's turn may give a result: its asker's own, and those that it has a
    /// click for.
    pub fn pending_calls(&self, batch: &Batch) -> Vec<&Call> {
        let asker = self.asker(batch.trigger.as_ref());
        let is_for_it = |approval: &&Approval| {
            let is_own =
                asker.author.is_some() && self.asker_now(approval.asker).author == asker.author;
            is_own || self.first_click(approval, batch).is_some()
        };
        let calls = self
            .standing_approvals()
            .filter(is_for_it)
            .flat_map(|approval| self.calls_of(approval));
        calls.filter(|call| call.result.is_none()).collect()
    }

    /// The calls that were pending when this batch's asker clicked on their turn's post. Its model
    /// sees these and their results, whoever asked for them.
    pub fn clicked_calls(&self, batch: &Batch) -> Vec<&Call> {
        let mut calls = Vec::new();
        for approval in self.standing_approvals() {
            let Some(clicked_at) = self.first_click(approval, batch) else {
                continue;
            };
            let was_pending = |call: &&Call| self.settled_at(call).is_none_or(|at| at > clicked_at);
            calls.extend(self.calls_of(approval).filter(was_pending));
        }
        calls
    }

    pub fn awaits_approval(&self, call: &Call) -> bool {
        let mut pending = self
            .standing_approvals()
            .flat_map(|approval| self.calls_of(approval));
        call.result.is_none() && pending.any(|pending| pending.block == call.block)
    }

    /// Whether a pending call has been given its result since this entry.
    pub(super) fn has_settled_call_since(&self, entry: Seq) -> bool {
        let mut calls = self
            .approvals
            .iter()
            .flat_map(|approval| self.calls_of(approval));
        calls.any(|call| self.settled_at(call) > Some(entry))
    }

    /// A turn's steps go with its trigger.
    fn standing_approvals(&self) -> impl Iterator<Item = &Approval> {
        let is_gone = |trigger: &MessageState| trigger.is_deleted() || trigger.is_erased;
        self.approvals.iter().filter(move |approval| {
            !approval
                .asker
                .trigger
                .is_some_and(|trigger| is_gone(self.at(trigger)))
        })
    }

    fn calls_of<'a>(&'a self, approval: &'a Approval) -> impl Iterator<Item = &'a Call> {
        approval
            .calls
            .iter()
            .map(|&number| self.calls.numbered(number))
    }

    fn settled_at(&self, call: &Call) -> Option<Seq> {
        Some(self.at(call.result?.turn).recorded?.entry)
    }

    /// When the first of the clicks was stored that the batch answers, on one of these posts.
    fn first_click(&self, approval: &Approval, batch: &Batch) -> Option<Seq> {
        let asker = self.asker(batch.trigger.as_ref());
        let is_on_it = |on| {
            self.named(on)
                .is_some_and(|post| approval.posts.contains(&post.index))
        };
        let is_covered = |click: &MessageState| {
            asker.has_written(click) && !click.delivery.answered && batch.reaches(click)
        };
        self.clicked
            .iter()
            .map(|(&click, on)| (self.at(click), on))
            .filter(|&(click, on)| (batch.is_trigger(click) || is_covered(click)) && is_on_it(on))
            .filter_map(|(click, _)| click.since)
            .min()
    }
}

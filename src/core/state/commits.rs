//! How the entry that closes a commit or a record changes the state.

use super::{
    Asker, CommittedTurn, Line, MessageIndex, SessionState, calls::Recorder, timeline::Closing,
};
use crate::core::{
    InteractionKind, Role, Seq, SortKey,
    batch::Batch,
    entry::{Commit, CommitKind},
};

impl SessionState {
    pub(super) fn acknowledge(&mut self, line: Line, commit: &Commit) {
        self.has_commit |= commit.kind == CommitKind::Final;
        self.active_at = self.active_at.max(line.time);
        self.receipts.extend(&commit.receipts);

        let trigger = commit
            .batch
            .as_ref()
            .and_then(|batch| batch.trigger.as_ref());
        let trigger_index = trigger.map(|trigger| {
            let index = self.name(&trigger.id, trigger.order);
            if !self.at(index).is_stored() {
                self.unfetched_triggers.insert(index, trigger.source);
            }
            let state = &mut self.messages[index.get()];
            if let (None, Some(author)) = (state.author_hash, &trigger.author) {
                state.set_author(&author.id, author.kind);
            }
            index
        });

        self.has_inherited |= commit.kind == CommitKind::Inherited;
        self.add_calls(commit.batch.as_ref());
        let asker = self.asker(trigger);
        self.carry(commit, trigger.map(|_| asker));
        for id in &commit.seen {
            let index = self.name(id, None);
            self.mark_direct(index);
            self.update(index, |delivery| delivery.named = true);
            self.messages[index.get()].is_in_host_store |= commit.has_host_store();
        }
        if let Some(id) = &commit.seen_through {
            let marker = self.name(id, commit.seen_through_order);
            if self.at(marker).is_placed {
                self.see_through(self.at(marker).order);
            } else {
                self.unplaced_seen_through.push(marker);
            }
        }
        for id in &commit.outdated {
            let index = self.name(id, None);
            self.update(index, |delivery| delivery.told = Some(Seq::ZERO));
        }

        for turn in &self.open_turns {
            if let Some(recorded) = &mut self.messages[turn.get()].recorded {
                recorded.at = line.time;
            }
        }
        let follows = commit.batch.as_ref().and_then(|batch| batch.after.as_ref());
        let closing = Closing {
            trigger: trigger_index,
            follows: follows.map(|id| self.name(id, None)).or(trigger_index),
            is_shared: commit.share || trigger.is_none(),
            turn: commit.stage.map(|stage| stage.turn),
        };
        if commit.share {
            let is_command =
                |&trigger: &MessageIndex| self.at(trigger).action == Some(InteractionKind::Command);
            self.shared_commands
                .extend(trigger_index.filter(is_command));
        }
        let all_turns = self.note_stage(commit);
        match commit.kind {
            CommitKind::Interim => self
                .recorded_for
                .extend(trigger_index.filter(|_| !self.open_turns.is_empty())),
            CommitKind::Final | CommitKind::Inherited => {
                self.answer(commit, trigger_index);
                if trigger.is_some() || !all_turns.is_empty() {
                    self.note_approvals(asker, &all_turns);
                }
                if commit.kind == CommitKind::Final {
                    self.note_turn(line, commit, &all_turns);
                }
            }
        }
        self.close_turns(closing);
    }

    pub(super) fn add_calls(&mut self, batch: Option<&Batch>) {
        let turns = std::mem::take(&mut self.open_tools);
        let recorder =
            batch
                .filter(|_| !turns.is_empty())
                .map_or_else(Recorder::default, |batch| Recorder {
                    asker: self.asker(batch.trigger.as_ref()),
                    clicked: self
                        .clicked_calls(batch)
                        .iter()
                        .map(|call| call.block)
                        .collect(),
                });
        for (turn, blocks) in turns {
            self.calls.add(turn, &blocks, &recorder);
        }
    }

    /// If the entry ends its turn, this gives all that the turn has recorded.
    fn note_stage(&mut self, commit: &Commit) -> Vec<MessageIndex> {
        let Some(stage) = commit.stage else {
            return self.open_turns.clone();
        };
        let running = self.running.entry(stage.turn).or_default();
        running.reach(stage);
        running.is_shared |= commit.share;
        running.turns.extend(&self.open_turns);
        running.is_committed |= commit.kind != CommitKind::Interim;
        match running.is_committed {
            true => std::mem::take(&mut running.turns),
            false => Vec::new(),
        }
    }

    /// A commit answers its trigger, and every message that it names.
    fn answer(&mut self, commit: &Commit, trigger: Option<MessageIndex>) {
        let named = commit.seen.iter().chain(&commit.answered);
        let mut answered: Vec<_> = named.map(|id| self.name(id, None)).collect();
        answered.extend(trigger.iter().chain(&self.open_turns));
        for index in answered {
            self.mark_answered(index);
        }
    }

    /// Notes what the commit's batch told and omitted. Of what it told, it answers its asker's
    /// messages, or all if it had no trigger. Earlier releases' commits do not list those.
    fn carry(&mut self, commit: &Commit, asker: Option<Asker>) {
        let as_of = commit.as_of.unwrap_or(self.seq());
        let omitted: std::collections::HashSet<_> = commit.omitted.iter().collect();
        for id in &commit.carried {
            let Some(index) = self.stored(id).map(|message| message.index) else {
                continue;
            };
            let is_asked = asker.is_none_or(|asker| asker.has_asked(self.at(index)));
            self.update(index, |delivery| {
                // A message that a false event has hidden comes back, and still needs its answer.
                delivery.answered |= is_asked && !omitted.contains(id) && !delivery.deleted;
                let was_given = delivery.told.is_some() && !delivery.only_omitted;
                delivery.only_omitted = omitted.contains(id) && !was_given;
                delivery.told = delivery.told.max(Some(as_of));
            });
        }
        if commit.as_of.is_some() && self.untold_gap.is_some_and(|gap| gap <= as_of) {
            self.untold_gap = None;
        }
    }

    pub(super) fn see_through(&mut self, order: SortKey) {
        let from = self
            .seen_through
            .map_or(SortKey::START, SortKey::just_after);
        let covered: Vec<_> = self
            .between(from, order)
            .map(|message| message.index)
            .collect();
        for index in covered {
            self.mark_direct(index);
            self.mark_answered(index);
        }
        self.seen_through = self.seen_through.max(Some(order));
    }

    fn note_turn(&mut self, line: Line, commit: &Commit, turns: &[MessageIndex]) {
        if let Some(batch) = &commit.batch {
            self.cuts.note(self.asker(batch.trigger.as_ref()), batch);
        }
        // The first release kept no batch, so there only what it carried shows that there was one.
        if commit.batch.is_some() || !commit.carried.is_empty() {
            let turns = turns.iter().map(|&index| self.at(index));
            let answers: Vec<_> = turns.filter(|turn| turn.role == Role::Assistant).collect();
            let trigger = commit
                .batch
                .as_ref()
                .and_then(|batch| batch.trigger.as_ref());
            self.turns.push(CommittedTurn {
                id: line.id.unwrap_or_default(),
                entry: self.seq(),
                committed_at: line.time,
                answers: answers.iter().filter_map(|turn| turn.id.clone()).collect(),
                first_answer: answers.first().map(|turn| turn.index),
                trigger: trigger.map(|trigger| trigger.id.clone()),
            });
        }
    }
}

//! The bot's own turns from before a reset. They come from our files, never from the platform.

use std::collections::HashSet;

use crate::{
    core::{
        Message,
        entry::Header,
        state::{MessageIndex, SessionState},
        steps::{StepPart, without_steps},
        time::Millis,
    },
    error::Result,
    transcript::{ArchiveReason, Session, Store},
};

/// With the active one, this is as many transcripts as a history reads.
const MOST_ARCHIVES: usize = 31;

#[derive(Default)]
pub struct EarlierTurns {
    archives: Vec<Session>,
    /// Oldest first.
    turns: Vec<EarlierTurn>,
}

struct EarlierTurn {
    archive: usize,
    message: MessageIndex,
    may_have_steps: bool,
    time: Millis,
}

impl EarlierTurns {
    /// Reads the bot's answers from the key's earlier transcripts. It leaves out those that the
    /// active session holds too, such as our own root, and the steps of turns that had a trigger.
    pub fn read(store: &Store, active: &Header, state: &SessionState) -> Result<Self> {
        let family = store.whole_family(&active.session_key)?;
        // What is older than a delete has gone with it, even if the key is in use again.
        let files = family
            .iter()
            .rev()
            .skip_while(|file| file.header.id != active.id)
            .skip(1)
            .take_while(|file| {
                file.archival
                    .is_none_or(|archival| archival.reason == ArchiveReason::Reset)
            });

        let mut earlier = Self::default();
        let mut ids = HashSet::new();
        for file in files.take(MOST_ARCHIVES) {
            let archive = store.open_file(file)?;
            let steps = archive.state().steps_for(|_| true);
            for turn in archive
                .state()
                .shown()
                .into_iter()
                .filter(|turn| turn.is_recorded_answer())
            {
                let is_new = turn
                    .id
                    .as_ref()
                    .is_none_or(|id| state.stored(id).is_none() && ids.insert(id.clone()));
                let step_part = steps.get(&turn.index).copied();
                if is_new && !turn.is_deleted() && step_part != Some(StepPart::Whole) {
                    earlier.turns.push(EarlierTurn {
                        archive: earlier.archives.len(),
                        message: turn.index,
                        time: turn.time,
                        may_have_steps: step_part.is_some(),
                    });
                }
            }
            earlier.archives.push(archive);
        }
        earlier.turns.sort_by_key(|turn| turn.time);
        Ok(earlier)
    }

    pub fn times(&self) -> impl Iterator<Item = Millis> {
        self.turns.iter().map(|turn| turn.time)
    }

    pub fn message(&self, index: usize) -> Result<Message> {
        let turn = &self.turns[index];
        let archive = &self.archives[turn.archive];
        let mut message = archive.message(archive.state().at(turn.message))?;
        if turn.may_have_steps {
            message.content = without_steps(&message.content);
        }
        Ok(message)
    }
}

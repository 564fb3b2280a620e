//! The bot's own turns from before a reset. They come from our files, never from the platform.

use std::collections::HashSet;

use super::{Library, Scope, StoreKind, page::MAX_TRANSCRIPTS};
use crate::{
    error::{Error, Result},
    model::{Message, Role, SessionKey, time::Millis},
    transcript::{Body, Ledger, Slot},
};

#[derive(Default)]
pub struct OwnTurns {
    bodies: Vec<Body>,
    /// Oldest first, each with the index of its body.
    turns: Vec<(usize, Slot)>,
}

impl OwnTurns {
    pub fn len(&self) -> usize {
        self.turns.len()
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn time(&self, index: usize) -> Millis {
        self.turns[index].1.time
    }

    pub fn read(&self, index: usize) -> Result<Message> {
        let (body, slot) = &self.turns[index];
        serde_json::from_value(slot.read(&self.bodies[*body]).map_err(Error::internal)?)
            .map_err(Error::internal)
    }
}

impl Library {
    /// Leaves out what the active session holds, such as our own root.
    pub fn own_turns(&self, key: &SessionKey, active: &Ledger) -> Result<OwnTurns> {
        let family = self.family(
            key,
            &Scope {
                store: Some(StoreKind::Threadmend),
                agent: Some(self.config.agent.clone()),
            },
        )?;
        let mut earlier: Vec<_> = family.readable().collect();
        earlier.pop();
        let (mut own, mut ids) = (OwnTurns::default(), HashSet::new());
        for transcript in &earlier[earlier.len().saturating_sub(MAX_TRANSCRIPTS - 1)..] {
            let Some((body, outline)) =
                self.or_skip(&transcript.location, self.outline(&transcript.location))
            else {
                continue;
            };
            let mut is_new = |slot: &Slot| {
                slot.id
                    .is_none_or(|id| active.held(id).is_none() && ids.insert(id))
            };
            let turns = outline
                .slots
                .into_iter()
                .filter(|slot| slot.role == Some(Role::Assistant) && !slot.adopted && is_new(slot));
            own.turns.extend(turns.map(|slot| (own.bodies.len(), slot)));
            own.bodies.push(body);
        }
        Ok(own)
    }
}

//! Other copies of the conversation's messages: a second session with a lead-in, and its archives.

use std::collections::HashMap;

use serde_json::json;

use super::World;
use crate::{
    BeginParams, Threadmend,
    core::{Placement, state::MessageState},
    platforms::fake,
    transcript::Session,
};

pub const SECOND_KEY: &str = "second";

impl World {
    /// What becomes of these calls is of no interest, only the copies that they leave.
    pub(super) async fn make_copies(&self, threadmend: &Threadmend) {
        loop {
            self.pause(6000).await;
            let key = json!({ "sessionKey": SECOND_KEY });
            match self.below(6) {
                0 => _ = threadmend.call("sessions.reset", key).await,
                1 => _ = threadmend.call("sessions.delete", key).await,
                2 => {
                    let message = &mut self.chat.lock().lead_in[self.below(3)];
                    message.version += usize::from(!message.is_deleted);
                    message.is_deleted |= self.below(3) == 0;
                }
                _ => {
                    let params = BeginParams {
                        session_key: SECOND_KEY.parse().ok(),
                        lead_in: Some(3),
                        ..BeginParams::new(self.thread())
                    };
                    threadmend.begin(params).await.ok();
                }
            }
        }
    }

    /// I14: after a full walk of one session, no transcript shows what has been deleted or replaced.
    pub(super) fn check_copies(&self, threadmend: &Threadmend) {
        let store = &threadmend.parts.store;
        let files: Vec<_> = store
            .catalog(|catalog| catalog.families().flatten().cloned().collect())
            .unwrap();
        let own = store
            .catalog(|catalog| catalog.active(&self.key()).cloned())
            .unwrap();
        let own = store.open_file(&own.unwrap()).unwrap();

        let chat = self.chat.lock();
        let live = chat.messages.iter().filter(|message| !message.is_deleted);
        let mut texts: HashMap<String, String> = live
            .map(|message| (message.id.clone(), message.text()))
            .collect();
        texts.extend(
            chat.lead_in()
                .into_iter()
                .map(|post| (post.id.to_string(), post.text)),
        );

        // A channel's walk covers only what its session has read.
        let is_covered = |message: &&MessageState| {
            let was_read = || {
                own.state()
                    .stretches()
                    .any(|stretch| stretch.contains(message.order))
            };
            let is_fetched = message.is_sighted || message.placement == Placement::LeadIn;
            is_fetched && (self.scenario.path == fake::THREAD || was_read())
        };
        for file in files {
            let copy: Session = store.open_file(&file).unwrap();
            for message in copy.state().shown().into_iter().filter(is_covered) {
                let id = message.id.as_ref().unwrap();
                let expected = texts.get(id.as_str()).map_or("", String::as_str);
                assert_eq!(
                    copy.message(message).unwrap().text(),
                    expected,
                    "I14: {id} in {}",
                    file.name
                );
            }
        }
    }
}

//! A click, a command or a reaction, in the same terms for every platform.

use crate::core::{
    Accounting, Interaction, InteractionKind, MessageId, Position, Post, Sender, text::shortened,
};

/// Longer than any command or button that a platform allows.
const LONGEST_TEXT: usize = 8000;

/// What an event lacks, such as "its channel".
pub type Lacking = &'static str;

/// Only these fields of an event are ever stored, so its tokens and response addresses are not.
#[derive(Clone)]
pub struct EventAction {
    /// The same for the same event.
    pub id: MessageId,
    /// Its conversation, or its channel if only a request can tell the thread.
    pub path: String,
    pub kind: InteractionKind,
    pub on: Option<MessageId>,
    pub sender: Sender,
    pub text: String,
    /// None if the event has no time.
    pub position: Option<Position>,
}

impl EventAction {
    pub fn interaction(&self) -> Interaction {
        Interaction {
            kind: self.kind,
            on: self.on.clone(),
        }
    }

    pub fn post(&self, position: Position) -> Post {
        Post {
            listing: Accounting::Unlisted,
            sender: self.sender.clone(),
            text: shortened(&self.text, LONGEST_TEXT),
            ..Post::blank(self.id.clone(), position)
        }
    }
}

/// Someone whose name may still have to be looked up.
pub fn person(id: &str, name: Option<&str>) -> Sender {
    Sender {
        user: Some(id.to_owned()),
        name: name.unwrap_or(id).to_owned(),
        ..Sender::default()
    }
}

/// The text of a click: `Pay it out (order-12)`.
pub fn choice(label: &str, value: &str) -> String {
    match (label, value) {
        ("", only) | (only, "") => only.to_owned(),
        _ if label == value => label.to_owned(),
        _ => format!("{label} ({value})"),
    }
}

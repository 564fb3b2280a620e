//! The rules, and the types that they work on. Nothing here does I/O, reads a clock or knows a
//! platform.

pub mod admit;
pub mod batch;
pub mod channel_walk;
pub mod claim;
pub mod commit;
mod content;
pub mod deletions;
pub mod entry;
pub mod erasure;
pub mod forwards;
mod ids;
pub mod json;
pub mod merge;
mod message;
pub mod plan;
mod post;
pub mod state;
mod status;
pub mod steps;
#[cfg(test)]
pub mod testing;
pub mod text;
mod thread;
pub mod thread_walk;
pub mod time;
pub mod tools;
pub mod unconfirmed;
pub mod watermark;

pub use content::{
    Attachment, Content, ContentBlock, content_in, text_of, text_of_values, tool_blocks,
    tree_or_text,
};
pub use ids::{MessageId, Position, Seq, SessionKey, SortKey};
pub use message::{Author, AuthorKind, Interaction, InteractionKind, Message, Origin, Role};
pub use post::{Accounting, FileRef, Mention, Page, Placement, Post, Sender, ThreadStats};
pub(crate) use status::Sign;
pub use status::{Reason, ReasonCode, Status, Unread, Verdict};
pub use thread::{DEFAULT_ACCOUNT, ThreadRef, is_plain_name};

/// Gives a type that has `FromStr` and `Display` its JSON form, a string.
macro_rules! json_as_string {
    ($type:ty, $description:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "description": $description })
            }
        }
    };
}
use json_as_string;

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

//! The words that every layer shares.

mod id;
pub mod json;
mod message;
mod status;
pub mod text;
mod thread;
pub mod time;

pub use id::{MessageId, SessionKey};
pub use message::{Attachment, Author, AuthorKind, Message, Origin, Role, text_block, text_of};
pub use status::{Reason, ReasonCode, Status, Verdict};
pub use thread::{DEFAULT_ACCOUNT, Platform, ThreadRef, is_plain_name, is_slack_channel};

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

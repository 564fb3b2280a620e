//! What a model is given: the `<thread-context>` block, and the whole conversation in its API's
//! format. This module reads transcripts and files, so call it off the async runtime.

pub mod block;
mod budget;
pub mod conversation;
mod element;
pub mod enclosure;
pub mod excerpts;
mod formats;
mod inlining;
mod loader;
mod markup;
mod neutral;
mod pairing;
mod parts;
mod reader;
pub mod recording;
mod unit;

pub use inlining::Inliner;
pub use reader::MessageReader;

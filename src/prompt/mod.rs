//! What a model is given: the `<thread-context>` block, and the whole conversation in its API's
//! format. All of it blocks.

pub mod block;
mod budget;
pub mod conversation;
mod element;
mod formats;
mod markup;
mod neutral;
mod pictures;
mod reader;
pub mod recording;
mod unit;

pub use pictures::{Pictures, media_type_of};
pub use reader::Reader;

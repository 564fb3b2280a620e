//! Recorded threads: making them, reading them, serving them, and running the real adapters over
//! them. Each platform's half is in its own folder.

mod anonymize;
pub mod demo;
mod record;
mod recording;
mod scratch;
mod server;
mod session;

pub use anonymize::Anonymity;
pub use record::{RecordOptions, record};
pub use recording::Recording;
pub use scratch::{Replayed, Scratch};
pub use server::{Fault, ReplayServer};

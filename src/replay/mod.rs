//! Recorded threads: making them, reading them, serving them, and running the real adapters over them.

mod anonymize;
mod chat_exporter;
pub mod demo;
mod record;
mod recording;
mod scratch;
mod server;
mod slack_export;

pub use record::record;
pub use recording::Recording;
pub use scratch::{Replayed, replay};
pub use server::{Fault, Paging, ReplayServer};

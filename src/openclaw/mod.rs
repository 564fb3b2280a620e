//! OpenClaw's stores, in both eras. They are only read, and all of it blocks.

mod cold;
mod database;
mod registry;
mod transcript;

pub use database::Database;
pub use registry::{RegistryEntry, read_entries, read_ties};
pub use transcript::{OpenclawTranscript, ResetPart};

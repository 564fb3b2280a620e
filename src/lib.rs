//! threadmend tells a Slack or Discord bot what was said in a thread that its session has not seen.
//!
//! Most bots talk to the daemon over HTTP. A Rust program can instead open the store and call the same methods:
//!
//! ```no_run
//! # async fn turn() -> Result<(), threadmend::Error> {
//! use serde_json::json;
//!
//! let threadmend = threadmend::Threadmend::open(None, std::env::vars())?;
//! let thread = "slack:C0123ABCD:1712345678.000100";
//! let batch = threadmend.call("turn.begin", json!({ "thread": thread })).await?;
//! // Give `batch["text"]` to the model, and post its answer.
//! threadmend.call("turn.commit", json!({ "thread": thread, "batchId": batch["batchId"] })).await?;
//! # Ok(())
//! # }
//! ```
//!
//! For tests, a [`ReplayServer`] plays a [`Recording`] as Slack and Discord on loopback.

#![warn(missing_docs)]

// Faces
mod cli;
mod daemon;
mod mcp;
mod replay;
mod web;

// Methods
mod api;

// Work
mod backfill;
mod follow;
mod history;
mod recall;
mod turn;

// Edges
mod cache;
mod channels;
mod files;
mod openclaw;
mod transcript;

// Words
mod config;
mod disk;
mod error;
mod metrics;
mod model;

#[cfg(test)]
mod disk_faults;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;

pub use api::Threadmend;
#[doc(hidden)]
pub use cli::main;
pub use error::{Error, ErrorCode};
pub use replay::{Fault, Paging, Recording, ReplayServer};

//! threadmend tells a Slack, Discord or Matrix bot what its model needs to know of a conversation.
//!
//! Most bots talk to the daemon over HTTP. A Rust program can instead open the store and call the
//! same methods:
//!
//! ```no_run
//! # async fn turn() -> Result<(), threadmend::Error> {
//! use threadmend::{BeginParams, CommitParams, Role, Threadmend, Turn};
//!
//! let threadmend = Threadmend::open(None, std::env::vars())?;
//! let batch = threadmend.begin(BeginParams::new("slack:C0123ABCD:1712345678.000100")).await?;
//! // Give `batch.text` to the model, and post its answer.
//! let answer = Turn::text(Role::Assistant, "Done.").with_message_id("1712345699.000200");
//! threadmend.commit(CommitParams::of(&batch, vec![answer])).await?;
//! # Ok(())
//! # }
//! ```
//!
//! [`Threadmend::call`] reaches every method, with JSON. For tests, a [`ReplayServer`] plays a
//! [`Recording`] as its platform on loopback.

#![warn(missing_docs)]

// Imports point down this list, never up. `tests/it/layers.rs` checks that.

// Faces
mod cli;
mod daemon;
mod mcp;
mod replay;
mod server;
mod web;

// Methods
mod api;

// Work
mod accounts;
mod erase;
mod follow;
mod history;
mod prompt;
mod recall;
mod sync;
mod turn;

// Edges
mod cache;
mod config;
mod files;
mod http;
mod media;
mod openclaw;
mod platforms;
mod postgres;
mod transcript;

// Plumbing
mod blocking;
mod board;
mod clock;
mod disk;
mod metrics;
mod recent;
mod roster;
mod shelf;

// Rules
mod core;
mod error;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(test)]
mod simulation;

pub use self::core::{
    Author, AuthorKind, ContentBlock, Interaction, InteractionKind, Message, MessageId, Origin,
    Reason, ReasonCode, Role, SessionKey, Status, ThreadRef, Verdict,
    batch::{Change, Format},
    claim::Claim,
};
pub use api::{Threadmend, reading::HistoryParams, threads::SyncParams};
#[doc(hidden)]
pub use cli::main;
pub use error::{Error, ErrorCode};
pub use history::{Boundary, History, HistoryMessage, StoreKind};
pub use platforms::stage::{Action, ActionKind, Paging};
pub use prompt::block::Offered;
pub use replay::{Fault, Recording, ReplayServer};
pub use sync::Synced;
pub use turn::{
    BeginParams, Begun, CommitParams, Committed, PendingCall, RecordParams, RefreshParams,
    Refreshed, Turn,
};

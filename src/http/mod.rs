//! Requests to a platform: their pace, their retries and their limits. It knows no platform.

mod account;
mod clients;
mod context;
mod download;
mod health;
mod pacing;
mod quota;
mod refusals;
mod transport;

pub use account::{AccountConfig, Dialect, FileLimits, TokenSource, Transfer};
pub use clients::SharedByAccounts;
pub use context::{Context, HUNG_AFTER, Priority};
pub use download::{ByteStream, DownloadFailure};
#[cfg(test)]
pub use pacing::Pacer;
pub use pacing::{Backlog, WiderShare};

pub use transport::{Answer, Judgement, Route, Transport, deepest_cause};

//! The integration tests, linked as one binary. They use only the public items and the program.

mod backfill;
mod cli;
mod content;
mod daemon;
mod faults;
mod files;
mod formats;
mod history;
mod kills;
mod kit;
mod live;
mod openclaw;
mod properties;
mod recall;
mod replay;
mod sessions;
mod simulation;
mod turns;

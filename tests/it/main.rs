//! The integration tests, linked as one binary. They use only the public items and the program.

mod accounts;
mod backfill;
mod channels;
mod claims;
mod cli;
mod content;
mod conversation;
mod daemon;
mod erasure;
mod faults;
mod files;
mod formats;
mod history;
mod kills;
mod kit;
mod layers;
mod live;
mod missed;
mod openclaw;
mod properties;
mod recall;
mod replay;
mod replay_for_bots;
mod sessions;
mod turns;
mod unreadable;

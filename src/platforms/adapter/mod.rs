//! What an adapter implements, and the parts that adapters share.

pub mod action;
pub mod gesture;
pub mod markdown;
pub mod models;
pub mod names;
pub mod places;
pub mod platform;
pub mod recording;
pub mod socket;
pub mod source;
pub mod stage;
pub mod version;

//! Transcripts: their lines, and our own store. All of it blocks, but for the `Store`'s async
//! methods, which leave the runtime to do so.

mod catalog;
mod codec;
mod entries;
mod file_name;
mod first_release;
mod folded;
mod folder;
mod header;
mod leases;
mod lifecycle;
mod lines;
mod locked;
mod log;
mod look_behind;
mod rewrite;
mod scanning;
mod session;
mod store;
mod stores;

pub use catalog::{Catalog, SessionFile};
pub use entries::{Entries, Spans};
pub use file_name::{Archival, ArchiveReason, FileName};
pub use folded::Folded;
pub use folder::DataFolder;
pub use header::{HeaderError, KeyTag, parse_header};
pub use leases::{Lease, Leases, Urgency};
pub use lifecycle::Archived;
pub use lines::{
    Body, BodyBuilder, LineSource, Lines, MAX_LINE_BYTES, MAX_UNPACKED_BYTES, RawLine, Span,
    first_line, first_line_in, is_packed, open_even_if_archived,
};
pub use locked::Locked;
pub use log::{KeyLock, Log, LogListing, OpenTranscript, ReadAt, Storage, memo_name};
pub use rewrite::{Draft, Fate, LineView};
pub use scanning::Version;
pub use session::{FollowedFold, Session};
pub use store::{LOCK_COUNT, Store, lock_number};
pub use stores::Stores;

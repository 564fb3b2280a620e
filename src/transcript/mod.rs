//! Transcripts: their lines, and our own store. All of it blocks, but for the `Store`'s async
//! methods, which leave the runtime to do so.

mod catalog;
mod codec;
mod entries;
mod file_name;
mod first_release;
mod folded;
mod header;
mod leases;
mod lifecycle;
mod lines;
mod locks;
mod rewrite;
mod scanning;
mod session;
mod store;
mod stores;

pub use catalog::{Catalog, SessionFile};
pub use entries::{Entries, Spans};
pub use file_name::{Archival, ArchiveReason, FileName};
pub use folded::Folded;
pub use header::{HeaderError, KeyTag, parse_header};
pub use leases::{Lease, Urgency};
pub use lifecycle::Archived;
pub use lines::{
    Body, LineSource, Lines, MAX_LINE_BYTES, MAX_UNPACKED_BYTES, RawLine, Span, first_line,
    is_packed, read_span,
};
pub use rewrite::{Fate, LineView};
pub use scanning::Version;
pub use session::{FollowedFold, Session};
pub use store::{Locked, Store};
pub use stores::Stores;

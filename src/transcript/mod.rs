//! Transcripts: their format, a reader for any store, and our own store. All of it blocks.

mod catalog;
mod entry;
mod file_name;
mod ledger;
mod lifecycle;
mod lines;
mod outline;
mod session;
mod store;

pub use catalog::{Catalog, SessionFile};
pub use entry::{Commit, Entry, Header, Note, Revision, RevisionKind, StoredFile};
pub use file_name::{Archival, ArchiveReason, FileName};
pub use ledger::{Held, Knowledge, Ledger, Position};
pub use lines::{Body, MAX_LINE_BYTES, MAX_UNPACKED_BYTES, Span, first_line, is_packed};
pub use outline::{Outline, Slot};
pub use session::Session;
pub use store::{Locked, Store};

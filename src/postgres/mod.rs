//! The store in a PostgreSQL database, which several daemons share.
//!
//! The database holds what a data folder would, as named files in chunks. Each process keeps a
//! listing of them in memory, and brings it up to date with one query when a call begins, when it
//! takes a lock, and when it has written. All of it blocks.

mod board;
mod connection;
mod files;
mod listing;
mod locks;
mod log;
mod mirrors;
mod roster;
mod schema;
mod shelf;
mod writing;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    board::Board,
    error::Result,
    roster::Roster,
    shelf::Shelf,
    transcript::{Log, Storage},
};
pub use connection::DatabaseUrl;
use files::FileTable;

pub struct PostgresStore {
    files: Arc<FileTable>,
    /// For drafts, and for the locks among one machine's readers.
    data_dir: PathBuf,
}

impl PostgresStore {
    /// It connects, and migrates the database, when it is first used.
    pub fn new(url: &DatabaseUrl, data_dir: &Path) -> Self {
        Self {
            files: Arc::new(FileTable::new(url)),
            data_dir: data_dir.to_owned(),
        }
    }
}

impl Storage for PostgresStore {
    fn name(&self) -> String {
        self.files.server.url.to_string()
    }

    fn catch_up(&self) -> Result<()> {
        self.files.catch_up()
    }

    fn agents(&self) -> Result<Vec<String>> {
        Ok(self.files.listing()?.folders_in("agents"))
    }

    fn log(&self, agent: &str) -> Box<dyn Log> {
        Box::new(log::PostgresLog::new(
            self.files.clone(),
            agent,
            &self.data_dir,
        ))
    }

    fn shelf(&self) -> Arc<dyn Shelf> {
        Arc::new(shelf::PostgresShelf::new(self.files.clone()))
    }

    fn board(&self) -> Box<dyn Board> {
        Box::new(board::PostgresBoard(self.files.clone()))
    }

    fn roster(&self) -> Option<Arc<dyn Roster>> {
        Some(Arc::new(roster::PostgresRoster(self.files.clone())))
    }

    fn lasting_copies(&self) -> Option<&'static str> {
        Some(
            "PostgreSQL's write-ahead log, replicas and backups, and its dead rows until their pages are written over",
        )
    }
}

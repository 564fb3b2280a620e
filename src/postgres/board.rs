//! The board, as a table.

use std::{sync::Arc, time::Duration};

use super::{connection::literal, files::FileTable};
use crate::{board::Board, core::text::sha256_hex, error::Result};

pub struct PostgresBoard(pub Arc<FileTable>);

impl PostgresBoard {
    /// Whether the statement gives a row. It gets the flag's name, which is hashed as it may be a secret.
    fn finds(&self, name: &str, statement: impl FnOnce(&str) -> String) -> Result<bool> {
        // The first use of the listing creates the tables.
        drop(self.0.listing()?);
        Ok(!self
            .0
            .server
            .run(statement(&literal(&sha256_hex(name.as_bytes()))))?
            .is_empty())
    }
}

impl Board for PostgresBoard {
    fn raise(&self, name: &str, lasts: Duration) -> Result<bool> {
        self.finds(name, |name| {
            format!(
                "DELETE FROM threadmend_flags WHERE until <= now();
                 INSERT INTO threadmend_flags VALUES ({name}, now() + interval '{} ms') ON CONFLICT DO NOTHING RETURNING 1",
                lasts.as_millis()
            )
        })
    }

    fn is_up(&self, name: &str) -> Result<bool> {
        self.finds(name, |name| {
            format!("SELECT FROM threadmend_flags WHERE name = {name} AND until > now()")
        })
    }

    fn lower(&self, name: &str) -> Result<bool> {
        self.finds(name, |name| {
            format!(
                "DELETE FROM threadmend_flags WHERE name = {name} AND until > now() RETURNING 1"
            )
        })
    }
}

//! Creates and migrates the tables. sqlx's own migrator takes a lock for the whole session, which a
//! pooler does not keep.

use super::connection::{DatabaseServer, column};
use crate::error::{Error, Result};

const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/postgres/0001_store.sql")];

/// Daemons that start at once take turns, and the second finds nothing to do.
pub fn migrate(server: &DatabaseServer) -> Result<()> {
    let mut wire = server.connect()?;
    wire.run("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '8s';
              SELECT pg_advisory_xact_lock(hashtext('threadmend schema'))".into())?;
    let tables = wire.run("SELECT FROM pg_tables WHERE tablename = 'threadmend_store' AND schemaname = ANY(current_schemas(false))".into())?;
    let mut schema = 0;
    if !tables.is_empty() {
        for row in wire.run("SELECT schema FROM threadmend_store".into())? {
            schema = column(&row, "schema")?;
        }
    }
    check(server, schema)?;
    for (number, migration) in (1..).zip(MIGRATIONS).filter(|&(number, _)| number > schema) {
        wire.run(format!(
            "{migration} UPDATE threadmend_store SET schema = {number}"
        ))?;
    }
    wire.finish("COMMIT".into()).map(drop)
}

pub fn check(server: &DatabaseServer, schema: i32) -> Result<()> {
    if usize::try_from(schema).is_ok_and(|schema| schema <= MIGRATIONS.len()) {
        return Ok(());
    }
    Err(Error::internal(format!(
        "the store {} has schema {schema}, and this release knows only up to {}; upgrade threadmend",
        server.url,
        MIGRATIONS.len()
    )))
}

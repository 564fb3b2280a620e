//! Opens the cache, and sets a damaged one aside.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use futures::executor::block_on;
use sqlx::{
    ConnectOptions, Connection, SqliteConnection,
    migrate::MigrateError,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use crate::{
    disk,
    error::{Error, IoContext, Result},
};

pub fn damaged_copy(path: &Path) -> PathBuf {
    path.with_added_extension("damaged")
}

pub fn open<'a>(
    slot: &'a mut Option<SqliteConnection>,
    path: &Path,
) -> Result<&'a mut SqliteConnection> {
    if let Some(connection) = slot.take() {
        return Ok(slot.insert(connection));
    }
    // Two processes must not migrate or replace it at once.
    let _lock = lock(path)?;
    create_privately(path)?;
    let connection = match block_on(connect(path)) {
        Err(error) if is_damage(&error) => {
            set_aside(path, &error)?;
            create_privately(path)?;
            block_on(connect(path))
        }
        connection => connection,
    };
    let refused = |error| Error::internal(format!("cannot open {}: {error}", path.display()));
    Ok(slot.insert(connection.map_err(refused)?))
}

pub fn close(slot: &mut Option<SqliteConnection>) {
    if let Some(connection) = slot.take() {
        block_on(connection.close()).ok();
    }
}

/// Deals with a statement that failed.
pub fn recover(slot: &mut Option<SqliteConnection>, path: &Path, error: &sqlx::Error) {
    if !is_damage(error) {
        tracing::warn!(path = ?path, "the cache failed, which costs only requests: {error}");
        return;
    }
    close(slot);
    if let Err(error) = lock(path).and_then(|_lock| set_aside(path, error)) {
        tracing::warn!("the cache is damaged; stop threadmend and delete its folder: {error}");
    }
}

fn lock(path: &Path) -> Result<File> {
    disk::lock(&path.with_extension("lock"))
}

/// Creates the file with mode 0600, since SQLite would let everyone read it. A file that exists is
/// not opened, because closing it would drop this process's SQLite locks.
fn create_privately(path: &Path) -> Result<()> {
    if !path.try_exists().cannot("read", path)? {
        disk::private_file().open(path).cannot("create", path)?;
    }
    Ok(())
}

async fn connect(path: &Path) -> sqlx::Result<SqliteConnection> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Off)
        .busy_timeout(Duration::from_secs(2))
        .pragma("secure_delete", "ON")
        .disable_statement_logging();
    let mut connection = options.connect().await?;
    let Err(error) = sqlx::migrate!()
        .run_direct(None, &mut connection, false)
        .await
    else {
        return Ok(connection);
    };
    connection.close().await.ok();
    match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => Err(error),
        other => Err(other.into()),
    }
}

/// Damage is a file that is no database, or not one of this release. A busy or full disk is not.
fn is_damage(error: &sqlx::Error) -> bool {
    const WRONG_SCHEMA: i32 = 1;
    const CORRUPT: i32 = 11;
    const NOT_A_DATABASE: i32 = 26;
    let code = error
        .as_database_error()
        .and_then(|error| error.code()?.parse::<i32>().ok());
    matches!(error, sqlx::Error::Migrate(_))
        || matches!(
            code.map(|code| code & 0xff),
            Some(WRONG_SCHEMA | CORRUPT | NOT_A_DATABASE)
        )
}

fn set_aside(path: &Path, why: &sqlx::Error) -> Result<()> {
    tracing::warn!(path = ?path, "the cache is damaged, so it is set aside and rebuilt; no message is lost: {why}");
    for suffix in ["db-wal", "db-shm"] {
        disk::remove(&path.with_extension(suffix))?;
    }
    disk::rename(path, &damaged_copy(path))
}

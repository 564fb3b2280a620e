//! Opens the cache, and sets a damaged one aside.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection, SqliteConnection,
    migrate::MigrateError,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use crate::{
    disk,
    error::{Error, IoContext, Result, blocking},
};

pub fn damaged_copy(path: &Path) -> PathBuf {
    path.with_added_extension("damaged")
}

pub async fn open<'a>(
    slot: &'a mut Option<SqliteConnection>,
    path: &Path,
) -> Result<&'a mut SqliteConnection> {
    if let Some(connection) = slot.take() {
        return Ok(slot.insert(connection));
    }
    // Two processes must not migrate or replace it at once.
    let _lock = lock(path).await?;
    let connection = match connect(path).await? {
        Err(error) if is_damage(&error) => {
            set_aside(path, &error).await?;
            connect(path).await?
        }
        connection => connection,
    };
    Ok(slot
        .insert(connection.map_err(|error| {
            Error::internal(format!("cannot open {}: {error}", path.display()))
        })?))
}

pub async fn close(slot: &mut Option<SqliteConnection>) {
    if let Some(connection) = slot.take() {
        connection.close().await.ok();
    }
}

/// Deals with a statement that failed.
pub async fn recover(slot: &mut Option<SqliteConnection>, path: &Path, error: &sqlx::Error) {
    if !is_damage(error) {
        return tracing::warn!(path = ?path, "the cache failed, which costs only requests: {error}");
    }
    close(slot).await;
    let moved = async {
        let _lock = lock(path).await?;
        set_aside(path, error).await
    };
    if let Err(error) = moved.await {
        tracing::warn!("the cache is damaged; stop threadmend and delete its folder: {error}");
    }
}

async fn lock(path: &Path) -> Result<File> {
    let path = path.with_extension("lock");
    blocking(move || disk::lock(&path)).await
}

async fn connect(path: &Path) -> Result<Result<SqliteConnection, sqlx::Error>> {
    let owned = path.to_owned();
    blocking(move || {
        // SQLite would create it readable by all. Closing a file drops the process's locks on it, so only a new one is opened.
        if !owned.exists() {
            disk::private_file().open(&owned).cannot("create", &owned)?;
        }
        Ok(())
    })
    .await?;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Off)
        .busy_timeout(Duration::from_secs(2))
        .pragma("secure_delete", "ON")
        .disable_statement_logging();
    Ok(async {
        let mut connection = options.connect().await?;
        match sqlx::migrate!()
            .run_direct(None, &mut connection, false)
            .await
        {
            Ok(()) => Ok(connection),
            Err(error) => {
                connection.close().await.ok();
                Err(match error {
                    MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
                        error
                    }
                    other => other.into(),
                })
            }
        }
    }
    .await)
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

async fn set_aside(path: &Path, why: &sqlx::Error) -> Result<()> {
    tracing::warn!(path = ?path, "the cache is damaged, so it is set aside and rebuilt; no message is lost: {why}");
    let path = path.to_owned();
    blocking(move || {
        for suffix in ["db-wal", "db-shm"] {
            disk::remove(&path.with_extension(suffix))?;
        }
        disk::rename(&path, &damaged_copy(&path))
    })
    .await
}

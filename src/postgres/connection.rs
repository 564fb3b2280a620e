//! Connections to the database, for callers that block.
//!
//! A pooler in transaction mode may give each transaction another server process. So nothing here
//! outlasts a transaction: no named statement, no setting and no lock. A statement without users'
//! content is sent as text, which takes one round trip. Content is bound, so that it never reaches
//! the server's log.

use std::{
    fmt::{self, Display},
    io,
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool, Postgres,
    pool::PoolConnection,
    postgres::{PgConnectOptions, PgPoolOptions, PgRow},
};
use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

const CONNECT_TIME: Duration = Duration::from_secs(3);
const STATEMENT_TIME: Duration = Duration::from_secs(30);
/// A connection that has been idle for longer is pinged before use, since its server may have
/// restarted.
const PING_AFTER: Duration = Duration::from_millis(500);

/// The runtime that drives the database's sockets. With it, callers need no runtime, and a busy
/// main runtime cannot delay a lock's renewal.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("postgres")
        .enable_all()
        .build()
});

pub fn runtime() -> Result<&'static Runtime> {
    RUNTIME
        .as_ref()
        .map_err(|error| Error::internal(format!("cannot start a thread: {error}")))
}

/// It prints without its password and its options.
#[derive(Clone)]
pub struct DatabaseUrl(PgConnectOptions);

impl DatabaseUrl {
    /// None if it is no such URL. The parser's own error might quote the password.
    pub fn parse(text: &str) -> Option<Self> {
        let url = url::Url::parse(text.trim())
            .ok()
            .filter(|url| ["postgres", "postgresql"].contains(&url.scheme()))?;
        // A `/`, `?` or `#` in a password ends the host early, and the rest would be printed.
        if url.path().contains('@') || url.fragment().is_some() {
            return None;
        }
        let options = PgConnectOptions::from_url(&url).ok()?;
        // Poolers refuse `extra_float_digits`.
        let options = options.extra_float_digits(None).statement_cache_capacity(0);
        Some(Self(
            options
                .application_name("threadmend")
                .disable_statement_logging(),
        ))
    }
}

impl Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (user, host, port) = (self.0.get_username(), self.0.get_host(), self.0.get_port());
        write!(
            f,
            "postgres://{user}@{host}:{port}/{}",
            self.0.get_database().unwrap_or(user)
        )
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Any text as an SQL value. In hexadecimal it has no character that could end the literal.
pub fn literal(text: &str) -> String {
    format!(
        "convert_from(decode('{}', 'hex'), 'UTF8')",
        hex::encode(text)
    )
}

/// What a connection is taken for. Each has a pool of its own, since the holder of a key's lock may
/// need another lock, and any holder needs to send statements.
#[derive(Clone, Copy)]
pub enum PoolUse {
    Statements,
    KeyLocks,
    OtherLocks,
}

impl PoolUse {
    fn most_connections(self) -> u32 {
        match self {
            Self::Statements | Self::KeyLocks => 8,
            Self::OtherLocks => 6,
        }
    }
}

pub struct DatabaseServer {
    pub url: DatabaseUrl,
    pools: [OnceLock<PgPool>; 3],
}

impl DatabaseServer {
    pub fn new(url: &DatabaseUrl) -> Self {
        Self {
            url: url.clone(),
            pools: Default::default(),
        }
    }

    /// None if no connection could be had in time. The pool may be in use, or the server away.
    pub fn try_connect(&self, pool_use: PoolUse) -> Result<Option<Wire>> {
        let runtime = runtime()?;
        let acquire = async {
            self.pools[pool_use as usize]
                .get_or_init(|| self.pool(pool_use))
                .acquire()
                .await
        };
        match runtime.block_on(acquire) {
            Ok(connection) => Ok(Some(Wire {
                connection: Some(connection),
                url: self.url.clone(),
                is_clean: true,
            })),
            Err(sqlx::Error::PoolTimedOut) => Ok(None),
            Err(error) => Err(failure(&self.url, error)),
        }
    }

    pub fn connect(&self) -> Result<Wire> {
        self.try_connect(PoolUse::Statements)?
            .ok_or_else(|| failure(&self.url, sqlx::Error::PoolTimedOut))
    }

    /// Runs statements as one transaction, and gives the rows of all.
    pub fn run(&self, sql: String) -> Result<Vec<PgRow>> {
        self.connect()?.finish(sql)
    }

    fn pool(&self, pool_use: PoolUse) -> PgPool {
        PgPoolOptions::new()
            .max_connections(pool_use.most_connections())
            .acquire_timeout(CONNECT_TIME)
            .idle_timeout(Duration::from_mins(1))
            .test_before_acquire(false)
            .before_acquire(|connection, known| {
                Box::pin(async move {
                    if known.idle_for > PING_AFTER {
                        connection.ping().await?;
                    }
                    Ok(true)
                })
            })
            .connect_lazy_with(self.url.0.clone())
    }
}

fn failure(url: &DatabaseUrl, error: sqlx::Error) -> Error {
    let cause = match &error {
        sqlx::Error::PoolTimedOut => format!("it gave no connection within {CONNECT_TIME:?}"),
        error => error.to_string(),
    };
    let advice =
        format!("cannot use the store {url}: {cause}; check the database, and the setting `store`");
    Error::internal(advice).caused_by(error)
}

/// A connection. Unless it is finished, it is closed, which rolls back whatever it was doing.
pub struct Wire {
    connection: Option<PoolConnection<Postgres>>,
    url: DatabaseUrl,
    is_clean: bool,
}

impl Wire {
    pub async fn exchange<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        self.is_clean = false;
        let outcome = match &mut self.connection {
            Some(connection) => tokio::time::timeout(STATEMENT_TIME, work(connection)).await,
            None => Ok(Err(sqlx::Error::PoolClosed)),
        };
        let outcome =
            outcome.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()));
        outcome.map_err(|error| failure(&self.url, error))
    }

    pub async fn send(&mut self, sql: String) -> Result<Vec<PgRow>> {
        self.exchange(async |connection| {
            sqlx::raw_sql(AssertSqlSafe(sql))
                .fetch_all(connection)
                .await
        })
        .await
    }

    /// The statements must leave no transaction open.
    pub async fn send_last(mut self, sql: String) -> Result<Vec<PgRow>> {
        let rows = self.send(sql).await?;
        self.is_clean = true;
        Ok(rows)
    }

    /// [`Self::send`], for a caller that blocks.
    pub fn run(&mut self, sql: String) -> Result<Vec<PgRow>> {
        runtime()?.block_on(self.send(sql))
    }

    /// [`Self::send_last`], for a caller that blocks.
    pub fn finish(self, sql: String) -> Result<Vec<PgRow>> {
        runtime()?.block_on(self.send_last(sql))
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        let _within = runtime().map(Runtime::enter);
        if let Some(connection) = self.connection.take().filter(|_| !self.is_clean) {
            drop(connection.detach());
        }
    }
}

/// A column of a row of our own query.
pub fn column<'r, T: sqlx::Decode<'r, Postgres> + sqlx::Type<Postgres>>(
    row: &'r PgRow,
    name: &str,
) -> Result<T> {
    sqlx::Row::try_get(row, name).map_err(Error::unexpected)
}

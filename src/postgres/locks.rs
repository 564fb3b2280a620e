//! Locks among all processes of a store. Each is an open transaction, which the database ends if its
//! process dies or stands still.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    connection::{PoolUse, Wire, column, runtime},
    files::FileTable,
};
use crate::{
    core::time::{self, Millis},
    error::Result,
};

const SIGN_OF_LIFE_EVERY: Duration = Duration::from_secs(2);
const LOST_AFTER: &str = "8s";
const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub struct DatabaseLock {
    /// A write checks that this transaction is still open.
    pub transaction: i64,
    taken_at: (Millis, Instant),
    /// Dropping it ends the transaction.
    _release: oneshot::Sender<()>,
}

/// The advisory lock's id, as an SQL expression. It includes our table's oid, because locks belong
/// to the whole database, which may have another store in another schema.
pub fn lock_id(name: &str) -> String {
    let hash = xxh3_64(name.as_bytes()).cast_signed();
    format!("({hash}) # 'threadmend_store'::regclass::oid::bigint")
}

impl DatabaseLock {
    /// None if another process keeps it for longer than `wait`. Otherwise the listing has all that
    /// the lock's earlier holders wrote.
    pub fn take(
        files: &FileTable,
        name: &str,
        pool_use: PoolUse,
        wait: Duration,
    ) -> Result<Option<Self>> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let lock = match files.server.try_connect(pool_use)? {
                Some(wire) => Self::try_take(files, name, wire)?,
                // No connection came in time. If that is because the server is away, and not
                // because the pool is busy, this fails.
                None => files.catch_up().map(|()| None)?,
            };
            if lock.is_some() || began.elapsed() >= wait {
                return Ok(lock);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn try_take(files: &FileTable, name: &str, mut wire: Wire) -> Result<Option<Self>> {
        let (id, changes) = (lock_id(name), files.changes_query()?);
        let rows = wire.run(format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL idle_in_transaction_session_timeout = '{LOST_AFTER}';
             SELECT CASE WHEN pg_try_advisory_xact_lock({id}) THEN txid_current() END AS transaction;
             {}",
            changes.sql
        ))?;
        let answered_at = Instant::now();
        let Some(transaction) = rows
            .first()
            .map_or(Ok(None), |row| column(row, "transaction"))?
        else {
            return wire.finish("ROLLBACK".into()).map(|_| None);
        };
        let (release, released) = oneshot::channel();
        runtime()?.spawn(keep(wire, released));
        let database_time = files.take_in(&changes, &rows[1..])?;
        Ok(Some(Self {
            transaction,
            taken_at: (database_time, answered_at),
            _release: release,
        }))
    }

    /// By the database's clock, so that all machines agree.
    pub fn now(&self) -> Millis {
        let (database_time, at) = self.taken_at;
        database_time + time::millis(at.elapsed())
    }
}

async fn keep(mut wire: Wire, mut released: oneshot::Receiver<()>) -> Result<()> {
    while tokio::time::timeout(SIGN_OF_LIFE_EVERY, &mut released)
        .await
        .is_err()
    {
        wire.send("SELECT".into()).await?;
    }
    wire.send_last("ROLLBACK".into()).await.map(drop)
}

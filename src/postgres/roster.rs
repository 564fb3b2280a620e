//! The roster, as tables. A daemon's row lasts while it renews it, and takes its accounts along when
//! it goes.

use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio::sync::watch;

use super::{
    connection::{column, literal, runtime},
    files::FileTable,
};
use crate::{
    error::Result,
    roster::{Assignments, Holding, MEMBERSHIP_LASTS, Member, Roster},
};

/// The update locks the table's only row, so changes of the roster run one at a time.
const BEGIN_CHANGE: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '2s';
                            UPDATE threadmend_store SET roster = roster + 1";

pub struct PostgresRoster(pub Arc<FileTable>);

/// Which reading of the roster replaces the one that is known.
#[derive(PartialEq)]
pub enum RosterAccept {
    IfNewer,
    /// After a restore of the database, the roster's number may be lower than the known one.
    Always,
}

/// Reads the roster, and publishes it if `accept` allows.
pub fn load(files: &FileTable, accept: RosterAccept) -> Result<()> {
    let sql = "SELECT roster, id, url, secret, account, tenure FROM threadmend_store
               LEFT JOIN threadmend_daemons ON true LEFT JOIN threadmend_holders ON daemon = id ORDER BY url, id";
    let mut now = Assignments::default();
    for row in files.server.run(sql.into())? {
        now.number = column(&row, "roster")?;
        let Some(id) = column::<Option<String>>(&row, "id")? else {
            continue;
        };
        if now.members.last().is_none_or(|last| last.id != id) {
            let (url, secret) = (column(&row, "url")?, column::<&str>(&row, "secret")?.into());
            now.members.push(Arc::new(Member { id, url, secret }));
        }
        if let Some((account, member)) =
            column::<Option<String>>(&row, "account")?.zip(now.members.last())
        {
            now.holdings.insert(
                account,
                Holding {
                    member: member.clone(),
                    tenure: column(&row, "tenure")?,
                },
            );
        }
    }
    files.assignments.send_if_modified(|known| {
        let is_news = accept == RosterAccept::Always || now.number > known.number;
        if is_news {
            *known = Arc::new(now);
        }
        is_news
    });
    Ok(())
}

impl PostgresRoster {
    fn change(&self, statement: &str) -> Result<()> {
        self.0
            .server
            .run(format!("{BEGIN_CHANGE}; {statement}; COMMIT"))?;
        self.0.catch_up()
    }

    fn join(&self, member: &Member) -> Result<()> {
        let sql =
            "INSERT INTO threadmend_daemons VALUES ($1, $2, $3, now() + $4) ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql)
            .persistent(false)
            .bind(&member.id)
            .bind(&member.url);
        let query = query
            .bind(member.secret.expose_secret())
            .bind(MEMBERSHIP_LASTS);
        let mut wire = self.0.server.connect()?;
        wire.run(BEGIN_CHANGE.into())?;
        runtime()?.block_on(wire.exchange(async |connection| query.execute(connection).await))?;
        wire.finish("COMMIT".into())?;
        self.0.catch_up()
    }
}

fn membership() -> String {
    format!("interval '{} ms'", MEMBERSHIP_LASTS.as_millis())
}

impl Roster for PostgresRoster {
    fn assignments(&self) -> watch::Receiver<Arc<Assignments>> {
        self.0.assignments.subscribe()
    }

    fn renew(&self, member: &Member) -> Result<()> {
        self.0.catch_up()?;
        let sql = format!(
            "DELETE FROM threadmend_files WHERE edition = ANY(ARRAY(
                 SELECT edition FROM threadmend_files WHERE name IS NULL AND written_at < now() - interval '1 day'
                 LIMIT 10000 FOR UPDATE SKIP LOCKED));
             UPDATE threadmend_daemons SET alive_until = now() + {} WHERE id = {} RETURNING 1",
            membership(),
            literal(&member.id)
        );
        if self.0.server.run(sql)?.is_empty() {
            self.join(member)
        } else {
            Ok(())
        }
    }

    fn drop_the_silent(&self) -> Result<()> {
        self.0.catch_up()?;
        // Nobody could renew while the database was down, so each daemon gets a full term from the
        // database's start.
        let silent = format!(
            "FROM threadmend_daemons WHERE greatest(alive_until, pg_postmaster_start_time() + {}) < now()",
            membership()
        );
        if self.0.server.run(format!("SELECT {silent}"))?.is_empty() {
            return Ok(());
        }
        self.change(&format!("DELETE {silent}"))
    }

    fn take(&self, member: &Member, accounts: &[String]) -> Result<()> {
        let accounts: Vec<String> = accounts.iter().map(|account| literal(account)).collect();
        self.change(&format!(
            "INSERT INTO threadmend_holders (account, daemon)
             SELECT unnest(ARRAY[{}]::text[]), id FROM threadmend_daemons WHERE id = {} ON CONFLICT DO NOTHING",
            accounts.join(", "),
            literal(&member.id)
        ))
    }

    fn leave(&self, member: &Member) -> Result<()> {
        self.change(&format!(
            "DELETE FROM threadmend_daemons WHERE id = {}",
            literal(&member.id)
        ))
    }
}

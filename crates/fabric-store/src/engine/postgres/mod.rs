//! The store of several machines: one PostgreSQL schema for each namespace, and two connections for each host.
//!
//! A host is alive while it has a row in `hosts`. Its session holds a lock, and whoever finds that lock missing
//! for longer than the grace deletes the row. That is final: no transaction opens without it.

mod fault;
mod server;
mod session;
mod statement;
#[cfg(test)]
mod tests;
mod tls;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Millis, Result, error};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::value::{Answer, Param};
use super::{Channels, Key, Watch};
use crate::schema;
use fault::Fault;
use session::Session;
use statement::Statement;
pub use transaction::Transaction;
use transaction::Writer;

/// The channel that a host rings as it closes.
pub const DEPARTURES: &str = "departures";

/// How long a host has to reconnect. A restart of the server drops every lock, and starts the grace anew.
const GRACE: &str = "interval '5 seconds'";
const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

pub struct Postgres {
    session: Arc<Session>,
    keeper: AbortHandle,
    writer: Arc<Mutex<Writer>>,
    namespace: String,
}

impl Postgres {
    pub async fn open(url: &str, namespace: String, host_id: &str, channels: Arc<Channels>) -> Result<Arc<Self>> {
        let me = host_key(&namespace, host_id);
        let session = Arc::new(Session::new(url, Key::of(&namespace), me, channels)?);
        let (client, connection) = session.connect().await?;
        let joining = async {
            migrate(&client, &session, &namespace).await?;
            let sql = format!("INSERT INTO hosts (key) VALUES ({}) ON CONFLICT DO NOTHING RETURNING key", me.0);
            numbers::<1>(&client, &sql).await?.ok_or_else(|| error!(Conflict, "a live host already has this id"))?;
            session.resume(client).await
        };
        joining.await.map_err(Fault::into_error)?;
        let keeper = tokio::spawn(session.clone().keep(connection)).abort_handle();
        Ok(Arc::new(Self { session, keeper, writer: Arc::default(), namespace }))
    }

    pub async fn close(&self) {
        let (me, departures) = (self.session.me.0, self.session.channel(Key::of(DEPARTURES)));
        let leaving = async {
            *self.writer.lock().await = Writer::default();
            self.session.execute(&format!("DELETE FROM hosts WHERE key = {me}; NOTIFY {departures}")).await
        };
        // If the server is away, the others find out as they would after a kill.
        let _ = tokio::time::timeout(Duration::from_secs(2), leaving).await;
        self.keeper.abort();
        self.session.end();
    }

    pub async fn read(&self, sql: &str, params: &[Param<'_>]) -> Result<Answer> {
        let statement = &Statement::new(sql, params);
        self.session.request(|client| async move { statement.run(&client).await }).await
    }

    pub fn now(&self) -> Millis {
        self.session.now()
    }

    pub async fn listen(&self, channel: Key) -> Result<()> {
        self.session.execute(&format!("LISTEN {}", self.session.channel(channel))).await
    }

    pub async fn unlisten(&self, channel: Key) -> Result<()> {
        self.session.execute(&format!("UNLISTEN {}", self.session.channel(channel))).await
    }

    /// For a host whose lock is missing, this waits until it is back or its grace is over.
    pub async fn is_alive(&self, host_id: &str) -> Result<bool> {
        let (host, me) = (host_key(&self.namespace, host_id), self.session.me);
        if host == me {
            return Ok(!matches!(self.session.client(), Err(Fault::Final(_))));
        }
        loop {
            let sql = "SELECT pg_try_advisory_xact_lock_shared(key) FROM hosts WHERE key = ?1";
            match self.read(sql, &[Param::Integer(Some(host.0))]).await?.rows.first() {
                None => return Ok(false),
                Some(missing) if !missing.get::<bool>(0)? => return Ok(true),
                Some(_) => self.review_missing_hosts().await?,
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn review_missing_hosts(&self) -> Result<()> {
        let missing = |condition: &str| {
            format!(
                "key IN (SELECT key FROM hosts WHERE {condition} AND key <> {}
                         AND pg_try_advisory_xact_lock_shared(key) FOR UPDATE SKIP LOCKED)",
                self.session.me.0
            )
        };
        let expired = format!("missing_since < now() - {GRACE} AND pg_postmaster_start_time() < now() - {GRACE}");
        let (new, expired) = (missing("missing_since IS NULL"), missing(&expired));
        let sql = format!("UPDATE hosts SET missing_since = now() WHERE {new}; DELETE FROM hosts WHERE {expired}");
        self.session.execute(&sql).await
    }

    /// The server announces no dropped lock, and waiting for one would take a connection for each host. So this
    /// asks every second.
    pub async fn died(&self, host_id: &str, mut departures: Option<Watch>) {
        while self.is_alive(host_id).await != Ok(false) {
            let pause = Duration::from_secs(1);
            match &mut departures {
                Some(departures) => drop(tokio::time::timeout(pause, departures.changed()).await),
                None => tokio::time::sleep(pause).await,
            }
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

/// Locks span the database, so the key includes the namespace.
fn host_key(namespace: &str, host_id: &str) -> Key {
    Key::of(&format!("{namespace}\0{host_id}"))
}

async fn migrate(client: &Client, session: &Session, namespace: &str) -> Result<(), Fault> {
    const VERSION: &str = "SELECT version FROM format";
    if let Ok(Some([schema::VERSION])) = numbers(client, VERSION).await {
        return Ok(());
    }
    // Taken before the transaction begins, so that it sees the tables of a host that got here first.
    client.batch_execute(&format!("SELECT pg_advisory_lock({})", session.namespace.0)).await?;
    let sql = format!(
        "BEGIN; CREATE SCHEMA IF NOT EXISTS {};
         CREATE TABLE IF NOT EXISTS format (namespace TEXT PRIMARY KEY, version BIGINT NOT NULL);
         CREATE TABLE IF NOT EXISTS hosts (
           key BIGINT PRIMARY KEY, missing_since TIMESTAMPTZ, last_commit BIGINT NOT NULL DEFAULT 0);
         {VERSION}",
        session.server.schema
    );
    let [version] = numbers(client, &sql).await?.unwrap_or([0]);
    if let Some(script) = schema::upgrade_from(version)? {
        client.batch_execute(&script.replace(" TEXT", r#" TEXT COLLATE "C""#)).await?;
        let sql = "INSERT INTO format VALUES ($1, $2) ON CONFLICT (namespace) DO UPDATE SET version = $2";
        client.execute(sql, &[&namespace, &schema::VERSION]).await?;
    }
    Ok(client.batch_execute(&format!("COMMIT; SELECT pg_advisory_unlock({})", session.namespace.0)).await?)
}

/// Runs a script in one round trip, and gives its last row of numbers.
async fn numbers<const N: usize>(client: &Client, script: &str) -> Result<Option<[i64; N]>, Fault> {
    Ok(client.simple_query(script).await?.iter().rev().find_map(|message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        (0..row.len()).map(|index| row.get(index)?.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
    }))
}

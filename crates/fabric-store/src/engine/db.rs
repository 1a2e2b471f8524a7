//! Statements and transactions, the same on both back ends.

use std::ops::Deref;
use std::sync::Arc;

use fabric_api::{Millis, Result};

use super::value::{Answer, Param};
use super::{Backend, Key, Row, Store, ToParam, params, postgres, sqlite};

/// Runs statements: inside a [`Tx`], or else each on the latest committed state.
pub struct Db(Connection);

enum Connection {
    SqliteReader(Arc<sqlite::Sqlite>),
    SqliteWriter(sqlite::Transaction),
    PostgresReader(Arc<postgres::Postgres>),
    PostgresWriter(postgres::Transaction),
}

impl Db {
    /// Gives the number of rows that were changed.
    pub async fn execute(&self, sql: &'static str, params: &[&dyn ToParam]) -> Result<u64> {
        Ok(self.run(sql, &convert(params)?).await?.changed)
    }

    pub async fn query(&self, sql: &'static str, params: &[&dyn ToParam]) -> Result<Vec<Row>> {
        Ok(self.run(sql, &convert(params)?).await?.rows)
    }

    /// For a statement that gives at most one row.
    pub async fn first(&self, sql: &'static str, params: &[&dyn ToParam]) -> Result<Option<Row>> {
        Ok(self.query(sql, params).await?.into_iter().next())
    }

    pub(super) async fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<Answer> {
        match &self.0 {
            Connection::SqliteReader(sqlite) => sqlite.read(sql, params).await,
            Connection::SqliteWriter(tx) => tx.run(sql, params),
            // Boxed, so that the many futures that hold this one stay small.
            Connection::PostgresReader(postgres) => Box::pin(postgres.read(sql, params)).await,
            Connection::PostgresWriter(tx) => Box::pin(tx.run(sql, params)).await,
        }
    }
}

fn convert<'a>(params: &[&'a dyn ToParam]) -> Result<Vec<Param<'a>>> {
    params.iter().map(|param| param.to_param()).collect()
}

/// A write transaction, rolled back on drop. Those of one store run one at a time across all hosts, so await
/// nothing but its own statements while it is open.
pub struct Tx {
    db: Db,
    now: Millis,
    rings: Vec<Key>,
}

impl Deref for Tx {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl Tx {
    /// Wakes the channel's watchers in every host, if this commits.
    pub fn ring(&mut self, channel: impl Into<String>) {
        self.rings.push(Key::of(&channel.into()));
    }

    /// When the transaction began, by the database's clock.
    pub fn now(&self) -> Millis {
        self.now
    }

    /// Runs a statement whose answer does not matter, which then costs no round trip. Its error may come later.
    pub async fn defer(&self, sql: &'static str, params: &[&dyn ToParam]) -> Result<()> {
        match &self.db.0 {
            Connection::PostgresWriter(tx) => tx.defer(sql, &convert(params)?).await,
            _ => _ = self.execute(sql, params).await?,
        }
        Ok(())
    }

    /// Counts up from 1, for later statements to read in `counters`. A number that has been committed is never given again.
    pub async fn advance(&self, counter: &'static str) -> Result<()> {
        let sql = "INSERT INTO counters (name, value) VALUES (?1, 1)
                   ON CONFLICT (name) DO UPDATE SET value = counters.value + 1";
        self.defer(sql, params![counter]).await
    }

    /// Commits so that the write survives a killed process.
    pub async fn commit(self) -> Result<()> {
        self.finish(false).await
    }

    /// Commits so that the write survives a power cut too.
    pub async fn commit_synced(self) -> Result<()> {
        self.finish(true).await
    }

    async fn finish(mut self, synced: bool) -> Result<()> {
        self.rings.sort_unstable();
        self.rings.dedup();
        match self.db.0 {
            Connection::SqliteWriter(tx) => tx.commit(&self.rings, synced).await,
            Connection::PostgresWriter(tx) => Box::pin(tx.commit(&self.rings)).await,
            Connection::SqliteReader(_) | Connection::PostgresReader(_) => unreachable!("`begin` gives a writer"),
        }
    }
}

impl Store {
    pub(crate) async fn begin(&self) -> Result<Tx> {
        let (connection, now) = match &self.0.backend {
            Backend::Sqlite(sqlite) => (Connection::SqliteWriter(sqlite.begin().await?), fabric_api::now()),
            Backend::Postgres(postgres) => {
                (Connection::PostgresWriter(postgres::Transaction::begin(postgres).await?), postgres.now())
            }
        };
        Ok(Tx { db: Db(connection), now, rings: Vec::new() })
    }

    /// Reads without the write lock. Two statements may see different commits.
    pub(crate) async fn read(&self) -> Result<Db> {
        Ok(Db(match &self.0.backend {
            Backend::Sqlite(sqlite) => Connection::SqliteReader(sqlite.clone()),
            Backend::Postgres(postgres) => Connection::PostgresReader(postgres.clone()),
        }))
    }
}

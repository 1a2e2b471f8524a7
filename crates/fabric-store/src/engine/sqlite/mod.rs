//! The store of one machine: a SQLite file in WAL mode.
//!
//! Statements take microseconds, so they run on the caller's thread, over one connection. Whatever takes longer,
//! which is another process's lock and a sync to disk, is awaited.

mod hosts;
mod rings;
#[cfg(test)]
mod tests;
mod waiting;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use fabric_api::{Error, Result, bail, error};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::AbortHandle;

use super::value::{Answer, Cell, Param};
use super::{Channels, Key, Row};
use crate::schema;
use hosts::Hosts;
use waiting::Turn;

pub const FILE: &str = "store.db";

/// The next process to open the store reads the whole log, so a host that closes leaves no more than this.
const LOG_LEFT_AT_CLOSE: u64 = 512 * 1024;

/// A checkpoint blocks until the log is on disk, so the log is synced ahead of it, this many commits apart.
const COMMITS_PER_SYNC: u64 = 512;

pub struct Sqlite {
    pub hosts: Hosts,
    directory: PathBuf,
    connection: parking_lot::Mutex<Connection>,
    /// Held by an open transaction, so that no reader sees its uncommitted rows.
    in_use: Arc<Mutex<()>>,
    /// This host's writers queue here. It holds when they first found the store locked, while it stays so.
    writers: Mutex<Option<Instant>>,
    /// Locked by the host that is next to write.
    turnstile: File,
    commits: AtomicU64,
    syncs_asked: AtomicU64,
    syncs_done: Mutex<u64>,
    channels: Arc<Channels>,
    receiver: OnceLock<AbortHandle>,
    closed: AtomicBool,
}

impl Sqlite {
    pub async fn open(directory: &Path, host: Key, channels: Arc<Channels>) -> Result<Arc<Self>> {
        let directory = std::path::absolute(directory)?;
        let hosts = directory.join("hosts");
        DirBuilder::new().recursive(true).mode(0o700).create(&hosts)?;
        // SQLite would let everyone read it, and gives its other files the same mode.
        _ = File::options().write(true).create_new(true).mode(0o600).open(directory.join(FILE));
        let connection = Connection::open(directory.join(FILE)).map_err(failed)?;
        connection.busy_timeout(std::time::Duration::ZERO).map_err(failed)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map_err(failed)?;
        // Otherwise a statement whose LIMIT is a parameter is compiled again on every call.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failed)?;
        connection.set_prepared_statement_cache_capacity(512);
        let sqlite = Arc::new(Self {
            hosts: Hosts::join(hosts, host).await?,
            turnstile: File::open(&directory)?,
            directory,
            connection: connection.into(),
            in_use: Arc::default(),
            writers: Mutex::default(),
            commits: AtomicU64::default(),
            syncs_asked: AtomicU64::default(),
            syncs_done: Mutex::default(),
            channels,
            receiver: OnceLock::new(),
            closed: AtomicBool::default(),
        });
        // A commit logs whole pages, so they are small. A checkpoint waits for the disk however little it copies,
        // so the log first grows to about its limit.
        let pragmas = "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                       PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -1024;
                       PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 8000";
        sqlite.when_unlocked(|connection| connection.execute_batch(pragmas)).await?;
        sqlite.migrate().await?;
        Ok(sqlite)
    }

    async fn migrate(self: &Arc<Self>) -> Result<()> {
        const VERSION: &str = "PRAGMA user_version";
        if self.read(VERSION, &[]).await?.rows[0].get::<i64>(0)? == schema::VERSION {
            return Ok(());
        }
        let tx = self.begin().await?;
        if let Some(script) = schema::upgrade_from(tx.run(VERSION, &[])?.rows[0].get(0)?)? {
            // Only a key that is spelled INTEGER becomes the row id, which saves an index.
            let script = script.replace("BIGINT", "INTEGER");
            let script = format!("{script}; {}; {VERSION} = {}", rings::TABLE, schema::VERSION);
            self.connection.lock().execute_batch(&script).map_err(failed)?;
        }
        tx.commit(&[], false).await
    }

    pub async fn close(&self) {
        let _no_transaction = self.in_use.lock().await;
        self.closed.store(true, Ordering::Relaxed);
        self.stop_receiving();
        self.hosts.leave();
        if self.log().metadata().is_ok_and(|log| log.len() > LOG_LEFT_AT_CLOSE) {
            // If another host is in the way, the job falls to it.
            let _ = self.connection.lock().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
    }

    pub async fn read(&self, sql: &str, params: &[Param<'_>]) -> Result<Answer> {
        self.when_unlocked(|connection| run(connection, sql, params)).await
    }

    /// A reader meets a lock only while another process creates the store or recovers its log.
    async fn when_unlocked<T>(&self, attempt: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut locked_since = None;
        loop {
            let in_use = self.in_use.lock().await;
            if let Some(done) = unless_locked(attempt(&self.connection.lock()))? {
                return Ok(done);
            }
            drop(in_use);
            waiting::pause(*locked_since.get_or_insert_with(Instant::now), &self.directory).await?;
        }
    }

    pub async fn begin(self: &Arc<Self>) -> Result<Transaction> {
        let asked = Instant::now();
        let mut locked_since = self.writers.lock().await;
        let first_in_line = Instant::now();
        let mut turn = Turn::at(&self.turnstile);
        loop {
            let in_use = self.in_use.clone().lock_owned().await;
            if self.closed.load(Ordering::Relaxed) {
                bail!(Stale, "this host has closed its store, so nothing was written");
            }
            let waiting_since = locked_since.unwrap_or(first_in_line).max(asked);
            if turn.has_come(waiting_since)
                && unless_locked(run(&self.connection.lock(), "BEGIN IMMEDIATE", &[]))?.is_some()
            {
                *locked_since = None;
                return Ok(Transaction { sqlite: self.clone(), _in_use: in_use });
            }
            drop(in_use);
            locked_since.get_or_insert(first_in_line);
            waiting::pause(waiting_since, &self.directory).await?;
        }
    }

    /// Syncs the log to disk. Callers that arrive during one sync share the next.
    async fn sync(&self) -> Result<()> {
        let ticket = self.syncs_asked.fetch_add(1, Ordering::SeqCst) + 1;
        let mut done = self.syncs_done.lock().await;
        if *done < ticket {
            let (covered, log) = (self.syncs_asked.load(Ordering::SeqCst), self.log());
            let synced = tokio::task::spawn_blocking(move || sync_file(&log)).await;
            let synced = synced.unwrap_or_else(|error| Err(error.into()));
            synced.map_err(|error| error!(Uncertain, "the store took the write but could not sync it: {error}"))?;
            *done = covered;
        }
        Ok(())
    }

    fn log(&self) -> PathBuf {
        self.directory.join("store.db-wal")
    }

    fn stop_receiving(&self) {
        if let Some(receiver) = self.receiver.get() {
            receiver.abort();
        }
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        self.stop_receiving();
    }
}

pub struct Transaction {
    sqlite: Arc<Sqlite>,
    _in_use: OwnedMutexGuard<()>,
}

impl Transaction {
    pub fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<Answer> {
        let connection = self.sqlite.connection.lock();
        if connection.is_autocommit() {
            bail!(Failed, "the store rolled this transaction back after an error, so nothing was written");
        }
        run(&connection, sql, params).map_err(failed)
    }

    pub async fn commit(self, rings: &[Key], synced: bool) -> Result<()> {
        rings.iter().try_for_each(|channel| self.ring_others(*channel))?;
        self.run("COMMIT", &[])?;
        let sqlite = self.sqlite.clone();
        drop(self);
        rings.iter().for_each(|channel| sqlite.channels.wake(*channel));
        if synced {
            return sqlite.sync().await;
        }
        if (sqlite.commits.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(COMMITS_PER_SYNC) {
            let log = sqlite.log();
            tokio::task::spawn_blocking(move || sync_file(&log));
        }
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let connection = self.sqlite.connection.lock();
        if !connection.is_autocommit() {
            let _ = run(&connection, "ROLLBACK", &[]);
        }
    }
}

/// SQLite holds no lock on the log itself, so closing this descriptor releases none.
fn sync_file(log: &Path) -> std::io::Result<()> {
    File::open(log)?.sync_data()
}

fn run(connection: &Connection, sql: &str, params: &[Param<'_>]) -> rusqlite::Result<Answer> {
    let mut statement = connection.prepare_cached(sql)?;
    let columns = statement.column_count();
    let mut found = statement.query(rusqlite::params_from_iter(params))?;
    let mut rows = Vec::new();
    while let Some(row) = found.next()? {
        rows.push(Row((0..columns).map(|index| cell(row.get_ref(index)?)).collect::<Result<_, _>>()?));
    }
    Ok(Answer { rows, changed: connection.changes() })
}

fn cell(value: ValueRef<'_>) -> rusqlite::Result<Cell> {
    Ok(match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(value) => Cell::Integer(value),
        ValueRef::Real(value) => Cell::Real(value),
        text => Cell::Text(text.as_str()?.to_owned()),
    })
}

impl rusqlite::ToSql for Param<'_> {
    fn to_sql(&self, slot: rusqlite::types::Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Integer(value) => value.to_sql(slot),
            Self::Real(value) => value.to_sql(slot),
            Self::Text(value) => value.to_sql(slot),
        }
    }
}

fn unless_locked<T>(result: rusqlite::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(None),
        result => result.map(Some).map_err(failed),
    }
}

fn failed(error: rusqlite::Error) -> Error {
    let fix = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => "; move its directory away to start a new one",
        Some(ErrorCode::DiskFull) => "; free some space and try again",
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => "; set mesh.root to a directory that you can write to",
        _ => "",
    };
    error!(Failed, "the store failed: {error}{fix}")
}

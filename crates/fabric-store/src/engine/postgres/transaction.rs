//! Write transactions, which one lock for each namespace makes serial.
//!
//! - A transaction takes one round trip for each answer that it waits for, and one to commit. Its opening and its
//!   deferred statements travel with the next of those.
//! - One that loses its connection runs again on a new one, and goes on if every answer is the same as before.
//! - A host's row numbers its commits, which tells whether one went through though its reply was lost.
//! - A transaction holds that row, so a host is never declared dead in the middle of one.

use std::sync::Arc;
use std::time::Instant;

use fabric_api::{Error, ErrorKind, Result, bail, error};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_postgres::Client;

use super::fault::{Fault, fenced};
use super::statement::Statement;
use super::{NOW, Postgres, numbers};
use crate::engine::Key;
use crate::engine::value::{Answer, Param};

/// A transaction that sends more than this is not kept for a second run.
const REPEATABLE_BYTES: usize = 64 << 20;

/// The connection for writes. This host's transactions queue for it.
#[derive(Default)]
pub struct Writer {
    client: Option<Client>,
    commits: i64,
    /// Those that queued before this get the same error, and need not each wait as long again.
    timed_out: Option<(Instant, Error)>,
}

pub struct Transaction(Mutex<Progress>);

struct Progress {
    postgres: Arc<Postgres>,
    writer: OwnedMutexGuard<Writer>,
    number: i64,
    /// Each with its answer, unless it was deferred.
    done: Vec<(Statement, Option<Answer>)>,
    deferred: Vec<Statement>,
    bytes: usize,
    open: bool,
    /// A statement failed, or its caller stopped waiting for it.
    broken: bool,
    may_have_committed: bool,
}

enum Step<'a> {
    Statement(&'a Statement),
    Commit(&'a str),
}

impl Transaction {
    pub async fn begin(postgres: &Arc<Postgres>) -> Result<Self> {
        let asked = Instant::now();
        let mut writer = postgres.writer.clone().lock_owned().await;
        if let Some((_, error)) = writer.timed_out.as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        writer.commits += 1;
        Ok(Self(Mutex::new(Progress {
            postgres: postgres.clone(),
            number: writer.commits,
            writer,
            done: Vec::new(),
            deferred: Vec::new(),
            bytes: 0,
            open: false,
            broken: false,
            may_have_committed: false,
        })))
    }

    pub async fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<Answer> {
        let mut progress = self.0.lock().await;
        let statement = Statement::new(sql, params);
        let answer = progress.take(Step::Statement(&statement)).await?;
        let deferred = std::mem::take(&mut progress.deferred).into_iter().map(|statement| (statement, None));
        for done in deferred.chain([(statement, Some(answer.clone()))]) {
            progress.bytes += done.0.size();
            if progress.bytes <= REPEATABLE_BYTES {
                progress.done.push(done);
            }
        }
        Ok(answer)
    }

    pub async fn defer(&self, sql: &str, params: &[Param<'_>]) {
        self.0.lock().await.deferred.push(Statement::new(sql, params));
    }

    /// This host's own watchers are rung by the server, like any other's.
    pub async fn commit(self, rings: &[Key]) -> Result<()> {
        let mut progress = self.0.into_inner();
        let (session, number) = (&progress.postgres.session, progress.number);
        let rings: String = rings.iter().map(|channel| format!("NOTIFY {};", session.channel(*channel))).collect();
        // Sent before the opening has answered. The division stops a host without a row, and a copy that comes late.
        let sql = format!(
            "WITH own AS (UPDATE hosts SET last_commit = {number} WHERE key = {} AND last_commit < {number}
                          RETURNING key)
             SELECT 1 / count(*) FROM own; {rings} COMMIT",
            session.me.0
        );
        match progress.take(Step::Commit(&sql)).await {
            Err(error) if progress.may_have_committed => bail!(Uncertain, "a write may or may not be stored: {error}"),
            committed => committed.map(drop),
        }
    }
}

impl Progress {
    async fn take(&mut self, step: Step<'_>) -> Result<Answer> {
        if std::mem::replace(&mut self.broken, true) {
            bail!(Failed, "the store rolled this transaction back after an error, so nothing was written");
        }
        let mut away_since = None;
        loop {
            let fault = match self.attempt(&step).await {
                Ok(answer) => {
                    self.broken = false;
                    return Ok(answer);
                }
                Err(fault) => fault,
            };
            if let Fault::Disconnected(_) = fault {
                (self.writer.client, self.open) = (None, false);
            }
            if let Err(error) = fault.outlast(&mut away_since).await {
                if error.kind == ErrorKind::Timeout {
                    self.writer.timed_out = Some((Instant::now(), error.clone()));
                }
                return Err(error);
            }
        }
    }

    async fn attempt(&mut self, step: &Step<'_>) -> Result<Answer, Fault> {
        let session = &self.postgres.session;
        if !self.open {
            // Only a host that has its place back may write.
            session.client()?;
        }
        let client = match self.writer.client.take() {
            Some(client) => client,
            None => session.server.connect(|_| ()).await.map_err(Fault::Disconnected)?.0,
        };
        let client = &*self.writer.client.insert(client);
        let mut requests = Vec::new();
        let was_open = std::mem::replace(&mut self.open, true);
        if !was_open && self.bytes == 0 && !self.may_have_committed {
            requests.push(open(&self.postgres, client).map(|opened| opened.map(|_| Answer::default())).boxed());
        } else if !was_open {
            if open(&self.postgres, client).await? == self.number {
                return Ok(Answer::default());
            }
            self.may_have_committed = false;
            let overtaken = || error!(Failed, "the connection to the store broke, so nothing was written; try again");
            if self.bytes > REPEATABLE_BYTES {
                return Err(overtaken().into());
            }
            for (statement, before) in &self.done {
                let answer = statement.run(client).await?;
                if before.as_ref().is_some_and(|before| *before != answer) {
                    return Err(overtaken().into());
                }
            }
        }
        requests.extend(self.deferred.iter().map(|statement| statement.run(client).boxed()));
        match step {
            Step::Statement(statement) => {
                requests.push(statement.run(client).boxed());
                together(requests).await
            }
            Step::Commit(sql) => {
                let sent = !client.is_closed();
                requests.push(async { Ok(client.batch_execute(sql).await.map(|()| Answer::default())?) }.boxed());
                let committed = together(requests).await;
                self.may_have_committed = sent && matches!(committed, Err(Fault::Disconnected(_)));
                self.open = committed.is_err();
                committed
            }
        }
    }
}

/// Sends requests in order without waiting in between, and gives the first error or else the last answer.
async fn together(mut requests: Vec<BoxFuture<'_, Result<Answer, Fault>>>) -> Result<Answer, Fault> {
    // Each sends itself when it is first polled.
    let early: Vec<_> = requests.iter_mut().map(FutureExt::now_or_never).collect();
    let mut last = Answer::default();
    for (request, early) in requests.into_iter().zip(early) {
        last = match early {
            Some(answer) => answer?,
            None => request.await?,
        };
    }
    Ok(last)
}

/// Takes the write lock, and gives the number of this host's last commit.
async fn open(postgres: &Postgres, client: &Client) -> Result<i64, Fault> {
    let session = &postgres.session;
    let sql = format!(
        "BEGIN; SELECT pg_advisory_xact_lock({}); SELECT last_commit, {NOW} FROM hosts WHERE key = {} FOR KEY SHARE",
        session.namespace.0, session.me.0
    );
    let [last_commit, now] = numbers(client, &sql).await?.ok_or_else(fenced)?;
    session.set_clock(now);
    Ok(last_commit)
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let (true, Some(client)) = (self.open, &self.writer.client) {
            // One poll sends it, ahead of whatever the next transaction sends.
            client.batch_execute("ROLLBACK").now_or_never();
        }
    }
}

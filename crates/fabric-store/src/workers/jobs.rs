//! Runs for workers.
//!
//! - While a job waits, its requester owns the run. A claim makes the worker the owner, and only the owner's writes count.
//! - A job whose worker died waits again, once.

use fabric_api::text::word;
use fabric_api::{Participant, Result, RunStatus, Waiting};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::participants::{by_id, enlist};
use crate::runs::stored_run;
use crate::{Json, Store, StoredRun, Tx, Watch, params};

const MAX_ATTEMPTS: i64 = 2;

const ADD_ORDER: &str = "UPDATE jobs SET orders = orders || ?3 || ?4
    WHERE id = ?1 AND COALESCE(worker, requester) = ?2 AND content IS NOT NULL";

pub struct NewJob {
    pub queue: String,
    pub content: String,
}

/// A job that this host has just claimed. Its run is already this host's.
pub struct Claim {
    pub run: StoredRun,
    pub requester: String,
    pub is_repeat: bool,
    content: String,
    orders: String,
}

impl Claim {
    pub fn content<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.content)?)
    }

    pub fn orders<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.orders.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }
}

fn channel(queue: &str) -> String {
    format!("jobs:{queue}")
}

pub(crate) async fn add(tx: &mut Tx, run: &Participant, job: &NewJob) -> Result<()> {
    tx.advance("jobs").await?;
    tx.defer("DELETE FROM jobs WHERE id = ?1", params![&run.id]).await?;
    let sql = "INSERT INTO jobs (id, queue, sequence, requester, content)
        VALUES (?1, ?2, (SELECT value FROM counters WHERE name = 'jobs'), ?3, ?4)";
    tx.ring(channel(&job.queue));
    tx.defer(sql, params![&run.id, &job.queue, &run.owner_host_id, &job.content]).await
}

/// Has the requester look at the run again.
pub(crate) async fn revise(tx: &Tx, id: &str) -> Result<()> {
    tx.advance("jobs").await?;
    tx.defer("UPDATE jobs SET revision = (SELECT value FROM counters WHERE name = 'jobs') WHERE id = ?1", params![id])
        .await
}

pub(crate) async fn finish(tx: &Tx, id: &str) -> Result<()> {
    tx.defer("UPDATE jobs SET content = NULL, orders = '' WHERE id = ?1", params![id]).await
}

impl Store {
    /// Rings when a job starts to wait in the queue.
    pub async fn watch_jobs(&self, queue: &str) -> Result<Watch> {
        self.watch(&channel(queue)).await
    }

    /// Needs no lock, so idle workers that are rung together hold up no one.
    pub async fn has_jobs(&self, queue: &str) -> Result<bool> {
        let sql = "SELECT id FROM jobs WHERE queue = ?1 AND worker IS NULL AND content IS NOT NULL
            ORDER BY sequence LIMIT 1";
        Ok(self.read().await?.first(sql, params![queue]).await?.is_some())
    }

    /// Takes the oldest jobs of a queue. `worker` is how people know this host.
    pub async fn claim_jobs(&self, queue: &str, limit: usize, worker: &str) -> Result<Vec<Claim>> {
        let sql = "SELECT runs.record, participants.record, worktree, requester, attempts, content, orders
            FROM (SELECT * FROM jobs WHERE queue = ?1 AND worker IS NULL AND content IS NOT NULL
                ORDER BY sequence LIMIT ?2) AS oldest
            JOIN runs USING (id) JOIN participants USING (id) ORDER BY sequence";
        let (mut tx, mut claims) = (self.begin().await?, Vec::new());
        for row in tx.query(sql, params![queue, limit]).await? {
            let mut run = stored_run(&row)?;
            let summary = &mut run.summary;
            (summary.owner_host_id, summary.worker, summary.waiting) =
                (self.host_id().into(), Some(worker.into()), None);
            let sql = "UPDATE jobs SET worker = ?2, attempts = attempts + 1 WHERE id = ?1";
            tx.defer(sql, params![&summary.id, self.host_id()]).await?;
            enlist(&mut tx, summary).await?;
            revise(&tx, &summary.id).await?;
            let (requester, is_repeat, content, orders) = (row.get(3)?, row.get(4)?, row.get(5)?, row.get(6)?);
            claims.push(Claim { run, requester, is_repeat, content, orders });
        }
        tx.commit().await?;
        Ok(claims)
    }

    /// Has a dead worker's job wait again. Gives `false` if that was its last attempt, or it is no longer that worker's.
    pub async fn requeue_job(&self, id: &str, dead_worker: &str) -> Result<bool> {
        let sql =
            "UPDATE jobs SET worker = NULL WHERE id = ?1 AND worker = ?2 AND content IS NOT NULL AND attempts < ?3
            RETURNING requester, queue";
        let mut tx = self.begin().await?;
        let job = tx.first(sql, params![id, dead_worker, MAX_ATTEMPTS]).await?;
        let Some((job, left)) = job.zip(by_id(&tx, id).await?) else { return Ok(false) };
        let waiting = Participant {
            owner_host_id: job.get(0)?,
            status: word(&RunStatus::Queued),
            waiting: Some(Waiting::Worker),
            worker: None,
            current_tool: None,
            turns: Some(0),
            tool_calls: Some(0),
            ..left
        };
        enlist(&mut tx, &waiting).await?;
        revise(&tx, id).await?;
        tx.ring(channel(&job.get::<String>(1)?));
        tx.commit().await.map(|()| true)
    }

    /// Makes sure that no worker takes a job. Gives `false` if one has it.
    pub async fn withdraw_job(&self, id: &str) -> Result<bool> {
        let tx = self.begin().await?;
        let withdrawn =
            tx.execute("UPDATE jobs SET content = NULL WHERE id = ?1 AND worker IS NULL", params![id]).await?;
        tx.commit().await.map(|()| withdrawn > 0)
    }

    /// Keeps an order for whichever worker takes the job. Gives `false` unless this host owns the run.
    pub async fn add_order(&self, id: &str, order: &(impl Serialize + Sync)) -> Result<bool> {
        let tx = self.begin().await?;
        let added = tx.execute(ADD_ORDER, params![id, self.host_id(), Json(order), "\n"]).await?;
        tx.commit().await.map(|()| added > 0)
    }

    /// As [`Self::add_order`], in one round trip, for a worker that has obeyed the order already.
    pub async fn note_order(&self, id: &str, order: &(impl Serialize + Sync)) -> Result<()> {
        let tx = self.begin().await?;
        tx.defer(ADD_ORDER, params![id, self.host_id(), Json(order), "\n"]).await?;
        tx.commit().await
    }

    /// The runs that this host requested and that have changed since the revision `after`, each with its own.
    pub async fn job_news(&self, after: i64) -> Result<Vec<(i64, StoredRun)>> {
        let sql = "SELECT runs.record, participants.record, worktree, revision
            FROM (SELECT id, revision FROM jobs WHERE requester = ?1 AND revision > ?2) AS changed
            JOIN runs USING (id) JOIN participants USING (id) ORDER BY revision";
        let rows = self.read().await?.query(sql, params![self.host_id(), after]).await?;
        rows.iter().map(|row| Ok((row.get(3)?, stored_run(row)?))).collect()
    }
}

//! Runs. The full record is written at the start and at the end; progress in between goes to the directory.

use std::collections::BTreeMap;

use fabric_api::actions::lifecycle::Lifecycle;
use fabric_api::{Activity, Millis, Notice, Participant, Result, RunRecord, Usage, bail};
use serde_json::Value;

use crate::ledgers::{self, Charge, Ledger, ledger_channel};
use crate::workers::jobs::{self, NewJob};
use crate::workers::logs;
use crate::{Db, Json, Occurrence, Store, Tx, inbox, params, participants, subscriptions};

/// Rings when the run ends.
pub fn run_channel(id: &str) -> String {
    format!("run:{id}")
}

/// The id of the notice that tells Main of a run's end. A run that a resume starts again has another.
pub fn run_notice_id(run: &Participant) -> String {
    format!("ended:{}:{}", run.id, run.started_at)
}

async fn withdraw_notice(tx: &Tx, run_id: &str) -> Result<u64> {
    let sql = "DELETE FROM inbox WHERE id > ?1 AND id < ?2";
    tx.execute(sql, params![format!("ended:{run_id}:"), format!("ended:{run_id};")]).await
}

pub struct NewRun<'a> {
    pub record: &'a RunRecord,
    pub summary: &'a Participant,
    pub worktree: Option<Value>,
    pub announce: bool,
    /// Whether it replaces an earlier run of the same id, as a resume does. That one has been counted already.
    pub again: bool,
    /// The ledgers that count agents, each with the most that it may count.
    pub quotas: &'a [(String, u64)],
    /// Set if a worker is to take it.
    pub job: Option<NewJob>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredRun {
    pub record: RunRecord,
    pub summary: Participant,
    pub worktree: Option<Value>,
}

/// What has changed in a host since it last saved.
#[derive(Default)]
pub struct Progress {
    pub participants: Vec<Participant>,
    pub programs: Vec<Activity>,
    pub charges: Vec<Charge>,
    pub ledgers: BTreeMap<String, Usage>,
    /// Wakes the directory's watchers, though no entry may have changed.
    pub ring: bool,
    /// Each with the name of its log.
    pub log_lines: Vec<(String, String)>,
    /// As for [`Store::end_run`].
    pub endings: Vec<(StoredRun, Option<Notice>)>,
    pub occurrences: Vec<Occurrence>,
}

impl Progress {
    pub fn is_empty(&self) -> bool {
        !self.ring
            && self.participants.is_empty()
            && self.programs.is_empty()
            && self.log_lines.is_empty()
            && self.endings.is_empty()
            && self.charges.is_empty()
            && self.occurrences.is_empty()
    }
}

/// Reads the columns `runs.record, participants.record, worktree`.
pub(crate) fn stored_run(row: &crate::Row) -> Result<StoredRun> {
    let worktree = row.get::<Option<Json<Value>>>(2)?.map(|json| json.0);
    Ok(StoredRun { record: row.get::<Json<_>>(0)?.0, summary: row.get::<Json<_>>(1)?.0, worktree })
}

async fn by_id(db: &Db, id: &str) -> Result<Option<StoredRun>> {
    let sql = "SELECT runs.record, participants.record, worktree FROM runs JOIN participants USING (id) WHERE id = ?1";
    db.first(sql, params![id]).await?.as_ref().map(stored_run).transpose()
}

/// Invariant: the run is counted in every quota or in none, so racing hosts cannot exceed one.
async fn create(tx: &mut Tx, run: NewRun<'_>) -> Result<()> {
    for (ledger, limit) in run.quotas.iter().filter(|_| !run.again) {
        ledgers::add(tx, ledger, Ledger { agents: 1, ..Ledger::default() }).await?;
        if ledgers::read(tx, ledger).await?.agents > *limit {
            bail!(Budget, "the agent budget of {limit} is spent, so this agent did not start; raise agentBudget");
        }
    }
    if run.again {
        withdraw_notice(tx, &run.summary.id).await?;
    }
    let sql = "INSERT INTO runs (id, record, worktree, announce) VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (id) DO UPDATE SET record = ?2, worktree = ?3, announce = ?4";
    let worktree = run.worktree.map(|worktree| worktree.to_string());
    tx.defer(sql, params![&run.summary.id, Json(run.record), worktree, run.announce]).await?;
    participants::enlist(tx, run.summary).await?;
    if let Some(job) = &run.job {
        jobs::add(tx, run.summary, job).await?;
    }
    Ok(())
}

/// Invariant: the first outcome wins, and commits together with its event and, unless somebody has waited for it,
/// its notice.
async fn end(tx: &mut Tx, run: &StoredRun, notice: Option<&Notice>) -> Result<bool> {
    let Participant { id, root_id, owner_host_id, .. } = &run.summary;
    let sql = "SELECT announce, EXISTS (SELECT 1 FROM subscriptions WHERE source = ?1 OR target = ?1)
        FROM participants JOIN runs USING (id) WHERE id = ?1 AND host_id = ?2 AND ended_at IS NULL";
    let Some(live) = tx.first(sql, params![id, owner_host_id]).await? else { return Ok(false) };
    let (announce, has_subscriptions): (bool, bool) = (live.get(0)?, live.get(1)?);
    participants::save(tx, &run.summary).await?;
    let sql = "UPDATE runs SET record = ?2, worktree = ?3 WHERE id = ?1";
    tx.defer(sql, params![id, Json(&run.record), run.worktree.as_ref().map(Value::to_string)]).await?;
    if let Some(notice) = notice.filter(|_| announce) {
        inbox::post(tx, root_id, &notice.id, notice).await?;
    }
    let status = run.record.handle.status;
    if let Some(event) = Lifecycle::of_outcome(status).filter(|_| has_subscriptions) {
        let (at, run) = (run.record.updated_at, Some((id.clone(), status)));
        subscriptions::announce(tx, &Occurrence { source: id.clone(), event, at, run, data: None }).await?;
        subscriptions::forget(tx, id).await?;
    }
    if run.summary.on.is_some() {
        jobs::finish(tx, id).await?;
    }
    if run.record.agents.is_some() {
        tx.defer("DELETE FROM detached WHERE id = ?1", params![id]).await?;
    }
    tx.ring(run_channel(id));
    tx.ring(ledger_channel(root_id));
    Ok(true)
}

impl Store {
    pub async fn create_run(&self, run: NewRun<'_>) -> Result<()> {
        self.create_runs(vec![run]).await
    }

    /// Stores all of them or none.
    pub async fn create_runs(&self, runs: Vec<NewRun<'_>>) -> Result<()> {
        let mut tx = self.begin().await?;
        for run in runs {
            create(&mut tx, run).await?;
        }
        tx.commit().await
    }

    pub async fn save_progress(&self, progress: &Progress) -> Result<()> {
        let mut tx = self.begin().await?;
        if progress.ring {
            tx.ring(participants::DIRECTORY);
        }
        for participant in &progress.participants {
            participants::save(&mut tx, participant).await?;
        }
        for activity in &progress.programs {
            let sql = "INSERT INTO programs (id, host_id, started_at, activity) VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (id) DO UPDATE SET host_id = ?2, started_at = ?3, activity = ?4";
            tx.defer(sql, params![&activity.id, self.host_id(), activity.started_at, Json(activity)]).await?;
            tx.ring(participants::DIRECTORY);
        }
        for occurrence in &progress.occurrences {
            subscriptions::announce(&mut tx, occurrence).await?;
        }
        for (log, line) in &progress.log_lines {
            logs::append(&tx, log, line).await?;
            tx.ring(participants::DIRECTORY);
        }
        for charge in &progress.charges {
            ledgers::itemize(&mut tx, charge).await?;
        }
        for (id, usage) in &progress.ledgers {
            ledgers::add(&mut tx, id, Ledger { usage: *usage, agents: 0 }).await?;
        }
        for (run, notice) in &progress.endings {
            end(&mut tx, run, notice.as_ref()).await?;
        }
        if progress.endings.is_empty() { tx.commit().await } else { tx.commit_synced().await }
    }

    /// Replaces the record of a run that is live in this host.
    pub async fn revise_run(&self, record: &RunRecord) -> Result<()> {
        let tx = self.begin().await?;
        let sql = "UPDATE runs SET record = ?2 WHERE id = ?1
            AND EXISTS (SELECT 1 FROM participants WHERE id = ?1 AND host_id = ?3 AND ended_at IS NULL)";
        tx.execute(sql, params![&record.handle.id, Json(record), self.host_id()]).await?;
        tx.commit().await
    }

    /// Ends a run, or gives `false` if it has already ended or another host owns it.
    pub async fn end_run(&self, run: &StoredRun, notice: Option<&Notice>) -> Result<bool> {
        let mut tx = self.begin().await?;
        let ended = end(&mut tx, run, notice).await?;
        tx.commit_synced().await.map(|()| ended)
    }

    /// Makes sure that Main is not told of a run's end, whether or not it has ended.
    pub async fn silence_run(&self, id: &str) -> Result<()> {
        let tx = self.begin().await?;
        tx.execute("UPDATE runs SET announce = 0 WHERE id = ?1", params![id]).await?;
        withdraw_notice(&tx, id).await?;
        tx.commit().await
    }

    /// Undoes [`Self::silence_run`]. If the run has ended meanwhile, its notice is posted now.
    pub async fn unsilence_run(&self, id: &str, notice: impl FnOnce(&StoredRun) -> Notice) -> Result<()> {
        let mut tx = self.begin().await?;
        tx.execute("UPDATE runs SET announce = 1 WHERE id = ?1", params![id]).await?;
        if let Some(run) = by_id(&tx, id).await?.filter(|run| run.summary.finished_at.is_some()) {
            let notice = notice(&run);
            inbox::post(&mut tx, &run.summary.root_id, &notice.id, &notice).await?;
        }
        tx.commit().await
    }

    pub async fn run(&self, id: &str) -> Result<Option<StoredRun>> {
        by_id(&self.read().await?, id).await
    }

    /// Some runs that ended before `before` and that no journal needs, each with its worktree.
    pub async fn expired_runs(&self, before: Millis, after_id: &str) -> Result<Vec<(String, Option<String>)>> {
        let sql = "SELECT id, worktree FROM participants JOIN runs USING (id)
            WHERE ended_at < ?1 AND id || '' > ?2
            AND NOT EXISTS (SELECT 1 FROM journals WHERE journals.id = participants.program_id) ORDER BY id || '' LIMIT 500";
        let rows = self.read().await?.query(sql, params![before, after_id]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }

    /// Forgets runs, and the programs that started before `before`. What they cost stays.
    pub async fn forget_runs(&self, ids: &[String], before: Millis) -> Result<()> {
        let tx = self.begin().await?;
        for id in ids {
            tx.defer("DELETE FROM runs WHERE id = ?1", params![id]).await?;
            tx.defer("DELETE FROM jobs WHERE id = ?1", params![id]).await?;
            tx.defer("DELETE FROM participants WHERE id = ?1", params![id]).await?;
            crate::actors::waits::forget_those_of(&tx, id).await?;
        }
        let ledgers = "DELETE FROM ledgers WHERE id IN (SELECT id FROM programs WHERE started_at < ?1)";
        tx.execute(ledgers, params![before]).await?;
        tx.execute("DELETE FROM programs WHERE started_at < ?1", params![before]).await?;
        tx.commit().await
    }
}

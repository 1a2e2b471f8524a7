//! A commit costs more than its rows, so the runs of a fan-out are stored together.

use std::collections::LinkedList;
use std::sync::Arc;

use fabric_api::{Result, RunStatus, error};
use fabric_store::{NewJob, NewRun, Store, StoredRun};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::ending::close;
use super::handle::summarize;
use crate::Host;

/// Keeps the write lock from being held for long.
const BATCH: usize = 50;

#[derive(Default)]
pub(super) struct Starts {
    /// A vector would keep the room of the largest fan-out.
    waiting: Mutex<LinkedList<Start>>,
    turn: tokio::sync::Mutex<()>,
}

struct Start {
    run: StoredRun,
    announce: bool,
    again: bool,
    job: Option<NewJob>,
    stored: oneshot::Sender<Result<()>>,
}

pub(super) async fn create(host: &Arc<Host>, new: NewRun<'_>) -> Result<()> {
    let store = host.store().await?;
    // A spent quota would refuse the others too.
    if !new.quotas.is_empty() {
        return store.create_run(new).await;
    }
    let NewRun { record, summary, worktree, announce, again, job, .. } = new;
    let run = StoredRun { record: record.clone(), summary: summary.clone(), worktree };
    let (stored, answer) = oneshot::channel();
    {
        let mut waiting = host.runs.starts.waiting.lock();
        // One task for each batch.
        if waiting.len().is_multiple_of(BATCH) {
            host.spawn(store_some(host.clone(), store.clone()));
        }
        waiting.push_back(Start { run, announce, again, job, stored });
    }
    answer.await.unwrap_or_else(|_| Err(error!(Cancelled, "the session ended before this agent could start")))
}

async fn store_some(host: Arc<Host>, store: Store) -> Result<()> {
    let starts = &host.runs.starts;
    let _turn = starts.turn.lock().await;
    let mut batch: Vec<Start> = {
        let mut waiting = starts.waiting.lock();
        std::iter::from_fn(|| waiting.pop_front()).take(BATCH).filter(|start| !start.stored.is_closed()).collect()
    };
    if batch.is_empty() {
        return Ok(());
    }
    let mut runs = Vec::new();
    for Start { run, announce, again, job, .. } in &mut batch {
        let (record, summary, worktree) = (&run.record, &run.summary, run.worktree.clone());
        runs.push(NewRun {
            record,
            summary,
            worktree,
            announce: *announce,
            again: *again,
            quotas: &[],
            job: job.take(),
        });
    }
    let result = store.create_runs(runs).await;
    let unwanted = |start: Start| start.stored.send(result.clone()).is_err().then_some(start.run);
    // Their callers went away during the commit, so nothing will drive them.
    for mut run in batch.into_iter().filter_map(unwanted).filter(|_| result.is_ok()) {
        run.record.handle.status = RunStatus::Stopped;
        run.record.error = Some("its program ended before it could start".into());
        close(&mut run.record);
        run.summary = summarize(&run.summary, &run.record);
        host.recorder.ending(run, None);
    }
    Ok(())
}

//! Saves progress in batches, so that a thousand busy agents cost a few transactions a second.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fabric_api::{Notice, Participant, Result};
use fabric_store::{Charge, Occurrence, Progress, Store, StoredRun};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::budgets::Limit;
use crate::runs::Run;
use crate::{Host, Program};

const PAUSE: Duration = Duration::from_millis(50);
/// A killed host loses what is unsaved, so a cost waits only for the end of its run, if that comes at once.
const PAUSE_WITH_COST: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Recorder {
    unsaved: Mutex<Unsaved>,
    dirty: Notify,
    charged: Notify,
    /// Holds the batch that is being saved, or that could not be.
    batch: Arc<tokio::sync::Mutex<Progress>>,
    /// How many have begun.
    batches: AtomicU64,
}

#[derive(Default)]
struct Unsaved {
    participants: HashMap<String, Participant>,
    runs: HashMap<String, Run>,
    programs: HashMap<String, Arc<Program>>,
    occurrences: Vec<Occurrence>,
    charges: Vec<(Charge, Arc<[Limit]>)>,
    ring: bool,
    log_lines: Vec<(String, String)>,
    endings: Vec<(StoredRun, Option<Notice>)>,
}

impl Recorder {
    pub fn participant(&self, who: Participant) {
        self.unsaved.lock().participants.insert(who.id.clone(), who);
        self.dirty.notify_one();
    }

    pub fn run(&self, run: &Run) {
        self.unsaved.lock().runs.insert(run.id().into(), run.clone());
        self.dirty.notify_one();
    }

    /// Has the next save wake the directory's watchers, though no entry changes.
    pub fn ring(&self) {
        self.unsaved.lock().ring = true;
        self.dirty.notify_one();
    }

    pub fn program(&self, program: &Arc<Program>) {
        self.unsaved.lock().programs.insert(program.id.clone(), program.clone());
        self.dirty.notify_one();
    }

    pub fn occurrence(&self, occurrence: Occurrence) {
        self.unsaved.lock().occurrences.push(occurrence);
        self.dirty.notify_one();
    }

    pub fn charge(&self, charge: Charge, limits: Arc<[Limit]>) {
        self.unsaved.lock().charges.push((charge, limits));
        self.charged.notify_one();
        self.dirty.notify_one();
    }

    pub fn log_line(&self, log: String, line: String) {
        self.unsaved.lock().log_lines.push((log, line));
        self.dirty.notify_one();
    }

    /// Runs that end together share a commit.
    pub fn ending(&self, run: StoredRun, notice: Option<Notice>) {
        let mut unsaved = self.unsaved.lock();
        unsaved.runs.remove(&run.summary.id);
        unsaved.endings.push((run, notice));
        self.dirty.notify_one();
    }

    /// Returns once everything recorded so far is in the store.
    pub async fn save(&self, store: &Store) -> Result<()> {
        let batches_before = self.batches.load(Ordering::SeqCst);
        let mut batch = self.batch.clone().lock_owned().await;
        // A batch that began during the wait has saved it. Without this, each in a long queue would commit a few lines.
        if self.batches.load(Ordering::SeqCst) > batches_before && batch.is_empty() {
            return Ok(());
        }
        self.batches.fetch_add(1, Ordering::SeqCst);
        let unsaved = std::mem::take(&mut *self.unsaved.lock());
        batch.ring |= unsaved.ring;
        batch.participants.extend(unsaved.participants.into_values());
        batch.participants.extend(unsaved.runs.values().map(Run::summary).filter(|run| run.finished_at.is_none()));
        for program in unsaved.programs.values() {
            match program.activity_to_save() {
                Some(activity) => batch.programs.push(activity),
                None => self.program(program),
            }
        }
        batch.occurrences.extend(unsaved.occurrences);
        batch.endings.extend(unsaved.endings);
        batch.log_lines.extend(unsaved.log_lines);
        for (charge, limits) in unsaved.charges {
            limits.iter().for_each(|limit| *batch.ledgers.entry(limit.ledger.clone()).or_default() += charge.usage);
            batch.charges.push(charge);
        }
        if batch.is_empty() {
            return Ok(());
        }
        // In a task of its own: a commit that was dropped halfway could land, and the batch would then count twice.
        let store = store.clone();
        let saving = async move { store.save_progress(&batch).await.map(|()| *batch = Progress::default()) };
        tokio::spawn(saving).await.map_err(std::io::Error::from)?
    }
}

pub(crate) async fn keep_saving(host: Arc<Host>) -> Result<()> {
    let store = host.store().await?;
    loop {
        host.recorder.dirty.notified().await;
        if tokio::time::timeout(PAUSE, host.recorder.charged.notified()).await.is_ok() {
            tokio::time::sleep(PAUSE_WITH_COST).await;
        }
        if host.recorder.save(store).await.is_err() {
            host.recorder.dirty.notify_one();
        }
    }
}

//! Runs: one agent on one task, from the request to exactly one outcome.
//!
//! `plan` refuses what cannot work, `driver` owns a live run's state, and everyone else holds a [`Run`].

mod actions;
mod activation;
mod answer;
mod backends;
mod detached;
mod driver;
mod ending;
mod handle;
mod log;
mod pane;
mod pauses;
mod placement;
mod plan;
mod queues;
mod starts;
mod turns;

use std::collections::HashMap;

use fabric_api::{Participant, Result, error};
use parking_lot::Mutex;

pub(crate) use self::actions::{consult, mark_awaited, wait_elsewhere, watch_durable};
pub(crate) use self::activation::{Activation, Slot};
pub(crate) use self::backends::Backends;
pub(crate) use self::detached::{PROGRAM_RUNNER, start_detached};
pub(crate) use self::driver::{Driver, first_record, start};
pub(crate) use self::ending::{blame, catch_up, load, load_stored};
pub(crate) use self::handle::{Command, Run};
pub(crate) use self::log::read_page;
use self::pauses::Pauses;
pub(crate) use self::plan::{Plan, check_caller};
use crate::allocator;

/// The live runs of a host.
#[derive(Default)]
pub(crate) struct Runs {
    live: Mutex<HashMap<String, Run>>,
    pauses: Pauses,
    starts: starts::Starts,
}

impl Runs {
    pub fn get(&self, id: &str) -> Option<Run> {
        self.live.lock().get(id).cloned()
    }

    pub fn live(&self, id: &str) -> Result<Run> {
        self.get(id).ok_or_else(|| error!(Refused, "the agent {id} has ended, or another session owns it"))
    }

    pub fn summaries(&self) -> Vec<Participant> {
        self.live.lock().values().map(Run::summary).collect()
    }

    fn add(&self, run: &Run) {
        let mut live = self.live.lock();
        live.insert(run.id().into(), run.clone());
        allocator::adapt_to(live.len());
    }

    pub fn forget(&self, id: &str) {
        let mut live = self.live.lock();
        live.remove(id);
        allocator::adapt_to(live.len());
    }

    /// Stops the runs whose entry `matches`, and waits until they have ended.
    pub async fn stop_where(&self, reason: &str, matches: impl Fn(&Participant) -> bool) {
        let runs: Vec<Run> = self.live.lock().values().filter(|run| matches(&run.0.entry)).cloned().collect();
        runs.iter().for_each(|run| run.stop(reason));
        for run in runs {
            run.ended().await;
        }
    }
}

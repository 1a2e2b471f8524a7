//! Warm Pi processes, and the choice between waiting for one and starting another.
//!
//! - A start takes a whole core for most of a second, so no more run at once than there are cores.
//! - A launch takes whichever comes first: the process that it started, or one that another run gave back.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabric_api::{ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use super::rpc::Rpc;
use super::setup::Setup;
use crate::Supervisor;

const IDLE_TIME: Duration = Duration::from_secs(60);
/// How long a launch waits for a process that should soon be free. Well under the cost of a start.
const PATIENCE: Duration = Duration::from_millis(350);
/// A start that takes longer is waiting for something other than a core.
const SLOW_START: Duration = Duration::from_secs(3);

pub struct Pool {
    supervisor: Supervisor,
    binary: OsString,
    max_idle: usize,
    cores: std::sync::OnceLock<Arc<Semaphore>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    idle: VecDeque<(Setup, Rpc, Instant)>,
    waiting: VecDeque<(Setup, oneshot::Sender<Rpc>)>,
    resetting: Vec<Setup>,
    /// The setup of the last run to end, and when, if it took less than [`PATIENCE`].
    quick: Option<(Setup, Instant)>,
    /// When a process last finished starting.
    last_start: Option<Instant>,
    is_closed: bool,
}

impl Pool {
    pub fn new(supervisor: Supervisor, binary: OsString, max_idle: usize) -> Arc<Self> {
        Arc::new(Self { supervisor, binary, max_idle, cores: Default::default(), state: Mutex::default() })
    }

    /// A warm process if one is or soon will be free, else a new one.
    pub async fn take(self: &Arc<Self>, setup: &Setup) -> Result<Rpc> {
        let (sender, mut given) = oneshot::channel();
        let expects_one = {
            let mut state = self.state.lock();
            let newest = state.idle.iter().rposition(|(kept, ..)| kept == setup);
            if let Some((_, rpc, _)) = newest.and_then(|at| state.idle.remove(at)) {
                return Ok(rpc);
            }
            state.waiting.retain(|(_, waiter)| !waiter.is_closed());
            let ahead = state.waiting.iter().filter(|(wanted, _)| wanted == setup).count();
            state.waiting.push_back((setup.clone(), sender));
            state.resetting.iter().filter(|coming| *coming == setup).count() > ahead
                || state.quick.as_ref().is_some_and(|(quick, at)| quick == setup && at.elapsed() < PATIENCE)
        };
        let turn = async {
            if expects_one {
                sleep(PATIENCE).await;
            }
            self.core().await
        };
        let core = tokio::select! {
            biased;
            Ok(rpc) = &mut given => return Ok(rpc),
            core = turn => core,
        };
        let (pool, setup) = (self.clone(), setup.clone());
        let mut start = Box::pin(async move { (pool.start_on(core, &setup).await, setup) });
        tokio::select! {
            biased;
            Ok(rpc) = &mut given => {
                let pool = self.clone();
                tokio::spawn(async move {
                    if let (Ok(spare), setup) = start.await {
                        pool.offer(setup, spare);
                    }
                });
                Ok(rpc)
            }
            (started, _) = &mut start => started,
        }
    }

    /// A process that has served nobody.
    pub async fn start(&self, setup: &Setup) -> Result<Rpc> {
        self.start_on(self.core().await, setup).await
    }

    async fn core(&self) -> OwnedSemaphorePermit {
        let count = || std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
        let cores = self.cores.get_or_init(|| Arc::new(Semaphore::new(count())));
        cores.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    async fn start_on(&self, core: OwnedSemaphorePermit, setup: &Setup) -> Result<Rpc> {
        let is_first_wave = self.state.lock().last_start.is_none_or(|last| last.elapsed() > SLOW_START);
        let mut start = std::pin::pin!(self.start_twice(setup));
        let Ok(started) = timeout(SLOW_START, &mut start).await else {
            drop(core);
            return start.await;
        };
        self.state.lock().last_start = Some(Instant::now());
        if is_first_wave && started.is_ok() {
            // If these runs turn out quick, the launches behind them need no processes of their own.
            tokio::spawn(async move {
                sleep(PATIENCE).await;
                drop(core);
            });
        }
        started
    }

    /// Processes that start together can lose the fight for Pi's settings lock.
    async fn start_twice(&self, setup: &Setup) -> Result<Rpc> {
        let start = || Rpc::start(&self.supervisor, &self.binary, setup);
        match start().await {
            Err(error) if error.kind == ErrorKind::Failed && error.message.to_lowercase().contains("lock") => {
                start().await
            }
            started => started,
        }
    }

    /// Takes back the process of a run that lasted `held`, and resets it in the background.
    pub fn recycle(self: &Arc<Self>, setup: Setup, mut rpc: Rpc, held: Duration) {
        let mut state = self.state.lock();
        state.quick = (held < PATIENCE).then(|| (setup.clone(), Instant::now()));
        state.resetting.push(setup.clone());
        let pool = self.clone();
        tokio::spawn(async move {
            let is_clean = rpc.reset(setup.has_add_ons).await;
            let mut state = pool.state.lock();
            if let Some(at) = state.resetting.iter().position(|resetting| *resetting == setup) {
                state.resetting.swap_remove(at);
            }
            drop(state);
            if is_clean {
                pool.offer(setup, rpc);
            }
        });
    }

    /// Gives a clean process to the launch that has waited longest, or keeps it for a while.
    pub fn offer(self: &Arc<Self>, setup: Setup, mut rpc: Rpc) {
        let mut state = self.state.lock();
        while let Some(at) = state.waiting.iter().position(|(wanted, _)| *wanted == setup)
            && let Some((_, waiter)) = state.waiting.remove(at)
        {
            let Err(unwanted) = waiter.send(rpc) else { return };
            rpc = unwanted;
        }
        state.idle.push_back((setup, rpc, Instant::now()));
        if state.is_closed || state.idle.len() > self.max_idle {
            state.idle.pop_front();
        }
        let pool = Arc::downgrade(self);
        tokio::spawn(async move {
            sleep(IDLE_TIME).await;
            if let Some(pool) = pool.upgrade() {
                pool.state.lock().idle.retain(|(.., since)| since.elapsed() < IDLE_TIME);
            }
        });
    }

    pub async fn shut_down(&self) {
        let idle = {
            let mut state = self.state.lock();
            state.is_closed = true;
            std::mem::take(&mut state.idle)
        };
        futures::future::join_all(idle.into_iter().map(|(_, rpc, _)| rpc.process.end())).await;
    }
}

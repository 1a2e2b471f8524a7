//! Ends marked processes: TERM, a short grace, then KILL, until a scan finds none. Waiting sweeps share each scan.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
use tokio::sync::oneshot;

use super::process_table;

/// The time between TERM and KILL.
pub const GRACE: Duration = Duration::from_millis(700);
/// A process stuck in the kernel must not hold up its run for ever.
const PATIENCE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub enum Target {
    All,
    Marked { number: u64, spared_group: Option<Pid> },
}

pub struct Sweep {
    target: Target,
    started: Instant,
    /// Many programs take a second TERM as the order to skip their clean-up.
    warned: HashSet<Pid>,
    /// Dropped to say that the sweep is over.
    _done: oneshot::Sender<()>,
}

impl Sweep {
    pub fn new(target: Target) -> (Self, oneshot::Receiver<()>) {
        let (_done, done) = oneshot::channel();
        (Self { target, started: Instant::now(), warned: HashSet::new(), _done }, done)
    }

    /// Signals what is left of the target, and says whether to look again.
    fn advance(&mut self, marked: &HashMap<u64, Vec<Pid>>) -> bool {
        let left: HashSet<Pid> = match self.target {
            Target::All => marked.values().flatten().copied().collect(),
            Target::Marked { number, spared_group } => {
                let is_spared = |pid| spared_group.is_some() && getpgid(Some(pid)).ok() == spared_group;
                marked.get(&number).into_iter().flatten().copied().filter(|&pid| !is_spared(pid)).collect()
            }
        };
        let age = self.started.elapsed();
        for &pid in &left {
            let group = getpgid(Some(pid)).ok();
            // A marked leader's whole group goes, which reaches members that cleared their environment.
            let send = if group == Some(pid) { kill_process_group } else { kill_process };
            let has_leader = group.is_some_and(|leader| leader != pid && left.contains(&leader));
            if age >= GRACE {
                let _ = send(pid, Signal::KILL);
            } else if self.warned.insert(pid) && !has_leader {
                let _ = send(pid, Signal::TERM);
            }
        }
        !left.is_empty() && age < PATIENCE
    }
}

/// Performs sweeps until no more can come.
pub fn serve(variable: &str, requests: &Receiver<Sweep>) {
    while let Ok(first) = requests.recv() {
        let mut sweeps = vec![first];
        loop {
            sweeps.extend(requests.try_iter());
            let mut marked = HashMap::<u64, Vec<Pid>>::new();
            for (pid, number) in process_table::marked(variable) {
                marked.entry(number).or_default().push(pid);
            }
            sweeps.retain_mut(|sweep| sweep.advance(&marked));
            let Some(newest) = sweeps.last() else { break };
            // Only a parent is told of an exit, so look again, less often the longer it takes.
            let pause = (newest.started.elapsed() / 3).clamp(SHORTEST_PAUSE, GRACE / 10);
            match requests.recv_timeout(pause) {
                Ok(sweep) => sweeps.push(sweep),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => std::thread::sleep(pause),
            }
        }
    }
}

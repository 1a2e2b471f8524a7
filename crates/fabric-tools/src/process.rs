//! A child process with everything that it starts.

use std::io;

use rustix::process::{Pid, Signal, kill_process_group, setsid};
use tokio::process::{Child, Command};

/// A process group that is killed when this is dropped.
pub(crate) struct Group {
    pub leader: Child,
    id: Option<Pid>,
}

impl Group {
    /// The group gets a session too: with no terminal, a password prompt fails instead of waiting for ever.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        // SAFETY: `setsid` is one system call, and allocates nothing.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        let leader = command.spawn()?;
        Ok(Self { id: leader.id().and_then(|id| Pid::from_raw(id as i32)), leader })
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(id) = self.id {
            // Fails only if the group has ended.
            let _ = kill_process_group(id, signal);
        }
    }

    /// Lets the group live on.
    pub fn release(mut self) {
        self.id = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

//! Waking a process takes longer than most calls do, so each end of the socket stays awake briefly for the other.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const LENGTH: Duration = Duration::from_micros(200);
const MOST_REST: u32 = 255;

/// A vigil that is kept in vain is followed by a rest that doubles, so slow calls and busy machines cost little CPU.
#[derive(Default)]
pub struct Vigil {
    rest: u32,
    rested: u32,
}

impl Vigil {
    /// Returns once the socket is readable, or soon.
    pub fn keep(&mut self, socket: impl AsFd) {
        if self.rested < self.rest {
            self.rested += 1;
            return;
        }
        let start = Instant::now();
        while poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&Timespec::default())) == Ok(0) {
            if start.elapsed() > LENGTH {
                *self = Self { rest: (2 * self.rest + 1).min(MOST_REST), rested: 0 };
                return;
            }
        }
        *self = Self::default();
    }
}

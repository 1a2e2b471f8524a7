//! Waking a process takes longer than most calls do, so host and guest each stay awake briefly for the other.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const LENGTH: Duration = Duration::from_micros(200);
const MOST_REST: u32 = 1000;

/// A vigil that is kept in vain is followed by a rest that grows, so slow calls and busy machines cost little CPU.
#[derive(Default)]
pub struct Vigil {
    /// How many waits go without a vigil after the next vain one.
    next_rest: u32,
    rest: u32,
}

impl Vigil {
    /// Returns once the pipe is readable, or soon.
    pub fn keep(&mut self, pipe: impl AsFd) {
        if self.rest > 0 {
            self.rest -= 1;
            return;
        }
        let start = Instant::now();
        while poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&Timespec::default())) == Ok(0) {
            if start.elapsed() > LENGTH {
                (self.rest, self.next_rest) = (self.next_rest, (4 * self.next_rest + 4).min(MOST_REST));
                return;
            }
        }
        // Slowly, since two processes on one core also find some answers at once.
        self.next_rest = self.next_rest.saturating_sub(1);
    }
}

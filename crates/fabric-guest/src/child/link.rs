//! The guest's end of the pipes. Without its host a guest has nothing to do, so a broken link ends the process.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::os::fd::FromRawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use fabric_api::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::value::RawValue;

use super::platform::exit;
use crate::limits::KEEP_MEMORY;
use crate::vigil::Vigil;
use crate::wire::{self, FromGuest, HEADER_BYTES, ToGuest};

/// About how long a result takes to reach whoever waits for it.
const DELIVERY: Duration = Duration::from_millis(4);

pub type Json = Box<RawValue>;

#[derive(Clone)]
pub struct Link {
    input: Rc<RefCell<BufReader<File>>>,
    output: Rc<File>,
}

impl Link {
    pub fn open() -> Self {
        // SAFETY: the host passes the pipes as standard input and output, which nothing else in this process uses.
        let [input, output] = [libc::STDIN_FILENO, libc::STDOUT_FILENO].map(|fd| unsafe { File::from_raw_fd(fd) });
        Self { input: RefCell::new(BufReader::new(input)).into(), output: output.into() }
    }

    pub fn send(&self, message: &FromGuest<Json>) {
        let mut frame = Vec::with_capacity(256);
        wire::push_frame(&mut frame, message);
        (&*self.output).write_all(&frame).unwrap_or_else(|_| exit(0));
    }

    pub fn finish(&self, outcome: Result<Option<Json>>) {
        self.send(&match outcome {
            Ok(Some(value)) => FromGuest::Returned(value),
            Ok(None) => FromGuest::ReturnedNothing,
            Err(error) => FromGuest::Failed(error),
        });
    }

    /// Leaves the processor to those who pass a result on, unless more work comes.
    pub fn give_way(&self) {
        self.is_readable_by(Instant::now() + DELIVERY);
    }

    pub fn receive(&self) -> ToGuest {
        let read = |bytes: &mut [u8]| self.input.borrow_mut().read_exact(bytes).unwrap_or_else(|_| exit(0));
        let mut header = [0; HEADER_BYTES];
        read(&mut header);
        let mut body = vec![0; wire::body_length(header)];
        read(&mut body);
        serde_json::from_slice(&body).expect("the host is the same version of Fabric")
    }

    /// Gives freed memory back to the system if the wait is long.
    pub fn receive_at_leisure(&self) -> ToGuest {
        if !self.is_readable_by(Instant::now() + KEEP_MEMORY) {
            mimalloc::collect(true);
        }
        self.receive()
    }

    pub fn receive_reply(&self, vigil: &mut Vigil) -> ToGuest {
        if self.input.borrow().buffer().is_empty() {
            vigil.keep(self.input.borrow().get_ref());
        }
        self.receive()
    }

    pub fn receive_until(&self, deadline: Instant) -> Option<ToGuest> {
        self.is_readable_by(deadline).then(|| self.receive())
    }

    fn is_readable_by(&self, deadline: Instant) -> bool {
        let input = self.input.borrow();
        let timeout = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
        !input.buffer().is_empty()
            || poll(&mut [PollFd::new(input.get_ref(), PollFlags::IN)], timeout.as_ref()) == Ok(1)
    }
}

//! A child's output, which can be left unwatched: while it is watched, each write to it wakes the host.

use std::io;
use std::os::fd::OwnedFd;

use tokio::net::unix::pipe::Receiver;

pub struct Pipe {
    watched: Option<Receiver>,
    parked: Option<OwnedFd>,
}

impl Pipe {
    pub fn new(pipe: OwnedFd) -> Self {
        Self { watched: None, parked: Some(pipe) }
    }

    pub fn watch(&mut self) -> io::Result<&mut Receiver> {
        if let Some(pipe) = self.parked.take() {
            self.watched = Some(Receiver::from_owned_fd(pipe)?);
        }
        self.watched.as_mut().ok_or(io::ErrorKind::BrokenPipe.into())
    }

    pub fn park(&mut self) {
        if let Some(watched) = self.watched.take() {
            self.parked = watched.into_nonblocking_fd().ok();
        }
    }

    /// Reads to the end, and keeps nothing.
    pub async fn drain(&mut self) -> io::Result<u64> {
        tokio::io::copy(self.watch()?, &mut tokio::io::sink()).await
    }
}

//! Requests and replies over standard input and output.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use fabric_api::pi_wire::{Frame, FrameKind, FromPi, ToPi};
use fabric_api::{Result, error};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Split};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};

type Waiting = HashMap<u64, oneshot::Sender<Result<Value>>>;

pub struct Link {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    /// `None` once Pi has gone.
    waiting: Mutex<Option<Waiting>>,
    last_id: AtomicU64,
}

pub struct Input(Split<BufReader<pipe::Receiver>>);

pub enum Incoming {
    Request(u64, Result<FromPi>),
    Cancel(u64),
}

/// Tokio's own standard streams would cost a thread switch for each message.
fn nonblocking(stream: impl AsFd) -> std::io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    fabric_runners::parse_javascript_json(json).map_err(|fault| error!(Failed, "Pi {fault}"))
}

impl Link {
    pub fn open() -> Result<(Self, Input)> {
        let input = pipe::Receiver::from_owned_fd_unchecked(nonblocking(std::io::stdin())?)?;
        let mut output = pipe::Sender::from_owned_fd_unchecked(nonblocking(std::io::stdout())?)?;
        let (outgoing, mut queued) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            let mut lines = Vec::new();
            while queued.recv_many(&mut lines, 256).await > 0 && output.write_all(&lines.concat()).await.is_ok() {
                lines.clear();
            }
        });
        let link = Self { outgoing, waiting: Mutex::new(Some(Waiting::new())), last_id: AtomicU64::new(0) };
        Ok((link, Input(BufReader::with_capacity(64 << 10, input).split(b'\n'))))
    }

    fn send(&self, kind: FrameKind, id: u64, body: impl Serialize) {
        let mut line = serde_json::to_vec(&Frame { kind, id, body }).expect("a frame is JSON");
        line.push(b'\n');
        _ = self.outgoing.send(line);
    }

    pub fn tell(&self, request: ToPi) {
        self.send(FrameKind::Request, 0, request);
    }

    /// Dropping the future cancels the request.
    pub async fn ask(&self, request: ToPi) -> Result<Value> {
        let (id, (reply, replied)) = (self.last_id.fetch_add(1, Ordering::Relaxed) + 1, oneshot::channel());
        self.waiting.lock().as_mut().map(|waiting| waiting.insert(id, reply));
        let _asked = Asked(self, id);
        self.send(FrameKind::Request, id, request);
        replied.await.unwrap_or_else(|_| Err(error!(Cancelled, "the Pi session has ended")))
    }

    pub fn answer(&self, id: u64, result: Result<impl Serialize>) {
        match result {
            Err(error) => self.send(FrameKind::Failure, id, error.message),
            Ok(_) if id == 0 => {}
            Ok(value) => self.send(FrameKind::Reply, id, value),
        }
    }

    fn stop_waiting(&self, id: u64) -> Option<oneshot::Sender<Result<Value>>> {
        self.waiting.lock().as_mut()?.remove(&id)
    }

    /// Hands replies to those who wait for them, and gives the next frame of another kind. `None` once Pi has gone.
    pub async fn receive(&self, input: &mut Input) -> Option<Incoming> {
        while let Ok(Some(line)) = input.0.next_segment().await {
            // The body is read apart, so that one that cannot be read still has an id to be answered under.
            let Ok(Frame::<&RawValue> { kind, id, body }) = serde_json::from_slice(&line) else { break };
            let body = body.get().as_bytes();
            let result = match kind {
                FrameKind::Request => return Some(Incoming::Request(id, parse(body))),
                FrameKind::Cancel => return Some(Incoming::Cancel(id)),
                FrameKind::Reply => parse(body),
                FrameKind::Failure => parse(body).and_then(|text: String| Err(error!(Failed, "{text}"))),
            };
            self.stop_waiting(id).map(|waiter| waiter.send(result));
        }
        self.close();
        None
    }

    /// Fails every request to Pi, now and later.
    pub fn close(&self) {
        self.waiting.lock().take();
    }
}

struct Asked<'a>(&'a Link, u64);

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        if self.0.stop_waiting(self.1).is_some() {
            self.0.send(FrameKind::Cancel, self.1, ());
        }
    }
}

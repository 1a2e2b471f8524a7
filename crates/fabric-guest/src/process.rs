//! The host's end of one guest process. Dropping it kills the process.

use std::io::{self, ErrorKind::WouldBlock};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;

use bytes::{Buf, BytesMut};
use fabric_api::{Error, Result, error, text};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::limits::{MIB, SOURCE_DEPTH, VALUE_BYTES};
use crate::vigil::Vigil;
use crate::wire::{self, FromGuest, HEADER_BYTES, ToGuest};

const READ_BYTES: usize = 16 << 10;
/// Escaping can make printed text six times as long.
const FRAME_BYTES: usize = 2 * VALUE_BYTES + MIB;

pub struct Process {
    child: Child,
    input: pipe::Sender,
    output: pipe::Receiver,
    lifeline: UnixStream,
    incoming: BytesMut,
    outgoing: Vec<u8>,
    written: usize,
    last_words: Vec<u8>,
    vigil: Vigil,
    /// Whether a reply has gone out since the last wait.
    has_replied: bool,
}

impl Process {
    /// Messages go through a pipe each way, since reading from one socket for both would wake the other end.
    /// Standard error is also a lifeline, on which the host sends nothing: it closes however the host dies.
    pub fn spawn(executable: &Path) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut child = Command::new(executable)
            .arg(crate::SUBCOMMAND)
            .env_clear()
            .envs(std::env::var_os("TZ").map(|zone| ("TZ", zone)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(OwnedFd::from(theirs))
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        let input = pipe::Sender::from_owned_fd(child.stdin.take().expect("it is piped").into_owned_fd()?)?;
        let output = pipe::Receiver::from_owned_fd(child.stdout.take().expect("it is piped").into_owned_fd()?)?;
        let lifeline = UnixStream::from_std(ours)?;
        let (incoming, outgoing, written, last_words, vigil, has_replied) = Default::default();
        Ok(Self { child, input, output, lifeline, incoming, outgoing, written, last_words, vigil, has_replied })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Writes what the pipe takes now. [`Self::receive`] writes the rest.
    pub fn send(&mut self, message: &ToGuest) {
        self.has_replied |= matches!(message, ToGuest::Reply { .. });
        wire::push_frame(&mut self.outgoing, message);
        let outcome = self.input.try_write(&self.outgoing[self.written..]);
        self.wrote(outcome);
    }

    fn wrote(&mut self, outcome: io::Result<usize>) {
        match outcome {
            Ok(bytes) => self.written += bytes,
            Err(error) if error.kind() == WouldBlock => {}
            // The guest is gone, and reading will say why.
            Err(_) => self.written = self.outgoing.len(),
        }
        if self.written == self.outgoing.len() {
            self.written = 0;
            self.outgoing.clear();
            self.outgoing.shrink_to(READ_BYTES);
        }
    }

    /// Cancel-safe. After an error the process is of no more use.
    pub async fn receive(&mut self) -> Result<FromGuest<Value>> {
        loop {
            if let Some(message) = self.take_frame()? {
                return Ok(message);
            }
            if std::mem::take(&mut self.has_replied) {
                self.vigil.keep(&self.output);
            }
            self.incoming.reserve(READ_BYTES / 2);
            let unsent = &self.outgoing[self.written..];
            tokio::select! {
                outcome = self.input.write(unsent), if !unsent.is_empty() => self.wrote(outcome),
                outcome = self.output.read_buf(&mut self.incoming) => if !matches!(outcome, Ok(1..)) {
                    return Err(self.cause_of_death().await);
                }
            }
        }
    }

    fn take_frame(&mut self) -> Result<Option<FromGuest<Value>>> {
        let Some(length) = self.incoming.first_chunk().copied().map(wire::body_length) else { return Ok(None) };
        if length > FRAME_BYTES {
            return Err(error!(Failed, "the sandbox sent a message of {length} bytes, which is too large"));
        }
        let Some(body) = self.incoming.get(HEADER_BYTES..HEADER_BYTES + length) else { return Ok(None) };
        let message = serde_json::from_slice(body)
            .map_err(|fault| error!(Failed, "the sandbox sent a message that cannot be read: {fault}"))?;
        self.incoming.advance(HEADER_BYTES + length);
        if length > MIB {
            self.incoming = BytesMut::from(&self.incoming[..]);
        }
        Ok(Some(message))
    }

    async fn cause_of_death(&mut self) -> Error {
        _ = (&mut self.lifeline).take(READ_BYTES as u64).read_to_end(&mut self.last_words).await;
        let status = self.child.wait().await.map_or_else(|fault| fault.to_string(), |status| status.to_string());
        let last_words = String::from_utf8_lossy(&self.last_words);
        // The parser has no depth limit of its own. QuickJS has, so it does not end this way.
        if last_words.contains("overflowed its stack") {
            return error!(Invalid, "the program is nested more than {SOURCE_DEPTH} levels deep; flatten it");
        }
        let message = format!("the sandbox process died ({status})\n{}", text::tail(&last_words, 1000));
        error!(Failed, "{}", message.trim_end())
    }
}

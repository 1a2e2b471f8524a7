//! A marked child process that talks JSON on its pipes. Dropping it ends it and all that it started.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabric_api::text::printable;
use fabric_api::{Result, bail, error};
use parking_lot::Mutex;
use rustix::process::Pid;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::lines::{Lines, MAX_RECORD_BYTES};
use crate::pipe::Pipe;
use crate::supervisor::GRACE;
use crate::{CHILD_VARIABLE, Failure, FailureKind, Marker, Supervisor};

/// How long a child may take over a command that needs no model, starting up included.
pub const ANSWER_TIME: Duration = Duration::from_secs(120);
/// How long to wait for a dying child's last output, since what it started may hold the pipes open.
const LAST_WORDS: Duration = Duration::from_millis(200);
const STDERR_TAIL_BYTES: usize = 2000;
/// In a burst of this many ignored lines, reads are spaced out so that each takes many.
const BURST_LINES: usize = 64;
const BURST_PAUSE: Duration = Duration::from_millis(8);

/// A program that Fabric drives.
pub struct Program {
    pub name: &'static str,
    /// What to do if it is not installed.
    pub remedy: &'static str,
    /// How the lines start that are of no use.
    pub ignored: &'static [&'static str],
}

impl Program {
    /// The command for a leaf child.
    pub fn command(&self, binary: &OsStr, cwd: &Path) -> Result<Command> {
        // Resolved here, so that a relative path cannot come to mean a file in the child's directory.
        let Ok(path) = which::which(binary) else {
            bail!(NotFound, "{} is not installed: `{}` was not found; {}", self.name, binary.display(), self.remedy)
        };
        let mut command = Command::new(std::path::absolute(path)?);
        command.current_dir(cwd).env("PWD", cwd).env(CHILD_VARIABLE, "leaf");
        Ok(command)
    }
}

pub struct Process {
    name: &'static str,
    marker: Marker,
    child: Child,
    /// `None` closes the pipe.
    input: mpsc::UnboundedSender<Option<Vec<u8>>>,
    output: Pipe,
    lines: Lines,
    last_read: Instant,
    stderr_tail: Arc<Mutex<Vec<u8>>>,
    stderr_reader: Option<JoinHandle<()>>,
}

impl Process {
    pub fn start(supervisor: &Supervisor, program: &Program, mut command: Command) -> Result<Self> {
        let marker = supervisor.mark()?;
        let cwd = command.as_std().get_current_dir().map(std::path::Path::to_owned);
        for variable in cwd.iter().flat_map(|cwd| fabric_api::git_env::wrong_in(cwd)) {
            command.env_remove(variable);
        }
        command.envs(marker.env()).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| error!(Failed, "cannot start {}: {cause}", program.name))?;
        let (Some(stdin), Some(output), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (input, queued) = mpsc::unbounded_channel();
        tokio::spawn(feed(stdin, queued));
        let stderr_tail = Arc::<Mutex<Vec<u8>>>::default();
        Ok(Self {
            name: program.name,
            marker,
            child,
            input,
            output: Pipe::new(output.into_owned_fd()?),
            lines: Lines::new(program.ignored),
            last_read: Instant::now(),
            stderr_reader: Some(tokio::spawn(keep_tail(stderr, stderr_tail.clone()))),
            stderr_tail,
        })
    }

    /// Never waits, so a child that is not reading cannot block its driver. A dead child shows on the next read.
    pub fn send(&self, record: &Value) {
        self.write(format!("{record}\n").into_bytes());
    }

    pub fn write(&self, bytes: Vec<u8>) {
        let _ = self.input.send(Some(bytes));
    }

    pub fn close_input(&self) {
        let _ = self.input.send(None);
    }

    /// The next line of output. Cancel-safe.
    pub async fn next_record<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        loop {
            if let Some(record) = self.lines.next().map_err(|fault| self.failure(&fault))? {
                return Ok(record);
            }
            if self.lines.ignored_run > BURST_LINES && self.last_read.elapsed() < BURST_PAUSE {
                self.output.park();
                sleep(BURST_PAUSE).await;
            }
            if !self.read().await {
                return Err(self.exit_failure().await);
            }
        }
    }

    /// The whole output, once it has ended. Cancel-safe.
    pub async fn read_to_end(&mut self) -> Result<&[u8], Failure> {
        while self.read().await {
            if self.lines.rest().len() > MAX_RECORD_BYTES {
                return Err(self.failure(&format!("printed more than {} MiB", MAX_RECORD_BYTES >> 20)));
            }
        }
        Ok(self.lines.rest())
    }

    /// Reads more output, or says that there is none to come.
    async fn read(&mut self) -> bool {
        let gone = async {
            let _ = self.child.wait().await;
            sleep(LAST_WORDS).await;
        };
        let has_more = tokio::select! {
            biased;
            read = async { self.output.watch()?.read_buf(self.lines.space()).await } => read.is_ok_and(|bytes| bytes > 0),
            () = gone => false,
        };
        self.last_read = Instant::now();
        has_more
    }

    /// How a child whose output has ended went, or `None` if it lives on. Cancel-safe.
    pub async fn exit_status(&mut self) -> Option<std::process::ExitStatus> {
        timeout(5 * LAST_WORDS, self.child.wait()).await.ok()?.ok()
    }

    /// The failure of a child whose output ended too soon. Cancel-safe.
    pub async fn exit_failure(&mut self) -> Failure {
        let status = self.exit_status().await;
        if let Some(reader) = &mut self.stderr_reader {
            let _ = timeout(LAST_WORDS, reader).await;
            self.stderr_reader = None;
        }
        self.failure(&status.map_or("closed its output".into(), |status| format!("ended unexpectedly ({status})")))
    }

    /// The failure of a child that did `what`, with the end of its standard error.
    pub fn failure(&self, what: &str) -> Failure {
        let tail = self.stderr_tail.lock();
        let message = match String::from_utf8_lossy(&tail).trim() {
            "" => format!("{} {what}", self.name),
            tail => format!("{} {what}: {}", self.name, printable(tail)),
        };
        Failure { message, kind: FailureKind::Crashed }
    }

    /// The failure of a child that let [`ANSWER_TIME`] pass.
    pub fn silence(&self) -> Failure {
        self.failure(&format!("did not answer within {} s", ANSWER_TIME.as_secs()))
    }

    /// Ends what the child's tools left running, and keeps the child with its own process group.
    pub async fn end_jobs(&self) {
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            self.marker.sweep_around(group).await;
        }
    }

    /// Ends a busy child, which `order` tells to stop. Were its tools ended first, it would take that for their
    /// result and pay for another request.
    pub async fn interrupt(mut self, order: &Value) {
        self.send(order);
        self.close_input();
        let _ = timeout(GRACE, self.output.drain()).await;
        self.end().await;
    }

    /// Returns once the child and all that it started have ended.
    pub async fn end(self) {
        let mut output = self.output;
        // A child that is saving its session must not get stuck on a last write.
        tokio::spawn(async move { output.drain().await });
        self.marker.sweep().await;
    }
}

async fn feed(mut stdin: ChildStdin, mut queued: mpsc::UnboundedReceiver<Option<Vec<u8>>>) {
    while let Some(order) = queued.recv().await {
        let Some(bytes) = order else { return };
        if stdin.write_all(&bytes).await.is_err() {
            return;
        }
    }
    // Claude takes the end of its input as leave to go on, so the pipe of a dropped child outlasts its sweep.
    sleep(2 * GRACE).await;
}

async fn keep_tail(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; 8 << 10];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let mut tail = tail.lock();
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(STDERR_TAIL_BYTES);
        tail.drain(..excess);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::supervisor::tests::supervisor;

    async fn failure_of(script: &str) -> String {
        let program = Program { name: "Child", remedy: "", ignored: &[] };
        let mut command = program.command("sh".as_ref(), "/".as_ref()).unwrap();
        command.args(["-c", script]);
        let mut process = Process::start(&supervisor(), &program, command).unwrap();
        let failure = process.next_record::<Value>().await.unwrap_err();
        process.end().await;
        failure.message
    }

    #[tokio::test]
    async fn a_crash_is_seen_though_a_job_holds_the_pipes() {
        let message = failure_of("sleep 600 & echo out of luck >&2; exit 3").await;
        assert_eq!(message, "Child ended unexpectedly (exit status: 3): out of luck");
    }

    #[tokio::test]
    async fn an_endless_line_is_a_failure() {
        assert_eq!(failure_of("cat /dev/zero").await, "Child printed a line of more than 64 MiB");
    }
}

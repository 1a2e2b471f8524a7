//! The host's handles: a pool of guest processes, and a program that runs in one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Result, bail, error};
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::limits::{CHECK_TIME, MIB, SOURCE_BYTES, VALUE_BYTES};
use crate::process::Process;
use crate::wire::{FromGuest, Program, Reading, Tick, ToGuest};

/// Enough for the programs of a few agents and actors that work side by side. Each keeps about a megabyte.
const MAX_IDLE: usize = 8;
/// For a predicate that is stuck in a built-in, where its own limit cannot stop it.
const PREDICATE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Sandbox(Arc<Pool>);

struct Pool {
    executable: PathBuf,
    idle: Mutex<Vec<Process>>,
    /// Predicates take turns, so that an event for many actors does not start as many processes.
    predicate_turn: tokio::sync::Mutex<()>,
}

impl Sandbox {
    /// `executable` must call [`serve`](crate::serve) when its first argument is [`SUBCOMMAND`](crate::SUBCOMMAND).
    pub fn new(executable: PathBuf) -> Self {
        Self(Arc::new(Pool { executable, idle: Mutex::default(), predicate_turn: tokio::sync::Mutex::default() }))
    }

    /// Starts a spare process unless one is idle. A failure shows when a process is needed.
    pub fn warm(&self) {
        let mut idle = self.0.idle.lock();
        if idle.is_empty() {
            idle.extend(Process::spawn(&self.0.executable));
        }
    }

    /// Finds a program's faults without running it. They come as one `Invalid` error.
    pub async fn check(&self, code: &str) -> Result<()> {
        check_size(code)?;
        self.ask(&ToGuest::Check(code.into()), CHECK_TIME).await.map(drop)
    }

    /// Checks a program and starts it. After an error, none of it has run.
    pub async fn start(&self, program: Program) -> Result<Execution> {
        check_size(&program.code)?;
        match self.exchange(&ToGuest::Run(program), CHECK_TIME).await? {
            (process, FromGuest::Started) => Ok(Execution { sandbox: self.clone(), process: Some(process) }),
            (process, ending) => {
                self.finish(process, ending)?;
                bail!(Failed, "the sandbox did not start the program")
            }
        }
    }

    /// Checks that `source` is a synchronous function that needs nothing from around it.
    pub async fn check_predicate(&self, source: &str) -> Result<()> {
        self.ask_predicate(source, None).await.map(drop)
    }

    /// Calls a predicate with frozen `facts`. `undefined` comes back as null.
    pub async fn predicate(&self, source: &str, facts: &Value) -> Result<Value> {
        Ok(self.ask_predicate(source, Some(facts.to_string())).await?.unwrap_or_default())
    }

    async fn ask_predicate(&self, source: &str, facts: Option<String>) -> Result<Option<Value>> {
        check_size(source)?;
        let _turn = self.0.predicate_turn.lock().await;
        let request = ToGuest::Predicate { source: source.into(), facts };
        self.ask(&request, PREDICATE_PATIENCE).await.map_err(|error| error.context("validWhile"))
    }

    async fn ask(&self, request: &ToGuest, patience: Duration) -> Result<Option<Value>> {
        let (process, ending) = self.exchange(request, patience).await?;
        self.finish(process, ending)
    }

    async fn exchange(&self, request: &ToGuest, patience: Duration) -> Result<(Process, FromGuest<Value>)> {
        let mut process = self.take()?;
        process.send(request);
        let Ok(answer) = tokio::time::timeout(patience, process.receive()).await else {
            bail!(Timeout, "the sandbox timed out after {} s on this code; simplify it", patience.as_secs());
        };
        Ok((process, answer?))
    }

    fn take(&self) -> Result<Process> {
        let mut idle = self.0.idle.lock();
        idle.retain_mut(Process::is_alive);
        let executable = &self.0.executable;
        idle.pop()
            .map_or_else(|| Process::spawn(executable), Ok)
            .map_err(|fault| error!(Failed, "cannot start the sandbox {}: {fault}", executable.display()))
    }

    /// Takes a process back after its last message.
    fn finish(&self, process: Process, ending: FromGuest<Value>) -> Result<Option<Value>> {
        let outcome = match ending {
            FromGuest::Returned(value) => Ok(Some(value)),
            FromGuest::ReturnedNothing => Ok(None),
            FromGuest::Failed(error) => Err(error),
            _ => bail!(Failed, "the sandbox sent a message out of turn"),
        };
        let mut idle = self.0.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(process);
        }
        outcome
    }
}

fn check_size(source: &str) -> Result<()> {
    if source.len() > SOURCE_BYTES {
        bail!(Invalid, "the code is larger than {} MiB; pass data in `strings` or in a file", SOURCE_BYTES / MIB);
    }
    Ok(())
}

#[derive(Debug)]
pub enum GuestEvent {
    /// Wants an [`Execution::reply`]. The arguments are as the program passed them.
    Call {
        id: u32,
        reference: String,
        arguments: Vec<Value>,
    },
    Print(String),
    /// New readings, sent before the call or the end that follows them.
    Clock(Vec<Reading>),
    /// A timer has waited and fired.
    Fired(Tick),
    /// One of [`Program::ticks`] is set again. It wants an [`Execution::reply`]: `true` fires it, `false` has it wait.
    AwaitsTick {
        id: u32,
        tick: Tick,
    },
    /// Answers [`Execution::ping`].
    Idle,
    /// The last event. `None` stands for `undefined`.
    Finished(Result<Option<Value>>),
}

/// A running program. It has no deadline of its own: dropping it kills its process.
pub struct Execution {
    sandbox: Sandbox,
    /// `None` once it has finished.
    process: Option<Process>,
}

impl Execution {
    /// Cancel-safe.
    pub async fn next(&mut self) -> GuestEvent {
        let Some(process) = &mut self.process else {
            return GuestEvent::Finished(Err(error!(Failed, "the program has already ended")));
        };
        match process.receive().await {
            Ok(FromGuest::Call { id, reference, arguments: Value::Array(arguments) }) => {
                GuestEvent::Call { id, reference, arguments }
            }
            Ok(FromGuest::Print(line)) => GuestEvent::Print(line),
            Ok(FromGuest::Clock(readings)) => GuestEvent::Clock(readings),
            Ok(FromGuest::Fired(tick)) => GuestEvent::Fired(tick),
            Ok(FromGuest::AwaitsTick { id, tick }) => GuestEvent::AwaitsTick { id, tick },
            Ok(FromGuest::Idle) => GuestEvent::Idle,
            ending => {
                let process = self.process.take().expect("it was there to receive from");
                GuestEvent::Finished(ending.and_then(|ending| self.sandbox.finish(process, ending)))
            }
        }
    }

    /// Asks for [`GuestEvent::Idle`], which follows every call that the replies so far lead to.
    pub fn ping(&mut self) {
        if let Some(process) = &mut self.process {
            process.send(&ToGuest::Ping);
        }
    }

    /// Settles a call. It never blocks: what the pipe cannot take now, [`Self::next`] writes.
    pub fn reply(&mut self, id: u32, mut result: Result<Box<RawValue>>) {
        if result.as_ref().is_ok_and(|json| json.get().len() > VALUE_BYTES) {
            result = Err(error!(Failed, "the result is larger than {} MiB; ask for less", VALUE_BYTES / MIB));
        }
        if let Some(process) = &mut self.process {
            process.send(&ToGuest::Reply { id, result });
        }
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        // In a task, so that a host on its way out starts no replacement.
        if self.process.take().is_some()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let sandbox = self.sandbox.clone();
            runtime.spawn(async move { sandbox.warm() });
        }
    }
}

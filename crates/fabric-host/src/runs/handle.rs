//! What others hold of a live run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use fabric_api::actions::agents::QueueMode;
use fabric_api::text::word;
use fabric_api::{Capability, DeliverAs, Error, Participant, Result, RunRecord, RunStatus, bail, error};
use futures::channel::mpsc;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::budgets::Limit;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) enum Command {
    Send(DeliverAs, String),
    SetMode(DeliverAs, QueueMode),
}

/// Not tokio's channel, which takes 2 kB while it is empty.
pub(crate) type Inbox = mpsc::UnboundedReceiver<(Command, oneshot::Sender<Result<()>>)>;

#[derive(Clone)]
pub(crate) struct Run(pub Arc<Shared>);

pub(crate) struct Shared {
    /// What never changes of its entry in the directory.
    pub entry: Participant,
    pub record: watch::Sender<RunRecord>,
    pub limits: Arc<[Limit]>,
    pub stopped: CancellationToken,
    /// The first reason for stopping stands.
    pub stop_reason: OnceLock<String>,
    spawned: bool,
    awaited: AtomicBool,
    commands: mpsc::UnboundedSender<(Command, oneshot::Sender<Result<()>>)>,
}

impl Run {
    pub fn new(entry: Participant, record: RunRecord, limits: Arc<[Limit]>, spawned: bool) -> (Self, Inbox) {
        let (commands, inbox) = mpsc::unbounded();
        let (record, awaited) = (watch::Sender::new(record), AtomicBool::new(!spawned));
        let (stopped, stop_reason) = Default::default();
        (Self(Arc::new(Shared { entry, record, limits, stopped, stop_reason, spawned, awaited, commands })), inbox)
    }

    pub fn id(&self) -> &str {
        &self.0.entry.id
    }

    pub fn record(&self) -> RunRecord {
        self.0.record.borrow().clone()
    }

    pub fn summary(&self) -> Participant {
        summarize(&self.0.entry, &self.0.record.borrow())
    }

    pub fn is_spawned(&self) -> bool {
        self.0.spawned
    }

    pub fn is_awaited(&self) -> bool {
        self.0.awaited.load(Ordering::Relaxed)
    }

    pub fn set_awaited(&self, awaited: bool) {
        self.0.awaited.store(awaited || !self.0.spawned, Ordering::Relaxed);
    }

    pub fn stop(&self, reason: &str) {
        self.0.stop_reason.get_or_init(|| reason.into());
        self.0.stopped.cancel();
    }

    async fn when(&self, reached: impl FnMut(&RunRecord) -> bool) -> RunRecord {
        self.0.record.subscribe().wait_for(reached).await.expect("this handle holds the sender").clone()
    }

    pub async fn ended(&self) -> RunRecord {
        self.when(|record| record.handle.status.has_ended()).await
    }

    /// Once it is running, or it is clear that it has to wait.
    pub(super) async fn placed(&self) -> RunRecord {
        self.when(|record| record.handle.status != RunStatus::Queued || record.waiting.is_some()).await
    }

    /// Queues a message. Once this succeeds, the run does not complete before its model has read it.
    pub async fn send(&self, mode: DeliverAs, text: String) -> Result<()> {
        self.command(Command::Send(mode, text)).await
    }

    pub(super) async fn command(&self, command: Command) -> Result<()> {
        let Participant { name, runner, capabilities, .. } = &self.0.entry;
        if !capabilities.contains(&Capability::Steer) {
            bail!(
                Refused,
                "{name} runs on {runner}, which takes one prompt and no further messages; start another agent"
            );
        }
        let (reply, taken) = oneshot::channel();
        _ = self.0.commands.unbounded_send((command, reply));
        taken.await.unwrap_or_else(|_| Err(self.ended_error()))
    }

    pub fn ended_error(&self) -> Error {
        error!(Refused, "{} ({}) has ended and takes no messages; start another", self.0.entry.name, self.id())
    }

    pub fn stop_error(&self) -> Error {
        error!(Cancelled, "{}", self.0.stop_reason.get().map_or("stopped", String::as_str))
    }
}

/// A run's entry in the directory, which has nothing of its prompt, result or error.
pub(super) fn summarize(entry: &Participant, record: &RunRecord) -> Participant {
    let is_remote = record.handle.on.is_some();
    Participant {
        status: word(&record.handle.status),
        on: record.handle.on.clone(),
        worker: record.handle.worker.clone(),
        // A worker chooses these.
        runner: if is_remote { word(&record.handle.runner) } else { entry.runner.clone() },
        transport: if is_remote { word(&record.handle.transport) } else { entry.transport.clone() },
        cwd: Some(record.handle.cwd.clone()),
        model: record.handle.model.clone(),
        thinking: record.handle.thinking,
        capabilities: if record.finished_at.is_some() { Vec::new() } else { entry.capabilities.clone() },
        branch: record.handle.branch.clone(),
        running_at: record.running_at,
        updated_at: record.updated_at,
        finished_at: record.finished_at,
        current_tool: record.current_tool.clone(),
        waiting: record.waiting,
        turns: Some(record.turns),
        tool_calls: Some(record.tool_calls),
        usage: Some(record.usage),
        ..entry.clone()
    }
}

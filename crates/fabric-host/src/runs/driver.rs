//! The task that owns a live run: it waits for a place, prepares, converses, and ends the run exactly once.

use std::sync::Arc;

use fabric_api::actions::lifecycle::Lifecycle;
use fabric_api::text::word;
use fabric_api::{
    Access, Capability, Error, ErrorKind, LogEvent, Participant, ParticipantKind, Residency, Result, RunHandle,
    RunRecord, RunStatus, Runner, Transport, Usage, Waiting, error, now,
};
use fabric_runners::Conversation;
use fabric_runners::transport::Pane;
use fabric_store::{Charge, NewRun};
use futures::FutureExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::Run;
use super::handle::{Command, Inbox};
use super::log::{self, Log};
use super::pauses::provider;
use super::plan::Plan;
use super::queues::Queues;
use crate::budgets;
use crate::dispatch::Call;

pub(crate) struct Driver {
    pub call: Call,
    pub plan: Plan,
    pub run: Run,
    pub inbox: Inbox,
    pub(super) queues: Queues,
    pub log: Log,
    pub place: Option<OwnedSemaphorePermit>,
    pub pane: Option<Pane>,
    pub conversation: Option<Box<dyn Conversation>>,
}

/// Stores the run, and starts the task that drives it. A `spawned` run outlives the call that made it.
pub(crate) async fn start(call: &Call, mut plan: Plan, spawned: bool) -> Result<Run> {
    let host = &call.host;
    budgets::check(host, &plan.limits).await?;
    let mut record = first_record(call, &plan);
    let job = plan.job.take().map(|job| job.queue_for(&mut record, spawned)).transpose()?;
    let news = job.as_ref().map(|_| host.news_of(&record));
    let (run, inbox) = Run::new(entry(call, &plan, &record), record.clone(), plan.limits.clone(), spawned);
    let quotas: Vec<_> = plan.limits.iter().filter_map(|limit| Some((limit.ledger.clone(), limit.agents?))).collect();
    let worktree = plan.worktree.as_ref().map(serde_json::to_value).transpose()?;
    let announce = spawned && call.settings.agents.notify_on_complete;
    let again = call.slot.as_ref().is_some_and(|slot| slot.nested.again);
    if again {
        host.fetch_log(&host.config.project().log_file(run.id())).await;
    }
    let new_run = NewRun { record: &record, summary: &run.summary(), worktree, announce, again, quotas: &quotas, job };
    if plan.activation.is_none() {
        super::starts::create(host, new_run).await?;
    }
    if let Some(program) = &call.program {
        program.add_run(run.clone());
    }
    let driver = Driver::new(call, plan, run.clone(), inbox);
    match news {
        Some(news) => tokio::spawn(driver.follow(news)),
        None => tokio::spawn(driver.drive()),
    };
    Ok(run)
}

pub(crate) fn first_record(call: &Call, plan: &Plan) -> RunRecord {
    let (launch, worktree) = (&plan.launch, plan.worktree.as_ref());
    let handle = RunHandle {
        id: launch.id.clone(),
        name: plan.name.clone(),
        status: RunStatus::Queued,
        runner: plan.runner,
        transport: plan.transport,
        cwd: worktree.map_or(&launch.cwd, |tree| &tree.cwd).display().to_string(),
        model: launch.model.clone(),
        thinking: Some(launch.thinking),
        residency: Some(if call.host.is_resident() { Residency::Durable } else { Residency::Session }),
        attach_command: None,
        branch: worktree.map(|tree| tree.branch.clone()),
        worktree: worktree.map(|tree| tree.path.display().to_string()),
        on: None,
        worker: None,
    };
    // Veda does not say which tools it uses.
    let access = plan.access(call).filter(|access| *access == Access::Read || plan.runner == Runner::Veda);
    RunRecord { access, ..RunRecord::new(handle, plan.task.text.clone()) }
}

fn entry(call: &Call, plan: &Plan, record: &RunRecord) -> Participant {
    let steerable = plan.runner != Runner::Veda;
    let capabilities = [
        (Capability::Steer, steerable),
        (Capability::FollowUp, steerable),
        (Capability::Stop, true),
        (Capability::Attach, plan.transport != Transport::Process),
        (Capability::Fabric, plan.recursive),
    ];
    Participant {
        id: record.handle.id.clone(),
        kind: ParticipantKind::Agent,
        name: plan.name.clone(),
        root_id: call.caller.root_id.clone(),
        parent_id: Some(call.caller.identity.id.clone()),
        program_id: plan.limits[1..].last().map(|program| program.ledger.clone()),
        phase: call.program.as_ref().and_then(|program| program.current_phase()),
        owner_host_id: call.host.id.clone(),
        owner_identity_id: call.host.caller().identity.id.clone(),
        residency: record.handle.residency,
        runner: word(&plan.runner),
        transport: word(&plan.transport),
        capabilities: capabilities.into_iter().filter_map(|(capability, has)| has.then_some(capability)).collect(),
        started_at: record.started_at,
        ..Participant::default()
    }
}

impl Driver {
    /// From here on the run is live in this host.
    pub fn new(call: &Call, plan: Plan, run: Run, inbox: Inbox) -> Box<Self> {
        let host = &call.host;
        if plan.activation.is_none() {
            host.runs.add(&run);
        }
        let log = match &plan.activation {
            Some(activation) => Log::new(host, activation.log.clone()).copied_to(activation.transcript.clone()),
            None => Log::new(host, host.config.project().log_file(run.id())),
        };
        let (queues, place, pane, conversation) = Default::default();
        let call = Call { forwarded: false, ..call.clone() };
        Box::new(Self { call, plan, run, inbox, queues, log, place, pane, conversation })
    }

    pub async fn drive(mut self: Box<Self>) {
        let (run, _duty) = (self.run.clone(), self.call.host.duty());
        let result = {
            // Pinned here, or the future would hold room for the work twice.
            let work = std::pin::pin!(self.work());
            run.0.stopped.run_until_cancelled(work).await.unwrap_or_else(|| Err(run.stop_error()))
        };
        Box::pin(self.end(result)).await;
    }

    async fn work(&mut self) -> Result<Option<serde_json::Value>> {
        self.plan_here().await?;
        Box::pin(self.take_place()).await?;
        let timeout = self.plan.timeout;
        let working = async {
            Box::pin(self.prepare()).await?;
            self.converse().await
        };
        tokio::time::timeout(timeout, working).await.unwrap_or_else(|_| {
            Err(error!(
                Timeout,
                "the agent timed out after {} ms; raise `timeoutMs` for longer work",
                timeout.as_millis()
            ))
        })
    }

    /// Waits for a provider that is not paused and for a place. A paused run holds no place.
    async fn take_place(&mut self) -> Result<()> {
        while let Some(places) = self.plan.places.clone() {
            if let Some(until) = self.paused_until() {
                self.wait(Waiting::RateLimit, tokio::time::sleep_until(until)).await?;
                continue;
            }
            let place = match places.clone().try_acquire_owned() {
                Ok(place) => Some(place),
                Err(_) => self.wait(Waiting::Place, places.acquire_owned()).await?.ok(),
            };
            if self.paused_until().is_none() {
                self.place = place;
                break;
            }
        }
        budgets::check(&self.call.host, &self.plan.limits).await
    }

    /// The participant whose lifecycle events this run gives.
    pub fn source(&self) -> &str {
        self.plan.activation.as_ref().map_or(&self.plan.launch.id, |activation| &activation.actor.id)
    }

    pub fn provider(&self) -> String {
        provider(self.plan.runner, self.run.0.record.borrow().handle.model.as_deref())
    }

    /// When the provider's pause lifts, unless a fallback model can be used now, to which this then switches.
    fn paused_until(&mut self) -> Option<Instant> {
        self.call.host.runs.pauses.until(&self.provider()).filter(|_| !self.fall_back())
    }

    /// Switches the plan to the first fallback model whose provider is not paused, or is the one that just refused.
    pub fn fall_back(&mut self) -> bool {
        let (pauses, own) = (&self.call.host.runs.pauses, self.provider());
        let is_open = |provider: String| provider == own || pauses.until(&provider).is_none();
        let models = &mut self.plan.fallback_models;
        let Some(first) = models.iter().position(|model| is_open(provider(self.plan.runner, Some(model)))) else {
            return false;
        };
        let model = models.remove(first);
        self.note(LogEvent::Notice { text: format!("{own} is rate-limited, so {model} takes over") });
        self.plan.launch.model = Some(model.clone());
        self.update(|record| record.handle.model = Some(model));
        true
    }

    /// Shows why the run is not working, and takes its messages meanwhile.
    pub async fn wait<T>(&mut self, reason: Waiting, until: impl Future<Output = T>) -> Result<T> {
        let mut until = std::pin::pin!(until);
        // A spawn's handle names its terminal at once. Polling first keeps the run's place in the line.
        if self.run.is_spawned() && self.lacks_pane() {
            if let Some(done) = until.as_mut().now_or_never() {
                return Ok(done);
            }
            // A terminal program that has no room yet is asked again at the start.
            _ = Box::pin(self.open_pane()).await;
            self.pane.iter_mut().for_each(|pane| pane.show("Waiting to start.\n"));
        }
        self.update(|record| record.waiting = Some(reason));
        let queued = self.run.0.record.borrow().handle.status == RunStatus::Queued;
        let wanted_by = self.call.program.clone().filter(|_| queued && !self.run.is_spawned());
        loop {
            tokio::select! {
                biased;
                Some(()) = async { wanted_by.as_ref()?.given_up.cancelled().await; Some(()) } => {
                    return Err(error!(Cancelled, "its program ended before it could start"));
                }
                done = &mut until => {
                    self.update(|record| record.waiting = None);
                    return Ok(done);
                }
                Ok((command, taken)) = self.inbox.recv() => {
                    self.obey(command);
                    _ = taken.send(Ok(()));
                }
                Some(line) = super::pane::typed(&mut self.pane) => {
                    self.on_typed(line)?;
                    let answer = if self.queues.unread() > 0 { "It reads this once it works.\n" } else { "" };
                    self.pane.iter_mut().for_each(|pane| pane.show(answer));
                }
            }
        }
    }

    pub fn obey(&mut self, command: Command) {
        self.keep_order(&command);
        match command {
            Command::Send(mode, text) => self.queues.of(mode).messages.push_back(text),
            Command::SetMode(queue, mode) => self.queues.of(queue).mode = mode,
        }
    }

    async fn prepare(&mut self) -> Result<()> {
        let (host, plan) = (self.call.host.clone(), &mut self.plan);
        if let Some(worktree) = &mut plan.worktree {
            let setup = self.call.settings.agents.worktree_setup.as_deref();
            let marker = host.supervisor.mark()?;
            worktree.create(setup, &marker.env()).await?;
            plan.launch.cwd.clone_from(&worktree.cwd);
        }
        if self.lacks_pane() {
            self.open_pane().await?;
        }
        let not_carried = self.plan.worktree.as_ref().map(|tree| tree.not_carried.clone());
        self.update(|record| {
            (record.handle.status, record.running_at) = (RunStatus::Running, Some(now()));
            record.handle.cwd = self.plan.launch.cwd.display().to_string();
            record.not_carried = not_carried.filter(|files| !files.is_empty());
        });
        Ok(())
    }

    pub fn update(&self, change: impl FnOnce(&mut RunRecord)) {
        self.run.0.record.send_modify(|record| {
            change(record);
            record.updated_at = now();
        });
        match &self.plan.activation {
            // Whoever follows the actor's log looks again.
            Some(_) => self.call.host.recorder.ring(),
            None => self.call.host.recorder.run(&self.run),
        }
        self.call.host.changed();
    }

    pub fn charge(&self, usage: Usage) {
        if usage == Usage::default() {
            return;
        }
        self.update(|record| record.usage += usage);
        self.call.host.announce(self.source(), Lifecycle::TokensUsage, || serde_json::to_value(usage).ok());
        let model = self.run.0.record.borrow().handle.model.clone().unwrap_or(word(&self.plan.runner));
        let charge = Charge { run_id: self.source().into(), name: self.plan.name.clone(), model, usage };
        self.call.host.recorder.charge(charge, Arc::clone(&self.plan.limits));
        if let Some(program) = &self.call.program {
            program.update(|activity| activity.usage += usage);
        }
    }

    /// Adds to the log, and to the pane if there is one.
    pub fn note(&mut self, event: LogEvent) {
        let entry = log::entry(event);
        if let Some(pane) = &mut self.pane {
            pane.show(&entry.event.to_string());
        }
        self.log.append(&entry);
    }
}

pub(super) fn status_after(error: &Error) -> RunStatus {
    match error.kind {
        ErrorKind::Cancelled => RunStatus::Stopped,
        ErrorKind::Timeout | ErrorKind::Budget => RunStatus::TimedOut,
        _ => RunStatus::Failed,
    }
}

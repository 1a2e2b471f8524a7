//! The `agents.*` actions on one-shot runs.

use std::sync::Arc;
use std::time::Duration;

use fabric_api::actions::agents::{
    self, Cleaned, Cleanup, Log, Merge, Merged, Models, QueueMode, SetFollowUpMode, SetSteeringMode, Spawn, Wait,
};
use fabric_api::{
    DeliverAs, LogView, Model, Participant, ParticipantKind, Receipt, Residency, Result, Risk, Route, RunHandle,
    RunLog, RunRecord, Runner, Thinking, Transport, bail, error, new_id,
};
use fabric_store::{StoredRun, run_channel};
use serde_json::Value;

use super::ending::{load, load_stored, notice};
use super::handle::Command;
use super::plan::{Plan, check_caller};
use super::{Run, driver, log};
use crate::actors::HeldUp;
use crate::dispatch::{Call, Perform};
use crate::participants::find;
use crate::worktrees::Worktree;
use crate::{Host, Program, resident, workers};

/// Refuses the request, or counts it against the program's limits and gives its plan.
async fn admit(call: &Call, request: agents::Run) -> Result<Plan> {
    check_caller(call)?;
    let plan = Plan::new(call, request).await?;
    plan.authorize_tools(call).await?;
    if let Some(program) = &call.program {
        if program.given_up.is_cancelled() {
            bail!(Cancelled, "the program ended before this agent could start");
        }
        program.count_start(call.settings.agents.max_per_execution)?;
        program.clock.raise_limit(Duration::from_millis(call.settings.agents.timeout_ms));
    }
    Ok(plan)
}

/// Waits for a run that exists only for this caller, and stops it if the caller goes away.
async fn attend(run: Run) -> RunRecord {
    struct Attending(Run);
    impl Drop for Attending {
        fn drop(&mut self) {
            self.0.stop("the program that waited for it was interrupted");
        }
    }
    Attending(run).0.ended().await
}

/// Puts a question of the host's own to a model without tools. It costs like any run, but needs no place or approval.
pub(crate) async fn consult(
    call: &Call,
    name: &str,
    model: Option<String>,
    task: String,
    schema: Value,
) -> Result<Value> {
    let request = agents::Run {
        task,
        model,
        name: Some(name.into()),
        transport: Some(Transport::Process),
        thinking: Some(Thinking::Low),
        tools: Some(Vec::new()),
        schema: schema.as_object().cloned(),
        ..agents::Run::default()
    };
    let call = Call { program: None, slot: None, ..call.clone() };
    let plan = Plan { places: None, ..Plan::new(&call, request).await? };
    let record = attend(driver::start(&call, plan, false).await?).await;
    record.value.ok_or_else(|| error!(Failed, "{}", record.error.unwrap_or_default()))
}

/// Says that the caller has taken the run's result, so that Main is not told of it as well.
pub(crate) async fn mark_awaited(call: &Call, who: &Participant) -> Result<()> {
    if !is_parent(call, who) {
        return Ok(());
    }
    let own = call.program.as_ref().and_then(|program| program.run_by_id(&who.id));
    call.host.runs.get(&who.id).or(own).iter().for_each(|run| run.set_awaited(true));
    call.host.store().await?.silence_run(&who.id).await
}

fn is_parent(call: &Call, who: &Participant) -> bool {
    who.parent_id.as_ref() == Some(&call.caller.identity.id)
}

/// Has the parent told of a run's end after all, if its wait is given up.
struct Waiting<'a>(&'a Call, Option<&'a Participant>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let (Call { host, settings, .. }, Some(who)) = (self.0, self.1) else { return };
        let run = host.runs.get(&who.id).inspect(|run| run.set_awaited(false));
        if run.is_none_or(|run| run.is_spawned()) && self.0.caller.is_root() && settings.agents.notify_on_complete {
            let (this, id, max_chars) = (host.clone(), who.id.clone(), settings.executor.max_output_chars);
            let notice = move |run: &StoredRun| notice(&run.summary, &run.record, max_chars);
            host.spawn(async move { this.store().await?.unsilence_run(&id, notice).await });
        }
    }
}

impl Perform for agents::Run {
    async fn perform(self, call: &Call) -> Result<RunRecord> {
        if self.residency == Some(Residency::Durable) {
            bail!(Invalid, "only agents.spawn and agents.create take `residency`; spawn the agent, then wait for it");
        }
        let start = async move {
            let plan = admit(call, self).await?;
            let held_up = if plan.recursive { HeldUp::by(call, &plan.launch.id).await? } else { None };
            Result::<_>::Ok((driver::start(call, plan, false).await?, held_up))
        };
        let (run, _held_up) = Box::pin(start).await?;
        Ok(attend(run).await)
    }
}

impl Perform for Spawn {
    async fn perform(self, call: &Call) -> Result<RunHandle> {
        let _paused = call.program.as_ref().map(|program| program.clock.pause());
        if self.0.residency == Some(Residency::Durable) && !call.host.is_resident() {
            resident::check(call).await?;
            let Plan { runner, launch, .. } = Box::pin(admit(call, self.0.clone())).await?;
            let placed = match self.0.on {
                Some(_) => self,
                None => Self(agents::Run { runner: Some(runner), model: launch.model, ..self.0 }),
            };
            let handle = resident::perform(call, &placed).await?;
            call.program.iter().for_each(|program| program.note(|activity| activity.agents.total += 1));
            watch_durable(&call.host, call.program.as_ref(), handle.id.clone());
            return Ok(handle);
        }
        let run = Box::pin(async { driver::start(call, admit(call, self.0).await?, true).await }).await?;
        Ok(run.placed().await.handle)
    }
}

/// Counts a run's end for `program`. If its host dies, only this wait gives it that end, and so its notice and event.
pub(crate) fn watch_durable(host: &Host, program: Option<&Arc<Program>>, id: String) {
    let (this, program) = (host.arc(), program.map(Arc::downgrade).unwrap_or_default());
    host.spawn(async move {
        let status = stored_end(&this, &id).await.map(|run| run.record.handle.status);
        program.upgrade().zip(status.ok()).inspect(|(program, status)| program.count_end(*status));
        Ok(())
    });
}

impl Perform for Wait {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<RunRecord> {
        let who = find(call, &self.id).await?;
        let mut waiting = Waiting(call, Some(&who).filter(|who| is_parent(call, who) && who.finished_at.is_none()));
        let _held_up = if who.finished_at.is_none() { HeldUp::by(call, &who.id).await? } else { None };
        mark_awaited(call, &who).await?;
        let record = match call.host.runs.get(&who.id) {
            Some(run) => run.ended().await,
            None => wait_elsewhere(&call.host, &who.id).await?,
        };
        waiting.1 = None;
        Ok(record)
    }
}

pub(crate) async fn wait_elsewhere(host: &Host, id: &str) -> Result<RunRecord> {
    let run = stored_end(host, id).await?;
    // The answer does not depend on it, and a merge reports the fault.
    _ = workers::bring_home(host, &run).await;
    Ok(run.record)
}

async fn stored_end(host: &Host, id: &str) -> Result<StoredRun> {
    let store = host.store().await?;
    let (mut ended, mut dead_owner) = (store.watch(&run_channel(id)).await?, None);
    loop {
        let run = load_stored(host, id).await?;
        if run.record.handle.status.has_ended() {
            return Ok(run);
        }
        // A detached program that this host cannot revive stays with its dead owner for now.
        let is_news = dead_owner.as_ref() != Some(&run.summary.owner_host_id);
        tokio::select! {
            () = ended.changed() => {}
            () = store.died(&run.summary.owner_host_id), if is_news => dead_owner = Some(run.summary.owner_host_id),
        }
    }
}

impl Perform for Log {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<LogView> {
        let Participant { id, kind, .. } = find(call, &self.id).await?;
        if kind == ParticipantKind::Actor {
            return Ok(LogView::Actor(Box::new(crate::actors::read_log(call, &self).await?)));
        }
        let (status, file) = (load(&call.host, &id).await?, call.host.config.project().log_file(&id));
        let (run_directory, log_file) =
            (file.parent().unwrap_or(&file).display().to_string(), file.display().to_string());
        let page = log::read_page(&call.host, file, &self).await?;
        Ok(LogView::Run(Box::new(RunLog { id, run_directory, log_file, status, page })))
    }
}

/// An ended run, and its worktree if it has one.
async fn ended_run(call: &Call, id: &str) -> Result<(RunHandle, Option<Worktree>)> {
    let StoredRun { record, worktree, .. } = load_stored(&call.host, &find(call, id).await?.id).await?;
    if !record.handle.status.has_ended() {
        bail!(Refused, "{} ({id}) is still running; wait for it or stop it first", record.handle.name);
    }
    let Some(worktree) = worktree else { return Ok((record.handle, None)) };
    Ok((record.handle, Some(workers::bring_here(&call.host, serde_json::from_value(worktree)?).await?)))
}

impl Perform for Merge {
    async fn perform(self, call: &Call) -> Result<Merged> {
        call.caller.require_tool("edit").or_else(|_| call.caller.require_tool("write"))?;
        match ended_run(call, &self.id).await? {
            (run, Some(worktree)) => worktree.merge(&run.name).await,
            (run, None) => {
                bail!(Refused, "{} ran without `worktree: true`, so its edits are already in place", run.name)
            }
        }
    }
}

impl Perform for Cleanup {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<Cleaned> {
        let (run, worktree) = ended_run(call, &self.id).await?;
        let cleaned = match worktree {
            Some(worktree) => worktree.clean_up(self.delete_branch.unwrap_or_default()).await?,
            None => Cleaned { cleaned: true, saved: None },
        };
        call.host.store().await?.mark_cleaned(&run.id).await?;
        Ok(cleaned)
    }
}

impl Perform for Models {
    /// Claude's list comes from starting its binary.
    fn risk(&self, call: &Call) -> Option<Risk> {
        let runner = self.runner.unwrap_or_else(|| call.default_runner(None));
        Some(if runner == Runner::Claude { Risk::Execute } else { Risk::Read })
    }

    async fn perform(self, call: &Call) -> Result<Vec<Model>> {
        let runner = self.runner.unwrap_or_else(|| call.default_runner(None));
        if self.refresh == Some(true) {
            call.backend(runner).forget_models();
        }
        call.models(runner).await
    }
}

async fn set_mode(call: &Call, id: &str, queue: DeliverAs, mode: QueueMode) -> Result<Receipt> {
    call.host.runs.live(&find(call, id).await?.id)?.command(Command::SetMode(queue, mode)).await?;
    Ok(Receipt { queued: true, message_id: new_id(), routed: Route::Local, acknowledged: None })
}

impl Perform for SetSteeringMode {
    async fn perform(self, call: &Call) -> Result<Receipt> {
        set_mode(call, &self.id, DeliverAs::Steer, self.mode).await
    }
}

impl Perform for SetFollowUpMode {
    async fn perform(self, call: &Call) -> Result<Receipt> {
        set_mode(call, &self.id, DeliverAs::FollowUp, self.mode).await
    }
}

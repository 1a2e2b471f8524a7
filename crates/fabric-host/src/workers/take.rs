//! The worker's side of a run. It is planned here again, under this machine's settings, and driven like any other.

use std::path::Component;
use std::sync::Arc;

use fabric_api::actions::agents;
use fabric_api::{Capability, Residency, Result, Risk, RunHandle, RunRecord, Runner, bail};
use fabric_runners::Launch;
use fabric_store::{Claim, StoredRun};
use futures::future::BoxFuture;

use super::{Job, commits};
use crate::Caller;
use crate::dispatch::Call;
use crate::runs::{Command, Driver, Plan, Run, blame, catch_up, check_caller, first_record};
use crate::worktrees::Worktree;

const ORPHANED: &str = "the session that requested it is gone";

pub(crate) struct Taken {
    /// An error if another version of Fabric wrote it.
    job: Result<Job>,
    /// The host whose death ends the run. A durable run has none.
    requester: Option<String>,
    /// The worktree on the requester's machine.
    home: Option<Worktree>,
}

/// Makes the run reachable at once, and gives the future that drives it to its end.
pub(super) fn take(own: &Call, claim: Claim) -> impl Future<Output = RunRecord> + use<> {
    let (host, orders) = (own.host.clone(), claim.orders::<Command>().unwrap_or_default());
    let job =
        claim.content::<Job>().map_err(|fault| fault.context("this worker cannot read the request; update Fabric"));
    let call = job.as_ref().map_or_else(|_| own.clone(), |job| call_for(own, job, claim.is_repeat));
    let StoredRun { mut record, mut summary, worktree } = claim.run;
    catch_up(&mut record, &summary);
    let request = job.as_ref().ok().map(|job| &job.request);
    if request.is_some_and(|it| it.runner.unwrap_or_else(|| call.default_runner(it.model.as_deref())) == Runner::Veda) {
        summary.capabilities.retain(|capability| !matches!(capability, Capability::Steer | Capability::FollowUp));
    }
    let launch = Launch { id: summary.id.clone(), ..Launch::default() };
    let plan =
        Plan { name: summary.name.clone(), launch, limits: call.caller.limits.clone().into(), ..Plan::default() };
    let requester = (summary.residency != Some(Residency::Durable)).then_some(claim.requester);
    let (run, inbox) = Run::new(summary, record, plan.limits.clone(), job.as_ref().is_ok_and(|job| job.spawned));
    // The requester tells a parent.
    run.set_awaited(true);
    let mut driver = Driver::new(&call, plan, run.clone(), inbox);
    orders.into_iter().for_each(|order| driver.obey(order));
    if claim.is_repeat {
        driver.note(fabric_api::LogEvent::Notice { text: "its worker was lost, so it starts again on another".into() });
    }
    let (death, home) =
        (requester.as_deref().map(|id| host.death_of(id)), worktree.and_then(|json| serde_json::from_value(json).ok()));
    driver.plan.taken = Some(Box::new(Taken { job, requester, home }));
    async move {
        let mut driving = Box::pin(driver.drive());
        tokio::select! {
            () = &mut driving => {}
            Some(()) = async { death?.await; Some(()) } => {
                run.stop(ORPHANED);
                driving.await;
            }
        }
        // The store has the log, and nothing tidies a worker.
        _ = tokio::fs::remove_file(host.config.project().log_file(run.id())).await;
        run.record()
    }
}

fn call_for(own: &Call, job: &Job, is_repeat: bool) -> Call {
    let mut cwd = own.host.config.project().checkout.clone();
    cwd.extend(job.caller.cwd.components().filter(|part| matches!(part, Component::Normal(_))));
    let mut slot = job.slot.clone();
    slot.iter_mut().for_each(|slot| Arc::make_mut(slot).nested.again |= is_repeat);
    Call { caller: Arc::new(Caller { cwd, granted: Vec::new(), ..job.caller.clone() }), slot, ..own.clone() }
}

impl Driver {
    /// Makes the real plan of a run that was taken as a job. Boxed, since an approval may itself start a run.
    pub fn plan_here(&mut self) -> BoxFuture<'_, Result<()>> {
        match self.plan.taken {
            Some(_) => Box::pin(self.replan()),
            None => Box::pin(async { Ok(()) }),
        }
    }

    async fn replan(&mut self) -> Result<()> {
        let Some(Taken { job, requester, home }) = self.plan.taken.as_deref() else { return Ok(()) };
        let (job, requester, home, call) = (job.clone()?, requester.clone(), home.clone(), self.call.clone());
        if let Some(requester) = requester
            && !call.host.store().await?.is_alive(&requester).await?
        {
            bail!(Cancelled, "{ORPHANED}");
        }
        check_caller(&call)?;
        if home.is_none() && !call.caller.cwd.is_dir() {
            bail!(Invalid, "the worker's checkout has no directory {}; use `worktree: true`", job.caller.cwd.display());
        }
        let mut plan = Plan::new(&call, agents::Run { on: None, cwd: None, worktree: None, ..job.request }).await?;
        plan.launch.id = self.run.id().into();
        // The requester's person has answered for the requester's defaults. What counts here is what this machine says.
        let lenient =
            Call { caller: Arc::new(Caller { strict: false, ..Caller::clone(&call.caller) }), ..call.clone() };
        plan.ask_for_tools(&lenient, Some(Risk::Agent)).await?;
        if let Some((home, start)) = home.zip(job.start) {
            plan.worktree = Some(Box::new(commits::take_in(&call.host, &home, &start, &plan.name).await?));
        }
        let here = first_record(&call, &plan);
        self.update(|record| {
            let RunHandle { residency, on, worker, .. } = std::mem::take(&mut record.handle);
            (record.handle, record.access) = (RunHandle { residency, on, worker, ..here.handle }, here.access);
        });
        self.plan = Plan { taken: self.plan.taken.take(), ..plan };
        Ok(())
    }

    /// Stores a command with the job, for the next worker if this one is lost. It is queued ahead of the receipt.
    pub fn keep_order(&self, command: &Command) {
        if self.plan.taken.is_some() {
            let (host, id, command) = (self.call.host.clone(), self.run.id().to_owned(), command.clone());
            self.call.host.spawn(async move { host.store().await?.note_order(&id, &command).await });
        }
    }

    /// Sends the commits off. From then on the run's worktree is the one on the requester's machine.
    pub async fn send_home(&mut self, record: &mut RunRecord) {
        let Some(mut home) = self.plan.taken.as_mut().and_then(|taken| taken.home.take()) else { return };
        if let (Some(here), Some(changes)) = (self.plan.worktree.take(), record.changes.clone()) {
            match commits::send_back(&self.call.host, &here, changes.commit).await {
                Ok((parcel, nested)) => {
                    home.arriving = Some(parcel);
                    if let Some(saved) = nested {
                        blame(record, format!("its work in a nested repository stays on the worker, under {saved}"));
                    }
                }
                Err(fault) => {
                    record.changes = None;
                    blame(record, format!("its work stays on the worker, on the branch {}: {fault}", here.branch));
                }
            }
        }
        let handle = &mut record.handle;
        (handle.branch, handle.worktree) = (Some(home.branch.clone()), Some(home.path.display().to_string()));
        handle.cwd = home.cwd.display().to_string();
        self.plan.worktree = Some(Box::new(home));
    }
}

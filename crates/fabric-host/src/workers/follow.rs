//! The requester's side of a run on a worker: it mirrors the progress, and passes on messages and a stop.

use std::time::Duration;

use fabric_api::actions::agents::{SetFollowUpMode, SetSteeringMode};
use fabric_api::actions::participants::{FollowUp, Steer, Stop};
use fabric_api::{Action, DeliverAs, ErrorKind, Result, bail};
use fabric_store::StoredRun;

use super::bring_home;
use super::deaths::Death;
use super::news::News;
use crate::participants::forward_to_host;
use crate::runs::{Command, Driver, blame, catch_up, load_stored};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Driver {
    /// Takes the place of `drive`.
    pub async fn follow(mut self: Box<Self>, mut news: News) {
        let (host, _duty) = (self.call.host.clone(), self.call.host.duty());
        let run = match self.accompany(&mut news).await {
            Ok(run) => run,
            Err(fault) => return Box::pin(self.end(Err(fault))).await,
        };
        self.close_inbox();
        self.count_usage(&run);
        let arrived = Box::pin(bring_home(&host, &run)).await;
        let mut record = run.record;
        if let Err(fault) = arrived {
            blame(&mut record, format!("its commits did not arrive, and agents.merge will try again: {fault}"));
        }
        host.runs.forget(self.run.id());
        Box::pin(self.publish(record)).await;
    }

    /// Gives the run as another host ended it, or the reason for which this one must.
    async fn accompany(&mut self, news: &mut News) -> Result<StoredRun> {
        let (host, run) = (self.call.host.clone(), self.run.clone());
        let mut wanted_by = self.call.program.clone().filter(|_| !run.is_spawned());
        let mut worker: Option<(String, Death)> = None;
        loop {
            let (death, program) = (worker.as_ref().map(|(_, death)| death.clone()), wanted_by.clone());
            let owner = worker.as_ref().map_or(&host.id, |(id, _)| id).clone();
            tokio::select! {
                biased;
                Some(stored) = news.changes.recv() => {
                    if stored.summary.finished_at.is_some() {
                        return Ok(stored);
                    }
                    let owner = Some(&stored.summary.owner_host_id).filter(|owner| **owner != host.id);
                    worker = owner.map(|owner| (owner.clone(), host.death_of(owner)));
                    wanted_by = wanted_by.filter(|_| worker.is_none());
                    self.mirror(&stored);
                }
                () = run.0.stopped.cancelled() => match Box::pin(self.stop_there(owner)).await {
                    Ok(Some(stored)) => return Ok(stored),
                    Err(_) if !host.is_closing() => tokio::time::sleep(RETRY_PAUSE).await,
                    // A worker that did not hear of the stop finds this host gone.
                    Ok(None) | Err(_) => return Err(run.stop_error()),
                },
                Some(()) = async { program?.given_up.cancelled().await; Some(()) } => {
                    wanted_by = None;
                    if host.store().await?.withdraw_job(run.id()).await == Ok(true) {
                        bail!(Cancelled, "its program ended before it could start");
                    }
                }
                // Loading has the run wait again or ends it, and the news follows.
                Some(()) = async { death?.await; Some(()) } => match Box::pin(load_stored(&host, run.id())).await {
                    Ok(_) => worker = None,
                    Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
                },
                Ok((command, taken)) = self.inbox.recv() => {
                    _ = taken.send(Box::pin(self.pass_on(owner, command)).await);
                }
            }
        }
    }

    /// Nothing of this is saved: the store has it from the run's owner.
    fn mirror(&self, stored: &StoredRun) {
        self.count_usage(stored);
        self.run.0.record.send_modify(|record| catch_up(record, &stored.summary));
        self.call.host.changed();
    }

    fn count_usage(&self, stored: &StoredRun) {
        let more = stored.summary.usage.unwrap_or_default() - self.run.0.record.borrow().usage;
        self.call.program.iter().for_each(|program| program.update(|activity| activity.usage += more));
    }

    /// Gives the ended run, or `None` if no worker had it.
    async fn stop_there(&mut self, mut owner: String) -> Result<Option<StoredRun>> {
        let (host, id) = (self.call.host.clone(), self.run.id().to_owned());
        let store = host.store().await?;
        if self.run.is_spawned() && host.is_closing() && !host.is_resident() {
            store.silence_run(&id).await?;
        }
        loop {
            if owner == host.id && store.withdraw_job(&id).await? {
                return Ok(None);
            }
            let sent = if owner == host.id { Ok(()) } else { self.send(&owner, Stop { id: id.clone() }).await };
            let stored = load_stored(&host, &id).await?;
            if stored.summary.finished_at.is_some() {
                return Ok(Some(stored));
            }
            if stored.summary.owner_host_id == owner {
                sent?;
            }
            owner = stored.summary.owner_host_id;
        }
    }

    async fn pass_on(&mut self, mut owner: String, command: Command) -> Result<()> {
        let (host, id) = (self.call.host.clone(), self.run.id().to_owned());
        loop {
            if owner != host.id {
                match self.send_command(&owner, command.clone()).await {
                    Err(fault) if fault.kind == ErrorKind::Stale => {}
                    answer => return answer,
                }
            } else if host.store().await?.add_order(&id, &command).await? {
                return Ok(());
            }
            let stored = load_stored(&host, &id).await?;
            if stored.summary.finished_at.is_some() {
                return Err(self.run.ended_error());
            }
            owner = stored.summary.owner_host_id;
        }
    }

    async fn send_command(&mut self, worker: &str, command: Command) -> Result<()> {
        let id = self.run.id().to_owned();
        match command {
            Command::Send(DeliverAs::Steer, message) => self.send(worker, Steer { id, message, data: None }).await,
            Command::Send(_, message) => self.send(worker, FollowUp { id, message, data: None }).await,
            Command::SetMode(DeliverAs::Steer, mode) => self.send(worker, SetSteeringMode { id, mode }).await,
            Command::SetMode(_, mode) => self.send(worker, SetFollowUpMode { id, mode }).await,
        }
    }

    async fn send(&mut self, worker: &str, action: impl Action) -> Result<()> {
        let name = format!("{} ({})", self.plan.name, self.run.id());
        forward_to_host(&self.call, worker, &name, &action).await.map(drop)
    }
}

//! A worktree's commits, to a worker and back, as parcels in the store.

use std::time::{Duration, Instant};

use fabric_api::{Result, bail, new_id};
use fabric_store::StoredRun;
use tokio::sync::Mutex;

use crate::Host;
use crate::worktrees::{Parcel, Worktree};

/// Well within the shortest time for which the store keeps a parcel.
const REUSE: Duration = Duration::from_secs(600);

/// Lets a fan-out from one commit share one parcel.
#[derive(Default)]
pub(super) struct LastSent(Mutex<Option<(Parcel, Vec<String>, Instant)>>);

/// Stores what a worker may lack of the commit that the worktree starts from: whatever has not been pushed.
pub(super) async fn send_out(host: &Host, worktree: &mut Worktree) -> Result<Parcel> {
    receive(host, worktree).await?;
    let (commit, pushed) = (worktree.depart().await?, worktree.pushed().await?);
    let mut last = host.remote.last_sent.0.lock().await;
    if let Some((parcel, known, at)) = &*last
        && (&parcel.commit, known) == (&commit, &pushed)
        && at.elapsed() < REUSE
    {
        return Ok(parcel.clone());
    }
    let pack = worktree.pack(&commit, &pushed).await.map_err(|fault| fault.context("push your commits first"))?;
    let parcel = Parcel { id: host.store().await?.send_parcel(&pack).await?, commit };
    Ok(last.insert((parcel, pushed, Instant::now())).0.clone())
}

/// Plans the worker's counterpart of `home`. Each attempt has its own, since a lost worker may still write to its one.
pub(super) async fn take_in(host: &Host, home: &Worktree, start: &Parcel, name: &str) -> Result<Worktree> {
    let project = host.config.project();
    let mut here = Worktree::plan(&project.checkout, &project.worktrees_dir(), name, &new_id()).await?;
    here.stand_in_for(home, start, host.store().await?.parcel(&start.id)).await?;
    Ok(here)
}

/// Stores what the run has added, and then removes the worker's worktree. Also gives the ref of any nested repository.
pub(super) async fn send_back(host: &Host, here: &Worktree, commit: String) -> Result<(Parcel, Option<String>)> {
    let pack = here.pack(&commit, std::slice::from_ref(&here.base)).await?;
    let parcel = Parcel { id: host.store().await?.send_parcel(&pack).await?, commit };
    let saved = here.save_and_remove(true).await.inspect_err(|fault| host.front.warn(&fault.message));
    let [_, nested] = saved.unwrap_or_default();
    Ok((parcel, nested))
}

/// Gives an ended run its branch and worktree on this machine, if it was requested here and they are still to come.
pub(crate) async fn bring_home(host: &Host, run: &StoredRun) -> Result<()> {
    match &run.worktree {
        Some(worktree) => receive(host, &serde_json::from_value(worktree.clone())?).await,
        None => Ok(()),
    }
}

/// Gives an ended run's worktree on this machine. Only a worker's commits can come to another than the requester's.
pub(crate) async fn bring_here(host: &Host, mut worktree: Worktree) -> Result<Worktree> {
    if !worktree.is_here() && host.store().await?.is_shared() {
        let (project, branch) = (host.config.project(), &worktree.branch);
        if worktree.arriving.is_none() {
            bail!(NotFound, "the branch {branch} is on the machine that made it; do this there, or run the agent anew");
        }
        worktree = worktree.in_clone(&project.checkout, &project.worktrees_dir()).await?;
    }
    receive(host, &worktree).await.map(|()| worktree)
}

async fn receive(host: &Host, worktree: &Worktree) -> Result<()> {
    let Some(parcel) = &worktree.arriving else { return Ok(()) };
    Box::pin(worktree.receive(parcel, host.store().await?.parcel(&parcel.id))).await
}

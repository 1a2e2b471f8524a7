//! Which host runs an actor. One whose host has died is an orphan until exactly one other adopts it.

use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Action, Residency, Result, Risk, bail};
use fabric_store::{ACTORS, Owner, StoredActor};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::grants::Creator;
use super::{depth, events, worker};
use crate::dispatch::{Call, Perform};
use crate::upkeep::persist;
use crate::{Host, resident};

/// How long a session that has just gone has to come back, as it does on a reload, before a peer takes its actors.
const GRACE: Duration = Duration::from_secs(2);

pub(super) fn is_command(root_id: &str) -> bool {
    root_id.starts_with("shell:")
}

impl Host {
    pub(super) fn as_owner(&self, root_id: &str) -> Owner {
        Owner { host_id: self.id.clone(), identity_id: self.caller().identity.id.clone(), root_id: root_id.into() }
    }

    /// Whether it is a person's session, rather than a command or a child.
    fn adopts(&self) -> bool {
        self.root.lock().as_ref().is_some_and(|root| !is_command(&root.id)) && !self.is_closing()
    }

    /// Ends the workers of a host that is closing. Their mail waits for the next owner.
    pub(crate) async fn suspend_actors(&self) {
        self.actors.retry();
        self.actors.tasks.close();
        // A store that takes no writes must not keep the process from ending.
        _ = tokio::time::timeout(Duration::from_secs(15), self.actors.tasks.wait()).await;
    }
}

pub(super) async fn is_orphan(host: &Host, actor: &StoredActor) -> Result<bool> {
    Ok(actor.owner.host_id != host.id && !host.store().await?.is_alive(&actor.owner.host_id).await?)
}

/// The actor, given a live host first if it has none and the caller can give it one.
pub(super) async fn claim(call: &Call, actor: StoredActor) -> Result<StoredActor> {
    let host = &call.host;
    if actor.stopped || !is_orphan(host, &actor).await? {
        return Ok(actor);
    }
    let program_id = call.program.as_ref().map(|program| program.id.clone());
    let is_resumed_creator = program_id.is_some() && Creator::of(&actor)?.program_id == program_id;
    match actor.definition.residency {
        Residency::Durable if host.is_resident() => adopt(host, &actor, &actor.owner.root_id).await?,
        Residency::Durable => resident::perform(call, &Revive { id: actor.id.clone() }).await?,
        Residency::Session if host.adopts() || is_resumed_creator => {
            adopt(host, &actor, &host.caller().root_id).await?;
        }
        Residency::Session => {}
    }
    call.actor(&actor.id).await
}

/// Takes back the session actors that an earlier attempt of the calling program created, with their mail.
pub(crate) async fn reclaim(call: &Call) -> Result<()> {
    let (Some(program), Ok(store)) = (&call.program, call.actor_store().await) else { return Ok(()) };
    for actor in store.actors(call.actor_scope()).await? {
        if actor.definition.residency == Residency::Session
            && Creator::of(&actor)?.program_id.as_ref() == Some(&program.id)
        {
            claim(call, store.change_actor(&actor.id, |actor| Creator::renew_limits(actor, call)).await?).await?;
        }
    }
    Ok(())
}

/// Has a resident host take over a durable actor whose own has died.
#[derive(Deserialize, JsonSchema, Serialize)]
pub(crate) struct Revive {
    id: String,
}

impl Action for Revive {
    const NAME: &str = "agents.revive";
    const RISK: Option<Risk> = Some(Risk::Agent);
    type Output = ();
}

impl Perform for Revive {
    async fn perform(self, call: &Call) -> Result<()> {
        Box::pin(claim(call, call.actor(&self.id).await?)).await.map(drop)
    }
}

/// Like [`claim`], for a caller that needs the actor to work.
pub(super) async fn require_host(call: &Call, actor: StoredActor) -> Result<StoredActor> {
    let actor = claim(call, actor).await?;
    if !actor.stopped && is_orphan(&call.host, &actor).await? {
        bail!(
            Stale,
            "the session that owned the actor {} has ended; open a session in this project, which adopts it, \
             or create actors with residency: \"durable\"",
            actor.definition.name
        );
    }
    Ok(actor)
}

async fn adopt(host: &Arc<Host>, actor: &StoredActor, root_id: &str) -> Result<()> {
    let (id, epoch, owner, this) = (actor.id.clone(), actor.epoch, host.as_owner(root_id), host.clone());
    host.take_on(async move { this.store().await?.adopt_actor(&id, epoch, owner).await }).await.map(drop)
}

impl Host {
    /// Serves the actor that `acquire` makes this host's. A caller that goes away meanwhile leaves none unserved.
    pub(super) fn take_on(
        &self,
        acquire: impl Future<Output = Result<Option<StoredActor>>> + Send + 'static,
    ) -> BoxFuture<'static, Result<Option<StoredActor>>> {
        let host = self.arc();
        let task = self.actors.tasks.spawn(async move {
            let Some(actor) = acquire.await? else { return Ok(None) };
            worker::start(&host, &actor).await?;
            host.changed();
            Ok(Some(actor))
        });
        Box::pin(async { task.await.map_err(std::io::Error::from)? })
    }
}

/// Returns once a session has adopted the orphans that it finds, and listens for its actors' events.
pub(crate) async fn restore(host: &Arc<Host>) -> Result<()> {
    let once = || async {
        if host.adopts() {
            adopt_present_orphans(host).await?;
            events::start(host).await?;
            host.spawn(adopt_later_orphans(host.clone()));
            host.spawn(depth::follow_main_tools(host.clone()));
        }
        Ok(())
    };
    host.actors.restored.get_or_try_init(once).await.copied()
}

async fn adopt_later_orphans(host: Arc<Host>) -> Result<()> {
    let store = host.store().await?;
    let mut changes = store.watch(ACTORS).await?;
    loop {
        let others = persist(|| adopt_present_orphans(&host)).await;
        let mut deaths: FuturesUnordered<_> = others.iter().map(|other| store.died(other)).collect();
        tokio::select! {
            biased;
            Some(()) = deaths.next() => tokio::time::sleep(GRACE).await,
            () = changes.changed() => {}
        }
    }
}

/// Gives the other hosts that own actors and are alive.
async fn adopt_present_orphans(host: &Arc<Host>) -> Result<Vec<String>> {
    let call = host.call_by(host.caller())?;
    let Ok(store) = call.actor_store().await else { return Ok(Vec::new()) };
    let mut alive = Vec::new();
    for other in store.actor_hosts(call.actor_scope()).await?.into_iter().filter(|other| *other != host.id) {
        if store.is_alive(&other).await? {
            alive.push(other);
            continue;
        }
        for orphan in store.actors_of_host(call.actor_scope(), &other).await? {
            let name = orphan.definition.name.clone();
            if let Err(fault) = claim(&call, orphan).await {
                host.front.warn(&format!("the actor {name} could not be restored: {fault}"));
            }
        }
    }
    Ok(alive)
}

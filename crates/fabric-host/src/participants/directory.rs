//! Views of the project's one directory.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use fabric_api::actions::participants::{Described, List, Main, Members, Peers, Scope, Status, WhoAmI};
use fabric_api::text::head;
use fabric_api::{Participant, ParticipantKind, Residency, Result, RootView, bail};
use fabric_store::{DIRECTORY, Watch};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use super::control::forward;
use crate::dispatch::{Call, Perform};
use crate::{Host, runs};

const OWNER_PATIENCE: Duration = Duration::from_secs(2);

fn live_here(host: &Host, id: &str) -> Option<Participant> {
    host.runs.get(id).map(|run| run.summary()).or_else(|| host.root.lock().clone().filter(|root| root.id == id))
}

/// Puts this host's own, fresher state over what is stored, and says whose host has died.
pub(crate) async fn refresh(host: &Host, participants: Vec<Participant>) -> Result<Vec<Participant>> {
    refresh_checking(host, participants, |_| true).await
}

async fn refresh_checking(
    host: &Host,
    mut participants: Vec<Participant>,
    matters: impl Fn(&Participant) -> bool,
) -> Result<Vec<Participant>> {
    let store = host.store().await?;
    let mut alive = HashMap::new();
    for who in &mut participants {
        // A run that this host follows on a worker counts as its own.
        let is_own = who.owner_host_id == host.id || who.on.is_some();
        if let Some(fresh) = live_here(host, &who.id).filter(|_| is_own) {
            *who = fresh;
        } else if who.owner_host_id != host.id && who.finished_at.is_none() && matters(who) {
            if !alive.contains_key(&who.owner_host_id) {
                alive.insert(who.owner_host_id.clone(), store.is_alive(&who.owner_host_id).await?);
            }
            who.stale = !alive[&who.owner_host_id];
        }
        who.local = who.owner_host_id == host.id;
    }
    Ok(participants)
}

/// Everyone who has not left, stale ones included.
pub(crate) async fn directory(host: &Host) -> Result<Vec<Participant>> {
    refresh(host, host.store().await?.directory().await?).await
}

/// Tells when any host's participants or programs have changed, a host's death included.
pub struct DirectoryWatch<'a> {
    host: &'a Host,
    rung: Watch,
    /// The hosts whose deaths it has told of.
    dead: HashSet<String>,
}

impl Host {
    /// The agents under this host's root, ended ones too, oldest first.
    pub async fn lineage(&self) -> Result<Vec<Participant>> {
        refresh(self, self.store().await?.lineage(&self.caller().root_id).await?).await
    }

    pub async fn watch_directory(&self) -> Result<DirectoryWatch<'_>> {
        Ok(DirectoryWatch { host: self, rung: self.store().await?.watch(DIRECTORY).await?, dead: HashSet::new() })
    }
}

impl DirectoryWatch<'_> {
    /// Cancel-safe.
    pub async fn changed(&mut self) -> Result<()> {
        let (host, told) = (self.host, &mut self.dead);
        let any_death = async {
            let (store, everyone) = (host.store().await?, directory(host).await?);
            let dead = everyone.iter().filter(|who| who.stale).map(|who| who.owner_host_id.clone()).collect();
            // A host that died while nobody was waiting here rang nothing.
            if !std::mem::replace(told, dead).is_superset(told) {
                return Ok(());
            }
            let others: HashSet<&str> =
                everyone.iter().filter(|who| !who.stale && !who.local).map(|who| &*who.owner_host_id).collect();
            let mut deaths: FuturesUnordered<_> = others.into_iter().map(|other| store.died(other)).collect();
            match deaths.next().await {
                Some(()) => Ok(()),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.rung.changed() => Ok(()),
            died = any_death => died,
        }
    }
}

/// The participant that `id` names: in full, by a unique start, as `"main"`, or by an actor's name. It may have ended.
pub(crate) async fn find(call: &Call, id: &str) -> Result<Participant> {
    find_checking(call, id, |_| true).await
}

/// Like [`find`], but says whether its host has died only if that `matters`, since asking takes a round trip.
pub(super) async fn find_checking(
    call: &Call,
    id: &str,
    matters: impl Fn(&Participant) -> bool,
) -> Result<Participant> {
    let id = if id == "main" { &call.caller.root_id } else { id };
    // The sender of a command has just looked it up.
    if let Some(own) = live_here(&call.host, id).filter(|_| call.forwarded) {
        return Ok(Participant { local: true, ..own });
    }
    let mut found = call.host.store().await?.participants_by_prefix(id).await?;
    if found.first().is_none_or(|first| first.id != id)
        && let Ok(Some(actor)) = call.actor_named(id).await
    {
        return Ok(refresh(&call.host, vec![actor.summary()]).await?.remove(0));
    }
    match found.first() {
        Some(first) if first.id == id || found.len() == 1 && id.len() >= 4 => found.truncate(1),
        Some(_) => bail!(Invalid, "`{id}` is too short to name one participant; give more of the id"),
        None => bail!(NotFound, "there is no participant `{id}`; `fabric ps` or agents.members() lists the live ones"),
    }
    Ok(refresh_checking(&call.host, found, matters).await?.remove(0))
}

fn root_view(root: Participant, kind: &str, name: String) -> RootView {
    RootView {
        id: root.id,
        name,
        kind: kind.into(),
        status: root.status,
        runner: root.runner,
        transport: root.transport,
        cwd: root.cwd,
        session_id: root.session_id,
        model: root.model,
        thinking: root.thinking,
        started_at: Some(root.started_at),
        updated_at: root.updated_at,
        pending_messages: root.pending_messages.unwrap_or_default(),
        local: root.local,
    }
}

impl Call {
    /// Whether the caller may see a participant's prompt and result, not only its summary.
    pub fn owns(&self, who: &Participant) -> bool {
        let of_program = self.program.as_ref().is_some_and(|program| who.program_id.as_ref() == Some(&program.id));
        // A worker or a resident host may serve several roots.
        let of_session = who.local && who.root_id == self.caller.root_id;
        of_session || of_program || who.parent_id.as_ref() == Some(&self.caller.identity.id)
    }

    async fn describe(&self, who: Participant) -> Result<Described> {
        if who.kind == ParticipantKind::Agent && self.owns(&who) {
            return Ok(Described::Run(Box::new(runs::load(&self.host, &who.id).await?)));
        }
        if who.kind == ParticipantKind::Actor && self.owns(&who) {
            return Ok(Described::Actor(Box::new(self.actor_info(self.actor(&who.id).await?))));
        }
        Ok(Described::Participant(Box::new(who)))
    }
}

impl Perform for WhoAmI {
    async fn perform(self, call: &Call) -> Result<Participant> {
        Ok(Participant { local: true, ..find(call, &call.caller.identity.id).await? })
    }
}

impl Perform for Main {
    async fn perform(self, call: &Call) -> Result<RootView> {
        let mut root = find(call, "main").await?;
        if !call.caller.is_root() {
            root.status = "remote".into();
        }
        Ok(root_view(root, "main", "Main".into()))
    }
}

impl Perform for Peers {
    async fn perform(self, call: &Call) -> Result<Vec<RootView>> {
        let roots = Members { kinds: Some(vec![ParticipantKind::Root]), ..Members::default() }.perform(call).await?;
        let peer = |root: Participant| {
            let name = format!("Peer {}", head(root.id.rsplit(':').next().unwrap_or_default(), 8));
            root_view(root, "peer", name)
        };
        Ok(roots.into_iter().filter(|root| root.id != call.caller.root_id).map(peer).collect())
    }
}

impl Perform for Members {
    async fn perform(self, call: &Call) -> Result<Vec<Participant>> {
        let scope = if call.settings.mesh.enabled { self.scope } else { Some(Scope::Local) };
        let mut members = directory(&call.host).await?;
        members.retain(|who| {
            let in_scope = match scope.unwrap_or(Scope::Project) {
                Scope::Local => who.local,
                Scope::Lineage => who.root_id == call.caller.root_id,
                Scope::Project => true,
            };
            let of_kind = self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&who.kind));
            in_scope && of_kind && (!who.stale || self.include_stale == Some(true))
        });
        members.truncate(self.limit.unwrap_or(usize::MAX));
        Ok(members)
    }
}

impl Perform for List {
    async fn perform(self, call: &Call) -> Result<Vec<Described>> {
        let root_id = &call.caller.root_id;
        let mut agents = refresh(&call.host, call.host.store().await?.lineage(root_id).await?).await?;
        match self.scope.unwrap_or(Scope::Local) {
            Scope::Local => agents.retain(|who| who.parent_id.as_ref() == Some(&call.caller.identity.id)),
            Scope::Lineage => {}
            Scope::Project => {
                let live = Members { kinds: Some(vec![ParticipantKind::Agent]), ..Members::default() };
                agents.extend(live.perform(call).await?.into_iter().filter(|who| who.root_id != *root_id));
            }
        }
        let mut described = Vec::new();
        for who in agents.into_iter().filter(|who| who.cleaned.is_none() && (!who.stale || call.owns(who))) {
            described.push(call.describe(who).await?);
        }
        Ok(described)
    }
}

impl Perform for Status {
    async fn perform(self, call: &Call) -> Result<Described> {
        let mut who = find(call, &self.id).await?;
        if who.stale && who.kind == ParticipantKind::Agent {
            runs::load(&call.host, &who.id).await?;
            who = find(call, &who.id).await?;
        }
        // The text so far is not stored, so it comes from the owner, unless that is slow to answer.
        if who.kind == ParticipantKind::Agent
            && (who.residency, who.finished_at) == (Some(Residency::Durable), None)
            && !who.local
            && call.owns(&who)
            && let Ok(Ok(run @ Described::Run(_))) = timeout(OWNER_PATIENCE, Box::pin(forward(call, &who, &self))).await
        {
            return Ok(run);
        }
        call.describe(who).await
    }
}

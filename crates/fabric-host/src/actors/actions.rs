//! Making, reading, stopping and removing actors.

use fabric_api::actions::actors::{ActorRemoved, Actors, Create, Export, Import, Inspect, Messages, Registry, Remove};
use fabric_api::actions::agents::{Log, LogPart};
use fabric_api::actions::participants::Stop;
use fabric_api::{
    ActivationLog, ActorDefinition, ActorInfo, ActorLog, ActorMessage, ActorOrTemplate, ActorTemplate, Binding,
    ErrorKind, LogPage, Residency, Result, bail, error, new_id,
};
use fabric_store::StoredActor;

use super::grants::Creator;
use super::ownership::{claim, is_command, is_orphan};
use super::templates::Library;
use super::{activation, definition, requirements};
use crate::config::Trust;
use crate::dispatch::{Call, Perform};
use crate::participants::forward;
use crate::resident;
use crate::runs::{self, Plan};

const DEFAULT_MESSAGES: usize = 50;

/// Refuses what the caller could not start as a one-shot agent either, and gives the model that it would run on.
pub(super) async fn authorize(call: &Call, definition: &ActorDefinition) -> Result<Option<String>> {
    let binding = Binding { model: definition.model.clone(), thinking: definition.thinking };
    let plan = Plan::new(call, activation::request(definition, binding, definition.instructions.clone())).await?;
    if !call.forwarded {
        plan.authorize_tools(call).await?;
    }
    Ok(plan.launch.model)
}

/// A command that runs again, or a program that is resumed with another actor, must not fail on the name it left.
async fn is_left_over(call: &Call, actor: &StoredActor) -> Result<bool> {
    if actor.definition.residency != Residency::Session {
        return Ok(false);
    }
    let is_own = call.program.is_some()
        && Creator::of(actor)?.program_id == call.program.as_ref().map(|program| program.id.clone());
    Ok(is_own && call.has_left_behind(&actor.id)
        || is_command(&actor.owner.root_id) && is_orphan(&call.host, actor).await?)
}

async fn create(call: &Call, mut definition: ActorDefinition) -> Result<ActorInfo> {
    let (host, store) = (&call.host, call.actor_store().await?.clone());
    runs::check_caller(call)?;
    definition.runner.get_or_insert_with(|| call.default_runner(definition.model.as_deref()));
    definition::admit(call, &mut definition).await?;
    if definition.requirements().iter().any(|required| required.reference.starts_with("mcp.")) {
        call.caller.require_servers()?;
    }
    definition.model = authorize(call, &definition).await?;
    if let Some(program) = &call.program {
        program.count_start(call.settings.agents.max_per_execution)?;
    }
    if definition.residency == Residency::Durable && !host.is_resident() {
        let _paused = call.program.as_ref().map(|program| program.clock.pause());
        let name = definition.name.clone();
        resident::perform(call, &Create { definition, scope: Registry::Project }).await?;
        host.listen_for_actors().await;
        return Ok(call.actor_info(call.actor(&name).await?));
    }
    if let Some(former) = call.actor_named(&definition.name).await?
        && is_left_over(call, &former).await?
    {
        if let queued @ 1.. = former.queued() {
            host.front.warn(&format!(
                "{} replaces an earlier run's actor, which had {queued} message(s) unread",
                definition.name
            ));
        }
        stop(call, &former.id).await?;
        store.remove_actor(&former.id).await?;
        host.actor_files(&former.id).remove().await;
    }
    let view = requirements::resolve(host, &definition).await?;
    let actor = StoredActor {
        id: new_id(),
        scope: call.actor_scope().into(),
        definition,
        creator: serde_json::to_value(Creator::new(call))?,
        owner: host.as_owner(&call.caller.root_id),
        missing_capabilities: view.missing,
        ..StoredActor::default()
    };
    let created = host.take_on(async move { store.create_actor(actor).await.map(Some) }).await?;
    host.listen_for_actors().await;
    Ok(call.actor_info(created.expect("creating gives an actor or an error")))
}

impl Perform for Create {
    async fn reaches_out(&self, _: &Call) -> bool {
        self.scope == Registry::Global
    }

    async fn perform(mut self, call: &Call) -> Result<ActorOrTemplate> {
        if self.scope == Registry::Project {
            return Ok(ActorOrTemplate::Actor(Box::pin(create(call, self.definition)).await?.into()));
        }
        definition::admit(call, &mut self.definition).await?;
        Ok(ActorOrTemplate::Template(Library::of(call).add(self.definition, false).await?.into()))
    }
}

impl Perform for Import {
    async fn perform(self, call: &Call) -> Result<ActorInfo> {
        let key = self.id.or(self.name).ok_or_else(|| error!(Invalid, "give the template's `name` or `id`"))?;
        let template = Library::of(call).get(&key)?.definition;
        Box::pin(create(call, ActorDefinition { name: self.new_name.unwrap_or(template.name), ..template })).await
    }
}

impl Perform for Export {
    async fn reaches_out(&self, _: &Call) -> bool {
        true
    }

    async fn perform(self, call: &Call) -> Result<ActorTemplate> {
        Library::of(call).add(call.actor(&self.id).await?.definition, self.overwrite == Some(true)).await
    }
}

impl Perform for Actors {
    async fn perform(self, call: &Call) -> Result<Vec<ActorOrTemplate>> {
        if self.scope == Registry::Global {
            let templates = Library::of(call).list(|fault| {
                if call.host.actors.warned.lock().insert(fault.into()) {
                    call.host.front.warn(fault)
                }
            })?;
            return Ok(templates.into_iter().map(Box::new).map(ActorOrTemplate::Template).collect());
        }
        if !call.settings.mesh.enabled || call.host.config.trust()? == Trust::Refused {
            return Ok(Vec::new());
        }
        let actors = call.host.store().await?.actors(call.actor_scope()).await?;
        Ok(actors.into_iter().map(|actor| ActorOrTemplate::Actor(call.actor_info(actor).into())).collect())
    }
}

impl Perform for Inspect {
    async fn perform(self, call: &Call) -> Result<ActorInfo> {
        Ok(call.actor_info(call.actor(&self.id).await?))
    }
}

impl Perform for Messages {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign_actor(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<Vec<ActorMessage>> {
        let id = call.actor(&self.id).await?.id;
        call.host.store().await?.actor_messages(&id, self.limit.unwrap_or(DEFAULT_MESSAGES)).await
    }
}

pub(crate) async fn read_log(call: &Call, request: &Log) -> Result<ActorLog> {
    let actor = call.actor(&request.id).await?;
    let (files, name) = (call.host.actor_files(&actor.id), actor.definition.name);
    let part = request.part.unwrap_or(if request.run_id.is_some() { LogPart::Run } else { LogPart::Session });
    if let Some(unknown) = request.run_id.as_ref().filter(|run_id| !actor.runs.contains(run_id)) {
        bail!(NotFound, "{name} keeps no log of a run `{unknown}`; it keeps: {}", actor.runs.join(", "));
    }
    let session = match part {
        LogPart::Run => LogPage::default(),
        _ => runs::read_page(&call.host, files.transcript(), request).await?,
    };
    let mut run = None;
    if let Some(run_id) = request.run_id.as_ref().or(actor.runs.last()).filter(|_| part != LogPart::Session) {
        let page = runs::read_page(&call.host, files.run_log(run_id), request).await?;
        run = Some(ActivationLog { run_id: run_id.clone(), status: files.status(&call.host, run_id).await, page });
    }
    Ok(ActorLog {
        actor_id: actor.id,
        actor_name: name,
        stopped: actor.stopped,
        session_file: files.transcript().display().to_string(),
        log_dir: files.runs().display().to_string(),
        session: session.events,
        session_has_more: session.has_more,
        session_before: session.before,
        run,
        retained_runs: actor.runs,
    })
}

/// Stops an actor, and waits until its owner, if it has one, has ended its processes.
pub(crate) async fn stop(call: &Call, id: &str) -> Result<StoredActor> {
    let (host, actor) = (&call.host, call.actor(id).await?);
    if actor.owner.host_id != host.id && !actor.stopped && !is_orphan(host, &actor).await? {
        match forward(call, &actor.summary(), &Stop { id: actor.id.clone() }).await {
            Err(fault) if fault.kind != ErrorKind::Stale => return Err(fault),
            _ => {}
        }
    }
    let actor = host.store().await?.stop_actor(&actor.id, "stopped").await?;
    let worker = host.actors.workers.lock().get(&actor.id).cloned();
    if let Some(worker) = worker {
        worker.ended.cancelled().await;
    }
    host.actor_files(&actor.id).forget_all_images();
    Ok(actor)
}

/// The actor, if the caller is the session that owns it or the participant that made it.
pub(super) async fn owned_by_caller(call: &Call, actor: StoredActor) -> Result<StoredActor> {
    let (actor, caller) = (claim(call, actor).await?, &call.caller.identity.id);
    if actor.owner.root_id != *caller && Creator::of(&actor)?.caller.identity.id != *caller {
        let (name, owner) = (&actor.definition.name, &actor.owner.root_id);
        bail!(Denied, "only the owner of the actor {name}, which is {owner}, can do that; any session may stop it");
    }
    Ok(actor)
}

impl Perform for Remove {
    async fn reaches_out(&self, call: &Call) -> bool {
        self.scope == Registry::Global || call.is_foreign_actor(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<ActorRemoved> {
        if self.scope == Registry::Global {
            return Ok(ActorRemoved { removed: Library::of(call).remove(self.id).await? });
        }
        let actor = call.actor(&self.id).await?;
        let id = actor.id.clone();
        if actor.definition.residency == Residency::Session && !is_orphan(&call.host, &actor).await? {
            owned_by_caller(call, actor).await?;
        }
        stop(call, &id).await?;
        let removed = call.host.store().await?.remove_actor(&id).await?;
        call.host.actor_files(&id).remove().await;
        Ok(ActorRemoved { removed })
    }
}

//! Changes to an actor or a template. A session's own model and effort are its to set; the rest is the owner's.

use fabric_api::actions::actors::{
    ClearMessages, Registry, SetDeliveryPolicy, SetEvents, SetInstructions, SetModel, SetThinking, SetTools,
};
use fabric_api::{ActorDefinition, ActorInfo, ActorOrTemplate, Binding, BindingScope, Result};
use fabric_store::StoredActor;

use super::actions::{authorize, owned_by_caller};
use super::definition::normalize;
use super::templates::Library;
use crate::dispatch::{Call, Perform};

async fn redefine(
    call: &Call,
    id: &str,
    scope: Registry,
    change: impl FnOnce(&mut ActorDefinition) + Send + 'static,
) -> Result<ActorOrTemplate> {
    let change = |definition: &mut ActorDefinition| {
        change(definition);
        normalize(definition)
    };
    if scope == Registry::Global {
        return Ok(ActorOrTemplate::Template(Library::of(call).change(id.into(), change).await?.into()));
    }
    let id = owned_by_caller(call, call.actor(id).await?).await?.id;
    let actor = call.host.store().await?.change_actor(&id, |actor| change(&mut actor.definition)).await?;
    call.host.listen_for_actors().await;
    Ok(ActorOrTemplate::Actor(call.actor_info(actor).into()))
}

async fn rebind(
    call: &Call,
    mut actor: StoredActor,
    scope: BindingScope,
    change: impl FnOnce(&mut Binding),
) -> Result<ActorInfo> {
    if scope == BindingScope::Project {
        actor = owned_by_caller(call, actor).await?;
    }
    let change = |actor: &mut StoredActor| {
        if scope == BindingScope::Project {
            let mut defaults = actor.project_defaults();
            change(&mut defaults);
            (actor.definition.model, actor.definition.thinking) = (defaults.model, defaults.thinking);
        } else {
            change(actor.bindings.entry(call.caller.root_id.clone()).or_default());
            actor.bindings.retain(|_, binding| *binding != Binding::default());
        }
        Ok(())
    };
    Ok(call.actor_info(call.host.store().await?.change_actor(&actor.id, change).await?))
}

/// The key of a model that the caller names for an actor.
pub(super) async fn place_model(call: &Call, actor: &StoredActor, model: Option<String>) -> Result<Option<String>> {
    match model.filter(|model| !model.trim().is_empty()) {
        Some(model) => call.place_model(actor.definition.runner.unwrap_or_default(), Some(&model), false).await,
        None => Ok(None),
    }
}

impl Perform for SetModel {
    async fn perform(self, call: &Call) -> Result<ActorInfo> {
        let actor = call.actor(&self.id).await?;
        let model = place_model(call, &actor, self.model).await?;
        rebind(call, actor, self.scope, |binding| binding.model = model).await
    }
}

impl Perform for SetThinking {
    async fn perform(self, call: &Call) -> Result<ActorInfo> {
        rebind(call, call.actor(&self.id).await?, self.scope, |binding| binding.thinking = self.thinking).await
    }
}

impl Perform for SetTools {
    async fn reaches_out(&self, _: &Call) -> bool {
        self.scope == Registry::Global
    }

    async fn perform(self, call: &Call) -> Result<ActorOrTemplate> {
        if self.scope == Registry::Project {
            let definition = owned_by_caller(call, call.actor(&self.id).await?).await?.definition;
            authorize(call, &ActorDefinition { tools: Some(self.tools.clone()), ..definition }).await?;
        }
        redefine(call, &self.id, self.scope, |definition| definition.tools = Some(self.tools)).await
    }
}

impl Perform for SetEvents {
    async fn reaches_out(&self, _: &Call) -> bool {
        self.scope == Registry::Global
    }

    async fn perform(self, call: &Call) -> Result<ActorOrTemplate> {
        redefine(call, &self.id, self.scope, |definition| definition.events = self.events).await
    }
}

impl Perform for SetInstructions {
    async fn reaches_out(&self, _: &Call) -> bool {
        self.scope == Registry::Global
    }

    async fn perform(self, call: &Call) -> Result<ActorOrTemplate> {
        call.check_size("text of the instructions", &self.instructions)?;
        redefine(call, &self.id, self.scope, |definition| definition.instructions = self.instructions).await
    }
}

impl Perform for SetDeliveryPolicy {
    async fn reaches_out(&self, _: &Call) -> bool {
        self.scope == Registry::Global
    }

    async fn perform(self, call: &Call) -> Result<ActorOrTemplate> {
        let policy = (self.delivery, self.trigger_turn);
        redefine(call, &self.id, self.scope, move |actor| (actor.delivery, actor.trigger_turn) = policy).await
    }
}

impl Perform for ClearMessages {
    async fn perform(self, call: &Call) -> Result<ActorInfo> {
        let id = owned_by_caller(call, call.actor(&self.id).await?).await?.id;
        Ok(call.actor_info(call.host.store().await?.clear_actor_messages(&id).await?))
    }
}

//! Persistent actors. The store holds all that they are; the host that owns one runs a `worker` for it.
//!
//! Any host posts mail and changes definitions in the store itself, which wakes that worker.

mod actions;
mod activation;
mod conversation;
mod definition;
mod depth;
mod events;
mod files;
mod grants;
mod held_up;
mod jobs;
mod messaging;
mod outcome;
mod ownership;
mod requirements;
mod rollback;
mod setters;
mod snapshot;
mod templates;
mod topics;
mod validity;
mod warm;
mod worker;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use fabric_api::settings::ActorScope;
use fabric_api::{ActorInfo, BindingLayer, BindingScope, Residency, Result, bail};
use fabric_store::{Store, StoredActor};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::TaskTracker;

pub(crate) use self::actions::{read_log, stop};
pub(crate) use self::held_up::HeldUp;
pub(crate) use self::messaging::tell;
use self::ownership::is_command;
pub(crate) use self::ownership::{Revive, reclaim, restore};
use self::worker::Handle;
use crate::config::Trust;
use crate::dispatch::Call;

/// The shortest start of an id that names an actor.
const SHORTEST_PREFIX: usize = 4;

/// The actors that a host owns.
#[derive(Default)]
pub(crate) struct Actors {
    workers: Mutex<HashMap<String, Arc<Handle>>>,
    /// What has to finish before the host closes its store.
    tasks: TaskTracker,
    warm: warm::Warm,
    /// Where activations find a place, by who waits for them.
    places: Mutex<HashMap<Option<String>, Weak<Semaphore>>>,
    topics: tokio::sync::OnceCell<()>,
    /// Set from an interrupt until the person's next input.
    halted: AtomicBool,
    /// Set once the detached program that this host runs is stopped. Its session actors' mail waits for a resume.
    is_job_stopped: AtomicBool,
    activations: AtomicU64,
    /// For each actor, how many messages failed that nobody waited for, and the last error.
    failures: Mutex<HashMap<String, (u64, String)>>,
    restored: tokio::sync::OnceCell<()>,
    relay: OnceLock<mpsc::UnboundedSender<events::Order>>,
    main_turn: depth::MainTurn,
    /// The faults of templates that were told already: screens list the templates again and again.
    warned: Mutex<HashSet<String>>,
}

impl Actors {
    fn handles(&self) -> Vec<Arc<Handle>> {
        self.workers.lock().values().cloned().collect()
    }

    /// Has every worker look again at what holds up its mail: the settings or the catalog have changed.
    pub fn retry(&self) {
        self.handles().iter().for_each(|worker| worker.poke());
    }
}

impl Call {
    /// The store, where there can be actors at all.
    async fn actor_store(&self) -> Result<&Store> {
        let store = self.mesh().await?;
        if self.host.config.trust()? == Trust::Refused {
            bail!(Denied, "there are no actors in a project that is not trusted; run `fabric trust`");
        }
        Ok(store)
    }

    /// The set of actors that the caller sees.
    fn actor_scope(&self) -> &str {
        match self.settings.mesh.actor_scope {
            ActorScope::Project => "",
            ActorScope::Session => &self.caller.root_id,
        }
    }

    pub async fn actor_named(&self, name: &str) -> Result<Option<StoredActor>> {
        self.actor_store().await?.actor_named(self.actor_scope(), name).await
    }

    /// The id and the log of each actor that the caller can see, or of its own root's. None where actors are off.
    pub async fn actor_transcripts(&self, own_only: bool) -> Vec<(String, std::path::PathBuf)> {
        let actors = async { self.actor_store().await?.actors(self.actor_scope()).await }.await.unwrap_or_default();
        let actors = actors.into_iter().filter(|actor| !own_only || actor.owner.root_id == self.caller.root_id);
        actors.map(|actor| (actor.id.clone(), self.host.actor_files(&actor.id).transcript())).collect()
    }

    /// The actor that `id` names: by its id, its name, or a unique start of its id.
    pub async fn actor(&self, id: &str) -> Result<StoredActor> {
        let mut found = self.actor_store().await?.actors_by_prefix(id).await?;
        // A command cannot be returned to, so nobody could stop its durable actor.
        let is_left =
            |actor: &StoredActor| actor.definition.residency == Residency::Durable && is_command(&actor.scope);
        found.retain(|actor| (actor.scope == self.actor_scope() || is_left(actor)) && id.len() >= SHORTEST_PREFIX);
        if found.first().is_none_or(|first| first.id != id)
            && let Some(named) = self.actor_named(id).await?
        {
            return Ok(named);
        }
        match found.len() {
            1 => Ok(found.remove(0)),
            0 => bail!(NotFound, "there is no actor `{id}`; `fabric ps` or agents.actors() lists them"),
            _ => bail!(Invalid, "`{id}` is too short to name one actor; give more of the id"),
        }
    }

    /// Whether `id` names another session's actor.
    async fn is_foreign_actor(&self, id: &str) -> bool {
        self.actor(id).await.is_ok_and(|actor| actor.owner.root_id != self.caller.root_id)
    }

    /// The actor as the caller's session sees it.
    pub fn actor_info(&self, actor: StoredActor) -> ActorInfo {
        let (root_id, files) = (&self.caller.root_id, self.host.actor_files(&actor.id));
        let session_id = Some(root_id.strip_prefix("session:").unwrap_or(root_id).into());
        let binding = actor.bindings.get(root_id).cloned().unwrap_or_default();
        let (status, queued, effective) = (actor.status(), actor.queued(), actor.binding_for(root_id));
        let defaults = actor.project_defaults();
        // An error may quote the conversation, which a strict caller has to ask for.
        let shows_error = !self.caller.strict || actor.owner.root_id == *root_id;
        let definition = actor.definition;
        ActorInfo {
            id: actor.id,
            root_id: actor.owner.root_id,
            status,
            runner: definition.runner.unwrap_or_default(),
            residency: definition.residency,
            delivery: definition.delivery,
            response_mode: definition.response_mode,
            trigger_turn: definition.trigger_turn == Some(true),
            coalesce: definition.coalesces(),
            requirements: definition.requirements(),
            name: definition.name,
            events: definition.events,
            topics: definition.topics,
            effective,
            binding: BindingLayer { scope: BindingScope::Session, session_id, binding },
            project_defaults: BindingLayer { scope: BindingScope::Project, session_id: None, binding: defaults },
            tools: definition.tools,
            timeout_ms: definition.timeout_ms,
            extensions: definition.extensions,
            capability_digest: actor.capability_digest,
            missing_capabilities: Some(actor.missing_capabilities).filter(|missing| !missing.is_empty()),
            valid_while: definition.valid_while,
            queued,
            messages: actor.messages,
            paused: actor.paused.then_some(true),
            usage: actor.usage,
            created_at: actor.created_at,
            updated_at: actor.updated_at,
            last_run_id: actor.runs.last().cloned(),
            last_error: actor.last_error.filter(|_| shows_error),
            session_file: files.transcript().display().to_string(),
            log_dir: files.runs().display().to_string(),
        }
    }
}

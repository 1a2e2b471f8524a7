//! What a worker is told of a run. The requester's model, credentials and grants are no part of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fabric_api::actions::agents;
use fabric_api::{Result, RunRecord, Waiting, bail, error};
use fabric_store::{Location, NewJob};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::commits;
use crate::config::Project;
use crate::dispatch::Call;
use crate::journal::Slot;
use crate::runs::Plan;
use crate::worktrees::Parcel;
use crate::{Caller, resident};

pub(super) const ANY: &str = "any";
/// Each depth has queues and places of its own, so a parent that waits holds no place that its children need.
pub(super) const LEVELS: u64 = 4;
const LABEL_CHARS: usize = 64;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Job {
    pub(super) request: agents::Run,
    /// Its `cwd` is relative to the checkout.
    pub(super) caller: Caller,
    pub(super) slot: Option<Arc<Slot>>,
    /// What a worktree starts from.
    pub(super) start: Option<Parcel>,
    pub(super) spawned: bool,
}

pub(super) fn queue(label: &str, depth: u64) -> String {
    format!("{}/{label}", depth.min(LEVELS - 1))
}

/// Refuses a label or settings with which requester and worker could not meet. `what` needs them.
pub(super) async fn check(call: &Call, what: &str, labels: &[String]) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:=/".contains(c);
    if let Some(label) = labels.iter().find(|it| !(1..=LABEL_CHARS).contains(&it.len()) || !it.chars().all(is_plain)) {
        bail!(Invalid, "{label:?} is no label; use up to {LABEL_CHARS} letters, digits and -_.:=/, or \"{ANY}\"");
    }
    if !matches!(call.host.config.store_location()?, Location::Postgres { .. }) {
        bail!(Invalid, "{what} needs a store on PostgreSQL; set FABRIC_STORE_URL or mesh.url, and mesh.namespace");
    }
    if call.settings.mesh.namespace.is_none() {
        bail!(Invalid, "{what} needs mesh.namespace; set it in fabric.json, to the same name on every machine");
    }
    call.mesh().await.map(drop)
}

impl Job {
    /// `request` has `on`, and `plan` is its plan on this machine.
    pub async fn new(call: &Call, plan: &mut Plan, request: agents::Run) -> Result<Self> {
        check(call, "`on`", request.on.as_slice()).await?;
        let cwd = within_checkout(call.host.config.project(), &plan.launch.cwd)?;
        let tools = Some(plan.launch.tools.clone());
        let caller = Caller { cwd, tools, model: None, granted: Vec::new(), ..resident::travelling(call) };
        let request = agents::Run {
            name: Some(plan.name.clone()),
            runner: request.runner.or_else(|| flag(call, "/agents/runner")),
            model: request.model.or_else(|| flag(call, "/agents/model")),
            ..request
        };
        let start = match &mut plan.worktree {
            Some(worktree) => Some(commits::send_out(&call.host, worktree).await?),
            None => None,
        };
        Ok(Self { request, caller, slot: call.slot.clone(), start, spawned: false })
    }

    /// Marks the run as waiting for a worker, and gives what is stored with it.
    pub fn queue_for(self, record: &mut RunRecord, spawned: bool) -> Result<NewJob> {
        (record.handle.on, record.waiting) = (self.request.on.clone(), Some(Waiting::Worker));
        let queue = queue(self.request.on.as_deref().unwrap_or(ANY), self.caller.depth);
        Ok(NewJob { queue, content: serde_json::to_string(&Self { spawned, ..self })? })
    }
}

/// What the command line says is part of the request. What the files say is about this machine.
fn flag<T: DeserializeOwned>(call: &Call, pointer: &str) -> Option<T> {
    T::deserialize(call.host.config.overrides().iter().rev().find_map(|layer| layer.pointer(pointer))?).ok()
}

fn within_checkout(project: &Project, cwd: &Path) -> Result<PathBuf> {
    // A recursive agent may be in a worktree of the project.
    let sibling = || Project::locate(cwd).ok().filter(|other| other.root == project.root).map(|other| other.checkout);
    let checkout = if cwd.starts_with(&project.checkout) { Some(project.checkout.clone()) } else { sibling() };
    let within = checkout.and_then(|checkout| Some(cwd.strip_prefix(checkout).ok()?.into()));
    within.ok_or_else(|| {
        error!(Invalid, "a worker has only the project, and {} is outside it; drop `cwd` or `on`", cwd.display())
    })
}

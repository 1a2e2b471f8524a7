//! From a request to a plan. Whatever is wrong with a request is refused here, before anything is started or spent.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::actions::agents;
use fabric_api::settings::{GuidanceTarget, Policy};
use fabric_api::text::{clip, word};
use fabric_api::{Access, Identity, IdentityKind, Result, Risk, Runner, Transport, bail, error, new_id};
use fabric_runners::{CHILD_VARIABLE, Content, Launch, Recursion, transport};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::answer::Shape;
use crate::approvals::{self, Request};
use crate::budgets::{self, Limit};
use crate::config::Project;
use crate::dispatch::Call;
use crate::guidance::guidance;
use crate::journal::Slot;
use crate::programs::exec_tool;
use crate::tools::ReadGate;
use crate::workers::{Job, Taken};
use crate::worktrees::Worktree;
use crate::{Caller, Inheritance};

const NAME_CHARS: usize = 80;

#[derive(Default)]
pub(crate) struct Plan {
    pub name: String,
    pub task: Content,
    pub runner: Runner,
    pub transport: Transport,
    /// Its `role` is without guidance, and its `recursion` is unset: both depend on what is only known at launch.
    pub launch: Launch,
    pub recursive: bool,
    pub fallback_models: Vec<String>,
    pub shape: Option<Shape>,
    pub timeout: Duration,
    pub worktree: Option<Box<Worktree>>,
    pub limits: Arc<[Limit]>,
    /// Where it has to find a place before it starts.
    pub places: Option<Arc<Semaphore>>,
    pub activation: Option<super::Activation>,
    /// Set if a worker is to run it.
    pub job: Option<Box<Job>>,
    /// Set on the worker that runs it.
    pub taken: Option<Box<Taken>>,
}

impl Plan {
    pub async fn new(call: &Call, request: agents::Run) -> Result<Self> {
        let agents = &call.settings.agents;
        // Models, runners and terminals are the worker's to judge.
        let (remote, here) = (request.on.as_ref().map(|_| request.clone()), request.on.is_none());
        if request.task.trim().is_empty() {
            bail!(Invalid, "`task` is empty; say what the agent should do");
        }
        let (id, recursive) =
            (call.slot.as_ref().map_or_else(new_id, |slot| slot.id.clone()), request.recursive.unwrap_or_default());
        // The task stays out of a default name, since every session can read names.
        let name = request.name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        let name = name.map_or(format!("agent-{}", &id[..6]), |name| clip(name, NAME_CHARS).into());
        let runner = match request.runner.unwrap_or_else(|| call.default_runner(request.model.as_deref())) {
            Runner::Claude | Runner::Veda if recursive && request.runner.is_none() && request.model.is_none() => {
                if fabric_runners::is_installed(super::backends::PI_BINARY) {
                    Runner::Pi
                } else {
                    Runner::Native
                }
            }
            runner @ (Runner::Claude | Runner::Veda) if recursive => {
                bail!(Invalid, "the {} runner cannot be recursive; use the pi or native runner", word(&runner))
            }
            runner => runner,
        };
        if recursive && request.cwd.is_some() {
            bail!(Invalid, "a recursive agent takes no `cwd`; leave out one of the two");
        }
        let limits = budgets::limits_of(call);
        let needs_price = limits.iter().any(|limit| limit.usd.is_some());
        let mut fallback_models = Vec::new();
        for model in request.fallback_models.iter().flatten().filter(|_| here) {
            let placed = call.place_model(runner, Some(model), needs_price).await;
            fallback_models.extend(placed.map_err(|fault| fault.context("`fallbackModels`"))?);
        }
        let shape = request.schema.map(|schema| Shape::new(Value::Object(schema))).transpose()?;
        let mut launch = Launch {
            cwd: directory(call, request.cwd.as_deref())?,
            model: if here {
                call.place_model(runner, request.model.as_deref(), needs_price).await?
            } else {
                request.model
            },
            thinking: request.thinking.unwrap_or(agents.thinking),
            tools: tools(call, request.tools, recursive)?,
            extensions: request.extensions.unwrap_or(agents.extensions),
            schema: shape.as_ref().map(|shape| shape.schema.clone()),
            persona: request.persona,
            metered: agents.max_tokens_per_child > 0 || limits.iter().any(Limit::meters),
            id,
            ..Launch::default()
        };
        let mut transport = Transport::Process;
        if here {
            call.backend(runner).admit(&launch)?;
            if launch.model.is_none() && !call.settings.guidance.is_empty() {
                launch.model = call.backend(runner).default_model(&launch).await?;
            }
            transport = transport::choose(request.transport.unwrap_or(agents.transport)).await?;
        }
        let mut worktree = None;
        if request.worktree == Some(true) {
            worktree = Some(Box::new(Box::pin(worktree_for(call, &launch, &name)).await?));
        }
        let places = call.caller.places.get_or_init(|| Arc::new(Semaphore::new(agents.max_concurrent))).clone();
        let timeout = Duration::from_millis(request.timeout_ms.unwrap_or_default().max(agents.timeout_ms));
        let (task, places) = (request.task.into(), Some(places));
        let mut plan = Self {
            name,
            task,
            runner,
            transport,
            launch,
            recursive,
            fallback_models,
            shape,
            timeout,
            worktree,
            limits,
            places,
            ..Self::default()
        };
        if let Some(request) = remote {
            plan.job = Some(Box::new(Box::pin(Job::new(call, &mut plan, request)).await?));
        }
        Ok(plan)
    }

    /// A strict caller's own rules do not reach its child, so the risks of the child's tools are asked for now.
    pub async fn authorize_tools(&self, call: &Call) -> Result<()> {
        if !call.caller.strict || call.forwarded {
            return Ok(());
        }
        self.ask_for_tools(call, None).await
    }

    pub async fn ask_for_tools(&self, call: &Call, also: Option<Risk>) -> Result<()> {
        let arguments = json!({ "tools": self.launch.tools, "cwd": self.launch.cwd, "task": self.task.text });
        let outside = !self.launch.cwd.starts_with(&call.host.config.project().checkout);
        let risks = self.launch.tools.iter().map(|tool| call.risk_of_tool(tool)).chain(also);
        let risks = std::collections::BTreeSet::from_iter(risks);
        for risk in risks.into_iter().rev() {
            let request = Request {
                reference: "an agent's tool use",
                arguments: &arguments,
                risk,
                reaches_out: outside,
                key: Some(&self.launch.id),
            };
            approvals::authorize(call, request).await?;
        }
        Ok(())
    }

    /// The launch as it is for the current model and directory.
    pub fn launch(&self, call: &Call) -> Result<Launch> {
        let mut launch = self.launch.clone();
        let model = launch.model.as_deref().unwrap_or_default();
        let parts = launch.role.take().into_iter().chain(guidance(&call.settings, model, GuidanceTarget::Participant));
        launch.role = parts.reduce(|role, guidance| format!("{role}\n\n{guidance}"));
        let child = || Arc::new(self.child(call));
        if call.caller.strict {
            launch.gate = Some(Arc::new(ReadGate(call.host.call_by(child())?)));
        }
        launch.recursion = match (self.recursive, self.runner) {
            (false, _) => None,
            (true, Runner::Native) => {
                Some(Recursion::InProcess(Arc::new(exec_tool::InProcess { host: call.host.clone(), caller: child() })))
            }
            (true, _) => {
                let sources = call.host.config.sources();
                let path = (call.host.extension)(&sources.project.agent_dir)?;
                let inheritance = serde_json::to_string(&Inheritance { caller: self.child(call), sources })?;
                let executable = call.host.executable.display().to_string();
                let env = vec![(CHILD_VARIABLE.into(), inheritance), ("FABRIC_BIN".into(), executable)];
                Some(Recursion::Extension { path, env })
            }
        };
        Ok(launch)
    }

    /// The most that its tools let it do to files.
    pub fn access(&self, call: &Call) -> Option<Access> {
        self.launch.tools.iter().map(|tool| call.access_of_tool(tool)).max()
    }

    pub fn identity(&self) -> Identity {
        if let Some(activation) = &self.activation {
            return activation.actor.clone();
        }
        Identity { id: self.launch.id.clone(), name: self.name.clone(), kind: IdentityKind::Agent, session_id: None }
    }

    /// The child as a caller. Of what its parent was allowed, it gets the `agent` risk alone.
    fn child(&self, call: &Call) -> Caller {
        Caller {
            identity: self.identity(),
            root_id: call.caller.root_id.clone(),
            depth: call.caller.depth + 1,
            cwd: self.launch.cwd.clone(),
            tools: Some(self.launch.tools.clone()),
            model: self.launch.model.clone(),
            // Not the plan's: an actor's conversation outlives the limits of one asker.
            limits: budgets::limits_of(call).to_vec(),
            granted: vec![Risk::Agent],
            strict: call.caller.strict,
            nested: call.slot.as_ref().map(|slot| slot.nested.clone()),
            surface: call.caller.surface.clone(),
            least_policies: call.caller.least_policies.clone(),
            places: Arc::default(),
        }
    }
}

/// Refuses a caller that may start no agent at all.
pub(crate) fn check_caller(call: &Call) -> Result<()> {
    let (agents, depth) = (&call.settings.agents, call.caller.depth);
    if !agents.enabled {
        bail!(Refused, "agents are off; set agents.enabled to true in fabric.json");
    }
    Project::require_utf8(&call.caller.cwd)?;
    if depth >= agents.max_depth {
        bail!(Budget, "no agent can start at depth {depth}; do the work here, or raise agents.maxDepth");
    }
    Ok(())
}

/// An agent that runs again goes on in its old worktree, unless it is there to look at the workspace afresh, or that
/// worktree is on another machine.
async fn worktree_for(call: &Call, launch: &Launch, name: &str) -> Result<Worktree> {
    if let Some(Slot { worktree: Some(old), completed_before, .. }) = call.slot.as_deref() {
        let old: Worktree = serde_json::from_value(old.clone())?;
        match (old.is_here(), completed_before) {
            (true, false) => return Ok(old),
            (true, true) => _ = old.clean_up(true).await?,
            (false, _) => {}
        }
    }
    Worktree::plan(&launch.cwd, &call.host.config.project().worktrees_dir(), name, &launch.id).await
}

fn directory(call: &Call, cwd: Option<&str>) -> Result<PathBuf> {
    let Some(cwd) = cwd else { return Ok(call.caller.cwd.clone()) };
    let entered =
        fabric_tools::resolve(&call.caller.cwd, cwd).canonicalize().and_then(|path| path.read_dir().map(|_| path));
    entered.map_err(|fault| error!(Invalid, "`cwd` {cwd:?} is not a directory that an agent can work in: {fault}"))
}

/// The default tools are narrowed to what the child may have. Naming any other is refused.
fn tools(call: &Call, named: Option<Vec<String>>, recursive: bool) -> Result<Vec<String>> {
    let permit = |tool: &String| {
        let risk = call.risk_of_tool(tool);
        if tool == exec_tool::NAME {
            bail!(Invalid, "`tools` cannot name {tool}: set `recursive: true`, on the pi or native runner");
        }
        if approvals::policy(call, risk, false) == Policy::Deny {
            bail!(
                Denied,
                "an agent cannot have the tool `{tool}`: approvals.{} is \"deny\" in fabric.json",
                word(&risk)
            );
        }
        call.caller.require_tool(tool)
    };
    let Some(mut tools) = named else {
        return Ok(call.settings.agents.default_tools.iter().filter(|tool| permit(tool).is_ok()).cloned().collect());
    };
    tools.retain(|tool| !(recursive && tool == exec_tool::NAME));
    tools.iter().try_for_each(permit)?;
    Ok(tools)
}

//! The one path that every action takes: validate, authorize, journal, perform, record.

use std::collections::HashMap;
use std::future::Future;
use std::sync::{Arc, LazyLock};

use fabric_api::actions::{actors, agents, handoff, lifecycle, mcp, memory, mesh, participants, pi, tools, workflow};
use fabric_api::settings::Settings;
use fabric_api::text::suggest;
use fabric_api::{Action, Effect, Result, Risk, Spec, bail, catalog};
use futures::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::approvals::{self, Request};
use crate::journal::{Slot, Step};
use crate::tools::ExtensionCall;
use crate::{Caller, Host, Program};

/// The circumstances of one call.
#[derive(Clone)]
pub(crate) struct Call {
    pub host: Arc<Host>,
    pub caller: Arc<Caller>,
    pub settings: Arc<Settings>,
    pub program: Option<Arc<Program>>,
    /// Whether another host authorized it and sent it here, to the target's owner.
    pub forwarded: bool,
    pub slot: Option<Arc<Slot>>,
}

/// What an action does.
pub(crate) trait Perform: Action {
    fn risk(&self, _call: &Call) -> Option<Risk> {
        Self::RISK
    }

    fn effect(&self, _call: &Call) -> Effect {
        Self::EFFECT
    }

    /// Whether it reads outside the project or reaches another root's participants. Asked of strict callers only.
    fn reaches_out(&self, _call: &Call) -> impl Future<Output = bool> + Send {
        async { false }
    }

    fn perform(self, call: &Call) -> impl Future<Output = Result<Self::Output>> + Send;
}

type Handler = for<'a> fn(&'a Call, &'a Value) -> BoxFuture<'a, Result<Box<RawValue>>>;

macro_rules! handlers {
    ($($action:ty,)+) => {
        HashMap::from([$((<$action>::NAME, (Spec::of::<$action>(), handle::<$action> as Handler))),+])
    };
}

static HANDLERS: LazyLock<HashMap<&str, (Spec, Handler)>> = LazyLock::new(|| {
    handlers![
        pi::Read,
        pi::Grep,
        pi::Find,
        pi::Ls,
        pi::Bash,
        pi::Write,
        pi::Edit,
        agents::Run,
        agents::Spawn,
        agents::Wait,
        agents::Log,
        agents::Merge,
        agents::Cleanup,
        agents::Models,
        agents::SwitchModel,
        agents::SetSteeringMode,
        agents::SetFollowUpMode,
        actors::Create,
        actors::Ask,
        actors::Tell,
        actors::Actors,
        actors::Inspect,
        actors::Messages,
        actors::ClearMessages,
        actors::Remove,
        actors::SetModel,
        actors::SetThinking,
        actors::SetTools,
        actors::SetEvents,
        actors::SetInstructions,
        actors::SetDeliveryPolicy,
        actors::Import,
        actors::Export,
        participants::WhoAmI,
        participants::Main,
        participants::Peers,
        participants::Members,
        participants::List,
        participants::Status,
        participants::Steer,
        participants::FollowUp,
        participants::Stop,
        handoff::Handoff,
        handoff::RequestCompaction,
        handoff::CompactionStatus,
        handoff::CancelCompaction,
        lifecycle::Subscribe,
        lifecycle::Subscriptions,
        lifecycle::Unsubscribe,
        mesh::WhoAmI,
        mesh::Members,
        mesh::Publish,
        mesh::Read,
        mesh::Wait,
        mesh::Get,
        mesh::Put,
        mesh::Delete,
        mesh::List,
        workflow::Configure,
        workflow::Phase,
        workflow::Item,
        workflow::Event,
        workflow::Ask,
        tools::Providers,
        tools::List,
        tools::Search,
        tools::Catalog,
        tools::Describe,
        tools::Types,
        tools::Models,
        tools::Progress,
        mcp::Servers,
        mcp::Call,
        mcp::Register,
        mcp::Reload,
        memory::Recall,
        ExtensionCall,
        crate::actors::Revive,
    ]
});

impl Call {
    /// Performs the action that `reference` names, with the arguments as a program passed them.
    pub async fn dispatch(&self, reference: &str, passed: Vec<Value>) -> Result<Box<RawValue>> {
        let (spec, handler, passed) = resolve(reference, passed)?;
        let arguments = spec.normalize(passed)?;
        if self.program.is_some() && !self.caller.may_call(reference) {
            bail!(Denied, "{reference} is not among the actions that the actor's `requires` gives it");
        }
        self.note_work(spec).await?;
        let Some(program) = &self.program else { return handler(self, &arguments).await };
        if spec.waits && spec.provider() == "agents" {
            program.clock.raise_limit(std::time::Duration::from_millis(self.settings.agents.timeout_ms));
        }
        let _paused = spec.waits.then(|| program.clock.pause());
        let trace = spec.risk.map(|_| program.trace(reference, &arguments));
        let result = program.unless_given_up(spec, handler(self, &arguments)).await;
        if let Some(trace) = trace {
            trace.finish(spec.name, &result);
        }
        result
    }
}

fn resolve(reference: &str, mut passed: Vec<Value>) -> Result<(&'static Spec, Handler, Vec<Value>)> {
    let mut name = reference;
    if let Some(tool) = reference.strip_prefix("extensions.") {
        (name, passed) = (ExtensionCall::NAME, vec![json!({ "tool": tool, "args": passed.first() })]);
    } else if let Some((server, tool)) = reference.strip_prefix("mcp.").and_then(|rest| rest.split_once('.')) {
        (name, passed) = (mcp::Call::NAME, vec![json!({ "server": server, "tool": tool, "args": passed.first() })]);
    }
    let Some((spec, handler)) = HANDLERS.get(name) else {
        let known = catalog::all().iter().map(|spec| spec.name);
        bail!(NotFound, "there is no action `{reference}`; {}", suggest(reference, known));
    };
    Ok((spec, *handler, passed))
}

fn handle<'a, A: Perform>(call: &'a Call, arguments: &'a Value) -> BoxFuture<'a, Result<Box<RawValue>>> {
    Box::pin(async move {
        let action: A = fabric_api::parse(A::NAME, arguments)?;
        let mut step = Step::of(call, A::NAME, arguments, action.effect(call));
        if let Some(step) = &mut step
            && let Some(recorded) = step.replay(&call.host).await
        {
            return recorded;
        }
        if let Some(risk) = action.risk(call).filter(|_| !call.forwarded) {
            let reaches_out = call.caller.strict && action.reaches_out(call).await;
            let key = step.as_ref().map(Step::key);
            approvals::authorize(call, Request { reference: A::NAME, arguments, risk, reaches_out, key }).await?;
        }
        let slotted = match &mut step {
            Some(step) => step.begin().await?.map(|slot| Call { slot: Some(slot), ..call.clone() }),
            None => None,
        };
        let output = action.perform(slotted.as_ref().unwrap_or(call)).await;
        let result = output.and_then(|output| Ok(serde_json::value::to_raw_value(&output)?));
        match step {
            Some(step) => step.finish(result).await,
            None => result,
        }
    })
}

impl Host {
    pub(crate) fn call_by(&self, caller: Arc<Caller>) -> Result<Call> {
        Ok(Call { host: self.arc(), caller, settings: self.settings()?, program: None, forwarded: false, slot: None })
    }

    /// Performs an action that a person asked for in a command or on the dashboard.
    pub async fn act<A: Action>(&self, action: A) -> Result<A::Output> {
        Ok(serde_json::from_str(self.act_by_name(A::NAME, serde_json::to_value(action)?).await?.get())?)
    }

    pub async fn act_by_name(&self, reference: &str, arguments: Value) -> Result<Box<RawValue>> {
        self.call_by(Arc::new(self.caller().in_person()))?.dispatch(reference, vec![arguments]).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declared_action_has_a_handler() {
        let declared = catalog::all().iter().filter(|spec| !spec.in_guest).map(|spec| spec.name);
        assert_eq!(declared.filter(|name| !HANDLERS.contains_key(name)).collect::<Vec<_>>(), [""; 0]);
    }
}

//! What an actor may do: no more than its creator could, and no more than the host that runs it can.

use std::sync::Arc;

use fabric_api::settings::Policy;
use fabric_api::{Result, Risk};
use fabric_store::{Begun, StoredActor};
use serde::{Deserialize, Serialize};

use crate::budgets::{self, Limit};
use crate::dispatch::Call;
use crate::{Caller, Host, approvals};

#[derive(Deserialize, Serialize)]
pub(super) struct Creator {
    pub caller: Caller,
    /// The approval policies of its settings, which another session's may not loosen.
    policies: Vec<(Risk, Policy)>,
    pub program_id: Option<String>,
}

impl Creator {
    pub fn new(call: &Call) -> Self {
        let risks = [Risk::Read, Risk::Write, Risk::Execute, Risk::Network, Risk::Agent];
        Self {
            caller: Caller {
                limits: budgets::limits_of(call).to_vec(),
                granted: Vec::new(),
                nested: None,
                ..Caller::clone(&call.caller)
            },
            policies: risks.map(|risk| (risk, approvals::policy(call, risk, false))).into(),
            program_id: call.program.as_ref().map(|program| program.id.clone()),
        }
    }

    pub fn of(actor: &StoredActor) -> Result<Self> {
        Ok(Self::deserialize(&actor.creator)?)
    }

    /// Puts an actor under the budgets that its program was resumed with.
    pub fn renew_limits(actor: &mut StoredActor, call: &Call) -> Result<()> {
        let mut creator = Self::of(actor)?;
        creator.caller.limits = budgets::limits_of(call).to_vec();
        actor.creator = serde_json::to_value(creator)?;
        Ok(())
    }
}

/// Keeps in `narrow` only what `wide` has too. `None` has everything.
pub(super) fn intersect(narrow: &mut Option<Vec<String>>, wide: Option<&[String]>) {
    if let Some(wide) = wide {
        narrow.get_or_insert_with(|| wide.to_vec()).retain(|item| wide.contains(item));
    }
}

/// The call of which an actor's activations are children.
pub(super) fn parent_call(host: &Host, actor: &StoredActor) -> Result<Call> {
    let own = host.call_by(host.caller())?;
    let Creator { mut caller, policies, .. } = Creator::of(actor)?;
    let is_adopted = caller.root_id != own.caller.root_id;
    let mut limits = std::mem::take(&mut caller.limits).into_iter();
    // That of the root which created it, or which has resumed its program since.
    let of_root = limits.next().unwrap_or_default();
    let creators_usd = of_root.usd.filter(|_| of_root.ledger != own.caller.root_id);
    let own_usd = Some(own.settings.agents.budget_usd).filter(|usd| *usd > 0.0);
    let usd = own_usd.into_iter().chain(creators_usd).reduce(f64::min);
    caller.limits.push(Limit { ledger: actor.owner.root_id.clone(), usd, ..Limit::default() });
    caller.limits.extend(limits.filter(|limit| limit.meters() || of_root.ledger == actor.owner.root_id));
    caller.root_id.clone_from(&actor.owner.root_id);
    if !caller.cwd.is_dir() {
        caller.cwd.clone_from(&own.caller.cwd);
    }
    intersect(&mut caller.tools, own.caller.tools.as_deref());
    if is_adopted {
        caller.strict |= own.caller.strict;
        caller.least_policies = policies;
    }
    Ok(Call { caller: Arc::new(caller), ..own })
}

/// `parent`, also under the limits of a sender that waits for this activation.
pub(super) fn with_askers_limits(parent: &Call, begun: &Begun) -> Call {
    let mut call = parent.clone();
    if let (true, Ok(mut askers)) = (begun.is_asked, Vec::<Limit>::deserialize(&begun.letter.body.limits)) {
        askers.retain(|limit| parent.caller.limits.iter().all(|own| own.ledger != limit.ledger));
        Arc::make_mut(&mut call.caller).limits.extend(askers);
    }
    call
}

/// The actor's tools, without those that it may no longer have.
pub(super) fn tools(parent: &Call, actor: &StoredActor) -> Result<Vec<String>> {
    let own = parent.host.call_by(parent.host.caller())?;
    // A strict session is asked for its children's tools when it starts them, which it never was for another's actor.
    let was_asked = !own.caller.strict || Creator::of(actor)?.caller.root_id == own.caller.root_id;
    let is_allowed = |tool: &&String| {
        let risk = parent.risk_of_tool(tool);
        parent.caller.may_use(tool)
            && approvals::policy(parent, risk, false) != Policy::Deny
            && (was_asked || approvals::policy(&own, risk, false) == Policy::Allow)
    };
    let named = actor.definition.tools.as_ref().unwrap_or(&parent.settings.agents.default_tools);
    Ok(named.iter().filter(is_allowed).cloned().collect())
}

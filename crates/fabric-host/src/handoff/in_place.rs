//! In-place prewalk: Main's own session goes on with the executor until it settles.

use fabric_api::actions::handoff::RequestCompaction;
use fabric_api::pi_wire::{ModelFamily, Position};
use fabric_api::{Result, Runner, Thinking, error};
use serde_json::{Value, json};

use super::branch::Branch;
use super::message::Message;
use super::{blocking, thinking};
use crate::dispatch::Call;
use crate::{Host, ToPi};

const GO_ON: &str = "[Fabric] The first change is made, and you take over from here. Go on with the user's current \
    task without repeating what is done: finish the implementation, check the related call sites, and verify.";

pub struct Continuation {
    executor: String,
    main_model: String,
    main_thinking: Thinking,
}

/// Switches Main to the executor, and gives the report.
pub async fn begin(call: &Call, executor: &str) -> Value {
    match switch(call, executor).await {
        Ok(model) => {
            call.host.tell_person(&format!("Prewalk: {model} goes on from here."));
            json!({ "continued": true, "status": "continued", "model": model })
        }
        Err(fault) => {
            call.host.front.warn(&format!("prewalk could not switch to {executor}: {fault}"));
            call.host.tell_main(super::EXPLAIN.into(), false);
            json!({ "continued": false, "status": "failed", "model": executor, "error": fault.message })
        }
    }
}

async fn switch(call: &Call, executor: &str) -> Result<String> {
    let (host, session) = (&call.host, call.host.pi_session()?);
    let executor = call.place_model(Runner::Pi, Some(executor), false).await?.unwrap_or_default();
    let position: Position = host.ask_pi(ToPi::Position).await?;
    let family: ModelFamily = host.ask_pi(ToPi::ModelFamily { key: executor.clone() }).await?;
    let branch = Branch::read(host, &position).await?;
    // Main's own entries cannot be relabelled, so Pi drops the thinking of every other model.
    let is_lost = move |reply: &Message| reply.provider != family.provider || reply.model != family.id;
    let digest = blocking(move || Ok(thinking::digest(&branch, branch.context().1, is_lost))).await?;

    let main_model = position.model.ok_or_else(|| error!(Refused, "Main has no model to return to"))?;
    session.set_model(&executor).await?;
    session.tell(ToPi::SetThinking { level: call.settings.prewalk.thinking.unwrap_or(call.settings.agents.thinking) });
    let continuation = Continuation { executor: executor.clone(), main_model, main_thinking: position.thinking };
    host.handoffs.prewalk.lock().continuation = Some(continuation);
    host.tell_main(digest.map_or(GO_ON.into(), |digest| format!("{digest}\n\n{GO_ON}")), false);
    Ok(executor)
}

impl Continuation {
    /// Gives the session back to Main, and says whether Main is to have another turn.
    pub async fn end(self, host: &Host, aborted: bool) -> bool {
        let failure = if aborted { None } else { failure(host).await };
        if !aborted && failure.is_none() {
            if host.settings().is_ok_and(|settings| settings.prewalk.compact_on_return) {
                let request = RequestCompaction { reason: Some("prewalk".into()), ..RequestCompaction::default() };
                host.handoffs.compactions.lock().pending.get_or_insert(request);
            }
            host.compact_if_requested().await;
        }
        let executor = &self.executor;
        let now = match self.restore(host).await {
            Ok(model) => format!("Main is on {model}"),
            Err(fault) => {
                host.front.warn(&format!("Main could not return to {}: {fault}; pick it with /model", self.main_model));
                return false;
            }
        };
        match &failure {
            Some(cause) => {
                host.front.warn(&format!("the prewalk executor {executor} failed: {cause}. {now}."));
                let note = format!(
                    "[Fabric] The executor {executor} took over after your first change, and failed: {cause}\n\
                     Tell the user so, with what it got done, and propose what to do next."
                );
                host.tell_main(note, true);
            }
            None if aborted => host.front.warn(&format!("the prewalk executor {executor} was interrupted. {now}.")),
            None => host.tell_person(&format!("Prewalk: {executor} has finished. {now}.")),
        }
        failure.is_some()
    }

    /// A model that the person has picked meanwhile stays.
    async fn restore(&self, host: &Host) -> Result<String> {
        let position: Position = host.ask_pi(ToPi::Position).await?;
        if let Some(picked) = position.model.filter(|model| *model != self.executor) {
            return Ok(picked);
        }
        host.pi_session()?.set_model(&self.main_model).await?;
        host.pi_session()?.request(ToPi::SetThinking { level: self.main_thinking }).await?;
        Ok(self.main_model.clone())
    }
}

async fn failure(host: &Host) -> Option<String> {
    let last = host.pi_session().ok()?.recent_messages(1, None).await.ok()?.pop()?;
    (last["stopReason"] == "error").then(|| last["errorMessage"].as_str().unwrap_or("no cause was given").into())
}

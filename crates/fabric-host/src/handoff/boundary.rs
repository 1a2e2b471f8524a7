//! The end of a `fabric_exec` call at which work moves: Pi is held at the result, which a report then replaces.

use std::sync::Arc;

use fabric_api::actions::handoff::Handoff;
use fabric_api::settings::PrewalkMode;
use fabric_api::text::word;
use fabric_api::{Action, ErrorKind, ProgramStatus, Result, ResultFormat, Risk, RunRecord, RunStatus};
use serde_json::{Value, json};

use super::child::{self, Planned};
use super::prewalk::Trigger;
use super::{Marks, in_place};
use crate::approvals::{self, Request};
use crate::dispatch::Call;
use crate::{Hook, HookCall, Host, Outcome, Program, format_value};

const VERIFY: &str = "[Fabric] The executor has finished, and its report is the tool result above. Verify its work \
    with the checks that apply, and do not redo it. Then tell the user how it ended and what was done, with any \
    links, PR numbers and commit hashes exactly as they are.";

pub struct Boundary {
    call: Call,
    call_id: String,
    format: ResultFormat,
    hook: Hook,
    step: Step,
}

enum Step {
    Handoff(Box<Planned>),
    Prewalk(Trigger),
}

impl Host {
    /// For the end of every `fabric_exec` call, before Pi has its result. Nearly always there is nothing to do.
    pub async fn boundary(&self, program: &Arc<Program>, outcome: &Outcome, call_id: &str) -> Option<Boundary> {
        let Marks { handoff, edit, ran_shell } = self.handoffs.marks.lock().remove(&program.id)?;
        if outcome.report.status == ProgramStatus::Stopped {
            return None;
        }
        let call = Call { program: Some(program.clone()), ..self.call_by(self.caller()).ok()? };
        let step = match handoff {
            Some(planned) => Step::Handoff(planned),
            None => Step::Prewalk(call.take_trigger(edit, ran_shell).await?),
        };
        let hook = self.hook(&["message_end", "agent_settled"]);
        Some(Boundary { call, call_id: call_id.into(), format: outcome.format, hook, step })
    }
}

impl Boundary {
    /// Waits for the finalized result, moves the work, and gives Main the report with the program's final `details`.
    pub async fn cross(self, details: impl FnOnce() -> Value) {
        let Self { call, call_id, format, mut hook, step } = self;
        let Some(mut held) = finalized(&mut hook, &call_id).await else { return };
        drop(hook);
        let mut result = held.payload["message"].take();
        let mut report = match step {
            Step::Handoff(planned) => {
                let outcome = planned.run(&call, result.clone(), &held.aborted).await;
                if is_complete(&outcome) {
                    call.host.spend_arm(&call.settings);
                }
                conclude(&call, &outcome, &held)
            }
            Step::Prewalk(trigger) => prewalk(&call, trigger, &result, &held).await,
        };
        let content = result["content"].as_array().cloned().unwrap_or_default();
        let (texts, mut images): (Vec<Value>, _) = content.into_iter().partition(|block| block["type"] == "text");
        // Unless a child has seen the work through, whoever goes on still needs what the program gave.
        if report["completed"] == true {
            images.clear();
        } else {
            report["output"] =
                texts.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n").into();
        }
        if let Some(completed) = report["completed"].as_bool() {
            result["isError"] = json!(!completed);
        }
        images.insert(0, json!({ "type": "text", "text": format_value(&report, format) }));
        (result["content"], result["details"]) = (images.into(), details());
        held.respond(json!({ "message": result }));
    }
}

async fn finalized(hook: &mut Hook, call_id: &str) -> Option<HookCall> {
    loop {
        match hook.next().await {
            held if held.name == "agent_settled" => return None,
            held if held.payload["message"]["toolCallId"] == call_id => return Some(held),
            _ => {}
        }
    }
}

async fn prewalk(call: &Call, trigger: Trigger, result: &Value, held: &HookCall) -> Value {
    let mode = call.settings.prewalk.mode;
    let mut report = match mode {
        PrewalkMode::InPlace => in_place::begin(call, &trigger.executor).await,
        PrewalkMode::Trajectory => {
            let outcome = trajectory(call, &trigger.executor, result, held).await;
            // A batch of calls cannot be forked, but the next single call can.
            if outcome.as_ref().is_err_and(|fault| fault.kind == ErrorKind::Conflict) {
                call.host.handoffs.prewalk.lock().arm();
            }
            conclude(call, &outcome, held)
        }
    };
    (report["prewalk"], report["mode"], report["trigger"]) = (json!(true), json!(mode), json!(trigger));
    report
}

async fn trajectory(call: &Call, executor: &str, result: &Value, held: &HookCall) -> Result<RunRecord> {
    let (name, thinking) = (Some("prewalk".into()), call.settings.prewalk.thinking);
    let handoff = Handoff { model: executor.into(), name, thinking, ..Handoff::default() };
    let arguments = serde_json::to_value(&handoff)?;
    let trace = call.program()?.trace(Handoff::NAME, &arguments);
    let outcome = async {
        // The person armed it, so only a policy of `deny` stands in the way.
        let in_person = Call { caller: Arc::new(call.caller.in_person()), ..call.clone() };
        let request = Request {
            reference: Handoff::NAME,
            arguments: &arguments,
            risk: Risk::Agent,
            reaches_out: false,
            key: None,
        };
        approvals::authorize(&in_person, request).await?;
        Planned::new(call, handoff).await?.run(call, result.clone(), &held.aborted).await
    };
    let outcome = Box::pin(outcome).await;
    trace.finish_run(&outcome);
    outcome
}

fn is_complete(outcome: &Result<RunRecord>) -> bool {
    outcome.as_ref().is_ok_and(|record| record.handle.status == RunStatus::Completed)
}

/// Tells the person and Main how a child ended, and gives the report.
fn conclude(call: &Call, outcome: &Result<RunRecord>, held: &HookCall) -> Value {
    let host = &call.host;
    match outcome {
        Ok(RunRecord { handle, error: Some(error), .. }) => {
            host.front.warn(&format!("the handoff's agent ended as {}: {error}", word(&handle.status)));
        }
        Ok(_) => host.tell_person("Handoff: the executor has finished, and Main checks its work."),
        Err(fault) => host.front.warn(&format!("nothing was handed off: {fault}")),
    }
    if !held.aborted.is_cancelled() {
        host.tell_main(if is_complete(outcome) { VERIFY } else { super::EXPLAIN }.into(), false);
    }
    child::report(outcome, call.settings.executor.max_output_chars)
}

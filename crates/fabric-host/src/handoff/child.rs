//! A handoff to a Pi child: planned while the program runs, and started once its result is final.

use std::io::BufWriter;

use fabric_api::actions::agents;
use fabric_api::actions::handoff::{CompactFork, Deferred, Handoff, Keep};
use fabric_api::pi_wire::Position;
use fabric_api::text::{head, word};
use fabric_api::{Action, Result, RunRecord, Runner, bail};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::blocking;
use super::branch::Branch;
use super::fork::Fork;
use crate::config::Project;
use crate::dispatch::{Call, Perform};
use crate::runs::{self, Plan};
use crate::{ToPi, budgets};

const TAKE_OVER: &str = "[Fabric] The conversation above is now yours to finish, in the same workspace. What its tool \
    calls did is done: do not repeat it. Use the tools that you have now, which may differ from those above. Finish \
    the implementation, check the related call sites, and verify. Then report what you changed, what you ran and what \
    is left, with any links, PR numbers and commit hashes exactly as they are.";

pub struct Planned {
    plan: Plan,
    keep: Option<Keep>,
}

impl Perform for Handoff {
    async fn perform(self, call: &Call) -> Result<Deferred> {
        call.main_session(Self::NAME)?;
        let (program, planned) = (call.program()?, Box::pin(Planned::new(call, self)).await?);
        let mut marks = call.host.handoffs.marks.lock();
        let handoff = &mut marks.entry(program.id.clone()).or_default().handoff;
        if handoff.is_some() {
            bail!(Conflict, "this program has already scheduled a handoff, and a call can have only one");
        }
        program.count_start(call.settings.agents.max_per_execution)?;
        *handoff = Some(Box::new(planned));
        Ok(Deferred { scheduled: true, status: "deferred".into(), boundary: "fabric_exec_end".into() })
    }
}

impl Planned {
    pub async fn new(call: &Call, handoff: Handoff) -> Result<Self> {
        runs::check_caller(call)?;
        let keep = handoff.compact.and_then(CompactFork::keep);
        keep.iter().try_for_each(Keep::check).map_err(|fault| fault.context("`compact`"))?;
        let task = handoff.task.filter(|task| !task.trim().is_empty());
        let request = agents::Run {
            task: task.map_or(TAKE_OVER.into(), |task| format!("{TAKE_OVER}\n\n{task}")),
            name: handoff.name.or(Some("handoff".into())),
            runner: Some(Runner::Pi),
            transport: handoff.transport,
            model: Some(handoff.model),
            thinking: handoff.thinking,
            tools: handoff.tools,
            timeout_ms: handoff.timeout_ms,
            extensions: handoff.extensions,
            recursive: handoff.recursive,
            schema: handoff.schema,
            ..agents::Run::default()
        };
        // It works in Main's stead, so it waits for no place among Main's children.
        Ok(Self { plan: Plan { places: None, ..Plan::new(call, request).await? }, keep })
    }

    /// Forks the session through `result`, and runs the child to its end. An error means that none started.
    pub async fn run(self, call: &Call, result: Value, aborted: &CancellationToken) -> Result<RunRecord> {
        let (host, Self { mut plan, keep }) = (&call.host, self);
        let key = plan.launch.model.clone().unwrap_or_default();
        let position: Position = host.ask_pi(ToPi::Position).await?;
        let fork = Fork {
            id: plan.launch.id.clone(),
            cwd: plan.launch.cwd.clone(),
            branch: Branch::read(host, &position).await?,
            result,
            executor: host.ask_pi(ToPi::ModelFamily { key: key.clone() }).await?,
            compaction: match keep {
                Some(keep) => Some(host.summary_request(keep, &position).await?),
                None => None,
            },
            source_file: position.file,
        };
        let file = host.config.project().forks_dir().join(format!("{}.jsonl", fork.id));
        plan.launch.session = Some(file.clone());
        blocking(move || {
            let written = fork.write(&mut BufWriter::with_capacity(1 << 20, Project::append_private(&file)?));
            written.inspect_err(|_| _ = std::fs::remove_file(&file))
        })
        .await?;
        if aborted.is_cancelled() {
            bail!(Cancelled, "it was interrupted");
        }
        host.tell_person(&format!("Handoff: {key} goes on from here, as the agent {}.", plan.name));
        let run = runs::start(call, plan, false).await?;
        if aborted.run_until_cancelled(run.ended()).await.is_none() {
            run.stop("the session that waited for it was interrupted");
        }
        let record = run.ended().await;
        // What cannot be reported now stays in the ledger for the next time.
        _ = budgets::report(host).await;
        Ok(record)
    }
}

/// What Main gets in place of its program's result.
pub fn report(outcome: &Result<RunRecord>, max_chars: usize) -> Value {
    let record = match outcome {
        Ok(record) => record,
        Err(fault) => {
            return json!({ "handedOff": false, "completed": false, "status": "failed", "error": fault.message });
        }
    };
    let (run, shown) = (&record.handle, head(&record.text, max_chars));
    let rest = (shown.len() < record.text.len()).then(|| format!("\n[… cut; agents.wait(\"{}\") has it all]", run.id));
    let mut report = json!({
        "handedOff": true,
        "completed": run.status == fabric_api::RunStatus::Completed,
        "status": word(&run.status),
        "agent": {
            "id": run.id, "name": run.name, "runner": run.runner, "transport": run.transport, "model": run.model,
            "thinking": run.thinking, "turns": record.turns, "toolCalls": record.tool_calls, "usage": record.usage,
        },
        "implementation": record.value.clone().unwrap_or_else(|| json!(shown.to_owned() + &rest.unwrap_or_default())),
    });
    if let Some(error) = &record.error {
        report["error"] = json!(error);
    }
    report
}

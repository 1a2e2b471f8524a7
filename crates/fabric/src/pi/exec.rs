//! A call of `fabric_exec`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::actions::agents::Log;
use fabric_api::pi_wire::{ExecDetails, ExecResult, Tone};
use fabric_api::text::word;
use fabric_api::{Activity, LogLine, LogView, Result, RunRecord};
use fabric_host::{Boundary, Program, ProgramOptions, ToPi, exec_tool};
use fabric_ui::card::{card, line};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Bridge;

pub(super) const FRAME: Duration = Duration::from_millis(150);
/// About three tool calls, each with its reply and its result.
const LOG_LINES: usize = 9;

impl Bridge {
    pub(super) async fn exec(
        self: Arc<Self>,
        call_id: String,
        arguments: Value,
        aborted: CancellationToken,
    ) -> Result<ExecResult> {
        let program = self.host.program(exec_tool::parse_request(arguments)?, ProgramOptions::default());
        // A second resume of a running program is refused, and must leave the first its call.
        self.pi.calls.lock().entry(program.id.clone()).or_insert_with(|| call_id.clone());
        let mut running = pin!(program.run());
        let outcome = tokio::select! {
            outcome = &mut running => outcome,
            _ = aborted.run_until_cancelled(self.redraw(&call_id, || async { self.details(&program) })) => {
                program.abort();
                running.await
            }
        };
        self.pi.calls.lock().retain(|_, call| *call != call_id);
        let details = self.details(&program);
        // What the program itself told Main is to precede Main's next request. A failure is tried again elsewhere.
        if details.call_count > 0 {
            _ = self.host.deliver_waiting().await;
        }
        if let Some(boundary) = self.host.boundary(&program, &outcome, &call_id).await {
            tokio::spawn(self.clone().cross(boundary, program.clone(), call_id));
        }
        let is_error = outcome.report.error.is_some();
        let content = outcome.for_model(&self.host);
        Ok(ExecResult { text: content.text, images: content.images, is_error, details })
    }

    /// Keeps the card of a call that has ended live while its work moves to another model.
    async fn cross(self: Arc<Self>, boundary: Boundary, program: Arc<Program>, call_id: String) {
        let own = program.agents().count();
        tokio::select! {
            () = boundary.cross(|| serde_json::json!(self.details(&program))) => {}
            () = self.redraw(&call_id, || self.handoff_details(&program, own)) => {}
        }
        self.pi.link.tell(ToPi::Progress { call_id, details: self.handoff_details(&program, own).await });
    }

    async fn redraw<F: Future<Output = ExecDetails>>(&self, call_id: &str, details: impl Fn() -> F) {
        let (mut changes, mut shown) = (self.host.changes(), Vec::new());
        loop {
            tokio::time::sleep(FRAME).await;
            changes.mark_unchanged();
            let details = ExecDetails { calls: Vec::new(), ..details().await };
            if details.card != shown {
                shown.clone_from(&details.card);
                self.pi.link.tell(ToPi::Progress { call_id: call_id.into(), details });
            }
            _ = changes.changed().await;
        }
    }

    /// The card with the agent that follows the program's `own`: its newest tool calls, and then how it ended.
    /// Pi goes on showing the program's output, though Main gets the report in its place.
    async fn handoff_details(&self, program: &Program, own: usize) -> ExecDetails {
        let Some(child) = program.agents().nth(own) else { return self.details(program) };
        let request = Log { id: child.id, lines: Some(LOG_LINES), ..Log::default() };
        let Ok(LogView::Run(log)) = self.host.act(request).await else { return self.details(program) };
        let (mut details, text) = match log.status {
            RunRecord { finished_at: Some(_), handle, error, text, .. } => {
                let end = format!("{} {}: {}", handle.name, word(&handle.status), error.unwrap_or(text));
                (self.details(program), end)
            }
            _ => {
                let is_call = |line: &&LogLine| line.parsed.as_ref().is_some_and(|it| it["type"] == "tool_call");
                let calls = log.page.events.iter().filter(is_call).map(LogLine::to_string).collect();
                (details(program, Activity { finished_at: None, ..program.activity() }, false), calls)
            }
        };
        details.card.extend(text.lines().take(LOG_LINES).map(|text| line(&format!("  {text}"), Tone::Muted, false)));
        details
    }

    fn details(&self, program: &Program) -> ExecDetails {
        details(program, program.activity(), self.screen.exists)
    }
}

fn details(program: &Program, activity: Activity, has_widget: bool) -> ExecDetails {
    let card = card(&activity, &Vec::from_iter(program.agents()), has_widget);
    ExecDetails { program_id: activity.id, card, calls: activity.calls, call_count: activity.call_count }
}

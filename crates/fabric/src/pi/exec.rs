//! A call of `fabric_exec`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::Result;
use fabric_api::pi_wire::{ExecDetails, ExecResult};
use fabric_host::{Boundary, Program, ProgramOptions, ToPi, exec_tool};
use fabric_ui::card::card;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Bridge;

pub(super) const FRAME: Duration = Duration::from_millis(150);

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
            _ = aborted.run_until_cancelled(self.redraw(&program, &call_id)) => {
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
        tokio::select! {
            () = boundary.cross(|| serde_json::json!(self.details(&program))) => {}
            () = self.redraw(&program, &call_id) => {}
        }
        self.pi.link.tell(ToPi::Progress { call_id, details: self.details(&program) });
    }

    async fn redraw(&self, program: &Program, call_id: &str) {
        let (mut changes, mut shown) = (self.host.changes(), Vec::new());
        loop {
            tokio::time::sleep(FRAME).await;
            changes.mark_unchanged();
            let details = ExecDetails { calls: Vec::new(), ..self.details(program) };
            if details.card != shown {
                shown.clone_from(&details.card);
                self.pi.link.tell(ToPi::Progress { call_id: call_id.into(), details });
            }
            _ = changes.changed().await;
        }
    }

    fn details(&self, program: &Program) -> ExecDetails {
        let activity = program.activity();
        let card = card(&activity, &program.agents(), self.screen.exists);
        ExecDetails { program_id: activity.id, card, calls: activity.calls, call_count: activity.call_count }
    }
}

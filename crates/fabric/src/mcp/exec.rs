//! A call of `fabric_exec`.

use std::pin::pin;
use std::time::Duration;

use fabric_host::{Program, ProgramOptions, exec_tool};
use fabric_ui::progress::live_lines;
use rmcp::RoleServer;
use rmcp::model::{CallToolResult, ContentBlock, ProgressNotificationParam};
use rmcp::service::RequestContext;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::server::Session;

const FRAME: Duration = Duration::from_millis(250);
/// Claude Code ends a call that has been silent for long.
const HEARTBEAT: Duration = Duration::from_secs(20);
const PROGRESS_WIDTH: usize = 200;

impl Session {
    pub async fn exec(&self, arguments: Value, context: &RequestContext<RoleServer>) -> CallToolResult {
        let program = match exec_tool::parse_request(arguments) {
            Ok(request) => self.host.program(request, ProgramOptions::default()),
            Err(fault) => return CallToolResult::error(vec![ContentBlock::text(fault.message)]),
        };
        self.count_calls(|calls| calls + 1);
        let mut running = pin!(program.run());
        let outcome = tokio::select! {
            outcome = &mut running => outcome,
            _ = context.ct.run_until_cancelled(self.report_progress(&program, context)) => {
                program.abort();
                running.await
            }
        };
        self.count_calls(|calls| calls - 1);
        let failed = outcome.report.error.is_some();
        let content = outcome.for_model(&self.host);
        let images = content.images.into_iter().map(|image| ContentBlock::image(image.data, image.mime_type));
        let blocks = [ContentBlock::text(content.text)].into_iter().chain(images).collect();
        if failed { CallToolResult::error(blocks) } else { CallToolResult::success(blocks) }
    }

    fn count_calls(&self, change: fn(usize) -> usize) {
        self.calls.send_modify(|calls| *calls = change(*calls));
        if self.has_hooks.get().is_none() {
            self.set_running(*self.calls.borrow() > 0);
        }
    }

    /// Never returns.
    async fn report_progress(&self, program: &Program, context: &RequestContext<RoleServer>) {
        let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
        let (mut changes, mut shown, mut due, mut count) = (self.host.changes(), None, Instant::now() + HEARTBEAT, 0.0);
        loop {
            sleep(FRAME).await;
            changes.mark_unchanged();
            let line = live_lines(&program.activity(), &[], PROGRESS_WIDTH, 1).into_iter().next();
            if line != shown || due <= Instant::now() {
                (shown, due, count) = (line, Instant::now() + HEARTBEAT, count + 1.0);
                let progress = ProgressNotificationParam::new(token.clone(), count);
                _ = context.peer.notify_progress(progress.with_message(shown.as_deref().unwrap_or("running"))).await;
            }
            _ = timeout_at(due, changes.changed()).await;
        }
    }
}

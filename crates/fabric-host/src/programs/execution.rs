//! Runs a program: carries the guest's calls to dispatch, and their results back.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Code, Error, ProgramStatus, Report, Result, bail, error, now};
use fabric_guest::{Execution, GuestEvent};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;

use super::{Outcome, Program};
use crate::budgets;
use crate::dispatch::Call;

impl Program {
    /// Runs it to its end, once. Dropping the future is like [`Program::abort`], without the waiting.
    pub async fn run(self: &Arc<Self>) -> Outcome {
        let _running = Running::register(self);
        let mut printed = Vec::new();
        let (result, refused) = match self.aborted.run_until_cancelled(self.start()).await {
            Some(Ok((call, guest))) => (self.drive(&call, guest, &mut printed).await, false),
            Some(Err(refusal)) => (Err(refusal), true),
            None => (Err(interrupted()), false),
        };
        let foreground: Vec<_> = self.state.lock().runs.iter().filter(|run| !run.is_spawned()).cloned().collect();
        for run in foreground {
            run.ended().await;
        }
        let default_format = || self.host.settings().map(|settings| settings.executor.result_format);
        let format = self.request.result_format.unwrap_or_else(|| default_format().unwrap_or_default());
        let report = self.settle(self.report(result)).await;
        Outcome { report, refused, printed, format, images: std::mem::take(&mut self.state.lock().images) }
    }

    async fn start(self: &Arc<Self>) -> Result<(Call, Execution)> {
        let Some(code) = self.request.code.clone().map(Code::into_text) else {
            bail!(Invalid, "there is no program; give `code`");
        };
        self.host.config.settle_trust().await?;
        let call = Call { program: Some(self.clone()), ..self.host.call_by(self.caller.clone())? };
        let program = fabric_guest::Program {
            code,
            strings: self.request.strings.clone().unwrap_or_default(),
            memory_limit: call.settings.executor.memory_limit_bytes,
            token_budget: self.request.token_budget,
            seed: fastrand::u64(..),
            clock: None,
        };
        self.clock.start(Duration::from_millis(call.settings.executor.timeout_ms));
        tokio::select! {
            guest = self.host.sandbox.start(program) => Ok((call, guest?)),
            limit = self.clock.expired() => Err(timed_out(limit)),
        }
    }

    async fn drive(
        self: &Arc<Self>,
        call: &Call,
        mut guest: Execution,
        printed: &mut Vec<String>,
    ) -> Result<Option<Value>> {
        let mut calls = FuturesUnordered::new();
        let (mut expired, mut aborted) = (pin!(self.clock.expired()), pin!(self.aborted.cancelled()));
        let result = loop {
            tokio::select! {
                biased;
                () = &mut aborted => return Err(interrupted()),
                limit = &mut expired => return Err(timed_out(limit)),
                Some((id, result)) = calls.next() => guest.reply(id, result),
                event = guest.next() => match event {
                    GuestEvent::Call { id, reference, arguments } => {
                        calls.push(async move { (id, call.dispatch(&reference, arguments).await) });
                    }
                    GuestEvent::Print(line) => {
                        self.feed(Default::default(), &line);
                        self.options.on_print.map_or_else(|| printed.push(line.clone()), |print| print(&line));
                    }
                    GuestEvent::Clock(_) => {}
                    GuestEvent::Finished(result) => break result,
                },
            }
        };
        drop(guest);
        self.given_up.cancel();
        tokio::select! {
            biased;
            _ = calls.count() => result,
            () = aborted => Err(interrupted()),
            _ = expired => result,
        }
    }

    fn report(&self, result: Result<Option<Value>>) -> Report {
        let (status, value, error) = match result {
            Ok(value) => (ProgramStatus::Completed, value, None),
            Err(error) if self.aborted.is_cancelled() => (ProgramStatus::Stopped, None, Some(error.message)),
            Err(error) => (ProgramStatus::Failed, None, Some(error.message)),
        };
        Report { id: self.id.clone(), status, value, error, ..Report::default() }
    }

    /// Records how it ended, and fills in what its whole tree of agents has done and used by now.
    pub async fn settle(self: &Arc<Self>, report: Report) -> Report {
        let had_agents = !self.state.lock().runs.is_empty();
        let mut tree_usage = None;
        if had_agents {
            tree_usage = budgets::spent(&self.host, &self.id).await.ok();
            // What cannot be reported now stays in the ledger for the next time.
            _ = budgets::report(&self.host).await;
        }
        self.update(|activity| {
            (activity.status, activity.finished_at) = (report.status, Some(now()));
            activity.error = report.error.as_deref().map(super::activity::excerpt);
            activity.usage = tree_usage.unwrap_or(activity.usage);
            Report { agents: activity.agents, usage: activity.usage, ..report }
        })
    }
}

fn interrupted() -> Error {
    error!(Cancelled, "the program was interrupted")
}

fn timed_out(limit: Duration) -> Error {
    let millis = limit.as_millis();
    error!(Timeout, "the program timed out after {millis} ms; do less in one program, or raise executor.timeoutMs")
}

/// Keeps a program among the host's running ones.
struct Running<'a>(&'a Program);

impl<'a> Running<'a> {
    fn register(program: &'a Arc<Program>) -> Self {
        program.host.programs.0.lock().insert(program.id.clone(), Arc::downgrade(program));
        Self(program)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.host.programs.0.lock().remove(&self.0.id);
        self.0.host.notices.release();
    }
}

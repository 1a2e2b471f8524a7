//! Runs a program: carries the guest's calls to dispatch, and their results back.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Error, ExecRequest, ProgramStatus, Report, Result, error, now};
use fabric_guest::{Execution, GuestEvent};
use futures::StreamExt;
use futures::future::Either;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Outcome, Program};
use crate::budgets::{self, Limit};
use crate::dispatch::Call;
use crate::journal::{self, Journal, Opening};
use crate::redact::is_secret_name;
use crate::{actors, resident};

impl Program {
    /// Runs it to its end, once. Dropping the future is like [`Program::abort`], without the waiting.
    pub async fn run(self: &Arc<Self>) -> Outcome {
        if self.request.lock().detach == Some(true) {
            return Box::pin(self.detach()).await;
        }
        let running = Running::register(self);
        let starting = async {
            running.as_ref().map_err(Error::clone)?;
            self.start().await
        };
        let mut printed = Vec::new();
        let (result, refused) = match self.aborted.run_until_cancelled(starting).await {
            Some(Ok((call, journal, guest))) => (self.drive(&call, journal, guest, &mut printed).await, false),
            Some(Err(refusal)) => (Err(refusal), true),
            None => (Err(interrupted()), false),
        };
        let foreground: Vec<_> = self.state.lock().runs.iter().filter(|run| !run.is_spawned()).cloned().collect();
        for run in foreground {
            run.ended().await;
        }
        if let Some(journal) = self.journal.get()
            && let Err(fault) = journal.close(result.as_ref().err(), self.in_shell()).await
        {
            self.host.front.warn(&format!("the journal of {} is incomplete: {fault}", self.id));
        }
        let default_format = || self.host.settings().map(|settings| settings.executor.result_format);
        let format = self.state.lock().format.unwrap_or_else(|| default_format().unwrap_or_default());
        let mut report = self.settle(self.report(result)).await;
        if !refused {
            report.error = report.error.map(|error| self.with_advice(error));
        }
        Outcome { report, refused, printed, format, images: std::mem::take(&mut self.state.lock().images) }
    }

    async fn detach(&self) -> Outcome {
        let request = std::mem::take(&mut *self.request.lock());
        let format = request.result_format.unwrap_or_default();
        let detached = async {
            self.host.config.settle_trust().await?;
            resident::detach(&self.host.call_by(self.caller.clone())?, request).await
        };
        let report = match detached.await {
            Ok(id) => Report { id, status: ProgramStatus::Running, ..Report::default() },
            Err(refusal) => Report::refused(&refusal.message),
        };
        Outcome { refused: report.error.is_some(), report, printed: Vec::new(), format, images: Vec::new() }
    }

    async fn start(self: &Arc<Self>) -> Result<(Call, &Journal, Execution)> {
        self.host.config.settle_trust().await?;
        let call = Call { program: Some(self.clone()), ..self.host.call_by(self.caller.clone())? };
        let request = std::mem::take(&mut *self.request.lock());
        let (journal, mut opening) = Opening::new(self, call, request).await?;
        let journal = self.journal.get_or_init(|| journal);
        self.adopt(opening.request(), opening.budget_usd);
        self.clock.start(Duration::from_millis(opening.call.settings.executor.timeout_ms));
        let guest = tokio::select! {
            guest = self.host.sandbox.start(opening.guest_program()?) => guest?,
            limit = self.clock.expired() => return Err(timed_out(limit)),
        };
        let call = opening.begin(journal);
        if call.is_resumed() {
            Box::pin(actors::reclaim(&call)).await?;
        }
        Ok((call, journal, guest))
    }

    /// Takes its name, format and limits from the request as it stands over the stored one.
    fn adopt(&self, request: &ExecRequest, usd: Option<f64>) {
        let (ledger, tokens, agents) = (self.id.clone(), request.token_budget, request.agent_budget);
        *self.limit.lock() = Limit { ledger, usd, tokens, agents };
        let (mut state, title) = (self.state.lock(), super::title(request));
        (state.activity.name, state.activity.description) = (title.name, title.description);
        state.format = request.result_format;
        let secrets = request.strings.iter().flatten().filter(|(name, text)| is_secret_name(name) && !text.is_empty());
        state.secrets = secrets.map(|(_, text)| text.clone()).collect();
    }

    /// Adds to an error what finished and how to go on, if the program can be resumed.
    pub fn with_advice(&self, error: String) -> String {
        let agents = self.state.lock().activity.agents;
        match self.journal.get().and_then(|journal| journal.advice(&self.id, agents, self.in_shell())) {
            Some(advice) => format!("{error}\n{advice}"),
            None => error,
        }
    }

    async fn drive(
        self: &Arc<Self>,
        call: &Call,
        journal: &Journal,
        mut guest: Execution,
        printed: &mut Vec<String>,
    ) -> Result<Option<Value>> {
        let mut calls = FuturesUnordered::new();
        let (mut expired, mut aborted) = (pin!(self.clock.expired()), pin!(self.aborted.cancelled()));
        let result = loop {
            if journal.wants_ping() {
                guest.ping();
            }
            tokio::select! {
                biased;
                () = &mut aborted => return Err(interrupted()),
                limit = &mut expired => return Err(timed_out(limit)),
                Some((id, result)) = calls.next() => match journal.note_reply() {
                    Ok(()) => guest.reply(id, result),
                    Err(halt) => break Err(halt),
                },
                () = journal.held_back() => {}
                event = guest.next() => match event {
                    GuestEvent::Call { id, reference, arguments } => {
                        calls.push(Either::Left(async move { (id, call.dispatch(&reference, arguments).await) }));
                    }
                    GuestEvent::Print(line) => {
                        self.feed(Default::default(), &line);
                        self.options.on_print.as_ref().map_or_else(|| printed.push(line.clone()), |print| print(&line));
                    }
                    GuestEvent::Clock(readings) => journal.note_clock(readings, self.in_shell()),
                    GuestEvent::Fired(tick) => journal.note_tick(tick),
                    GuestEvent::AwaitsTick { id, tick } => calls.push(Either::Right(async move {
                        let fires = self.given_up.run_until_cancelled(journal.replay_tick(tick)).await;
                        (id, Ok(if fires == Some(true) { RawValue::TRUE } else { RawValue::FALSE }.to_owned()))
                    })),
                    GuestEvent::Idle => journal.note_idle(),
                    GuestEvent::Finished(result) => break result.and_then(|value| journal.refused_repeat().map_or(Ok(value), Err)),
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
    pub(super) async fn settle(self: &Arc<Self>, report: Report) -> Report {
        // An actor of an earlier attempt may have worked in this one.
        let had_agents = self.journal.get().is_some_and(Journal::is_resumed) || {
            let state = self.state.lock();
            state.started > 0 || state.has_asked_actor || !state.runs.is_empty()
        };
        let mut tree_usage = None;
        if had_agents {
            let before = self.journal.get().map(|journal| journal.spent_before).unwrap_or_default();
            tree_usage = budgets::spent(&self.host, &self.id).await.ok().map(|spent| spent - before);
            // What cannot be reported now stays in the ledger for the next time.
            _ = budgets::report(&self.host).await;
        }
        let error = report.error.as_deref().map(|error| self.excerpt(error));
        self.update(|activity| {
            (activity.status, activity.finished_at) = (report.status, Some(now()));
            activity.error = error;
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
    fn register(program: &'a Arc<Program>) -> Result<Self> {
        let mut running = program.host.programs.0.lock();
        if running.contains_key(&program.id) {
            return Err(journal::still_running(&program.id));
        }
        running.insert(program.id.clone(), Arc::downgrade(program));
        Ok(Self(program))
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.host.programs.0.lock().remove(&self.0.id);
        self.0.host.notices.release();
        self.0.journal.get().iter().for_each(|journal| journal.abandon(&self.0.host));
    }
}

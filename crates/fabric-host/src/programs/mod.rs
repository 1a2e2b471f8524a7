//! A program from its request to its outcome.

mod activity;
mod clock;
pub mod exec_tool;
mod execution;
mod output;

use std::collections::HashMap;
use std::future::Future;
use std::sync::{Arc, OnceLock, Weak};

use fabric_api::actions::agents;
use fabric_api::actions::workflow::Configure;
use fabric_api::{
    Action, Activity, Display, ExecRequest, Participant, ProgramStatus, Result, Risk, RunStatus, Spec, bail, new_id,
    now,
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::clock::Clock;
pub(crate) use self::output::is_image_mark;
pub use self::output::{Outcome, format_value};
use crate::budgets::Limit;
use crate::journal::Journal;
use crate::runs::Run;
use crate::{Caller, Host};

/// The programs that are running in a host.
#[derive(Default)]
pub(crate) struct Programs(Mutex<HashMap<String, Weak<Program>>>);

impl Programs {
    pub fn is_running(&self, id: &str) -> bool {
        self.0.lock().contains_key(id)
    }

    pub fn abort_all(&self) {
        self.0.lock().values().filter_map(Weak::upgrade).for_each(|program| program.abort());
    }
}

pub type Printer = Box<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
pub struct ProgramOptions {
    /// Takes printed lines as they come, in place of the outcome.
    pub on_print: Option<Printer>,
    /// A person runs it, not a model: it is journalled from its first call, and its errors name flags.
    pub in_shell: bool,
}

pub struct Program {
    pub id: String,
    host: Arc<Host>,
    caller: Arc<Caller>,
    /// Taken when it starts.
    request: Mutex<ExecRequest>,
    options: ProgramOptions,
    /// Set when it starts.
    pub(crate) journal: OnceLock<Journal>,
    pub(crate) limit: Mutex<Limit>,
    pub(crate) clock: Clock,
    aborted: CancellationToken,
    /// Fires on an abort, and also when the program throws.
    pub(crate) given_up: CancellationToken,
    state: Mutex<State>,
}

struct State {
    activity: Activity,
    /// Where each item is in `activity.items`.
    item_places: HashMap<String, usize>,
    /// Ordinary tool use is not worth storing: only a program with agents or progress of its own is.
    notable: bool,
    saved_at: Option<std::time::Instant>,
    started: u64,
    has_asked_actor: bool,
    format: Option<fabric_api::ResultFormat>,
    runs: Vec<Run>,
    images: Vec<fabric_api::Image>,
    /// The strings in `π` that are named like credentials.
    secrets: Vec<String>,
}

impl Host {
    /// Prepares a program of this host's own participant. Nothing happens until [`Program::run`].
    pub fn program(&self, request: ExecRequest, options: ProgramOptions) -> Arc<Program> {
        Program::new(self.arc(), self.caller(), request, options)
    }

    /// The running programs with their agents, oldest first, and then the live agents that belong to none of them,
    /// the `durable` ones of other hosts included.
    pub fn at_work(&self, durable: Vec<Participant>) -> Vec<(Option<Activity>, Vec<Participant>)> {
        let mut programs: Vec<Arc<Program>> = self.programs.0.lock().values().filter_map(Weak::upgrade).collect();
        programs.sort_by_key(|program| program.state.lock().activity.started_at);
        let mut others = self.runs.summaries();
        others.retain(|agent| agent.program_id.as_ref().is_none_or(|id| !self.programs.is_running(id)));
        others.extend(durable);
        others.sort_by(|a, b| (a.started_at, &a.name).cmp(&(b.started_at, &b.name)));
        programs
            .iter()
            .map(|program| (Some(program.activity()), program.agents().collect()))
            .chain([(None, others)])
            .collect()
    }

    /// Refuses what would be refused before running, and runs nothing.
    pub async fn check(&self, code: &str) -> Result<()> {
        self.sandbox.check(code).await
    }
}

fn title(request: &ExecRequest) -> Configure {
    match request.display.clone() {
        Some(Display::Name(name)) => Configure { name: Some(name), description: None },
        Some(Display::Full(display)) => display,
        None => Configure::default(),
    }
}

impl Program {
    pub(crate) fn new(
        host: Arc<Host>,
        caller: Arc<Caller>,
        request: ExecRequest,
        options: ProgramOptions,
    ) -> Arc<Self> {
        let nested_id = || Some(caller.nested.as_ref()?.program_id(&caller.identity.id, &request));
        let id = request.resume.clone().or_else(nested_id).unwrap_or_else(new_id);
        let Configure { name, description } = title(&request);
        let activity = Activity {
            id: id.clone(),
            root_id: caller.root_id.clone(),
            name,
            description,
            status: ProgramStatus::Running,
            started_at: now(),
            ..Activity::default()
        };
        let (request, journal, limit) = (Mutex::new(request), OnceLock::new(), Mutex::default());
        let aborted = CancellationToken::new();
        let (item_places, runs, images, secrets) = Default::default();
        let state = Mutex::new(State {
            activity,
            item_places,
            notable: false,
            saved_at: None,
            started: 0,
            has_asked_actor: false,
            format: None,
            runs,
            images,
            secrets,
        });
        let (clock, given_up) = (Clock::default(), aborted.child_token());
        Arc::new(Self { id, host, caller, request, options, journal, limit, clock, aborted, given_up, state })
    }

    pub(crate) fn in_shell(&self) -> bool {
        self.options.in_shell
    }

    /// Cancels the calls in flight and stops the agents that it waits for. Spawned ones go on.
    pub fn abort(&self) {
        self.aborted.cancel();
    }

    pub fn activity(&self) -> Activity {
        self.state.lock().activity.clone()
    }

    /// The agents that it has started, in order.
    pub fn agents(&self) -> impl Iterator<Item = Participant> + use<> {
        self.state.lock().runs.clone().into_iter().map(|run| run.summary())
    }

    /// Once the program has thrown, only work that would otherwise be lost or left half done goes on.
    pub(crate) async fn unless_given_up<T>(&self, spec: &Spec, call: impl Future<Output = Result<T>>) -> Result<T> {
        if spec.name == agents::Run::NAME || spec.risk == Some(Risk::Write) {
            return call.await;
        }
        match self.given_up.run_until_cancelled(call).await {
            Some(result) => result,
            None => bail!(Cancelled, "the program has ended"),
        }
    }

    /// Counts one more agent or actor against `agents.maxPerExecution`, and the `agentBudget` that lowers it.
    pub(crate) fn count_start(&self, max: u64) -> Result<()> {
        let lower = self.limit.lock().agents.filter(|budget| *budget < max);
        let (max, setting) = lower.map_or((max, "agents.maxPerExecution"), |budget| (budget, "agentBudget"));
        let mut state = self.state.lock();
        if state.started >= max {
            bail!(Budget, "this program's budget of {max} agents is spent, so this one did not start; raise {setting}");
        }
        state.started += 1;
        Ok(())
    }

    pub(crate) fn note_ask(&self) {
        self.state.lock().has_asked_actor = true;
    }

    pub(crate) fn add_run(self: &Arc<Self>, run: Run) {
        self.state.lock().runs.push(run);
        self.note(|activity| activity.agents.total += 1);
    }

    pub(crate) fn count_end(self: &Arc<Self>, status: RunStatus) {
        self.update(|activity| match status {
            RunStatus::Completed => activity.agents.completed += 1,
            _ => activity.agents.failed += 1,
        });
    }

    pub(crate) fn run_by_id(&self, id: &str) -> Option<Run> {
        self.state.lock().runs.iter().rfind(|run| run.id() == id).cloned()
    }

    /// Like [`Self::abort`], and stops the agents that it has spawned too.
    pub(crate) fn abort_with_spawned(&self, reason: &str) {
        self.abort();
        self.state.lock().runs.iter().for_each(|run| run.stop(reason));
    }

    /// Runs it as a job that nobody else will finish: waits for its spawned agents and its actors' mail too, and fails
    /// if an agent failed unseen. `on_error` hears of an error at once.
    pub async fn run_with_spawned(self: &Arc<Self>, on_error: fn(&str)) -> Outcome {
        let mut outcome = self.run().await;
        let report = &mut outcome.report;
        report.error.as_deref().into_iter().for_each(on_error);
        if let Err(unseen) = self.wait_for_spawned().await
            && report.error.is_none()
        {
            on_error(&unseen.message);
            (report.status, report.error) = (ProgramStatus::Failed, Some(unseen.message));
        }
        self.host.settle_actors().await;
        Outcome { report: self.settle(outcome.report).await, ..outcome }
    }

    async fn wait_for_spawned(&self) -> Result<()> {
        let runs = self.state.lock().runs.clone();
        let mut failures = Vec::new();
        for run in runs {
            let record = run.ended().await;
            if matches!(record.handle.status, RunStatus::Failed | RunStatus::TimedOut) && !run.is_awaited() {
                failures.push(format!("{}: {}", record.handle.name, record.error.unwrap_or_default()));
            }
        }
        if !failures.is_empty() {
            let message =
                format!("spawned agents failed, and the program did not wait for them:\n{}", failures.join("\n"));
            bail!(Failed, "{}", self.with_advice(message));
        }
        Ok(())
    }
}

//! `fabric run`: the value goes to standard output, and everything else to standard error.

use std::sync::Arc;

use fabric_api::text::word;
use fabric_api::{Code, Display, ExecRequest, ProgramStatus, Report, Result, Runner, Uncertain, bail};
use fabric_host::{Host, Program, ProgramOptions, format_value};
use futures::FutureExt;

use super::program::Source;
use super::{Context, FAILED, INTERRUPTED, REFUSED, progress};
use crate::shell;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    source: Source,
    /// Text that the program reads as π.KEY
    #[arg(short, long = "string", value_name = "KEY=VALUE", value_parser = key_value, allow_hyphen_values = true)]
    strings: Vec<(String, String)>,
    /// The runner of agents that name none: pi, claude, veda or native
    #[arg(long, value_parser = runner)]
    runner: Option<Runner>,
    /// The model of agents that name none
    #[arg(long)]
    model: Option<String>,
    /// Start no agent, and no further request, once this many dollars are spent
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    budget_usd: Option<f64>,
    /// The same, in input and output tokens
    #[arg(long, value_name = "TOKENS")]
    token_budget: Option<u64>,
    /// Run an earlier program again, as stored or as given here, reusing what finished
    #[arg(long, value_name = "ID|last")]
    resume: Option<String>,
    /// Run effects again that were cut off or may be out of date
    #[arg(long, requires = "resume", conflicts_with = "keep_uncertain")]
    retry_uncertain: bool,
    /// Take the recorded results of such effects, where there are any
    #[arg(long, requires = "resume")]
    keep_uncertain: bool,
    /// Run it in the background and print its id, for `fabric wait`, `log` and `stop`
    #[arg(long)]
    detach: bool,
}

fn key_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

fn runner(name: &str) -> serde_json::Result<Runner> {
    serde_json::from_value(name.into())
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount > 0.0);
    amount.ok_or("give an amount above zero, such as 2.50")
}

impl Run {
    pub async fn execute(self, context: &Context) -> u8 {
        let refused = |error: fabric_api::Error| {
            shell::say(&format!("error: {error}"));
            _ = context.show(&Report::refused(&error.message), |_| String::new());
            REFUSED
        };
        let host = match self.host(context) {
            Ok(host) => host,
            Err(error) => return refused(error),
        };
        let status = self.run(&host, context).await.unwrap_or_else(refused);
        host.shut_down().await;
        status
    }

    fn host(&self, context: &Context) -> Result<Arc<Host>> {
        let is_claudes = self.model.as_ref().is_some_and(|model| model.starts_with(fabric_api::CLAUDE_PREFIX));
        if let Some(runner @ (Runner::Pi | Runner::Native)) = self.runner.filter(|_| is_claudes) {
            bail!(Invalid, "a `claude/...` model is for the claude runner, not {}; leave out --runner", word(&runner));
        }
        let mut flags = context.settings.clone();
        flags.overrides.extend(self.runner.map(|runner| format!("agents.runner={}", word(&runner))));
        flags.overrides.extend(self.budget_usd.map(|usd| format!("agents.budgetUsd={usd}")));
        for section in ["agents", "agents.claude", "agents.veda"] {
            flags.overrides.extend(self.model.as_ref().map(|model| format!("{section}.model={model}")));
        }
        let host = flags.host(true)?;
        host.warm();
        host.settings()?;
        Ok(host)
    }

    async fn run(self, host: &Arc<Host>, context: &Context) -> Result<u8> {
        let (mut code, mut resume) = (None, None);
        if let Some(name) = &self.resume {
            // The project's settings may name the store that has the journal.
            host.config.settle_trust().await?;
            resume = Some(host.find_program(name).await?);
        }
        if resume.is_none() || self.source.is_given() {
            code = Some(Code::Text(self.source.read(host).await?));
        }
        let request = ExecRequest {
            code,
            resume,
            uncertain: self
                .retry_uncertain
                .then_some(Uncertain::Retry)
                .or(self.keep_uncertain.then_some(Uncertain::Keep)),
            strings: Some(self.strings.into_iter().collect()),
            token_budget: self.token_budget,
            detach: self.detach.then_some(true),
            display: self.source.name().map(Display::Name),
            ..ExecRequest::default()
        };
        let program = host.program(request, ProgramOptions { on_print: Some(Box::new(shell::say)), in_shell: true });
        let interrupted = shell::interruption()?;
        let mut progress = progress::Progress::new(&program);
        // As a task it takes turns with its agents. The main future goes first, and would start them faster than they connect.
        let mut finishing =
            tokio::spawn(finish(host.clone(), program.clone())).map(|ended| ended.expect("a program ends"));
        let (report, status, format) = tokio::select! {
            finished = &mut finishing => finished,
            () = progress.follow(host) => unreachable!("the host outlives its program"),
            () = interrupted => {
                shell::exit_if_interrupted_again(INTERRUPTED)?;
                program.abort();
                host.stop_agents("the command was interrupted").await;
                let (report, _, format) = finishing.await;
                let error = Some(program.with_advice("the program was interrupted".into()));
                (Report { status: ProgramStatus::Stopped, error, ..report }, INTERRUPTED, format)
            }
        };
        progress.close(&report);
        let printed = match &report.value {
            _ if context.json => context.show(&report, |_| String::new()),
            Some(value) => shell::print(&format_value(value, format)),
            None if report.status == ProgramStatus::Running => shell::print(&report.id),
            None => Ok(()),
        };
        Ok(printed.map_or_else(|error| context.fail(&error), |()| status))
    }
}

/// Runs the program, then waits for the agents that it left running and the actors that have mail.
async fn finish(host: Arc<Host>, program: Arc<Program>) -> (Report, u8, fabric_api::ResultFormat) {
    let outcome = program.run_with_spawned(|error| shell::say(&format!("error: {error}"))).await;
    if let Err(fault) = host.deliver_waiting().await {
        shell::say(&format!("warning: {fault}"));
    }
    let report = outcome.report;
    let status = match report.status {
        ProgramStatus::Completed | ProgramStatus::Running => 0,
        _ if outcome.refused => REFUSED,
        _ => FAILED,
    };
    (report, status, outcome.format)
}

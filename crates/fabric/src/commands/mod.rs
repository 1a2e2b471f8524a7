//! The command line. Each command calls the same actions as programs do.

mod actors;
mod answer;
mod control;
mod cost;
mod doctor;
mod log;
mod mesh;
mod program;
mod progress;
mod run;
mod setup;
mod trust;
mod worker;

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};
use fabric_api::{DeliverAs, Error, ErrorKind, Report, Result};
use fabric_host::{Host, serve_as_resident};
use serde::Serialize;
use serde_json::json;

use crate::embedded;
use crate::shell::{self, SettingFlags};

const OVERRIDES: &str = "overrides";
const FAILED: u8 = 1;
/// The program, the flags or the settings were refused before anything ran.
const REFUSED: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs TypeScript programs that use tools, fan out coding agents and coordinate them.
#[derive(Parser)]
#[command(name = "fabric", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program and print its value
    Run(run::Run),
    /// Check a program without running it
    Check(program::Check),
    /// List the project's live sessions, agents and actors
    Ps(control::Ps),
    /// Print what an agent has done
    Log(log::Log),
    /// Wait for an agent or a detached program to end, and print its answer
    Wait(control::Target),
    /// Redirect a session or an agent before its next model call
    Steer(control::Message),
    /// Give a session or an agent a message once it has answered
    FollowUp(control::Message),
    /// Send an actor a message, and print its reply
    Ask(actors::Letter),
    /// Put a message in an actor's mailbox
    Tell(actors::Letter),
    /// Stop an agent, an actor or a detached program
    Stop(control::Target),
    /// Answer a program's question, or list the open ones
    Answer(answer::Answer),
    /// Read and write the project's topics and keys
    #[command(subcommand)]
    Mesh(mesh::Mesh),
    /// Show what this project's agents have cost
    Cost(cost::Cost),
    /// Serve fabric_exec to Claude Code, Codex or another MCP client, over standard input and output
    Mcp,
    /// Give Pi, Claude Code or Codex this Fabric, or take it away again
    Setup(setup::Setup),
    /// Check the runners, models, transports, store, trust and settings, and say how to fix each problem
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Watch and steer every session of this project
    Dashboard,
    /// Run the agents that other machines request with `on`
    Worker(worker::Worker),
    /// Copy this project's SQLite store into PostgreSQL
    CopyStore,
    /// Let this project's settings, programs and MCP servers count
    Trust(trust::Trust),
    /// Print the TypeScript declarations of what programs can call
    Types,
    #[command(name = fabric_host::RESIDENT_SUBCOMMAND, hide = true)]
    Resident,
    /// Serve the Pi extension
    #[command(hide = true)]
    PiHost { protocol: String },
}

/// What every command is given.
#[derive(clap::Args)]
struct Context {
    #[command(flatten)]
    settings: SettingFlags,
    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Whether standard output already has its one JSON value.
    #[arg(skip)]
    shown: std::cell::Cell<bool>,
}

/// A global flag would not do: clap keeps only the values of the last level that has any.
fn with_overrides(command: clap::Command) -> clap::Command {
    let flag = Arg::new(OVERRIDES).short('c').long("config").value_name("SETTING=VALUE").action(ArgAction::Append);
    let flag = flag.help("Override a key of fabric.json, such as agents.maxConcurrent=8");
    command.arg(flag).mut_subcommands(with_overrides)
}

impl Cli {
    /// Exits if the command line is refused.
    pub fn read() -> Self {
        let read = with_overrides(Self::command()).try_get_matches().and_then(|matches| {
            let mut cli = Self::from_arg_matches(&matches)?;
            let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
            cli.context.settings.overrides =
                levels.filter_map(|level| level.get_many(OVERRIDES)).flatten().cloned().collect();
            Ok(cli)
        });
        read.unwrap_or_else(|fault| refuse_flags(&fault))
    }

    /// Gives the exit status.
    pub async fn execute(self) -> u8 {
        let Self { command, context } = self;
        let result = match command {
            Command::Run(run) => return run.execute(&context).await,
            Command::Check(check) => check.execute(&context).await,
            Command::Ps(ps) => ps.execute(&context).await,
            Command::Log(log) => log.execute(&context).await,
            Command::Wait(target) => target.wait(&context).await,
            Command::Steer(message) => message.send(DeliverAs::Steer, &context).await,
            Command::FollowUp(message) => message.send(DeliverAs::FollowUp, &context).await,
            Command::Ask(letter) => letter.ask(&context).await,
            Command::Tell(letter) => letter.tell(&context).await,
            Command::Stop(target) => target.stop(&context).await,
            Command::Answer(answer) => answer.execute(&context).await,
            Command::Resident => async { serve_as_resident(embedded::extension, shell::interruption()?).await }.await,
            Command::Mesh(mesh) => mesh.execute(&context).await,
            Command::Cost(cost) => cost.execute(&context).await,
            Command::Worker(worker) => worker.execute(&context).await,
            Command::CopyStore => worker::copy_store(&context).await,
            Command::PiHost { protocol } => crate::pi::serve(&protocol).await,
            Command::Types => context.show(&fabric_api::generate::declarations(), String::clone),
            Command::Mcp => crate::mcp::serve(context.settings.clone()).await,
            Command::Setup(setup) => setup.execute(&context),
            Command::Doctor => doctor::execute(&context).await,
            Command::Completions { shell } => context.show(&completions(shell), String::clone),
            Command::Dashboard => crate::dashboard::terminal::show(&context.settings).await,
            Command::Trust(trust) => trust.execute(&context),
        };
        result.map_or_else(|error| context.fail(&error), |()| 0)
    }
}

/// Exits. With `--json` among the words, standard output still gets its one value: a report, if the command is `run`.
fn refuse_flags(fault: &clap::Error) -> ! {
    if fault.use_stderr() && std::env::args_os().any(|word| word == "--json") {
        let cause = fault.to_string();
        let (cause, cli) = (cause.trim_start_matches("error: ").trim_end(), Cli::command());
        let value = match std::env::args_os().skip(1).find(|word| cli.find_subcommand(word).is_some()) {
            Some(command) if command == "run" => json!(Report::refused(cause)),
            _ => json!({ "error": cause, "code": ErrorKind::Invalid }),
        };
        _ = shell::print(&value.to_string());
    }
    fault.exit()
}

fn completions(shell: clap_complete::Shell) -> String {
    // The generators would offer hidden commands too.
    let (all, mut script) = (with_overrides(Cli::command()), Vec::new());
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let mut command = clap::Command::new("fabric").args(all.get_arguments()).subcommands(shown);
    clap_complete::generate(shell, &mut command, "fabric", &mut script);
    String::from_utf8_lossy_owned(script)
}

impl Context {
    /// Prints a result as JSON, or as `text` writes it for people.
    fn show<T: Serialize>(&self, result: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string(result)? } else { text(result) };
        self.shown.set(true);
        if text.is_empty() { Ok(()) } else { shell::print(&text) }
    }

    fn fail(&self, error: &Error) -> u8 {
        if error.kind != ErrorKind::Cancelled {
            shell::say(&format!("error: {error}"));
        }
        if self.json && !self.shown.get() {
            _ = shell::print(&json!({ "error": error.message, "code": error.kind }).to_string());
        }
        match error.kind {
            ErrorKind::Invalid => REFUSED,
            ErrorKind::Cancelled => INTERRUPTED,
            _ => FAILED,
        }
    }

    /// Lends `work` a host that is no participant and whose trust is settled, and closes it afterwards, also at Ctrl-C.
    async fn with_host(&self, work: impl AsyncFnOnce(&Host) -> Result<()>) -> Result<()> {
        let (host, interrupted) = (self.settings.host(false)?, shell::interruption()?);
        let result = tokio::select! {
            result = async { host.config.settle_trust().await?; work(&host).await } => result,
            () = interrupted => Err(fabric_api::error!(Cancelled, "interrupted")),
        };
        host.shut_down().await;
        result
    }
}

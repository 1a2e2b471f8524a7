//! The command line. Each command calls the same actions as programs do.

mod cost;
mod program;
mod progress;
mod run;
mod trust;

use clap::{Parser, Subcommand};
use fabric_api::{Error, ErrorKind, Result};
use fabric_host::Host;
use serde::Serialize;
use serde_json::json;

use crate::shell::{self, SettingFlags};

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
    /// Show what this project's agents have cost
    Cost(cost::Cost),
    /// Let this project's settings, programs and MCP servers count
    Trust(trust::Trust),
}

/// What every command is given.
#[derive(clap::Args)]
struct Context {
    #[command(flatten)]
    settings: SettingFlags,
    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Cli {
    /// Gives the exit status.
    pub async fn execute(self) -> u8 {
        let Self { command, context } = self;
        let result = match command {
            Command::Run(run) => return run.execute(&context).await,
            Command::Check(check) => check.execute(&context).await,
            Command::Cost(cost) => cost.execute(&context).await,
            Command::Trust(trust) => trust.execute(&context),
        };
        result.map_or_else(|error| context.fail(&error), |()| 0)
    }
}

impl Context {
    /// Prints a result as JSON, or as `text` writes it for people.
    fn show<T: Serialize>(&self, result: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        shell::print(&if self.json { serde_json::to_string(result)? } else { text(result) })
    }

    fn fail(&self, error: &Error) -> u8 {
        shell::say(&format!("error: {error}"));
        if self.json {
            _ = shell::print(&json!({ "error": error.message, "code": error.kind }).to_string());
        }
        match error.kind {
            ErrorKind::Invalid => REFUSED,
            ErrorKind::Cancelled => INTERRUPTED,
            _ => FAILED,
        }
    }

    /// Lends `work` a host that is no participant, and closes it afterwards, also at Ctrl-C.
    async fn with_host(&self, work: impl AsyncFnOnce(&Host) -> Result<()>) -> Result<()> {
        let (host, interrupted) = (self.settings.host(false)?, shell::interruption()?);
        let result = tokio::select! {
            result = work(&host) => result,
            () = interrupted => Err(fabric_api::error!(Cancelled, "interrupted")),
        };
        host.shut_down().await;
        result
    }
}

//! `fabric setup`: equips Pi, Claude Code or Codex with this binary.
//!
//! - Nothing is written until every file that will change has been read and found sound.
//! - What belongs to another program called `fabric` is never replaced or removed.

mod bundle;
mod claude;
mod codex;
mod pi;

use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::ValueEnum;
use fabric_api::text::{tail, word};
use fabric_api::{Result, bail, error};
use serde::Serialize;
use serde_json::{Value, json};

use super::Context;

#[derive(clap::Args)]
pub struct Setup {
    client: Client,
    /// Undo the setup
    #[arg(long)]
    remove: bool,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    Pi,
    Claude,
    Codex,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Absent,
    /// Partly there, or from another version or binary.
    Outdated,
    Current,
    /// The client has a Fabric that setup did not give it.
    Elsewhere,
}

/// One client's settings, as they were just read.
trait Installation {
    fn state(&self) -> State;
    fn install(&self) -> Result<()>;
    fn remove(&self) -> Result<()>;
}

impl Client {
    fn inspect(self, context: &Context) -> Result<Box<dyn Installation>> {
        let executable = std::env::current_exe()?;
        let executable =
            executable.to_str().ok_or_else(|| error!(Invalid, "the binary's path is not UTF-8; move it"))?;
        Ok(match self {
            Self::Pi => Box::new(pi::Pi::read(executable, &context.settings.root("shell")?.sources.project.agent_dir)?),
            Self::Claude => Box::new(claude::Claude::read(executable)?),
            Self::Codex => Box::new(codex::Codex::read(executable)?),
        })
    }

    pub(super) fn state(self, context: &Context) -> Result<State> {
        Ok(self.inspect(context)?.state())
    }
}

impl Setup {
    pub fn execute(self, context: &Context) -> Result<()> {
        let (installation, name) = (self.client.inspect(context)?, word(&self.client));
        let state = installation.state();
        let changed =
            if self.remove { matches!(state, State::Current | State::Outdated) } else { state != State::Current };
        if changed {
            if self.remove { installation.remove() } else { installation.install() }?;
        }
        context.show(&json!({ "client": name, "installed": !self.remove, "changed": changed }), |_| {
            match (self.remove, changed) {
                (false, true) => format!("New sessions of {name} have Fabric. No approval was granted."),
                (false, false) => format!("{name} already has this Fabric."),
                (true, true) => format!("Fabric is removed from {name}."),
                (true, false) => format!("Setup has put nothing into {name}."),
            }
        })
    }
}

impl State {
    fn of(present: bool, current: bool) -> Self {
        match (present, current) {
            (false, _) => Self::Absent,
            (true, false) => Self::Outdated,
            (true, true) => Self::Current,
        }
    }
}

fn directory_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|directory| !directory.is_empty()).map(PathBuf::from)
}

fn home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| error!(Invalid, "there is no home directory; set HOME"))
}

/// Reads a client's settings. An absent or empty file gives the default.
fn read_settings<T: Default, E: std::fmt::Display>(path: &Path, parse: fn(&str) -> Result<T, E>) -> Result<T> {
    let parsed = match std::fs::read_to_string(path) {
        Ok(text) if text.trim().is_empty() => Ok(T::default()),
        Ok(text) => parse(text.trim_start_matches('\u{feff}')).map_err(|fault| fault.to_string()),
        Err(fault) if fault.kind() == ErrorKind::NotFound => Ok(T::default()),
        Err(fault) => Err(fault.to_string()),
    };
    // Further lines would quote the file, which may hold a key.
    let first_line = |fault: &str| fault.lines().next().unwrap_or_default().to_owned();
    parsed.map_err(|fault| {
        error!(Invalid, "{} cannot be read, and was left as it is: {}; correct it", path.display(), first_line(&fault))
    })
}

fn read_json_settings(path: &Path) -> Result<Value> {
    read_settings(path, |text| serde_json::from_str(text)).map(Value::Object)
}

/// Refuses a server that is registered as `fabric` and is not ours.
fn require_ours(command: Option<&str>, first_argument: Option<&str>, executable: &str, file: &Path) -> Result<()> {
    let is_fabric = command.is_some_and(|command| command == executable || Path::new(command).ends_with("fabric"));
    if !(is_fabric && first_argument == Some("mcp")) {
        bail!(Conflict, "{} has another MCP server called `fabric`; rename it there first", file.display());
    }
    Ok(())
}

/// Runs a client's own command, and gives what it prints.
fn run(program: &str, arguments: &[&dyn AsRef<OsStr>], input: &str) -> Result<String> {
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|argument| argument.as_ref())).env("NO_COLOR", "1");
    let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn())
        .map_err(|fault| error!(NotFound, "`{program}` cannot be started ({fault}); install it, or put it on PATH"))?;
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        bail!(Failed, "`{program}` failed: {}", tail(format!("{stdout}{stderr}").trim(), 600));
    }
    Ok(stdout.into())
}
